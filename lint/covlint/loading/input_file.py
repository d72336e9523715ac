"""A file that discovery selected for loading."""

from enum import IntEnum, auto
from typing import NamedTuple

from covlint.containers.view import FILE_TRUNCATED_MESSAGE, View
from covlint.support.errors import CovlintError

# The cost of opening a file, as the number of bytes that take equally long to decode.
FILE_OPEN_WEIGHT, BINARY_OPEN_WEIGHT = 1 << 14, 1 << 19
UNLINKED_WEIGHT_FACTOR = 3  # an unlinked object has several sections for each function


class FileKind(IntEnum):  # a plain Enum is slow to hash, and `InputFile` is a dict key
    ELF = auto()
    OTHER_BINARY = auto()
    RAW = auto()
    INDEXED = auto()  # or in text form
    NOTES = auto()
    DATA = auto()
    SCRIPT = auto()
    UNRELATED = auto()  # a known format that is unrelated to coverage
    UNKNOWN = auto()


BINARY_KINDS = (FileKind.ELF, FileKind.OTHER_BINARY)
PROFILE_KINDS = (FileKind.RAW, FileKind.INDEXED)


class InputFile(NamedTuple):
    path: str
    is_explicit: bool  # named by the user, as opposed to discovered in a directory
    size: int  # in bytes, at the time of discovery
    kind: FileKind
    modification_time: float = 0
    is_build_tool: bool = False
    has_program_header: bool = False  # its header is that of a program or a shared library
    predates_run: bool = False  # the record of a run directory lists it as skipped

    @property
    def weight(self) -> int:
        """Return the relative cost of reading the file, for balancing batches."""
        if self.kind not in BINARY_KINDS:
            return self.size + FILE_OPEN_WEIGHT
        factor = 1 if self.has_program_header else UNLINKED_WEIGHT_FACTOR
        return factor * self.size + BINARY_OPEN_WEIGHT

    def open_view(self) -> View:
        """Return a view of the file. Raise `CovlintError` if it has shrunk since discovery.

        Defects in the remainder would not describe the file that was discovered.
        """
        view = View.open_file(self.path)
        if view.size < self.size:
            raise CovlintError(FILE_TRUNCATED_MESSAGE)
        return view
