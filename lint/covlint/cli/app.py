"""Runs a command, and converts every exception into an exit status."""

import io
import os
import sys

from covlint.cli.console import print_error
from covlint.cli.parser import parse_and_run
from covlint.commands.exit_status import ExitStatus
from covlint.support.errors import describe_error


def run_cli() -> None:
    _configure_streams()
    try:
        parse_and_run(_escape_file_names(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(ExitStatus.INTERRUPTED)
    except Exception as error:
        print_error(describe_error(error))
        sys.exit(ExitStatus.FAILURE)


def _configure_streams() -> None:
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by a caller that needs only the status and files
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace", write_through=False)


def _escape_file_names(arguments: list[str]) -> list[str]:
    """Prefix `./` to each file name of a hook that starts with `-`.

    pre-commit appends existing files to the hook's options, with no `--` between them.
    """
    if arguments[:2] != ["check", "--committed"] or "--" in arguments:
        return arguments
    start = len(arguments)
    while start > 2 and os.path.lexists(arguments[start - 1]):
        start -= 1
    return arguments[:start] + [
        os.path.join(os.curdir, name) if name.startswith("-") else name
        for name in arguments[start:]
    ]
