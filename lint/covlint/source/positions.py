"""Check source positions against the token boundaries in the text of their file."""

import string
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from covlint.support.arrays import (
    NO_INTS,
    Ints,
    Mask,
    compute_offsets,
    concatenate_arrays,
    find_indexes,
    find_sparse_indexes,
    sort_unique,
)

LINE_BREAK, CARRIAGE_RETURN = b"\n\r"
SCAN_BATCH_SIZE = 1 << 19  # in bytes; fits the CPU cache
_IS_WORD, _IS_SPACE = np.zeros((2, 256), bool)
_IS_WORD[list((string.ascii_letters + string.digits + "_").encode())] = True
_IS_SPACE[list(string.whitespace.encode())] = True
# Indexed by [byte, adjacent byte]: whether a token that contains the first excludes the second.
_IS_TOKEN_BOUNDARY = ~_IS_SPACE[:, None] & ~(_IS_WORD[:, None] & _IS_WORD)


def _find_offsets(text: NDArray[np.uint8], byte: int) -> Ints:
    return concatenate_arrays(
        [
            find_sparse_indexes(text[offset : offset + SCAN_BATCH_SIZE] == byte) + offset
            for offset in range(0, len(text), SCAN_BATCH_SIZE)
        ]
    )


class SourceText:
    """The text of one file, or of several concatenated, since most files are small.

    Methods take columns of 1-based lines and byte columns. For several files, convert the lines
    with `get_global_lines` first.
    """

    def __init__(self, text: bytes, file_starts: Ints, is_rust: Mask | None = None) -> None:
        """Index the lines of `text`, which has an LF before and after each file.

        Thus every byte has neighbours and every line has an end. `file_starts` has the offsets of
        those LFs. A lone CR also ends a line, as in clang and gcc, except in the files that
        `is_rust` marks.
        """
        self.joined_text, self.file_starts = text, file_starts
        self._bytes = joined = np.frombuffer(text, np.uint8)
        self._line_break_offsets = _find_offsets(joined, LINE_BREAK)
        has_return = CARRIAGE_RETURN in text  # several times as fast as finding the offsets
        return_offsets = _find_offsets(joined, CARRIAGE_RETURN) if has_return else NO_INTS
        return_offsets = return_offsets[joined[return_offsets + 1] != LINE_BREAK]
        if is_rust is not None:
            return_offsets = return_offsets[~is_rust[self.get_files_at(return_offsets)]]
        if len(return_offsets):
            self._line_break_offsets = np.sort(
                np.concatenate((self._line_break_offsets, return_offsets))
            )
        self._lines_before = self._line_break_offsets.searchsorted(file_starts)
        ends_in_break = joined[file_starts[1:] - 1] == LINE_BREAK
        self.line_counts: Ints = np.diff(self._lines_before) - ends_in_break
        self.line_count = int(self._lines_before[-1] - ends_in_break[-1])

    @staticmethod
    def from_bytes(content: bytes) -> SourceText:
        return SourceText.from_files([content])

    @staticmethod
    def from_files(contents: list[bytes], is_rust: Mask | None = None) -> SourceText:
        file_starts = compute_offsets(np.array([len(content) + 1 for content in contents]))
        return SourceText(b"\n".join([b"", *contents, b""]), file_starts, is_rust)

    def get_file_bytes(self) -> bytes:
        """Return the contents that were passed to `from_bytes`."""
        return self._bytes[1:-1].tobytes()

    def find_byte_offsets(self, byte: int) -> Ints:
        """Return the offsets of `byte` in `joined_text`."""
        return _find_offsets(self._bytes, byte)

    def get_lines_at(self, offsets: Ints) -> Ints:
        """Return the line in the concatenated text of each of `offsets` in `joined_text`."""
        return self._line_break_offsets.searchsorted(offsets)

    def get_files_at(self, offsets: Ints) -> Ints:
        """Return the index of the file that contains each of `offsets` in `joined_text`."""
        return self.file_starts.searchsorted(offsets) - 1

    def get_global_lines(self, file: Ints, line: Ints) -> Ints:
        """Return the line in the concatenated text for each (`file`, `line`).

        A line that is out of range for its file is also out of range in the result.
        """
        global_lines = np.where(line > 0, self._lines_before.take(file) + line, 0)
        is_past_end = line > self.line_counts.take(file)
        return np.asarray(np.where(is_past_end, self.line_count + 1, global_lines))

    def _get_offsets(self, line: Ints, column: Ints) -> tuple[Ints, Mask]:
        """Return the byte offset of each position, and whether the position is within its line."""
        offsets = self._line_break_offsets.take(line - 1, mode="clip") + column
        is_inside = (column > 0) & (offsets < self._line_break_offsets.take(line, mode="clip"))
        return np.minimum(np.where(is_inside, offsets, 1), len(self._bytes) - 2), is_inside

    def _is_token_boundary(self, line: Ints, column: Ints, direction: int) -> Mask:
        """Return whether each position is a token's first (`direction` -1) or last (1) byte."""
        offsets, is_inside = self._get_offsets(line, column)
        byte, neighbour = self._bytes.take(offsets), self._bytes.take(offsets + direction)
        return np.asarray(
            is_inside & _IS_TOKEN_BOUNDARY.take(byte.astype(np.intp) << 8 | neighbour)
        )

    def starts_token(self, line: Ints, column: Ints) -> Mask:
        return self._is_token_boundary(line, column, direction=-1)

    @cached_property
    def _non_ascii_lines(self) -> Ints:
        """The sorted numbers of the lines with a non-ASCII byte."""
        return (
            NO_INTS
            if self._bytes.max() < 128
            else sort_unique(self.get_lines_at(np.flatnonzero(self._bytes > 127)))
        )

    def has_ambiguous_columns(self, line: Ints) -> Mask:
        """Return whether each `line` has a BOM or non-ASCII text, where compilers disagree."""
        return find_indexes(self._non_ascii_lines, line) >= 0

    def _ends_word(self, word: bytes, line: Ints, column: Ints) -> Mask:
        """Return whether each position is the last byte of `word`."""
        offsets, is_inside = self._get_offsets(line, column)
        preceding_bytes = self._bytes.take(
            offsets[:, None] + np.arange(1 - len(word), 1), mode="clip"
        )
        return np.asarray(
            is_inside & (preceding_bytes == np.frombuffer(word, np.uint8)).all(axis=1)
        )

    def match_token_bounds(
        self, line: Ints, column: Ints, end_line: Ints, end_column: Ints
    ) -> Mask:
        """Return whether each function's range starts and ends at token boundaries."""
        starts = self.starts_token(line, column)
        ends = self._is_token_boundary(end_line, end_column - 1, direction=1)
        if not (starts.all() and ends.all()):
            # clang starts a function that is `= default` on the last letter of that word.
            starts[~starts] = self._ends_word(b"default", line[~starts], column[~starts])
            starts |= self.has_ambiguous_columns(line)
            ends |= self.has_ambiguous_columns(end_line)
            # clang may emit an empty range at the macro's name for a function that a macro defines.
            ends |= (line == end_line) & (column == end_column)
        return starts & ends

    def _is_between_tokens(self, line: Ints, column: Ints) -> Mask:
        """Return whether a token starts at each position, or ends just before it."""
        return self.starts_token(line, column) | self._is_token_boundary(
            line, column - 1, direction=1
        )

    def mark_invalid_bounds(self, line: Ints, column: Ints) -> Mask:
        """Return a mask of the bounds of inner regions that are not adjacent to a token boundary.

        Column 1 and lines past the end of the file are valid, since compilers emit both.
        """
        is_invalid = (
            ~self._is_between_tokens(line, column) & (column > 1) & (line <= self.line_count)
        )
        return is_invalid & ~self.has_ambiguous_columns(line) if is_invalid.any() else is_invalid
