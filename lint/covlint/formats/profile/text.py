"""Decode text profiles (`llvm-profdata merge -text`): one name or number on each line."""

from array import array

import numpy as np

from covlint.containers.view import MalformedInputError, View
from covlint.formats.defects import Defect, DefectKind
from covlint.formats.names import hash_names
from covlint.formats.profile import common
from covlint.formats.profile.indexed import IndexedFile
from covlint.formats.profile.name_hashers import NameHasher
from covlint.formats.profile.text_lines import (
    ASCII_TEXT,
    FLAGS,
    TRACES,
    LineCursor,
    TruncatedInputError,
)
from covlint.support import limits
from covlint.support.errors import LimitError

NUM_VALUE_KINDS, MEMOP_SIZE_KIND = 3, 1


def decode_text_profile(view: View, name_hasher: NameHasher = hash_names) -> IndexedFile:
    """Decode `view` up to its first defect. Only `name_hasher` receives the names."""
    if view.size > limits.MAX_INFLATED_SECTION_BYTES:
        raise LimitError(
            f"text profile size {view.size:,} bytes exceeds the limit of "
            f"{limits.MAX_INFLATED_SECTION_BYTES // limits.MIB} MiB"
        )
    file = IndexedFile(version_word=None, build_ids=(), counts=None, defects=[], is_text=True)
    if not ASCII_TEXT.fullmatch(view.read_prefix(8)):
        file.defects.append(
            Defect(DefectKind.NOT_A_PROFILE, 0, "it does not start with ASCII text")
        )
        return file
    lines = LineCursor(view.read_prefix(view.size))
    defect_kind = DefectKind.PROFILE_HEADER
    try:
        file = file._replace(version_word=_read_flags(lines))
        defect_kind = DefectKind.BAD_ENTRY
        return _read_records(file, lines, name_hasher)
    except MalformedInputError as error:
        kind = (
            DefectKind.PROFILE_TRUNCATED if isinstance(error, TruncatedInputError) else defect_kind
        )
        file.defects.append(Defect(kind, 0, str(error)))
        return file


def _read_flags(lines: LineCursor) -> int:
    """Read the header lines, and return their flags as a version word."""
    flags = 0
    while lines.next_line.startswith(b":"):
        if (flag := lines.read_line("a flag").lower()) not in FLAGS:
            raise lines.make_error("a known flag")
        flags |= FLAGS[flag]
        if flag == TRACES:
            trace_count = lines.read_prefixed_integer("a number of traces", 32)
            lines.read_prefixed_integer("the size of a stream of traces")
            for _ in range(trace_count):
                lines.read_prefixed_integer("a weight")
                lines.read_line("a trace")
    return flags


def _read_records(file: IndexedFile, lines: LineCursor, name_hasher: NameHasher) -> IndexedFile:
    """Return `file` with the records in the remaining `lines`."""
    names, bitmaps = [], bytearray()
    hashes, values, sizes, bitmap_sizes = array("Q"), array("Q"), array("q"), array("q")
    while lines.next_line:
        names.append(lines.read_line("a name"))
        hashes.append(lines.read_prefixed_integer("a hash"))
        sizes.append(lines.read_decimal("a number of counters", range(1, 1 << 63)))
        values.extend(lines.read_decimal("a count") for _ in range(sizes[-1]))
        has_bitmap = lines.next_line.startswith(b"$")
        bitmap_sizes.append(
            lines.read_prefixed_integer("a bitmap's size", 63, b"$") if has_bitmap else 0
        )
        bitmaps.extend(
            lines.read_prefixed_integer("a bitmap's byte", 8) for _ in range(bitmap_sizes[-1])
        )
        if lines.next_line.isdigit():
            _skip_value_data(lines)
    counts = common.Counts(
        name_hash=name_hasher(names),
        func_hash=np.frombuffer(hashes, np.uint64),
        sizes=np.frombuffer(sizes, np.int64),
        bitmap_bytes=np.frombuffer(bitmap_sizes, np.int64),
        values=np.frombuffer(values, np.int64),
    )
    return file._replace(counts=counts, bitmaps=np.frombuffer(bitmaps, np.uint8))


def _skip_value_data(lines: LineCursor) -> None:
    for _ in range(lines.read_decimal("a number of value kinds", range(1, NUM_VALUE_KINDS + 1))):
        kind = lines.read_decimal("a value kind", range(NUM_VALUE_KINDS))
        for _ in range(lines.read_decimal("a number of value sites")):
            for _ in range(lines.read_decimal("a number of values")):
                value, colon, count = lines.read_line("a value").rpartition(b":")
                if not (colon and count.isdigit() and (kind != MEMOP_SIZE_KIND or value.isdigit())):
                    raise lines.make_error("a value and its count")
