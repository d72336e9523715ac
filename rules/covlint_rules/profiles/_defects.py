"""Violations for the defects that the profile decoders record."""

from collections.abc import Collection, Iterator

from covlint.model import (
    Binary,
    Build,
    Defect,
    DefectKind,
    FunctionId,
    IndexedProfile,
    NameTable,
    Profile,
    RawProfile,
)
from covlint.rule import (
    Outcome,
    Violation,
    predict_rejection,
)
from covlint_rules._messages import (
    MERGE_FAILURE_EFFECT,
)

REJECTED_PROFILE_EFFECT = "llvm-cov will reject the profile"
NOTHING_MERGED = "no profile can be merged"  # the last line of output, after any specific error
NEW_RUN_FIX = "run the tests again into an empty directory"
RAW_PROFILE_FIX = (
    f"{NEW_RUN_FIX}; or use `covlint merge`, which keeps the intact data and lists the rest"
)
REMERGE_FIX = "merge the raw profiles again"


def is_text_profile(profile: Profile) -> bool:
    return isinstance(profile, IndexedProfile) and profile.is_text


def needs_merging(profile: Profile) -> bool:
    return isinstance(profile, RawProfile) or is_text_profile(profile)


def predict_profile_rejection(profile: Profile, llvm_message: str) -> Outcome:
    """Return the rejection of `profile` by the tool that reads it: llvm-profdata or llvm-cov."""
    return predict_rejection(
        llvm_message, MERGE_FAILURE_EFFECT if needs_merging(profile) else REJECTED_PROFILE_EFFECT
    )


def make_defect_violations(
    profile: Profile,
    outcomes: dict[DefectKind, Outcome],
    summary: str,
    cause: str | None = None,
    fix: str | None = None,
    persists_after_merge: bool = False,
) -> Iterator[Violation]:
    """Yield a violation for each defect of `profile` whose kind is in `outcomes`.

    `summary` starts the message of a defect that belongs to no function. The default `fix` is to
    write a raw profile again, or to merge an indexed one again.
    """
    fix = fix or (RAW_PROFILE_FIX if needs_merging(profile) else REMERGE_FIX)
    for defect, function_id in find_defects(profile, outcomes):
        yield Violation(
            message=defect.detail if function_id else f"{summary}: {defect.detail}",
            location=profile.get_location(defect.offset),
            function=function_id,
            cause=cause,
            fix=fix,
            outcome=outcomes[defect.kind],
            persists_after_merge=persists_after_merge,
        )


def iterate_writers(profile: Profile, build: Build) -> Iterator[Binary]:
    origins = build.matching.origins.get(profile, ())
    return (binary for origin in origins for binary in origin.binaries)


def find_mislinked_writer(profile: Profile, build: Build) -> Binary | None:
    """Return a writer of `profile` whose linker script renamed or zero-filled a profile section."""
    return next(
        (binary for binary in iterate_writers(profile, build) if binary.misplaced_roles), None
    )


def attribute_to_linker_script(
    violations: Iterator[Violation], profile: Profile, build: Build
) -> Iterator[Violation]:
    """Return `violations` of `profile`, with its writer as their cause if that is mislinked."""
    binary = find_mislinked_writer(profile, build) if profile.defects else None
    if binary is None:
        return violations
    cause = f"{binary.label} was linked without a usable {' or '.join(binary.misplaced_roles)}"
    fix = f"correct the linker script as the finding for {binary.label} says, and {NEW_RUN_FIX}"
    return (violation._replace(cause=cause, fix=fix) for violation in violations)


def find_defects(
    profile: Profile, kinds: Collection[DefectKind]
) -> Iterator[tuple[Defect, FunctionId | None]]:
    """Yield each defect of `profile` with one of `kinds`, and its function if it has one."""
    if not profile.defects:
        return
    # A temporary table: the profile's cached one would retain the text.
    names = NameTable(profile.combined_names)
    for defect in profile.defects:
        if defect.kind in kinds:
            name_hash = defect.name_hash
            yield (
                defect,
                None if name_hash is None else FunctionId(name_hash, names.get_name(name_hash)),
            )
