"""Lines that distort the totals."""

from collections.abc import Iterator

from covlint.model import Build, ReportPrediction
from covlint.model.miscounts import totals, uncoverable
from covlint.model.miscounts.candidates import CountedCode
from covlint.rule import Violation, define_rule, predict_misreport, predict_no_impact
from covlint_rules.mappings._miscounts import attach_records, make_miscount_violations


@define_rule(
    "line-past-end",
    predict_misreport(
        "the lcov export will have a line that the file lacks, which genhtml 2 rejects"
    ),
)
def check_line_past_end(prediction: ReportPrediction) -> Iterator[Violation]:
    """A file that is included inside a function gets a count for the line after its last.

    Its region ends after the last newline, and llvm-cov counts that as another line.
    """
    for record, miscount in attach_records(
        prediction, totals.find_lines_past_eof(CountedCode.from_prediction(prediction))
    ):
        yield Violation.for_function(
            record.function,
            message="includes a file that gets a count for the line after its last",
            cause="clang ends the region of a file that is included in a function after "
            "its last newline",
            fix="export lcov with `covlint report`, which omits that line, or pass "
            "`--ignore-errors range` to genhtml",
            position=miscount.position,
            identity=miscount.position.file.rpartition("/")[2],
            unknown_lines=miscount.lines,
        )


@define_rule(
    "missed-only-in-summary",
    predict_no_impact("llvm-cov's totals will count missed lines that no view of the source shows"),
)
def check_missed_only_in_summary(prediction: ReportPrediction) -> Iterator[Violation]:
    """The instantiations of a generic or a template cover different lines, and none covers all.

    A view of the source sums the instantiations. The totals of `llvm-cov report`, and `LH` in the
    lcov export, take only the one that covers most. An unexecuted closure on an executed line has
    the same effect on the totals, and is not reported.
    """
    return make_miscount_violations(
        prediction,
        totals.find_summary_only_misses(CountedCode.from_prediction(prediction)),
        message="has lines that only some of its instantiations executed",
        cause="the totals use the best instantiation, while line counts sum all of them",
        fix="test every path with one type, or run `covlint report`, whose totals sum all types",
        count_only_outcome=None,
    )


@define_rule(
    "consteval-function",
    predict_no_impact("llvm-cov will show it as not executed, whatever the tests do"),
)
def check_consteval_function(prediction: ReportPrediction, build: Build) -> Iterator[Violation]:
    """A `consteval` member function is in the report, although only the compiler can execute it.

    clang maps it as an unused function, even if the program uses it, so its count is always 0.
    `covlint report` omits its lines.
    """
    return make_miscount_violations(
        prediction,
        uncoverable.find_consteval_functions(
            CountedCode.from_prediction(prediction), build.source_code
        ),
        message="is `consteval`, so no test can cover it",
        cause="only the compiler executes it, and clang maps it as an unused function",
        fix="run `covlint report`, which omits its lines; test it with static_assert",
        count_only_outcome=None,
    )


@define_rule(
    "derive-error-path",
    predict_no_impact(
        "llvm-cov will show the `derive` line as not executed, even if the function was"
    ),
)
def check_derive_error_path(prediction: ReportPrediction, build: Build) -> Iterator[Violation]:
    """A `derive` attribute has count 0, because it counts only the errors of a derived function.

    If a derive macro does not mark its `impl` with `#[automatically_derived]`, rustc maps the error
    path of each `?` in it to one column of the attribute. `covlint report` omits the line unless
    that path was executed.
    """
    return make_miscount_violations(
        prediction,
        uncoverable.find_derive_error_paths(
            CountedCode.from_prediction(prediction), build.source_code
        ),
        message="is derived, and only the error path of its `?` is counted",
        cause="rustc maps that path to one column of the `derive` attribute, and nothing else "
        "of the function",
        fix="make the macro put `#[automatically_derived]` on its impl, or run `covlint report`, "
        "which omits the line",
        count_only_outcome=None,
    )
