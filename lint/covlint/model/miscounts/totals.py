"""Lines that are counted although they do not exist, or twice, or only in the summary."""

from collections.abc import Iterator

import numpy as np

from covlint.analysis.lines import CountedRegions, count_lines, get_key_files, make_line_keys
from covlint.analysis.region_patterns import RegionPatterns
from covlint.formats.mapping.block import RegionKind
from covlint.formats.mapping.mapping_flags import MappingFlag
from covlint.model.counts.instantiations import Instantiations
from covlint.model.counts.variants import make_start_keys
from covlint.model.locations import SourcePosition
from covlint.model.miscounts.candidates import (
    CountedCode,
    Miscount,
    count_lines_separately,
    make_source_position,
    mark_flagged_functions,
    select_executed,
)
from covlint.model.records.record_table import RecordTable
from covlint.support.arrays import (
    NO_INTS,
    Hashes,
    Ints,
    Mask,
    find_first_occurrences,
    find_indexes,
    make_mask,
    make_row_keys,
    sort_unique,
)
from covlint.support.row_order import mark_varying_groups


def mark_one_column_rust_functions(record_table: RecordTable, rows: Ints) -> Mask:
    """Return, for each of `rows`, whether it is a Rust function that spans one column."""
    return record_table.is_one_column_rust_function.take(rows)


def find_lines_past_eof(counted: CountedCode) -> Iterator[Miscount]:
    """Yield a miscount for each included file with a line past its end, executed or not."""
    record_table = counted.record_table
    rows = counted.instantiations.rows[
        mark_flagged_functions(counted, MappingFlag.ENDS_AFTER_NEWLINE)
    ]
    if not len(rows):
        return
    block = record_table.mappings.decode_block(record_table.mapping[rows])
    regions = block.regions
    region_indexes = RegionPatterns(block).find_regions_ending_after_newline()
    row_indexes = regions.mapping[region_indexes]
    index = block.filename_index[block.file_starts[row_indexes] + regions.file[region_indexes]]
    file = record_table.resolve_file_indexes(record_table.unit[rows[row_indexes]], index)
    keys, first = np.unique(
        make_line_keys(file, regions.end_line[region_indexes]), return_index=True
    )
    files = make_mask(file, len(counted.selected_files)) & counted.selected_files
    for key_index in np.flatnonzero(counted.compute_lines(files).lookup_counts(keys)[0]).tolist():
        row = int(rows[row_indexes[first[key_index]]])
        yield Miscount(
            row=row,
            position=make_source_position(record_table, keys[key_index]),
            lines=keys[key_index : key_index + 1],
            changes_coverage=False,
        )


def _drop_duplicates(functions: Instantiations) -> Instantiations:
    """Return `functions` without those that have the file, mapping and counts of an earlier one."""
    record_table, rows = functions.record_table, functions.rows
    keys = make_row_keys(
        functions.count_keys, record_table.mapping.take(rows), record_table.start_file.take(rows)
    )
    return functions.take_rows(find_first_occurrences(keys) == np.arange(len(keys)))


def _hash_uncovered_regions(functions: Instantiations) -> Hashes:
    """Return, by instantiation, a hash of its code regions that have count 0."""
    keys = np.zeros(len(functions.rows), np.uint64)
    for block in functions.iterate_evaluated_blocks():
        regions = block.values.block.regions
        function, rows = block.instantiate_regions(regions.kind == RegionKind.CODE)
        is_uncovered = block.values.get_counts(regions.true_slot.take(rows), function) == 0
        rows, span = rows[is_uncovered], (regions.line, regions.column, regions.end_line)
        region_keys = make_row_keys(*(column.take(rows) for column in span))
        np.add.at(keys, block.indexes.take(function[is_uncovered]), region_keys)
    return keys


def _find_partly_covered_rows(counted: CountedCode) -> Ints:
    """Return the rows of the functions with several executed instantiations, none fully covered."""
    record_table, predicted = counted.record_table, counted.instantiations
    executed = _drop_duplicates(select_executed(counted, predicted.sizes > 1))
    executed = executed.take_rows(
        mark_varying_groups(make_start_keys(record_table, executed.rows), executed.count_keys)
    )
    start_keys = make_start_keys(record_table, executed.rows)
    uncovered_keys = _hash_uncovered_regions(executed)
    is_fully_covered = find_indexes(np.sort(start_keys[uncovered_keys == 0]), start_keys) >= 0
    return np.asarray(
        executed.rows[mark_varying_groups(start_keys, uncovered_keys) & ~is_fully_covered]
    )


def find_summary_only_misses(counted: CountedCode) -> Iterator[Miscount]:
    """Yield the functions that have more uncovered lines in the summary than in the source view.

    The summary uses the instantiation that covers the most lines; the views use all of them.
    """
    if not len(rows := _find_partly_covered_rows(counted)):
        return
    functions, record_table = counted.instantiations, counted.record_table
    start_keys = sort_unique(make_start_keys(record_table, rows))
    is_candidate = find_indexes(start_keys, make_start_keys(record_table, functions.rows)) >= 0
    functions = _drop_duplicates(functions.take_rows(is_candidate))
    group = start_keys.searchsorted(make_start_keys(record_table, functions.rows))
    body = CountedRegions.concatenate_parts(
        [
            block.count_regions(is_selected=block.values.block.regions.parent_number == 0)
            for block in functions.iterate_evaluated_blocks()
        ]
    )
    body = body.take_rows(body.file == record_table.start_file[functions.rows][body.function])
    separate = count_lines_separately(body, len(group), counted.release)
    max_lines, max_covered = np.zeros((2, group.max() + 1), np.int64)
    for maximum, keys in ((max_lines, separate.key), (max_covered, separate.covered_keys)):
        np.maximum.at(maximum, group, np.bincount(get_key_files(keys), minlength=len(group)))
    combined = count_lines(body._replace(file=group[body.function]), counted.release)
    missed_in_view = np.bincount(
        get_key_files(combined.key[combined.execution_count == 0]), minlength=len(max_lines)
    )
    first_rows = functions.rows[np.unique(group, return_index=True)[1]]
    for row in first_rows[max_lines - max_covered > missed_in_view].tolist():
        line = record_table.mappings.spans.line[record_table.mapping[row]]
        yield Miscount(
            row=row,
            position=SourcePosition(record_table.get_start_path(row) or "", int(line)),
            lines=NO_INTS,
            changes_coverage=False,
        )


def find_covered_lines(counted: CountedCode, rows: Ints) -> list[Ints]:
    """Return, for each of `rows`, its sorted covered line keys in the selected files."""
    record_table, spans = counted.record_table, counted.record_table.mappings.spans
    file = record_table.start_file[rows]
    covered_keys = counted.compute_lines(
        make_mask(file, len(counted.selected_files)) & counted.selected_files
    ).covered_keys
    first = covered_keys.searchsorted(
        make_line_keys(file, record_table.take_mapping_column(spans.line, rows))
    )
    stop = covered_keys.searchsorted(
        make_line_keys(file, record_table.take_mapping_column(spans.end_line, rows)), "right"
    )
    return [
        covered_keys[row_slice]
        for row_slice in map(slice, first.tolist(), stop.tolist(), strict=True)
    ]
