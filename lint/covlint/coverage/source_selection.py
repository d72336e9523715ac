"""Select the sources of a coverage report, and give each its name."""

import ntpath
import os
from collections import Counter
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from covlint.loading.sources.cargo_workspaces import CargoSourceClassifier
from covlint.loading.sources.finder import remap_path
from covlint.model import Build
from covlint.model.ownership import normalize_path
from covlint.support.arrays import Ints, Mask, make_mask
from covlint.support.files import RealPathCache, stat_regular_file
from covlint.support.globs import make_relative_path


class OmissionReason(StrEnum):
    THIRD_PARTY = "third-party"  # a dependency or a toolchain
    CARGO_DEFAULT = "cargo-default"  # a test, example, benchmark or generated file of cargo
    IGNORED = "ignored"  # `--ignore-filename-regex` matches it


@dataclass(frozen=True, kw_only=True, slots=True)
class OmittedFile:
    """A source file that has a coverage mapping, and is in no total."""

    name: str  # as `NamedSource.name`
    reason: OmissionReason


@dataclass(frozen=True, kw_only=True, slots=True)
class NamedSource:
    name: str  # relative to the root, or absolute if it is outside it; with forward slashes
    path: str | None  # the absolute path at which it is now; None if it is missing


@dataclass(frozen=True, kw_only=True, eq=False)
class SourceSelection:
    sources: dict[int, NamedSource]  # by file index; file indexes with one name are one source
    omitted: list[OmittedFile]  # sorted by name
    file_count: int

    @property
    def files(self) -> Mask:
        """A mask by file index of `sources`, with a last element for NO_FILE."""
        return make_mask(np.array(list(self.sources), np.int64), self.file_count + 1)

    def find_target_files(self) -> Ints | None:
        """Return, for each file index, the first one with its name; None if all names differ."""
        target_files = np.arange(self.file_count)
        first_files: dict[str, int] = {}
        for file, source in self.sources.items():
            target_files[file] = first_files.setdefault(source.name, file)
        return target_files if len(first_files) < len(self.sources) else None


def select_sources(build: Build, rows: Ints, root: str, all_sources: bool) -> SourceSelection:
    """Return the sources in which the record `rows` have regions, with names relative to `root`.

    With `all_sources`, only `--ignore-filename-regex` omits a source.
    """
    files = np.flatnonzero(build.record_table.mark_files_with_regions(rows)[:-1]).tolist()
    classifier = CargoSourceClassifier()
    sources, omitted = {}, {}
    named_sources = _name_sources(build, files, root)
    vendored_paths = (
        set() if all_sources else _find_vendored_paths(build, named_sources, classifier)
    )
    for file, source in named_sources.items():
        if build.sources.is_ignored[file]:
            omitted[source.name] = OmissionReason.IGNORED
        elif all_sources:
            sources[file] = source
        elif not build.sources.is_first_party[file] or source.path in vendored_paths:
            omitted[source.name] = OmissionReason.THIRD_PARTY
        elif classifier.is_omitted_by_default(source.path, source.name):
            omitted[source.name] = OmissionReason.CARGO_DEFAULT
        else:
            sources[file] = source
    return SourceSelection(
        sources=sources,
        omitted=[OmittedFile(name=name, reason=omitted[name]) for name in sorted(omitted)],
        file_count=len(build.record_table.paths),
    )


def _find_vendored_paths(
    build: Build, sources: dict[int, NamedSource], classifier: CargoSourceClassifier
) -> set[str]:
    """Return the paths of the `sources` that are in a vendored dependency.

    An unpacked package has the same files as a vendored one. If the build has no other
    first-party code, then one of those packages is its root.
    """
    candidates = [source for file, source in sources.items() if build.sources.is_first_party[file]]
    paths = {
        source.path for source in candidates if source.path and classifier.is_vendored(source.path)
    }
    if not paths or any(
        source.path not in paths and not classifier.is_omitted_by_default(source.path, source.name)
        for source in candidates
    ):
        return paths
    return paths - classifier.select_root_sources(paths)


def _name_sources(build: Build, files: list[int], root: str) -> dict[int, NamedSource]:
    """Return the name and the current path of each of the file indexes `files`."""
    real_root, real_paths = os.path.realpath(root), RealPathCache()
    sources, moved_paths = {}, {}
    for file in files:
        expected_path = remap_path(build.record_table.paths[file], build.options.path_equivalence)
        if source_file := build.sources.files.get(file):
            path = source_file.resolved_path
            if source_file.is_moved:
                moved_paths[file] = expected_path
        else:  # only first-party sources were located
            path = expected_path if stat_regular_file(expected_path) else None
        if path is None:
            stored = build.artifacts.sources.get(file)
            name = (stored and stored.name) or _name_missing_source(expected_path, root)
            sources[file] = NamedSource(name=name, path=None)
        else:
            real_path = (source_file and source_file.real_path) or real_paths.resolve_file(
                path, os.path.islink(path)
            )
            name = _name_existing_source(path, real_path, root, real_root)
            sources[file] = NamedSource(name=name, path=os.path.abspath(path))
    # A search by file name does not prove that two recorded paths are one source.
    name_counts = Counter(source.name for source in sources.values())
    for file, expected_path in moved_paths.items():
        if name_counts[sources[file].name] > 1:
            sources[file] = replace(sources[file], name=_name_missing_source(expected_path, root))
    return sources


def _get_path_below(path: str, root: str) -> str | None:
    """Return `path` relative to `root`, or None if it is outside it."""
    relative_path = make_relative_path(path, root)
    return (
        None if relative_path.startswith("../") or os.path.isabs(relative_path) else relative_path
    )


def _name_existing_source(path: str, real_path: str, root: str, real_root: str) -> str:
    """Prefer the target of a symbolic link, which is the file that version control has."""
    return (
        _get_path_below(real_path, real_root)
        or _get_path_below(path, root)
        or real_path.replace(os.sep, "/")
    )


def _name_missing_source(path: str, root: str) -> str:
    """A relative `path` stays as recorded, because its base directory is unknown."""
    path = normalize_path(path)
    is_local = os.path.isabs(path) and (os.name == "nt" or not ntpath.splitdrive(path)[0])
    return (is_local and _get_path_below(path, root)) or path
