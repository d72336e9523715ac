"""Exclusion markers: `LCOV_EXCL_LINE`, `_START` and `_STOP`, and their `_BR_` forms.

As in lcov, gcovr and grcov, a marker may be anywhere in the text of a line, and a range includes
the line of its `_START` but not that of its `_STOP`. As in gcovr, ranges nest, and a marker with
no partner excludes nothing.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

MARKER_INFIX = b"_EXCL_"
_MARKER = re.compile(rb"\b(?:LCOV|GCOVR|GRCOV)_EXCL_(?P<branch>BR_)?(?P<kind>LINE|START|STOP)\b")
_LINE_BREAK = re.compile(rb"\r\n?|\n")


@dataclass(frozen=True, kw_only=True, slots=True)
class UnmatchedMarker:
    """A `_START` with no `_STOP` after it, or a `_STOP` with no `_START` before it."""

    line: int
    name: str

    @property
    def partner_name(self) -> str:
        """The name of the marker that is missing."""
        prefix, _, kind = self.name.rpartition("_")
        return f"{prefix}_{'STOP' if kind == 'START' else 'START'}"


@dataclass(frozen=True, kw_only=True)
class Markers:
    """The markers of one source. The ranges hold line numbers; they are sorted and disjoint."""

    line_ranges: list[range] = field(default_factory=list)
    branch_ranges: list[range] = field(default_factory=list)  # only their branches are excluded
    unmatched: list[UnmatchedMarker] = field(default_factory=list)  # sorted by line


def parse_markers(text: bytes) -> Markers:
    """Return the markers in the source `text`."""
    if MARKER_INFIX not in text:
        return Markers()
    # Both are keyed by whether the marker is a `_BR_` form.
    ranges: dict[bool, list[range]] = {False: [], True: []}
    open_markers: dict[bool, list[UnmatchedMarker]] = {False: [], True: []}
    unmatched = []
    for line, match in _iterate_markers(text):
        is_branch, marker = (
            bool(match["branch"]),
            UnmatchedMarker(line=line, name=match[0].decode()),
        )
        if match["kind"] == b"LINE":
            ranges[is_branch].append(range(line, line + 1))
        elif match["kind"] == b"START":
            open_markers[is_branch].append(marker)
        elif open_markers[is_branch]:
            ranges[is_branch].append(range(open_markers[is_branch].pop().line, line))
        else:
            unmatched.append(marker)
    unmatched += open_markers[False] + open_markers[True]
    return Markers(
        line_ranges=_merge_ranges(ranges[False]),
        branch_ranges=_merge_ranges(ranges[True]),
        unmatched=sorted(unmatched, key=lambda marker: marker.line),
    )


def _iterate_markers(text: bytes) -> Iterator[tuple[int, re.Match[bytes]]]:
    """Yield the line number and the match of each marker in `text`."""
    line, offset = 1, 0
    for match in _MARKER.finditer(text):
        line += len(_LINE_BREAK.findall(text, offset, match.start()))
        offset = match.start()
        yield line, match


def _merge_ranges(ranges: list[range]) -> list[range]:
    """Return the union of `ranges`, as sorted and disjoint ranges."""
    merged: list[range] = []
    for lines in sorted(filter(None, ranges), key=lambda lines: lines.start):
        if merged and lines.start <= merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, lines.stop))
        else:
            merged.append(lines)
    return merged
