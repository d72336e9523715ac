"""The miscounts of swiftc."""

from collections.abc import Iterator, Mapping

import numpy as np

from covlint.formats.mapping.block import RegionKind
from covlint.formats.mapping.mapping_flags import MappingFlag
from covlint.model.locations import SourcePosition
from covlint.model.miscounts.candidates import (
    CountedCode,
    Miscount,
    MiscountCandidates,
    get_ordered_regions,
    iterate_group_slices,
    mark_flagged_functions,
    mark_starting_in_files,
    select_executed,
    select_lines_in_regions,
)
from covlint.source.syntax import SourceCode
from covlint.support.arrays import Ints, Mask, find_indexes, make_mask, make_row_keys, sort_unique


def is_swift(path: str | None) -> bool:
    return path is not None and path.endswith(".swift")


def find_result_builder_miscounts(counted: CountedCode) -> Iterator[Miscount]:
    """Yield the lines that doubled regions count twice after an `if`."""
    rows = select_executed(
        counted, mark_flagged_functions(counted, MappingFlag.DOUBLED_COUNTER)
    ).rows
    rows = rows[
        np.array([is_swift(counted.record_table.get_start_path(row)) for row in rows], bool)
    ]
    if len(rows):
        candidates = MiscountCandidates(counted, rows)
        is_doubled = make_mask(
            candidates.patterns.find_doubled_counters(), len(candidates.is_in_body)
        )
        yield from candidates.find_miscounts(
            candidates.regions.take_rows(candidates.is_in_body & ~is_doubled)
        )


def _is_filtered_body(file: Ints, line: Ints, column: Ints, code: Mapping[int, SourceCode]) -> Mask:
    bodies = [
        (file_index, *body)
        for file_index in sort_unique(file).tolist()
        for body in code[file_index].filtered_loops
    ]
    body_keys = np.sort(make_row_keys(*np.array(bodies, np.int64).reshape(-1, 3).T))
    return find_indexes(body_keys, make_row_keys(file, line, column)) >= 0


def find_filtered_loop_miscounts(
    counted: CountedCode, code: Mapping[int, SourceCode]
) -> Iterator[Miscount]:
    """Yield the miscounts of loops with a `where` clause.

    The actual counts are not recorded, so only a negative count proves that coverage changes.
    """
    paths = counted.record_table.paths
    files = [file for file, text in code.items() if is_swift(paths[file]) and text.filtered_loops]
    executed = select_executed(counted, mark_starting_in_files(counted, files))
    if not len(executed.rows):
        return
    regions = get_ordered_regions(executed)
    regions = regions.take_rows((regions.kind == RegionKind.CODE) & np.isin(regions.file, files))
    is_body = _is_filtered_body(regions.file, regions.line, regions.column, code)
    is_body &= regions.execution_count > 0
    has_body = make_mask(regions.function[is_body], len(executed.rows))
    # A jump out of the body is counted too often, and that is subtracted from what follows.
    miscounted = np.flatnonzero(
        is_body | ((regions.execution_count < 0) & has_body[regions.function])
    )
    covered_keys = counted.compute_lines(
        make_mask(regions.file[miscounted], len(counted.selected_files))
    ).covered_keys
    for group_slice in iterate_group_slices(regions.function[miscounted]):
        function_regions = regions.take_rows(miscounted[group_slice])
        # The loop's first line is correct: it is counted for each element.
        lines = select_lines_in_regions(
            covered_keys,
            function_regions._replace(
                line=function_regions.line + (function_regions.execution_count > 0)
            ),
        )
        first = int(is_body[miscounted[group_slice]].argmax())
        position = SourcePosition(
            paths[function_regions.file[first]], int(function_regions.line[first])
        )
        yield Miscount(
            row=int(executed.rows[function_regions.function[0]]),
            position=position,
            lines=lines,
            changes_coverage=bool((function_regions.execution_count < 0).any()),
        )
