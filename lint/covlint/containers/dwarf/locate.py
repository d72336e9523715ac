"""Location of the debug sections in each container format."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covlint.containers.decompression import Decompressor, open_elf_section
from covlint.containers.dwarf.sections import (
    CompressedSection,
    DebugInfo,
    DebugSection,
    RelocationResolver,
)
from covlint.containers.elf.tables import (
    SHF_COMPRESSED,
    SHF_GROUP,
    SHT_RELA,
    SHT_SYMTAB,
    Elf,
    ElfSectionHeader,
)
from covlint.containers.machines import EM_MIPS
from covlint.containers.view import View

SECTION_NAMES = (
    b"info",
    b"abbrev",
    b"str",
    b"str_offsets",
    b"line_str",
    b"line",
    b"addr",
    b"rnglists",
)
MACHO_NAME_SIZE = 16
ZDEBUG_HEADER_SIZE = 12  # "ZLIB" and the decompressed size


class _Relocations:
    """The SHT_RELA relocations of a debug section, whose fields are zero until they are linked."""

    def __init__(self, elf: Elf, header: ElfSectionHeader) -> None:
        self._elf, self._header = elf, header

    @cached_property
    def _columns(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
        """The sorted `r_offset` values, their `Elf_Rela` rows, and `st_value` by symbol index."""
        elf, header = self._elf, self._header
        count = header.size // (3 * elf.pointer_size)
        words = elf.view.read_array(elf.layouts.word, header.offset, 3 * count, "relocations")
        rows = words.reshape(-1, 3)
        order = rows[:, 0].argsort(kind="stable")
        rows = rows[order]
        return rows[:, 0].astype(np.int64), rows, elf.read_symbols(SHT_SYMTAB).rows["value"]

    def _get_symbol_index(self, r_info: int) -> int:
        if self._elf.pointer_size == 4:
            return r_info >> 8
        is_mips64el = self._elf.machine == EM_MIPS and self._elf.byte_order == "<"
        return r_info & 0xFFFFFFFF if is_mips64el else r_info >> 32

    def resolve_relocation(self, offset: int) -> int | None:
        """Return the linked value of the field at `offset`, or None if it has no relocation."""
        offsets, rows, symbol_values = self._columns
        index = int(offsets.searchsorted(offset))
        # RISC-V encodes a length as two relocations at the same offset. It is not a reference.
        if offsets[index : index + 2].tolist().count(offset) != 1:
            return None
        _, r_info, r_addend = rows[index].tolist()
        symbol_index = self._get_symbol_index(r_info)
        if symbol_index >= len(symbol_values):
            return None
        return int(r_addend + symbol_values.item(symbol_index))


def _open_section(
    elf: Elf, header: ElfSectionHeader, resolver: RelocationResolver | None, *, is_zdebug: bool
) -> DebugSection:
    """Open the section of `header`. `is_zdebug` selects the older GNU form of compression."""
    contents = elf.view.clip_view(header.offset, header.size)
    if not (is_zdebug or header.flags & SHF_COMPRESSED):
        return DebugSection(contents, resolver)
    raw_bytes = memoryview(contents.data)[contents.start : contents.start + contents.size]
    if header.flags & SHF_COMPRESSED:
        decompressor = open_elf_section(raw_bytes, elf.byte_order, elf.pointer_size)
    else:
        decompressor = Decompressor(raw_bytes[ZDEBUG_HEADER_SIZE:])
    return CompressedSection(contents.path, decompressor, resolver)


def locate_elf_debug_info(elf: Elf) -> DebugInfo:
    """Return the debug sections of `elf`, with their relocations if it is not linked."""
    relocation_prefixes = () if elf.linked else (b".rela.debug_",)
    rows_by_name = elf.index_sections_by_name(b".debug_", b".zdebug_", *relocation_prefixes)
    resolver_by_row = {
        header.info: _Relocations(elf, header).resolve_relocation
        for name, rows in rows_by_name.items()
        if name.startswith(b".rela")
        for header in map(elf.read_section_header, rows)
        if header.type == SHT_RELA
    }
    sections = {}
    for name in SECTION_NAMES:
        zdebug_rows = rows_by_name.get(b".zdebug_" + name, [])
        for row in rows_by_name.get(b".debug_" + name, zdebug_rows):
            header = elf.read_section_header(row)
            if not header.flags & SHF_GROUP:  # a section in a group contains a type unit
                sections[name] = _open_section(
                    elf, header, resolver_by_row.get(row), is_zdebug=bool(zdebug_rows)
                )
    return DebugInfo(sections=sections, byte_order=elf.byte_order, linked=elf.linked)


def collect_debug_info(
    sections: Iterable[tuple[bytes, View | None]], byte_order: str, linked: bool
) -> DebugInfo:
    """Return the debug sections among `sections`, which are pairs of a name and contents.

    This serves Mach-O, COFF and Wasm, whose section offsets are valid without relocation.
    """
    short_names = {b".debug_" + name: name for name in SECTION_NAMES}
    short_names |= {(b"__debug_" + name)[:MACHO_NAME_SIZE]: name for name in SECTION_NAMES}
    debug_sections = {
        short_names[name]: DebugSection(contents)
        for name, contents in sections
        if name in short_names and contents
    }
    return DebugInfo(sections=debug_sections, byte_order=byte_order, linked=linked)
