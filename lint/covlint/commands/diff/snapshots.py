"""Reduce a `CoverageReport` to the `Snapshot` that a comparison reads."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from covlint.analysis.lines import get_key_files, get_key_lines, make_line_keys
from covlint.commands.coverage_report import CoverageReport
from covlint.commands.measurement.stored_sources import SourceDescriber
from covlint.coverage.comparison.snapshot import FunctionExtents, Program, Snapshot, Source
from covlint.formats.artifact_metadata import ArtifactMetadata, SourceMetadata, list_set_bits
from covlint.model import Binary
from covlint.model.ownership import is_third_party, normalize_path
from covlint.source.line_digests import compute_line_digests
from covlint.support.arrays import Ints, make_mask, sort_unique
from covlint.support.files import stat_regular_file, try_read_bytes
from covlint.support.globs import make_relative_path
from covlint.toolchain.cargo import get_target_name

NO_SOURCE = -1


def _get_identity(source: SourceMetadata) -> str:
    return source.name or normalize_path(source.path)


class SnapshotBuilder:
    def __init__(self, report: CoverageReport) -> None:
        self._report, self._build = report, report.checked.build
        self._record_table = self._build.record_table
        self._describer = SourceDescriber(self._build, self._record_table.paths)
        self._sources: list[Source] = []
        self._index_by_identity: dict[str, int] = {}
        # File index -> source index. The last element is for NO_FILE.
        self._source_indexes = np.full(len(self._record_table.paths) + 1, NO_SOURCE)
        coverage = report.coverage
        self._rows = np.concatenate(
            (coverage.actual_counts.record_set.rows, coverage.unlinked.rows)
        )
        self._add_mapped_sources()

    def build_head_snapshot(self) -> Snapshot:
        programs = [
            *self._iterate_linked_programs(),
            *(
                program
                for artifact in self._build.artifacts.objects
                if artifact.metadata
                for program in self._iterate_stored_programs(artifact.metadata)
            ),
        ]
        for library in self._build.missing_code.libraries:
            for source in library.sources:
                self._add_uninstrumented_source(source.path, source.resolved_path)
        rows = self._rows[self._record_table.has_lines[self._rows]]
        return self._build_snapshot(_unite_equal_programs(programs), self._find_extents(rows))

    def build_base_snapshot(self, metadata: ArtifactMetadata, binary: Binary) -> Snapshot:
        """Return the snapshot of one artifact, in which a source has its name in `metadata`."""
        programs = list(self._iterate_stored_programs(metadata))
        self._sources = [replace(source, name=source.identity) for source in self._sources]
        # The record table is sorted by name hash, as the stored bitmaps are.
        rows = np.sort(binary.contents.selected_rows)
        files, sizes = self._record_table.get_file_lists(rows)
        users = np.arange(len(rows)).repeat(sizes)
        is_macro = (sizes[users] > 1) & (self._source_indexes[files] != NO_SOURCE)
        extents = replace(
            self._find_extents(rows),
            macro_user=users[is_macro],
            macro_source=self._source_indexes[files[is_macro]],
        )
        return self._build_snapshot(programs, extents)

    def _build_snapshot(self, programs: list[Program], functions: FunctionExtents) -> Snapshot:
        coverage = self._report.coverage
        is_coverable = coverage.lines.is_coverable
        keys = self._convert_keys(coverage.lines.key[is_coverable])
        order = np.argsort(keys, kind="stable")
        return Snapshot(
            sources=self._sources,
            programs=programs,
            totals=self._report.totals,
            line_key=keys[order],
            line_count=coverage.lines.actual_count[is_coverable][order],
            excluded_keys=sort_unique(self._convert_keys(coverage.excluded_keys)),
            functions=functions,
        )

    def _convert_keys(self, keys: Ints) -> Ints:
        """Return the line `keys` of the report with source indexes for their file indexes."""
        return make_line_keys(self._source_indexes[get_key_files(keys)], get_key_lines(keys))

    def _find_extents(self, rows: Ints) -> FunctionExtents:
        first_keys, last_keys = map(self._convert_keys, self._record_table.get_line_spans(rows))
        return FunctionExtents(first_key=first_keys, last_key=last_keys)

    # Sources

    def _add_source(self, metadata: SourceMetadata, source: Source | None = None) -> int:
        """Return the index of `metadata`. Without `source`, it is one that has no mapping."""
        identity = _get_identity(metadata)
        if identity not in self._index_by_identity:
            self._index_by_identity[identity] = len(self._sources)
            self._sources.append(
                source or replace(self._make_source(metadata), is_uninstrumented=True)
            )
        return self._index_by_identity[identity]

    def _make_source(self, metadata: SourceMetadata) -> Source:
        identity = _get_identity(metadata)
        return Source(
            identity=identity,
            name=identity,
            line_digests=metadata.line_digests if metadata.text_digest else None,
            path=os.path.join(self._describer.root, identity),
            is_first_party=not is_third_party(metadata.path),
        )

    def _add_uninstrumented_source(self, path: str, resolved_path: str | None) -> int:
        return self._add_source(self._describer.describe_unmapped_source(path, resolved_path))

    def _add_mapped_sources(self) -> None:
        artifacts, coverage = self._build.artifacts, self._report.coverage
        stored_sources = {
            file: source
            for artifact in artifacts.objects
            for source in (artifact.metadata.sources if artifact.metadata else ())
            if (file := artifacts.find_file(source)) is not None
        } | artifacts.sources
        file_reports = {file.file_index: file for file in self._report.files}
        has_regions = self._record_table.mark_files_with_regions(self._rows)[:-1]
        for file in np.flatnonzero(has_regions).tolist():
            target = file if coverage.target_files is None else int(coverage.target_files[file])
            if target != file:
                self._source_indexes[file] = self._source_indexes[target]
                continue
            metadata = stored_sources.get(file) or self._describer.describe_file(file)
            source = replace(
                self._make_source(metadata), file_index=file, is_omitted=not coverage.files[file]
            )
            if file_report := file_reports.get(file):
                source = replace(source, name=file_report.name, path=file_report.source_path)
                if source.identity in self._index_by_identity:  # the report tells them apart
                    metadata = replace(metadata, name=None)
                    source = replace(source, identity=_get_identity(metadata))
            self._source_indexes[file] = self._add_source(metadata, source)

    @cached_property
    def _real_paths(self) -> set[str]:
        return {os.path.realpath(source.path) for source in self._sources if source.path}

    @property
    def has_checkout(self) -> bool:
        """Whether this machine has a source of the report, so that a missing one was deleted."""
        return any(file.source_path for file in self._report.files)

    def find_unbuilt_source(self, base_source: Source) -> Source | None:
        """Return the current version of a source that no input has, or None if it is gone."""
        for root in (self._describer.root, self._report.root) if base_source.is_first_party else ():
            path = os.path.join(root, base_source.identity)
            if stat_regular_file(path) and os.path.realpath(path) not in self._real_paths:
                text, name = try_read_bytes(path), make_relative_path(path, self._report.root)
                return Source(
                    identity=base_source.identity,
                    name=base_source.name if name.startswith("../") else name,
                    line_digests=None if text is None else compute_line_digests(text),
                    path=path,
                )
        return None

    # Programs

    def _iterate_linked_programs(self) -> Iterator[Program]:
        build = self._build
        uninstrumented: dict[Binary, list[int]] = {}
        binaries = dict.fromkeys(item for item in build.plan.reported_binaries if item.is_linked)
        index_by_path: dict[str, int] = {}
        for binary, source in build.unmapped.sources:
            if binary in binaries:
                if source.path not in index_by_path:
                    index_by_path[source.path] = self._add_uninstrumented_source(
                        source.path, source.resolved_path
                    )
                uninstrumented.setdefault(binary, []).append(index_by_path[source.path])
        start_sources = self._source_indexes[self._record_table.start_file]
        for binary in binaries:
            sources = start_sources.take(binary.contents.selected_rows)
            is_contained = make_mask(sources, len(self._sources) + 1)[:-1]
            is_contained[uninstrumented.get(binary, [])] = True
            yield Program(
                name=get_target_name(binary.path),
                is_library=binary.is_library,
                has_profile=binary in build.selection.profiled_binaries,
                sources=np.flatnonzero(is_contained),
            )

    def _iterate_stored_programs(self, metadata: ArtifactMetadata) -> Iterator[Program]:
        def find_index(source: SourceMetadata) -> int:
            file = self._build.artifacts.find_file(source)
            index = NO_SOURCE if file is None else int(self._source_indexes[file])
            return self._add_source(source) if index == NO_SOURCE else index

        indexes = np.array(list(map(find_index, metadata.sources)), np.int64)
        for program in metadata.programs:
            yield Program(
                name=program.name,
                is_library=program.is_library,
                has_profile=program.has_profile,
                sources=sort_unique(indexes[list_set_bits(program.sources, len(indexes))]),
                executed_functions=program.executed_functions,
            )


def _unite_equal_programs(programs: list[Program]) -> list[Program]:
    """Return one program for each name and set of sources. It has a profile if any copy has."""
    by_profile = sorted(programs, key=lambda program: program.has_profile)
    return list({(item.name, item.sources.tobytes()): item for item in by_profile}.values())
