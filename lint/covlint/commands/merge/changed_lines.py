"""The lines whose covered state a merge changes."""

from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter

import numpy as np

from covlint.analysis.lines import get_key_files, get_key_lines
from covlint.commands import pipeline
from covlint.commands.merge.results import FileLines
from covlint.model import Build
from covlint.support.arrays import Ints, iterate_rows, make_mask


@dataclass(frozen=True, kw_only=True)
class ChangedLines:
    restored: list[FileLines]  # become covered
    cleared: list[FileLines]  # become uncovered


def find_changed_lines(build: Build) -> ChangedLines:
    """Return the lines whose state differs between LLVM's pipeline and the merged artifact."""
    prediction = build.counts.prediction
    if prediction is None:
        return ChangedLines(restored=[], cleared=[])
    # The rules have measured the impact already. Count only the lines of the files that it is in.
    impact = prediction.total_impact
    files = get_key_files(np.concatenate((impact.false_uncovered, impact.false_covered)))
    if not len(files):
        return ChangedLines(restored=[], cleared=[])
    is_selected = make_mask(files, len(build.sources.is_ignored))
    coverage = pipeline.compute_coverage(build, is_selected, corrects_miscounts=False)
    lines = coverage.lines.take_rows(~coverage.lines.is_hidden_by_variant)
    return ChangedLines(
        restored=_group_by_file(lines.key[lines.is_false_uncovered], coverage.paths),
        cleared=_group_by_file(lines.key[lines.is_false_covered], coverage.paths),
    )


def _group_by_file(sorted_keys: Ints, paths: list[str]) -> list[FileLines]:
    positions = iterate_rows(get_key_files(sorted_keys), get_key_lines(sorted_keys))
    return [
        FileLines(file=paths[file], lines=[line for _, line in group])
        for file, group in groupby(positions, itemgetter(0))
    ]
