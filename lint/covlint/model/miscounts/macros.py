"""Lines that clang miscounts because of a macro on them."""

from collections.abc import Iterator

import numpy as np

from covlint.analysis.lines import CountedRegions, make_line_keys
from covlint.formats.mapping.block import RegionKind
from covlint.formats.mapping.mapping_flags import MappingFlag
from covlint.model.miscounts.candidates import (
    CountedCode,
    Miscount,
    find_flagged_candidates,
    iterate_group_slices,
    make_source_position,
    select_lines_in_regions,
)
from covlint.support.arrays import (
    argsort_stable,
    find_indexes,
    make_mask,
    mark_group_starts,
    mark_members,
)


def find_system_macro_miscounts(counted: CountedCode) -> Iterator[Miscount]:
    """Yield the statements that start with a system macro, whose regions have zero width."""
    if not (candidates := find_flagged_candidates(counted, MappingFlag.ZERO_WIDTH_STATEMENT)):
        return
    regions = candidates.regions
    is_first = mark_group_starts(candidates.start) | mark_group_starts(regions.function)
    group_starts, group = np.flatnonzero(is_first), is_first.cumsum() - 1
    is_code = candidates.is_in_body & (regions.kind < RegionKind.SKIPPED)
    # If a wider region starts there too, as for a first-party macro, llvm-cov uses it.
    has_width = np.logical_or.reduceat(is_code & (candidates.start < candidates.end), group_starts)
    is_zero_width = is_code & ~has_width[group]
    line = make_line_keys(regions.function, regions.line)
    statements = candidates.patterns.find_zero_width_statements()
    is_zero_width &= find_indexes(np.sort(line[statements[is_zero_width[statements]]]), line) >= 0
    # All regions of one macro have the same position; the outermost has the highest count.
    max_counts = np.maximum.reduceat(regions.execution_count * is_code, group_starts)
    rows = np.flatnonzero(is_zero_width)
    rows = rows[mark_group_starts(group[rows])]
    widened = regions.take_rows(rows)._replace(
        end_column=regions.column[rows] + 1, execution_count=max_counts[group[rows]]
    )
    unchanged = regions.take_rows(candidates.is_in_body & ~is_zero_width)
    # On `NULL : other`, the count of either operand is lower than that of the line.
    operands = unchanged.take_rows(
        (unchanged.kind == RegionKind.CODE) & (unchanged.line == unchanged.end_line)
    )
    branching_keys = make_line_keys(operands.file, operands.line)
    for miscount in candidates.find_miscounts(
        CountedRegions.concatenate_parts([unchanged, widened])
    ):
        lines = miscount.proven_lines
        is_exact = (lines.execution_count == 0) | ~mark_members(lines.key, branching_keys)
        yield miscount._replace(proven_lines=lines.take_rows(is_exact))


def find_nested_macro_miscounts(counted: CountedCode) -> Iterator[Miscount]:
    """Yield the bodies of branches and loops that are a macro which starts with another macro.

    clang gives the body's counter only to the innermost macro, and to the gap before the body.
    """
    if not (candidates := find_flagged_candidates(counted, MappingFlag.NESTED_MACRO_BODY)):
        return
    gaps, expansions = candidates.patterns.find_miscounted_expansions()
    execution_count = candidates.regions.execution_count.copy()
    execution_count[expansions] = execution_count[gaps]
    corrected = candidates.regions._replace(execution_count=execution_count)
    yield from candidates.find_miscounts(corrected.take_rows(candidates.is_in_body))


def find_macro_case_miscounts(counted: CountedCode) -> Iterator[Miscount]:
    """Yield the lines with the last `case` of a switch, if a macro expands to the whole case.

    An empty region follows the macro, outside the switch's body. llvm-cov gives it the count of
    the code around the switch.
    """
    if not (candidates := find_flagged_candidates(counted, MappingFlag.FINAL_MACRO_CASE)):
        return
    counts, rows = candidates.regions.execution_count, candidates.patterns.find_final_macro_cases()
    # If the macro has several cases, its count is only that of the first.
    max_counts = np.zeros(len(counts) + 1, np.int64)  # the extra element absorbs index -1
    np.maximum.at(max_counts, candidates.patterns.find_outermost_expansions(), counts)
    is_removed = make_mask(rows[max_counts[rows - 1] <= counts[rows - 1]], len(counts))
    yield from candidates.find_miscounts(
        candidates.regions.take_rows(candidates.is_in_body & ~is_removed)
    )


def find_unevaluated_arguments(counted: CountedCode) -> Iterator[Miscount]:
    """Yield the lines with count 0 that only continue the arguments of an executed macro."""
    if not (candidates := find_flagged_candidates(counted, MappingFlag.MULTILINE_ARGUMENTS)):
        return
    regions, rows = candidates.regions, candidates.patterns.find_multiline_arguments()
    uses = candidates.patterns.find_outermost_expansions()[rows]
    # Arguments follow the name of their macro, whereas a definition precedes it.
    is_argument = (uses >= 0) & (candidates.start[rows] >= candidates.end[uses])
    is_skipped = (regions.execution_count[rows] == 0) & (regions.execution_count[uses] > 0)
    arguments = regions.take_rows(rows[is_argument & is_skipped])
    if not len(arguments.file):
        return
    arguments = arguments.take_rows(argsort_stable(candidates.group[arguments.function]))
    lines = counted.compute_lines(make_mask(arguments.file, len(counted.selected_files)))
    uncovered_keys = lines.key[lines.execution_count == 0]
    for group_slice in iterate_group_slices(candidates.group[arguments.function]):
        function_arguments = arguments.take_rows(np.arange(group_slice.start, group_slice.stop))
        if len(keys := select_lines_in_regions(uncovered_keys, function_arguments)):
            yield Miscount(
                row=int(candidates.instantiations.rows[function_arguments.function[0]]),
                position=make_source_position(counted.record_table, keys[0]),
                lines=keys,
                changes_coverage=False,
            )
