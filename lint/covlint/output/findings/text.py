"""Text output of `covlint check`."""

from typing import IO

from covlint.commands.report import Report
from covlint.output.findings.summary import format_summary_lines
from covlint.output.style import OutputStyle
from covlint.output.terminal import wrap_text
lazy from covlint.output.findings.text_findings import write_findings


def write_report(report: Report, out: IO[str], style: OutputStyle) -> None:
    if report.grouped_findings:  # otherwise, avoid importing the model and the rules
        write_findings(report.grouped_findings, out, style)
    if style.is_file:
        out.writelines(
            wrap_text("error: ", problem, style) + "\n" for problem in report.list_problems()
        )
    out.writelines(wrap_text("", line, style) + "\n" for line in format_summary_lines(report))
