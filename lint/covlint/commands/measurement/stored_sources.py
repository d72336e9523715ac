"""Describe the sources of a merged artifact: their root, names, digests and exclusions."""

import os
import posixpath
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain

from covlint.formats.artifact_metadata import SourceMetadata, StoredMarker
from covlint.loading.sources.finder import is_repository_root, list_ancestor_directories
from covlint.model import Build
from covlint.model.modified_sources import is_source_modified
from covlint.model.ownership import is_third_party, normalize_path
from covlint.source.line_digests import compute_line_digests, compute_text_digest
from covlint.source.markers import parse_markers
from covlint.support.background import map_in_forks
from covlint.support.files import find_repository_root, try_read_bytes

MIN_PARALLEL_LINES = 500_000  # for fewer, forking takes longer than it saves


def _contains_path(directory: str, path: str) -> bool:
    return path.startswith(posixpath.join(directory, ""))


def _select_root(paths: Sequence[str]) -> str:
    """Return the root of the checkout that has the absolute source `paths`.

    Every job must select the same directory of its checkout, whichever sources it has built.
    """
    local_root = normalize_path(os.path.realpath(find_repository_root()))

    def contains_most_paths(directory: str) -> bool:
        return 2 * sum(_contains_path(directory, path) for path in paths) > len(paths)

    if is_repository_root(local_root) and any(_contains_path(local_root, path) for path in paths):
        return local_root
    repositories = filter(is_repository_root, list_ancestor_directories(paths))
    if repository := max(filter(contains_most_paths, repositories), key=len, default=None):
        return repository
    if not paths or contains_most_paths(local_root):
        return local_root
    return posixpath.commonpath([local_root, *map(posixpath.dirname, paths)]) or local_root


class SourceDescriber:
    """Describes the files of `build`. `stored_paths` has the artifact's path of each file index."""

    def __init__(self, build: Build, stored_paths: Sequence[str]) -> None:
        self._build, self._stored_paths = build, stored_paths
        self._resolve_directory = cache(os.path.realpath)
        # A search by file name does not prove that two recorded paths are one source.
        path_counts = Counter(source.real_path for source in build.sources.files.values())
        self._local_paths = {
            file: self._make_absolute(source.resolved_path)
            for file, source in build.sources.files.items()
            if source.resolved_path and not (source.is_moved and path_counts[source.real_path] > 1)
        }
        has_metadata = any(artifact.metadata for artifact in build.artifacts.objects)
        artifact_root = build.loaded_artifacts.root if has_metadata else None
        self.root = artifact_root or _select_root(list(self._local_paths.values()))

    def _make_absolute(self, path: str) -> str:
        directory, name = os.path.split(os.path.abspath(path))
        return normalize_path(os.path.join(self._resolve_directory(directory), name))

    def _get_name(self, path: str) -> str | None:
        """Return `path` relative to the root, or None if it is outside it or third-party."""
        path = normalize_path(path)
        if not _contains_path(self.root, path) or is_third_party(path):
            return None
        return path.removeprefix(self.root).lstrip("/") or None

    def relocate_path(self, source: SourceMetadata, stored_root: str) -> str:
        """Return the path under the root of `source`, of an artifact that has `stored_root`."""
        if source.name is None or stored_root == self.root:
            return source.path
        return posixpath.join(self.root, source.name)

    def describe_unmapped_source(self, path: str, resolved_path: str | None) -> SourceMetadata:
        """Describe a source that was compiled without a coverage mapping."""
        local_path = self._make_absolute(resolved_path) if resolved_path else None
        source = SourceMetadata(path=path, name=self._get_name(local_path or path))
        return _add_text_properties(source, local_path)

    def describe_files(self, files: list[int], jobs: int) -> Iterator[SourceMetadata]:
        """Yield `describe_file` for each of `files`, from at most `jobs` worker processes."""
        sources = map(self._build.sources.files.get, files)
        line_counts = [(source and source.line_count) or 0 for source in sources]
        return map_in_forks(
            lambda index: self.describe_file(files[index]),
            line_counts,
            jobs if sum(line_counts) >= MIN_PARALLEL_LINES else 0,
        )

    def describe_file(self, file: int) -> SourceMetadata:
        """Describe the text that the file with index `file` had when it was compiled."""
        build, path = self._build, self._stored_paths[file]
        if stored := build.artifacts.sources.get(file):
            return replace(stored, path=path)
        local_path = self._local_paths.get(file)
        source = SourceMetadata(path=path, name=self._get_name(local_path or path))
        if is_source_modified(build, file):
            return source
        if file not in build.sources.files:  # third-party or ignored, so it was not located
            local_path = path
        return _add_text_properties(source, local_path)


def _add_text_properties(source: SourceMetadata, local_path: str | None) -> SourceMetadata:
    """Return `source` with the digests and exclusions of the file `local_path`, if it is read."""
    if local_path is None or is_third_party(source.path):
        return source
    if (text := try_read_bytes(local_path)) is None:
        return source
    markers = parse_markers(text)
    return replace(
        source,
        text_digest=compute_text_digest(text),
        line_digests=compute_line_digests(text),
        excluded_lines=list(chain.from_iterable(markers.line_ranges)),
        excluded_branch_lines=list(chain.from_iterable(markers.branch_ranges)),
        unmatched_markers=[
            StoredMarker(line=marker.line, name=marker.name) for marker in markers.unmatched
        ],
    )
