"""Region patterns that compilers are known to miscount. Each query returns region rows."""

from functools import cached_property

import numpy as np

from covlint.analysis.flag_collector import FlagCollector
from covlint.formats.mapping.block import MappingBlock, RegionKind
from covlint.formats.mapping.counters import (
    ADD,
    COUNTER,
    ZERO,
    encode_counter,
    get_counter_index,
    get_counter_tag,
    is_counter_reference,
)
from covlint.formats.mapping.mapping_flags import MappingFlag
from covlint.support.arrays import NO_INTS, Ints, Mask, make_mask, make_row_keys, mark_members

ENTRY_COUNTER = encode_counter(0, COUNTER)


class RegionPatterns:
    """Queries on a block. Regions are sorted by start, so the next row is next in the source."""

    def __init__(self, block: MappingBlock) -> None:
        self._block, self._regions = block, block.regions
        self._unskipped = np.flatnonzero(block.regions.kind != RegionKind.SKIPPED)
        self._kinds = block.regions.kind[self._unskipped]

    def _starts_at(self, rows: Ints, other_rows: Ints, line: Ints, column: Ints) -> Mask:
        """Return whether each `rows[i]` starts at the `line` and `column` of `other_rows[i]`."""
        regions = self._regions
        return np.asarray(
            (regions.line[rows] == line[other_rows])
            & (regions.column[rows] == column[other_rows])
            & (regions.mapping[rows] == regions.mapping[other_rows])
        )

    def _ends_where_starts(self, rows: Ints, other_rows: Ints) -> Mask:
        return self._starts_at(other_rows, rows, self._regions.end_line, self._regions.end_column)

    def _has_width(self, rows: Ints, columns: int) -> Mask:
        regions = self._regions
        is_on_one_line = regions.line[rows] == regions.end_line[rows]
        width = regions.end_column[rows] - regions.column[rows]
        return np.asarray(is_on_one_line & (width == columns))

    @cached_property
    def _gaps(self) -> tuple[Ints, Ints]:
        """The rows of multi-line gaps, and of each gap's successor (itself if it is last)."""
        indexes = np.flatnonzero(self._kinds == RegionKind.GAP)
        gaps, following = self._unskipped[indexes], self._unskipped.take(indexes + 1, mode="clip")
        is_multiline = self._regions.line[gaps] < self._regions.end_line[gaps]
        return gaps[is_multiline], following[is_multiline]

    @cached_property
    def _is_gap_attached(self) -> Mask:
        return self._ends_where_starts(*self._gaps)

    @cached_property
    def constexpr_branches(self) -> Ints:
        """The branch that `if constexpr` takes. From clang 18, the text before it is skipped."""
        skipped = np.flatnonzero(self._regions.kind[:-1] == RegionKind.SKIPPED)
        return np.asarray(skipped[self._ends_where_starts(skipped, skipped + 1)] + 1)

    def find_unattached_gaps(self) -> Ints:
        """Return the gaps whose count applies to the next statement, since it starts no region."""
        regions = self._regions
        gaps, following = (rows[~self._is_gap_attached] for rows in self._gaps)
        if not len(gaps):
            return gaps
        # The body of a switch is a gap too, but it contains regions.
        contains_regions = (
            (following != gaps)
            & (regions.mapping[following] == regions.mapping[gaps])
            & (regions.file[following] == regions.file[gaps])
            & (regions.line[following] < regions.end_line[gaps])
        )
        has_constexpr = make_mask(regions.mapping[self.constexpr_branches], self._block.size)
        may_miscount = (regions.counter[gaps] == ZERO) | has_constexpr[regions.mapping[gaps]]
        return np.asarray(gaps[may_miscount & ~contains_regions])

    def find_zero_width_statements(self) -> Ints:
        """Return the empty regions after gaps: statements that start with a system macro."""
        rows = self._gaps[1][self._is_gap_attached]
        return np.asarray(
            rows[self._has_width(rows, 0) & (self._regions.kind[rows] == RegionKind.CODE)]
        )

    def find_miscounted_expansions(self) -> tuple[Ints, Ints]:
        """Return the rows of gaps, and of the macro uses after them that lack their counter.

        Such a macro starts with a nested macro, which does have the counter of the gap.
        """
        block, regions = self._block, self._regions
        gaps, uses = (rows[self._is_gap_attached] for rows in self._gaps)
        is_selected = (regions.kind[uses] == RegionKind.EXPANSION) & (regions.file[uses] == 0)
        is_selected &= regions.counter[gaps] != ZERO
        gaps, uses = gaps[is_selected], uses[is_selected]
        if not len(gaps):
            return gaps, uses
        files = block.file_starts[regions.mapping] + regions.file

        def find_first_regions(expansions: Ints) -> Ints:
            """Return the first row of the file of each of `expansions`; -1 if it has none."""
            targets = block.get_expanded_file(regions.head[expansions])
            targets = targets + block.file_starts[regions.mapping[expansions]]
            rows = files.searchsorted(targets)
            return np.where(files.take(rows, mode="clip") == targets, rows, -1)

        is_confirmed, pending = np.zeros(len(gaps), bool), np.arange(len(gaps))
        first_rows = find_first_regions(uses)
        for _ in range(int(block.file_count.max())):  # the bound ends a cycle of expansions
            nested = np.minimum(first_rows + 1, len(files) - 1)
            has_nested = (first_rows >= 0) & (regions.kind[first_rows] == RegionKind.CODE)
            has_nested &= regions.counter[first_rows] != regions.counter[gaps[pending]]
            has_nested &= (regions.kind[nested] == RegionKind.EXPANSION) & (
                files[nested] == files[first_rows]
            )
            has_nested &= self._starts_at(nested, first_rows, regions.line, regions.column)
            if not len(pending := pending[has_nested]):
                break
            first_rows = find_first_regions(nested[has_nested])
            is_confirmed[pending] = (first_rows >= 0) & (
                regions.counter[first_rows] == regions.counter[gaps[pending]]
            )
        return gaps[is_confirmed], uses[is_confirmed]

    def find_final_macro_cases(self) -> Ints:
        """Return the empty regions that follow a macro with a `case`, and end a switch's body.

        The row before each is the macro's expansion.
        """
        regions, gaps = self._regions, self._gaps[0]
        rows = np.flatnonzero(regions.kind[:-1] == RegionKind.EXPANSION) + 1
        rows = rows[self._has_width(rows, 0) & (regions.kind[rows] == RegionKind.CODE)]
        rows = rows[(regions.file[rows] == 0) & self._ends_where_starts(rows - 1, rows)]
        if not len(rows):
            return rows
        gaps = gaps[regions.file[gaps] == 0]
        case_ends, gap_ends = (
            make_row_keys(regions.mapping[part], regions.end_line[part], regions.end_column[part])
            for part in (rows, gaps)
        )
        return np.asarray(rows[mark_members(case_ends, gap_ends)])

    def find_multiline_arguments(self) -> Ints:
        """Return the multi-line expansions whose text is in the function itself.

        These are variadic arguments that contain a macro, or a macro that the function defines.
        """
        block, regions = self._block, self._regions
        rows = np.flatnonzero(regions.file[1:] > regions.file[:-1]) + 1  # the first of their files
        rows = rows[regions.line[rows] < regions.end_line[rows]]
        first_files = block.file_starts[regions.mapping[rows]]
        first_rows = block.region_starts[regions.mapping[rows]]
        filenames = block.filename_index[first_files + regions.file[rows]]
        is_match = (filenames == block.filename_index[first_files]) & (
            regions.kind[rows] == RegionKind.CODE
        )
        return np.asarray(rows[is_match & (regions.line[rows] >= regions.line[first_rows])])

    def find_outermost_expansions(self) -> Ints:
        """Return, for each region, the expansion in file 0 that it comes from, or -1."""
        block, regions = self._block, self._regions
        files = block.file_starts[regions.mapping] + regions.file
        expansions = np.flatnonzero(regions.kind == RegionKind.EXPANSION)
        targets = block.get_expanded_file(regions.head[expansions])
        # By file of the block, the row that expands it. The extra element maps -1 to itself.
        uses = np.full(len(block.filename_index) + 1, -1)
        uses[targets + block.file_starts[regions.mapping[expansions]]] = expansions
        for _ in range(int(block.file_count.max()).bit_length()):  # each step doubles the depth
            outer_uses = uses[np.append(files, -1)[uses]]
            uses = np.where(outer_uses >= 0, outer_uses, uses)
        return np.asarray(uses[files])

    @cached_property
    def _directly_counted_indexes(self) -> Ints:
        """The indexes in `_unskipped` of code regions with a non-entry profile counter."""
        counter = self._regions.counter[self._unskipped]
        is_direct = is_counter_reference(counter) & (counter != ENTRY_COUNTER)
        return np.flatnonzero(is_direct & (self._kinds == RegionKind.CODE))

    def find_discarded_branches(self) -> Ints:
        """Return the one-column regions of discarded `if constexpr` branches (up to clang 17)."""
        indexes = self._directly_counted_indexes
        follows_gap = self._kinds[indexes - 1] == RegionKind.GAP
        rows = self._unskipped[indexes[follows_gap]]
        return np.asarray(rows[self._has_width(rows, 1)])

    def find_possible_handlers(self) -> Ints:
        """Return possible `catch` blocks: directly counted, with no adjacent gap or branch."""
        indexes, regions = self._directly_counted_indexes, self._regions
        indexes = indexes[self._kinds[indexes - 1] != RegionKind.GAP]
        rows, following = self._unskipped[indexes], self._unskipped.take(indexes + 1, mode="clip")
        is_condition = self._starts_at(rows, following, regions.line, regions.column)
        return np.asarray(rows[~is_condition | (regions.kind[following] < RegionKind.BRANCH)])

    def find_regions_ending_after_newline(self) -> Ints:
        """Return the regions that extend to the end of a file included inside a function."""
        regions = self._regions
        rows = np.flatnonzero(regions.end_column == 1)
        is_code = (regions.kind[rows] == RegionKind.CODE) & (regions.file[rows] > 0)
        return np.asarray(rows[is_code & (regions.line[rows] < regions.end_line[rows])])

    def find_doubled_counters(self) -> Ints:
        """Return the regions whose count is a counter added to itself."""
        block, regions = self._block, self._regions
        left, right = block.operand[::2], block.operand[1::2]
        is_double = (left == right) & is_counter_reference(left)
        if not is_double.any():
            return NO_INTS
        rows = np.flatnonzero(get_counter_tag(regions.counter) == ADD)
        expression_rows = block.expression_starts[regions.mapping[rows]] + get_counter_index(
            regions.counter[rows]
        )
        return np.asarray(rows[is_double.take(expression_rows, mode="clip")])


def analyse_region_patterns(collector: FlagCollector) -> None:
    patterns, mapping = RegionPatterns(collector.block), collector.block.regions.mapping
    for flag, rows in (
        (MappingFlag.UNATTACHED_GAP, patterns.find_unattached_gaps()),
        (MappingFlag.ZERO_WIDTH_STATEMENT, patterns.find_zero_width_statements()),
        (MappingFlag.DISCARDED_BRANCH, patterns.find_discarded_branches()),
        (MappingFlag.POSSIBLE_HANDLER, patterns.find_possible_handlers()),
        (MappingFlag.ENDS_AFTER_NEWLINE, patterns.find_regions_ending_after_newline()),
        (MappingFlag.DOUBLED_COUNTER, patterns.find_doubled_counters()),
        (MappingFlag.NESTED_MACRO_BODY, patterns.find_miscounted_expansions()[0]),
        (MappingFlag.FINAL_MACRO_CASE, patterns.find_final_macro_cases()),
        (MappingFlag.MULTILINE_ARGUMENTS, patterns.find_multiline_arguments()),
    ):
        collector.set_flag(flag, collector.make_mapping_mask(mapping[rows]))
