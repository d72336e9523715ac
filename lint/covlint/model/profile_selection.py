"""Which profiles the directory arguments select."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatch
from pathlib import PurePath

from covlint.model.inputs.base import Input
from covlint.model.inputs.binary import Binary
from covlint.model.inputs.profiles import Profile, RawProfile
from covlint.model.run_record import DEFAULT_PROFILE_NAME, RunDirectory


def find_unselected_profiles(
    inputs: list[Input],
    directories: Mapping[str, set[str]],
    run_directories: Sequence[RunDirectory],
) -> dict[Profile, str]:
    """Map each profile that a nested profile directory or a run deselects to that directory.

    `directories` maps each directory argument to the paths of the inputs under it. With `build` and
    `build/profiles`, the other profiles under `build` are deselected, unless they are named.
    So are the profiles that predate a run, unless they or their directory are named; the arguments
    of the run itself select nothing.
    """
    binary_paths = {item.path for item in inputs if isinstance(item, Binary) and not item.skipped}
    profiles = {item.path: item for item in inputs if isinstance(item, Profile)}
    real_paths = {directory: PurePath(os.path.realpath(directory)) for directory in directories}
    build_directories = [
        directory for directory, paths in directories.items() if paths & binary_paths
    ]
    run_arguments = {PurePath(path) for run in run_directories for path in run.argument_paths}
    profile_directories = [
        directory
        for directory, paths in directories.items()
        if not paths & binary_paths
        and any(path in profiles for path in paths)
        and real_paths[directory] not in run_arguments
    ]
    selected_paths = {path for directory in profile_directories for path in directories[directory]}
    unselected = {
        profiles[path]: run.path
        for run in run_directories
        for path in run.skipped_paths - selected_paths
        if path in profiles and not profiles[path].is_explicit
    }
    for outer in build_directories:
        nested = (
            directory
            for directory in profile_directories
            if real_paths[outer] in real_paths[directory].parents
        )
        if (profile_directory := next(nested, None)) is None:
            continue
        for path in directories[outer] - selected_paths:
            if path in profiles and not profiles[path].is_explicit:
                unselected[profiles[path]] = profile_directory
    return unselected


def find_separate_paths(inputs: list[Input], directories: Mapping[str, set[str]]) -> set[str]:
    """Return the paths under each directory argument that has no linked binary and no raw profile.

    An indexed profile or a merged artifact there can only have been passed in order to be added.
    """
    build_paths = {
        item.path
        for item in inputs
        if isinstance(item, RawProfile)
        or (isinstance(item, Binary) and item.is_linked and not item.skipped)
    }
    return {path for paths in directories.values() if not paths & build_paths for path in paths}


def describe_profile_directories(profile_paths: Iterable[str]) -> list[str]:
    """Return one description for each directory of `profile_paths`; none if there is only one.

    For example `build (1, including default.profraw)` and `build/profiles (12)`.
    """
    paths = list(profile_paths)
    if len({path.replace(os.sep, "/").rpartition("/")[:2] for path in paths}) <= 1:
        return []
    profile_counts: Counter[str] = Counter()
    default_names: dict[str, list[str]] = {}
    for directory, name in map(os.path.split, paths):
        profile_counts[directory] += 1
        if fnmatch(name, DEFAULT_PROFILE_NAME):
            default_names.setdefault(directory, []).append(name)

    def describe_directory(directory: str) -> str:
        names = default_names.get(directory, [])
        suffix = f", including {names[0]}" if names else ""
        if names[1:]:
            suffix += f" and {len(names) - 1:,} more {DEFAULT_PROFILE_NAME}"
        return f"{directory or os.curdir} ({profile_counts[directory]:,}{suffix})"

    directories = sorted(profile_counts, key=lambda directory: directory not in default_names)
    return list(map(describe_directory, directories)) if len(directories) > 1 else []
