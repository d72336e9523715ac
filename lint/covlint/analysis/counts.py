"""Evaluate the counter expressions of many functions against their counts."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from covlint.analysis.compiled import FIRST_RESULT_SLOT, ZERO_SLOT, CompiledBlock, Narrow
from covlint.support.arrays import (
    Ints,
    Mask,
    compute_offsets,
    expand_ranges,
    get_group_indexes,
    make_mask,
    mark_group_starts,
)


class RegionInstances(NamedTuple):
    """One row for each function and each selected region of its mapping, ordered by function."""

    function: Ints  # index into `CounterValues.mapping`
    selection_index: Ints  # into the selected region rows


class CounterValues:
    """The values of all slots of several functions, whose mappings are in one block."""

    def __init__(self, block: CompiledBlock, mapping: Ints, counts: Ints, sizes: Ints) -> None:
        """Function i has the decodable mapping `mapping[i]`, and the next `sizes[i]` `counts`."""
        self.block, self.mapping = block, mapping
        expression_count = np.diff(block.expression_starts).take(mapping)
        # The last slot of a function is 0, and stands for each counter that the profile lacks.
        self._last_slots = FIRST_RESULT_SLOT + expression_count + sizes
        self._starts = compute_offsets(self._last_slots + 1)
        self._buffer = np.zeros(self._starts[-1], np.int64)
        self._buffer[expand_ranges(self._starts[1:] - 1 - sizes, sizes)] = counts
        self._expression_count, self._has_results = expression_count, False

    def _get_indexes(self, slots: Narrow, function: Ints) -> Ints:
        """Return the index in the buffer of each of `slots`, which belongs to its `function`."""
        indexes = self._last_slots.take(function)
        np.minimum(indexes, slots, out=indexes)
        indexes += self._starts.take(function)
        return indexes

    def _evaluate_expressions(self) -> None:
        """Store the results of all expressions, level by level, unless that is done."""
        if self._has_results:
            return
        self._has_results, expression_count = True, self._expression_count
        expressions, buffer = self.block.expressions, self._buffer
        first_rows = self.block.expression_starts.take(self.mapping)
        rows = expand_ranges(first_rows, expression_count)
        levels = expressions.level.take(rows)
        order = levels.argsort(kind="stable")  # a radix sort for the narrow types
        rows, function = rows.take(order), get_group_indexes(expression_count).take(order)
        left = self._get_indexes(expressions.left_slot.take(rows), function)
        right = self._get_indexes(expressions.right_slot.take(rows), function)
        result = (self._starts[:-1] + FIRST_RESULT_SLOT - first_rows).take(function) + rows
        sign = expressions.sign.take(rows).astype(np.int64)
        level_starts = np.flatnonzero(mark_group_starts(levels.take(order))).tolist()
        for start, stop in pairwise([*level_starts, len(order)]):
            buffer[result[start:stop]] = (
                buffer[left[start:stop]] + sign[start:stop] * buffer[right[start:stop]]
            )

    @property
    def has_negative_value(self) -> bool:
        """Whether any count or expression is negative, even one that no region uses."""
        self._evaluate_expressions()
        return bool(self._buffer.min(initial=0) < 0)

    def get_counts(self, slots: Narrow, function: Ints) -> Ints:
        """Return the value of each of `slots` in its `function`, an index into `mapping`."""
        if not self._has_results:  # the entry counts of most blocks need no expression
            is_result = (slots != ZERO_SLOT) & (slots <= self._expression_count.take(function))
            if is_result.any():
                self._evaluate_expressions()
        return self._buffer.take(self._get_indexes(slots, function))

    def find_region_rows(self, is_selected: Mask | bool = True) -> Ints:
        """Return the region rows that `is_selected` marks, in the mappings of the functions."""
        region_counts = np.diff(self.block.region_starts)
        is_used = make_mask(self.mapping, len(region_counts)).repeat(region_counts)
        return np.flatnonzero(is_used & is_selected)

    def instantiate_regions(self, rows: Ints) -> RegionInstances:
        """Pair each function with those of the sorted region `rows` that are in its mapping."""
        starts = rows.searchsorted(self.block.region_starts)
        sizes = np.diff(starts).take(self.mapping)
        return RegionInstances(
            function=get_group_indexes(sizes),
            selection_index=expand_ranges(starts.take(self.mapping), sizes),
        )
