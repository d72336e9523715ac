"""Write output files: the overwrite guard and the atomic writer."""

import errno
import io
import os
import re
import shutil
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, NamedTuple

from covlint.support.errors import CovlintError
from covlint.support.files import TEMPORARY_PREFIX, get_file_identity, name_errors
from covlint.support.signals import STOP_SIGNALS, defer_signals, raise_on_stop_signals

if sys.platform == "win32":
    lazy import msvcrt
else:
    lazy import fcntl

type Writer = Callable[[IO[bytes]], object]


class Output(NamedTuple):
    path: str
    kind: str  # with its article, as in "a baseline"
    is_same_kind: Callable[[str], bool]  # tests the content of the existing file at a path


def refuse_to_overwrite(outputs: Iterable[Output], inputs: Iterable[str]) -> None:
    """Raise unless each of `outputs` is a stream, is new, or replaces a file of its own kind.

    It must also differ from the other outputs and from all `inputs`, under any of its names.
    """
    by_identity: dict[object, Output] = {}
    for output in outputs:
        if os.path.isdir(output.path):
            raise CovlintError(f"{output.path}: Is a directory")
        if is_stream(output.path):
            continue
        if get_file_identity(output.path) in by_identity:
            raise CovlintError(f"{output.path}: two outputs name this file; use different paths")
        by_identity[get_file_identity(output.path)] = output
    existing = {key: output for key, output in by_identity.items() if os.path.exists(output.path)}
    for path in inputs if existing else ():
        if replaced := existing.get(get_file_identity(path)):
            raise CovlintError(f"{replaced.path}: refusing to overwrite the input {path}")
    for path, kind, is_same_kind in existing.values():
        with name_errors(path):
            if not is_same_kind(path):
                raise CovlintError(
                    f"refusing to overwrite a file that is not {kind}; choose another output path"
                )


def is_stream(path: str) -> bool:
    """Return whether `path` is a device, a pipe or an inherited descriptor: never replaced."""
    return os.path.exists(path) and (
        not os.path.isfile(path) or _find_open_descriptor(path) is not None
    )


def would_replace(path: str) -> bool:
    """Return True if writing `path` would destroy earlier content."""
    return os.path.isfile(path) and not is_stream(path) and os.path.getsize(path) > 0


def _find_open_descriptor(path: str) -> int | None:
    """Return the descriptor that `path` refers to (/dev/fd/N, stdout or stderr), or None."""
    if match := re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", path):
        return int(match[1])
    for descriptor in (1, 2):
        with suppress(OSError):  # it is closed
            status = os.fstat(descriptor)
            if status.st_ino and os.path.samestat(status, os.stat(path)):
                return descriptor
    return None


def encode_text(write_text: Callable[[IO[str]], object]) -> Writer:
    """Return a writer that stores the output of `write_text` as UTF-8."""

    def write_bytes(file: IO[bytes]) -> None:
        with io.TextIOWrapper(file, "utf-8", "surrogateescape", newline="\n") as text_file:
            write_text(text_file)

    return write_bytes


def replace_together(writers: Mapping[str, Writer]) -> None:
    """Write each path with its writer, in order. After an error, all files are unchanged.

    A symlink's target is replaced, and keeps its mode. A stream is written directly.
    """
    with raise_on_stop_signals(), ExitStack() as cleanup:
        staged = []
        for path, write in writers.items():
            with name_errors(path):
                if is_stream(path):
                    _write_stream(path, write)
                else:
                    staged.append(_stage_file(path, write, cleanup))
        if len(staged) > 1:  # a single rename is atomic without a lock
            for directory in sorted({os.path.dirname(file.target) for file in staged}):
                with name_errors(directory):
                    cleanup.enter_context(_lock_directory(directory))
        with defer_signals(signal.SIGINT, *STOP_SIGNALS):
            _commit_files(staged)
            cleanup.close()


def _write_stream(path: str, write: Writer) -> None:
    # Opening a redirected stdout by its name would empty the log that it goes to.
    descriptor = _find_open_descriptor(path)
    with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
        write(stream)


class _StagedFile(NamedTuple):
    path: str  # as the user wrote it
    target: str  # `path` with symlinks resolved
    temporary: str  # has the new content
    backup: str  # has the old content during the commit


def _stage_file(path: str, write: Writer, cleanup: ExitStack) -> _StagedFile:
    target = os.path.realpath(path)
    directory = os.path.dirname(target)
    os.makedirs(directory, exist_ok=True)
    temporary = os.path.join(directory, TEMPORARY_PREFIX + os.urandom(8).hex())
    staged = _StagedFile(path, target, temporary, backup=f"{temporary}-old")
    cleanup.callback(_remove_file, staged.temporary)
    cleanup.callback(_remove_file, staged.backup)
    with open(temporary, "xb") as file:
        with suppress(FileNotFoundError):
            shutil.copymode(target, temporary)
        write(file)
    return staged


def _remove_file(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)


def _commit_files(staged: list[_StagedFile]) -> None:
    """Rename the files to their targets, so that SIGKILL never leaves old ones beside new ones.

    All old files but the first are moved away before the first is replaced.
    """
    with ExitStack() as rollback:
        for file in staged[1:]:
            with name_errors(file.path), suppress(FileNotFoundError):
                os.replace(file.target, file.backup)
                rollback.callback(os.replace, file.backup, file.target)
        for file in staged:
            with name_errors(file.path):
                has_backup = len(staged) > 1 and _link_backup(file)
                os.replace(file.temporary, file.target)
            if has_backup:
                rollback.callback(os.replace, file.backup, file.target)
            else:
                rollback.callback(os.unlink, file.target)
        rollback.pop_all()


def _link_backup(file: _StagedFile) -> bool:
    """Back up `file.target` without removing it. Return False if it does not exist."""
    if not os.path.exists(file.target):
        return False
    try:
        os.link(file.target, file.backup)
    except OSError:  # the file system has no hard links
        shutil.copy2(file.target, file.backup)
    return True


@contextmanager
def _lock_directory(directory: str) -> Iterator[None]:
    """Wait until no other process commits files in `directory`. The lock ends with its process."""
    path = os.path.join(directory, f"{TEMPORARY_PREFIX}lock")
    while True:
        with open(path, "ab") as lock_file:
            if not _try_lock(lock_file, path):
                continue
            try:
                yield
            finally:
                if sys.platform == "win32":  # an open file cannot be removed
                    lock_file.close()
                _remove_file(path)
            return


def _try_lock(lock_file: IO[bytes], path: str) -> bool:
    """Wait for the lock on `lock_file`. Return False if the caller must open `path` again."""
    if sys.platform == "win32":
        msvcrt.locking(lock_file.fileno(), msvcrt.LK_LOCK, 1)
        return True
    try:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        return os.path.samestat(os.fstat(lock_file.fileno()), os.stat(path))
    except FileNotFoundError:  # the previous owner of the lock removed the file
        return False
    except OSError as error:
        if error.errno in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
            return True  # the file system has no locks
        raise
