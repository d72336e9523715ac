"""Profile versions."""

from collections.abc import Iterator
from itertools import islice

from covlint.model import (
    Build,
    DefectKind,
    IndexedProfile,
    Profile,
    RawProfile,
)
from covlint.rule import (
    RuleProperty,
    Violation,
    define_rule,
    make_unchecked_outcome,
    predict_rejection,
)
from covlint.toolchain import releases
from covlint.toolchain.releases import Release
from covlint_rules._messages import (
    MERGE_FAILURE_EFFECT,
    VERSION_MISMATCH,
    format_toolchain_hint,
)
from covlint_rules.profiles._defects import (
    NOTHING_MERGED,
    make_defect_violations,
    predict_profile_rejection,
)

UNSUPPORTED = "unsupported instrumentation profile format version"


def _format_writer_toolchain_hint(profile: Profile, build: Build) -> str:
    writers = (
        binary for origin in build.selection.origins.get(profile, ()) for binary in origin.binaries
    )
    return next(map(format_toolchain_hint, writers), "")


def _find_undecodable_versions(
    profile: Profile, release: Release, llvm_message: str
) -> Iterator[Violation]:
    """Yield the violations for an unknown version, or for two versions in one file."""
    # No release reads a file with two versions, even if covlint supports the first.
    has_mixed_versions = isinstance(profile, RawProfile) and bool(
        releases.find_raw_readers(profile.version or 0)
    )
    outcome = make_unchecked_outcome()
    if release.is_explicit or has_mixed_versions:
        outcome = predict_profile_rejection(profile, llvm_message)
    summary = (
        "mixes versions" if has_mixed_versions else "has a version that covlint does not support"
    )
    yield from make_defect_violations(
        profile,
        {DefectKind.UNKNOWN_VERSION: outcome},
        summary,
        fix="use the tools that came with the compiler",
        persists_after_merge=True,
    )
    fix = "put %m in LLVM_PROFILE_FILE, so that each module has its own file"
    yield from islice(
        make_defect_violations(profile, {DefectKind.MIXED_VERSIONS: outcome}, summary, fix=fix), 1
    )


@define_rule(
    "profile-version",
    predict_rejection(VERSION_MISMATCH, MERGE_FAILURE_EFFECT),
    other_messages=(UNSUPPORTED,),
    properties=RuleProperty.FIXED_BY_MERGE | RuleProperty.INTACT_FILE,
)
def check_profile_version(profile: Profile, release: Release, build: Build) -> Iterator[Violation]:
    """The tool does not read this version of profile.

    llvm-profdata reads exactly one raw version: that of its own release. llvm-cov reads indexed
    profiles of its own release and older. A version that covlint does not support is not checked,
    unless `--llvm` names a release that rejects it.
    """
    is_raw, version = isinstance(profile, RawProfile), profile.version
    llvm_message = (
        VERSION_MISMATCH
        if is_raw and release.has_behaviour(releases.PRINTS_RAW_VERSION_MISMATCH)
        else UNSUPPORTED
    )
    undecodable = list(_find_undecodable_versions(profile, release, llvm_message))
    yield from undecodable
    has_text_bitmaps = (
        isinstance(profile, IndexedProfile) and profile.is_text and len(profile.bitmaps)
    )
    if has_text_bitmaps and not release.has_behaviour(releases.READS_MCDC):
        yield Violation(
            message=f"has MC/DC results, which LLVM {release.number} does not read",
            location=profile.get_location(),
            fix=f"use {releases.format_releases(releases.READS_MCDC)}",
            outcome=predict_profile_rejection(profile, NOTHING_MERGED),
        )
    if version is not None and not undecodable:
        readers = (
            releases.find_raw_readers(version) if is_raw else releases.find_indexed_readers(version)
        )
        if release.number not in readers:
            yield Violation(
                message=f"has {'raw' if is_raw else 'indexed'} version {version}, "
                f"which LLVM {release.number} does not read",
                location=profile.get_location(8),
                cause="the tools are from another release than the one that wrote it",
                fix=f"use {releases.format_releases(readers)}"
                + _format_writer_toolchain_hint(profile, build),
                outcome=predict_profile_rejection(profile, llvm_message),
            )
