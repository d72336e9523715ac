"""The violations that make counts of one file incorrect."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from covlint.analysis.lines import get_key_files, get_key_lines
from covlint.commands import pipeline
from covlint.engine.finding import Finding
from covlint.engine.runner import RuleResult
from covlint.explanation.reasons import Explanation
from covlint.model import Binary, Build, Input
from covlint.model.counts.build_counts import BuildCounts
from covlint.model.counts.instantiations import Instantiations
from covlint.model.enums import Severity
from covlint.rule import RuleProperty
from covlint.support.arrays import (
    NO_HASHES,
    NO_INTS,
    Ints,
    expand_ranges,
    find_equal_ranges,
    find_indexes,
    sort_unique,
)
from covlint.toolchain.short_names import shorten_name

# After these, no count of the binary reflects what it executed.
_WHOLE_BINARY_RULES = ("missing-section-bounds", "zero-filled-section", "zero-filled-counters")
_UNLINKED_RULE = "unlinked-source"
NO_REPORT_NOTE = "with these inputs, LLVM's tools will give no report at all"


class CauseScope(Enum):
    """Which counts of its lines a violation makes incorrect."""

    PREDICTED = auto()  # the count that llvm-cov will report
    BOTH = auto()  # also the binary's own count, in the same way
    UNKNOWN = auto()  # as BOTH, and also for the lines that have no count
    POSSIBLE = auto()  # it is the cause only if the two counts differ and no other cause applies


@dataclass(frozen=True, kw_only=True)
class LineCause:
    """A violation, and the lines of the file that it explains."""

    explanation: Explanation
    lines: Ints  # sorted line numbers
    scope: CauseScope


@dataclass(frozen=True, kw_only=True)
class FileCauses:
    causes: list[LineCause]  # of two causes for one line, the first is the more specific
    notes: list[str]


def _select_relevant_inputs(build: Build, file_rows: Ints) -> list[Input]:
    """Return the profiles, the first binary with each of `file_rows`, and any corrupt binary."""
    record_set = build.selection.record_set
    rows_without_lines = record_set.rows[~build.record_table.has_lines[record_set.rows]]
    rows = np.concatenate((file_rows, rows_without_lines))
    binaries = set(map(record_set.get_binary, rows.tolist()))

    def may_be_corrupt(binary: Binary) -> bool:
        return not binary.has_functions or bool(
            binary.all_defects or len(binary.contents.unnamed_hashes)
        )

    return [
        *(
            binary
            for binary in build.plan.llvm_cov_binaries
            if binary in binaries or may_be_corrupt(binary)
        ),
        *build.plan.profiles,
    ]


def _describe_result(result: RuleResult) -> str:
    violation = result.violation
    finding = Finding(result.rule.name, violation, result.outcome, result.outcome.severity)
    subject = finding.subject
    if finding.function:
        subject = f"`{shorten_name(finding.function)}` in {finding.label}"
    return f"{subject} {violation.message}" + (f"; {violation.cause}" if violation.cause else "")


def _find_function_lines(build: Build, name_hash: int, file_rows: Ints, file: int) -> Ints:
    """Return the line numbers of the `file_rows` that have `name_hash` and start in `file`."""
    record_table, spans = build.record_table, build.record_table.mappings.spans
    rows = expand_ranges(
        *find_equal_ranges(record_table.name_hash, np.array([name_hash], np.uint64))
    )
    rows = rows[(find_indexes(file_rows, rows) >= 0) & (record_table.start_file[rows] == file)]
    first_lines = record_table.take_mapping_column(spans.line, rows).astype(np.int64)
    line_counts = record_table.take_mapping_column(spans.end_line, rows) - first_lines + 1
    return sort_unique(expand_ranges(first_lines, np.maximum(line_counts, 0)))


def _get_lines_in_file(keys: Ints, file: int) -> Ints:
    return get_key_lines(keys[get_key_files(keys) == file])


def _find_binary_lines(build: Build, path: str, file_rows: Ints, file: int) -> Ints:
    """Return the line numbers in `file` of the `file_rows` that the binary at `path` has."""
    binaries = (binary for binary in build.plan.reported_binaries if binary.path == path)
    rows = np.concatenate([NO_INTS, *(binary.contents.selected_rows for binary in binaries)])
    rows = file_rows[np.isin(file_rows, rows)]
    unexecuted = Instantiations(build.record_table, rows, np.zeros_like(rows), NO_HASHES)
    return _get_lines_in_file(unexecuted.compute_line_counts(build.release).key, file)


def _find_affected_lines(
    build: Build, result: RuleResult, file_rows: Ints, file: int
) -> Iterator[tuple[Ints, CauseScope]]:
    """Yield the line numbers in `file` that `result` affects, for each scope."""
    violation = result.violation
    if violation.unknown_lines is not None:
        yield _get_lines_in_file(violation.unknown_lines, file), CauseScope.UNKNOWN
        return
    if result.rule.name in _WHOLE_BINARY_RULES:
        yield _find_binary_lines(build, violation.location.path, file_rows, file), CauseScope.BOTH
    if violation.impact is not None:
        yield _get_lines_in_file(violation.impact.all_lines, file), CauseScope.PREDICTED
    position = violation.position
    if violation.function and position and position.file == build.record_table.paths[file]:
        corrupts_counts = RuleProperty.CORRUPTS_COUNTS in result.rule.properties
        is_unmeasured = corrupts_counts and violation.impact is None
        lines = _find_function_lines(build, violation.function.name_hash, file_rows, file)
        yield lines, CauseScope.BOTH if is_unmeasured else CauseScope.POSSIBLE


def _get_sort_key(result: RuleResult) -> tuple[bool, bool, bool]:
    """Sort direct causes first: a violation in the function precedes a program that never ran."""
    has_function = bool(result.violation.function)
    is_indirect = RuleProperty.FIXED_BY_MERGE not in result.rule.properties and not has_function
    return is_indirect, result.outcome.severity is not Severity.ERROR, not has_function


def _concerns_whole_file(result: RuleResult, path: str) -> bool:
    """Return whether `result` is an error or a warning about `path` rather than its lines."""
    violation = result.violation
    if result.outcome.severity is Severity.NOTE or violation.unknown_lines is not None:
        return False
    if result.rule.name == _UNLINKED_RULE:  # the answer explains those lines itself
        return False
    if not violation.function and violation.position and violation.position.file == path:
        return True
    # A function that lost its record in a name collision has no lines in the file.
    return violation.impact is None and path in (violation.cause or "")


def _collect_notes(results: list[RuleResult], path: str) -> Iterator[str]:
    """Yield a note for the first result that stops a tool, and for each that concerns `path`."""
    is_stopped = False
    for result in results:
        if result.outcome.verdict.stops_tool:
            if not is_stopped:
                yield f"{NO_REPORT_NOTE}: {_describe_result(result)} ({result.rule.name})"
            is_stopped = True
        elif _concerns_whole_file(result, path):
            yield f"{_describe_result(result)} ({result.rule.name})"


def find_line_causes(
    build: Build, counts: BuildCounts, file: int, merge_command: str
) -> FileCauses:
    """Return the violations that affect the file with index `file`, which `counts` selects."""
    file_rows = build.record_table.select_rows_in_files(
        build.selection.record_set.rows, counts.selected_files
    )
    inputs = _select_relevant_inputs(build, file_rows)
    rule_results = pipeline.run_rules(build, inputs, counts=counts)
    results = sorted(rule_results.expand_groups(), key=_get_sort_key)
    causes = []
    for result in results:
        for lines, scope in _find_affected_lines(build, result, file_rows, file):
            if len(lines):
                is_fixed = result.violation.impact and rule_results.is_fixed_by_merge(result)
                explanation = Explanation(
                    reason=result.rule.name,
                    cause=_describe_result(result),
                    fix=merge_command if is_fixed else result.violation.fix,
                )
                causes.append(LineCause(explanation=explanation, lines=np.sort(lines), scope=scope))
    return FileCauses(
        causes=sorted(causes, key=lambda cause: cause.scope is CauseScope.POSSIBLE),
        notes=[
            *_collect_notes(results, build.record_table.paths[file]),
            *(f"not checked: {failure}" for failure in rule_results.failures),
        ],
    )


def find_affected_indexes(cause: LineCause, line_numbers: Ints) -> Ints:
    """Return the indexes into the sorted `line_numbers` of the lines that `cause` explains."""
    indexes = find_indexes(line_numbers, cause.lines)
    return sort_unique(indexes[indexes >= 0])
