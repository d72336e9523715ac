"""The worker pool survives dead workers, resource limits and signals."""

import errno
import os
import signal
import sys
from functools import partial
from multiprocessing.connection import Connection

import pytest

from covlint.support.process_pool import WORKER_DIED
from covlint.support.progress import Phase
from covlint.support.workers import TaskFailure, WorkerPool, make_batch_function
from tests.support import tools

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs forked workers")


def map_items(function, items):
    with WorkerPool(2) as workers:
        return list(workers.map_batches(make_batch_function(function), items, [1] * len(items)))


def die_while_sending_item_3(item):
    def send_half(connection, data):
        os.write(connection.fileno(), data[: len(data) // 2])
        signal.raise_signal(signal.SIGKILL)

    if item == 3:
        Connection._send = send_half
    return item


def test_worker_killed_while_sending_fails_only_its_item():
    expected = [TaskFailure(WORKER_DIED) if item == 3 else item for item in range(20)]

    assert map_items(die_while_sending_item_3, range(20)) == expected


def test_work_runs_in_the_parent_if_no_worker_can_start(monkeypatch):
    def fail_to_fork():
        raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN))

    monkeypatch.setattr(os, "fork", fail_to_fork)

    assert map_items(abs, [-1, -2]) == [1, 2]


def test_progress_counts_the_items_of_finished_batches():
    steps = []
    with WorkerPool(2, steps.append) as workers:
        list(
            workers.map_batches(make_batch_function(abs), range(20), [1] * 20, phase=Phase.PROFILES)
        )

    assert list(map(str, steps)) == ["reading profiles 20 of 20"]


def test_sigint_during_fork_interrupts_the_parent():
    script = """\
import os, signal
from covlint.support.workers import WorkerPool
signal.signal(signal.SIGINT, signal.default_int_handler)
os.register_at_fork(after_in_parent=lambda: signal.raise_signal(signal.SIGINT))
try:
    with WorkerPool(2) as workers:
        workers.map_batches(list, [1], [1])
except KeyboardInterrupt:
    print("interrupted")
"""
    process = tools.run_command(sys.executable, "-c", script)

    assert (process.stdout, process.stderr) == ("interrupted\n", "")


def test_progress_thread_is_stopped_during_fork():
    script = """\
import os, threading
os.register_at_fork(before=lambda: print(threading.active_count(), flush=True))  # runs last
from covlint.cli.status import StatusLine
from covlint.support.workers import WorkerPool
line = StatusLine()
with WorkerPool(2, line.begin_step) as workers:
    list(workers.map_batches(list, [1], [1]))
print(threading.active_count())
line.stop_updates()
"""
    process = tools.run_command(sys.executable, "-c", script)

    assert process.stdout.split() == ["1", "1", "2"]
    assert "Warning" not in process.stderr


def test_modules_are_imported_only_while_a_batch_is_unfinished(monkeypatch):
    tools.write_file("later_stage/__init__.py", "")
    tools.write_file("later_stage/module.py", "")
    monkeypatch.syspath_prepend(os.getcwd())
    read_descriptor, write_descriptor = os.pipe()

    with WorkerPool(2) as workers:
        workers.import_while_busy(["later_stage"])
        assert "later_stage" not in sys.modules
        wait_for_byte = make_batch_function(partial(os.read, read_descriptor))
        results = workers.map_batches(wait_for_byte, [1], [1])
        workers.import_while_busy(["later_stage"])
        assert "later_stage.module" in sys.modules
        os.write(write_descriptor, b"x")
        assert list(results) == [b"x"]
