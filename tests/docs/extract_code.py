"""Print the block of C++ on a page that includes a header: extract_code.py PAGE HEADER."""

import sys
from pathlib import Path

from check_code import blocks_of

if __name__ == "__main__":
    [block] = [one for one in blocks_of(Path(sys.argv[1])) if f"<{sys.argv[2]}>" in one.text]
    print(block.mark() + block.text)
