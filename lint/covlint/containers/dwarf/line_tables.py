"""The list of source files in the header of a line table."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any, cast

from covlint.containers.dwarf.parser import DwarfParser, convert_parser_errors
from covlint.containers.dwarf.units import UnitEntry
from covlint.containers.view import MalformedInputError


@dataclass(frozen=True, kw_only=True, slots=True)
class LineTableFile:
    directory: bytes  # empty for the compilation directory
    name: bytes
    md5: bytes  # empty if the table has no digests


def _get_bytes(value: object) -> bytes:
    """Return `value`, or b"" if the field is absent or its form is not a string or digest."""
    return value if isinstance(value, bytes) else b""


def _list_files(header: Any) -> list[LineTableFile]:
    """Return the files in `header`, a line table header as pyelftools parses it."""
    is_dwarf5 = header.version >= 5
    directories = dict(enumerate(header.include_directory or (), start=0 if is_dwarf5 else 1))
    directories[0] = b""  # the compilation directory, which the unit's top entry also has
    return [
        LineTableFile(
            directory=_get_bytes(directories.get(file.dir_index)),
            name=_get_bytes(file.name),
            md5=_get_bytes(header.file_names[index].get("DW_LNCT_MD5")) if is_dwarf5 else b"",
        )
        for index, file in enumerate(header.file_entry or ())
    ]


def read_source_files(entry: UnitEntry) -> list[LineTableFile]:
    """Return the files in the line table of `entry`, or [] if the table is absent or corrupt."""
    parser = cast(DwarfParser, entry.unit.dwarfinfo)
    parser.clear_line_tables()
    with suppress(MalformedInputError), convert_parser_errors():
        if line_program := parser.line_program_for_CU(entry.unit):
            return _list_files(line_program.header)
    return []
