"""Encode and decode the section in which a merged artifact describes itself.

    | magic (8 bytes) | version (u32) | CRC-32 of the document (u32) | JSON document |

docs/merge.md specifies the document. A reader ignores keys that it does not know, so adding a key
needs no new version. Version 1 is an artifact without this section.
"""

import base64
import json
import struct
import zlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from covlint.containers.decompression import Decompressor
from covlint.support import limits
from covlint.support.arrays import Ints, Mask
from covlint.support.errors import CovlintError

SECTION_NAME = ".covlint.artifact"
MAGIC = b"covlint\0"
VERSION = 2
HEADER = struct.Struct("<8sII")
LINE_DIGEST_DTYPE = np.dtype("<u4")


class MetadataError(CovlintError):
    """The metadata cannot be used. The message continues a sentence that names the object."""


@dataclass(frozen=True, kw_only=True, slots=True)
class StoredCorrection:
    line: int
    execution_count: int | None  # None if no test can cover the line
    rule: str


@dataclass(frozen=True, kw_only=True, slots=True)
class StoredMarker:
    line: int
    name: str


@dataclass(frozen=True, kw_only=True, slots=True)
class SourceMetadata:
    path: str  # as the coverage mapping spells it
    name: str | None = None  # relative to the root, with forward slashes; None if it is outside
    text_digest: str | None = None  # None if the compiled text was not available
    line_digests: bytes = b""  # one `LINE_DIGEST_DTYPE` for each line
    excluded_lines: Sequence[int] = ()
    excluded_branch_lines: Sequence[int] = ()
    unmatched_markers: Sequence[StoredMarker] = ()
    corrections: Sequence[StoredCorrection] = ()


@dataclass(frozen=True, kw_only=True, slots=True)
class ProgramMetadata:
    """A program or a shared library. Both bitmaps are results of `pack_mask`."""

    name: str  # its file name, without cargo's hash suffix
    is_library: bool
    has_profile: bool
    shares_profile: bool  # its counts are known only as a sum with those of other programs
    sources: bytes  # by index in `ArtifactMetadata.sources`
    executed_functions: bytes  # by index among the object's functions, sorted by name hash


@dataclass(frozen=True, kw_only=True, slots=True)
class ArtifactMetadata:
    profile_digest: str  # the SHA-256 of coverage.profdata
    root: str
    run_ids: Sequence[str]  # one for each merge of profiles whose counts it contains
    function_count: int
    sources: Sequence[SourceMetadata] = ()
    programs: Sequence[ProgramMetadata] = ()
    problems: Sequence[str] = ()  # why `merge` exited with status 1


def pack_mask(mask: Mask) -> bytes:
    """Return `mask` as a bitmap, with element 0 in the lowest bit of the first byte."""
    return np.packbits(mask, bitorder="little").tobytes()


def list_set_bits(bitmap: bytes, bit_count: int) -> Ints:
    """Return the indexes below `bit_count` that are set in `bitmap`, a result of `pack_mask`."""
    bits = np.unpackbits(np.frombuffer(bitmap, np.uint8), count=bit_count, bitorder="little")
    return np.flatnonzero(bits)


def encode_metadata(metadata: ArtifactMetadata) -> bytes:
    """Return the contents of the section."""
    document = asdict(metadata)
    for program in document["programs"]:
        for key in ("sources", "executed_functions"):
            program[key] = zlib.compress(program[key])
    payload = json.dumps(
        document, separators=(",", ":"), default=lambda value: base64.b64encode(value).decode()
    ).encode()
    return HEADER.pack(MAGIC, VERSION, zlib.crc32(payload)) + payload


def decode_metadata(section: bytes) -> ArtifactMetadata:
    """Return the metadata in `section`. Raise `MetadataError` if it is corrupt or too new."""
    try:
        return _decode_document(json.loads(_read_payload(section)))
    except (ValueError, RecursionError) as error:
        raise MetadataError(f"has corrupt metadata: {error}") from None


def _read_payload(section: bytes) -> bytes:
    if len(section) < HEADER.size or not section.startswith(MAGIC):
        raise ValueError(f"section {SECTION_NAME} has no valid header")
    _, version, checksum = HEADER.unpack_from(section)
    if version > VERSION:
        raise MetadataError(
            f"has artifact format version {version}, which needs a newer covlint: "
            f"this one reads up to version {VERSION}"
        )
    if version < VERSION:
        raise ValueError(f"section {SECTION_NAME} states version {version}")
    payload = section[HEADER.size :]
    if (actual_checksum := zlib.crc32(payload)) != checksum:
        raise ValueError(f"its checksum is {actual_checksum:#010x}, expected {checksum:#010x}")
    return payload


def _check_value(key: str, value: Any, value_type: type) -> Any:
    """Return `value`. Raise `ValueError` unless it is a valid instance of `value_type`."""
    if type(value) is not value_type:
        raise ValueError(f"`{key}` is missing, or is not of type {value_type.__name__}")
    if isinstance(value, int) and not 0 <= value < 1 << 64:
        raise ValueError(f"`{key}` is out of range")
    if isinstance(value, str):
        value.encode(errors="surrogateescape")  # raises for a surrogate that encodes no byte
    return value


def _get_field(fields: dict[str, Any], key: str, value_type: type) -> Any:
    return _check_value(key, fields.get(key), value_type)


def _get_optional_field(fields: dict[str, Any], key: str, value_type: type) -> Any:
    return None if fields.get(key) is None else _get_field(fields, key, value_type)


def _get_list(fields: dict[str, Any], key: str, item_type: type) -> list[Any]:
    return [_check_value(key, item, item_type) for item in _get_field(fields, key, list)]


def _get_bytes(fields: dict[str, Any], key: str) -> bytes:
    return base64.b64decode(_get_field(fields, key, str), validate=True)


def _get_bitmap(fields: dict[str, Any], key: str, bit_count: int) -> bytes:
    size, decompressor = _compute_bitmap_size(bit_count), Decompressor(_get_bytes(fields, key))
    bitmap = decompressor.read_output(size + 1)
    if decompressor.is_corrupt or len(bitmap) != size:
        raise ValueError(f"`{key}` is not a compressed bitmap of {size:,} bytes")
    return bitmap


def _compute_bitmap_size(bit_count: int) -> int:
    return (bit_count + 7) // 8


def _check_line_numbers(lines: list[int]) -> list[int]:
    if lines != sorted(set(lines)) or (lines and lines[-1] >= limits.MAX_COUNTED_LINES):
        raise ValueError("line numbers are not in ascending order, or are out of range")
    return lines


def _decode_source(fields: dict[str, Any]) -> SourceMetadata:
    path, name = _get_field(fields, "path", str), _get_optional_field(fields, "name", str)
    if name is not None and ("\0" in name or {"", ".", ".."} & set(name.split("/"))):
        raise ValueError(f"source name {name!r} is not a path below the root")
    line_digests = _get_bytes(fields, "line_digests")
    if len(line_digests) % LINE_DIGEST_DTYPE.itemsize:
        raise ValueError(f"the line digests of {path!r} are truncated")
    corrections = [
        StoredCorrection(
            line=_get_field(correction, "line", int),
            execution_count=_get_optional_field(correction, "execution_count", int),
            rule=_get_field(correction, "rule", str),
        )
        for correction in _get_list(fields, "corrections", dict)
    ]
    _check_line_numbers([correction.line for correction in corrections])
    return SourceMetadata(
        path=path,
        name=name,
        text_digest=_get_optional_field(fields, "text_digest", str),
        line_digests=line_digests,
        excluded_lines=_check_line_numbers(_get_list(fields, "excluded_lines", int)),
        excluded_branch_lines=_check_line_numbers(_get_list(fields, "excluded_branch_lines", int)),
        unmatched_markers=[
            StoredMarker(line=_get_field(marker, "line", int), name=_get_field(marker, "name", str))
            for marker in _get_list(fields, "unmatched_markers", dict)
        ],
        corrections=corrections,
    )


def _decode_programs(
    programs: list[dict[str, Any]], source_count: int, function_count: int
) -> list[ProgramMetadata]:
    total_size = len(programs) * _compute_bitmap_size(source_count + function_count)
    if total_size > limits.MAX_INFLATED_SECTION_BYTES:
        limit = limits.MAX_INFLATED_SECTION_BYTES // limits.MIB
        raise ValueError(f"its bitmaps of {total_size:,} bytes exceed the limit of {limit} MiB")
    return [
        ProgramMetadata(
            name=_get_field(fields, "name", str),
            is_library=_get_field(fields, "is_library", bool),
            has_profile=_get_field(fields, "has_profile", bool),
            shares_profile=_get_field(fields, "shares_profile", bool),
            sources=_get_bitmap(fields, "sources", source_count),
            executed_functions=_get_bitmap(fields, "executed_functions", function_count),
        )
        for fields in programs
    ]


def _decode_document(document: Any) -> ArtifactMetadata:
    fields = _check_value("the document", document, dict)
    sources = list(map(_decode_source, _get_list(fields, "sources", dict)))
    function_count = _get_field(fields, "function_count", int)
    if not (run_ids := _get_list(fields, "run_ids", str)):
        raise ValueError("`run_ids` is empty")
    if "\0" in (root := _get_field(fields, "root", str)):
        raise ValueError(f"root {root!r} is not a path")
    return ArtifactMetadata(
        profile_digest=_get_field(fields, "profile_digest", str),
        root=root,
        run_ids=run_ids,
        function_count=function_count,
        sources=sources,
        programs=_decode_programs(
            _get_list(fields, "programs", dict), len(sources), function_count
        ),
        problems=_get_list(fields, "problems", str),
    )
