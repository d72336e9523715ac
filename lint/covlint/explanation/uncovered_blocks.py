"""Divide the uncovered lines of a file into blocks, and explain each block."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from covlint.analysis.lines import get_key_lines
from covlint.coverage.file_regions import CountedFunction
from covlint.explanation.reasons import Explanation
from covlint.explanation.uncovered_lines import LineExplainer
from covlint.formats.mapping.block import U32_MAX
from covlint.support.arrays import iterate_rows, mark_members


@dataclass(kw_only=True, slots=True)
class UncoveredBlock:
    """Uncovered lines with one cause. Only lines without a count are between them."""

    first_line: int
    last_line: int
    explanation: Explanation  # of `first_line`


def iterate_uncovered_blocks(
    explainer: LineExplainer, first_line: int = 0, last_line: int = U32_MAX
) -> Iterator[UncoveredBlock]:
    """Yield the uncovered blocks of the file of `explainer`, from `first_line` to `last_line`.

    A block ends at a covered or excluded line, at the end of its function, and before a condition
    that was evaluated, such as a `case` label. It includes the functions that are nested in it,
    and the following functions that have the same explanation.
    """
    analysis = explainer.analysis
    lines = analysis.coverage.get_file_lines(analysis.file)
    is_uncovered = lines.is_coverable & ~lines.is_covered
    is_uncovered &= (first_line <= get_key_lines(lines.key)) & (
        get_key_lines(lines.key) <= last_line
    )
    if not is_uncovered.any():
        return
    keys = lines.key[is_uncovered]
    branches = analysis.coverage.get_file_branches(analysis.file)
    is_unlinked, is_corrected = lines.is_unlinked[is_uncovered], lines.is_corrected[is_uncovered]
    is_first = np.diff(np.flatnonzero(is_uncovered), prepend=-2) > 1
    is_first |= mark_members(keys, branches.key[branches.is_covered])
    is_first |= np.diff(is_unlinked, prepend=False) | np.diff(is_corrected, prepend=False)
    line_numbers = get_key_lines(keys)
    functions = explainer.find_functions(line_numbers)
    block, function_end = None, 0
    rows = iterate_rows(line_numbers, is_first, is_unlinked)
    for (line, starts_block, is_line_unlinked), function in zip(rows, functions, strict=True):
        if block and not starts_block and line <= function_end:
            block.last_line = line
            continue
        if is_line_unlinked or function is None:
            function_end = int(line_numbers[-1]) if is_line_unlinked else line
        else:
            function_end = _find_end_line(function, analysis.file, line)
        explanation = explainer.explain_line(line, function)
        if block and not starts_block and explanation == block.explanation:
            block.last_line = line
            continue
        if block:
            yield block
        block = UncoveredBlock(first_line=line, last_line=line, explanation=explanation)
    if block:
        yield block


def _find_end_line(function: CountedFunction, file: int, line: int) -> int:
    """Return the last line of the outermost region of `function` that contains `line`."""
    regions = function.regions
    return int(regions.end_line[(regions.file == file) & (regions.line <= line)].max(initial=line))
