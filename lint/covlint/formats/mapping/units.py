"""Decode `__llvm_covmap`: one header and one file list for each translation unit."""

import ntpath
import posixpath
import re
import struct
from functools import lru_cache
from typing import NamedTuple

from covlint.containers.decompression import HUGE_ALLOCATION, Inflater
from covlint.containers.view import align_to_8, read_uleb, skip_zeros
from covlint.formats.defects import Defect, DefectKind
from covlint.formats.names import hash_name
from covlint.formats.sections import JoinedSections
from covlint.toolchain.languages import MAIN_FILE_SUFFIXES
from covlint.toolchain.releases import NEWEST_FORMATS

UNIT_HEADER_SIZE = 16
NEWEST_VERSION = NEWEST_FORMATS.mapping
FIRST_WITH_COVFUN = 4
FIRST_WITH_DIRECTORY = 6
MAX_PLAUSIBLE_FILES = 100_000
WINDOWS_ROOT = re.compile(rb"[A-Za-z]:[\\/]|\\\\")
ABSOLUTE_PATH = re.compile(rb"/|" + WINDOWS_ROOT.pattern)


class Unit(NamedTuple):
    offset: int
    version: int  # as declared in the unit's header, counted from 1
    effective_version: int  # normally the first unit's version, which llvm-cov applies to all units
    filenames_hash: int
    filenames: list[bytes]  # unresolved; from format 6, the first is the compilation directory
    # Before format 4, the section offsets of the unit's records and of its mapping bytes.
    records: range
    mappings: range

    @property
    def identity(self) -> tuple[int, int, int]:
        """A key that is equal for units with the same file list and the same versions."""
        return self.filenames_hash, self.version, self.effective_version

    def resolve_paths(self, compilation_dir: bytes | None = None) -> list[str]:
        """Return the paths as llvm-cov resolves them. `compilation_dir` overrides the unit's."""
        if self.effective_version < FIRST_WITH_DIRECTORY or not self.filenames:
            return [_resolve_path(None, name) for name in self.filenames]
        unit_directory, *files = self.filenames
        directory = compilation_dir or unit_directory
        return [
            _resolve_path(None, unit_directory),
            *(_resolve_path(directory, name) for name in files),
        ]

    def find_source_file_indexes(self) -> list[int]:
        """Return the indexes in `filenames` of the main source files, as opposed to headers."""
        return [
            i for i, name in enumerate(self.filenames) if name.lower().endswith(MAIN_FILE_SUFFIXES)
        ]

    def resolve_original_paths(self) -> list[bytes]:
        """Return the paths resolved by `version`, as the compiler intended, not
        `effective_version`.
        """
        if self.version < FIRST_WITH_DIRECTORY:
            return self.filenames
        return self.filenames[:1] + [
            _join_path(self.filenames[0], name) for name in self.filenames[1:]
        ]

    @property
    def is_misresolved(self) -> bool:
        """Whether the unit has a relative path that `effective_version` resolves differently."""
        resolution_differs = (self.version < FIRST_WITH_DIRECTORY) != (
            self.effective_version < FIRST_WITH_DIRECTORY
        )
        return resolution_differs and not all(map(ABSOLUTE_PATH.match, self.filenames[1:]))


def _join_path(directory: bytes, name: bytes) -> bytes:
    if ABSOLUTE_PATH.match(name):
        return name
    if WINDOWS_ROOT.match(directory):
        return ntpath.normpath(ntpath.join(directory, name))
    return posixpath.normpath(posixpath.join(directory, name))


@lru_cache(maxsize=1 << 16)
def _resolve_path(directory: bytes | None, name: bytes) -> str:
    path = name if directory is None else _join_path(directory, name)
    return path.decode(errors="surrogateescape")  # so that any path can still be opened


class Covmap(NamedTuple):
    version: int  # of the first header; llvm-cov applies it to all units
    units: list[Unit]
    defects: list[Defect]
    is_complete: bool  # False if the file list of any unit is unknown


def _get_record_size(version: int, pointer_size: int) -> int:
    """Return the size of a record inside a unit. From format 4, llvm-cov skips such records."""
    if version == 1:
        return pointer_size + 16
    return 20 if version < FIRST_WITH_COVFUN else 29


class FileList:
    """One decoded file list. `problem` is the first defect that llvm-cov would report, or None."""

    def __init__(self, encoded: bytes, version: int, inflater: Inflater) -> None:
        self.problem: tuple[DefectKind, str] | None = None
        self.names: list[bytes] = []
        self.hash = hash_name(encoded)
        self._data, self._offset, self._has_failed = encoded, 0, False
        count = self._read_uleb()
        if count > len(encoded) - self._offset:
            detail = f"declares {count:,} files in {len(encoded):,} bytes"
            self.problem = self.problem or (DefectKind.FILENAMES_TOO_LONG, detail)
            # A list that only compresses very well is still read, so that it can be repaired.
            self._has_failed |= count > MAX_PLAUSIBLE_FILES
        elif not count:
            self._record_failure(DefectKind.NO_FILENAMES, "is empty")
        if version >= FIRST_WITH_COVFUN:
            uncompressed_size = self._read_uleb()
            if stream := self._read_string():
                self._decompress_entries(stream, uncompressed_size, inflater)
        while len(self.names) < count and not self._has_failed:
            self.names.append(self._read_string())
        if self._has_failed:
            self.names = []

    def _decompress_entries(
        self, stream: bytes, uncompressed_size: int, inflater: Inflater
    ) -> None:
        decompressed = inflater.inflate_stream(stream, uncompressed_size)
        if uncompressed_size >= HUGE_ALLOCATION:
            detail = f"declares an uncompressed size of {uncompressed_size:,} bytes"
            self.problem = self.problem or (DefectKind.HUGE_ALLOCATION, detail)
        if decompressed is None:
            self._record_failure(
                DefectKind.BAD_ZLIB,
                f"does not decompress to the declared {uncompressed_size:,} bytes",
            )
        self._data, self._offset = decompressed or b"", 0

    def _record_failure(self, kind: DefectKind, detail: str) -> None:
        self.problem, self._has_failed = self.problem or (kind, detail), True

    def _read_uleb(self) -> int:
        if self._offset >= len(self._data):
            self._record_failure(
                DefectKind.FILENAMES_TRUNCATED, "ends where a ULEB128 value is expected"
            )
            return 0
        value, self._offset = read_uleb(self._data, self._offset)
        if self._offset > len(self._data):
            self._record_failure(
                DefectKind.FILENAMES_NUMBER_TRUNCATED, "ends inside a ULEB128 value"
            )
        return value

    def _read_string(self) -> bytes:
        size, start = read_uleb(self._data, self._offset)
        if (end := start + size) > len(self._data):
            self._read_uleb()  # a defect in the length itself comes first
            self._record_failure(
                DefectKind.FILENAMES_TOO_LONG, f"declares a length of {size:,}, past its end"
            )
            return b""
        self._offset = end
        return self._data[start:end]


# (encoded list, effective version) -> decoded list.
FileListCache = dict[tuple[bytes, int], FileList]


def _has_different_layout(version: int, first_version: int, has_records: bool) -> bool:
    """Return True if only one of `version` and `first_version` predates `__llvm_covfun`.

    `has_records`, from the unit's header, must agree with `version`.
    """
    is_legacy = version < FIRST_WITH_COVFUN
    return is_legacy != (first_version < FIRST_WITH_COVFUN) and is_legacy == has_records


class _CovmapDecoder:
    """Decodes the units of one section in order. See `decode_covmap` for the parameters."""

    def __init__(
        self,
        covmap: JoinedSections,
        byte_order: str,
        pointer_size: int,
        cache: FileListCache,
        misalignment: int,
    ) -> None:
        self._covmap, self._data = covmap, bytes(covmap.data)
        self._byte_order, self._pointer_size = byte_order, pointer_size
        self._cache, self._inflater = cache, Inflater()
        self._misalignment = misalignment
        self._offset = 0  # of the current unit, in the section
        self._first_version = 0  # until the first header is read
        self._units: list[Unit] = []
        self._defects: list[Defect] = []

    def decode_section(self) -> Covmap:
        is_complete = self._read_units() and all(unit.filenames for unit in self._units)
        return Covmap(
            version=self._first_version,
            units=self._units,
            defects=self._defects,
            is_complete=is_complete,
        )

    def _record_defect(self, kind: DefectKind, detail: str) -> None:
        self._defects.append(Defect(kind, self._covmap.get_file_offset(self._offset), detail))

    def _read_units(self) -> bool:
        """Read all units. Return False if a defect may have left some unread."""
        size = len(self._data)
        if not size:
            self._record_defect(DefectKind.EMPTY_COVMAP, "the section is empty")
            return False
        while self._offset < size:
            zeros_end = skip_zeros(self._data, self._offset, size)
            if self._offset + UNIT_HEADER_SIZE > size:
                detail = f"{size - self._offset} bytes remain where a unit header is expected"
                self._record_defect(DefectKind.PARTIAL_HEADER, detail)
                return bool(self._units) and zeros_end >= size  # only trailing padding
            if self._units and zeros_end >= self._offset + UNIT_HEADER_SIZE:
                detail = "zero bytes occur where a unit header is expected"
                self._record_defect(DefectKind.FILENAMES_TRUNCATED, detail)
                self._offset = zeros_end & ~7 if zeros_end < size else zeros_end
                continue
            if (unit := self._read_unit()) is None:
                return False
            self._units.append(unit)
            self._offset = align_to_8(unit.mappings.stop + self._misalignment) - self._misalignment
        return True

    def _read_unit(self) -> Unit | None:
        """Return the unit at the current offset, or None after a defect that ends decoding."""
        num_records, filenames_size, coverage_size, encoded_version = struct.unpack_from(
            f"{self._byte_order}4I", self._data, self._offset
        )
        version = encoded_version + 1
        first_version = self._first_version = self._first_version or version
        if first_version > NEWEST_VERSION:
            self._record_defect(DefectKind.NEWER_FORMAT, f"mapping format {first_version}")
            return None
        # A unit with a different layout is decoded by its own version, so that it can be repaired.
        has_records = num_records > 0 and coverage_size > 0
        is_different = _has_different_layout(version, first_version, has_records)
        effective_version = version if is_different else first_version

        record_size = _get_record_size(effective_version, self._pointer_size)
        records_start = self._offset + UNIT_HEADER_SIZE
        filenames_start = records_start + num_records * record_size
        filenames_end = filenames_start + filenames_size
        file_list = self._read_file_list(filenames_start, filenames_end, effective_version)
        if file_list is None:
            return None
        mappings = self._locate_mappings(filenames_end, coverage_size, effective_version)
        if mappings is None:
            return None
        return Unit(
            offset=self._covmap.sections.offsets[0] + self._offset,
            version=version,
            effective_version=effective_version,
            filenames_hash=file_list.hash,
            filenames=file_list.names,
            records=range(records_start, filenames_start, record_size),
            mappings=mappings,
        )

    def _read_file_list(self, start: int, end: int, version: int) -> FileList | None:
        """Return the file list from `start` to `end`, or None if it exceeds the section."""
        if end > len(self._data):
            detail = "a unit's file list extends past the section"
            self._record_defect(DefectKind.FILENAMES_PAST_SECTION, detail)
            return None
        encoded = self._data[start:end]
        if (file_list := self._cache.get((encoded, version))) is None:
            file_list = self._cache[encoded, version] = FileList(encoded, version, self._inflater)
        if file_list.problem:
            kind, detail = file_list.problem
            self._record_defect(kind, f"a unit's file list {detail}")
        return file_list

    def _locate_mappings(self, start: int, coverage_size: int, version: int) -> range | None:
        """Return the offsets of the unit's mapping bytes, or None if they exceed the section."""
        if version >= FIRST_WITH_COVFUN and coverage_size:
            detail = f"a header declares {coverage_size:,} mapping bytes"
            self._record_defect(DefectKind.UNEXPECTED_MAPPINGS, detail)
            return range(start, start)
        if start + coverage_size > len(self._data):
            detail = "a unit's mappings extend past the section"
            self._record_defect(DefectKind.MAPPINGS_PAST_SECTION, detail)
            return None
        return range(start, start + coverage_size)


def decode_covmap(
    covmap: JoinedSections,
    byte_order: str,
    pointer_size: int,
    cache: FileListCache,
    misalignment: int = 0,
) -> Covmap:
    """Return the units of `covmap`, and add their file lists to `cache`.

    Each unit is padded to a multiple of 8. From format 4 it has no records and no mappings.

    | NRecords | FilenamesSize | CoverageSize | Version | records | file list | mappings |

    `misalignment` is the section's file offset modulo 8, to model readers that align by address.
    """
    return _CovmapDecoder(covmap, byte_order, pointer_size, cache, misalignment).decode_section()
