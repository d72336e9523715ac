"""What `covlint run` recorded about its test command."""

import os
from collections.abc import Iterator
from fnmatch import fnmatch

from covlint.model import (
    CONTINUOUS_PATTERN,
    DEFAULT_PROFILE_NAME,
    POOLED_PATTERN,
    Binary,
    Build,
    InputLocation,
    RunDirectory,
    find_signature_collisions,
    supports_continuous_mode,
    writes_profiles,
)
from covlint.rule import Violation, define_rule, predict_count_loss, predict_misreport

_RUN_AGAIN_FIX = "repeat `covlint run`, which selects the pattern for the binaries that exist"


@define_rule(
    "failed-test-command",
    predict_misreport("the report lacks the counts of tests that did not run or did not finish"),
)
def check_failed_test_command(build: Build) -> Iterator[Violation]:
    """The test command of `covlint run` exited with a nonzero status.

    The report is still written, and `run` exits with that status. Test runners often stop at the
    first failure, and a process that crashes writes no profile unless it uses `%c`.
    """
    for run in build.run_directories:
        for command, status in dict.fromkeys(run.record.failures):
            yield Violation(
                message=f"the test command `{command}` failed with exit status {status}",
                location=InputLocation(run.path),
                fix="fix the tests, and repeat `covlint run` without --append",
            )


@define_rule("profile-outside-run", predict_misreport("its counts are included, but may be wrong"))
def check_profile_outside_run(build: Build) -> Iterator[Violation]:
    """A process of `covlint run` ignored the run's pattern, and wrote a file that others may share.

    It was started without `LLVM_PROFILE_FILE`, or with another value. Each process overwrites
    `default.profraw`, and one with `%m` in its pattern adds to an existing file, so `run`, `report`
    and `merge` exit 1 for those. A new `default_*.profraw` has exact counts, and is only named.
    """
    for run in build.run_directories:
        for record_path, existed in run.record.external_profiles.items():
            name = os.path.basename(record_path)
            fix, outcome = "pass the inherited LLVM_PROFILE_FILE on to every test process", None
            if name == "default.profraw":
                cause = (
                    "each process without LLVM_PROFILE_FILE overwrites the previous one's counts"
                )
            elif existed:
                cause = "it already existed, so it may include or replace earlier counts"
                fix += ", or delete the file before the run"
            elif fnmatch(name, DEFAULT_PROFILE_NAME):
                cause = "a process was started without LLVM_PROFILE_FILE"
                outcome = predict_misreport(
                    "its counts are included, but such a file in another directory would be missed"
                )
            else:
                continue
            yield Violation(
                message=f"was written during the run, but outside {run.path}",
                location=InputLocation(run.resolve_path(record_path)),
                cause=cause,
                fix=fix,
                outcome=outcome,
                is_undecided=outcome is None,
            )


def _list_writers(build: Build, run: RunDirectory) -> list[Binary]:
    """Return the reported programs and libraries under the path arguments of `run`."""
    return [
        binary
        for binary in build.plan.reported_binaries
        if writes_profiles(binary) and run.covers_path(binary.path)
    ]


@define_rule("run-pattern-mismatch", predict_count_loss("its counts are lost, or added to others"))
def check_run_pattern_mismatch(build: Build) -> Iterator[Violation]:
    """The test command built a binary for which the pattern of `covlint run` is wrong.

    `run` selects its pattern before it starts the command. A binary that is built later may lack
    the counter relocation that `%c` needs, or get the same file name from `%m` as another one.
    """
    for run in build.run_directories:
        if run.record.pattern == POOLED_PATTERN:
            for first, binary in find_signature_collisions(_list_writers(build, run)):
                yield Violation(
                    message=f"gets the same profile names from `%4m` as {first.label}",
                    location=binary.get_location(),
                    fix=_RUN_AGAIN_FIX,
                )
        elif run.record.pattern == CONTINUOUS_PATTERN:
            for binary in _list_writers(build, run):
                if not supports_continuous_mode(binary):
                    yield Violation(
                        message="does not support `%c`, which the pattern of the run has",
                        location=binary.get_location(),
                        fix=_RUN_AGAIN_FIX,
                    )
