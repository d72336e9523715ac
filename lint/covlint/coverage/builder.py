"""Compute the `CoverageData` of a build."""

from dataclasses import replace

import numpy as np

from covlint.analysis.mappings import split_into_blocks
from covlint.coverage.corrections import NO_CORRECTIONS, Corrections, find_corrections
from covlint.coverage.data import CoverageData
from covlint.coverage.items import CoverageItems
from covlint.coverage.lines import NO_ADJUSTMENTS, LineAdjustments, LineTable, build_line_table
from covlint.model.build import Build
from covlint.model.counts.build_counts import BuildCounts
from covlint.model.counts.instantiations import Instantiations
from covlint.model.records.record_set import RecordSet
from covlint.support.arrays import NO_HASHES, NO_INTS, Ints, Mask, intersect_values
from covlint.support.background import MIN_BACKGROUND_RECORDS, start_in_forks
lazy from covlint.repair.records import RepairedRecords

LINES_PER_GROUP = 1 << 20  # of a group of files whose lines are counted together
MAX_EXPANDING_SHARE = 0.5  # of the bytes of all mappings


def build_coverage(
    build: Build,
    files: Mask | None = None,
    *,
    repaired: RepairedRecords | None = None,
    adjustments: LineAdjustments = NO_ADJUSTMENTS,
    counts: BuildCounts | None = None,
    corrects_miscounts: bool = True,
    jobs: int = 1,
) -> CoverageData:
    """Return the coverage of `build`. Without a profile, all counts are 0.

    `files` is a mask by file index, with a last element for NO_FILE, like those of `Sources`. The
    default is all files that are not ignored. With `repaired`, the actual counts are those of the
    repaired records, as in a merged artifact; the predicted counts stay those of the inputs.
    Pass `counts` if the rules ran with other counts than `build.counts`, to reuse their joins.
    Without `corrects_miscounts`, the actual counts are the compiler's, as in a merged artifact.
    With several `jobs`, a large build's lines are counted in workers, beside its other items.

    Raise `LimitError` if the regions of one batch of files span too many lines.
    """
    files = (~build.sources.is_ignored if files is None else files).copy()
    files[-1] = False
    prediction, unlinked = (counts or build.counts).prediction_or_empty, build.missing_code.unlinked
    if repaired:
        prediction = prediction.with_actual_counts(repaired.actual_counts)
        unlinked = repaired.unlinked
    corrections = NO_CORRECTIONS
    if corrects_miscounts:
        corrections = find_corrections(build, prediction, files)
        adjustments = replace(
            adjustments,
            corrected=corrections.counted_lines,
            uncoverable_keys=corrections.uncoverable_keys,
        )
    unlinked_keys = _find_unlinked_lines(build, unlinked, files)
    linked = prediction.actual_counts.instantiations
    items = CoverageItems(files=files, linked=linked, unlinked=unlinked, corrections=corrections)
    groups = _split_into_groups(linked, files)

    def count_lines(index: int) -> LineTable:
        group_files = np.zeros_like(files)
        group_files[groups[index]] = files[groups[index]]
        return build_line_table(prediction, unlinked_keys, adjustments, group_files)

    is_parallel = jobs > 1 and len(linked.rows) >= MIN_BACKGROUND_RECORDS
    with start_in_forks(count_lines, [1] * len(groups), jobs if is_parallel else 0) as line_tables:
        if is_parallel:
            _ = items.functions, items.branches
        lines = LineTable.concatenate_parts(list(line_tables))
    return CoverageData(
        files=files,
        lines=lines,
        items=items,
        excluded_keys=adjustments.excluded_keys,
        corrections=corrections,
        actual_counts=prediction.actual_counts,
        unlinked=unlinked,
        release=build.release,
    )


def build_corrections(build: Build, repaired: RepairedRecords) -> Corrections:
    """Return the corrections of the `repaired` counts, in all files that are not ignored."""
    prediction, files = build.counts.prediction_or_empty, ~build.sources.is_ignored
    files[-1] = False
    return find_corrections(build, prediction.with_actual_counts(repaired.actual_counts), files)


def _split_into_groups(instantiations: Instantiations, files: Mask) -> list[slice]:
    """Return ranges of file indexes in which `files` have about `LINES_PER_GROUP` lines.

    A function is evaluated once for each group in which it has a region. So there is only one
    range if much of the code expands macros.
    """
    record_table, rows = instantiations.record_table, instantiations.rows
    mapping_sizes = np.diff(record_table.mappings.starts)
    has_expansion = record_table.mappings.properties.file_count > 1
    if mapping_sizes[has_expansion].sum() > MAX_EXPANDING_SHARE * mapping_sizes.sum():
        return [slice(None)]
    end_lines = record_table.take_mapping_column(record_table.mappings.spans.end_line, rows)
    line_counts = np.zeros(len(files), end_lines.dtype)
    np.maximum.at(line_counts, record_table.start_file.take(rows), end_lines)
    return list(split_into_blocks(line_counts * files, LINES_PER_GROUP))


def _find_unlinked_lines(build: Build, unlinked: RecordSet, files: Mask) -> Ints:
    """Return the line keys that only the records `unlinked` give a count, at least in `files`."""
    rows = build.record_table.select_rows_in_files(unlinked.rows, files)
    if not len(rows):
        return NO_INTS
    keys = build.missing_code.find_unlinked_lines(build.release)
    if unlinked is build.missing_code.unlinked:
        return keys
    # Repair may have dropped some of the records.
    unexecuted = Instantiations(build.record_table, rows, np.zeros_like(rows), NO_HASHES)
    lines = unexecuted.compute_line_counts(build.release, files)
    return np.asarray(intersect_values(keys, lines.key), np.int64)
