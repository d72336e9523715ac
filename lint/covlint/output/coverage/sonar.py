"""SonarQube's generic coverage XML."""

from typing import IO

from covlint.commands.coverage_report import CoverageReport
from covlint.output.coverage.rows import FileRows, LineBatch, iterate_file_rows
from covlint.output.coverage.wording import list_notices
from covlint.output.coverage.xml_text import XML_DECLARATION, escape_xml, format_comments
from covlint.output.style import OutputStyle
from covlint.support.files import try_read_bytes
from covlint.support.plurals import format_count

_BOOLEANS = ("false", "true")


def _count_rows_in_source(rows: FileRows) -> int:
    """Return how many of `rows.line_numbers` exist in the source: all, if it is unreadable."""
    source_path = rows.file.source_path
    contents = try_read_bytes(source_path) if source_path else None
    if contents is None:
        return len(rows.line_numbers)
    return int(rows.line_numbers.searchsorted(len(contents.splitlines()), "right"))


def _format_lines(lines: LineBatch) -> str:
    return "".join(
        f'<lineToCover lineNumber="{number}" covered="{_BOOLEANS[count > 0]}" '
        f'branchesToCover="{total}" coveredBranches="{covered}"/>\n'
        if total
        else f'<lineToCover lineNumber="{number}" covered="{_BOOLEANS[count > 0]}"/>\n'
        for number, count, covered, total in lines
    )


def _write_file(rows: FileRows, out: IO[str]) -> None:
    # One line beyond the end of its file makes SonarQube reject the whole report.
    row_count = _count_rows_in_source(rows)
    out.write(f'<file path="{escape_xml(rows.file.name)}">\n')
    out.writelines(map(_format_lines, rows.iterate_line_batches(row_count)))
    if omitted_count := len(rows.line_numbers) - row_count:
        notice = f"Omitted {format_count(omitted_count, 'line')} beyond the end of this file."
        out.write(format_comments([notice]))
    out.write("</file>\n")


def write_coverage(report: CoverageReport, out: IO[str], style: OutputStyle) -> None:
    out.write(f'{XML_DECLARATION}<coverage version="1">\n{format_comments(list_notices(report))}')
    for rows in iterate_file_rows(report.files):
        _write_file(rows, out)
    out.write("</coverage>\n")
