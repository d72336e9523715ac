"""Miscounts of swiftc."""

from collections.abc import Iterator

from covlint.model import Build, ReportPrediction
from covlint.model.miscounts import swift
from covlint.model.miscounts.candidates import CountedCode
from covlint.rule import Violation, define_rule, predict_misreport, predict_no_impact
from covlint_rules.mappings._miscounts import (
    FALSE_UNCOVERED,
    REPORT_FIX,
    SWIFT_FILTER_FIX,
    WRONG_COVERAGE,
    make_miscount_violations,
)


@define_rule("swift-filtered-loop", predict_misreport(WRONG_COVERAGE.effect, "18.4E"))
def check_swift_filtered_loop(prediction: ReportPrediction, build: Build) -> Iterator[Violation]:
    """swiftc counts the body of `for ... where` and `for case` for every element, even if skipped.

    The profile does not record how often the body was executed. This is a warning if a count after
    the loop is negative, which proves the counts wrong, and otherwise a note.
    """
    return make_miscount_violations(
        prediction,
        swift.find_filtered_loop_miscounts(
            CountedCode.from_prediction(prediction), build.source_code
        ),
        message="has a loop whose body is also counted for the elements that it skips",
        cause="swiftc counts the body of `for ... where` and `for case` before it "
        "applies the filter",
        fix=SWIFT_FILTER_FIX,
        count_only_outcome=predict_no_impact(
            "llvm-cov will show the body as executed, even if no element passed the filter"
        ),
        is_underflow=True,
    )


@define_rule("swift-result-builder", FALSE_UNCOVERED)
def check_swift_result_builder(prediction: ReportPrediction) -> Iterator[Violation]:
    """In a result builder, the code after an `if` without `else` gets twice the count of the `if`.

    It shows 0 if the condition was never true. SwiftUI's `body` is such a builder.
    """
    return make_miscount_violations(
        prediction,
        swift.find_result_builder_miscounts(CountedCode.from_prediction(prediction)),
        message="has wrong counts after an `if` in a result builder",
        cause="swiftc gives the rest of the body twice the count of the `if` branch",
        fix=f"add an `else` branch to the `if`, which may be empty; or {REPORT_FIX}",
    )
