"""The choice between a placeholder and a real record of the same function."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from covlint.support.arrays import (
    Hashes,
    Ints,
    Mask,
    find_first_occurrences,
    find_indexes,
    make_row_keys,
    mark_group_starts,
)


def select_preferred_records(name_hash: Hashes, is_placeholder: Mask) -> Ints:
    """Return, for each name in hash order, the index of its first real record, else of its first.

    This is the choice within one object. For llvm-cov's choice, pass `RecordTable.is_dummy`.
    """
    name_indexes = np.unique(name_hash, return_inverse=True)[1]
    return select_by_precedence(2 * name_indexes + is_placeholder)


def select_by_precedence(precedence: NDArray[np.integer[Any]]) -> Ints:
    """Return `select_preferred_records` for a column of `2 * name index + is_placeholder`.

    `sort` is several times as fast as `argsort`, so everything is packed into one key:

    | name index | 1 for a placeholder | index in `precedence` |
    """
    index_bits = len(precedence).bit_length()
    keys = precedence.astype(np.int64)
    keys <<= index_bits
    keys |= np.arange(len(keys))
    keys.sort()
    keys = keys.compress(mark_group_starts(keys >> index_bits + 1))
    keys &= (1 << index_bits) - 1
    return keys


def find_preferred_indexes(name_hash: Hashes, is_placeholder: Mask) -> Ints:
    """Return, for each record, the index that `select_preferred_records` selects for its name."""
    preferred = select_preferred_records(name_hash, is_placeholder)
    return np.asarray(preferred[find_indexes(name_hash[preferred], name_hash)])


def mark_redundant_placeholders(
    name_hash: Hashes, start_file: Ints, is_placeholder: Mask, *, keep_duplicates: bool
) -> Mask:
    """Return a mask of the placeholders for which a real record has the same name and file.

    This is the choice across objects, where one name may denote different functions. Unless
    `keep_duplicates` is set, a placeholder that repeats an earlier name and file is marked too.
    """
    keys = make_row_keys(name_hash, start_file)
    is_redundant = find_indexes(np.sort(keys[~is_placeholder]), keys) >= 0
    if not keep_duplicates:
        is_redundant |= find_first_occurrences(keys) != np.arange(len(keys))
    return is_placeholder & is_redundant
