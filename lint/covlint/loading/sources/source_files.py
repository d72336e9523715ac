"""Locate the first-party sources as llvm-cov will, and detect changes since the build."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, compress
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from covlint.containers.objects import ObjectFile
from covlint.formats.mapping.units import FIRST_WITH_DIRECTORY
from covlint.loading.sources.digests import CompiledBinary, apply_source_digests, may_have_digests
from covlint.loading.sources.file_status import FileStatusCache, get_directory_prefix
from covlint.loading.sources.finder import (
    MAX_SEARCHED_FILES,
    SourceLocator,
    is_repository_root,
    list_ancestor_directories,
    remap_path,
)
from covlint.loading.sources.position_checks import MAX_MAPPING_BYTES, PositionValidator
from covlint.loading.sources.source_reader import LocatedSource, SourceReader, SourceReadResult
from covlint.model.options import BuildOptions
from covlint.model.ownership import ProjectRoots, find_outermost_project_directory, is_third_party
from covlint.model.records.file_table import FileTable
from covlint.model.records.record_table import RecordTable
from covlint.model.sources import (
    SourceFile,
    Sources,
)
from covlint.support import limits
from covlint.support.arrays import Mask
from covlint.support.errors import SkippedCheck
from covlint.support.workers import WorkerPool


class TimedBinary(NamedTuple):
    file: ObjectFile
    modification_time: float


def _find_project_roots(
    record_table: RecordTable, files: dict[int, SourceFile], binary_paths: list[str]
) -> ProjectRoots:
    """Return the project's root directories, both at build time and on this machine."""
    paths = record_table.paths
    recorded_directories = {paths[file].replace("\\", "/").rpartition("/")[0] for file in files}
    resolved_directories = {
        get_directory_prefix(source.resolved_path)
        for source in files.values()
        if source.resolved_path
    }
    local_directories = set(map(os.path.abspath, resolved_directories))
    compilation_directories = {
        record_table.files.resolve_path(index, 0) or ""
        for index, unit in enumerate(record_table.units)
        if unit.effective_version >= FIRST_WITH_DIRECTORY
    }
    # A checkout below these roots would not widen them.
    local_roots = ProjectRoots.from_directories(local_directories, ()).roots
    ancestors = map(os.path.normpath, list_ancestor_directories(local_roots))
    checkouts = [path for path in ancestors if path == os.getcwd() or is_repository_root(path)]
    build_directories = map(os.path.abspath, set(map(os.path.dirname, binary_paths)))
    return ProjectRoots.from_directories(
        [*filter(find_outermost_project_directory, recorded_directories), *local_directories],
        [
            *(path for path in compilation_directories if not is_third_party(path + "/")),
            *build_directories,
            *checkouts,
        ],
    )


def _describe_unreadable(path: str, error: str) -> SkippedCheck:
    return SkippedCheck(path, f"was not compared with its coverage mapping: {error}")


def _describe_partial_comparison(
    sources: Sources, validator: PositionValidator
) -> Iterator[SkippedCheck]:
    if sources.are_all_missing:
        return
    files = validator.files_by_priority
    over_budget = (
        sources.files[file] for file in files[~validator.is_fully_compared[files]].tolist()
    )
    if paths := [source.resolved_path for source in over_budget if source.resolved_path]:
        subject = f"and {len(paths) - 1:,} older sources were" if len(paths) > 1 else "was"
        message = (
            f"{subject} compared with the coverage mapping only where functions start and end, "
            f"since the mappings exceed {MAX_MAPPING_BYTES // limits.MIB} MiB"
        )
        yield SkippedCheck(paths[0], message, is_note=True)


def _describe_search_limits(locator: SourceLocator) -> Iterator[SkippedCheck]:
    if locator.is_search_truncated:
        message = f"was searched for moved sources only up to {MAX_SEARCHED_FILES:,} files"
        fix = "run covlint in the source directory, or pass --path-equivalence"
        yield SkippedCheck(os.curdir, message, fix, is_note=True)
    yield from locator.skipped_checks


def _mark_ignored_files(files: FileTable, options: BuildOptions) -> Mask:
    is_ignored = np.zeros(len(files.paths) + 1, bool)
    if options.ignore_filename_regex:
        is_ignored[:-1] = list(map(options.is_source_ignored, files.paths))
    return is_ignored


def prefetch_statuses(files: FileTable, options: BuildOptions) -> FileStatusCache:
    """Return a cache with the first-party `files`. This needs no mappings, so it need not wait."""
    statuses = FileStatusCache()
    if not options.committed:
        is_first_party = ~_mark_ignored_files(files, options) & ~files.is_third_party
        for path in compress(files.paths, is_first_party.tolist()):
            statuses.get_status(remap_path(path, options.path_equivalence))
    return statuses


def _classify_sources(record_table: RecordTable, options: BuildOptions) -> Sources:
    """Return `Sources` with only the masks set. Their extra element is for `NO_FILE`."""
    is_ignored = _mark_ignored_files(record_table.files, options)
    is_first_party = ~is_ignored & ~record_table.files.is_third_party
    has_position_mismatch = np.zeros(len(record_table), bool)
    return Sources(
        is_ignored, ~is_ignored, is_first_party, {}, has_position_mismatch, {}, {}, ProjectRoots()
    )


def _store_results(
    sources: Sources, results: Iterable[SourceReadResult]
) -> tuple[dict[int, bytes], list[SkippedCheck]]:
    """Add `results` to `sources`. Return the digests by file, and the read errors."""
    digests, skipped_checks = {}, []
    for result in results:
        sources.files[result.file] = source = result.source
        if result.read_error:
            path = source.resolved_path or source.expected_path
            skipped_checks.append(_describe_unreadable(path, result.read_error))
        if result.change:
            sources.changes[result.file] = result.change
        if result.digest:
            digests[result.file] = result.digest
    return digests, skipped_checks


def _mark_position_mismatches(sources: Sources, record_table: RecordTable) -> None:
    """Mark the records of `sources.changes` that start in the changed file."""
    for file, change in sources.changes.items():
        starts_in_file = record_table.start_file[change.rows] == file
        sources.has_position_mismatch[change.rows[starts_in_file]] = True


def start_reading_sources(
    record_table: RecordTable,
    binaries: list[TimedBinary],
    options: BuildOptions,
    has_profiles: bool,
    statuses: FileStatusCache,
    workers: WorkerPool,
) -> Callable[[list[CompiledBinary]], Sources]:
    """Submit each first-party source once. Return a function that waits for the `Sources`."""
    sources = _classify_sources(record_table, options)
    if options.committed or not len(record_table):
        return lambda _: sources

    binary_paths = list(dict.fromkeys(binary.file.path for binary in binaries))
    locator = SourceLocator(binary_paths, statuses=statuses)
    has_regions = record_table.mark_files_with_regions(np.arange(len(record_table)))
    is_read: Mask = sources.is_first_party & has_regions
    located, missing_paths = [], {}
    for file in np.flatnonzero(is_read).tolist():
        expected_path = remap_path(record_table.paths[file], options.path_equivalence)
        sources.files[file] = SourceFile(expected_path)
        path = locator.resolve_like_llvm_cov(expected_path)
        if path and (status := statuses.get_status(path)):
            located.append(LocatedSource(file, expected_path, path, status))
        else:
            missing_paths[file] = expected_path
    modification_times = {source.file: source.status.modification_time for source in located}
    build_times = (binary.modification_time for binary in binaries if may_have_digests(binary.file))
    oldest_build_time = min(build_times, default=math.inf)
    newer_files = {file for file, time in modification_times.items() if time > oldest_build_time}
    validator = PositionValidator(record_table, is_read, modification_times)
    reader = SourceReader(
        record_table, locator, validator, newer_files, searches_keywords=has_profiles
    )
    results = reader.start_reading(located, workers)

    def wait_for_sources(compiled_binaries: list[CompiledBinary]) -> Sources:
        moved_results = reader.read_moved_sources(missing_paths, workers)
        digests, skipped_checks = _store_results(
            sources, sorted(chain(results, moved_results), key=attrgetter("file"))
        )
        verified = apply_source_digests(sources, record_table, digests, compiled_binaries, workers)
        _mark_position_mismatches(verified, record_table)
        for file, path in missing_paths.items():
            if not sources.files[file].resolved_path and (error := statuses.get_access_error(path)):
                skipped_checks.append(_describe_unreadable(path, error))
        skipped_checks += _describe_partial_comparison(sources, validator)
        skipped_checks += _describe_search_limits(locator)
        return verified._replace(
            project_roots=_find_project_roots(record_table, sources.files, binary_paths),
            skipped_checks=[*skipped_checks, *verified.skipped_checks],
        )

    return wait_for_sources
