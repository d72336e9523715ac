"""Find the record headers in `__llvm_covfun` with array operations, not record by record."""

from collections.abc import Mapping
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from covlint.containers.file_slice import Bytes, ByteSource, load_bytes
from covlint.support.arrays import (
    NO_INTS,
    Hashes,
    Ints,
    Mask,
    find_indexes,
    make_mask,
    mark_group_starts,
)

# From format 4, each record is this header, its mapping, and padding to a multiple of 8.
# `name_hash` is LLVM's NameRef, `data_size` the size of the mapping, and `filenames_ref` the hash
# of the unit's file list.
RECORD_HEADER = np.dtype(
    [("name_hash", "u8"), ("data_size", "u4"), ("func_hash", "u8"), ("filenames_ref", "u8")]
)
RECORD_HEADER_SIZE = RECORD_HEADER.itemsize
WINDOW_SIZE = 1 << 20  # bytes scanned in one step
BLOCK_SIZE = 1 << 14  # offsets filtered in one step; their indexes fit in the CPU cache
HASH_PREFIX_BITS = 18  # leading bits of a file list hash that the prefilter tests


def get_field_offset(field: str) -> int:
    assert RECORD_HEADER.fields is not None
    return int(RECORD_HEADER.fields[field][1])


@cache
def _get_header_dtype(byte_order: str) -> np.dtype[Any]:
    return RECORD_HEADER.newbyteorder("<" if byte_order == "<" else ">")


class Headers(NamedTuple):
    """One row for each record header."""

    start: Ints  # offset in the section
    unit: Ints  # unit index, or -1 if the unit is unknown
    mapping_size: Ints

    @staticmethod
    def concatenate_parts(parts: list[Headers]) -> Headers:
        if len(parts) == 1:
            return parts[0]
        return Headers._make(map(np.concatenate, zip(NO_HEADERS, *parts, strict=True)))


NO_HEADERS = Headers(NO_INTS, NO_INTS.astype(np.int32), NO_INTS.astype(np.int32))


class HeaderScanner:
    """Finds candidates: the 8-byte aligned offsets where a header would refer to a known unit."""

    def __init__(self, unit_by_hash: Mapping[int, int], byte_order: str) -> None:
        hashes = sorted(unit_by_hash)
        self._header, self._hashes = _get_header_dtype(byte_order), np.array(hashes, np.uint64)
        self._unit_indexes = np.array(
            [unit_by_hash[filenames_hash] for filenames_hash in hashes], np.int32
        )

    @cached_property
    def _is_known_prefix(self) -> Mask:
        return make_mask(self._hashes >> np.uint64(64 - HASH_PREFIX_BITS), 1 << HASH_PREFIX_BITS)

    def _match_units(self, list_hashes: Hashes) -> tuple[Ints, Ints]:
        """Return the indexes of the known hashes in `list_hashes`, and their unit indexes."""
        if len(self._hashes) == 1:  # as in every object file
            slots = (list_hashes == self._hashes).nonzero()[0]
            return slots, self._unit_indexes.repeat(len(slots))
        # The prefix excludes nearly every offset, and is much cheaper than a binary search.
        has_known_prefix = np.empty(len(list_hashes), np.bool_)
        for first in range(0, len(list_hashes), BLOCK_SIZE):
            block = slice(first, first + BLOCK_SIZE)
            prefixes = (list_hashes[block] >> np.uint64(64 - HASH_PREFIX_BITS)).view(np.int64)
            self._is_known_prefix.take(prefixes, out=has_known_prefix[block], mode="wrap")
        slots = has_known_prefix.nonzero()[0]
        # The records of a unit are adjacent, so one search per group is enough.
        group_starts = mark_group_starts(list_hashes := list_hashes[slots]).nonzero()[0]
        hash_indexes = find_indexes(self._hashes, list_hashes[group_starts].astype(np.uint64))
        group_sizes = np.append(group_starts[1:], len(slots)) - group_starts
        is_known = hash_indexes >= 0
        units = self._unit_indexes.take(hash_indexes[is_known]).repeat(group_sizes[is_known])
        return slots[is_known.repeat(group_sizes)], units

    def _scan_window(self, window: Bytes, base: int) -> Headers:
        """Return the candidates in `window`, which starts at section offset `base`."""
        count = (len(window) - RECORD_HEADER_SIZE) // 8 + 1
        headers = np.ndarray(count, self._header, window, strides=(8,))
        slots, unit = self._match_units(headers["filenames_ref"])
        return Headers(8 * slots + base, unit, headers["data_size"][slots])

    def find_candidates(self, data: ByteSource) -> Headers:
        """Return the candidates in the section contents `data`, sorted by offset."""
        size = WINDOW_SIZE - 8 + RECORD_HEADER_SIZE  # the last header extends into the next window
        bases = range(0, len(data) - RECORD_HEADER_SIZE + 1, WINDOW_SIZE)
        return Headers.concatenate_parts(
            [self._scan_window(load_bytes(data[base : base + size]), base) for base in bases]
        )
