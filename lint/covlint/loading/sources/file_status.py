"""The status of source files, with as few system calls as possible."""

import errno
import os
import stat
from functools import cache
from typing import NamedTuple

from covlint.support.errors import describe_error


class FileStatus(NamedTuple):
    """The status of a regular file."""

    size: int
    modification_time: float
    is_link: bool  # its path is that of a symbolic link to it


class _Absence(NamedTuple):
    """The result for a path that is not known to be a regular file."""

    access_error: str | None = None  # why it is unknown whether the path exists


_NO_FILE = _Absence()


def get_directory_prefix(path: str) -> str:
    """Return `path` without its base name. `os.path.dirname` is several times as slow."""
    return path[: max(path.rfind("/"), path.rfind(os.sep)) + 1]


def _describe_absence(error: OSError | ValueError) -> _Absence:
    is_unknown = isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EIO)
    return _Absence(describe_error(error)) if is_unknown else _NO_FILE


def _check_directory(directory: str) -> _Absence | None:
    """Return None if `directory` may have files, or else the result for each path in it."""
    try:
        return None if stat.S_ISDIR(os.stat(directory or os.curdir).st_mode) else _NO_FILE
    except (OSError, ValueError) as error:
        return _describe_absence(error)


class FileStatusCache:
    """Reads the status of each path once. The files of a missing directory need no system call."""

    def __init__(self) -> None:
        self._results: dict[str, FileStatus | _Absence] = {}
        self._check_directory = cache(_check_directory)

    def get_status(self, path: str) -> FileStatus | None:
        """Return None unless `path` is a regular file, or a link to one."""
        result = self._results.get(path) or self._results.setdefault(path, self._read_status(path))
        return result if isinstance(result, FileStatus) else None

    def get_access_error(self, path: str) -> str | None:
        """Return why it is unknown whether `path` exists; None if that is known."""
        result = self._results.get(path) or self._read_status(path)
        return result.access_error if isinstance(result, _Absence) else None

    def is_regular_file(self, path: str) -> bool:
        """Return whether `path` has a status. Use it for guesses: the result is not cached."""
        return isinstance(self._read_status(path), FileStatus)

    def _read_status(self, path: str) -> FileStatus | _Absence:
        if absence := self._check_directory(get_directory_prefix(path)):
            return absence
        try:
            status = os.lstat(path)
            if is_link := stat.S_ISLNK(status.st_mode):
                status = os.stat(path)
        except (OSError, ValueError) as error:
            return _describe_absence(error)
        is_regular = stat.S_ISREG(status.st_mode)
        return FileStatus(status.st_size, status.st_mtime, is_link) if is_regular else _NO_FILE
