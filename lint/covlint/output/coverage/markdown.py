"""Coverage as Markdown, for a job summary. The GitHub action reads the percentage in its title."""

from collections.abc import Iterator
from fractions import Fraction
from typing import IO

from covlint.commands.coverage_report import CoverageReport, FileReport, Metric
from covlint.coverage.totals import CoverageTotals, Totals
from covlint.output import common
from covlint.output.coverage import wording
from covlint.output.findings.markdown import (
    MAX_LINE_LENGTH,
    escape_markdown,
    format_bullets,
    format_code_span,
    render_findings,
)
from covlint.output.style import OutputStyle
from covlint.support.escaping import escape_text
from covlint.support.plurals import format_count

# GitHub drops a job summary of over 1 MiB.
MAX_NOTICE_BYTES, MAX_FINDING_BYTES, MAX_TABLE_BYTES = 100_000, 300_000, 500_000
MAX_EXPANDED_FILES, MAX_MISSING_RANGES = 20, 10


def _list_metric_totals(totals: CoverageTotals) -> list[Totals]:
    return [getattr(totals, metric) for metric in Metric]


def _format_row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


def _render_totals(report: CoverageReport) -> str:
    rows = [
        _format_row(
            [
                metric.capitalize(),
                f"**{wording.format_percent(totals)}**",
                f"{totals.covered:,}",
                f"{totals.total:,}",
            ]
        )
        for metric, totals in zip(Metric, _list_metric_totals(report.totals), strict=True)
    ]
    return "| | Coverage | Covered | Total |\n|---|--:|--:|--:|\n" + "".join(rows)


def _render_notices(report: CoverageReport) -> Iterator[str]:
    notices = wording.list_notices(report)
    bullets = common.take_within_budget(
        MAX_NOTICE_BYTES, (format_bullets([notice]) for notice in notices)
    )
    yield "".join(bullets)
    if omitted_count := len(notices) - len(bullets):
        yield f"And {format_count(omitted_count, 'more notice')}.\n"


def _format_file_row(file: FileReport) -> str:
    name = format_code_span(escape_text(common.truncate_text(file.name, MAX_LINE_LENGTH)))
    metric_cells = [
        f"{wording.format_percent(totals)} ({totals.covered}/{totals.total})"
        if totals.total
        else "-"
        for totals in _list_metric_totals(file.totals)
    ]
    ranges = wording.format_missing_ranges(file).split(", ", MAX_MISSING_RANGES)
    if len(ranges) > MAX_MISSING_RANGES:
        ranges[-1] = "..."
    # A pipe ends a table cell even inside a code span.
    return _format_row([name.replace("|", r"\|"), *metric_cells, ", ".join(ranges)])


def _render_files(report: CoverageReport) -> Iterator[str]:
    """Yield the table of files, with the lowest line coverage first."""

    def get_sort_key(file: FileReport) -> tuple[Fraction, int]:
        lines = file.totals.lines
        return Fraction(lines.covered, lines.total) if lines.total else Fraction(1), -lines.total

    files = sorted(report.files, key=get_sort_key)
    rows = common.take_within_budget(MAX_TABLE_BYTES, map(_format_file_row, files))
    attribute = " open" if len(files) <= MAX_EXPANDED_FILES else ""
    yield f"<details{attribute}><summary>{format_count(len(files), 'file')}</summary>\n"
    header = "| File | Lines | Functions | Branches | Missing lines |\n|---|--:|--:|--:|---|\n"
    yield header + "".join(rows)
    if omitted_count := len(files) - len(rows):
        yield f"And {format_count(omitted_count, 'more file')}, with no lower line coverage.\n"
    yield "</details>\n"


def write_coverage(report: CoverageReport, out: IO[str], style: OutputStyle) -> None:
    qualifier = ", from incomplete or unreliable counts" if report.loses_counts else ""
    omitted = wording.describe_omitted(report)
    blocks = [
        f"## covlint coverage: {wording.format_percent(report.totals.lines)} of lines{qualifier}\n",
        _render_totals(report),
        *_render_notices(report),
        *_render_files(report),
        f"{escape_markdown(omitted)}\n" if omitted else "",
        *render_findings(list(report.findings), style, MAX_FINDING_BYTES),
    ]
    out.write("\n".join(filter(None, blocks)))
