"""Collect the flags of a block's mappings, and the locations of the unusual ones."""

from typing import NamedTuple

import numpy as np

from covlint.formats.mapping.block import MappingBlock
from covlint.formats.mapping.mapping_flags import MappingFlag
from covlint.support.arrays import Ints, Mask, make_mask


class FlagLocation(NamedTuple):
    detail: str = ""
    offset: int = 0  # in the mapping
    filename_index: int = -1
    line: int = 0
    column: int = 0


class FlagCollector:
    def __init__(self, block: MappingBlock) -> None:
        self.block = block
        self.flags = np.zeros(block.size, np.int64)
        self.flag_locations: dict[tuple[int, MappingFlag], FlagLocation] = {}
        self.is_decodable = np.ones(block.size, bool)
        self.is_decodable[list(block.defects)] = False

    def make_mapping_mask(self, mappings: Ints) -> Mask:
        """Return a mask of the block's mappings that is True at the indexes `mappings`."""
        return make_mask(mappings, self.block.size)

    def compute_maxima(self, mappings: Ints, values: Ints) -> Ints:
        """Return the maximum of `values` for each mapping, or -1. `mappings[i]` has `values[i]`."""
        maxima = np.full(self.block.size, -1)
        np.maximum.at(maxima, mappings, values)
        return maxima

    def set_flag(self, flag: MappingFlag, mappings: Mask) -> None:
        """Set `flag`, without a location, where the mask `mappings` is True."""
        self.flags |= mappings * int(flag)

    def record_flag(
        self, flag: MappingFlag, mapping: int, detail: str = "", value_index: int | None = None
    ) -> None:
        """Set `flag` on `mapping`, and record the location of its first occurrence.

        `value_index` is an index into `MappingBlock.value`, or None if there is no location.
        """
        if (mapping, flag) in self.flag_locations:
            return
        block, location = self.block, FlagLocation(detail)
        if value_index is not None:
            location = location._replace(offset=block.get_value_offset(mapping, value_index))
            row = int(block.regions.head.searchsorted(value_index, side="right")) - 1
            if block.region_starts[mapping] <= row < block.region_starts[mapping + 1]:
                file = block.file_starts[mapping] + block.regions.file[row]
                location = location._replace(
                    filename_index=int(block.filename_index[file]),
                    line=int(block.regions.line[row]),
                    column=int(block.regions.column[row]),
                )
        self.flags[mapping] |= int(flag)
        self.flag_locations[mapping, flag] = location

    def flag_regions(self, flag: MappingFlag, rows: Ints) -> None:
        """Record `flag` at each of the region `rows` that is in a decodable mapping."""
        regions = self.block.regions
        is_decodable = self.is_decodable[regions.mapping[rows]]
        for row in rows[is_decodable].tolist():
            self.record_flag(flag, int(regions.mapping[row]), value_index=int(regions.head[row]))
