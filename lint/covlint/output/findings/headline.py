"""The summary of an audit: the verdict, and the predicted beside the actual coverage."""

import os
from typing import NamedTuple

from covlint.commands.report import Report
from covlint.coverage.summary import Coverage, FileCoverage, LineTotals, Trust
from covlint.engine.finding import Finding, count_impacted_lines
from covlint.model.enums import Severity
from covlint.output import common
from covlint.support.plurals import format_count

_TRUST_ORDER, _SEVERITY_ORDER = list(Trust), list(Severity)


class CoverageMetric(NamedTuple):
    label: str
    lines: LineTotals | None
    fallback_text: str  # shown if `lines` is None

    @property
    def percent(self) -> str:
        return format_percent(self.lines) if self.lines else self.fallback_text

    @property
    def detail(self) -> str:
        return (
            f"{self.lines.ran:,} of {format_count(self.lines.total, 'line')}" if self.lines else ""
        )


class AuditSummary(NamedTuple):
    verdict: str
    severity: Severity | None  # None if the check found no problem
    metrics: list[CoverageMetric]  # empty if the inputs have no line counts
    remarks: list[str]


def format_percent(lines: LineTotals) -> str:
    """Return the covered share of `lines`. It is never rounded to 0% or to 100%."""
    return common.format_share(lines.ran, lines.total)


def build_audit_summary(report: Report) -> AuditSummary:
    coverage = report.coverage
    remarks = [
        *_describe_wrong_lines(coverage),
        *_describe_missing_code(coverage),
        *_describe_metric_limits(report),
    ]
    return AuditSummary(*_choose_verdict(report), _make_metrics(coverage), remarks)


def _choose_verdict(report: Report) -> tuple[str, Severity | None]:
    """Return the title of the audit and its severity."""
    coverage = report.coverage
    severities = {finding.severity for finding in report.grouped_findings}
    trusts = {file.trust for file in coverage.files if file.is_own}
    has_accepted_findings = report.suppressed or report.baselined
    if coverage.is_stopped:
        return "LLVM's tools will fail on these files", Severity.ERROR
    if report.list_problems():
        return "The check could not be completed", Severity.ERROR
    worst = min(severities, key=_SEVERITY_ORDER.index, default=Severity.NOTE)
    if worst is not Severity.NOTE and not any(checked.role for checked in report.inputs):
        return "These files have problems", worst  # gcov files, scripts, or the files of a commit
    if worst is Severity.ERROR:
        return "The coverage report will be wrong", Severity.ERROR
    if Trust.WRONG in trusts:
        return "The coverage report will have wrong lines", Severity.WARNING
    if worst is Severity.WARNING or trusts & {Trust.MISSING, Trust.DOUBTFUL}:
        return "The coverage report will be incomplete or unreliable", Severity.WARNING
    if report.is_empty:
        return "There was nothing to check", Severity.NOTE
    if has_accepted_findings or coverage.has_unmeasured_impact:
        return "Only suppressed or baselined problems were found", Severity.NOTE
    if coverage.shown is None:
        return "No problem was found in these files", Severity.NOTE
    return "No problem was found in these programs and profiles", None


def _make_metrics(coverage: Coverage) -> list[CoverageMetric]:
    if coverage.true is None:
        return []
    actual_label = "True"
    if coverage.is_stopped:
        actual_label = "True, in the readable inputs"
    elif any(file.trust is Trust.MISSING for file in coverage.files):
        actual_label = "True, without the missing code"
    return [
        CoverageMetric("llvm-cov will show", coverage.shown, "no report"),
        CoverageMetric(actual_label, coverage.true, "unknown"),
    ]


def _describe_wrong_lines(coverage: Coverage) -> list[str]:
    if coverage.shown is None or coverage.true is None:
        return []
    files, remarks = coverage.files, []
    false_uncovered, false_covered = (
        sum(file.lost for file in files),
        sum(file.false for file in files),
    )
    if impact := common.format_line_impact(false_uncovered, false_covered):
        wrong_files = [file for file in files if file.trust is Trust.WRONG]
        qualifier = (
            "" if any(file.is_own for file in wrong_files) else " of toolchains and dependencies"
        )
        remarks.append(f"In {format_count(len(wrong_files), 'file')}{qualifier}, {impact}.")
    if (dropped := coverage.true.total - coverage.shown.total) > 0:
        remarks.append(f"llvm-cov will omit {format_count(dropped, 'line')} from its total.")
    first_party_files = [
        file for file in files if file.is_own and file.shown.total + file.true.total
    ]
    predicted, actual = (
        LineTotals.sum_totals(file_coverage.shown for file_coverage in first_party_files),
        LineTotals.sum_totals(file_coverage.true for file_coverage in first_party_files),
    )
    if first_party_files and (predicted, actual) != (coverage.shown, coverage.true):
        remarks.append(
            f"Without the sources of toolchains and dependencies, llvm-cov will show "
            f"{format_percent(predicted)}, and {format_percent(actual)} is true."
        )
    return remarks


def _describe_missing_code(coverage: Coverage) -> list[str]:
    missing, remarks = [file for file in coverage.files if file.trust is Trust.MISSING], []
    if line_counts := [file.uninstrumented for file in missing if not file.unlinked]:
        size = f" ({format_count(sum(line_counts), 'line')} of text)" if all(line_counts) else ""
        files = format_count(len(line_counts), "file")
        remarks.append(f"The report omits {files} compiled without coverage{size}.")
    if lines := sum(file.unlinked for file in coverage.files):
        remarks.append(f"The report omits {format_count(lines, 'line')} that no program links.")
        if coverage.true:
            totals = LineTotals(coverage.true.total + lines, coverage.true.ran)
            remarks[-1] += f" With that code, the true coverage is {format_percent(totals)}."
    return remarks


def _describe_metric_limits(report: Report) -> list[str]:
    coverage, remarks = report.coverage, []
    if coverage.true is None:
        return [] if report.is_empty else [_explain_missing_metrics(report)]
    if unknown_count := sum(file.doubted for file in coverage.files):
        remarks.append(
            f"The compiler miscounts {format_count(unknown_count, 'line')}, in both figures."
        )
    if report.failures:
        remarks.append("Neither figure includes the inputs that could not be checked.")
    if coverage.has_unmeasured_impact:
        remarks.append("The impact of some problems is unknown, so both figures may be wrong.")
    remarks.append("A process that wrote no profile, as after a crash, is in neither figure.")
    return remarks


def _explain_missing_metrics(report: Report) -> str:
    overview = report.overview
    has_binary = overview.programs + overview.libraries + overview.objects
    if any(checked.kind.startswith("gcov") for checked in report.inputs) and not has_binary:
        return "covlint checks gcov files, but does not compute line coverage from them."
    if has_binary and overview.profiles:
        return "Line coverage cannot be computed from these files."
    return "Line coverage is not shown: it requires both a program and a profile."


def group_by_impact(findings: list[Finding]) -> list[list[Finding]]:
    """Return `findings` grouped by cause, sorted by severity and then by the number of wrong
    lines.
    """

    def get_sort_key(group: list[Finding]) -> tuple[int, int]:
        return _SEVERITY_ORDER.index(group[0].severity), -sum(count_impacted_lines(group) or ())

    return sorted(common.group_findings(findings), key=get_sort_key)


def sort_by_trust(files: list[FileCoverage]) -> list[FileCoverage]:
    """Return `files` with the least reliable first."""

    def get_sort_key(file: FileCoverage) -> tuple[int, bool, int, int]:
        return _TRUST_ORDER.index(file.trust), not file.is_own, -file.lost - file.false, -file.size

    return sorted(files, key=get_sort_key)


def format_file_name(file: FileCoverage, root: str) -> str:
    path = file.path.replace("\0", "\\x00")
    return common.make_root_relative(path, root) if os.path.isabs(path) else path


def describe_file_problems(file: FileCoverage) -> str:
    """Return a phrase that counts the wrong and missing lines of `file`; empty if there are
    none.
    """
    line_counts = {
        "falsely shown as not executed": file.lost,
        "falsely shown as executed": file.false,
        "in no program": file.unlinked,
        "not instrumented": file.uninstrumented,
        "miscounted by the compiler": file.doubted,
        "with an inexact count": file.miscounted,
    }
    return ", ".join(
        f"{format_count(count, 'line')} {description}"
        for description, count in line_counts.items()
        if count
    )
