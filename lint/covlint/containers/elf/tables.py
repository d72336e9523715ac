"""The header, sections, symbols and dynamic entries of an ELF file.

pyelftools parses the header, segments and notes. The section and symbol tables
are NumPy views, because a C++ object can have 50,000 sections, and a build 1,000 objects.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from elftools.construct import Construct
from elftools.elf.constants import P_FLAGS, SH_FLAGS, SHN_INDICES
from elftools.elf.enums import ENUM_D_TAG_COMMON, ENUM_E_MACHINE
from elftools.elf.structs import ELFStructs
from numpy.typing import NDArray

from covlint.containers.symbols import SymbolTable, find_candidate_rows
from covlint.containers.view import SHORT_NAME_LENGTH, MalformedInputError, View

SHT_SYMTAB, SHT_STRTAB, SHT_RELA, SHT_DYNAMIC, SHT_NOTE, SHT_NOBITS = 2, 3, 4, 6, 7, 8
SHT_PROGBITS, SHT_DYNSYM = 1, 11
SHF_ALLOC, SHF_EXECINSTR, SHF_TLS = SH_FLAGS.SHF_ALLOC, SH_FLAGS.SHF_EXECINSTR, SH_FLAGS.SHF_TLS
SHF_GROUP, SHF_COMPRESSED = SH_FLAGS.SHF_GROUP, SH_FLAGS.SHF_COMPRESSED
SHN_XINDEX = SHN_INDICES.SHN_XINDEX
STT_OBJECT, STT_FUNC, STT_FILE = 1, 2, 4
STB_WEAK = 2
STV_HIDDEN = 2
PF_X = P_FLAGS.PF_X
# These bound the parsing time of a corrupt file.
MAX_DYNAMIC_ENTRIES = 1 << 16
MAX_EXCLUDED_SECTIONS = 16
MAX_NOTE_SECTIONS, MAX_NOTES_PER_SECTION = 32, 1024

DynamicEntries = dict[str | int, list[int]]  # `d_tag`, by name if it has one -> its `d_val`s
_DYNAMIC_TAG_NAMES = frozendict(
    {tag: name for name, tag in ENUM_D_TAG_COMMON.items() if name.startswith("DT_")}
)
# The fields of a symbol that select it, which are adjacent in both ELF classes.
_SYMBOL_ATTRIBUTES = ("info", "other", "section")


class ElfSectionHeader(NamedTuple):
    name_offset: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


@dataclass(frozen=True, kw_only=True)
class Layouts:
    """The record layouts for an ELF class and byte order."""

    structs: ELFStructs
    word: np.dtype[Any]
    section: np.dtype[Any]
    section_row: struct.Struct  # the same as `section`, for reading a single header
    symbol: np.dtype[Any]


@cache
def _get_layouts(byte_order: str, pointer_size: int) -> Layouts:
    """Return the layouts. They are cached, because building them takes 20 times a header parse."""
    structs = ELFStructs(little_endian=byte_order == "<", elfclass=8 * pointer_size)
    structs.create_basic_structs()
    structs.create_advanced_structs()
    word = "Q" if pointer_size == 8 else "I"
    section_codes = f"II{word * 4}II{word * 2}"
    section_fields = [
        (name, byte_order + code)
        for name, code in zip(ElfSectionHeader._fields, section_codes, strict=True)
    ]
    extent_fields = [("value", byte_order + word), ("size", byte_order + word)]
    type_fields = [("info", "B"), ("other", "B"), ("section", f"{byte_order}H")]
    symbol_fields = (
        type_fields + extent_fields if pointer_size == 8 else extent_fields + type_fields
    )
    return Layouts(
        structs=structs,
        word=np.dtype(byte_order + word),
        section=np.dtype(section_fields),
        section_row=struct.Struct(byte_order + section_codes),
        symbol=np.dtype([("name", f"{byte_order}I"), *symbol_fields]),
    )


@cache
def _get_record_size(layout: Construct) -> int:
    return layout.sizeof()


def _parse_record(layout: Construct, view: View, offset: int, description: str) -> Any:
    """Parse the fixed-size pyelftools struct `layout` at `offset` in `view`."""
    return layout.parse(view.read_bytes(offset, _get_record_size(layout), description))


def _align_to_4(size: int) -> int:
    return (size + 3) & ~3


@dataclass(frozen=True, kw_only=True)
class ElfSymbols:
    """A symbol table as `Elf_Sym` rows, and its string table."""

    rows: NDArray[Any]
    strings: View

    @cached_property
    def _attributes(self) -> NDArray[np.uint32]:
        """By symbol, its `_SYMBOL_ATTRIBUTES` as one little-endian word.

        Passes over this contiguous copy are several times as fast as those over `rows`.
        """
        fields: Any = self.rows.dtype.fields
        offset = fields[_SYMBOL_ATTRIBUTES[0]][1]
        words = self.rows.view("<u4").reshape(-1, self.rows.itemsize // 4)
        return np.ascontiguousarray(words[:, offset // 4])

    def _mark_defined(self) -> NDArray[np.bool_]:
        return self._attributes > 0xFFFF

    def select_symbols(self, mask: NDArray[np.bool_]) -> SymbolTable:
        """Return the symbols for which `mask` is true."""
        indexes = mask.nonzero()[0]
        return SymbolTable(
            strings=self.strings,
            name_offset=self.rows["name"][indexes],
            address=self.rows["value"][indexes],
        )

    def select_defined(self) -> SymbolTable:
        return self.select_symbols(self._mark_defined())

    def select_imported(self) -> SymbolTable:
        return self.select_symbols(~self._mark_defined())

    def select_hidden(self, excluded_sections: list[int]) -> SymbolTable:
        """Return the defined STV_HIDDEN symbols whose section is not in `excluded_sections`.

        Only the first MAX_EXCLUDED_SECTIONS are excluded.
        """
        is_selected = self._mark_defined() & (self._attributes & 0xFF00 == STV_HIDDEN << 8)
        sections = (self._attributes >> 16).astype("<u2").view(self.rows.dtype["section"])
        for section in excluded_sections[:MAX_EXCLUDED_SECTIONS]:
            is_selected &= sections != min(section, SHN_XINDEX)
        return self.select_symbols(is_selected)

    def select_strong(self) -> ElfSymbols:
        """Return the table without its STB_WEAK symbols."""
        return ElfSymbols(rows=self.rows[self.rows["info"] >> 4 != STB_WEAK], strings=self.strings)

    def select_defined_by_type(self, symbol_type: int) -> SymbolTable:
        return self.select_symbols((self._attributes & 0xF == symbol_type) & self._mark_defined())


class Elf:
    """The tables of an ELF file. A section's `row` is its index in the section table."""

    def __init__(self, view: View) -> None:
        self.view = view
        ei_class, ei_data = view.read_bytes(4, 2, "the ELF header")
        if ei_class not in (1, 2) or ei_data not in (1, 2):
            raise MalformedInputError(
                f"the ELF header has class {ei_class} and byte order {ei_data}, expected 1 or 2",
                view.start + 4,
            )
        self.byte_order, self.pointer_size = "<>"[ei_data - 1], 4 * ei_class
        self.layouts = _get_layouts(self.byte_order, self.pointer_size)
        self.header = header = _parse_record(
            self.layouts.structs.Elf_Ehdr, view, 0, "the ELF header"
        )
        self.linked: bool = header.e_type != "ET_REL"
        # pyelftools returns the name of a known machine, and the number of an unknown one.
        self.machine: int = ENUM_E_MACHINE.get(header.e_machine, header.e_machine)
        self.names = view.clip_view(0, 0)
        self._symbol_tables: dict[ElfSectionHeader, ElfSymbols] = {}
        self._table_offset = view.start + header.e_shoff
        self.table: NDArray[Any] = np.empty(0, self.layouts.section)
        if header.e_shoff:
            self._read_section_table()
            self._read_section_names()

    def _read_section_table(self) -> None:
        header, dtype = self.header, self.layouts.section
        if header.e_shentsize != dtype.itemsize:
            raise MalformedInputError(
                f"the ELF header has section header size {header.e_shentsize}, "
                f"expected {dtype.itemsize}"
            )
        description = "the section table"
        self.table = self.view.read_array(dtype, header.e_shoff, header.e_shnum or 1, description)
        if not header.e_shnum:  # a count that overflows `e_shnum` is in the first section header
            count = self.read_section_header(0).size
            self.table = self.view.read_array(dtype, header.e_shoff, count, description)

    def _read_section_names(self) -> None:
        row = self.header.e_shstrndx
        if row == SHN_XINDEX:  # an index that overflows `e_shstrndx` is in the first section header
            row = self.read_section_header(0).link
        if row:
            if row >= len(self.table) or self.read_section_header(row).type != SHT_STRTAB:
                raise MalformedInputError(
                    f"the ELF header's index {row} refers to no table of section names"
                )
            self.names = self.read_contents(self.read_section_header(row))
            if self.names.read_bytes(self.names.size - 1, 1, "the section names") != b"\0":
                raise MalformedInputError("the table of section names is not terminated")
        if (max_offset := int(self.table["name_offset"].max(initial=0))) >= max(self.names.size, 1):
            raise MalformedInputError(
                f"section name offset {max_offset:,} is outside the table of section names "
                f"({self.names.size:,} bytes)"
            )

    def read_section_header(self, row: int) -> ElfSectionHeader:
        if row >= len(self.table):
            raise MalformedInputError(
                f"section index {row} is out of range ({len(self.table)} sections)"
            )
        layout = self.layouts.section_row
        fields = layout.unpack_from(self.view.data, self._table_offset + row * layout.size)
        return ElfSectionHeader._make(fields)

    def read_columns(self, rows: list[int], *fields: str) -> list[list[int]]:
        """Return a list for each of `fields`, with its values in the section headers `rows`."""
        indexes = np.array(rows, np.intp)
        return [self.table[field][indexes].tolist() for field in fields]

    def find_sections_by_type(self, section_type: int) -> list[ElfSectionHeader]:
        rows = (self.table["type"] == section_type).nonzero()[0].tolist()
        return list(map(self.read_section_header, rows))

    def find_sections_by_flag(self, flag: int) -> Iterator[ElfSectionHeader]:
        flags_by_row = enumerate(self.table["flags"].tolist())
        return (self.read_section_header(row) for row, flags in flags_by_row if flags & flag)

    def index_sections_by_name(self, *prefixes: bytes) -> dict[bytes, list[int]]:
        """Map each section name that starts with any of `prefixes` to the rows that have it."""
        offsets, rows_by_name = self.table["name_offset"], dict[bytes, list[int]]()
        rows = find_candidate_rows(self.names, offsets, prefixes)
        # Thousands of sections may share a name.
        read_name = cache(partial(self.names.read_name, max_length=SHORT_NAME_LENGTH))
        for row, name in zip(rows.tolist(), map(read_name, offsets[rows].tolist()), strict=True):
            rows_by_name.setdefault(name, []).append(row)
        return {name: rows for name, rows in rows_by_name.items() if name.startswith(prefixes)}

    def read_contents(self, section: ElfSectionHeader) -> View:
        """Return the bytes of `section`, which are empty for SHT_NOBITS."""
        size = 0 if section.type == SHT_NOBITS else section.size
        return self.view.read_view(section.offset if size else 0, size, "a section")

    def read_symbols(self, *section_types: int) -> ElfSymbols:
        """Return the symbol table of the first of `section_types` that exists, or an empty one."""
        dtype = self.layouts.symbol
        for section_type in section_types:
            for section in self.find_sections_by_type(section_type):
                if section not in self._symbol_tables:
                    count = section.size // dtype.itemsize
                    self._symbol_tables[section] = ElfSymbols(
                        rows=self.view.read_array(dtype, section.offset, count, "the symbol table"),
                        strings=self.read_contents(self.read_section_header(section.link)),
                    )
                return self._symbol_tables[section]
        return ElfSymbols(rows=np.empty(0, dtype), strings=self.view.clip_view(0, 0))

    def read_segments(self) -> Iterator[Any]:
        """Yield each program header, as pyelftools parses `Elf_Phdr`."""
        for index in range(self.header.e_phnum):
            offset = self.header.e_phoff + index * self.header.e_phentsize
            yield _parse_record(self.layouts.structs.Elf_Phdr, self.view, offset, "a segment")

    def _parse_dynamic_entries(self, table: View) -> DynamicEntries:
        count = min(table.size // (2 * self.pointer_size), MAX_DYNAMIC_ENTRIES)
        words = table.read_array(self.layouts.word, 0, 2 * count, "the dynamic entries")
        entries: DynamicEntries = {}
        for tag, value in words.reshape(count, 2).tolist():
            if not tag:
                break
            entries.setdefault(_DYNAMIC_TAG_NAMES.get(tag, tag), []).append(value)
        return entries

    def read_dynamic_entries(self) -> tuple[DynamicEntries, View]:
        """Return the dynamic entries and their string table.

        The segments are used only if the file has no section table.
        """
        for section in self.find_sections_by_type(SHT_DYNAMIC):
            strings = self.read_contents(self.read_section_header(section.link))
            return self._parse_dynamic_entries(self.read_contents(section)), strings
        segments = [] if len(self.table) else list(self.read_segments())
        tables = (
            self.view.clip_view(segment.p_offset, segment.p_filesz)
            for segment in segments
            if segment.p_type == "PT_DYNAMIC"
        )
        entries = self._parse_dynamic_entries(next(tables, self.view.clip_view(0, 0)))
        strings_address = entries.get("DT_STRTAB", [-1])[0]
        for segment in segments:
            offset = strings_address - segment.p_vaddr
            if segment.p_type == "PT_LOAD" and 0 <= offset < segment.p_filesz:
                strings = self.view.clip_view(segment.p_offset + offset, segment.p_filesz - offset)
                return entries, strings
        return entries, self.view.clip_view(0, 0)

    def read_segment_contents(self, segment_type: str) -> list[View]:
        """Return the bytes in the file of each segment of `segment_type`, such as "PT_NOTE"."""
        return [
            self.view.clip_view(segment.p_offset, segment.p_filesz)
            for segment in self.read_segments()
            if segment.p_type == segment_type
        ]

    def read_build_id(self) -> bytes:
        """Return the descriptor of the NT_GNU_BUILD_ID note, or b"" if there is none."""
        layout, owner = self.layouts.structs.Elf_Nhdr, b"GNU\0"
        note_tables = (
            map(self.read_contents, self.find_sections_by_type(SHT_NOTE))
            if len(self.table)
            else self.read_segment_contents("PT_NOTE")
        )
        for notes in islice(note_tables, MAX_NOTE_SECTIONS):
            offset = 0
            for _ in range(MAX_NOTES_PER_SECTION):
                name_offset = offset + _get_record_size(layout)
                if name_offset + len(owner) > notes.size:
                    break
                note = _parse_record(layout, notes, offset, "a note")
                name = notes.read_bytes(name_offset, len(owner), "a note")
                descriptor_offset = name_offset + _align_to_4(note.n_namesz)
                if note.n_type == "NT_GNU_BUILD_ID" and name == owner:
                    return notes.read_bytes(descriptor_offset, note.n_descsz, "the build id")
                offset = descriptor_offset + _align_to_4(note.n_descsz)
        return b""
