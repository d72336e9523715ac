"""The contents of one binary, as rows of the tables that all binaries share."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from covlint.formats.data import DataSection, DataTable
from covlint.formats.mapping.coverage_sections import MappingTables
from covlint.formats.names import EncodedNames
from covlint.model.records.placeholders import select_by_precedence
from covlint.model.records.record_table import RecordTable
from covlint.support.arrays import (
    GOLDEN_RATIO,
    NO_HASHES,
    SMALL_ARRAY_SIZE,
    Hashes,
    Ints,
    compute_offsets,
    concatenate_arrays,
    find_indexes,
    get_group_indexes,
    mark_group_starts,
    sort_hashes,
    sort_unique,
)


class DataRecords(NamedTuple):
    """The data records of one binary, in the order of the file."""

    table: DataTable
    rows: Ints
    section: DataSection
    name_indexes: Ints  # by row of `table`: see `find_name_indexes`

    @property
    def name_hash(self) -> Hashes:
        return self.table.name_hash.take(self.rows)


class BinaryContents(NamedTuple):
    record_table: RecordTable
    tables: MappingTables | None
    names: EncodedNames
    data: DataRecords | None
    records: Ints  # the record table's row for each record, in the order of the file
    selected_indexes: Ints  # the indexes into `records` that llvm-cov loads, sorted by name hash
    selected_rows: Ints  # the record table's row for each of `selected_indexes`
    unnamed_hashes: Hashes  # sorted: the selected records whose name is in no names section
    repeated_hashes: Hashes  # sorted: the names with several data records


class BinaryParts(NamedTuple):
    """The first fields of `BinaryContents`, which are known before the record table is complete."""

    tables: MappingTables | None
    names: EncodedNames
    data: DataRecords | None
    records: Ints


def get_name_indexes(record_table: RecordTable, rows: Ints) -> Ints:
    """Return, for each of `rows`, the index of its name among the distinct names, from 1."""
    return np.right_shift(record_table.precedence.take(rows), 1, dtype=np.intp)


def find_name_indexes(record_table: RecordTable, name_hashes: Hashes) -> Ints:
    """Return `get_name_indexes` for each of `name_hashes`; 0 if no record has that name."""
    sorted_hashes, order = sort_hashes(name_hashes)
    rows = find_indexes(record_table.name_hash, sorted_hashes)
    name_indexes = np.zeros(len(rows), np.int32)
    name_indexes[order[rows >= 0]] = get_name_indexes(record_table, rows[rows >= 0])
    return name_indexes


def _concatenate_columns(columns: list[NDArray[Any]]) -> tuple[NDArray[Any], Ints]:
    """Return the concatenated `columns`, and their start offsets followed by the total length."""
    return concatenate_arrays(columns), compute_offsets(np.array(list(map(len, columns))))


def _offset_by_binary(values: NDArray[Any], starts: Ints, step: np.integer[Any]) -> NDArray[Any]:
    """Return `values` plus `step` times their binary's index, so that binaries share no value."""
    if len(starts) == 2:
        return values
    return np.asarray(values + get_group_indexes(np.diff(starts)).astype(step.dtype) * step)


def _split_by_binary(values: NDArray[Any], starts: Ints) -> list[NDArray[Any]]:
    return [values[start:stop] for start, stop in pairwise(starts.tolist())]


def _select_records(
    record_table: RecordTable, parts: list[BinaryParts]
) -> Iterator[tuple[Ints, Ints, Hashes]]:
    """Return `selected_indexes`, `selected_rows` and `unnamed_hashes` for each of `parts`."""
    records, starts = _concatenate_columns([part.records for part in parts])
    selected = select_by_precedence(
        _offset_by_binary(record_table.precedence.take(records), starts, np.int64(1 << 32))
    )
    selected_starts = selected.searchsorted(starts)  # `selected` is grouped by binary
    rows = records.take(selected)
    name_hashes = record_table.name_hash.take(rows)
    names = np.sort(
        _offset_by_binary(
            *_concatenate_columns([part.names.hashes for part in parts]), GOLDEN_RATIO
        )
    )
    unnamed_indexes = np.flatnonzero(
        find_indexes(names, _offset_by_binary(name_hashes, selected_starts, GOLDEN_RATIO)) < 0
    )
    selected -= starts[:-1].repeat(np.diff(selected_starts))
    unnamed = _split_by_binary(
        name_hashes[unnamed_indexes], unnamed_indexes.searchsorted(selected_starts)
    )
    return zip(
        _split_by_binary(selected.astype(np.int32), selected_starts),
        _split_by_binary(rows, selected_starts),
        unnamed,
        strict=True,
    )


def _find_repeated_hashes(parts: list[BinaryParts]) -> list[Hashes]:
    """Return `repeated_hashes` for each of `parts`."""
    name_hashes, starts = _concatenate_columns(
        [part.data.name_hash if part.data else NO_HASHES for part in parts]
    )
    keys = _offset_by_binary(name_hashes, starts, GOLDEN_RATIO)
    if mark_group_starts(np.sort(keys)).all():
        return [NO_HASHES] * len(parts)
    sorted_keys, order = sort_hashes(keys)
    repeat_indexes = np.sort(order[~mark_group_starts(sorted_keys)])
    return list(
        map(
            sort_unique,
            _split_by_binary(name_hashes[repeat_indexes], repeat_indexes.searchsorted(starts)),
        )
    )


def _split_into_batches(parts: list[BinaryParts]) -> Iterator[list[BinaryParts]]:
    """Yield batches of small `parts`, since one NumPy call costs as much as a hundred records."""
    batch: list[BinaryParts] = []
    for part in parts:
        is_large = len(part.records) > SMALL_ARRAY_SIZE
        if batch and (is_large or len(batch) == SMALL_ARRAY_SIZE):
            yield batch
            batch = []
        if is_large:
            yield [part]
        else:
            batch.append(part)
    if batch:
        yield batch


def gather_contents(
    record_table: RecordTable, parts: list[BinaryParts]
) -> Iterator[BinaryContents]:
    """Yield the contents of each of `parts`, in order."""
    for batch in _split_into_batches(parts):
        results = zip(
            batch, _select_records(record_table, batch), _find_repeated_hashes(batch), strict=True
        )
        for part, (selected, rows, unnamed), repeated in results:
            yield BinaryContents(
                record_table=record_table,
                tables=part.tables,
                names=part.names,
                data=part.data,
                records=part.records,
                selected_indexes=selected,
                selected_rows=rows,
                unnamed_hashes=unnamed,
                repeated_hashes=repeated,
            )
