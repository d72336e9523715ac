"""The counts of runs in sparse form: a test increments few of its program's counters."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from covlint.formats.data import DataTable
from covlint.support.arrays import NO_HASHES, NO_INTS, Hashes, Ints, compute_offsets

# llvm-profdata reserves the two larger values, and its sums saturate at this value.
MAX_COUNT_VALUE = (1 << 64) - 3
_MAX_SUM = np.array(MAX_COUNT_VALUE, np.uint64)


def _narrow_column(column: NDArray[Any]) -> NDArray[Any]:
    """Return `column` in the smallest dtype that fits: a build has millions of small values."""
    return column.astype(np.min_scalar_type(column.max(initial=0)))


class SparseColumn(NamedTuple):
    """The nonzero counters, or the nonzero bytes of MC/DC bitmaps.

    Each array has the smallest unsigned dtype that fits its values.
    """

    record_index: Ints  # index in `SparseCounts.rows`
    counter_index: Ints  # index among that record's counters or bitmap bytes
    value: Hashes

    @staticmethod
    def from_dense(values: NDArray[Any], sizes: Ints) -> SparseColumn:
        """Return the nonzero `values`, which are concatenated by record with lengths `sizes`.

        If `sizes` is empty, all values are assigned to record 0.
        """
        nonzero_indexes = (values != 0).nonzero()[0]
        starts = compute_offsets(sizes)
        record_index = starts.searchsorted(nonzero_indexes, side="right") - 1
        counter_index = nonzero_indexes - starts.take(record_index)
        return SparseColumn(
            *map(_narrow_column, (record_index, counter_index, values[nonzero_indexes]))
        )

    def to_dense(self, sizes: Ints, length: int, dtype: type[np.generic]) -> NDArray[Any]:
        """Return the `length` values for which `from_dense` returned this column."""
        values = np.zeros(length, dtype)
        values[compute_offsets(sizes).take(self.record_index) + self.counter_index] = self.value
        return values

    @staticmethod
    def concatenate_parts(parts: list[SparseColumn]) -> SparseColumn:
        return SparseColumn(*map(np.concatenate, zip(EMPTY_COLUMN, *parts, strict=True)))


EMPTY_COLUMN = SparseColumn(NO_INTS.astype(np.int32), NO_INTS.astype(np.int32), NO_HASHES)


class SparseCounts(NamedTuple):
    """The counts of one or more runs of the same code."""

    rows: Ints  # record index -> row in a `DataTable`
    counts: SparseColumn
    bitmaps: SparseColumn


def add_saturating(targets: Ints, values: Hashes, sums: Hashes) -> None:
    """Add `values[i]` to `sums[targets[i]]` in place, saturating as llvm-profdata does."""
    upper_bound = int(values.max(initial=0)) * len(values) + int(sums.take(targets).max(initial=0))
    if upper_bound <= MAX_COUNT_VALUE:
        np.add.at(sums, targets, values.astype(np.uint64, copy=False))
        return
    for target, value in zip(targets.tolist(), values.tolist(), strict=True):
        sums[target] = min(int(sums[target]) + value, MAX_COUNT_VALUE)


class DenseCounts(NamedTuple):
    """The counters and bitmap bytes of one run, each concatenated in the order of `records`."""

    rows: Ints  # as in `SparseCounts`
    records: DataTable
    counters: NDArray[Any]
    bitmaps: NDArray[np.uint8]

    def to_sparse(self) -> SparseCounts:
        bitmaps = EMPTY_COLUMN
        if len(self.bitmaps):
            bitmaps = SparseColumn.from_dense(self.bitmaps, self.records.bitmap_bytes)
        counts = SparseColumn.from_dense(self.counters, self.records.num_counters)
        return SparseCounts(self.rows, counts, bitmaps)


class RunSum:
    """The sum of runs that have the same records.

    It is sparse until a second run is added: hundreds of programs may have one run each.
    """

    def __init__(self, first_run: DenseCounts) -> None:
        self._first_run = first_run.to_sparse()
        self._sum: DenseCounts | None = None

    def add_run(self, run: DenseCounts) -> None:
        if self._sum is None:
            counts, bitmaps, records = self._first_run.counts, self._first_run.bitmaps, run.records
            counters = counts.to_dense(records.num_counters, len(run.counters), np.uint64)
            self._sum = run._replace(
                counters=np.minimum(counters, _MAX_SUM),
                bitmaps=bitmaps.to_dense(records.bitmap_bytes, len(run.bitmaps), np.uint8),
            )
        _, _, counters, bitmap_bytes = self._sum
        counters += np.minimum(run.counters, _MAX_SUM - counters)
        if len(bitmap_bytes):
            bitmap_bytes |= run.bitmaps

    def to_sparse(self) -> SparseCounts:
        return self._first_run if self._sum is None else self._sum.to_sparse()
