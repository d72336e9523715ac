"""Matching profiles to programs."""

import math
import os
from collections.abc import Iterator
from itertools import starmap

from covlint.model import (
    TIMESTAMP_TOLERANCE_SECONDS,
    Binary,
    Build,
    BuildCounts,
    BuildScriptDetector,
    EncodedNames,
    IndexedProfile,
    InputLocation,
    Library,
    LineImpact,
    NameTable,
    Profile,
    ProfileOrigin,
    RawProfile,
    SectionRole,
)
from covlint.rule import (
    RuleProperty,
    Violation,
    define_rule,
    predict_count_loss,
    predict_misreport,
)
from covlint.support.arrays import find_indexes
from covlint.support.globs import make_relative_path
from covlint_rules._messages import RERUN_TESTS_FIX

STALE_COUNTS_EFFECT = "llvm-cov will apply stale counts to the current code"
MERGED_DOCTEST_DIRECTORY = "merged_doctest_"
# The cause and the fix for the profile of a doctest.
DELETED_DOCTEST = (
    "rustdoc deletes the program of each doctest, unless it is told to keep them",
    "on nightly, add `-Zunstable-options --persist-doctests DIRECTORY` to RUSTDOCFLAGS, and pass "
    "that directory too",
)
OVERWRITTEN_DOCTEST = (
    "from edition 2024, rustdoc writes the merged doctests of every crate to the same rust_out, "
    "so only the last is kept; or the profile is from an earlier run",
    "run `cargo test --doc -p CRATE` for each crate, with its own --persist-doctests directory",
)
UNMATCHED_PROFILE_PROPERTIES = RuleProperty.FIXED_BY_MERGE | RuleProperty.SINGLE_FINDING


def _get_origin_location(profile: Profile, origin: ProfileOrigin) -> InputLocation:
    """Return the location of the module of `origin` in `profile`."""
    if isinstance(profile, RawProfile) and origin.module:
        return profile.get_location(profile.modules[origin.module].offset)
    return profile.get_location()


def _find_unmatched_origins(build: Build) -> Iterator[tuple[Profile, ProfileOrigin]]:
    """Yield each profile module that no input binary wrote, as (profile, origin)."""
    if not build.selection.has_programs_and_profiles:
        return
    for profile, origins in build.selection.origins.items():
        for origin in origins:
            if not origin.binaries and not origin.is_from_build_tool:
                yield profile, origin


def _compute_origin_impact(
    build: Build, counts: BuildCounts, origins: list[tuple[Profile, ProfileOrigin]]
) -> LineImpact | None:
    """Return the impact of merging `origins`, or None if it is unknown.

    It is unknown for an indexed profile, which has only the sum of all runs.
    """
    modules = {(profile, origin.module) for profile, origin in origins}
    runs = [
        run
        for run in build.selection.runs
        if run.module is not None and (run.profile, run.module) in modules
    ]
    return (
        counts.prediction.compute_run_impact(build.data_table, runs)
        if runs and counts.prediction
        else None
    )


def _is_summed_with_others(build: Build, profile: Profile) -> bool:
    """Return whether `profile` is indexed and also has valid counts, which cannot be separated."""
    origins = build.selection.origins[profile]
    return isinstance(profile, IndexedProfile) and any(origin.binaries for origin in origins)


def _loses_counts(build: Build, profile: Profile, origin: ProfileOrigin) -> bool:
    """Return whether a merge drops counts of `origin`, other than a deleted doctest's own."""
    unowned_counts = build.counts.get_unowned_counts(profile, origin.module)
    return unowned_counts is None or unowned_counts.loses_counts


def _is_doctest(build: Build, profile: Profile, origin: ProfileOrigin) -> bool:
    """Return whether a Rust doctest wrote the counts of `origin`."""
    unowned_counts = build.counts.get_unowned_counts(profile, origin.module)
    return unowned_counts is not None and unowned_counts.is_doctest


def _find_rerun_directories(build: Build) -> set[tuple[Binary, str]]:
    """Return each binary with each directory into which it wrote a profile."""
    writers = {
        (id(origin.binaries), os.path.dirname(profile.path)): origin.binaries
        for profile, origins in build.selection.origins.items()
        for origin in origins
    }
    return {
        (binary, directory) for (_, directory), binaries in writers.items() for binary in binaries
    }


def _find_profiles_older_than_writer(build: Build) -> Iterator[tuple[Profile, Binary]]:
    """Yield each raw profile that predates its writers, with the first writer.

    Without a build id, only modification times can indicate an earlier build.
    """
    link_times: dict[int, float] = {}  # keyed by the id of a writer list, which many profiles share
    for profile, origins in build.selection.origins.items():
        if not isinstance(profile, RawProfile):
            continue
        for origin in origins:
            if (writers_id := id(origin.binaries)) not in link_times:
                times = (
                    build.modification_times[binary.path]
                    for binary in origin.binaries
                    if not binary.build_id
                )
                link_times[writers_id] = min(times, default=-math.inf)
            if (
                build.modification_times[profile.path]
                < link_times[writers_id] - TIMESTAMP_TOLERANCE_SECONDS
            ):
                yield profile, origin.binaries[0]


@define_rule(
    "stale-profile",
    predict_count_loss(STALE_COUNTS_EFFECT),
    other_messages=("profile data may be out of date", "Missing binary ID"),
    properties=UNMATCHED_PROFILE_PROPERTIES,
)
def check_stale_profile(build: Build, counts: BuildCounts) -> Iterator[Violation]:
    """A profile comes from another build of its program, so its counts are out of date.

    The structural hash covers only control flow, so most edits leave it unchanged and llvm-cov
    detects nothing. covlint compares build ids and data records; llvm-cov's own warning compares
    only modification times. If the inputs only suggest it, this is a warning. `covlint merge` drops
    the profile. It exits 1, unless the profile is older than the program and the program has since
    written one into the same directory.
    """
    stale_origins = [
        (profile, origin)
        for profile, origin in _find_unmatched_origins(build)
        if origin.similar_binary and not _is_doctest(build, profile, origin)
    ]
    impact = _compute_origin_impact(build, counts, stale_origins)
    rerun_directories = _find_rerun_directories(build) if stale_origins else set()
    for profile, origin in stale_origins:
        yield _make_stale_violation(build, profile, origin, impact, rerun_directories)
    for profile, binary in _find_profiles_older_than_writer(build):
        yield Violation(
            message=f"is older than {binary.label}, which has no build id to confirm that it "
            "wrote the profile",
            location=profile.get_location(),
            cause="the program was rebuilt after the run, or copying changed the file times",
            fix="link with -Wl,--build-id and run the tests again into an empty directory",
            outcome=predict_misreport(f"if it comes from an earlier build, {STALE_COUNTS_EFFECT}"),
            identity=os.path.basename(binary.path),
            persists_after_merge=True,
            is_undecided=True,
        )


def _make_stale_violation(
    build: Build,
    profile: Profile,
    origin: ProfileOrigin,
    impact: LineImpact | None,
    rerun_directories: set[tuple[Binary, str]],
) -> Violation:
    """Return the violation for `origin`, which another build of its similar binary wrote."""
    binary = origin.similar_binary
    assert binary is not None
    message = f"comes from an earlier build of {binary.label}"
    cause: str | None = "it was not deleted when the program was rebuilt"
    fix, outcome, is_undecided = RERUN_TESTS_FIX, None, False
    persists_after_merge = _is_summed_with_others(build, profile)
    if not origin.is_earlier_build:
        message, cause = f"comes from another build of {binary.label}", None
        fix = "pass the program that wrote it to covlint, or omit the profile with --exclude"
        if not origin.has_other_counters:
            message += ", or from a similar program"
            outcome = predict_misreport(STALE_COUNTS_EFFECT)
        is_undecided = _loses_counts(build, profile, origin)
        persists_after_merge = persists_after_merge or is_undecided
    elif (binary, os.path.dirname(profile.path)) not in rerun_directories:
        cause = "the program was rebuilt after the run, or another job built its own copy"
        fix = f"pass that job's program to covlint, if there is one; otherwise {RERUN_TESTS_FIX}"
        is_undecided = True
    return Violation(
        message=message,
        location=_get_origin_location(profile, origin),
        cause=cause,
        fix=fix,
        outcome=outcome,
        identity=os.path.basename(binary.path),
        impact=impact,
        persists_after_merge=persists_after_merge,
        is_undecided=is_undecided,
    )


@define_rule(
    "profile-from-other-build",
    predict_misreport(
        "its counts are merged, which is correct only if both were built from the same sources"
    ),
    properties=RuleProperty.SINGLE_FINDING,
)
def check_profile_from_other_build(build: Build) -> Iterator[Violation]:
    """A profile has exactly the data records of a program, but another build id, and is newer.

    Each job of a sharded test run may build the same commit in its own directory, which changes
    the build id. A profile of an earlier build would be older than the program, unless it was
    copied since. The files do not prove equal sources, so this is a warning.
    """
    for profile, origins in build.selection.origins.items():
        if origin := next((candidate for candidate in origins if candidate.is_other_build), None):
            yield Violation(
                message=f"has the records of {origin.binaries[0].label}, but another build id",
                location=_get_origin_location(profile, origin),
                fix="if it was built from other sources, omit the profile with --exclude",
                identity=os.path.basename(origin.binaries[0].path),
            )


def _find_omitted_libraries(build: Build) -> list[Library]:
    """Return the shared libraries that were executed and have a mapping, but are not inputs."""
    unmatched = list(_find_unmatched_origins(build))
    build_ids = {origin.build_id for _, origin in unmatched}
    build_ids |= {
        build_id
        for profile, _ in unmatched
        if isinstance(profile, IndexedProfile)
        for build_id in profile.build_ids
    }
    return [
        library
        for library in build.libraries
        if not library.is_input
        and library.file.get_sections(SectionRole.COVMAP)
        and library.build_id in build_ids
    ]


@define_rule("forgotten-library", predict_misreport("llvm-cov will omit its code from the report"))
def check_forgotten_library(build: Build) -> Iterator[Violation]:
    """A shared library was executed with a program, but only the program is an input.

    llvm-cov does not load a program's libraries. Each needs its own `-object` argument.
    """
    for library in _find_omitted_libraries(build):
        yield Violation(
            message=f"was loaded by {library.needed_by}, but is not among the inputs",
            location=InputLocation(library.file.path),
            fix="pass it to covlint too, and to llvm-cov with -object",
            is_undecided=True,
        )


def _get_origin_names(profile: Profile, origin: ProfileOrigin) -> EncodedNames:
    """Return the names of `origin`. All runs of a program share one object."""
    module = profile.get_module(origin.module)
    return module.layout.names if module and module.layout else profile.combined_names


def _find_unknown_name(build: Build, names: EncodedNames) -> str | None:
    """Return a function name in `names` that no input binary has, or None.

    It identifies the profile in a baseline, because a build id changes with each build.
    """
    table = NameTable(names)
    unknown = table.sorted_hashes[
        find_indexes(build.record_table.name_hash, table.sorted_hashes) < 0
    ]
    name = table.get_name(int(unknown[0])) if len(unknown) else None
    return name.decode(errors="backslashreplace") if name else None


def _is_explained(
    profile: Profile, origin: ProfileOrigin, library_ids: set[bytes], known_ids: set[bytes]
) -> bool:
    """Return whether omitted libraries and cargo's build scripts account for `origin`."""
    if not isinstance(profile, IndexedProfile):
        return origin.build_id in library_ids
    script_count = sum(map(BuildScriptDetector().count_scripts, profile.get_encoded_names()))
    return bool(profile.build_ids) and len(set(profile.build_ids) - known_ids) <= script_count


def _describe_doctest_counts(build: Build, profile: Profile, origin: ProfileOrigin) -> str:
    """Return the message for a deleted doctest, with a source file that has its counts."""
    message = "comes from a doctest whose program is not among the inputs"
    unowned_counts = build.counts.get_unowned_counts(profile, origin.module)
    record_table = build.record_table
    for rows in unowned_counts.rows.values() if unowned_counts else ():
        files = record_table.start_file[rows]
        for file in files[build.sources.is_first_party[files]][:1].tolist():
            if (path := record_table.paths[file]) and "doctest_" not in os.path.basename(path):
                return f"{message}, and has counts for {make_relative_path(path, os.curdir)}"
    return message


@define_rule(
    "orphan-profile",
    predict_misreport(
        "llvm-cov will drop its counts, or attribute them to functions of the same name"
    ),
    other_messages=("Missing binary ID",),
    properties=UNMATCHED_PROFILE_PROPERTIES,
)
def check_orphan_profile(build: Build, counts: BuildCounts) -> Iterator[Violation]:
    """None of the input binaries wrote this profile, or this part of it.

    It remains from an earlier build, or a program or shared library is missing from the report. Its
    counts still apply to the rlib functions that they match by name and hash. If others are lost,
    `covlint merge` exits 1, except for those of a deleted doctest's own code.
    """
    library_ids = {library.build_id for library in _find_omitted_libraries(build)}
    known_ids = library_ids | {binary.build_id for binary in build.binaries}
    input_ids = {binary.build_id for binary in build.inputs if isinstance(binary, Binary)} - {b""}
    orphans = [
        (profile, origin)
        for profile, origin in _find_unmatched_origins(build)
        if profile.has_counts
        and (not origin.similar_binary or _is_doctest(build, profile, origin))
        and not (profile.lossy_defects or origin.build_id in input_ids)
        and not _is_explained(profile, origin, library_ids, known_ids)
    ]
    impact = _compute_origin_impact(build, counts, orphans)
    distinct_names = {id(names): names for names in starmap(_get_origin_names, orphans)}
    identities = {key: _find_unknown_name(build, names) for key, names in distinct_names.items()}
    labels = {
        profile: [
            binary.label
            for origin in build.selection.origins[profile]
            for binary in origin.binaries
        ]
        for profile in dict(orphans)
    }
    has_merged_doctests = any(MERGED_DOCTEST_DIRECTORY in binary.path for binary in build.binaries)
    for profile, origin in orphans:
        writer_labels = labels[profile]
        is_undecided = _loses_counts(build, profile, origin)
        message = "has counts from none of the given binaries"
        fix = ", or omit the profile with --exclude"
        if writer_labels:
            suffix = f" and {len(writer_labels) - 1:,} more" if len(writer_labels) > 1 else ""
            message, fix = (
                f"has counts from {writer_labels[0]}{suffix}, and from a binary that is not "
                "an input",
                "",
            )
        message += f" (build id {origin.build_id.hex()})" if origin.build_id else ""
        cause = "its program was deleted or rebuilt after the run, or is not among the inputs"
        fix = f"pass the binary that wrote it to covlint and llvm-cov{fix}"
        if _is_doctest(build, profile, origin):
            message = _describe_doctest_counts(build, profile, origin)
            cause, fix = OVERWRITTEN_DOCTEST if has_merged_doctests else DELETED_DOCTEST
        yield Violation(
            message=message,
            location=_get_origin_location(profile, origin),
            cause=cause,
            fix=fix,
            identity=identities[id(_get_origin_names(profile, origin))],
            persists_after_merge=is_undecided or _is_summed_with_others(build, profile),
            impact=impact,
            is_undecided=is_undecided,
        )
