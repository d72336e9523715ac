"""Profile lookup. These rules look each function up in the merged profile, as llvm-cov does."""

from collections.abc import Iterator

import numpy as np

from covlint.model import (
    NO_IMPACT,
    BinaryRecord,
    Build,
    LookupResult,
    MappingFlag,
    ReportPrediction,
    SectionRole,
)
from covlint.rule import (
    Outcome,
    RuleProperty,
    Violation,
    define_rule,
    predict_count_loss,
    predict_crash,
    predict_misreport,
    predict_no_impact,
)
from covlint.support.arrays import Mask, argsort_stable
from covlint_rules._messages import (
    MISMATCHED,
    RERUN_TESTS_FIX,
    STALE_OR_COLLISION_FIX,
    format_count,
)

HASH_MISMATCH_MESSAGE = "differs from the function with the same name in the profile"
OMITTED_EFFECT = "llvm-cov will omit it instead of showing it as not executed"


def _iterate_distinct_records(
    prediction: ReportPrediction, selected: Mask
) -> Iterator[BinaryRecord]:
    """Yield one record for each function that `selected`, a mask over the lookup's rows, marks."""
    record_table, rows = prediction.record_table, prediction.lookup.rows[selected]
    rows = record_table.select_rows_in_files(rows, prediction.selected_files)
    if len(rows):
        rows = rows[argsort_stable(prediction.record_set.binary_index[rows])]
        rows = rows[np.unique(record_table.canonical_rows[rows], return_index=True)[1]]
    return prediction.record_set.iterate_binary_records(rows)


def _find_failed_lookups(
    prediction: ReportPrediction, build: Build, result: LookupResult, unused: bool
) -> Iterator[BinaryRecord]:
    """Yield the records whose lookup gave `result`; placeholders if `unused`, else real records.

    Other rules report superseded programs, and records that disagree with their own counters.
    """
    lookup = prediction.lookup
    selected = (lookup.result == result) & (
        prediction.record_table.is_unused[lookup.rows] == unused
    )
    for record in _iterate_distinct_records(prediction, selected):
        counters, row = record.functions.counters, record.function.row
        disagrees = counters and counters.has_name[row] and counters.row[row] < 0
        if not disagrees and record.binary not in build.plan.superseded:
            yield record


def _has_lost_counts(record: BinaryRecord, build: Build) -> bool:
    """Return whether the profile entry belongs to this function, and is not a name collision."""
    binary = record.binary
    return not binary.is_linked or (
        binary in build.selection.stale_binaries and binary not in build.selection.profiled_binaries
    )


def _make_changed_violation(record: BinaryRecord, build: Build, message: str) -> Violation:
    is_stale = record.binary in build.selection.stale_binaries
    cause = "the profile comes from another build of this program" if is_stale else None
    return Violation.for_function(
        record.function, message=message, cause=cause, fix=RERUN_TESTS_FIX
    )


def _was_dropped(record: BinaryRecord) -> bool:
    """Return whether the linker dropped the counters of `record`, or all those of its binary."""
    if counters := record.functions.counters:
        return bool(counters.row[record.function.row] < 0)
    return not record.binary.file.get_sections(SectionRole.COUNTERS)


def _explain_name_collision(record: BinaryRecord, build: Build) -> tuple[str, Outcome]:
    """Return the cause and outcome when the profile has only another function of this name."""
    collision = "and another function with this name was executed"
    if _was_dropped(record):
        return f"the linker dropped its code, {collision}", predict_no_impact(OMITTED_EFFECT)
    if record.binary not in build.selection.profiled_binaries:
        # `unprofiled-binary` reports the program once.
        return f"its program wrote no profile, {collision}", predict_no_impact(OMITTED_EFFECT)
    return f"-sparse omitted it from the profile, {collision}", predict_misreport(OMITTED_EFFECT)


@define_rule(
    "mismatched-function",
    predict_count_loss("llvm-cov will omit the function from the report", MISMATCHED),
    properties=RuleProperty.FIXED_BY_MERGE | RuleProperty.CORRUPTS_COUNTS,
)
def check_mismatched_function(prediction: ReportPrediction, build: Build) -> Iterator[Violation]:
    """A function does not match its profile entry, so llvm-cov omits it.

    The profile has its name, but only with another structural hash. The function changed after the
    run, or the counts are those of another program's function of the same name. llvm-cov prints
    only how many there are.
    """
    message = HASH_MISMATCH_MESSAGE
    for record in _find_failed_lookups(prediction, build, LookupResult.HASH_MISMATCH, unused=False):
        if _has_lost_counts(record, build):
            yield _make_changed_violation(record, build, message)
        else:
            cause, outcome = _explain_name_collision(record, build)
            impact = prediction.compute_impact([record.row]) or NO_IMPACT
            yield Violation.for_function(
                record.function, message=message, cause=cause, outcome=outcome, impact=impact
            )


@define_rule(
    "silent-mismatch",
    predict_count_loss("llvm-cov will show the function as not executed without a warning"),
    properties=RuleProperty.FIXED_BY_MERGE | RuleProperty.CORRUPTS_COUNTS,
)
def check_silent_mismatch(prediction: ReportPrediction, build: Build) -> Iterator[Violation]:
    """A function changed after the run, and llvm-cov does not count it among the mismatched ones.

    From LLVM 15, a hash that differs from the profile's in bit 60 makes the function count as
    absent from the profile.
    """
    for record in _find_failed_lookups(
        prediction, build, LookupResult.BIT_60_MISMATCH, unused=False
    ):
        # Showing 0 is correct for a function that was not executed.
        if _has_lost_counts(record, build):
            yield _make_changed_violation(record, build, HASH_MISMATCH_MESSAGE)


@define_rule(
    "harmless-mismatch", predict_no_impact("no count is lost, but llvm-cov will warn", MISMATCHED)
)
def check_harmless_mismatch(prediction: ReportPrediction, build: Build) -> Iterator[Violation]:
    """llvm-cov warns of mismatched data for a function that one program uses and another does not.

    A module that does not use an inline or generic function gets a placeholder with hash 0 for it.
    llvm-cov drops that record with a warning, and takes the counts from the module that executed
    it.
    """
    for record in _find_failed_lookups(prediction, build, LookupResult.HASH_MISMATCH, unused=True):
        yield Violation.for_function(
            record.function,
            message="is unused here, but was executed in another program or library",
        )


@define_rule(
    "too-few-counts",
    predict_count_loss("llvm-cov will omit the function without a warning"),
    properties=RuleProperty.CORRUPTS_COUNTS | RuleProperty.FIXED_BY_MERGE,
)
def check_too_few_counts(prediction: ReportPrediction, build: Build) -> Iterator[Violation]:
    """The profile has fewer counters or MC/DC bitmap bytes for a function than it uses.

    The counts come from another build of the function that happens to have the same hash. In
    Swift every function has the same hash.
    """
    yield from _find_missing_counts(prediction, build)
    if prediction.record_table.combined_flags & MappingFlag.MCDC:
        yield from _find_short_bitmaps(prediction)


def _find_missing_counts(prediction: ReportPrediction, build: Build) -> Iterator[Violation]:
    """Yield a violation for each function whose profile entry has too few counters."""
    lookup = prediction.lookup
    entry_sizes = lookup.take_profile_column(lookup.profile.sizes)
    for record in _iterate_distinct_records(prediction, lookup.lacks_counts):
        max_counter_id = prediction.record_table.find_max_counter_id(record.row)
        counters = record.functions.counters
        if counters and max_counter_id >= counters.counter_count[record.function.row]:
            continue  # its own binary has too few counters: `missing-counters` reports it
        required_counts = format_count(max_counter_id + 1, "count")
        entry_size = entry_sizes[lookup.rows.searchsorted(record.row)]
        is_stale = record.binary in build.selection.stale_binaries
        yield Violation.for_function(
            record.function,
            message=f"needs {required_counts}, but the profile has only {entry_size}",
            cause="the profile has another build of it, "
            "or a different function with its name and hash",
            fix=RERUN_TESTS_FIX if is_stale else STALE_OR_COLLISION_FIX,
            impact=prediction.compute_impact([record.row]),
        )


def _find_short_bitmaps(prediction: ReportPrediction) -> Iterator[Violation]:
    """Yield a violation for each function whose profile entry has too few MC/DC bitmap bytes."""
    lookup, record_table = prediction.lookup, prediction.record_table
    properties = record_table.mappings.properties
    available_bytes = lookup.take_profile_column(lookup.profile.bitmap_bytes)
    max_required_bytes = record_table.take_mapping_column(
        np.maximum(properties.bitmap_bytes, properties.old_bitmap_bytes), lookup.rows
    )
    is_candidate = (max_required_bytes > available_bytes) & ~lookup.lacks_counts
    for record in _iterate_distinct_records(prediction, is_candidate):
        required_bytes = record.binary.get_required_bitmap_bytes(np.array(record.row))
        if required_bytes > available_bytes[lookup.rows.searchsorted(record.row)]:
            yield Violation.for_function(
                record.function,
                message="has too small an MC/DC bitmap in the profile",
                fix=RERUN_TESTS_FIX,
                outcome=predict_crash("llvm-cov will give wrong MC/DC results, or crash"),
            )


@define_rule(
    "dropped-when-absent", predict_misreport(OMITTED_EFFECT), properties=RuleProperty.FIXED_BY_MERGE
)
def check_dropped_when_absent(prediction: ReportPrediction, build: Build) -> Iterator[Violation]:
    """A function is not in the profile, and llvm-cov allocates too few zero counters for it.

    LLVM 12 and older allocate one for each region. 13 to 21 overlook a counter that only the false
    side of a branch uses. Merging without `-sparse` avoids it, as does LLVM 22.
    """
    selection = build.selection
    for record in _iterate_distinct_records(prediction, prediction.lookup.lacks_zeros):
        cause, fix, outcome = None, "merge without -sparse, or use llvm-cov 22", None
        if selection.has_programs_and_profiles and not selection.is_in_profiled_binary(record.row):
            # `unprofiled-binary` reports the program once, for all its functions.
            cause, fix = "its program wrote no profile", "use llvm-cov 22"
            outcome = predict_no_impact(OMITTED_EFFECT)
        yield Violation.for_function(
            record.function,
            message="is not in the profile",
            cause=cause,
            fix=fix,
            outcome=outcome,
            impact=NO_IMPACT,
        )
