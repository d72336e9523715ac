"""Resolve the path that the user typed to one source file."""

import os
import posixpath
import re
from difflib import get_close_matches
from typing import NamedTuple

import numpy as np

from covlint.explanation.wording import strip_working_directory
from covlint.loading.sources.finder import index_directories_by_file_name, remap_path
from covlint.model import Build
from covlint.model.missing import UninstrumentedSource
from covlint.model.ownership import normalize_path
from covlint.support.errors import CovlintError
from covlint.support.plurals import format_examples

MAX_LISTED_CANDIDATES = 10


class SourceQuery(NamedTuple):
    file: str  # a path; without `line`, it may be a function name
    line: int | None

    @staticmethod
    def parse_query(text: str) -> SourceQuery:
        """Parse `FILE` or `FILE:LINE`. A column may follow the line, as in a compiler's message."""
        match = re.fullmatch(r"(.+?):(\d{1,9})(?::\d+)?:?", text, re.DOTALL)
        if match:
            return SourceQuery(file=match[1], line=int(match[2]))
        return SourceQuery(file=text, line=None)


class QueriedFile(NamedTuple):
    path: str
    resolved_path: str | None
    file: int | None = None  # the file index; None if no mapping has the file
    uninstrumented: UninstrumentedSource | None = None


def _has_path_suffix(path: str | None, suffix: str) -> bool:
    return path is not None and f"/{normalize_path(path)}".endswith(f"/{suffix}")


def get_mapped_file(build: Build, file: int) -> QueriedFile:
    path, source = build.record_table.paths[file], build.sources.files.get(file)
    resolved_path = (
        source.resolved_path if source else remap_path(path, build.options.path_equivalence)
    )
    return QueriedFile(path=path, resolved_path=resolved_path, file=file)


def list_uninstrumented_files(build: Build) -> list[QueriedFile]:
    return [
        QueriedFile(path=source.path, resolved_path=source.resolved_path, uninstrumented=source)
        for source in build.missing_code.uninstrumented
    ]


def _list_build_files(build: Build) -> list[QueriedFile]:
    record_table = build.record_table
    has_regions = record_table.mark_files_with_regions(np.arange(len(record_table)))[:-1]
    mapped_files = [get_mapped_file(build, file) for file in np.flatnonzero(has_regions).tolist()]
    return mapped_files + list_uninstrumented_files(build)


def _find_matching_files(candidates: list[QueriedFile], query_path: str) -> list[QueriedFile]:
    """Return the `candidates` that match `query_path`: by path, else by inode, else by suffix."""
    suffix = normalize_path(query_path)
    if exact_matches := [
        candidate for candidate in candidates if normalize_path(candidate.path) == suffix
    ]:
        return exact_matches[:1]
    if os.path.isfile(query_path):
        on_disk = (
            candidate
            for candidate in candidates
            if candidate.resolved_path and os.path.isfile(candidate.resolved_path)
        )
        if same_files := [
            candidate
            for candidate in on_disk
            if os.path.samefile(candidate.resolved_path or "", query_path)
        ]:
            return same_files
    return [
        candidate
        for candidate in candidates
        if _has_path_suffix(candidate.path, suffix)
        or _has_path_suffix(candidate.resolved_path, suffix)
    ]


def _format_path_list(paths: list[str]) -> str:
    return format_examples(list(map(strip_working_directory, paths)), MAX_LISTED_CANDIDATES)


def make_unknown_query_error(
    build: Build, query: str, similar_functions: list[str] | None
) -> CovlintError:
    """`similar_functions` is None if `query` can only be a path."""

    def get_stem(path: str) -> str:
        return posixpath.splitext(posixpath.basename(normalize_path(path)))[0].lower()

    if not (paths := [candidate.path for candidate in _list_build_files(build)]):
        return CovlintError(
            f"{query}: no such file here, and the inputs contain no coverage mapping"
        )
    close_stems = get_close_matches(get_stem(query), set(map(get_stem, paths)), n=3)
    similar = [path for stem in close_stems for path in paths if get_stem(path) == stem]
    if similar := [*(similar_functions or ()), *similar]:
        hint = f"did you mean {_format_path_list(similar)}?"
    else:
        hint = f"its sources are {_format_path_list(paths)}"
    if similar_functions is None:
        return CovlintError(f"{query}: no such source here or in the build; {hint}")
    return CovlintError(f"{query}: no such function or source in the build; {hint}")


def _select_only_match(matches: list[QueriedFile], query_path: str) -> QueriedFile | None:
    if len(matches) > 1:
        paths = [match.path for match in matches]
        raise CovlintError(
            f"{query_path}: several sources match; name one of {_format_path_list(paths)}"
        )
    return matches[0] if matches else None


def _make_unmapped_file(path: str) -> QueriedFile:
    return QueriedFile(path=os.path.abspath(path), resolved_path=path)


def search_working_directory(query_path: str) -> QueriedFile | None:
    """Return the file below the working directory whose path ends with `query_path`, or None.

    Raise `CovlintError` if there are several.
    """
    suffix = normalize_path(query_path)
    name = posixpath.basename(suffix)
    paths = (
        os.path.normpath(os.path.join(directory, name))
        for directory in index_directories_by_file_name([os.curdir]).get(name, ())
    )
    matches = [_make_unmapped_file(path) for path in paths if _has_path_suffix(path, suffix)]
    return _select_only_match(matches if name else [], query_path)


def find_named_file(build: Build, query_path: str) -> QueriedFile | None:
    """Return the source of `build` that `query_path` names, else the file at that path, or None.

    Raise `CovlintError` if several sources match.
    """
    matches = _find_matching_files(_list_build_files(build), query_path)
    # What only an unused object or a build tool has must not make a reported file ambiguous.
    if len(matches) > 1:
        is_reported = build.record_table.mark_files_with_regions(build.selection.record_set.rows)
        unlinked = set(build.record_table.start_file[build.missing_code.unlinked.rows].tolist())
        matches = [
            match
            for match in matches
            if match.file is None or is_reported[match.file] or match.file in unlinked
        ] or matches
    if not matches and os.path.isfile(query_path):
        return _make_unmapped_file(query_path)
    return _select_only_match(matches, query_path)
