"""The actual counts: each reported binary with only the profiles that it wrote."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covlint.formats.data import MAX_PLAUSIBLE_COUNTERS, DataTable
from covlint.formats.profile.sparse_counts import SparseColumn, SparseCounts, add_saturating
from covlint.model.counts.function_matcher import FunctionMatcher, KeyIndexes, index_keys
from covlint.model.counts.instantiations import Instantiations
from covlint.model.inputs.binary import Binary
from covlint.model.records.placeholders import mark_redundant_placeholders
from covlint.model.records.record_set import RecordSet
from covlint.support.arrays import (
    NO_INTS,
    Hashes,
    Ints,
    Mask,
    compute_offsets,
    find_indexes,
    get_group_indexes,
    make_mask,
    sort_unique,
)


class Attribution(NamedTuple):
    """Counts and their writer. There are several `binaries` only if the writer is ambiguous."""

    binaries: list[Binary]
    sparse_counts: SparseCounts


class AttributedCounts(NamedTuple):
    """The counts of an `Attribution`, with `record_index` indexing `ActualCounts.functions`."""

    binaries: list[Binary]
    counts: SparseColumn
    bitmaps: SparseColumn
    ambiguous: Ints  # the functions that received counts which may belong to another function


class ActualCounts:
    def __init__(
        self,
        record_set: RecordSet,
        table: DataTable,
        attributions: list[Attribution],
        repaired_rows: Ints = NO_INTS,
    ) -> None:
        """`repaired_rows` are counted although their stored mappings have no countable lines."""
        self.record_set, self.record_table = record_set, record_set.record_table
        self._table, self._attributions, self._repaired_rows = table, attributions, repaired_rows

    @cached_property
    def functions(self) -> Ints:
        """The sorted canonical rows. A placeholder is included only if it has no real record."""
        record_table, rows = self.record_table, self.record_set.rows
        rows = np.concatenate((rows[record_table.has_lines[rows]], self._repaired_rows))
        functions = sort_unique(record_table.canonical_rows[rows])
        colliding = np.flatnonzero(record_table.shares_name[functions])
        colliding_rows = functions[colliding]
        is_redundant = mark_redundant_placeholders(
            record_table.name_hash[colliding_rows],
            record_table.start_file[colliding_rows],
            record_table.is_unused[colliding_rows],
            keep_duplicates=True,
        )
        return np.asarray(np.delete(functions, colliding[is_redundant]), np.int64)

    @cached_property
    def function_indexes(self) -> Ints:
        """For each row of the record table, its function's index in `functions`; or -1."""
        index = np.full(len(self.record_table), -1)
        index[self.functions] = np.arange(len(self.functions))
        return np.asarray(index[self.record_table.canonical_rows])

    @cached_property
    def _key_indexes(self) -> KeyIndexes:
        return index_keys(self.record_table, self.functions, self._table)

    def _iterate_attributed_counts(
        self, is_selected: Mask | None = None
    ) -> Iterator[AttributedCounts]:
        """Yield the counts of each attribution, matched to the functions of its binaries.

        If `is_selected` marks functions, the counts of all others are omitted.
        """
        matcher = FunctionMatcher(self._key_indexes)
        is_counted = self._key_indexes.by_function < self._key_indexes.key_count
        if is_selected is not None:
            is_counted &= is_selected[: len(is_counted)]
        is_counted_row = np.append(is_counted, False).take(self.function_indexes)
        for binaries, sparse_counts in self._attributions:
            rows = self.record_set.collect_rows(binaries)
            matcher.select_functions(
                self.function_indexes.take(rows.compress(is_counted_row.take(rows)))
            )
            counts, ambiguous = matcher.match_column(sparse_counts.counts, sparse_counts.rows)
            bitmaps = sparse_counts.bitmaps
            if len(bitmaps.value):
                bitmaps, _ = matcher.match_column(bitmaps, sparse_counts.rows)
            yield AttributedCounts(binaries, counts, bitmaps, ambiguous)

    def iterate_executed_functions(self) -> Iterator[tuple[list[Binary], Ints]]:
        """Yield the binaries of each attribution, and the function index of each nonzero count."""
        for attributed in self._iterate_attributed_counts():
            yield attributed.binaries, attributed.counts.record_index

    def can_separate_binaries(self, binaries: list[Binary]) -> bool:
        """Return whether no counts are known only as a sum over several of `binaries`."""
        binary_set = set(binaries)
        return all(
            len(binary_set.intersection(attribution.binaries)) < 2
            for attribution in self._attributions
        )

    def split_by_group(
        self, functions: Ints, groups: list[list[Binary]]
    ) -> tuple[Instantiations, Ints]:
        """Return one instantiation of each of `functions` for each of `groups` that contains it.

        `functions` indexes `self.functions`, and the binaries of a group must contain the same of
        them.
        An instantiation has only its group's counts. Also return the group index of each.
        """
        is_selected = make_mask(functions, len(self.functions) + 1)
        is_selected_row = is_selected.take(self.function_indexes)
        members = [
            sort_unique(self.function_indexes.take(rows.compress(is_selected_row.take(rows))))
            for rows in (self.record_set.get_binary_rows(group[0]) for group in groups)
        ]
        group_by_binary = {binary: index for index, group in enumerate(groups) for binary in group}
        member_starts = compute_offsets(np.array(list(map(len, members))))
        function = np.concatenate(members)
        starts = compute_offsets(self.sizes[function])
        values = np.zeros(starts[-1], np.uint64)
        for attributed in self._iterate_attributed_counts(is_selected):
            binaries, counts = attributed.binaries, attributed.counts
            if not len(counts.value):
                continue
            for group in {
                group_by_binary[binary] for binary in binaries if binary in group_by_binary
            }:
                member = find_indexes(members[group], counts.record_index)
                group_entries = (member >= 0).nonzero()[0]
                instance = member_starts[group] + member[member >= 0]
                add_saturating(
                    starts[instance] + counts.counter_index[group_entries],
                    counts.value[group_entries],
                    values,
                )
        instances = Instantiations(
            self.record_table, self.functions[function], self.sizes[function], values
        )
        return instances, get_group_indexes(np.diff(member_starts))

    @cached_property
    def _is_trusted(self) -> Mask:
        """For each data record, whether its sizes are valid.

        A corrupt profile may state any size.
        """
        trusted = np.zeros(len(self._table.name_hash), bool)
        for binary in self.record_set.binaries:
            if binary.data:
                trusted[binary.data.rows] = True
        trusted &= self._table.bitmap_bytes < MAX_PLAUSIBLE_COUNTERS
        for attribution in self._attributions:
            trusted[attribution.sparse_counts.rows] = True
        return trusted

    def _compute_maximum(self, column: Ints) -> Ints:
        """Return, by function, the maximum of `column` over the data records that match it."""
        key_indexes = self._key_indexes
        largest = np.zeros(key_indexes.key_count + 2, np.int64)
        np.maximum.at(largest, key_indexes.by_data_row, column * self._is_trusted)
        return largest.take(key_indexes.by_function)

    @cached_property
    def sizes(self) -> Ints:
        """By function, the number of counters; 0 if its code is in no binary."""
        return self._compute_maximum(self._table.num_counters)

    @cached_property
    def bitmap_sizes(self) -> Ints:
        return self._compute_maximum(self._table.bitmap_bytes)

    @cached_property
    def _totals(self) -> tuple[Hashes, Hashes, Mask]:
        """The counts and bitmaps, concatenated by function, and the ambiguous functions."""
        starts, bitmap_starts = compute_offsets(self.sizes), compute_offsets(self.bitmap_sizes)
        values, bits = np.zeros(starts[-1], np.uint64), np.zeros(bitmap_starts[-1], np.uint64)
        ambiguous = np.zeros(len(self.functions), bool)
        for attributed in self._iterate_attributed_counts():
            counts, bitmaps = attributed.counts, attributed.bitmaps
            targets = starts.take(counts.record_index) + counts.counter_index
            add_saturating(targets, counts.value, values)
            if len(bitmaps.value):
                targets = bitmap_starts[bitmaps.record_index] + bitmaps.counter_index
                np.bitwise_or.at(bits, targets, bitmaps.value)
            ambiguous[attributed.ambiguous] = True
        return values, bits, ambiguous

    @cached_property
    def instantiations(self) -> Instantiations:
        return Instantiations(self.record_table, self.functions, self.sizes, self._totals[0])

    @property
    def bitmaps(self) -> Hashes:
        """The MC/DC bitmap bytes, concatenated by function."""
        return self._totals[1]

    @cached_property
    def is_ambiguous(self) -> Mask:
        """By record table row, whether its counts may belong to a same-named function."""
        return make_mask(self.functions[self._totals[2]], len(self.record_table))[
            self.record_table.canonical_rows
        ]
