"""Assemble the metadata with which a merged artifact describes itself."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from covlint.analysis.lines import get_key_files, get_key_lines
from covlint.commands import pipeline
from covlint.commands.measurement.measured_build import MeasuredBuild
from covlint.commands.measurement.stored_problems import is_missing_flags_problem
from covlint.commands.measurement.stored_sources import SourceDescriber
from covlint.commands.merge.functions import MergedFunctions
from covlint.commands.merge.naming import AssignedNames
from covlint.commands.merge.paths import OutputPaths
from covlint.commands.merge.programs import Program, ProgramCollector
from covlint.commands.merge.results import MergeResult
from covlint.formats.artifact_metadata import (
    ArtifactMetadata,
    ProgramMetadata,
    SourceMetadata,
    StoredCorrection,
    pack_mask,
)
from covlint.model.enums import Severity
from covlint.support.arrays import Ints, iterate_rows, make_mask

MAX_STORED_PROBLEMS = 20


@dataclass(frozen=True, kw_only=True)
class ArtifactDescription:
    """The metadata that does not depend on the encoded files."""

    root: str
    inherited_run_ids: frozenset[str]  # of the input artifacts
    has_new_run: bool  # whether it has counts that are from no input artifact
    function_count: int
    sources: Sequence[SourceMetadata]
    programs: Sequence[ProgramMetadata]
    problems: Sequence[str]

    def build_metadata(self, profile_parts: list[bytes], mappings: list[bytes]) -> ArtifactMetadata:
        """Return the metadata, given the encoded profile and the encoded mappings."""
        profile_digest, run_ids = _compute_digest(profile_parts), set(self.inherited_run_ids)
        if self.has_new_run:
            identity = [
                self.root,
                profile_digest,
                [(source.path, source.text_digest) for source in self.sources],
                [(program.name, program.has_profile) for program in self.programs],
            ]
            run_ids.add(_compute_digest([json.dumps(identity).encode(), b"".join(mappings)]))
        return ArtifactMetadata(
            profile_digest=profile_digest,
            root=self.root,
            run_ids=sorted(run_ids),
            function_count=self.function_count,
            sources=self.sources,
            programs=self.programs,
            problems=self.problems,
        )


def _compute_digest(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


def _compute_function_ranks(functions: MergedFunctions, names: AssignedNames) -> Ints:
    """Map each of `ActualCounts.functions`, then index -1, to its rank by stored name, or to -1."""
    ranks = np.full(len(functions) + 1, -1)
    ranks[np.argsort(names.hashes)] = np.arange(len(functions))
    return np.append(ranks[functions.merged_indexes], -1)


def _index_sources(programs: list[Program], paths: list[str]) -> list[ProgramMetadata]:
    """Return the metadata of `programs`, each with the bitmap of its sources among `paths`."""
    index_by_path = {path: index for index, path in enumerate(paths)}

    def pack_sources(program: Program) -> bytes:
        indexes = np.array([index_by_path[path] for path in program.source_paths], np.int64)
        return pack_mask(make_mask(indexes, len(paths)))

    return [replace(program.metadata, sources=pack_sources(program)) for program in programs]


def _iterate_problems(inputs: MeasuredBuild, result: MergeResult) -> Iterator[str]:
    """Yield the causes of exit status 1."""
    for artifact in inputs.build.artifacts.objects:
        yield from artifact.metadata.problems if artifact.metadata else ()
    if result.shard_mismatch:
        yield result.shard_mismatch
    for finding in result.findings:
        is_cause = finding.severity is Severity.ERROR or finding.is_undecided
        if is_cause and finding.rule != "incomplete-artifact":
            yield f"{finding.message} [{finding.rule}]"
    yield from (f"{finding.message} [{finding.rule}]" for finding in result.inseparable)
    yield from (f"{skipped.path}: {skipped.message}" for skipped in inputs.lossy_inputs)


def _list_problems(inputs: MeasuredBuild, result: MergeResult) -> list[str]:
    if not result.loses_counts:
        return []
    problems = sorted(
        dict.fromkeys(_iterate_problems(inputs, result)), key=is_missing_flags_problem
    )
    return problems[:MAX_STORED_PROBLEMS] or [
        "counts were dropped; the output of that merge has the details"
    ]


def _collect_corrections(inputs: MeasuredBuild) -> dict[int, list[StoredCorrection]]:
    """Return, by file index, the corrections that `report` makes for `inputs`."""
    corrections = pipeline.compute_corrections(inputs.build, inputs.repaired)
    keys, by_file = corrections.key, defaultdict(list)
    columns = (
        get_key_files(keys),
        get_key_lines(keys),
        corrections.execution_count,
        corrections.is_coverable,
    )
    for (file, line, count, is_coverable), rule_name in zip(
        iterate_rows(*columns), corrections.rule_names, strict=True
    ):
        by_file[file].append(
            StoredCorrection(
                line=line, execution_count=count if is_coverable else None, rule=rule_name
            )
        )
    return by_file


def describe_artifact(
    inputs: MeasuredBuild,
    functions: MergedFunctions,
    names: AssignedNames,
    source_paths: OutputPaths,
    result: MergeResult,
    jobs: int,
) -> ArtifactDescription:
    """Return the description of the artifact that has `functions`, and whose merge has `result`."""
    build, artifacts = inputs.build, inputs.build.artifacts.objects
    stored_paths = list(map(os.fsdecode, source_paths.encoded))
    describer = SourceDescriber(build, stored_paths)
    collector = ProgramCollector(
        inputs, describer, stored_paths, _compute_function_ranks(functions, names), len(functions)
    )
    programs = collector.collect_programs()
    has_regions = build.record_table.mark_files_with_regions(functions.rows)[:-1]
    files = sorted(collector.files.union(np.flatnonzero(has_regions).tolist()))
    corrections = _collect_corrections(inputs)
    sources_by_path = collector.unmapped_sources | {
        stored_paths[file]: replace(source, corrections=corrections.get(file, ()))
        for file, source in zip(files, describer.describe_files(files, jobs), strict=True)
    }
    paths = sorted(sources_by_path)
    artifact_profiles = {artifact.profile_path for artifact in artifacts}
    return ArtifactDescription(
        root=describer.root,
        inherited_run_ids=frozenset().union(*(artifact.run_ids for artifact in artifacts)),
        has_new_run=any(profile.path not in artifact_profiles for profile in inputs.profiles),
        function_count=len(functions),
        sources=[sources_by_path[path] for path in paths],
        programs=_index_sources(programs, paths),
        problems=_list_problems(inputs, result),
    )
