"""A status line on the terminal that shows the progress of a long run."""

import os
import stat
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from covlint.support.progress import Phase, ProgressCallback, Step, ignore_progress

INITIAL_DELAY_SECONDS, UPDATE_INTERVAL_SECONDS = 0.5, 0.1
STDOUT = 1


class StatusLine:
    """A status line that a thread updates, because one step can be a single long call."""

    def __init__(self) -> None:
        self._step, self._drawn_text = Step(Phase.FINDING), ""
        self._first_update_time = time.monotonic() + INITIAL_DELAY_SECONDS
        self._stop_requested = threading.Event()
        self._thread: threading.Thread | None = None
        self.start_thread()
        _active_lines.add(self)

    def begin_step(self, step: Step) -> None:
        self._step = step

    def stop_updates(self) -> None:
        _active_lines.discard(self)
        self.stop_thread()
        self._draw_text("")

    def start_thread(self) -> None:
        self._stop_requested.clear()
        thread = threading.Thread(target=self._run_update_loop, daemon=True)
        with suppress(RuntimeError):  # the thread limit is reached
            thread.start()
            self._thread = thread

    def stop_thread(self) -> None:
        self._stop_requested.set()
        if self._thread:
            self._thread.join()

    def _run_update_loop(self) -> None:
        delay = self._first_update_time - time.monotonic()
        while not self._stop_requested.wait(delay):
            self._draw_text(f"covlint: {self._step}")
            delay = UPDATE_INTERVAL_SECONDS

    def _draw_text(self, text: str) -> None:
        if text != self._drawn_text:
            with suppress(OSError):
                os.write(sys.stderr.fileno(), f"\r{text.ljust(len(self._drawn_text))}\r".encode())
            self._drawn_text = text


_active_lines: set[StatusLine] = set()


def _stop_threads() -> None:
    for line in _active_lines:
        line.stop_thread()


def _start_threads() -> None:
    for line in _active_lines:
        line.start_thread()


if sys.platform != "win32":  # a forked child would inherit the locks that a thread holds
    os.register_at_fork(before=_stop_threads, after_in_parent=_start_threads)


@contextmanager
def show_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that updates the status line. Nothing else may print inside the block."""
    if not sys.stderr.isatty():
        yield ignore_progress
        return
    line = StatusLine()
    try:
        yield line.begin_step
    finally:
        line.stop_updates()


def _is_regular_file(descriptor_or_path: int | str) -> bool:
    try:
        return stat.S_ISREG(os.stat(descriptor_or_path).st_mode)
    except OSError, ValueError:
        return True  # it does not exist yet


@contextmanager
def show_write_progress(*descriptors_or_paths: int | str) -> Iterator[None]:
    """Show progress only if all outputs are regular files: a pipe or device may be the terminal."""
    if not all(map(_is_regular_file, descriptors_or_paths)):
        yield
        return
    with show_progress() as progress:
        progress(Step(Phase.WRITING))
        yield
