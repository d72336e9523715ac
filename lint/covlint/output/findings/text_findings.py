"""Findings as text, with source excerpts."""

from collections.abc import Iterator
from typing import IO

from covlint.engine.finding import Finding
from covlint.model.enums import Severity
from covlint.output import common
from covlint.output.sources import decode_source_line, read_source_line
from covlint.output.style import OutputStyle
from covlint.output.terminal import apply_colour, wrap_text
from covlint.support.escaping import escape_inline_text

MAX_EXCERPT_LENGTH, LABEL_WIDTH = 160, 9
MAX_LISTED = frozendict({Severity.ERROR: 8, Severity.WARNING: 8, Severity.NOTE: 2})


def write_findings(findings: list[Finding], out: IO[str], style: OutputStyle) -> None:
    for group in common.group_findings(findings):
        out.write("\n".join(_render_group(group, style)) + "\n\n")


def _format_location(finding: Finding, style: OutputStyle) -> str:
    position = common.format_position(finding, style.root)
    if position and finding.file != finding.path:
        return f"{position}  ({common.format_artifact_location(finding)})"
    return position or common.format_artifact_location(finding)


def _render_excerpt(finding: Finding, style: OutputStyle) -> Iterator[str]:
    source_line = read_source_line(finding.file, finding.line, finding.path)
    if source_line is not None:
        gutter = f"  {finding.line} |"
        max_length = (style.width or MAX_EXCERPT_LENGTH) - len(gutter) - 1
        text = escape_inline_text(decode_source_line(source_line))[:max_length]
        yield f"{apply_colour(gutter, 'frame', style)} {text}".rstrip()
        caret_index = len(
            escape_inline_text(decode_source_line(source_line[: max((finding.column or 0) - 1, 0)]))
        )
        if finding.column and caret_index < max_length:
            yield (
                apply_colour("|".rjust(len(gutter)), "frame", style)
                + " " * (caret_index + 1)
                + apply_colour("^", finding.severity, style)
            )


def _format_similar(finding: Finding, first: Finding, style: OutputStyle, is_detailed: bool) -> str:
    """Return one line for `finding`, without what it shares with `first`.

    With `is_detailed`, the line includes the message of `finding` if that differs.
    """
    subject = common.format_short_subject(finding)
    is_same_file = finding.subject == finding.label == first.label
    if (is_detailed or is_same_file) and finding.predicate != first.predicate:
        position = common.format_position(finding, style.root)
        if position and position == common.format_position(first, style.root):
            position = f"in {finding.label}"
        return common.format_headline([finding], style.root) + (
            f" ({position})" if position else ""
        )
    if finding.subject.endswith(finding.label):
        return finding.subject
    if finding.subject == finding.file:
        return f"{common.format_position(finding, style.root)} in {finding.label}"
    if (finding.function, finding.file, finding.line) == (first.function, first.file, first.line):
        return f"{subject} in {finding.label}"
    position = common.format_position(finding, style.root)
    return f"{subject} at {position}" if position else f"{subject} in {finding.label}"


def _render_similar(group: list[Finding], style: OutputStyle) -> Iterator[str]:
    first, is_detailed = group[0], len(group) <= common.MAX_EXAMPLES
    listed = group[1 : MAX_LISTED[first.severity] + 1]
    for index, finding in enumerate(listed):
        label = " " * LABEL_WIDTH if index else "  also:".ljust(LABEL_WIDTH)
        text = common.strip_root(_format_similar(finding, first, style, is_detailed), style.root)
        yield wrap_text(label, text, style, hanging_indent=LABEL_WIDTH + 2)
    if omitted_count := common.count_findings(group) - 1 - len(listed):
        yield f"{' ' * LABEL_WIDTH}and {omitted_count:,} more; --format json lists them all"


def _render_group(group: list[Finding], style: OutputStyle) -> Iterator[str]:
    """Yield the lines for `group`: the message and impact, then the location, then the advice."""
    first = group[0]
    yield wrap_text(
        f"{first.severity}[{first.rule}]: ",
        common.format_headline(group, style.root),
        style,
        first.severity,
        hanging_indent=4,
    )
    if impact := common.format_impact(group):
        yield apply_colour(wrap_text("  ", impact, style), "strong", style)
    if effect := common.format_effect(first):
        yield wrap_text("  ", effect, style)
    if (location := _format_location(first, style)) not in (first.subject, "--pattern"):
        yield wrap_text("  --> ", common.strip_root(location, style.root), style, "frame")
    yield from _render_excerpt(first, style)
    yield from _render_similar(group, style)
    for label, text in common.list_advice(first, style.root):
        yield wrap_text(f"  {label}:".ljust(LABEL_WIDTH), text, style)
