"""Find the shared libraries that the programs need, among the inputs or on their search paths."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from covlint.containers.objects import open_first_object
from covlint.model.inputs.binary import Binary
from covlint.model.inputs.libraries import Library
from covlint.model.ownership import get_base_name, is_third_party
from covlint.support.workers import TaskFailure, WorkerPool, make_batch_function

_ORIGIN_VARIABLE = re.compile(r"^(\$ORIGIN|\$\{ORIGIN\}|@loader_path|@executable_path)")


def _normalize_library_name(needed_name: str) -> str:
    return get_base_name(needed_name).lower()  # Windows ignores case


def _iterate_candidate_paths(
    needed_name: str, origin: str, search_paths: tuple[str, ...]
) -> Iterator[str]:
    """Yield the paths that the dynamic loader would try for `needed_name`, in order."""

    def expand_origin(path: str) -> str:
        return _ORIGIN_VARIABLE.sub(lambda _: origin or os.curdir, path)

    if "/" in needed_name and not needed_name.startswith("@rpath/"):
        yield expand_origin(needed_name)
    for directory in (*map(expand_origin, search_paths), origin):
        yield os.path.join(directory, needed_name.removeprefix("@rpath/"))


def _simplify_path(path: str) -> str:
    """Return `path` without `..`, which the operating system resolves after symlinks."""
    normalized, real_path = os.path.normpath(path), os.path.realpath(path)
    if os.path.realpath(normalized) == real_path:
        return normalized
    return real_path if os.path.isabs(path) else os.path.relpath(real_path)


def _get_origin(path: str) -> str:
    """Return the value of `$ORIGIN` for the binary at `path`: the directory of the real file."""
    if os.path.islink(path):
        real_path = os.path.realpath(path)
        path = real_path if os.path.isabs(path) else os.path.relpath(real_path)
    return os.path.dirname(path)


def _resolve_library(needed_name: str, origin: str, search_paths: tuple[str, ...]) -> str | None:
    path = next(
        filter(os.path.isfile, _iterate_candidate_paths(needed_name, origin, search_paths)), None
    )
    return path and _simplify_path(path)


def _index_libraries_by_name(binaries: list[Binary]) -> dict[str, list[Binary]]:
    """Return the shared libraries among `binaries`, by file name and by soname."""
    libraries_by_name: dict[str, list[Binary]] = {}
    for binary in binaries:
        if binary.container and binary.container.shared_library:
            for name in {
                _normalize_library_name(binary.path),
                _normalize_library_name(binary.container.soname),
            }:
                libraries_by_name.setdefault(name, []).append(binary)
    return libraries_by_name


def _iterate_dependencies(dependents: list[Binary]) -> Iterator[tuple[Binary, str, str | None]]:
    """Yield (binary, needed library name, resolved path or None) for each of `dependents`.

    The caller may append to `dependents` while iterating. Each path is resolved once.
    """
    resolve_library = cache(_resolve_library)
    for binary in dependents:
        if binary.container is None or not binary.container.needed_libraries:
            continue
        origin = _get_origin(binary.path)
        for needed_name in binary.container.needed_libraries:
            yield (
                binary,
                needed_name,
                resolve_library(needed_name, origin, binary.container.search_paths),
            )


def find_libraries(binaries: list[Binary], workers: WorkerPool) -> list[Library]:
    """Return the libraries that `binaries` need.

    Those not among them are opened, but not decoded.
    """
    libraries_by_name, get_real_path = _index_libraries_by_name(binaries), cache(os.path.realpath)
    input_libraries: dict[str, Binary] = {}  # by path
    external_paths: dict[str, str] = {}  # real path -> the first path that resolved to it
    dependent_paths: dict[str, list[str]] = defaultdict(list)  # by the path of a library
    # A library without a mapping joins this list once it is needed, since it may need others.
    dependents = [binary for binary in binaries if not (binary.skipped or binary.is_build_tool)]
    for dependent, needed_name, path in _iterate_dependencies(dependents):
        real_path = get_real_path(path) if path else None
        same_name = libraries_by_name.get(_normalize_library_name(needed_name), [])
        # If the dynamic loader would find no file, any input with the same name matches.
        matches = (
            binary for binary in same_name if not path or get_real_path(binary.path) == real_path
        )
        if library := next(matches, None):
            if library.skipped and library.path not in input_libraries:
                dependents.append(library)
            input_libraries.setdefault(library.path, library)
            dependent_paths[library.path].append(dependent.path)
        elif path and real_path and not is_third_party(real_path) and not same_name:
            dependent_paths[external_paths.setdefault(real_path, path)].append(dependent.path)
    opened = workers.map_batches(
        make_batch_function(open_first_object), external_paths.values(), [1] * len(external_paths)
    )
    files = {path: library.file for path, library in input_libraries.items()}
    # A file that cannot be opened as an object cannot be loaded either.
    files |= {
        path: file
        for path, file in zip(external_paths.values(), opened, strict=True)
        if not isinstance(file, TaskFailure)
    }
    return [
        Library(
            file, dependent_paths[path][0], path in input_libraries, tuple(dependent_paths[path])
        )
        for path, file in files.items()
    ]
