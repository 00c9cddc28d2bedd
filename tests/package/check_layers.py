"""Check that each layer uses only itself and those below it: check_layers.py [BUILD_DIR].

Includes are read from the sources. Symbols are read from the library's object files, if a build is
given; it must compile each source alone.
"""

import functools
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
INCLUDE = re.compile(r'^#include ["<](.*)[">]', re.MULTILINE)
THIRD_PARTY = re.compile(r"hwloc|liburing|httplib|toml|CLI/|nlohmann")
EXIT_SKIPPED = 77

# From the bottom up. Each is a folder of runtime/ and of include/bulkhead/detail/, or a path.
LAYERS = (
    "base topology threads probes time services cancel scheduler jobs pools sync parallel "
    "resilience io observation runtime tools/admin tools"
).split()
PLACE = re.compile(r"(?:runtime/|include/bulkhead/detail/)(\w+)/|(tools/admin|tools|io|runtime)/")

Symbols = dict[str, set[str]]  # By source file.


def includes_of(text: str) -> list[str]:
    names = INCLUDE.findall(text)
    return [f"include/{name}" if name.startswith("bulkhead/") else name for name in names]


@functools.cache
def height_of(path: str) -> int:
    """A header that users include stands as high as the highest that it includes."""
    if found := PLACE.match(path):
        return LAYERS.index(found[1] or found[2])
    if not path.startswith("include/"):
        return 0
    return max(map(height_of, includes_of((ROOT / path).read_text("utf-8"))), default=0)


def include_faults(path: str, text: str) -> Iterator[str]:
    for name in includes_of(text):
        is_private = PLACE.match(name) and not name.startswith("include/")
        if path.startswith("include/") and (is_private or THIRD_PARTY.match(name)):
            yield f"{path} is public, and includes {name}"
        elif height_of(name) > height_of(path):
            yield f"{path} includes {name}, which is above it"


def symbol_faults(defined: Symbols, used: Symbols) -> Iterator[str]:
    homes = {symbol: source for source, symbols in defined.items() for symbol in symbols}
    for source, symbols in used.items():
        for symbol in sorted(symbols & homes.keys()):
            if height_of(homes[symbol]) > height_of(source):
                yield f"{source} uses {symbol} from {homes[symbol]}, which is above it"


def library_objects(build: Path) -> dict[str, Path]:
    objects = {}
    for step in json.loads((build / "compile_commands.json").read_text("utf-8")):
        source = (build / step["file"]).resolve()
        is_of_layer = any(source.is_relative_to(ROOT / folder) for folder in ("runtime", "io"))
        if is_of_layer and step["output"].startswith("libbulkhead"):
            objects[str(source.relative_to(ROOT))] = build / step["output"]
    return objects


def symbols_in(objects: dict[str, Path], kinds: str) -> Symbols:
    """`kinds` are the letters of nm. Weak symbols are inline code, which includes account for."""
    symbols = {}
    for source, file in objects.items():
        listing = subprocess.check_output(["nm", "--demangle", str(file)], text=True)
        symbols[source] = set(re.findall(rf"^[0-9a-f ]+ [{kinds}] (.+)", listing, re.MULTILINE))
    return symbols


def check_includes() -> list[str]:
    assert any(include_faults("runtime/scheduler/a.cpp", '#include "io/ring.hpp"'))
    folders = ("include", "runtime", "io", "tools")
    files = sorted(file for folder in folders for file in (ROOT / folder).rglob("*.?pp"))
    print(f"Read {len(files)} sources.")
    return [
        fault
        for file in files
        for fault in include_faults(str(file.relative_to(ROOT)), file.read_text("utf-8"))
    ]


def check_symbols(objects: dict[str, Path]) -> list[str]:
    defined, used = symbols_in(objects, "TDBR"), symbols_in(objects, "U")
    planted = {"runtime/base/a.cpp": defined["runtime/runtime.cpp"]}
    assert any(symbol_faults(defined, planted))
    print(f"Read {len(objects)} object files.")
    return list(symbol_faults(defined, used))


def main() -> int:
    if len(sys.argv) == 1:
        faults = check_includes()
    elif objects := library_objects(Path(sys.argv[1])):
        faults = check_symbols(objects)
    else:
        print("Skipped: a unity build has one object file for all of the layers.")
        return EXIT_SKIPPED
    print(*faults, f"{len(faults)} faults.", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
