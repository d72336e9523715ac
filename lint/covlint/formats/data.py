"""Decode data records (`__llvm_profile_data`), which locate each function's counters.

They are stored in `__llvm_prf_data`, and the runtime copies them into raw profiles.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from covlint.containers.file_slice import ByteSource, load_bytes
from covlint.formats.sections import JoinedSections
from covlint.support.arrays import (
    NO_HASHES,
    NO_INTS,
    SMALL_ARRAY_SIZE,
    Hashes,
    Ints,
    Mask,
    make_pair_keys,
    narrow_dtype,
)
from covlint.support.key_index import KeyIndex

FIRST_WITH_RELATIVE_POINTERS = 8
# A record has one of three sizes, identified by a raw version that uses it; most common first.
SIZE_CLASSES = (10, 8, 11)
MAX_PLAUSIBLE_COUNTERS = 1 << 24
WINDOW_RECORD_COUNT = 1 << 13  # fits in the CPU cache
USABLE_ADDRESS_BITS = (1 << 62) - 1  # kernel addresses would overflow a signed column


@cache
def get_record_dtype(raw_version: int, byte_order: str, pointer_size: int) -> np.dtype[Any]:
    """Return the layout of a data record. A number in parentheses is the raw version that added it.

    | name_hash | func_hash | counter_ptr | uniform_counter_ptr (11) | bitmap_ptr (9) |
    | function_pointer | values | num_counters | num_value_sites | wave_size (11) |
    | num_bitmap_bytes (9) |
    """
    pointers = ["counter_ptr", "function_pointer", "values"]
    tail: list[tuple[Any, ...]] = [("num_value_sites", "u2", (3 if raw_version >= 10 else 2,))]
    if raw_version >= 9:
        pointers.insert(1, "bitmap_ptr")
        tail.append(("num_bitmap_bytes", "u4"))
    if raw_version >= 11:
        pointers.insert(1, "uniform_counter_ptr")
        tail.insert(1, ("wave_size", "u2"))
    fields: list[tuple[Any, ...]] = [("name_hash", "u8"), ("func_hash", "u8")]
    fields += [(name, f"i{pointer_size}") for name in pointers]
    record = np.dtype([*fields, ("num_counters", "u4"), *tail], align=True)
    return record.newbyteorder("<" if byte_order == "<" else ">")


class DataTable(NamedTuple):
    """The position-independent fields of data records, one row for each record."""

    name_hash: Hashes
    func_hash: Hashes
    num_counters: Ints
    bitmap_bytes: Ints

    @staticmethod
    def allocate_rows(size: int) -> DataTable:
        """Return a table of `size` rows for `fill_rows` to initialize."""
        return DataTable(
            np.empty(size, np.uint64),
            np.empty(size, np.uint64),
            np.empty(size, np.int64),
            np.zeros(size, np.int64),
        )

    def fill_rows(self, first: int, raw_records: NDArray[Any]) -> None:
        """Copy `raw_records` to the rows from index `first`. Unwritten zeros use no memory."""
        rows = slice(first, first + len(raw_records))
        self.name_hash[rows], self.func_hash[rows] = (
            raw_records["name_hash"],
            raw_records["func_hash"],
        )
        self.num_counters[rows] = raw_records["num_counters"]
        has_bitmaps = "num_bitmap_bytes" in (raw_records.dtype.names or ())
        if has_bitmaps and np.count_nonzero(raw_records["num_bitmap_bytes"]):
            self.bitmap_bytes[rows] = raw_records["num_bitmap_bytes"]

    @staticmethod
    def from_records(raw_records: NDArray[Any]) -> DataTable:
        table = DataTable.allocate_rows(len(raw_records))
        table.fill_rows(0, raw_records)
        return table

    @staticmethod
    def concatenate_parts(parts: list[DataTable]) -> DataTable:
        if len(parts) == 1:
            return parts[0]
        empty = DataTable(NO_HASHES, NO_HASHES, NO_INTS, NO_INTS)
        return DataTable(*map(np.concatenate, zip(empty, *parts, strict=True)))

    def take_rows(self, rows: Ints) -> DataTable:
        return DataTable._make(column.take(rows) for column in self)

    def compute_keys(self) -> Hashes:
        """Return a hash of all fields of each row."""
        sizes = self.bitmap_bytes.astype(np.int64) << 32 | self.num_counters
        return make_pair_keys(self.name_hash, make_pair_keys(self.func_hash, sizes.view(np.uint64)))


class DataPool:
    """Stores each distinct data record of any number of binaries and profiles once.

    The first table is not indexed until a second is added, which is uncommon.
    """

    def __init__(self) -> None:
        self._index, self._parts = KeyIndex(), list[DataTable]()
        self._row_of_key, self._size = NO_INTS.astype(np.int32), 0

    def add_records(self, records: DataTable) -> Ints:
        """Add `records`. Return the row of each of them in the result of `build_table`."""
        if not self._size:
            self._parts, self._size = [records], len(records.name_hash)
            return np.arange(self._size, dtype=np.int32)
        if not len(self._row_of_key):
            self._index.reserve_capacity(self._size + len(records.name_hash))
            self._row_of_key = self._index.add_keys(self._parts[0].compute_keys())[1].astype(
                np.int32
            )
        key_indexes, new_indexes = self._index.add_keys(records.compute_keys())
        # Only the first table can contain duplicates, so the row of a later record exceeds its key
        # index by the number of those duplicates.
        rows = key_indexes + (self._size + len(new_indexes) - len(self._index.keys))
        if len(self._row_of_key) < len(self._parts[0].name_hash):
            is_first = key_indexes < len(self._row_of_key)
            rows[is_first] = self._row_of_key[key_indexes[is_first]]
        if len(new_indexes):
            self._parts.append(records.take_rows(new_indexes))
            self._size += len(new_indexes)
        return rows

    def build_table(self) -> DataTable:
        return DataTable.concatenate_parts(self._parts)


class DataSection(NamedTuple):
    """The addresses and the layout of the data records of one binary."""

    counter_addresses: Ints  # by record: the linked address, or 0 if the file does not have it
    # file offset and record size of each sequence of equal-sized records
    record_sizes: list[tuple[int, int]]
    raw_versions: tuple[int, ...]  # the raw versions that the first sequence is consistent with
    unreadable_offset: int | None  # file offset where decoding stopped, or None if it completed


class DataTarget(NamedTuple):
    """The properties of a binary that are needed to decode its data records."""

    byte_order: str
    pointer_size: int
    mapping_version: int
    address: int  # of the section; 0 if its pointers are not relative to it


def _mark_plausible_records(rows: NDArray[Any]) -> Mask:
    """Return which `rows` have a name hash of over 32 bits and a plausible counter count."""
    counters = rows["num_counters"]
    return np.asarray(
        (rows["name_hash"] >= 1 << 32) & (counters > 0) & (counters < MAX_PLAUSIBLE_COUNTERS)
    )


def _find_possible_versions(
    size_class: int, rows: NDArray[Any], target: DataTarget
) -> tuple[int, ...]:
    """Return the raw versions of `size_class` that are consistent with the values in `rows`."""
    if size_class == 8:
        if target.mapping_version <= 5:
            return (4, 5) if target.mapping_version <= 3 else (5,)
        # Only a relative pointer is negative: the counters precede the records.
        return (8,) if target.address and (rows["counter_ptr"] < 0).any() else (7, 8)
    if size_class == 10 and not np.count_nonzero(rows["num_bitmap_bytes"]):
        # clang 18 stores the bitmap size where 19 stores the count of a third value kind.
        return (9,) if np.count_nonzero(rows["num_value_sites"][:, 2]) else (9, 10)
    return (size_class,)


def _iterate_windows(
    data: ByteSource, offset: int, stop: int, record: np.dtype[Any]
) -> Iterator[NDArray[Any]]:
    """Yield the complete records from `offset` to `stop`, in arrays.

    The first window is small, so that a short sequence is cheap.
    """
    size = SMALL_ARRAY_SIZE
    while count := min((stop - offset) // record.itemsize, size):
        raw_bytes = load_bytes(data[offset : offset + count * record.itemsize])
        yield np.frombuffer(raw_bytes, record)
        offset, size = offset + len(raw_bytes), WINDOW_RECORD_COUNT


@dataclass(frozen=True, kw_only=True)
class _RecordSequence:
    """Contiguous records of one size, from section offset `start` to `stop`."""

    start: int
    stop: int
    size: int  # in records
    versions: tuple[int, ...]  # the raw versions that the records are consistent with


def _scan_sequence(
    data: ByteSource, offset: int, size_class: int, target: DataTarget
) -> _RecordSequence:
    """Return the plausible records of `size_class` that start at `offset`."""
    record = get_record_dtype(size_class, target.byte_order, target.pointer_size)
    count, window_versions = 0, []
    for rows in _iterate_windows(data, offset, len(data), record):
        is_plausible = _mark_plausible_records(rows)
        valid_count = len(rows) if is_plausible.all() else int(is_plausible.argmin())
        count += valid_count
        window_versions.append(_find_possible_versions(size_class, rows[:valid_count], target))
        if valid_count < len(rows):
            break
    # Use the most specific window; a bitmap size takes precedence over a value site count.
    versions = min(
        window_versions, key=lambda candidates: (len(candidates), -candidates[0]), default=()
    )
    return _RecordSequence(
        start=offset, stop=offset + count * record.itemsize, size=count, versions=versions
    )


def _find_longest_sequence(data: ByteSource, offset: int, target: DataTarget) -> _RecordSequence:
    """Return the longest sequence at `offset` among SIZE_CLASSES: the record size is not stored."""
    longest = _RecordSequence(start=offset, stop=offset, size=0, versions=())
    for size_class in SIZE_CLASSES:
        if (sequence := _scan_sequence(data, offset, size_class, target)).size > longest.size:
            longest = sequence
        if longest.stop == len(data):
            break
    return longest


def _compute_counter_addresses(
    rows: NDArray[Any], version: int, offset: int, target: DataTarget
) -> Ints:
    """Return the counter address of each of `rows`, which start at section offset `offset`.

    From raw version 8, `counter_ptr` is relative to the record.
    """
    pointer: Ints = rows["counter_ptr"].astype(np.int64)
    if version >= FIRST_WITH_RELATIVE_POINTERS and target.address:
        first = (target.address & USABLE_ADDRESS_BITS) + offset
        pointer += np.arange(first, first + rows.nbytes, rows.itemsize)
    return pointer


def _iterate_sequences(data: ByteSource, target: DataTarget) -> Iterator[_RecordSequence]:
    """Yield the sequences in `data`. An empty sequence marks unreadable bytes, and is the last.

    | records of one size | zeros | records of another size | ...
    """
    offset = 0
    while offset < len(data):
        # PE linkers pad, and the runtime adds empty records.
        if bytes(data[offset : offset + 8]) == bytes(8):
            offset += 8
            continue
        yield (sequence := _find_longest_sequence(data, offset, target))
        if not sequence.size:
            return
        offset = sequence.stop


def decode_data_section(
    section: JoinedSections, target: DataTarget
) -> tuple[DataTable, DataSection]:
    """Decode `section`, which has several record sizes if it links objects of different
    releases.
    """
    data = section.data
    if padding := -len(data) % 8:  # i386 omits the padding of the last record
        data = bytes(data) + bytes(padding)
    sequences = list(_iterate_sequences(data, target))
    unreadable_offset = (
        section.get_file_offset(sequences.pop().start)
        if sequences and not sequences[-1].size
        else None
    )
    size, row_count, record_sizes = sum(sequence.size for sequence in sequences), 0, []
    table, addresses = DataTable.allocate_rows(size), np.empty(size, np.int64)
    for sequence in sequences:
        offset, versions = sequence.start, sequence.versions
        record = get_record_dtype(versions[-1], target.byte_order, target.pointer_size)
        record_sizes.append((section.get_file_offset(offset), record.itemsize))
        for rows in _iterate_windows(data, offset, sequence.stop, record):
            table.fill_rows(row_count, rows)
            addresses[row_count : row_count + len(rows)] = _compute_counter_addresses(
                rows, versions[0], offset, target
            )
            offset, row_count = offset + rows.nbytes, row_count + len(rows)
    first_versions = sequences[0].versions if sequences else ()
    return table, DataSection(
        counter_addresses=narrow_dtype(addresses),
        record_sizes=record_sizes,
        raw_versions=first_versions,
        unreadable_offset=unreadable_offset,
    )
