"""The lines of one reported file, with both counts and a reason."""

from functools import cached_property

import numpy as np

from covlint.analysis.lines import make_line_keys
from covlint.commands import pipeline
from covlint.commands.why.results import Line
from covlint.commands.why.violations import CauseScope, LineCause, find_affected_indexes
from covlint.coverage.corrections import CAUSE_BY_RULE
from covlint.coverage.data import CoverageData
from covlint.explanation.call_sites import CallIndex, NamedCalls
from covlint.explanation.file_analysis import FileAnalysis
from covlint.explanation.reasons import Explanation, Reason
from covlint.explanation.wording import strip_working_directory
from covlint.model import Build
from covlint.model.counts.build_counts import BuildCounts
from covlint.source.excerpts import read_lines
from covlint.support.arrays import Hashes, Ints, Mask, make_mask

_UNRELIABLE_SCOPES = (CauseScope.BOTH, CauseScope.UNKNOWN)


def _compute_coverage(build: Build, counts: BuildCounts, files: list[int]) -> CoverageData:
    """Return the coverage of the file indexes `files`."""
    is_selected = make_mask(np.array(files, np.int64), len(build.record_table.paths) + 1)
    return pipeline.compute_coverage(build, is_selected, counts=counts)


class BuildCallIndex:
    """The calls in the sources of `build`. A file is indexed once a queried name occurs in it."""

    def __init__(self, build: Build, counts: BuildCounts) -> None:
        self._build, self._counts = build, counts
        self._indexes: list[CallIndex] = []

    @cached_property
    def _unindexed_sources(self) -> dict[int, tuple[str, bytes]]:
        """The path and the contents of each file index."""
        return {
            file: (path, b"\n".join(read_lines(path)))
            for file, source in self._build.sources.files.items()
            if (path := source.resolved_path)
        }

    def find_calls(self, name: bytes) -> NamedCalls:
        sources = self._unindexed_sources
        if files := [file for file, (_, contents) in sources.items() if name in contents]:
            paths = {file: sources.pop(file)[0] for file in files}
            file_names = {file: strip_working_directory(path) for file, path in paths.items()}
            coverage = _compute_coverage(self._build, self._counts, files)
            self._indexes.append(CallIndex(coverage, paths, file_names))
        calls = (call for index in self._indexes for call in index.find_calls(name).calls)
        return NamedCalls(sorted(calls, key=lambda call: (call.file, call.line)))


class FileLineAnalysis(FileAnalysis):
    """A `FileAnalysis` that computes the coverage of its file, and compares both counts."""

    def __init__(self, build: Build, counts: BuildCounts, file: int, text: list[bytes]) -> None:
        coverage = _compute_coverage(build, counts, [file])
        super().__init__(build, coverage, coverage.evaluate_file_regions(file), text)
        self.counts, self.correction_rules = counts, coverage.get_correction_rules(file)

    def _look_up_counts(
        self, has_count: Mask, counts: Hashes, line_numbers: Ints
    ) -> list[int | None]:
        """Return, from two columns of the line table, the count of each line, or None."""
        rows = self.coverage.lines.find_rows(make_line_keys(self.file, line_numbers))
        return [int(counts[row]) if row >= 0 and has_count[row] else None for row in rows.tolist()]

    def _is_blank(self, line: int) -> bool:
        """Return whether the text shows that `line` is empty or a comment."""
        return self.has_current_text and not self.code.get_line_code(line).strip()

    def explain_lines(
        self, line_numbers: Ints, causes: list[LineCause]
    ) -> tuple[list[Line], list[Explanation]]:
        """Return the sorted `line_numbers` with their reasons, and the explanations that apply.

        Each line takes the first of `causes` that applies to it. A corrected line takes the rule
        of its correction.
        """
        table = self.coverage.lines
        predicted = self._look_up_counts(
            table.has_predicted_count, table.predicted_count, line_numbers
        )
        has_count = table.has_program_count & table.has_actual_count
        actual = self._look_up_counts(has_count, table.actual_count, line_numbers)
        lines = [
            Line(
                line=line,
                shown=predicted[index],
                true=actual[index],
                reason=self.classify_line(line, actual[index])
                if predicted[index] == actual[index]
                else Reason.UNEXPLAINED,
            )
            for index, line in enumerate(line_numbers.tolist())
        ]
        explanations: dict[int, Explanation] = {}  # by index into `lines`
        for cause in causes:
            for index in find_affected_indexes(cause, line_numbers).tolist():
                applies = (predicted[index], actual[index]) != (None, None)
                if cause.scope is CauseScope.UNKNOWN:
                    applies = applies or not self._is_blank(lines[index].line)
                elif cause.scope is CauseScope.POSSIBLE:
                    applies = predicted[index] != actual[index]
                if applies and index not in explanations:
                    explanations[index] = cause.explanation
                    lines[index] = lines[index]._replace(
                        true=None if cause.scope in _UNRELIABLE_SCOPES else actual[index],
                        reason=cause.explanation.reason,
                    )
        for index, line in enumerate(lines):
            if rule_name := self.correction_rules.get(line.line):
                if line.reason != rule_name:
                    cause_text = f"the line is miscounted: {CAUSE_BY_RULE[rule_name]}"
                    explanations[index] = Explanation(reason=rule_name, cause=cause_text)
                lines[index] = line._replace(true=actual[index], reason=rule_name)
        return lines, list(dict.fromkeys(explanations[index] for index in sorted(explanations)))
