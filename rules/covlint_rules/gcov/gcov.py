"""gcov notes and data. `llvm-cov gcov` exits 0 on all of these problems."""

import os
import shlex
from collections.abc import Iterator

from covlint.model import (
    Build,
    DefectKind,
    GcovData,
    GcovFile,
    GcovHeader,
    GcovPair,
    MatchedGcovPair,
)
from covlint.rule import (
    Violation,
    define_rule,
    predict_count_loss,
    predict_misreport,
    predict_no_impact,
)
from covlint_rules._messages import format_count

RERUN_FIX = "delete the .gcda files, and run the tests again"
ZERO_COUNTS_EFFECT = "gcov will show the code as not executed"
MOVED_OBJECT_CAUSE = "a compiler cache or a copy moved the object after it was compiled"
PROFILE_DIR_CAUSE = "its compile command has -fprofile-dir"
OTHER_BUILD_CAUSE = (
    "the code was recompiled after the run; or, if a new run does not help, a program was not "
    "linked again"
)
REBUILD_AND_RERUN_FIX = "finish the build, delete the .gcda files, and run the tests again"
CLANG_9_VERSION = 42
CAUSES = frozendict(
    {
        DefectKind.GCOV_EMPTY: "the process terminated between creating and writing the file",
        DefectKind.GCOV_TRUNCATED: "the process terminated while writing the file, or the "
        "disk was full",
        DefectKind.GCOV_REPEATED: "it was written twice, or over a longer file from another build",
    }
)


@define_rule(
    "damaged-gcov-file",
    predict_count_loss("gcov will lose the counts after that offset, possibly without a warning"),
    other_messages=(
        "unexpected end of memory buffer",
        "not a gcov data file",
        "Invalid .gcda File!",
        "cannot merge previous GCDA file",
    ),
)
def check_damaged_gcov_file(file: GcovFile) -> Iterator[Violation]:
    """A `.gcda` or `.gcno` file is empty, truncated, malformed or written twice."""
    for defect in file.defects:
        is_repeated = defect.kind is DefectKind.GCOV_REPEATED
        yield Violation(
            message=f"is corrupt: {defect.detail}",
            location=file.get_location(defect.offset),
            cause=CAUSES.get(defect.kind),
            fix=RERUN_FIX if file.is_data else f"recompile its source, {REBUILD_AND_RERUN_FIX}",
            outcome=predict_misreport("gcov will ignore the data after the first copy")
            if is_repeated
            else None,
        )


@define_rule(
    "missing-gcov-notes", predict_misreport("gcov will not report on it", "cannot open notes file")
)
def check_missing_gcov_notes(file: GcovFile, build: Build) -> Iterator[Violation]:
    """A `.gcda` file has no `.gcno` file, either in its directory or among the inputs.

    For data that `GCOV_PREFIX` moved, pass the build directory to covlint too. Notes without data
    are valid: that code was not executed.
    """
    if file.is_data and file.notes is None and not build.options.committed:
        yield Violation(
            message="has no notes file (.gcno)",
            location=file.get_location(),
            fix="keep the .gcno files of the build, and pass their directory",
        )


@define_rule(
    "misplaced-gcov-data",
    predict_misreport(ZERO_COUNTS_EFFECT, "cannot open data file, assuming not executed"),
)
def check_misplaced_gcov_data(build: Build) -> Iterator[Violation]:
    """An object writes its data file to another directory than that of its notes.

    The compiler stores the absolute path of the data file in the object. A compiler cache or a copy
    of the build directory moves the object and its notes, but not that path. This is reported if
    that data file exists, and the notes have none beside them. It is a note if all data is in a
    directory without notes, as with `-fprofile-dir`. Data that `GCOV_PREFIX` moved is not reported.
    """
    if build.options.committed:
        return
    has_data_beside_notes = any(file.is_beside_notes for file in build.gcov_files)
    for file in build.gcov_files:
        if not (data := file.misplaced_data):
            continue
        causes = [MOVED_OBJECT_CAUSE, PROFILE_DIR_CAUSE]
        is_intended = not (has_data_beside_notes or data.has_other_notes)
        command = shlex.join(["cp", data.path, os.path.dirname(file.path) or os.curdir])
        yield Violation(
            message=f"has no data file beside it, because its object writes {data.path}",
            location=file.get_location(),
            cause="; or ".join(reversed(causes) if is_intended else causes),
            fix=f"if only this build wrote that file, run `{command}`; otherwise compile its "
            "source here without the cache or that option, link, and run the tests again",
            outcome=predict_no_impact("gcov will show the code as not executed until it is copied")
            if is_intended
            else None,
        )


@define_rule(
    "stale-gcov-data",
    predict_count_loss(ZERO_COUNTS_EFFECT),
    other_messages=(
        "stamp mismatch with notes file",
        "file checksums do not match",
        "GCOV versions do not match",
    ),
)
def check_stale_gcov_data(file: GcovFile, pair: GcovPair) -> Iterator[Violation]:
    """A data file is from an earlier build than its notes: its version or stamp differs."""
    notes, data = pair.notes_header, pair.data_header
    if notes.version_text != data.version_text:
        yield Violation(
            message=f"has version {data.version_text}, but {pair.notes_path} has "
            f"{notes.version_text}",
            location=file.get_location(4),
            cause="they come from different compilers",
            fix=REBUILD_AND_RERUN_FIX,
        )
    elif notes.stamp != data.stamp:
        yield Violation(
            message=f"is from another build than {pair.notes_path} "
            f"(stamp {data.stamp:#010x}, not {notes.stamp:#010x})",
            location=file.get_location(8),
            cause=OTHER_BUILD_CAUSE,
            fix=REBUILD_AND_RERUN_FIX,
        )


@define_rule(
    "mismatched-gcov-function",
    predict_count_loss("gcov will stop at that function, and show the rest as not executed"),
    other_messages=(
        "GCOV_TAG_COUNTER_ARCS mismatch",
        "checksum mismatch, (",
        "profile mismatch for",
    ),
)
def check_mismatched_gcov_function(file: GcovFile, pair: MatchedGcovPair) -> Iterator[Violation]:
    """A function's checksums or number of counts differ between notes and data.

    A program built by clang writes its own stamp into old data before the merge fails, so equal
    stamps prove nothing.
    """
    has_missing_functions = pair.has_missing_functions
    for function_pair in pair.functions:
        notes_function, data_function = function_pair.notes_function, function_pair.data_function
        if function_pair.is_consistent or not (data_function or has_missing_functions):
            continue
        location = file.get_location(data_function.offset if data_function else None)
        if notes_function is None:
            yield Violation(
                message="has counts for a function that its notes do not have",
                location=location,
                cause=OTHER_BUILD_CAUSE,
                fix=REBUILD_AND_RERUN_FIX,
            )
            continue
        if data_function is None:
            message = "is in the notes, but not in the data"
        elif data_function.identity != notes_function.identity:
            data_checksums, notes_checksums = (
                _format_checksums(data_function.identity[1:]),
                _format_checksums(notes_function.identity[1:]),
            )
            message = (
                f"has the checksums {data_checksums} in the data, but "
                f"{notes_checksums} in the notes"
            )
        else:
            count_text = format_count(data_function.size, "count")
            message = (
                f"has {count_text} in the data, but "
                f"{function_pair.expected_counter_count} in the notes"
            )
        yield Violation(
            message=message,
            location=location,
            function=pair.get_function_id(notes_function),
            position=pair.get_position(notes_function),
            cause=OTHER_BUILD_CAUSE,
            fix=REBUILD_AND_RERUN_FIX,
        )


def _format_checksums(words: tuple[int, ...]) -> str:
    return "/".join(f"{word:08x}" for word in words)


@define_rule(
    "negative-arc",
    predict_misreport("gcov will print wrong counts for it, and gcovr or lcov 2 may fail on them"),
    other_messages=("Got negative hit value", "NegativeHits", "Unexpected negative"),
)
def check_negative_arc(file: GcovFile, pair: MatchedGcovPair, build: Build) -> Iterator[Violation]:
    """A branch of a function has a negative count.

    Only some arcs have counters, and the rest are derived by subtraction. Threads lose increments
    of non-atomic counters, which makes the sums inconsistent. With clang, so does a call that
    throws, exits or forks; an error of at most one for each run is attributed to that, and is a
    note.
    """
    for function, offset, value, line in pair.find_negative_arcs():
        fix = outcome = None
        if file.is_from_clang and -value <= build.max_clang_gcov_runs:
            outcome = predict_no_impact(
                "a process that forks or exits in a call leaves its counts off by one"
            )
        else:
            fix = f"if the program has threads, build with `-fprofile-update=atomic`, {RERUN_FIX}"
        yield Violation(
            message=f"has a branch with a count of {value:,}",
            location=file.get_location(offset),
            function=pair.get_function_id(function),
            position=pair.get_position(function, line),
            fix=fix,
            outcome=outcome,
        )


@define_rule("unexpected-run-count", predict_misreport("the counts of the other runs are lost"))
def check_unexpected_run_count(file: GcovFile, data: GcovData, build: Build) -> Iterator[Violation]:
    """The run count of a data file differs from `--expect-runs`.

    A process that crashes writes no data. Processes that race to create the file, or write to a
    file system without working locks, overwrite each other and leave a well-formed file. Only the
    run count reveals either. clang's runtime counts runs in only one data file of a program and
    leaves the others at 1, so pass them all.
    """
    expected = build.options.expect_runs
    if expected is None or data.run_count in (None, expected):
        return
    may_be_uncounted = data.run_count == 1 and file.is_from_clang
    if may_be_uncounted and build.max_clang_gcov_runs > 1:
        return
    message = f"records {format_count(data.run_count or 0, 'run')}, not {expected:,}"
    if (data.run_count or 0) > expected:
        yield Violation(
            message=message,
            location=file.get_location(),
            cause="the file is from before these runs; or, if a new file has the same excess, the "
            "tests fork or start more processes than expected",
            fix=f"{RERUN_FIX}; if that does not help, pass `--expect-runs {data.run_count}`",
            outcome=predict_misreport("counts of earlier or additional runs are included"),
        )
        return
    cause = (
        "a process was not started, crashed, was killed or called _exit; or, if "
        "serial runs give the expected number, concurrent processes overwrote each other's data"
    )
    fix = (
        "make each process exit normally; run them serially, or on a file system with working "
        f"locks; then {RERUN_FIX}"
    )
    if may_be_uncounted:
        fix = f"pass all data files of the program to covlint; if they agree, {fix}"
    yield Violation(message=message, location=file.get_location(), cause=cause, fix=fix)


@define_rule(
    "gcov-creation-race",
    predict_no_impact("processes that create the file concurrently can lose counts silently"),
)
def check_gcov_creation_race(
    file: GcovFile, header: GcovHeader, build: Build
) -> Iterator[Violation]:
    """A data file comes from a runtime that does not lock the file while creating it.

    Use `--expect-runs` to see whether a run was lost.
    """
    if file.is_data and header.version == CLANG_9_VERSION:
        fix = "build with a current clang"
        if build.options.expect_runs is None:
            fix = f"{fix}; until then, pass --expect-runs to detect a lost run"
        yield Violation(
            message=f"was written by {header.producer}", location=file.get_location(), fix=fix
        )
