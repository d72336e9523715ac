"""A program or shared library, and which of its compile units its mapping accounts for."""

import re
from collections import Counter
from functools import cached_property, lru_cache

import numpy as np

from covlint.containers.dwarf.compile_units import SWIFT_RUNTIME, is_toolchain_unit
from covlint.containers.objects import ObjectFile
from covlint.formats.mapping.units import Unit
from covlint.loading.uninstrumented.candidates import INSTRUMENTABLE_LANGUAGES
from covlint.loading.uninstrumented.evidence import extract_source_names
from covlint.loading.uninstrumented.project_sources import ProjectSources
from covlint.model.inputs.binary import Binary
from covlint.model.ownership import get_base_name
from covlint.support.arrays import find_indexes
from covlint.support.escaping import decode_text
from covlint.toolchain.languages import detect_language

MERGED_BY_LTO, RUST_UNIT = b"ld-temp.o", b"-cgu."
_FILE_PREFIX = re.compile(rb"^[^\[]*[:;]")  # of a static function
_GOOGLETEST = re.compile(r"g(test|mock)(-all|_main)\.cc")  # in most C++ tests, and prebuilt


@lru_cache(1 << 16)
def parse_source_name(symbol: bytes) -> str | None:
    """Return the base name of the file symbol `symbol`, or None unless it may be first-party."""
    name = get_base_name(decode_text(symbol))
    is_source = detect_language(name) in INSTRUMENTABLE_LANGUAGES and not is_toolchain_unit(name)
    return name if is_source and not _GOOGLETEST.fullmatch(name) else None


class LinkedBinary:
    def __init__(self, file: ObjectFile, binary: Binary | None, project: ProjectSources) -> None:
        """`binary` is None for a library that was opened but not decoded."""
        self.file, self.binary, self._project = file, binary, project
        self.label = binary.label if binary else file.path
        symbols = file.container.unit_names if file.container else ()
        self._names = list(filter(None, map(parse_source_name, symbols)))
        joined = b"\0".join(symbols)
        last_files = (
            b"\0".join(name for unit in self._units for name in unit.filenames[-1:]) + b"\0"
        )
        self.is_rust = RUST_UNIT in joined or b".rs\0" in last_files
        # Swift names its units after their objects, and full LTO merges all units.
        hides_names = SWIFT_RUNTIME.encode() in joined or MERGED_BY_LTO in joined
        self.has_all_unit_names = bool(self._names or RUST_UNIT in joined) and not hides_names

    @property
    def _units(self) -> list[Unit]:
        return self.binary.units if self.binary else []

    @cached_property
    def mapped_names(self) -> Counter[str]:
        """For each source name, the number of units that map a compiled source of that name."""
        compiled = self.binary.contents.record_table.files.compiled_sources if self.binary else {}
        return Counter(name for unit in self._units for name, _ in compiled.get(unit.identity, ()))

    @cached_property
    def mapped_keys(self) -> set[str]:
        """The `FirstPartySource.key` of each file in which the binary has regions."""
        if self.binary is None:
            return set()
        record_table = self.binary.contents.record_table
        has_regions = record_table.mark_files_with_regions(self.binary.contents.records)
        return self._project.get_file_keys(np.flatnonzero(has_regions).tolist())

    @cached_property
    def counter_only_names(self) -> set[bytes]:
        """The names, as in the source, of functions whose unit has counters but no mapping."""
        if self.binary is None or not self.binary.has_functions:
            return set()
        functions = self.binary.get_functions()
        symbols = filter(None, functions.get_names(functions.unmapped_unit_hashes))
        return {
            name
            for symbol in symbols
            for name in extract_source_names(_FILE_PREFIX.sub(b"", symbol))
        }

    def count_unmapped_units(self, names: list[str] | None = None) -> Counter[str]:
        """Count the unit `names` (by default, the file symbols) that the mapping does not
        explain.
        """
        name_counts = Counter(self._names if names is None else names)
        return name_counts - self.mapped_names if name_counts else name_counts

    def lacks_record(self, name_hashes: list[int]) -> bool:
        """Return whether any of `name_hashes`, which have symbols, has no function record."""
        if self.binary is None or not name_hashes:
            return bool(name_hashes)
        contents = self.binary.contents
        recorded = contents.record_table.name_hash[contents.selected_rows]
        return bool((find_indexes(recorded, np.array(name_hashes, np.uint64)) < 0).any())
