"""The output formats of `covlint check`."""

from enum import StrEnum
from typing import IO

from covlint.output.style import OutputStyle
lazy from covlint.commands.report import Report
lazy from covlint.output.findings import github, json, junit, markdown, sarif, text
lazy from covlint.output.html import page


class OutputFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    SARIF = "sarif"
    JUNIT = "junit"
    GITHUB = "github"
    MARKDOWN = "markdown"
    HTML = "html"


def write_report(
    report: Report, output_format: OutputFormat, out: IO[str], style: OutputStyle
) -> None:
    """Write `report` to `out`. Only the module of `output_format` is imported."""
    match output_format:
        case OutputFormat.TEXT:
            text.write_report(report, out, style)
        case OutputFormat.JSON:
            json.write_report(report, out, style)
        case OutputFormat.SARIF:
            sarif.write_report(report, out, style)
        case OutputFormat.JUNIT:
            junit.write_report(report, out, style)
        case OutputFormat.GITHUB:
            github.write_report(report, out, style)
        case OutputFormat.MARKDOWN:
            markdown.write_report(report, out, style)
        case OutputFormat.HTML:
            page.write_report(report, out, style)
