"""The findings of the audit, sorted by impact, with source lines, cause and fix."""

from bisect import bisect_left
from collections.abc import Iterator

from covlint.analysis.lines import get_key_files, get_key_lines
from covlint.commands.report import Report
from covlint.engine.finding import Finding
from covlint.engine.registry import load_rules
from covlint.model.enums import Severity
from covlint.output import common
from covlint.output.findings import headline
from covlint.output.html.markup import (
    Html,
    render_element,
    render_message,
    render_truncation_notice,
)
from covlint.output.sources import decode_source_line, read_source_line

MAX_BYTES, MAX_GROUPS, MAX_LISTED, MAX_EXCERPTS = 700_000, 200, 50, 5
MAX_LIST_BYTES = 50_000  # of one group
EXCERPT_LINES, MAX_SOURCE_LINE_LENGTH = 8, 160
JSON_HINT = "`--format json` lists them all."


def render_findings_section(report: Report, root: str) -> Html | None:
    groups = headline.group_by_impact(report.findings)
    cards = common.take_within_budget(
        MAX_BYTES, (_render_card(group, report, root) for group in groups[:MAX_GROUPS])
    )
    notice = render_truncation_notice(sum(map(len, groups[len(cards) :])), "finding", JSON_HINT)
    return (
        render_element("section", render_element("h2", "Findings"), cards, notice, id="findings")
        if groups
        else None
    )


def _render_card(group: list[Finding], report: Report, root: str) -> Html:
    first, *others = sorted(group, key=lambda finding: -sum(finding.lines or ()))
    count_text = f"{len(group):,} times" if others else None
    effect = common.format_effect(first)
    rows = [*([("effect", effect)] if effect else []), *common.list_advice(first, root)]
    title = render_element(
        "summary",
        render_element(f"span.badge.{first.severity}", first.severity),
        render_element("code.rule", first.rule),
        render_element("span.quiet", count_text),
        render_element("strong.impact", common.format_impact(group)),
        render_element("h3", render_message(common.format_headline([first], root))),
    )
    return render_element(
        f"details.finding.{first.severity}",
        title,
        _render_location(first, report, root, with_lines=True),
        render_element(
            "dl",
            (
                (render_element("dt", label), render_element("dd", render_message(text)))
                for label, text in rows
            ),
        ),
        _render_similar(others, report, root),
        _render_explanation(first.rule),
        open="" if first.severity is Severity.NOTE else "open",
    )


def _render_explanation(rule: str) -> Html:
    paragraphs = load_rules()[rule].explanation.split("\n\n")
    text = (
        render_element("p", render_message(paragraph.replace("\n", " ")))
        for paragraph in paragraphs
    )
    return render_element("details", render_element("summary", "About this rule"), text)


def _render_similar(others: list[Finding], report: Report, root: str) -> Html | None:
    def render_item(index: int, finding: Finding) -> Html:
        location = _render_location(finding, report, root, with_lines=index < MAX_EXCERPTS)
        return render_element(
            "li", render_message(common.format_headline([finding], root)), location
        )

    items = common.take_within_budget(
        MAX_LIST_BYTES, (render_item(*numbered) for numbered in enumerate(others[:MAX_LISTED]))
    )
    notice = render_truncation_notice(len(others) - len(items), "finding", JSON_HINT)
    title = render_element("summary", f"{len(others):,} more with the same cause")
    return (
        render_element("details", title, render_element("ul.others", items), notice)
        if others
        else None
    )


def _render_location(finding: Finding, report: Report, root: str, with_lines: bool) -> Html | None:
    position, artifact = (
        common.format_position(finding, root),
        common.format_artifact_location(finding),
    )
    if position is None and artifact == finding.subject:
        return None
    position_text = (
        f"{position} in {artifact}" if position and finding.file != finding.path else position
    )
    location = common.strip_root(position_text or artifact, root)
    lines = list(_render_excerpt(finding, report)) if with_lines else []
    return render_element(
        "div",
        render_element("p.location", location),
        render_element("pre", lines) if lines else None,
    )


def _get_wrong_lines(finding: Finding, paths: list[str]) -> tuple[list[int], list[int]]:
    """Return the falsely uncovered and the falsely covered line numbers in the file of
    `finding`.
    """
    file, impact = bisect_left(paths, finding.file or ""), finding.impact
    if impact is None or paths[file : file + 1] != [finding.file]:
        return [], []
    false_uncovered, false_covered = (
        get_key_lines(keys[get_key_files(keys) == file])
        for keys in (impact.false_uncovered, impact.false_covered)
    )
    return false_uncovered.tolist(), false_covered.tolist()


def _render_excerpt(finding: Finding, report: Report) -> Iterator[Html]:
    """Yield the source lines around `finding`, or around its first wrong line if that is far
    below.
    """
    if not finding.line:
        return
    false_uncovered, false_covered = _get_wrong_lines(finding, report.coverage.paths)
    css_classes = dict.fromkeys(false_uncovered, "lost") | dict.fromkeys(false_covered, "false")
    start = finding.line
    wrong_lines = sorted(number for number in css_classes if number >= start)
    if wrong_lines and wrong_lines[0] >= start + EXCERPT_LINES:
        start = wrong_lines[0] - 2
    last = max([start + 2, *(number for number in wrong_lines if number < start + EXCERPT_LINES)])
    for number in range(max(start - 1, 1), last + 1):
        if (source_line := read_source_line(finding.file, number, finding.path)) is not None:
            css_class = css_classes.get(number, "here" if number == finding.line else "near")
            text = common.truncate_text(decode_source_line(source_line), MAX_SOURCE_LINE_LENGTH)
            yield render_element(f"span.{css_class}", render_element("i", str(number)), text)
