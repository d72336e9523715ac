"""Merged artifacts. These rules read the metadata that `covlint merge` stores in them."""

import os
from collections.abc import Iterator

from covlint.model import Build, InputRole, SourcePosition
from covlint.rule import (
    RuleProperty,
    Violation,
    define_rule,
    predict_count_loss,
    predict_misreport,
    predict_no_impact,
)


@define_rule("invalid-artifact", predict_count_loss("its counts will be missing or wrong"))
def check_invalid_artifact(build: Build) -> Iterator[Violation]:
    """The two files of a merged artifact do not belong together, or its metadata is unreadable.

    `coverage.o` stores a digest of its `coverage.profdata`. They differ if two jobs upload to one
    directory, or if a transfer was incomplete. llvm-cov reads such a mixture without an error.
    Metadata is unreadable if it is corrupt, or if a newer covlint wrote a newer format.
    """
    for artifact, binary in build.artifacts.objects.items():
        if message := artifact.describe_unusable() if build.profiles else artifact.defect:
            yield Violation(
                message=message,
                location=binary.get_location(),
                fix="pass the unmodified directory that one `covlint merge` wrote, and use the "
                "same covlint release in every job",
            )


@define_rule("incomplete-artifact", predict_count_loss("counts are or may be lost or wrong"))
def check_incomplete_artifact(build: Build) -> Iterator[Violation]:
    """`covlint merge` exited with status 1 when it wrote this artifact.

    The artifact records the causes, so that a later job does not take its counts for complete.
    """
    for artifact, binary in build.artifacts.objects.items():
        if problems := artifact.metadata.problems if artifact.metadata else ():
            yield Violation(
                message="was written by a `covlint merge` that exited with status 1",
                location=binary.get_location(),
                cause=problems[0] + (f" (and {len(problems) - 1:,} more)" if problems[1:] else ""),
                fix="fix that in the job that wrote the artifact, and merge again",
            )


@define_rule(
    "unprofiled-artifact-program", predict_misreport("its code will be reported as not executed")
)
def check_unprofiled_artifact_program(build: Build) -> Iterator[Violation]:
    """A merged artifact has a program that wrote no profile, in that job or in any other input.

    No shard ran it, it crashed or was killed, or the artifact of the job that ran it is missing. A
    program whose sources are all in programs with a profile is not reported.
    """
    if not build.artifacts.objects:
        return
    programs = build.artifacts.find_unprofiled_programs(
        build.selection.profiled_binaries, build.sources.is_first_party
    )
    for name, artifact in programs.items():
        yield Violation(
            message=f"has the program `{name}`, which wrote no profile in any input",
            location=build.artifacts.objects[artifact].get_location(),
            cause="no job ran it, or that job's artifact is missing; or, if a job's log shows that "
            "it ran, it crashed or was killed",
            fix="run it in one of the jobs, and pass the artifact of every job",
            identity=name,
        )


@define_rule(
    "duplicate-artifact",
    predict_no_impact("its runs count once"),
    properties=RuleProperty.SINGLE_FINDING,
)
def check_duplicate_artifact(build: Build) -> Iterator[Violation]:
    """A merged artifact is skipped, because another input already contains its counts.

    That input is a copy of it, or was merged from it. Artifacts with equal counts from different
    checkouts are separate runs, and are added.
    """
    for binary in build.plan.get_binaries(InputRole.DUPLICATE):
        yield Violation(
            message="is skipped, because another artifact contains its counts",
            location=binary.get_location(),
            fix="omit it from the inputs; if it should be another job's result, check the upload",
        )


@define_rule("overlapping-artifacts", predict_count_loss("the common runs will count twice"))
def check_overlapping_artifacts(build: Build) -> Iterator[Violation]:
    """Two merged artifacts were both merged from a third, and each has further runs.

    Their counts are sums, from which the common runs cannot be subtracted.
    """
    for first, second in build.artifacts.find_overlaps():
        yield Violation(
            message=f"contains runs that {first.object_path} contains too",
            location=build.artifacts.objects[second].get_location(),
            fix="pass the artifacts that these two were merged from",
        )


@define_rule(
    "artifact-source-conflict",
    predict_count_loss("the counts of different code will be added up"),
)
def check_artifact_source_conflict(build: Build) -> Iterator[Violation]:
    """A merged artifact was built from another version of a source than another input was.

    The jobs checked out different commits, or an artifact is left from an earlier pipeline. The
    mappings can be equal, as after a changed constant. Line endings do not count as a difference.
    """
    for conflict in build.artifacts.conflicts:
        path = build.record_table.paths[conflict.file]
        yield Violation(
            message=f"has another text in {conflict.artifact.object_path} "
            f"than in {conflict.other_path}",
            location=build.artifacts.objects[conflict.artifact].get_location(),
            position=SourcePosition(path),
            fix="pass only the results of one commit; if each job generates the file, omit it with "
            "--ignore-filename-regex",
            subject=path,
            identity=os.path.basename(path),
        )


@define_rule(
    "source-changed-since-merge",
    predict_misreport("an annotated source will show the counts beside other text"),
)
def check_source_changed_since_merge(build: Build) -> Iterator[Violation]:
    """A source on this machine differs from the text that a merged artifact was built from.

    The counts and the exclusions are those of the artifact's text. If code has also moved,
    `changed-source` reports the file instead.
    """
    conflicting_files = {conflict.file for conflict in build.artifacts.conflicts}
    for file, artifact in build.artifacts.edited_files.items():
        if file not in conflicting_files and file not in build.sources.changes:
            path = build.record_table.paths[file]
            yield Violation(
                message=f"is not the text that {artifact.object_path} was built from",
                location=build.artifacts.objects[artifact].get_location(),
                position=SourcePosition(path),
                fix="check out the commit that was built",
                subject=path,
                identity=os.path.basename(path),
            )
