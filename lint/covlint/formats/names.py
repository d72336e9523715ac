"""Decode the function names (`__llvm_prf_names`) of binaries and raw profiles.

Each translation unit contributes a chunk: | uncompressed size | compressed size, or 0 | names |
"""

import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from importlib import import_module
from itertools import batched
from typing import NamedTuple
lazy import hashlib

import numpy as np

from covlint.containers.decompression import HUGE_ALLOCATION, Inflater, check_ratio
from covlint.containers.view import Buffer, read_uleb, skip_zeros
from covlint.formats.defects import Defect, DefectKind
from covlint.support import limits
from covlint.support.arrays import NO_HASHES, Hashes
from covlint.support.errors import LimitError

try:  # CPython's own MD5 starts faster than OpenSSL's, which is a third of the time for a name
    md5 = import_module("_md5").md5
except ImportError:
    md5 = partial(hashlib.md5, usedforsecurity=False)

SEPARATOR = b"\x01"
_get_digest = type(md5()).digest


def _compute_digests(names: Iterable[bytes]) -> bytes:
    return b"".join(map(_get_digest, map(md5, names)))


def _truncate_digests(digests: bytes | bytearray) -> Hashes:
    return np.frombuffer(digests, "<u8")[::2].astype(np.uint64)


def hash_names(names: Iterable[bytes]) -> Hashes:
    """Return LLVM's hash of each name: the first 8 bytes of its MD5 digest."""
    return _truncate_digests(b"".join(map(_compute_digests, batched(names, 1024, strict=False))))


def hash_name(name: bytes) -> int:
    return int.from_bytes(md5(name).digest()[:8], "little")


class PackedChunk(NamedTuple):
    """The encoded names of one translation unit."""

    payload: bytes
    compressed: bool
    declared_size: int


ChunkDefects = tuple[tuple[DefectKind, str], ...]


class UnpackedChunk(NamedTuple):
    hashes: Hashes | None  # None if the chunk does not decompress
    decompressed_size: int
    defects: ChunkDefects


class Chunk(NamedTuple):
    """The names of one unit in one file.

    Equal chunks of other files share `payload` and `hashes`.
    """

    offset: int
    payload: bytes
    compressed: bool
    decompressed_size: int
    hashes: Hashes

    def decompress_payload(self) -> bytes:
        return (
            zlib.decompress(self.payload, bufsize=self.decompressed_size + 1)
            if self.compressed
            else self.payload
        )

    def split_names(self) -> list[bytes]:
        return self.decompress_payload().split(SEPARATOR)


class EncodedNames(NamedTuple):
    chunks: list[Chunk]
    defects: list[Defect]

    @property
    def hashes(self) -> Hashes:
        """The name hashes of all chunks, in file order."""
        if len(self.chunks) == 1:
            return self.chunks[0].hashes
        return np.concatenate([NO_HASHES, *(chunk.hashes for chunk in self.chunks)])

    @staticmethod
    def concatenate_parts(parts: list[EncodedNames]) -> EncodedNames:
        return EncodedNames(
            [chunk for part in parts for chunk in part.chunks],
            [defect for part in parts for defect in part.defects],
        )

    @staticmethod
    def from_names(names: list[bytes], offset: int) -> EncodedNames:
        """Return `names` as one chunk at file offset `offset`, for formats that have no chunks."""
        payload = SEPARATOR.join(names)
        if payload.count(SEPARATOR) >= len(names):
            payload = SEPARATOR.join(name.replace(SEPARATOR, b"?") for name in names)
        chunk = Chunk(offset, payload, False, len(payload), hash_names(names))
        return EncodedNames([chunk] if names else [], [])


class Framing(NamedTuple):
    """A names section split into chunks that are not yet decompressed."""

    chunks: list[tuple[int, PackedChunk]]  # pairs of file offset and chunk
    defects: list[Defect]


def split_chunks(data: Buffer, offset: int, end: int, base: int = 0) -> Framing:
    """Split `data` from `offset` to `end` into chunks.

    Like LLVM, this trusts the declared sizes, so the last chunk may extend past `end`.
    Reported offsets are `base` plus the offset in `data`.
    """
    framing = Framing([], [])
    while offset < end:
        uncompressed_size, start = read_uleb(data, offset)
        compressed_size, start = read_uleb(data, start)
        stop = start + (compressed_size or uncompressed_size)
        if stop > len(data) and not compressed_size:
            detail = f"a chunk of {uncompressed_size:,} bytes extends past the end of the file"
            framing.defects.append(Defect(DefectKind.NAMES_PAST_FILE, base + offset, detail))
            break
        if stop > end:
            detail = f"the last chunk extends {stop - end:,} bytes past its section"
            framing.defects.append(Defect(DefectKind.NAMES_OVERRUN, base + offset, detail))
        payload = data[start : min(stop, len(data))]
        framing.chunks.append(
            (base + offset, PackedChunk(payload, compressed_size > 0, uncompressed_size))
        )
        offset = skip_zeros(data, max(stop, offset + 1), end)
    return framing


class ChunkPool:
    """Interns chunks, so that equal chunks share one object."""

    def __init__(self, known: Iterable[PackedChunk] = ()) -> None:
        self._chunks = {packed: packed for packed in known}

    def frame_chunks(self, data: Buffer, offset: int, end: int, base: int = 0) -> Framing:
        """Return the result of `split_chunks`, with interned chunks."""
        chunks, defects = split_chunks(data, offset, end, base)
        return Framing(
            [
                (chunk_offset, self._chunks.setdefault(chunk, chunk))
                for chunk_offset, chunk in chunks
            ],
            defects,
        )


class UnpackedChunks(NamedTuple):
    """Several chunks with their hashes in one array: a Rust program has thousands of small
    chunks.
    """

    hashes: Hashes
    # by chunk: name count, decompressed size and defects
    chunks: list[tuple[int, int, ChunkDefects]]

    def iterate_chunks(self) -> Iterator[UnpackedChunk]:
        start = 0
        for count, decompressed_size, defects in self.chunks:
            yield UnpackedChunk(
                self.hashes[start : start + count] if count else None, decompressed_size, defects
            )
            start += count


def _unpack_chunk(
    packed: PackedChunk, inflater: Inflater, digests: bytearray
) -> tuple[int, int, ChunkDefects]:
    """Append the name digests of `packed` to `digests`. Return its name count, size and defects."""
    payload, compressed, declared_size = packed
    decompressed = inflater.inflate_stream(payload, declared_size) if compressed else payload
    defects = []
    if compressed and declared_size >= HUGE_ALLOCATION:
        detail = f"a chunk declares an uncompressed size of {declared_size:,} bytes"
        defects.append((DefectKind.HUGE_ALLOCATION, detail))
    elif decompressed is None:
        detail = f"a chunk does not decompress to the declared {declared_size:,} bytes"
        defects.append((DefectKind.BAD_ZLIB, detail))
    if decompressed is None:
        return 0, 0, tuple(defects)
    names = decompressed.split(SEPARATOR, limits.MAX_NAMES_PER_STREAM)
    if len(names) > limits.MAX_NAMES_PER_STREAM:
        raise LimitError(
            f"a translation unit exceeds the limit of {limits.MAX_NAMES_PER_STREAM:,} names"
        )
    if not all(names):
        defects.append((DefectKind.EMPTY_NAME, "a chunk contains an empty name"))
    digests += _compute_digests(names)
    return len(names), len(decompressed), tuple(defects)


def unpack_chunks(chunks: list[PackedChunk]) -> UnpackedChunks:
    """Decompress and hash `chunks`. They must be from one input: they share its size limit."""
    inflater, digests = Inflater(), bytearray()
    summaries = [_unpack_chunk(packed, inflater, digests) for packed in chunks]
    return UnpackedChunks(_truncate_digests(digests), summaries)


def assemble_names(framing: Framing, cache: Mapping[PackedChunk, UnpackedChunk]) -> EncodedNames:
    """Return the names of `framing`. `cache` must contain all of its chunks."""
    names = EncodedNames([], list(framing.defects))
    for offset, packed in framing.chunks:
        hashes, decompressed_size, defects = cache[packed]
        names.defects.extend(Defect(kind, offset, detail) for kind, detail in defects)
        if hashes is not None:
            names.chunks.append(
                Chunk(offset, packed.payload, packed.compressed, decompressed_size, hashes)
            )
    # A repeated chunk is decompressed only once, but each copy of its hashes uses memory.
    encoded_size = sum(len(chunk.payload) for chunk in names.chunks)
    check_ratio(encoded_size, sum(chunk.decompressed_size for chunk in names.chunks))
    names.defects.sort(key=lambda defect: defect.offset)
    return names


def decode_names(framing: Framing, cache: dict[PackedChunk, UnpackedChunk]) -> EncodedNames:
    """Return the names of `framing`.

    Chunks that are not in `cache` are unpacked and added to it.
    """
    new_chunks = list(dict.fromkeys(packed for _, packed in framing.chunks if packed not in cache))
    cache.update(zip(new_chunks, unpack_chunks(new_chunks).iterate_chunks(), strict=True))
    return assemble_names(framing, cache)
