"""Functions with counter values, and the region and line counts derived from them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from covlint.analysis.counts import CounterValues
from covlint.analysis.lines import CountedRegions, LineCounts, LineRegions, count_lines_of_parts
from covlint.formats.mapping.block import RegionKind
from covlint.model.records.record_table import RecordTable
from covlint.support.arrays import (
    NO_INTS,
    Hashes,
    Ints,
    Mask,
    argsort_stable,
    compute_offsets,
    expand_ranges,
    get_group_indexes,
    get_indexes_within_groups,
    make_mask,
    mix_hashes,
    sum_groups,
)
from covlint.support.row_order import argsort_rows, mark_row_starts
from covlint.toolchain.releases import Release


class EvaluatedBlock(NamedTuple):
    """Instantiations whose mappings are in one block. A `function` is an index into `rows`."""

    record_table: RecordTable
    indexes: Ints  # by function, its index in the `Instantiations`
    rows: Ints  # by function, its row in `record_table`
    values: CounterValues

    def instantiate_regions(self, is_selected: Mask | bool = True) -> tuple[Ints, Ints]:
        """Return the function and the region row of each instance of the regions `is_selected`."""
        region_rows = self.values.find_region_rows(is_selected)
        function, index = self.values.instantiate_regions(region_rows)
        return function, region_rows.take(index)

    def resolve_files(self, function: Ints, region_rows: Ints) -> Ints:
        """Return the file of each of `region_rows` in its `function`."""
        filename_indexes = self.values.block.regions.filename_index.take(region_rows)
        units = self.record_table.unit.take(self.rows).take(function)
        return self.record_table.resolve_file_indexes(units, filename_indexes.astype(np.int64))

    def select_regions(
        self, files: Mask | None, is_selected: Mask | bool
    ) -> tuple[Ints, Ints, Ints]:
        """Return `instantiate_regions` and the file of each, only in `files` (None: in all)."""
        function, region_rows = self.instantiate_regions(is_selected)
        file = self.resolve_files(function, region_rows)
        if files is None or (is_in_files := files.take(file)).all():
            return function, region_rows, file
        return function[is_in_files], region_rows[is_in_files], file[is_in_files]

    def count_regions(
        self, files: Mask | None = None, is_selected: Mask | bool = True
    ) -> CountedRegions:
        """Return the regions `is_selected` in `files`, a mask by file (None: in all files)."""
        regions, values = self.values.block.regions, self.values
        function, rows, file = self.select_regions(files, is_selected)
        return CountedRegions(
            function=self.indexes.take(function),
            file=file,
            kind=regions.kind.take(rows).astype(np.int8),
            line=regions.line.take(rows).astype(np.int64),
            column=regions.column.take(rows).astype(np.int64),
            end_line=regions.end_line.take(rows).astype(np.int64),
            end_column=regions.end_column.take(rows).astype(np.int64),
            execution_count=values.get_counts(regions.true_slot.take(rows), function),
            false_execution_count=values.get_counts(regions.false_slot.take(rows), function),
        )

    def count_line_regions(self, files: Mask | None) -> LineRegions:
        """Return the regions in `files` other than branches, with equal ranges merged."""
        regions = self.values.block.regions
        function, rows, file = self.select_regions(files, regions.kind < RegionKind.BRANCH)
        return LineRegions(
            file=file,
            line=regions.line.take(rows),
            column=regions.column.take(rows),
            end_line=regions.end_line.take(rows),
            end_column=regions.end_column.take(rows),
            kind=regions.kind.take(rows),
            execution_count=self.values.get_counts(regions.true_slot.take(rows), function),
        ).combine_equal_ranges()


class Instantiations(NamedTuple):
    """Record table `rows`, each with `sizes[i]` counter values. A missing value is 0."""

    record_table: RecordTable
    rows: Ints
    sizes: Ints
    values: Hashes  # the counter values of all instantiations, concatenated

    def take_rows(self, selection: Ints | Mask) -> Instantiations:
        indexes = np.flatnonzero(selection) if selection.dtype == bool else selection
        sizes = self.sizes.take(indexes)
        values = self.values.take(expand_ranges(compute_offsets(self.sizes).take(indexes), sizes))
        return Instantiations(self.record_table, self.rows.take(indexes), sizes, values)

    @property
    def is_executed(self) -> Mask:
        return (
            np.diff(
                compute_offsets((self.values != 0).view(np.int8)).take(compute_offsets(self.sizes))
            )
            > 0
        )

    @property
    def count_keys(self) -> Hashes:
        """A hash of the counter values of each instantiation, ignoring trailing zeros."""
        counter_ids = get_indexes_within_groups(self.sizes).view(np.uint64)
        return sum_groups(mix_hashes(mix_hashes(self.values) * (2 * counter_ids + 1)), self.sizes)

    def mark_in_files(self, files: Mask) -> Mask:
        """Return a mask of the instantiations with a region in `files`, a mask by file."""
        return self.record_table.mark_rows_in_files(self.rows, files)

    def mark_expanding_files(self, files: Mask) -> Mask:
        """Return a mask of the instantiations that expand a macro from `files`, a mask by file."""
        if not files.any():
            return np.zeros(len(self.rows), bool)
        file_lists, sizes = self.record_table.get_file_lists(self.rows)
        is_macro = files[file_lists]
        is_macro[compute_offsets(sizes)[:-1][sizes > 0]] = False
        return make_mask(get_group_indexes(sizes)[is_macro], len(self.rows))

    def mark_overlapping_lines(self, first: Ints, last: Ints) -> Mask:
        """Return a mask of those that overlap a line key range from `first` to `last`."""
        (start, end), order = self.record_table.get_line_spans(self.rows), np.argsort(first)
        max_end = np.append(-1, np.maximum.accumulate(last[order]))
        return np.asarray(max_end[first[order].searchsorted(end, "right")] >= start)

    def mark_last_in_files(self, files: Mask) -> Mask:
        """Return a mask of the instantiations that start last in one of `files`, a mask by file."""
        file = self.record_table.start_file[self.rows]
        line = self.record_table.take_mapping_column(
            self.record_table.mappings.spans.line, self.rows
        )
        is_in_files, last = files[file], np.zeros(len(files), line.dtype)
        np.maximum.at(last, file[is_in_files], line[is_in_files])
        return np.asarray(is_in_files & (line == last[file]))

    def iterate_evaluated_blocks(self, is_selected: Mask | None = None) -> Iterator[EvaluatedBlock]:
        """Yield the instantiations that `is_selected` marks (None: all), ordered by mapping."""
        record_table, starts = self.record_table, compute_offsets(self.sizes)
        indexes = np.arange(len(self.rows)) if is_selected is None else np.flatnonzero(is_selected)
        mapping = record_table.mapping.take(self.rows.take(indexes))
        order = argsort_stable(mapping)
        blocks = record_table.mappings.iterate_compiled_blocks(mapping.take(order))
        for part, block, mapping_indexes in blocks:
            batch = indexes.take(order[part])
            first_values = starts.take(batch)
            sizes = starts[1:].take(batch) - first_values  # in the same cache line
            counts = self.values.take(expand_ranges(first_values, sizes)).view(np.int64)
            values = CounterValues(block, mapping_indexes, counts, sizes)
            yield EvaluatedBlock(record_table, batch, self.rows.take(batch), values)

    def _select_in_files(self, files: Mask | None) -> Instantiations:
        """Return those with a region in `files`, a mask by file (None: all)."""
        if files is None or files[:-1].all():
            return self
        return self.take_rows(self.mark_in_files(files) if files.any() else NO_INTS)

    def _sum_equal_mappings(self) -> Instantiations:
        """Return one instantiation for each mapping and unit, with the sums of the counts.

        Expressions are linear, so each region has the sum of its counts, modulo 2^64.
        """
        columns = self.record_table.mapping.take(self.rows), self.record_table.unit.take(self.rows)
        order = argsort_rows(*columns)
        is_first = mark_row_starts(*(column.take(order) for column in columns))
        first_indexes, groups = np.flatnonzero(is_first), np.empty_like(order)
        if len(first_indexes) == len(order):
            return self
        groups[order] = is_first.cumsum() - 1
        sizes = np.maximum.reduceat(self.sizes.take(order), first_indexes)
        starts = compute_offsets(sizes)
        values = np.zeros(starts[-1], np.uint64)
        np.add.at(values, expand_ranges(starts.take(groups), self.sizes), self.values)
        rows = self.rows.take(order.take(first_indexes))
        return Instantiations(self.record_table, rows, sizes, values)

    def iterate_region_blocks(self) -> Iterator[CountedRegions]:
        """Yield the regions in batches of whole instantiations; `function` indexes `rows`."""
        return (block.count_regions() for block in self.iterate_evaluated_blocks())

    def evaluate_regions(self, files: Mask | None = None) -> CountedRegions:
        """Return the counted regions in `files`, a mask by file (None: in all files)."""
        blocks = self.iterate_evaluated_blocks(None if files is None else self.mark_in_files(files))
        return CountedRegions.concatenate_parts([block.count_regions(files) for block in blocks])

    def compute_line_counts(self, release: Release, files: Mask | None = None) -> LineCounts:
        blocks = self._select_in_files(files)._sum_equal_mappings().iterate_evaluated_blocks()
        return count_lines_of_parts((block.count_line_regions(files) for block in blocks), release)
