"""Cobertura XML: one package for each directory, and one class for each file.

Lines are not indented, and not repeated in methods, because GitLab reads at most 10 MiB.
"""

import posixpath
import time
from collections.abc import Iterable
from typing import IO

from covlint.commands.coverage_report import CoverageReport
from covlint.coverage.totals import Totals
from covlint.output.coverage.rows import FileRows, LineBatch, count_covered, iterate_file_rows
from covlint.output.coverage.wording import list_notices
from covlint.output.coverage.xml_text import XML_DECLARATION, escape_xml, format_comments
from covlint.output.style import OutputStyle
from covlint.version import __version__

MAX_HITS = 2**31 - 1  # Jenkins reads a larger count as 0


def _sum_totals(parts: Iterable[Totals]) -> Totals:
    covered = total = 0
    for part in parts:
        covered, total = covered + part.covered, total + part.total
    return Totals(covered=covered, total=total)


def _count_lines_and_branches(files: list[FileRows]) -> tuple[Totals, Totals]:
    return (
        _sum_totals(count_covered(rows.line_counts) for rows in files),
        _sum_totals(count_covered(rows.branches.execution_count) for rows in files),
    )


def _format_rate(totals: Totals) -> str:
    """Return the covered fraction of `totals`. As in Cobertura, that of no items is 1."""
    rate = totals.covered / totals.total if totals.total else 1
    return f"{rate:.10f}".rstrip("0").rstrip(".")


def _format_rates(lines: Totals, branches: Totals) -> str:
    return (
        f'line-rate="{_format_rate(lines)}" branch-rate="{_format_rate(branches)}" complexity="0"'
    )


def _format_lines(lines: LineBatch) -> str:
    return "".join(
        f'<line number="{number}" hits="{min(hits, MAX_HITS)}" branch="true" '
        f'condition-coverage="{100 * covered // total}% ({covered}/{total})"/>\n'
        if total
        else f'<line number="{number}" hits="{min(hits, MAX_HITS)}"/>\n'
        for number, hits, covered, total in lines
    )


def _write_class(rows: FileRows, out: IO[str]) -> None:
    name, rates = rows.file.name, _format_rates(*_count_lines_and_branches([rows]))
    out.write(
        f'<class name="{escape_xml(posixpath.basename(name))}" filename="{escape_xml(name)}" '
        f"{rates}>\n<methods/>\n<lines>\n"
    )
    out.writelines(map(_format_lines, rows.iterate_line_batches()))
    out.write("</lines>\n</class>\n")


def write_coverage(report: CoverageReport, out: IO[str], style: OutputStyle) -> None:
    files = list(iterate_file_rows(report.files))
    packages: dict[str, list[FileRows]] = {}
    for rows in files:
        packages.setdefault(posixpath.dirname(rows.file.name) or ".", []).append(rows)
    lines, branches = _count_lines_and_branches(files)
    # Codecov rejects an old timestamp. gcovr and diff-cover need an absolute source.
    out.write(
        f"{XML_DECLARATION}<coverage {_format_rates(lines, branches)} "
        f'lines-covered="{lines.covered}" lines-valid="{lines.total}" '
        f'branches-covered="{branches.covered}" branches-valid="{branches.total}" '
        f'version="covlint {__version__}" timestamp="{int(time.time())}">\n'
        f"{format_comments(list_notices(report))}"
        f"<sources>\n<source>{escape_xml(report.root)}</source>\n</sources>\n<packages>\n"
    )
    for directory, package_files in packages.items():
        rates = _format_rates(*_count_lines_and_branches(package_files))
        out.write(f'<package name="{escape_xml(directory)}" {rates}>\n<classes>\n')
        for rows in package_files:
            _write_class(rows, out)
        out.write("</classes>\n</package>\n")
    out.write("</packages>\n</coverage>\n")
