"""Make the static library's one object: prelink.py ARCHIVE OBJECT EXPORTS COMPILER...

A program and each of its plug-ins may link a copy of the static library, but a process must run
only one, or each would have its own idea of the current thread's job. Three things see to that:

- Each symbol has the binding STB_GNU_UNIQUE, for which the loader gives every module the definition
  that it found first, even across RTLD_LOCAL. No compiler gives that binding to a function.
- The object is whole and refers to each of its symbols, so the first copy is found for them all.
- EXPORTS holds the linker options with which an executable shows its copy to the loader.
"""

import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

EI_OSABI, ELFOSABI_GNU = 7, 3
SHT_SYMTAB, SHN_UNDEF = 2, 0
STB_GLOBAL, STB_GNU_UNIQUE = 1, 10
STT_TLS = 6


class Section(NamedTuple):
    type: int
    offset: int
    size: int
    link: int


class Symbol(NamedTuple):
    name: str
    type: int
    info_offset: int  # Of the byte that holds its binding and its type.


def sections_of(elf: bytes) -> list[Section]:
    if not elf.startswith(b"\x7fELF\x02\x01"):
        sys.exit("prelink.py reads only 64-bit little-endian ELF")
    start, size, count = struct.unpack_from("<40xQ10xHH", elf)

    def section(index: int) -> Section:
        return Section(*struct.unpack_from("<4xI16xQQI", elf, start + index * size))

    # A count that the file's header cannot hold is in the first section's.
    return [section(index) for index in range(count or section(0).size)]


def symbols_of(elf: bytes) -> Iterator[Symbol]:
    """The library's own definitions, but for the inline ones, which are weak."""
    sections = sections_of(elf)
    table = next(section for section in sections if section.type == SHT_SYMTAB)
    entry = struct.Struct("<IBxH16x")
    for offset in range(table.offset, table.offset + table.size, entry.size):
        name_offset, info, section = entry.unpack_from(elf, offset)
        if info >> 4 == STB_GLOBAL and section != SHN_UNDEF:
            start = sections[table.link].offset + name_offset
            name = elf[start:elf.index(0, start)].decode()
            if name.startswith("_Z") and "8bulkhead" in name:
                yield Symbol(name, info & 0xF, offset + 4)


def references_to(symbols: list[Symbol]) -> str:
    """C++ that makes the loader look each symbol up. The code does so for the thread-local ones."""
    names = [symbol.name for symbol in symbols if symbol.type != STT_TLS]
    declarations = "".join(f'extern "C" char {name}[];\n' for name in names)
    addresses = ",\n".join(names)
    return f"{declarations}[[gnu::used, gnu::retain]] static void* const all[] = {{{addresses}}};\n"


def made_unique(elf: bytes) -> bytearray:
    patched = bytearray(elf)
    patched[EI_OSABI] = ELFOSABI_GNU
    for symbol in symbols_of(elf):
        patched[symbol.info_offset] = STB_GNU_UNIQUE << 4 | symbol.type
    return patched


def main(archive: Path, output: Path, exports: Path, compiler: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        whole, references = Path(folder, "whole.o"), Path(folder, "references.cpp")

        def link(*sources: Path) -> bytes:
            options = ["-r", "-nostdlib", "-fPIC", "-fno-lto", "-fno-sanitize=all", "-g0", "-w"]
            inputs = [*map(str, sources), "-Wl,--whole-archive", str(archive)]
            command = [*compiler, *options, *inputs, "-Wl,--no-whole-archive", "-o", str(whole)]
            subprocess.run(command, check=True)
            return whole.read_bytes()

        symbols = sorted(symbols_of(link()))
        references.write_text(references_to(symbols))
        output.write_bytes(made_unique(link(references)))
    exports.write_text("".join(f"--export-dynamic-symbol={symbol.name}\n" for symbol in symbols))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4:])
