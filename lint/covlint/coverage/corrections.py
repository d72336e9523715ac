"""Correct the compiler's miscounts where the mappings, the counts and the sources prove the result.

Corrections are computed from the summed counters, and never added to each other: a line that one
shard proves to be unexecuted may be executed in another.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from covlint.analysis.lines import LineCounts, get_key_files
from covlint.coverage.branches import BranchTable
from covlint.coverage.stored_corrections import (
    CorrectedLine,
    is_single_artifact,
    read_stored_corrections,
)
from covlint.loading.sources.source_code import UnchangedSources
from covlint.model.build import Build
from covlint.model.counts.instantiations import Instantiations
from covlint.model.counts.prediction import ReportPrediction
from covlint.model.miscounts import gaps, macros, swift, try_statements, uncoverable
from covlint.model.miscounts.candidates import CountedCode, Miscount
from covlint.model.miscounts.unreached_calls import UnreachedCalls
from covlint.support.arrays import (
    NO_HASHES,
    NO_INTS,
    Hashes,
    Ints,
    Mask,
    find_indexes,
    iterate_rows,
    make_mask,
    mark_members,
)

# Why llvm-cov's count is wrong, by the name of the rule.
CAUSE_BY_RULE = frozendict(
    {
        "zero-gap": "clang treats the code before it as the end of control flow",
        "miscount-after-constexpr": "clang miscounts the code after an `if constexpr` that returns",
        "system-macro-miscount": "it starts with a system macro, so it takes the count of the "
        "code around it",
        "uncounted-after-try": "clang drops the counter after a `try` block that cannot throw",
        "swift-result-builder": "swiftc miscounts the code after an `if` in a result builder",
        "line-past-end": "the file has no such line; clang counts it after the last newline",
        "nested-macro-miscount": "it is a macro that starts with another macro, so it takes the "
        "count of the code around it",
        "macro-case-miscount": "it is a macro with the last case of a switch, so it takes the "
        "count of the code around the switch",
        "unreached-call": "it is at or after a call of a function that was never entered; clang "
        "assumes that every earlier call returned",
        "consteval-function": "only the compiler executes a `consteval` function",
        "derive-error-path": "rustc maps only the error path of a derived function, to one "
        "column of the attribute",
    }
)
UNCOVERABLE_RULES = frozenset({"line-past-end", "consteval-function", "derive-error-path"})


@dataclass(frozen=True, kw_only=True, eq=False)
class Corrections:
    """Columns with one row for each corrected line."""

    key: Ints  # sorted line keys
    execution_count: Hashes  # 0 where the line is not coverable
    is_coverable: Mask  # False if no test can cover the line, so that it has no count
    rule_names: list[str]  # keys of `CAUSE_BY_RULE`
    # The actual instantiations with the counter values that clang omits; None if there are none.
    instantiations: Instantiations | None = None

    @property
    def counted_lines(self) -> LineCounts:
        return LineCounts(self.key, self.execution_count).take_rows(self.is_coverable)

    @property
    def uncoverable_keys(self) -> Ints:
        return self.key[~self.is_coverable]

    def correct_branches(self, branches: BranchTable) -> BranchTable:
        """Return `branches` without those of uncoverable lines, and with 0 on unexecuted lines."""
        is_executed = ~mark_members(branches.key, self.key[self.execution_count == 0])
        branches = replace(branches, execution_count=branches.execution_count * is_executed)
        return branches.take_rows(~mark_members(branches.key, self.uncoverable_keys))

    def get_rule_name(self, key: int) -> str | None:
        """Return the rule that explains the line `key`, or None if it is not corrected."""
        row = int(find_indexes(self.key, np.array([key]))[0])
        return self.rule_names[row] if row >= 0 else None

    def contains_lines(self, keys: Ints | None) -> bool:
        """Return whether there are line `keys`, and all of them are corrected."""
        return (
            keys is not None and len(keys) > 0 and bool((find_indexes(self.key, keys) >= 0).all())
        )


NO_CORRECTIONS = Corrections(
    key=NO_INTS, execution_count=NO_HASHES, is_coverable=np.zeros(0, bool), rule_names=[]
)


def find_corrections(build: Build, prediction: ReportPrediction, files: Mask) -> Corrections:
    """Return the corrections of the actual counts of `prediction` in `files`, a mask by file."""
    finder = _CorrectionFinder(build, prediction, files)
    # A later group overrides an earlier one, whose counts assume that every call returns.
    groups = (
        finder.iterate_stored_counts(),
        finder.iterate_miscounted_lines(),
        finder.iterate_unreached_lines(),
        finder.iterate_uncoverable_lines(),
    )
    line_by_key: dict[int, CorrectedLine] = {}
    for group in groups:
        line_by_key |= _drop_conflicts(group)
    lines = [line_by_key[key] for key in sorted(line_by_key)]
    return Corrections(
        key=np.array([line.key for line in lines], np.int64),
        execution_count=np.array([line.execution_count or 0 for line in lines], np.uint64),
        is_coverable=np.array([line.execution_count is not None for line in lines], bool),
        rule_names=[line.rule_name for line in lines],
        instantiations=finder.restore_counters(),
    )


class _CorrectionFinder:
    def __init__(self, build: Build, prediction: ReportPrediction, files: Mask) -> None:
        self._build, self._actual_counts = build, prediction.actual_counts
        self._counted = CountedCode(
            instantiations=prediction.actual_counts.instantiations,
            selected_files=files,
            release=prediction.release,
            compute_lines=prediction.compute_actual_lines,
        )
        sources = build.sources
        changed_files = {
            *sources.changes,
            *sources.digest_mismatches,
            *build.artifacts.edited_files,
        }
        self._sources = UnchangedSources(build.record_table, sources, changed_files)
        self._code = {
            file: code for file, code in build.source_code.items() if file not in changed_files
        }
        self._stored_by_binary = read_stored_corrections(build)
        self._stored = [
            line
            for lines in self._stored_by_binary.values()
            for line in lines
            if files[line.file] and line.rule_name in CAUSE_BY_RULE
        ]

    def iterate_stored_counts(self) -> Iterator[CorrectedLine]:
        """Yield the counts that an artifact stores, if it is the only input."""
        if self._stored and is_single_artifact(self._build):
            yield from (line for line in self._stored if line.execution_count is not None)

    def iterate_miscounted_lines(self) -> Iterator[CorrectedLine]:
        counted, code = self._counted, self._code
        # Only the text shows whether the statement before a gap is a jump. An artifact that has
        # the correction has seen the text.
        confirmed = {(line.key, line.rule_name) for line in self._stored}
        for line in chain(
            _iterate_lines("zero-gap", gaps.find_zero_gap_miscounts(counted, code)),
            _iterate_lines(
                "miscount-after-constexpr", gaps.find_constexpr_miscounts(counted, code)
            ),
        ):
            if line.file in code or (line.key, line.rule_name) in confirmed:
                yield line
        for rule_name, miscounts in (
            ("system-macro-miscount", macros.find_system_macro_miscounts(counted)),
            ("uncounted-after-try", try_statements.find_try_miscounts(counted, code)),
            ("swift-result-builder", swift.find_result_builder_miscounts(counted)),
            ("nested-macro-miscount", macros.find_nested_macro_miscounts(counted)),
            ("macro-case-miscount", macros.find_macro_case_miscounts(counted)),
        ):
            yield from _iterate_lines(rule_name, miscounts)

    def iterate_unreached_lines(self) -> Iterator[CorrectedLine]:
        confirmed_keys = {
            binary: {line.key for line in lines if line.rule_name == "unreached-call"}
            for binary, lines in self._stored_by_binary.items()
        }
        calls = UnreachedCalls(
            self._actual_counts,
            self._sources.read_code,
            self._counted.selected_files,
            confirmed_keys,
        )
        return _iterate_lines("unreached-call", calls.find_miscounts(self._counted))

    def iterate_uncoverable_lines(self) -> Iterator[CorrectedLine]:
        counted = self._counted
        for rule_name, miscounts in (
            ("consteval-function", uncoverable.find_consteval_functions(counted, self._code)),
            ("derive-error-path", uncoverable.find_derive_error_paths(counted, self._code)),
        ):
            for miscount in miscounts:
                yield from (CorrectedLine(key, None, rule_name) for key in miscount.lines.tolist())
        for key in uncoverable.find_nonexistent_lines(counted, self._build.sources).tolist():
            yield CorrectedLine(key, None, "line-past-end")
        if stored := [line for line in self._stored if line.execution_count is None]:
            keys = np.array([line.key for line in stored])
            files = make_mask(get_key_files(keys), len(counted.selected_files))
            counts = counted.compute_lines(files).lookup_counts(keys)[1]
            # Another shard may have executed the error path of a derived function.
            for line, count in zip(stored, counts.tolist(), strict=True):
                if not count or line.rule_name == "line-past-end":
                    yield line

    def restore_counters(self) -> Instantiations | None:
        """Return the instantiations with the counters that clang omits; None if there are none."""
        if not len(rows := try_statements.find_try_candidates(self._counted, self._code)):
            return None
        return try_statements.restore_exit_counts(self._counted.instantiations, self._code, rows)


def _iterate_lines(rule_name: str, miscounts: Iterable[Miscount]) -> Iterator[CorrectedLine]:
    for miscount in miscounts:
        for key, count in iterate_rows(*miscount.proven_lines):
            yield CorrectedLine(key, count, rule_name)


def _drop_conflicts(lines: Iterable[CorrectedLine]) -> dict[int, CorrectedLine]:
    """Return `lines` by line key, without the keys for which they have different counts."""
    line_by_key: dict[int, CorrectedLine] = {}
    conflicting_keys = set()
    for line in lines:
        if line_by_key.setdefault(line.key, line).execution_count != line.execution_count:
            conflicting_keys.add(line.key)
    return {key: line for key, line in line_by_key.items() if key not in conflicting_keys}
