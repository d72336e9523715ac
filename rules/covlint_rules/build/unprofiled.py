"""Binaries without a profile."""

from bisect import bisect_left
from collections.abc import Iterator

from covlint.model import (
    Binary,
    Build,
    BuildCounts,
    LineImpact,
    LookupResult,
    supports_continuous_mode,
)
from covlint.rule import (
    Violation,
    define_rule,
    predict_misreport,
)
from covlint.support.arrays import NO_INTS, mark_members
from covlint_rules.build._profile_causes import (
    MissingProfileCauses,
    is_go_program,
)

REMAINING_CODE_EFFECT = "llvm-cov will show the rest of its code as not executed"
OMITTED_CODE_EFFECT = (
    "llvm-cov will omit its functions whose names a profile has with another hash, "
    "and show any others as never run"
)


def _has_mismatched_function(counts: BuildCounts, binary: Binary) -> bool:
    """Return whether llvm-cov omits a real function of `binary` because of its structural hash."""
    if not counts.prediction:
        return False
    lookup = counts.prediction.lookup
    rows = lookup.rows[lookup.result == LookupResult.HASH_MISMATCH]
    rows = rows[~lookup.record_table.is_unused[rows]]
    return bool(mark_members(rows, binary.contents.selected_rows).any())


def _describe_collision_counts(
    build: Build, counts: BuildCounts, binary: Binary
) -> tuple[str, LineImpact | None]:
    """Return a message suffix and the impact of name collisions on the unprofiled `binary`.

    The suffix is "" if no line of `binary` is falsely covered.
    """
    rows = binary.contents.selected_rows
    rows = rows[build.record_table.shares_name[rows] & ~build.selection.is_in_profiled_binary(rows)]
    prediction = counts.prediction
    impact = prediction.compute_impact(rows) if prediction else None
    if prediction is None or impact is None or not len(impact.false_covered):
        return "", impact

    def has_false_coverage_up_to(last_index: int) -> bool:
        return len((prediction.compute_impact(rows[: last_index + 1]) or impact).false_covered) > 0

    row = rows[bisect_left(range(len(rows)), True, key=has_false_coverage_up_to)]
    name = binary.get_function_id(int(build.record_table.name_hash[row])).name or b""
    function = f"its `{name.decode()}`" if name.isalnum() else "one of its functions"
    return f", and {function} gets the counts of another function with the same name", impact


@define_rule("unprofiled-binary", predict_misreport("llvm-cov will show its code as never run"))
def check_unprofiled_binary(build: Build, counts: BuildCounts) -> Iterator[Violation]:
    """A program or library wrote no profile, although others did.

    No test ran it; or it crashed or was killed, which with `%m` leaves no file; or it wrote to
    another location. Each shared library writes its own counts in its own exit handler, so
    `__llvm_profile_dump` in the program does not write them. The finding lists the possible causes,
    ordered by the evidence in the inputs.
    A binary whose functions are all in profiled programs needs no profile, and is not reported.
    """
    if not build.selection.has_programs_and_profiles:
        return
    causes = MissingProfileCauses(build)
    for binary in build.selection.unprofiled_binaries:
        if (
            binary not in build.selection.stale_binaries
            and not binary.lacks_runtime
            and build.selection.adds_lines(binary)
        ):
            collision_suffix, impact = _describe_collision_counts(build, counts, binary)
            outcome = predict_misreport(REMAINING_CODE_EFFECT) if collision_suffix else None
            if not collision_suffix and _has_mismatched_function(counts, binary):
                outcome = predict_misreport(OMITTED_CODE_EFFECT)
            # No file shows which lines it executed, so the number of lost lines is not 0.
            has_zero_impact = impact is not None and not (
                len(impact.false_covered) or len(impact.false_uncovered)
            )
            advice = causes.explain_binary(binary)
            message = f"wrote no profile{collision_suffix}"
            yield Violation(
                message=message,
                location=binary.get_location(),
                cause=advice.cause,
                fix=advice.fix,
                outcome=outcome,
                impact=None if has_zero_impact else impact,
                unknown_lines=NO_INTS if has_zero_impact else None,
            )


def _may_skip_exit_handlers(host: Binary) -> bool:
    return is_go_program(host) or bool(host.container and "_exit" in host.container.calls)


@define_rule(
    "host-skips-exit-handlers",
    predict_misreport("llvm-cov will show the code that only this host executes as not executed"),
)
def check_host_skips_exit_handlers(build: Build) -> Iterator[Violation]:
    """A library has profiles, but one of the programs that load it ends without exit handlers.

    Each shared library writes its counts in its own exit handler. Go terminates with a system
    call, and runs none. A program that calls `__llvm_profile_dump` or `__llvm_profile_write_file`
    before `_exit` writes only its own counts. A library that supports `%c`, or that calls the
    runtime itself, is not reported.
    """
    has_go_program = any(isinstance(item, Binary) and is_go_program(item) for item in build.inputs)
    if not (has_go_program or build.runtime_calls):
        return
    causes, callers = MissingProfileCauses(build), set().union(*build.runtime_callers.values())
    for library in build.selection.reported_binaries:
        if not library.is_library or library not in build.selection.profiled_binaries:
            continue
        if supports_continuous_mode(library) or library in callers:
            continue
        hosts = list(filter(_may_skip_exit_handlers, causes.find_hosts(library)))
        if advice := next(causes.iterate_host_advice(library, hosts), None):
            yield Violation(
                message="writes no counts in a process that skips the exit handlers",
                location=library.get_location(),
                cause=advice.cause,
                fix=advice.fix,
            )
