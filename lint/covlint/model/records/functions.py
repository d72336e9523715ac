"""The functions of one binary: for each name, the record that llvm-cov loads."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from covlint.analysis.files import HUGE_SPAN
from covlint.formats.mapping.mapping_flags import UNDECODABLE, MappingFlag
from covlint.formats.mapping.pool import Records
from covlint.formats.mapping.regions import DecodedMapping
from covlint.model.locations import FunctionId, FunctionSite, InputLocation, SourcePosition
from covlint.model.records.contents import BinaryContents, find_name_indexes, get_name_indexes
from covlint.model.records.counters import Counters
from covlint.model.records.file_table import NO_FILE
from covlint.model.records.names import NameTable
from covlint.model.records.placeholders import select_preferred_records
from covlint.model.records.recovered_names import RecoveredNames
from covlint.support.arrays import (
    NO_HASHES,
    NO_INTS,
    Hashes,
    Ints,
    Mask,
    find_indexes,
    iterate_rows,
    mark_members,
    sort_unique,
)


class Function(NamedTuple):
    row: int  # in the columns of `Functions`
    id: FunctionId
    location: InputLocation
    position: SourcePosition | None
    detail: str = ""  # describes the mapping flag that selected it


class BinaryContext(NamedTuple):
    """The parts of a binary that `Functions` needs."""

    contents: BinaryContents
    recovered_names: RecoveredNames
    get_location: Callable[[int | None], InputLocation]
    locate_offsets: Callable[[Iterable[int]], Iterator[tuple[str | None, int | None]]]
    header_size: int | None  # None if a record's mapping does not follow it


class Functions:
    """Columns with one row for each name, sorted by name hash.

    They are copied from the record table on first use, so release this object after its binary.
    """

    def __init__(self, context: BinaryContext, record_indexes: Ints) -> None:
        self._context, self.contents = context, context.contents
        self.record_table = context.contents.record_table
        self.mappings = context.contents.record_table.mappings
        self.record_index = record_indexes  # indexes into `contents.records`

    @cached_property
    def names(self) -> NameTable:
        """All names, whether or not llvm-cov reads them."""
        return NameTable(self.contents.names)

    @cached_property
    def table_row(self) -> Ints:
        if self.record_index is self.contents.selected_indexes:
            return self.contents.selected_rows.astype(np.int64)
        return self.contents.records.take(self.record_index).astype(np.int64)

    def restrict_to_records(self, usable: Mask) -> Functions:
        """Return the functions of only the `usable` records, a mask over `contents.records`."""
        rows = self.contents.records[usable]
        record_indexes = select_preferred_records(
            self.record_table.name_hash[rows], self.record_table.is_dummy[rows]
        )
        return Functions(self._context, np.flatnonzero(usable)[record_indexes])

    @property
    def records(self) -> Records:
        """All records of the binary in file order, including those that llvm-cov skips."""
        return self.record_table.records.take_rows(self.contents.records)

    def __len__(self) -> int:
        return len(self.record_index)

    @cached_property
    def name_hash(self) -> Hashes:
        return self.record_table.name_hash.take(self.table_row)

    @cached_property
    def func_hash(self) -> Hashes:
        return self.record_table.func_hash.take(self.table_row)

    @cached_property
    def unit(self) -> Ints:
        return self.record_table.unit.take(self.table_row)

    @cached_property
    def mapping(self) -> Ints:
        return self.record_table.mapping.take(self.table_row)

    @cached_property
    def flags(self) -> Ints:
        return self.record_table.flags.take(self.table_row)

    @cached_property
    def is_unused(self) -> Mask:
        return self.record_table.is_unused.take(self.table_row)

    @cached_property
    def unit_file_count(self) -> Ints:
        return self.record_table.unit_file_count.take(self.table_row)

    @cached_property
    def start_file(self) -> Ints:
        return self.record_table.start_file.take(self.table_row)

    @cached_property
    def is_decodable(self) -> Mask:
        return ~self.has_flags(UNDECODABLE)

    def contains_flags(self, flags: int) -> bool:
        """Return whether any function has any of `flags`."""
        return bool(self.record_table.combined_flags & flags and self.has_flags(flags).any())

    def has_flags(self, flags: int) -> Mask:
        return self.flags & flags > 0

    def take_mapping_column(self, column: Ints) -> Ints:
        """Return `column` of `mappings.properties` or `mappings.spans`, by function."""
        return column[self.mapping]

    def find_rows(self, name_hashes: Hashes) -> Ints:
        """Return the row of each of `name_hashes`, or -1 if it is absent."""
        return find_indexes(self.name_hash, name_hashes)

    def match_name_hashes(self, name_hashes: Iterable[int]) -> Mask:
        """Return, for each function, whether its name is in `name_hashes`."""
        return find_indexes(np.sort(np.fromiter(name_hashes, np.uint64)), self.name_hash) >= 0

    # Names and counters

    def get_names(self, hashes: Hashes) -> list[bytes | None]:
        """Return the stored or recovered name for each of `hashes`; None if it is unknown."""
        return self._context.recovered_names.complete_names(self.names, hashes)

    @cached_property
    def is_name_missing(self) -> Mask:
        """The functions whose name is in no names section."""
        return find_indexes(self.contents.unnamed_hashes, self.name_hash) >= 0

    @cached_property
    def counters(self) -> Counters | None:
        data = self.contents.data
        if data is None or data.section.unreadable_offset is not None:
            return None
        repeated = self.contents.repeated_hashes
        return Counters(
            get_name_indexes(self.record_table, self.table_row),
            self.func_hash,
            data,
            sort_unique(find_name_indexes(self.record_table, repeated))
            if len(repeated)
            else NO_INTS,
        )

    @cached_property
    def unmapped_unit_hashes(self) -> Hashes:
        """The names that have counters, of the units in which no function has a record."""
        if not self.counters or self.counters.all_have_records:
            return NO_HASHES
        chunks = self.contents.names.chunks
        # One name with a record excludes a unit, and that is usually the first name.
        first_rows = self.find_rows(np.array([chunk.hashes[0] for chunk in chunks], np.uint64))
        candidates = (
            chunk.hashes for chunk, row in zip(chunks, first_rows, strict=True) if row < 0
        )
        unmapped = [hashes for hashes in candidates if (self.find_rows(hashes) < 0).all()]
        unmapped_hashes = sort_unique(np.concatenate([NO_HASHES, *unmapped]))
        return unmapped_hashes[find_indexes(self.counters.names, unmapped_hashes) >= 0]

    @cached_property
    def is_reportable(self) -> Mask:
        """By function: it has a stored name, or a recovered name and either counters or no code."""
        is_reportable, recovered_names = ~self.is_name_missing, self._context.recovered_names
        if recovered_names.names:
            is_recovered = self.match_name_hashes(recovered_names.names)
            has_counters = mark_members(self.name_hash, recovered_names.hashes_with_counters)
            has_counters |= self.counters.row >= 0 if self.counters else False
            is_reportable |= is_recovered & (has_counters | self.is_unused)
        return is_reportable

    # Single functions, for findings

    def select_functions(self, is_selected: Mask) -> Iterator[Function]:
        """Return the functions that `is_selected` marks, in file order."""
        rows = self.get_rows_in_file_order(is_selected)
        return self.iterate_functions(rows) if len(rows) else iter(())

    def get_rows_in_file_order(self, is_selected: Mask) -> Ints:
        rows = is_selected.nonzero()[0]
        return rows[np.argsort(self.record_index[rows])] if len(rows) else rows

    def iterate_functions(self, rows: Ints) -> Iterator[Function]:
        paths, get_location = self.record_table.paths, self._context.get_location
        files = self.record_table.start_file[self.table_row[rows]]
        sites = self.iterate_sites(self.record_index[rows])
        for (row, file), site in zip(iterate_rows(rows, files), sites, strict=True):
            name_hash, name, offset, _, line, column = site
            position = None if file == NO_FILE else SourcePosition(paths[file], line, column)
            yield Function(row, FunctionId(name_hash, name), get_location(offset), position)

    def iterate_sites(self, record_indexes: Ints) -> Iterator[FunctionSite]:
        """Return the site of each of `record_indexes`, which index `contents.records`."""
        assert self.contents.tables is not None, "a binary with functions has mapping tables"
        record_table, spans = self.record_table, self.mappings.spans
        table_rows = self.contents.records[record_indexes]
        hashes = record_table.name_hash[table_rows]
        offsets = self.contents.tables.record_offsets[record_indexes].tolist()
        return zip(
            hashes.tolist(),
            self.get_names(hashes),
            offsets,
            map(itemgetter(1), self._context.locate_offsets(offsets)),
            record_table.take_mapping_column(spans.line, table_rows).tolist(),
            record_table.take_mapping_column(spans.column, table_rows).tolist(),
            strict=True,
        )

    def find_flagged_functions(self, flag: MappingFlag) -> Iterator[Function]:
        """Return the functions that have `flag`, each with the location of that flag."""
        if not self.contains_flags(flag):
            return iter(())
        return (
            self._locate_flag(function, flag)
            for function in self.select_functions(self.has_flags(flag))
        )

    def _locate_flag(self, function: Function, flag: MappingFlag) -> Function:
        flag_location = self.mappings.flag_locations.get((int(self.mapping[function.row]), flag))
        if flag_location is None:
            return function
        position = function.position
        location = function.location
        header_size = self._context.header_size
        # An undecodable region may have any line, so the function's position is used.
        if not flag & UNDECODABLE and 0 < flag_location.line < HUGE_SPAN:
            path = self.record_table.files.resolve_path(
                int(self.unit[function.row]), flag_location.filename_index
            )
            position = (
                position
                if path is None
                else SourcePosition(path, flag_location.line, flag_location.column)
            )
        if flag_location.offset and header_size and location.offset is not None:
            location = self._context.get_location(
                location.offset + header_size + flag_location.offset
            )
        return Function(function.row, function.id, location, position, flag_location.detail)

    def get_start_path(self, row: int) -> str | None:
        return self.record_table.get_start_path(self.table_row[row])

    def decode_mapping(self, row: int) -> DecodedMapping:
        return self.record_table.decode_mapping(self.table_row[row])

    def resolve_paths(self, row: int, filename_indexes: list[int]) -> list[str | None]:
        return [
            self.record_table.files.resolve_path(int(self.unit[row]), index)
            for index in filename_indexes
        ]

    def find_max_counter_id(self, row: int) -> int:
        return self.record_table.find_max_counter_id(self.table_row[row])

    def mark_counter_overruns(self, counter_count: Ints | int) -> Mask:
        return self.record_table.mark_counter_overruns(self.table_row, counter_count)
