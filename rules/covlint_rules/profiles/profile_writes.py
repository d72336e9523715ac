"""Profile writes. These rules find a module that is written twice, too early or not at all."""

from collections.abc import Iterator
from typing import NamedTuple

from covlint.model import (
    Binary,
    Build,
    BuildCounts,
    IndexedProfile,
    Profile,
    RawProfile,
    RepeatedModule,
    RuntimeCall,
    RuntimeFunction,
    writes_profiles,
)
from covlint.model.miscounts import unwritten
from covlint.model.miscounts.candidates import select_lines_in_regions
from covlint.rule import Outcome, Violation, define_rule, predict_misreport, predict_no_impact
from covlint_rules._write_messages import format_continuous_fix, format_position

REPEATED_COUNTS_EFFECT = (
    "llvm-cov will show counts that are too high, but correctly whether each line was executed"
)
FORK_CAUSE = "a forked child inherits its parent's counts and file name, and writes them again"
FORK_FIX = (
    "if exact counts matter, start the child with posix_spawn or exec; do not reset its counters "
    "or end it with _exit, which both make executed lines show 0"
)
WRITE_CAUSE = f"{RuntimeFunction.WRITE_FILE} writes the counts, and the exit handler does so again"
WRITE_FIX = (
    f"remove the call of {RuntimeFunction.WRITE_FILE}, "
    f"or call `{RuntimeFunction.RESET_COUNTERS}` directly after it"
)
SEPARATE_RUNS_CAUSE = "separate processes appended to one file, and then the sum is correct"


@define_rule(
    "empty-profile",
    predict_misreport("the counts of that run will be missing from the report without a warning"),
)
def check_empty_profile(profile: Profile, build: Build) -> Iterator[Violation]:
    """A profile contains no data.

    The runtime creates the file at start-up and fills it at exit. A process that crashes, is
    killed, or ends through `_exit` or `exec` leaves it empty, and so does a Go program. So does one
    whose pattern has `%c`, if it was built without counter relocation on a platform other than
    Darwin.
    """
    if isinstance(profile, RawProfile) and not profile.size:
        yield Violation(
            message="is empty",
            location=profile.get_location(),
            cause="the process crashed, was killed, ended with _exit or exec, or is still running; "
            "or it used %c without counter relocation",
            fix="check the test log for a crash or a timeout; to keep the counts of such a "
            f"process, {format_continuous_fix(list(filter(writes_profiles, build.binaries)))}",
        )
    elif isinstance(profile, IndexedProfile) and profile.function_count == 0:
        yield Violation(
            message="has no functions",
            location=profile.get_location(),
            cause="the profiles that it was merged from had none",
            fix="pass the raw profiles to covlint, which shows why they are empty",
        )


class _Diagnosis(NamedTuple):
    cause: str
    fix: str
    outcome: Outcome | None = None


def _diagnose_library_copies(
    program: Binary | None, program_copies: RepeatedModule | None
) -> _Diagnosis | None:
    """Return why a library is repeated in a file with `program`; None if that needs no finding."""
    if program is None:
        return _Diagnosis(
            cause="its host loaded and unloaded it several times, and then the sum is correct; "
            "or its host forked",
            fix=f"check whether the host calls fork; {FORK_FIX}",
            outcome=predict_no_impact("after a fork, the counts from before it will be too high"),
        )
    if program_copies is None:  # each dlclose appends a copy, and each dlopen starts from 0
        return None
    if not program_copies.was_reset:  # the finding for the program has the same cause
        return None
    return _Diagnosis(
        cause=f"{program.label} calls {RuntimeFunction.RESET_COUNTERS} after fork, but each "
        "module has its own runtime, so the library keeps the counts of the parent",
        fix="remove the reset, which also makes executed lines show 0; if exact counts matter, "
        "start the child with posix_spawn or exec",
    )


def _diagnose_copies(
    build: Build, profile: RawProfile, copies: RepeatedModule, writers: dict[int | None, Binary]
) -> _Diagnosis | None:
    """Return why `profile` has `copies`, or None if their sum is correct.

    `writers` has the known writers of `profile`, by module index.
    """
    binary = writers.get(copies.module)
    if copies.was_reset or binary in build.runtime_callers[RuntimeFunction.RESET_COUNTERS]:
        return None
    if copies.is_cumulative and binary in build.runtime_callers[RuntimeFunction.WRITE_FILE]:
        return _Diagnosis(cause=WRITE_CAUSE, fix=WRITE_FIX)
    if binary and binary.is_library:
        index = next((index for index, writer in writers.items() if not writer.is_library), None)
        program_copies = next(
            (other for other in profile.repeated_modules if other.module == index), None
        )
        return _diagnose_library_copies(writers.get(index), program_copies)
    if any(writer.container and "fork" in writer.container.calls for writer in writers.values()):
        return _Diagnosis(
            cause=f"{FORK_CAUSE}; or, with no %p in the pattern, {SEPARATE_RUNS_CAUSE}",
            fix=FORK_FIX,
        )
    causes = [SEPARATE_RUNS_CAUSE, "a library forked" if binary else "the process forked"]
    if copies.is_cumulative:
        causes.append(f"it called {RuntimeFunction.WRITE_FILE} before a normal exit")
    note = predict_no_impact(f"in the other cases, {REPEATED_COUNTS_EFFECT}")
    return _Diagnosis(
        cause="; or ".join(causes),
        fix="add `%p` to LLVM_PROFILE_FILE, which gives separate processes their own files; "
        f"after a fork, {FORK_FIX}",
        outcome=note if binary else None,
    )


@define_rule("module-written-twice", predict_misreport(REPEATED_COUNTS_EFFECT))
def check_module_written_twice(profile: RawProfile, build: Build) -> Iterator[Violation]:
    """One raw profile contains the same module more than once, and the copies may share counts.

    A forked child inherits its parent's counters and file name, even with `%p`, and appends them.
    `__llvm_profile_write_file` appends a copy too. Resetting the counters in the child is no fix:
    it loses executed lines, and does not reach shared libraries. A plugin that is loaded several
    times has a copy for each load; that sum is correct, and is not reported. With `%m` the copies
    are summed in the file, and cannot be detected.
    """
    if not profile.repeated_modules:
        return
    origins = build.matching.origins[profile]
    writers = {origin.module: origin.binaries[0] for origin in origins if origin.binaries}
    for copies in profile.repeated_modules:
        if diagnosis := _diagnose_copies(build, profile, copies, writers):
            binary = writers.get(copies.module)
            name = binary.label if binary else "one program or library"
            yield Violation(
                message=f"contains the counts of {name} {copies.copy_count:,} times",
                location=profile.get_location(),
                cause=diagnosis.cause,
                fix=diagnosis.fix,
                outcome=diagnosis.outcome,
            )
            return


def _select_profiled_calls(build: Build, *functions: RuntimeFunction) -> list[RuntimeCall]:
    """Return the calls of `functions` in the binaries that wrote a profile."""
    return [
        call
        for call in build.runtime_calls
        if call.function in functions
        and not build.selection.profiled_binaries.isdisjoint(call.binaries)
    ]


def _may_skip_exit_handlers(binary: Binary) -> bool:
    return binary.container is None or not binary.container.calls.isdisjoint({"_exit", "exec"})


@define_rule(
    "profile-written-before-exit",
    predict_no_impact("if the process then exits normally, the earlier counts will be too high"),
)
def check_profile_written_before_exit(build: Build, counts: BuildCounts) -> Iterator[Violation]:
    """An executed line writes the profile, and the process may continue to a normal exit.

    After `__llvm_profile_write_file`, the exit handler writes the same counts again. After
    `__llvm_profile_dump` it writes nothing, so later counts are lost. A call is not reported if
    its binary also resets the counters, or calls `_exit` or `exec`.
    """
    calls = _select_profiled_calls(build, RuntimeFunction.WRITE_FILE, RuntimeFunction.DUMP)
    has_copies = bool(calls) and any(profile.repeated_modules for profile in build.raw_profiles)
    for call in calls:
        is_dump = call.function is RuntimeFunction.DUMP
        if call.execution_count <= 0 or (has_copies and not is_dump):
            continue  # `module-written-twice` reports the copies
        if any(
            _may_skip_exit_handlers(binary)
            or binary in build.runtime_callers[RuntimeFunction.RESET_COUNTERS]
            for binary in call.binaries
        ):
            continue
        yield Violation.for_function(
            unwritten.find_record(counts, call.row).function,
            message=f"calls {call.function}",
            position=call.position,
            cause=f"{call.function} disables the write at exit" if is_dump else WRITE_CAUSE,
            fix=f"remove the call, or call `{RuntimeFunction.RESET_COUNTERS}` directly after it, "
            "unless the process terminates there",
            outcome=predict_no_impact(
                "any code that is executed after the call will not be counted"
            )
            if is_dump
            else None,
        )


@define_rule(
    "counters-reset", predict_misreport("llvm-cov will show executed lines as not executed")
)
def check_counters_reset(build: Build, counts: BuildCounts) -> Iterator[Violation]:
    """The program calls `__llvm_profile_reset_counters`, which clears counts that were not written.

    That includes the counters of each function on the stack, so its lines after the call show 0
    too. The call even clears its own count. So it is a note, unless the counts prove a reset: an
    executed function has an entry count of 0, or `main` has in a forked child. Then
    `covlint report` and `merge` exit 1.
    """
    calls = _select_profiled_calls(build, RuntimeFunction.RESET_COUNTERS)
    if not (calls := [call for call in calls if call.execution_count <= 0]):
        return
    binaries = {binary for call in calls for binary in call.binaries}
    binaries &= build.selection.profiled_binaries
    reset_rows = unwritten.find_reset_functions(counts, binaries)
    is_proved = bool(reset_rows) or any(
        copies.was_reset for profile in build.raw_profiles for copies in profile.repeated_modules
    )
    calls_by_row = {call.row: call for call in reversed(calls)}
    for row in sorted(reset_rows | calls_by_row.keys()):
        call, lines = calls_by_row.get(row, calls[0]), unwritten.find_uncovered_lines(counts, row)
        message, outcome = "was executed, but has an entry count of 0", None
        if row not in reset_rows:
            message, lines = f"calls {call.function}", select_lines_in_regions(lines, call.region)
            if not is_proved or len(calls_by_row) > 1:
                outcome = predict_no_impact("its lines there will show 0 even if they are executed")
        yield Violation.for_function(
            unwritten.find_record(counts, row).function,
            message=message,
            position=call.position if row == call.row else None,
            cause=f"{call.function} at {format_position(call.position)} clears all counters, "
            "also those of the functions that have not returned",
            fix=f"remove the call, or call `{RuntimeFunction.WRITE_FILE}` directly before it",
            outcome=outcome,
            unknown_lines=lines,
            is_undecided=outcome is None,
        )


@define_rule(
    "destructor-after-write",
    predict_misreport("llvm-cov will show it, and the code that only it calls, as not executed"),
)
def check_destructor_after_write(counts: BuildCounts) -> Iterator[Violation]:
    """A destructor runs at exit, after the profile is written.

    An exit handler writes the profile. A function with the `destructor` attribute runs after all
    exit handlers; in a shared library, only if the attribute has a priority. The destructor of a
    global C++ object is an exit handler that was registered earlier, so it also runs later.
    """
    for binary, row in unwritten.iterate_uncounted_destructors(counts):
        yield Violation.for_function(
            unwritten.find_record(counts, row).function,
            message="is a destructor, and runs at exit after the profile is written",
            cause="an exit handler writes the profile before `.fini_array` runs, and before "
            "global C++ objects are destroyed",
            fix=f"call it from a test; or {format_continuous_fix([binary])}",
            unknown_lines=unwritten.find_uncovered_lines(counts, row),
        )
