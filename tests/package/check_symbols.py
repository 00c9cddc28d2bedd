"""Check the sonames and the exports of the shared libraries: check_symbols.py LIBRARY..."""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DEFINITION = re.compile(r"^ *(?:class|struct) (?:\S+ )*?([A-Z][\w:]*)(?: final)? [:{]", re.M)
OWNER = re.compile(r"(?:[\w -]+ (?:for|to) )?(bulkhead::[\w:]+)")
NEEDED = {
    "libbulkhead.so": [
        "bulkhead::Runtime::Runtime()",
        "bulkhead::detail::this_thread",
        "typeinfo for bulkhead::UsageError",
        "typeinfo for bulkhead::TimedOut",
    ]
}


def classes_in(*folders: str) -> set[str]:
    files = [file for folder in folders for file in (ROOT / folder).rglob("*.?pp")]
    names = [name for file in files for name in DEFINITION.findall(file.read_text("utf-8"))]
    return {name.split("::")[-1] for name in names}


def output_of(*command: str) -> str:
    return subprocess.check_output(command, text=True)


def faults_of(library: Path, private: set[str]) -> Iterator[str]:
    soname = re.search(r"soname: \[(.*)\]", output_of("readelf", "--dynamic", str(library)))
    if not soname or not re.fullmatch(rf"{library.name}\.\d+\.\d+", soname[1]):
        yield "has no versioned soname"
    elif not library.with_name(soname[1]).exists():
        yield f"is not installed as {soname[1]}"

    table = output_of("nm", "--dynamic", "--defined-only", "--demangle", str(library))
    symbols = [line.split(maxsplit=2)[2] for line in table.splitlines()]
    for symbol in symbols:
        owner = OWNER.match(symbol)
        if not owner or private.intersection(owner[1].split("::")):
            yield f"exports {symbol}"
    for symbol in NEEDED.get(library.name, []):
        if symbol not in symbols:
            yield f"does not export {symbol}"
    print(f"{library.name} exports {len(symbols)} symbols.")


def main(libraries: list[Path]) -> int:
    private = classes_in("runtime", "io", "bench/harness", "tools") - classes_in("include")
    assert {"PoolCore", "Scheduler", "Reactor"} <= private, "the private classes were not found"
    faults = [f"{file.name} {fault}" for file in libraries for fault in faults_of(file, private)]
    print(*faults, sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main([Path(argument) for argument in sys.argv[1:]]))
