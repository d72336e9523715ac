"""Classify source paths as first-party or third-party (toolchain or dependency)."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from covlint.toolchain.paths import is_package_path, is_pseudo_file, is_system_path

# Directories of vendored third-party code.
_VENDORED = re.compile(
    r"(^|/)(_?(third|3rd)[-_]?party|vendor(ed)?|extern(als?)?|deps|dependencies|subprojects"
    r"|submodules|googletest|googlemock|gtest|gmock|catch2|doctest|Carthage|[^/]+-prefix/src)/",
    re.IGNORECASE,
)
# A directory or file stem with one of these words: `tests`, `test_io`, `io-bench`, `IoTests`.
_TEST_NAME = re.compile(
    r"(?i:(?<![a-z])((unit|g)?test(s|ing|suite|utils?)?|bench(es|marks?)?|examples?|samples?"
    r"|fuzz(ers?|ing)?|mocks?)(?![a-z]))|Tests?(?![a-z])|(?<![A-Za-z])Test"
)
# The outermost directory that can belong to one project: `/home/ann` contains many.
_OUTERMOST_PROJECT_DIRECTORY = re.compile(
    r"(\w:)?/(?>(home|Users)(/[^/]+|$)/?|(tmp|opt|usr|var|mnt|srv|root|Volumes)(/|$))?+[^/]+"
)


@lru_cache(maxsize=1 << 16)
def _is_third_party_directory(directory: str) -> bool:
    """`directory` is empty, or ends with a slash."""
    return is_system_path(directory) or is_package_path(directory)


def _is_third_party_path(path: str) -> bool:
    directory, separator, name = path.replace("\\", "/").rpartition("/")
    return _is_third_party_directory(directory + separator) or is_pseudo_file(name)


def is_third_party(path: str) -> bool:
    """Return whether `path` is in a directory of a system, a toolchain or a package manager.

    A project may itself be checked out in such a directory. So if the working directory is in
    one, only the part of `path` below the working directory is matched.
    """
    if not _is_third_party_path(path):
        return False
    working_directory = posixpath.join(normalize_path(os.getcwd()), "")
    if _is_third_party_path(working_directory):
        return _is_third_party_path(normalize_path(path).removeprefix(working_directory))
    return True


def normalize_path(path: str) -> str:
    """Return `path` with forward slashes and without redundant components."""
    return posixpath.normpath(path.replace("\\", "/"))


def get_base_name(path: str) -> str:
    """Return the last component of a POSIX or Windows `path`."""
    return path.replace("\\", "/").rpartition("/")[2]


def find_outermost_project_directory(directory: str) -> str | None:
    """Return the outermost ancestor of `directory`, inclusive, that can belong to one project.

    Return None for a relative path, and for a directory such as `/` or `/home/ann`.
    """
    match = _OUTERMOST_PROJECT_DIRECTORY.match(directory)
    return match[0] if match else None


def _find_common_ancestor(directories: set[str]) -> str:
    """Return the deepest common ancestor of `directories`, with a slash at its end."""
    paths = [directory + "/" for directory in directories]  # then the first and the last decide
    return posixpath.join(posixpath.commonpath([min(paths), max(paths)]), "")


class ProjectRoots(NamedTuple):
    """The project's root directories. Uninstrumented code is first-party only under them."""

    roots: tuple[str, ...] = ()  # each ends with a slash; the deepest comes first

    @staticmethod
    def from_directories(
        source_directories: Iterable[str], build_directories: Iterable[str]
    ) -> ProjectRoots:
        """Return the common ancestors of `source_directories`, one for each project.

        `build_directories` can only widen those roots.
        """
        groups: dict[str | None, set[str]] = defaultdict(set)
        for directory in map(normalize_path, source_directories):
            groups[find_outermost_project_directory(directory) or directory].add(directory)
        for directory in map(normalize_path, build_directories):
            if (outermost := find_outermost_project_directory(directory)) in groups:
                groups[outermost].add(directory)
        roots = map(_find_common_ancestor, groups.values())
        return ProjectRoots(tuple(sorted(roots, key=len, reverse=True)))

    def _get_relative_path(self, path: str) -> str | None:
        """Return `path` relative to the deepest root that contains it, or None if no root does."""
        normalized = normalize_path(path)
        return next(
            (normalized[len(root) :] for root in self.roots if normalized.startswith(root)), None
        )

    def is_vendored(self, path: str) -> bool:
        return bool(_VENDORED.search(self._get_relative_path(path) or ""))

    def has_test_name(self, path: str) -> bool:
        """Return whether `path`, below its root, is named like a test, benchmark or example."""
        return bool(_TEST_NAME.search(self._get_relative_path(path) or get_base_name(path)))

    def is_first_party(self, path: str) -> bool:
        is_inside = self._get_relative_path(path) is not None
        return is_inside and not is_third_party(path) and not self.is_vendored(path)
