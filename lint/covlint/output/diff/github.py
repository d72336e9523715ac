"""A coverage diff as GitHub workflow commands. GitHub shows ten annotations of each level."""

from typing import IO

from covlint.commands.diff.results import CoverageDiff
from covlint.coverage.comparison.changes import Cause
from covlint.output.diff import wording
from covlint.output.findings.github import format_annotation, write_findings
from covlint.output.style import OutputStyle
from covlint.support.escaping import escape_text


def write_diff(diff: CoverageDiff, out: IO[str], style: OutputStyle) -> None:
    summary = f"{wording.describe_verdict(diff)}; {wording.describe_changed_lines(diff)}"
    out.write(f"covlint diff: {summary}.\n")
    if diff.exit_status():
        out.write(format_annotation("error", {"title": "covlint diff"}, summary, *diff.notes))
    for section in wording.list_sections(diff):
        if section.needs_attention:
            _write_section(section, out)
    write_findings(diff.report.findings, out, style)
    out.writelines(f"covlint: {escape_text(notice)}\n" for notice in wording.list_notices(diff))


def _write_section(section: wording.Section, out: IO[str]) -> None:
    """Annotate each range of added lines, and the first range of any other group."""
    is_added = section.cause is Cause.ADDED
    level = "error" if section.cause.fails else "warning" if is_added else "notice"
    for group in section.groups:
        details = [text for text in (wording.describe_group(group), section.advice) if text]
        for first_line, last_line in group.ranges if is_added else group.ranges[:1]:
            properties = {
                "title": f"covlint ({section.cause})",
                "file": group.file,
                "line": first_line,
                "endLine": last_line,
            }
            ranges = "" if is_added else f": {group.file}:{group.format_ranges(10)}"
            out.write(format_annotation(level, properties, section.title + ranges, *details))
