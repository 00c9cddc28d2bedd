"""Check that the README's example counts lines rightly: check_readme.py PROGRAM."""

import subprocess
import sys
import tempfile
from pathlib import Path


def is_right(path: Path) -> bool:
    counted = int(subprocess.check_output([sys.argv[1], path], timeout=120))
    expected = path.read_bytes().count(b"\n")
    print(f"{path}: {counted} of {expected} lines")
    return counted == expected


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        empty, large = Path(folder, "empty"), Path(folder, "large")
        empty.touch()
        large.write_bytes(b"a line\n" * 500_000)
        size_given_as_zero = Path("/proc/filesystems")
        return 0 if all([is_right(path) for path in (empty, large, size_given_as_zero)]) else 1


if __name__ == "__main__":
    sys.exit(main())
