"""The run directory: create it, prove that covlint owns it, lock it, and empty it."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from covlint.loading.discovery.run_records import encode_run_record, read_run_record
from covlint.model.run_record import RUN_RECORD_NAME, RunRecord
from covlint.support.errors import CovlintError
from covlint.support.files import name_errors, stat_regular_file
from covlint.support.outputs import replace_together

if sys.platform != "win32":
    import fcntl

PROFILES_NAME = "profiles"


def refuse_symlink(path: str) -> None:
    if os.path.islink(path) or os.path.isjunction(path):
        raise CovlintError(
            f"{path}: refusing to use a symlink in place of a file that `covlint run` creates; "
            "remove it"
        )


@contextmanager
def open_run_directory(directory: str) -> Iterator[RunRecord]:
    """Create `directory` if necessary, lock it, and yield its record.

    Raise `CovlintError` if it has content but no record, which is the proof of ownership.
    """
    record_path = os.path.join(directory, RUN_RECORD_NAME)
    for path in (directory, record_path, os.path.join(directory, PROFILES_NAME)):
        refuse_symlink(path)
    with name_errors(directory):
        os.makedirs(directory, exist_ok=True)
    with _lock_exclusively(directory):
        with name_errors(directory):
            is_new = not os.listdir(directory)
        if is_new:
            write_run_record(directory, RunRecord())
        elif stat_regular_file(record_path) is None:
            raise CovlintError(
                f"{directory}: refusing to use a directory that `covlint run` did not create "
                f"(it has no {RUN_RECORD_NAME}); rename or delete it"
            )
        with name_errors(record_path):
            record = read_run_record(directory)
        yield record


@contextmanager
def _lock_exclusively(directory: str) -> Iterator[None]:
    if sys.platform == "win32":  # cannot lock a directory
        yield
        return
    with name_errors(directory):
        descriptor = os.open(directory, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        with suppress(OSError):  # some network file systems have no locks
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise CovlintError(
                    f"{directory}: another `covlint run` is using it; wait until that has finished"
                ) from None
        yield
    finally:
        os.close(descriptor)


def write_run_record(directory: str, record: RunRecord) -> None:
    """Write `record`. This creates `directory` again if the test command deleted it."""
    content = encode_run_record(record)
    replace_together({os.path.join(directory, RUN_RECORD_NAME): lambda file: file.write(content)})
    with suppress(OSError), Path(directory, ".gitignore").open("x") as ignore_file:
        ignore_file.write("*\n")


def prepare_profile_directory(directory: str, *, append: bool) -> str:
    """Return the profile directory of the run directory `directory`, emptied unless `append`."""
    profile_directory = os.path.join(directory, PROFILES_NAME)
    with name_errors(profile_directory):
        if not append and os.path.lexists(profile_directory):
            shutil.rmtree(profile_directory)  # does not follow symlinks
        os.makedirs(profile_directory, exist_ok=True)
    return profile_directory


@contextmanager
def make_literal_path(directory: str) -> Iterator[str]:
    """Yield an absolute path of `directory` without `%`, which a pattern cannot escape."""
    absolute_path = os.path.realpath(directory)
    if "%" not in absolute_path:
        yield absolute_path
        return
    with tempfile.TemporaryDirectory(prefix="covlint-") as temporary_directory:
        link_path = os.path.join(temporary_directory, PROFILES_NAME)
        with name_errors(link_path):
            os.symlink(absolute_path, link_path, target_is_directory=True)
        yield link_path
