"""The report that llvm-cov will produce, compared with the actual counts."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covlint.analysis.lines import LineCounts, get_key_files, make_line_keys
from covlint.formats.data import DataTable
from covlint.model.counts.actual import ActualCounts
from covlint.model.counts.impact import NO_IMPACT, LineImpact
from covlint.model.counts.instantiations import Instantiations
from covlint.model.counts.overlaps import ShadowedLines, find_shadowed_lines
from covlint.model.counts.profile_lookup import ProfileLookup
from covlint.model.counts.variants import (
    has_other_shape,
    iterate_variant_records,
    override_lines,
)
from covlint.model.matching.runs import ProfileRun
from covlint.model.records.record_set import BinaryRecord
from covlint.model.sources import Sources
from covlint.support.arrays import (
    NO_HASHES,
    NO_INTS,
    Ints,
    Mask,
    expand_ranges,
    find_equal_ranges,
    find_indexes,
    make_mask,
    make_pair_keys,
    mark_group_starts,
    select_keys_in_ranges,
    sort_unique,
)


class _Extents(NamedTuple):
    """The contiguous line ranges of functions: their bodies, and the macros that they expand."""

    function: Ints  # canonical rows, sorted
    first: Ints  # line keys
    last: Ints  # line keys, inclusive


class ReportPrediction:
    """Compares predicted and actual counts. Lines are counted only near functions that differ.

    Impacts cover only `selected_files`, a mask by file (None: all files that are not ignored).
    """

    def __init__(
        self,
        lookup: ProfileLookup,
        actual_counts: ActualCounts,
        sources: Sources,
        selected_files: Mask | None = None,
    ) -> None:
        self.lookup, self.actual_counts = lookup, actual_counts
        self._sources, self._is_first_party = sources, sources.is_first_party
        self.selected_files = sources.is_selected if selected_files is None else selected_files
        self.record_table, self.record_set = lookup.record_table, lookup.record_set
        self.release = lookup.release

    def with_actual_counts(self, actual_counts: ActualCounts) -> ReportPrediction:
        """Return the comparison of the same predicted counts with `actual_counts`."""
        if actual_counts is self.actual_counts:
            return self
        return ReportPrediction(self.lookup, actual_counts, self._sources, self.selected_files)

    def compute_predicted_lines(self, files: Mask | None = None) -> LineCounts:
        """Return the line counts that llvm-cov will report in `files` (None: in all files)."""
        return self.lookup.predicted.compute_line_counts(self.release, files)

    def compute_actual_lines(self, files: Mask | None = None) -> LineCounts:
        """Return the actual line counts in `files` (None: in all), including shadowed lines."""
        lines = self.actual_counts.instantiations.compute_line_counts(self.release, files)
        return self._restore_shadowed_lines(lines, files)

    def compute_line_pair(self, files: Mask) -> tuple[LineCounts, LineCounts]:
        """Return the results of `compute_predicted_lines` and `compute_actual_lines`.

        A file in which no function differs is counted once.
        """
        lines = self.actual_counts.instantiations.compute_line_counts(self.release, files)
        differs = make_mask(self.record_table.get_file_lists(self._differing_rows)[0], len(files))
        predicted = override_lines(
            _select_files(lines, ~differs), self.compute_predicted_lines(files & differs)
        )
        return predicted, self._restore_shadowed_lines(lines, files)

    def _restore_shadowed_lines(self, lines: LineCounts, files: Mask | None) -> LineCounts:
        shadowed_lines = override_lines(self.shadowed.lines, self.shadowed.variant_lines)
        return override_lines(lines, _select_files(shadowed_lines, files))

    @cached_property
    def shadowed(self) -> ShadowedLines:
        return find_shadowed_lines(self.actual_counts, self.release)

    @cached_property
    def _differing_rows(self) -> Ints:
        """The canonical rows whose predicted and actual counts differ, or that have only either."""
        predicted, actual = self.lookup.predicted, self.actual_counts.instantiations
        predicted_rows = self.record_table.canonical_rows.take(predicted.rows)
        if (
            np.array_equal(predicted_rows, actual.rows)
            and np.array_equal(predicted.sizes, actual.sizes)
            and np.array_equal(predicted.values, actual.values)
        ):
            return NO_INTS
        keys = np.zeros((2, len(self.record_table)), np.uint64)  # 0 for an absent function
        keys[0, predicted_rows] = predicted.count_keys | 1
        keys[1, actual.rows] = actual.count_keys | 1
        return np.flatnonzero(keys[0] != keys[1])

    @cached_property
    def _extents(self) -> _Extents:
        """The extents of the functions that may have wrong lines. Overlaps are joined."""
        overlapping_rows = self.shadowed.functions if len(self.shadowed.lines.key) else NO_INTS
        rows = sort_unique(np.concatenate((self._differing_rows, overlapping_rows)))
        unexecuted = Instantiations(self.record_table, rows, np.zeros_like(rows), NO_HASHES)
        regions = unexecuted.evaluate_regions()
        regions = regions.take_rows(np.lexsort((regions.line, regions.file, regions.function)))
        group = (mark_group_starts(regions.function) | mark_group_starts(regions.file)).cumsum()
        max_end = np.maximum.accumulate(make_line_keys(group, regions.end_line))
        starts = np.flatnonzero(make_line_keys(group, regions.line) > np.append(-1, max_end)[:-1])
        file = regions.file[starts]
        return _Extents(
            function=rows[regions.function[starts]],
            first=make_line_keys(file, regions.line[starts]),
            last=make_line_keys(file, np.maximum.reduceat(regions.end_line, starts)),
        )

    @cached_property
    def total_impact(self) -> LineImpact:
        """The impact of all problems that a merge fixes, without `shadowed.variant_lines`."""
        function, first, last = self._extents
        is_selected = self.selected_files[get_key_files(first)]
        if not is_selected.any():
            return NO_IMPACT
        function, first, last = function[is_selected], first[is_selected], last[is_selected]
        files = make_mask(get_key_files(first), len(self.selected_files))
        start, end = self.record_table.get_line_spans(function)
        is_expanded = (first < start) | (last > end)
        macro_files = make_mask(get_key_files(first[is_expanded]), len(self.selected_files))

        def count_nearby_lines(instances: Instantiations) -> LineCounts:
            is_near = instances.mark_overlapping_lines(first, last)
            is_near |= instances.mark_expanding_files(macro_files)
            # A zero-width region is counted differently if it is the last of its file.
            is_near |= instances.mark_last_in_files(files)
            return instances.take_rows(is_near).compute_line_counts(self.release, files)

        actual = override_lines(
            count_nearby_lines(self.actual_counts.instantiations),
            _select_files(self.shadowed.lines, files),
        )
        impact = _compare_lines(count_nearby_lines(self.lookup.predicted), actual)
        return self._restrict_impact(impact, first, last)

    def _restrict_impact(self, impact: LineImpact, first: Ints, last: Ints) -> LineImpact:
        """Return the part of `impact` in the line ranges from `first` to `last`, inclusive."""
        false_uncovered = select_keys_in_ranges(impact.false_uncovered, first, last)
        false_covered = select_keys_in_ranges(impact.false_covered, first, last)
        return LineImpact(
            false_uncovered=false_uncovered,
            false_covered=false_covered,
            miscounted=select_keys_in_ranges(impact.miscounted, first, last),
            has_first_party_false_uncovered=self._has_first_party_line(false_uncovered),
            has_first_party_false_covered=self._has_first_party_line(false_covered),
        )

    def _has_first_party_line(self, keys: Ints) -> bool:
        return bool(self._is_first_party[get_key_files(keys)].any())

    def compute_impact(self, rows: Ints | list[int]) -> LineImpact | None:
        """Return the impact on the lines of `rows` of the record table.

        Return None if the profiles cannot attribute the counts to a single function.
        """
        if self.actual_counts.is_ambiguous[rows].any():
            return None
        extents, functions = self._extents, self.record_table.canonical_rows[rows]
        indexes = expand_ranges(*find_equal_ranges(extents.function, functions))
        if not len(indexes):
            return NO_IMPACT
        return self._restrict_impact(
            self.total_impact, extents.first[indexes], extents.last[indexes]
        )

    def compute_run_impact(self, table: DataTable, runs: list[ProfileRun]) -> LineImpact | None:
        """Return `compute_impact` for merged `runs` that no reported binary wrote."""
        is_executed = np.zeros(len(table.name_hash), bool)
        for run in runs:
            counts = run.sparse_counts
            is_executed[counts.rows[counts.counts.record_index]] = True
        executed_keys = make_pair_keys(table.name_hash[is_executed], table.func_hash[is_executed])
        rows, records = self._differing_rows, self.record_table
        keys = make_pair_keys(records.name_hash[rows], records.func_hash[rows])
        return self.compute_impact(rows[find_indexes(np.sort(executed_keys), keys) >= 0])

    def iterate_variant_impacts(self) -> Iterator[tuple[BinaryRecord, LineImpact]]:
        """Yield the lines that `#if` variants shadow, with one variant of each function."""
        table, record_set = self.record_table, self.actual_counts.record_set
        lines = _select_files(self.shadowed.variant_lines, self.selected_files)
        if not len(lines.key):
            return
        rows = record_set.rows[self.actual_counts.function_indexes[record_set.rows] >= 0]
        rows = rows[has_other_shape(table, rows)]
        start, stop = (lines.key.searchsorted(keys, "right") for keys in table.get_line_spans(rows))
        for record in iterate_variant_records(record_set, rows[start < stop]):
            index = rows.searchsorted(record.row)
            keys, counts = lines.take_rows(np.arange(start[index], stop[index]))
            impact = LineImpact(
                false_uncovered=keys[counts > 0],
                false_covered=NO_INTS,
                miscounted=keys[counts == 0],
            )
            yield record, impact

    def compute_shadowing_impacts(self) -> dict[int, LineImpact]:
        """Return, by canonical row, the lines that another program's regions hide or miscount."""
        if not len(self.shadowed.lines.key):
            return {}
        impact = self._select_shadowed_impact()
        function, first, last = self._extents
        return {
            int(function[index]): self._restrict_impact(
                impact, first[index, None], last[index, None]
            )
            for index in np.flatnonzero(self._mark_impacted_extents(impact))
        }

    def _select_shadowed_impact(self) -> LineImpact:
        """Return the part of `total_impact` that is on shadowed lines."""
        impact, shadowed_keys = self.total_impact, self.shadowed.lines.key

        def select_shadowed(keys: Ints) -> Ints:
            return np.compress(find_indexes(shadowed_keys, keys) >= 0, keys)

        return LineImpact(
            false_uncovered=select_shadowed(impact.false_uncovered),
            false_covered=NO_INTS,  # caused by unrelated counts, never by shadowing
            miscounted=select_shadowed(impact.miscounted),
        )

    def _mark_impacted_extents(self, impact: LineImpact) -> Mask:
        """Return, for each of `_extents`, whether a line of `impact` is attributed to it."""
        function, first, last = self._extents

        def contains_line(keys: Ints) -> Mask:
            return np.asarray(keys.searchsorted(last, "right") > keys.searchsorted(first))

        actual = self.actual_counts.instantiations
        is_executed = find_indexes(actual.rows[actual.is_executed], function) >= 0
        # A falsely uncovered line is attributed to the build that executed it.
        is_attributable = is_executed | ~contains_line(impact.false_uncovered)
        return contains_line(np.sort(impact.all_lines)) & is_attributable


def _select_files(lines: LineCounts, files: Mask | None) -> LineCounts:
    return lines if files is None else lines.take_rows(files[get_key_files(lines.key)])


def _compare_lines(predicted: LineCounts, actual: LineCounts) -> LineImpact:
    """Return the lines on which `predicted` and `actual` differ, without first-party flags."""
    keys = sort_unique(np.concatenate((predicted.key, actual.key)))
    is_predicted, predicted_count = predicted.lookup_counts(keys)
    is_actual, actual_count = actual.lookup_counts(keys)
    is_false_uncovered = (actual_count > 0) & (predicted_count == 0)
    is_false_covered = (predicted_count > 0) & (actual_count == 0)
    differs = (predicted_count != actual_count) | (is_predicted != is_actual)
    is_miscounted = differs & ~is_false_uncovered & ~is_false_covered
    return LineImpact(
        false_uncovered=keys[is_false_uncovered],
        false_covered=keys[is_false_covered],
        miscounted=keys[is_miscounted],
    )
