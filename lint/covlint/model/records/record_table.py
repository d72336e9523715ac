"""The distinct function records of all binaries, and their derived properties."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from covlint.analysis.expressions import find_max_counter_id
from covlint.analysis.lines import make_line_keys
from covlint.analysis.mappings import Mappings
from covlint.formats.mapping.mapping_flags import UNDECODABLE, MappingFlag
from covlint.formats.mapping.pool import Records
from covlint.formats.mapping.records import NO_UNIT
from covlint.formats.mapping.regions import DecodedMapping
from covlint.model.locations import SourcePosition
from covlint.model.records.checkouts import Checkouts
from covlint.model.records.file_table import NO_FILE, FileTable
from covlint.support import limits
from covlint.support.arrays import (
    NO_INTS,
    Hashes,
    Ints,
    Mask,
    expand_ranges,
    find_first_occurrences,
    make_group_keys,
    make_mask,
    make_row_keys,
    mark_group_starts,
    sort_unique,
)
from covlint.support.row_order import mark_varying_groups

ROW_BATCH_SIZE = 1 << 16
# llvm-cov computes no lines for these mappings: it rejects them, or hangs.
UNCOUNTABLE_FLAGS = (
    UNDECODABLE | MappingFlag.EXPRESSION_CYCLE | MappingFlag.EXPANSION_CYCLE | MappingFlag.HUGE_SPAN
)
# llvm-cov would allocate 8 bytes for each counter up to this id: 1 GiB.
HUGE_COUNTER_ID = 1 << 27


class RecordTable:
    """Columns with one row for each record, sorted by the hash of its name."""

    def __init__(
        self,
        records: Records,
        files: FileTable,
        mappings: Mappings,
        checkouts: Checkouts | None = None,
    ) -> None:
        self.records, self.checkouts = records, checkouts or Checkouts()
        self.name_hash, self.func_hash, self.unit, self.mapping = records
        self.files, self.units, self.mappings = files, files.units, mappings
        # Every file of every unit, as llvm-cov spells it. A "file" is an index into this.
        self.paths = files.paths
        self.flags: Ints = mappings.properties.flags.take(self.mapping)
        self.combined_flags = int(np.bitwise_or.reduce(mappings.properties.flags))

    def __len__(self) -> int:
        return len(self.name_hash)

    def with_checkouts(self, checkouts: Checkouts) -> RecordTable:
        """Return a table with the same rows, whose regions are in the files of the aliases."""
        files = self.files.with_aliases(checkouts.aliases)
        return RecordTable(self.records, files, self.mappings, checkouts)

    def has_flags(self, flags: int, rows: Ints | slice = slice(None)) -> Mask:
        return self.flags[rows] & flags > 0

    def take_mapping_column(self, column: Ints, rows: Ints | slice = slice(None)) -> Ints:
        """Return `column` of `mappings.properties` or `mappings.spans`, for each of `rows`."""
        return column.take(self.mapping[rows])

    def decode_mapping(self, row: int) -> DecodedMapping:
        return self.mappings.decode_mapping(int(self.mapping[row]))

    @cached_property
    def is_dummy(self) -> Mask:
        """The records that llvm-cov replaces by a later one of their name in the same object."""
        return np.asarray(self.has_flags(MappingFlag.DUMMY) & (self.func_hash == 0))

    @cached_property
    def precedence(self) -> NDArray[np.uint32]:
        """By record, `2 * name index + is_dummy`: the input of `select_by_precedence`."""
        return np.asarray(
            2 * mark_group_starts(self.name_hash).cumsum(dtype=np.uint32) + self.is_dummy
        )

    @cached_property
    def is_unused(self) -> Mask:
        """Placeholders for code that was never emitted. A real function may have hash 0 too."""
        has_no_counters = (
            self.flags & (MappingFlag.NO_COUNTERS | UNDECODABLE) == MappingFlag.NO_COUNTERS
        )
        return np.asarray(has_no_counters & (self.func_hash == 0))

    @cached_property
    def _is_within_limits(self) -> Mask:
        """By mapping, whether its counter ids and line numbers are small enough to count it."""
        properties, spans = self.mappings.properties, self.mappings.spans
        has_small_lines = spans.end_line < limits.MAX_COUNTED_LINES
        return np.asarray((properties.max_counter_id < HUGE_COUNTER_ID) & has_small_lines)

    def select_uncounted_rows(self, rows: Ints) -> Ints:
        """Return the `rows` that llvm-cov counts, but that exceed a limit of `has_lines`."""
        if self._is_within_limits.all():
            return NO_INTS
        is_valid = ~self.has_flags(UNCOUNTABLE_FLAGS, rows)
        rows = rows.compress(is_valid & ~self._is_within_limits.take(self.mapping.take(rows)))
        return rows.compress(~self.mark_counter_overruns(rows, HUGE_COUNTER_ID))

    @cached_property
    def has_lines(self) -> Mask:
        """By record, whether it decodes, has known files and is within the size limits."""
        properties = self.mappings.properties
        has_known_files = (
            self.take_mapping_column(properties.max_filename_index) < self.unit_file_count
        )
        return np.asarray(
            ~self.has_flags(UNCOUNTABLE_FLAGS)
            & self._is_within_limits.take(self.mapping)
            & has_known_files
        )

    # Files

    @property
    def canonical_file(self) -> Ints:
        """For each file, then for NO_FILE: the file that receives its counts, usually itself."""
        return self.files.canonical

    @cached_property
    def is_rust(self) -> Mask:
        """For each file, and then for NO_FILE."""
        return np.array([*(path.endswith(".rs") for path in self.paths), False])

    @cached_property
    def is_one_column_rust_function(self) -> Mask:
        spans = self.mappings.spans
        has_one_column = (spans.line == spans.end_line) & (spans.column + 1 == spans.end_column)
        return np.asarray(has_one_column.take(self.mapping) & self.is_rust.take(self.start_file))

    @cached_property
    def unit_file_count(self) -> Ints:
        """0 where the record's unit or its files are not known."""
        return self.files.unit_sizes.take(self.unit)

    @cached_property
    def has_several_files(self) -> Mask:
        """By record, whether its mapping lists more than one file."""
        return (self.mappings.properties.file_count > 1).take(self.mapping)

    @cached_property
    def has_missing_unit(self) -> bool:
        return bool((self.unit == NO_UNIT).any())

    @cached_property
    def has_missing_file(self) -> bool:
        """Whether any record refers to a file that its unit does not list."""
        return bool(
            (
                self.take_mapping_column(self.mappings.properties.max_filename_index)
                >= self.unit_file_count
            ).any()
        )

    def resolve_file_indexes(self, unit: Ints, index: Ints) -> Ints:
        """Return the canonical file at each `index` in the list of each `unit`, or NO_FILE."""
        stored = self.files.get_stored_files(unit, index)
        return self.canonical_file.take(stored) if self.checkouts.aliases else stored

    @cached_property
    def start_file(self) -> Ints:
        """For each record, the file in which it starts; or NO_FILE."""
        return self.resolve_file_indexes(
            self.unit, self.take_mapping_column(self.mappings.spans.filename_index)
        )

    @cached_property
    def start_keys(self) -> Hashes:
        """For each record, a hash of the position at which it starts."""
        positions = make_line_keys(self.mappings.spans.line, self.mappings.spans.column)
        return make_row_keys(positions.take(self.mapping), self.start_file)

    @cached_property
    def has_varying_shape(self) -> Mask:
        """The real records at whose position another real record starts with other regions."""
        rows = np.flatnonzero(~self.is_unused)
        shapes = self.mappings.spans.shape_hash.take(self.mapping.take(rows))
        return make_mask(rows[mark_varying_groups(self.start_keys.take(rows), shapes)], len(self))

    def get_start_path(self, row: int) -> str | None:
        file = int(self.start_file[row])
        return None if file == NO_FILE else self.paths[file]

    def get_line_spans(self, rows: Ints) -> tuple[Ints, Ints]:
        """Return the line keys of the first and the last line of each of `rows`."""
        file, spans = self.start_file[rows], self.mappings.spans
        first = self.take_mapping_column(spans.line, rows)
        last = self.take_mapping_column(spans.end_line, rows)
        return make_line_keys(file, first), make_line_keys(file, last)

    def get_position(self, row: int) -> SourcePosition | None:
        if (path := self.get_start_path(row)) is None:
            return None
        spans, mapping = self.mappings.spans, self.mapping[row]
        return SourcePosition(path, int(spans.line[mapping]), int(spans.column[mapping]))

    def select_rows_in_files(self, rows: Ints, files: Mask) -> Ints:
        """Return the `rows` that have lines and refer to one of `files`, a mask by file."""
        rows = rows[self.has_lines[rows]]
        return rows[self.mark_rows_in_files(rows, files)]

    def mark_rows_in_files(self, rows: Ints, files: Mask) -> Mask:
        """Return a mask of the `rows` that have a region in `files`, a mask by file."""
        is_in_files = files.take(self.start_file.take(rows))
        if files.any():
            indexes = np.flatnonzero(~is_in_files & self.has_several_files.take(rows))
            file_lists, sizes = self.get_file_lists(rows.take(indexes))
            is_in_files[indexes.repeat(sizes)[files.take(file_lists)]] = True
        return is_in_files

    def get_file_lists(self, rows: Ints) -> tuple[Ints, Ints]:
        """Return the concatenated file lists of `rows`, and the length of each list."""
        sizes = self.take_mapping_column(self.mappings.properties.file_count, rows)
        indexes = self.mappings.get_filename_indexes(self.mapping.take(rows))
        return self.resolve_file_indexes(self.unit[rows].repeat(sizes), indexes), sizes

    def iterate_file_uses(self, rows: Ints) -> Iterator[tuple[Ints, Ints]]:
        """Yield batches of two parallel arrays: a file, and one of `rows` that has lines in it."""
        for first in range(0, len(rows), ROW_BATCH_SIZE):
            batch = rows[first : first + ROW_BATCH_SIZE]
            batch = batch.compress(self.has_lines.take(batch))
            yield self.start_file.take(batch), batch
            batch = batch.compress(self.has_several_files.take(batch))
            files, sizes = self.get_file_lists(batch)
            yield files, batch.repeat(sizes)

    def mark_files_with_regions(self, rows: Ints) -> Mask:
        """Return, for each file and then for NO_FILE, whether one of `rows` has lines in it."""
        used = np.zeros(len(self.paths) + 1, bool)
        rows = rows.compress(self.has_lines.take(rows))
        used.put(self.start_file.take(rows), True)
        rows = rows.compress(self.has_several_files.take(rows))
        # Records with the same mapping and unit have the same files.
        keys = make_line_keys(self.mapping.take(rows), self.unit.take(rows))
        rows = rows.take(sort_unique(find_first_occurrences(keys)))
        for files, _ in self.iterate_file_uses(rows):
            used.put(files, True)
        return used

    # Records that share a name

    @cached_property
    def shares_name(self) -> Mask:
        is_first = mark_group_starts(self.name_hash)
        return ~(is_first & np.roll(is_first, -1))

    def find_colliding_rows(self, rows: Ints) -> Ints:
        """Return all rows that have the name of one of `rows`, whose names must be distinct."""
        first, stop = (
            self.name_hash.searchsorted(self.name_hash[rows], side) for side in ("left", "right")
        )
        return expand_ranges(first, stop - first)

    @cached_property
    def deduplication_key(self) -> Hashes:
        """By record, a hash of its name and file list. llvm-cov loads one function for each key."""
        keys, rows = self.name_hash.copy(), np.flatnonzero(self.shares_name)
        keys[rows] = make_row_keys(keys[rows], make_group_keys(*self.get_file_lists(rows)))
        if self.checkouts.aliases:
            # llvm-cov loads a function from each checkout. Those with one hash get the same counts.
            first = rows[find_first_occurrences(make_row_keys(keys[rows], self.func_hash[rows]))]
            index = self.take_mapping_column(self.mappings.spans.filename_index, first)
            keys[rows] = make_row_keys(
                keys[rows], self.files.get_stored_files(self.unit[first], index)
            )
        return keys

    @cached_property
    def canonical_rows(self) -> Ints:
        """By record, the first row that is equal except for the file indexes of its unit.

        Such a row identifies a function.
        """
        canonical, rows = np.arange(len(self), dtype=np.int32), np.flatnonzero(self.shares_name)
        mappings, mapping_indexes = np.unique(self.mapping[rows], return_inverse=True)
        body_keys = self.mappings.compute_body_keys(mappings)[mapping_indexes]
        canonical[rows] = rows[
            find_first_occurrences(
                make_row_keys(self.deduplication_key[rows], self.func_hash[rows], body_keys)
            )
        ]
        return canonical

    # Counters

    def find_max_counter_id(self, row: int, with_false_counters: bool = True) -> int:
        """Return the highest counter id that a region of `row` evaluates."""
        mapping = self.decode_mapping(row)
        counters = [region.counter for region in mapping.regions]
        if with_false_counters:
            counters += [region.false_counter for region in mapping.regions]
        return find_max_counter_id(mapping.expressions, counters)

    @cached_property
    def max_referenced_counter_id(self) -> Ints:
        return self.take_mapping_column(self.mappings.properties.max_counter_id)

    @cached_property
    def overall_max_counter_id(self) -> int:
        return int(self.mappings.properties.max_counter_id.max(initial=0))

    def mark_counter_overruns(self, rows: Ints, counter_count: Ints | int) -> Mask:
        """Return, for each of `rows`, whether a region needs more than `counter_count` counters."""
        overruns: Mask = self.max_referenced_counter_id.take(rows) >= counter_count
        if np.count_nonzero(overruns):
            overruns &= ~self.has_flags(UNDECODABLE, rows)
            counts = np.broadcast_to(counter_count, len(rows))
            for index in np.flatnonzero(overruns).tolist():
                overruns[index] = self.find_max_counter_id(rows[index]) >= counts[index]
        return overruns
