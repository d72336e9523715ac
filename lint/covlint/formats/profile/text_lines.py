"""Read the lines of a text profile, and distinguish a text profile from other text."""

import io
import re
from collections.abc import Iterator

from covlint.containers.view import MalformedInputError
from covlint.formats.profile.flags import CONTEXT_SENSITIVE, IR_LEVEL, ONE_BYTE_COUNTERS, TEMPORAL

SUFFIX = ".proftext"
TRACES = b":temporal_prof_traces"
FLAGS = frozendict(
    {
        b":fe": 0,
        b":ir": IR_LEVEL,
        b":csir": IR_LEVEL | CONTEXT_SENSITIVE,
        b":entry_first": 0,
        b":not_entry_first": 0,
        b":instrument_loop_entries": 0,
        b":single_byte_coverage": ONE_BYTE_COUNTERS,
        TRACES: TEMPORAL,
    }
)
ASCII_TEXT = re.compile(rb"[ -~\s]*")
_DECIMAL = re.compile(rb"0*(\d{1,20})")
# As in C, the prefix selects the base. There is one group for each of _BASES.
_PREFIXED = re.compile(rb"0x([\da-f]+)|0b([01]+)|0o?([0-7]+)|([1-9]\d{0,19}|0)", re.IGNORECASE)
_BASES = (16, 2, 8, 10)


class TruncatedInputError(MalformedInputError):
    pass


def _iterate_content_lines(contents: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield the number and text of each line that is not empty or a comment, up to a NUL byte."""
    for line_number, raw_line in enumerate(io.BytesIO(contents.partition(b"\0")[0]), 1):
        line = raw_line.removesuffix(b"\n").removesuffix(b"\r")
        if line and not line.startswith(b"#"):
            yield line_number, line


class LineCursor:
    """A sequential reader of lines. `next_line` is empty at the end of the text.

    The `expected` parameters describe the line for error messages, as in "a hash".
    """

    def __init__(self, contents: bytes) -> None:
        self._lines = _iterate_content_lines(contents)
        self.line_number = 0  # of the last line that was read
        self._next_line_number, self.next_line = next(self._lines, (0, b""))

    def read_line(self, expected: str) -> bytes:
        if not (line := self.next_line):
            raise TruncatedInputError(
                f"it ends after line {self.line_number:,}, where {expected} should follow"
            )
        self.line_number = self._next_line_number
        self._next_line_number, self.next_line = next(self._lines, (0, b""))
        return line

    def make_error(self, expected: str) -> MalformedInputError:
        return MalformedInputError(f"line {self.line_number:,} is not {expected}")

    def read_decimal(self, expected: str, allowed: range = range(1 << 64)) -> int:
        match = _DECIMAL.fullmatch(self.read_line(expected))
        if not match or int(match[1]) not in allowed:
            raise self.make_error(expected)
        return int(match[1])

    def read_prefixed_integer(self, expected: str, bits: int = 64, marker: bytes = b"") -> int:
        """Read an integer of at most `bits` bits, with an optional base prefix, after `marker`."""
        line = self.read_line(expected)
        match = _PREFIXED.fullmatch(line.removeprefix(marker).strip() if marker else line)
        if match and match.lastindex:
            value = int(match[match.lastindex], _BASES[match.lastindex - 1])
            if value.bit_length() <= bits:
                return value
        raise self.make_error(expected)


def has_text_profile_header(head: bytes) -> bool:
    """Return True if `head` starts with a known flag, or with a name, a hash and a counter
    count.
    """
    lines = LineCursor(head)
    try:
        if (first := lines.read_line("a name")).lower() not in FLAGS:
            lines.read_prefixed_integer("a hash")
            lines.read_decimal("a number of counters")
    except MalformedInputError:
        return False
    return not first.isdigit()  # a list of numbers is not a profile


def is_blank(contents: bytes) -> bool:
    """Return True for only empty lines and comments, which llvm-profdata reads as an empty
    profile.
    """
    return bool(contents and ASCII_TEXT.fullmatch(contents)) and not LineCursor(contents).next_line
