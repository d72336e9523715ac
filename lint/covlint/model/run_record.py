"""What `covlint run` records in its directory, for its own report and for later commands."""

import os
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import NamedTuple

from covlint.support.globs import make_relative_path

RUN_DIRECTORY_NAME, RUN_RECORD_NAME = "covlint-run", "covlint-run.json"
DEFAULT_PROFILE_NAME = "default*.profraw"  # of a process without LLVM_PROFILE_FILE


class CommandFailure(NamedTuple):
    command: str  # the name of the program, without its arguments, which may contain secrets
    status: int


class RunRecord(NamedTuple):
    """The state of a run directory. Each path is relative to it, with forward slashes."""

    pattern: str = ""  # the file name pattern of the last run
    paths: Sequence[str] = ()  # the path arguments
    # Path -> SHA-256 of each profile that predates the run, or that was copied into the directory.
    # Unlike a modification time, a digest survives the copy of a build to another machine.
    skipped_profiles: Mapping[str, str] = frozendict()
    # Path -> whether it already existed, for each raw profile that the tests wrote elsewhere.
    external_profiles: Mapping[str, bool] = frozendict()
    failures: Sequence[CommandFailure] = ()


class RunDirectory(NamedTuple):
    """A run directory among the inputs."""

    path: str
    record: RunRecord
    skipped_paths: frozenset[str]  # of the input files that match `record.skipped_profiles`
    copied_paths: frozenset[str]  # the subset of which the directory has a copy
    argument_paths: frozenset[str]  # `record.paths`, as real paths

    def resolve_path(self, record_path: str) -> str:
        """Return a path of the record as a path relative to the working directory, if possible."""
        path = os.path.normpath(os.path.join(os.path.realpath(self.path), record_path))
        return make_relative_path(path, os.curdir)

    def covers_path(self, path: str) -> bool:
        """Return whether `path` is one of the run's path arguments, or is under one."""
        return any(map(PurePath(os.path.realpath(path)).is_relative_to, self.argument_paths))
