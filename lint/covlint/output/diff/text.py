"""A coverage diff as text: the totals, the changes by cause and file, and the verdict."""

from collections.abc import Iterator
from typing import IO

from covlint.commands.diff.results import CoverageDiff
from covlint.output.diff import wording
from covlint.output.findings.text_findings import write_findings
from covlint.output.style import OutputStyle
from covlint.output.terminal import apply_colour, wrap_text
from covlint.support.escaping import escape_text


def write_diff(diff: CoverageDiff, out: IO[str], style: OutputStyle) -> None:
    out.write(f"Compared with {escape_text(diff.base_path)}\n\n")
    out.writelines(f"{line}\n" for line in _render_totals(diff))
    out.write("\n")
    for section in wording.list_sections(diff):
        out.writelines(f"{line}\n" for line in _render_section(section, style))
        out.write("\n")
    write_findings(list(diff.report.findings), out, style)
    for sentence in wording.list_notices(diff):
        out.write(wrap_text("", sentence, style, hanging_indent=2) + "\n")
    for summary in (wording.describe_changed_lines(diff), wording.describe_verdict(diff)):
        out.write(wrap_text("", f"{summary.capitalize()}.", style, hanging_indent=2) + "\n")


def _render_totals(diff: CoverageDiff) -> Iterator[str]:
    rows = list(wording.iterate_total_rows(diff))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        name, base, head, difference = map(str.ljust, row, widths, strict=True)
        yield f"{name}  {base}  ->  {head}  {difference}".rstrip()


def _render_section(section: wording.Section, style: OutputStyle) -> Iterator[str]:
    colour = "error" if section.cause.fails else "strong"
    yield apply_colour(f"{section.heading} [{section.cause}]", colour, style)
    for group in section.groups:
        yield wrap_text("  ", f"{group.file}:{group.format_ranges()}", style, hanging_indent=6)
        if description := wording.describe_group(group):
            yield wrap_text("    ", description, style)
    if section.advice:
        yield wrap_text("  ", section.advice, style)
