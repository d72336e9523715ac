"""GitHub workflow commands. GitHub shows ten annotations of each level for a step."""

from collections.abc import Iterable, Mapping
from typing import IO

from covlint.commands.report import Report
from covlint.engine.finding import Finding
from covlint.output import common
from covlint.output.findings.summary import format_summary_lines
from covlint.output.style import OutputStyle
from covlint.support.escaping import escape_text

LEVELS = frozendict({"error": "error", "warning": "warning", "note": "notice"})


def _escape_data(*lines: str) -> str:
    return "%0A".join(escape_text(line).replace("%", "%25") for line in lines)


def _escape_property(value: object) -> str:
    return _escape_data(str(value)).replace(":", "%3A").replace(",", "%2C")


def format_annotation(level: str, properties: Mapping[str, object], *lines: str) -> str:
    """Return the command for an annotation whose message is `lines`. Empty values are omitted."""
    parameters = ",".join(
        f"{key}={_escape_property(value)}" for key, value in properties.items() if value
    )
    return f"::{level} {parameters}::{_escape_data(*lines)}\n"


def write_findings(findings: Iterable[Finding], out: IO[str], style: OutputStyle) -> None:
    for group in common.group_findings(findings):
        first = group[0]
        properties = {
            "title": f"covlint ({first.rule})",
            "file": common.get_source_path(first, style.root),
            "line": first.line,
            "col": first.column,
        }
        lines = common.format_headline(group, style.root), *common.format_details(group, style.root)
        out.write(format_annotation(LEVELS[first.severity], properties, *lines))


def write_report(report: Report, out: IO[str], style: OutputStyle) -> None:
    write_findings(report.grouped_findings, out, style)
    for problem in report.list_problems():
        out.write(format_annotation("error", {"title": "covlint"}, problem))
    out.write(escape_text(" ".join(format_summary_lines(report))) + "\n")
