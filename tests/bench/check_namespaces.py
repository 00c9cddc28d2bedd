"""Check that an archive has header-only libraries under private names alone.

Usage: check_namespaces.py ARCHIVE NAMESPACE...
"""

import re
import subprocess
import sys


def main(archive: str, namespaces: list[str]) -> int:
    symbols = subprocess.check_output(["nm", "--demangle", archive], text=True).splitlines()
    faults = []
    for namespace in namespaces:
        public = [symbol for symbol in symbols if re.search(rf"(?<![\w:]){namespace}::", symbol)]
        if public:
            faults.append(f"{len(public)} symbols name {namespace}::, such as {public[0]}")
        # Without this, an archive whose symbols cannot be read would pass.
        if not any(f"bulkhead_{namespace}::" in symbol for symbol in symbols):
            faults.append(f"no symbol names bulkhead_{namespace}::")
    print(*faults, f"{len(symbols)} symbols, {len(faults)} faults.", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2:]))
