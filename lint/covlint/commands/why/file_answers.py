"""Answer a query about one file, or some of its lines."""

import re
from functools import cached_property

import numpy as np

from covlint.commands.why.file_lines import BuildCallIndex, FileLineAnalysis
from covlint.commands.why.lookup import QueriedFile
from covlint.commands.why.results import Answer, Line, ProgramCount
from covlint.commands.why.unlinked import mark_unlinked_lines
from covlint.commands.why.unmapped_files import explain_unmapped_file
from covlint.commands.why.unwritten_counts import describe_unwritten_counts
from covlint.commands.why.violations import FileCauses, find_line_causes
from covlint.explanation import wording
from covlint.explanation.reasons import Explanation, Reason
from covlint.explanation.uncovered_lines import LineExplainer
from covlint.model import Build
from covlint.model.enums import InputRole
from covlint.source.excerpts import has_source_suffix, read_lines
from covlint.support.arrays import Ints, Mask, make_mask

_DIRECTIVE = re.compile(rb"\s*#(?!\s*define\b)")


class FileExplainer:
    """Answers queries about the file `queried`, and analyzes it at most once."""

    def __init__(self, build: Build, queried: QueriedFile, merge_command: str) -> None:
        self._build, self._queried, self._merge_command = build, queried, merge_command
        self._is_only_unlinked = False
        self._absence = self._explain_absence()
        # An unlinked function has the actual count 0, although llvm-cov does not list its file.
        self.has_counts = self._absence is None or self._is_only_unlinked

    @cached_property
    def _file_mask(self) -> Mask:
        return make_mask(np.array([self._queried.file]), len(self._build.record_table.paths) + 1)

    @cached_property
    def analysis(self) -> FileLineAnalysis:
        """Requires `has_counts`."""
        build, queried = self._build, self._queried
        assert queried.file is not None
        counts = build.make_counts(self._file_mask)
        return FileLineAnalysis(build, counts, queried.file, read_lines(queried.resolved_path))

    @cached_property
    def lines(self) -> LineExplainer:
        """Requires `has_counts`."""
        calls = BuildCallIndex(self._build, self.analysis.counts)
        return LineExplainer(self.analysis, calls.find_calls)

    @cached_property
    def _causes(self) -> FileCauses:
        analysis = self.analysis
        return find_line_causes(self._build, analysis.counts, analysis.file, self._merge_command)

    def _explain_absence(self) -> Explanation | None:
        """Return why the file is not in llvm-cov's report, or None if it is."""
        build, queried = self._build, self._queried
        if build.options.is_source_ignored(queried.path):
            return wording.STATIC_EXPLANATIONS[Reason.IGNORED]
        if queried.uninstrumented:
            return wording.explain_not_instrumented(queried.uninstrumented)
        if queried.file is None:
            return explain_unmapped_file(build, queried.path)
        record_count = len(build.record_table)
        rows = build.record_table.select_rows_in_files(np.arange(record_count), self._file_mask)
        is_in_file = make_mask(rows, record_count)
        if is_in_file[build.selection.record_set.rows].any():
            return None
        binaries = [
            binary for binary in build.binaries if is_in_file[binary.contents.selected_rows].any()
        ]
        roles = build.plan.roles
        if tools := [binary for binary in binaries if roles.get(binary) is InputRole.BUILD_TOOL]:
            return wording.explain_build_tool(max(tools, key=lambda tool: tool.is_linked))
        self._is_only_unlinked = bool(is_in_file[build.missing_code.unlinked.rows].any())
        merge_command = self._merge_command if self._is_only_unlinked else None
        return wording.explain_not_linked(binaries, merge_command)

    def _make_answer(self, lines: list[Line], explanations: list[Explanation]) -> Answer:
        return Answer(
            file=self._queried.path,
            reason=self._absence.reason if self._absence else Reason.REPORTED,
            lines=lines,
            explanations=explanations,
            ran_in=[],
            notes=[],
            found=self._queried.resolved_path,
            is_one_line=False,
            failures=[],
        )

    def _explain_counts(self, line_numbers: Ints) -> Answer:
        """Return the counts of the sorted `line_numbers`, and why any of them is unreliable."""
        if self._absence and not self.has_counts:
            lines = [
                Line(line=line, shown=None, true=None, reason=self._absence.reason)
                for line in line_numbers.tolist()
            ]
            return self._make_answer(lines, [self._absence])
        analysis, notes = self.analysis, list(self._causes.notes)
        if (path := self._queried.resolved_path) and not has_source_suffix(path):
            notes.append("the text is not shown, since the file has no suffix of a source language")
        lines, explanations = analysis.explain_lines(line_numbers, self._causes.causes)
        lines, unlinked = mark_unlinked_lines(
            analysis.coverage, analysis.file, lines, self._merge_command
        )
        explanations += unlinked
        if any(line.reason == Reason.UNEXPLAINED for line in lines):
            unexplained = wording.STATIC_EXPLANATIONS[Reason.UNEXPLAINED]
            explanations.append(unexplained._replace(fix=self._merge_command))
        if unprofiled := next((line for line in lines if line.reason == Reason.NO_PROFILE), None):
            binaries = analysis.regions.find_containing_binaries(unprofiled.line)
            explanations.append(wording.explain_no_profile(self._build, binaries))
        lines = self._mark_compile_time_lines(lines)
        return self._make_answer(lines, explanations)._replace(notes=notes)

    def _mark_compile_time_lines(self, lines: list[Line]) -> list[Line]:
        unused = np.array([line.line for line in lines if line.reason == Reason.UNUSED], np.int64)
        marked = set(self.lines.select_compile_time_lines(unused))
        return [
            line._replace(reason=Reason.COMPILE_TIME) if line.line in marked else line
            for line in lines
        ]

    def explain_file(self) -> Answer:
        if self._absence:
            return self._make_answer([], [self._absence])
        return self.explain_range(1, self.analysis.last_line)

    def explain_range(self, first_line: int, last_line: int) -> Answer:
        return self._explain_counts(np.arange(first_line, max(first_line, last_line) + 1))

    def explain_line(self, line_number: int) -> Answer:
        """Return the counts of a line, with the programs that executed it or why none did."""
        answer = self._explain_counts(np.array([line_number]))._replace(is_one_line=True)
        [line] = answer.lines
        if line.true:
            return answer._replace(ran_in=self._list_program_counts(line_number, line.true))
        if answer.explanations and not (line.is_doubtful and line.true == 0):
            return answer
        analysis, notes = self.analysis, answer.notes
        if line.true == 0:
            [explanation] = self.lines.explain_lines(np.array([line_number]))
            if line.reason == Reason.NEVER_RAN:
                notes = notes + self.list_unwritten_count_notes(line_number)
            code = analysis.code.get_line_code(line_number)
            if not analysis.is_rust and _DIRECTIVE.match(code):
                notes = [*notes, "a preprocessor directive has the count of the code around it"]
        elif analysis.text and line_number > len(analysis.text):
            cause = f"the file has only {len(analysis.text):,} lines"
            explanation = Explanation(reason=line.reason, cause=cause)
        elif line.reason == Reason.UNMAPPED:
            explanation = wording.explain_unmapped_line(is_rust=analysis.is_rust)
        else:
            explanation = wording.STATIC_EXPLANATIONS[Reason(line.reason)]
        return answer._replace(explanations=[*answer.explanations, explanation], notes=notes)

    def list_unwritten_count_notes(self, line: int) -> list[str]:
        """Return the ways in which a program that has `line` can lose its count."""
        analysis = self.analysis
        binaries = analysis.regions.find_containing_binaries(line)
        return describe_unwritten_counts(
            self._build, analysis.counts, binaries, is_rust=analysis.is_rust
        )

    def has_other_instantiations(self, line: int, rows: list[int]) -> bool:
        """Return whether an emitted function whose name `rows` lack starts on `line`."""
        record_table, others = self._build.record_table, self.analysis.regions.record_rows
        start_lines = record_table.take_mapping_column(record_table.mappings.spans.line, others)
        is_in_file = self._file_mask[record_table.start_file[others]]
        others = others[is_in_file & (start_lines == line) & ~record_table.is_unused[others]]
        return not np.isin(record_table.name_hash[others], record_table.name_hash[rows]).all()

    def _list_program_counts(self, line: int, count: int) -> list[ProgramCount]:
        """Return the programs that executed `line`, in descending order of count."""
        regions = self.analysis.regions
        if line in self.analysis.correction_rules:
            # The correction is proved for the sum, so it cannot be split between programs.
            programs = regions.find_containing_binaries(line)
            counts = {programs[0]: count} if len(programs) == 1 else {}
        else:
            counts = regions.count_executions_by_program(line)
        return [
            ProgramCount(program=binary.label, times=counts[binary])
            for binary in sorted(counts, key=lambda binary: -counts[binary])
        ]
