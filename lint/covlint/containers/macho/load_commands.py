"""The load commands of a Mach-O file. lief parses only these, never the whole file."""

from typing import Any, NamedTuple

import lief
import numpy as np
from numpy.typing import NDArray

from covlint.containers.lief_input import get_raw_name, make_unreadable_error
from covlint.containers.macho.checks import CheckedHeaders, CommandType
from covlint.containers.view import View
from covlint.support.escaping import decode_text


class MachOSectionHeader(NamedTuple):
    name: bytes
    address: int
    size: int
    offset: int
    has_instructions: bool


def _convert_section(section: lief.MachO.Section) -> MachOSectionHeader:
    instruction_flags = section.FLAGS.PURE_INSTRUCTIONS, section.FLAGS.SOME_INSTRUCTIONS
    name = section.fullname.partition(b"\0")[0]
    has_instructions = any(map(section.has, instruction_flags))
    return MachOSectionHeader(
        name=name,
        address=section.virtual_address,
        size=section.size,
        offset=section.offset,
        has_instructions=has_instructions,
    )


class MachO:
    def __init__(self, view: View) -> None:
        self.view = view
        self.header = header = CheckedHeaders(view)
        raw_bytes = view.read_prefix(header.commands_view.size)
        # Keep a reference: the FatBinary owns the memory of the parsed binary.
        self._slices = lief.MachO.parse(raw_bytes, config=lief.MachO.ParserConfig.quick)
        parsed = self._slices.at(0) if self._slices else None
        if parsed is None or len(parsed.commands) != header.command_count:
            raise make_unreadable_error("load commands")
        self._parsed = parsed
        self.sections = [_convert_section(section) for section in parsed.sections]
        self.uuid = bytes(parsed.uuid.uuid) if parsed.uuid else b""
        self.search_paths = tuple(
            decode_text(get_raw_name(rpath, "path")) for rpath in parsed.rpaths
        )
        self.symbols, self.strings = self._read_symbol_table()

    def list_libraries(self, *command_types: CommandType) -> tuple[str, ...]:
        """Return the library names in the load commands of `command_types`."""
        libraries = (
            library for library in self._parsed.libraries if library.command in command_types
        )
        return tuple(decode_text(get_raw_name(library)) for library in libraries)

    def _read_symbol_table(self) -> tuple[NDArray[Any], View]:
        """Return the `nlist` rows and the string table."""
        byte_order, pointer_size = self.header.byte_order, self.header.pointer_size
        fields = [("name", f"{byte_order}u4"), ("type", "u1"), ("rest", "V3")]
        dtype = np.dtype([*fields, ("value", f"{byte_order}u{pointer_size}")])
        command = self._parsed.symbol_command
        if command is None:
            return np.empty(0, dtype), self.view.clip_view(0, 0)
        return (
            self.view.read_array(
                dtype, command.symbol_offset, command.numberof_symbols, "the symbols"
            ),
            self.view.read_view(command.strings_offset, command.strings_size, "the string table"),
        )

    def read_contents(self, section: MachOSectionHeader) -> View | None:
        """Return the bytes of `section`, or None if the file has none, as for code in a dSYM."""
        if not section.offset or section.offset + section.size > self.view.size:
            return None
        return self.view.read_view(section.offset, section.size, "a section")
