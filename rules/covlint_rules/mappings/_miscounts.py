"""The outcomes and violations that the rules for miscounts share."""

from collections.abc import Iterable, Iterator

import numpy as np

from covlint.model import BinaryRecord, ReportPrediction
from covlint.model.miscounts.candidates import Miscount
from covlint.rule import Outcome, Violation, predict_misreport, predict_no_impact

WRONG_COUNT_ONLY = predict_no_impact(
    "llvm-cov will show a wrong count, but correctly whether the line was executed"
)
FALSE_UNCOVERED = predict_misreport("llvm-cov will show an executed line as not executed")
FALSE_COVERED = predict_misreport("llvm-cov will show an unexecuted line as executed")
WRONG_COVERAGE = predict_misreport("llvm-cov will misreport which lines were executed")
REPORT_FIX = "run `covlint report`, which has the correct counts"
SWIFT_FILTER_FIX = "test the element inside the loop, with `guard ... else { continue }`"


def attach_records(
    prediction: ReportPrediction, miscounts: Iterable[Miscount]
) -> Iterator[tuple[BinaryRecord, Miscount]]:
    """Yield each of `miscounts` with its record, in source order."""
    ordered = sorted(miscounts, key=lambda miscount: miscount.position[:2])
    rows = np.array(sorted({miscount.row for miscount in ordered}), np.int64)
    records = {record.row: record for record in prediction.record_set.iterate_binary_records(rows)}
    return ((records[miscount.row], miscount) for miscount in ordered)


def make_miscount_violation(
    record: BinaryRecord,
    miscount: Miscount,
    *,
    message: str,
    cause: str,
    fix: str,
    count_only_outcome: Outcome | None,
    is_underflow: bool = False,
) -> Violation:
    """Return the violation for `miscount`; with `count_only_outcome` if no coverage changes.

    With `is_underflow`, the lines have a negative count, so it is unknown whether they executed.
    """
    return Violation.for_function(
        record.function,
        message=message,
        cause=cause,
        fix=fix,
        outcome=None if miscount.changes_coverage else count_only_outcome,
        position=miscount.position,
        unknown_lines=miscount.lines,
        is_undecided=is_underflow and miscount.changes_coverage,
    )


def make_miscount_violations(
    prediction: ReportPrediction,
    miscounts: Iterable[Miscount],
    *,
    message: str,
    cause: str,
    fix: str,
    count_only_outcome: Outcome | None = WRONG_COUNT_ONLY,
    is_underflow: bool = False,
) -> Iterator[Violation]:
    """Yield a violation for each of `miscounts`, in source order."""
    return (
        make_miscount_violation(
            record,
            miscount,
            message=message,
            cause=cause,
            fix=fix,
            count_only_outcome=count_only_outcome,
            is_underflow=is_underflow,
        )
        for record, miscount in attach_records(prediction, miscounts)
    )
