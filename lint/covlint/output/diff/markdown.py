"""A coverage diff as Markdown, for a pull-request comment. A workflow finds it by its title."""

from collections.abc import Iterator
from itertools import groupby
from typing import IO

from covlint.commands.diff.results import CoverageDiff
from covlint.output import common
from covlint.output.diff import wording
from covlint.output.diff.groups import ChangeGroup
from covlint.output.findings.markdown import (
    escape_markdown,
    format_bullets,
    format_code_span,
    render_findings,
)
from covlint.output.style import OutputStyle
from covlint.support.escaping import escape_text
from covlint.support.plurals import format_count

# GitHub rejects a comment of over 65,536 characters. These budgets leave room for the headings.
MAX_CHANGE_BYTES, MAX_NOTICE_BYTES, MAX_FINDING_BYTES = 44_000, 7_000, 7_000
MIN_SECTION_BYTES = 2_000
MAX_EXPANDED_ITEMS, MAX_GROUPS_PER_FILE, MAX_RANGES, MAX_NAME_LENGTH = 10, 5, 10, 200


def write_diff(diff: CoverageDiff, out: IO[str], style: OutputStyle) -> None:
    changed = wording.describe_changed_lines(diff).capitalize()
    requirement = f"; {diff.required_percent:f}% is required" if diff.required_percent else ""
    rows = (f"| {' | '.join(row)} |\n" for row in wording.iterate_total_rows(diff))
    blocks = [
        f"## covlint diff: {wording.describe_verdict(diff)}\n",
        f"**{changed}**{requirement if diff.changed.total else ''}.\n",
        "| | Base | Head | Change |\n|---|--:|--:|--:|\n" + "".join(rows),
        *_render_sections(wording.list_sections(diff)),
        *_render_notes(diff, style),
    ]
    out.write("\n".join(filter(None, blocks)))


def _format_name(name: str) -> str:
    return format_code_span(common.truncate_text(escape_text(name), MAX_NAME_LENGTH))


def _format_group(group: ChangeGroup) -> str:
    description = wording.describe_group(group, _format_name, escape_markdown)
    lines = f"{'lines' if group.line_count > 1 else 'line'} {group.format_ranges(MAX_RANGES)}"
    return f"{lines}: {description}" if description else lines


def _format_file(file: str, groups: list[ChangeGroup]) -> str:
    """Return the list item of `file`, with a nested list if it has several `groups`."""
    if len(groups) == 1:
        return f"- {_format_name(file)} {_format_group(groups[0])}\n"
    items = list(map(_format_group, groups[:MAX_GROUPS_PER_FILE]))
    if omitted_count := sum(group.line_count for group in groups[MAX_GROUPS_PER_FILE:]):
        items.append(f"and {format_count(omitted_count, 'more line')}")
    return f"- {_format_name(file)}\n" + "".join(f"  - {item}\n" for item in items)


def _render_sections(sections: list[wording.Section]) -> Iterator[str]:
    """Yield the sections. Each lists the files with the most lines first, as far as they fit."""
    available_bytes = MAX_CHANGE_BYTES
    for index, section in enumerate(sections):
        files = [(file, list(groups)) for file, groups in groupby(section.groups, lambda g: g.file)]
        files.sort(key=lambda item: -sum(group.line_count for group in item[1]))
        reserved_bytes = MIN_SECTION_BYTES * (len(sections) - index - 1)
        items = common.take_within_budget(
            available_bytes - reserved_bytes, (_format_file(*item) for item in files)
        )
        available_bytes -= sum(len(item.encode()) for item in items)
        if omitted_count := len(files) - len(items):
            items.append(f"- and {format_count(omitted_count, 'more file')}\n")
        if not section.needs_attention:
            yield _collapse_block(section.heading, "".join(items))
            continue
        yield f"### {section.heading}\n"
        yield "".join(items[:MAX_EXPANDED_ITEMS])
        if remaining_items := items[MAX_EXPANDED_ITEMS:]:
            summary = format_count(len(files) - MAX_EXPANDED_ITEMS, "more file")
            yield _collapse_block(summary, "".join(remaining_items))
        yield f"{escape_markdown(section.advice)}\n" if section.advice else ""


def _collapse_block(summary: str, body: str, is_open: bool = False) -> str:
    return f"<details{' open' * is_open}><summary>{summary}</summary>\n\n{body}\n</details>\n"


def _render_notes(diff: CoverageDiff, style: OutputStyle) -> Iterator[str]:
    """Yield the notices and findings, expanded if no change explains the failure."""
    notices, findings = wording.list_notices(diff), list(diff.report.findings)
    is_open = diff.is_undecided or (diff.loses_counts and not diff.lost_line_count)
    bullets = common.take_within_budget(
        MAX_NOTICE_BYTES, (format_bullets([notice]) for notice in notices)
    )
    if omitted_count := len(notices) - len(bullets):
        bullets.append(f"- and {format_count(omitted_count, 'more note')}\n")
    if notices:
        yield _collapse_block(format_count(len(notices), "note"), "".join(bullets), is_open)
    if findings:
        summary = f"{format_count(len(findings), 'finding')} in the head"
        body = "\n".join(render_findings(findings, style, MAX_FINDING_BYTES))
        yield _collapse_block(summary, body, is_open)
