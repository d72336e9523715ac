"""Decode all ULEB128 values of a block of mappings with array operations."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from covlint.containers.view import read_uleb
from covlint.support.arrays import Ints, Mask, gather_fields

# No field may exceed 32 bits, so larger values are clamped to this.
TOO_LARGE = 1 << 35
RUNS_PAST_END = TOO_LARGE + 1
# Trailing zeros, so that a truncated region can be read without a bounds check.
PADDING = 12
# Byte count -> the bits of that many bytes, without their continuation bits.
_PAYLOAD_MASKS = np.array([0x7F7F7F7F7F >> 8 * (5 - byte_count) for byte_count in range(6)])


class Numbers(NamedTuple):
    value: NDArray[Any]  # uint32, or int64 if a value is larger; followed by PADDING zeros
    offsets: Ints  # value index -> byte offset; one extra element for the end
    first: Ints  # mapping index -> its first value index; one extra element for the total


def _find_value_starts(is_last_byte: Mask) -> Ints:
    """Return the byte offset of every value, followed by the end offset."""
    return np.flatnonzero(np.concatenate(([True], is_last_byte)))


def _read_long_values(blob: bytes, is_last_byte: Mask) -> dict[int, int]:
    """Return the values of more than five bytes, by offset. They are rare.

    LLVM ends a value where it overflows; such ends are added to `is_last_byte`.
    """
    continues = ~is_last_byte
    continues_twice = continues[:-1] & continues[1:]
    if not (continues_twice[:-3] & continues_twice[2:-1] & continues[4:]).any():
        return {}
    offsets, long_values = _find_value_starts(is_last_byte), {}
    for index in np.flatnonzero(np.diff(offsets) > 5):
        encoded, start = blob[offsets[index] : offsets[index + 1]], 0
        while start < len(encoded):
            value, end = read_uleb(encoded, start)
            long_values[int(offsets[index]) + start] = min(value, TOO_LARGE)
            is_last_byte[offsets[index] + min(end, len(encoded)) - 1] = True
            start = end
    return long_values


def _read_multibyte_values(blob: bytes, offsets: Ints, indexes: Ints) -> Ints:
    """Return the values with `indexes`, from at most the first five bytes of each."""
    starts = offsets.take(indexes)
    words = gather_fields(blob + bytes(8), starts, "<i8")
    words &= _PAYLOAD_MASKS.take(offsets[1:].take(indexes) - starts, mode="clip")
    values = words & 0x7F
    for byte_index in range(1, 5):
        words >>= 1
        values |= words & 0x7F << 7 * byte_index
    return values


def decode_numbers(blob: bytes, bounds: Ints) -> Numbers:
    """Decode `blob`. `bounds` holds the offset of each mapping, followed by the end offset.

    A value ends at a byte below 0x80, or at the end of its mapping.
    """
    data = np.frombuffer(blob, np.uint8)
    is_last_byte = data < 0x80
    ends = bounds[1:][bounds[1:] > bounds[:-1]] - 1
    truncated_ends = ends[~is_last_byte.take(ends)]
    is_last_byte[truncated_ends] = True
    long_values = _read_long_values(blob, is_last_byte)
    offsets = _find_value_starts(is_last_byte)

    first_byte = data.take(offsets[:-1])
    value: NDArray[Any] = np.empty(len(first_byte) + PADDING, np.uint32)
    value[:-PADDING], value[-PADDING:] = first_byte, 0
    multibyte_indexes = np.flatnonzero(first_byte >= 0x80)
    multibyte_values = _read_multibyte_values(blob, offsets, multibyte_indexes)
    if long_values or len(truncated_ends) or multibyte_values.max(initial=0) >> 32:
        value = value.astype(np.int64)
    value[multibyte_indexes] = multibyte_values
    if value.dtype == np.int64:
        value[offsets.searchsorted(list(long_values))] = list(long_values.values())
        value[offsets.searchsorted(truncated_ends, side="right") - 1] = RUNS_PAST_END
    return Numbers(value=value, offsets=offsets, first=offsets.searchsorted(bounds))
