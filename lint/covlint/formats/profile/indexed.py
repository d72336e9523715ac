"""Decode indexed profiles: a hash table from function names to records of counts.

file:    | header | summary | buckets | bucket offsets | optional parts |
bucket:  | entry count | entries |
entry:   | name hash | name size | size of the records | name | records |
"""

import struct
from array import array
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from covlint.containers.view import MalformedInputError, View
from covlint.formats.defects import Defect, DefectKind
from covlint.formats.names import hash_name, hash_names
from covlint.formats.profile import common
from covlint.formats.profile.flags import CONTEXT_SENSITIVE, MEMORY_PROFILE, TEMPORAL, VERSION_MASK
from covlint.formats.profile.magics import INDEXED_MAGIC
from covlint.formats.profile.name_hashers import NameHasher
from covlint.support.arrays import (
    NO_HASHES,
    NO_INTS,
    Hashes,
    Ints,
    expand_ranges,
    find_indexes,
    gather_fields,
    iterate_rows,
)
from covlint.toolchain.releases import NEWEST_FORMATS

NEWEST_VERSION = NEWEST_FORMATS.indexed
VERSION_WITHOUT_NUM_COUNTERS, FIRST_WITH_VALUE_DATA, FIRST_WITH_SUMMARY = 1, 3, 4
FIXED_HEADER_SIZE = 40
BUCKET_HEADER_SIZE, ENTRY_HEADER_SIZE = 2, 24
# The parts whose offsets follow that of the hash table in the header -> the version that added
# them.
OPTIONAL_PARTS = frozendict(
    {"memory profile": 8, "build ids": 9, "temporal traces": 10, "vtable names": 12}
)
FIRST_WITH_BITMAPS, FIRST_WITH_VTABLES, FIRST_WITH_UNIFORM_COUNTERS = 11, 12, 14
REQUIRED_PARTS = ("build ids", "vtable names")  # the other parts exist only if their flag is set
NAME_BATCH_SIZE = 1 << 13  # limits memory use
NO_VALUE_DATA = 8  # TotalSize 8 and NumValueKinds 0, read as one word


class IndexedFile(NamedTuple):
    """A decoded indexed or text profile. A field is None if a defect stopped decoding before it."""

    version_word: int | None
    build_ids: tuple[bytes, ...]
    counts: common.Counts | None
    defects: list[Defect]
    bitmaps: NDArray[np.uint8] = np.empty(0, np.uint8)  # MC/DC bitmaps, in record order
    is_text: bool = False  # then `version_word` holds only flags


def list_optional_parts(version: int) -> list[str]:
    return [part for part, first_version in OPTIONAL_PARTS.items() if version >= first_version]


def is_heap_only_profile(head: bytes) -> bool:
    """Return True if the header in `head` has the MEMORY_PROFILE flag and a function count of 0."""
    version_word = int.from_bytes(head[8:16], "little")
    if not (head.startswith(INDEXED_MAGIC) and version_word & MEMORY_PROFILE):
        return False
    count_offset = (
        FIXED_HEADER_SIZE + 8 * len(list_optional_parts(version_word & VERSION_MASK)) + 16
    )
    return head[count_offset : count_offset + 8] == bytes(8)


def decode_indexed_profile(view: View, name_hasher: NameHasher = hash_names) -> IndexedFile:
    """Decode `view` up to its first fatal defect. Only `name_hasher` receives the names."""
    file = IndexedFile(version_word=None, build_ids=(), counts=None, defects=[])
    defect_kind = DefectKind.PROFILE_TRUNCATED  # of an error in the current step
    try:
        if view.read_prefix(8) != INDEXED_MAGIC:
            defect_kind = DefectKind.NOT_A_PROFILE
            raise MalformedInputError("it has no profile magic" if view.size else "it is empty")
        version_word, hash_type, hash_offset = view.unpack_struct("<Q8xI4xQ", 8, "the header")
        file, version = file._replace(version_word=version_word), version_word & VERSION_MASK
        if version > NEWEST_VERSION:
            defect_kind = DefectKind.UNKNOWN_VERSION
            raise MalformedInputError(f"indexed version {version}", 8)
        if hash_type:
            defect_kind = DefectKind.PROFILE_HEADER
            raise MalformedInputError(f"its hash type is {hash_type:,}, not MD5", 24)
        parts = list_optional_parts(version)
        part_offsets = view.unpack_struct(f"<{len(parts)}Q", FIXED_HEADER_SIZE, "the header")
        offsets = dict(zip(parts, part_offsets, strict=True))
        offset = _skip_summaries(view, version_word, FIXED_HEADER_SIZE + 8 * len(parts))
        bucket_count, entry_count = view.unpack_struct("<QQ", hash_offset, "the hash table")
        ids = _check_optional_parts(view, version_word, offsets)
        defect_kind = DefectKind.BINARY_IDS
        file = file._replace(build_ids=common.read_build_ids(ids, "<"))
        defect_kind = DefectKind.BAD_ENTRY
        entries = _read_entries(view, offset, entry_count, name_hasher)
        counts, bitmaps = _read_records(view, version, entries)
        file = file._replace(counts=counts, bitmaps=bitmaps)
        for offset in entries.offset[entries.name_hash == hash_name(b"")].tolist():
            file.defects.append(Defect(DefectKind.UNNAMED_RECORD, offset, "an entry has no name"))
        defect_kind = DefectKind.BAD_INDEX
        file.defects.extend(_check_index(view, entries, hash_offset + 16, bucket_count))
    except MalformedInputError as error:
        file.defects.append(Defect(defect_kind, error.offset or 0, str(error)))
    return file


def _skip_summaries(view: View, version_word: int, offset: int) -> int:
    """Return the offset after the summaries that start at `offset`."""
    if version_word & VERSION_MASK < FIRST_WITH_SUMMARY:
        return offset
    for _ in range(2 if version_word & CONTEXT_SENSITIVE else 1):
        num_summary_fields, num_cutoff_entries = view.unpack_struct("<QQ", offset, "the summary")
        offset += 16 + 8 * num_summary_fields % (1 << 64) + 24 * num_cutoff_entries
    view.check_range(0, offset, "the summary")
    return offset


def _check_optional_parts(view: View, version_word: int, offsets: dict[str, int]) -> View:
    """Check that the parts at `offsets` are within `view`. Return the list of build ids."""
    ids = view.read_view(0, 0, "the list of build ids")
    for part, offset in offsets.items():
        if part == "build ids":
            (size,) = view.unpack_struct("<Q", offset, "the list of build ids")
            ids = view.read_view(offset + 8, size, "the list of build ids")
        elif part == "vtable names":
            # LLVM does not check its length.
            view.check_range(offset, 8, "the list of vtable names")
        elif version_word & (MEMORY_PROFILE if part == "memory profile" else TEMPORAL):
            if not offset:
                raise MalformedInputError(
                    f"its flags declare {part}, but the header has no offset for that part", 8
                )
            view.check_range(offset, 16, f"the {part}")
    return ids


class _NameEntries(NamedTuple):
    """One row for each hash table entry. All signed integers are file offsets."""

    offset: Ints
    bucket_offset: Ints
    records_offset: Ints
    end: Ints
    name_hash: Hashes


def _read_entries(view: View, offset: int, count: int, name_hasher: NameHasher) -> _NameEntries:
    """Read `count` entries from `offset`.

    An entry starts where the previous one ends, so only this step needs a loop.
    """
    data, unpack_sizes = view.data, struct.Struct("<8xQQ").unpack_from
    first_offset, file_size = offset, view.size
    offsets, hashes = array("q"), [NO_HASHES]
    remaining_in_bucket = 0
    try:
        for first in range(0, count, NAME_BATCH_SIZE):
            names = []
            for _ in range(min(count - first, NAME_BATCH_SIZE)):
                if not remaining_in_bucket:
                    remaining_in_bucket = data[offset] + 256 * data[offset + 1]
                    offset += BUCKET_HEADER_SIZE
                name_size, size = unpack_sizes(data, offset)
                name_offset = offset + ENTRY_HEADER_SIZE
                records_offset = name_offset + name_size
                end = records_offset + size
                if not (remaining_in_bucket and size) or size % 8 or end > file_size:
                    detail = f"entry {len(offsets) + 1:,} of {count:,} is malformed"
                    raise MalformedInputError(detail, offset)
                offsets.append(offset)
                names.append(data[name_offset:records_offset])
                offset = end
                remaining_in_bucket -= 1
            hashes.append(name_hasher(names))
    except IndexError, OverflowError, struct.error:
        detail = f"its entries extend past the end of the file, after {len(offsets):,} of {count:,}"
        raise MalformedInputError(detail, min(offset, view.size)) from None
    starts = np.frombuffer(offsets, np.int64)
    records = starts + ENTRY_HEADER_SIZE + gather_fields(data, starts + 8, "<i8")
    ends = records + gather_fields(data, starts + 16, "<i8")
    # Only a bucket header separates an entry from the previous one.
    previous_ends = np.roll(ends, 1)
    previous_ends[:1] = min(first_offset, file_size)
    return _NameEntries(
        offset=starts,
        bucket_offset=np.maximum.accumulate(previous_ends * (previous_ends != starts)),
        records_offset=records,
        end=ends,
        name_hash=np.concatenate(hashes),
    )


class _RecordExtents(NamedTuple):
    """One row for each record: its entry index, and the file offsets and lengths of its fields."""

    entry: Ints
    offset: Ints
    counts_offset: Ints
    sizes: Ints
    bitmap_offset: Ints
    bitmap_bytes: Ints
    end: Ints


def _read_records(
    view: View, version: int, entries: _NameEntries
) -> tuple[common.Counts, NDArray[np.uint8]]:
    """Return the counts and the concatenated bitmaps of all records of `entries`, in file order.

    Iteration n reads the nth record of all entries that have that many.
    """
    parts = [_RecordExtents(*[NO_INTS] * len(_RecordExtents._fields))]
    entry, offset = np.arange(len(entries.offset)), entries.records_offset
    while len(entry):
        parts.append(extents := _locate_fields(view, version, entry, offset, entries.end[entry]))
        has_more = extents.end < entries.end[entry]
        entry, offset = entry[has_more], extents.end[has_more]
    records = _RecordExtents(*map(np.concatenate, zip(*parts, strict=True)))
    if len(records.entry) > len(entries.offset):
        file_order = np.argsort(records.offset, kind="stable")
        records = _RecordExtents(*(column[file_order] for column in records))

    def gather_words(starts: Ints, sizes: Ints) -> Ints:
        return gather_fields(view.data, expand_ranges(starts, sizes, step=8), "<i8")

    counts = common.Counts(
        entries.name_hash[records.entry],
        gather_fields(view.data, records.offset, "<u8"),
        records.sizes,
        records.bitmap_bytes,
        gather_words(records.counts_offset, records.sizes),
    )
    # Each byte of a bitmap is stored as a word.
    return counts, gather_words(records.bitmap_offset, records.bitmap_bytes).astype(np.uint8)


def _locate_fields(view: View, version: int, entry: Ints, start: Ints, end: Ints) -> _RecordExtents:
    """Locate the fields of the records at offsets `start`, whose entries end at `end`.

    Depending on `version`, a record has a hash, counters, a bitmap, uniform counters and value
    data.
    """

    def require_within_entry(field_end: Ints) -> None:
        if (overruns := field_end > end).any():
            raise MalformedInputError("a record is larger than its entry", int(start[overruns][0]))

    def read_length(offset: Ints) -> Ints:
        """Return the lengths at `offset`, clamped to the file size so that sums cannot overflow."""
        require_within_entry(offset + 8)
        return np.asarray(np.minimum(gather_fields(view.data, offset, "<u8"), view.size), np.int64)

    require_within_entry(start + 16)
    if version == VERSION_WITHOUT_NUM_COUNTERS:
        counts_offset, sizes = start + 8, (end - start) // 8 - 1
    else:
        counts_offset, sizes = start + 16, read_length(start + 8)
    offset = counts_offset + 8 * sizes
    bitmap_offset, bitmap_bytes = offset + 8, np.zeros_like(offset)
    if version >= FIRST_WITH_BITMAPS:
        bitmap_bytes = read_length(offset)
        offset = bitmap_offset + 8 * bitmap_bytes
    if version >= FIRST_WITH_UNIFORM_COUNTERS:
        offset = offset + 8 + (read_length(offset) + 7) // 8 * 8
    if version >= FIRST_WITH_VALUE_DATA:
        max_kinds = 3 if version >= FIRST_WITH_VTABLES else 2
        has_values = read_length(offset) != NO_VALUE_DATA
        value_sizes = np.full(len(offset), NO_VALUE_DATA)
        value_sizes[has_values] = [
            common.read_value_data_size(
                view.read_view(0, entry_end, "an entry"), values_offset, "<", max_kinds
            )
            for values_offset, entry_end in iterate_rows(offset[has_values], end[has_values])
        ]
        offset = offset + value_sizes
    require_within_entry(offset)
    return _RecordExtents(
        entry=entry,
        offset=start,
        counts_offset=counts_offset,
        sizes=sizes,
        bitmap_offset=bitmap_offset,
        bitmap_bytes=bitmap_bytes,
        end=offset,
    )


def _check_index(view: View, entries: _NameEntries, offset: int, bucket_count: int) -> list[Defect]:
    """Return a defect for each entry that a lookup in the bucket offsets at `offset` would miss.

    llvm-profdata iterates over the entries, but llvm-cov looks them up by hash.
    """
    if bucket_count.bit_count() != 1:
        raise MalformedInputError(
            f"its hash table has {bucket_count:,} buckets, not a power of two", offset - 16
        )
    buckets = view.read_array(np.dtype("<u8"), offset, bucket_count, "the hash table")
    starts, hashes = entries.bucket_offset.astype(np.uint64), entries.name_hash
    if not (find_indexes(starts, np.sort(buckets[buckets > 0])) >= 0).all():
        raise MalformedInputError("its hash table has an offset at which no bucket starts", offset)
    is_unreachable = buckets[hashes & np.uint64(bucket_count - 1)] != starts
    is_unreachable |= gather_fields(view.data, entries.offset, "<u8") != hashes
    return [
        Defect(
            DefectKind.MISPLACED_ENTRY,
            entry_offset,
            "is not stored under the hash of its name",
            name_hash,
        )
        for entry_offset, name_hash in iterate_rows(
            entries.offset[is_unreachable], hashes[is_unreachable]
        )
    ]
