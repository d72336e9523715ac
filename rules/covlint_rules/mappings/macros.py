"""Miscounted macros."""

from collections.abc import Iterator

from covlint.model import ReportPrediction
from covlint.model.miscounts import macros
from covlint.model.miscounts.candidates import CountedCode
from covlint.rule import Violation, define_rule, predict_no_impact
from covlint_rules.mappings._miscounts import FALSE_COVERED, REPORT_FIX, make_miscount_violations


@define_rule("system-macro-miscount", FALSE_COVERED)
def check_system_macro_miscount(prediction: ReportPrediction) -> Iterator[Violation]:
    """A line that starts with a system header's macro shows the count of the code around it.

    From clang 18, a macro such as `errno` or `assert` gets a region of zero width, which llvm-cov
    skips. That matters where the statement follows an early return, or is the whole body of an
    `if`. Any header that is included through `-isystem` is a system header.
    """
    return make_miscount_violations(
        prediction,
        macros.find_system_macro_miscounts(CountedCode.from_prediction(prediction)),
        message="has a line that starts with a system macro, and takes the count of the "
        "code around it",
        cause="clang emits a zero-width region for a macro from a system header",
        fix="compile with `-mllvm -system-headers-coverage`, and exclude the system "
        f"headers from the report with -ignore-filename-regex; or {REPORT_FIX}",
    )


@define_rule("nested-macro-miscount", FALSE_COVERED)
def check_nested_macro_miscount(prediction: ReportPrediction) -> Iterator[Violation]:
    """A body without braces has the wrong count if it is a macro that starts with another macro.

    clang gives the counter of the `if`, the `else` or the loop only to the inner macro. The line
    shows the count of the outer one, which is that of the code around the statement.
    """
    return make_miscount_violations(
        prediction,
        macros.find_nested_macro_miscounts(CountedCode.from_prediction(prediction)),
        message="has a branch or a loop body that takes the count of the code around it",
        cause="the body is a macro that starts with another macro, and clang counts only the "
        "inner one",
        fix=f"put braces around the body, or {REPORT_FIX}",
    )


@define_rule("macro-case-miscount", FALSE_COVERED)
def check_macro_case_miscount(prediction: ReportPrediction) -> Iterator[Violation]:
    """The last case of a switch shows the count of the switch if a macro expands to all of it.

    clang ends the body of the switch at the macro's name, and starts an empty region there.
    llvm-cov gives that region, and so the line, the count of the code around the switch.
    """
    return make_miscount_violations(
        prediction,
        macros.find_macro_case_miscounts(CountedCode.from_prediction(prediction)),
        message="has a `case` in a macro that takes the count of the whole switch",
        cause="clang ends the body of a switch too early if its last statement is a macro",
        fix=f"write `(void)0;` after that macro, on its line, or {REPORT_FIX}",
    )


@define_rule(
    "macro-argument-lines",
    predict_no_impact("llvm-cov will show these lines as not executed, although the statement was"),
)
def check_macro_argument_lines(prediction: ReportPrediction) -> Iterator[Violation]:
    """Lines that only continue the arguments of an executed macro have count 0.

    A logging macro does not evaluate its arguments while logging is off. clang usually counts them
    with the statement, but gives variadic arguments a region of their own if one of them is a
    macro. The count 0 is true of the arguments, so `covlint report` keeps it.
    """
    return make_miscount_violations(
        prediction,
        macros.find_unevaluated_arguments(CountedCode.from_prediction(prediction)),
        message="has lines with count 0 in the arguments of a macro that was executed",
        cause="the macro did not evaluate its variadic arguments, which clang counts separately "
        "because they contain a macro",
        fix="put the arguments on the line of the macro's name, or run a test in which it "
        "evaluates them",
        count_only_outcome=None,
    )
