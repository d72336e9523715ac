"""Incomplete checks."""

from collections.abc import Iterator

from covlint.model import HUGE_COUNTER_ID, Build, InputLocation
from covlint.model.enums import Severity, Verdict
from covlint.rule import Outcome, Violation, define_rule
from covlint.support import limits
from covlint_rules._messages import REBUILD_FIX

NOT_CHECKED = Outcome(Severity.WARNING, Verdict.SOUND, "covlint may have missed a problem there")


@define_rule("incomplete-check", NOT_CHECKED)
def check_incomplete_check(build: Build) -> Iterator[Violation]:
    """Data that a check needs was not read, or a search or a function exceeded its limit.

    The absence of other findings says nothing about that file. If lines may be missing from the
    result because of it, `covlint merge` exits 1. A limit that only shortens the comparison of
    sources with their mappings is a note.
    """
    skipped_checks = (
        *build.skipped_checks,
        *build.sources.skipped_checks,
        *build.unmapped.skipped_checks,
    )
    for skipped in dict.fromkeys(skipped_checks):
        yield Violation(
            message=skipped.message,
            location=InputLocation(skipped.path),
            fix=skipped.fix,
            outcome=NOT_CHECKED._replace(severity=Severity.NOTE) if skipped.is_note else None,
            is_undecided=skipped.affects_counts,
        )
    yield from _iterate_partly_read_binaries(build)
    yield from _iterate_uncounted_functions(build)


def _iterate_partly_read_binaries(build: Build) -> Iterator[Violation]:
    for binary in build.plan.reported_binaries:
        if binary.container and (defect := binary.container.auxiliary_defect):
            yield Violation(
                message="was checked only in part",
                location=binary.get_location(),
                cause=f"a part that llvm-cov does not need is malformed: {defect}",
                fix="link it again, and check any tool that edits it after the link",
            )


def _iterate_uncounted_functions(build: Build) -> Iterator[Violation]:
    record_set = build.selection.record_set
    record_table = build.record_table
    rows = record_table.select_uncounted_rows(record_set.rows)
    for record in record_set.iterate_binary_records(rows):
        counter_id = int(record_table.max_referenced_counter_id[record.row])
        yield Violation.for_function(
            record.function,
            message="was not counted, and is missing from covlint's reports",
            cause=f"its mapping has an unused counter id of {HUGE_COUNTER_ID:,} or more"
            if counter_id >= HUGE_COUNTER_ID
            else f"its mapping has a line number of {limits.MAX_COUNTED_LINES:,} or more",
            fix=REBUILD_FIX,
            is_undecided=True,
        )
