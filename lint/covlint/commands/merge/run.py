"""`covlint merge`: check and repair the build, then write its actual counts as one artifact."""

import os

from covlint.analysis.lines import NO_LINES
from covlint.commands.measurement.complete_build import check_complete_build
from covlint.commands.measurement.measured_build import (
    MeasuredBuild,
    measure_build,
)
from covlint.commands.merge import macro_counts, preconditions
from covlint.commands.merge.artifact import ArtifactContents, write_artifact
from covlint.commands.merge.changed_lines import find_changed_lines
from covlint.commands.merge.functions import build_merged_functions, reserve_counters
from covlint.commands.merge.metadata import describe_artifact
from covlint.commands.merge.naming import assign_unique_names
from covlint.commands.merge.overlaps import restore_shadowed_lines
from covlint.commands.merge.paths import build_output_paths
from covlint.commands.merge.results import MergeResult
from covlint.commands.merge.target_release import adapt_to_release, select_reader_release
from covlint.config.settings import Settings
from covlint.model import Build, MappingFlag, flags
from covlint.model.plan import MERGED_OBJECT, MERGED_PROFILE
from covlint.support.arrays import Ints, Mask, sort_unique
from covlint.support.errors import CovlintError
from covlint.support.progress import Phase, ProgressCallback, Step, ignore_progress
from covlint.toolchain import releases
from covlint.toolchain.releases import Release


def merge_build(
    settings: Settings,
    output_directory: str,
    jobs: int,
    progress: ProgressCallback = ignore_progress,
) -> MergeResult:
    """Write the merged artifact of `settings.paths` to `output_directory`.

    Raise `CovlintError`, and write nothing, if there is nothing to merge or an output path must
    not be replaced.
    """
    reader = select_reader_release(settings.llvm)
    object_path = os.path.join(output_directory, MERGED_OBJECT)
    profile_path = os.path.join(output_directory, MERGED_PROFILE)
    checked = check_complete_build(settings, jobs, progress)
    preconditions.check_output_paths([object_path, profile_path], checked.build, settings)
    progress(Step(Phase.MERGING))
    inputs = measure_build(checked)
    contents = _build_contents(inputs, reader)
    result = _build_result(inputs, contents, object_path, profile_path, settings.expect_shards)
    description = describe_artifact(
        inputs, contents.functions, contents.names, contents.source_paths, result, jobs
    )
    progress(Step(Phase.WRITING))
    write_artifact(contents, description, object_path, profile_path)
    return result


def _build_contents(inputs: MeasuredBuild, reader: Release) -> ArtifactContents:
    """Return the artifact for an llvm-cov of release `reader`. Raise if it would be empty."""
    build, repaired = inputs.build, inputs.repaired
    source_paths = build_output_paths(build)
    is_macro_user = macro_counts.find_macro_users(repaired.actual_counts, build.sources, reader)
    functions = build_merged_functions(
        repaired, source_paths, _mark_mergeable_records(build, reader) | is_macro_user
    )
    has_functions = len(functions) > 0
    if not (has_functions and inputs.profiles):
        reason = inputs.explain_missing_counts(has_functions)
        raise CovlintError(f"nothing to merge: {reason}")
    reserve_counters(functions)
    prediction = build.counts.prediction
    restore_shadowed_lines(functions, prediction.shadowed.lines if prediction else NO_LINES)
    macro_counts.strip_ignored_bodies(functions, build.sources)
    target = adapt_to_release(functions, reader)
    return ArtifactContents(
        functions=functions,
        names=assign_unique_names(functions, source_paths, repaired.names),
        source_paths=source_paths,
        target=target,
        has_one_byte_counters=all(
            profile.flags & flags.ONE_BYTE_COUNTERS for profile in inputs.profiles
        ),
    )


def _mark_mergeable_records(build: Build, reader: Release) -> Mask:
    """Return a mask by record row of the records that are not ignored and cannot crash `reader`."""
    is_mergeable: Mask = ~build.sources.is_ignored[build.record_table.start_file]
    if reader.has_behaviour(releases.RECURSES_INTO_EXPRESSIONS):
        is_mergeable &= ~build.record_table.has_flags(MappingFlag.DEEP_EXPRESSION)
    return is_mergeable


def _build_result(
    inputs: MeasuredBuild,
    contents: ArtifactContents,
    object_path: str,
    profile_path: str,
    expected_shard_count: int | None,
) -> MergeResult:
    build, repaired, record_table = inputs.build, inputs.repaired, inputs.build.record_table
    record_set = repaired.actual_counts.record_set
    linked = [binary for binary in record_set.binaries if binary.is_linked]
    start_files = record_table.start_file[record_set.rows]
    changed_lines = find_changed_lines(build)
    remaining = inputs.find_remaining_findings([object_path, profile_path])
    shard_mismatch = build.artifacts.describe_shard_mismatch(expected_shard_count)
    return MergeResult(
        object=object_path,
        profile=profile_path,
        llvm=contents.target.oldest.number,
        programs=sum(not binary.is_library for binary in linked),
        libraries=sum(binary.is_library for binary in linked),
        objects=len({binary.path for binary in record_set.binaries if not binary.is_linked}),
        profiles=len(inputs.profiles),
        functions=len(contents.functions),
        restored=changed_lines.restored,
        cleared=changed_lines.cleared,
        unlinked=_list_paths(build, record_table.start_file[repaired.unlinked.rows]),
        ignored=_list_paths(build, start_files[build.sources.is_ignored[start_files]]),
        profile_directories=inputs.profile_directories,
        other_builds=inputs.other_build_profiles,
        checkouts=inputs.summed_checkouts,
        left_out=inputs.skipped,
        changes=repaired.changes + contents.names.changes,
        without_branches=contents.target.without_branches,
        without_mcdc=contents.target.without_mcdc,
        inseparable=inputs.inseparable,
        findings=remaining,
        loses_counts=inputs.may_lose_counts(remaining) or bool(shard_mismatch),
        shard_mismatch=shard_mismatch,
        llvm_cov_options=_list_ignore_options(build, contents.functions.rows),
    )


def _list_paths(build: Build, files: Ints) -> list[str]:
    """Return the path of each distinct file index in `files`."""
    return [build.record_table.paths[file] for file in sort_unique(files).tolist()]


def _list_ignore_options(build: Build, rows: Ints) -> list[str]:
    """Return the `-ignore-filename-regex` options that llvm-cov needs for the record `rows`.

    An ignored header stays in the merged artifact if other code expands its macros.
    """
    patterns = build.options.ignore_filename_regex
    if not patterns:
        return []
    files, _ = build.record_table.get_file_lists(rows)
    if not build.sources.is_ignored[files].any():
        return []
    return [f"-ignore-filename-regex={pattern}" for pattern in patterns]
