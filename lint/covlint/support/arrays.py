"""Column operations that NumPy lacks, or does more slowly.

A "group" is a range of consecutive elements. Groups are stored one after another, and described by
their `sizes` or by the offsets that `compute_offsets` returns.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.signedinteger[Any]]
Hashes = NDArray[np.uint64]
Mask = NDArray[np.bool_]


NO_INTS: Ints = np.empty(0, np.int64)
NO_HASHES: Hashes = np.empty(0, np.uint64)
# 2^64 divided by the golden ratio: an odd number whose multiples spread evenly.
GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)
# Below this length, the number of NumPy calls matters more than their work.
SMALL_ARRAY_SIZE = 1 << 10
# From this length, a column of hashes does not fit in the CPU cache.
LARGE_ARRAY_SIZE = 1 << 18
QUERY_BATCH_SIZE = 1 << 12


def concatenate_arrays(parts: list[NDArray[Any]]) -> NDArray[Any]:
    """Return the concatenation of `parts`. A single part is returned without a copy."""
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def compute_offsets(sizes: Ints) -> Ints:
    """Return the start offset of each group, followed by the total size: [2, 1] -> [0, 2, 3]."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def get_group_indexes(sizes: Ints) -> Ints:
    """Return the group index of each element: `sizes` [2, 1] -> [0, 0, 1]."""
    return np.repeat(np.arange(len(sizes)), sizes)


def expand_ranges(starts: Ints, sizes: Ints, step: int = 1) -> Ints:
    """Return the concatenation of `range(start, start + size * step, step)` for all ranges."""
    offsets = compute_offsets(sizes) * step
    values: Ints = np.repeat(starts - offsets[:-1], sizes)
    values += np.arange(0, offsets[-1], step)
    return values


def mark_group_starts(values: NDArray[Any]) -> Mask:
    """Return a mask of the elements that differ from their predecessor. The first is True."""
    is_start = np.empty(len(values), np.bool_)
    is_start[:1] = True
    np.not_equal(values[1:], values[:-1], out=is_start[1:])
    return is_start


def sort_unique(values: NDArray[Any]) -> NDArray[Any]:
    """Return the distinct `values`, sorted. `np.unique` hashes, which is over 20 times slower."""
    sorted_values = np.sort(values)
    return sorted_values.compress(mark_group_starts(sorted_values))


def mark_members(values: NDArray[Any], members: NDArray[Any]) -> Mask:
    """Return `np.isin(values, members)`. That calls `np.unique`: see `sort_unique`."""
    return find_indexes(np.sort(members), values) >= 0


def intersect_values(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """Return the distinct values that both arrays have, sorted. See `sort_unique`."""
    values = sort_unique(first)
    return values.compress(mark_members(values, second))


def unite_values(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """Return the distinct values of both arrays, sorted. See `sort_unique`."""
    return sort_unique(np.concatenate((first, second)))


def iterate_rows(*columns: NDArray[Any]) -> Iterator[tuple[Any, ...]]:
    """Return the rows of `columns` as Python numbers, which are faster than NumPy scalars."""
    return zip(*(column.tolist() for column in columns), strict=True)


def mark_missing(rows: Ints, is_missing: Mask) -> Ints:
    """Set `rows` to -1 in place where `is_missing`, and return it.

    Assignment through a mask is seven times slower.
    """
    rows |= -is_missing.view(np.int8)
    return rows


def find_sparse_indexes(mask: Mask) -> Ints:
    """Return `np.flatnonzero(mask)`, twice as fast if a few percent of a large `mask` are True.

    NumPy mispredicts a branch at each of those. This first drops the 8-byte words without any,
    and NumPy scans a dense mask without branches.
    """
    words = np.append(mask, np.zeros(-len(mask) % 8, bool)) if len(mask) % 8 else mask
    word_indexes = (words.view(np.uint64) != 0).nonzero()[0]
    byte_indexes = words.view(np.uint64).take(word_indexes).view(bool).nonzero()[0]
    indexes: Ints = word_indexes.take(byte_indexes >> 3)
    indexes <<= 3
    byte_indexes &= 7
    indexes |= byte_indexes
    return indexes


def find_indexes(sorted_values: NDArray[Any], queries: NDArray[Any]) -> Ints:
    """Return the first index of each of `queries` in `sorted_values`, or -1 if it is absent."""
    if not len(sorted_values):
        return np.full(len(queries), -1)
    if min(len(sorted_values), np.size(queries)) >= LARGE_ARRAY_SIZE:
        return _find_many_indexes(sorted_values, queries)
    indexes = np.asarray(sorted_values.searchsorted(queries))
    return mark_missing(indexes, sorted_values.take(indexes, mode="clip") != queries)


def _find_many_indexes(sorted_values: NDArray[Any], queries: NDArray[Any]) -> Ints:
    """Return `find_indexes`, by searching for similar queries in a slice that fits the cache."""
    indexes = np.empty(len(queries), np.int64)
    if queries.dtype == np.uint64 and _is_scattered(queries):
        sorted_queries, order = sort_hashes(queries)
        indexes[order] = _find_many_indexes(sorted_values, sorted_queries)
        return indexes
    for first in range(0, len(queries), QUERY_BATCH_SIZE):
        batch = queries[first : first + QUERY_BATCH_SIZE]
        start, last = sorted_values.searchsorted(np.array([batch.min(), batch.max()])).tolist()
        batch_indexes = find_indexes(sorted_values[start : last + 1], batch)
        indexes[first : first + len(batch)] = mark_missing(batch_indexes + start, batch_indexes < 0)
    return indexes


def _is_scattered(values: NDArray[Any]) -> bool:
    """Return whether the large array `values` is far from sorted, judging by a sample."""
    sample = values[::SMALL_ARRAY_SIZE]
    return 4 * int(np.count_nonzero(sample[1:] < sample[:-1])) > len(sample)


def find_equal_ranges(sorted_values: NDArray[Any], queries: NDArray[Any]) -> tuple[Ints, Ints]:
    """Return the first index and the number of occurrences of each query in `sorted_values`."""
    starts = np.asarray(sorted_values.searchsorted(queries))
    return starts, sorted_values.searchsorted(queries, "right") - starts


def argsort_stable(values: NDArray[np.integer[Any]]) -> Ints:
    """Return a stable `argsort` of 32-bit `values`. Sorting (value, index) keys is much faster."""
    keys = values.astype(np.int64) << 32
    keys |= np.arange(len(keys))
    keys.sort()
    keys &= 0xFFFFFFFF
    return keys


def sort_hashes(hashes: Hashes) -> tuple[Hashes, Ints]:
    """Return `hashes` in stable sorted order, and the original index of each.

    In a large array the index replaces the lowest bits, as in `argsort_stable`. Hashes that differ
    only in those bits are sorted again afterwards.
    """
    if len(hashes) < SMALL_ARRAY_SIZE:
        order = hashes.argsort(kind="stable")
        return hashes.take(order), order
    index_mask = np.uint64((1 << len(hashes).bit_length()) - 1)
    keys = hashes & ~index_mask
    keys |= np.arange(len(keys), dtype=np.uint64)
    keys.sort()
    keys &= index_mask
    order = keys.view(np.int64)
    sorted_hashes = hashes.take(order)
    high_bits = sort_unique(sorted_hashes[1:][sorted_hashes[1:] < sorted_hashes[:-1]] & ~index_mask)
    start, stop = (
        sorted_hashes.searchsorted(high_bits),
        sorted_hashes.searchsorted(high_bits | index_mask, "right"),
    )
    tied_indexes = expand_ranges(start, stop - start)
    corrected_indexes = tied_indexes[sorted_hashes[tied_indexes].argsort(kind="stable")]
    sorted_hashes[tied_indexes], order[tied_indexes] = (
        sorted_hashes[corrected_indexes],
        order[corrected_indexes],
    )
    return sorted_hashes, order


def take_or_default(column: Ints, rows: Ints, default: int) -> Ints:
    """Return `column[rows]`, with `default` where a row is -1."""
    if not len(column):
        return np.full(len(rows), default)
    values = column.take(rows)
    values[(rows < 0).nonzero()] = default
    return values


def make_pair_keys(name_hash: Hashes, func_hash: Hashes) -> Hashes:
    """Return a key for each (`name_hash`, `func_hash`). Names are MD5 hashes, so none collide.

    `func_hash` adds 48 bits. So the keys are nearly in name order, and joins stay in the cache.
    """
    keys = func_hash * GOLDEN_RATIO
    keys >>= np.uint64(16)
    keys += name_hash
    return keys


def gather_fields(data: Any, offsets: Ints | slice, dtype: str) -> NDArray[Any]:
    """Return the unaligned `dtype` field at each of `offsets` in `data`, in native byte order."""
    field = np.dtype(dtype)
    field_by_offset = np.ndarray(max(len(data) - field.itemsize + 1, 0), field, data, strides=(1,))
    return np.asarray(field_by_offset[offsets], field.newbyteorder("="))


def mix_hashes(values: Hashes) -> Hashes:
    """Return `values` with their bits mixed, so that sums of different values rarely collide."""
    mixed = values >> np.uint64(32)
    mixed ^= values
    mixed *= GOLDEN_RATIO
    mixed ^= mixed >> np.uint64(29)
    return mixed


def make_row_keys(first_column: NDArray[Any], *remaining_columns: NDArray[Any]) -> Hashes:
    """Return a hash of each row of the columns."""
    keys = first_column.astype(np.uint64)
    for column in remaining_columns:
        keys = mix_hashes(keys + GOLDEN_RATIO)
        keys += column.astype(np.uint64, copy=False)
    return keys


def get_indexes_within_groups(sizes: Ints) -> Ints:
    """Return the index of each element within its group: `sizes` [2, 1] -> [0, 1, 0]."""
    return expand_ranges(np.zeros(len(sizes), np.int64), sizes)


def reduce_groups(operation: np.ufunc, values: NDArray[Any], starts: Ints) -> NDArray[Any]:
    """Return the reduction of each group of `values` by `operation`, or 0 for an empty group.

    `starts` is a result of `compute_offsets`.
    """
    is_nonempty = starts[:-1] < starts[1:]
    results = np.zeros(len(is_nonempty), values.dtype)
    results[is_nonempty] = operation.reduceat(values, starts[:-1][is_nonempty])
    return results


def sum_groups(values: NDArray[Any], sizes: Ints) -> NDArray[Any]:
    """Return the sum of each group of `values`."""
    return reduce_groups(np.add, values, compute_offsets(sizes))


def make_group_keys(values: NDArray[Any], sizes: Ints) -> Hashes:
    """Return a hash of each group of `values`, which depends on the order of its elements."""
    element_keys = (get_indexes_within_groups(sizes) + 1).view(np.uint64)
    element_keys *= GOLDEN_RATIO
    element_keys += values.astype(np.uint64, copy=False)
    return sum_groups(mix_hashes(mix_hashes(element_keys)), sizes)


def make_mask(rows: NDArray[np.integer[Any]], size: int) -> Mask:
    """Return a mask of length `size` that is True at the indexes `rows`."""
    mask = np.zeros(size, np.bool_)
    mask[rows] = True
    return mask


def find_first_occurrences(keys: NDArray[np.integer[Any]]) -> Ints:
    """Return, for each of `keys`, the index of the first equal key."""
    sorted_keys, order = sort_hashes(keys.astype(np.uint64, copy=False))
    starts = np.flatnonzero(mark_group_starts(sorted_keys))
    first_indexes = np.empty(len(keys), np.int64)
    first_indexes[order] = order.take(starts).repeat(np.diff(starts, append=len(keys)))
    return first_indexes


def select_keys_in_ranges(keys: Ints, first: Ints, last: Ints) -> Ints:
    """Return the sorted `keys` that are in any inclusive range `first[i]` to `last[i]`."""
    if not len(keys):
        return keys
    order = np.argsort(first)
    start, stop = keys.searchsorted(first[order]), keys.searchsorted(last[order], "right")
    # Trim the overlap with earlier ranges, so that no key is selected twice.
    start[1:] = np.maximum(start[1:], np.maximum.accumulate(stop)[:-1])
    return keys[expand_ranges(start, np.maximum(stop - start, 0))]


def narrow_dtype(column: Ints) -> Ints:
    """Return `column` as int32 if it is large and its values fit; otherwise unchanged."""
    if len(column) < SMALL_ARRAY_SIZE:
        return column
    fits = max(-int(column.min(initial=0)), int(column.max(initial=0))) < 1 << 31
    return column.astype(np.int32) if fits else column
