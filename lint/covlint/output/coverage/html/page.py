"""Write the page: the summary as markup, and the files as JSON that `page.js` renders on demand."""

import base64
import hashlib
import json
from collections.abc import Iterator
from importlib.resources import files as package_files
from typing import IO

from covlint.commands.coverage_report import CoverageReport
from covlint.output.coverage.html.file_data import FileEncoder
from covlint.output.coverage.html.summary import render_summary
from covlint.output.coverage.html.tree import encode_tree
from covlint.output.coverage.wording import format_percent
from covlint.output.html.markup import Html, render_element
from covlint.output.style import OutputStyle
from covlint.support.background import map_in_forks
from covlint.support.escaping import escape_json

MIN_PARALLEL_LINES = 2000  # for fewer, forking takes longer than it saves


def write_coverage(report: CoverageReport, out: IO[str], style: OutputStyle) -> None:
    """Write `report` to `out`. The data of a file is freed once it is written."""
    css, script = _read_resource("page.css"), _read_resource("page.js")
    policy = (
        f"default-src 'none'; style-src {_hash_resource(css)}; "
        f"script-src {_hash_resource(script)}; base-uri 'none'; form-action 'none'; "
        "require-trusted-types-for 'script'"
    )
    title = f"covlint coverage: {format_percent(report.totals.lines)} of lines"
    out.write(
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f"{render_element('title', title)}"
        '<meta name="viewport" content="width=device-width,initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        f"<style>{css}</style></head><body>\n"
    )
    out.write(_read_resource("body.html").format(summary=render_summary(report)))
    out.write(_render_data("tree-data", encode_tree(report)))
    out.writelines(_render_files(report))
    out.write(f"<script>{script}</script></body></html>\n")


def _render_files(report: CoverageReport) -> Iterator[str]:
    """Return the data block of each file. Explaining its uncovered lines takes most of the time."""
    encoder = FileEncoder(report)

    def render_file(index: int) -> str:
        return _render_data(f"file-data-{index}", encoder.encode_file(report.files[index]))

    line_counts = [file.totals.lines.total for file in report.files]
    jobs = report.jobs if sum(line_counts) >= MIN_PARALLEL_LINES else 0
    return map_in_forks(render_file, line_counts, jobs)


def _read_resource(name: str) -> str:
    return (package_files(__package__) / name).read_text("utf-8")


def _hash_resource(text: str) -> str:
    """Return the Content-Security-Policy source that allows the inline element with `text`."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _render_data(element_id: str, value: object) -> str:
    """Return a JSON data block. It contains no `<`, so no text of `value` can end the element."""
    encoded = escape_json(json.dumps(value, separators=(",", ":"))).replace("<", r"\u003c")
    return render_element("script", Html(encoded), type="application/json", id=element_id) + "\n"
