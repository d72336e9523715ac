"""Run the test command with this process's streams, and forward signals to it."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from covlint.support.errors import CovlintError
from covlint.support.files import name_errors
from covlint.support.signals import STOP_SIGNALS, install_handler

_STDERR = 2
_TERMINAL_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGQUIT") if hasattr(signal, name)
]


class ProcessResult(NamedTuple):
    status: int  # as a shell reports it: 128 + N if signal N killed the process
    received_signals: list[int]  # those that this process received in the meantime


def require_program(name: str) -> str:
    """Return the path of the program `name`. Raise `CovlintError` if it is not executable."""
    if path := shutil.which(name):
        return path
    is_file = os.path.dirname(name) and os.path.exists(name)
    raise CovlintError(
        f"{name}: {'it is not an executable file' if is_file else 'command not found'}"
    )


def _is_in_foreground() -> bool:
    """Return whether the terminal sends its signals to this process's group, and so to a child."""
    if sys.platform == "win32":
        return True
    with suppress(OSError), open(os.ctermid(), "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


def run_process(
    command: Sequence[str], environment: Mapping[str, str], *, redirect_stdout: bool
) -> ProcessResult:
    """Run `command` and wait for it. With `redirect_stdout`, its stdout goes to stderr."""
    received_signals: list[int] = []
    process: subprocess.Popen[bytes] | None = None

    def forward_signal(number: int, frame: object) -> None:
        received_signals.append(number)
        # Test runners abort without cleanup on a second SIGINT, so do not repeat the terminal's.
        if process and not (number in _TERMINAL_SIGNALS and _is_in_foreground()):
            process.send_signal(number)

    with install_handler([*_TERMINAL_SIGNALS, *STOP_SIGNALS], forward_signal):
        with name_errors(command[0]):
            process = subprocess.Popen(
                command,
                # Windows does not search PATHEXT. Elsewhere a program may depend on its `argv[0]`.
                executable=require_program(command[0]) if sys.platform == "win32" else None,
                env=environment,
                stdout=_STDERR if redirect_stdout else None,
                close_fds=False,  # make passes its jobserver as inherited descriptors
            )
        if received_signals:  # before the process existed
            process.send_signal(signal.SIGTERM)
        return_code = process.wait()
    return ProcessResult(
        status=128 - return_code if return_code < 0 else return_code,
        received_signals=received_signals,
    )
