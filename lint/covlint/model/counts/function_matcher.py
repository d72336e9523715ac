"""Match data records to functions by their key: the name and the structural hash."""

from dataclasses import dataclass

import numpy as np

from covlint.formats.data import DataTable
from covlint.formats.profile.sparse_counts import SparseColumn
from covlint.model.records.record_table import RecordTable
from covlint.support.arrays import (
    NO_INTS,
    Ints,
    argsort_stable,
    expand_ranges,
    find_equal_ranges,
    find_indexes,
    make_pair_keys,
    mark_group_starts,
    sort_hashes,
    sort_unique,
)


@dataclass(frozen=True, kw_only=True)
class KeyIndexes:
    """Consecutive indexes for the distinct keys of the functions."""

    key_count: int
    by_function: Ints  # `key_count` for a placeholder
    by_data_row: Ints  # -1 if no function has its key


def index_keys(record_table: RecordTable, functions: Ints, data_table: DataTable) -> KeyIndexes:
    """Return the key indexes of `functions`, rows of `record_table`, and of `data_table`."""
    real_indexes = (~record_table.is_unused.take(functions)).nonzero()[0]
    rows = functions.take(real_indexes)
    keys, order = sort_hashes(
        make_pair_keys(record_table.name_hash.take(rows), record_table.func_hash.take(rows))
    )
    is_first = mark_group_starts(keys)
    keys = keys.compress(is_first)
    by_function = np.full(len(functions), len(keys), np.int32)
    by_function[real_indexes.take(order)] = is_first.cumsum(dtype=np.int32) - 1
    data_keys = make_pair_keys(data_table.name_hash, data_table.func_hash)
    return KeyIndexes(
        key_count=len(keys),
        by_function=by_function,
        by_data_row=find_indexes(keys, data_keys).astype(np.int32),
    )


class FunctionMatcher:
    """Matches counts to the functions of one program after another.

    Its time does not depend on the other programs, thousands of which may have a `main` with one
    key.
    """

    def __init__(self, key_indexes: KeyIndexes) -> None:
        self._key_indexes = key_indexes
        # By key, one selected function or -1. The extra element is read for index -1.
        self._function_by_key = np.full(key_indexes.key_count + 1, -1)
        self._selected_keys = NO_INTS
        # The selected functions that are not in `_function_by_key`, sorted by key.
        self._other_functions = self._other_keys = NO_INTS

    def select_functions(self, functions: Ints) -> None:
        """Match only `functions` from now on. They may repeat, and must not be placeholders."""
        by_function = self._key_indexes.by_function
        self._function_by_key[self._selected_keys] = -1
        self._selected_keys = keys = by_function.take(functions).astype(np.intp)
        self._function_by_key[keys] = functions
        others = functions[self._function_by_key.take(keys) != functions]
        if len(others):
            others = sort_unique(others)
            others = others[argsort_stable(by_function[others])]
        self._other_functions, self._other_keys = others, by_function.take(others)

    def match_column(self, column: SparseColumn, rows: Ints) -> tuple[SparseColumn, Ints]:
        """Return `column`, whose records are the data `rows`, indexed by selected function.

        Also return the functions that received an entry which another function received too.
        """
        keys = self._key_indexes.by_data_row.take(rows.take(column.record_index))
        functions, ambiguous = self._function_by_key.take(keys), NO_INTS
        entries = (functions >= 0).nonzero()[0]
        if len(self._other_keys):
            first, sizes = find_equal_ranges(self._other_keys, keys)
            others = self._other_functions[expand_ranges(first, sizes)]
            ambiguous = np.concatenate((functions[sizes > 0], others))
            functions = np.concatenate((functions[entries], others))
            entries = np.concatenate((entries, np.arange(len(keys)).repeat(sizes)))
        elif len(entries) < len(functions):
            functions = functions.take(entries)
        else:
            return column._replace(record_index=functions), ambiguous
        counter_index, value = column.counter_index.take(entries), column.value.take(entries)
        return SparseColumn(functions, counter_index, value), ambiguous
