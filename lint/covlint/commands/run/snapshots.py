"""Tell the profiles that predate a run from those that it wrote outside its directory."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from fnmatch import fnmatch
from pathlib import PurePath
from typing import NamedTuple

from covlint.commands.run.directory import PROFILES_NAME
from covlint.loading.discovery.run_records import compute_digest, make_record_path
from covlint.loading.discovery.search import VCS_DIRECTORIES
from covlint.loading.input_file import PROFILE_KINDS, FileKind, InputFile
from covlint.model.run_record import DEFAULT_PROFILE_NAME, RunRecord
from covlint.support.files import name_errors, stat_regular_file


class ProfileState(NamedTuple):
    path: str
    is_raw: bool
    version: tuple[int, int, int]  # inode, size and modification time: a write changes one


type Snapshot = dict[str, ProfileState]  # by the path that a `RunRecord` stores


def _find_default_profiles(root_directory: str) -> Iterator[str]:
    for directory, subdirectories, names in os.walk(root_directory):
        subdirectories[:] = [name for name in subdirectories if name not in VCS_DIRECTORIES]
        yield from (
            os.path.join(directory, name) for name in names if fnmatch(name, DEFAULT_PROFILE_NAME)
        )


def take_snapshot(
    run_directory: str, input_files: Iterable[InputFile], search_directories: Iterable[str]
) -> Snapshot:
    """Return the profiles among `input_files`, and each `default*.profraw` in `search_directories`.

    Those in the profile directory of `run_directory` are omitted.
    """
    is_raw_by_path = {
        file.path: file.kind is FileKind.RAW for file in input_files if file.kind in PROFILE_KINDS
    } | {path: True for root in search_directories for path in _find_default_profiles(root)}
    snapshot = {}
    for path, is_raw in is_raw_by_path.items():
        record_path = make_record_path(path, run_directory)
        status = stat_regular_file(path)
        if status and not PurePath(record_path).is_relative_to(PROFILES_NAME):
            version = status.st_ino, status.st_size, status.st_mtime_ns
            snapshot[record_path] = ProfileState(path=path, is_raw=is_raw, version=version)
    return snapshot


def record_old_profiles(record: RunRecord, before: Snapshot) -> RunRecord:
    """Return `record`, in which each profile of `before` that it does not count is skipped."""
    skipped = {
        record_path: digest
        for record_path, state in before.items()
        if (record_path in record.skipped_profiles or record_path not in record.external_profiles)
        and (digest := compute_digest(state.path))
    }
    return record._replace(skipped_profiles=skipped)


def record_new_profiles(
    record: RunRecord, run_directory: str, before: Snapshot, after: Snapshot
) -> RunRecord:
    """Return `record` with the profiles that were written between `before` and `after`.

    Each `default*.profraw` is copied into `run_directory`, and the original is skipped: it may be
    outside the path arguments, and the next process without a pattern overwrites it.
    """
    skipped, external = dict(record.skipped_profiles), dict(record.external_profiles)
    for record_path, state in after.items():
        if record_path in before and before[record_path].version == state.version:
            continue
        skipped.pop(record_path, None)
        if not state.is_raw:
            continue
        external[record_path] = record_path in before
        if fnmatch(os.path.basename(state.path), DEFAULT_PROFILE_NAME):
            _copy_profile(state.path, os.path.join(run_directory, PROFILES_NAME))
            skipped[record_path] = compute_digest(state.path) or ""
    return record._replace(skipped_profiles=skipped, external_profiles=external)


def _copy_profile(path: str, profile_directory: str) -> None:
    with name_errors(path):
        os.makedirs(profile_directory, exist_ok=True)
        descriptor, copy_path = tempfile.mkstemp(
            prefix="copy-", suffix=f"-{os.path.basename(path)}", dir=profile_directory
        )
        os.close(descriptor)
        shutil.copy2(path, copy_path)
