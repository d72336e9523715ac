"""Decide whether uninstrumented code is proven to make the coverage percentage wrong."""

import os
from functools import cached_property

from covlint.model.build import Build
from covlint.model.missing import UninstrumentedSource


class UninstrumentedCode:
    def __init__(self, build: Build) -> None:
        self._build = build

    @cached_property
    def _loaded_paths(self) -> set[str]:
        """The paths of the binaries that wrote a profile, and of the libraries that they need."""
        paths = {binary.path for binary in self._build.selection.profiled_binaries}
        while needed_paths := {
            library.file.path
            for library in self._build.libraries
            if library.file.path not in paths and not paths.isdisjoint(library.user_paths)
        }:
            paths |= needed_paths
        return paths

    @cached_property
    def _loaded_sources(self) -> set[str]:
        """The `key` of each source that is proven to be in one of `_loaded_paths`."""
        unmapped, paths = self._build.unmapped, self._loaded_paths
        sources = [source for binary, source in unmapped.sources if binary.path in paths]
        for library in unmapped.libraries:
            if library.location.path in paths:
                sources += library.sources
        return {source.key for source in sources if source.is_proven}

    @cached_property
    def _driver_directories(self) -> set[str]:
        """The directories that have an uninstrumented driver and no source of the report."""
        missing = self._build.missing_code
        drivers = (source for source in missing.program_sources if source.is_driver)
        directories = {os.path.dirname(source.key) for source in drivers}
        return directories - {os.path.dirname(path) for path in missing.real_paths_in_report}

    def invalidates_report(self, source: UninstrumentedSource) -> bool:
        """Return whether `source` is code under test that is proven to be in a program that ran.

        Test drivers and their helpers are often uninstrumented on purpose.
        """
        may_be_test = (
            source.is_driver
            or self._build.sources.project_roots.has_test_name(source.path)
            or os.path.dirname(source.key) in self._driver_directories
        )
        return source.key in self._loaded_sources and not may_be_test
