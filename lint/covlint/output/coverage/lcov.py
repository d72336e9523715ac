"""The lcov tracefile, with only the records that lcov 1 and 2 both read.

It has no comments, which diff-cover rejects, and no end lines of functions, which lcov 1 misreads.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import IO

import numpy as np
from numpy.typing import NDArray

from covlint.commands.coverage_report import CoverageReport
from covlint.output.coverage.rows import LINE_BATCH_SIZE, FileRows, count_covered, iterate_file_rows
from covlint.output.style import OutputStyle
from covlint.support.arrays import NO_INTS, Hashes, Ints, compute_offsets, mark_group_starts
from covlint.support.background import map_in_forks
from covlint.support.escaping import decode_text, escape_inline_text, escape_unprintable
from covlint.support.workers import split_into_batches

type Columns = tuple[Ints, ...]

MIN_PARALLEL_LINES = 200_000  # for fewer, forking takes longer than it saves
MAX_COUNT = 2**63 - 1  # Jenkins parses a count as a signed 64-bit integer
# lcov 2 recognizes a lambda by `{lambda(` in its name, which no mangled name contains.
LAMBDA_SUFFIX = " [like {lambda()}]"
# The default of lcov's `c_file_extensions`: the files in which it derives and checks end lines.
_C_SUFFIXES = (".c", ".h", ".i", ".icc", ".cpp", ".cc", ".cxx", ".hh", ".hpp", ".hxx")
_LINE_BREAK_OR_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029]")


def _format_path(name: str, style: OutputStyle) -> str:
    """Return `name` on one line. A file keeps all other characters, so that the path resolves."""
    if not style.is_file:
        return escape_inline_text(name)
    return _LINE_BREAK_OR_CONTROL.sub(lambda match: escape_unprintable(match[0]), name)


def _format_totals(prefix: str, execution_counts: Hashes) -> str:
    totals = count_covered(execution_counts)
    return f"{prefix}F:{totals.total}\n{prefix}H:{totals.covered}\n"


def _clamp_counts(execution_counts: Hashes) -> Ints:
    return np.minimum(execution_counts, MAX_COUNT).astype(np.int64)


def _format_records(prefix: bytes, tables: Sequence[Columns]) -> list[str]:
    """Return, for each of `tables`, a line with `prefix` and the values of each row; `-` for -1.

    The lines are the columns of a byte matrix, with NUL for each leading zero.
    """
    row_offsets = compute_offsets(np.array([len(table[0]) for table in tables]))
    row_count = int(row_offsets[-1])
    matrix = [np.full(row_count, byte, np.uint8) for byte in prefix]
    for parts in zip(*tables, strict=True):
        matrix += [*_format_digits(np.concatenate(parts)), np.full(row_count, ord(","), np.uint8)]
    matrix[-1][:] = ord("\n")
    lines = np.array(matrix).T
    return [
        lines[start:stop].tobytes().translate(None, b"\0").decode()
        for start, stop in pairwise(row_offsets.tolist())
    ]


def _format_digits(values: Ints) -> list[NDArray[np.uint8]]:
    """Return a character of each of `values` for each decimal position, highest first."""
    remainders = np.maximum(values, 0).astype(np.min_scalar_type(values.max(initial=0)))
    digits: list[NDArray[np.uint8]] = []
    while not digits or remainders.any():
        quotients = remainders // 10
        characters = (remainders - 10 * quotients).astype(np.uint8) + ord("0")
        digits.append(characters * (remainders > 0) if digits else characters)
        remainders = quotients
    digits[0][values < 0] = ord("-")
    return digits[::-1]


def _make_unique_names(encoded_names: list[bytes | None]) -> list[str]:
    """Return distinct names without commas. lcov identifies a function by its name in a file."""
    # All names are escaped at once, so that a comma can separate them.
    joined = b",".join([(name or b"").replace(b",", rb"\x2c") for name in encoded_names])
    names = list(map(str.strip, escape_inline_text(decode_text(joined)).split(",")))
    occurrence_counts: dict[str, int] = {}
    for name in names[: len(encoded_names)]:
        unique_name = name = name or "(unnamed)"
        while unique_name in occurrence_counts:
            occurrence_counts[name] += 1
            unique_name = f"{name} ({occurrence_counts[name]})"
        occurrence_counts[unique_name] = 1
    return list(occurrence_counts)


def _find_inconsistent_functions(
    rows: FileRows, start_lines: list[int], execution_counts: list[int]
) -> list[int]:
    """Return the indexes of the functions that lcov 2 accepts only as lambdas.

    It assumes that a function extends to the next one that is not a lambda, and requires it to be
    executed if and only if a line in that range is. An uncalled function fails if an executed
    function encloses it, or an executed macro definition follows it.
    """
    end_of_file = int(rows.line_numbers[-1]) + 1
    executed_lines = [*rows.line_numbers[rows.line_counts > 0].tolist(), end_of_file]
    inconsistent_indexes = []
    range_end = next_start = end_of_file  # both exclusive
    for index in reversed(range(len(start_lines))):
        start_line = start_lines[index]
        if start_line < next_start:  # functions that start on one line share a range
            range_end = next_start
        has_executed_line = executed_lines[bisect_left(executed_lines, start_line)] < range_end
        if has_executed_line == bool(execution_counts[index]):
            next_start = start_line
        else:
            inconsistent_indexes.append(index)
    return inconsistent_indexes


def _format_functions(rows: FileRows) -> str:
    functions, names = rows.file.function_rows, _make_unique_names(rows.file.function_names)
    start_lines = rows.line_numbers[rows.find_line_indexes(functions.key)].tolist()
    counts = _clamp_counts(functions.execution_count).tolist()
    if rows.file.name.lower().endswith(_C_SUFFIXES):
        for index in _find_inconsistent_functions(rows, start_lines, counts):
            names[index] += LAMBDA_SUFFIX
    records = [f"FN:{line},{name}\n" for line, name in zip(start_lines, names, strict=True)]
    records += [f"FNDA:{count},{name}\n" for count, name in zip(counts, names, strict=True)]
    return "".join(records) + _format_totals("FN", functions.execution_count)


def _get_branch_columns(rows: FileRows) -> Columns:
    """Return the branch records, numbered as by llvm-cov: a block is a condition of the line."""
    if not len(branches := rows.branches):
        return NO_INTS, NO_INTS, NO_INTS, NO_INTS
    line_indexes, row_indexes = rows.find_line_indexes(branches.key), np.arange(len(branches))
    is_line_start = mark_group_starts(line_indexes)
    is_condition_start = (
        mark_group_starts(branches.key)
        | mark_group_starts(branches.column)
        | mark_group_starts(branches.condition_id)
    )
    condition_indexes = is_condition_start.cumsum() - 1
    line_start_rows = np.maximum.accumulate(row_indexes * is_line_start)
    is_evaluated = np.zeros(len(branches), bool)  # by condition index
    is_evaluated[condition_indexes[branches.is_covered]] = True
    return (
        rows.line_numbers[line_indexes],
        condition_indexes - condition_indexes[line_start_rows],
        row_indexes - line_start_rows,
        np.where(is_evaluated[condition_indexes], _clamp_counts(branches.execution_count), -1),
    )


def _format_files(files: list[FileRows], style: OutputStyle) -> Iterator[str]:
    """Yield the record of each of `files`. Their numbers are formatted together, for speed."""
    if not files:
        return
    line_tables = [(rows.line_numbers, _clamp_counts(rows.line_counts)) for rows in files]
    for rows, branches, lines in zip(
        files,
        _format_records(b"BRDA:", list(map(_get_branch_columns, files))),
        _format_records(b"DA:", line_tables),
        strict=True,
    ):
        yield (
            f"SF:{_format_path(rows.file.name, style)}\n{_format_functions(rows)}"
            f"{branches}{_format_totals('BR', rows.branches.execution_count)}"
            f"{lines}{_format_totals('L', rows.line_counts)}end_of_record\n"
        )


def write_coverage(report: CoverageReport, out: IO[str], style: OutputStyle) -> None:
    line_counts = [file.totals.lines.total for file in report.files]
    batches = list(split_into_batches(report.files, line_counts, LINE_BATCH_SIZE))
    _ = report.coverage.function_names  # computed once, before the workers are forked

    def format_batch(index: int) -> str:
        return "".join(_format_files(list(iterate_file_rows(batches[index])), style))

    batch_weights = [sum(file.totals.lines.total for file in batch) for batch in batches]
    jobs = report.jobs if sum(line_counts) >= MIN_PARALLEL_LINES else 0
    out.writelines(map_in_forks(format_batch, batch_weights, jobs))
