"""Profile files. These rules check each profile individually."""

from collections.abc import Iterator

from covlint.model import (
    Build,
    DefectKind,
    IndexedProfile,
    Profile,
    RawProfile,
    SectionRole,
    flags,
)
from covlint.rule import (
    RuleProperty,
    Violation,
    define_rule,
    predict_count_loss,
    predict_crash,
    predict_no_impact,
    predict_rejection,
)
from covlint.toolchain import releases
from covlint.toolchain.releases import Release
from covlint_rules._messages import (
    BAD_PROFILE,
    MERGE_FAILURE_EFFECT,
    SINGLE_RELEASE_FIX,
    UNRECOGNISED,
)
from covlint_rules.profiles._defects import (
    NEW_RUN_FIX,
    NOTHING_MERGED,
    REJECTED_PROFILE_EFFECT,
    attribute_to_linker_script,
    find_defects,
    find_mislinked_writer,
    is_text_profile,
    iterate_writers,
    make_defect_violations,
    needs_merging,
    predict_profile_rejection,
)

CORRUPT_HEADER = "invalid instrumentation profile data (file header is corrupt)"
BAD_MAGIC = "invalid instrumentation profile data (bad magic)"
TRUNCATED_TEXT = "truncated profile data"
BAD_COUNTER_RANGE_CAUSE = (
    "its program has objects from one release of LLVM, and the runtime of another; "
    "or a linker script renamed or zero-filled a profile section; or the file was corrupted"
)
# llvm-cov reads only the entries that it needs, so the result depends on the defect's offset.
CORRUPT_INDEXED_OUTCOME = predict_rejection(
    "", "llvm-cov will reject the profile, crash, or lose functions"
)
NAME_MESSAGES = frozendict(
    {
        DefectKind.EMPTY_NAME: "symbol name is empty",
        DefectKind.BAD_ZLIB: "failed to uncompress data (zlib)",
    }
)


@define_rule(
    "not-a-profile",
    predict_rejection(UNRECOGNISED, MERGE_FAILURE_EFFECT),
    other_messages=(BAD_MAGIC, NOTHING_MERGED),
)
def check_not_a_profile(profile: Profile) -> Iterator[Violation]:
    """A file has the suffix of a profile, but is not one.

    A crash or a full disk can leave a few bytes, or only zeros.
    """
    llvm_message = NOTHING_MERGED if needs_merging(profile) else BAD_MAGIC
    return make_defect_violations(
        profile,
        {DefectKind.NOT_A_PROFILE: predict_profile_rejection(profile, llvm_message)},
        "is not a profile",
    )


@define_rule(
    "unmerged-profile",
    predict_rejection(BAD_MAGIC, REJECTED_PROFILE_EFFECT),
    properties=RuleProperty.FIXED_BY_MERGE | RuleProperty.STOPS_ONLY_LLVM_COV,
)
def check_unmerged_profile(profile: Profile) -> Iterator[Violation]:
    """A `.profdata` file is actually a raw or text profile. llvm-cov reads only merged ones."""
    if needs_merging(profile) and profile.path.lower().endswith(".profdata"):
        kind = "text" if is_text_profile(profile) else "raw"
        yield Violation(
            message=f"is a {kind} profile, not a merged one",
            location=profile.get_location(),
            fix="run `llvm-profdata merge` on it, and pass the output to llvm-cov",
        )


@define_rule(
    "truncated-profile",
    predict_rejection(CORRUPT_HEADER, MERGE_FAILURE_EFFECT),
    other_messages=(TRUNCATED_TEXT, NOTHING_MERGED),
)
def check_truncated_profile(profile: Profile) -> Iterator[Violation]:
    """A profile is shorter than its header declares.

    The process was killed while writing it, the disk was full, or a copy was interrupted. A
    truncated `%m` file is never repaired: every later run that would merge into it loses its counts
    too.
    """
    outcome = CORRUPT_INDEXED_OUTCOME
    if needs_merging(profile):
        outcome = predict_rejection(
            TRUNCATED_TEXT if is_text_profile(profile) else CORRUPT_HEADER, MERGE_FAILURE_EFFECT
        )
    cause = "its writer was killed, the disk was full, or a copy was interrupted"
    return make_defect_violations(
        profile, {DefectKind.PROFILE_TRUNCATED: outcome}, "is truncated", cause
    )


@define_rule(
    "malformed-profile",
    predict_rejection(BAD_PROFILE, MERGE_FAILURE_EFFECT),
    other_messages=(
        CORRUPT_HEADER,
        BAD_MAGIC,
        "not enough space for another header",
        NOTHING_MERGED,
    ),
)
def check_malformed_profile(profile: Profile) -> Iterator[Violation]:
    """The header, build ids, value data or entries of a profile are inconsistent.

    It was corrupted in storage or in transfer, or processes wrote it concurrently, with no `%m` in
    its name.
    """
    kinds = (
        DefectKind.PROFILE_HEADER,
        DefectKind.BINARY_IDS,
        DefectKind.TRAILING_BYTES,
        DefectKind.BAD_VALUE_DATA,
        DefectKind.BAD_ENTRY,
    )
    outcome = (
        predict_rejection(NOTHING_MERGED, MERGE_FAILURE_EFFECT)
        if needs_merging(profile)
        else CORRUPT_INDEXED_OUTCOME
    )
    return make_defect_violations(profile, dict.fromkeys(kinds, outcome), "is malformed")


@define_rule(
    "interleaved-profile",
    predict_rejection(NOTHING_MERGED, MERGE_FAILURE_EFFECT),
    other_messages=(BAD_PROFILE, CORRUPT_HEADER, *NAME_MESSAGES.values()),
)
def check_interleaved_profile(profile: RawProfile) -> Iterator[Violation]:
    """Several processes wrote one raw profile at the same time, and their bytes are interleaved.

    Without `%m` the runtime appends to the file with no lock. `%p` does not prevent this, because
    a forked child inherits the file name of its parent.
    """
    return make_defect_violations(
        profile,
        {DefectKind.INTERLEAVED_WRITES: check_interleaved_profile.outcome},
        "has interleaved writes",
        cause="processes appended to it concurrently, as forked children do even with %p; "
        "or one was killed while writing, and another appended afterwards",
        fix="add `%m` to LLVM_PROFILE_FILE, which makes the runtime lock the file, "
        f"and {NEW_RUN_FIX}",
    )


@define_rule(
    "broken-profile-index",
    predict_crash("llvm-cov will miss functions or crash, though llvm-profdata reads it"),
)
def check_broken_profile_index(profile: IndexedProfile) -> Iterator[Violation]:
    """The hash table of an indexed profile does not point to its entries."""
    outcomes = {
        DefectKind.BAD_INDEX: check_broken_profile_index.outcome,
        DefectKind.MISPLACED_ENTRY: predict_count_loss(
            "llvm-cov will not find it, and show it as not executed"
        ),
    }
    return make_defect_violations(profile, outcomes, "is malformed")


@define_rule(
    "damaged-profile-names",
    predict_rejection("symbol name is empty", MERGE_FAILURE_EFFECT),
    tuple(NAME_MESSAGES.values()),
)
def check_damaged_profile_names(profile: RawProfile, build: Build) -> Iterator[Violation]:
    """A raw profile's names cannot be read.

    Later runs merge their counts into a `%m` file but never rewrite its names.
    """
    outcomes = {
        kind: predict_rejection(llvm_message, MERGE_FAILURE_EFFECT)
        for kind, llvm_message in NAME_MESSAGES.items()
    }
    for kind in (DefectKind.NAMES_PAST_FILE, DefectKind.HUGE_ALLOCATION):
        outcomes[kind] = predict_crash("llvm-profdata will crash, or fail the entire merge")
    # If the names are corrupt too, that defect causes the tool's failure and reports it.
    if all(defect.kind is DefectKind.NAMES_OVERRUN for defect in profile.defects):
        outcomes[DefectKind.NAMES_OVERRUN] = predict_no_impact(
            "llvm-profdata reads past the section, and finds every name"
        )
    violations = make_defect_violations(profile, outcomes, "has a corrupt names section")
    return attribute_to_linker_script(violations, profile, build)


@define_rule(
    "unnamed-counts",
    predict_count_loss("llvm-cov will lose these counts, or attribute them to another function"),
)
def check_unnamed_counts(profile: Profile, build: Build) -> Iterator[Violation]:
    """A record of a profile has no name, and llvm-profdata merges it anyway.

    From LLVM 18, llvm-cov tries the empty name for every function that the profile lacks. Those
    then count as mismatched, or take these counts if their structural hash is the same.
    """
    outcomes = {DefectKind.UNNAMED_RECORD: check_unnamed_counts.outcome}
    violations = make_defect_violations(profile, outcomes, "is corrupt")
    return attribute_to_linker_script(violations, profile, build)


@define_rule(
    "bad-counter-range",
    predict_rejection(BAD_PROFILE, MERGE_FAILURE_EFFECT),
    other_messages=(
        "number of counters is zero",
        "is greater than the maximum counter offset",
        "is greater than the maximum number of counters",
    ),
)
def check_bad_counter_range(profile: RawProfile, build: Build) -> Iterator[Violation]:
    """A record of a raw profile points outside the counters.

    This results from linking objects from one LLVM release to the runtime of another, or from
    corruption of the file. A new run distinguishes them.
    """
    outcomes = {DefectKind.BAD_COUNTER_RANGE: check_bad_counter_range.outcome}
    violations = make_defect_violations(
        profile,
        outcomes,
        "is malformed",
        cause=BAD_COUNTER_RANGE_CAUSE,
        fix=f"{NEW_RUN_FIX}; if the problem recurs, {SINGLE_RELEASE_FIX}",
    )
    return attribute_to_linker_script(violations, profile, build)


@define_rule(
    "absurd-counter",
    predict_rejection(
        "excessively large counter value suggests corrupted profile data", MERGE_FAILURE_EFFECT
    ),
)
def check_absurd_counter(
    profile: RawProfile, release: Release, build: Build
) -> Iterator[Violation]:
    """A counter is above 2^56, which no program reaches by counting.

    An invalid memory write in the program overwrote the counters, or the file was corrupted.
    LLVM 17 and older merge the value unchanged.
    """
    outcome = None
    if not release.has_behaviour(releases.REJECTS_HUGE_COUNTERS):
        outcome = predict_count_loss("llvm-profdata will merge the value unchanged")
    for defect, function_id in find_defects(profile, {DefectKind.HUGE_COUNTER}):
        yield Violation(
            message=f"has a counter of {defect.detail}",
            location=profile.get_location(defect.offset),
            function=function_id,
            position=function_id and build.selection.find_function_position(function_id.name_hash),
            cause="an invalid memory write in the program overwrote its counters; "
            "or the file was corrupted",
            fix=f"{NEW_RUN_FIX}; if the problem recurs, find the write with `-fsanitize=address`, "
            "or with a watchpoint on the counter",
            outcome=outcome,
        )


def _format_correlation_option(profile: RawProfile, build: Build) -> str:
    """Return the option of llvm-profdata. A coverage build does not set the profile's flag."""
    binary_option, debug_option = "`--binary-file=PROGRAM`", "`--debug-info=PROGRAM`"
    if writer := next(iterate_writers(profile, build), None):
        return binary_option if writer.file.get_sections(SectionRole.COVDATA) else debug_option
    if profile.flags & flags.DEBUG_INFO_CORRELATION:
        return debug_option
    return f"{binary_option} (for -profile-correlate=debug-info, {debug_option})"


@define_rule(
    "correlated-profile",
    predict_no_impact("llvm-profdata will merge nothing unless the program is passed too"),
)
def check_correlated_profile(profile: RawProfile, build: Build) -> Iterator[Violation]:
    """A raw profile contains only counters, as profile correlation writes it."""
    if any(
        module.counter_count and module.layout and not module.layout.record_count
        for module in profile.modules
    ) and not find_mislinked_writer(profile, build):
        yield Violation(
            message="has counters, but no data records or names",
            location=profile.get_location(),
            cause="its program was built with -profile-correlate",
            fix=f"pass {_format_correlation_option(profile, build)} to llvm-profdata merge",
        )
