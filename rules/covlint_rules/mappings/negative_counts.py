"""Negative counts."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from covlint.model import Binary, Build, MappingFlag, ReportPrediction, RuntimeFunction
from covlint.model.counts.variants import make_start_keys
from covlint.model.miscounts import (
    swift,
    try_statements,
)
from covlint.model.miscounts.candidates import CountedCode, Miscount
from covlint.model.miscounts.negative import find_negative_counts
from covlint.rule import Violation, define_rule, predict_misreport, predict_no_impact
from covlint_rules._messages import RERUN_TESTS_FIX
from covlint_rules.mappings._miscounts import (
    SWIFT_FILTER_FIX,
    attach_records,
    make_miscount_violation,
)

LINE_UNDERFLOW = predict_misreport(
    "llvm-cov will print it as 18.4E and count the code as covered", "18.4E"
)
REGION_UNDERFLOW = predict_no_impact(
    "no line shows it, but a branch or a region will count as covered"
)
RESET_FIX = "remove that call, or call __llvm_profile_write_file directly before it"
# A pseudo-call: code outside the binary may execute its functions in threads.
EXTERNAL_THREADS = "external threads"
C_AND_CPP_RUNTIMES = (
    *("libc.", "libm.", "libdl.", "librt.", "libpthread.", "libgcc_s.", "libunwind."),
    *("libstdc++.", "libc++", "ld-linux", "ld-musl", "libSystem."),
)


def _get_relevant_calls(binary: Binary) -> frozenset[str]:
    """Return the calls of `binary` that can make counts inconsistent, with `EXTERNAL_THREADS`."""
    container = binary.container
    if not (container and binary.is_linked):
        return frozenset({EXTERNAL_THREADS})
    names = (name.rpartition("/")[2] for name in container.needed_libraries)
    is_self_contained = not binary.is_library and all(
        name.startswith(C_AND_CPP_RUNTIMES) for name in names
    )
    return container.calls if is_self_contained else container.calls | {EXTERNAL_THREADS}


def _collect_calls_by_row(
    prediction: ReportPrediction, build: Build, rows: list[int]
) -> dict[int, set[str]]:
    """Return, for each record of `rows`, the relevant calls of the programs that may execute it."""
    canonical_rows = prediction.record_table.canonical_rows
    calls: dict[int, set[str]] = defaultdict(set)
    is_requested = np.zeros(len(canonical_rows), bool)
    is_requested[canonical_rows[rows]] = True
    executed_binaries = [
        binary
        for binary in prediction.record_set.binaries
        if binary in build.selection.profiled_binaries
    ]
    executed_binaries = executed_binaries or prediction.record_set.binaries
    program_calls = {
        call
        for binary in executed_binaries
        if not binary.is_library
        for call in _get_relevant_calls(binary)
    }
    for binary in executed_binaries:
        binary_calls = _get_relevant_calls(binary) | (program_calls if binary.is_library else set())
        function_rows = canonical_rows[binary.contents.selected_rows]
        for function in function_rows[is_requested[function_rows]].tolist():
            calls[function] |= binary_calls
    return {row: calls[canonical_rows[row]] for row in rows}


def _explain_negative_c_count(calls: set[str], may_have_try: bool) -> tuple[str, str]:
    """Return the cause and the fix for a negative count in a C or C++ program with `calls`."""
    atomic_fix = (
        f"build with `-fprofile-update=atomic`, join every thread before exit, {RERUN_TESTS_FIX}"
    )
    no_flag_fix = "do not rely on the counts after that call; no flag corrects them"
    explanations = [
        explanation
        for call, *explanation in (
            ("threads", "threads lose each other's updates of a counter", atomic_fix),
            ("setjmp", "setjmp returns more often than it is called", f"for setjmp, {no_flag_fix}"),
            (
                "fork",
                "fork returns twice, and the child shares or resets the counters",
                f"for fork, {no_flag_fix}",
            ),
        )
        if call in calls
    ]
    if explanations:
        causes, fixes = zip(*explanations, strict=True)
        cause = "the program uses calls that make counts inconsistent: " + "; ".join(causes)
        if len(causes) > 1 and "threads" in calls:
            cause += "; if the count stays negative with atomic counters, threads are not the cause"
        return cause, "; ".join(fixes)
    if EXTERNAL_THREADS in calls:
        return "threads that a library starts may have lost updates of a counter", atomic_fix
    if may_have_try:
        cause = "the program starts no thread; clang does this after a `try` that cannot throw"
        return cause, (
            "run `covlint report` with the unchanged source, which corrects that; if the count "
            "stays negative, a call did not return, and this function's counts are unreliable"
        )
    exit_kinds = "exec or _exit" if calls & {"exec", "_exit"} else "exit, an exception or a signal"
    cause = f"the program starts no thread; the function may have been interrupted by {exit_kinds}"
    return cause, "do not rely on this function's counts; no flag corrects them"


def _explain_negative_count(
    prediction: ReportPrediction, row: int, calls: set[str]
) -> tuple[str, str]:
    """Return the cause and the fix for a negative count in the record `row`."""
    record_table = prediction.record_table
    path = record_table.get_start_path(row) or ""
    if (impact := prediction.compute_impact([row])) and impact.changes_counts:
        cause = "it gets the counts of another function, or of another build"
        return cause, "fix the other findings on this function first"
    if swift.is_swift(path):
        return (
            "swiftc miscounts `for ... where` and `for case`; or tasks executed the "
            "code concurrently",
            f"in such a loop, {SWIFT_FILTER_FIX}; for tasks, pass `-Xllvm "
            f"-instrprof-atomic-counter-update-all` to swiftc; then {RERUN_TESTS_FIX}",
        )
    if record_table.is_rust[record_table.start_file[row]]:
        return (
            "a call did not return: it panicked, exited, was a dropped future, or was "
            "still running when the program ended",
            f"join every thread before exit, {RERUN_TESTS_FIX}; after a panic, do not rely on "
            "this function's counts",
        )
    has_handler = bool(record_table.flags[row] & MappingFlag.POSSIBLE_HANDLER)
    return _explain_negative_c_count(calls, has_handler and not path.endswith(".c"))


def _select_unexplained(
    prediction: ReportPrediction, build: Build, miscounts: list[Miscount]
) -> list[Miscount]:
    """Return those of `miscounts` for which no other rule has a specific cause."""
    counted = CountedCode.from_prediction(prediction)
    explained = (
        *try_statements.find_try_miscounts(counted, build.source_code),
        *swift.find_filtered_loop_miscounts(counted, build.source_code),
        *swift.find_result_builder_miscounts(counted),
    )
    explained_keys, miscount_keys = (
        make_start_keys(
            prediction.record_table, np.array([miscount.row for miscount in group], np.int64)
        )
        for group in ([miscount for miscount in explained if miscount.changes_coverage], miscounts)
    )
    return [
        miscount
        for miscount, is_explained in zip(
            miscounts, np.isin(miscount_keys, explained_keys), strict=True
        )
        if not is_explained
    ]


@define_rule("negative-count", LINE_UNDERFLOW)
def check_negative_count(prediction: ReportPrediction, build: Build) -> Iterator[Violation]:
    """A count that is derived by subtraction is negative.

    Threads lose increments of non-atomic counters: build C and C++ with `-fprofile-update=atomic`.
    `setjmp`, `fork`, and calls that do not return also make the sums inconsistent, and atomic
    counters do not help. The finding names the calls that the program uses. It is a note if only a
    branch or a part of a line shows the count. Otherwise `covlint report` and `merge` exit 1.
    """
    if not (miscounts := list(find_negative_counts(CountedCode.from_prediction(prediction)))):
        return
    calls = _collect_calls_by_row(prediction, build, [miscount.row for miscount in miscounts])
    for record, miscount in attach_records(
        prediction, _select_unexplained(prediction, build, miscounts)
    ):
        cause, fix = _explain_negative_count(prediction, record.row, calls[record.row])
        if build.runtime_callers[RuntimeFunction.RESET_COUNTERS]:
            cause = (
                "__llvm_profile_reset_counters may have cleared its counters while it was "
                f"running; otherwise {cause}"
            )
            fix = f"{RESET_FIX}; otherwise {fix}"
        yield make_miscount_violation(
            record,
            miscount,
            message="has a negative count",
            cause=cause,
            fix=fix,
            count_only_outcome=REGION_UNDERFLOW,
            is_underflow=True,
        )
