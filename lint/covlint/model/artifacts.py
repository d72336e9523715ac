"""The merged artifacts among the inputs, and what their metadata says about the sources."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from covlint.formats.artifact_metadata import (
    ArtifactMetadata,
    ProgramMetadata,
    SourceMetadata,
    list_set_bits,
)
from covlint.model.enums import InputRole
from covlint.model.inputs.binary import Binary
from covlint.model.ownership import normalize_path
from covlint.model.plan import MERGED_PROFILE, Plan
from covlint.model.records.file_table import NO_FILE
from covlint.model.records.record_table import RecordTable
from covlint.support.arrays import Ints, Mask
from covlint.support.errors import Failure
from covlint.support.plurals import format_count


@dataclass(frozen=True, kw_only=True, eq=False)
class Artifact:
    """The object that `covlint merge` wrote, and its profile."""

    object_path: str
    profile_path: str | None = None  # None if no input is known to be its profile
    metadata: ArtifactMetadata | None = None  # None for format version 1, or if it is corrupt
    run_ids: frozenset[str] = frozenset()  # empty if it has a defect or no profile
    defect: str | None = None  # why it cannot be used; continues a sentence about the object

    def describe_unusable(self) -> str | None:
        """Return why its counts cannot be reported, or None if they can."""
        if self.defect or self.profile_path or not self.metadata:
            return self.defect
        return f"is among the inputs without its {MERGED_PROFILE}"


@dataclass(frozen=True, kw_only=True)
class LoadedArtifacts:
    """All artifacts, whatever their roles."""

    artifacts: Sequence[Artifact] = ()
    root: str | None = None  # the checkout under which their sources are reported
    # By file index, the text digest of each readable source on this machine.
    local_digests: Mapping[int, str] = frozendict()

    @property
    def object_paths(self) -> dict[str, str]:
        """Map the path of each profile to that of its object, where a digest proves the match."""
        return {
            artifact.profile_path: artifact.object_path
            for artifact in self.artifacts
            if artifact.profile_path and artifact.metadata
        }

    def skip_duplicates(self, plan: Plan) -> Plan:
        """Return `plan` without the artifacts whose counts another reported artifact contains."""
        if len(self.artifacts) < 2:
            return plan
        reported_paths = {binary.path for binary in plan.reported_binaries}
        candidates = [
            artifact
            for artifact in self.artifacts
            if artifact.run_ids and artifact.object_path in reported_paths
        ]
        selected: list[Artifact] = []
        duplicates: dict[str, str] = {}
        for artifact in sorted(candidates, key=lambda candidate: -len(candidate.run_ids)):
            original = next((item for item in selected if artifact.run_ids <= item.run_ids), None)
            if original is None:
                selected.append(artifact)
                continue
            duplicates[artifact.object_path] = original.object_path
            if artifact.profile_path and artifact.profile_path != original.profile_path:
                duplicates[artifact.profile_path] = original.object_path
        roles = {
            item: InputRole.DUPLICATE if item.path in duplicates else role
            for item, role in plan.roles.items()
        }
        return plan._replace(roles=roles)


NO_ARTIFACTS = LoadedArtifacts()


@dataclass(frozen=True, kw_only=True, slots=True)
class SourceConflict:
    """A source of which the inputs contain two versions."""

    file: int
    artifact: Artifact
    other_path: str  # of another artifact's object, or of a program that maps the local text


@dataclass(frozen=True, kw_only=True, eq=False)
class ReportedArtifacts:
    """The artifacts whose counts are in the report."""

    loaded: LoadedArtifacts
    plan: Plan
    record_table: RecordTable

    @cached_property
    def objects(self) -> dict[Artifact, Binary]:
        """Each reported artifact, in input order, with its object."""
        binaries = {binary.path: binary for binary in self.plan.reported_binaries}
        return {
            artifact: binaries[artifact.object_path]
            for artifact in self.loaded.artifacts
            if artifact.object_path in binaries
        }

    @cached_property
    def other_binaries(self) -> list[Binary]:
        """The reported binaries that are not the object of an artifact."""
        objects = set(self.objects.values())
        return [binary for binary in self.plan.reported_binaries if binary not in objects]

    @property
    def shard_count(self) -> int:
        """The number of distinct artifacts."""
        return len(self.objects)

    def describe_shard_mismatch(self, expected_count: int | None) -> str | None:
        """Return a sentence if `shard_count` is not the `expected_count` of `--expect-shards`."""
        if expected_count in (None, self.shard_count):
            return None
        paths = ", ".join(artifact.object_path for artifact in self.objects)
        return (
            f"--expect-shards is {expected_count}, but the inputs have "
            f"{format_count(self.shard_count, 'distinct merged artifact')}"
        ) + (paths and f": {paths}")

    def list_failures(self) -> list[Failure]:
        """Return a failure for each artifact that is unusable, or that records lost counts."""
        failures = []
        for artifact in self.objects:
            if message := artifact.describe_unusable():
                failures.append(Failure(artifact.object_path, f"it {message}"))
            elif artifact.metadata and (problems := artifact.metadata.problems):
                message = f"the merge that wrote it exited with status 1: {problems[0]}"
                failures.append(Failure(artifact.object_path, message))
        return failures

    def _iterate_programs(self) -> Iterator[tuple[Artifact, ProgramMetadata, Ints]]:
        """Yield each stored program with its artifact, and the file indexes of its sources."""
        for artifact in self.objects:
            if metadata := artifact.metadata:
                mapped_files = map(self.find_file, metadata.sources)
                files = np.array([NO_FILE if file is None else file for file in mapped_files], int)
                for program in metadata.programs:
                    yield artifact, program, files[list_set_bits(program.sources, len(files))]

    def find_unprofiled_programs(
        self, profiled_binaries: set[Binary], is_first_party: Mask
    ) -> dict[str, Artifact]:
        """Return, by name, the stored programs with a source that no profiled program contains.

        `is_first_party` selects the sources, by file index.
        """
        programs = list(self._iterate_programs())
        if all(program.has_profile for _, program, _ in programs):
            return {}
        is_unprofiled = is_first_party.copy()
        for binary in profiled_binaries.intersection(self.other_binaries):
            is_unprofiled[self.record_table.start_file[binary.contents.selected_rows]] = False
        for _, program, files in programs:
            is_unprofiled[files] &= not program.has_profile
        return {
            program.name: artifact
            for artifact, program, files in programs
            if is_unprofiled[files].any()
        }

    def find_overlaps(self) -> Iterator[tuple[Artifact, Artifact]]:
        """Yield the pairs of artifacts that both contain the counts of one run."""
        pairs = combinations(self.objects, 2)
        return ((first, second) for first, second in pairs if first.run_ids & second.run_ids)

    @cached_property
    def _canonical_files(self) -> dict[str, int]:
        files = self.record_table.canonical_file[:-1].tolist()
        return dict(zip(map(normalize_path, self.record_table.paths), files, strict=True))

    def find_file(self, source: SourceMetadata) -> int | None:
        """Return the file index that receives the counts of `source`; None if it is not mapped."""
        return self._canonical_files.get(normalize_path(source.path))

    @cached_property
    def _versions(self) -> dict[int, list[tuple[Artifact, SourceMetadata]]]:
        """By file index, each artifact that has a digest of it, with its entry."""
        versions = defaultdict(list)
        for artifact in self.objects:
            for source in artifact.metadata.sources if artifact.metadata else ():
                if source.text_digest and (file := self.find_file(source)) is not None:
                    versions[file].append((artifact, source))
        return dict(versions)

    @cached_property
    def sources(self) -> dict[int, SourceMetadata]:
        """By file index, the description of its text at the time of the merge."""
        return {file: versions[0][1] for file, versions in self._versions.items()}

    @cached_property
    def edited_files(self) -> dict[int, Artifact]:
        """The files whose text on this machine is not that of an artifact, with that artifact."""
        local_digests = self.loaded.local_digests
        return {
            file: artifact
            for file, ((artifact, source), *_) in self._versions.items()
            if local_digests.get(file, source.text_digest) != source.text_digest
        }

    @cached_property
    def conflicts(self) -> list[SourceConflict]:
        """One conflict for each file whose counts are summed over different texts."""
        conflicts: dict[int, SourceConflict] = {}
        for file, ((first_artifact, first_source), *other_versions) in self._versions.items():
            for artifact, source in other_versions:
                if source.text_digest != first_source.text_digest:
                    conflicts[file] = SourceConflict(
                        file=file, artifact=artifact, other_path=first_artifact.object_path
                    )
        for binary in self.other_binaries if self.edited_files else ():
            is_mapped = self.record_table.mark_files_with_regions(binary.contents.selected_rows)
            for file, artifact in self.edited_files.items():
                if is_mapped[file] and file not in conflicts:
                    conflicts[file] = SourceConflict(
                        file=file, artifact=artifact, other_path=binary.label
                    )
        return list(conflicts.values())
