"""Detect sample and heap profiles, which have the suffixes of coverage profiles but no coverage."""

import re
import struct

from covlint.formats.profile.magics import INDEXED_MAGIC
lazy from covlint.formats.profile.indexed import is_heap_only_profile  # imports NumPy

RAW_HEAP_MAGIC = b"\x81rforpm\xff"
_HEAP_HEADER = struct.Struct("<16x4Q")  # total size, and the offsets of the three parts
# "SPROF42" and a byte for the encoding, as one ULEB128 number.
_BINARY_SAMPLES = re.compile(rb"[\x80-\xff][\xe4\xe5]\xd0\xb1\xf4\xc9\x94\xa8\x53")
# A function with its two totals, then an indented line of its body.
_TEXT_SAMPLES = re.compile(rb"(#.*\n)*\S.*:\d+:\d+\r?\n +[\d!]")


def _is_raw_heap_profile(head: bytes) -> bool:
    """Check the magic and the header in `head`: a coverage profile's magic differs by only one
    bit.
    """
    if not head.startswith(RAW_HEAP_MAGIC) or len(head) < _HEAP_HEADER.size:
        return False
    total_size, *part_offsets = _HEAP_HEADER.unpack_from(head)
    return bool(
        _HEAP_HEADER.size <= part_offsets[0] <= part_offsets[1] <= part_offsets[2] <= total_size
    )


def is_sample_or_heap_profile(head: bytes) -> bool:
    if head.startswith(INDEXED_MAGIC):
        return is_heap_only_profile(head)
    return (
        _is_raw_heap_profile(head)
        or bool(_BINARY_SAMPLES.match(head))
        or (b"\0" not in head and bool(_TEXT_SAMPLES.match(head)))
    )
