"""Sum the rows of file indexes that are one source, such as a header with two symbolic links.

In each function, `target_files` maps a file index to the one that receives its rows.
"""

from dataclasses import fields, replace

import numpy as np

from covlint.analysis.lines import get_key_files, get_key_lines, make_line_keys
from covlint.coverage.branches import BranchTable, sum_equal_outcomes
from covlint.coverage.functions import FunctionTable
from covlint.coverage.lines import LineTable
from covlint.formats.profile.sparse_counts import add_saturating
from covlint.support.arrays import Hashes, Ints, Mask, mark_group_starts


def _redirect_keys(keys: Ints, target_files: Ints) -> Ints:
    return make_line_keys(target_files[get_key_files(keys)], get_key_lines(keys))


def _sum_counts(counts: Hashes, is_first: Mask) -> Hashes:
    """Return the sum of each group of `counts`. `is_first` marks the start of each group."""
    sums = np.zeros(np.count_nonzero(is_first), np.uint64)
    add_saturating(is_first.cumsum() - 1, counts, sums)
    return sums


def unite_lines(lines: LineTable, target_files: Ints) -> LineTable:
    """Return one row for each line: the sum of its counts, and the maximum of other columns."""
    lines = replace(lines, key=_redirect_keys(lines.key, target_files))
    lines = lines.take_rows(np.argsort(lines.key))
    is_first = mark_group_starts(lines.key)
    columns = {
        field.name: np.maximum.reduceat(getattr(lines, field.name), np.flatnonzero(is_first))
        for field in fields(lines)
    }
    columns["actual_count"] = _sum_counts(lines.actual_count, is_first)
    columns["predicted_count"] = _sum_counts(lines.predicted_count, is_first)
    return LineTable(**columns)


def unite_functions(functions: FunctionTable, target_files: Ints) -> FunctionTable:
    functions = replace(functions, key=_redirect_keys(functions.key, target_files))
    functions = functions.take_rows(np.lexsort((functions.column, functions.key)))
    is_first = mark_group_starts(functions.key) | mark_group_starts(functions.column)
    execution_count = _sum_counts(functions.execution_count, is_first)
    return replace(functions.take_rows(is_first), execution_count=execution_count)


def unite_branches(branches: BranchTable, target_files: Ints) -> BranchTable:
    return sum_equal_outcomes(replace(branches, key=_redirect_keys(branches.key, target_files)))
