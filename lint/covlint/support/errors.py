"""Errors that prevent a command from completing (exit status 2), and records of skipped work."""

from typing import NamedTuple


class CovlintError(Exception):
    """A problem that is reported in one line, never as a traceback."""


class LimitError(CovlintError):
    """An input exceeds a limit in `covlint.support.limits`."""


class Failure(NamedTuple):
    """A path that could not be checked."""

    path: str
    message: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message}"


class SkippedCheck(NamedTuple):
    """A file that was not read, or a search that stopped at its limit."""

    path: str
    message: str  # continues a sentence that `path` begins
    fix: str | None = None
    affects_counts: bool = False  # lines may be missing from the result, or have wrong counts
    is_note: bool = False  # a limit that a valid build can reach, and that changes no count


def describe_error(error: BaseException) -> str:
    """Return the description of `error`, for a message that already names the file."""
    if isinstance(error, OSError):
        return error.strerror or str(error)
    if isinstance(error, MemoryError):
        return "out of memory"
    if isinstance(error, CovlintError):
        return str(error)
    return f"internal error, please report it: {type(error).__name__}: {error}"
