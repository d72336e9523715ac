"""Find sources that were compiled without the coverage flags, whether or not they were linked."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, cached_property

from covlint.loading.uninstrumented.build_metadata import CompileCommand, read_compile_commands
from covlint.loading.uninstrumented.evidence import CompileUnits, collect_compile_units
from covlint.loading.uninstrumented.project_sources import FirstPartySource, ProjectSources
from covlint.model.inputs.binary import Binary
from covlint.model.missing import Evidence
from covlint.model.ownership import get_base_name, is_third_party
from covlint.support.workers import TaskFailure, WorkerPool, make_batch_function
from covlint.toolchain.languages import COMMON_SOURCE_SUFFIXES, detect_language

INSTRUMENTABLE_LANGUAGES = ("c", "c++", "objc", "swift")
_TARGET_DIRECTORY = re.compile(r"CMakeFiles/[^/]+\.dir/|\.libs/")


@dataclass(frozen=True, kw_only=True)
class CandidateSource:
    source: FirstPartySource
    evidence: Evidence
    # The names of the instrumented sources that were compiled to the same directory or archive.
    sibling_names: set[str]


def get_stem(path: str) -> str:
    """Return the base name of `path` up to its first dot: `a` for `a.c`, `a.o` and `a.c.o`."""
    return get_base_name(path).partition(".")[0]


def _get_object_name(binary: Binary) -> str:
    return get_base_name(binary.member or binary.path)


def _get_output_location(binary: Binary) -> str:
    """Return the archive or directory that contains the object `binary`."""
    return binary.path if binary.file.in_archive else os.path.dirname(binary.path)


def _list_stems(binary: Binary) -> list[str]:
    """Return the possible stems of the source of the object `binary`, longest first.

    automake and Meson prefix the name with the target or directory, as in `liba_la-a.o`.
    """
    name = re.sub(r"(\.\w+)?\.(o|obj|lo)$", "", _get_object_name(binary))
    return [name, *(name[separator.end() :] for separator in re.finditer("[-_]", name))]


def _guess_source_names(binary: Binary) -> list[str]:
    """Return possible source names for an object that does not record its source."""
    name = _get_object_name(binary).rpartition(".")[0]
    if detect_language(name) != "other":
        return [name]
    return [name + suffix for suffix in COMMON_SOURCE_SUFFIXES]


class CandidateFinder:
    """Finds candidates in unlinked objects and in `compile_commands.json`."""

    def __init__(
        self, project: ProjectSources, binaries: list[Binary], workers: WorkerPool
    ) -> None:
        self._project, self._workers = project, workers
        self._objects = [
            binary
            for binary in binaries
            if binary.container
            and not (binary.is_linked or binary.is_build_tool)
            and not _get_object_name(binary).endswith((".rcgu.o", ".rmeta"))
        ]
        self._candidates_by_object: dict[Binary, list[CandidateSource]] = {}
        self.find_by_name = cache(self._find_by_name_uncached)

    @cached_property
    def _objects_by_stem(self) -> dict[str, list[Binary]]:
        index = defaultdict(list)
        for binary in self._objects:
            for stem in _list_stems(binary):
                index[stem].append(binary)
        return index

    def _is_uninstrumented(self, binary: Binary) -> bool:
        """Return whether `binary` is a first-party object with code and no mapping."""
        if binary.has_mapping or not (binary.container and binary.container.has_code):
            return False
        path = os.path.abspath(binary.path)
        return not is_third_party(path) and not self._project.project_roots.is_vendored(path)

    def is_excluded_name(self, name: str) -> bool:
        """Return whether the source `name` is no candidate: its objects are mapped or empty."""
        if name in self._project.mapped_names:
            return False
        objects = self._objects_by_stem.get(get_stem(name), [])
        has_exact_match = any(_list_stems(binary)[0] == get_stem(name) for binary in objects)
        return has_exact_match and not any(map(self._is_uninstrumented, objects))

    @cached_property
    def _commands(self) -> list[CompileCommand]:
        return read_compile_commands(
            [*self._project.locator.build_directories, os.curdir], self._project.skipped_checks
        )

    @cached_property
    def _commands_by_name(self) -> dict[str, list[CompileCommand]]:
        index = defaultdict(list)
        for command in self._commands:
            index[get_base_name(command.source)].append(command)
        return index

    @cached_property
    def _instrumented_names(self) -> dict[str, set[str]]:
        """The names of the instrumented sources, by output directory or archive."""
        names: dict[str, set[str]] = defaultdict(set)
        for binary in self._objects:
            for unit in binary.units:
                compiled = binary.contents.record_table.files.compiled_sources.get(
                    unit.identity, []
                )
                names[_get_output_location(binary)].update(name for name, _ in compiled)
        for command in self._commands:
            if command.has_flags:
                names[command.output_directory].add(get_base_name(command.source))
        return names

    def has_flags_in_commands(self, source: FirstPartySource) -> bool:
        """Return whether `source` has compile commands, and all have the coverage flags."""
        same_name = self._commands_by_name.get(get_base_name(source.path), [])
        commands = [command for command in same_name if command.source == source.path]
        return bool(commands) and all(command.has_flags for command in commands)

    def has_coverage_flags(self, source: FirstPartySource) -> bool:
        """Return whether `source` was compiled with the coverage flags, by its commands.

        If such a source is unmapped, it has no code to map.
        """
        # The commands may be newer than the build.
        objects = self._objects_by_stem.get(get_stem(source.path), [])
        is_outdated = any(map(self._is_uninstrumented, objects))
        return self.has_flags_in_commands(source) and not is_outdated

    def _resolve_unit_path(
        self, binary: Binary, path: str, has_debug_info: bool
    ) -> list[FirstPartySource]:
        """Return the sources that `path`, a compile unit of the object `binary`, may refer to."""
        project, name = self._project, get_base_name(path)
        if has_debug_info:
            return list(filter(None, [project.get_source(path)]))
        if commands := self._commands_by_name.get(name):
            directory = os.path.abspath(os.path.dirname(binary.path))
            matches = (
                [command for command in commands if command.output_directory == directory]
                or [command for command in commands if not command.has_flags]
                or commands
            )
            return list(filter(None, (project.get_source(command.source) for command in matches)))
        # An object's path usually has the same suffix as the path of its source.
        suffix = _TARGET_DIRECTORY.sub("", os.path.join(os.path.dirname(binary.path), name))
        return project.find_sources_by_suffix(suffix.lstrip("/")) or project.search_sources(name)

    def _make_object_candidates(self, binary: Binary, units: CompileUnits) -> list[CandidateSource]:
        paths = [unit.path for unit in units.with_debug_info or units.names_only]
        return [
            CandidateSource(
                source=source,
                evidence=Evidence.OBJECT,
                sibling_names=self._instrumented_names[_get_output_location(binary)],
            )
            for path in paths or _guess_source_names(binary)
            if detect_language(path) in INSTRUMENTABLE_LANGUAGES
            for source in self._resolve_unit_path(binary, path, bool(units.with_debug_info))
        ]

    def _find_in_objects(self, objects: list[Binary]) -> list[CandidateSource]:
        """Return the sources of the uninstrumented `objects`. Each object is read only once."""
        objects = list(filter(self._is_uninstrumented, objects))
        unread = [binary for binary in objects if binary not in self._candidates_by_object]
        results = self._workers.map_batches(
            make_batch_function(collect_compile_units),
            [binary.file for binary in unread],
            [1] * len(unread),
        )
        for binary, units in zip(unread, results, strict=True):
            if isinstance(units, TaskFailure):
                self._project.record_skipped_search(
                    binary.path, f"was not searched ({units.message})"
                )
                self._candidates_by_object[binary] = []
            else:
                self._candidates_by_object[binary] = self._make_object_candidates(binary, units)
        return [*self._candidates_by_object[binary] for binary in objects]

    def _find_in_commands(self, commands: list[CompileCommand]) -> list[CandidateSource]:
        """Return the sources that `commands` compile without the coverage flags."""
        return [
            CandidateSource(
                source=source,
                evidence=Evidence.COMMAND,
                sibling_names=self._instrumented_names[command.output_directory],
            )
            for command in commands
            if command.has_flags is False
            and detect_language(command.source) in INSTRUMENTABLE_LANGUAGES
            and (source := self._project.get_source(command.source))
        ]

    def _find_by_name_uncached(self, name: str) -> list[CandidateSource]:
        """Return the candidates that the file symbol `name` may refer to."""
        objects = self._objects_by_stem.get(get_stem(name), [])
        commands = self._commands_by_name.get(name, [])
        candidates = [*self._find_in_objects(objects), *self._find_in_commands(commands)]
        if candidates or (name not in self._project.mapped_names and (objects or commands)):
            return [
                candidate
                for candidate in candidates
                if get_base_name(candidate.source.path) == name
            ]
        sources = self._project.find_sources_by_suffix(name) or self._project.search_sources(name)
        return [
            CandidateSource(source=source, evidence=Evidence.SYMBOLS, sibling_names=set())
            for source in sources
        ]

    @cached_property
    def all_candidates(self) -> list[CandidateSource]:
        return [*self._find_in_objects(self._objects), *self._find_in_commands(self._commands)]
