"""Build segments from regions: the positions in a file at which llvm-cov's count changes.

Regions nest, and the innermost determines the count. A segment starts wherever a region starts or
ends, and extends to the next segment.
"""

from typing import NamedTuple

import numpy as np

from covlint.formats.mapping.block import U32_MAX, RegionKind
from covlint.support.arrays import Hashes, Ints, Mask, mark_group_starts
from covlint.support.row_order import argsort_rows
from covlint.toolchain import releases
from covlint.toolchain.releases import Release

NO_REGION = -1


class Spans(NamedTuple):
    """Regions with counts. A position grows with the file, then the line, then the column."""

    file: Ints
    start: Ints
    end: Ints
    kind: Ints
    execution_count: Hashes


class Segments(NamedTuple):
    file: Ints
    position: Ints
    has_count: Mask
    execution_count: Hashes  # 0 if it has no count
    is_entry: Mask  # a region other than a gap starts here
    is_gap: Mask


class _RawSegments(NamedTuple):
    """Segments before llvm-cov drops those that do not change the count."""

    span_index: Ints  # a span in the same file
    position: Ints
    region: Ints  # the span that provides the count, or NO_REGION
    is_entry: Mask


def _argsort_positions(positions: Ints) -> Ints:
    """Return the stable order of `positions`. As two columns, they usually need only one pass."""
    return argsort_rows(positions >> 32, positions & U32_MAX)


def _find_enclosing_spans(spans: Spans) -> Ints:
    """Return, for each span, the last earlier span that ends after its start, or NO_REGION.

    This searches a binary tree of maximum ends: up to the nearest left subtree with a sufficient
    end, then down to the last such leaf of that subtree.
    """
    levels = [spans.end]
    while len(levels[-1]) > 1:
        child_level = levels[-1]
        levels.append(np.maximum(child_level[:-1:2], child_level[1::2]))
    enclosing = np.full(len(spans.end), NO_REGION)
    # Most spans are in the previous one, or in none.
    is_in_previous = spans.end[:-1] > spans.start[1:]
    enclosing[1:] += np.arange(1, len(enclosing)) * is_in_previous
    is_enclosed = np.maximum.accumulate(spans.end[:-1]) > spans.start[1:]
    searching, subtrees = np.flatnonzero(is_enclosed & ~is_in_previous) + 1, []
    for height, max_ends in enumerate(levels):
        node = (searching >> height) - 1  # the subtree on the left, if this one is a right child
        is_hit = (node & 1 == 0) & (max_ends[node] > spans.start[searching])
        subtrees.append(searching[is_hit])
        enclosing[subtrees[-1]] = node[is_hit]
        searching = searching[~is_hit & (node > 0)]
    descending = searching[:0]
    for height in range(len(levels) - 1, 0, -1):
        descending = np.concatenate((descending, subtrees[height]))
        right = 2 * enclosing[descending] + 1
        enclosing[descending] = right - (levels[height - 1][right] <= spans.start[descending])
    return enclosing


def _make_start_segments(
    spans: Spans, enclosing_spans: Ints, release: Release
) -> list[_RawSegments]:
    """Return the segments at region starts. At equal starts, the innermost provides the count."""
    index, is_entry = np.arange(len(spans.start)), spans.kind != RegionKind.GAP
    is_last_of_file = np.roll(mark_group_starts(spans.file), -1)
    is_innermost = np.roll(mark_group_starts(spans.start), -1)
    # An empty region never becomes active, so the enclosing region provides the count.
    is_empty = spans.start == spans.end
    region = np.where(is_empty & (enclosing_spans != NO_REGION), enclosing_spans, index)
    resumes = release.has_behaviour(releases.RESUMES_AFTER_EMPTY_SKIPPED_REGION)
    has_no_count = is_empty & (is_last_of_file | (resumes & (spans.kind == RegionKind.SKIPPED)))
    region[has_no_count] = NO_REGION
    selected = np.flatnonzero(is_innermost)
    resumed = np.flatnonzero(has_no_count & (enclosing_spans != NO_REGION) & resumes)
    return [
        _RawSegments(selected, spans.start[selected], region[selected], is_entry[selected]),
        _RawSegments(
            resumed, spans.start[resumed], enclosing_spans[resumed], np.zeros(len(resumed), bool)
        ),
    ]


def _make_end_segments(spans: Spans, enclosing_spans: Ints) -> _RawSegments:
    """Return the segments at region ends, where the enclosing region's count resumes.

    llvm-cov ends regions only when it reaches the next start: all together, earliest first.
    """
    nonempty = np.flatnonzero(spans.start < spans.end)
    nonempty = nonempty[_argsort_positions(spans.end[nonempty])]
    # The innermost span that ends at each position.
    last = nonempty[np.roll(mark_group_starts(spans.end[nonempty]), -1)]
    position = spans.end[last]
    next_start = spans.start.searchsorted(position)
    closes_with_next = ~np.roll(mark_group_starts(next_start), -1)
    outer_region = np.append(enclosing_spans, NO_REGION)[next_start]
    region = np.where(closes_with_next, np.roll(last, -1), outer_region)
    # If another region starts at the same position, it provides the count.
    selected = np.flatnonzero(position != np.append(spans.start, -1)[next_start])
    return _RawSegments(
        last[selected], position[selected], region[selected], np.zeros(len(selected), bool)
    )


def build_segments(spans: Spans, release: Release) -> Segments:
    """Return the segments of `spans` as `release` builds them.

    There must be at least one span. They must be distinct, and sorted with outer before inner.
    """
    enclosing_spans = _find_enclosing_spans(spans)
    parts = [
        _make_end_segments(spans, enclosing_spans),
        *_make_start_segments(spans, enclosing_spans, release),
    ]
    raw_segments = _RawSegments(*map(np.concatenate, zip(*parts, strict=True)))
    order = _argsort_positions(raw_segments.position)
    region, is_entry = raw_segments.region[order], raw_segments.is_entry[order]
    file = spans.file[raw_segments.span_index[order]]
    has_count = (region != NO_REGION) & (spans.kind[region] != RegionKind.SKIPPED)
    counts = spans.execution_count[region] * has_count

    is_change = mark_group_starts(counts) | mark_group_starts(has_count) | mark_group_starts(file)
    selected_rows = np.flatnonzero(
        is_change | is_entry | np.roll(is_entry, 1) | (region == NO_REGION)
    )
    return Segments(
        file=file[selected_rows],
        position=raw_segments.position[order[selected_rows]],
        has_count=has_count[selected_rows],
        execution_count=counts[selected_rows],
        is_entry=is_entry[selected_rows],
        is_gap=spans.kind[region[selected_rows]] == RegionKind.GAP,
    )
