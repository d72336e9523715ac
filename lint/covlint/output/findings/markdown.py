"""Markdown output, for a job summary or a pull-request comment."""

import re
from collections.abc import Iterable, Iterator
from typing import IO

from covlint.commands.report import Report
from covlint.coverage.summary import FileCoverage, Trust
from covlint.engine.finding import Finding
from covlint.output import common
from covlint.output.findings import headline
from covlint.output.findings.summary import format_summary_lines
from covlint.output.style import OutputStyle
from covlint.support.escaping import escape_text
from covlint.support.plurals import format_count
from covlint.version import __version__

# GitHub drops a job summary of over 1 MiB.
MAX_BYTES, MAX_GROUPS, MAX_FILES, MAX_LINE_LENGTH = 800_000, 100, 10, 1000


def format_code_span(text: str) -> str:
    """Return `text` as a code span, in which links, mentions, emoji and HTML have no effect."""
    fence = "`" * max([1, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def escape_markdown(message: str) -> str:
    """Return `message` with all but plain words in code spans: GitHub links a word despite a
    backslash.
    """
    pieces = common.split_code_spans(escape_text(common.truncate_text(message, MAX_LINE_LENGTH)))
    text = "".join(
        format_code_span(piece) if is_code else piece for piece, is_code in pieces
    ).lstrip()
    return re.sub(r"^(\d+)(?=[.)])", r"\1\\", text)  # or it would start a numbered list


def format_bullets(lines: Iterable[str]) -> str:
    return "".join(f"- {escape_markdown(line)}\n" for line in lines)


def _render_header(report: Report, style: OutputStyle) -> Iterator[str]:
    verdict, _, metrics, remarks = headline.build_audit_summary(report)
    yield f"## covlint: {verdict}\n"
    if metrics:
        rows = (
            f"| {metric.label} | **{metric.percent}** | {metric.detail} |\n" for metric in metrics
        )
        yield "| Line coverage | | |\n|---|--:|---|\n" + "".join(rows)
    yield escape_markdown(" ".join(remarks)) + "\n" if remarks else ""
    yield " ".join(map(escape_markdown, format_summary_lines(report))) + "\n"
    command = escape_text(common.truncate_text(style.command, MAX_LINE_LENGTH))
    yield f"{format_code_span(command)}, version {__version__}\n"


def _render_failures(report: Report) -> Iterator[str]:
    if problems := report.list_problems():
        yield "### Could not check\n\n" + format_bullets(problems[:MAX_FILES])
    if len(problems) > MAX_FILES:
        yield f"And {len(problems) - MAX_FILES:,} more.\n"


def _render_files(report: Report, style: OutputStyle) -> Iterator[str]:
    unreliable = (Trust.WRONG, Trust.MISSING, Trust.DOUBTFUL)
    files = headline.sort_by_trust(
        [f for f in report.coverage.files if f.is_own and f.trust in unreliable]
    )

    def describe_file(file: FileCoverage) -> str:
        problems = headline.describe_file_problems(file) or file.trust
        return f"`{headline.format_file_name(file, style.root)}`: {problems}"

    lines = list(map(describe_file, files[:MAX_FILES]))
    if len(files) > MAX_FILES:
        lines.append(f"and {format_count(len(files) - MAX_FILES, 'more file')}")
    if lines:
        yield "### Lines that cannot be trusted\n\n" + format_bullets(lines)


def _render_group(group: list[Finding], style: OutputStyle) -> str:
    first = group[0]
    count_suffix = f" ({common.count_findings(group):,} findings)" if len(group) > 1 else ""
    position = common.format_position(first, style.root)
    lines = [*([f"at `{position}`"] if position else []), *common.format_details(group, style.root)]
    lines += [
        f"also: {common.format_headline([finding], style.root)}"
        for finding in group[1 : common.MAX_EXAMPLES]
    ]
    title = f"### {first.severity.capitalize()}: `{first.rule}`{count_suffix}"
    message = escape_markdown(common.format_headline([first], style.root))
    return f"{title}\n\n{message}\n\n{format_bullets(lines)}"


def render_findings(findings: list[Finding], style: OutputStyle, max_bytes: int) -> list[str]:
    """Return one block for each of the worst causes that fit in `max_bytes`, and count the rest."""
    groups = headline.group_by_impact(findings)
    blocks = common.take_within_budget(
        max_bytes, (_render_group(group, style) for group in groups[:MAX_GROUPS])
    )
    if omitted_count := sum(map(len, groups[len(blocks) :])):
        blocks.append(f"And {format_count(omitted_count, 'more finding')}.\n")
    return blocks


def write_report(report: Report, out: IO[str], style: OutputStyle) -> None:
    parts = [
        *_render_header(report, style),
        *_render_failures(report),
        *render_findings(report.grouped_findings, style, MAX_BYTES),
        *_render_files(report, style),
    ]
    out.write("\n".join(filter(None, parts)))
