"""The join between a binary's functions and its data records."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from covlint.model.records.contents import DataRecords
from covlint.support.arrays import (
    Hashes,
    Ints,
    Mask,
    argsort_stable,
    find_equal_ranges,
    find_indexes,
    iterate_rows,
    mark_missing,
    take_or_default,
)

UNLIMITED = np.iinfo(np.int32).max


class Definition(NamedTuple):
    func_hash: int
    counter_address: int


def _find_any_indexes(values: Ints, sorted_queries: Ints) -> Ints:
    """Return an index of each of `sorted_queries` in the nonnegative `values`, or -1.

    The lookup table is not initialized, which would take the time of all binaries for each. So
    every entry that is read from it is verified.
    """
    if not len(values) or not len(sorted_queries):
        return np.full(len(sorted_queries), -1)
    index_by_value = np.empty(sorted_queries[-1] + 2, np.int32)
    index_by_value.put(values, np.arange(len(values), dtype=np.int32), mode="clip")
    indexes = index_by_value.take(sorted_queries).clip(0, len(values) - 1, dtype=np.intp)
    return mark_missing(indexes, values.take(indexes) != sorted_queries)


class Counters:
    def __init__(
        self, name_indexes: Ints, func_hash: Hashes, data: DataRecords, repeated: Ints
    ) -> None:
        """Join the functions to `data`.

        `name_indexes` (by function) and `repeated` (the names with several data records) are sorted
        results of `get_name_indexes`.
        """
        self._name_indexes, self._data = name_indexes, data
        self._data_names = data.name_indexes.take(data.rows)
        data_indexes = _find_any_indexes(self._data_names, name_indexes)
        self.has_name: Mask = data_indexes >= 0
        # By function, the data table row with its name and structural hash, or -1.
        self.row: Ints = data_indexes
        if len(data.rows):
            rows = data.rows.take(data_indexes)
            self.row = mark_missing(
                rows, ~self.has_name | (data.table.func_hash.take(rows) != func_hash)
            )
        self._duplicate_indexes = self._find_data_indexes(repeated) if len(repeated) else {}
        for function, indexes in self._duplicate_indexes.items():
            rows = data.rows[indexes]
            matching_rows = rows[data.table.func_hash[rows] == func_hash[function]]
            self.row[function] = matching_rows[0] if len(matching_rows) else -1

    @cached_property
    def names(self) -> Hashes:
        """The sorted name hashes of the data records."""
        return np.sort(self._data.name_hash)

    def _find_data_indexes(self, names: Ints) -> dict[int, Ints]:
        """Return, by function, the indexes of the data records with one of `names`."""
        order = argsort_stable(self._data_names)
        spans = find_equal_ranges(self._data_names[order], names)
        return {
            function: order[start : start + size]
            for function, start, size in iterate_rows(
                find_indexes(self._name_indexes, names), *spans
            )
            if function >= 0
        }

    @cached_property
    def duplicate_definitions(self) -> dict[int, list[Definition]]:
        """For each function whose name has several data records, those records in link order."""
        table, rows, section = self._data.table, self._data.rows, self._data.section
        return {
            function: list(
                map(
                    Definition._make,
                    iterate_rows(
                        table.func_hash[rows[indexes]], section.counter_addresses[indexes]
                    ),
                )
            )
            for function, indexes in self._duplicate_indexes.items()
        }

    @cached_property
    def multi_hash_rows(self) -> set[int]:
        """The functions whose data records have more than one structural hash."""
        hashes = {
            row: {definition.func_hash for definition in definitions}
            for row, definitions in self.duplicate_definitions.items()
        }
        return {row for row, func_hashes in hashes.items() if len(func_hashes) > 1}

    @property
    def has_duplicates(self) -> bool:
        return bool(self._duplicate_indexes)

    @property
    def counter_count(self) -> Ints:
        """By function, the number of counters; `UNLIMITED` without a data record."""
        return take_or_default(self._data.table.num_counters, self.row, UNLIMITED)

    @property
    def bitmap_bytes(self) -> Ints:
        """By function, the size of the MC/DC bitmap; `UNLIMITED` without a data record."""
        return take_or_default(self._data.table.bitmap_bytes, self.row, UNLIMITED)

    @property
    def all_have_records(self) -> bool:
        """Whether every name with counters has a coverage record too."""
        return int(np.count_nonzero(self.has_name)) == len(self._data.rows)
