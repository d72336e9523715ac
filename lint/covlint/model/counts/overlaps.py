"""Lines of one program that the regions of another program shadow.

llvm-cov overlays the regions of all programs, and uses the innermost. If programs were built from
the same lines in different ways, an `#if` branch that one skipped hides what another executed.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from covlint.analysis.lines import NO_LINES, LineCounts, count_lines
from covlint.model.counts.actual import ActualCounts
from covlint.model.counts.instantiations import Instantiations
from covlint.model.counts.variants import (
    END_OF_LINE,
    count_variant_lines,
    get_body_regions,
    override_lines,
    sum_layers,
)
from covlint.model.inputs.binary import Binary
from covlint.model.records.record_table import RecordTable
from covlint.support.arrays import (
    GOLDEN_RATIO,
    NO_INTS,
    Hashes,
    Ints,
    Mask,
    find_first_occurrences,
    find_indexes,
    make_mask,
    make_row_keys,
    mix_hashes,
    select_keys_in_ranges,
    sort_unique,
)
from covlint.toolchain.releases import Release


class ShadowedLines(NamedTuple):
    lines: LineCounts  # with their actual counts
    functions: Ints  # the record table rows of all overlapping functions
    variant_lines: LineCounts  # shadowed in a single program's report too; not in `lines`


def _compute_binary_set_keys(actual: ActualCounts, shape: Ints, shape_count: int) -> Hashes:
    """Return a key for each shape, equal for the shapes that are in the same binaries.

    `shape` has the shape index of each of `actual.functions`.
    """
    keys, shape = np.zeros(shape_count + 1, np.uint64), np.append(shape, shape_count)
    binaries = actual.record_set.binaries
    salts = mix_hashes(np.arange(1, len(binaries) + 1, dtype=np.uint64) * GOLDEN_RATIO)
    shape_by_row = shape.take(actual.function_indexes)
    for binary, salt in zip(binaries, salts, strict=True):
        # This adds once for each distinct shape.
        keys[shape_by_row.take(binary.contents.selected_rows)] += salt
    return keys[:-1]


def _mark_other_shapes(record_table: RecordTable, rows: Ints) -> Mask:
    """Mark the real `rows` whose regions differ from the first with their name and file."""
    real_indexes = np.flatnonzero(record_table.shares_name[rows] & ~record_table.is_unused[rows])
    real_rows = rows[real_indexes]
    shape_hashes = record_table.mappings.spans.shape_hash[record_table.mapping[real_rows]]
    first = find_first_occurrences(
        make_row_keys(record_table.name_hash[real_rows], record_table.start_file[real_rows])
    )
    return make_mask(real_indexes[shape_hashes != shape_hashes[first]], len(rows))


def _find_overlapping_functions(actual: ActualCounts) -> Ints:
    """Return the indexes of the functions that overlap a function from a different set of binaries.

    Functions are compared by shape, the set of their regions in one file, so the instantiations of
    a
    template count as one.
    """
    record_table, rows = actual.record_table, actual.functions
    spans = record_table.mappings.spans
    mapping = record_table.mapping[rows]
    file = record_table.start_file[rows]
    shapes, shape = np.unique(make_row_keys(spans.shape_hash[mapping], file), return_inverse=True)
    binary_set_keys = _compute_binary_set_keys(actual, shape, len(shapes))[shape]

    first, last = record_table.get_line_spans(rows)
    order = np.argsort(first)
    max_end = np.maximum.accumulate(last[order])
    starts = np.flatnonzero(np.append(True, first[order[1:]] > max_end[:-1]))
    has_different_binaries = np.minimum.reduceat(
        binary_set_keys[order], starts
    ) != np.maximum.reduceat(binary_set_keys[order], starts)
    # Among unexecuted functions, only two builds of one function shadow each other.
    can_shadow = actual.instantiations.is_executed | _mark_other_shapes(actual.record_table, rows)
    group_can_shadow = np.logical_or.reduceat(can_shadow[order], starts)
    return np.sort(
        order[
            (has_different_binaries & group_can_shadow).repeat(np.diff(starts, append=len(order)))
        ]
    )


def _split_into_layers(actual: ActualCounts, overlapping: Ints) -> tuple[Instantiations, Ints]:
    """Return `split_by_group` for the groups of binaries with the same `overlapping` functions."""
    is_overlapping = make_mask(overlapping, len(actual.functions) + 1)
    groups: dict[bytes, list[Binary]] = defaultdict(list)
    is_overlapping_row = is_overlapping.take(actual.function_indexes)
    for binary in actual.record_set.binaries:
        rows = binary.contents.selected_rows
        functions = actual.function_indexes.take(rows.compress(is_overlapping_row.take(rows)))
        groups[sort_unique(functions).tobytes()].append(binary)
    return actual.split_by_group(overlapping, list(groups.values()))


def _find_shadowed_across_programs(
    actual: ActualCounts, release: Release
) -> tuple[LineCounts, Ints]:
    """Return the lines that only per-program reports count correctly, and the overlapping rows."""
    if len(actual.record_set.binaries) < 2 or not len(
        overlapping := _find_overlapping_functions(actual)
    ):
        return NO_LINES, NO_INTS
    instances, layer = _split_into_layers(actual, overlapping)
    separate = sum_layers(get_body_regions(instances), layer, release)
    regions = get_body_regions(actual.instantiations.take_rows(overlapping))
    overlaid = count_lines(regions, release)
    is_counted, total = overlaid.lookup_counts(separate.key)
    is_shadowed = ~is_counted | ((separate.execution_count > 0) != (total > 0))
    # In a function with a shadowed line or two builds, the other counts are wrong too.
    rows, shadowed_keys = actual.functions[overlapping], separate.key[is_shadowed]
    first, last = actual.record_table.get_line_spans(rows)
    is_affected = shadowed_keys.searchsorted(last, "right") > shadowed_keys.searchsorted(first)
    is_affected |= _mark_other_shapes(actual.record_table, rows)
    # The gaps of an earlier merge have only the counts of that merge's inputs.
    is_affected[regions.function[regions.column >= END_OF_LINE]] = True
    is_within = (
        find_indexes(
            select_keys_in_ranges(separate.key, first[is_affected], last[is_affected]), separate.key
        )
        >= 0
    )
    return separate.take_rows(is_shadowed | is_within), rows


def find_shadowed_lines(actual: ActualCounts, release: Release) -> ShadowedLines:
    """Return the lines of `actual` that llvm-cov miscounts by overlaying regions."""
    if not len(actual.functions):
        return ShadowedLines(lines=NO_LINES, functions=NO_INTS, variant_lines=NO_LINES)
    lines, rows = _find_shadowed_across_programs(actual, release)
    variants = count_variant_lines(actual.instantiations, release)
    if not len(variants.key):
        return ShadowedLines(lines=lines, functions=rows, variant_lines=NO_LINES)
    nearby = actual.instantiations.take_rows(
        actual.instantiations.mark_overlapping_lines(variants.key, variants.key)
    )
    by_program = override_lines(count_lines(get_body_regions(nearby), release), lines)
    is_counted, total = by_program.lookup_counts(variants.key)
    is_shadowed = ~is_counted | ((variants.execution_count > 0) & (total == 0))
    # A program that shows a line as executed may not be the only one that executed it.
    executed = variants.take_rows(
        (variants.execution_count > 0) & (find_indexes(lines.key, variants.key) >= 0)
    )
    lines = override_lines(lines, executed)
    lines = lines.take_rows(find_indexes(variants.key[is_shadowed], lines.key) < 0)
    return ShadowedLines(lines=lines, functions=rows, variant_lines=variants.take_rows(is_shadowed))
