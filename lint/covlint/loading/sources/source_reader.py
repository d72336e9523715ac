"""Read source files and compare them with the mappings, also after they have moved."""

import os
from collections.abc import Iterator
from functools import cache
from itertools import batched, chain, islice, starmap
from typing import NamedTuple

import numpy as np

from covlint.analysis.mappings import split_into_blocks
from covlint.loading.sources.file_status import FileStatus
from covlint.loading.sources.finder import SourceLocator, remap_path
from covlint.loading.sources.position_checks import PositionValidator
from covlint.loading.sources.scanning import (
    PositionQueries,
    SourceScanResult,
    TextFile,
    scan_sources,
)
from covlint.model.ownership import get_base_name
from covlint.model.records.record_table import RecordTable
from covlint.model.sources import (
    FileChange,
    PathRemapping,
    SourceFile,
    get_common_suffix,
    get_differing_prefixes,
)
from covlint.support.errors import CovlintError
from covlint.support.workers import TaskFailure, WorkerPool, make_star_batch_function

MAX_REMAPPINGS_TRIED = 16
TEXT_BATCH_BYTES = 1 << 20
# The cost of opening a file, as the number of bytes that take equally long to scan.
FILE_OPEN_WEIGHT = 1 << 12
MOVED_BATCH_SIZE = 1 << 10  # in files. The workers scan one batch while the next is located.


class LocatedSource(NamedTuple):
    file: int  # index into `RecordTable.paths`
    expected_path: str  # where llvm-cov will look
    resolved_path: str
    status: FileStatus
    remapping: PathRemapping | None = None  # None unless the file has moved


class SourceReadResult(NamedTuple):
    file: int  # index into `RecordTable.paths`
    source: SourceFile
    digest: bytes | None  # None unless the file may have changed
    change: FileChange | None
    read_error: str | None


def _remap_directory(directory: str, remapping: PathRemapping) -> str | None:
    """Return the relative path to prepend to the names in `directory`; None if it has not moved.

    `directory` is empty, or ends with a separator.
    """
    path = f"{directory}name"  # the result is the same for every name
    if (new_path := remap_path(path, [remapping])) == path:
        return None
    new_directory = os.path.relpath(os.path.dirname(new_path))
    return "" if new_directory == os.curdir else new_directory + os.sep


class SourceReader:
    def __init__(
        self,
        record_table: RecordTable,
        locator: SourceLocator,
        validator: PositionValidator,
        newer_files: set[int],
        searches_keywords: bool,
    ) -> None:
        """`newer_files` were modified after a binary was built, so their digests are computed.

        `searches_keywords` is passed to `scan_sources`.
        """
        self._record_table, self._locator, self._validator = record_table, locator, validator
        self._newer_files, self._searches_keywords = newer_files, searches_keywords
        self._remappings: dict[PathRemapping, None] = {}  # an ordered set
        self._remap_directory = cache(_remap_directory)

    def start_reading(
        self, sources: list[LocatedSource], workers: WorkerPool
    ) -> Iterator[SourceReadResult]:
        """Submit `sources` to `workers` now. Return an iterator that waits for the results."""
        # The files without inner bounds come first, since their positions are ready.
        is_fully_compared = self._validator.is_fully_compared.item
        sources = sorted(sources, key=lambda source: is_fully_compared(source.file))
        weights = np.array([source.status.size for source in sources], np.int64) + FILE_OPEN_WEIGHT
        blocks = list(split_into_blocks(weights, TEXT_BATCH_BYTES))
        block_scans = workers.map_batches(
            make_star_batch_function(scan_sources),
            (self._make_scan_arguments(sources[block]) for block in blocks),
            [weights[block].sum() for block in blocks],
            weights_are_bytes=True,
        )

        def iterate_results() -> Iterator[SourceReadResult]:
            for block, scans in zip(blocks, block_scans, strict=True):
                if isinstance(scans, TaskFailure):
                    raise CovlintError(f"{sources[block][0].resolved_path}: {scans.message}")
                yield from map(self._make_result, sources[block], scans, strict=True)

        return iterate_results()

    def read_moved_sources(
        self, expected_paths: dict[int, str], workers: WorkerPool
    ) -> Iterator[SourceReadResult]:
        """Yield the files of `expected_paths` that can be located at a different path."""
        if not any(map(self._locator.has_same_name_file, expected_paths.values())):
            return
        pending_results, unresolved_paths = [], {}
        files = sorted(expected_paths, key=self._validator.is_fully_compared.item)
        for batch in batched(files, MOVED_BATCH_SIZE, strict=False):
            located = []
            for file in batch:
                path = expected_paths[file]
                if source := self._apply_known_remappings(file, path):
                    located.append(source)
                elif result := self._try_suffix(file, path):
                    yield result
                else:
                    unresolved_paths[file] = path
            pending_results.append(self.start_reading(located, workers))
        # Later files may have added remappings.
        late_sources = filter(None, starmap(self._apply_known_remappings, unresolved_paths.items()))
        yield from chain(*pending_results, self.start_reading(list(late_sources), workers))

    def _make_scan_arguments(
        self, sources: list[LocatedSource]
    ) -> tuple[list[TextFile], PositionQueries, bool]:
        text_files = [
            TextFile(path, status.size, status.is_link, needs_digest=file in self._newer_files)
            for file, _, path, status, _ in sources
        ]
        files = np.array([source.file for source in sources])
        return text_files, self._validator.get_positions(files), self._searches_keywords

    def _make_result(self, located: LocatedSource, scan: SourceScanResult) -> SourceReadResult:
        source = SourceFile(
            located.expected_path,
            located.resolved_path,
            located.remapping is not None,
            real_path=scan.real_path,
            line_count=scan.line_count,
            modification_time=located.status.modification_time,
            remapping=located.remapping,
            mentions_runtime=scan.mentions_runtime,
            mentions_consteval=scan.mentions_consteval,
            may_have_marker=scan.may_have_marker,
            may_hide_function=scan.may_hide_function,
        )
        return SourceReadResult(
            file=located.file,
            source=source,
            digest=scan.digest,
            change=scan.mismatches
            and self._validator.make_file_change(located.file, scan.mismatches),
            read_error=scan.read_error,
        )

    def _apply_known_remappings(self, file: int, expected_path: str) -> LocatedSource | None:
        """Locate `file` through the first applicable remapping of another file; None if none is."""
        name = get_base_name(path := self._record_table.paths[file])
        directory = path.removesuffix(name)
        for remapping in islice(self._remappings, MAX_REMAPPINGS_TRIED):
            if (new_directory := self._remap_directory(directory, remapping)) is None:
                continue
            new_path = new_directory + name
            if status := self._locator.statuses.get_status(new_path):
                return LocatedSource(file, expected_path, new_path, status, remapping)
        return None

    def _try_suffix(self, file: int, expected_path: str) -> SourceReadResult | None:
        """Read the file whose path best matches the suffix of `file`, or return None.

        An unrelated file may have the same name, so its text must match the mappings.
        """
        path = self._record_table.paths[file]
        new_path = self._locator.find_by_suffix(path)
        if not (new_path and (status := self._locator.statuses.get_status(new_path))):
            return None
        old_prefix, new_prefix = get_differing_prefixes(path, new_path)
        remapping = PathRemapping(old_prefix, os.path.abspath(new_prefix))
        located = LocatedSource(file, expected_path, new_path, status, remapping)
        [scan] = scan_sources(*self._make_scan_arguments([located]))
        result = self._make_result(located, scan)
        function_rows = self._validator.get_rows_starting_in(file)
        if result.change is None:
            if len(function_rows):
                self._remappings[remapping] = None
            return result
        # The file may also have been edited. Then all of `new_path` must be a suffix of `path`.
        suffix_length, depth = len(get_common_suffix(path, new_path)), new_path.count(os.sep)
        if suffix_length > depth and (
            depth or not np.isin(function_rows, result.change.rows).all()
        ):
            return result
        return None
