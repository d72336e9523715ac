"""Recognise the Rust sources that cargo-llvm-cov omits by default."""

import os
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path, PurePath
from typing import Any
lazy import tomllib

from covlint.support.files import try_read_bytes

# Matched with the path below the workspace root.
_TEST_SOURCE = re.compile(r"(^|/)(tests|examples|benches)/|(^|[/_-])tests\.rs$")
_DEPENDENCY_TABLES = ("dependencies", "dev-dependencies", "build-dependencies")


class CargoSourceClassifier:
    """Classifies sources by the files of cargo in their ancestors. Reads each directory once."""

    def __init__(self) -> None:
        self._read_manifest = cache(_read_manifest)
        self._is_file = cache(os.path.isfile)
        self._is_target_directory = cache(_is_target_directory)

    def is_vendored(self, path: str | None) -> bool:
        """Return whether `path` is in a package that `cargo vendor` copied.

        A package that contains the working directory is the project itself.
        """
        package = self._find_package(path) if path else None
        return (
            package is not None
            and self._is_file(package / ".cargo-checksum.json")
            and not Path.cwd().is_relative_to(os.path.realpath(package))
        )

    def select_root_sources(self, paths: Iterable[str]) -> set[str]:
        """Return those of the vendored `paths` whose package can be the root of the build.

        Such a package is not below another manifest, and no package of `paths` depends on it.
        """
        package_by_path = {path: package for path in paths if (package := self._find_package(path))}
        manifests = {package: self._read_manifest(package) for package in package_by_path.values()}
        dependency_names = set().union(*map(_collect_dependency_names, manifests.values()))
        roots = {
            package
            for package, manifest in manifests.items()
            if str(_get_table(manifest, "package").get("name")) not in dependency_names
            and self._find_package(str(package)) is None
        }
        return {path for path, package in package_by_path.items() if package in roots}

    def is_omitted_by_default(self, path: str | None, name: str) -> bool:
        """Return whether the source is a test, an example, a benchmark or a build script's output.

        `path` is None for a missing source. Then its report `name` is matched, if that is relative.
        """
        if not name.endswith(".rs"):
            return False
        if path is None:
            return not re.match(r"(\w:)?/", name) and bool(_TEST_SOURCE.search(name))
        package = self._find_package(path)
        for directory in PurePath(path).parents:
            if directory == package:  # a package may itself be checked out in a target directory
                break
            if self._is_target_directory(directory):
                return True
        if package is None:
            return False
        relative_path = PurePath(path).relative_to(self._find_workspace_root(package))
        return bool(_TEST_SOURCE.search(relative_path.as_posix()))

    def _find_package(self, path: str) -> PurePath | None:
        """Return the nearest ancestor of `path` that has a manifest."""
        parents = PurePath(path).parents
        return next((parent for parent in parents if self._is_file(parent / "Cargo.toml")), None)

    def _find_workspace_root(self, package: PurePath) -> PurePath:
        """Return the nearest workspace that does not exclude `package`, or else `package`."""
        for directory in (package, *package.parents):
            workspace = self._read_manifest(directory).get("workspace")
            if not isinstance(workspace, dict):
                continue
            excluded = workspace.get("exclude")
            if not isinstance(excluded, list) or not any(
                package.is_relative_to(directory / str(entry)) for entry in excluded
            ):
                return directory
        return package


def _read_manifest(directory: PurePath) -> dict[str, Any]:
    """Return the `Cargo.toml` of `directory`; empty if it is missing or invalid."""
    content = try_read_bytes(os.path.join(directory, "Cargo.toml")) or b""
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except ValueError, RecursionError:
        return {}


def _get_table(table: object, key: str) -> dict[str, Any]:
    """Return the TOML table `table[key]`; empty if either is not a table."""
    value = table.get(key) if isinstance(table, dict) else None
    return value if isinstance(value, dict) else {}


def _collect_dependency_names(manifest: dict[str, Any]) -> set[str]:
    """Return the names of the other packages that `manifest` depends on, for any target."""
    tables = (
        _get_table(scope, key)
        for scope in (manifest, *_get_table(manifest, "target").values())
        for key in _DEPENDENCY_TABLES
    )
    names = {str(_get_table(table, key).get("package", key)) for table in tables for key in table}
    return names - {str(_get_table(manifest, "package").get("name"))}


def _is_target_directory(directory: PurePath) -> bool:
    """Cargo writes `.rustc_info.json`, and a `CACHEDIR.TAG` if it creates the directory."""
    tag = try_read_bytes(os.path.join(directory, "CACHEDIR.TAG")) or b""
    return b"created by cargo" in tag or os.path.isfile(os.path.join(directory, ".rustc_info.json"))
