"""The paths under which the merged object lists the sources."""

from dataclasses import dataclass

import numpy as np

from covlint.loading.sources.finder import remap_path
from covlint.model import Build
from covlint.support.arrays import Ints


@dataclass(frozen=True, kw_only=True)
class OutputPaths:
    """Both fields are indexed by file index. `canonical_index` has a last element for NO_FILE."""

    encoded: list[bytes]
    canonical_index: Ints  # equal for files that are stored under one path


def build_output_paths(build: Build) -> OutputPaths:
    files, equivalences = build.sources.files, build.options.path_equivalence
    # A header that was reached through several links becomes one file.
    duplicate_files = (file for group in build.sources.duplicate_paths for file in group)
    real_paths = {
        file: files[file].real_path for file in duplicate_files if not files[file].is_moved
    }
    paths = build.record_table.paths
    encoded = [
        (real_paths.get(file) or remap_path(paths[file], equivalences)).encode(
            errors="surrogateescape"
        )
        for file in build.record_table.canonical_file[:-1].tolist()
    ]
    first_file_by_path: dict[bytes, int] = {}
    canonical_indexes = [
        first_file_by_path.setdefault(path, file) for file, path in enumerate(encoded)
    ]
    return OutputPaths(encoded=encoded, canonical_index=np.array([*canonical_indexes, -1]))
