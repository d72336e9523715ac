"""The details behind the counts of one file: its regions, and the programs that executed them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covlint.analysis.lines import CountedRegions, count_lines, get_key_lines, make_line_keys
from covlint.formats.mapping.block import RegionKind
from covlint.model.counts.actual import ActualCounts
from covlint.model.counts.instantiations import Instantiations
from covlint.model.inputs.binary import Binary
from covlint.model.records.file_table import NO_FILE
from covlint.support.arrays import (
    Ints,
    Mask,
    expand_ranges,
    get_group_indexes,
    get_indexes_within_groups,
    make_mask,
    make_row_keys,
    mark_group_starts,
    sort_unique,
)
from covlint.toolchain.releases import Release


@dataclass(frozen=True, kw_only=True, eq=False)
class CountedFunction:
    """One instantiation, with the actual counts of all that start at its position."""

    record_row: int
    execution_count: int
    regions: CountedRegions  # in all of its files, in the order of its mapping


def group_functions_by_file(actual_counts: ActualCounts, target_files: Ints | None) -> list[Ints]:
    """Return, by file index, the sorted indexes of the instantiations with a region in the file.

    `target_files` is as in `CoverageData.unite_files`.
    """
    record_table = actual_counts.record_table
    files, sizes = record_table.get_file_lists(actual_counts.instantiations.rows)
    # A line key with the function index in the position of the line. NO_FILE sorts first.
    pairs = sort_unique(
        make_line_keys(_redirect_files(files, target_files), get_group_indexes(sizes))
    )
    file_starts = pairs.searchsorted(make_line_keys(np.arange(len(record_table.paths)), 0))
    return np.split(get_key_lines(pairs), file_starts)[1:]


def _redirect_files(files: Ints, target_files: Ints | None) -> Ints:
    if target_files is None:
        return files
    return np.asarray(np.where(files == NO_FILE, NO_FILE, target_files[files]))


def _sum_equal_regions(regions: CountedRegions, first_rows: Ints) -> CountedRegions:
    """Return `regions` with their counts summed over the instantiations that start at one position.

    `first_rows` has the first row of each instantiation. A span that is repeated in a mapping, as
    in a macro with several uses, is matched by its occurrence.
    """
    spans = make_row_keys(
        regions.file,
        regions.kind,
        regions.line,
        regions.column,
        regions.end_line,
        regions.end_column,
    )
    order = np.lexsort((spans, regions.function))
    is_first = mark_group_starts(spans[order]) | mark_group_starts(regions.function[order])
    occurrences = np.empty_like(order)
    occurrences[order] = get_indexes_within_groups(np.bincount(is_first.cumsum() - 1))
    starts = make_row_keys(regions.file, regions.line, regions.column)[first_rows]
    keys = make_row_keys(starts[regions.function], spans, occurrences)
    groups = np.unique(keys, return_inverse=True)[1]

    def sum_counts(counts: Ints) -> Ints:
        sums = np.zeros(len(counts), np.int64)
        np.add.at(sums, groups, counts)
        return np.asarray(sums[groups])

    return regions._replace(
        execution_count=sum_counts(regions.execution_count),
        false_execution_count=sum_counts(regions.false_execution_count),
    )


class FileRegions:
    """The instantiations that have regions in one file. Unlinked functions are not among them.

    `function_indexes` is the entry of `file` in `group_functions_by_file`; None searches for it.
    `target_files` is as in `CoverageData.unite_files`.
    """

    def __init__(
        self,
        actual_counts: ActualCounts,
        release: Release,
        file: int,
        *,
        function_indexes: Ints | None = None,
        target_files: Ints | None = None,
    ) -> None:
        self._actual_counts, self._release, self.file = actual_counts, release, file
        self._target_files = target_files
        aliases = np.array([file]) if target_files is None else np.flatnonzero(target_files == file)
        # By file index, with a last element for NO_FILE: whether it is `file` or united with it.
        self.file_mask = make_mask(aliases, len(actual_counts.record_table.paths) + 1)
        if function_indexes is None:
            is_in_file = actual_counts.instantiations.mark_in_files(self.file_mask)
            function_indexes = np.flatnonzero(is_in_file)
        # Instantiation index -> index into `actual_counts.functions`.
        self._function_indexes = function_indexes
        self._instantiations = actual_counts.instantiations.take_rows(self._function_indexes)
        self.record_rows: Ints = self._instantiations.rows  # by instantiation index
        self.counted_regions = self._evaluate_regions(self._instantiations, self.file_mask)

    def _evaluate_regions(
        self, instantiations: Instantiations, files: Mask | None
    ) -> CountedRegions:
        regions = instantiations.evaluate_regions(files)
        return regions._replace(file=_redirect_files(regions.file, self._target_files))

    def _find_instantiations(self, line: int) -> Ints:
        """Return the sorted indexes of the instantiations that have a region on `line`."""
        regions = self.counted_regions
        return sort_unique(regions.function[(regions.line <= line) & (line <= regions.end_line)])

    def find_counted_lines(self, is_included: Mask) -> Ints:
        """Return the numbers of the lines with a count, given a mask over `record_rows`."""
        regions = self.counted_regions.take_rows(is_included[self.counted_regions.function])
        return get_key_lines(count_lines(regions, self._release).key)

    def find_innermost_functions(
        self, lines: Ints, *, omits_skipping: bool = False
    ) -> list[CountedFunction | None]:
        """Return the innermost function on each of the sorted `lines`, or None if it has none.

        Of a template, it is the most called instantiation. Lines of one function share an object.
        `omits_skipping` ignores the instantiations in which `#if` removes one of `lines`.
        """
        record_table, file_regions = self._actual_counts.record_table, self.counted_regions
        first_indexes = lines.searchsorted(file_regions.line)
        line_counts = (lines.searchsorted(file_regions.end_line, "right") - first_indexes).clip(0)
        indexes = sort_unique(file_regions.function[line_counts > 0])
        if omits_skipping:
            is_skipped = (line_counts > 0) & (file_regions.kind == RegionKind.SKIPPED)
            indexes = indexes[~np.isin(indexes, file_regions.function[is_skipped])]
        candidates = self._instantiations.take_rows(indexes)
        regions = self._evaluate_regions(candidates, files=None)
        # The rows of each candidate in `regions` are adjacent.
        group_starts = np.flatnonzero(mark_group_starts(regions.function))
        first_rows = group_starts[np.argsort(regions.function[group_starts])]
        region_counts = np.bincount(regions.function, minlength=len(indexes))
        entry_counts = regions.execution_count[first_rows]
        starts_in_file = self.file_mask[record_table.start_file[candidates.rows]]
        start_lines = record_table.take_mapping_column(
            record_table.mappings.spans.line, candidates.rows
        )
        order = np.lexsort((entry_counts, start_lines * starts_in_file))
        # Instantiation index -> index into `order`, or -1.
        ranks = np.full(len(self.record_rows), -1)
        ranks[indexes[order]] = np.arange(len(order))
        line_ranks = np.full(len(lines), -1)
        np.maximum.at(
            line_ranks,
            expand_ranges(first_indexes, line_counts),
            ranks[file_regions.function].repeat(line_counts),
        )
        regions, functions = _sum_equal_regions(regions, first_rows), {}
        for rank in sort_unique(line_ranks[line_ranks >= 0]).tolist():
            index = order[rank]
            functions[rank] = CountedFunction(
                record_row=int(candidates.rows[index]),
                execution_count=int(regions.execution_count[first_rows[index]]),
                regions=regions.take_rows(first_rows[index] + np.arange(region_counts[index])),
            )
        return [functions.get(rank) for rank in line_ranks.tolist()]

    def find_unexecuted_spans(self) -> CountedRegions:
        """Return the one-line code regions in which no instantiation executed any code.

        They are sorted by position, and each span occurs once.
        """
        regions = self.counted_regions
        regions = regions.take_rows(regions.kind <= RegionKind.EXPANSION)
        starts = make_line_keys(regions.line, regions.column)
        ends = make_line_keys(regions.end_line, regions.end_column)
        executed_starts = np.sort(starts[regions.execution_count != 0])
        is_unexecuted = executed_starts.searchsorted(starts) == executed_starts.searchsorted(ends)
        rows = np.flatnonzero(is_unexecuted & (regions.line == regions.end_line) & (starts < ends))
        rows = rows[np.lexsort((ends[rows], starts[rows]))]
        is_distinct = mark_group_starts(starts[rows]) | mark_group_starts(ends[rows])
        return regions.take_rows(rows[is_distinct])

    @cached_property
    def _instantiations_by_binary(self) -> dict[Binary, Ints]:
        """The instantiation indexes of each reported binary."""
        actual_counts = self._actual_counts
        # Function index -> instantiation index, or -1. The extra element is for function index -1.
        by_function = np.full(len(actual_counts.functions) + 1, -1)
        by_function[self._function_indexes] = np.arange(len(self._function_indexes))
        by_record = by_function[actual_counts.function_indexes]
        return {
            binary: (indexes := by_record[binary.contents.selected_rows])[indexes >= 0]
            for binary in actual_counts.record_set.binaries
        }

    def find_containing_binaries(self, line: int) -> list[Binary]:
        """Return the reported binaries that have a region on `line`."""
        is_on_line = make_mask(self._find_instantiations(line), len(self.record_rows))
        return [
            binary
            for binary, indexes in self._instantiations_by_binary.items()
            if is_on_line[indexes].any()
        ]

    def count_executions_by_program(self, line: int) -> dict[Binary, int]:
        """Return the count of `line` in each binary that executed it.

        The result is empty for an indexed profile of several programs, which has only sums.
        """
        binaries = self.find_containing_binaries(line)
        if not binaries or not self._actual_counts.can_separate_binaries(binaries):
            return {}
        instantiations, binary_indexes = self._actual_counts.split_by_group(
            self._function_indexes[self._find_instantiations(line)],
            [[binary] for binary in binaries],
        )
        has_executed = make_mask(binary_indexes[instantiations.is_executed], len(binaries))
        is_selected = has_executed[binary_indexes]
        regions = instantiations.take_rows(is_selected).evaluate_regions(self.file_mask)
        # The binary index takes the place of the file index, so that binaries are not summed.
        regions = regions._replace(file=binary_indexes[is_selected][regions.function])
        keys = make_line_keys(np.arange(len(binaries)), line)
        counts = count_lines(regions, self._release).lookup_counts(keys)[1].tolist()
        return {binary: count for binary, count in zip(binaries, counts, strict=True) if count}
