"""Structures common to raw and indexed profiles: build ids, value data and counts."""

from typing import NamedTuple

import numpy as np

from covlint.containers.view import MalformedInputError, View, align_to_8
from covlint.support.arrays import NO_HASHES, NO_INTS, Hashes, Ints


class Counts(NamedTuple):
    """One row for each record. `values` has their counters, concatenated in record order."""

    name_hash: Hashes
    func_hash: Hashes
    sizes: Ints
    bitmap_bytes: Ints
    values: Ints

    @staticmethod
    def concatenate_parts(parts: list[Counts]) -> Counts:
        empty = Counts(NO_HASHES, NO_HASHES, NO_INTS, NO_INTS, NO_INTS)
        return Counts(*map(np.concatenate, zip(empty, *parts, strict=True)))


def read_build_ids(ids: View, byte_order: str, padded: bool = True) -> tuple[bytes, ...]:
    """Return the length-prefixed build ids in `ids`. If `padded`, each is padded to 8 bytes."""
    build_ids, offset = [], 0
    while offset < ids.size:
        (size,) = ids.unpack_struct(f"{byte_order}Q", offset, "a build id")
        padded_size = align_to_8(size) if padded else size
        if not size or offset + 8 + padded_size > ids.size:
            raise MalformedInputError(
                f"a build id declares a length of {size:,}", ids.start + offset
            )
        build_ids.append(ids.read_bytes(offset + 8, size, "a build id"))
        offset += 8 + padded_size
    return tuple(build_ids)


def read_value_data_size(view: View, offset: int, byte_order: str, max_kinds: int) -> int:
    """Validate the `ValueProfData` block at `offset` as LLVM does, and return its size.

    `max_kinds` is the number of value kinds that the profile version supports.
    """
    total_size, num_value_kinds = view.unpack_struct(f"{byte_order}II", offset, "value data")
    block = view.read_view(offset, total_size, "value data")
    if num_value_kinds > max_kinds or total_size % 8 or total_size < 8:
        raise MalformedInputError(
            f"value data of {total_size:,} bytes has {num_value_kinds:,} kinds", block.start
        )
    record_offset = 8
    for _ in range(num_value_kinds):
        kind, num_value_sites = block.unpack_struct(f"{byte_order}II", record_offset, "value data")
        record_offset += align_to_8(8 + num_value_sites) + 16 * sum(
            block.read_bytes(record_offset + 8, num_value_sites, "value data")
        )
        if kind >= max_kinds or record_offset > total_size:
            raise MalformedInputError(
                f"value data has an unknown kind or exceeds its size of {total_size:,} bytes",
                block.start,
            )
    return int(total_size)
