"""Decode the header of one module of a raw profile, and compute the offsets of its parts."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from covlint.containers.view import MalformedInputError, View, align_to_8
from covlint.formats import data
from covlint.formats.defects import Defect, DefectKind
from covlint.formats.profile import common
from covlint.formats.profile.flags import ONE_BYTE_COUNTERS, VERSION_MASK
from covlint.formats.profile.magics import RAW_MAGICS

_COUNTER_FIELDS = (
    "num_data",
    "padding_bytes_before_counters",
    "num_counters",
    "padding_bytes_after_counters",
)
_V9_PREFIX = (
    "binary_ids_size",
    *_COUNTER_FIELDS,
    "num_bitmap_bytes",
    "padding_bytes_after_bitmap_bytes",
)
_UNIFORM_FIELDS = (
    "num_uniform_counters",
    "padding_bytes_after_uniform_counters",
    "uniform_counters_delta",
)
_V4_SUFFIX = ("names_size", "counters_delta", "names_delta", "value_kind_last")
_V9_NAME_FIELDS = ("names_size", "counters_delta", "bitmap_delta", "names_delta")
_V10_SUFFIX = (*_V9_NAME_FIELDS, "num_vtables", "vnames_size", "value_kind_last")
# Raw version -> the 64-bit fields after the magic and the version, as in InstrProfData.inc.
HEADERS: frozendict[int, tuple[str, ...]] = frozendict(
    {
        4: ("num_data", "num_counters", *_V4_SUFFIX),
        5: (*_COUNTER_FIELDS, *_V4_SUFFIX),
        7: ("binary_ids_size", *_COUNTER_FIELDS, *_V4_SUFFIX),
        8: ("binary_ids_size", *_COUNTER_FIELDS, *_V4_SUFFIX),
        9: (*_V9_PREFIX, *_V9_NAME_FIELDS, "value_kind_last"),
        10: (*_V9_PREFIX, *_V10_SUFFIX),
        11: (*_V9_PREFIX, *_UNIFORM_FIELDS, *_V10_SUFFIX),
    }
)
FIRST_WITH_PADDED_BUILD_IDS = 8
U64 = (1 << 64) - 1
# The C library writes a file in multiples of its buffer size, which is a multiple of this.
WRITE_BLOCK_SIZE = 1024


class FatalDefectError(Exception):
    """A defect after which the rest of the file cannot be decoded."""

    def __init__(self, kind: DefectKind, offset: int, detail: str) -> None:
        self.defect = Defect(kind, offset, detail)


class _HeaderFields(dict[str, int]):
    def __missing__(self, field: str) -> int:
        return 0  # a field that this version does not have


@dataclass(frozen=True, eq=False, kw_only=True)
class RawHeader:
    """Recently read headers with equal contents are one object."""

    start: int
    version_word: int
    byte_order: str
    record: np.dtype[Any]
    counter_width: int
    fields: _HeaderFields
    starts: dict[str, int]  # part name -> file offset
    sizes: dict[str, int]  # part name -> size in bytes
    end: int  # file offset after the last part, where the value data starts

    @property
    def version(self) -> int:
        return self.version_word & VERSION_MASK

    @property
    def counter_count(self) -> int:
        return self.sizes["counters"] // self.counter_width

    def read_build_ids(self, view: View) -> tuple[bytes, ...]:
        """Return the build ids of the module; empty if the file ends within them."""
        offset, size = self.starts["ids"], self.sizes["ids"]
        is_padded = self.version >= FIRST_WITH_PADDED_BUILD_IDS
        if size % 8 and is_padded:
            raise FatalDefectError(
                DefectKind.PROFILE_HEADER,
                offset,
                f"its build ids have a size of {size:,} bytes, not a multiple of 8",
            )
        if offset + size > view.size:
            return ()
        try:
            return common.read_build_ids(
                view.read_view(offset, size, "ids"), self.byte_order, is_padded
            )
        except MalformedInputError as error:
            raise FatalDefectError(DefectKind.BINARY_IDS, offset, str(error)) from None


def find_nested_header(view: View, start: int) -> int | None:
    """Return the offset of a header that another process wrote into the module at `start`, or None.

    A corrupt size also extends a module over the next header. So the nested header must be at a
    block boundary, or have the same fields as the module's.
    """
    header = read_header(view, start)
    header_bytes = view.read_bytes(start, header.starts["ids"] - start, "the header")
    offset = view.find_bytes(header_bytes[:8], start + 8)
    if not 0 <= offset < header.end:
        return None
    is_copy = view.data[offset : offset + len(header_bytes)] == header_bytes
    return offset if is_copy or (offset - start) % WRITE_BLOCK_SIZE == 0 else None


def read_header(view: View, start: int) -> RawHeader:
    """Decode the module header at file offset `start`, or raise FatalDefectError."""
    byte_order, pointer_size = RAW_MAGICS[view.read_prefix(8)]
    try:
        (version_word,) = view.unpack_struct(f"{byte_order}Q", start + 8, "the header")
        version = version_word & VERSION_MASK
        if version not in HEADERS:
            raise FatalDefectError(DefectKind.UNKNOWN_VERSION, start + 8, f"raw version {version}")
        field_names = HEADERS[version]
        values = view.unpack_struct(f"{byte_order}{len(field_names)}Q", start + 16, "the header")
    except MalformedInputError:
        detail = f"it ends {view.size - start} bytes into a header"
        raise FatalDefectError(DefectKind.PROFILE_TRUNCATED, view.size, detail) from None

    fields = _HeaderFields(zip(field_names, values, strict=True))
    # Clear the addresses that no offset depends on, since they differ between runs of one program.
    fields["names_delta"] = fields["uniform_counters_delta"] = 0
    if not fields["num_bitmap_bytes"]:
        fields["bitmap_delta"] = 0
    return _make_header(
        start, byte_order, pointer_size, version_word, tuple(fields.values())[: len(field_names)]
    )


@lru_cache(maxsize=1024)
def _make_header(
    start: int, byte_order: str, pointer_size: int, version_word: int, values: tuple[int, ...]
) -> RawHeader:
    version = version_word & VERSION_MASK
    field_names = HEADERS[version]
    fields = _HeaderFields(zip(field_names, values, strict=True))
    record = data.get_record_dtype(version, byte_order, pointer_size)
    counter_width = 1 if version_word & ONE_BYTE_COUNTERS else 8
    sizes = {
        "ids": fields["binary_ids_size"],
        "records": fields["num_data"] * record.itemsize & U64,
        "padding_before_counters": fields["padding_bytes_before_counters"],
        "counters": fields["num_counters"] * counter_width & U64,
        "padding_after_counters": fields["padding_bytes_after_counters"],
        "bitmap": fields["num_bitmap_bytes"],
        "padding_and_uniform_counters": fields["padding_bytes_after_bitmap_bytes"]
        + fields["num_uniform_counters"] * 8
        + fields["padding_bytes_after_uniform_counters"],
        "names": align_to_8(fields["names_size"]),
        "vtables": fields["num_vtables"] * (24 if pointer_size == 8 else 16) & U64,
        "vnames": align_to_8(fields["vnames_size"]),
    }
    starts, offset = {}, start + 16 + 8 * len(field_names)
    for part, size in sizes.items():
        starts[part], offset = offset, offset + size
    return RawHeader(
        start=start,
        version_word=version_word,
        byte_order=byte_order,
        record=record,
        counter_width=counter_width,
        fields=fields,
        starts=starts,
        sizes=sizes,
        end=offset,
    )
