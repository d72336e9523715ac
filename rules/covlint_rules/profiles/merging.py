"""Profile merging. These rules find profiles that are incompatible with each other."""

from collections import Counter
from collections.abc import Iterator

from covlint.model import Build, Profile, flags
from covlint.rule import (
    RuleProperty,
    Violation,
    define_rule,
    predict_count_loss,
    predict_misreport,
    predict_no_impact,
    predict_rejection,
)
from covlint.toolchain import releases
from covlint_rules._messages import MERGE_FAILURE_EFFECT, STALE_OR_COLLISION_FIX, VERSION_MISMATCH


@define_rule(
    "mixed-raw-versions",
    predict_rejection(VERSION_MISMATCH, "no single llvm-profdata can merge them all"),
    properties=RuleProperty.INTACT_FILE | RuleProperty.CORRUPTS_MERGE | RuleProperty.FIXED_BY_MERGE,
)
def check_mixed_raw_versions(build: Build) -> Iterator[Violation]:
    """The raw profiles are of different versions, and each llvm-profdata reads only one.

    Merge each version with its own llvm-profdata, then merge the results with the newest.
    """
    versioned_profiles = [
        (profile, profile.version)
        for profile in build.raw_profiles
        if profile.version and releases.find_raw_readers(profile.version)
    ]
    versions = Counter(version for _, version in versioned_profiles)
    if len(versions) > 1 and not build.options.release and not build.options.committed:
        majority_version = max(versions, key=lambda version: (versions[version], version))
        for profile, version in versioned_profiles:
            if version != majority_version:
                yield Violation(
                    message=f"is from another release of LLVM than the other profiles "
                    f"(raw version {version}, not {majority_version})",
                    location=profile.get_location(8),
                    cause="the programs were built with different releases of LLVM",
                    fix=f"merge it with the llvm-profdata of {_format_raw_readers(version)}, the "
                    f"others with {_format_raw_readers(majority_version)}, then merge the "
                    "results",
                )


def _format_raw_readers(version: int) -> str:
    return releases.format_releases(releases.find_raw_readers(version))


def _find_profiles_with_mixed_flag(build: Build, flag: int) -> list[Profile]:
    """Return the profiles that have `flag`, or [] if all of them have it."""
    profiles = [profile for profile in build.plan.profiles if profile.version is not None]
    flagged = [profile for profile in profiles if profile.flags & flag]
    return flagged if len(flagged) < len(profiles) else []


@define_rule(
    "optimisation-profile",
    predict_misreport("llvm-cov will report mismatches or wrong counts"),
    other_messages=("Merge IR generated profile with Clang generated profile",),
    properties=RuleProperty.INTACT_FILE | RuleProperty.CORRUPTS_MERGE | RuleProperty.FIXED_BY_MERGE,
)
def check_optimisation_profile(build: Build) -> Iterator[Violation]:
    """A profile for optimisation (`-fprofile-generate`) is among coverage data.

    Its counters belong to LLVM IR, not to source regions. LLVM 13 and older refuse to merge the two
    kinds; later releases merge them without a warning.
    """
    ir_profiles = _find_profiles_with_mixed_flag(build, flags.IR_LEVEL)
    is_rejected = ir_profiles and build.release.has_behaviour(
        releases.REJECTS_MIXED_INSTRUMENTATION
    )
    for profile in ir_profiles or [
        profile
        for profile in build.plan.profiles
        if profile.flags & flags.IR_LEVEL and build.plan.llvm_cov_binaries
    ]:
        yield Violation(
            message="is a profile for optimisation, not for coverage",
            location=profile.get_location(8),
            fix="keep profiles from -fprofile-generate in a separate directory",
            outcome=predict_rejection(
                "Merge IR generated profile with Clang generated profile", MERGE_FAILURE_EFFECT
            )
            if is_rejected
            else None,
        )


@define_rule(
    "mixed-counter-widths",
    predict_no_impact("from LLVM 20, `llvm-cov show` will print every line count as 0 or 1"),
)
def check_mixed_counter_widths(build: Build) -> Iterator[Violation]:
    """Profiles with one-byte counters are among profiles with ordinary ones."""
    for profile in _find_profiles_with_mixed_flag(build, flags.ONE_BYTE_COUNTERS):
        fix = "build all programs with `-mllvm -enable-single-byte-coverage`, or none"
        yield Violation(
            message="has one-byte counters, but other profiles do not",
            location=profile.get_location(8),
            fix=fix,
        )


@define_rule(
    "counter-count-conflict",
    predict_count_loss(
        "llvm-profdata will drop these counts, and still exit 0",
        "function basic block count change detected (counter mismatch)",
    ),
    properties=RuleProperty.CORRUPTS_COUNTS | RuleProperty.FIXED_BY_MERGE,
)
def check_counter_count_conflict(build: Build) -> Iterator[Violation]:
    """Two profiles disagree on how many counters a function has, and one loses its counts.

    Its hash covers only part of a function's structure, so two builds of it can differ in this way.
    """
    merged_profile = build.counts.merged_profile
    if merged_profile is None:
        return
    for conflict in merged_profile.conflicts:
        yield Violation(
            message=f"has {conflict.size} counters here, but {conflict.kept_size} in "
            f"{conflict.kept_profile.label}",
            location=conflict.profile.get_location(),
            function=conflict.profile.get_function_id(conflict.name_hash),
            position=build.selection.find_function_position(conflict.name_hash),
            cause="the profiles come from different builds of it, "
            "or two programs define it differently",
            fix=STALE_OR_COLLISION_FIX,
        )
