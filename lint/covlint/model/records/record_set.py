"""The distinct records of a list of binaries."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import batched, groupby
from typing import NamedTuple

import numpy as np

from covlint.model.inputs.binary import Binary
from covlint.model.records.functions import Function, Functions
from covlint.model.records.record_table import RecordTable
from covlint.support.arrays import NO_INTS, Ints, argsort_stable, mark_group_starts, sort_unique

BINARY_BATCH_SIZE = 64  # limits memory use
CACHED_BINARY_COUNT = 4
NO_BINARY = np.iinfo(np.int32).max


class RecordSet:
    def __init__(
        self,
        record_table: RecordTable,
        binaries: list[Binary],
        row_overrides: Mapping[Binary, Ints] | None = None,
    ) -> None:
        """`row_overrides` replaces, by binary, the rows that llvm-cov would load."""
        self.record_table = record_table
        self.binaries = binaries
        self._row_overrides = row_overrides or {}
        # A `BinaryRecord` must not retain its functions: there may be one for each program.
        self.get_functions = lru_cache(CACHED_BINARY_COUNT)(Binary.get_functions)

    def get_binary_rows(self, binary: Binary) -> Ints:
        return self._row_overrides.get(binary, binary.contents.selected_rows)

    def collect_rows(self, binaries: list[Binary]) -> Ints:
        """Return the rows that any of `binaries` has."""
        if len(binaries) == 1:
            return self.get_binary_rows(binaries[0])
        rows = NO_INTS
        for batch in batched(map(self.get_binary_rows, binaries), BINARY_BATCH_SIZE, strict=False):
            rows = sort_unique(np.concatenate((rows, *batch)))
        return rows

    @cached_property
    def binary_index(self) -> Ints:
        """For each record table row, the index of the first binary that has it, or NO_BINARY."""
        binary_index = np.full(len(self.record_table), NO_BINARY, np.int32)
        for index, binary in reversed(list(enumerate(self.binaries))):
            binary_index[self.get_binary_rows(binary)] = index
        return binary_index

    @cached_property
    def rows(self) -> Ints:
        """The record table rows in this set; sorted, and therefore in name hash order."""
        return np.flatnonzero(self.binary_index != NO_BINARY)

    @property
    def name_count(self) -> int:
        return int(np.count_nonzero(mark_group_starts(self.record_table.name_hash[self.rows])))

    def get_binary(self, row: int) -> Binary:
        return self.binaries[int(self.binary_index[row])]

    def find_row_by_name(self, name_hash: int) -> int | None:
        """Return the row with `name_hash` that llvm-cov reads first, or None if there is none."""
        query, names = np.uint64(name_hash), self.record_table.name_hash
        rows = range(names.searchsorted(query), names.searchsorted(query, "right"))
        row = min(rows, key=self.binary_index.__getitem__, default=None)
        return None if row is None or self.binary_index[row] == NO_BINARY else row

    def get_names(self, rows: Ints) -> list[bytes | None]:
        """Return the name of each of `rows`, from the first binary that has it; None if unknown."""
        name_hashes = self.record_table.name_hash[rows]
        indexes_by_binary = defaultdict(list)
        for index, name_hash in enumerate(name_hashes.tolist()):
            if (first_row := self.find_row_by_name(name_hash)) is not None:
                indexes_by_binary[self.get_binary(first_row)].append(index)
        names: dict[int, bytes | None] = {}
        for binary, indexes in indexes_by_binary.items():
            names.update(zip(indexes, binary.get_names(name_hashes[indexes]), strict=True))
        return list(map(names.get, range(len(rows))))

    def get_name(self, row: int) -> bytes | None:
        return self.get_names(np.array([row]))[0]

    def iterate_binary_records(self, rows: Ints) -> Iterator[BinaryRecord]:
        """Yield the records of `rows`, ordered by binary and then by position in the file."""
        rows = rows[argsort_stable(self.binary_index[rows])]
        for binary, group in groupby(rows.tolist(), self.get_binary):
            functions = self.get_functions(binary)
            function_rows = functions.table_row.searchsorted(list(group))
            for function in functions.iterate_functions(
                function_rows[np.argsort(functions.record_index[function_rows])]
            ):
                yield BinaryRecord(
                    row=int(functions.table_row[function.row]),
                    binary=binary,
                    function=function,
                    record_set=self,
                )


class BinaryRecord(NamedTuple):
    """A record, with the first binary that contains it."""

    row: int  # in the record table
    binary: Binary
    function: Function
    record_set: RecordSet

    @property
    def functions(self) -> Functions:
        return self.record_set.get_functions(self.binary)
