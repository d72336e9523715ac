"""Locations in inputs and in source files."""

from typing import NamedTuple


class InputLocation(NamedTuple):
    path: str
    member: str | None = None
    offset: int | None = None  # in the file
    section: str | None = None
    section_offset: int | None = None


class SourcePosition(NamedTuple):
    file: str
    line: int | None = None
    column: int | None = None

    def __str__(self) -> str:
        return ":".join(str(part) for part in self if part is not None)


class FunctionId(NamedTuple):
    """The identity of a function in a finding."""

    name_hash: int
    name: bytes | None  # None if no input has it


# What differs between the findings of a group: name hash, name, file offset, section offset, line
# and column. A million plain tuples take a tenth of the time of the classes above.
type FunctionSite = tuple[int, bytes | None, int | None, int | None, int | None, int | None]


def make_function_site(
    function: FunctionId | None, location: InputLocation, position: SourcePosition | None
) -> FunctionSite:
    """Return the site of `function`. If that is None, the name hash is 0."""
    name_hash, name = function or (0, None)
    _, line, column = position or (None, None, None)
    return name_hash, name, location.offset, location.section_offset, line, column
