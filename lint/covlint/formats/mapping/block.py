"""Decode the mappings of many functions at once into columns: files, expressions and regions.

A mapping is a sequence of ULEB128 values, and the mappings of a block are concatenated:

    mapping:  | F | F file indexes | E | E pairs of operands | F lists of regions |
    list:     | R | R regions |
    region:   | head | the FIELDS of its kind | RANGE_FIELDS |

A "value index" is an index into `MappingBlock.value`, which holds the values of all mappings.
"""

from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from covlint.formats.mapping.counters import (
    ZERO,
    encode_counter,
    get_counter_tag,
    is_expression,
)
from covlint.formats.mapping.mapping_flags import MappingFlag
from covlint.formats.mapping.values import HEAD_PAYLOAD_SHIFT, I16_MAX, MappingValues
from covlint.support.arrays import (
    Ints,
    Mask,
    compute_offsets,
    expand_ranges,
    get_group_indexes,
    iterate_rows,
    make_mask,
)

U32_MAX, GAP_BIT = 0xFFFFFFFF, 1 << 31


class RegionKind(IntEnum):
    CODE = 0
    EXPANSION = 1
    SKIPPED = 2
    GAP = 3
    BRANCH = 4
    DECISION = 5
    CONDITION = 6
    INVALID = 7


# Region kind -> the fields between the region's head and its source range.
FIELDS = frozendict(
    {
        RegionKind.BRANCH: ("true counter", "false counter"),
        RegionKind.DECISION: ("bitmap index", "number of conditions"),
        RegionKind.CONDITION: (
            "true counter",
            "false counter",
            "condition id",
            "next id if true",
            "next id if false",
        ),
    }
)
RANGE_FIELDS = ("line delta", "start column", "line count", "end column")


# A region's first value, its head, is an encoded counter. If the counter's tag is ZERO, this bit
# marks an expansion, and the bits above it hold the expanded file id, or else the region kind.
EXPANSION_BIT = 4
BASE_REGION_WIDTH = 1 + len(RANGE_FIELDS)  # value count of a region without FIELDS


def _decode_region_kind(head: int) -> RegionKind:
    if get_counter_tag(head) != ZERO:
        return RegionKind.CODE
    if head & EXPANSION_BIT:
        return RegionKind.EXPANSION
    kind = RegionKind(head >> HEAD_PAYLOAD_SHIFT)
    return RegionKind.INVALID if kind in (RegionKind.EXPANSION, RegionKind.GAP) else kind


def _clamp_head(head: Ints) -> Ints:
    """Map `head` to a value below 64 of the same kind: above 63, only the 3 lowest bits matter."""
    return np.minimum(head, 56 + (head & 7))


_KINDS = np.array([_decode_region_kind(head) for head in range(64)], np.int8)
# Head -> value count of the region. A head above 63 has BASE_REGION_WIDTH, as 63 does.
_WIDTHS = np.array(
    [BASE_REGION_WIDTH + len(FIELDS.get(_decode_region_kind(head), ())) for head in range(64)],
    np.uint8,
)


class _RegionHeads(NamedTuple):
    """One row for each region: where it starts, and its mapping and file id."""

    value_index: Ints
    mapping: Ints
    file: Ints
    first_of_file: Ints  # row of the first region with the same mapping and file id


class Regions(NamedTuple):
    """One row for each region of a block, in encoded order."""

    mapping: Ints  # mapping index in the block
    file: Ints  # file id within that mapping
    head: Ints  # value index of the region's first value
    encoded_kind: Ints
    kind: Ints  # GAP if the gap bit is set, else `encoded_kind`
    counter: Ints
    false_counter: Ints
    line: Ints
    column: Ints
    end_line: Ints
    end_column: Ints


class MappingBlock(MappingValues):
    """Concatenated mappings, decoded. The columns of a malformed mapping end where its bytes do."""

    def __init__(self, blob: bytes, sizes: Ints) -> None:
        super().__init__(blob, sizes)
        num_files, list_starts = self._read_preamble()
        self.lacks_region_list: list[int] = []
        self.regions = self._read_regions(
            self._find_heads(*self._scan_region_lists(num_files, list_starts))
        )

    def _read_counter(self, value_index: Ints, mapping: Ints) -> Ints:
        """Return the encoded counters at `value_index`, and check their expression references."""
        counter = self._read_field(value_index, mapping, "a counter")
        tag = get_counter_tag(counter.astype(np.int8))  # a byte is enough, and much faster
        dangling = is_expression(tag) & (counter >= self._first_invalid_counter.take(mapping))
        detail = "it references expression {id}, which does not exist"
        self._record_defects(dangling, value_index, mapping, MappingFlag.BAD_REFERENCE, detail)
        counter *= tag != ZERO
        return counter

    def _read_preamble(self) -> tuple[Ints, Ints]:
        """Decode the file indexes and the expressions.

        Return, for each mapping, its declared file count and the value index of its region lists.
        """
        mapping_indexes, first, end = np.arange(self.size), self.first, self._end
        num_files = self._read_count(first, mapping_indexes, "files")
        self.file_count = np.clip(end - first - 1, 0, num_files)
        self.file_starts = compute_offsets(self.file_count)
        self.file_mapping_index = get_group_indexes(self.file_count)
        self.filename_index = self._read_field(
            expand_ranges(first + 1, self.file_count), self.file_mapping_index, "a file index"
        )

        count_index = first + 1 + num_files
        num_expressions = self._read_count(count_index, mapping_indexes, "expressions")
        self._first_invalid_counter = encode_counter(num_expressions, ZERO)
        operand_count = np.clip(end - count_index - 1, 0, 2 * num_expressions)
        self.expression_count = (operand_count + 1) // 2
        self.expression_starts = compute_offsets(self.expression_count)
        self.operand_mapping_index = get_group_indexes(2 * self.expression_count)
        self.operand = self._read_counter(
            expand_ranges(count_index + 1, 2 * self.expression_count), self.operand_mapping_index
        )
        return num_files, count_index + 1 + 2 * num_expressions

    def _find_simple_mappings(self, num_files: Ints, list_starts: Ints) -> tuple[Ints, Ints]:
        """Return the mappings that have one file and no region with FIELDS, and their heads."""
        region_counts = self.value.take(list_starts, mode="clip").astype(np.int64)
        fills_mapping = (num_files == 1) & (
            list_starts + 1 + BASE_REGION_WIDTH * region_counts == self._end
        )
        mappings = np.flatnonzero(fills_mapping)
        region_counts = region_counts.take(mappings)
        heads = expand_ranges(list_starts.take(mappings) + 1, region_counts, BASE_REGION_WIDTH)
        is_wide = _WIDTHS.take(self.value.take(heads), mode="clip") != BASE_REGION_WIDTH
        if not is_wide.any():
            return mappings, heads
        is_simple = ~make_mask(get_group_indexes(region_counts)[is_wide], len(mappings))
        return mappings[is_simple], heads[is_simple.repeat(region_counts)]

    def _compute_widths(self) -> bytes:
        """Return, for each value, the value count of a region that has it as its head."""
        heads = np.minimum(self.value, len(_WIDTHS) - 1).astype(np.uint8)
        return heads.tobytes().translate(_WIDTHS.tobytes().ljust(256))

    def _scan_region_lists(self, num_files: Ints, list_starts: Ints) -> tuple[Ints, Ints]:
        """Return the value indexes of all region counts, and those of all region heads.

        This is the only step that cannot be vectorized: a region starts where the previous one
        ends.
        """
        simple_mappings, simple_heads = self._find_simple_mappings(num_files, list_starts)
        if len(simple_mappings) == self.size:
            return list_starts, simple_heads
        remaining_mappings = np.flatnonzero(~make_mask(simple_mappings, self.size))
        value, width = self.value.data, self._compute_widths()
        is_count, is_head = bytearray(len(width)), bytearray(len(width))
        is_truncated = np.zeros(self.size, bool)
        columns = (
            remaining_mappings,
            list_starts[remaining_mappings],
            self._end[remaining_mappings],
            num_files[remaining_mappings],
        )
        for mapping, start, end, file_count in iterate_rows(*columns):
            index, region_count = start, 0
            while file_count and index < end:
                is_count[index] = True
                region_count = value[index]
                index += 1
                while region_count and index < end:
                    is_head[index] = True
                    index += width[index]
                    region_count -= 1
                file_count -= 1
            if file_count or region_count or index > end:
                is_truncated[mapping] = True
                # the mapping ends after a complete list
                if start < index == end and not region_count:
                    self.lacks_region_list.append(mapping)
        detail = "it ends where a ULEB128 value is expected"
        self._record_defects(
            is_truncated, self._end, np.arange(self.size), MappingFlag.TRUNCATED, detail
        )
        counts, heads = np.frombuffer(is_count, bool), np.frombuffer(is_head, bool)
        counts[list_starts.take(simple_mappings)] = heads[simple_heads] = True
        return np.flatnonzero(counts), np.flatnonzero(heads)

    def _read_regions(self, heads: _RegionHeads) -> Regions:
        head, mapping = heads.value_index, heads.mapping
        counter = self._read_counter(head, mapping)
        # A head with the ZERO tag encodes the region kind.
        kind, span_index = np.full(len(head), RegionKind.CODE, np.int8), head + 1
        rows = np.flatnonzero(counter == ZERO)
        kind[rows], width = self._read_kinds(head.take(rows), mapping.take(rows))
        span_index[rows] += width - BASE_REGION_WIDTH

        false_counter = np.zeros_like(counter)
        rows = np.flatnonzero((kind == RegionKind.BRANCH) | (kind == RegionKind.CONDITION))
        counter[rows] = self._read_counter(head[rows] + 1, mapping[rows])
        false_counter[rows] = self._read_counter(head[rows] + 2, mapping[rows])
        if (kind > RegionKind.BRANCH).any():
            self._check_mcdc(head, mapping, kind)

        is_gap, *span = self._read_spans(span_index, heads)
        effective_kind = kind.copy()
        effective_kind[np.flatnonzero(is_gap)] = RegionKind.GAP
        return Regions(
            mapping, heads.file, head, kind, effective_kind, counter, false_counter, *span
        )

    def _find_heads(self, count_indexes: Ints, head: Ints) -> _RegionHeads:
        """Assign each `head` to its region list. `count_indexes` has the value index of every list.

        A mapping has one list for each of its files: a count, then the regions.
        """
        self.region_count_indexes = count_indexes
        first_list, list_mapping = self.file_starts, self.file_mapping_index
        if len(count_indexes) != len(list_mapping):  # a mapping lacks a list
            first_list = count_indexes.searchsorted(np.append(self.first, len(self.value)))
            list_mapping = get_group_indexes(np.diff(first_list))
        first_region = compute_offsets(self._read_count(count_indexes, list_mapping, "regions"))
        if first_region[-1] != len(head):  # a list has fewer regions than it declares
            first_region = head.searchsorted(np.append(count_indexes, len(self.value)))
        self.region_starts = first_region[first_list]
        file = np.arange(len(count_indexes)) - first_list[list_mapping]
        list_sizes, file_rows = np.diff(first_region), self.file_starts.take(list_mapping) + file
        # By row of `filename_index`, the number of regions in that file.
        self.file_region_count = np.zeros(len(self.file_mapping_index), np.int64)
        self.file_region_count[file_rows] = list_sizes
        list_columns = list_mapping, file, first_region[:-1]
        region_list = get_group_indexes(list_sizes)
        return _RegionHeads(head, *(column.take(region_list) for column in list_columns))

    def _read_kinds(self, head: Ints, mapping: Ints) -> tuple[Ints, NDArray[np.uint8]]:
        """Return the kind and the value count of the regions that start at value indexes `head`."""
        clamped_head = _clamp_head(self.value.take(head))
        kind = _KINDS.take(clamped_head)
        detail = "{value} is not a valid region kind"
        self._record_defects(
            kind == RegionKind.INVALID, head, mapping, MappingFlag.BAD_KIND, detail
        )
        rows = np.flatnonzero(kind == RegionKind.EXPANSION)
        head, mapping = head[rows], mapping[rows]
        dangling = self.get_expanded_file(head) >= self.file_count[mapping]
        detail = "it expands file {file}, which does not exist"
        self._record_defects(dangling, head, mapping, MappingFlag.BAD_REFERENCE, detail)
        return kind, _WIDTHS.take(clamped_head)

    def _read_spans(
        self, value_index: Ints, heads: _RegionHeads
    ) -> tuple[Mask, Ints, Ints, Ints, Ints]:
        """Return is_gap, line, column, end line and end column of the ranges at `value_index`."""
        mapping = heads.mapping
        # A line is encoded as a delta from the previous region of the same list.
        delta_sums = compute_offsets(self._read_field(value_index, mapping, "a line delta"))
        line = delta_sums[1:] - delta_sums.take(heads.first_of_file)
        line &= U32_MAX
        column = self._read_field(value_index, mapping, "a start column", U32_MAX + 1, offset=1)
        end_line = self._read_field(value_index, mapping, "a line count", offset=2)
        end_line += line
        end_line &= U32_MAX
        end_column = self._read_field(value_index, mapping, "an end column", offset=3)
        is_gap = end_column >= GAP_BIT
        end_column &= GAP_BIT - 1
        covers_whole_lines = np.flatnonzero((column | end_column) == 0)
        column[covers_whole_lines], end_column[covers_whole_lines] = 1, U32_MAX
        is_reversed = (line > end_line) | ((line == end_line) & (column > end_column))
        self._record_defects(
            is_reversed,
            value_index + 3,
            mapping,
            MappingFlag.REVERSED,
            "a region ends before it starts",
        )
        return is_gap, line, column, end_line, end_column

    @cached_property
    def region_files(self) -> Ints:
        """For each region, the row of its file in `filename_index`."""
        return self.file_starts.take(self.regions.mapping) + self.regions.file

    def get_region_filename_indexes(self) -> Ints:
        """Return, for each region, the index of its file in its unit's file list."""
        return self.filename_index.take(self.region_files)

    def get_expanded_file(self, head: Ints) -> Ints:
        """Return the expanded file ids of the expansion regions at value indexes `head`."""
        return np.asarray(self.value[head], np.int64) >> HEAD_PAYLOAD_SHIFT

    def _check_mcdc(self, head: Ints, mapping: Ints, kind: Ints) -> None:
        """Record a defect for each MC/DC field that is out of range."""
        mcdc_head, mcdc_mapping = (
            head[kind == RegionKind.DECISION],
            mapping[kind == RegionKind.DECISION],
        )
        self._read_field(mcdc_head + 1, mcdc_mapping, "a bitmap index")
        self._read_field(mcdc_head + 2, mcdc_mapping, "a number of conditions", I16_MAX)
        mcdc_head, mcdc_mapping = (
            head[kind == RegionKind.CONDITION],
            mapping[kind == RegionKind.CONDITION],
        )
        has_zero_id = self._read_field(mcdc_head + 3, mcdc_mapping, "a condition id", I16_MAX) == 0
        self._record_defects(
            has_zero_id,
            mcdc_head + 3,
            mcdc_mapping,
            MappingFlag.BAD_MCDC_FIELD,
            "a condition id is 0",
        )
        for field in (4, 5):
            self._read_field(mcdc_head + field, mcdc_mapping, "a next condition id", I16_MAX)

    def is_dummy(self) -> Mask:
        """Return which mappings pass LLVM's `isCoverageMappingDummy`, which reads only five
        values.
        """
        num_files, index, num_expressions, num_regions, head = (
            self.value[offset:].take(self.first) for offset in range(5)
        )
        has_dummy_shape = (
            (num_files == 1)
            & (num_expressions == 0)
            & (num_regions == 1)
            & (get_counter_tag(head) == ZERO)
        )
        is_readable = (self._end - self.first >= 5) & (index < U32_MAX) & (head < U32_MAX)
        return np.asarray(has_dummy_shape & is_readable)
