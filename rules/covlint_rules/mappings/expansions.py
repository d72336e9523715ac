"""Macro expansions. These rules check a function's files and the expansions that link them."""

from collections.abc import Iterator

from covlint.model import Functions, MappingFlag
from covlint.rule import (
    Violation,
    define_rule,
    make_flag_violations,
    predict_count_loss,
    predict_crash,
    predict_misreport,
    predict_no_impact,
)
from covlint.toolchain import releases
from covlint.toolchain.releases import Release
from covlint_rules._messages import REBUILD_FIX


@define_rule(
    "no-files",
    predict_count_loss("llvm-cov will omit the function from every summary"),
    repairable=True,
    mapping_flags=MappingFlag.NO_FILES,
)
def check_no_files(functions: Functions, release: Release) -> Iterator[Violation]:
    """A function's mapping lists no source file. The lcov exporter of LLVM 19 and older crashes."""
    outcome = None
    if release.has_behaviour(releases.LCOV_NEEDS_A_FILE):
        outcome = predict_crash("llvm-cov export -format=lcov will crash")
    return make_flag_violations(
        functions,
        MappingFlag.NO_FILES,
        message="belongs to no source file",
        fix=REBUILD_FIX,
        outcome=outcome,
    )


@define_rule(
    "no-main-file",
    predict_count_loss(
        "llvm-cov will omit the function from every summary, and crash with -show-functions"
    ),
    repairable=True,
    mapping_flags=MappingFlag.NO_MAIN_FILE,
)
def check_no_main_file(functions: Functions) -> Iterator[Violation]:
    """Every file of a function is the target of an expansion, so it has no main file."""
    return make_flag_violations(
        functions,
        MappingFlag.NO_MAIN_FILE,
        message="has only files that are expansion targets",
        fix=REBUILD_FIX,
    )


@define_rule(
    "expansion-cycle",
    predict_crash("llvm-cov report and export will overflow their stack"),
    repairable=True,
    mapping_flags=MappingFlag.EXPANSION_CYCLE | MappingFlag.SIDE_EXPANSION_CYCLE,
)
def check_expansion_cycle(functions: Functions, release: Release) -> Iterator[Violation]:
    """A macro expansion contains itself.

    Up to LLVM 22 this matters only if it is reachable from the function's main file.
    """
    outcome = None
    if not release.has_behaviour(releases.SUMMARISES_EXPANSIONS):
        outcome = predict_crash("llvm-cov show -show-expansions will overflow its stack")
    flags = [MappingFlag.EXPANSION_CYCLE]
    if release.has_behaviour(releases.RECURSES_INTO_EVERY_EXPANSION):
        flags.append(MappingFlag.SIDE_EXPANSION_CYCLE)
    for flag in flags:
        for function in functions.find_flagged_functions(flag):
            yield Violation.for_function(
                function,
                message=f"has a macro, {function.detail}, that expands itself",
                fix=REBUILD_FIX,
                outcome=outcome,
            )


@define_rule(
    "explosive-expansion",
    predict_crash("llvm-cov report and export will hang"),
    repairable=True,
    mapping_flags=MappingFlag.EXPONENTIAL_EXPANSION,
)
def check_explosive_expansion(functions: Functions) -> Iterator[Violation]:
    """Macro expansions share their targets so often that they expand to a billion copies."""
    return make_flag_violations(
        functions,
        MappingFlag.EXPONENTIAL_EXPANSION,
        message="has expansions that produce over a billion copies",
        fix=REBUILD_FIX,
    )


@define_rule(
    "many-expansions",
    predict_no_impact(
        "llvm-cov will be slow: its run time is quadratic in the number of expansions"
    ),
    mapping_flags=MappingFlag.MANY_EXPANSIONS,
)
def check_many_expansions(functions: Functions) -> Iterator[Violation]:
    """One function expands 10,000 macros or more."""
    return make_flag_violations(
        functions,
        MappingFlag.MANY_EXPANSIONS,
        message="expands 10,000 macros or more",
        fix="split the function",
    )


@define_rule(
    "empty-file",
    predict_misreport("llvm-cov will count the macro as not executed"),
    mapping_flags=MappingFlag.EXPANDS_EMPTY_FILE | MappingFlag.FOLLOWS_EMPTY_FILE,
)
def check_empty_file(functions: Functions, release: Release) -> Iterator[Violation]:
    """One of a function's files has no regions.

    An expansion takes its count from the first region of its target, so it has none. LLVM 23
    also reads the counts of the file that follows an empty one as 0.
    """
    yield from make_flag_violations(
        functions,
        MappingFlag.EXPANDS_EMPTY_FILE,
        message="expands a macro that has no regions",
        fix=REBUILD_FIX,
    )
    if release.has_behaviour(releases.SKIPS_FILE_AFTER_EMPTY_ONE):
        yield from make_flag_violations(
            functions,
            MappingFlag.FOLLOWS_EMPTY_FILE,
            message="has regions that follow a file without regions",
            fix=REBUILD_FIX,
            outcome=predict_misreport("llvm-cov will show them as not executed"),
        )
