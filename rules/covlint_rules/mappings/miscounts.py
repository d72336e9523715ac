"""Miscounted control flow. These counts are wrong although every file is valid."""

from collections.abc import Iterator

from covlint.model import Build, ReportPrediction
from covlint.model.miscounts import async_closures, gaps, try_statements
from covlint.model.miscounts.candidates import CountedCode
from covlint.model.miscounts.unreached_calls import UnreachedCalls
from covlint.rule import Violation, define_rule, predict_no_impact
from covlint_rules.mappings._miscounts import (
    FALSE_COVERED,
    FALSE_UNCOVERED,
    REPORT_FIX,
    WRONG_COVERAGE,
    make_miscount_violations,
)


@define_rule("zero-gap", FALSE_UNCOVERED)
def check_zero_gap(prediction: ReportPrediction, build: Build) -> Iterator[Violation]:
    """A line has count 0 because the previous statement may terminate control flow, but did not.

    clang gives the gap between the two statements a count of 0, and llvm-cov carries it into the
    next line. clang 14 does so after `assert` in C++, and after any `?:` with a `throw` or a call
    like `abort()` in it. Later releases still do after `||` and `&&`, and after some loops and
    blocks with a `break`, `goto` or `return` inside.
    """
    return make_miscount_violations(
        prediction,
        gaps.find_zero_gap_miscounts(CountedCode.from_prediction(prediction), build.source_code),
        message="has a line that is not counted, because of the code before it",
        cause="clang treats a jump, a throw, an assert or a call like `exit` as the end of control "
        "flow, even a conditional one; it is inside the preceding statement or block, or inside "
        "the macro whose arguments the line continues",
        fix="write `(void)0;` after that statement, on its last line; if the line only "
        f"continues the arguments of a macro, put them on one line; or {REPORT_FIX}",
    )


@define_rule("miscount-after-constexpr", WRONG_COVERAGE)
def check_miscount_after_constexpr(
    prediction: ReportPrediction, build: Build
) -> Iterator[Violation]:
    """The lines after an `if constexpr` that returns get the counts of the wrong instantiation.

    The instantiation that returns gives the next line a count of 0, which hides the counts of the
    others. From clang 18, the lines after that one count as executed even where it returned.
    """
    return make_miscount_violations(
        prediction,
        gaps.find_constexpr_miscounts(CountedCode.from_prediction(prediction), build.source_code),
        message="has wrong counts after an `if constexpr`",
        cause="clang does not count the code after a branch that returns in only some "
        "instantiations",
        fix=f"put the rest of the block in the `else`, or in the other branch; or {REPORT_FIX}",
    )


@define_rule("uncounted-after-try", WRONG_COVERAGE)
def check_uncounted_after_try(prediction: ReportPrediction, build: Build) -> Iterator[Violation]:
    """The code after a `try` block that cannot throw is not counted.

    clang omits the handlers of such a block, and with them the counter for what follows. In a loop,
    the count after the loop then becomes negative. An exception that no handler catches leaves the
    same zeros, so this is reported only if a count is negative, or if the block calls only
    functions that its own file declares `noexcept`.
    """
    return make_miscount_violations(
        prediction,
        try_statements.find_try_miscounts(
            CountedCode.from_prediction(prediction), build.source_code
        ),
        message="has lines that are not counted after a `try` block",
        cause="nothing in the block can throw, so clang drops the counter that follows "
        "its handlers",
        fix=f"{REPORT_FIX}; or remove the `try`, if its block cannot throw in any build",
    )


@define_rule("unreached-call", predict_no_impact(FALSE_COVERED.effect))
def check_unreached_call(prediction: ReportPrediction, build: Build) -> Iterator[Violation]:
    """A line of C has a count, although it calls a function that was never entered.

    clang assumes that every call returns, so the lines after `longjmp` or `exit` keep the count of
    their block. The machine code must confirm the call, which needs an x86-64 ELF file with
    symbols. `covlint check` searches only if a program uses `setjmp`; `covlint report` always
    corrects these lines.
    """
    if not any(
        binary.container and "setjmp" in binary.container.calls for binary in build.binaries
    ):
        return iter(())
    calls = UnreachedCalls(
        prediction.actual_counts, build.source_code.get, prediction.selected_files, {}
    )
    return make_miscount_violations(
        prediction,
        calls.find_miscounts(CountedCode.from_prediction(prediction)),
        message="has lines that are counted, although they were never reached",
        cause="an earlier call did not return, and clang assumes that every call does",
        fix=REPORT_FIX,
    )


@define_rule("async-closure-miscount", FALSE_UNCOVERED)
def check_async_closure_miscount(prediction: ReportPrediction) -> Iterator[Violation]:
    """The body of an async closure is not counted when it is called through `FnOnce`.

    For a call by value, also through `AsyncFnOnce`, of a closure that could be called by reference,
    rustc compiles a second body and maps only its braces. The lines between them count only the
    calls by reference. No counter records which of them were executed, so `covlint report` cannot
    correct them.
    """
    return make_miscount_violations(
        prediction,
        async_closures.find_async_closure_miscounts(
            CountedCode.from_prediction(prediction), prediction.record_set
        ),
        message="is an async closure whose body was executed without being counted",
        cause="rustc maps only the braces of an async closure that is called by value",
        fix="write `|...| async move { ... }` instead of `async |...| { ... }`",
    )
