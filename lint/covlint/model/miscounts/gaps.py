"""Statements that take their count from the preceding gap, or from the enclosing region."""

from collections.abc import Iterator, Mapping

import numpy as np

from covlint.analysis.lines import CountedRegions, get_key_files, get_key_lines
from covlint.formats.mapping.block import RegionKind
from covlint.formats.mapping.counters import ZERO
from covlint.formats.mapping.mapping_flags import MappingFlag
from covlint.model.counts.variants import make_start_keys
from covlint.model.miscounts.candidates import (
    CountedCode,
    Miscount,
    MiscountCandidates,
    expand_line_ranges,
    find_flagged_candidates,
    mark_flagged_functions,
    select_executed,
)
from covlint.source.syntax import SourceCode
from covlint.support.arrays import (
    Ints,
    Mask,
    find_indexes,
    intersect_values,
    make_mask,
    make_row_keys,
)
from covlint.support.row_order import mark_varying_groups


def _follows_constexpr(candidates: MiscountCandidates, gaps: Ints) -> Mask:
    """Return, for each of `gaps`, whether it starts on the line where an `if constexpr` ends."""
    regions, branches = candidates.regions, candidates.patterns.constexpr_branches
    # The code discarded after the selected branch is skipped from that branch's end.
    branch_ends = np.sort(make_row_keys(regions.function[branches], regions.end_line[branches]))
    skipped = np.flatnonzero((regions.kind == RegionKind.SKIPPED) & (regions.column > 1))
    skipped = skipped[
        find_indexes(branch_ends, make_row_keys(regions.function[skipped], regions.line[skipped]))
        >= 0
    ]
    last = np.concatenate((branches, skipped))
    ends = np.sort(make_row_keys(regions.function[last], regions.end_line[last]))
    return find_indexes(ends, make_row_keys(regions.function[gaps], regions.line[gaps])) >= 0


def _find_unattached_gaps(candidates: MiscountCandidates, after_constexpr: bool) -> Ints:
    gaps = candidates.patterns.find_unattached_gaps()
    gaps = gaps[candidates.is_in_body[gaps]]
    return np.asarray(gaps[_follows_constexpr(candidates, gaps) == after_constexpr])


def _is_next_statement_reached(
    candidates: MiscountCandidates, gap: int, code: SourceCode | None
) -> bool:
    """Return whether the statement after the region `gap` is reached.

    Dead code has the same regions if it starts with a system macro, which old clang omits.
    """
    regions, instance = candidates.regions, int(candidates.regions.function[gap])
    rows = candidates.get_region_rows(instance)
    rows = rows[regions.kind[rows] == RegionKind.CODE]
    next_region = rows[candidates.start[rows] >= candidates.end[gap]][:1]
    enclosing = candidates.find_enclosing_region(instance, candidates.end[gap])
    is_dead = (regions.line[next_region] == regions.end_line[gap]) & (
        regions.execution_count[next_region] == 0
    )
    if enclosing is None or is_dead.any():
        return False
    if code is None:
        return True
    line = int(regions.line[gap])
    if column := code.find_throw_column(line):
        arm = candidates.find_enclosing_region(instance, line << 32 | column)
        if arm is not None and regions.execution_count[arm] >= regions.execution_count[enclosing]:
            return False  # it threw every time
    return not (code.is_jump_statement(line) or code.marks_dead_code(int(regions.end_line[gap])))


def _skip_directives(miscount: Miscount, code: SourceCode | None) -> Miscount:
    """Return `miscount` with its position on the statement, if the gap spans a directive first."""
    first_line = miscount.position.line or 0
    for line in get_key_lines(miscount.lines).tolist():
        if code and line >= first_line and not code.is_directive(line):
            return miscount._replace(position=miscount.position._replace(line=line))
    return miscount


def find_zero_gap_miscounts(
    counted: CountedCode, code: Mapping[int, SourceCode]
) -> Iterator[Miscount]:
    """Yield the statements that a gap with count 0 hides. The enclosing region has their count."""
    if candidates := find_flagged_candidates(counted, MappingFlag.UNATTACHED_GAP):
        gaps = _find_unattached_gaps(candidates, after_constexpr=False)
        is_correct = candidates.is_in_body.copy()
        for gap in gaps[candidates.block.regions.counter[gaps] == ZERO].tolist():
            text = code.get(int(candidates.regions.file[gap]))
            is_correct[gap] = not _is_next_statement_reached(candidates, gap, text)
        for miscount in candidates.find_miscounts(candidates.regions.take_rows(is_correct)):
            yield _skip_directives(miscount, code.get(int(get_key_files(miscount.lines)[0])))


def _count_after_branch(candidates: MiscountCandidates, gap: int, code: SourceCode | None) -> int:
    """Return the execution count of the code after the region `gap`.

    A gap with the constant 0 shows only that the preceding branch contains a jump.
    """
    regions, start, end = candidates.regions, candidates.start, candidates.end
    if candidates.block.regions.counter[gap] != ZERO:
        return int(regions.execution_count[gap])
    region_rows = candidates.get_region_rows(regions.function[gap])
    branches = region_rows[
        (find_indexes(candidates.patterns.constexpr_branches, region_rows) >= 0)
        & (end[region_rows] <= start[gap])
    ]
    if not len(branches):
        return 0
    branch = branches[end[branches].argmax()]
    last = candidates.find_enclosing_region(regions.function[gap], end[branch] - 1) or branch
    inner = region_rows[(region_rows > branch) & (end[region_rows] <= end[branch])]
    if last == branch:
        is_straight = not (regions.kind[inner] == RegionKind.GAP).any()
        span = (divmod(int(position[branch]), 1 << 32) for position in (start, end))
        if is_straight or code is None or code.ends_with_jump(*span):
            return 0
    return int(regions.execution_count[last])


def _make_following_regions(
    candidates: MiscountCandidates, gaps: Ints, code: Mapping[int, SourceCode]
) -> CountedRegions:
    """Return the region that should follow each of `gaps`, up to the end of its block."""
    regions = candidates.regions
    entries = [
        (gap, block, _count_after_branch(candidates, gap, code.get(int(regions.file[gap]))))
        for gap in gaps.tolist()
        if (block := candidates.find_enclosing_region(regions.function[gap], candidates.end[gap]))
        is not None
    ]
    gaps, blocks, totals = np.array(entries, np.int64).reshape(-1, 3).T
    return regions.take_rows(blocks)._replace(
        line=regions.end_line[gaps], column=regions.end_column[gaps], execution_count=totals
    )


def _find_miscounts_after_selected_branch(
    counted: CountedCode, code: Mapping[int, SourceCode]
) -> Iterator[Miscount]:
    """Yield the miscounts of clang 18 and later.

    The gap also spans the next line in the instantiations that execute it.
    """
    candidates = find_flagged_candidates(counted, MappingFlag.UNATTACHED_GAP)
    if candidates and len(gaps := _find_unattached_gaps(candidates, after_constexpr=True)):
        body = candidates.regions.take_rows(candidates.is_in_body)
        rest = _make_following_regions(candidates, gaps, code)
        first_lines = expand_line_ranges(rest.function, rest.line, rest.line)
        yield from candidates.find_miscounts(
            CountedRegions.concatenate_parts([body, rest]), first_lines
        )


def _select_rows_with_varying_shapes(counted: CountedCode, rows: Ints) -> Ints:
    record_table, predicted_rows = counted.record_table, counted.instantiations.rows
    predicted_rows = predicted_rows[
        make_mask(record_table.start_file[rows], len(counted.selected_files))[
            record_table.start_file[predicted_rows]
        ]
    ]
    shape = record_table.mappings.spans.shape_hash[record_table.mapping[predicted_rows]]
    return np.asarray(
        intersect_values(
            rows,
            predicted_rows[
                mark_varying_groups(make_start_keys(record_table, predicted_rows), shape)
            ],
        ),
        np.int64,
    )


def _find_miscounts_after_discarded_branch(counted: CountedCode) -> Iterator[Miscount]:
    """Yield the miscounts of clang 17 and earlier.

    Only the instantiation that returns has a region for the remaining code, and llvm-cov uses it.
    """
    rows = select_executed(
        counted, mark_flagged_functions(counted, MappingFlag.DISCARDED_BRANCH)
    ).rows
    if not len(rows) or not len(rows := _select_rows_with_varying_shapes(counted, rows)):
        return
    candidates = MiscountCandidates(counted, rows)
    regions = candidates.regions
    start_keys = make_row_keys(candidates.group[regions.function], candidates.start)
    discarded_keys = np.sort(start_keys[candidates.patterns.find_discarded_branches()])
    is_code = candidates.is_in_body & (regions.kind == RegionKind.CODE)
    is_retained = (
        is_code
        & (find_indexes(discarded_keys, start_keys) >= 0)
        & (candidates.end > candidates.start + 1)
    )
    hidden = []
    for branch in np.flatnonzero(is_retained).tolist():
        region_rows = candidates.get_region_rows(regions.function[branch])
        gaps = region_rows[
            (regions.kind[region_rows] == RegionKind.GAP)
            & (candidates.start[region_rows] >= candidates.end[branch])
        ]
        if len(gaps) and regions.line[gaps[0]] == regions.end_line[branch]:
            # From the next gap on, a line may be in another discarded branch.
            enclosing = candidates.find_enclosing_region(
                regions.function[branch], candidates.end[gaps[0]]
            )
            last = min([regions.end_line[enclosing or gaps[0]], *regions.line[gaps[1:2]]])
            hidden.append((regions.function[branch], regions.end_line[gaps[0]], last))
    if hidden:
        lines = expand_line_ranges(*np.array(hidden, np.int64).T)
        yield from candidates.find_miscounts(regions.take_rows(candidates.is_in_body), lines)


def find_constexpr_miscounts(
    counted: CountedCode, code: Mapping[int, SourceCode]
) -> Iterator[Miscount]:
    """Yield the miscounted statements that follow an `if constexpr`."""
    yield from _find_miscounts_after_selected_branch(counted, code)
    yield from _find_miscounts_after_discarded_branch(counted)
