"""The data of one source file, which `page.js` renders when the file is opened.

Counts are decimal strings, because a JavaScript number is exact only up to 2**53.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby

import numpy as np

from covlint.analysis.lines import get_key_files, get_key_lines
from covlint.commands.coverage_report import CoverageReport, FileReport
from covlint.coverage.corrections import CAUSE_BY_RULE
from covlint.coverage.data import find_file_rows
from covlint.coverage.file_regions import FileRegions, group_functions_by_file
from covlint.coverage.lines import LineState, LineTable
from covlint.explanation.call_sites import CallIndex
from covlint.explanation.file_analysis import FileAnalysis
from covlint.explanation.uncovered_blocks import iterate_uncovered_blocks
from covlint.explanation.uncovered_lines import LineExplainer
from covlint.model.modified_sources import is_source_modified
from covlint.output import common
from covlint.source.excerpts import has_source_suffix, read_lines
from covlint.support.arrays import Ints, intersect_values, iterate_rows, mark_members
from covlint.support.errors import describe_error
from covlint.support.escaping import escape_unprintable
from covlint.support.files import try_read_bytes

type Remark = tuple[int, str, str]  # line number, label, text

_PLAIN_BYTES = b"\t\n" + bytes(range(0x20, 0x7F))
_NOT_PLAIN_TEXT = re.compile(f"[^{re.escape(_PLAIN_BYTES.decode())}]+")
MISSING_SOURCE = "The source file is missing or unreadable, so only its counts are shown."
UNKNOWN_SUFFIX = "The text is not shown, since the file has no suffix of a source language."
CHANGED_SOURCE = (
    "The source file has changed since it was compiled, so counts may be beside the wrong lines. "
    "Rebuild, and run the tests again."
)


class FileEncoder:
    """Encodes the files of `report`, with indexes that all of them share."""

    def __init__(self, report: CoverageReport) -> None:
        self._report, self._coverage, self._build = report, report.coverage, report.checked.build
        self._function_indexes = group_functions_by_file(
            report.coverage.actual_counts, report.coverage.target_files
        )
        self._excluded_keys = np.sort(report.coverage.excluded_keys)
        self._names = {file.file_index: file.name for file in report.files}

    def encode_file(self, file: FileReport) -> dict[str, object]:
        lines, text = file.line_rows, read_lines(file.source_path)
        problem = self._describe_source_problem(file, lines, text)
        counted = lines.take_rows(lines.is_coverable)
        warnings, blocks, spans = [problem] if problem else [], [], []
        try:
            # The reasons quote the text, so they must not receive a changed one.
            analysis = self._analyze_file(file, [] if problem else text)
            blocks = list(self._encode_blocks(analysis))
            spans = list(_encode_unexecuted_spans(analysis, counted))
        except Exception as error:
            warnings.append(f"The uncovered lines could not be explained: {describe_error(error)}")
        return {
            "warnings": warnings,
            "text": _decode_source(b"\n".join(text)) if text else None,
            "lines": get_key_lines(counted.key).tolist(),
            "counts": " ".join(map(str, counted.actual_count.tolist())),
            "excluded": _get_file_lines(self._excluded_keys, file.file_index).tolist(),
            "conditions": list(_encode_conditions(file, [] if problem else text)),
            "remarks": [*self._encode_corrections(file), *self._unreliable_lines[file.file_index]],
            "blocks": blocks,
            "spans": spans,
        }

    def _describe_source_problem(
        self, file: FileReport, lines: LineTable, text: list[bytes]
    ) -> str | None:
        path, sources = file.source_path, self._build.sources
        if path and not has_source_suffix(path):
            return UNKNOWN_SUFFIX
        if not text:
            return CHANGED_SOURCE if path and try_read_bytes(path) == b"" else MISSING_SOURCE
        is_changed = (
            is_source_modified(self._build, file.file_index)
            or file.file_index in sources.digest_mismatches
            or get_key_lines(lines.key[lines.is_coverable]).max(initial=0) > len(text)
        )
        return CHANGED_SOURCE if is_changed else None

    def _analyze_file(self, file: FileReport, text: list[bytes]) -> FileAnalysis:
        coverage, index = self._coverage, file.file_index
        regions = FileRegions(
            coverage.actual_counts,
            coverage.release,
            index,
            function_indexes=self._function_indexes[index],
            target_files=coverage.target_files,
        )
        return FileAnalysis(self._build, coverage, regions, text)

    @cached_property
    def _call_index(self) -> CallIndex:
        paths = {
            file.file_index: file.source_path for file in self._report.files if file.source_path
        }
        return CallIndex(self._coverage, paths, self._names)

    def _encode_blocks(self, analysis: FileAnalysis) -> Iterator[dict[str, object]]:
        for block in iterate_uncovered_blocks(LineExplainer(analysis, self._call_index.find_calls)):
            cause = common.strip_root(block.explanation.cause, self._report.root)
            yield {
                "first": block.first_line,
                "last": block.last_line,
                "cause": escape_unprintable(cause),
                "fix": block.explanation.fix,
            }

    def _encode_corrections(self, file: FileReport) -> Iterator[Remark]:
        """Yield a remark for each corrected line. Adjacent lines do not repeat the cause."""
        lines, rule_names = file.line_rows, self._coverage.get_correction_rules(file.file_index)
        lines = lines.take_rows(lines.is_corrected)
        rows = iterate_rows(
            get_key_lines(lines.key), lines.predicted_count, lines.has_predicted_count
        )
        for line, predicted_count, has_predicted_count in rows:
            rule_name = rule_names[line]
            text = f"llvm-cov shows {f'{predicted_count:,}' if has_predicted_count else 'no count'}"
            if rule_names.get(line - 1) != rule_name:
                text += f"; {CAUSE_BY_RULE[rule_name]}"
            yield line, "Corrected", f"{text} (`{rule_name}`)"

    @cached_property
    def _unreliable_lines(self) -> defaultdict[int, list[Remark]]:
        """By file index, a remark for each miscounted line that has no correction."""
        rule_names: dict[int, str] = {}
        for result in self._report.checked.rule_results.expand_groups():
            if (unknown_keys := result.violation.unknown_lines) is not None:
                rule_names |= dict.fromkeys(unknown_keys.tolist(), result.rule.name)
        lines = self._coverage.lines
        is_reliable = lines.is_corrected | (lines.state == LineState.EXCLUDED)
        keys = intersect_values(np.fromiter(rule_names, np.int64), lines.key[~is_reliable]).astype(
            np.int64
        )
        remarks = defaultdict(list)
        for key, file, line in iterate_rows(keys, get_key_files(keys), get_key_lines(keys)):
            text = f"the count of this line may be wrong (`{rule_names[key]}`)"
            remarks[file].append((line, "Unreliable", text))
        return remarks


def _get_file_lines(sorted_keys: Ints, file_index: int) -> Ints:
    return get_key_lines(sorted_keys[find_file_rows(sorted_keys, file_index)])


def _decode_source(raw_text: bytes) -> str:
    """Return `raw_text` with visible escapes for invalid bytes, control codes and bidi marks."""
    text = raw_text.decode("utf-8", "surrogateescape")
    text = text.removeprefix("\ufeff").replace("\n\ufeff", "\n")  # also in concatenated files
    if not raw_text.translate(None, _PLAIN_BYTES):
        return text
    return _NOT_PLAIN_TEXT.sub(lambda match: escape_unprintable(match[0]), text)


def _convert_column(text: list[bytes], line: int, column: int) -> int | None:
    """Return the index in the JavaScript string of `line` for the one-based byte `column`."""
    if not 0 < line <= len(text):
        return None
    return len(_decode_source(text[line - 1][: max(column - 1, 0)]).encode("utf-16-le")) // 2


def _encode_unexecuted_spans(
    analysis: FileAnalysis, lines: LineTable
) -> Iterator[tuple[int, int | None, int | None]]:
    """Yield the line, start and end of each unexecuted part of a covered line of `lines`."""
    spans, text = analysis.regions.find_unexecuted_spans(), analysis.text
    measured_lines = get_key_lines(lines.key[lines.is_covered & ~lines.is_corrected])
    spans = spans.take_rows(mark_members(spans.line, measured_lines) & (spans.line <= len(text)))
    for line, column, end_column in iterate_rows(spans.line, spans.column, spans.end_column):
        yield line, _convert_column(text, line, column), _convert_column(text, line, end_column)


def _encode_conditions(
    file: FileReport, text: list[bytes]
) -> Iterator[tuple[int, int, int | None, str | None, str | None]]:
    """Yield the line, column, string index, true count and false count of each condition.

    The count of a constant-folded outcome is None.
    """
    branches = file.branch_rows
    rows = iterate_rows(
        get_key_lines(branches.key),
        branches.column,
        branches.condition_id,
        branches.outcome,
        branches.execution_count,
    )
    for (line, column, _), outcomes in groupby(rows, key=lambda row: row[:3]):
        counts = {outcome: str(count) for *_, outcome, count in outcomes}
        yield line, column, _convert_column(text, line, column), counts.get(True), counts.get(False)
