"""The source paths of all translation units. A "file" is an index into them."""

import os
from collections.abc import Mapping
from functools import cached_property
from itertools import chain

import numpy as np

from covlint.formats.mapping.units import Unit
from covlint.model.ownership import get_base_name, is_third_party
from covlint.support.arrays import Ints, Mask, compute_offsets, mark_missing

NO_FILE = -1


class FileTable:
    """Each column by file has a last element for NO_FILE."""

    def __init__(
        self,
        units: list[Unit],
        compilation_dir: str | None,
        aliases: Mapping[str, str] = frozendict(),
    ) -> None:
        """`aliases` has, by stored path, the path that receives its counts."""
        self.units, self._compilation_dir = units, compilation_dir
        directory = os.fsencode(compilation_dir or "")
        unit_paths = [unit.resolve_paths(directory) for unit in units]
        # Unlike a set, a dict keeps the order, whose sorted runs make the sort faster.
        self.paths = sorted(dict.fromkeys(chain(*unit_paths, aliases.values())))
        index_by_path = {path: index for index, path in enumerate(self.paths)}
        # The last unit is empty, and represents NO_UNIT.
        self.unit_sizes: Ints = np.array([*map(len, unit_paths), 0], np.int32)
        self._unit_starts = compute_offsets(self.unit_sizes)[:-1]
        files = map(index_by_path.__getitem__, chain.from_iterable(unit_paths))
        self._unit_files = np.array([*files, NO_FILE], np.int32)
        self.canonical: Ints = np.array([*range(len(self.paths)), NO_FILE], np.int32)
        for path, target in aliases.items():
            self.canonical[index_by_path[path]] = index_by_path[target]
        self.is_third_party: Mask = np.array([*map(is_third_party, self.paths), True])

    def with_aliases(self, aliases: Mapping[str, str]) -> FileTable:
        return FileTable(self.units, self._compilation_dir, aliases)

    @cached_property
    def compiled_sources(self) -> dict[tuple[int, int, int], list[tuple[str, str]]]:
        """By a unit's identity, the base name and path of each file that it compiles."""

        def list_sources(unit_index: int, unit: Unit) -> list[tuple[str, str]]:
            files = self.get_unit_files(unit_index)
            paths = (self.paths[files[index]] for index in unit.find_source_file_indexes())
            return [(get_base_name(path), path) for path in paths]

        return {unit.identity: list_sources(index, unit) for index, unit in enumerate(self.units)}

    def get_stored_files(self, unit: Ints, index: Ints) -> Ints:
        """Return the file at each `index` in the list of each `unit`, or NO_FILE."""
        is_missing = (index < 0) | (index >= self.unit_sizes.take(unit))
        return self._unit_files.take(mark_missing(self._unit_starts.take(unit) + index, is_missing))

    def get_unit_files(self, unit: int) -> Ints:
        """Return the files of `unit` as stored, without applying the aliases."""
        start = self._unit_starts[unit]
        return self._unit_files[start : start + self.unit_sizes[unit]]

    def resolve_path(self, unit: int, index: int) -> str | None:
        """Return the stored path at `index` in the list of `unit`; None if it is out of range."""
        exists = 0 <= index < self.unit_sizes[unit]
        return self.paths[self._unit_files[self._unit_starts[unit] + index]] if exists else None
