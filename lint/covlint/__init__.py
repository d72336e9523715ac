"""A linter for LLVM coverage data. docs/python-api.md describes the public names."""

# These imports are lazy because `__main__` must configure NumPy before it is imported.
from covlint.version import __version__
lazy from covlint.api import check, diff, merge, report, run, why
lazy from covlint.commands.coverage_report import (
    CoverageReport,
    FileReport,
    Metric,
    UnmetThreshold,
)
lazy from covlint.commands.diff.results import CoverageDiff, Rename
lazy from covlint.commands.exit_status import ExitStatus
lazy from covlint.commands.measurement.skipped_inputs import SkippedInput, SkipReason
lazy from covlint.commands.merge.results import FileLines, MergeResult
lazy from covlint.commands.report import CheckedInput, Overview, Report
lazy from covlint.commands.why.results import (
    Answer,
    BlockCause,
    FunctionAnswer,
    InstantiationCount,
    Line,
    ProgramCount,
)
lazy from covlint.config.values import Suppression
lazy from covlint.coverage.comparison.changes import Cause, LineChange
lazy from covlint.coverage.source_selection import OmissionReason, OmittedFile
lazy from covlint.coverage.summary import Coverage, FileCoverage, LineTotals, Trust
lazy from covlint.coverage.totals import CoverageTotals, Totals
lazy from covlint.engine.finding import Finding, ImpactCounts
lazy from covlint.explanation.reasons import Explanation
lazy from covlint.model.enums import InputRole, Severity, Verdict
lazy from covlint.repair.changes import Action, Change
lazy from covlint.support.errors import CovlintError, Failure

__all__ = [
    "Action",
    "Answer",
    "BlockCause",
    "Cause",
    "Change",
    "CheckedInput",
    "Coverage",
    "CoverageDiff",
    "CoverageReport",
    "CoverageTotals",
    "CovlintError",
    "ExitStatus",
    "Explanation",
    "Failure",
    "FileCoverage",
    "FileLines",
    "FileReport",
    "Finding",
    "FunctionAnswer",
    "ImpactCounts",
    "InputRole",
    "InstantiationCount",
    "Line",
    "LineChange",
    "LineTotals",
    "MergeResult",
    "Metric",
    "OmissionReason",
    "OmittedFile",
    "Overview",
    "ProgramCount",
    "Rename",
    "Report",
    "Severity",
    "SkipReason",
    "SkippedInput",
    "Suppression",
    "Totals",
    "Trust",
    "UnmetThreshold",
    "Verdict",
    "__version__",
    "check",
    "diff",
    "merge",
    "report",
    "run",
    "why",
]
