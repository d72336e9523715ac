"""Counter expressions."""

from collections.abc import Iterator

from covlint.model import HUGE_COUNTER_ID, Functions, MappingFlag
from covlint.rule import (
    Violation,
    define_rule,
    make_flag_violations,
    predict_crash,
    predict_no_impact,
)
from covlint.toolchain import releases
from covlint.toolchain.releases import Release
from covlint_rules._messages import REBUILD_FIX


@define_rule(
    "expression-cycle",
    predict_crash("llvm-cov will exhaust its memory or its stack"),
    repairable=True,
    mapping_flags=MappingFlag.EXPRESSION_CYCLE,
)
def check_expression_cycle(functions: Functions) -> Iterator[Violation]:
    """A region's count depends on an expression that depends on itself.

    A cycle that no region reaches is harmless, and is not reported.
    """
    for function in functions.find_flagged_functions(MappingFlag.EXPRESSION_CYCLE):
        yield Violation.for_function(
            function,
            message=f"has a count in which {function.detail} depends on itself",
            fix=REBUILD_FIX,
        )


@define_rule(
    "deep-expression",
    predict_crash("llvm-cov will overflow its stack"),
    repairable=True,
    mapping_flags=MappingFlag.DEEP_EXPRESSION,
)
def check_deep_expression(functions: Functions, release: Release) -> Iterator[Violation]:
    """A count is a chain of 100,000 or more expressions, and LLVM 17 and older recurse on it."""
    is_affected = release.has_behaviour(releases.RECURSES_INTO_EXPRESSIONS)
    affected_releases = releases.format_releases(releases.RECURSES_INTO_EXPRESSIONS)
    if release.is_explicit and not is_affected:
        return
    for function in functions.find_flagged_functions(MappingFlag.DEEP_EXPRESSION):
        yield Violation.for_function(
            function,
            message=f"has a count that is {function.detail} expressions deep",
            fix="use LLVM 18 or later",
            outcome=None
            if is_affected
            else predict_no_impact(f"{affected_releases} would overflow their stack"),
        )


@define_rule(
    "explosive-expression",
    predict_crash("llvm-cov will hang"),
    repairable=True,
    mapping_flags=MappingFlag.EXPONENTIAL_EXPRESSION,
)
def check_explosive_expression(functions: Functions) -> Iterator[Violation]:
    """A function's expressions reuse each other so often that evaluation takes a billion steps.

    llvm-cov does not cache results, so each level of reuse doubles its work.
    """
    return make_flag_violations(
        functions,
        MappingFlag.EXPONENTIAL_EXPRESSION,
        message="has counts that take over a billion steps to evaluate",
        fix="rebuild the file; if the problem persists, split the function",
    )


@define_rule(
    "huge-counter-id",
    predict_crash("llvm-cov will allocate gigabytes, or drop the function if it was executed"),
    repairable=True,
)
def check_huge_counter_id(functions: Functions, release: Release) -> Iterator[Violation]:
    """A region uses a counter id of 134 million or higher.

    For a function that is not in the profile, llvm-cov allocates that many counters.
    """
    is_possible = functions.record_table.overall_max_counter_id >= HUGE_COUNTER_ID
    if is_possible and release.has_behaviour(releases.SIZES_COUNTERS_BY_ID):
        for function in functions.select_functions(
            functions.mark_counter_overruns(HUGE_COUNTER_ID)
        ):
            yield Violation.for_function(
                function,
                message=f"uses counter {functions.find_max_counter_id(function.row):,}",
                fix=REBUILD_FIX,
            )
