"""Classify the lines of one file by the reason for their count."""

import re
from functools import cached_property

import numpy as np

from covlint.analysis.lines import get_key_lines
from covlint.coverage.data import CoverageData
from covlint.coverage.file_regions import FileRegions
from covlint.explanation.reasons import Reason
from covlint.formats.mapping.regions import Region
from covlint.model import Build
from covlint.model.modified_sources import is_source_modified
from covlint.source.blocks import BlockStructure
from covlint.source.conditionals import mark_preprocessed_out_lines
from covlint.support.arrays import Ints, Mask, iterate_rows, make_mask
from covlint.toolchain.languages import detect_language

_NO_STATEMENT = re.compile(rb"[\s{}();]*+(?:else|catch\s*\(.*\)|#.*)?[\s{}]*+")


class FileAnalysis:
    """The coverage of the file of `regions`, whose source lines are `text`.

    The masks of this class are indexed by line number, so their first element is unused.
    """

    def __init__(
        self, build: Build, coverage: CoverageData, regions: FileRegions, text: list[bytes]
    ) -> None:
        self.build, self.record_table, self.text = build, build.record_table, text
        self.coverage, self.regions, self.file = coverage, regions, regions.file
        lines = coverage.get_file_lines(self.file)
        self._counted_lines = get_key_lines(
            lines.key[lines.has_predicted_count | lines.has_program_count]
        )
        is_executed = lines.has_program_count & (lines.actual_count > 0)
        self._executed_lines = get_key_lines(lines.key[is_executed])
        self.last_line = max(len(text), int(self._counted_lines.max(initial=0)))

        self.language = detect_language(coverage.paths[self.file])
        self.is_rust = self.language == "rust"
        # False if the text is missing, or has changed since it was compiled.
        self.has_current_text = bool(text) and not (
            is_source_modified(build, self.file) or self.file in build.sources.digest_mismatches
        )

    @cached_property
    def code(self) -> BlockStructure:
        """The structure of `text`; of an empty file unless `has_current_text`."""
        return BlockStructure(b"\n".join([*self.text, b""]) if self.has_current_text else b"")

    def _make_line_mask(self, line_numbers: Ints) -> Mask:
        return make_mask(line_numbers.clip(max=self.last_line), self.last_line + 1)

    @cached_property
    def _is_unused(self) -> Mask:
        """True in a placeholder, unless a real function starts on its first line or further in."""
        record_table, spans = self.record_table, self.record_table.mappings.spans
        rows = self.regions.record_rows
        rows = rows[self.regions.file_mask[record_table.start_file[rows]]]
        functions = iterate_rows(
            record_table.take_mapping_column(spans.line, rows),
            ~record_table.is_unused[rows],
            record_table.take_mapping_column(spans.end_line, rows),
        )
        is_unused = np.zeros(self.last_line + 1, bool)
        for first_line, is_real, last_line in sorted(set(functions)):
            is_unused[first_line : last_line + 1] = not is_real
        return is_unused

    @cached_property
    def _has_profile(self) -> Mask:
        """True for the lines that are in a binary which wrote a profile."""
        build = self.build
        if not any(binary.is_linked for binary in build.plan.reported_binaries):
            return np.full(self.last_line + 1, bool(build.selection.runs))
        is_profiled = build.selection.is_in_profiled_binary(self.regions.record_rows)
        if is_profiled.all():
            return np.ones(self.last_line + 1, bool)
        return self._make_line_mask(self.regions.find_counted_lines(is_profiled))

    @cached_property
    def _is_preprocessed_out(self) -> Mask:
        has_count = self._make_line_mask(self._counted_lines)
        return mark_preprocessed_out_lines(self.regions.counted_regions, self.text, has_count)

    @cached_property
    def _is_unmapped(self) -> Mask:
        """True for the code in a function body that has no line with a count."""
        is_unmapped = np.zeros(self.last_line + 1, bool)
        mapped_lines = get_key_lines(self.coverage.get_file_lines(self.file).key)
        for brace in self.code.iterate_function_braces(is_rust=self.is_rust):
            first_line, _ = self.code.get_position(brace)
            last_line, _ = self.code.get_position(self.code.get_block_end(brace) - 1)
            start, end = mapped_lines.searchsorted([first_line, last_line + 1])
            if start == end:
                lines = range(first_line, last_line + 1)
                is_unmapped[lines] = [bool(self.code.get_line_code(line).strip()) for line in lines]
        return is_unmapped

    def classify_line(self, line: int, count: int | None) -> Reason:
        """Return the reason for a `line` whose predicted and actual counts are both `count`."""
        if count is None:
            if line > self.last_line:
                return Reason.NOT_CODE
            if self._is_preprocessed_out[line]:
                return Reason.PREPROCESSED_OUT
            return Reason.UNMAPPED if self._is_unmapped[line] else Reason.NOT_CODE
        if count:
            return Reason.RAN
        if self._is_unused[line]:
            return Reason.UNUSED
        return Reason.NEVER_RAN if self._has_profile[line] else Reason.NO_PROFILE

    def find_last_executed_line(self, first_line: int, region: Region) -> int | None:
        """Return the last executed line from `first_line` to the start of `region`, or None.

        A line that has only brackets, `else`, `catch`, a directive or a comment is skipped.
        """
        start, end = self._executed_lines.searchsorted([first_line, region.line + 1]).tolist()
        for index in reversed(range(start, end)):
            line = int(self._executed_lines[index])
            if not self.has_current_text or not _NO_STATEMENT.fullmatch(
                self.code.get_line_code(line)
            ):
                return line
        return None
