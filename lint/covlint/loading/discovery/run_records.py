"""Decode and encode the record of a run directory, and match it with the input files."""

import hashlib
import json
import os
from collections.abc import Iterable
from fnmatch import fnmatch

from covlint.loading.input_file import PROFILE_KINDS, InputFile
from covlint.model.run_record import (
    DEFAULT_PROFILE_NAME,
    RUN_RECORD_NAME,
    CommandFailure,
    RunDirectory,
    RunRecord,
)
from covlint.support.errors import CovlintError
from covlint.support.files import read_text
from covlint.support.globs import make_relative_path

_VERSION_KEY, _VERSION = "covlint-run", 1


def encode_run_record(record: RunRecord) -> bytes:
    return json.dumps({_VERSION_KEY: _VERSION} | record._asdict(), default=dict).encode()


def read_run_record(directory: str) -> RunRecord:
    """Return the record of `directory`. Raise `CovlintError` or `OSError` if it is invalid."""
    try:
        match json.loads(read_text(os.path.join(directory, RUN_RECORD_NAME))):
            case {
                "pattern": str(pattern),
                "paths": list(paths),
                "skipped_profiles": dict(skipped),
                "external_profiles": dict(external),
                "failures": list(failures),
                **other_keys,
            } if other_keys.get(_VERSION_KEY) == _VERSION:
                return RunRecord(
                    pattern=pattern,
                    paths=list(map(os.path.normpath, paths)),
                    skipped_profiles=skipped,
                    external_profiles=external,
                    failures=[CommandFailure(str(name), int(status)) for name, status in failures],
                )
    except ValueError, TypeError, OverflowError, RecursionError:
        pass
    raise CovlintError(
        f"it is not a version {_VERSION} record of `covlint run`; "
        "delete its directory and run the tests again"
    )


def compute_digest(path: str) -> str | None:
    """Return the SHA-256 of the file `path`, or None if it is unreadable."""
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def make_record_path(path: str, directory: str) -> str:
    """Return `path` as the record of the run directory `directory` stores it."""
    return make_relative_path(os.path.realpath(path), os.path.realpath(directory))


def load_run_directory(directory: str, input_files: Iterable[InputFile]) -> RunDirectory:
    """Read the record of `directory`, and find the profiles among `input_files` that it skips."""
    record = read_run_record(directory)
    record_paths = {
        file.path: make_record_path(file.path, directory)
        for file in input_files
        if record.skipped_profiles and file.kind in PROFILE_KINDS
    }
    skipped_paths = frozenset(
        path
        for path, record_path in record_paths.items()
        if (digest := record.skipped_profiles.get(record_path)) and digest == compute_digest(path)
    )
    return RunDirectory(
        path=directory,
        record=record,
        skipped_paths=skipped_paths,
        copied_paths=frozenset(
            path
            for path in skipped_paths
            if record_paths[path] in record.external_profiles
            and fnmatch(os.path.basename(path), DEFAULT_PROFILE_NAME)
        ),
        argument_paths=frozenset(
            os.path.normpath(os.path.join(os.path.realpath(directory), path))
            for path in record.paths
        ),
    )
