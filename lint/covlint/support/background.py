"""Run a computation on other cores, on data that is too large to send to a worker."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from covlint.support.memory import release_freed_memory
from covlint.support.workers import CAN_FORK, TaskFailure, WorkerPool, make_batch_function

MIN_BACKGROUND_RECORDS = 100_000  # for fewer, another core saves less time than it costs
FORKED_BATCHES_PER_JOB = 16  # the weights are rough, and small batches even out the load

# By id. A forked process inherits these calls, so they need not be pickled.
_calls: dict[int, Callable[..., Any]] = {}


def _run_inherited_call(call_id: int, *arguments: object) -> Any:
    return _calls[call_id](*arguments)


@contextmanager
def _share_call(call: Callable[..., Any]) -> Iterator[Callable[..., Any]]:
    """Yield a picklable function that runs `call` in a process forked during the `with` block."""
    _calls[id(call)] = call
    try:
        yield partial(_run_inherited_call, id(call))
    finally:
        del _calls[id(call)]


@contextmanager
def start_in_forks[Result](
    function: Callable[[int], Result], weights: Sequence[int], jobs: int
) -> Iterator[Iterator[Result]]:
    """Start `function(index)` for each index of `weights`, in up to `jobs` forked processes.

    Yield an iterator that waits for the results. It repeats a failed call in this process, which
    raises the original exception.
    """
    indexes = range(len(weights))
    if jobs < 2 or not CAN_FORK:
        yield map(function, indexes)
        return
    release_freed_memory()  # or each process would copy those pages when it reuses them
    with _share_call(function) as shared_call, WorkerPool(min(jobs, len(weights))) as workers:
        results = workers.map_batches(
            make_batch_function(shared_call), indexes, weights, FORKED_BATCHES_PER_JOB
        )
        yield (
            function(index) if isinstance(result, TaskFailure) else result
            for index, result in enumerate(results)
        )


def map_in_forks[Result](
    function: Callable[[int], Result], weights: Sequence[int], jobs: int
) -> Iterator[Result]:
    """Yield the results of `start_in_forks`."""
    with start_in_forks(function, weights, jobs) as results:
        yield from results


@contextmanager
def prefetch_in_thread(fill_cache: Callable[[], object]) -> Iterator[None]:
    """Call `fill_cache` in a thread during the `with` block, which may repeat its work.

    This helps only if it works on large arrays, since NumPy then releases the GIL. An exception is
    ignored: the next use of the cached value raises it again.
    """

    def fill_cache_quietly() -> None:
        with suppress(Exception):
            fill_cache()

    thread = threading.Thread(target=fill_cache_quietly, daemon=True)
    with suppress(RuntimeError):  # the thread limit is reached
        thread.start()
    yield
    if thread.is_alive():
        thread.join()
