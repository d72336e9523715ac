"""The optimized array operations return the same results as the NumPy calls that they replace."""

import numpy as np
import pytest

from covlint.support import arrays

RNG = np.random.default_rng(1)
LARGE_ARRAY_SIZE = 100_000
HASHES = RNG.integers(0, 1 << 64, LARGE_ARRAY_SIZE, np.uint64)
COLUMNS = {
    "empty": HASHES[:0],
    "short": RNG.choice(HASHES[:20], 50),
    "distinct": HASHES,
    "repeated": RNG.choice(HASHES[:999], LARGE_ARRAY_SIZE),
    "small numbers": HASHES % np.uint64(5000),
    "differing only in the lowest bits": RNG.choice(HASHES[:99], LARGE_ARRAY_SIZE)
    ^ HASHES % np.uint64(8),
    "largest": ~(HASHES % np.uint64(3)),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_sorting_hashes_is_stable(name):
    sorted_keys, order = arrays.sort_hashes(COLUMNS[name])

    assert np.array_equal(order, np.argsort(COLUMNS[name], kind="stable"))
    assert np.array_equal(sorted_keys, np.sort(COLUMNS[name]))


@pytest.mark.parametrize("name", COLUMNS)
def test_first_occurrences_match_numpy_unique(name):
    _, first_indexes, inverse = np.unique(COLUMNS[name], return_index=True, return_inverse=True)

    assert np.array_equal(arrays.find_first_occurrences(COLUMNS[name]), first_indexes[inverse])


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("reorder", [np.sort, RNG.permutation], ids=["sorted", "shuffled"])
@pytest.mark.parametrize("dtype", [np.uint64, np.int64])
def test_index_lookups_match_numpy_searchsorted(name, reorder, dtype):
    column = COLUMNS[name].astype(dtype)
    sorted_keys, queries = (
        np.sort(column[::2]),
        reorder(np.append(column, HASHES[:9].astype(dtype))),
    )
    first_indexes, stop_indexes = (
        sorted_keys.searchsorted(queries),
        sorted_keys.searchsorted(queries, "right"),
    )

    assert np.array_equal(
        arrays.find_indexes(sorted_keys, queries),
        np.where(stop_indexes > first_indexes, first_indexes, -1),
    )
    assert np.array_equal(
        arrays.find_equal_ranges(sorted_keys, queries),
        (first_indexes, stop_indexes - first_indexes),
    )


def test_empty_group_reduces_to_zero():
    offsets = arrays.compute_offsets(np.array([0, 2, 0, 1, 0]))

    assert arrays.reduce_groups(np.maximum, np.array([3, 9, 4]), offsets).tolist() == [
        0,
        9,
        0,
        4,
        0,
    ]


@pytest.mark.parametrize("name", ["empty", "short", "repeated"])
def test_set_operations_match_numpy(name):
    first, second = COLUMNS[name][:2000], np.append(COLUMNS[name][::7][:30], HASHES[:5])

    assert np.array_equal(arrays.mark_members(first, second), np.isin(first, second))
    assert np.array_equal(arrays.mark_members(second, first), np.isin(second, first))
    assert np.array_equal(arrays.intersect_values(first, second), np.intersect1d(first, second))
    assert np.array_equal(arrays.unite_values(first, second), np.union1d(first, second))


@pytest.mark.parametrize("size", [0, 1, 7, 8, 9, LARGE_ARRAY_SIZE + 3])
@pytest.mark.parametrize("density", [0, 0.03, 1])
def test_sparse_indexes_match_numpy_flatnonzero(size, density):
    mask = np.random.default_rng(size).random(size) < density

    assert arrays.find_sparse_indexes(mask).tolist() == np.flatnonzero(mask).tolist()
