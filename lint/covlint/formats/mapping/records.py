"""Locate the function records of one object, and report the malformed bytes between them."""

import struct
from array import array
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covlint.containers.file_slice import ByteSource, load_bytes
from covlint.containers.view import align_to_8, skip_zeros
from covlint.formats.defects import Defect, DefectKind
from covlint.formats.mapping.headers import (
    NO_HEADERS,
    RECORD_HEADER,
    RECORD_HEADER_SIZE,
    Headers,
    HeaderScanner,
)
from covlint.formats.mapping.units import FIRST_WITH_COVFUN, Unit
from covlint.formats.names import EncodedNames, hash_name
from covlint.formats.sections import JoinedSections
from covlint.support import limits
from covlint.support.arrays import Ints
from covlint.support.errors import LimitError

NO_UNIT = -1
# Struct formats of record headers in mapping formats 1 to 3, by (name is a pointer, header size).
LEGACY_HEADERS = frozendict({(True, 24): "QIIQ", (True, 20): "IIIQ", (False, 20): "QIQ"})


class RecordChain(NamedTuple):
    """Records in the layout of format 4, in the order in which llvm-cov reads them."""

    data: ByteSource
    byte_order: str
    starts: Ints  # in `data`
    offsets: Ints  # in the file
    unit: Ints  # the caller's index of the record's unit, or NO_UNIT


@dataclass(frozen=True, kw_only=True)
class LocatedRecords:
    chains: list[RecordChain]
    defects: list[Defect]
    pointer_names: EncodedNames | None  # only in format 1, where each record points to its name


def _check_mapping_size(mapping_size: int) -> None:
    if mapping_size > limits.MAX_MAPPING_BYTES:
        raise LimitError(
            f"function mapping size {mapping_size:,} bytes exceeds the limit of "
            f"{limits.MAX_MAPPING_BYTES // limits.MIB} MiB"
        )


class _RecordScanner:
    """Locates records, and collects `defects` and `pointer_names`."""

    def __init__(self, byte_order: str) -> None:
        self.order = byte_order
        self._unpack_name_hash_and_size = struct.Struct(f"{byte_order}QI").unpack_from
        self.defects: list[Defect] = []
        self.pointer_names: list[bytes] = []

    def scan_covfun(self, covfun: JoinedSections, unit_by_hash: Mapping[int, int]) -> RecordChain:
        """Return the records of `covfun`. `unit_by_hash` maps file list hashes to unit indexes.

        A record starts where the previous one ends, which normally is the next candidate.
        """
        headers = HeaderScanner(unit_by_hash, self.order).find_candidates(covfun.data)
        record_ends = headers.start + headers.mapping_size
        record_ends += RECORD_HEADER_SIZE + 7
        record_ends &= -8
        boundaries = np.concatenate((headers.start, [align_to_8(len(covfun.data))]))
        breaks = (record_ends != boundaries[1:]).nonzero()[0]
        if boundaries[0] or len(breaks):
            headers = self._scan_with_breaks(
                covfun, headers, boundaries, np.append(breaks, len(record_ends))
            )
        if len(covfun.data) > limits.MAX_MAPPING_BYTES:
            _check_mapping_size(int(headers.mapping_size.max(initial=0)))
        offsets = covfun.get_file_offsets(headers.start)
        return RecordChain(
            data=covfun.data,
            byte_order=self.order,
            starts=headers.start,
            offsets=offsets,
            unit=headers.unit,
        )

    def _scan_with_breaks(
        self, covfun: JoinedSections, candidates: Headers, boundaries: Ints, breaks: Ints
    ) -> Headers:
        """Return the record headers, if some `candidates` are not contiguous.

        `boundaries` has the offsets of the candidates, then the section's end. `breaks` has the
        indexes of the candidates that do not end at the next boundary, then their count.
        Candidates are accepted in bulk up to a break; only there are headers read individually.
        """
        parts, offset, end = [NO_HEADERS], 0, len(covfun.data)
        while offset <= end - RECORD_HEADER_SIZE:
            first = int(boundaries.searchsorted(offset))
            has_unit = boundaries[first] == offset
            if has_unit and (last := int(breaks[breaks.searchsorted(first)])) > first:
                parts.append(Headers._make(column[first:last] for column in candidates))
                offset = int(boundaries[last])
                continue
            next_candidate = int(boundaries[first + has_unit])
            unit = int(candidates.unit[first]) if has_unit else NO_UNIT
            starts, sizes, offset = self._scan_sequentially(
                covfun, offset, next_candidate, has_unit
            )
            units = np.full(len(starts), unit, np.int32)
            parts.append(Headers(np.array(starts, np.int64), units, np.array(sizes, np.int64)))
        if offset < end:
            detail = f"{end - offset} bytes remain where a record header is expected"
            self.defects.append(
                Defect(DefectKind.UNEXPECTED_BYTES, covfun.get_file_offset(offset), detail)
            )
        return Headers.concatenate_parts(parts)

    def _scan_sequentially(
        self, covfun: JoinedSections, offset: int, next_candidate: int, has_unit: bool
    ) -> tuple[list[int], list[int], int]:
        """Read the candidate at `offset`, or else the unknown units' records before
        `next_candidate`.

        Return the offsets and mapping sizes of the records, and the offset to continue from.
        """
        starts, sizes = list[int](), list[int]()
        last = (
            offset if has_unit else min(next_candidate - 1, len(covfun.data) - RECORD_HEADER_SIZE)
        )
        while offset <= last:
            _, size = self._unpack_name_hash_and_size(
                load_bytes(covfun.data[offset : offset + RECORD_HEADER_SIZE])
            )
            stop = offset + RECORD_HEADER_SIZE + size
            if not self._validate_header(covfun, offset, stop, has_unit, next_candidate):
                return starts, sizes, next_candidate
            starts.append(offset)
            sizes.append(size)
            offset = align_to_8(stop)
        return starts, sizes, offset

    def _validate_header(
        self, covfun: JoinedSections, start: int, stop: int, has_unit: bool, next_candidate: int
    ) -> bool:
        """Return True if `start` to `stop` can be a record; otherwise record a defect."""
        data = covfun.data
        fits_section, fits_gap = (
            stop <= align_to_8(len(data)),
            start + RECORD_HEADER_SIZE < stop <= next_candidate,
        )
        if fits_section if has_unit else fits_gap:
            return True
        offset = covfun.get_file_offset(start)
        if has_unit:
            declared_size = stop - start - RECORD_HEADER_SIZE
            name_hash, _ = self._unpack_name_hash_and_size(
                bytes(data[start : start + RECORD_HEADER_SIZE])
            )
            detail = f"declares {declared_size:,} bytes of mapping, past the end of the section"
            self.defects.append(Defect(DefectKind.RECORD_PAST_SECTION, offset, detail, name_hash))
            return False
        gap = load_bytes(data[start:next_candidate])
        description = "bytes" if skip_zeros(gap, 0, len(gap)) < len(gap) else "zero bytes"
        detail = f"{next_candidate - start:,} {description} occur where a record header is expected"
        self.defects.append(Defect(DefectKind.UNEXPECTED_BYTES, offset, detail))
        return False

    def convert_legacy_records(
        self, covmap: JoinedSections, unit: Unit, unit_index: int, names: JoinedSections
    ) -> RecordChain:
        """Return the records of `unit`, converted from formats 1 to 3 to the layout of format 4.

        These formats have fixed-size records, followed by the concatenated mappings of the unit.
        """
        header = struct.Struct(
            self.order + LEGACY_HEADERS[unit.effective_version == 1, unit.records.step]
        )
        converted, starts, start = bytearray(), array("q"), unit.mappings.start
        data = load_bytes(covmap.data)
        for record_start in unit.records:
            *name, size, func_hash = header.unpack_from(data, record_start)
            name_hash = (
                self._read_pointer_name(names, *name) if unit.effective_version == 1 else name[0]
            )
            if start + size > unit.mappings.stop:
                detail = f"declares {size:,} bytes of mapping, past the end of its unit"
                offset = covmap.get_file_offset(record_start)
                self.defects.append(Defect(DefectKind.RECORD_PAST_UNIT, offset, detail, name_hash))
                break
            _check_mapping_size(size)
            starts.append(len(converted))
            converted += np.array((name_hash, size, func_hash, 0), RECORD_HEADER).tobytes()
            converted += bytes(data[start : start + size]) + bytes(-(RECORD_HEADER_SIZE + size) % 8)
            start += size
        return RecordChain(
            data=bytes(converted),
            byte_order="=",
            starts=np.frombuffer(starts, np.int64),
            offsets=covmap.get_file_offsets(np.array(unit.records[: len(starts)], np.int64)),
            unit=np.full(len(starts), unit_index, np.int32),
        )

    def _read_pointer_name(self, names: JoinedSections, address: int, size: int) -> int:
        """Collect the name at `address`, and return its hash; a synthetic hash if it is out of
        range.
        """
        offset = address - sum(names.sections.addresses)
        if not (size and 0 <= offset <= len(names.data) - size):
            return hash_name(b"%d outside" % offset)
        self.pointer_names.append(bytes(names.data[offset : offset + size]))
        return hash_name(self.pointer_names[-1])


def locate_records(
    covmap: JoinedSections,
    covfun: JoinedSections,
    names: JoinedSections,
    units: Sequence[tuple[Unit, int]],
    byte_order: str,
) -> LocatedRecords:
    """Locate the records of `units`, which are pairs of a unit and its index.

    `names` has one section in mapping format 1, and is empty otherwise.
    """
    scanner = _RecordScanner(byte_order)
    chains = [
        scanner.convert_legacy_records(covmap, unit, unit_index, names)
        for unit, unit_index in units
        if unit.effective_version < FIRST_WITH_COVFUN
    ]
    unit_by_hash = {unit.filenames_hash: unit_index for unit, unit_index in reversed(units)}
    chains.append(scanner.scan_covfun(covfun, unit_by_hash))
    pointer_names = (
        EncodedNames.from_names(scanner.pointer_names, names.sections[0].offset)
        if names.sections
        else None
    )
    return LocatedRecords(chains=chains, defects=scanner.defects, pointer_names=pointer_names)
