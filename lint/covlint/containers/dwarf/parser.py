"""pyelftools' DWARF parser, adapted to relocate on demand and to finish on corrupt input.

`ELFFile.get_dwarf_info` must not be used: it applies every relocation in Python, which takes
18 seconds for a large C++ object.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import IO, Any, Literal, Self, cast

from elftools.construct import StaticField, Subconstruct
from elftools.dwarf.abbrevtable import AbbrevDecl, AbbrevTable
from elftools.dwarf.dwarfinfo import DebugSectionDescriptor, DwarfConfig, DWARFInfo
from elftools.dwarf.structs import DWARFStructs

from covlint.containers.dwarf.sections import DebugInfo, DebugSection
from covlint.containers.view import MalformedInputError

# A section may be read MAX_PASSES times up to the furthest offset so far, plus BASE_READ_BUDGET
# bytes. This keeps the time linear in its size, even if all units refer to the same data.
MAX_PASSES, BASE_READ_BUDGET = 4, 1 << 18
MAX_ABBREVIATION_TABLE_SIZE = 1 << 16
# DW_TAG_compile_unit or DW_TAG_skeleton_unit, the children flag, and the attribute list.
UNIT_DECLARATION = re.compile(rb"[\x11\x4a][\0\1].{0,256}?\0\0", re.DOTALL)


@contextmanager
def convert_parser_errors() -> Iterator[None]:
    """Raise MalformedInputError for any error in the block.

    On corrupt input, pyelftools also raises AssertionError, KeyError, TypeError and others.
    """
    try:
        yield
    except Exception as error:
        raise MalformedInputError(f"invalid DWARF data: {error!r}") from error


class SectionStream:
    """A file object for a debug section, with relocations and a limit on the bytes read."""

    def __init__(self, section: DebugSection, byte_order: str) -> None:
        self._section = section
        self._endianness: Literal["little", "big"] = "little" if byte_order == "<" else "big"
        self._offset = self._furthest_offset = self._consumed_budget = 0
        self.end = section.size  # reads are truncated at this offset

    def seek(self, offset: int) -> None:
        self._offset = offset

    def tell(self) -> int:
        return self._offset

    def read(self, size: int) -> bytes:
        """Return up to `size` bytes. pyelftools reads each integer field with a separate call."""
        self.consume_budget(size or 1)
        offset, end = self._offset, min(self._offset + size, self.end)
        view = self._section.read_prefix(end)
        data = bytes(view.data[view.start + offset : view.start + min(end, view.size)])
        self._offset += len(data)
        if data:
            self._furthest_offset = max(self._furthest_offset, self._offset)
        resolve_relocation = self._section.resolve_relocation
        is_word = size in (4, 8) and len(data) == size
        if resolve_relocation and is_word and (value := resolve_relocation(offset)) is not None:
            return (value & (1 << 8 * size) - 1).to_bytes(size, self._endianness)
        return data

    def consume_budget(self, size: int) -> None:
        """Count `size` bytes as read, or raise MalformedInputError if they exceed the budget."""
        budget = BASE_READ_BUDGET + MAX_PASSES * self._furthest_offset
        if self._consumed_budget + size > budget:
            raise MalformedInputError(f"reads of a debug section exceed {budget:,} bytes")
        self._consumed_budget += size


class _EntryCount(Subconstruct):
    """The length of a list in a line table, which is charged to the stream's read budget.

    Entries can have zero fields, so a corrupt count would loop without reading anything.
    """

    def _parse(self, stream: IO[bytes], context: Any) -> Any:
        count = super()._parse(stream, context)
        cast(SectionStream, stream).consume_budget(count)
        return count


class _UnitStructs(DWARFStructs):
    """DWARFStructs with 16-bit addresses, the GNU forms of split DWARF, and checked counts."""

    def __new__(cls, *_arguments: object) -> Self:
        return object.__new__(cls)  # bypass the base class's cache, which other code shares

    def __init__(self, little_endian: bool, dwarf_format: int, address_size: int) -> None:
        self.little_endian, self.dwarf_format = little_endian, dwarf_format
        self.address_size, self.dwarf_version = max(address_size, 4), 5
        self._create_structs()
        forms = self.Dwarf_dw_form
        if address_size == 2:
            forms["DW_FORM_addr"] = self.the_Dwarf_target_addr = self.Dwarf_uint16("")
        forms["DW_FORM_GNU_addr_index"] = forms["DW_FORM_GNU_str_index"] = self.the_Dwarf_uleb128
        forms["DW_FORM_data16"] = StaticField("", 16)  # bytes, not a list of 16 integers

    def _create_lineprog_header(self) -> None:
        make_uleb128 = self.Dwarf_uleb128

        def make_checked_uleb128(name: str) -> Any:
            field = make_uleb128(name)
            return _EntryCount(field) if name.endswith("_count") else field

        self.Dwarf_uleb128 = cast(Any, make_checked_uleb128)
        super()._create_lineprog_header()


@cache
def get_structs(byte_order: str, dwarf_format: int, address_size: int) -> DWARFStructs:
    """Return the parsers for a unit. `dwarf_format` is 32 or 64; `address_size` is in bytes."""
    if address_size not in (2, 4, 8):
        raise MalformedInputError(f"DWARF address size is {address_size}, expected 2, 4 or 8")
    return _UnitStructs(byte_order == "<", dwarf_format, address_size)


@lru_cache(256)
def _parse_declaration(code: int, encoded: bytes) -> AbbrevDecl:
    """Parse an abbreviation. Its encoding does not depend on byte order or address size."""
    return AbbrevDecl(code, get_structs("<", 32, 8).Dwarf_abbrev_declaration.parse(encoded))


def _encode_uleb128(value: int) -> bytes:
    return (
        bytes([value])
        if value < 0x80
        else bytes([value & 0x7F | 0x80]) + _encode_uleb128(value >> 7)
    )


class _UnitAbbreviationTable(AbbrevTable):
    """An abbreviation table that parses only the declaration of the unit's top entry.

    AbbrevTable parses all declarations, which takes 9 ms for a C++ unit.
    """

    def __init__(self, section: DebugSection, offset: int) -> None:
        prefix = section.read_prefix(offset + MAX_ABBREVIATION_TABLE_SIZE)
        self._table = prefix.clip_view(offset, MAX_ABBREVIATION_TABLE_SIZE)

    def get_abbrev(self, code: int) -> AbbrevDecl:
        """Return the declaration `code`. Raise MalformedInputError if it is not of a unit."""
        table, encoded_code = self._table, _encode_uleb128(code)
        # Two zero bytes end a declaration. gcc emits the unit's declaration after dozens of others.
        is_first = table.read_prefix(len(encoded_code)) == encoded_code
        offset = 0 if is_first else table.find_bytes(b"\0\0" + encoded_code) + 2
        start = table.start + offset + len(encoded_code)
        match = UNIT_DECLARATION.match(table.data, start, table.start + table.size)
        if not match:
            raise MalformedInputError(f"DWARF abbreviation {code} does not declare a compile unit")
        return _parse_declaration(code, bytes(match[0]))


class DwarfParser(DWARFInfo):
    """A DWARFInfo that reads the sections of `debug`."""

    def __init__(self, debug: DebugInfo) -> None:
        self.debug = debug
        self.info_stream = SectionStream(debug.get_section(b"info"), debug.byte_order)
        super().__init__(
            config=DwarfConfig(
                little_endian=debug.byte_order == "<", machine_arch="", default_address_size=8
            ),
            debug_info_sec=self._describe_section(b"info", self.info_stream),
            debug_line_sec=self._describe_section(b"line"),
            debug_addr_sec=self._describe_section(b"addr"),
            debug_str_offsets_sec=self._describe_section(b"str_offsets"),
            debug_rnglists_sec=self._describe_section(b"rnglists"),
            # The methods below read these three sections.
            debug_abbrev_sec=None,
            debug_str_sec=None,
            debug_line_str_sec=None,
            debug_aranges_sec=None,
            debug_frame_sec=None,
            eh_frame_sec=None,
            debug_loc_sec=None,
            debug_ranges_sec=None,
            debug_pubtypes_sec=None,
            debug_pubnames_sec=None,
            debug_loclists_sec=None,
            debug_sup_sec=None,
            gnu_debugaltlink_sec=None,
            debug_types_sec=None,
        )

    def _describe_section(
        self, name: bytes, stream: SectionStream | None = None
    ) -> DebugSectionDescriptor:
        section = self.debug.get_section(name)
        return DebugSectionDescriptor(
            stream=cast(IO[bytes], stream or SectionStream(section, self.debug.byte_order)),
            name=f".debug_{name.decode()}",
            global_offset=None,
            size=section.size,
            address=0,
        )

    def get_abbrev_table(self, offset: int) -> AbbrevTable:
        return _UnitAbbreviationTable(self.debug.get_section(b"abbrev"), offset)

    def get_string_from_table(self, offset: int) -> bytes:
        return self.debug.get_section(b"str").read_name(offset)

    def get_string_from_linetable(self, offset: int) -> bytes:
        return self.debug.get_section(b"line_str").read_name(offset)

    def clear_line_tables(self) -> None:
        """Free the parsed line tables, which DWARFInfo would keep for all units."""
        self._linetable_cache.clear()
