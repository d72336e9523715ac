"""The inputs whose counts or functions are not in the merged artifact, with the reasons."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from covlint.commands.measurement.losses import find_unmatched_profiles
from covlint.model import (
    Binary,
    Build,
    Defect,
    DefectKind,
    IndexedProfile,
    InputRole,
    Profile,
    ProfileOrigin,
    flags,
)
from covlint.support.errors import Failure


class SkipReason(StrEnum):
    TRUNCATED = "torn"
    UNREADABLE = "unreadable"
    EMPTY = "empty"
    STALE = "stale"
    FOREIGN = "foreign"
    SUPERSEDED = "superseded"
    OPTIMISATION = "optimisation"
    BUILD_TOOL = "build-tool"
    LEFTOVER = "leftover"
    DUPLICATE = "duplicate"
    UNSELECTED = "unselected"
    UNMATCHED = "unmatched"


class SkippedInput(NamedTuple):
    path: str
    kind: str  # "binary", "profile", or "file" if it could not be read
    reason: SkipReason
    message: str
    partly: bool = False  # the rest of the file is merged


def find_used_profiles(build: Build, reported_binaries: list[Binary]) -> list[Profile]:
    """Return the profiles of which at least one module is merged for `reported_binaries`."""
    is_matched_by_name, reported = (
        not any(binary.is_linked for binary in reported_binaries),
        set(reported_binaries),
    )
    merged_modules = {(run.profile, run.module) for run in build.selection.runs}
    # Runs of one build of a module are summed as they are read, under the first file's name.
    layout_digests = {run.layout.digest for run in build.selection.runs if run.layout}

    def has_counts(profile: Profile, origin: ProfileOrigin) -> bool:
        module = profile.get_module(origin.module)
        is_summed = (
            module
            and module.has_valid_counts
            and module.layout
            and module.layout.digest in layout_digests
        )
        return bool(is_summed) or (profile, origin.module) in merged_modules

    def is_attributed(profile: Profile, origin: ProfileOrigin) -> bool:
        unowned = build.counts.get_unowned_counts(profile, origin.module)
        return is_matched_by_name or not reported.isdisjoint(
            unowned.rows if unowned else origin.binaries
        )

    return [
        profile
        for profile, origins in build.selection.origins.items()
        if any(has_counts(profile, origin) and is_attributed(profile, origin) for origin in origins)
    ]


def _diagnose_origin(
    build: Build, profile: Profile, origin: ProfileOrigin
) -> tuple[SkipReason, str] | None:
    """Return the reason and the message for skipping `origin`, or None if it is merged."""
    if any(build.plan.roles.get(binary) is InputRole.REPORTED for binary in origin.binaries):
        return None
    if origin.is_from_build_tool:
        return SkipReason.BUILD_TOOL, "a build tool wrote it"
    if origin.binaries:
        return SkipReason.SUPERSEDED, f"the older build {origin.binaries[0].label} wrote it"
    unowned = build.counts.get_unowned_counts(profile, origin.module)
    if origin.similar_binary and origin.is_earlier_build and not (unowned and unowned.is_doctest):
        return (
            SkipReason.STALE,
            f"it is older than {origin.similar_binary.label}, and of another build",
        )
    return SkipReason.FOREIGN, "none of the input binaries wrote it"


def _describe_defect(defect: Defect) -> str:
    if defect.kind is DefectKind.HUGE_COUNTER:
        return f"a function has a counter of {defect.detail}"
    return defect.detail if defect.name_hash is None else f"a function {defect.detail}"


def _diagnose_profile(
    build: Build, profile: Profile, is_used: bool
) -> tuple[SkipReason, str] | None:
    """Return the reason and the message for skipping `profile` or part of it, or None if it is
    merged.
    """
    if build.plan.roles[profile] is InputRole.LEFTOVER:
        return SkipReason.LEFTOVER, "it is an indexed profile beside raw ones, and was not named"
    if build.plan.roles[profile] is InputRole.DUPLICATE:
        return SkipReason.DUPLICATE, "another merged artifact contains its counts"
    if directory := build.plan.unselected.get(profile):
        return SkipReason.UNSELECTED, f"it is outside {directory}, which selects the profiles"
    if profile.flags & flags.IR_LEVEL:
        return SkipReason.OPTIMISATION, "it is a profile for optimisation, not for coverage"
    if profile.lossy_defects:
        return SkipReason.TRUNCATED, _describe_defect(profile.lossy_defects[0])
    origins = build.selection.origins.get(profile, [])
    if not origins or not profile.has_counts:
        return SkipReason.EMPTY, "it contains no counts"
    if is_used and (
        isinstance(profile, IndexedProfile) or not build.selection.has_programs_and_profiles
    ):
        return None
    reasons = filter(None, (_diagnose_origin(build, profile, origin) for origin in origins))
    return next(reasons, None if is_used else (SkipReason.UNREADABLE, "its records are missing"))


def find_skipped_inputs(
    build: Build, used_profiles: list[Profile], failures: list[Failure]
) -> Iterator[SkippedInput]:
    """Yield the superseded binaries, the skipped profiles and the files in `failures`."""
    for binary, (current, *_) in build.plan.superseded.items():
        message = f"it no longer matches sources that {current.label} matches"
        yield SkippedInput(
            path=binary.path, kind=binary.kind, reason=SkipReason.SUPERSEDED, message=message
        )
    failed_paths, used = {failure.path for failure in failures}, set(used_profiles)
    unmatched = find_unmatched_profiles(build)
    for profile in build.profiles:
        if profile.path in failed_paths:
            continue
        diagnosis = _diagnose_profile(build, profile, profile in used)
        if diagnosis is None and profile in unmatched:
            diagnosis = SkipReason.UNMATCHED, "it has counts for functions that no input binary has"
        if diagnosis:
            reason, message = diagnosis
            yield SkippedInput(
                path=profile.path,
                kind=profile.kind,
                reason=reason,
                message=message,
                partly=profile in used,
            )
    for failure in failures:
        yield SkippedInput(
            path=failure.path, kind="file", reason=SkipReason.UNREADABLE, message=failure.message
        )
