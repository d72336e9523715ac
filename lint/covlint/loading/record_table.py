"""Merge the workers' record pools, and decode each distinct mapping and name chunk once."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from covlint.analysis.mappings import (
    AnalysisOptions,
    Mappings,
    MappingSummary,
    split_into_blocks,
    summarise_mappings,
)
from covlint.formats.mapping.pool import PooledRecords, Records, merge_pools
from covlint.formats.names import Framing, PackedChunk, UnpackedChunk, unpack_chunks
from covlint.model.records.file_table import FileTable
from covlint.model.records.record_table import RecordTable
from covlint.support import limits
from covlint.support.arrays import Ints, compute_offsets, sort_hashes
from covlint.support.workers import (
    TaskFailure,
    WorkerPool,
    make_batch_function,
    make_star_batch_function,
)

NAMES_BYTES_PER_TASK = limits.MIB // 4


class DecodedNames(NamedTuple):
    chunks: dict[PackedChunk, UnpackedChunk]
    failures: dict[PackedChunk, TaskFailure]


def _group_distinct_chunks(framings: list[Framing]) -> Iterator[list[PackedChunk]]:
    """Yield the chunks that first occur in each of `framings`, in tasks of limited size."""
    seen: set[PackedChunk] = set()
    for framing in framings:
        task: list[PackedChunk] = []
        size = 0
        for _, chunk in framing.chunks:
            if chunk not in seen:
                seen.add(chunk)
                task.append(chunk)
                size += len(chunk.payload)
                if size >= NAMES_BYTES_PER_TASK:
                    yield task
                    task, size = [], 0
        if task:
            yield task


def start_unpacking_names(
    framings: list[Framing], workers: WorkerPool
) -> Callable[[], DecodedNames]:
    """Submit the distinct name chunks of `framings`. Return a function that waits for them."""
    tasks = list(_group_distinct_chunks(framings))
    weights = [sum(len(chunk.payload) for chunk in task) for task in tasks]
    results = workers.map_batches(
        make_batch_function(unpack_chunks), tasks, weights, weights_are_bytes=True
    )

    def wait_for_names() -> DecodedNames:
        names = DecodedNames(chunks={}, failures={})
        for task, result in zip(tasks, results, strict=True):
            if isinstance(result, TaskFailure):
                names.failures.update(dict.fromkeys(task, result))
            else:
                names.chunks.update(zip(task, result.iterate_chunks(), strict=True))
        return names

    return wait_for_names


class RecordTableResult(NamedTuple):
    record_table: RecordTable
    rows: list[Ints]  # for each pool: record index -> row of `record_table`
    failures: dict[int, TaskFailure]  # by mapping index


class _MappingSummariser:
    def __init__(
        self, pooled: PooledRecords, options: AnalysisOptions, workers: WorkerPool
    ) -> None:
        self._pooled, self._options, self._workers = pooled, options, workers
        self._offsets = compute_offsets(pooled.mapping_sizes)
        self.failures: dict[int, TaskFailure] = {}

    def submit_blocks(self, blocks: list[slice]) -> Iterator[MappingSummary]:
        """Submit `blocks`, slices of mapping indexes. Return an iterator that waits for them."""
        encoded, sizes, offsets = self._pooled.mappings, self._pooled.mapping_sizes, self._offsets
        views = [
            memoryview(encoded)[offsets[block.start] : offsets[block.stop]] for block in blocks
        ]
        items = [
            (_LazyBytes(view), sizes[block], self._options)
            for view, block in zip(views, blocks, strict=True)
        ]
        results = self._workers.map_batches(
            make_star_batch_function(summarise_mappings),
            items,
            list(map(len, views)),
            weights_are_bytes=True,
        )
        return chain.from_iterable(
            self._isolate_failure(block, result) if isinstance(result, TaskFailure) else [result]
            for block, result in zip(blocks, results, strict=True)
        )

    def _isolate_failure(self, block: slice, failure: TaskFailure) -> Iterable[MappingSummary]:
        """Bisect `block` to find the mapping that caused `failure`, whose summary stays empty."""
        if block.stop - block.start > 1:
            middle = (block.start + block.stop) // 2
            return self.submit_blocks([slice(block.start, middle), slice(middle, block.stop)])
        self.failures[block.start] = failure
        return [summarise_mappings(b"", np.zeros(1, np.int64), self._options)]


class _LazyBytes:
    """A slice of a large buffer, which is copied only when it is pickled for a worker."""

    def __init__(self, view: memoryview) -> None:
        self._view = view

    def __bytes__(self) -> bytes:
        return bytes(self._view)

    def __reduce__(self) -> tuple[type[bytes], tuple[bytes]]:
        return bytes, (bytes(self),)


class PendingRecordTable:
    """Merges `pools` and submits their mappings on construction."""

    def __init__(
        self,
        pools: list[PooledRecords],
        options: AnalysisOptions,
        compilation_dir: str | None,
        workers: WorkerPool,
    ) -> None:
        self._pooled, self._pool_rows = merge_pools(pools)
        self._compilation_dir = compilation_dir
        self._summariser = _MappingSummariser(self._pooled, options, workers)
        blocks = list(split_into_blocks(self._pooled.mapping_sizes))
        self._summaries = self._summariser.submit_blocks(blocks)

    @cached_property
    def files(self) -> FileTable:
        """The table's `files`, which do not wait for the workers."""
        return FileTable(self._pooled.units, self._compilation_dir)

    def wait_for_table(self) -> RecordTableResult:
        pooled, files = self._pooled, self.files
        name_hash, order = sort_hashes(pooled.records.name_hash)
        table_rows = np.empty(len(order), np.int32)
        table_rows[order] = np.arange(len(order), dtype=np.int32)
        records = Records(
            name_hash=name_hash,
            func_hash=pooled.records.func_hash.take(order),
            unit=pooled.records.unit.take(order),
            mapping=pooled.records.mapping.take(order),
        )
        rows: list[Ints] = [table_rows[indexes] for indexes in self._pool_rows]
        del order, table_rows  # their memory is reused for the mappings
        mappings = Mappings(pooled.mappings, pooled.mapping_sizes, self._summaries)
        return RecordTableResult(
            record_table=RecordTable(records, files, mappings),
            rows=rows,
            failures=self._summariser.failures,
        )
