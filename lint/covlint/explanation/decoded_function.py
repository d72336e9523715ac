"""One function's regions as Python objects, ordered for searches by position."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from covlint.coverage.file_regions import CountedFunction
from covlint.explanation.file_analysis import FileAnalysis
from covlint.explanation.wording import quote_function_name
from covlint.formats.mapping.block import RegionKind
from covlint.formats.mapping.regions import Region
from covlint.source.syntax import LineAndColumn
from covlint.support.arrays import iterate_rows
from covlint.toolchain.demangle import demangle_name

_BRANCH_KINDS = (RegionKind.BRANCH, RegionKind.CONDITION)


class CountedRegion(NamedTuple):
    region: Region  # its `file` is the file id: each macro expansion has its own
    file: int  # the file index
    execution_count: int  # of a branch, the number of true outcomes
    false_count: int

    @property
    def is_one_sided(self) -> bool:
        """Whether a branch was evaluated, and always had the same outcome."""
        return bool(self.execution_count) != bool(self.false_count)


def _get_start(counted: CountedRegion) -> LineAndColumn:
    return counted.region.start


def _get_file_and_end(counted: CountedRegion) -> tuple[int, LineAndColumn]:
    return counted.region.file, counted.region.end


class RegionSequence:
    """The code, gap and expansion `regions` of one file id, by start and then outermost first."""

    def __init__(self, regions: list[CountedRegion]) -> None:
        self.regions = sorted(
            regions,
            key=lambda counted: (
                counted.region.start,
                -counted.region.end_line,
                -counted.region.end_column,
            ),
        )
        self.last_line = max(counted.region.end_line for counted in regions)
        self._code = [counted for counted in self.regions if counted.region.kind != RegionKind.GAP]
        self._executed = [counted for counted in self._code if counted.execution_count]

    def select_code(self, start: LineAndColumn, end: LineAndColumn) -> list[CountedRegion]:
        """Return the regions other than gaps that start from `start` to just before `end`."""
        first, stop = (bisect_left(self._code, bound, key=_get_start) for bound in (start, end))
        return self._code[first:stop]

    def find_next_code(self, position: LineAndColumn) -> CountedRegion | None:
        """Return the first region other than a gap that starts at or after `position`, or None."""
        index = bisect_left(self._code, position, key=_get_start)
        return self._code[index] if index < len(self._code) else None

    def find_last_executed(self, position: LineAndColumn) -> CountedRegion | None:
        """Return the last executed region that starts before `position`, or None."""
        index = bisect_left(self._executed, position, key=_get_start)
        return self._executed[index - 1] if index else None

    def iterate_backwards(self, position: LineAndColumn) -> Iterator[CountedRegion]:
        """Yield the regions that start at or before `position`, last first."""
        for index in reversed(range(bisect_right(self.regions, position, key=_get_start))):
            yield self.regions[index]


class DecodedFunction:
    """An instantiation, with the data that the explanations of all of its lines share."""

    def __init__(
        self,
        analysis: FileAnalysis,
        function: CountedFunction,
        regions: list[Region],
        symbol: bytes | None,
    ) -> None:
        self._analysis, self.counted, counted = analysis, function, function.regions
        self.symbol = symbol
        rows = iterate_rows(counted.file, counted.execution_count, counted.false_execution_count)
        # In the order of the mapping.
        self.regions = [
            CountedRegion(region, *row) for region, row in zip(regions, rows, strict=True)
        ]

    @cached_property
    def name(self) -> str:
        """The demangled name; empty if no input has it."""
        return demangle_name(self.symbol) if self.symbol else ""

    @property
    def quoted_name(self) -> str:
        return quote_function_name(self.name) if self.name else "its function"

    @cached_property
    def skipped_lines(self) -> frozenset[int]:
        """The lines of the analyzed file that `#if` removes from this instantiation."""
        return frozenset(
            line
            for region, file, _, _ in self.regions
            if region.kind == RegionKind.SKIPPED and file == self._analysis.file
            for line in range(region.line, min(region.end_line, self._analysis.last_line) + 1)
        )

    def contains_line(self, line: int) -> bool:
        """Return whether `line` of the analyzed file is in the body, and not only in a macro."""
        body = self.regions[0]
        is_in_file = body.file == self._analysis.file
        return is_in_file and body.region.line <= line <= self.sequences[body.region.file].last_line

    @cached_property
    def sequences(self) -> dict[int, RegionSequence]:
        """By file id."""
        by_file_id = defaultdict(list)
        for counted in self.regions:
            if counted.region.kind in (RegionKind.CODE, RegionKind.EXPANSION, RegionKind.GAP):
                by_file_id[counted.region.file].append(counted)
        return {file_id: RegionSequence(regions) for file_id, regions in by_file_id.items()}

    @cached_property
    def _expansions(self) -> dict[int, CountedRegion]:
        """By file id, the region that expands it."""
        return {
            counted.region.details[0]: counted
            for counted in self.regions
            if counted.region.kind == RegionKind.EXPANSION
        }

    def iterate_uses(self, counted: CountedRegion) -> Iterator[CountedRegion]:
        """Yield `counted`, then the expansion that contains it, and so on outwards."""
        yield counted
        while counted.region.file in self._expansions:
            yield (counted := self._expansions[counted.region.file])

    def get_entry_counter(self, region: Region) -> int:
        """Return the counter of `region`; of an expansion, that of the first region in it."""
        while region.kind == RegionKind.EXPANSION and region.details[0] in self.sequences:
            region = self.sequences[region.details[0]].regions[0].region
        return region.counter

    @cached_property
    def _one_sided_branches(self) -> list[CountedRegion]:
        return [
            counted
            for counted in self.regions
            if counted.region.kind in _BRANCH_KINDS and counted.is_one_sided
        ]

    @cached_property
    def branches_by_untaken_counter(self) -> dict[int, list[CountedRegion]]:
        """The one-sided branches, by the counter of the outcome that they never had."""
        branches = defaultdict(list)
        for branch in self._one_sided_branches:
            region = branch.region
            branches[region.false_counter if branch.execution_count else region.counter].append(
                branch
            )
        return branches

    @cached_property
    def _branches_by_end(self) -> list[CountedRegion]:
        return sorted(self._one_sided_branches, key=_get_file_and_end)

    def find_preceding_branch(self, region: Region) -> CountedRegion | None:
        """Return the last one-sided branch that ends before `region` in its file id, or None."""
        branches = self._branches_by_end
        index = bisect_right(branches, (region.file, region.start), key=_get_file_and_end)
        return (
            branches[index - 1]
            if index and branches[index - 1].region.file == region.file
            else None
        )

    @cached_property
    def false_branches(self) -> dict[tuple[int, LineAndColumn], CountedRegion]:
        """The always false branches, by their file id and start, and those of their expansions."""
        return {
            (use.region.file, use.region.start): branch
            for branch in reversed(self._one_sided_branches)
            if branch.false_count
            for use in self.iterate_uses(branch)
        }
