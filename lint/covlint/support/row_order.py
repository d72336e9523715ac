"""Sort and group the rows of a table that is stored as integer columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covlint.support.arrays import (
    SMALL_ARRAY_SIZE,
    Hashes,
    Ints,
    Mask,
    make_mask,
    mark_group_starts,
    sort_hashes,
)


def argsort_rows(*columns: NDArray[Any]) -> Ints:
    """Return the stable order of the rows of the integer `columns`, by the first column first.

    This is a radix sort whose digits are as wide as a key allows, and several times as fast as
    `np.lexsort`. Each pass sorts these keys:

    | bits of one or more columns | index in the previous order |
    """
    if (row_count := len(columns[0])) < SMALL_ARRAY_SIZE:
        return np.lexsort(columns[::-1])
    index_bits, indexes = row_count.bit_length(), np.arange(row_count, dtype=np.uint64)
    order = None
    for keys in _pack_digits(columns, index_bits):
        sorted_keys = keys if order is None else keys.take(order)
        sorted_keys |= indexes
        sorted_keys.sort()
        sorted_keys &= np.uint64((1 << index_bits) - 1)
        permutation = sorted_keys.view(np.int64)
        order = permutation if order is None else order.take(permutation)
    assert order is not None
    return order


def _pack_digits(columns: tuple[NDArray[Any], ...], index_bits: int) -> Iterator[Hashes]:
    """Yield the bits of `columns`, least significant first, above `index_bits` zero bits."""
    keys, used_bits = np.zeros(len(columns[0]), np.uint64), index_bits
    for column in reversed(columns):
        smallest = int(column.min())
        remaining_bits = (int(column.max()) - smallest).bit_length()
        values = column.astype(np.uint64)
        values -= np.uint64(smallest % (1 << 64))
        while remaining_bits:
            if used_bits == 64:
                yield keys
                keys, used_bits = np.zeros_like(keys), index_bits
            bit_count = min(remaining_bits, 64 - used_bits)
            keys |= values << np.uint64(used_bits)
            used_bits += bit_count
            if remaining_bits := remaining_bits - bit_count:
                values >>= np.uint64(bit_count)
    yield keys


def mark_row_starts(*columns: NDArray[Any]) -> Mask:
    """Return a mask of the rows of `columns` that differ from their predecessor, and the first."""
    is_start = mark_group_starts(columns[0])
    for column in columns[1:]:
        is_start |= mark_group_starts(column)
    return is_start


def mark_varying_groups(group_keys: Hashes, values: Hashes) -> Mask:
    """Return, for each entry, whether the entries with its group key have different `values`."""
    sorted_keys, order = sort_hashes(group_keys)
    is_first = mark_group_starts(sorted_keys)
    groups = is_first.cumsum() - 1
    is_varying = make_mask(groups[mark_group_starts(values.take(order)) & ~is_first], len(order))
    return make_mask(order[is_varying.take(groups)], len(order))
