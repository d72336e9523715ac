"""Functions that may be miscounted, and the lines that change when their regions are corrected."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, starmap
from typing import NamedTuple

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
from covlint.analysis.region_patterns import RegionPatterns
from covlint.formats.mapping.block import MappingBlock, RegionKind
from covlint.formats.mapping.mapping_flags import MappingFlag
from covlint.model.counts.instantiations import Instantiations
from covlint.model.counts.prediction import ReportPrediction
from covlint.model.counts.variants import make_start_keys
from covlint.model.locations import SourcePosition
from covlint.model.records.record_table import RecordTable
from covlint.support.arrays import (
    NO_INTS,
    Hashes,
    Ints,
    Mask,
    argsort_stable,
    expand_ranges,
    find_indexes,
    make_mask,
    mark_group_starts,
    select_keys_in_ranges,
    sort_unique,
)
from covlint.toolchain.releases import Release


@dataclass(frozen=True, kw_only=True, eq=False)
class CountedCode:
    """The counts in which to find miscounts: predicted ones for rules, actual ones to correct."""

    instantiations: Instantiations
    selected_files: Mask  # by file index; only the functions that start there are examined
    release: Release
    compute_lines: Callable[[Mask], LineCounts]  # takes a mask by file index

    @property
    def record_table(self) -> RecordTable:
        return self.instantiations.record_table

    @staticmethod
    def from_prediction(prediction: ReportPrediction) -> CountedCode:
        return CountedCode(
            instantiations=prediction.lookup.predicted,
            selected_files=prediction.selected_files,
            release=prediction.release,
            compute_lines=prediction.compute_predicted_lines,
        )


class Miscount(NamedTuple):
    row: int  # of the record table; it represents all instantiations of the function
    position: SourcePosition
    lines: Ints  # sorted line keys
    changes_coverage: bool  # a line changes between covered and uncovered
    proven_lines: LineCounts = NO_LINES  # those of `lines` whose correct counts are known


def select_executed(counted: CountedCode, is_selected: Mask) -> Instantiations:
    """Return the executed instantiations of `is_selected` that start in a selected file."""
    predicted = counted.instantiations
    if not is_selected.any():
        return Instantiations(predicted.record_table, NO_INTS, NO_INTS, predicted.values[:0])
    selected = predicted.take_rows(
        is_selected & counted.selected_files[counted.record_table.start_file[predicted.rows]]
    )
    return selected.take_rows(selected.is_executed)


def mark_flagged_functions(counted: CountedCode, flags: int) -> Mask:
    """Return, for each instantiation, whether it has any of `flags`."""
    record_table, rows = counted.record_table, counted.instantiations.rows
    return (
        record_table.has_flags(flags, rows)
        if record_table.combined_flags & flags
        else np.zeros(len(rows), bool)
    )


def mark_starting_in_files(counted: CountedCode, files: list[int]) -> Mask:
    """Return, for each instantiation, whether it starts in one of `files`."""
    record_table, rows = counted.record_table, counted.instantiations.rows
    if not files:
        return np.zeros(len(rows), bool)
    return make_mask(np.array(files), len(counted.selected_files))[record_table.start_file[rows]]


def get_ordered_regions(instances: Instantiations) -> CountedRegions:
    """Return the regions of `instances`, ordered by instantiation and then as in its mapping."""
    regions = instances.evaluate_regions()
    return regions.take_rows(argsort_stable(regions.function))


def iterate_group_slices(sorted_keys: Ints) -> Iterator[slice]:
    """Return a slice for each group of equal values in `sorted_keys`."""
    starts = np.flatnonzero(mark_group_starts(sorted_keys)).tolist()
    return starmap(slice, pairwise([*starts, len(sorted_keys)]))


def pack_start_positions(regions: CountedRegions) -> Ints:
    """Return the start of each of `regions` as `line << 32 | column`."""
    return regions.line.astype(np.int64) << 32 | regions.column


def pack_end_positions(regions: CountedRegions) -> Ints:
    """Return the end of each of `regions` as `line << 32 | column`."""
    return regions.end_line.astype(np.int64) << 32 | regions.end_column


def select_lines_in_regions(keys: Ints, regions: CountedRegions) -> Ints:
    """Return the sorted line `keys` that any of `regions` spans."""
    return select_keys_in_ranges(
        keys,
        make_line_keys(regions.file, regions.line),
        make_line_keys(regions.file, regions.end_line),
    )


def expand_line_ranges(file: Ints, first: Ints, last: Ints) -> Ints:
    """Return the line keys from `first` to `last`, inclusive, in each `file`."""
    return expand_ranges(make_line_keys(file, first), np.maximum(last - first + 1, 0))


def make_source_position(record_table: RecordTable, key: Ints | np.signedinteger) -> SourcePosition:
    keys = np.asarray(key)
    return SourcePosition(record_table.paths[int(get_key_files(keys))], int(get_key_lines(keys)))


def count_lines_separately(
    regions: CountedRegions, instance_count: int, release: Release
) -> LineCounts:
    """Return the line counts of each instantiation alone, with its index as the file of a key."""
    instances = np.arange(instance_count)
    # llvm-cov treats the last region of a file specially, so append a sentinel region.
    line = np.zeros_like(instances)
    np.maximum.at(line, regions.function, regions.end_line + 1)
    ones, zeros = np.ones_like(instances), np.zeros_like(instances)
    sentinels = CountedRegions(
        instances,
        instances,
        ones * RegionKind.SKIPPED,
        line,
        ones,
        line,
        ones + 1,
        zeros,
        zeros,
    )
    separate = CountedRegions.concatenate_parts(
        [regions._replace(file=regions.function), sentinels]
    )
    return count_lines(separate, release)


class MiscountCandidates:
    """The functions of `rows`, with all their instantiations.

    An instance line key has the index of an instantiation instead of a file.
    """

    def __init__(self, counted: CountedCode, rows: Ints) -> None:
        self._counted = counted
        self.record_table = counted.record_table
        predicted = counted.instantiations
        # Comparing only the start lines is much cheaper, and excludes nearly all functions.
        lines = self.record_table.mappings.spans.line
        is_on_line = np.isin(lines, self.record_table.take_mapping_column(lines, rows))
        nearby = np.flatnonzero(is_on_line.take(self.record_table.mapping.take(predicted.rows)))
        start_keys = sort_unique(make_start_keys(self.record_table, rows))
        group = find_indexes(start_keys, make_start_keys(self.record_table, predicted.rows[nearby]))
        self.instantiations = predicted.take_rows(nearby[group >= 0])
        self.group = group[group >= 0]  # equal for instantiations of one function
        self.file = self.record_table.start_file[self.instantiations.rows]
        self.regions = get_ordered_regions(self.instantiations)
        # `block.regions` is parallel to `regions`.
        self.block: MappingBlock = self.record_table.mappings.decode_shared_block(
            self.record_table.mapping[self.instantiations.rows]
        )
        self.patterns = RegionPatterns(self.block)
        self.is_in_body = self.block.regions.file == 0  # not in a macro expansion
        self.start, self.end = pack_start_positions(self.regions), pack_end_positions(self.regions)

    def get_region_rows(self, instance: int) -> Ints:
        """Return the indexes into `regions` of `instance`, without those in macro expansions."""
        rows = np.arange(*self.block.region_starts[instance : instance + 2])
        return np.asarray(rows[self.is_in_body[rows]])

    def find_enclosing_region(self, instance: int, position: int) -> int | None:
        """Return the innermost code region of `instance` at the packed `position`, or None."""
        rows = self.get_region_rows(instance)
        rows = rows[(self.start[rows] <= position) & (self.end[rows] > position)]
        rows = rows[self.regions.kind[rows] == RegionKind.CODE]
        return int(rows[np.lexsort((-self.end[rows], self.start[rows]))[-1]]) if len(rows) else None

    def count_lines_separately(self, regions: CountedRegions) -> LineCounts:
        """Return counts by instance line key, as if every instantiation were alone in its file."""
        return count_lines_separately(regions, len(self.group), self._counted.release)

    def _sum_instantiations(self, instance_lines: LineCounts, keys: Ints) -> Hashes:
        """Sum `instance_lines` for the sorted line `keys`, whose file is a `group`."""
        indexes = find_indexes(
            keys,
            make_line_keys(
                self.group[get_key_files(instance_lines.key)], get_key_lines(instance_lines.key)
            ),
        )
        total = np.zeros(len(keys), np.uint64)
        np.add.at(total, indexes[indexes >= 0], instance_lines.execution_count[indexes >= 0])
        return total

    def find_miscounts(
        self, corrected: CountedRegions, extra_keys: Ints = NO_INTS
    ) -> Iterator[Miscount]:
        """Yield the functions whose predicted lines differ from those of the `corrected` regions.

        Only the lines that the correction changes, and the instance line keys `extra_keys`, are
        compared.
        """
        before = self.count_lines_separately(self.regions.take_rows(self.is_in_body))
        after = self.count_lines_separately(corrected)
        changed_keys = np.concatenate(
            (after.key[before.lookup_counts(after.key)[1] != after.execution_count], extra_keys)
        )
        keys, first = np.unique(
            make_line_keys(self.group[get_key_files(changed_keys)], get_key_lines(changed_keys)),
            return_index=True,
        )
        if not len(keys):
            return
        instance, actual = get_key_files(changed_keys[first]), self._sum_instantiations(after, keys)
        lines = make_line_keys(self.file[instance], get_key_lines(keys))
        files = make_mask(self.file[instance], len(self._counted.selected_files))
        is_predicted, predicted = self._counted.compute_lines(files).lookup_counts(lines)
        miscounted = np.flatnonzero(is_predicted & (predicted != actual))
        changes_coverage = ((predicted == 0) != (actual == 0)) | (predicted.view(np.int64) < 0)
        # A line with a higher count than these functions give it belongs to other functions too.
        is_proven = (actual.view(np.int64) >= 0) & (
            predicted.view(np.int64) <= self._sum_instantiations(before, keys).view(np.int64)
        )
        corrected_lines = LineCounts(lines, actual)
        for group_slice in iterate_group_slices(get_key_files(keys[miscounted])):
            row = int(self.instantiations.rows[instance[miscounted[group_slice.start]]])
            indexes = miscounted[group_slice][
                ~self._is_in_inner_function(row, lines[miscounted[group_slice]])
            ]
            if len(indexes):
                position = make_source_position(
                    self.record_table, lines[indexes[changes_coverage[indexes].argmax()]]
                )
                yield Miscount(
                    row=row,
                    position=position,
                    lines=lines[indexes],
                    changes_coverage=bool(changes_coverage[indexes].any()),
                    proven_lines=corrected_lines.take_rows(indexes[is_proven[indexes]]),
                )

    @cached_property
    def _extents(self) -> tuple[Ints, Ints]:
        """The first and last lines of the functions in the same files, sorted."""
        record_table = self.record_table
        spans = self.record_table.mappings.spans
        rows = self._counted.instantiations.rows
        rows = rows[np.isin(record_table.start_file.take(rows), self.file)]
        first, last = (
            make_line_keys(
                record_table.start_file[rows], record_table.take_mapping_column(column, rows)
            )
            for column in (spans.line, spans.end_line)
        )
        order = np.argsort(first)
        return first[order], last[order]

    def _is_in_inner_function(self, row: int, lines: Ints) -> Mask:
        """Return a mask of the `lines` of `row` that belong to a nested lambda or closure."""
        record_table, (first, last) = self.record_table, self._extents
        line = record_table.mappings.spans.line[record_table.mapping[row]]
        start = first.searchsorted(
            make_line_keys(int(record_table.start_file[row]), int(line)), "right"
        )
        inner = slice(start, first.searchsorted(lines[-1], "right"))
        max_end = np.maximum.accumulate(np.append(-1, last[inner]))
        return np.asarray(max_end[first[inner].searchsorted(lines, "right")] >= lines)


def find_flagged_candidates(counted: CountedCode, flag: MappingFlag) -> MiscountCandidates | None:
    """Return the executed functions that have `flag`, or None if there are none."""
    rows = select_executed(counted, mark_flagged_functions(counted, flag)).rows
    return MiscountCandidates(counted, rows) if len(rows) else None
