"""One mapping as Python objects, for the few functions that are analyzed individually."""

from typing import NamedTuple

import numpy as np

from covlint.formats.mapping.block import FIELDS, MappingBlock, RegionKind
from covlint.formats.mapping.values import HEAD_PAYLOAD_SHIFT
from covlint.support.arrays import iterate_rows

_KINDS = tuple(RegionKind)  # by value; calling an enum is slow


class Region(NamedTuple):
    file: int
    kind: RegionKind
    counter: int
    false_counter: int
    line: int
    column: int
    end_line: int
    end_column: int
    # Expansion: (expanded file id,). Decision: (bitmap index, condition count). Condition: (id,
    # next id if true, next id if false).
    details: tuple[int, ...]
    value_index: int  # index of the region's head in `MappingBlock.value`

    @property
    def start(self) -> tuple[int, int]:
        return self.line, self.column

    @property
    def end(self) -> tuple[int, int]:
        return self.end_line, self.end_column

    def contains_region(self, other: Region) -> bool:
        return (
            self.file == other.file
            and (self.line, self.column) <= (other.line, other.column)
            and (other.end_line, other.end_column) <= (self.end_line, self.end_column)
        )


class DecodedMapping(NamedTuple):
    filename_indexes: list[int]
    expressions: list[tuple[int, int]]
    regions: list[Region]


def extract_expressions(block: MappingBlock, index: int) -> list[tuple[int, int]]:
    """Return the encoded operands of each expression of mapping `index`."""
    start, stop = 2 * block.expression_starts[index : index + 2]
    operands = block.operand[start:stop].tolist()
    return list(zip(operands[::2], operands[1::2], strict=True))


def extract_regions(block: MappingBlock, index: int) -> list[Region]:
    """Return the regions of mapping `index`, in encoded order."""
    rows = slice(*block.region_starts[index : index + 2])
    value, regions = block.value.data, []
    for file, head, _, kind, *rest in iterate_rows(*(values[rows] for values in block.regions[1:])):
        counter, false_counter, line, column, end_line, end_column = rest
        details: tuple[int, ...] = ()
        if kind == RegionKind.EXPANSION:
            details = (value[head] >> HEAD_PAYLOAD_SHIFT,)
        elif kind in (RegionKind.DECISION, RegionKind.CONDITION):
            first = head + (1 if kind == RegionKind.DECISION else 3)
            details = tuple(value[first : head + 1 + len(FIELDS[kind])])
        regions.append(
            Region(
                file,
                _KINDS[kind],
                counter,
                false_counter,
                line,
                column,
                end_line,
                end_column,
                details,
                head,
            )
        )
    return regions


def extract_mapping(block: MappingBlock, index: int) -> DecodedMapping:
    files = block.filename_index[slice(*block.file_starts[index : index + 2])]
    return DecodedMapping(
        files.tolist(), extract_expressions(block, index), extract_regions(block, index)
    )


def make_block(encoded_mappings: list[bytes]) -> MappingBlock:
    """Decode `encoded_mappings` as one block."""
    return MappingBlock(
        b"".join(encoded_mappings), np.array(list(map(len, encoded_mappings)), np.int64)
    )
