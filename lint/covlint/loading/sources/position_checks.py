"""Compare the region positions of function records with the text of their files."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covlint.analysis.mappings import BLOCK_BYTES, I32_MAX
from covlint.formats.mapping.block import RegionKind
from covlint.formats.mapping.mapping_flags import MappingFlag
from covlint.loading.sources.scanning import PositionMismatches, PositionQueries, SourcePositions
from covlint.model.records.record_table import RecordTable
from covlint.model.sources import FileChange
from covlint.support.arrays import (
    NO_INTS,
    Ints,
    Mask,
    argsort_stable,
    compute_offsets,
    expand_ranges,
    find_first_occurrences,
    find_indexes,
    make_mask,
    make_row_keys,
    sort_unique,
)

# Inner regions are compared with the text up to this size of mappings.
MAX_MAPPING_BYTES = 32 * BLOCK_BYTES


class _RegionSpans(NamedTuple):
    """One row for each region."""

    file: Ints
    row: Ints  # its record
    span: Ints  # four columns: line, column, end line and end column


class _InnerSpans(NamedTuple):
    """The regions of the fully compared files."""

    rows: Ints  # the records with regions in those files
    representative_rows: Ints  # for each of `rows`, the first with equal regions
    # The regions of the representative rows, sorted by file, and the offset of each file in them.
    row: Ints
    span: Ints
    offsets: Ints


def _select_file_groups(offsets: Ints, files: Ints) -> tuple[Ints, Ints]:
    """Return the indexes of `files` in a column grouped by file at `offsets`, and the group
    sizes.
    """
    sizes = offsets[files + 1] - offsets[files]
    return expand_ranges(offsets[files], sizes), sizes


class PositionValidator:
    """Compares the start and end of every function with the text, which detects shifted lines.

    An edit inside a function affects only its inner regions. Those are many, so they are
    compared only in the files that `is_fully_compared` marks. Nothing is computed until a file is
    found.
    """

    def __init__(
        self, record_table: RecordTable, files: Mask, modification_times: dict[int, float]
    ) -> None:
        """`modification_times` has those of `files` that are where llvm-cov looks."""
        self._record_table, self._files = record_table, files
        self._modification_times = modification_times

    @cached_property
    def files_by_priority(self) -> Ints:
        """The most recently modified files, then those that are not where llvm-cov looks."""
        files, times = np.flatnonzero(self._files).tolist(), self._modification_times
        return np.array(sorted(files, key=lambda file: -times.get(file, 0)), np.int64)

    @cached_property
    def is_fully_compared(self) -> Mask:
        """By file, whether it is among the first `MAX_MAPPING_BYTES` of `files_by_priority`."""
        record_table, files, file_count = (
            self._record_table,
            self.files_by_priority,
            len(self._files),
        )
        sizes = np.diff(record_table.mappings.starts).take(record_table.mapping)
        file_sizes = np.bincount(record_table.start_file % file_count, sizes, file_count)
        return make_mask(files[file_sizes[files].cumsum() <= MAX_MAPPING_BYTES], file_count)

    @cached_property
    def _is_compared(self) -> Mask:
        record_table = self._record_table
        has_body = record_table.has_lines & ~record_table.has_flags(
            MappingFlag.EMPTY_BODY | MappingFlag.NO_CODE
        )
        # rustc maps derived code to one column, which may be inside a token.
        has_body &= ~record_table.is_one_column_rust_function
        return np.asarray(has_body & self._files.take(record_table.start_file))

    @cached_property
    def _rows_by_file(self) -> tuple[Ints, Ints]:
        """The compared rows, sorted by start file, and the offset of each file in them."""
        rows = np.flatnonzero(self._is_compared)
        file = self._record_table.start_file.take(rows)
        offsets = compute_offsets(np.bincount(file, minlength=len(self._files)))
        return rows.astype(np.int32).take(argsort_stable(file)), offsets

    @cached_property
    def _inner(self) -> _InnerSpans:
        """Computed on first use, so that the workers can scan the other files meanwhile."""
        files = self.is_fully_compared
        rows, representative_rows = self._find_equivalent_rows(
            np.flatnonzero(self._is_compared), files
        )
        parts = self._iterate_inner_spans(sort_unique(representative_rows), files)
        empty = _RegionSpans(*(np.empty(shape, np.int32) for shape in (0, 0, (0, 4))))
        regions = _RegionSpans(*map(np.concatenate, zip(empty, *parts, strict=True)))
        order = argsort_stable(regions.file)
        return _InnerSpans(
            rows=rows,
            representative_rows=representative_rows,
            row=regions.row.take(order),
            span=regions.span.take(order, axis=0),
            offsets=compute_offsets(np.bincount(regions.file, minlength=len(files))),
        )

    def _find_equivalent_rows(self, rows: Ints, files: Mask) -> tuple[Ints, Ints]:
        """Return the `rows` with regions in `files`, and for each the first row with equal
        regions.
        """
        record_table = self._record_table
        rows = rows[record_table.mark_rows_in_files(rows, files)]
        canonical_rows = record_table.canonical_rows[rows]
        keys = make_row_keys(
            record_table.mapping[canonical_rows], record_table.unit[canonical_rows]
        )
        return rows, rows[find_first_occurrences(keys)]

    def _iterate_inner_spans(self, rows: Ints, files: Mask) -> Iterator[_RegionSpans]:
        """Yield the code regions of `rows` that are in `files`."""
        record_table = self._record_table
        rows = rows.take(argsort_stable(record_table.mapping.take(rows)))
        blocks = record_table.mappings.iterate_compiled_blocks(
            record_table.mapping.take(rows), needs_counters=False
        )
        for part, block, indexes in blocks:
            regions = block.regions
            # Gap and skipped regions are between tokens. For a region without source text,
            # compilers emit an empty range or the last character of a token.
            is_code = (regions.kind != RegionKind.GAP) & (regions.kind != RegionKind.SKIPPED)
            width = regions.end_column.astype(np.int64) - regions.column
            code_rows = np.flatnonzero(is_code & ((regions.line != regions.end_line) | (width > 1)))
            starts = code_rows.searchsorted(block.region_starts)
            sizes = np.diff(starts).take(indexes)
            selected = code_rows.take(expand_ranges(starts.take(indexes), sizes))
            file = record_table.resolve_file_indexes(
                record_table.unit.take(rows[part]).repeat(sizes),
                regions.filename_index.take(selected).astype(np.int64),
            )
            is_compared = files.take(file)
            row = rows[part].astype(np.int32).repeat(sizes)[is_compared]
            file, selected = file[is_compared], selected[is_compared]
            span = np.empty((len(selected), 4), np.int32)
            for index, values in enumerate(
                (regions.line, regions.column, regions.end_line, regions.end_column)
            ):
                span[:, index] = np.minimum(values.take(selected), np.uint32(I32_MAX))
            yield _RegionSpans(file, row, span)

    def get_rows_starting_in(self, file: int) -> Ints:
        """Return the record rows of the functions with a body that start in `file`."""
        rows, offsets = self._rows_by_file
        return rows[offsets[file] : offsets[file + 1]]

    def get_positions(self, files: Ints) -> PositionQueries:
        """Return the positions to validate in `files`, an array of file indexes."""
        rows, offsets = self._rows_by_file
        indexes, counts = _select_file_groups(offsets, files)
        spans = self._record_table.mappings.spans
        mapping = self._record_table.mapping.take(rows.take(indexes)).astype(np.intp)
        inner_bounds = SourcePositions(np.zeros_like(files), NO_INTS, NO_INTS)
        if self.is_fully_compared[files].any():
            indexes, inner_counts = _select_file_groups(self._inner.offsets, files)
            # Each region has two bounds: its start, then its end.
            line, column = self._inner.span.take(indexes, axis=0).reshape(-1, 2).T
            inner_bounds = SourcePositions(2 * inner_counts, line, column)
        return PositionQueries(
            SourcePositions(counts, spans.line.take(mapping), spans.column.take(mapping)),
            SourcePositions(counts, spans.end_line.take(mapping), spans.end_column.take(mapping)),
            inner_bounds,
        )

    def make_file_change(self, file: int, mismatches: PositionMismatches) -> FileChange:
        """Return the record rows of `file` that `mismatches` affects, each with a mismatched
        line.
        """
        rows = self.get_rows_starting_in(file)[mismatches.functions]
        line = self._record_table.take_mapping_column(self._record_table.mappings.spans.line, rows)
        if len(mismatches.inner_bounds):
            inner = self._inner
            regions, is_end = np.divmod(mismatches.inner_bounds, 2)
            order = np.argsort(is_end, kind="stable")  # a start is nearer to the edit
            regions, is_end = inner.offsets[file] + regions[order], is_end[order]
            edited_rows, first_indexes = np.unique(inner.row[regions], return_index=True)
            edited_indexes = find_indexes(edited_rows, inner.representative_rows)
            edited_lines = inner.span[regions, 2 * is_end][first_indexes]
            rows = np.append(rows, inner.rows[edited_indexes >= 0])
            line = np.append(line, edited_lines[edited_indexes[edited_indexes >= 0]])
        return FileChange(rows, line)
