"""Find the source files that were built in several checkouts, and unite their paths."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from covlint.loading.sources.artifact_paths import ArtifactPaths
from covlint.loading.sources.finder import is_repository_root, list_ancestor_directories, remap_path
from covlint.loading.sources.mapped_files import MappedBinary, MappedFiles
from covlint.loading.sources.similar_files import FilePair, find_similar_files
from covlint.model.options import BuildOptions
from covlint.model.ownership import normalize_path
from covlint.model.records.checkouts import CheckoutEvidence, CheckoutPair, Checkouts
from covlint.model.records.record_table import RecordTable
from covlint.model.sources import get_differing_prefixes


def _get_relative_path(path: str, directory: str) -> str | None:
    """Return `path` relative to `directory` ("" is the working directory); None if outside it."""
    prefix = posixpath.join(directory, "")
    is_inside = path.startswith(prefix) and (directory or not posixpath.isabs(path))
    return path.removeprefix(prefix) if is_inside else None


def _find_repository(directory: str) -> str | None:
    """Return the root of the working tree that contains `directory`, if that exists."""
    if not os.path.isdir(directory or os.curdir):
        return None
    ancestors = list_ancestor_directories([os.path.join(os.path.abspath(directory), "")])
    return next(filter(is_repository_root, ancestors), None)


class _CheckoutFinder:
    """A "file" is an index into the paths of a record table that has no aliases yet."""

    def __init__(
        self,
        record_table: RecordTable,
        binaries: list[MappedBinary],
        options: BuildOptions,
        artifact_paths: ArtifactPaths,
    ) -> None:
        self._record_table, self._binaries, self._options = record_table, binaries, options
        self._files = MappedFiles(record_table, binaries, options, artifact_paths)
        # file -> a new path that no binary maps
        self._relocated: dict[int, str] = dict(self._files.artifact_targets)
        self._pairs: list[CheckoutPair] = []

    def find_checkouts(self) -> Checkouts:
        if self._options.path_equivalence or self._files.artifact_targets:
            self._unite_equal_local_paths()
        if len(self._binaries) > 1:
            candidates = self._group_by_directories(
                find_similar_files(self._record_table, self._is_candidate)
            )
            for directories, file_pairs in candidates.items():
                self._compare_directories(*directories, file_pairs)
        paths = self._record_table.paths
        targets = {
            file: self._files.resolve_file(file)
            for file in (*self._files.targets, *self._relocated)
        }
        aliases = {
            paths[file]: self._relocated.get(target, paths[target])
            for file, target in targets.items()
        }
        return Checkouts(aliases, self._pairs)

    # Candidates

    def _unite_equal_local_paths(self) -> None:
        paths, groups = self._record_table.paths, defaultdict(list)
        is_mapped = self._record_table.mark_files_with_regions(np.arange(len(self._record_table)))[
            :-1
        ]
        for file in np.flatnonzero(is_mapped).tolist():
            if not self._options.is_source_ignored(paths[file]):
                groups[os.path.abspath(self._files.local_paths[file])].append(file)
        by_directories = defaultdict(list)
        for local_path, files in groups.items():
            ranks = {file: (paths[file] != local_path, file in self._relocated) for file in files}
            first, *duplicates = sorted(files, key=ranks.__getitem__)
            for second_file in duplicates:
                self._files.unite_files(first, second_file)
                by_directories[get_differing_prefixes(paths[first], paths[second_file])].append(
                    (first, second_file)
                )
        for directories, file_pairs in by_directories.items():
            evidence = CheckoutEvidence.PATH_EQUIVALENCE
            if any(file in self._files.artifact_targets for file in file_pairs[0]):
                evidence = CheckoutEvidence.ARTIFACT_ROOTS
            self._add_pair(directories, evidence, file_pairs)

    def _is_candidate(self, file: int) -> bool:
        return self._files.is_first_party(file) and file not in self._files.targets

    def _group_by_directories(
        self, file_pairs: Iterable[FilePair]
    ) -> dict[tuple[str, str], list[FilePair]]:
        """Group `file_pairs` by their differing path prefixes.

        Drops a pair whose texts differ, or whose paths lead to the same file.
        """
        groups = defaultdict(list)
        for file, second_file in file_pairs:
            path, second_path = self._files.local_paths[file], self._files.local_paths[second_file]
            is_identical = self._files.compare_text(path, second_path)
            if is_identical is False or (is_identical and _is_same_path(path, second_path)):
                continue
            groups[get_differing_prefixes(path, second_path)].append((file, second_file))
        return groups

    # Evidence

    def _compare_directories(
        self, directory: str, second_directory: str, file_pairs: list[FilePair]
    ) -> None:
        """Unite `file_pairs` if the directories are identical checkouts.

        If that cannot be decided, record the pair of directories with the reason.
        """
        if any(self._files.share_binary(*pair) for pair in file_pairs):
            return
        rank = self._rank_directory(directory, file_pairs[0][0])
        if self._rank_directory(second_directory, file_pairs[0][1]) > rank:
            directory, second_directory = second_directory, directory
            file_pairs = [(second_file, file) for file, second_file in file_pairs]
        files, second_files = zip(*file_pairs, strict=True)
        linked, second_linked = (
            self._files.list_linked_files(files),
            self._files.list_linked_files(second_files),
        )
        counterparts = self._map_paths(linked - second_linked, directory, second_directory)
        second_counterparts = self._map_paths(second_linked - linked, second_directory, directory)
        results = {
            file: path is not None and self._files.compare_text(self._files.local_paths[file], path)
            for file, path in (counterparts | second_counterparts).items()
            if self._files.is_first_party(file)
        }
        mismatch = min((file for file, result in results.items() if not result), default=None)
        unreadable = [
            self._files.local_paths[file]
            for file in (*files, *second_files)
            if self._files.hash_text(self._files.local_paths[file]) is None
        ]
        repository = _find_repository(directory)
        is_same_tree = (repository and repository == _find_repository(second_directory)) or (
            self._files.list_compilation_directories(files)
            & self._files.list_compilation_directories(second_files)
        )
        has_common_file = any(map(self._files.is_first_party, linked & second_linked))
        if is_same_tree and not unreadable and (mismatch is not None or has_common_file):
            return  # different parts of one project, which each have a copy of some file

        directories, undecided_reason = (directory, second_directory), None
        if unreadable:
            undecided_reason = f"{unreadable[0]} cannot be read here"
        elif mismatch is not None:
            undecided_reason = (
                f"{self._files.local_paths[mismatch]} has no identical copy in the other directory"
            )
        elif is_same_tree:
            undecided_reason = "both directories belong to one repository or build"
        if undecided_reason:
            self._add_pair(directories, CheckoutEvidence.UNDECIDED, file_pairs, undecided_reason)
            return
        for file, second_file in file_pairs:
            self._files.unite_files(file, second_file)
        self._relocate_files(second_counterparts)
        self._add_pair(directories, CheckoutEvidence.IDENTICAL_TEXT, file_pairs)

    def _rank_directory(self, directory: str, file: int) -> tuple[bool, int, bool]:
        """Return a sort key for `directory`, which contains `file`. The greater key is preferred.

        A --path-equivalence target comes first, then the nearest ancestor of the working
        directory, then any existing directory.
        """
        path = self._record_table.paths[file]
        is_target = remap_path(path, self._options.path_equivalence) != path
        absolute = normalize_path(os.path.abspath(directory))
        is_current = _get_relative_path(f"{normalize_path(os.getcwd())}/", absolute) is not None
        return is_target, len(absolute) * is_current, os.path.isdir(absolute)

    def _map_paths(
        self, files: set[int], directory: str, new_directory: str
    ) -> dict[int, str | None]:
        """Return the path of each file under `new_directory`; None if it is outside `directory`."""
        relative = {
            file: _get_relative_path(self._files.local_paths[file], directory) for file in files
        }
        return {
            file: path and posixpath.join(new_directory, path) for file, path in relative.items()
        }

    def _relocate_files(self, counterparts: dict[int, str | None]) -> None:
        """Unite each file with its path in `counterparts`, if both have the same text.

        This also covers headers, and tests that only a single shard built.
        """
        for file, path in counterparts.items():
            if path is None or not self._files.compare_text(self._files.local_paths[file], path):
                continue
            if path in self._files.files_by_local_path:
                self._files.unite_files(self._files.files_by_local_path[path], file)
            elif remap_path(path, self._options.path_equivalence) == path:
                self._relocated[file] = path

    def _add_pair(
        self,
        directories: tuple[str, str],
        evidence: CheckoutEvidence,
        file_pairs: list[FilePair],
        undecided_reason: str | None = None,
    ) -> None:
        recorded_paths = self._record_table.paths
        paths = sorted(
            (recorded_paths[file], recorded_paths[second_file]) for file, second_file in file_pairs
        )
        rows, second_rows = map(self._files.list_rows, zip(*file_pairs, strict=True))
        self._pairs.append(
            CheckoutPair(*directories, evidence, paths, rows, second_rows, undecided_reason)
        )


def _is_same_path(path: str, second_path: str) -> bool:
    return os.path.realpath(path) == os.path.realpath(second_path)


def unite_checkouts(
    record_table: RecordTable,
    binaries: list[MappedBinary],
    options: BuildOptions,
    artifact_paths: ArtifactPaths,
) -> RecordTable:
    """Return `record_table` with the paths of each provably duplicated source united."""
    if options.committed or not len(record_table):
        return record_table
    mapped = [binary for binary in binaries if len(binary.rows)]
    checkouts = _CheckoutFinder(record_table, mapped, options, artifact_paths).find_checkouts()
    return (
        record_table.with_checkouts(checkouts)
        if checkouts.pairs or checkouts.aliases
        else record_table
    )
