"""Compare the copies of a module that a raw profile has more than once."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from covlint.formats.data import DataTable
from covlint.formats.names import hash_name
from covlint.formats.profile.sparse_counts import SparseColumn
from covlint.support.arrays import Ints, compute_offsets, find_indexes

MAIN_NAME_HASH = hash_name(b"main")


@dataclass(frozen=True, kw_only=True)
class RepeatedModule:
    module: int  # the index of its first copy in `RawFile.modules`
    copy_count: int
    is_cumulative: bool  # no counter is lower in a copy than in the previous one
    was_reset: bool  # `main` has an entry count of 0 in some copies, but not in all


def compare_copies(
    module: int, records: DataTable, copies: Sequence[SparseColumn]
) -> RepeatedModule:
    """Return the properties of `copies`, the counts of `records` in file order."""
    starts = compute_offsets(records.num_counters)

    def get_counter_indexes(copy: SparseColumn) -> Ints:
        return np.asarray(starts[copy.record_index] + copy.counter_index)

    def includes_counts(later: SparseColumn, earlier: SparseColumn) -> bool:
        rows = find_indexes(get_counter_indexes(later), get_counter_indexes(earlier))
        return bool((rows >= 0).all() and (later.value[rows] >= earlier.value).all())

    main_counters = starts[np.flatnonzero(records.name_hash == MAIN_NAME_HASH)]
    enters_main = {bool(np.isin(get_counter_indexes(copy), main_counters).any()) for copy in copies}
    return RepeatedModule(
        module=module,
        copy_count=len(copies),
        is_cumulative=all(includes_counts(later, earlier) for earlier, later in pairwise(copies)),
        was_reset=len(enters_main) > 1,
    )
