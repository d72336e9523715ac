"""Name collisions between programs. A merged profile identifies functions only by name and hash."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from covlint.model import BinaryRecord, Build, BuildCounts, LineImpact, ReportPrediction
from covlint.model.counts.impact import are_directives
from covlint.model.enums import Severity
from covlint.rule import (
    Outcome,
    RuleProperty,
    Violation,
    classify_impact,
    define_rule,
    predict_count_loss,
    predict_misreport,
    predict_no_impact,
)
from covlint.support.arrays import (
    Ints,
    argsort_stable,
    find_first_occurrences,
    find_indexes,
    make_pair_keys,
    make_row_keys,
)

SHARED_COUNTS_EFFECT = "llvm-cov will show each function with the counts of both"
NO_IMPACT_PREFIX = "no first-party line changes between executed and not executed, but "
DROPPED_VARIANT_EFFECT = (
    "llvm-cov will keep the first build that it loads, and drop the counts of the other"
)
HIDDEN_FUNCTION_EFFECT = "llvm-cov will show the function as not executed without a warning"
HIDDEN_VARIANT_EFFECT = "llvm-cov will show no count for the lines that only some variants have"
DIFFERENT_FLAGS_CAUSE = "they were compiled with different macros or flags, or one is out of date"
SAME_FLAGS_FIX = "build both the same way, or export an lcov report for each and merge the reports"


def _classify_collision(impact: LineImpact | None, effect: str) -> Outcome:
    """Return the outcome for `impact`. The effect of a note starts with why it is only a note."""
    outcome = classify_impact(impact, effect)
    return (
        predict_no_impact(NO_IMPACT_PREFIX + effect)
        if outcome.severity is Severity.NOTE
        else outcome
    )


def _compute_impact(counts: BuildCounts, *rows: int) -> LineImpact | None:
    """Return the impact on the lines of the records `rows`, or None without a prediction."""
    return counts.prediction.compute_impact(list(rows)) if counts.prediction else None


def _compute_collision_impact(counts: BuildCounts, row: int) -> LineImpact | None:
    """Return the lines of record `row` that a name collision miscounts, or None if unknown.

    Shadowed lines are excluded, because `built-two-ways` reports them.
    """
    prediction = counts.prediction
    if not prediction:
        return None
    impact = prediction.compute_impact([row])
    if impact is None or not len(impact.false_uncovered):
        return impact
    is_unshadowed = find_indexes(prediction.shadowed.lines.key, impact.false_uncovered) < 0
    return replace(
        impact,
        false_uncovered=impact.false_uncovered[is_unshadowed],
        has_first_party_false_uncovered=impact.has_first_party_false_uncovered
        and bool(is_unshadowed.any()),
    )


def _iterate_record_pairs(
    build: Build, counts: BuildCounts, row_pairs: dict[int, int]
) -> Iterator[tuple[BinaryRecord, BinaryRecord]]:
    """Yield the records for each key and value of `row_pairs` whose key is in a selected file.

    Pairs that involve a superseded program are skipped: `superseded-binary` reports it.
    """
    selected_rows = build.record_table.select_rows_in_files(
        np.fromiter(row_pairs, np.int64), counts.selected_files
    )
    row_pairs = {row: row_pairs[row] for row in selected_rows.tolist()}
    rows = np.array(sorted({*row_pairs, *row_pairs.values()}), np.int64)
    records = {
        record.row: record for record in build.selection.record_set.iterate_binary_records(rows)
    }
    for row, record in records.items():
        other_record = records[row_pairs[row]] if row in row_pairs else None
        if other_record and build.plan.superseded.keys().isdisjoint(
            (record.binary, other_record.binary)
        ):
            yield record, other_record


def _find_colliding_pairs(build: Build, counts: BuildCounts) -> dict[int, int]:
    """Return record row -> another row with the same name and hash, where llvm-cov loads both."""
    record_table, lookup = build.record_table, counts.collision_lookup
    rows: Ints = lookup.rows[lookup.loaded_rows == lookup.rows]
    rows = rows[record_table.shares_name[rows] & ~record_table.is_unused[rows]]
    rows = rows[argsort_stable(build.selection.record_set.binary_index[rows])]
    first_rows = rows[
        find_first_occurrences(
            make_pair_keys(record_table.name_hash[rows], record_table.func_hash[rows])
        )
    ]
    later_rows, first_rows = (
        rows[rows != first_rows].tolist(),
        first_rows[rows != first_rows].tolist(),
    )
    return dict(zip(first_rows[::-1], later_rows[::-1], strict=True)) | dict(
        zip(later_rows, first_rows, strict=True)
    )


@define_rule(
    "same-name-and-hash",
    predict_misreport(SHARED_COUNTS_EFFECT),
    properties=RuleProperty.CORRUPTS_COUNTS | RuleProperty.FIXED_BY_MERGE,
)
def check_same_name_and_hash(build: Build, counts: BuildCounts) -> Iterator[Violation]:
    """Different functions of two programs share their counts.

    They have the same name and structural hash, which is all that identifies a function in a
    profile. Two small `main` functions often collide, and code that only one of them executed is
    then shown as executed in both. This is a note if no line changes between executed and not
    executed.
    """
    binary_indexes = build.selection.record_set.binary_index
    for record, other_record in _iterate_record_pairs(
        build, counts, _find_colliding_pairs(build, counts)
    ):
        if build.sources.are_duplicate_paths(
            *build.record_table.start_file[[record.row, other_record.row]].tolist()
        ):
            continue  # the same function: `source-under-two-paths` reports it
        impact = _compute_collision_impact(counts, record.row)
        is_changed = impact is not None and impact.changes_counts
        is_in_other_file = (
            build.record_table.start_file[record.row]
            != build.record_table.start_file[other_record.row]
        )
        if not is_changed and not (
            is_in_other_file and binary_indexes[record.row] > binary_indexes[other_record.row]
        ):
            continue
        is_unprofiled = (
            build.selection.has_programs_and_profiles
            and not build.selection.is_in_profiled_binary(record.row)
        )
        yield Violation.for_function(
            record.function,
            message="shares its counts with a function of the same name in "
            f"{other_record.binary.label}",
            cause="a profile identifies a function only by its name and structural hash",
            fix="merge and report each program's profiles separately",
            # `unprofiled-binary` reports a program without a profile once, for all its functions.
            outcome=predict_no_impact(SHARED_COUNTS_EFFECT)
            if is_unprofiled
            else _classify_collision(impact, SHARED_COUNTS_EFFECT),
            impact=impact,
        )


def _find_displaced_records(
    build: Build, counts: BuildCounts, by_placeholder: bool
) -> Iterator[tuple[BinaryRecord, BinaryRecord]]:
    """Yield each real record that llvm-cov skips, with the record that it loads instead.

    `by_placeholder` selects whether the loaded record is a placeholder or a real record.
    """
    if len(build.selection.record_set.binaries) < 2:
        return iter(())
    is_unused = build.record_table.is_unused
    pairs = counts.collision_lookup.displaced_rows.items()
    return _iterate_record_pairs(
        build,
        counts,
        {
            skipped_row: loaded_row
            for skipped_row, loaded_row in pairs
            if not is_unused[skipped_row] and is_unused[loaded_row] == by_placeholder
        },
    )


@define_rule(
    "built-two-ways",
    predict_count_loss(DROPPED_VARIANT_EFFECT),
    properties=RuleProperty.FIXED_BY_MERGE,
)
def check_built_two_ways(build: Build, counts: BuildCounts) -> Iterator[Violation]:
    """One function differs between two programs, and llvm-cov can show only one build of it.

    It was compiled with different macros or flags, or one program is older than the source. rustc
    also gives a `#[no_mangle]` function another hash in each build of its crate. Even where both
    builds are shown, the `#if` that one skipped hides the lines that the other executed.

    This is an error if an executed line is lost, a note if none is, and a warning if there are no
    profiles. A preprocessor directive does not count as a lost line.
    """
    record_table, reported_rows, reported_lines = build.record_table, set(), set()
    for skipped, loaded in _find_displaced_records(build, counts, by_placeholder=False):
        shape_hashes = record_table.take_mapping_column(
            record_table.mappings.spans.shape_hash.view(np.int64),
            np.array([skipped.row, loaded.row]),
        )
        message, cause, fix = (
            "is compiled differently here than in",
            DIFFERENT_FLAGS_CAUSE,
            SAME_FLAGS_FIX,
        )
        if (
            shape_hashes[0] == shape_hashes[1]
            and record_table.is_rust[record_table.start_file[skipped.row]]
        ):
            message = "has a different structural hash here than in"
            cause = "rustc gives a #[no_mangle] function a new hash in each build of its crate"
            fix = f"pass {skipped.binary.label} to llvm-cov first, if only that program executes it"
        impact = _compute_impact(counts, skipped.row, loaded.row)
        impact = impact and impact.discount_directives(build.source_code)
        reported_rows |= {
            int(record_table.canonical_rows[record.row]) for record in (skipped, loaded)
        }
        reported_lines |= set(impact.all_lines.tolist() if impact else ())
        yield Violation.for_function(
            skipped.function,
            message=f"{message} {loaded.binary.label}",
            cause=cause,
            fix=fix,
            outcome=_classify_collision(impact, DROPPED_VARIANT_EFFECT),
            impact=impact,
        )
    if prediction := counts.prediction:
        yield from _find_shadowing_violations(build, prediction, reported_rows, reported_lines)


def _find_shadowing_violations(
    build: Build, prediction: ReportPrediction, reported_rows: set[int], reported_lines: set[int]
) -> Iterator[Violation]:
    """Yield a violation for each function whose executed lines another build shadows.

    Functions in `reported_rows`, and those with only lines in `reported_lines`, are skipped.
    """
    impacts = {
        row: impact
        for row, impact in prediction.compute_shadowing_impacts().items()
        if row not in reported_rows and not reported_lines.issuperset(impact.all_lines.tolist())
    }
    record_set, canonical_rows = (
        prediction.actual_counts.record_set,
        prediction.record_table.canonical_rows,
    )
    rows = record_set.rows[np.isin(canonical_rows[record_set.rows], list(impacts))]
    # Report one record among the records and instantiations that have the same lines.
    line_hashes = np.array(
        [hash(impacts[canonical_rows[row]].all_lines.tobytes()) for row in rows], np.int64
    )
    for record in record_set.iterate_binary_records(
        rows[find_first_occurrences(make_row_keys(line_hashes)) == np.arange(len(rows))]
    ):
        impact = impacts[canonical_rows[record.row]].discount_directives(build.source_code)
        effect = "llvm-cov will overlay both builds, and show the one that was not executed"
        message = "has lines that another program skips with #if, or splits into different regions"
        yield Violation.for_function(
            record.function,
            message=message,
            fix=SAME_FLAGS_FIX,
            outcome=classify_impact(impact, effect),
            impact=impact,
        )


@define_rule("hidden-by-if-variant", predict_misreport(HIDDEN_VARIANT_EFFECT))
def check_hidden_by_if_variant(prediction: ReportPrediction, build: Build) -> Iterator[Violation]:
    """One program has a function twice, with different `#if` branches, and each hides the other's.

    A source was compiled several times with different macros, or a header's static function was.
    llvm-cov overlays all regions of a file, so a line that one variant skips has no count, whether
    or not another executed it. The totals have only the best variant. `covlint report` and
    `covlint why` give the actual counts, and so does `llvm-cov show`, under each instantiation.
    """
    for record, variant_impact in prediction.iterate_variant_impacts():
        impact = variant_impact.discount_directives(build.source_code)
        is_first_party = build.sources.is_first_party[build.record_table.start_file[record.row]]
        hides_code = not are_directives(impact.all_lines, build.source_code)
        yield Violation.for_function(
            record.function,
            message="is one of several functions that are compiled from the same lines, "
            "with different #if branches",
            cause="its source was compiled more than once, with different macros",
            fix="use `covlint report`, which counts every variant; or link each variant into a "
            "separate test program, and run `covlint merge`",
            outcome=None
            if is_first_party and hides_code
            else predict_no_impact(HIDDEN_VARIANT_EFFECT),
            impact=impact,
        )


@define_rule(
    "placeholder-hides-function",
    predict_count_loss(HIDDEN_FUNCTION_EFFECT),
    repairable=True,
    properties=RuleProperty.FIXED_BY_MERGE,
)
def check_placeholder_hides_function(build: Build, counts: BuildCounts) -> Iterator[Violation]:
    """An executed function is shown as not executed, because an earlier program does not use it.

    The earlier program has only a placeholder for the inline or generic function. llvm-cov normally
    rejects the placeholder, whose hash is 0, as mismatched. From LLVM 15 it does not if the real
    hash happens to have bit 60 set: the placeholder is loaded with no counts, and the real record
    is then skipped as a duplicate. clang 22 keeps the bit clear.

    This is an error if the function was executed, a note if it was not, and a warning if there are
    no profiles.
    """
    for real, placeholder in _find_displaced_records(build, counts, by_placeholder=True):
        impact = _compute_impact(counts, real.row, placeholder.row)
        yield Violation.for_function(
            placeholder.function,
            message=f"has a placeholder record that hides the real record in {real.binary.label}",
            cause="llvm-cov loads the first record of a function, even from a program that "
            "does not use it",
            fix="pass a program that uses it to llvm-cov first, or report on each program "
            "separately",
            outcome=_classify_collision(impact, HIDDEN_FUNCTION_EFFECT),
            impact=impact,
        )
