"""Decoded mappings in the form that counter evaluation reads, so that they are decoded once.

A counter becomes a slot: an index into the values of one function.

    | 0 | the result of each expression | the counts from the profile | 0 |
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from covlint.analysis.expressions import TOO_DEEP, Levels, compute_evaluation_order
from covlint.formats.mapping.block import U32_MAX, MappingBlock, RegionKind
from covlint.formats.mapping.counters import (
    ADD,
    SUBTRACT,
    get_counter_index,
    get_counter_tag,
    is_counter_reference,
    is_expression,
)
from covlint.formats.mapping.regions import extract_expressions
from covlint.support.arrays import Ints, compute_offsets, make_mask, mark_group_starts, sort_unique

ZERO_SLOT, FIRST_RESULT_SLOT = 0, 1
# An unsigned column in the narrowest type that fits. Widen it before any arithmetic.
type Narrow = NDArray[Any]


class CompiledExpressions(NamedTuple):
    """One row for each expression of a block that something refers to."""

    left_slot: Narrow
    right_slot: Narrow
    sign: NDArray[np.int8]  # of the right operand
    level: Narrow  # higher than the levels of its operands


class CompiledRegions(NamedTuple):
    """One row for each region of a block, in encoded order."""

    kind: Narrow
    filename_index: Narrow  # in the file list of a record's unit
    line: Narrow
    column: Narrow
    end_line: Narrow
    end_column: Narrow
    true_slot: Narrow  # also the count of a region that is not a branch
    false_slot: Narrow
    # 1 + the index, in its mapping, of the region that expands its file; 0 if there is none.
    parent_number: Narrow


class CompiledBlock(NamedTuple):
    """The mappings of a `MappingBlock`. The rows of an undecodable mapping must not be used."""

    expression_starts: Ints  # a result of `compute_offsets`, by mapping
    region_starts: Ints
    expressions: CompiledExpressions
    regions: CompiledRegions
    max_file_count: int


def resolve_operators(block: MappingBlock) -> Ints:
    """Return ADD or SUBTRACT for each expression of `block`.

    An expression does not store its operator: the tag of the last reference to it applies.
    """
    regions, operator = block.regions, np.full(block.expression_starts[-1], SUBTRACT, np.int8)

    def apply_references(references: Ints, mappings: Ints, references_per_row: int) -> None:
        indexes = np.flatnonzero(is_expression(references.astype(np.int8)))
        references, mappings = (
            references.take(indexes),
            mappings.take(indexes // references_per_row),
        )
        rows = block.expression_starts.take(mappings) + get_counter_index(references)
        exists = rows < block.expression_starts[1:].take(mappings)
        operator[rows[exists]] = get_counter_tag(references[exists])

    if len(operator):
        apply_references(block.operand, block.operand_mapping_index, 1)
        counter_pairs = np.column_stack((regions.counter, regions.false_counter)).ravel()
        apply_references(counter_pairs, regions.mapping, 2)
    return operator


def _find_parent_rows(block: MappingBlock) -> Ints:
    """Return, for each region, the row of the last region that expands its file, or -1."""
    regions = block.regions
    expansions = np.flatnonzero(regions.kind == RegionKind.EXPANSION)
    mappings = regions.mapping.take(expansions)
    targets = block.get_expanded_file(regions.head.take(expansions))
    exists = targets < block.file_count.take(mappings)
    expansion_by_file = np.full(block.file_starts[-1], -1)
    expansion_by_file[(block.file_starts.take(mappings) + targets)[exists]] = expansions[exists]
    return expansion_by_file.take(block.region_files)


def resolve_region_counters(block: MappingBlock, parent_rows: Ints | None = None) -> Ints:
    """Return each region's counter. An expansion has that of the first region that it expands to.

    If a file has several expansions, llvm-cov assigns a counter only to the last.
    """
    regions = block.regions
    parent_rows = _find_parent_rows(block) if parent_rows is None else parent_rows
    first_rows = np.flatnonzero(mark_group_starts(block.region_files) & (parent_rows >= 0))
    target_rows = np.arange(len(parent_rows))
    pending = expansions = parent_rows.take(first_rows)
    target_rows[expansions] = first_rows
    for _ in range(len(expansions).bit_length()):  # each iteration doubles the depth
        targets = target_rows.take(pending)
        is_nested = regions.kind.take(targets) == RegionKind.EXPANSION
        if not len(pending := pending[is_nested]):
            break
        target_rows[pending] = target_rows.take(targets[is_nested])
    counters = regions.counter * (regions.kind != RegionKind.EXPANSION)
    counters[expansions] = counters.take(target_rows.take(expansions))
    return np.asarray(counters)


class _SlotConverter:
    """Converts the counters of `block`, of whose expressions only the sorted `rows` are kept."""

    def __init__(self, block: MappingBlock, rows: Ints) -> None:
        self._block = block
        # Expression row -> the number of kept expressions before it.
        is_kept = make_mask(rows, block.expression_starts[-1])
        self._kept_before = compute_offsets(is_kept.view(np.int8))
        self.expression_starts = self._kept_before.take(block.expression_starts)
        self._first_count_slots = np.diff(self.expression_starts) + FIRST_RESULT_SLOT

    def convert_counters(self, counters: Ints, mapping: Ints) -> Ints:
        """Return the slot of each of `counters`, which is in its `mapping`."""
        tags, indexes = get_counter_tag(counters.astype(np.int8)), get_counter_index(counters)
        slots = (self._first_count_slots.take(mapping) + indexes) * is_counter_reference(tags)
        rows = np.flatnonzero(is_expression(tags))
        mapping = mapping.take(rows)
        expression_rows = self._block.expression_starts.take(mapping) + indexes.take(rows)
        kept_rows = self._kept_before.take(expression_rows, mode="clip")
        slots[rows] = kept_rows + FIRST_RESULT_SLOT - self.expression_starts.take(mapping)
        return np.asarray(slots)


def _order_deep_expressions(block: MappingBlock, levels: Levels) -> Ints:
    """Return `levels.depth`, with valid levels in each mapping that has TOO_DEEP."""
    rows, depth = levels.expression, levels.depth.copy()
    for mapping in sort_unique(block.operand_mapping_index[2 * rows[depth == TOO_DEEP]]).tolist():
        ranks = np.argsort(compute_evaluation_order(extract_expressions(block, mapping)))
        start, stop = rows.searchsorted(block.expression_starts[mapping : mapping + 2])
        depth[start:stop] = ranks[rows[start:stop] - block.expression_starts[mapping]]
    return depth


def _narrow_columns(*columns: Ints) -> Iterable[Narrow]:
    """Only an undecodable mapping has a value above U32_MAX, which is truncated."""
    return (
        column.astype(np.min_scalar_type(min(int(column.max(initial=0)), U32_MAX)))
        for column in columns
    )


def compile_spans(block: MappingBlock) -> CompiledBlock:
    """Return `block` without its expressions and expansions, and with 0 for every counter."""
    regions = block.regions
    spans = _narrow_columns(
        regions.kind,
        block.get_region_filename_indexes(),
        regions.line,
        regions.column,
        regions.end_line,
        regions.end_column,
    )
    zeros = np.zeros(len(regions.kind), np.uint8)
    return CompiledBlock(
        expression_starts=np.zeros_like(block.region_starts),
        region_starts=block.region_starts,
        expressions=CompiledExpressions(zeros[:0], zeros[:0], np.zeros(0, np.int8), zeros[:0]),
        regions=CompiledRegions._make([*spans, zeros, zeros, zeros]),
        max_file_count=int(block.file_count.max(initial=0)),
    )


def compile_block(block: MappingBlock, levels: Levels) -> CompiledBlock:
    """Return the compiled form of `block`, given the result of `compute_levels`."""
    regions, parent_rows, rows = block.regions, _find_parent_rows(block), levels.expression
    converter, mapping = _SlotConverter(block, rows), block.operand_mapping_index.take(2 * rows)
    left_slot, right_slot, level = _narrow_columns(
        converter.convert_counters(block.operand.take(2 * rows), mapping),
        converter.convert_counters(block.operand.take(2 * rows + 1), mapping),
        _order_deep_expressions(block, levels),
    )
    sign = np.where(resolve_operators(block).take(rows) == ADD, np.int8(1), np.int8(-1))
    true_slot, false_slot, parent_number = _narrow_columns(
        converter.convert_counters(resolve_region_counters(block, parent_rows), regions.mapping),
        converter.convert_counters(regions.false_counter, regions.mapping),
        np.maximum(parent_rows + 1 - block.region_starts.take(regions.mapping), 0),
    )
    spans = compile_spans(block)
    return spans._replace(
        expression_starts=converter.expression_starts,
        expressions=CompiledExpressions(left_slot, right_slot, sign, level),
        regions=spans.regions._replace(
            true_slot=true_slot, false_slot=false_slot, parent_number=parent_number
        ),
    )
