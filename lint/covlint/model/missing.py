"""First-party code that the report silently omits."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covlint.analysis.lines import get_key_files, make_line_keys
from covlint.model.counts.instantiations import Instantiations
from covlint.model.enums import InputRole
from covlint.model.inputs.binary import Binary
from covlint.model.locations import InputLocation
from covlint.model.plan import Plan
from covlint.model.records.record_set import NO_BINARY, RecordSet
from covlint.model.records.record_table import RecordTable
from covlint.model.sources import Sources
from covlint.support.arrays import (
    NO_HASHES,
    NO_INTS,
    Hashes,
    Ints,
    Mask,
    find_indexes,
    make_mask,
    make_row_keys,
    mark_members,
    sort_unique,
)
from covlint.support.errors import SkippedCheck
from covlint.toolchain.releases import Release


class Evidence(StrEnum):
    """The evidence that a source was compiled without the coverage flags."""

    DEBUG_INFO = "debug information"
    OBJECT = "object"
    COMMAND = "compile command"
    SYMBOLS = "symbols"


class UninstrumentedSource(NamedTuple):
    """A source with functions that was compiled into a binary without the coverage flags."""

    path: str  # as the build names it; absolute where that is known
    resolved_path: str | None  # its current path; None if it was not found
    line_count: int | None
    binary: str  # the label of the first binary that contains it
    evidence: Evidence
    group: str | None = None  # the Rust crate or Swift target that it belongs to
    real_path: str | None = None
    has_counters: bool = False  # then only -fcoverage-mapping was missing
    is_proven: bool = False  # the binary contains its code; if False, that is only likely
    is_driver: bool = False  # it defines `main`, or tests of a known framework
    has_flags_in_commands: bool = False  # in compile_commands.json; then its object is outdated

    @property
    def key(self) -> str:
        return self.real_path or self.path


class UninstrumentedLibrary(NamedTuple):
    """A required library that has no coverage mapping and is not known to be third-party."""

    location: InputLocation
    needed_by: str
    sources: list[UninstrumentedSource]  # empty if they are unknown
    has_renamed_mapping: bool = False  # then it was compiled with the flags


@dataclass(frozen=True, kw_only=True)
class UnmappedFunction:
    """A function whose code is in `binary`, although its file has no regions on its `lines`."""

    binary: Binary
    file: int  # index into `RecordTable.paths`
    name: str  # unqualified
    lines: tuple[int, ...]  # sorted line numbers
    macro: str | None  # the Rust attribute macro that applies to it; None in a C++ module

    @property
    def line_keys(self) -> Ints:
        return make_line_keys(self.file, np.array(self.lines))


class UnmappedCode(NamedTuple):
    """Code without a coverage mapping, in all binaries regardless of their roles."""

    sources: Sequence[tuple[Binary, UninstrumentedSource]] = ()
    libraries: Sequence[UninstrumentedLibrary] = ()
    skipped_checks: Sequence[SkippedCheck] = ()
    functions: Sequence[UnmappedFunction] = ()


class MissingCode:
    """The uninstrumented and the unlinked code of a build."""

    def __init__(
        self, plan: Plan, record_set: RecordSet, sources: Sources, unmapped: UnmappedCode
    ) -> None:
        self._plan, self._record_set, self._sources = plan, record_set, sources
        self._record_table: RecordTable = record_set.record_table
        self._unmapped = unmapped

    @cached_property
    def _is_in_report(self) -> Mask:
        """For each file, whether the report has a region in it, under any of its paths."""
        has_regions = self._record_table.mark_files_with_regions(self._record_set.rows)
        for duplicates in self._sources.duplicate_paths:
            has_regions[duplicates] = has_regions[duplicates].any()
        return has_regions

    # Compiled without the flags

    @cached_property
    def program_sources(self) -> list[UninstrumentedSource]:
        """The distinct uninstrumented sources of the reported binaries."""
        roles = self._plan.roles
        sources = self._unmapped.sources
        return _deduplicate_sources(
            [source for binary, source in sources if roles.get(binary) is InputRole.REPORTED]
        )

    @cached_property
    def unmapped_functions(self) -> list[UnmappedFunction]:
        """The distinct functions of the reported binaries that lack regions, in source order."""
        by_position = {
            (function.file, function.lines[0]): function
            for function in reversed(self._unmapped.functions)
            if self._plan.roles.get(function.binary) is InputRole.REPORTED
        }
        return [by_position[position] for position in sorted(by_position)]

    @cached_property
    def libraries(self) -> list[UninstrumentedLibrary]:
        return list(self._unmapped.libraries) if self._plan.reported_binaries else []

    @cached_property
    def real_paths_in_report(self) -> set[str]:
        files = self._sources.files
        return {path for f in files if self._is_in_report[f] and (path := files[f].real_path)}

    def has_other_build(self, source: UninstrumentedSource) -> bool:
        """Return whether the report has `source` from another, instrumented binary."""
        return source.real_path in self.real_paths_in_report

    @cached_property
    def uninstrumented(self) -> list[UninstrumentedSource]:
        """The distinct sources that are absent from the report because they are uninstrumented."""
        in_libraries = [source for library in self.libraries for source in library.sources]
        sources = _deduplicate_sources([*self.program_sources, *in_libraries])
        return [source for source in sources if not self.has_other_build(source)]

    # Instrumented, but in no program

    @cached_property
    def unlinked(self) -> RecordSet:
        """The records of objects and archives for current functions that the report lacks.

        A function is identified by its start position: its name differs between instantiations
        and between builds.
        """
        objects = [
            binary
            for binary in self._plan.get_binaries(InputRole.INTERMEDIATE)
            if binary.has_functions
        ]
        record_table, sources = self._record_table, self._sources
        is_absent = (self._record_set.binary_index == NO_BINARY) & record_table.has_lines
        if not objects or not is_absent.any():
            return RecordSet(record_table, [])
        is_eligible = make_mask(record_table.start_file[is_absent], len(record_table.paths) + 1)
        for file in np.flatnonzero(is_eligible).tolist():
            is_eligible[file] = self._is_existing_first_party_file(file)
        # The code of build tools belongs in no report.
        for tool in self._plan.get_binaries(InputRole.BUILD_TOOL):
            tool_files = record_table.start_file[tool.contents.selected_rows]
            is_eligible[tool_files] &= self._is_in_report[tool_files]
        is_absent &= is_eligible[record_table.start_file]
        if not is_absent.any():
            return RecordSet(record_table, [])
        candidates = np.flatnonzero(is_absent)
        is_absent[candidates] = ~self._match_linked_functions(candidates)

        def select_current_rows(binary: Binary) -> Ints:
            rows = binary.contents.selected_rows
            changed_files = sort_unique(
                record_table.start_file[rows[sources.has_position_mismatch[rows]]]
            )
            rows = rows[is_absent[rows]]
            return np.compress(~np.isin(record_table.start_file[rows], changed_files), rows)

        current = {binary: rows for binary in objects if len(rows := select_current_rows(binary))}
        return RecordSet(record_table, list(current), current)

    @cached_property
    def _canonical_file(self) -> Ints:
        """For each file, and then for NO_FILE: the first file with the same real path."""
        canonical = np.arange(len(self._record_table.paths) + 1)
        first_by_path: dict[str, int] = {}
        for file, source in self._sources.files.items():
            if source.real_path:
                canonical[file] = first_by_path.setdefault(source.real_path, file)
        return canonical

    def _match_linked_functions(self, rows: Ints) -> Mask:
        """Return, for each of `rows`, whether a listed binary has a record of that function.

        This includes the records that llvm-cov discards for another of the same name.
        """
        record_table = self._record_table
        is_linked = np.zeros(len(record_table), bool)
        for binary in self._record_set.binaries:
            is_linked[binary.contents.records] = True
        linked_rows = np.flatnonzero(is_linked)

        def match_keys(get_keys: Callable[[Ints], Hashes]) -> Mask:
            return find_indexes(np.sort(get_keys(linked_rows)), get_keys(rows)) >= 0

        # clang starts a constructor at its initializers, but its placeholder at its body.
        is_clang_placeholder = (
            record_table.is_unused[rows] & ~record_table.is_rust[record_table.start_file[rows]]
        )
        has_same_end = is_clang_placeholder & match_keys(self._get_end_keys)
        # Of inline functions with one name in several files, the linker keeps one record.
        is_deduplicated = self._is_in_report[record_table.start_file[rows]] & match_keys(
            record_table.name_hash.take
        )
        return np.asarray(match_keys(self._get_start_keys) | has_same_end | is_deduplicated)

    def _get_end_keys(self, rows: Ints) -> Hashes:
        """Return a hash of the file and line at which each of `rows` ends."""
        end_lines = self._record_table.take_mapping_column(
            self._record_table.mappings.spans.end_line, rows
        )
        return make_row_keys(self._canonical_file[self._record_table.start_file[rows]], end_lines)

    def _get_start_keys(self, rows: Ints) -> Hashes:
        """Return a hash of the file, line and column at which each of `rows` starts."""
        record_table, spans = self._record_table, self._record_table.mappings.spans
        return make_row_keys(
            self._canonical_file[record_table.start_file[rows]],
            record_table.take_mapping_column(spans.line, rows),
            record_table.take_mapping_column(spans.column, rows),
        )

    def is_reported(self, file: int) -> bool:
        """Return whether a reported binary has a region in `file`."""
        return bool(self._is_in_report[file])

    def count_unlinked_functions(self) -> Ints:
        """Return, for each file, the number of distinct `unlinked` functions that start in it."""
        rows = self.unlinked.rows
        _, first_indexes = np.unique(self._get_start_keys(rows), return_index=True)
        files = self._record_table.start_file[rows[first_indexes]]
        return np.bincount(files, minlength=len(self._record_table.paths))

    def count_unlinked_lines(self, release: Release) -> Ints:
        """Return, for each file, the number of lines that only `unlinked` gives a count."""
        files = get_key_files(self.find_unlinked_lines(release))
        return np.bincount(files, minlength=len(self._record_table.paths))

    def find_unlinked_lines(self, release: Release) -> Ints:
        """Return the line keys of the lines that only `unlinked` gives a count."""
        record_table, rows = self._record_table, self.unlinked.rows
        if not len(rows):
            return NO_INTS

        def get_line_keys(rows: Ints) -> Ints:
            unexecuted = Instantiations(
                record_table, rows, np.zeros(len(rows), np.int64), NO_HASHES
            )
            return unexecuted.compute_line_counts(release).key

        keys = get_line_keys(rows)
        reported_rows = record_table.select_rows_in_files(
            self._record_set.rows, record_table.mark_files_with_regions(rows)
        )
        if len(reported_rows):
            keys = keys[~mark_members(keys, get_line_keys(reported_rows))]
        return keys

    def _is_existing_first_party_file(self, file: int) -> bool:
        source = self._sources.files.get(file)
        is_present = source is not None and source.resolved_path is not None
        return is_present and not self._sources.project_roots.is_vendored(
            self._record_table.paths[file]
        )


def _deduplicate_sources(sources: list[UninstrumentedSource]) -> list[UninstrumentedSource]:
    """Return the first of `sources` for each `key`."""
    by_key: dict[str, UninstrumentedSource] = {}
    for source in sources:
        by_key.setdefault(source.key, source)
    return list(by_key.values())
