"""Counter expressions: the counters that they reference, and their evaluation cost in llvm-cov."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from covlint.analysis.flag_collector import FlagCollector
from covlint.analysis.graphs import MAX_TRAVERSAL_STEPS, Traversal, traverse_graph
from covlint.formats.mapping.block import MappingBlock
from covlint.formats.mapping.counters import (
    ADD,
    SUBTRACT,
    ZERO,
    encode_counter,
    get_counter_index,
    get_counter_tag,
    is_counter_reference,
    is_expression,
)
from covlint.formats.mapping.mapping_flags import MappingFlag
from covlint.formats.mapping.regions import extract_expressions
from covlint.support.arrays import (
    Ints,
    Mask,
    argsort_stable,
    compute_offsets,
    expand_ranges,
    make_mask,
    sort_unique,
)

# The approximate depth that overflows the 8 MiB stack of a release that evaluates recursively.
MAX_RECURSION_DEPTH = 100_000
MAX_LEVELS, TOO_DEEP = 4096, -1
# Up to this many visits per expression, retrying them all is faster than building an index.
MAX_UNINDEXED_VISITS = 6


def traverse_expressions(expressions: list[tuple[int, int]], counters: Iterable[int]) -> Traversal:
    """Traverse the `expressions` (operand pairs) that are reachable from `counters`."""

    def get_expression_indexes(references: Iterable[int]) -> list[int]:
        return [get_counter_index(counter) for counter in references if is_expression(counter)]

    return traverse_graph(
        list(map(get_expression_indexes, expressions)), get_expression_indexes(counters)
    )


def compute_evaluation_order(expressions: list[tuple[int, int]]) -> list[int]:
    """Return the indexes of all `expressions`, each after its operands."""
    return traverse_expressions(
        expressions, [encode_counter(i, ADD) for i in range(len(expressions))]
    ).order


def find_max_counter_id(expressions: list[tuple[int, int]], counters: list[int]) -> int:
    """Return the highest profile counter id that evaluating `counters` reads, or -1 if none."""
    reached = traverse_expressions(expressions, counters).order
    operands = [*counters, *(operand for node in reached for operand in expressions[node])]
    return max(
        (get_counter_index(operand) for operand in operands if is_counter_reference(operand)),
        default=-1,
    )


def _get_region_counters(block: MappingBlock, mapping: int) -> list[int]:
    rows = slice(*block.region_starts[mapping : mapping + 2])
    return [*block.regions.counter[rows].tolist(), *block.regions.false_counter[rows].tolist()]


class Levels(NamedTuple):
    """Columns with a row for each expression that an operand or a region refers to.

    clang writes a copy of an expression for each use, and refers only to the last copy. In a long
    function, most expressions are therefore never evaluated.
    """

    expression: Ints  # its row in the block, ascending
    depth: Ints  # 0 if no operand is an expression; TOO_DEEP above MAX_LEVELS, or on a cycle
    steps: NDArray[np.float64]  # nodes in its expanded tree, capped at MAX_TRAVERSAL_STEPS


def _resolve_expression_rows(
    block: MappingBlock, counter: Ints, mapping: Ints, is_decodable: Mask
) -> tuple[Ints, Ints]:
    """Return the indexes of the decodable expressions in `counter`, and the row of each."""
    is_valid = is_expression(counter.astype(np.int8))
    if not is_decodable.all():
        is_valid &= is_decodable.take(mapping)
    indexes = np.flatnonzero(is_valid)
    first_rows = block.expression_starts.take(mapping.take(indexes))
    return indexes, first_rows + get_counter_index(counter.take(indexes))


def _find_referenced_expressions(block: MappingBlock, is_decodable: Mask) -> tuple[Ints, Ints]:
    """Return the rows of the referenced expressions, and two operands for each of them.

    An operand is an index into those rows, or their number if it is no expression.
    """
    regions, count = block.regions, int(block.expression_starts[-1])
    operand_indexes, operand_rows = _resolve_expression_rows(
        block, block.operand, block.operand_mapping_index, is_decodable
    )
    is_referenced = make_mask(operand_rows, count)
    for counter in (regions.counter, regions.false_counter):
        _, region_rows = _resolve_expression_rows(block, counter, regions.mapping, is_decodable)
        is_referenced[region_rows] = True
    rows = np.flatnonzero(is_referenced)
    indexes, operands = np.empty(count, np.int64), np.full(2 * count, len(rows))
    indexes[rows] = np.arange(len(rows))
    operands[operand_indexes] = indexes.take(operand_rows)
    return rows, operands.reshape(count, 2).take(rows, axis=0).ravel()


class _DependentIndex:
    """Maps an expression to the expressions that have it as an operand."""

    def __init__(self, operand: Ints) -> None:
        self._operand = operand

    @cached_property
    def _by_operand(self) -> tuple[Ints, Ints, Ints]:
        count = len(self._operand) // 2
        expression_operands = np.flatnonzero(self._operand < count)
        used = self._operand.take(expression_operands)
        counts = np.bincount(used, minlength=count)
        return expression_operands.take(argsort_stable(used)) // 2, compute_offsets(counts), counts

    def find_dependents(self, expressions: Ints) -> Ints:
        dependents, starts, counts = self._by_operand
        return sort_unique(
            dependents.take(expand_ranges(starts.take(expressions), counts.take(expressions)))
        )


def compute_levels(block: MappingBlock, is_decodable: Mask) -> Levels:
    """Return the depth and cost of the expressions in the mappings that `is_decodable` marks.

    Each iteration resolves the expressions whose last operand the previous iteration resolved.
    """
    expression, operand = _find_referenced_expressions(block, is_decodable)
    count = len(expression)
    left, right, dependents = operand[::2].copy(), operand[1::2].copy(), _DependentIndex(operand)
    pending: Ints = np.flatnonzero(np.minimum(left, right) < count)
    depth, steps = np.zeros(count, np.int64), np.append(np.ones(count), 0)
    steps[pending], visits = np.nan, 0  # NaN until the operands are resolved
    for level in range(1, MAX_LEVELS):
        if not len(pending):
            break
        new_steps = np.minimum(
            steps.take(left.take(pending)) + steps.take(right.take(pending)) + 1,
            MAX_TRAVERSAL_STEPS,
        )
        steps[pending], depth[pending] = new_steps, level
        is_waiting, visits = np.isnan(new_steps), visits + len(pending)
        is_shallow = visits < MAX_UNINDEXED_VISITS * count
        pending = (
            pending.compress(is_waiting)
            if is_shallow
            else dependents.find_dependents(pending.compress(~is_waiting))
        )
    is_too_deep = np.isnan(steps := steps[:-1])
    depth[is_too_deep], steps[is_too_deep] = TOO_DEEP, MAX_TRAVERSAL_STEPS
    return Levels(expression, depth, steps)


def _mark_possibly_expensive(collector: FlagCollector, levels: Levels) -> Mask:
    """Return a mask of the mappings that need a full traversal. Compilers emit few such trees."""
    block = collector.block
    expression, _, steps = levels
    max_references = 2 * np.diff(block.region_starts) + 1  # a branch has two counters
    large = np.flatnonzero(steps >= MAX_TRAVERSAL_STEPS / max_references.max(initial=1))
    mapping_index = block.operand_mapping_index[2 * expression[large]]
    return collector.make_mapping_mask(
        mapping_index[steps[large] * max_references[mapping_index] >= MAX_TRAVERSAL_STEPS]
    )


def analyse_expressions(collector: FlagCollector, levels: Levels) -> Ints:
    """Set the expression flags. Return the highest counter id in each mapping, or -1 if none."""
    block, regions = collector.block, collector.block.regions
    branches = np.flatnonzero(regions.false_counter != ZERO)
    maxima = []
    for mapping_index, counter in (
        (block.operand_mapping_index, block.operand),
        (regions.mapping, regions.counter),
        (regions.mapping.take(branches), regions.false_counter.take(branches)),
    ):
        low_bits = counter.astype(np.int8)
        reference_indexes = np.flatnonzero(is_counter_reference(low_bits))
        maxima.append(
            get_counter_index(
                collector.compute_maxima(
                    mapping_index.take(reference_indexes), counter.take(reference_indexes)
                )
            )
        )
        subtracted = np.flatnonzero(get_counter_tag(low_bits) == SUBTRACT)
        collector.set_flag(
            MappingFlag.SUBTRACTS, collector.make_mapping_mask(mapping_index.take(subtracted))
        )
    max_counter_ids: Ints = np.max(maxima, axis=0)
    collector.set_flag(MappingFlag.NO_COUNTERS, max_counter_ids < 0)
    collector.set_flag(
        MappingFlag.MORE_COUNTERS_THAN_REGIONS, max_counter_ids >= np.diff(block.region_starts)
    )
    collector.set_flag(MappingFlag.MAX_COUNTER_ON_FALSE_BRANCH, max_counter_ids > maxima[1])

    _flag_expensive_expressions(collector, levels)
    return max_counter_ids


def _flag_expensive_expressions(collector: FlagCollector, levels: Levels) -> None:
    """Flag the mappings whose expressions make llvm-cov hang or overflow its stack."""
    block = collector.block
    for mapping in np.flatnonzero(_mark_possibly_expensive(collector, levels)).tolist():
        tree = traverse_expressions(
            extract_expressions(block, mapping), _get_region_counters(block, mapping)
        )
        if tree.cycle is not None:
            collector.record_flag(MappingFlag.EXPRESSION_CYCLE, mapping, f"expression {tree.cycle}")
        elif tree.steps >= MAX_TRAVERSAL_STEPS:
            collector.record_flag(MappingFlag.EXPONENTIAL_EXPRESSION, mapping)
        elif tree.depth >= MAX_RECURSION_DEPTH:
            collector.record_flag(MappingFlag.DEEP_EXPRESSION, mapping, f"{tree.depth:,}")
