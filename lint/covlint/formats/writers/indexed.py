"""Encode an indexed profile with one record for each name and no value data."""

import struct
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from covlint.formats.data import DataTable
from covlint.formats.profile import indexed
from covlint.formats.profile.flags import VERSION_MASK
from covlint.formats.profile.indexed import BUCKET_HEADER_SIZE, ENTRY_HEADER_SIZE
from covlint.formats.profile.magics import INDEXED_MAGIC
from covlint.support.arrays import (
    Hashes,
    Ints,
    argsort_stable,
    compute_offsets,
    expand_ranges,
    mark_group_starts,
)

ENTRY_BATCH_SIZE = 1 << 14


class ProfileContents(NamedTuple):
    names: list[bytes]
    records: DataTable
    counts: Hashes  # concatenated in record order
    bitmaps: Hashes


def _compute_summary(contents: ProfileContents) -> list[int]:
    """Return the summary words: six totals, and no cutoffs, which only an optimizer uses."""
    counts, sizes = contents.counts, contents.records.num_counters
    is_entry = np.zeros(len(counts), bool)
    is_entry[compute_offsets(sizes)[:-1][sizes > 0]] = True
    maximums = [
        int(subset.max(initial=0)) for subset in (counts[is_entry], counts, counts[~is_entry])
    ]
    return [6, 0, len(sizes), len(counts), *maximums, int(counts.sum())]


def _encode_record_words(contents: ProfileContents, version: int) -> tuple[Hashes, Ints]:
    """Return the concatenated records as words, and the word index of each, followed by the total.

    Later versions add the parts in parentheses:

    | hash | N | N counts | (B | B bitmap bytes) | (no uniform counters) | no value data |
    """
    records = contents.records
    func_hash, num_counters, bitmap_bytes = (
        records.func_hash,
        records.num_counters,
        records.bitmap_bytes,
    )
    has_bitmaps = version >= indexed.FIRST_WITH_BITMAPS
    has_uniform = version >= indexed.FIRST_WITH_UNIFORM_COUNTERS
    starts = compute_offsets(3 + num_counters + has_bitmaps * (1 + bitmap_bytes) + has_uniform)
    words, first_word = np.zeros(starts[-1], "<u8"), starts[:-1]
    words[first_word], words[first_word + 1] = func_hash, num_counters
    words[expand_ranges(first_word + 2, num_counters)] = contents.counts
    if has_bitmaps:
        words[first_word + 2 + num_counters] = bitmap_bytes
        words[expand_ranges(first_word + 3 + num_counters, bitmap_bytes)] = contents.bitmaps
    words[starts[1:] - 1] = indexed.NO_VALUE_DATA
    return words, starts


class _HashTable:
    """The entries, sorted into buckets. `profile/indexed.py` shows the layout."""

    def __init__(self, contents: ProfileContents, version: int) -> None:
        self._names, self._name_hash = contents.names, contents.records.name_hash
        self._words, self._word_starts = _encode_record_words(contents, version)
        self._name_sizes = np.fromiter(map(len, self._names), np.int64, len(self._names))
        self._record_sizes = 8 * np.diff(self._word_starts)
        self._bucket_count = 1 << (len(self._names) * 4 // 3).bit_length()  # at most 3/4 full
        bucket = (self._name_hash & np.uint64(self._bucket_count - 1)).astype(np.int64)
        self._order = argsort_stable(bucket)
        # The following columns are in bucket order.
        self._bucket = bucket[self._order]
        self._starts_bucket = mark_group_starts(self._bucket)
        sizes = (ENTRY_HEADER_SIZE + self._name_sizes + self._record_sizes)[self._order]
        self._offsets = compute_offsets(sizes + BUCKET_HEADER_SIZE * self._starts_bucket)
        self.buckets_size = int(self._offsets[-1])

    def encode_index(self, buckets_offset: int) -> bytes:
        """Return the bucket index, for buckets that start at file offset `buckets_offset`.

        | bucket count | entry count | offset of each bucket, or 0 if it is empty |
        """
        index, is_first = np.zeros(2 + self._bucket_count, "<u8"), self._starts_bucket
        index[:2] = self._bucket_count, len(self._order)
        index[2 + self._bucket[is_first]] = buckets_offset + self._offsets[:-1][is_first]
        return index.tobytes()

    def encode_buckets(self) -> Iterator[bytes]:
        # Only the first entry of a bucket is preceded by a header, which has the entry count.
        entry_counts = np.bincount(self._bucket)[self._bucket] * self._starts_bucket
        bucket_headers = [
            b"",
            *(struct.pack("<H", n + 1) for n in range(entry_counts.max(initial=0))),
        ]
        fields = self._name_hash.view(np.int64), self._name_sizes, self._record_sizes
        entry_headers = np.column_stack(fields).astype("<i8")
        for first in range(0, len(self._order), ENTRY_BATCH_SIZE):
            batch = slice(first, first + ENTRY_BATCH_SIZE)
            rows = self._order[batch]
            entries = zip(
                map(bucket_headers.__getitem__, entry_counts[batch].tolist()),
                entry_headers[rows].view(f"V{ENTRY_HEADER_SIZE}").ravel().tolist(),
                map(self._names.__getitem__, rows.tolist()),
                self._encode_records(rows),
                strict=True,
            )
            yield b"".join(chain.from_iterable(entries))

    def _encode_records(self, rows: Ints) -> list[bytes]:
        sizes = self._record_sizes[rows]
        joined = self._words[expand_ranges(self._word_starts[rows], sizes // 8)].tobytes()
        return [joined[start:stop] for start, stop in pairwise(compute_offsets(sizes).tolist())]


def encode_indexed_profile(contents: ProfileContents, version_word: int) -> Iterator[bytes]:
    """Yield the profile in parts. All required optional parts point to one empty list.

    | header | summary | buckets | padding | bucket index | empty list |
    """
    version = version_word & VERSION_MASK
    table, summary = _HashTable(contents, version), _compute_summary(contents)
    parts = indexed.list_optional_parts(version)
    buckets_offset = indexed.FIXED_HEADER_SIZE + 8 * (len(parts) + len(summary))
    padding = bytes(-table.buckets_size % 8)
    index, index_offset = (
        table.encode_index(buckets_offset),
        buckets_offset + table.buckets_size + len(padding),
    )
    empty_list_offset = index_offset + len(index)
    part_offsets = [empty_list_offset if part in indexed.REQUIRED_PARTS else 0 for part in parts]
    header = [version_word, 0, 0, index_offset, *part_offsets, *summary]

    yield INDEXED_MAGIC + np.array(header, "<u8").tobytes()
    yield from table.encode_buckets()
    yield padding + index + bytes(16)
