"""The result of `covlint diff`, which every format reads."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from covlint.commands.coverage_report import CoverageReport
from covlint.commands.exit_status import ExitStatus
from covlint.coverage.comparison.changes import Cause, LineChange
from covlint.coverage.totals import CoverageTotals, Totals


class Rename(NamedTuple):
    base_file: str
    file: str


@dataclass(frozen=True, kw_only=True, eq=False)
class CoverageDiff:
    """How the coverage of the head differs from that of the base."""

    base_path: str  # the directory of the base, as it was passed
    base: CoverageTotals
    changes: Sequence[LineChange]  # sorted by file and line; a file's removed lines come last
    renames: Sequence[Rename] = ()
    # The programs that ran in the base, were not deleted, and ran in no input of the head.
    missing_programs: Sequence[str] = ()
    notes: Sequence[str] = ()  # sentences that every format shows, besides those of `report`
    is_undecided: bool = False  # the changes may be wrong or incomplete; `notes` says why
    required_percent: Decimal | None = None  # of `--fail-under-changed`
    report: CoverageReport = field(repr=False)  # of the head
    files_read: Sequence[str] = field(default=(), repr=False)  # no output may replace them

    @property
    def head(self) -> CoverageTotals:
        return self.report.totals

    @cached_property
    def changed(self) -> Totals:
        """The coverage of the added lines."""
        counts = [change.now for change in self.changes if change.cause is Cause.ADDED]
        return Totals(covered=len(counts) - counts.count(0), total=len(counts))

    @cached_property
    def lost_line_count(self) -> int:
        """The number of changes whose cause fails the comparison."""
        return sum(change.cause.fails for change in self.changes)

    @property
    def is_below_threshold(self) -> bool:
        changed = self.changed
        return 100 * changed.covered < Fraction(self.required_percent or 0) * changed.total

    @property
    def loses_counts(self) -> bool:
        """Whether the counts of either side, or their alignment, are or may be wrong."""
        return self.report.loses_counts or self.is_undecided

    def exit_status(self) -> ExitStatus:
        """Return the exit status of `covlint diff`."""
        if self.lost_line_count or self.is_below_threshold or self.loses_counts:
            return ExitStatus.FINDINGS
        return ExitStatus.SUCCESS
