"""Locate a source file where llvm-cov or gcov will look for it, or where it has moved to."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from itertools import chain, islice, takewhile
from pathlib import PurePath

from covlint.loading.discovery.search import VCS_DIRECTORIES
from covlint.loading.sources.file_status import FileStatusCache
from covlint.model.ownership import get_base_name, normalize_path
from covlint.model.sources import get_common_suffix
from covlint.support.errors import SkippedCheck
from covlint.support.files import stat_regular_file

# The search for moved sources stops after this many files: it may have started at `/`.
MAX_SEARCHED_FILES = 200_000
MAX_SAME_NAME_FILES = 256
MAX_BUILD_DIRECTORIES = 64


@lru_cache
def _normalize_prefix(prefix: str) -> str:
    directory = normalize_path(prefix)
    return "" if directory == os.curdir else directory.rstrip("/") + "/"


def remap_path(path: str, equivalences: Iterable[tuple[str, str]]) -> str:
    """Return `path` as `-path-equivalence` rewrites it: the first matching prefix is replaced."""
    for old_prefix, new_prefix in equivalences:
        prefix = _normalize_prefix(old_prefix)
        if (normalized := normalize_path(path)).startswith(prefix):
            return os.path.join(new_prefix, normalized.removeprefix(prefix).lstrip("/"))
    return path


def list_ancestor_directories(paths: Iterable[str]) -> list[str]:
    """Return the distinct ancestors of `paths`, nearest first, without the file system root."""
    ancestors: dict[str, None] = {}
    for directory in dict.fromkeys(map(os.path.dirname, paths)):
        while directory not in ancestors and directory != os.path.dirname(directory):
            ancestors[directory] = None
            directory = os.path.dirname(directory)
    return list(ancestors)


def is_repository_root(directory: str) -> bool:
    """Return whether `directory` is the root of a version control working tree."""
    return any(os.path.lexists(os.path.join(directory, name)) for name in VCS_DIRECTORIES)


def index_directories_by_file_name(
    root_directories: Iterable[str], skip_hidden: bool = False
) -> dict[str, list[str]]:
    """Return, for each file name under `root_directories`, the directories that contain it.

    Stops after `MAX_SEARCHED_FILES` entries. A directory without files is listed under "", so that
    it counts toward the limit. With `skip_hidden`, directories named `.*` are not searched.
    """

    def iterate_files() -> Iterator[tuple[str, str]]:
        for directory, subdirectories, names in chain.from_iterable(map(os.walk, root_directories)):
            subdirectories[:] = sorted(
                name
                for name in subdirectories
                if name not in VCS_DIRECTORIES and not (skip_hidden and name.startswith("."))
            )
            yield from ((directory, name) for name in names or [""])

    directories_by_name = defaultdict(list)
    for directory, name in islice(iterate_files(), MAX_SEARCHED_FILES):
        directories_by_name[name].append(directory)
    return directories_by_name


def _count_common_suffix_parts(first: PurePath, second: PurePath) -> int:
    """Return the number of equal components at the end of both paths."""
    pairs = zip(reversed(first.parts), reversed(second.parts), strict=False)
    return sum(takewhile(bool, (left == right for left, right in pairs)))


class SourceLocator:
    """Resolves the source paths of coverage mappings and gcov notes."""

    def __init__(
        self,
        binary_paths: Sequence[str] = (),
        skip_hidden: bool = False,
        statuses: FileStatusCache | None = None,
    ) -> None:
        """With `skip_hidden`, the search for moved sources omits hidden directories."""
        self._binary_paths, self._skip_hidden = binary_paths, skip_hidden
        self.statuses = statuses or FileStatusCache()
        self.is_search_truncated = False  # the search for moved sources reached its limit
        self.skipped_checks: list[SkippedCheck] = []

    @cached_property
    def build_directories(self) -> list[str]:
        """The directories of the binaries, and their ancestors."""
        return list_ancestor_directories(self._binary_paths)[:MAX_BUILD_DIRECTORIES]

    @cached_property
    def _directories_by_name(self) -> dict[str, list[str]]:
        index = index_directories_by_file_name([os.curdir], self._skip_hidden)
        self.is_search_truncated = sum(map(len, index.values())) == MAX_SEARCHED_FILES
        return index

    def has_same_name_file(self, path: str) -> bool:
        """Return whether a file under the working directory has the base name of `path`."""
        return get_base_name(path) in self._directories_by_name

    def resolve_like_llvm_cov(self, path: str) -> str | None:
        """Return the file that llvm-cov would open for `path`, or None if there is none.

        A relative path depends on where llvm-cov runs: the working directory or a build directory.
        """
        if self.statuses.get_status(path):
            return path
        if os.path.isabs(path):
            return None
        candidates = (os.path.join(directory, path) for directory in self.build_directories)
        return next(filter(self.statuses.is_regular_file, candidates), None)

    def resolve_like_gcov(self, name: str, compilation_dir: str, notes_path: str) -> list[str]:
        """Return the files that gcov, gcovr or lcov may open for the source `name` in gcov notes.

        They try the recorded path, then the working directory and the ancestors of `notes_path`.
        """
        recorded_path = os.path.join(compilation_dir, name)
        if os.path.isabs(recorded_path) and self.statuses.get_status(recorded_path):
            return [recorded_path]
        directories = [PurePath(), *PurePath(os.path.abspath(notes_path)).parents]
        candidates = (os.path.join(directory, name) for directory in directories)
        return list(filter(self.statuses.get_status, candidates))

    def find_by_suffix(self, path: str) -> str | None:
        """Return the file under the working directory that shares the longest suffix with `path`.

        Returns None if no file has the same name, or if the best two are tied.
        """
        name = normalize_path(path).rpartition("/")[2]
        directories = self._directories_by_name.get(name, []) if name else []
        if len(directories) > MAX_SAME_NAME_FILES:
            message = (
                f"is the name of {len(directories):,} files; "
                f"only the first {MAX_SAME_NAME_FILES} were tried as moved sources"
            )
            self.skipped_checks.append(
                SkippedCheck(name, message, fix="pass --path-equivalence", is_note=True)
            )
            directories = directories[:MAX_SAME_NAME_FILES]

        def rank_candidate(candidate: str) -> tuple[int, bool]:
            # For equal suffixes, prefer the candidate whose whole relative path is the suffix.
            suffix_length = len(get_common_suffix(path, candidate))
            return suffix_length, suffix_length > candidate.count(os.sep)

        candidates = (os.path.normpath(os.path.join(directory, name)) for directory in directories)
        ranked = sorted((rank_candidate(candidate), candidate) for candidate in candidates)
        is_unique = len(ranked) == 1 or (len(ranked) > 1 and ranked[-1][0] > ranked[-2][0])
        return ranked[-1][1] if is_unique and stat_regular_file(ranked[-1][1]) else None

    def find_by_required_suffix(self, path: str) -> str | None:
        """Return the first best match of `path` under the working directory, or None.

        Unlike `find_by_suffix`, this suits a caller that cannot verify the file's text. The match
        must end with all of a relative `path`, or with two components of an absolute `path`.
        """
        expected = PurePath(os.path.normpath(path))
        directories = self._directories_by_name.get(expected.name, []) if expected.name else []
        candidates = (PurePath(directory, expected.name) for directory in directories)
        best = max(candidates, key=partial(_count_common_suffix_parts, expected), default=None)
        if best is None:
            return None
        if expected.is_absolute():  # a base name suffices only in the working directory itself
            required_count = min(2, len(best.parts))
        else:
            required_count = sum(part != os.pardir for part in expected.parts)
        return str(best) if _count_common_suffix_parts(best, expected) >= required_count else None
