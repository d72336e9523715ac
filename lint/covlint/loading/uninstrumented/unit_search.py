"""Trace the compile units that a binary's mapping does not explain to first-party sources."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import compress
from typing import Any

from covlint.containers.base import MAX_UNITS
from covlint.containers.dwarf.compile_units import CompileUnit
from covlint.loading.uninstrumented import evidence
from covlint.loading.uninstrumented.build_metadata import find_library_crates
from covlint.loading.uninstrumented.candidates import (
    INSTRUMENTABLE_LANGUAGES,
    CandidateFinder,
    CandidateSource,
    get_stem,
)
from covlint.loading.uninstrumented.linked_binary import LinkedBinary, parse_source_name
from covlint.loading.uninstrumented.project_sources import FirstPartySource, ProjectSources
from covlint.model.inputs.binary import Binary
from covlint.model.missing import Evidence, UninstrumentedSource
from covlint.model.ownership import get_base_name, is_third_party
from covlint.support.workers import TaskFailure, WorkerPool, make_star_batch_function
from covlint.toolchain.languages import COMMON_SOURCE_SUFFIXES, detect_language

_DRIVER_FUNCTIONS = frozenset(
    b"main LLVMFuzzerTestOneInput TEST TEST_F TEST_P TYPED_TEST TEST_CASE SCENARIO START_TEST"
    b" BOOST_AUTO_TEST_CASE".split()
)
_SWIFT_TARGET = re.compile(r".*/(?:Sources|Tests)/([^/]+)/")


class UnitSearch:
    def __init__(
        self, project: ProjectSources, binaries: list[Binary], workers: WorkerPool
    ) -> None:
        self._project, self._workers = project, workers
        self.candidates = CandidateFinder(project, binaries, workers)

    def run_search[Result](
        self, search: Callable[..., Result], linked: LinkedBinary, *arguments: Any
    ) -> Result | None:
        """Return `search(linked.file, *arguments)` from a worker; on failure, record it and
        return None.
        """
        [result] = self._workers.map_batches(
            make_star_batch_function(search), [(linked.file, *arguments)], [1]
        )
        if isinstance(result, TaskFailure):
            self._project.record_skipped_search(
                linked.file.path, f"was not searched ({result.message})"
            )
            return None
        return result

    def read_units(self, linked: LinkedBinary) -> evidence.CompileUnits:
        """Return the compile units of `linked`; none if they cannot be read."""
        units = self.run_search(evidence.collect_compile_units, linked) or evidence.CompileUnits(
            [], []
        )
        if max(len(units.with_debug_info), len(units.names_only)) >= MAX_UNITS:
            problem = f"was searched only up to the limit of {MAX_UNITS:,} compile units"
            self._project.record_skipped_search(linked.file.path, problem)
        return units

    def find_uninstrumented_sources(
        self, linked: LinkedBinary, units: evidence.CompileUnits
    ) -> Iterator[UninstrumentedSource]:
        """Yield the first-party sources of `linked`, whose units are `units`, that it does not
        map.
        """
        debug_info_names = {get_base_name(unit.path) for unit in units.with_debug_info}
        names = [unit.path for unit in units.names_only] if not linked.has_all_unit_names else None
        unexplained = [
            name for name in linked.count_unmapped_units(names) if name not in debug_info_names
        ]
        sources = [
            *self._search_debug_info_units(linked, units.with_debug_info),
            *self._search_named_units(linked, unexplained),
        ]
        yield from sources
        if not (linked.has_all_unit_names or linked.is_rust):
            known_paths = {source.path for source in sources}
            yield from (
                source
                for source in self._search_without_unit_names(linked, debug_info_names)
                if source.path not in known_paths
            )

    def make_result(
        self,
        linked: LinkedBinary,
        source: FirstPartySource,
        evidence_kind: Evidence,
        group: str | None = None,
    ) -> UninstrumentedSource:
        functions = source.functions or []
        return UninstrumentedSource(
            path=source.path,
            resolved_path=source.resolved_path,
            line_count=source.line_count,
            binary=linked.label,
            evidence=evidence_kind,
            group=group,
            real_path=source.real_path,
            has_counters=not linked.counter_only_names.isdisjoint(functions),
            # Without its text, nothing shows whether it is first-party or a test driver.
            is_proven=source.functions is not None,
            is_driver=not _DRIVER_FUNCTIONS.isdisjoint(functions),
            has_flags_in_commands=self.candidates.has_flags_in_commands(source),
        )

    # Units that debug information describes

    def _select_unmapped_units(
        self, linked: LinkedBinary, units: list[CompileUnit]
    ) -> dict[str, FirstPartySource]:
        """Return the sources of the `units` that have code but no mapping in `linked`, by unit
        path.
        """
        # The paths in debug information may be remapped, and those in the mapping not.
        unmapped = linked.count_unmapped_units([get_base_name(unit.path) for unit in units])
        return {
            unit.path: source
            for unit in units
            if unit.has_code
            and unit.language in (*INSTRUMENTABLE_LANGUAGES, "rust")
            and get_base_name(unit.path) in unmapped
            and (source := self._project.get_source(unit.path))
            and source.key not in linked.mapped_keys
            and not self.candidates.has_coverage_flags(source)
        }

    def _search_debug_info_units(
        self, linked: LinkedBinary, units: list[CompileUnit]
    ) -> Iterator[UninstrumentedSource]:
        """Yield the uninstrumented sources of `units`, which have debug information."""
        unmapped = self._select_unmapped_units(linked, units)
        files_by_unit = (
            self.run_search(evidence.collect_unit_files, linked, set(unmapped))
            if unmapped
            else None
        ) or {}
        compiled: list[FirstPartySource] = []
        for path, source in unmapped.items():
            language = detect_language(path)
            # A crate, a Swift module or a unity build is one unit with many files.
            files = (
                file for file in files_by_unit.get(path, []) if detect_language(file) == language
            )
            parts = list(filter(None, map(self._project.get_source, dict.fromkeys([path, *files]))))
            if language == "rust":
                crate_directory = os.path.dirname(source.path)
                crate_sources = [
                    part for part in parts if part.path.startswith(crate_directory + "/")
                ]
                name = get_base_name(crate_directory.removesuffix("/src"))
                yield from self._check_crate(linked, name, crate_sources, Evidence.DEBUG_INFO)
            elif source.functions is None:
                unit_sources = filter(
                    None, map(self._project.get_source, files_by_unit.get(path, []))
                )
                if (
                    linked.mapped_keys.isdisjoint(part.key for part in unit_sources)
                    and language == "c"
                ):
                    yield self.make_result(linked, source, Evidence.DEBUG_INFO)
            elif linked.mapped_keys.isdisjoint(part.key for part in parts):
                compiled += [part for part in parts if part.functions]
                if source.has_only_macros and not any(part.functions for part in parts):
                    yield from self._find_macro_functions(linked, source)
        yield from self._select_linked_sources(linked, compiled, Evidence.DEBUG_INFO)

    def _find_macro_functions(
        self, linked: LinkedBinary, source: FirstPartySource
    ) -> Iterator[UninstrumentedSource]:
        """Yield `source`, whose unit has code, unless that code may be a static initializer."""
        result = self.make_result(linked, source, Evidence.DEBUG_INFO)
        if detect_language(source.path) == "c":
            yield result
            return
        initializer = b"_GLOBAL__sub_I_" + os.fsencode(get_base_name(source.path))
        if self.run_search(evidence.search_function_names, linked, [[initializer]]) == [False]:
            yield result._replace(is_proven=False)

    def _select_linked_sources(
        self, linked: LinkedBinary, sources: list[FirstPartySource], evidence_kind: Evidence
    ) -> Iterator[UninstrumentedSource]:
        """Yield the `sources` with a function in `linked`.

        After `#if`, a unit may have only data.
        """
        groups = [source.functions or [] for source in sources]
        search_results = (
            self.run_search(evidence.search_function_names, linked, groups) if groups else None
        ) or []
        for source, has_symbol in zip(sources, search_results, strict=False):
            # Macros and operators leave no symbol with their name.
            is_unnamed = any(
                name.isupper() or name == b"operator" for name in source.functions or []
            )
            if source.path.endswith(".swift"):
                yield from self._check_swift_target(linked, source, evidence_kind)
            elif has_symbol or is_unnamed:
                is_proven = has_symbol or evidence_kind is Evidence.DEBUG_INFO
                yield self.make_result(linked, source, evidence_kind)._replace(is_proven=is_proven)

    def _check_swift_target(
        self, linked: LinkedBinary, source: FirstPartySource, evidence_kind: Evidence
    ) -> Iterator[UninstrumentedSource]:
        """Yield `source` unless its target is mapped: all files of a target have the same flags."""
        target = _SWIFT_TARGET.match(source.key)
        if not (target and any(key.startswith(target[0]) for key in linked.mapped_keys)):
            yield self.make_result(linked, source, evidence_kind, target[1] if target else None)

    # Units without debug information

    def _search_named_units(
        self, linked: LinkedBinary, names: list[str]
    ) -> Iterator[UninstrumentedSource]:
        """Yield the uninstrumented sources of the units of which only the `names` are known."""
        source_names = [
            name
            for name in names
            if parse_source_name(os.fsencode(name)) and not self.candidates.is_excluded_name(name)
        ]
        groups = [
            self._select_unmapped_candidates(linked, self.candidates.find_by_name(name))
            for name in source_names
        ]
        # A name may be that of a file of the C library, or of several files of the project.
        unique: list[CandidateSource] = []
        ambiguous: list[CandidateSource] = []
        for group in groups:
            is_unique = len(group) == 1 and group[0].evidence is not Evidence.SYMBOLS
            (unique if is_unique else ambiguous).extend(group)
        for evidence_kind in (Evidence.OBJECT, Evidence.COMMAND):
            sources = [
                candidate.source for candidate in unique if candidate.evidence is evidence_kind
            ]
            yield from self._select_linked_sources(linked, sources, evidence_kind)
        yield from self._select_defined_candidates(linked, ambiguous)

    def _select_unmapped_candidates(
        self, linked: LinkedBinary, candidates: list[CandidateSource]
    ) -> list[CandidateSource]:
        """Return the distinct `candidates` that have functions and that `linked` does not map."""
        candidates_by_key = {
            candidate.source.key: candidate
            for candidate in reversed(candidates)
            if candidate.source.functions
        }
        return [
            candidate
            for key, candidate in candidates_by_key.items()
            if key not in linked.mapped_keys
        ]

    def _search_without_unit_names(
        self, linked: LinkedBinary, debug_info_names: set[str]
    ) -> Iterator[UninstrumentedSource]:
        """Yield the candidates whose functions `linked` defines, for a binary without unit names.

        A source with `main` is skipped: every program has one, so it cannot be attributed.
        """
        binary_stem = get_stem(linked.file.path).removeprefix("lib")
        same_stem = (
            CandidateSource(source=source, evidence=Evidence.SYMBOLS, sibling_names=set())
            for suffix in (
                () if linked.binary and linked.binary.has_mapping else COMMON_SOURCE_SUFFIXES
            )
            for source in self._project.find_sources_by_suffix(binary_stem + suffix)
        )
        unmapped = self._select_unmapped_candidates(
            linked, [*self.candidates.all_candidates, *same_stem]
        )
        # The objects beside that of an uninstrumented program may belong to that program.
        program_siblings = [
            candidate.sibling_names for candidate in unmapped if candidate.source.has_main
        ]
        candidates = [
            replace(candidate, sibling_names=set())
            if candidate.sibling_names in program_siblings
            else candidate
            for candidate in unmapped
            if get_base_name(candidate.source.path) not in debug_info_names
            and not candidate.source.has_main
        ]
        yield from self._select_defined_candidates(linked, candidates)

    def _select_defined_candidates(
        self, linked: LinkedBinary, candidates: list[CandidateSource]
    ) -> Iterator[UninstrumentedSource]:
        """Yield the `candidates` for whose functions `linked` has symbols but no records.

        A stripped program has no symbols, so it is assumed to contain the siblings of its mapped
        objects.
        """
        groups = [candidate.source.functions or [] for candidate in candidates]
        if not groups or not (
            definitions := self.run_search(evidence.find_definitions, linked, groups)
        ):
            return
        container = linked.file.container
        lacks_symbols = definitions.is_stripped and not (container and container.shared_library)
        for candidate, hashes in zip(candidates, definitions.hashes, strict=True):
            source, evidence_kind = candidate.source, candidate.evidence
            has_mapped_sibling = lacks_symbols and not candidate.sibling_names.isdisjoint(
                linked.mapped_names
            )
            if source.path.endswith(".swift") and linked.lacks_record(hashes):
                yield from self._check_swift_target(linked, source, evidence_kind)
            elif linked.lacks_record(hashes):
                yield self.make_result(linked, source, evidence_kind)
            elif has_mapped_sibling and source.key not in self._project.mapped_keys:
                yield self.make_result(linked, source, evidence_kind)._replace(is_proven=False)

    # Rust

    def _check_crate(
        self,
        linked: LinkedBinary,
        name: str,
        files: list[FirstPartySource],
        evidence_kind: Evidence,
    ) -> Iterator[UninstrumentedSource]:
        """Yield `files` unless any is mapped: all files of a crate have the same flags."""
        if self._project.mapped_keys.isdisjoint(file.key for file in files):
            yield from (
                self.make_result(linked, source, evidence_kind, name)
                for source in files
                if source.functions
            )

    def find_uninstrumented_crates(
        self, profile_directory: str, programs: list[LinkedBinary]
    ) -> Iterator[tuple[LinkedBinary, UninstrumentedSource]]:
        """Yield each of `programs` with the sources of the unmapped crates that it contains."""
        project, unmapped_crates = self._project, {}
        for name, paths in find_library_crates(profile_directory, project.skipped_checks):
            if paths and not is_third_party(paths[0]) and not project.is_mapped(paths):
                unmapped_crates[name] = paths
        # An unmapped crate may be linked only into build scripts and procedural macros.
        for linked in programs:
            crates = list(unmapped_crates.items())
            is_linked = (
                self.run_search(evidence.detect_crates, linked, crates) if crates else None
            ) or []
            for name, paths in compress(crates, is_linked):
                files = list(filter(None, map(project.get_source, paths)))
                yield from (
                    (linked, source)
                    for source in self._check_crate(linked, name, files, Evidence.OBJECT)
                )
