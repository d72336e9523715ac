"""Attribute the counts of a profile whose program is not an input to library functions."""

from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covlint.formats.data import DataTable
from covlint.model.inputs.binary import Binary
from covlint.model.matching.origins import TIMESTAMP_TOLERANCE_SECONDS
from covlint.model.matching.runs import ProfileRun
from covlint.model.records.record_set import RecordSet
from covlint.model.records.record_table import RecordTable
from covlint.support.arrays import (
    Hashes,
    Ints,
    expand_ranges,
    find_equal_ranges,
    find_indexes,
    make_pair_keys,
    sort_unique,
    unite_values,
)
from covlint.toolchain.cargo import DOCTEST_CRATE


class UnownedCounts(NamedTuple):
    """Where the counts of a run without a writer are attributed."""

    # The record table rows that receive counts, by the binary that has them.
    rows: dict[Binary, Ints]
    is_doctest: bool
    loses_counts: bool  # True if any count is dropped, except those of the doctest's code

    def merge_counts(self, other_counts: UnownedCounts) -> UnownedCounts:
        rows = dict(other_counts.rows)
        for binary, binary_rows in self.rows.items():
            united_rows = unite_values(binary_rows, rows.get(binary, binary_rows))
            rows[binary] = np.asarray(united_rows, np.int64)
        return UnownedCounts(
            rows=rows,
            is_doctest=self.is_doctest,
            loses_counts=self.loses_counts or other_counts.loses_counts,
        )


def get_executed_keys(table: DataTable, run: ProfileRun) -> Hashes:
    """Return the sorted pair keys of the records that have a nonzero count in `run`."""
    rows = run.sparse_counts.rows[run.sparse_counts.counts.record_index]
    return sort_unique(make_pair_keys(table.name_hash[rows], table.func_hash[rows]))


def has_doctest_names(run: ProfileRun) -> bool:
    names = run.layout.names if run.layout else run.profile.combined_names
    return any(DOCTEST_CRATE.search(chunk.decompress_payload()) for chunk in names.chunks)


class LibraryFunctions:
    """The Rust functions of `binaries`, indexed by name and structural hash.

    A mangled Rust name identifies its crate, and the hash covers the function's whole body. So a
    match identifies the function, whichever program executed it.
    """

    def __init__(self, record_table: RecordTable, binaries: list[Binary]) -> None:
        self._record_table, self._record_set = record_table, RecordSet(record_table, binaries)

    @cached_property
    def _index(self) -> tuple[Hashes, Ints]:
        """The sorted keys, and the record table row of each."""
        record_table, rows = self._record_table, self._record_set.rows
        rows = rows[record_table.has_lines[rows] & ~record_table.is_unused[rows]]
        rows = rows[record_table.is_rust[record_table.start_file[rows]]]
        keys = make_pair_keys(record_table.name_hash[rows], record_table.func_hash[rows])
        order = np.argsort(keys)
        return keys[order], rows[order]

    def match_run(
        self,
        run: ProfileRun,
        table: DataTable,
        modification_times: Mapping[str, float],
        is_doctest: bool,
    ) -> UnownedCounts:
        """Find the functions that `run` executed, in binaries that are not newer than it."""
        executed_keys, (keys, rows) = get_executed_keys(table, run), self._index
        rows = rows[expand_ranges(*find_equal_ranges(keys, executed_keys))]
        binary_indexes = self._record_set.binary_index[rows]
        by_binary = {
            self._record_set.binaries[index]: np.sort(rows[binary_indexes == index])
            for index in sort_unique(binary_indexes).tolist()
        }
        latest_time = modification_times[run.profile.path] + TIMESTAMP_TOLERANCE_SECONDS
        current = {
            binary: binary_rows
            for binary, binary_rows in by_binary.items()
            if modification_times[binary.path] <= latest_time
        }
        has_unmatched = not is_doctest and bool((find_indexes(keys, executed_keys) < 0).any())
        return UnownedCounts(
            rows=current,
            is_doctest=is_doctest,
            loses_counts=has_unmatched or len(current) < len(by_binary),
        )
