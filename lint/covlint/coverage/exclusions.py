"""The lines and branches that the markers in the sources exclude."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from covlint.analysis.lines import make_line_keys
from covlint.coverage.data import CoverageData
from covlint.coverage.lines import LineState
from covlint.formats.artifact_metadata import SourceMetadata
from covlint.source.markers import Markers, UnmatchedMarker, parse_markers
from covlint.support.arrays import Ints, expand_ranges, mark_members
from covlint.support.files import try_read_bytes


@dataclass(frozen=True, kw_only=True, eq=False)
class Exclusions:
    line_keys: Ints  # sorted; the lines that are excluded with their functions and branches
    branch_keys: Ints  # sorted; the lines of which only the branches are excluded
    unmatched: Sequence[tuple[int, UnmatchedMarker]] = ()  # each with its file index
    unread_files: Sequence[int] = ()  # the indexes of the missing or unreadable sources


def _restore_markers(source: SourceMetadata) -> Markers:
    return Markers(
        line_ranges=[range(line, line + 1) for line in source.excluded_lines],
        branch_ranges=[range(line, line + 1) for line in source.excluded_branch_lines],
        unmatched=[
            UnmatchedMarker(line=marker.line, name=marker.name)
            for marker in source.unmatched_markers
        ],
    )


def find_exclusions(
    source_paths: Mapping[int, str | None],
    stored_sources: Mapping[int, SourceMetadata] = frozendict(),
) -> Exclusions:
    """Read the markers of `source_paths`, which has the current path, or None, by file index.

    A file in `stored_sources` is not read: its counts belong to the text that the artifact saw.
    """
    line_ranges: list[tuple[int, range]] = []
    branch_ranges: list[tuple[int, range]] = []
    unmatched, unread_files = [], []
    for file, path in sorted(source_paths.items()):
        if file in stored_sources:
            markers = _restore_markers(stored_sources[file])
        elif path is not None and (text := try_read_bytes(path)) is not None:
            markers = parse_markers(text)
        else:
            unread_files.append(file)
            continue
        line_ranges += [(file, lines) for lines in markers.line_ranges]
        branch_ranges += [(file, lines) for lines in markers.branch_ranges]
        unmatched += [(file, marker) for marker in markers.unmatched]
    return Exclusions(
        line_keys=_expand_to_keys(line_ranges),
        branch_keys=_expand_to_keys(branch_ranges),
        unmatched=unmatched,
        unread_files=unread_files,
    )


def _expand_to_keys(ranges: list[tuple[int, range]]) -> Ints:
    """Return the key of each line in `ranges`, which pairs a file index with line numbers."""
    rows = [(file, lines.start, len(lines)) for file, lines in ranges]
    files, first_lines, sizes = np.array(rows, np.int64).reshape(-1, 3).T
    return expand_ranges(make_line_keys(files, first_lines), sizes)


def apply_exclusions(coverage: CoverageData, exclusions: Exclusions) -> CoverageData:
    """Return `coverage` with the lines, functions and branches of `exclusions` in no total."""
    state = coverage.lines.state.copy()
    state[mark_members(coverage.lines.key, exclusions.line_keys)] = LineState.EXCLUDED
    return replace(
        coverage,
        lines=replace(coverage.lines, state=state),
        excluded_keys=np.concatenate((coverage.excluded_keys, exclusions.line_keys)),
        excluded_branch_keys=np.concatenate(
            (coverage.excluded_branch_keys, exclusions.branch_keys)
        ),
    )
