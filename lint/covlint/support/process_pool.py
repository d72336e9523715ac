"""A pool of worker processes, each with its own pipes.

The workers of `ProcessPoolExecutor` share one result pipe. If one is killed while it writes, the
parent waits forever for the rest of the message. Here the parent reads EOF.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from queue import SimpleQueue
from typing import Any

from covlint.support.errors import CovlintError, describe_error
from covlint.support.memory import raise_mmap_threshold, release_freed_memory
from covlint.support.pipe_streams import enlarge_pipe, receive_object, send_object
from covlint.support.signals import defer_signals

# The parent's work is serial, so it should get a whole core while all workers are busy.
WORKER_NICENESS = 3
# In CPU time. After a shorter call, the next one is likely to reuse the freed memory.
LONG_CALL_SECONDS = 0.1
WORKER_DIED = (
    "the worker process died while reading the file: "
    "the file was truncated, memory ran out, or a native library crashed"
)


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _make_response(call: Callable[[], object]) -> tuple[object, str | None]:
    try:
        return call(), None
    except Exception as error:
        return None, describe_error(error)


def _serve_requests(requests: Any, responses: Any) -> None:
    """Answer each call from the pipe `requests` with its result and an error message or None."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    raise_mmap_threshold()
    if sys.platform != "win32":
        os.nice(WORKER_NICENESS)
    with suppress(RuntimeError):  # the thread limit is reached
        threading.Thread(target=_exit_with_parent, daemon=True).start()
    with suppress(Exception):  # the parent sees that the worker has exited
        while True:
            start_time = time.process_time()
            send_object(responses, _make_response(requests.recv()))
            if time.process_time() - start_time > LONG_CALL_SECONDS:
                release_freed_memory()


class _Worker:
    def __init__(self, context: Any) -> None:
        request_reader, self._requests = context.Pipe(duplex=False)
        self._responses, response_writer = context.Pipe(duplex=False)
        enlarge_pipe(self._requests)
        enlarge_pipe(self._responses)
        # Only the worker may keep these two ends open, or its death would not close the pipes.
        with request_reader, response_writer:
            self.process = context.Process(
                target=_serve_requests, args=(request_reader, response_writer), daemon=True
            )
            self.process.start()

    def run_call(self, call: Callable[[], object]) -> object:
        self.send_call(call)
        return self.receive_result()

    def send_call(self, call: Callable[[], object]) -> None:
        with suppress(OSError):  # `receive_result` reports that the worker has died
            self._requests.send(call)

    def receive_result(self) -> Any:
        try:
            result, message = receive_object(self._responses)
        except EOFError, OSError:
            raise CovlintError(WORKER_DIED) from None
        if message is not None:
            raise CovlintError(message)
        return result

    def close_pipes(self) -> None:
        self.process.join()
        self._requests.close()
        self._responses.close()


@contextmanager
def start_background_call[Result](
    call: Callable[[], Result], start_method: str
) -> Iterator[Callable[[], Result]]:
    """Start `call` in a new process, and yield a function that waits for its result.

    No thread is started, so the caller may still fork. If no process can be started, the yielded
    function is `call`.
    """
    with ExitStack() as cleanup:
        worker = None
        with defer_signals(signal.SIGINT), suppress(OSError):
            worker = _Worker(multiprocessing.get_context(start_method))
            cleanup.callback(worker.close_pipes)
            cleanup.callback(worker.process.kill)
            worker.send_call(call)
        yield worker.receive_result if worker else call


class ProcessPool:
    """Runs calls in up to `worker_count` processes; in the caller's if none can be started."""

    def __init__(self, worker_count: int, start_method: str) -> None:
        self.is_broken = False  # a call has failed, so a worker may be dead
        self._worker_count, self._start_method = worker_count, start_method
        self._workers: list[_Worker] = []
        self._threads: list[threading.Thread] = []
        self._tasks: SimpleQueue[tuple[Callable[[], object], Future[Any]] | None] = SimpleQueue()

    def start_workers(self) -> None:
        """Start the processes before their threads: forking is unsafe beside other threads."""
        context = multiprocessing.get_context(self._start_method)
        # Python discards a KeyboardInterrupt that is raised in an at-fork callback.
        with defer_signals(signal.SIGINT):
            with suppress(OSError):  # the limit on processes or descriptors is reached
                for _ in range(self._worker_count):
                    self._workers.append(_Worker(context))
            with suppress(RuntimeError):  # the thread limit is reached
                for worker in self._workers:
                    thread = threading.Thread(
                        target=self._dispatch_tasks, args=(worker,), daemon=True
                    )
                    thread.start()
                    self._threads.append(thread)

    def submit_call[Result](self, call: Callable[[], Result]) -> Future[Result]:
        future: Future[Result] = Future()
        if self._threads:
            self._tasks.put((call, future))
        else:
            future.set_result(call())
        return future

    def _dispatch_tasks(self, worker: _Worker) -> None:
        while task := self._tasks.get():
            call, future = task
            try:
                future.set_result(worker.run_call(call))
            except Exception as error:
                self.is_broken = True
                worker.process.kill()  # its pipe may hold the rest of a message
                future.set_exception(error)
            del task, call, future  # an idle thread must not keep a result in memory

    def kill_workers(self) -> None:
        """Make all unfinished calls fail."""
        for worker in self._workers:
            worker.process.kill()

    def shut_down(self) -> None:
        """Wait for the submitted calls, then end the processes."""
        for _ in self._threads:
            self._tasks.put(None)
        for thread in self._threads:
            thread.join()
        self.kill_workers()
        for worker in self._workers:
            worker.close_pipes()
