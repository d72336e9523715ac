"""Run decoding in worker processes: for speed, and so that a crash fails only one file."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, Self
lazy from concurrent.futures import Future

from covlint.support.errors import describe_error
from covlint.support.progress import FileCount, Phase, ProgressCallback, Step, ignore_progress
lazy from covlint.support.modules import import_modules
lazy from covlint.support.process_pool import ProcessPool

# Forking is fast, but safe only on Linux. Elsewhere a worker starts as a new interpreter.
CAN_FORK = sys.platform == "linux"
MAX_DEFAULT_JOBS = 8
BATCHES_PER_JOB = 4
MAX_MESSAGE_BYTES = 1 << 20
MIN_PARALLEL_BYTES = 1 << 17  # below this total, sending takes longer than the work


class TaskFailure(NamedTuple):
    """The result for an item that raised an exception or terminated its worker."""

    message: str


# Returns one result for each item, in order.
type BatchFunction[Item, Result] = Callable[[list[Item]], list[Result | TaskFailure]]


def get_default_job_count() -> int:
    return min(os.process_cpu_count() or 1, MAX_DEFAULT_JOBS)


def try_call[Result](function: Callable[..., Result], *arguments: Any) -> Result | TaskFailure:
    """Return `function(*arguments)`, or a `TaskFailure` if it raises an exception."""
    try:
        return function(*arguments)
    except Exception as error:
        return TaskFailure(describe_error(error))


def _call_with_arguments[Result](
    function: Callable[..., Result], arguments: tuple[Any, ...]
) -> Result:
    return function(*arguments)


def _try_items[Item, Result](
    function: Callable[[Item], Result], items: list[Item]
) -> list[Result | TaskFailure]:
    return [try_call(function, item) for item in items]


def make_batch_function[Item, Result](
    function: Callable[[Item], Result],
) -> BatchFunction[Item, Result]:
    """Return a batch function that calls `function(item)`. An exception fails only its item."""
    return partial(_try_items, function)


def make_star_batch_function[Result](
    function: Callable[..., Result],
) -> BatchFunction[tuple[Any, ...], Result]:
    """Return a batch function that calls `function(*item)`. An exception fails only its item."""
    return make_batch_function(partial(_call_with_arguments, function))


def split_into_batches[Item](
    items: Iterable[Item], weights: Iterable[int], batch_weight: float
) -> Iterator[list[Item]]:
    """Yield each batch as soon as the `weights` of its items reach `batch_weight`."""
    batch, total_weight = [], 0
    for item, weight in zip(items, weights, strict=True):
        batch.append(item)
        if (total_weight := total_weight + weight) >= batch_weight:
            yield batch
            batch, total_weight = [], 0
    if batch:
        yield batch


class WorkerPool:
    """Runs batches in up to `jobs` processes, or in the calling process if `jobs` is 0."""

    def __init__(self, jobs: int, progress: ProgressCallback = ignore_progress) -> None:
        self.jobs, self._progress = jobs, progress
        self._pool: ProcessPool | None = None
        self._unfinished: set[Future[Any]] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.kill_workers()  # nobody will read the unfinished results
        self._shutdown_pool()

    def report_phase(self, phase: Phase) -> None:
        self._progress(Step(phase))

    def import_while_busy(self, package_names: Iterable[str]) -> None:
        """Import modules of the packages, which are needed later, until no batch is unfinished."""
        modules = chain.from_iterable(map(import_modules, package_names))
        while self._unfinished and next(modules, None) is not None:
            pass

    def map_batches[Item, Result](
        self,
        function: BatchFunction[Item, Result],
        items: Iterable[Item],
        weights: Sequence[int],
        batches_per_job: int = BATCHES_PER_JOB,
        *,
        weights_are_bytes: bool = False,
        phase: Phase | None = None,
    ) -> Iterator[Result | TaskFailure]:
        """Start `function` on batches of `items`. Return an iterator that waits for the results.

        `function` returns one result for each item. `weights` has the relative cost of each item.
        With a `phase`, progress shows the number of finished items while the iterator waits.

        Set `weights_are_bytes` if each weight is the size of its item in a message. Batches are
        then small, so that their memory is reused, and a small total runs in this process.
        """
        if weights_are_bytes and (not self.jobs or sum(weights) < MIN_PARALLEL_BYTES):
            return (result for item in items for result in function([item]))
        if not self.jobs or not len(weights):
            return _run_lazily(function, items)
        batch_weight = sum(weights) / (self.jobs * batches_per_job)
        if weights_are_bytes:
            batch_weight = min(batch_weight, MAX_MESSAGE_BYTES)
        started = deque(
            (batch, self._submit_batch(function, batch))
            for batch in split_into_batches(items, weights, batch_weight)
        )
        return self._collect_results(function, started, phase)

    def _submit_batch[Item, Result](
        self, function: BatchFunction[Item, Result], batch: list[Item]
    ) -> Future[list[Result | TaskFailure]]:
        if self._pool and self._pool.is_broken:
            self._shutdown_pool()
        if self._pool is None:
            self._pool = ProcessPool(self.jobs, "fork" if CAN_FORK else "spawn")
            self._pool.start_workers()
        self._unfinished.add(future := self._pool.submit_call(partial(function, batch)))
        future.add_done_callback(self._unfinished.discard)
        return future

    def _shutdown_pool(self) -> None:
        """Wait for the submitted batches and end the processes. The next batch starts new ones."""
        if self._pool:
            self._pool.shut_down()
        self._pool = None

    def _collect_results[Item, Result](
        self,
        function: BatchFunction[Item, Result],
        started: deque[tuple[list[Item], Future[list[Result | TaskFailure]]]],
        phase: Phase | None,
    ) -> Iterator[Result | TaskFailure]:
        if phase:
            self._progress(Step(phase, _count_finished_items(started)))
        while started:
            batch, future = started.popleft()
            if future.exception() is None:
                yield from future.result()
            else:  # retry item by item, so that only the item that kills a worker fails
                yield from (self._retry_item(function, item) for item in batch)

    def _retry_item[Item, Result](
        self, function: BatchFunction[Item, Result], item: Item
    ) -> Result | TaskFailure:
        future = self._submit_batch(function, [item])
        error = future.exception()
        return future.result()[0] if error is None else TaskFailure(describe_error(error))


def _run_lazily[Item, Result](
    function: BatchFunction[Item, Result], items: Iterable[Item]
) -> Iterator[Result | TaskFailure]:
    yield from function(list(items))


def _count_finished_items(started: Iterable[tuple[list[Any], Future[Any]]]) -> FileCount:
    """Return a live count of the items in finished batches. It keeps no result in memory."""
    finished_sizes: list[int] = []
    item_count = 0
    for batch, future in started:
        item_count += len(batch)
        future.add_done_callback(partial(lambda size, _: finished_sizes.append(size), len(batch)))
    return FileCount(partial(sum, finished_sizes), item_count)
