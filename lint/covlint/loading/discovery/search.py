"""Expand the user's paths into classified input files."""

import errno
import os
import re
import stat
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from pathlib import PurePath

from covlint.loading.discovery.build_tools import is_build_tool
from covlint.loading.discovery.kinds import (
    BY_SUFFIX,
    HEAD_SIZE,
    MAGIC_SIZE,
    classify_file,
    has_program_header,
)
from covlint.loading.input_file import BINARY_KINDS, FileKind, InputFile
from covlint.model.run_record import RUN_RECORD_NAME, RunDirectory
from covlint.support.errors import CovlintError, Failure, SkippedCheck, describe_error
from covlint.support.files import TEMPORARY_PREFIX, get_file_identity, read_head, read_text
from covlint.support.globs import Globs
lazy from covlint.formats.scripts.script_contents import COVERAGE_KEYWORDS
lazy from covlint.loading.discovery.run_records import load_run_directory
lazy from covlint.model.inputs.gcov import get_notes_path

VCS_DIRECTORIES = {".git", ".hg", ".svn"}
# SwiftPM writes its report among the raw profiles, which it merges by name.
SWIFTPM_REPORT = re.compile(r"[\\/]codecov[\\/][^\\/]+\.json$")
COMPRESSED_PROFILE = re.compile(r"(.*\.prof(?:raw|data))\.(?:gz|bz2|xz|zst|lz4|zip)")


@dataclass(frozen=True, kw_only=True)
class Discovery:
    """The result of `discover_inputs`."""

    input_files: list[InputFile]
    directories: dict[str, set[str]]  # input directory -> the paths of the input files in it
    unexpected_files: list[str]  # unrecognised files in a directory of raw profiles
    other_files: int  # the number of skipped files of a kind that covlint does not read
    failures: list[Failure]
    skipped_checks: list[SkippedCheck]
    run_directories: list[RunDirectory]  # of `covlint run`


def _mentions_coverage(path: str) -> bool:
    return bool(COVERAGE_KEYWORDS.search(read_text(path, is_script=True)))


def _is_ancestor(directory: str, path: str) -> bool:
    return PurePath(os.path.realpath(path)).is_relative_to(os.path.realpath(directory))


def _describe_unreadable_entry(path: str, root_directory: str) -> SkippedCheck | None:
    """Describe `path`, which is neither a regular file nor a directory, if it may be an input."""
    suffix = os.path.splitext(path)[1].lower()
    try:
        os.stat(path)
    except OSError as error:
        # Without a suffix, the target may be a program or a directory of profiles.
        is_hidden = any(
            part.startswith(".") for part in PurePath(os.path.relpath(path, root_directory)).parts
        )
        if suffix not in BY_SUFFIX and (suffix or is_hidden or error.errno == errno.ELOOP):
            return None
        message = (
            f"was not read: its symlink target {os.path.realpath(path)}: {describe_error(error)}"
        )
        fix = "restore the target, or omit the symlink with --exclude"
        return SkippedCheck(path, message, fix, affects_counts=True)
    if suffix not in BY_SUFFIX:
        return None
    fix = "replace it with a regular file, or omit it with --exclude"
    return SkippedCheck(path, "was not read: it is not a regular file", fix, affects_counts=True)


def _drop_redundant_symlinks(files: list[tuple[str, bool]]) -> list[str]:
    """Return the paths of `files`, (path, is symlink) pairs, without symlinks to a listed file."""
    targets = {os.path.realpath(path) for path, is_symlink in files if is_symlink}
    if not targets:
        return [path for path, _ in files]
    target_names = set(map(os.path.basename, targets))
    listed_targets = {
        os.path.realpath(path)
        for path, is_symlink in files
        if not is_symlink and os.path.basename(path) in target_names
    }
    return [
        path
        for path, is_symlink in files
        if not is_symlink or os.path.realpath(path) not in listed_targets
    ]


class _InputCollector:
    """Collects input files by key: the inode or the real path that identifies a file."""

    def __init__(self, exclude: Globs, lenient: bool) -> None:
        self._exclude, self._lenient = exclude, lenient
        self._files_by_key: dict[object, InputFile] = {}
        self._keys_by_directory: dict[str, list[object]] = {}
        self._unknown_by_directory: dict[str, list[str]] = defaultdict(list)
        self._skipped_paths: set[str] = set()  # absolute, since input directories may be nested
        self._parent_directories: set[str] = set()  # the directories that have subdirectories
        self._run_directories: dict[object, str] = {}  # by file identity
        self._failures: list[Failure] = []
        self._skipped_checks: list[SkippedCheck] = []

    def build_result(self) -> Discovery:
        run_directories = list(self._load_run_directories())
        skipped_paths = {*run.skipped_paths for run in run_directories}
        # A profile of which a run directory has a copy is a duplicate, like a second hard link.
        copied_paths = {*run.copied_paths for run in run_directories}
        return Discovery(
            input_files=[
                file._replace(predates_run=True) if file.path in skipped_paths else file
                for file in self._files_by_key.values()
                if file.path not in copied_paths
            ],
            directories={
                directory: {self._files_by_key[key].path for key in keys} - copied_paths
                for directory, keys in self._keys_by_directory.items()
            },
            unexpected_files=self._find_unexpected_files(),
            other_files=len(self._skipped_paths),
            failures=self._failures,
            skipped_checks=self._skipped_checks,
            run_directories=run_directories,
        )

    def _load_run_directories(self) -> Iterator[RunDirectory]:
        for directory in self._run_directories.values():
            try:
                yield load_run_directory(directory, self._files_by_key.values())
            except (OSError, CovlintError) as error:
                record_path = os.path.join(directory, RUN_RECORD_NAME)
                self._failures.append(Failure(record_path, describe_error(error)))

    def _find_unexpected_files(self) -> list[str]:
        """Return the unrecognised files in directories that are dedicated to raw profiles."""
        if not self._unknown_by_directory:
            return []
        kind_counts: dict[str, Counter[FileKind]] = defaultdict(Counter)  # by directory
        for input_file in self._files_by_key.values():
            if not input_file.is_explicit:
                kind_counts[os.path.dirname(input_file.path)][input_file.kind] += 1
        total_raw_count = sum(counts[FileKind.RAW] for counts in kind_counts.values())
        input_directories = set(map(os.path.normpath, self._keys_by_directory))
        unexpected_paths = []
        for directory, paths in self._unknown_by_directory.items():
            raw_count = kind_counts[directory][FileKind.RAW]
            if (
                directory not in self._parent_directories
                and kind_counts[directory].keys() <= {FileKind.RAW, FileKind.INDEXED}
                and len(paths) <= raw_count
                and (
                    os.path.normpath(directory) in input_directories or raw_count == total_raw_count
                )
            ):
                unexpected_paths += paths
        return unexpected_paths

    def add_path(self, path: str) -> None:
        """Add the file `path`, or all files under the directory `path`."""
        if self._exclude.matches_path(path, search_root=path):
            return
        if not os.path.isdir(path):
            self._add_file(path, root_directory=None)
            return
        # Sort by path, as a shell glob does.
        file_paths = _drop_redundant_symlinks(sorted(self._walk_directory(path)))
        self._keys_by_directory[path] = [
            key for file_path in file_paths if (key := self._add_file(file_path, path))
        ]

    def add_missing_gcov_notes(self) -> None:
        """Add the notes file beside each gcov data file, which is meaningless without it."""
        input_files = list(self._files_by_key.values())
        known_paths = {
            os.path.abspath(file.path) for file in input_files if file.kind is FileKind.NOTES
        }
        for input_file in input_files:
            if input_file.kind is not FileKind.DATA:
                continue
            notes_path = get_notes_path(input_file.path)
            if os.path.abspath(notes_path) not in known_paths and os.path.isfile(notes_path):
                self.add_path(notes_path)

    def _walk_directory(self, root_directory: str) -> Iterator[tuple[str, bool]]:
        """Yield the path of each file under `root_directory`, and whether it is a symlink.

        Symlinks to directories are followed last, so that a directory is visited once, by its real
        path if that is under `root_directory`. A symlink to an ancestor is a cycle, and is not
        followed.
        """
        pending, visited = deque([root_directory]), set()
        while pending:
            directory = pending.pop()
            if (key := get_file_identity(directory)) in visited:
                continue
            visited.add(key)
            try:
                with os.scandir(directory) as iterator:
                    entries = sorted(iterator, key=attrgetter("name"))
            except OSError as error:
                self._failures.append(Failure(directory, describe_error(error)))
                continue
            for entry in entries:
                path = entry.name if directory == os.curdir else entry.path
                if entry.name.startswith(TEMPORARY_PREFIX):  # left by a killed covlint process
                    continue
                if entry.name in VCS_DIRECTORIES or self._exclude.matches_path(
                    path, search_root=root_directory
                ):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.append(path)
                    self._parent_directories.add(os.path.dirname(path))
                elif entry.name == RUN_RECORD_NAME and entry.is_file():
                    self._run_directories.setdefault(key, directory)
                elif entry.is_file(follow_symlinks=False) or os.path.isfile(path):
                    yield path, entry.is_symlink()
                elif not os.path.isdir(path):
                    self._skipped_paths.add(os.path.abspath(path))
                    if skipped_check := _describe_unreadable_entry(path, root_directory):
                        self._skipped_checks.append(skipped_check)
                elif not (_is_ancestor(path, root_directory) or _is_ancestor(path, directory)):
                    pending.appendleft(path)
                    self._parent_directories.add(os.path.dirname(path))

    def _add_skipped_file(self, path: str, may_break_merge: bool) -> None:
        """Count `path` as skipped. With `may_break_merge`, llvm-profdata would reject it."""
        is_new = (absolute_path := os.path.abspath(path)) not in self._skipped_paths
        self._skipped_paths.add(absolute_path)
        if may_break_merge and is_new and not SWIFTPM_REPORT.search(absolute_path):
            self._unknown_by_directory[os.path.dirname(path)].append(path)
        if (match := COMPRESSED_PROFILE.fullmatch(path)) and not os.path.exists(match[1]):
            message = "was not read: it is a compressed profile"
            fix = "decompress it, or omit it with --exclude"
            self._skipped_checks.append(SkippedCheck(path, message, fix, affects_counts=True))

    def _add_file(self, path: str, root_directory: str | None) -> object | None:
        """Classify and add `path`. Return its key, or None if it is not an input.

        `root_directory` is the input directory that contains it; None if the user named the file.
        """
        try:
            status = os.stat(path)
            if not stat.S_ISREG(status.st_mode):
                raise CovlintError("not a regular file")
            head = read_head(path, HEAD_SIZE)
            kind = classify_file(path, head, root_directory is None)
            if self._lenient and kind is FileKind.SCRIPT and not _mentions_coverage(path):
                kind = FileKind.UNRELATED
        except (OSError, ValueError, CovlintError) as error:
            message = "not a valid path" if isinstance(error, ValueError) else describe_error(error)
            self._failures.append(Failure(path, message))
            return None
        is_explicit = root_directory is None and not self._lenient
        if kind is FileKind.UNRELATED or (kind is FileKind.UNKNOWN and not is_explicit):
            # llvm-profdata skips an empty file.
            self._add_skipped_file(path, may_break_merge=bool(root_directory and status.st_size))
            return None
        # cargo's hard links to a program are one input, but llvm-profdata merges every hard link to
        # a profile.
        is_keyed_by_inode = status.st_ino and (status.st_nlink == 1 or kind in BINARY_KINDS)
        key = (status.st_dev, status.st_ino) if is_keyed_by_inode else os.path.realpath(path)
        if key not in self._files_by_key or (
            is_explicit and not self._files_by_key[key].is_explicit
        ):
            is_binary = kind in BINARY_KINDS
            self._files_by_key[key] = InputFile(
                path=path,
                is_explicit=is_explicit,
                size=status.st_size,
                kind=kind,
                modification_time=status.st_mtime,
                is_build_tool=is_binary
                and root_directory is not None
                and is_build_tool(path, root_directory),
                has_program_header=is_binary and has_program_header(path, head[:MAGIC_SIZE]),
            )
        return key


def discover_inputs(paths: Iterable[str], exclude: Globs, lenient: bool) -> Discovery:
    """Return the input files among `paths` and under them, except those that match `exclude`.

    If `lenient` is true, a file in `paths` that is unrelated to coverage is skipped.
    """
    collector = _InputCollector(exclude, lenient)
    for path in paths:
        collector.add_path(path)
    collector.add_missing_gcov_notes()
    return collector.build_result()
