"""The audit page. Each section has a size limit, and together they stay under 2 MB."""

from importlib.resources import files as package_files
from typing import IO

from covlint.commands.report import Report
from covlint.output import common
from covlint.output.findings.headline import AuditSummary, CoverageMetric, build_audit_summary
from covlint.output.findings.summary import format_summary_lines
from covlint.output.html import files, findings, inputs
from covlint.output.html.markup import (
    Html,
    render_element,
    render_message,
    render_truncation_notice,
)
from covlint.output.style import OutputStyle
from covlint.version import __version__

MAX_FAILURE_BYTES = 50_000
META = Html(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">'
    """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; """
    """style-src 'unsafe-inline'">"""
)
DEFINITIONS = (
    "Lines are counted as in `llvm-cov export -format=lcov`, after all profiles are merged. "
    "The true count of a line is the sum over the programs, each with its own profiles."
)


def write_report(report: Report, out: IO[str], style: OutputStyle) -> None:
    summary = build_audit_summary(report)
    css = Html((package_files(__package__) / "page.css").read_text("utf-8"))
    body = render_element(
        "body",
        _render_header(summary, report, style),
        render_element(
            "main",
            _render_problems(report),
            findings.render_findings_section(report, style.root),
            files.render_files_section(report.coverage, style.root),
            inputs.render_inputs_section(report),
        ),
        render_element("footer.quiet", render_message(DEFINITIONS)) if summary.metrics else None,
    )
    title = render_element("title", f"covlint: {summary.verdict}")
    page = render_element(
        "html", render_element("head", META, title, render_element("style", css)), body, lang="en"
    )
    out.write(f"<!doctype html>\n{page}\n")


def _render_header(summary: AuditSummary, report: Report, style: OutputStyle) -> Html:
    *caveats, checked = format_summary_lines(report)
    return render_element(
        f"header.{summary.severity or 'sound'}",
        render_element("p.brand", f"Coverage audit by covlint {__version__}"),
        render_element("h1", summary.verdict),
        render_element("div.figures", map(_render_metric, summary.metrics))
        if summary.metrics
        else None,
        (render_element("p.remark", remark) for remark in summary.remarks),
        render_element("p.quiet", " ".join([checked, *caveats])),
        render_element("p.command", render_element("code", style.command)),
    )


def _render_metric(metric: CoverageMetric) -> Html:
    bar = render_element("div", style=f"width:{metric.percent}") if metric.lines else None
    return render_element(
        "div",
        render_element("span", metric.label),
        render_element("b", metric.percent),
        render_element("div.bar", bar),
        render_element("span.quiet", metric.detail),
    )


def _render_problems(report: Report) -> Html | None:
    problems = report.list_problems()
    items = common.take_within_budget(
        MAX_FAILURE_BYTES, (render_element("li", render_message(problem)) for problem in problems)
    )
    notice = render_truncation_notice(len(problems) - len(items), "path")
    return (
        render_element(
            "section", render_element("h2", "Could not check"), render_element("ul", items), notice
        )
        if items
        else None
    )
