"""The top entry of each compile unit, which describes the compilation."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, cast

from elftools.common.utils import struct_parse
from elftools.dwarf.compileunit import CompileUnit
from elftools.dwarf.die import AttributeValue
from elftools.dwarf.enums import ENUM_DW_LANG

from covlint.containers.cursor import Cursor
from covlint.containers.dwarf.parser import DwarfParser, convert_parser_errors, get_structs
from covlint.containers.dwarf.sections import DebugInfo
from covlint.containers.view import MalformedInputError

LANGUAGE_NAMES = frozendict(
    (code, name.removeprefix("DW_LANG_"))
    for name, code in ENUM_DW_LANG.items()
    if name.startswith("DW_")
)
SOURCE_UNIT_TYPES = ("DW_UT_compile", "DW_UT_skeleton")  # other units have no source file
DWARF64_MARKER = 0xFFFFFFFF
MAX_LENGTH_FIELD_SIZE = 12
MAX_TOP_ENTRY_SIZE = 1 << 16

Attributes = Mapping[str, AttributeValue]


@dataclass(frozen=True, kw_only=True)
class UnitEntry:
    """The attributes of a unit's top entry."""

    unit: CompileUnit  # valid only until `read_unit_entries` advances
    name: bytes  # empty in a skeleton unit, whose name is in the split file
    directory: bytes
    split_file: bytes
    language: str | None  # without the prefix `DW_LANG_`; empty if unknown, None if absent
    producer: bytes
    has_code: bool


def _get_string(attributes: Attributes, name: str) -> bytes:
    """Return the attribute `name`, or b"" if it is absent or not a string."""
    value = attributes[name].value if name in attributes else None
    return value if isinstance(value, bytes) else b""


def _read_low_pc(debug: DebugInfo, attributes: Attributes, address_size: int) -> int:
    """Return the unit's start address. pyelftools resolves only the standard indexed forms."""
    low_pc = attributes["DW_AT_low_pc"]
    if low_pc.form != "DW_FORM_GNU_addr_index":
        return int(low_pc.value)
    base = attributes.get("DW_AT_addr_base") or attributes.get("DW_AT_GNU_addr_base")
    offset = (base.value if base else 0) + low_pc.value * address_size
    table = debug.get_section(b"addr").read_prefix(offset + address_size)
    return Cursor(table, offset, debug.byte_order).read_integer(address_size)


def _has_code(debug: DebugInfo, attributes: Attributes, address_size: int) -> bool:
    """Return True if the unit with `attributes` has code that the linker did not discard."""
    if "DW_AT_ranges" in attributes:
        return True
    if "DW_AT_low_pc" not in attributes or "DW_AT_high_pc" not in attributes:
        return False
    if not debug.linked:
        return True
    address = _read_low_pc(debug, attributes, address_size)
    high_pc = attributes["DW_AT_high_pc"]
    is_empty = high_pc.raw_value == (address if high_pc.form == "DW_FORM_addr" else 0)
    # A linker that discards the code replaces its address with 0, -1 or -2.
    return not is_empty and 0 < address < 256**address_size - 2


def _parse_unit(parser: DwarfParser, offset: int, dwarf_format: int) -> CompileUnit | None:
    """Parse the unit header at `offset`. Return None for an unsupported version or unit type."""
    byte_order, stream = parser.debug.byte_order, cast(IO[bytes], parser.info_stream)
    header = struct_parse(get_structs(byte_order, dwarf_format, 8).Dwarf_CU_header, stream, offset)
    if not 2 <= header.version <= 5:
        return None
    if header.version == 5 and header.unit_type not in SOURCE_UNIT_TYPES:
        return None
    return CompileUnit(
        header=header,
        dwarfinfo=parser,
        structs=get_structs(byte_order, dwarf_format, header.address_size),
        cu_offset=offset,
        cu_die_offset=stream.tell(),
    )


def _parse_top_entry(debug: DebugInfo, unit: CompileUnit) -> UnitEntry:
    attributes = cast(Attributes, unit.get_top_DIE().attributes)
    language = attributes.get("DW_AT_language")
    return UnitEntry(
        unit=unit,
        name=_get_string(attributes, "DW_AT_name"),
        directory=_get_string(attributes, "DW_AT_comp_dir"),
        split_file=_get_string(attributes, "DW_AT_dwo_name")
        or _get_string(attributes, "DW_AT_GNU_dwo_name"),
        language=LANGUAGE_NAMES.get(language.value, "") if language else None,
        producer=_get_string(attributes, "DW_AT_producer"),
        has_code=_has_code(debug, attributes, unit["address_size"]),
    )


def _iterate_unit_ranges(debug: DebugInfo) -> Iterator[tuple[range, int]]:
    """Yield each unit's offsets in `.debug_info` and its format (32 or 64).

    Unlike `DWARFInfo.iter_CUs`, this continues after a unit whose header is corrupt.
    """
    section, offset = debug.get_section(b"info"), 0
    with suppress(MalformedInputError):
        while True:
            prefix = section.read_prefix(offset + MAX_LENGTH_FIELD_SIZE)
            cursor = Cursor(prefix, offset, debug.byte_order)
            length, dwarf_format = cursor.read_integer(4), 32
            if length == DWARF64_MARKER:
                length, dwarf_format = cursor.read_integer(8), 64
            if not length:
                return
            yield range(offset, cursor.offset + length), dwarf_format
            offset = cursor.offset + length


def read_unit_entries(debug: DebugInfo) -> Iterator[UnitEntry]:
    """Yield the top entry of each unit. Skip a corrupt unit, and stop at a corrupt length."""
    parser = DwarfParser(debug)
    for offsets, dwarf_format in _iterate_unit_ranges(debug):
        parser.info_stream.end = min(offsets.stop, offsets.start + MAX_TOP_ENTRY_SIZE)
        unit = entry = None
        with suppress(MalformedInputError), convert_parser_errors():
            if unit := _parse_unit(parser, offsets.start, dwarf_format):
                entry = _parse_top_entry(debug, unit)
        try:
            if entry:
                yield entry
        finally:
            # The unit and its DIE form a reference cycle. The command line disables the garbage
            # collector, so the cycle would keep the file mapped and its descriptor open.
            if unit:
                vars(unit).clear()
