"""How llvm-cov looks up each record in a profile, and which records it reports."""

from enum import IntEnum
from functools import cached_property

import numpy as np

from covlint.formats.mapping.mapping_flags import MappingFlag
from covlint.model.counts.instantiations import Instantiations
from covlint.model.counts.merged_profile import MergedProfile, has_bit_60
from covlint.model.records.counters import UNLIMITED
from covlint.model.records.record_set import RecordSet
from covlint.support.arrays import (
    Ints,
    Mask,
    argsort_stable,
    expand_ranges,
    find_first_occurrences,
    find_indexes,
    take_or_default,
)
from covlint.toolchain import releases
from covlint.toolchain.releases import Release


class LookupResult(IntEnum):
    FOUND = 0
    UNKNOWN_FUNCTION = 1  # reported as unexecuted
    HASH_MISMATCH = 2  # omitted, and counted in "N functions have mismatched data"
    BIT_60_MISMATCH = 3  # reported as unexecuted, since the hashes differ in bit 60


class ProfileLookup:
    """Columns with one entry for each of `rows`, which are rows of the record table."""

    def __init__(
        self, record_set: RecordSet, rows: Ints, merged: MergedProfile, release: Release
    ) -> None:
        self.record_set, self.rows, self.profile, self.release = record_set, rows, merged, release
        self.record_table = record_table = record_set.record_table
        name_hash, func_hash = record_table.name_hash[rows], record_table.func_hash[rows]
        self.profile_row = merged.find_rows(name_hash, func_hash)
        self.result = np.full(len(rows), LookupResult.FOUND, np.int8)
        unmatched = np.flatnonzero(self.profile_row < 0)
        has_clear_bit, has_set_bit = (
            find_indexes(names, name_hash[unmatched]) >= 0 for names in merged.names_by_bit_60
        )
        self.result[unmatched] = np.where(
            has_clear_bit | has_set_bit, LookupResult.HASH_MISMATCH, LookupResult.UNKNOWN_FUNCTION
        )
        if release.has_behaviour(releases.SEPARATES_HASHES_BY_BIT_60):
            has_only_opposite_bit = (has_clear_bit != has_set_bit) & (
                has_set_bit != has_bit_60(func_hash[unmatched])
            )
            self.result[unmatched[has_only_opposite_bit]] = LookupResult.BIT_60_MISMATCH

    def take_profile_column(self, column: Ints, default: int = UNLIMITED) -> Ints:
        """Return the profile's `column` for each record; `default` if it is not in the profile."""
        return take_or_default(column, self.profile_row, default)

    @cached_property
    def lacks_counts(self) -> Mask:
        """By record, whether the profile has it with fewer counters than it uses."""
        return self.record_table.mark_counter_overruns(
            self.rows, self.take_profile_column(self.profile.sizes)
        )

    @cached_property
    def lacks_zeros(self) -> Mask:
        """By record: it is not in the profile, and llvm-cov allocates too few counters."""
        record_table, lacks = self.record_table, np.zeros(len(self.rows), bool)
        by_regions = not self.release.has_behaviour(releases.SIZES_COUNTERS_BY_ID)
        if not (by_regions or self.release.has_behaviour(releases.IGNORES_FALSE_COUNTERS)):
            return lacks
        flag = (
            MappingFlag.MORE_COUNTERS_THAN_REGIONS
            if by_regions
            else MappingFlag.MAX_COUNTER_ON_FALSE_BRANCH
        )
        is_absent = (self.result == LookupResult.UNKNOWN_FUNCTION) | (
            self.result == LookupResult.BIT_60_MISMATCH
        )
        is_candidate = (
            is_absent & record_table.has_flags(flag, self.rows) & record_table.has_lines[self.rows]
        )
        for index in np.flatnonzero(is_candidate).tolist():
            row = self.rows[index]
            allocated_count = (
                len(record_table.decode_mapping(row).regions)
                if by_regions
                else max(record_table.find_max_counter_id(row, with_false_counters=False), 0) + 1
            )
            lacks[index] = record_table.find_max_counter_id(row) >= allocated_count
        return lacks

    @cached_property
    def _loadable_indexes(self) -> Ints:
        """The indexes into `rows` that llvm-cov does not drop, in reading order."""
        # llvm-cov drops a record whose only region has no counter, if the function has run.
        single_region = np.flatnonzero(
            self.record_table.has_flags(MappingFlag.SINGLE_ZERO_REGION, self.rows)
        )
        single_region = single_region[
            self.take_profile_column(self.profile.sizes, 0)[single_region] > 0
        ]
        is_dropped = (
            (self.result == LookupResult.HASH_MISMATCH) | self.lacks_counts | self.lacks_zeros
        )
        is_dropped[single_region] |= (
            self.profile.values[self.profile.starts[self.profile_row[single_region]]] > 0
        )
        loadable = np.flatnonzero(~is_dropped & self.record_table.has_lines[self.rows])
        return loadable[argsort_stable(self.record_set.binary_index[self.rows[loadable]])]

    @cached_property
    def loaded_rows(self) -> Ints:
        """By record, the row that llvm-cov reports for it: usually its own; -1 if it is dropped."""
        loaded = np.full(len(self.rows), -1)
        loadable_rows = self.rows[self._loadable_indexes]
        loaded[self._loadable_indexes] = loadable_rows
        colliding = self._loadable_indexes[self.record_table.shares_name[loadable_rows]]
        loaded[colliding] = loaded[colliding][
            find_first_occurrences(self.record_table.deduplication_key[self.rows[colliding]])
        ]
        return loaded

    def get_instantiations(self, selection: Ints | Mask) -> Instantiations:
        """Return `rows[selection]` with their counts from the profile."""
        sizes = self.take_profile_column(self.profile.sizes, 0)[selection]
        values = self.profile.values[
            expand_ranges(self.profile.starts[self.profile_row[selection]], sizes)
        ]
        return Instantiations(self.record_table, self.rows[selection], sizes, values)

    @cached_property
    def predicted(self) -> Instantiations:
        return self.get_instantiations(self.loaded_rows == self.rows)

    @cached_property
    def displaced_rows(self) -> dict[int, int]:
        """Maps one row of each function that a different function displaces to the loaded row."""
        function, loaded = self.record_table.canonical_rows, self.loaded_rows
        displaced = np.flatnonzero((loaded >= 0) & (function[loaded] != function[self.rows]))
        displaced = displaced[argsort_stable(self.record_set.binary_index[self.rows[displaced]])]
        displaced = displaced[np.unique(function[self.rows[displaced]], return_index=True)[1]]
        return dict(zip(self.rows[displaced].tolist(), loaded[displaced].tolist(), strict=True))
