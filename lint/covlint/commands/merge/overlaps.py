"""Make llvm-cov report the sum over all builds, in a file's lines and in its line totals.

A line takes the count of the region that continues into it. So a gap region from the end of the
previous line sets its count, also inside another build's skipped region. Gaps count in no region
total. llvm-cov's line totals take the best instantiation of each function, so one instantiation,
the target, gets the gaps for all the lines that need one. The others keep their regions unchanged.
"""

from collections import Counter, defaultdict
from operator import attrgetter

import numpy as np

from covlint.analysis.lines import (
    NO_LINES,
    CountedRegions,
    LineCounts,
    count_lines,
    get_key_lines,
    make_line_keys,
)
from covlint.commands.merge.functions import MergedFunctions, find_name_collisions, get_main_file
from covlint.formats.mapping.block import RegionKind
from covlint.formats.mapping.counters import COUNTER, encode_counter
from covlint.formats.mapping.regions import Region
from covlint.formats.names import hash_name
from covlint.formats.profile.sparse_counts import SparseColumn
from covlint.formats.writers import encode
from covlint.model.counts.instantiations import Instantiations
from covlint.model.counts.variants import (
    END_OF_LINE,
    get_body_regions,
    make_start_keys,
    override_lines,
)
from covlint.support.arrays import (
    Ints,
    Mask,
    expand_ranges,
    find_first_occurrences,
    find_indexes,
    get_group_indexes,
    intersect_values,
    iterate_rows,
    make_row_keys,
    select_keys_in_ranges,
    sort_unique,
)
from covlint.toolchain.releases import NEWEST, Release

FLAG_BITS = 4  # the highest bits of a structural hash, which LLVM reserves
RELEASE = Release(NEWEST)  # whose line counts the gaps correct


def _count_split_functions(functions: MergedFunctions) -> LineCounts:
    """Return the lines of the functions whose counts are split over several merged functions.

    Such builds may differ only in what a macro expands to. llvm-profdata would have summed them.
    """
    record_table = functions.record_table
    executed = intersect_values(
        find_name_collisions(functions.names.hashes), functions.counts.record_index
    )
    rows = functions.rows[executed]
    keys = make_row_keys(functions.names.hashes[executed], make_start_keys(record_table, rows))
    first_indexes = find_first_occurrences(keys)
    if not len(split_rows := rows[first_indexes != np.arange(len(rows))]):
        return NO_LINES
    first_keys, last_keys = record_table.get_line_spans(split_rows)
    instantiations = functions.build_instantiations()
    overlapping = instantiations.take_rows(
        instantiations.mark_overlapping_lines(first_keys, last_keys)
    )
    lines = count_lines(get_body_regions(overlapping), RELEASE)
    return lines.take_rows(
        find_indexes(select_keys_in_ranges(lines.key, first_keys, last_keys), lines.key) >= 0
    )


def _select_targets(functions: MergedFunctions, candidates: Ints) -> Ints:
    """Return one of `candidates`, function indexes, per start position: the longest, then the
    largest.
    """
    record_table, rows = functions.record_table, functions.rows[candidates]
    size = record_table.mappings.get_sizes(record_table.mapping[rows]).astype(np.int64)
    order = np.lexsort((-size, -record_table.get_line_spans(rows)[1]))
    return np.asarray(
        candidates[
            order[sort_unique(find_first_occurrences(make_start_keys(record_table, rows[order])))]
        ]
    )


def _find_skip_columns(regions: CountedRegions) -> dict[int, set[int]]:
    """Return, by line key, the columns at which one of the skipped `regions` starts."""
    skips = regions.take_rows(regions.kind == RegionKind.SKIPPED)
    columns = defaultdict(set)
    for key, column in iterate_rows(make_line_keys(skips.file, skips.line), skips.column):
        columns[key].add(column)
    return columns


def _find_free_column(regions: CountedRegions) -> int:
    """Return the column after the gaps of earlier merges, which new gaps must override."""
    columns = regions.column[regions.kind == RegionKind.GAP]
    return int(columns.astype(np.int64).max(initial=END_OF_LINE - 1)) + 1


def _find_needed_gaps(
    file_regions: CountedRegions, targets: Instantiations, target_indexes: Ints, lines: LineCounts
) -> Mask:
    """Return, for each of `lines`, whether llvm-cov would report it incorrectly without a gap.

    That is a different count in the file, whose regions are `file_regions`, or a different covered
    state in the view of the line's target. `target_indexes` has the index into `targets` of each
    line. A line may occur once for each target.
    """
    target_regions = get_body_regions(targets)
    target_regions = target_regions._replace(file=target_regions.function)
    is_in_file, file_counts = count_lines(file_regions, RELEASE).lookup_counts(lines.key)
    is_in_view, view_counts = count_lines(target_regions, RELEASE).lookup_counts(
        make_line_keys(target_indexes, get_key_lines(lines.key))
    )
    is_file_correct = is_in_file & (file_counts == lines.execution_count)
    is_view_correct = is_in_view & ((view_counts > 0) == (lines.execution_count > 0))
    return np.asarray(~(is_file_correct & is_view_correct))


def restore_shadowed_lines(functions: MergedFunctions, shadowed_lines: LineCounts) -> None:
    """Add gap regions and their counters to `functions`, so that llvm-cov reports
    `shadowed_lines`.
    """
    lines = override_lines(_count_split_functions(functions), shadowed_lines)
    if not len(lines.key):
        return
    record_table, rows = functions.record_table, functions.rows
    # No gap leads into a function's first line, which has a region of its own.
    start, stop = (
        lines.key.searchsorted(keys, "right") for keys in record_table.get_line_spans(rows)
    )
    targets = _select_targets(
        functions, np.flatnonzero((start < stop) & ~record_table.is_unused[rows])
    )
    line_counts = (stop - start)[targets]
    target_indexes = get_group_indexes(line_counts)
    lines = lines.take_rows(expand_ranges(start[targets], line_counts))
    instantiations = functions.build_instantiations()
    file_regions = get_body_regions(
        instantiations.take_rows(instantiations.mark_overlapping_lines(lines.key, lines.key))
    )
    is_needed = _find_needed_gaps(
        file_regions, instantiations.take_rows(targets), target_indexes, lines
    )
    _add_gaps(
        functions, targets[target_indexes[is_needed]], lines.take_rows(is_needed), file_regions
    )


def _add_gaps(
    functions: MergedFunctions, targets: Ints, lines: LineCounts, file_regions: CountedRegions
) -> None:
    """Give each of `lines` a gap in the function whose index is in the same row of `targets`."""
    skip_columns, free_column = _find_skip_columns(file_regions), _find_free_column(file_regions)
    mappings = functions.decode_mappings(sort_unique(targets))
    gaps: dict[int, list[tuple[int, tuple[int, int, int, int]]]] = defaultdict(list)
    gap_counts: Counter[int] = Counter()  # by line key
    counter_indexes = []
    for index, key, line in iterate_rows(targets, lines.key, get_key_lines(lines.key)):
        counter_indexes.append(int(functions.sizes[index]))
        functions.sizes[index] += 1
        # llvm-cov sums equal spans, so a lambda's gap starts after that of its parent.
        spans = [(line - 1, free_column + gap_counts[key], line, 1)]
        gap_counts[key] += 1
        # A line has no count if a skipped region starts it, unless an inner region does too.
        spans += [(line, column, line, column + 1) for column in sorted(skip_columns.get(key, ()))]
        gaps[index] += [(encode_counter(counter_indexes[-1], COUNTER), span) for span in spans]
    for index, mapping in mappings.items():
        file = get_main_file(mapping)
        added = [
            Region(file, RegionKind.GAP, counter, 0, *span, (), 0) for counter, span in gaps[index]
        ]
        regions = sorted(mapping.regions + added, key=attrgetter("file", "line"))
        functions.edited_mappings[index] = mapping._replace(regions=regions)
        # Records with one name and hash must have the same counters, also in another artifact.
        functions.func_hashes[index] ^= (
            hash_name(encode.encode_mapping(functions.edited_mappings[index])) >> FLAG_BITS
        )
    gap_values = SparseColumn(targets, np.array(counter_indexes, np.int64), lines.execution_count)
    functions.counts = SparseColumn.concatenate_parts([functions.counts, gap_values])
