"""Deduplicate the function records, mappings and file lists of any number of objects.

Test programs link the same code, and the instantiations of a template have the same mapping.
As LLVM does for names, this treats two values with the same 64-bit hash as equal.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from covlint.containers.file_slice import load_bytes
from covlint.formats.mapping.headers import RECORD_HEADER_SIZE, get_field_offset
from covlint.formats.mapping.records import NO_UNIT, RecordChain
from covlint.formats.mapping.units import Unit
from covlint.support.arrays import (
    GOLDEN_RATIO,
    NO_HASHES,
    NO_INTS,
    Hashes,
    Ints,
    compute_offsets,
    expand_ranges,
    gather_fields,
    make_pair_keys,
    make_row_keys,
    mix_hashes,
)
from covlint.support.key_index import KeyIndex

# Small enough for the columns of a batch, and the bytes of a block, to stay in the CPU cache.
RECORD_BATCH_SIZE = 1 << 14
HASH_BLOCK_SIZE = 1 << 11  # in records
# Byte count -> mask for the last word of a mapping that uses that many bytes of it.
_LOW_BYTE_MASKS = np.array([(1 << 8 * byte_count) - 1 for byte_count in range(8)], np.uint64)


class Records(NamedTuple):
    """One row for each function record."""

    name_hash: Hashes
    func_hash: Hashes
    unit: Ints  # index in `PooledRecords.units`, or NO_UNIT
    mapping: Ints  # index in `PooledRecords.mapping_sizes` and `mapping_keys`

    def take_rows(self, rows: Ints) -> Records:
        return Records._make(column.take(rows) for column in self)


class PooledRecords(NamedTuple):
    records: Records
    units: list[Unit]
    mappings: bytearray  # encoded and concatenated
    mapping_sizes: Ints
    mapping_keys: Hashes


@lru_cache(maxsize=4)
def _compute_powers(count: int) -> tuple[Hashes, Hashes]:
    """Return the powers 1 to `count` of GOLDEN_RATIO and of its inverse, modulo 2^64."""
    inverse = np.uint64(pow(int(GOLDEN_RATIO), -1, 1 << 64))
    powers = np.full(count, GOLDEN_RATIO, np.uint64).cumprod(dtype=np.uint64)
    return powers, np.full(count, inverse, np.uint64).cumprod(dtype=np.uint64)


def _hash_word_ranges(words: Hashes, first: Ints, stop: Ints) -> Hashes:
    """Return a hash of each `words[first[i] : stop[i]]`. The ranges must be sorted and disjoint.

    Word i of a block is multiplied by GOLDEN_RATIO^i, and the products form a prefix sum. The
    difference of two sums covers one range, and the inverse power cancels its position.
    """
    keys = np.empty(len(first), np.uint64)
    for index in range(0, len(first), HASH_BLOCK_SIZE):
        block, base = slice(index, index + HASH_BLOCK_SIZE), first[index]
        block_first, block_stop = first[block] - base, stop[block] - base
        terms = mix_hashes(words[base : base + block_stop[-1]])
        powers, inverses = _compute_powers(1 << max(len(terms).bit_length(), 15))
        terms *= powers[: len(terms)]
        prefix_sums = np.empty(len(terms) + 1, np.uint64)
        prefix_sums[0] = 0
        terms.cumsum(out=prefix_sums[1:])
        sums = prefix_sums.take(block_stop) - prefix_sums.take(block_first)
        keys[block] = sums * inverses.take(block_first)
    return keys


def _hash_mappings(data: bytes, starts: Ints, sizes: Ints) -> Hashes:
    """Return a hash of each mapping in `data`. `starts` must be multiples of 8."""
    words, first = np.frombuffer(data, "<u8", len(data) // 8), starts >> 3
    last = first + (sizes >> 3)
    last_words = words.take(last) & _LOW_BYTE_MASKS.take(sizes & 7)
    return make_row_keys(_hash_word_ranges(words, first, last), last_words, sizes)


class _EncodedMappings(NamedTuple):
    """The mappings of a batch of records.

    `key`, `start` and `size` have one row for each record.
    """

    key: Hashes
    data: bytes | bytearray
    start: Ints
    size: Ints


def _gather_ranges(data: bytes | bytearray, starts: Ints, sizes: Ints) -> memoryview:
    """Return the concatenation of the byte ranges of `data`, which must be sorted by `starts`."""
    gaps = starts - np.append(0, starts + sizes)[:-1]
    is_selected = np.tile([False, True], len(sizes)).repeat(np.column_stack((gaps, sizes)).ravel())
    return memoryview(np.frombuffer(data, np.uint8, len(is_selected))[is_selected].data)


class RecordPool:
    """Collects function records, and stores each distinct record and mapping once."""

    def __init__(self, is_for_one_object: bool = False) -> None:
        """Deduplicate only the mappings if `is_for_one_object`: an object's records rarely
        repeat.
        """
        self._unit_indexes: dict[tuple[int, int, int], int] = {}
        self._units: list[Unit] = []
        self._record_index = None if is_for_one_object else KeyIndex()
        # By the hash of a record's bytes, so that a repeated record is not decoded again.
        self._encoding_index = None if is_for_one_object else KeyIndex()
        self._mapping_index, self._size = KeyIndex(), 0
        self._records = [Records(NO_HASHES, NO_HASHES, *[NO_INTS.astype(np.int32)] * 2)]
        self._mappings = bytearray()
        self._mapping_sizes: list[Ints] = [NO_INTS.astype(np.int32)]
        # Small objects are pooled in batches: one NumPy call costs as much as 100 records.
        self._pending_chains: list[RecordChain] = []
        self._pending_count = self._added_count = 0
        self._encoding_ids = [NO_INTS]  # by added record, its id in `_encoding_index`
        self._rows = [NO_INTS]  # by decoded record

    def intern_unit(self, unit: Unit) -> int:
        """Return the index of `unit` in the pool, adding it if it is new."""
        index = self._unit_indexes.setdefault(unit.identity, len(self._units))
        if index == len(self._units):
            self._units.append(unit)
        return index

    def add_chains(self, chains: list[RecordChain]) -> slice:
        """Add the records of `chains`. Return their slice of the result of `get_rows`."""
        start = self._added_count
        for chain in chains:
            if self._record_index is None:  # all of the object's records are in `chains`
                self._mapping_index.reserve_capacity(len(chain.starts))
            for first in range(0, len(chain.starts), RECORD_BATCH_SIZE):
                batch = _slice_chain(chain, first)
                if self._pending_chains and self._pending_chains[0].byte_order != batch.byte_order:
                    self._flush_pending()
                self._pending_chains.append(batch)
                self._pending_count += len(batch.starts)
                self._added_count += len(batch.starts)
                if 4 * self._pending_count >= RECORD_BATCH_SIZE:
                    self._flush_pending()
        return slice(start, self._added_count)

    def get_rows(self) -> Ints:
        """Return the pool row of each added record. Call `build_records` first."""
        rows = np.concatenate(self._rows, dtype=np.int32)
        if len(self._encoding_ids) == 1:
            return rows
        return np.concatenate([rows.take(ids) for ids in self._encoding_ids])

    def _flush_pending(self) -> None:
        chain = _join_chains(self._pending_chains)
        self._pending_chains, self._pending_count = [], 0
        if self._encoding_index:
            chain = self._remove_repeated_records(chain, self._encoding_index)
        if len(chain.starts):
            self._rows.append(self._decode_records(chain))

    def _remove_repeated_records(self, chain: RecordChain, index: KeyIndex) -> RecordChain:
        """Add the records of `chain` to `index`. Return those that it did not have."""
        words = np.frombuffer(load_bytes(chain.data), "<u8")
        boundaries = np.append(chain.starts >> 3, len(words))
        first, stop = boundaries[:-1], boundaries[1:]
        keys = make_pair_keys(_hash_word_ranges(words, first, stop), chain.unit.astype(np.uint64))
        ids, new_indexes = index.add_keys(keys)
        self._encoding_ids.append(ids)
        if len(new_indexes) == len(ids):
            return chain
        first = first.take(new_indexes)
        sizes = stop.take(new_indexes) - first
        return chain._replace(
            data=words.take(expand_ranges(first, sizes)).tobytes(),
            starts=8 * compute_offsets(sizes)[:-1],
            unit=chain.unit.take(new_indexes),
        )

    def _decode_records(self, chain: RecordChain) -> Ints:
        """Add the records of `chain`. Return the pool row of each."""
        # The leading padding aligns each mapping to 8 bytes, where words are read fastest.
        padding = bytes(-RECORD_HEADER_SIZE % 8)
        data = b"".join((padding, load_bytes(chain.data), bytes(16)))
        starts = chain.starts + len(padding)
        byte_order, mapping_starts = chain.byte_order, starts + RECORD_HEADER_SIZE
        sizes = gather_fields(
            data, starts + get_field_offset("data_size"), f"{byte_order}u4"
        ).astype(np.int64)

        return self._add_records(
            gather_fields(data, starts + get_field_offset("name_hash"), f"{byte_order}u8"),
            gather_fields(data, starts + get_field_offset("func_hash"), f"{byte_order}u8"),
            chain.unit,
            _EncodedMappings(
                _hash_mappings(data, mapping_starts, sizes), data, mapping_starts, sizes
            ),
        )

    def _add_records(
        self, name_hash: Hashes, func_hash: Hashes, unit: Ints, mappings: _EncodedMappings
    ) -> Ints:
        """Add the records that are new. Return the pool row of every record."""
        if self._record_index:
            keys = make_row_keys(mappings.key, unit) + make_pair_keys(name_hash, func_hash)
            rows, new_indexes = self._record_index.add_keys(keys)
        else:
            new_indexes = np.arange(len(unit))
            rows = (self._size + new_indexes).astype(np.int32)
        self._size += len(new_indexes)
        if len(new_indexes):
            mapping, new_mapping_indexes = self._mapping_index.add_keys(mappings.key[new_indexes])
            self._records.append(
                Records(name_hash[new_indexes], func_hash[new_indexes], unit[new_indexes], mapping)
            )
            first_users = new_indexes[new_mapping_indexes]  # the first record of each new mapping
            starts, sizes = (
                mappings.start[first_users],
                mappings.size[first_users],
            )
            self._mappings += _gather_ranges(mappings.data, starts, sizes)
            self._mapping_sizes.append(sizes.astype(np.int32))
        return rows

    def add_pool(self, source: PooledRecords) -> Ints:
        """Add the records of `source`. Return the row of each of them in this pool."""
        name_hash, func_hash, unit, mapping = source.records
        units = np.array([*map(self.intern_unit, source.units), NO_UNIT], np.int32)
        starts, sizes = (
            compute_offsets(source.mapping_sizes)[mapping],
            source.mapping_sizes[mapping],
        )
        mappings = _EncodedMappings(source.mapping_keys[mapping], source.mappings, starts, sizes)
        return self._add_records(name_hash, func_hash, units[unit], mappings)

    def build_records(self) -> PooledRecords:
        """Return the distinct records. No record may be added afterwards."""
        if self._pending_chains:
            self._flush_pending()
        # Each index uses as much memory as the records.
        self._record_index = self._encoding_index = None
        return PooledRecords(
            records=Records(*map(np.concatenate, zip(*self._records, strict=True))),
            units=self._units,
            mappings=self._mappings,
            mapping_sizes=np.concatenate(self._mapping_sizes),
            mapping_keys=self._mapping_index.keys,
        )


def _slice_chain(chain: RecordChain, first: int) -> RecordChain:
    """Return up to RECORD_BATCH_SIZE records of `chain` from index `first`, without file
    offsets.
    """
    rows = slice(first, first + RECORD_BATCH_SIZE)
    start = int(chain.starts[first])
    stop = int(chain.starts[rows.stop]) if rows.stop < len(chain.starts) else len(chain.data)
    data = load_bytes(chain.data[start:stop])
    if padding := -len(data) % 8:
        data = bytes(data) + bytes(padding)
    return RecordChain(
        data=data,
        byte_order=chain.byte_order,
        starts=chain.starts[rows] - start,
        offsets=NO_INTS,
        unit=chain.unit[rows],
    )


def _join_chains(chains: list[RecordChain]) -> RecordChain:
    """Return the concatenation of `chains`, which are results of `_slice_chain`."""
    if len(chains) == 1:
        return chains[0]
    bases = compute_offsets(np.array([len(chain.data) for chain in chains]))[:-1]
    starts = np.concatenate([chain.starts for chain in chains])
    return chains[0]._replace(
        data=b"".join(load_bytes(chain.data) for chain in chains),
        starts=starts + bases.repeat([len(chain.starts) for chain in chains]),
        unit=np.concatenate([chain.unit for chain in chains]),
    )


def merge_pools(parts: list[PooledRecords]) -> tuple[PooledRecords, list[Ints]]:
    """Return the union of `parts`, and for each part the new row of each of its records."""
    if len(parts) == 1:
        return parts[0], [np.arange(len(parts[0].records.unit), dtype=np.int32)]
    pool = RecordPool()
    rows = [pool.add_pool(part) for part in parts]
    return pool.build_records(), rows
