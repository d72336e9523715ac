"""Decode gcov notes (`.gcno`) and data (`.gcda`) of clang 9 and later, and of gcc 8 to 15."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from covlint.containers.view import MalformedInputError, View
from covlint.formats.defects import Defect, DefectKind
from covlint.support.escaping import decode_text

NOTES_MAGICS = frozendict({b"oncg": "<", b"gcno": ">"})
DATA_MAGICS = frozendict({b"adcg": "<", b"gcda": ">"})
FUNCTION, ARCS, LINES = 0x01000000, 0x01430000, 0x01450000
ARC_COUNTS, OBJECT_SUMMARY, PROGRAM_SUMMARY = 0x01A10000, 0xA1000000, 0xA3000000
ON_SPANNING_TREE, FAKE = 1, 2
# Each kind of counter has a tag, from arcs up to the conditions and paths of gcc 14 and 15.
COUNTER_TAGS = range(ARC_COUNTS, 0x01C10000, 1 << 17)
KNOWN_VERSIONS = range(42, 160)  # 10 * gcc's major version + its minor version
AMBIGUOUS_VERSION = 111  # written by both clang and gcc 11.1
# The formats that clang writes, by version number; any other is gcc's.
CLANG_RELEASES = frozendict({42: "clang 9 or 10", 48: "clang 11 to 19", 111: "clang 20 or later"})
FIRST_WITH_GRAPH_CHECKSUM, FIRST_WITH_BLOCK_COUNT = 47, 80
FIRST_WITH_DIRECTORY, FIRST_WITHOUT_ZEROS, FIRST_WITH_BYTE_SIZES = 90, 110, 120


class GcovHeader(NamedTuple):
    version_text: str
    version: int
    stamp: int
    is_from_clang: bool

    @property
    def producer(self) -> str:
        if self.is_from_clang:
            return CLANG_RELEASES[self.version]
        return f"gcc {self.version // 10}.{self.version % 10}"

    @property
    def is_known(self) -> bool:
        return self.version in KNOWN_VERSIONS

    @property
    def needs_gnu_gcov(self) -> bool:
        """Whether llvm-cov reads the data of this version unreliably."""
        return not self.is_from_clang and self.version >= FIRST_WITHOUT_ZEROS


class Arc(NamedTuple):
    source: int
    target: int
    flags: int


class NotesFunction(NamedTuple):
    offset: int
    identity: tuple[int, ...]  # its id, then its checksums
    name: bytes
    file: str
    line: int
    end_line: int  # 0 if not recorded
    is_artificial: bool  # compiler-generated; gcov omits it
    arcs: list[Arc]
    block_lines: dict[int, int]
    column: int = 0  # of its name; 0 if not recorded


class DataFunction(NamedTuple):
    offset: int
    identity: tuple[int, ...]
    size: int = 0
    counts: tuple[int, ...] = ()  # empty if gcc omitted the counts because all are zero
    lacks_arcs: bool = False  # instrumented only for other counters, such as conditions


class GcovNotes(NamedTuple):
    header: GcovHeader | None
    directory: str
    functions: list[NotesFunction]
    defects: list[Defect]


class GcovData(NamedTuple):
    header: GcovHeader | None
    functions: list[DataFunction]
    omitted_count: int  # functions whose code the linker took from another object
    run_count: int | None
    defects: list[Defect]


class _InvalidContentError(MalformedInputError):
    """A field has an invalid value, as opposed to being out of bounds."""


class _WordCursor:
    """A sequential reader of 32-bit words in a gcov file or in one of its records."""

    def __init__(self, view: View, order: str, version: int = 0) -> None:
        self.view, self.order, self.version, self.offset = view, order, version, 0

    @property
    def size_unit(self) -> int:
        """The unit of size fields in bytes: 4, or 1 from gcc 12."""
        return 1 if self.version >= FIRST_WITH_BYTE_SIZES else 4

    @property
    def tag_offset(self) -> int:
        """The file offset of this record's tag: the tag and the size precede the contents."""
        return self.view.start - 8

    def read_words(self, count: int, type_code: str = "I") -> tuple[int, ...]:
        self.offset += 4 * count
        return self.view.unpack_struct(
            f"{self.order}{count}{type_code}", self.offset - 4 * count, "a record"
        )

    def read_string(self) -> bytes:
        size = self.read_words(1)[0] * self.size_unit
        self.offset += size
        return self.view.read_bytes(self.offset - size, size, "a string").rstrip(b"\0")

    def read_header(self) -> GcovHeader:
        """Read the file header, and set `version`."""
        _, word, stamp = self.read_words(3)
        major, tens, ones, _ = version_bytes = word.to_bytes(4, "big")
        if not (version_bytes[:1].isalnum() and version_bytes[1:3].isdigit()):
            raise _InvalidContentError(
                f"its version field is invalid: {decode_text(version_bytes)!r}", 4
            )
        if version_bytes[:1].isalpha():
            self.version = (major - ord("A")) * 100 + (tens - ord("0")) * 10 + ones - ord("0")
        else:
            self.version = (major - ord("0")) * 10 + ones - ord("0")
        if self.version >= FIRST_WITH_BYTE_SIZES:
            self.read_words(1)  # checksum; 0 in notes
        is_from_clang = self.version in CLANG_RELEASES and not self._is_from_gcc_11_1()
        return GcovHeader(
            version_text=decode_text(version_bytes),
            version=self.version,
            stamp=stamp,
            is_from_clang=is_from_clang,
        )

    def _is_from_gcc_11_1(self) -> bool:
        """Return True if the bytes after the header show that gcc wrote AMBIGUOUS_VERSION."""
        if self.version != AMBIGUOUS_VERSION:
            return False
        lookahead = self.view.read_prefix(self.offset + 20)[self.offset :].ljust(20, b"\0")
        if self.view.read_prefix(4) in NOTES_MAGICS:
            return lookahead[4:6] != b".\0"  # clang writes "." as its working directory
        first_tag, second_tag = struct.unpack(f"{self.order}I12xI", lookahead)
        return bool(first_tag == OBJECT_SUMMARY and second_tag)  # clang's summary comes last

    def read_identity(self) -> tuple[int, ...]:
        """Read a function's id and checksums."""
        return self.read_words(3 if self.version >= FIRST_WITH_GRAPH_CHECKSUM else 2)

    def iterate_records(
        self, header: GcovHeader, has_terminator: bool
    ) -> Iterator[tuple[int, int, _WordCursor]]:
        """Yield the tag, size in bytes and contents of each record.

        If `has_terminator`, the file must end with a zero tag.
        """
        while has_terminator or self.offset < self.view.size:
            if not (tag := self.read_words(1)[0]):
                if header.is_from_clang:
                    self.read_words(1)  # clang ends the file with two zero words
                return
            size = self.read_words(1, "i")[0] * self.size_unit
            if tag & 0xFFFF or (size < 0 and self.version < FIRST_WITHOUT_ZEROS):
                raise _InvalidContentError(f"{tag:#010x} is not a record tag", self.offset - 8)
            contents = self.view.read_view(self.offset, max(size, 0), "a record")
            self.offset += contents.size
            yield tag, size, _WordCursor(contents, self.order, self.version)


def _create_cursor(view: View, magics: frozendict[bytes, str]) -> _WordCursor:
    head = view.read_prefix(4)
    if not any(magic.startswith(head) for magic in magics):
        raise _InvalidContentError("it does not start with the gcov magic", 0)
    return _WordCursor(view, magics.get(head, "<"))


def _make_defect(view: View, error: MalformedInputError, reader: _WordCursor | None) -> Defect:
    """Convert `error` to a defect. `reader` is None if the magic was invalid."""
    if not view.size:
        return Defect(DefectKind.GCOV_EMPTY, 0, "it is empty")
    if isinstance(error, _InvalidContentError):
        return Defect(DefectKind.GCOV_MALFORMED, error.offset or 0, str(error))
    if reader and (error.offset or 0) < view.size:
        return Defect(
            DefectKind.GCOV_MALFORMED, reader.offset, "a record is too short for its fields"
        )
    return Defect(
        DefectKind.GCOV_TRUNCATED, view.size, f"it is truncated after {view.size:,} bytes"
    )


def _read_notes_function(record: _WordCursor, header: GcovHeader) -> NotesFunction:
    identity, name = record.read_identity(), record.read_string()
    has_extended_fields = header.version >= FIRST_WITH_BLOCK_COUNT
    is_artificial = has_extended_fields and bool(record.read_words(1)[0])
    file, line = decode_text(record.read_string()), record.read_words(1)[0]
    column = end_line = 0
    if has_extended_fields and not header.is_from_clang:
        column, end_line = record.read_words(2)
    return NotesFunction(
        offset=record.tag_offset,
        identity=identity,
        name=name,
        file=file,
        line=line,
        end_line=end_line,
        is_artificial=is_artificial,
        arcs=[],
        block_lines={},
        column=column,
    )


def decode_notes(view: View) -> GcovNotes:
    """Decode a `.gcno` file up to its first defect; only the header if its version is unknown."""
    notes, reader = GcovNotes(header=None, directory="", functions=[], defects=[]), None
    try:
        reader = _create_cursor(view, NOTES_MAGICS)
        notes = notes._replace(header=(header := reader.read_header()))
        if not header.is_known:
            return notes
        if reader.version >= FIRST_WITH_DIRECTORY:
            notes = notes._replace(directory=decode_text(reader.read_string()))
        if reader.version >= FIRST_WITH_BLOCK_COUNT:
            reader.read_words(1)  # the has_unexecuted_blocks flag
        for tag, size, record in reader.iterate_records(
            header, has_terminator=header.is_from_clang
        ):
            if tag == FUNCTION:
                notes.functions.append(_read_notes_function(record, header))
            elif tag == ARCS and notes.functions:
                source, *pairs = record.read_words(max(size // 4, 1))
                arcs = zip(pairs[::2], pairs[1::2], strict=False)
                notes.functions[-1].arcs.extend(Arc(source, *arc) for arc in arcs)
            elif tag == LINES and notes.functions:
                block, line = record.read_words(2)
                if not line and record.read_string():
                    line = record.read_words(1)[0]
                notes.functions[-1].block_lines[block] = line
    except MalformedInputError as error:
        notes.defects.append(_make_defect(view, error, reader))
    return notes


def _read_arc_counts(function: DataFunction, record: _WordCursor, size: int) -> DataFunction:
    """Return `function` with the counts in `record`.

    A count is two words, low word first. A negative `size` encodes that many bytes of zeros.
    """
    words = record.read_words(max(size, 0) // 8 * 2)
    counts = struct.unpack(f"<{len(words) // 2}q", struct.pack(f"<{len(words)}I", *words))
    return function._replace(size=abs(size) // 8, counts=counts)


def _read_run_count(summary: _WordCursor) -> int:
    """Return the run count in `summary`.

    Before gcc 9, it follows a checksum and a counter count.
    """
    return summary.read_words(1 if summary.version >= FIRST_WITH_DIRECTORY else 3)[-1]


def _check_trailing_bytes(view: View, end: int) -> list[Defect]:
    """Return a defect if there are nonzero bytes after offset `end`."""
    trailing_bytes = view.read_bytes(end, view.size - end, "the rest")
    if any(magic in trailing_bytes for magic in DATA_MAGICS):
        return [Defect(DefectKind.GCOV_REPEATED, end, "a second copy follows the first")]
    if trailing_bytes.strip(b"\0"):
        detail = f"{len(trailing_bytes):,} unexpected bytes follow its end"
        return [Defect(DefectKind.GCOV_REPEATED, end, detail)]
    return []


def decode_data(view: View) -> GcovData:
    """Decode a `.gcda` file up to its first defect; only the header if its version is unknown."""
    data, reader = (
        GcovData(header=None, functions=[], omitted_count=0, run_count=None, defects=[]),
        None,
    )
    try:
        reader = _create_cursor(view, DATA_MAGICS)
        data = data._replace(header=(header := reader.read_header()))
        if not header.is_known:
            return data
        functions, expects_counts = data.functions, False
        for tag, size, record in reader.iterate_records(header, has_terminator=True):
            if tag == FUNCTION and not size:
                data = data._replace(omitted_count=data.omitted_count + 1)
            elif tag == FUNCTION:
                functions.append(DataFunction(record.tag_offset, record.read_identity()))
            elif tag == ARC_COUNTS and expects_counts:
                functions[-1] = _read_arc_counts(functions[-1], record, size)
            elif tag == ARC_COUNTS:
                raise _InvalidContentError(
                    "arc counts have no preceding function record", record.tag_offset
                )
            elif tag in COUNTER_TAGS and expects_counts:  # arc counts would precede this record
                functions[-1] = functions[-1]._replace(lacks_arcs=True)
            elif tag in (OBJECT_SUMMARY, PROGRAM_SUMMARY) and size > 0:
                data = data._replace(run_count=_read_run_count(record))
            expects_counts = tag == FUNCTION and size > 0
        data.defects.extend(_check_trailing_bytes(view, reader.offset))
    except MalformedInputError as error:
        data.defects.append(_make_defect(view, error, reader))
    return data
