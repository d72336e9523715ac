"""Distinguish lines that the preprocessor removed from lines that contain no code."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Protocol

import numpy as np

from covlint.formats.mapping.block import RegionKind
from covlint.source.lexer import is_blank_or_comment
from covlint.support.arrays import Ints, Mask, iterate_rows

_CONDITIONAL = re.compile(rb"\s*#\s*(if|el|endif)")
_FUNCTION_BODY = re.compile(rb"\)[\s\w]*\{")
# The end columns of unindented `#else` and `#endif` directives.
DIRECTIVE_END_COLUMNS = (6, 7)


class RegionColumns(Protocol):
    """The kind and source range of each region in one file."""

    @property
    def kind(self) -> Ints: ...
    @property
    def line(self) -> Ints: ...
    @property
    def column(self) -> Ints: ...
    @property
    def end_line(self) -> Ints: ...
    @property
    def end_column(self) -> Ints: ...


def find_conditional_branches(lines: list[bytes]) -> Iterator[tuple[int, int]]:
    """Yield the line numbers of the two directives around each `#if` branch, innermost first."""
    open_directives: list[int] = []
    for line_number, line in enumerate(lines, 1):
        if directive := _CONDITIONAL.match(line):
            if directive[1] != b"if" and open_directives:
                yield open_directives.pop(), line_number
            if directive[1] != b"endif":
                open_directives.append(line_number)


def _mark_skipped_code(regions: RegionColumns, lines: list[bytes], mask_size: int) -> Mask:
    """Return a mask by line number of the skipped regions that are not comments or blank lines."""
    is_removed = np.zeros(mask_size, bool)
    is_skipped = regions.kind == RegionKind.SKIPPED
    bounds = (regions.line, regions.column, regions.end_line, regions.end_column)
    spans = set(iterate_rows(*(bound[is_skipped] for bound in bounds)))
    for line, column, end_line, end_column in spans:
        if line <= len(lines):
            is_code = not is_blank_or_comment(lines[line - 1][max(column - 1, 0) :])
        else:
            is_code = end_line > line and end_column in DIRECTIVE_END_COLUMNS
        is_removed[line : end_line + 1] |= is_code
    return is_removed


def _mark_uncompiled_branches(lines: list[bytes], has_count: Mask) -> Mask:
    """Return a mask by line number of the `#if` branches with a function body but no count."""
    is_removed = np.zeros(len(has_count), bool)
    counted_before = np.concatenate(([0], has_count.cumsum()))
    has_body = (
        bool(_FUNCTION_BODY.search(line + next_line)) for line, next_line in pairwise([*lines, b""])
    )
    bodies_before = np.cumsum([0, 0, *has_body])
    for first_line, last_line in find_conditional_branches(lines):
        is_uncounted = counted_before[last_line] == counted_before[first_line]
        if is_uncounted and bodies_before[last_line] > bodies_before[first_line + 1]:
            is_removed[first_line : last_line + 1] = True
    return is_removed


def mark_preprocessed_out_lines(
    regions: RegionColumns, lines: list[bytes], has_count: Mask
) -> Mask:
    """Return a mask of the `lines` that the preprocessor removed.

    The result and `has_count` are indexed by line number.
    """
    is_removed = _mark_skipped_code(regions, lines, len(has_count))
    is_removed |= _mark_uncompiled_branches(lines, has_count)  # no region exists between functions
    return np.asarray(is_removed & ~has_count)
