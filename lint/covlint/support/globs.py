"""The globs of `--exclude` and of suppressions."""

import fnmatch
import os
import re
from collections.abc import Iterable
from functools import lru_cache


class Globs:
    """Patterns that match whole components of a path relative to `root`: a file or an ancestor."""

    def __init__(self, patterns: Iterable[str], root: str, files: Iterable[str] = ()) -> None:
        """Each of `files` matches only its own path."""
        self._root, self._files = root, frozenset(map(os.path.abspath, files))
        self._globs = [
            re.compile(fnmatch.translate(f"*/{variant}/*"))
            for pattern in patterns
            for variant in normalize_glob(pattern, root)
        ]

    def matches_path(self, path: str, search_root: str | None = None) -> bool:
        """Return whether any pattern matches `path`.

        `search_root` is the path argument under which `path` was found. A pattern that matches an
        ancestor of `search_root` would exclude everything in it, so it applies only from there
        down.
        """
        if self._files and os.path.abspath(path) in self._files:
            return True
        if not self._globs:
            return False
        from_root = wrap_in_slashes(path, self._root)
        is_file_in_root = (
            path == search_root and "/../" not in from_root and not os.path.isdir(path)
        )
        if search_root is None or is_file_in_root:
            return any(glob.match(from_root) for glob in self._globs)
        parent = os.path.dirname(os.path.abspath(search_root))
        parent_from_root = wrap_in_slashes(parent, self._root)
        return any(
            glob.match(wrap_in_slashes(path, parent) if glob.match(parent_from_root) else from_root)
            for glob in self._globs
        )


def normalize_glob(pattern: str, root: str) -> set[str]:
    """Return the variants of `pattern`, with forward slashes and no leading or trailing `**/`.

    `/**/` also matches zero directories, which gives a second variant.
    """
    pattern = (
        make_relative_path(pattern, root) if os.path.isabs(pattern) else pattern.replace("\\", "/")
    )
    pattern = re.sub(r"^(\./|\*\*/)+|(/\*\*)?/*$", "", pattern)
    return {pattern, pattern.replace("/**/", "/")}


def is_outside_root(path: str, root: str) -> bool:
    relative_path = make_relative_path(path, root)
    return relative_path.partition("/")[0] == os.pardir or os.path.isabs(relative_path)


def wrap_in_slashes(path: str, root: str) -> str:
    """Return `path` relative to `root`, with a leading and a trailing slash."""
    return f"/{make_relative_path(path, root)}/"


def make_relative_path(path: str, root: str) -> str:
    """Return `path` relative to `root`, with forward slashes; absolute if on another drive."""
    return _compute_relative_path(os.path.abspath(path), os.path.abspath(root))


@lru_cache(maxsize=4096)
def _compute_relative_path(path: str, root: str) -> str:
    same_drive = os.path.splitdrive(path)[0].lower() == os.path.splitdrive(root)[0].lower()
    return (os.path.relpath(path, root) if same_drive else path).replace(os.sep, "/")
