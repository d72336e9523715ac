"""The closing lines of a report: which inputs were checked, and the number of findings."""

import os
from collections import Counter
from collections.abc import Iterator

from covlint.commands.report import Report
from covlint.model.enums import InputRole, Severity, Verdict
from covlint.model.plan import MERGED_OBJECT
from covlint.support.plurals import format_count
lazy from covlint.engine.finding import Finding

MAX_DIRECTORIES = 20


def _describe_checked_inputs(report: Report) -> str:
    overview = report.overview
    other_counts = Counter(
        checked.kind
        for checked in report.inputs
        if checked.kind not in ("binary", "profile") and checked.verdict is not Verdict.SKIPPED
    )
    input_counts = {
        "program": overview.programs,
        "library": overview.libraries,
        "object": overview.objects,
        "profile": overview.profiles,
        **other_counts,
    }
    kinds = [format_count(count, kind) for kind, count in input_counts.items() if count]
    functions = f" ({format_count(overview.functions, 'function')})" if overview.functions else ""
    return (", ".join(kinds) or ("the pattern" if report.patterns else "nothing")) + functions


def _describe_unchecked(report: Report) -> list[str]:
    overview, roles = report.overview, {checked.role for checked in report.inputs}
    if report.incomplete or roles == {None}:
        return []
    if not overview.profiles and InputRole.REPORTED in roles:
        return ["The inputs have no profile, so counts were not checked."]
    if overview.profiles and InputRole.REPORTED not in roles:
        return ["The inputs have no program, so only the merging of the profiles was checked."]
    return []


def _describe_required_tools(report: Report) -> list[str]:
    tools = {"llvm-cov": report.overview.llvm_cov, "llvm-profdata": report.overview.llvm_profdata}
    needed = [f"the {tool} of {releases}" for tool, releases in tools.items() if releases]
    can_convert = report.overview.profiles and any(
        checked.role is InputRole.REPORTED and os.path.basename(checked.path) != MERGED_OBJECT
        for checked in report.inputs
    )
    subject = "Unless `covlint merge` converts them, these" if can_convert else "These"
    return [f"{subject} inputs need {' and '.join(needed)}."] if needed else []


def summarize_profile_directories(report: Report) -> list[str]:
    """Return a sentence that lists the directories of the profiles, if there are several."""
    directories = report.overview.profile_directories
    listing = ", ".join(directories[:MAX_DIRECTORIES])
    if len(directories) > MAX_DIRECTORIES:
        listing += f" and {len(directories) - MAX_DIRECTORIES:,} more, listed by --format json"
    sentence = f"Profiles come from {len(directories):,} directories: {listing}."
    return [sentence] if directories else []


def _format_finding_counts(findings: list[Finding]) -> Iterator[str]:
    """Yield the number of `findings` of each severity, and of their causes if there are fewer."""
    for severity in Severity:
        matches = [finding for finding in findings if finding.severity is severity]
        total, cause_count = (
            sum(finding.size for finding in matches),
            len({finding.group_key for finding in matches}),
        )
        causes = f" ({format_count(cause_count, 'cause')})" if cause_count < total else ""
        if total:
            yield format_count(total, severity) + causes


def format_summary_lines(report: Report) -> list[str]:
    """Return the summary sentences, with the totals last.

    The caller must escape the paths in them.
    """
    checked = f"Checked {_describe_checked_inputs(report)}"
    if report.failures:
        checked += f"; could not check {format_count(len(report.failures), 'path')}"
    if report.incomplete and not report.allow_empty:
        checked += "; the inputs are incomplete"
    counts = list(_format_finding_counts(report.grouped_findings))
    hidden = [(report.suppressed, "suppressed"), (report.baselined, "in the baseline")]
    counts = (counts or ["no findings"]) + [
        f"{count:,} {reason}" for count, reason in hidden if count
    ]
    return [
        *summarize_profile_directories(report),
        *_describe_required_tools(report),
        *_describe_unchecked(report),
        f"{checked}: {', '.join(counts)}.",
    ]
