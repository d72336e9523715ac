"""Read the user's text files, and identify files and the repository."""

import io
import json
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from covlint.support import limits
from covlint.support.errors import CovlintError, LimitError, describe_error

# Starts the name of a file that exists while an output is written, or after SIGKILL.
TEMPORARY_PREFIX = ".covlint-"
MAX_CACHED_DEPTH = 64  # limits the recursion of `RealPathCache`
_READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)


@contextmanager
def name_errors(path: str) -> Iterator[None]:
    """Raise an error of the block as a `CovlintError` that starts with `path`."""
    try:
        yield
    except (OSError, CovlintError) as error:
        raise CovlintError(f"{path}: {describe_error(error)}") from None


def stat_regular_file(path: str) -> os.stat_result | None:
    """Return the status of `path`, or None unless it is a regular file.

    Opening a FIFO or a device could block forever.
    """
    try:
        status = os.stat(path)
    except OSError, ValueError:
        return None
    return status if stat.S_ISREG(status.st_mode) else None


class RealPathCache:
    """Computes `os.path.realpath` of many files, with one system call for each directory."""

    def __init__(self) -> None:
        self._real_directories: dict[str, str] = {}

    def resolve_file(self, path: str, is_link: bool) -> str:
        if is_link:
            return os.path.realpath(path)
        directory, name = os.path.split(path)
        return os.path.join(self._resolve_directory(directory), name)

    def _resolve_directory(self, directory: str) -> str:
        if directory not in self._real_directories:
            # On Windows, `realpath` is one system call, which also normalizes the letter case.
            is_plain = (
                os.name == "posix"
                and os.path.basename(directory) not in ("", os.curdir, os.pardir)
                and directory.count(os.sep) < MAX_CACHED_DEPTH
            )
            self._real_directories[directory] = (
                self.resolve_file(directory, os.path.islink(directory))
                if is_plain
                else os.path.realpath(directory)
            )
        return self._real_directories[directory]


def _read_within_limit(file: IO[bytes]) -> bytes:
    """Return the content of `file`. Raise `LimitError` if it exceeds `MAX_TEXT_FILE_BYTES`."""
    max_size = limits.MAX_TEXT_FILE_BYTES
    size = os.fstat(file.fileno()).st_size  # 0 for a pipe
    if size <= max_size and len(content := file.read((size or max_size) + 1)) <= max_size:
        return content
    subject = f"file size {size:,} bytes" if size else "input size"
    raise LimitError(f"{subject} exceeds the limit of {max_size // limits.MIB} MiB")


def try_read_bytes(path: str) -> bytes | None:
    """Return the content of `path`, or None if it is unreadable, too large or a special file."""
    if stat_regular_file(path) is None:
        return None
    try:
        with open(path, "rb") as file:
            return _read_within_limit(file)
    except OSError, LimitError:
        return None


def read_text(path: str, is_script: bool = False) -> str:
    """Return the text of a list, configuration or baseline, which must be UTF-8, or of a script."""
    with open(path, "rb") as file:
        content = _read_within_limit(file)
    if is_script:  # PowerShell 5 saves scripts as UTF-16
        encoding, errors = json.detect_encoding(content), "replace"
    elif b"\0" in content:
        raise CovlintError("the file is not UTF-8 text; if it is UTF-16, save it as UTF-8")
    else:
        encoding, errors = "utf-8-sig", "surrogateescape"
    with io.TextIOWrapper(io.BytesIO(content), encoding, errors) as text_file:
        return text_file.read()


def open_descriptor(path: str) -> int:
    """Open `path` for reading. For a small file, `open` takes as long as the reading."""
    return os.open(path, _READ_FLAGS)


def read_descriptor(descriptor: int, size: int) -> bytes:
    """Return the next `size` bytes of `descriptor`, or fewer at the end of the file."""
    content = os.read(descriptor, size)
    while len(content) < size and (remainder := os.read(descriptor, size - len(content))):
        content += remainder
    return content


def read_head(path: str, size: int) -> bytes:
    """Return the first `size` bytes of the regular file `path`."""
    descriptor = open_descriptor(path)
    try:
        return read_descriptor(descriptor, size)
    finally:
        os.close(descriptor)


def read_tail(path: str, size: int) -> bytes:
    """Return the last `size` bytes of the file."""
    with open(path, "rb") as file:
        file.seek(max(os.path.getsize(path) - size, 0))
        return file.read()


def walk_to_repository_root() -> Iterator[str]:
    """Yield the working directory and its ancestors, up to the repository or file system root."""
    directory = os.getcwd()
    while True:
        yield directory
        if os.path.exists(os.path.join(directory, ".git")) or directory == os.path.dirname(
            directory
        ):
            return
        directory = os.path.dirname(directory)


def find_repository_root() -> str:
    """Return the root of the Git repository, or the working directory if it is in none."""
    *_, root_directory = walk_to_repository_root()
    return root_directory if os.path.exists(os.path.join(root_directory, ".git")) else os.getcwd()


def get_file_identity(path: str) -> tuple[int, int] | str:
    """Return a value that is equal for all paths of the same file, which need not exist yet."""
    if os.path.exists(path) and (status := os.stat(path)).st_ino:
        return status.st_dev, status.st_ino
    return os.path.normcase(os.path.realpath(path))
