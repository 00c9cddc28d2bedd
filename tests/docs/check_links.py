"""Check that each relative link in the manual leads to a file, and to a heading if it names one."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FENCED = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)(?:#([^)\s]*))?\)")


def prose_of(page: Path) -> str:
    return FENCED.sub("", page.read_text("utf-8"))


def anchors_of(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def faults_of(page: Path, prose: str) -> Iterator[str]:
    for path, anchor in LINK.findall(re.sub(r"`[^`\n]*`", "", prose)):
        target = page.parent / path if path else page
        if not target.exists():
            yield f"{page.name}: there is no {path}"
        elif anchor and target.suffix == ".md" and anchor not in anchors_of(target):
            yield f"{page.name}: {target.name} has no heading #{anchor}"


def main() -> int:
    assert len([*faults_of(ROOT / "README.md", "[a](none.md) [b](#none)")]) == 2, "it cannot fail"
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]
    faults = [fault for page in pages for fault in faults_of(page, prose_of(page))]
    print(*faults, f"{len(pages)} pages, {len(faults)} broken links.", sep="\n")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
