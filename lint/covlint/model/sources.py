"""The current state of the project's source files."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from covlint.model.ownership import ProjectRoots, normalize_path
from covlint.support.arrays import Ints, Mask
from covlint.support.errors import SkippedCheck


class PathRemapping(NamedTuple):
    """The two directories of `-path-equivalence`."""

    old_prefix: str  # empty if the stored paths are relative to `new_prefix`
    new_prefix: str


class SourceFile(NamedTuple):
    """A first-party file in which a record has regions."""

    expected_path: str  # where llvm-cov will look for it
    # `expected_path` if it exists, else a file under the working directory with the same suffix.
    resolved_path: str | None = None
    is_moved: bool = False
    real_path: str | None = None  # with symbolic links resolved
    line_count: int | None = None  # None if it was not read
    modification_time: float = 0
    remapping: PathRemapping | None = None  # maps the stored path to it, if it has moved
    mentions_runtime: bool = False  # it has a name that starts with `__llvm_profile_`
    mentions_consteval: bool = False
    may_have_marker: bool = True  # False if it was read, and has no exclusion marker
    may_hide_function: bool = False  # a function under a Rust attribute macro may lack a record

    def is_same_file(self, other: SourceFile) -> bool:
        return self.real_path is not None and self.real_path == other.real_path


class FileChange(NamedTuple):
    """The records whose regions no longer match the text of a file."""

    rows: Ints
    lines: Ints  # for each of `rows`, a line with a mismatched region


class Sources(NamedTuple):
    # These three masks have an entry for each file of the record table, then for NO_FILE.
    is_ignored: Mask
    is_selected: Mask  # not ignored; the default file filter of `BuildCounts`
    is_first_party: Mask  # neither ignored nor third-party
    files: dict[int, SourceFile]
    has_position_mismatch: Mask  # by record table row: it no longer matches its start file
    changes: dict[int, FileChange]  # by file
    # By file, the path of a binary whose debug information has another MD5 for it.
    digest_mismatches: dict[int, str]
    project_roots: ProjectRoots
    skipped_checks: Sequence[SkippedCheck] = ()

    @property
    def are_all_missing(self) -> bool:
        """Whether no source exists, as when a binary from another machine is checked."""
        return bool(self.files) and not any(file.resolved_path for file in self.files.values())

    def are_duplicate_paths(self, first_file: int, second_file: int) -> bool:
        """Return whether two different file indexes resolve to the same real path."""
        files = self.files
        return (
            first_file != second_file
            and first_file in files
            and second_file in files
            and files[first_file].is_same_file(files[second_file])
        )

    @property
    def duplicate_paths(self) -> list[list[int]]:
        """The groups of file indexes that llvm-cov resolves to the same real path."""
        by_real_path = defaultdict(list)
        for file, source in self.files.items():
            if source.real_path and not source.is_moved:
                by_real_path[source.real_path].append(file)
        return [files for files in by_real_path.values() if len(files) > 1]


def get_common_suffix(first_path: str, second_path: str) -> list[str]:
    """Return the trailing components that `first_path` and `second_path` share."""
    first_parts, second_parts = (
        path.replace("\\", "/").split("/") for path in (first_path, second_path)
    )
    common = takewhile(
        lambda pair: pair[0] == pair[1], zip(first_parts[::-1], second_parts[::-1], strict=False)
    )
    return [part for part, _ in common][::-1]


def get_differing_prefixes(first_path: str, second_path: str) -> tuple[str, str]:
    """Return both paths without their common suffix. If possible, neither is reduced to `/`."""
    paths = [normalize_path(path).split("/") for path in (first_path, second_path)]
    suffix_length = len(get_common_suffix(*map("/".join, paths)))
    if suffix_length > 1 and any(parts[:-suffix_length] == [""] for parts in paths):
        suffix_length -= 1
    prefixes = [parts[: len(parts) - suffix_length] for parts in paths]
    first, second = ("/" if prefix == [""] else "/".join(prefix) for prefix in prefixes)
    return first, second
