"""The counts that `llvm-profdata merge` would compute from several profiles."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covlint.formats.data import DataTable
from covlint.formats.profile.sparse_counts import add_saturating
from covlint.model.inputs.profiles import Profile
from covlint.model.matching.runs import ProfileRun
from covlint.support.arrays import (
    Hashes,
    Ints,
    Mask,
    argsort_stable,
    compute_offsets,
    find_indexes,
    make_pair_keys,
    mark_group_starts,
    sort_hashes,
)


def has_bit_60(func_hash: Hashes) -> Mask:
    """Return a mask of `func_hash` with the context-sensitive bit, which may be set by chance."""
    return np.asarray(func_hash >> np.uint64(60) & np.uint64(1), bool)


@dataclass(frozen=True, kw_only=True)
class MergeConflict:
    """A record that the merge drops, since an earlier record has a different counter count."""

    name_hash: int
    func_hash: int
    profile: Profile
    size: int
    kept_profile: Profile
    kept_size: int


class MergedProfile:
    """One row for each name and structural hash."""

    def __init__(self, records: DataTable, values: Hashes, conflicts: list[MergeConflict]) -> None:
        """`records` is sorted by pair key, and `values` has their concatenated counts."""
        self.name_hash, self.func_hash, self.sizes, self.bitmap_bytes = records
        self.values, self.conflicts = values, conflicts
        self.starts = compute_offsets(self.sizes)
        self._keys = make_pair_keys(self.name_hash, self.func_hash)

    def find_rows(self, name_hash: Hashes, func_hash: Hashes) -> Ints:
        """Return the row of each pair of `name_hash` and `func_hash`, or -1 if it is absent."""
        return find_indexes(self._keys, make_pair_keys(name_hash, func_hash))

    @cached_property
    def names_by_bit_60(self) -> tuple[Hashes, Hashes]:
        """The sorted names of the records whose structural hash has bit 60 clear, and set."""
        is_set = has_bit_60(self.func_hash)
        return np.sort(self.name_hash[~is_set]), np.sort(self.name_hash[is_set])


def _group_records(records: DataTable) -> tuple[Ints, Ints]:
    """Group `records` by name and hash. Return each group's first index and each record's group."""
    keys, order = sort_hashes(make_pair_keys(records.name_hash, records.func_hash))
    is_first, group = mark_group_starts(keys), np.empty(len(keys), np.int64)
    group[order] = is_first.cumsum() - 1
    return order.compress(is_first), group


def make_zero_profile(records: DataTable) -> MergedProfile:
    """Return a profile that has `records`, with all counts 0."""
    merged_records = records.take_rows(_group_records(records)[0])
    return MergedProfile(merged_records, np.zeros(merged_records.num_counters.sum(), np.uint64), [])


def merge_runs(table: DataTable, runs: list[ProfileRun]) -> MergedProfile:
    """Return the sum of `runs`, whose rows index `table`."""
    first_run = np.full(len(table.name_hash), len(runs))
    for run_index, run in reversed(list(enumerate(runs))):
        first_run[run.sparse_counts.rows] = run_index
    rows = np.flatnonzero(first_run < len(runs))
    rows = rows[argsort_stable(first_run[rows])]
    input_records = table.take_rows(rows)
    first, group = _group_records(input_records)
    merged_records = input_records.take_rows(first)
    has_same_size = input_records.num_counters == merged_records.num_counters[group]

    has_conflicts = not has_same_size.all()
    starts = compute_offsets(merged_records.num_counters)
    values, start_of_row = np.zeros(starts[-1], np.uint64), np.full(len(first_run), -1)
    start_of_row[rows[has_same_size]] = starts[group[has_same_size]]
    for run in runs:
        record, counter_index, value = run.sparse_counts.counts
        start = start_of_row.take(run.sparse_counts.rows.take(record))
        is_merged = start >= 0 if has_conflicts else slice(None)
        add_saturating((start + counter_index)[is_merged], value[is_merged], values)

    run_indexes: list[int] = first_run[rows].tolist() if has_conflicts else []
    conflicts = []
    for index in np.flatnonzero(~has_same_size).tolist():
        merged_index = int(group[index])
        conflicts.append(
            MergeConflict(
                name_hash=int(input_records.name_hash[index]),
                func_hash=int(input_records.func_hash[index]),
                profile=runs[run_indexes[index]].profile,
                size=int(input_records.num_counters[index]),
                kept_profile=runs[run_indexes[int(first[merged_index])]].profile,
                kept_size=int(merged_records.num_counters[merged_index]),
            )
        )
    return MergedProfile(merged_records, values, conflicts)
