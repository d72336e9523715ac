"""The totals, notices and remaining findings. They are markup, so they need no JavaScript."""

import os
from collections.abc import Container
from urllib.parse import quote

from covlint.commands.coverage_report import CoverageReport, Metric
from covlint.coverage.totals import Totals
from covlint.engine.finding import Finding
from covlint.output import common
from covlint.output.coverage.wording import describe_omitted, format_percent, list_notices
from covlint.output.html.markup import Html, render_element, render_message
from covlint.support.escaping import escape_unprintable
from covlint.support.plurals import format_count
from covlint.version import __version__

MAX_EXPANDED_ITEMS = 3
MAX_SIMILAR_FINDINGS = 50


def render_summary(report: CoverageReport) -> Html:
    subtitle = f"{format_count(len(report.files), 'file')}, measured by covlint {__version__}"
    omitted = describe_omitted(report)
    return render_element(
        "header",
        render_element("h1", f"Coverage of {os.path.basename(report.root) or report.root}"),
        render_element("p.quiet", subtitle),
        render_element(
            "div.totals",
            (_render_totals(metric, getattr(report.totals, metric)) for metric in Metric),
        ),
        _render_notices(list_notices(report)),
        render_element("p.quiet", render_message(omitted)) if omitted else None,
        _render_findings(report),
    )


def _render_totals(metric: Metric, totals: Totals) -> Html:
    attributes = {"value": str(totals.covered), "max": str(totals.total), "aria-hidden": "true"}
    detail = f"{totals.covered:,} of {totals.total:,}" if totals.total else "none measured"
    return render_element(
        "div",
        render_element("span", metric.capitalize()),
        render_element("b", format_percent(totals)),
        render_element("progress", **attributes) if totals.total else None,
        render_element("span.quiet", detail),
    )


def _render_notices(notices: list[str]) -> Html | None:
    if not notices:
        return None
    return render_element(
        "details.notice",
        render_element("summary", format_count(len(notices), "notice")),
        render_element("ul", (render_element("li", render_message(text)) for text in notices)),
        open="open",
    )


def _render_findings(report: CoverageReport) -> Html | None:
    if not (groups := common.group_findings(report.findings)):
        return None
    names = {file.name for file in report.files}
    finding_count = sum(map(common.count_findings, groups))
    return render_element(
        "details.findings",
        render_element("summary", f"{format_count(finding_count, 'finding')} not repaired"),
        (_render_group(group, report.root, names) for group in groups),
        open="open" if len(groups) <= MAX_EXPANDED_ITEMS else "",
    )


def _render_group(group: list[Finding], root: str, names: Container[str]) -> Html:
    first, *others = group
    similar_items = [
        render_element(
            "li",
            _render_location(finding, root, names),
            " ",
            render_message(common.format_headline([finding], root)),
        )
        for finding in others[:MAX_SIMILAR_FINDINGS]
    ]
    if unlisted_count := common.count_findings(group) - 1 - len(similar_items):
        similar_items.append(
            render_element(
                "li", render_message(f"{unlisted_count:,} more: `--format json` lists them")
            )
        )
    advice = (
        (render_element("dt", label), render_element("dd", render_message(text)))
        for label, text in common.list_advice(first, root)
    )
    return render_element(
        "details.finding",
        render_element(
            "summary",
            render_element(f"b.{first.severity}", first.severity),
            " ",
            render_message(common.format_headline(group, root)),
        ),
        render_element(
            "dl",
            render_element("dt", "at"),
            render_element("dd", _render_location(first, root, names)),
            advice,
            render_element("dt", "rule"),
            render_element("dd", render_element("code", f"covlint explain {first.rule}")),
        ),
        render_element("ul", similar_items) if similar_items else None,
    )


def _render_location(finding: Finding, root: str, names: Container[str]) -> Html:
    """Return the position of `finding`, as a link if its source is among the reported `names`."""
    name = common.get_source_path(finding, root)
    label = common.format_position(finding, root) or common.strip_root(finding.label, root)
    if name is None or name not in names:
        return render_element("code", label)
    line_parameter = f"&line={finding.line}" if finding.line else ""
    link = f"#file={quote(escape_unprintable(name))}{line_parameter}"
    return render_element("a", render_element("code", label), href=link)
