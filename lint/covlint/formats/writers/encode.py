"""Encode names, units, records and mappings: little-endian, with records in `__llvm_covfun`."""

import struct
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from covlint.containers.view import align_to_8
from covlint.formats.mapping.block import EXPANSION_BIT, GAP_BIT, U32_MAX, RegionKind
from covlint.formats.mapping.headers import RECORD_HEADER, RECORD_HEADER_SIZE
from covlint.formats.mapping.regions import DecodedMapping, Region
from covlint.formats.mapping.values import HEAD_PAYLOAD_SHIFT
from covlint.formats.names import SEPARATOR, Chunk, hash_name
from covlint.support.arrays import Hashes, Ints

RECORD_BATCH_SIZE = 1 << 16


def encode_uleb(*values: int) -> bytes:
    encoded = bytearray()
    for value in values:
        while value >= 0x80:
            encoded.append(value & 0x7F | 0x80)
            value >>= 7
        encoded.append(value)
    return bytes(encoded)


def encode_names(names: Iterable[bytes]) -> bytes:
    """Return the non-empty `names` as one uncompressed chunk, or b"" if there are none."""
    payload = SEPARATOR.join(filter(None, names))
    return encode_uleb(len(payload), 0) + payload if payload else b""


def encode_names_chunk(chunk: Chunk) -> bytes:
    return (
        encode_uleb(chunk.decompressed_size, len(chunk.payload) if chunk.compressed else 0)
        + chunk.payload
    )


def encode_unit(filenames: list[bytes], version: int) -> tuple[bytes, int]:
    """Return a unit header with its file list, and the hash by which records refer to it."""
    entries = b"".join(encode_uleb(len(name)) + name for name in filenames)
    file_list = encode_uleb(len(filenames), len(entries), 0) + entries
    encoded = struct.pack("<4I", 0, len(file_list), 0, version - 1) + file_list
    return encoded.ljust(align_to_8(len(encoded)), b"\0"), hash_name(file_list)


def encode_records(
    name_hash: Hashes,
    func_hash: Hashes,
    unit_hash: Hashes,
    mapping: Ints,
    encoded_mappings: list[bytes],
) -> Iterator[bytes]:
    """Yield the encoded records in batches.

    Record i has the mapping `encoded_mappings[mapping[i]]`.
    """
    headers = np.empty(len(name_hash), RECORD_HEADER.newbyteorder("<"))
    headers["name_hash"], headers["func_hash"] = name_hash, func_hash
    headers["filenames_ref"] = unit_hash
    headers["data_size"] = np.array(list(map(len, encoded_mappings)), np.uint32)[mapping]
    padded_mappings = [
        encoded.ljust(align_to_8(RECORD_HEADER_SIZE + len(encoded)) - RECORD_HEADER_SIZE, b"\0")
        for encoded in encoded_mappings
    ]
    for start in range(0, len(headers), RECORD_BATCH_SIZE):
        rows = slice(start, start + RECORD_BATCH_SIZE)
        encoded_headers = headers[rows].view(f"V{RECORD_HEADER_SIZE}").tolist()
        yield b"".join(
            chain.from_iterable(
                zip(
                    encoded_headers,
                    map(padded_mappings.__getitem__, mapping[rows].tolist()),
                    strict=True,
                )
            )
        )


def _encode_region_head(region: Region) -> list[int]:
    """Return the values of `region` that precede its source range."""
    if region.kind in (RegionKind.CODE, RegionKind.GAP):
        return [region.counter]
    if region.kind is RegionKind.EXPANSION:
        return [region.details[0] << HEAD_PAYLOAD_SHIFT | EXPANSION_BIT]
    counters = (
        [region.counter, region.false_counter]
        if region.kind in (RegionKind.BRANCH, RegionKind.CONDITION)
        else []
    )
    return [region.kind << HEAD_PAYLOAD_SHIFT, *counters, *region.details]


def encode_mapping(decoded: DecodedMapping) -> bytes:
    files, expressions, regions = decoded
    values = [len(files), *files, len(expressions), *chain.from_iterable(expressions)]
    regions_by_file: list[list[Region]] = [[] for _ in files]
    for region in regions:
        regions_by_file[region.file].append(region)
    for file_regions in regions_by_file:
        values.append(len(file_regions))
        line = 0
        for region in file_regions:
            column, end_column = (
                (0, 0) if region.end_column == U32_MAX else (region.column, region.end_column)
            )
            values += [
                *_encode_region_head(region),
                (region.line - line) & U32_MAX,
                column,
                region.end_line - region.line,
            ]
            values.append(end_column | (GAP_BIT if region.kind is RegionKind.GAP else 0))
            line = region.line
    return encode_uleb(*values)
