"""The result of `covlint report` and `covlint run`, which every coverage format reads.

    for file in report.files:
        lines = file.line_rows.take_rows(file.line_rows.is_coverable)
        print(file.name, file.totals.lines.covered, get_key_lines(lines.key), lines.actual_count)

Exclusions and corrections are already applied, so each total equals the sum of its rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from enum import StrEnum

from covlint.analysis.lines import get_key_lines
from covlint.commands.exit_status import ExitStatus
from covlint.commands.findings import CheckedBuild
from covlint.commands.measurement.skipped_inputs import SkippedInput
from covlint.coverage.branches import BranchTable
from covlint.coverage.data import CoverageData
from covlint.coverage.functions import FunctionTable
from covlint.coverage.lines import LineTable
from covlint.coverage.source_selection import OmittedFile
from covlint.coverage.totals import CoverageTotals, Totals
from covlint.engine.finding import Finding


class Metric(StrEnum):
    """A kind of coverable item. Its value is the name of its field in `CoverageTotals`."""

    LINES = "lines"
    FUNCTIONS = "functions"
    BRANCHES = "branches"

    @property
    def setting_name(self) -> str:
        """The field of `Settings` that has its threshold."""
        return "fail_under" if self is Metric.LINES else f"fail_under_{self}"

    @property
    def option_name(self) -> str:
        return "--" + self.setting_name.replace("_", "-")


@dataclass(frozen=True, kw_only=True, slots=True)
class UnmetThreshold:
    """A `--fail-under` option whose percentage the report does not reach."""

    metric: Metric
    required_percent: Decimal
    totals: Totals


@dataclass(frozen=True, kw_only=True, eq=False)
class FileReport:
    """The actual coverage of one source file."""

    # Relative to `CoverageReport.root`, or absolute if it is outside it; with forward slashes.
    name: str
    source_path: str | None  # the absolute path at which the source is now; None if it is missing
    totals: CoverageTotals
    file_index: int  # in `coverage`
    coverage: CoverageData = field(repr=False)

    @property
    def line_rows(self) -> LineTable:
        """The rows of its lines. Only those with `is_coverable` are in `totals`."""
        return self.coverage.get_file_lines(self.file_index)

    @property
    def function_rows(self) -> FunctionTable:
        """The rows of the functions that start in it, without excluded ones."""
        return self.coverage.get_file_functions(self.file_index)[0]

    @property
    def function_names(self) -> list[bytes | None]:
        """The mangled name of each of `function_rows`, or None if no input has it."""
        return self.coverage.get_file_functions(self.file_index)[1]

    @property
    def branch_rows(self) -> BranchTable:
        """The rows of its branch outcomes, without excluded ones."""
        return self.coverage.get_file_branches(self.file_index)

    @property
    def missing(self) -> list[int]:
        """The numbers of its uncovered lines, in ascending order."""
        lines = self.line_rows
        return list(get_key_lines(lines.key[lines.is_coverable & ~lines.is_covered]).tolist())

    @property
    def corrected(self) -> list[int]:
        """The numbers of the lines that llvm-cov gets wrong even after a merge, ascending.

        The compiler miscounts them, or another `#if` variant of their function hides them.
        """
        lines = self.line_rows
        is_listed = lines.is_corrected | (lines.is_hidden_by_variant & lines.is_coverable)
        return list(get_key_lines(lines.key[is_listed]).tolist())


@dataclass(frozen=True, kw_only=True, eq=False)
class CoverageReport:
    """The actual coverage of a build. `run` adds its own fields with `dataclasses.replace`."""

    root: str  # absolute: the repository root, or without one the working directory
    totals: CoverageTotals
    files: Sequence[FileReport]  # sorted by name; a file with only uncoverable lines has no item
    findings: Sequence[Finding] = ()  # the errors and warnings that covlint cannot repair
    omitted: Sequence[OmittedFile] = ()  # sorted by name
    excluded_line_count: int = 0  # the lines with a count that markers exclude
    skipped_inputs: Sequence[SkippedInput] = ()  # whose counts are not, or only partly, included
    notes: Sequence[str] = ()  # sentences that every format shows, such as a failed test command
    unmet_thresholds: Sequence[UnmetThreshold] = ()
    # Whether counts are, or may be, lost or wrong. `findings`, `skipped_inputs` or `notes` say why.
    loses_counts: bool = False
    command_status: int = 0  # the exit status of the test command of `run`
    jobs: int = field(default=0, repr=False)  # the most worker processes that an output may use
    coverage: CoverageData = field(repr=False)
    checked: CheckedBuild = field(repr=False)  # the inputs, and all findings before repair

    @property
    def files_read(self) -> list[str]:
        """The paths of the inputs and the sources, which no output may replace."""
        source_paths = filter(None, (file.source_path for file in self.files))
        return [*self.checked.report.files_read, *source_paths]

    def exit_status(self) -> int:
        """Return the exit status of `covlint report`, or that of a failed test command."""
        if self.command_status:
            return self.command_status
        if self.loses_counts or self.unmet_thresholds:
            return ExitStatus.FINDINGS
        return ExitStatus.SUCCESS
