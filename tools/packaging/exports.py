"""Write the linker's list of what the shared libraries export: exports.py INCLUDE_DIR MAP DEPFILE.

That is each class that a public header defines, and each function and variable that one declares.
A class that is only named there, as in `class PoolCore;`, stays hidden.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

NOISE = re.compile(
    r"""R"(\w*)\((?s:.*?)\)\1"|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\])'|//.*|/\*(?s:.*?)\*/"""
    r"|^#(?:.*\\\n)*.*|\[\[.*?\]\]|alignas\([^()]*\)|\b(?:public|protected|private):",
    re.MULTILINE,
)
NAMESPACE = re.compile(r"namespace ([\w:]+)$")
CLASS = re.compile(r"(?:inline constexpr )?(?:class|struct|union) ([\w:]*\w)")
FUNCTION_OR_VARIABLE = re.compile(r"(?:extern|inline) [^(=]*?(\w+)(?: =|$)|.*?(\w+)\(\)")

Name = tuple[str, ...]


def mangle(name: Name) -> str:
    return "".join(f"{len(part)}{part}" for part in name)


def patterns_of_statics(name: Name) -> list[str]:
    """The static variables in inline functions, and their guards, which must not exist twice."""
    return [f"{kind}{mangle(name)}*" for kind in ("_ZZN", "_ZZNK", "_ZGVZN", "_ZGVZNK")]


def patterns_of_class(name: Name) -> Iterator[str]:
    # Of its members, only types start with a capital, and those get patterns of their own.
    members = "::".join(name)
    yield f'extern "C++" {{ {members}::[!A-Z]*; {members}::{name[-1]}[!a-zA-Z]*; }}'
    yield f"_ZT[ISV]N{mangle(name)}E"  # Type information and the virtual table.
    yield from (f"_ZTh*_{kind}{mangle(name)}*" for kind in ("N", "NK"))  # Thunks.
    yield from patterns_of_statics(name)


def patterns_of_declaration(namespace: Name, head: str) -> Iterator[str]:
    if re.search(r"\boperator\b", head):
        yield f"_ZN{mangle(namespace)}[a-z]*"
    elif found := FUNCTION_OR_VARIABLE.match(head):
        name = (*namespace, found[1] or found[2])
        yield from (f"_ZN{mangle(name)}*", f"_ZGVN{mangle(name)}*", *patterns_of_statics(name))


def patterns_of(header: str) -> Iterator[str]:
    code, emptied = NOISE.sub(" ", header), 1
    while emptied:  # Parentheses may hold braces.
        code, emptied = re.subn(r"\([^()]*\)", "@", code)

    scopes: list[tuple[str, Name]] = [("namespace", ())]
    for text, end in re.findall(r"([^{};]*)([{};])", code):
        head = " ".join(text.replace("@", "()").split())
        kind, here = scopes[-1]
        opened: tuple[str, Name] = ("other", ())
        if kind == "other" or head.startswith(("template", "using", "static_assert")):
            pass  # Programs instantiate templates for themselves.
        elif found := NAMESPACE.match(head):
            opened = ("namespace", (*here, *found[1].split("::")))
        elif end == "{" and (found := CLASS.match(head)):
            opened = ("class", (*here, *found[1].split("::")))
            yield from patterns_of_class(opened[1])
        elif kind == "namespace":
            yield from patterns_of_declaration(here, head)
        if end == "{":
            scopes.append(opened)
        elif end == "}":
            scopes.pop()
    if len(scopes) != 1:
        raise ValueError("its braces do not seem to match")


def main(include_dir: Path, map_file: Path, depfile: Path) -> None:
    # The folders are listed too, so that a new header is noticed.
    inputs = [include_dir, *sorted(include_dir.rglob("*"))]
    patterns: set[str] = set()
    for header in inputs:
        if header.suffix == ".hpp":
            try:
                patterns.update(patterns_of(header.read_text(encoding="utf-8")))
            except ValueError as error:
                sys.exit(f"{header}: {error}")
    lines = "".join(f"    {pattern};\n" for pattern in sorted(patterns))
    map_file.write_text(f"{{\n  global:\n{lines}  local: *;\n}};\n")
    paths = " ".join(str(path).replace(" ", "\\ ") for path in inputs)
    depfile.write_text(f"{map_file}: {paths}\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:4]))
