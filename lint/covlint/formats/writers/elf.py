"""Write a minimal ELF object. lief is not used, because it also modifies unrelated bytes."""

import struct
from collections.abc import Iterable, Mapping
from typing import IO

HEADER = struct.Struct("<4s4B8xHHIQQQI6H")
PROGRAM_HEADER = struct.Struct("<II6Q")
SECTION_HEADER = struct.Struct("<IIQQQQIIQQ")
ET_REL, EM_X86_64, PT_NOTE, NT_GNU_BUILD_ID = 1, 62, 4, 3
SHT_PROGBITS, SHT_STRTAB, SHT_NOTE = 1, 3, 7
NOTE, SECTION_NAMES = ".note.gnu.build-id", ".shstrtab"


def write_elf(file: IO[bytes], sections: Mapping[str, Iterable[bytes]], build_id: bytes) -> None:
    """Write `sections` (name -> parts of the contents) to `file`, and `build_id` unless it is
    empty.
    """
    contents = dict(sections)
    if build_id:
        note = struct.pack("<3I4s", 4, len(build_id), NT_GNU_BUILD_ID, b"GNU") + build_id
        contents[NOTE] = [note + bytes(-len(note) % 4)]
    name_table = "".join(f"\0{name}" for name in (*contents, SECTION_NAMES)).encode() + b"\0"
    contents[SECTION_NAMES] = [name_table]

    file.write(bytes(HEADER.size + PROGRAM_HEADER.size))
    section_headers, program_header = [bytes(SECTION_HEADER.size)], b""
    for name, parts in contents.items():
        start = file.tell()
        size = sum(map(file.write, parts))
        file.write(bytes(-size % 8))
        sh_type = {NOTE: SHT_NOTE, SECTION_NAMES: SHT_STRTAB}.get(name, SHT_PROGBITS)
        sh_name = name_table.index(f"\0{name}\0".encode()) + 1
        section_headers.append(
            SECTION_HEADER.pack(
                sh_name, sh_type, 0, 0, start, size, 0, 0, 4 if name == NOTE else 8, 0
            )
        )
        if name == NOTE:  # `llvm-cov --check-binary-ids` searches only the segments
            program_header = PROGRAM_HEADER.pack(PT_NOTE, 4, start, 0, 0, size, size, 4)
    e_shoff = file.tell()
    file.write(b"".join(section_headers))
    file.seek(0)
    header_prefix = (b"\x7fELF", 2, 1, 1, 0, ET_REL, EM_X86_64, 1, 0)
    sizes = (
        HEADER.size,
        PROGRAM_HEADER.size,
        bool(program_header),
        SECTION_HEADER.size,
        len(section_headers),
        len(section_headers) - 1,
    )
    file.write(
        HEADER.pack(*header_prefix, HEADER.size if program_header else 0, e_shoff, 0, *sizes)
        + program_header
    )
