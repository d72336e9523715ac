"""Queries on the source files of a record table, for the comparison of checkouts."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from covlint.containers.objects import ObjectFile
from covlint.formats.mapping.units import FIRST_WITH_DIRECTORY
from covlint.loading.sources.artifact_paths import ArtifactPaths, read_text_digest
from covlint.loading.sources.finder import remap_path
from covlint.model.options import BuildOptions
from covlint.model.ownership import normalize_path
from covlint.model.plan import MERGE_MARK
from covlint.model.records.file_table import NO_FILE
from covlint.model.records.record_table import RecordTable
from covlint.support.arrays import (
    Ints,
    argsort_stable,
    sort_unique,
)


class MappedBinary(NamedTuple):
    file: ObjectFile
    rows: Ints  # its rows in the record table

    @property
    def is_merged(self) -> bool:
        container = self.file.container
        return container is not None and container.build_id.startswith(MERGE_MARK)


def list_program_paths(record_table: RecordTable, binaries: list[MappedBinary]) -> Iterator[str]:
    """Yield the sources in which a function of `binaries` starts, except in a merged object."""
    is_mapped = np.zeros(len(record_table.paths) + 1, bool)
    for binary in binaries:
        if not binary.is_merged:
            is_mapped[record_table.start_file[binary.rows]] = True
    yield from compress(record_table.paths, is_mapped)


class MappedFiles:
    """A "file" is an index into the paths of a record table that has no aliases yet."""

    def __init__(
        self,
        record_table: RecordTable,
        binaries: list[MappedBinary],
        options: BuildOptions,
        artifact_paths: ArtifactPaths,
    ) -> None:
        self._record_table, self._binaries, self._options = record_table, binaries, options
        self._artifact_paths = artifact_paths
        self.hash_text = cache(self._hash_text)
        self._get_binary_files = cache(self._list_binary_files)
        self.targets: dict[int, int] = {}  # file -> the file that receives its counts

    def _hash_text(self, path: str) -> str | None:
        """Return the digest of the file `path`; if it is gone, the one that an artifact stores."""
        return read_text_digest(path) or self._artifact_paths.text_digests.get(path)

    @cached_property
    def artifact_targets(self) -> dict[int, str]:
        """By file, its path in the selected checkout, unless --path-equivalence maps it."""
        targets, equivalences = self._artifact_paths.targets, self._options.path_equivalence
        return {
            file: target
            for file, path in enumerate(self._record_table.paths if targets else ())
            if (target := targets.get(normalize_path(path)))
            and remap_path(path, equivalences) == path
        }

    @cached_property
    def local_paths(self) -> list[str]:
        """For each file, its path after `artifact_targets` and --path-equivalence.

        It is absolute if the option changed it.
        """
        equivalences, targets = self._options.path_equivalence, self.artifact_targets
        paths = (targets.get(file, path) for file, path in enumerate(self._record_table.paths))
        pairs = ((path, remap_path(path, equivalences)) for path in paths)
        return [
            normalize_path(recorded if remapped == recorded else os.path.abspath(remapped))
            for recorded, remapped in pairs
        ]

    @cached_property
    def files_by_local_path(self) -> dict[str, int]:
        return {path: file for file, path in enumerate(self.local_paths)}

    def is_first_party(self, file: int) -> bool:
        files = self._record_table.files
        return not (
            files.is_third_party[file] or self._options.is_source_ignored(files.paths[file])
        )

    def resolve_file(self, file: int) -> int:
        """Return the file that finally receives the counts of `file`."""
        while file in self.targets:
            file = self.targets[file]
        return file

    def unite_files(self, file: int, second_file: int) -> None:
        """Redirect the counts of `second_file` to `file`."""
        file, second_file = self.resolve_file(file), self.resolve_file(second_file)
        if file != second_file:
            self.targets[second_file] = file

    def compare_text(self, path: str, second_path: str) -> bool | None:
        """Return whether two files have the same text; None if either cannot be read."""
        digest, second_digest = self.hash_text(path), self.hash_text(second_path)
        return None if digest is None or second_digest is None else digest == second_digest

    @cached_property
    def _rows_by_file(self) -> list[Ints]:
        """For each file, the record rows that start in it. The last entry is for `NO_FILE`."""
        start_file = self._record_table.start_file % (len(self._record_table.paths) + 1)
        order = argsort_stable(start_file)
        bounds = start_file[order].searchsorted(np.arange(1, len(self._record_table.paths) + 1))
        return np.split(order, bounds)

    def list_rows(self, files: Iterable[int]) -> Ints:
        return np.concatenate([self._rows_by_file[file] for file in files])

    @cached_property
    def _binaries_by_file(self) -> dict[int, set[int]]:
        """By file, the indexes of the binaries with a function that starts in it."""
        binary_indexes = defaultdict(set)
        for index, binary in enumerate(self._binaries):
            for file in sort_unique(self._record_table.start_file[binary.rows]).tolist():
                binary_indexes[self.resolve_file(file)].add(index)
        return binary_indexes

    def _list_binary_files(self, index: int) -> list[int]:
        """Return the files in which a binary has regions, one for each local path."""
        uses = self._record_table.iterate_file_uses(self._binaries[index].rows)
        files = {file for used_files, _ in uses for file in sort_unique(used_files).tolist()}
        local_paths = {self.local_paths[file] for file in files - {NO_FILE}}
        return [self.files_by_local_path[path] for path in local_paths]

    def list_linked_files(self, files: Iterable[int]) -> set[int]:
        """Return every file of the binaries that have one of `files`."""
        indexes = set().union(*(self._binaries_by_file[file] for file in files))
        return set(chain.from_iterable(map(self._get_binary_files, indexes)))

    def share_binary(self, file: int, second_file: int) -> bool:
        """Return whether one binary has both files, which are then not from two builds.

        A merged object has the files of several builds, so it counts only without its programs.
        """
        binary_indexes, second_indexes = (
            self._binaries_by_file[file],
            self._binaries_by_file[second_file],
        )
        common = binary_indexes & second_indexes
        has_programs = all(
            any(not self._binaries[index].is_merged for index in indexes)
            for indexes in (binary_indexes, second_indexes)
        )
        return any(not (has_programs and self._binaries[index].is_merged) for index in common)

    def list_compilation_directories(self, files: Iterable[int]) -> set[bytes]:
        indexes = sort_unique(self._record_table.unit[self.list_rows(files)]).tolist()
        units = (self._record_table.units[index] for index in indexes)
        return {
            unit.filenames[0] for unit in units if unit.effective_version >= FIRST_WITH_DIRECTORY
        }
