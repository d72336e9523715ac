"""The functions of the merged object, with their counts."""

from dataclasses import dataclass

import numpy as np

from covlint.commands.merge.paths import OutputPaths
from covlint.coverage.original_names import (
    OriginalNames,
    find_original_names,
    has_merged_artifact,
)
from covlint.formats.mapping.block import RegionKind
from covlint.formats.mapping.counters import get_counter_index
from covlint.formats.mapping.regions import DecodedMapping
from covlint.formats.names import hash_name
from covlint.formats.profile.sparse_counts import SparseColumn, add_saturating
from covlint.formats.writers import encode
from covlint.model import Binary, SourcePosition
from covlint.model.counts.actual import ActualCounts
from covlint.model.counts.instantiations import Instantiations
from covlint.model.counts.variants import END_OF_LINE
from covlint.model.records.placeholders import mark_redundant_placeholders
from covlint.model.records.record_set import NO_BINARY, RecordSet
from covlint.model.records.record_table import RecordTable
from covlint.repair.records import RepairedRecords
from covlint.support.arrays import (
    Hashes,
    Ints,
    Mask,
    argsort_stable,
    compute_offsets,
    find_first_occurrences,
    find_indexes,
    get_indexes_within_groups,
    make_group_keys,
    make_row_keys,
    mark_group_starts,
    sort_unique,
)

NO_GAP_COUNTER = 1 << 32  # above every counter index


@dataclass(kw_only=True)
class MergedFunctions:
    """Columns with one row for each function, in the order in which llvm-cov would load them.

    A "function index" in this package is an index into these columns. So is the `record_index` of
    `counts` and `bitmaps`.
    """

    record_table: RecordTable
    rows: Ints  # in `record_table`
    names: OriginalNames
    func_hashes: Hashes
    binaries: list[Binary]
    binary_index: Ints  # of the first of `binaries` that has the function
    counts: SparseColumn
    sizes: Ints  # the number of counters
    bitmaps: SparseColumn
    bitmap_sizes: Ints
    # Index into `ActualCounts.functions` -> the function that receives its counts, or -1.
    merged_indexes: Ints
    edited_mappings: dict[int, DecodedMapping]  # by function index; replaces the input's mapping

    def __len__(self) -> int:
        return len(self.rows)

    def decode_mappings(self, indexes: Ints) -> dict[int, DecodedMapping]:
        """Return the current mapping, edited or not, of each of the function `indexes`."""
        originals = self.record_table.mappings.decode_mappings(
            self.record_table.mapping[self.rows[indexes]]
        )
        pairs = zip(indexes.tolist(), originals, strict=True)
        return {index: self.edited_mappings.get(index, mapping) for index, mapping in pairs}

    def build_instantiations(self) -> Instantiations:
        """Return the functions with their counts and their unedited mappings."""
        starts = compute_offsets(self.sizes)
        values = np.zeros(starts[-1], np.uint64)
        add_saturating(
            starts[self.counts.record_index] + self.counts.counter_index, self.counts.value, values
        )
        return Instantiations(self.record_table, self.rows, self.sizes, values)

    @property
    def is_from_clang_18(self) -> Mask:
        by_binary = np.array([binary.has_clang_18_bitmaps for binary in self.binaries], bool)
        return np.asarray(by_binary[self.binary_index])

    def get_binary(self, index: int) -> Binary:
        return self.binaries[int(self.binary_index[index])]

    def get_position(self, index: int) -> SourcePosition | None:
        return self.record_table.get_position(int(self.rows[index]))


def get_main_file(mapping: DecodedMapping) -> int:
    """Return the lowest file id that no region expands, which llvm-cov takes for the body's."""
    expanded = {
        region.details[0] for region in mapping.regions if region.kind is RegionKind.EXPANSION
    }
    return min(set(range(len(mapping.filename_indexes))) - expanded)


def find_name_collisions(name_hashes: Hashes) -> Ints:
    """Return the indexes of the `name_hashes` that occur more than once."""
    names = np.sort(name_hashes)
    return np.flatnonzero(
        find_indexes(sort_unique(names[~mark_group_starts(names)]), name_hashes) >= 0
    )


def make_deduplication_keys(
    record_table: RecordTable, rows: Ints, name_hashes: Hashes, paths: OutputPaths
) -> Hashes:
    """Return a key for the name and the file list of each of `rows`: llvm-cov loads one per key."""
    files, sizes = record_table.get_file_lists(rows)
    return make_row_keys(name_hashes, make_group_keys(paths.canonical_index[files], sizes))


def _sort_in_load_order(record_set: RecordSet) -> Ints:
    """Return the rows of `record_set` in the order in which llvm-cov lists them.

    It lists a function where its name first occurs, even if that record is a dummy.
    """
    name_index = mark_group_starts(record_set.record_table.name_hash).cumsum()
    rows = record_set.rows[argsort_stable(record_set.binary_index[record_set.rows])]
    starts = record_set.binary_index[rows].searchsorted(np.arange(len(record_set.binaries) + 1))
    position = np.zeros(len(name_index) + 1, np.int32)
    for index in np.flatnonzero(np.diff(starts)).tolist():
        records = record_set.binaries[index].contents.records
        # In reverse order, so that the first record of a name is written last.
        position[name_index[records[::-1]]] = np.arange(len(records))[::-1]
        binary_rows = rows[starts[index] : starts[index + 1]]
        binary_rows[:] = binary_rows[np.argsort(position[name_index[binary_rows]])]
    return rows


def _find_representatives(
    record_table: RecordTable, rows: Ints, name_hashes: Hashes, paths: OutputPaths
) -> Ints:
    """Return, for each of `rows`, the index of the row that receives its counts.

    The index is -1 for a redundant placeholder. Records with equal regions and counters are one
    function, whatever their structural hashes.
    """
    representative, colliding = np.arange(len(rows)), find_name_collisions(name_hashes)
    colliding_rows, colliding_names = rows[colliding], name_hashes[colliding]
    body_keys = record_table.mappings.compute_body_keys(record_table.mapping[colliding_rows])
    keys = make_row_keys(
        make_deduplication_keys(record_table, colliding_rows, colliding_names, paths), body_keys
    )
    representative[colliding] = colliding[find_first_occurrences(keys)]
    is_redundant = mark_redundant_placeholders(
        colliding_names,
        paths.canonical_index[record_table.start_file[colliding_rows]],
        record_table.is_unused[colliding_rows],
        keep_duplicates=False,
    )
    representative[colliding[is_redundant]] = -1
    return representative


def _strip_added_gaps(mapping: DecodedMapping) -> tuple[int, int]:
    """Return a hash of `mapping` without the gaps that a merge added, and their first counter.

    The counter index is `NO_GAP_COUNTER` if there are none.
    """
    added = {region.counter for region in mapping.regions if region.column >= END_OF_LINE}
    regions = [region for region in mapping.regions if region.counter not in added]
    body = mapping._replace(filename_indexes=[0] * len(mapping.filename_indexes), regions=regions)
    return hash_name(encode.encode_mapping(body)), min(
        map(get_counter_index, added), default=NO_GAP_COUNTER
    )


def _unite_across_gaps(
    record_table: RecordTable,
    rows: Ints,
    name_hashes: Hashes,
    paths: OutputPaths,
    representative: Ints,
) -> tuple[Ints, Ints]:
    """Return `representative` with records united that differ only in the gaps of earlier merges.

    Also return, for each row, the index from which its counters are dropped: those of such gaps.
    """
    united, counter_limit = np.arange(len(rows)), np.full(len(rows), NO_GAP_COUNTER)
    selected = np.flatnonzero(representative == united)
    colliding = selected[find_name_collisions(name_hashes[selected])]
    stripped = list(
        map(
            _strip_added_gaps,
            record_table.mappings.decode_mappings(record_table.mapping[rows[colliding]]),
        )
    )
    body_keys = np.array([body for body, _ in stripped], np.uint64)
    keys = make_row_keys(
        make_deduplication_keys(record_table, rows[colliding], name_hashes[colliding], paths),
        body_keys,
    )
    united[colliding] = colliding[find_first_occurrences(keys)]
    first_counters = np.array([first for _, first in stripped], np.int64)
    counter_limit[colliding] = np.where(
        united[colliding] == colliding, NO_GAP_COUNTER, first_counters
    )
    return np.where(representative >= 0, united[representative], -1), counter_limit[representative]


def _reindex_values(
    values: Hashes, sizes: Ints, merged_index: Ints, merged_count: int
) -> tuple[SparseColumn, Ints]:
    """Return dense `values` as a sparse column by merged function, and the size of each function.

    `sizes` and `merged_index` are indexed like `ActualCounts.functions`. A `merged_index` of -1
    drops
    that function's values.
    """
    sparse, max_sizes = SparseColumn.from_dense(values, sizes), np.zeros(merged_count + 1, np.int64)
    np.maximum.at(max_sizes, merged_index, sizes)
    is_merged = merged_index[sparse.record_index] >= 0
    reindexed = SparseColumn(
        merged_index[sparse.record_index[is_merged]],
        sparse.counter_index[is_merged],
        sparse.value[is_merged],
    )
    return reindexed, max_sizes[:-1]  # the extra element absorbed index -1


def _select_first_records(actual_counts: ActualCounts) -> Ints:
    """Return the first record row of each function, in llvm-cov's load order."""
    rows = _sort_in_load_order(actual_counts.record_set)
    function_index = actual_counts.function_indexes[rows]
    first_row = np.full(len(actual_counts.functions) + 1, -1)
    first_row[function_index[::-1]] = rows[::-1]  # the first is written last
    return np.asarray(rows[(function_index >= 0) & (first_row[function_index] == rows)])


def _find_binary_indexes(repaired: RepairedRecords, rows: Ints) -> Ints:
    """Return the first binary with each of `rows`: an index into the linked, then the unlinked."""
    linked = repaired.actual_counts.record_set
    binary_indexes = linked.binary_index[rows].astype(np.int64)
    if (is_unlinked := binary_indexes == NO_BINARY).any():
        unlinked_indexes = repaired.unlinked.binary_index[rows[is_unlinked]]
        binary_indexes[is_unlinked] = len(linked.binaries) + unlinked_indexes
    return binary_indexes


def _find_converted_mappings(repaired: RepairedRecords, rows: Ints) -> dict[int, DecodedMapping]:
    """Return the mappings that repair converted, by index into the record `rows`."""
    mapping_rows = repaired.actual_counts.record_table.mapping[rows]
    indexes = np.flatnonzero(np.isin(mapping_rows, list(repaired.mappings)))
    return {index: repaired.mappings[mapping_rows[index]] for index in indexes.tolist()}


def build_merged_functions(
    repaired: RepairedRecords, paths: OutputPaths, is_included: Mask
) -> MergedFunctions:
    """Return the linked and unlinked functions of `repaired` that `is_included` marks, by
    record row.
    """
    actual_counts, unlinked = repaired.actual_counts, repaired.unlinked
    record_table = actual_counts.record_table
    linked_rows = _select_first_records(actual_counts)
    linked_rows = linked_rows[is_included[linked_rows]]
    unlinked_rows = _sort_in_load_order(unlinked) if unlinked.binaries else linked_rows[:0]
    rows = np.concatenate((linked_rows, unlinked_rows[is_included[unlinked_rows]]))

    binaries = actual_counts.record_set.binaries + unlinked.binaries
    names = find_original_names(record_table, rows, binaries)
    representative = _find_representatives(record_table, rows, names.hashes, paths)
    values = actual_counts.instantiations.values
    if has_merged_artifact(binaries):
        representative, counter_limit = _unite_across_gaps(
            record_table, rows, names.hashes, paths, representative
        )
        function_limit = np.full(len(actual_counts.functions), NO_GAP_COUNTER)
        function_limit[actual_counts.function_indexes[linked_rows]] = counter_limit[
            : len(linked_rows)
        ]
        values = values * (
            get_indexes_within_groups(actual_counts.sizes)
            < function_limit.repeat(actual_counts.sizes)
        )
    is_representative = representative == np.arange(len(rows))
    merged_index_by_row = np.where(
        representative >= 0, (is_representative.cumsum() - 1)[representative], -1
    )
    merged_index = np.full(len(actual_counts.functions), -1)
    merged_index[actual_counts.function_indexes[linked_rows]] = merged_index_by_row[
        : len(linked_rows)
    ]
    rows = rows[is_representative]

    counts, sizes = _reindex_values(values, actual_counts.sizes, merged_index, len(rows))
    bitmaps, bitmap_sizes = _reindex_values(
        actual_counts.bitmaps, actual_counts.bitmap_sizes, merged_index, len(rows)
    )
    return MergedFunctions(
        record_table=record_table,
        rows=rows,
        names=names._replace(hashes=names.hashes[is_representative]),
        func_hashes=record_table.func_hash[rows],
        binaries=binaries,
        binary_index=_find_binary_indexes(repaired, rows),
        counts=counts,
        sizes=sizes,
        bitmaps=bitmaps,
        bitmap_sizes=bitmap_sizes,
        merged_indexes=merged_index,
        edited_mappings=_find_converted_mappings(repaired, rows),
    )


def reserve_counters(functions: MergedFunctions) -> None:
    """Give functions whose code is in no binary as many counters and bitmap bytes as they read."""
    record_table, rows = functions.record_table, functions.rows
    properties = record_table.mappings.properties
    referenced_counts = record_table.max_referenced_counter_id[rows].astype(np.int64) + 1
    # A valid mapping uses most of its counters, so its size limits their number.
    is_plausible = (
        referenced_counts <= record_table.mappings.get_sizes(record_table.mapping[rows]) * 8
    )
    functions.sizes = np.maximum(functions.sizes, referenced_counts * is_plausible)
    old_bitmap_sizes, new_bitmap_sizes = (
        record_table.take_mapping_column(column, rows)
        for column in (properties.old_bitmap_bytes, properties.bitmap_bytes)
    )
    functions.bitmap_sizes = np.maximum(
        functions.bitmap_sizes,
        np.where(functions.is_from_clang_18, old_bitmap_sizes, new_bitmap_sizes),
    )
