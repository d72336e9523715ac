"""The counts of profiles, by row of the table of data records."""

from typing import NamedTuple

import numpy as np

from covlint.containers.base import SectionRole
from covlint.formats.profile.raw import ModuleLayout, RawModule
from covlint.formats.profile.sparse_counts import EMPTY_COLUMN, SparseColumn, SparseCounts
from covlint.model.inputs.binary import Binary
from covlint.model.inputs.profiles import Profile
from covlint.support.arrays import compute_offsets, expand_ranges


class ProfileRun(NamedTuple):
    """An indexed profile, or one module summed over raw profiles that all have it."""

    profile: Profile  # the first of them
    module: int | None
    sparse_counts: SparseCounts
    is_mergeable: bool  # False if llvm-profdata rejects the file because of another module

    @property
    def raw_module(self) -> RawModule | None:
        return self.profile.get_module(self.module)

    @property
    def layout(self) -> ModuleLayout | None:
        return self.raw_module.layout if self.raw_module else None


def correlate_counts(
    binary: Binary, sparse_counts: SparseCounts, counter_count: int
) -> SparseCounts | None:
    """Return `sparse_counts` of a correlated profile, split by the data records of `binary`.

    Such a profile has only `counter_count` counters. Return None if they do not match `binary`.
    """
    sections, data = binary.file.get_sections(SectionRole.COUNTERS), binary.data
    if data is None or not binary.file.get_sections(SectionRole.COVDATA) or len(sections) != 1:
        return None
    width = sections.total_size // max(counter_count, 1)
    if width not in (1, 8):
        return None
    sizes = data.table.num_counters[data.rows]
    first_counters = (
        data.section.counter_addresses - np.uint64(sections[0].address).astype(np.int64)
    ) // width
    if (first_counters < 0).any() or (first_counters > counter_count - sizes).any():
        return None
    counters = np.zeros(counter_count, np.uint64)
    counters[sparse_counts.counts.counter_index] = sparse_counts.counts.value
    # The linker lays the bitmaps out in the order of their records.
    bitmap_sizes = data.table.bitmap_bytes[data.rows]
    bitmaps = np.zeros(binary.file.get_sections(SectionRole.BITMAP).total_size, np.uint64)
    has_bitmaps = (
        bitmap_sizes.sum() == len(bitmaps) > sparse_counts.bitmaps.counter_index.max(initial=-1)
    )
    if has_bitmaps:
        bitmaps[sparse_counts.bitmaps.counter_index] = sparse_counts.bitmaps.value
    return SparseCounts(
        data.rows,
        SparseColumn.from_dense(counters[expand_ranges(first_counters, sizes)], sizes),
        SparseColumn.from_dense(bitmaps, bitmap_sizes) if has_bitmaps else EMPTY_COLUMN,
    )


def concatenate_counts(parts: list[SparseCounts]) -> SparseCounts:
    """Return the records of all `parts` with their counts. A record may occur more than once."""
    offsets = compute_offsets(np.array([len(part.rows) for part in parts]))[:-1]

    def concatenate_columns(columns: list[SparseColumn]) -> SparseColumn:
        pairs = zip(columns, offsets, strict=True)
        return SparseColumn.concatenate_parts(
            [column._replace(record_index=column.record_index + offset) for column, offset in pairs]
        )

    return SparseCounts(
        np.concatenate([part.rows for part in parts]),
        concatenate_columns([part.counts for part in parts]),
        concatenate_columns([part.bitmaps for part in parts]),
    )
