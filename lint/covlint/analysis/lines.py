"""Compute line counts from regions and their counts.

The result equals the `DA` rows of `llvm-cov export -format=lcov`.
"""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from covlint.analysis.segments import Segments, Spans, build_segments
from covlint.formats.mapping.block import U32_MAX, RegionKind
from covlint.support import limits
from covlint.support.arrays import (
    NO_HASHES,
    NO_INTS,
    Hashes,
    Ints,
    Mask,
    argsort_stable,
    compute_offsets,
    expand_ranges,
    find_indexes,
    get_group_indexes,
    mark_group_starts,
)
from covlint.support.errors import LimitError
from covlint.support.row_order import argsort_rows, mark_row_starts
from covlint.toolchain import releases
from covlint.toolchain.releases import Release

REGION_BATCH_SIZE = 1 << 15  # a batch of whole files has about this many regions


def make_line_keys(file: Ints | int, line: Ints | int) -> Ints:
    """Return a key for each (`file`, `line`), which sorts by file and then by line."""
    return np.asarray(np.asarray(file, np.int64) << 32 | line)


def get_key_files(keys: Ints) -> Ints:
    return keys >> 32


def get_key_lines(keys: Ints) -> Ints:
    return keys & U32_MAX


class CountedRegions(NamedTuple):
    function: Ints
    file: Ints
    kind: Ints
    line: Ints
    column: Ints
    end_line: Ints
    end_column: Ints
    execution_count: Ints  # negative if a subtraction underflowed
    false_execution_count: Ints  # of a branch

    @staticmethod
    def concatenate_parts(parts: list[CountedRegions]) -> CountedRegions:
        empty = [NO_INTS] * len(CountedRegions._fields)
        return CountedRegions(*map(np.concatenate, zip(empty, *parts, strict=True)))

    def take_rows(self, rows: Ints | Mask) -> CountedRegions:
        return CountedRegions._make(column[rows] for column in self)


class LineRegions(NamedTuple):
    """The regions that determine line counts: no branches. A column may have any integer type."""

    file: Ints
    line: Ints
    column: Ints
    end_line: Ints
    end_column: Ints
    kind: Ints
    execution_count: Ints

    def take_rows(self, rows: Ints) -> LineRegions:
        return LineRegions._make(column.take(rows) for column in self)

    def combine_equal_ranges(self) -> LineRegions:
        """Return the regions sorted, outer before inner, with equal ranges merged.

        A merged region has the sum of the counts of the regions with the lowest kind. Merging
        parts first does not change the result.
        """
        regions = self.take_rows(
            argsort_rows(
                self.file, self.line, self.column, ~self.end_line, ~self.end_column, self.kind
            )
        )
        first_rows = np.flatnonzero(mark_row_starts(*regions[:5]))
        if len(first_rows) == len(regions.file):
            return regions
        merged = regions.take_rows(first_rows)
        is_summed = regions.kind == merged.kind.repeat(np.diff(first_rows, append=len(self.file)))
        return merged._replace(
            execution_count=np.add.reduceat(regions.execution_count * is_summed, first_rows)
        )


class LineCounts(NamedTuple):
    """The lines that have a count."""

    key: Ints  # sorted; see `make_line_keys`
    execution_count: Hashes  # unsigned, as llvm-cov prints it

    @property
    def covered_keys(self) -> Ints:
        return self.key[self.execution_count > 0]

    def take_rows(self, rows: Ints | Mask) -> LineCounts:
        return LineCounts(self.key[rows], self.execution_count[rows])

    def lookup_counts(self, keys: Ints) -> tuple[Mask, Hashes]:
        """Return whether each of `keys` has a count, and that count or 0."""
        rows = find_indexes(self.key, keys)
        return rows >= 0, np.append(self.execution_count, np.uint64(0))[rows]


NO_LINES = LineCounts(NO_INTS, NO_HASHES)


def count_lines(regions: CountedRegions, release: Release) -> LineCounts:
    """Return the line counts of `regions`. Regions of one file combine across functions."""
    line_regions = LineRegions._make(getattr(regions, name) for name in LineRegions._fields)
    rows = np.flatnonzero(regions.kind < RegionKind.BRANCH)
    return count_lines_of_parts([line_regions.take_rows(rows)], release)


def count_lines_of_parts(parts: Iterable[LineRegions], release: Release) -> LineCounts:
    """Return the line counts of the regions of all `parts`. They are counted in batches of files.

    Raise `LimitError` if the regions of one batch span too many lines.
    """
    if not (parts := [part for part in parts if len(part.file)]):
        return NO_LINES
    regions = LineRegions._make(map(np.concatenate, zip(*parts, strict=True)))
    del parts
    order = argsort_stable(regions.file)
    files = regions.file.take(order)
    batch_starts = sorted(set(files.searchsorted(files[::REGION_BATCH_SIZE]).tolist()))
    batches = [
        _count_batch_lines(regions.take_rows(order[start:stop]).combine_equal_ranges(), release)
        for start, stop in pairwise([*batch_starts, len(order)])
    ]
    return LineCounts._make(map(np.concatenate, zip(*batches, strict=True)))


def _count_batch_lines(regions: LineRegions, release: Release) -> LineCounts:
    """Return the line counts of `regions`, a nonempty result of `combine_equal_ranges`."""
    # A position has only a line and a column, so number the lines of all files consecutively.
    first_rows = np.flatnonzero(mark_group_starts(regions.file))
    files = regions.file.take(first_rows)
    file = get_group_indexes(np.diff(first_rows, append=len(regions.file)))
    min_line = regions.line.take(first_rows).astype(np.int64)
    max_line = np.maximum.reduceat(regions.end_line, first_rows).astype(np.int64)
    file_offsets = compute_offsets(max_line - min_line + 1)
    if file_offsets[-1] > limits.MAX_COUNTED_LINES:
        raise LimitError(
            f"the regions span {file_offsets[-1]:,} lines, "
            f"which exceeds the limit of {limits.MAX_COUNTED_LINES:,}"
        )
    shift = file_offsets[:-1] - min_line
    spans = Spans(
        file,
        (regions.line + shift[file]) << 32 | regions.column,
        (regions.end_line + shift[file]) << 32 | regions.end_column,
        regions.kind,
        regions.execution_count.astype(np.uint64),
    )
    global_line, line_count = _compute_segment_line_counts(build_segments(spans, release), release)
    file_index = file_offsets.searchsorted(global_line, side="right") - 1
    return LineCounts(
        make_line_keys(files[file_index], global_line - shift[file_index]), line_count
    )


def _compute_segment_line_counts(segments: Segments, release: Release) -> tuple[Ints, Hashes]:
    """Return the lines that have a count, and their counts.

    A line's count is the maximum of its wrapped count and those of the regions that start on it.
    """
    line = segments.position >> 32
    first = np.flatnonzero(mark_group_starts(line))
    last = np.append(first[1:], len(line)) - 1
    # The last segment of an earlier line continues into this line (LLVM's wrapped segment).
    has_wrapped_count = segments.has_count[first - 1] & ~mark_group_starts(segments.file)[first]
    wrapped_count = segments.execution_count[first - 1] * has_wrapped_count

    enters_code = segments.is_entry & segments.has_count
    starts_region = enters_code & ~segments.is_gap
    max_count = np.maximum(
        wrapped_count, np.maximum.reduceat(segments.execution_count * starts_region, first)
    )
    starts_skipped = (segments.is_entry & ~segments.has_count)[first]
    is_code = (has_wrapped_count | np.logical_or.reduceat(starts_region, first)) & ~starts_skipped
    if release.has_behaviour(releases.COUNTS_CODE_AFTER_SKIPPED_TEXT):
        is_code |= np.logical_or.reduceat(enters_code, first)

    # A line without segments has the wrapped count of the next line that has segments.
    interior_line_count = (line[first] - np.roll(line[last], 1) - 1) * has_wrapped_count
    sizes = np.column_stack((interior_line_count, is_code)).ravel()
    starts = np.column_stack((line[first] - interior_line_count, line[first])).ravel()
    return expand_ranges(starts, sizes), np.column_stack((wrapped_count, max_count)).ravel().repeat(
        sizes
    )
