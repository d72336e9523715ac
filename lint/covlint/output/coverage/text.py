"""A coverage report as text: a table of files, the remaining findings, and the totals."""

import textwrap
from collections.abc import Iterator
from typing import IO

from covlint.commands.coverage_report import CoverageReport
from covlint.coverage.totals import CoverageTotals
from covlint.output.coverage import wording
from covlint.output.findings.text_findings import write_findings
from covlint.output.style import OutputStyle
from covlint.output.table import SPACING
from covlint.output.terminal import apply_colour, wrap_text
from covlint.support.escaping import escape_text
from covlint.support.plurals import format_count

DEFAULT_WIDTH = 80
# If the table leaves less room than this, missing lines are listed below their row.
MIN_MISSING_WIDTH = 16
_HEADINGS = ("Lines", "Miss", "Cover", "Functions", "Branches")
_TOTAL_LABEL = "TOTAL"


def write_coverage(report: CoverageReport, out: IO[str], style: OutputStyle) -> None:
    out.writelines(f"{line}\n" for line in _render_table(report, style))
    out.write("\n")
    write_findings(list(report.findings), out, style)
    for sentence in filter(None, (wording.describe_omitted(report), *wording.list_notices(report))):
        out.write(wrap_text("", sentence, style, hanging_indent=2) + "\n")
    out.write(wrap_text("", _describe_totals(report), style, hanging_indent=2) + "\n")


def _format_cells(totals: CoverageTotals) -> tuple[str, ...]:
    """Return one cell for each of `_HEADINGS`."""
    lines = totals.lines
    percents = map(wording.format_percent, (lines, totals.functions, totals.branches))
    return (str(lines.total), str(lines.total - lines.covered), *percents)


def _render_table(report: CoverageReport, style: OutputStyle) -> Iterator[str]:
    """Yield the table's lines. A name that does not fit its column has a line of its own."""
    width = style.width or DEFAULT_WIDTH
    files = [file for file in report.files if file.totals != CoverageTotals()]
    names = ["Name", *(escape_text(file.name) for file in files), _TOTAL_LABEL]
    rows = [
        _HEADINGS,
        *(_format_cells(file.totals) for file in files),
        _format_cells(report.totals),
    ]
    columns = list(zip(*rows, strict=True))[: None if report.totals.branches.total else -1]
    column_widths = [len(SPACING) + max(map(len, column)) for column in columns]
    max_name_width = max(width - sum(column_widths), len(_TOTAL_LABEL))
    name_width = min(max(map(len, names)), max_name_width)
    table_width = name_width + sum(column_widths)
    missing_width = width - table_width - len(SPACING)
    has_missing_column = style.show_missing and missing_width >= MIN_MISSING_WIDTH

    def render_row(index: int, missing: str = "") -> Iterator[str]:
        name = names[index]
        if len(name) > name_width:
            yield name
            name = ""
        row = name.ljust(name_width) + "".join(
            map(str.rjust, rows[index], column_widths, strict=False)
        )
        if has_missing_column and missing:
            yield from _wrap_ranges(row + SPACING, missing, width)
        else:
            yield row
            yield from _wrap_ranges("  missing: ", missing, width)

    [heading] = render_row(0, "Missing" if has_missing_column else "")
    yield apply_colour(heading, "strong", style)
    yield "-" * len(heading)
    for index, file in enumerate(files, start=1):
        yield from render_row(
            index, wording.format_missing_ranges(file) if style.show_missing else ""
        )
    yield "-" * len(heading)
    yield from (apply_colour(line, "strong", style) for line in render_row(-1))


def _wrap_ranges(prefix: str, ranges: str, width: int) -> Iterator[str]:
    """Yield `prefix` and the comma-separated `ranges`, continued in lines of at most `width`."""
    lines = textwrap.wrap(
        ranges, width - len(prefix), break_long_words=False, break_on_hyphens=False
    )
    for index, line in enumerate(lines):
        yield (" " * len(prefix) if index else prefix) + line


def _describe_totals(report: CoverageReport) -> str:
    totals = report.totals
    nouns = {"line": totals.lines, "function": totals.functions, "branch": totals.branches}
    parts = [
        f"{counts.covered:,} of {format_count(counts.total, noun)}"
        for noun, counts in nouns.items()
        if counts.total
    ]
    return f"Covered {', '.join(parts)}."
