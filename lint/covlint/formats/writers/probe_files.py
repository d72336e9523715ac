"""Minimal files of each format version: one function with one line, executed once."""

import struct
from typing import IO

import numpy as np

from covlint.containers.view import align_to_8
from covlint.formats import data
from covlint.formats.mapping.block import RegionKind
from covlint.formats.mapping.counters import COUNTER, encode_counter
from covlint.formats.mapping.regions import DecodedMapping, Region
from covlint.formats.names import hash_name
from covlint.formats.profile import raw_header
from covlint.formats.profile.magics import RAW_MAGICS
from covlint.formats.writers import encode, indexed
from covlint.formats.writers.coverage_object import RecordGroup, write_coverage_object
from covlint.support.arrays import NO_HASHES

FUNCTION_HASH = 1
FIRST_COUNTER = encode_counter(0, COUNTER)
OLDEST_MAPPING = 4  # the oldest mapping format that `encode` writes


def make_raw_profile(function: bytes, version: int) -> bytes:
    record = np.zeros(1, data.get_record_dtype(version, "<", 8))
    record["name_hash"], record["func_hash"] = hash_name(function), FUNCTION_HASH
    record["num_counters"] = 1
    names = encode.encode_names([function])
    fields = {
        "num_data": 1,
        "num_counters": 1,
        "names_size": len(names),
        "value_kind_last": record["num_value_sites"].size - 1,
    }
    header = [version, *(fields.get(field, 0) for field in raw_header.HEADERS[version])]
    magic = next(magic for magic, target in RAW_MAGICS.items() if target == ("<", 8))
    counter = struct.pack("<Q", 1)
    encoded = magic + np.array(header, "<u8").tobytes() + record.tobytes() + counter + names
    return encoded.ljust(align_to_8(len(encoded)), b"\0")


def make_empty_indexed_profile(version: int) -> bytes:
    contents = indexed.ProfileContents(
        names=[], records=data.DataTable.concatenate_parts([]), counts=NO_HASHES, bitmaps=NO_HASHES
    )
    return b"".join(indexed.encode_indexed_profile(contents, version))


def write_object(
    file: IO[bytes], function: bytes, version: int, use_covnames: bool = False
) -> None:
    """Write an object with `function` in mapping format `version`.

    If `use_covnames`, the name is in `__llvm_covnames`, and `__llvm_prf_names` is empty.
    """
    region = Region(
        file=0,
        kind=RegionKind.CODE,
        counter=FIRST_COUNTER,
        false_counter=0,
        line=1,
        column=1,
        end_line=1,
        end_column=2,
        details=(),
        value_index=0,
    )
    records = RecordGroup(
        name_hash=np.array([hash_name(function)], np.uint64),
        func_hash=np.array([FUNCTION_HASH], np.uint64),
        unit=np.zeros(1, np.int64),
        mapping=np.zeros(1, np.int64),
        filenames_by_unit={0: [b"/tiny.c"]},
        encoded_mappings=[encode.encode_mapping(DecodedMapping([0], [], [region]))],
    )
    names = [encode.encode_names([function])]
    write_coverage_object(
        file,
        name_chunks=[] if use_covnames else names,
        record_groups=[records],
        version=version,
        extra_sections={"__llvm_covnames": names} if use_covnames else {},
    )
