"""Terminal access: results go to stdout, error messages to stderr."""

import io
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from covlint.cli import status
from covlint.commands.exit_status import ExitStatus
from covlint.output.style import OutputStyle
from covlint.support.errors import CovlintError, describe_error
from covlint.support.escaping import escape_text
from covlint.support.files import find_repository_root


def print_error(message: str) -> None:
    with suppress(OSError):  # a closed stderr must change neither the outputs nor the exit status
        print(f"covlint: {escape_text(message)}", file=sys.stderr, flush=True)


def _is_colour_enabled() -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    # The old Windows console prints escape codes as they are; its successors set one of these.
    supports_escapes = os.name != "nt" or any(
        name in os.environ for name in ("WT_SESSION", "TERM", "TERM_PROGRAM")
    )
    return bool(os.environ.get("FORCE_COLOR")) or (
        sys.stdout.isatty() and supports_escapes and os.environ.get("TERM") != "dumb"
    )


def get_column_count() -> int:
    """Return the terminal's width, at least 40. Without a terminal, use `COLUMNS` or 80."""
    return max(shutil.get_terminal_size().columns, 40)


def get_terminal_width() -> int | None:
    """Return the width to wrap text at, or None if stdout is not a terminal."""
    return get_column_count() if sys.stdout.isatty() else None


def detect_output_style() -> OutputStyle:
    return OutputStyle(
        find_repository_root(), colour=_is_colour_enabled(), width=get_terminal_width()
    )


@contextmanager
def open_stdout(encoding: str | None = None) -> Iterator[IO[str]]:
    """Yield standard output. `encoding` overrides that of the locale."""
    if encoding and isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=encoding, errors=sys.stdout.errors)
    try:
        with status.show_write_progress(status.STDOUT):
            yield sys.stdout
            sys.stdout.flush()
    except OSError as error:
        # Otherwise the interpreter flushes again at exit, and reports that error too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            raise SystemExit(ExitStatus.PIPE_CLOSED) from None
        raise CovlintError(f"standard output: {describe_error(error)}") from None
