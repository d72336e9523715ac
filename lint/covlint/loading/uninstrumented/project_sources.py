"""Locate and read first-party sources that no mapping names, and list their functions."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property
from typing import NamedTuple

from covlint.formats.mapping.units import FIRST_WITH_DIRECTORY
from covlint.loading.sources.finder import (
    SourceLocator,
    index_directories_by_file_name,
    list_ancestor_directories,
    remap_path,
)
from covlint.model.options import BuildOptions
from covlint.model.ownership import get_base_name, is_third_party, normalize_path
from covlint.model.records.record_table import RecordTable
from covlint.model.sources import Sources
from covlint.source.definitions import find_function_names, has_macro_invocation
from covlint.source.positions import SourceText
from covlint.support.errors import SkippedCheck, describe_error
from covlint.support.files import stat_regular_file, try_read_bytes
from covlint.toolchain.languages import detect_language


class FirstPartySource(NamedTuple):
    path: str  # as recorded by the build
    resolved_path: str | None = None
    real_path: str | None = None
    line_count: int | None = None
    functions: list[bytes] | None = None  # None if it could not be read
    has_only_macros: bool = False  # its text has no function, but a macro may define one

    @property
    def has_main(self) -> bool:
        return b"main" in (self.functions or [])

    @property
    def key(self) -> str:
        """The path that identifies the file."""
        return self.real_path or self.path


class ProjectSources:
    def __init__(
        self,
        record_table: RecordTable,
        sources: Sources,
        options: BuildOptions,
        binaries: list[str],
    ) -> None:
        self._record_table, self._sources, self._options = record_table, sources, options
        self.locator, self.project_roots = SourceLocator(binaries), sources.project_roots
        self.get_source = cache(self._read_source)
        self.skipped_checks: list[SkippedCheck] = []

    def record_skipped_search(self, path: str, problem: str) -> None:
        """Record that a search of `path` was incomplete. `problem` is a predicate of `path`."""
        message = f"{problem}, so a source without the coverage flags may be missed"
        self.skipped_checks.append(SkippedCheck(path, message))

    @cached_property
    def _equivalences(self) -> list[tuple[str, str]]:
        remappings = (
            source.remapping
            for source in self._sources.files.values()
            if source.remapping and source.remapping.old_prefix
        )
        return [*self._options.path_equivalence, *dict.fromkeys(remappings)]

    @cached_property
    def _compilation_directories(self) -> list[str]:
        """The directories against which a relative source path is resolved, in order."""
        record_table = self._record_table
        recorded = (
            record_table.files.resolve_path(index, 0) or ""
            for index, unit in enumerate(record_table.units)
            if unit.effective_version >= FIRST_WITH_DIRECTORY
        )
        directories = [self._options.compilation_dir or "", *dict.fromkeys(recorded)]
        first_party = [path for path in directories if path and not is_third_party(path + "/")]
        build_directories = map(os.path.abspath, self.locator.build_directories)
        return list(dict.fromkeys([*first_party, *build_directories, os.getcwd()]))

    @cached_property
    def _known_directories(self) -> list[str]:
        """The first-party ancestors of mapped sources, and compilation directories."""
        paths = (self._record_table.paths[file] for file in self._sources.files)
        directories = [*list_ancestor_directories(paths), *self._compilation_directories]
        first_party = (
            directory
            for directory in directories
            if self._sources.project_roots.is_first_party(f"{directory}/file")
        )
        return list(dict.fromkeys(first_party))

    @cached_property
    def _known_directories_by_entry(self) -> dict[str, list[str]]:
        """For each lowercase name, the known directories that have an entry of that name."""
        index = defaultdict(list)
        for directory in self._known_directories:
            remapped = os.path.dirname(remap_path(f"{directory}/file", self._equivalences))
            names = (name for path in {directory, remapped} for name in self._list_entries(path))
            for name in set(map(str.lower, names)):
                index[name].append(directory)
        return index | {os.pardir: self._known_directories}

    def _list_entries(self, directory: str) -> list[str]:
        try:
            return os.listdir(directory or os.curdir)
        except (OSError, ValueError) as error:
            if os.path.isdir(directory):  # otherwise it exists only on the build machine
                self.record_skipped_search(directory, f"cannot be listed ({describe_error(error)})")
            return []

    @cached_property
    def mapped_keys(self) -> set[str]:
        """The `FirstPartySource.key` of every file that any binary maps."""
        real_paths = {
            source.real_path for source in self._sources.files.values() if source.real_path
        }
        return real_paths | set(map(normalize_path, self._record_table.paths))

    @cached_property
    def mapped_names(self) -> set[str]:
        return set(map(get_base_name, self._record_table.paths))

    def get_file_keys(self, files: Iterable[int]) -> set[str]:
        """Return the `FirstPartySource.key` of each of `files`, indexes into the record table."""
        source_files, paths = self._sources.files, self._record_table.paths
        return {
            (file in source_files and source_files[file].real_path) or normalize_path(paths[file])
            for file in files
        }

    def _find_on_disk(self, path: str) -> str | None:
        """Return the remapped `path` if it exists, else `path` if it exists, else None."""
        return next(filter(stat_regular_file, (remap_path(path, self._equivalences), path)), None)

    def _find_in_directories(self, directories: list[str], path: str) -> str | None:
        return next(
            filter(
                self._find_on_disk, (posixpath.join(directory, path) for directory in directories)
            ),
            None,
        )

    def is_selected(self, path: str) -> bool:
        """Return whether `path` is first-party and not excluded from the report."""
        paths = {path, os.path.abspath(remap_path(path, self._equivalences))}
        return any(map(self._sources.project_roots.is_first_party, paths)) and not (
            is_third_party(path) or self._options.is_source_ignored(path)
        )

    def _make_absolute(self, path: str) -> str | None:
        """Return `path` as an absolute path; None if it is relative and matches no file.

        The units of the C library have such paths.
        """
        path = normalize_path(path)
        if posixpath.isabs(path) or path[1:2] == ":":
            return path
        match = self._find_in_directories(self._compilation_directories, path)
        return match and normalize_path(os.path.abspath(match))

    def is_mapped(self, paths: list[str]) -> bool:
        """Return whether any binary maps any of `paths`, without reading them."""
        local_paths = (
            self._find_on_disk(path) or path
            for path in filter(None, map(self._make_absolute, paths))
        )
        return not self.mapped_keys.isdisjoint(map(os.path.realpath, local_paths))

    def _read_source(self, recorded_path: str) -> FirstPartySource | None:
        """Return the source at `recorded_path`, or None if it is unresolved or not selected."""
        if (path := self._make_absolute(recorded_path)) is None or not self.is_selected(path):
            return None
        if (resolved_path := self._find_on_disk(path)) is None:
            return FirstPartySource(path)
        source = FirstPartySource(
            path=path, resolved_path=resolved_path, real_path=os.path.realpath(resolved_path)
        )
        if (raw_bytes := try_read_bytes(resolved_path)) is None:
            self.record_skipped_search(resolved_path, "is unreadable or over the size limit")
            return source
        language = detect_language(path)
        functions = find_function_names(raw_bytes, language)
        return source._replace(
            line_count=SourceText.from_bytes(raw_bytes).line_count,
            functions=functions,
            has_only_macros=not functions and has_macro_invocation(raw_bytes, language),
        )

    def find_sources_by_suffix(self, suffix: str) -> list[FirstPartySource]:
        """Return the sources that match the longest possible part of `suffix`.

        Symbols and objects record only the suffix of a path.
        """
        parts = normalize_path(suffix).split("/")
        for start in range(len(parts)):
            directories = self._known_directories_by_entry.get(parts[start].lower(), [])
            paths = (posixpath.join(directory, *parts[start:]) for directory in directories)
            if matches := list(filter(self._find_on_disk, paths)):
                return list(filter(None, map(self.get_source, matches)))
        return []

    def search_sources(self, name: str) -> list[FirstPartySource]:
        """Return the sources named `name` under the project roots. The first call is slow."""
        paths = (
            os.path.join(directory, name) for directory in self._directories_by_name.get(name, [])
        )
        return list(filter(None, map(self.get_source, paths)))

    @cached_property
    def _directories_by_name(self) -> dict[str, list[str]]:
        return index_directories_by_file_name(self._sources.project_roots.roots)
