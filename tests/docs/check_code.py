"""Compile every block of C++ in the manual, with CXX and CXXFLAGS.

A block with an #include and a main is a whole program, and is compiled as it stands. The others
are fragments, and share one source. There a fragment's definitions go into a namespace, which the
page's later fragments see, and its statements into a coroutine. What a page leaves to the reader's
imagination is declared in surroundings.hpp, in the namespace `manual::PAGE_page`.
"""

import os
import re
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
FENCE = re.compile(r"^ *```(\S*).*\n((?:.*\n)*?) *```$", re.MULTILINE)
OTHER_LANGUAGES = {"", "sh", "console", "text", "meson", "cmake", "ini", "toml", "json", "java"}
DEFINITION = re.compile(
    r"(class|struct|enum|template|inline|namespace)\b"
    r"|(?!(co_await|co_return|return|else) )[\w:<>,*&]+( [\w:<>,*&]+)* \w+\([^\[=]*(\) \{.*|,)$"
)
# An example names a result to show its type, and need not use it.
FLAGS = ["-std=c++20", "-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
FLAGS += ["-Wno-unused-variable", "-Wno-unused-but-set-variable", f"-I{ROOT / 'include'}"]
# After a #line, GCC thinks that it is in a header.
FLAGS += ["-Wno-unknown-warning-option", "-Wno-subobject-linkage"]


@dataclass
class Block:
    page: Path
    first_line: int
    text: str

    def mark(self, offset: int = 0) -> str:
        """Make the compiler's messages point into the page."""
        return f'#line {self.first_line + offset} "{self.page}"\n'


def blocks_of(page: Path) -> list[Block]:
    text = page.read_text("utf-8")
    fences = list(FENCE.finditer(text))
    if 2 * len(fences) != len(re.findall(r"^[ >]*(```|~~~)", text, re.MULTILINE)):
        sys.exit(f"{page}: a block is not closed, or not fenced with plain ```")
    blocks = []
    for fence in fences:
        block = Block(page, text.count("\n", 0, fence.start(2)) + 1, fence[2])
        if fence[1] == "cpp":
            blocks.append(block)
        elif fence[1] not in OTHER_LANGUAGES or (not fence[1] and re.search(r"bh::", fence[2])):
            sys.exit(f"{page}:{block.first_line}: mark C++ as ```cpp, so that it is compiled")
    return blocks


def split(block: Block) -> tuple[str, str, str]:
    """Sort a fragment's lines into includes, definitions and statements."""
    includes = definitions = statements = ""
    depth, defining = 0, False
    for offset, line in enumerate(block.text.splitlines()):
        code = re.sub(r'"(\\.|[^"\\])*"|\'(\\.|[^\'\\])\'|//.*', "", line).rstrip()
        marked = f"{block.mark(offset)}{line}\n"
        defining = defining or (depth == 0 and DEFINITION.match(code) is not None)
        depth += code.count("{") - code.count("}")
        if line.startswith("#include"):
            includes += marked
        elif defining:
            definitions += marked
            defining = depth > 0 or not code.endswith((";", "}"))
        else:
            statements += marked
    return includes, definitions, statements


def join(pages: list[list[Block]]) -> str:
    head, body = f'#include "{HERE / "surroundings.hpp"}"\n', ""
    for blocks in filter(None, pages):
        body += f"namespace manual::{blocks[0].page.stem.replace('-', '_')}_page {{\n"
        for block in blocks:
            includes, definitions, statements = split(block)
            head += includes
            body += f"namespace line_{block.first_line} {{\n{definitions}"
            body += f"bh::Task<> statements() {{\n{statements}co_return;\n}}\n"
        body += "}" * (len(blocks) + 1) + "\n"
    return head + body


def compiles(source: str) -> bool:
    compiler = shlex.split(f"{os.environ['CXX']} {os.environ.get('CXXFLAGS', '')}")
    command = [*compiler, *FLAGS, "-x", "c++", "-"]
    return subprocess.run(command, input=source.encode()).returncode == 0


def is_program(block: Block) -> bool:
    return "#include" in block.text and "int main(" in block.text


def main() -> int:
    paths = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
    paths.remove(ROOT / "docs/libraries.md")  # tests/libraries builds and runs its code.
    pages = [blocks_of(page) for page in paths]
    sources = [join([[block for block in page if not is_program(block)] for page in pages])]
    sources += [block.mark() + block.text for page in pages for block in page if is_program(block)]
    results = [compiles(source) for source in sources]
    print(f"{sum(map(len, pages))} blocks in {len(sources)} sources.")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
