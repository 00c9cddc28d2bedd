"""Check that includes point one way, from each layer to itself and those below it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
INCLUDE = re.compile(r'^#include ["<](.*)[">]', re.MULTILINE)

# From the bottom up. A file belongs to the longest of these that its path starts with.
LAYERS = [
    ["include/", "runtime/make_error.hpp", "runtime/text.hpp"],
    ["runtime/topology/"],
    ["runtime/probes/"],
    ["runtime/scheduler/"],
    ["runtime/time/"],
    ["runtime/pools/"],
    ["runtime/futures/"],
    ["runtime/tasks/"],
    ["io/"],
    ["runtime/observation/", "runtime/", "include/bulkhead/runtime.hpp"],
    ["include/bulkhead/bulkhead.hpp"],
    ["tools/admin/", "include/bulkhead/admin"],
    ["tools/"],
]
HEIGHTS = {start: height for height, layer in enumerate(LAYERS) for start in layer}
THIRD_PARTY = re.compile(r"hwloc|liburing|concurrentqueue|httplib|toml|CLI/|nlohmann")


def layer_of(path: str) -> str | None:
    starts = sorted(start for start in HEIGHTS if path.startswith(start))
    return starts[-1] if starts else None


def faults_of(path: str, text: str) -> Iterator[str]:
    own = layer_of(path)
    assert own is not None
    if own == "runtime/" and path.count("/") > 1:
        yield f"{path} is in a folder that has no layer yet"
    for name in INCLUDE.findall(text):
        other = layer_of(f"include/{name}" if name.startswith("bulkhead/") else name)
        is_private = other is not None and not other.startswith("include/")
        if path.startswith("include/") and (is_private or THIRD_PARTY.match(name)):
            yield f"{path} is public, and includes {name}"
        elif other is not None and HEIGHTS[other] > HEIGHTS[own]:
            yield f"{path} includes {name}, which is above it"


def main() -> int:
    assert any(faults_of("runtime/scheduler/a.cpp", '#include "io/ring.hpp"')), "it cannot fail"
    folders = ("include", "runtime", "io", "tools")
    files = sorted(file for folder in folders for file in (ROOT / folder).rglob("*.?pp"))
    faults = [
        fault
        for file in files
        for fault in faults_of(str(file.relative_to(ROOT)), file.read_text("utf-8"))
    ]
    print(*faults, f"{len(files)} files, {len(faults)} faults.", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
