"""`Report.coverage`: the predicted and the actual line totals of each file, and their status."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from covlint.coverage.builder import build_coverage
from covlint.coverage.lines import NO_ADJUSTMENTS, LineState, LineTable
from covlint.coverage.totals import count_by_file
from covlint.engine.runner import RuleResult
from covlint.model import Binary, Build, Profile
from covlint.model.enums import Severity, Verdict
from covlint.model.ownership import is_third_party
from covlint.rule import RuleProperty
from covlint.support.arrays import NO_INTS, Ints, Mask, sort_unique
from covlint.support.errors import LimitError


class Trust(StrEnum):
    """The reliability of llvm-cov's report for one file, from worst to best."""

    WRONG = "wrong"  # a line changes between covered and uncovered
    MISSING = "missing"  # the report omits the file, or some of its functions
    DOUBTFUL = "doubtful"  # it has a violation, and the inputs do not determine the actual counts
    INEXACT = "inexact"  # the covered lines are correct, but their counts are not
    UNJUDGED = "unjudged"  # there is no profile, or the tools will produce no report
    RIGHT = "right"


class LineTotals(NamedTuple):
    total: int = 0  # the lines that have a count
    ran: int = 0

    @staticmethod
    def sum_totals(parts: Iterable[LineTotals]) -> LineTotals:
        return LineTotals(*map(sum, zip(*parts, strict=True)))


class FileCoverage(NamedTuple):
    path: str  # as llvm-cov spells it
    trust: Trust
    is_own: bool  # first-party
    shown: LineTotals = LineTotals()  # predicted
    true: LineTotals = LineTotals()  # actual
    lost: int = 0  # executed lines that llvm-cov will not report as covered
    false: int = 0  # unexecuted lines that llvm-cov will report as covered
    miscounted: int = 0  # lines with another count or none, but the correct covered state
    doubted: int = 0  # lines that the compiler miscounts
    # These lines are in neither `shown` nor `true`.
    unlinked: int = 0  # instrumented, but in no program, so never executed
    uninstrumented: int = 0  # the length of a file that was compiled without the flags, if known

    @property
    def missing(self) -> int:
        return self.unlinked + self.uninstrumented

    @property
    def size(self) -> int:
        return max(self.shown.total, self.true.total) + self.missing


class Coverage(NamedTuple):
    files: list[FileCoverage]  # sorted by path
    shown: LineTotals | None  # None if there will be no report, or there is no profile
    true: LineTotals | None  # None without both a program and a profile
    paths: list[str]  # by the file index in the line keys of a `LineImpact`
    is_stopped: bool  # llvm-cov or llvm-profdata will reject an input, or crash on it
    has_unmeasured_impact: bool  # a violation has an unknown impact, so `true` may be wrong too


class ViolationEffects:
    """The effects of all violations on the report, including ignored and suppressed violations."""

    def __init__(self, build: Build) -> None:
        self.build = build
        self._is_stopped = False
        # The source paths of the violations whose lines are unknown; None if there is no path.
        self._unmeasured_paths: set[str | None] = set()
        self._unknown_line_keys: list[Ints] = [NO_INTS]
        self._doubtful_paths: set[str] = set()

    def record_result(self, result: RuleResult) -> None:
        violation, outcome = result.violation, result.outcome
        if outcome.verdict.stops_tool:
            self._is_stopped = self._is_stopped or self._prevents_report(result)
        if violation.unknown_lines is not None:
            self._unknown_line_keys.append(violation.unknown_lines)
        is_unmeasured = violation.impact is None and outcome.severity is not Severity.NOTE
        if is_unmeasured and outcome.verdict is Verdict.MISREPORTS and self._is_relevant(result):
            path = violation.position.file if violation.position else None
            if violation.unknown_lines is None:
                self._unmeasured_paths.add(path)
            if path is not None:
                self._doubtful_paths.add(path)

    def _is_relevant(self, result: RuleResult) -> bool:
        """Return False if `result` is in a third-party or ignored source, or an unused input."""
        path = result.violation.position.file if result.violation.position else None
        is_omitted = path and (is_third_party(path) or self.build.options.is_source_ignored(path))
        return not is_omitted and not self._is_in_unused_input(result)

    def _is_in_unused_input(self, result: RuleResult) -> bool:
        return result.input is not None and self.build.plan.is_unused_input(result.input)

    def _prevents_report(self, result: RuleResult) -> bool:
        """Return whether `result`, whose verdict stops a tool, prevents the whole report."""
        input_file, position = result.input, result.violation.position
        is_tool_input = input_file is None or isinstance(input_file, Binary | Profile)
        if not is_tool_input or self._is_in_unused_input(result):
            return False
        if isinstance(input_file, Binary) and not input_file.has_mapping and input_file.container:
            # If it has other inputs, llvm-cov skips this file, or the archive that contains it.
            if input_file.file.in_archive:
                self._unmeasured_paths.add(None)
            binaries = self.build.selection.record_set.binaries
            return all(binary.path == input_file.path for binary in binaries)
        if RuleProperty.AVOIDED_BY_IGNORING in result.rule.properties and position:
            return not self.build.options.is_source_ignored(position.file)
        return result.rule.properties is not RuleProperty.INCOMPLETE_INPUTS

    def compute_coverage(self) -> Coverage:
        """Return the summary of the build's `CoverageData` and of the recorded results."""
        build, lines = self.build, self._compute_lines()
        files = [] if lines is None else list(self._summarise_files(lines))
        is_counted = bool(build.counts.prediction) and any(
            file.size > file.missing for file in files
        )
        files += [
            FileCoverage(
                path=source.path,
                trust=Trust.MISSING,
                is_own=True,
                uninstrumented=source.line_count or 0,
            )
            for source in build.missing_code.uninstrumented
        ]
        predicted = LineTotals.sum_totals(file.shown for file in files)
        missing_paths = {file.path for file in files if file.trust is Trust.MISSING}
        return Coverage(
            files=sorted(files),
            shown=predicted if is_counted and not self._is_stopped else None,
            true=LineTotals.sum_totals(file.true for file in files) if is_counted else None,
            paths=build.record_table.paths,
            is_stopped=self._is_stopped,
            has_unmeasured_impact=bool(self._unmeasured_paths - missing_paths),
        )

    def _compute_lines(self) -> LineTable | None:
        """Return None if there is no binary, or the lines cannot be counted."""
        if not self.build.selection.record_set.binaries:
            return None
        adjustments = replace(NO_ADJUSTMENTS, unknown_keys=np.concatenate(self._unknown_line_keys))
        try:
            return build_coverage(
                self.build, adjustments=adjustments, corrects_miscounts=False
            ).lines
        except LimitError, MemoryError:  # a corrupt input can declare billions of lines or counters
            return None

    def _summarise_files(self, lines: LineTable) -> Iterator[FileCoverage]:
        """Yield the summary of each file that has lines."""
        build, paths = self.build, self.build.record_table.paths
        is_reported = build.record_table.mark_files_with_regions(build.selection.record_set.rows)

        def count_rows(is_selected: Mask, is_file_counted: Mask | bool = True) -> list[int]:
            counts = count_by_file(lines.key[is_selected], len(paths)) * is_file_counted
            return list(counts.tolist())

        has_profile = build.counts.prediction is not None
        has_counts = is_reported[:-1] & has_profile
        # If there will be no report, it will have no incorrect line.
        can_be_wrong = has_counts & (not self._is_stopped)
        # Without a profile, the predicted total only gives the size of the file.
        predicted_total = count_rows(
            lines.has_predicted_count if has_profile else lines.has_program_count
        )
        predicted_covered = count_rows(lines.predicted_count > 0)
        actual_total = count_rows(lines.has_program_count, has_counts)
        actual_covered = count_rows(lines.actual_count > 0, has_counts)
        false_uncovered = count_rows(lines.is_false_uncovered, can_be_wrong)
        false_covered = count_rows(lines.is_false_covered, can_be_wrong)
        miscounted = count_rows(lines.is_miscounted, can_be_wrong)
        unknown = count_rows(lines.state == LineState.UNKNOWN)
        unlinked = count_rows(lines.is_unlinked)
        doubtful_paths = self._doubtful_paths | self._find_ambiguous_paths()
        for file, path in enumerate(paths):
            summary = FileCoverage(
                path=path,
                trust=Trust.RIGHT,
                is_own=bool(build.sources.is_first_party[file]),
                shown=LineTotals(total=predicted_total[file], ran=predicted_covered[file]),
                true=LineTotals(total=actual_total[file], ran=actual_covered[file]),
                lost=false_uncovered[file],
                false=false_covered[file],
                miscounted=miscounted[file],
                doubted=unknown[file],
                unlinked=unlinked[file],
            )
            if summary.size:
                yield summary._replace(trust=self._classify_file(summary, path in doubtful_paths))

    def _find_ambiguous_paths(self) -> set[str]:
        """Return the files with a function whose counts may belong to another of its name."""
        build, record_table = self.build, self.build.record_table
        if not build.counts.prediction:
            return set()
        files = sort_unique(record_table.start_file[build.counts.actual.is_ambiguous])
        return {record_table.paths[file] for file in files.tolist() if file >= 0}

    def _classify_file(self, file: FileCoverage, is_doubtful: bool) -> Trust:
        if file.lost or file.false:
            return Trust.WRONG
        if file.unlinked:
            return Trust.MISSING
        if is_doubtful:
            return Trust.DOUBTFUL
        if self._is_stopped or not self.build.counts.prediction:
            return Trust.UNJUDGED
        return Trust.INEXACT if file.miscounted or file.doubted else Trust.RIGHT
