"""Functions that were compiled from the same lines with different `#if` branches.

llvm-cov overlays all regions of a file, so the branch that one variant skips hides the counts of
the variant that has it. This happens inside one program too, if the variants have different names.
"""

from collections.abc import Iterator

import numpy as np

from covlint.analysis.lines import (
    NO_LINES,
    CountedRegions,
    LineCounts,
    count_lines,
    get_key_files,
    get_key_lines,
    make_line_keys,
)
from covlint.formats.mapping.block import RegionKind
from covlint.model.counts.instantiations import Instantiations
from covlint.model.records.record_set import BinaryRecord, RecordSet
from covlint.model.records.record_table import RecordTable
from covlint.support.arrays import (
    NO_HASHES,
    Hashes,
    Ints,
    Mask,
    expand_ranges,
    find_indexes,
    intersect_values,
    iterate_rows,
    make_mask,
    make_row_keys,
    mark_group_starts,
    mix_hashes,
    sort_unique,
)
from covlint.support.row_order import mark_varying_groups
from covlint.toolchain.releases import Release

END_OF_LINE = 1 << 20  # the lowest start column of a gap region that `merge` adds to set a count
CLOSING_DIRECTIVE_WIDTHS = (len("#else"), len("#endif"))


def make_start_keys(record_table: RecordTable, rows: Ints) -> Hashes:
    """Return a hash of the start position of each of `rows`.

    llvm-cov groups instantiations by it.
    """
    return record_table.start_keys.take(rows)


def has_other_shape(record_table: RecordTable, rows: Ints) -> Mask:
    """Return, for each of `rows`, whether another starts at its position with different regions.

    Placeholders are not compared.
    """
    real = np.flatnonzero(record_table.has_varying_shape.take(rows))
    shapes = record_table.mappings.spans.shape_hash[record_table.mapping[rows[real]]]
    return make_mask(
        real[mark_varying_groups(make_start_keys(record_table, rows[real]), shapes)], len(rows)
    )


def iterate_variant_records(record_set: RecordSet, rows: Ints) -> Iterator[BinaryRecord]:
    """Yield one record for each start position of the sorted `rows`.

    It is from the first binary that has several variants there, if any binary does.
    """
    record_table = record_set.record_table

    def select_one_per_position(rows: Ints) -> Ints:
        return rows.take(np.unique(make_start_keys(record_table, rows), return_index=True)[1])

    for binary in record_set.binaries:
        if not len(rows):
            return
        binary_rows = np.asarray(
            intersect_values(rows, record_set.get_binary_rows(binary)), np.int64
        )
        variants = select_one_per_position(binary_rows[has_other_shape(record_table, binary_rows)])
        if len(variants):
            yield from RecordSet(record_table, [binary]).iterate_binary_records(variants)
            reported_keys = make_start_keys(record_table, variants)
            rows = rows[~np.isin(make_start_keys(record_table, rows), reported_keys)]
    yield from record_set.iterate_binary_records(select_one_per_position(rows))


def get_body_regions(instances: Instantiations) -> CountedRegions:
    """Return the regions in the file in which their instance starts."""
    regions = instances.evaluate_regions()
    start_file = instances.record_table.start_file[instances.rows]
    return regions.take_rows(regions.file == start_file[regions.function])


def sum_layers(regions: CountedRegions, layer: Ints, release: Release) -> LineCounts:
    """Return the sum of the line counts of all layers. `layer` is indexed by `regions.function`."""
    layer_files, index = np.unique(
        make_line_keys(layer[regions.function], regions.file), return_inverse=True
    )
    key, total = count_lines(regions._replace(file=index), release)
    key = make_line_keys(get_key_lines(layer_files)[get_key_files(key)], get_key_lines(key))
    order = np.argsort(key)
    firsts = np.flatnonzero(mark_group_starts(key[order]))
    return LineCounts(
        key[order[firsts]], np.add.reduceat(total[order], firsts) if len(key) else NO_HASHES
    )


def override_lines(lines: LineCounts, overrides: LineCounts) -> LineCounts:
    """Return the union of both, with the count from `overrides` where both have a line."""
    if not len(overrides.key):
        return lines
    key, first = np.unique(np.concatenate((overrides.key, lines.key)), return_index=True)
    return LineCounts(
        key, np.concatenate((overrides.execution_count, lines.execution_count))[first]
    )


def _get_preprocessor_skips(regions: CountedRegions) -> CountedRegions:
    """Return the skipped regions of `#if`, without those of `if constexpr`.

    The former start in column 1, or else end with a directive that is indented like the first.
    """
    width = regions.end_column.astype(np.int64) - regions.column
    is_directive = (regions.column == 1) | np.isin(width, CLOSING_DIRECTIVE_WIDTHS)
    is_multiline = regions.end_line > regions.line
    return regions.take_rows((regions.kind == RegionKind.SKIPPED) & is_multiline & is_directive)


def _get_variant_keys(skips: CountedRegions, instance_count: int) -> Hashes:
    """Return a key for each instance, equal for those that skip the same lines."""
    keys = np.zeros(instance_count, np.uint64)
    np.add.at(keys, skips.function, mix_hashes(make_row_keys(skips.line, skips.end_line)))
    return keys


def _find_variant_skips(instances: Instantiations) -> Ints:
    """Return the sorted line keys that a variant skips, in the functions that have variants."""
    record_table = instances.record_table
    candidates = instances.take_rows(has_other_shape(record_table, instances.rows))
    skips = _get_preprocessor_skips(get_body_regions(candidates))
    variant = _get_variant_keys(skips, len(candidates.rows))
    skips = skips.take_rows(
        mark_varying_groups(make_start_keys(record_table, candidates.rows), variant)[skips.function]
    )
    return sort_unique(
        expand_ranges(make_line_keys(skips.file, skips.line), skips.end_line - skips.line + 1)
    )


def count_variant_lines(instances: Instantiations, release: Release) -> LineCounts:
    """Return the counts of the lines that one variant skips and another has, summed over variants.

    A line in the body of a lambda has the counts of the lambda, not of the enclosing function.
    """
    if not len(skipped := _find_variant_skips(instances)):
        return NO_LINES
    record_table = instances.record_table
    nearby = instances.take_rows(instances.mark_overlapping_lines(skipped, skipped))
    first, last = record_table.get_line_spans(nearby.rows)
    regions = get_body_regions(nearby)
    # Omit the gaps of an earlier merge, which have the sum already. Those within one line would
    # mask the start of a skipped region; a compiler's gap within one line changes no line count.
    is_inline_gap = (regions.kind == RegionKind.GAP) & (regions.line == regions.end_line)
    regions = regions.take_rows((regions.column < END_OF_LINE) & ~is_inline_gap)
    variant = _get_variant_keys(_get_preprocessor_skips(regions), len(nearby.rows))
    layer = np.unique(
        make_row_keys(make_start_keys(record_table, nearby.rows), variant), return_inverse=True
    )[1]

    # For each skipped line, the first line of the innermost function that starts before it.
    enclosing_start = np.full(len(skipped), -1)
    for start, end in sorted(set(iterate_rows(first, last))):
        enclosing_start[
            skipped.searchsorted(start, "right") : skipped.searchsorted(end, "right")
        ] = start
    # Each first line is used as a separate file, so that functions are not summed.
    first_lines, function = np.unique(first, return_inverse=True)
    function_lines = sum_layers(regions._replace(file=function[regions.function]), layer, release)
    has_count, total = function_lines.lookup_counts(
        make_line_keys(find_indexes(first_lines, enclosing_start), get_key_lines(skipped))
    )
    return LineCounts(skipped, total).take_rows(has_count)
