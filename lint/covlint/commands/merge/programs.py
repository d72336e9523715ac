"""Describe the programs of a merged artifact: their sources and the functions they executed."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from covlint.commands.measurement.measured_build import MeasuredBuild
from covlint.commands.measurement.stored_sources import SourceDescriber
from covlint.formats.artifact_metadata import (
    ArtifactMetadata,
    ProgramMetadata,
    SourceMetadata,
    list_set_bits,
    pack_mask,
)
from covlint.model import Binary
from covlint.support.arrays import Ints, make_mask
from covlint.toolchain.cargo import get_target_name


@dataclass(frozen=True, kw_only=True)
class Program:
    """A program whose sources have no index yet: `metadata.sources` is empty."""

    metadata: ProgramMetadata
    source_paths: frozenset[str]


def _unite_bitmaps(first: bytes, second: bytes) -> bytes:
    return bytes((np.frombuffer(first, np.uint8) | np.frombuffer(second, np.uint8)).tobytes())


class ProgramCollector:
    """Collects the linked inputs, and the programs that the input artifacts describe."""

    def __init__(
        self,
        inputs: MeasuredBuild,
        describer: SourceDescriber,
        stored_paths: Sequence[str],
        function_ranks: Ints,
        function_count: int,
    ) -> None:
        """`function_ranks` maps an index into `ActualCounts.functions` to its bit, or to -1.

        It has a last element for index -1.
        """
        self._build, self._actual_counts = inputs.build, inputs.repaired.actual_counts
        self._describer, self._stored_paths = describer, stored_paths
        self._function_ranks, self._function_count = function_ranks, function_count
        self.files: set[int] = set()  # the file indexes of the mapped sources of the programs
        self.unmapped_sources: dict[str, SourceMetadata] = {}  # their other sources, by path

    def collect_programs(self) -> list[Program]:
        """Return the programs, sorted. Those with equal names and sources are one program."""
        programs: dict[tuple[str, tuple[str, ...]], Program] = {}
        for program in (*self._iterate_linked_programs(), *self._iterate_stored_programs()):
            key = program.metadata.name, tuple(sorted(program.source_paths))
            if key in programs:
                first, second = programs[key].metadata, program.metadata
                united = replace(
                    first,
                    has_profile=first.has_profile or second.has_profile,
                    shares_profile=first.shares_profile or second.shares_profile,
                    executed_functions=_unite_bitmaps(
                        first.executed_functions, second.executed_functions
                    ),
                )
                program = replace(program, metadata=united)
            programs[key] = program
        return [programs[key] for key in sorted(programs)]

    def _pack_functions(self, function_indexes: Ints) -> bytes:
        """Return the bitmap of `function_indexes`, which index `ActualCounts.functions`."""
        ranks = self._function_ranks[function_indexes]
        return pack_mask(make_mask(ranks, self._function_count + 1)[:-1])

    def _find_executed_functions(self) -> tuple[dict[Binary, bytes], set[Binary]]:
        """Return the bitmap of each binary that has counts, and the binaries that share counts."""
        actual_counts = self._actual_counts
        bitmaps: dict[Binary, bytes] = {}
        sharing_binaries: set[Binary] = set()
        for binaries, function_indexes in actual_counts.iterate_executed_functions():
            if len(binaries) > 1:
                sharing_binaries.update(binaries)
                is_executed = make_mask(function_indexes, len(actual_counts.functions) + 1)
            for binary in binaries:
                executed_indexes = function_indexes
                if len(binaries) > 1:
                    indexes = actual_counts.function_indexes[binary.contents.selected_rows]
                    executed_indexes = indexes[is_executed[indexes]]
                bitmap = self._pack_functions(executed_indexes)
                bitmaps[binary] = _unite_bitmaps(bitmaps.get(binary, bitmap), bitmap)
        return bitmaps, sharing_binaries

    def _collect_uninstrumented_paths(self) -> Mapping[Binary | None, list[str]]:
        paths = defaultdict(list)
        # The sources of an uninstrumented library are stored too, though no program has them.
        libraries = self._build.missing_code.libraries
        library_sources = ((None, source) for library in libraries for source in library.sources)
        for binary, source in (*self._build.unmapped.sources, *library_sources):
            if source.path not in self.unmapped_sources:
                self.unmapped_sources[source.path] = self._describer.describe_unmapped_source(
                    source.path, source.resolved_path
                )
            paths[binary].append(source.path)
        return paths

    def _iterate_linked_programs(self) -> Iterator[Program]:
        build, record_table = self._build, self._build.record_table
        if not (binaries := [item for item in build.plan.reported_binaries if item.is_linked]):
            return
        bitmaps, sharing_binaries = self._find_executed_functions()
        uninstrumented_paths = self._collect_uninstrumented_paths()
        empty_bitmap = pack_mask(np.zeros(self._function_count, bool))
        for binary in binaries:
            start_files = record_table.start_file[binary.contents.selected_rows]
            is_mapped = make_mask(start_files, len(record_table.paths) + 1)[:-1]
            self.files.update(files := np.flatnonzero(is_mapped).tolist())
            mapped_paths = map(self._stored_paths.__getitem__, files)
            yield Program(
                metadata=ProgramMetadata(
                    name=get_target_name(binary.path),
                    is_library=binary.is_library,
                    has_profile=binary in build.selection.profiled_binaries,
                    shares_profile=binary in sharing_binaries,
                    sources=b"",
                    executed_functions=bitmaps.get(binary, empty_bitmap),
                ),
                source_paths=frozenset([*mapped_paths, *uninstrumented_paths.get(binary, ())]),
            )

    def _list_stored_paths(self, metadata: ArtifactMetadata) -> list[str]:
        """Return the new path of each source of an input artifact, and register the sources."""
        paths = []
        for source in metadata.sources:
            if (file := self._build.artifacts.find_file(source)) is not None:
                self.files.add(file)
                paths.append(self._stored_paths[file])
                continue
            path = self._describer.relocate_path(source, metadata.root)
            self.unmapped_sources.setdefault(path, replace(source, path=path))
            paths.append(path)
        return paths

    def _iterate_stored_programs(self) -> Iterator[Program]:
        for artifact, binary in self._build.artifacts.objects.items():
            if (metadata := artifact.metadata) is None:
                continue
            paths = self._list_stored_paths(metadata)
            # The record table is sorted by name hash, as the stored bitmaps are.
            rows = np.sort(binary.contents.selected_rows)
            function_indexes = self._actual_counts.function_indexes[rows]
            for program in metadata.programs:
                executed_bits = list_set_bits(program.executed_functions, len(rows))
                source_bits = list_set_bits(program.sources, len(paths)).tolist()
                bitmap = self._pack_functions(function_indexes[executed_bits])
                yield Program(
                    metadata=replace(program, sources=b"", executed_functions=bitmap),
                    source_paths=frozenset(map(paths.__getitem__, source_bits)),
                )
