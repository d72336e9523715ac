"""Describe a function record as labelled bytes, with the invalid fields marked."""

from collections.abc import Iterator
from typing import NamedTuple

from covlint.containers.view import View, decode_integer
from covlint.formats.mapping.block import FIELDS, RANGE_FIELDS, MappingBlock, RegionKind
from covlint.formats.mapping.mapping_flags import MappingFlag
from covlint.formats.mapping.regions import make_block
from covlint.model import NO_UNIT, Binary, Function, Functions, SectionRole
from covlint.support.arrays import iterate_rows

# The label and byte size of each field of a function record's header.
HEADER_FIELDS = (
    ("name hash", 8),
    ("mapping size", 4),
    ("structural hash", 8),
    ("file list hash", 8),
)
CONTEXT_BYTES = 16


class Field(NamedTuple):
    """A byte range of a file. The field names are keys of the JSON output."""

    offset: int | None  # in the file
    hex: str
    field: str
    value: int | str | None = None
    fault: str | None = None


def _label_values(block: MappingBlock) -> dict[int, str]:
    """Return a label for each index into `block.value`. `block` contains a single mapping."""
    file_count, expression_count = int(block.file_count[0]), int(block.expression_count[0])
    labels = {0: "number of files", file_count + 1: "number of expressions"}
    labels |= {1 + file: f"file {file}: index in the unit's list" for file in range(file_count)}
    labels |= {
        file_count + 2 + i: f"expression {i // 2}: {('left', 'right')[i % 2]}"
        for i in range(2 * expression_count)
    }
    labels |= {
        value_index: f"file {file}: number of regions"
        for file, value_index in enumerate(block.region_count_indexes.tolist())
    }
    for index, (head, kind) in enumerate(
        iterate_rows(block.regions.head, block.regions.encoded_kind)
    ):
        names = (RegionKind(kind).name.lower(), *FIELDS.get(kind, ()), *RANGE_FIELDS)
        labels |= {head + i: f"region {index}: {name}" for i, name in enumerate(names)}
    return labels


def _describe_header_bytes(
    binary: Binary, functions: Functions, function: Function, view: View
) -> Iterator[Field]:
    """Yield the header fields of `function`'s record; none if its file offset is unknown."""
    offset, unit = function.location.offset, int(functions.unit[function.row])
    is_compressed = any(binary.file.get_sections(SectionRole.COVFUN).compressed)
    version = (
        binary.units[-1] if unit == NO_UNIT else functions.record_table.units[unit]
    ).effective_version
    if offset is None or is_compressed or version == 1 or binary.container is None:
        return
    problems = {
        "name hash": "no name has this hash" if functions.is_name_missing[function.row] else None,
        "file list hash": "no unit has this hash" if unit == NO_UNIT else None,
    }
    for name, size in HEADER_FIELDS if binary.has_inline_mappings else HEADER_FIELDS[:3]:
        encoded = view.data[offset : offset + size]
        value = decode_integer(encoded, binary.container.byte_order)
        yield Field(
            offset,
            encoded.hex(" "),
            name,
            value if size == 4 else f"{value:#018x}",
            problems.get(name),
        )
        offset += size


def describe_record_bytes(
    binary: Binary, functions: Functions, function: Function, view: View
) -> Iterator[Field]:
    """Yield the header and mapping fields of `function`. `view` is the file of `binary`."""
    header = list(_describe_header_bytes(binary, functions, function, view))
    yield from header
    mapping_offset = (header[-1].offset or 0) + 8 if len(header) == len(HEADER_FIELDS) else None
    row = int(functions.mapping[function.row])
    encoded = functions.mappings.get_encoded_mapping(row)
    block = make_block([encoded])
    locations = [(flag, functions.mappings.flag_locations.get((row, flag))) for flag in MappingFlag]
    problems = {
        location.offset: location.detail or flag.name.lower().replace("_", " ")
        for flag, location in locations
        if location and (location.offset or block.defects)
    }
    labels, unit_file_count = _label_values(block), int(functions.unit_file_count[function.row])
    for value_index in range(len(block.value_offsets) - 1):
        offset, value = int(block.value_offsets[value_index]), int(block.value[value_index])
        if 0 < value_index <= block.file_count[0] and value >= unit_file_count > 0:
            problems[offset] = f"the unit has only {unit_file_count} files"
        hex_bytes = encoded[offset : block.value_offsets[value_index + 1]].hex(" ")
        yield Field(
            None if mapping_offset is None else mapping_offset + offset,
            hex_bytes,
            labels.get(value_index, "not read"),
            value,
            problems.get(offset),
        )
    if len(encoded) in problems:
        yield Field(
            None if mapping_offset is None else mapping_offset + len(encoded),
            "",
            "end of the mapping",
            None,
            problems[len(encoded)],
        )


def describe_surrounding_bytes(view: View, offset: int, message: str) -> Iterator[Field]:
    """Yield the bytes around `offset`, for a defect outside any record that `message` describes."""
    for start, stop, label in (
        (max(offset - CONTEXT_BYTES, 0), offset, "before"),
        (offset, offset + CONTEXT_BYTES, "here"),
        (offset + CONTEXT_BYTES, offset + 2 * CONTEXT_BYTES, "after"),
    ):
        if (encoded := view.data[start:stop]) or label == "here":
            yield Field(
                start,
                encoded.hex(" "),
                label if encoded else "end of the file",
                None,
                message if label == "here" else None,
            )
