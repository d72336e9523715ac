"""The source files of the audit, as a treemap and as a table."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from covlint.coverage.summary import Coverage, FileCoverage, Trust
from covlint.output import common
from covlint.output.findings import headline
from covlint.output.html.markup import (
    Html,
    render_content,
    render_element,
    render_truncation_notice,
)
from covlint.output.html.treemap import Box, partition_box
from covlint.support.plurals import format_count

TREEMAP_BOX = Box(0, 0, 5, 2)  # the aspect ratio on a wide screen
MAX_TILES, MAX_ROWS, MAX_TREEMAP_BYTES, MAX_TABLE_BYTES = 1200, 1500, 450_000, 450_000
TILE_MARKUP_BYTES = 130
TRUST_DESCRIPTIONS = frozendict(
    {
        Trust.WRONG: "lines are falsely shown as executed, or as not executed",
        Trust.MISSING: "omitted from the report",
        Trust.DOUBTFUL: "a problem with unknown impact",
        Trust.INEXACT: "correct coverage, but inexact counts",
        Trust.UNJUDGED: "no counts to check",
        Trust.RIGHT: "every line has the count that the profiles record",
    }
)


class Tile(NamedTuple):
    directory: str
    size: int
    trust: Trust
    content: Html
    tooltip: Html


def render_files_section(coverage: Coverage, root: str) -> Html | None:
    if not coverage.files:
        return None
    files = headline.sort_by_trust(coverage.files)
    treemap_files = [file for file in files if file.is_own] or files
    tiles, grouped_count = _make_tiles(treemap_files, root)
    notes = ["Each tile is a file, sized by its lines, grouped by directory."]
    if third_party_count := len(files) - len(treemap_files):
        notes.append(f"The table adds {format_count(third_party_count, 'third-party file')}.")
    if grouped_count:
        notes.append(f"Truncated to keep this page small: {grouped_count:,} files share tiles.")
    treemap = render_element(
        "div.picture", _render_treemap(tiles), role="img", title="The files, by trust"
    )
    return render_element(
        "section",
        render_element("h2", "Files"),
        treemap,
        _render_legend(treemap_files),
        render_element("p.quiet", " ".join(notes)),
        _render_table(files, coverage, root),
        id="files",
    )


def _make_tile(file: FileCoverage, root: str) -> Tile:
    path, problems = headline.format_file_name(file, root), headline.describe_file_problems(file)
    directory, name = posixpath.split(path.replace("\\", "/"))
    label = render_element("span", render_element("b", name), problems)
    tooltip = f"{path}: {file.trust}; {format_count(file.size, 'line')}" + (
        problems and f"; {problems}"
    )
    return Tile(directory, file.size or 1, file.trust, label, render_content(tooltip))


def _make_tiles(files: list[FileCoverage], root: str) -> tuple[list[Tile], int]:
    """Return a tile for each of the first `files`, and the number of files that share a tile."""
    tiles = [_make_tile(file, root) for file in files[:MAX_TILES]]
    max_bytes = MAX_TREEMAP_BYTES - TILE_MARKUP_BYTES * len(tiles)
    del tiles[
        len(common.take_within_budget(max_bytes, (tile.content + tile.tooltip for tile in tiles))) :
    ]
    remaining_files = files[len(tiles) :]
    for trust in Trust:
        if sizes := [file.size or 1 for file in remaining_files if file.trust is trust]:
            text = format_count(len(sizes), "more file")
            tiles.append(
                Tile(
                    "\0",
                    sum(sizes),
                    trust,
                    render_element("span", render_element("b", text)),
                    render_content(text),
                )
            )
    return tiles, len(remaining_files)


def _render_treemap(tiles: list[Tile]) -> Iterator[Html]:
    by_directory = defaultdict(list)
    for tile in sorted(tiles, key=lambda tile: -tile.size):
        by_directory[tile.directory].append(tile)
    directories = sorted(by_directory.values(), key=lambda group: -sum(tile.size for tile in group))
    boxes = partition_box(TREEMAP_BOX, [sum(tile.size for tile in group) for group in directories])
    for group, outer in zip(directories, boxes, strict=True):
        inner = partition_box(outer, [tile.size for tile in group])
        elements = (
            render_element(
                f"div.{tile.trust}",
                tile.content,
                style=_format_inset(box, outer),
                title=tile.tooltip,
            )
            for tile, box in zip(group, inner, strict=True)
        )
        yield render_element("div", elements, style=_format_inset(outer, TREEMAP_BOX))


def _format_inset(box: Box, parent: Box) -> str:
    """Return the CSS `inset` that positions `box` in `parent`."""
    top_margin, left_margin = (
        (box.top_edge - parent.top_edge) / parent.height,
        (box.left_edge - parent.left_edge) / parent.width,
    )
    right_margin, bottom_margin = (
        1 - left_margin - box.width / parent.width,
        1 - top_margin - box.height / parent.height,
    )
    return "inset:" + " ".join(
        f"{abs(side):.2%}" for side in (top_margin, right_margin, bottom_margin, left_margin)
    )


def _render_legend(files: list[FileCoverage]) -> Html:
    file_counts = Counter(file.trust for file in files)
    entries = (
        render_element(
            "li",
            _render_badge(trust),
            f" {format_count(file_counts[trust], 'file')}: {TRUST_DESCRIPTIONS[trust]}",
        )
        for trust in Trust
        if file_counts[trust]
    )
    return render_element("ul.legend", entries)


def _render_badge(trust: Trust) -> Html:
    return render_element(f"span.badge.{trust}", trust)


def _render_table(files: list[FileCoverage], coverage: Coverage, root: str) -> Html:
    def render_row(file: FileCoverage) -> Html:
        predicted = (
            headline.format_percent(file.shown) if coverage.shown and file.shown.total else None
        )
        actual = headline.format_percent(file.true) if coverage.true and file.true.total else None
        name = render_element("code", headline.format_file_name(file, root))
        return render_element(
            "tr",
            render_element(
                "td",
                name,
                render_element("small", problems)
                if (problems := headline.describe_file_problems(file))
                else None,
            ),
            render_element("td", _render_badge(file.trust)),
            (render_element("td", cell) for cell in (f"{file.size:,}", predicted, actual)),
        )

    rows = common.take_within_budget(MAX_TABLE_BYTES, map(render_row, files[:MAX_ROWS]))
    titles = render_element(
        "tr", (render_element("th", title) for title in ("File", "Trust", "Lines", "Shown", "True"))
    )
    return render_element(
        "details",
        render_element(
            "summary", f"{format_count(len(files), 'file')} as a table, the worst first"
        ),
        render_element("table", titles, rows),
        render_truncation_notice(len(files) - len(rows), "file"),
    )
