"""Control where a signal may interrupt the process."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

# What a CI runner or a closing terminal sends. SIGINT raises KeyboardInterrupt by itself.
STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def install_handler(numbers: Iterable[int], handler: Callable[..., object]) -> Iterator[None]:
    """Handle the signals `numbers` in the block, except ignored ones. Only the main thread can."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in numbers:
                # None is a handler that Python did not install, and cannot restore.
                if signal.getsignal(number) not in (None, signal.SIG_IGN):
                    restore.callback(signal.signal, number, signal.signal(number, handler))
        yield


@contextmanager
def raise_on_stop_signals() -> Iterator[None]:
    """Turn `STOP_SIGNALS` into SystemExit, so that `finally` blocks run."""

    def raise_exit(number: int, frame: object) -> None:
        raise SystemExit(128 + number)

    unhandled = [number for number in STOP_SIGNALS if signal.getsignal(number) is signal.SIG_DFL]
    with install_handler(unhandled, raise_exit):
        yield


@contextmanager
def defer_signals(*numbers: int) -> Iterator[None]:
    """Deliver the signals `numbers` only after the block."""
    pending: list[int] = []
    try:
        with install_handler(numbers, lambda number, frame: pending.append(number)):
            yield
    finally:
        for number in pending:
            signal.raise_signal(number)
