"""Incomplete inputs."""

from collections.abc import Iterator

from covlint.model import Binary, Build, InputLocation, InputRole, Script
from covlint.rule import RuleProperty, Violation, define_rule, predict_misreport, predict_rejection
from covlint_rules._messages import MERGE_FAILURE_EFFECT, NO_DATA, UNRECOGNISED

INSTRUMENTATION_FIX = (
    "build with `-fprofile-instr-generate -fcoverage-mapping`, or Rust with "
    "`-Cinstrument-coverage`, and pass the build directory"
)
MISSING_PROFILES_FIX = (
    "if it is for profiles, set LLVM_PROFILE_FILE to an absolute path in it and run the tests; a "
    "test program that crashes or is killed writes none"
)


@define_rule(
    "empty-folder",
    predict_rejection(
        "no input files specified", "the run exits 2, unless --allow-empty is passed"
    ),
    other_messages=(
        "{profile}: No such file or directory",
        "could not read profile data!No such file or directory",
    ),
    properties=RuleProperty.INCOMPLETE_INPUTS,
)
def check_empty_folder(build: Build) -> Iterator[Violation]:
    """An input directory contains nothing to check: no instrumented binary, and no profile.

    If it is the directory of profiles, the tests wrote none there. Set `LLVM_PROFILE_FILE` to an
    absolute path, since tests run in other directories, and link with `-fprofile-instr-generate`. A
    process that crashes, is killed or calls `_exit` writes nothing either.
    """
    checked_paths = {
        input_file.path
        for input_file in build.inputs
        if not input_file.skipped and build.plan.roles.get(input_file) is not InputRole.BUILD_TOOL
    }
    input_paths = {input_file.path for input_file in build.inputs}
    has_programs = bool(build.plan.llvm_cov_binaries)
    for directory, paths in build.directories.items():
        # An unreadable file is already reported as a failure.
        if checked_paths.isdisjoint(paths) and paths <= input_paths:
            yield Violation(
                message="found nothing to check: no instrumented binary, and no profile",
                location=InputLocation(directory),
                fix=MISSING_PROFILES_FIX if has_programs else INSTRUMENTATION_FIX,
            )


@define_rule(
    "nothing-to-report",
    predict_rejection(NO_DATA, "the run exits 2, unless --allow-empty is passed"),
    properties=RuleProperty.INCOMPLETE_INPUTS,
)
def check_nothing_to_report(build: Build) -> Iterator[Violation]:
    """There are profiles, but llvm-cov can report on none of the programs among the inputs.

    The programs were stripped or built without `-fcoverage-mapping`, are for another `--arch`, or
    are wrapper scripts. libtool keeps the real program in `.libs`.
    """
    if build.plan.llvm_cov_binaries or InputRole.MERGED not in build.plan.roles.values():
        return
    programs = [
        program
        for program in build.inputs
        if isinstance(program, Binary)
        and program.is_linked
        and program.skipped
        and not program.is_build_tool
    ]
    wrappers = [
        script
        for script in build.inputs
        if isinstance(script, Script) and not script.has_coverage_settings
    ]
    if programs:  # prefer a program with coverage sections: its diagnosis is the most specific
        program = min(
            programs, key=lambda program: not (program.container and program.container.sections)
        )
        if not program.has_mapping:
            reason = "has no coverage mapping"
            fix = f"if it was stripped, pass the original; otherwise {INSTRUMENTATION_FIX}"
        elif program.is_debug_file:
            reason, fix = "is a debug file", "pass the program itself"
        else:
            reason, fix = f"is not for {build.options.arch}", "correct or omit --arch"
        yield Violation(
            message=f"it {reason}, and the inputs have no other program for the profiles",
            location=program.get_location(),
            fix=fix,
        )
    elif wrappers:
        message = "it is a script, and the inputs have no program for the profiles"
        fix = "pass the program that it starts, which libtool keeps in .libs"
        yield Violation(message=message, location=wrappers[0].get_location(), fix=fix)


@define_rule(
    "stray-file",
    predict_misreport(f"with that directory as input, {MERGE_FAILURE_EFFECT}"),
    other_messages=(UNRECOGNISED,),
    properties=RuleProperty.FIXED_BY_MERGE,
)
def check_stray_file(build: Build) -> Iterator[Violation]:
    """A directory of raw profiles also contains a file that is not a profile.

    llvm-profdata reads every file in an input directory, and fails on an unrecognised one. It
    reads plain text as a text profile, and then reports truncated or malformed data.
    """
    for path in build.unexpected_files:
        fix = "move it to another directory, or pass only *.profraw to llvm-profdata"
        yield Violation(
            message="is not a profile, but is in a directory of raw profiles",
            location=InputLocation(path),
            fix=fix,
        )
