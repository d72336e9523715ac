"""Check the data records of one module of a raw profile, and read the counts that they locate."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from covlint.containers.view import View
from covlint.formats import data, names
from covlint.formats.defects import Defect, DefectKind
from covlint.formats.profile.flags import ONE_BYTE_COUNTERS, TEMPORAL
from covlint.formats.profile.raw_header import RawHeader
from covlint.support import limits
from covlint.support.arrays import (
    Ints,
    Mask,
    compute_offsets,
    expand_ranges,
    find_indexes,
    gather_fields,
    iterate_rows,
    mark_group_starts,
)
from covlint.support.errors import LimitError

MAX_COUNTER_VALUE = 1 << 56
_NO_BITMAPS = np.empty(0, np.uint8)


class RecordOffsets(NamedTuple):
    """The byte offsets of each record's counters and bitmap, within their parts of the module."""

    counters: Ints
    bitmap: Ints


def compute_record_offsets(raw_records: NDArray[Any], header: RawHeader) -> RecordOffsets:
    """Convert the pointers in `raw_records` to offsets, by subtracting the deltas in `header`."""

    def convert_pointers(pointer_field: str, delta_field: str) -> Ints:
        """Return `pointer_field` as offsets, wrapping at the pointer width."""
        pointer, delta = raw_records[pointer_field], header.fields[delta_field]
        offsets: Ints = pointer.astype(np.int64) - np.uint64(delta).astype(np.int64)
        if header.version >= data.FIRST_WITH_RELATIVE_POINTERS:
            offsets += np.arange(0, raw_records.nbytes, raw_records.itemsize)
        is_narrow = pointer.itemsize == 4 and delta >> 32 == 0
        return offsets & 0xFFFFFFFF if is_narrow else offsets

    counter_offsets = convert_pointers("counter_ptr", "counters_delta")
    if "num_bitmap_bytes" not in header.fields or not raw_records["num_bitmap_bytes"].any():
        return RecordOffsets(counter_offsets, np.zeros(len(raw_records), np.int64))
    return RecordOffsets(
        counter_offsets,
        np.where(
            raw_records["num_bitmap_bytes"], convert_pointers("bitmap_ptr", "bitmap_delta"), 0
        ),
    )


def check_records(
    header: RawHeader,
    records: data.DataTable,
    record_offsets: RecordOffsets,
    function_names: names.EncodedNames,
) -> list[Defect]:
    """Return the first defect of each invalid record."""

    def is_out_of_bounds(part: str, offset: Ints, size: Ints) -> Mask:
        return (offset < 0) | (size > header.sizes[part] - offset)

    counter_bytes = records.num_counters * header.counter_width
    problems = {
        "has a record with no counters": records.num_counters == 0,
        "has its counters outside the counter section": is_out_of_bounds(
            "counters", record_offsets.counters, counter_bytes
        ),
        "has its bitmap outside the bitmap section": is_out_of_bounds(
            "bitmap", record_offsets.bitmap, records.bitmap_bytes
        ),
    }
    checks = [
        (is_invalid, DefectKind.BAD_COUNTER_RANGE, detail)
        for detail, is_invalid in problems.items()
    ]
    if all(defect.kind is DefectKind.NAMES_OVERRUN for defect in function_names.defects):
        checks.append(
            (
                _mark_unnamed_records(records, function_names),
                DefectKind.UNNAMED_RECORD,
                "has a record but no name",
            )
        )
    first_record = header.starts["records"] - header.start
    defects: dict[int, Defect] = {}
    for is_invalid, kind, detail in checks:
        for row in np.flatnonzero(is_invalid).tolist():
            offset = first_record + row * header.record.itemsize
            defects.setdefault(row, Defect(kind, offset, detail, int(records.name_hash[row])))
    return list(defects.values())


def _mark_unnamed_records(records: data.DataTable, function_names: names.EncodedNames) -> Mask:
    """Return which `records` have a name hash that is not in `function_names`."""
    queries = np.sort(records.name_hash)
    missing = queries[find_indexes(np.sort(function_names.hashes), queries) < 0]
    return find_indexes(missing, records.name_hash) >= 0


class CountReader:
    """Reads the counts of modules that have `header` and `records`, which must be in bounds."""

    def __init__(self, header: RawHeader, records: data.DataTable, offsets: RecordOffsets) -> None:
        self._header, self._records, self._offsets = header, records, offsets

    def _locate_values(self, part: str, offsets: Ints, sizes: Ints, width: int) -> Ints | slice:
        """Return the file offsets of `sizes[i]` values from each `offsets[i]` in `part`."""
        first, part_size = self._header.starts[part], self._header.sizes[part]
        if not len(sizes):  # correlated profile: only the binary has the data records
            return slice(first, first + part_size, width)
        starts = compute_offsets(sizes)
        if starts[-1] > limits.MAX_COUNTER_REUSE * (part_size // width + 1024):
            raise LimitError(
                f"its records reference each {part.removesuffix('s')} more than "
                f"{limits.MAX_COUNTER_REUSE} times"
            )
        if np.array_equal(offsets, starts[:-1] * width):
            return slice(first, first + int(starts[-1]) * width, width)
        return expand_ranges(first + offsets, sizes, step=width)

    @cached_property
    def _counter_offsets(self) -> Ints | slice:
        sizes, width = self._records.num_counters, self._header.counter_width
        return self._locate_values("counters", self._offsets.counters, sizes, width)

    @cached_property
    def _bitmap_offsets(self) -> Ints | slice:
        return self._locate_values("bitmap", self._offsets.bitmap, self._records.bitmap_bytes, 1)

    def read_counters(self, view: View) -> NDArray[Any]:
        """Return the counters in `view`, concatenated in record order."""
        header = self._header
        if header.version_word & ONE_BYTE_COUNTERS:
            return np.asarray(gather_fields(view.data, self._counter_offsets, "u1") == 0)
        values = gather_fields(view.data, self._counter_offsets, f"{header.byte_order}u8")
        if header.version_word & TEMPORAL:
            values = values.copy()
            values[compute_offsets(self._records.num_counters)[:-1]] = 0  # timestamps
        return values

    def read_bitmaps(self, view: View) -> NDArray[np.uint8]:
        """Return the bitmap bytes in `view`, concatenated in record order."""
        if not self._header.sizes["bitmap"]:
            return _NO_BITMAPS
        return gather_fields(view.data, self._bitmap_offsets, "u1")

    def find_huge_counters(self, values: NDArray[Any]) -> list[Defect]:
        """Return a defect for the first of `values` above MAX_COUNTER_VALUE in each function."""
        header, records = self._header, self._records
        if not len(records.num_counters) or int(values[values.argmax()]) <= MAX_COUNTER_VALUE:
            return []
        indexes = np.flatnonzero(values > MAX_COUNTER_VALUE)
        starts = compute_offsets(records.num_counters)
        rows = starts.searchsorted(indexes, side="right") - 1
        is_first = mark_group_starts(rows)
        indexes, rows = indexes[is_first], rows[is_first]
        offsets = self._offsets.counters[rows] + (indexes - starts[rows]) * header.counter_width
        columns = iterate_rows(offsets, values[indexes], records.name_hash[rows])
        first = header.starts["counters"]
        return [
            Defect(DefectKind.HUGE_COUNTER, first + offset, f"{value:,}", name_hash)
            for offset, value, name_hash in columns
        ]
