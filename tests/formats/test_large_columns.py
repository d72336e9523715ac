"""The operations for large builds return the same results as their plain equivalents."""

import os

import numpy as np
import pytest

from covlint.formats.names import EncodedNames, hash_names
from covlint.model.records.names import NameTable
from covlint.source.syntax import SourceCode
from covlint.support import arrays
from covlint.support.background import prefetch_in_thread, start_in_forks
from covlint.support.errors import LimitError
from covlint.support.row_order import argsort_rows
from covlint.support.workers import CAN_FORK

RNG = np.random.default_rng(1)
ROW_COUNT = 5000
HASHES = RNG.integers(0, 1 << 64, ROW_COUNT, np.uint64)
COLUMNS = {
    "constant": np.zeros(ROW_COUNT, np.uint8),
    "mask": RNG.random(ROW_COUNT) < 0.5,
    "negative": RNG.integers(-3, 3, ROW_COUNT, np.int32),
    "hashes": RNG.choice(HASHES[:9], ROW_COUNT),
    "extremes": RNG.choice(np.array([-(1 << 63), -1, 0, (1 << 63) - 1]), ROW_COUNT),
}
needs_fork = pytest.mark.skipif(not CAN_FORK, reason="forking is safe only on Linux")


@pytest.mark.parametrize("first_name", COLUMNS)
def test_row_order_equals_that_of_lexsort(first_name):
    for columns in ([COLUMNS[first_name]], [COLUMNS[first_name], *COLUMNS.values()]):
        assert argsort_rows(*columns).tolist() == np.lexsort(columns[::-1]).tolist()


@pytest.mark.parametrize("is_sorted", [False, True])
def test_many_queries_find_the_first_equal_value(monkeypatch, is_sorted):
    values = np.sort(RNG.choice(HASHES[:2000], ROW_COUNT))
    queries = np.sort(HASHES) if is_sorted else np.tile(HASHES, 10)
    expected = arrays.find_indexes(values, queries)
    monkeypatch.setattr(arrays, "LARGE_ARRAY_SIZE", 1000)
    monkeypatch.setattr(arrays, "QUERY_BATCH_SIZE", 99)

    assert arrays.find_indexes(values, queries).tolist() == expected.tolist()


def test_repeated_lookups_return_the_names_of_all_chunks():
    chunks = [EncodedNames.from_names(names, 0) for names in ([b"a", b"", b"bc"], [b"main"])]
    table = NameTable(EncodedNames.concatenate_parts(chunks))
    hashes = hash_names([b"main", b"absent", b"bc", b"", b"a", b"main"])

    for _ in range(4):
        assert table.lookup_names(hashes) == [b"main", None, b"bc", b"", b"a", b"main"]


def test_try_statements_are_found_in_a_function_after_unbalanced_brackets():
    code = SourceCode(b") } (\nvoid f() {\n  try { g(); } catch (...) { }\n}\ntry {} catch (E) {}")

    [statement] = code.find_try_statements((2, 10), last_line=4)

    assert (statement.block, statement.handlers, statement.end) == ((3, 7), [(3, 28)], (3, 31))
    assert len(code.find_try_statements((1, 1), last_line=5)) == 2


@needs_fork
def test_forked_call_returns_the_result_of_a_closure():
    with start_in_forks(lambda index: (os.getpid(), int(HASHES[index])), [1], jobs=2) as results:
        [(process_id, value)] = results

    assert process_id != os.getpid()
    assert value == HASHES[0]


@needs_fork
def test_forked_call_raises_the_original_exception():
    def exceed_limit(_):
        raise LimitError("too many lines")

    with (
        start_in_forks(exceed_limit, [1], jobs=2) as results,
        pytest.raises(LimitError, match="too many lines"),
    ):
        next(results)


def test_prefetch_finishes_with_its_block_and_ignores_an_exception():
    cache = []
    with prefetch_in_thread(lambda: cache.append(1) or cache[5]):
        pass

    assert cache == [1]
