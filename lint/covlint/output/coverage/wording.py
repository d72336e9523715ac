"""The numbers and sentences that the formats of a coverage report share."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from decimal import Decimal

import numpy as np

from covlint.analysis.lines import get_key_lines
from covlint.commands.coverage_report import CoverageReport, FileReport, UnmetThreshold
from covlint.commands.measurement.skipped_inputs import SkipReason
from covlint.coverage.source_selection import OmissionReason
from covlint.coverage.totals import Totals
from covlint.model.enums import Severity
from covlint.output import common
from covlint.output.merge import SKIP_TEMPLATES
from covlint.support.arrays import iterate_rows
from covlint.support.plurals import format_count, format_examples

# In each template, {} is a count with its noun, such as "2 sources".
_OMISSION_TEMPLATES = frozendict(
    {
        OmissionReason.THIRD_PARTY: "{} of dependencies and toolchains",
        OmissionReason.CARGO_DEFAULT: "{} of cargo's tests, examples, benchmarks and build output",
        OmissionReason.IGNORED: "{} that --ignore-filename-regex matches",
    }
)


def format_percent(totals: Totals) -> str:
    """Return the covered share of `totals`, never rounded to 0% or 100%; `-` if it has no item."""
    return common.format_share(totals.covered, totals.total) if totals.total else "-"


def format_missing_ranges(file: FileReport) -> str:
    """Return the uncovered lines of `file`, such as `4-9, 12`.

    As in coverage.py, a range continues across lines without code.
    """
    lines = file.line_rows
    lines = lines.take_rows(lines.is_coverable)
    line_numbers = get_key_lines(lines.key)
    # 1 at the first row of a range, and -1 after its last row.
    steps = np.diff((~lines.is_covered).astype(np.int8), prepend=0, append=0)
    ranges = iterate_rows(line_numbers[steps[:-1] == 1], line_numbers[steps[1:] == -1])
    return ", ".join(f"{first}-{last}" if last > first else str(first) for first, last in ranges)


def describe_omitted(report: CoverageReport) -> str | None:
    """Return one sentence on the omitted sources and excluded lines, or None if there are none."""
    counts = Counter(omitted.reason for omitted in report.omitted)
    parts = [
        template.format(format_count(counts[reason], "source"))
        for reason, template in _OMISSION_TEMPLATES.items()
        if counts[reason]
    ]
    if counts.keys() - {OmissionReason.IGNORED}:
        parts[-2 if counts[OmissionReason.IGNORED] else -1] += " (see --all-sources)"
    if report.excluded_line_count:
        parts.append(f"{format_count(report.excluded_line_count, 'line')} that markers exclude")
    return f"Omitted {'; '.join(parts)}." if parts else None


def list_notices(report: CoverageReport) -> list[str]:
    """Return the sentences on repairs, skipped inputs, notes, lost counts and thresholds."""
    notices = [*_describe_repairs(report), *_describe_skipped_inputs(report), *report.notes]
    if report.loses_counts:
        notices.append("Some counts are, or may be, lost or wrong.")
    notices += map(_describe_unmet_threshold, report.unmet_thresholds)
    return [common.strip_root(notice, report.root) for notice in notices]


def _describe_repairs(report: CoverageReport) -> Iterator[str]:
    """Yield why the report differs from that of llvm-cov."""
    repaired_rules = {
        finding.rule
        for finding in report.checked.report.grouped_findings
        if finding.merge_command and finding.severity is not Severity.NOTE
    } - {finding.rule for finding in report.findings}
    if repaired_rules:
        yield f"Repaired {', '.join(sorted(repaired_rules))}; `covlint check` has the details."
    if line_count := int(np.count_nonzero(report.coverage.lines.is_corrected)):
        yield f"Corrected {format_count(line_count, 'line')} that the compiler miscounts."


def _describe_skipped_inputs(report: CoverageReport) -> Iterator[str]:
    groups = defaultdict(list)
    for skipped in report.skipped_inputs:
        is_corrupt = skipped.reason in (SkipReason.TRUNCATED, SkipReason.UNREADABLE)
        example = f"{skipped.path} ({skipped.message})" if is_corrupt else skipped.path
        groups[skipped.reason, skipped.kind, skipped.partly].append(example)
    for (reason, kind, partly), examples in groups.items():
        summary = SKIP_TEMPLATES[reason].format(format_count(len(examples), kind))
        # Every cargo build has many such profiles, with generated names. JSON lists them.
        suffix = "" if reason is SkipReason.BUILD_TOOL else f": {format_examples(examples)}"
        yield f"Skipped {'part of ' if partly else ''}{summary}{suffix}."


def _describe_unmet_threshold(threshold: UnmetThreshold) -> str:
    """The percentage is rounded down, so that it is visibly below the required one."""
    covered, total, metric = threshold.totals.covered, threshold.totals.total, threshold.metric
    percent = Decimal(10_000 * covered // total).scaleb(-2)
    return (
        f"{covered:,} of {total:,} {metric} are covered ({percent}%), which is below "
        f"{metric.option_name} {threshold.required_percent:f}."
    )
