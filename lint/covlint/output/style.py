"""The options that all output formats share."""

from typing import NamedTuple


class OutputStyle(NamedTuple):
    root: str  # of the repository
    fail_on: str = "error"
    colour: bool = False
    width: int | None = None  # of the terminal; None leaves lines unwrapped
    command: str = "covlint check"  # the command line, as the user typed it
    is_file: bool = False  # the reader of a file does not see stderr
    show_missing: bool = False  # a coverage report lists the uncovered lines
