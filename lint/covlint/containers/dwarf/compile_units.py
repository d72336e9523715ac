"""The source files that a binary was compiled from, whether or not they were instrumented."""

import ntpath
import posixpath
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import islice
from typing import NamedTuple

from covlint.containers.base import MAX_UNITS, Format
from covlint.containers.dwarf import locate
from covlint.containers.dwarf.sections import DebugInfo
from covlint.containers.elf import reader as elf_reader
from covlint.containers.elf.tables import Elf
from covlint.containers.view import MalformedInputError, View
from covlint.support.arrays import iterate_rows
from covlint.support.escaping import decode_text
from covlint.toolchain.languages import Language, detect_language
lazy from covlint.containers.coff import reader as coff_reader
lazy from covlint.containers.coff.tables import Coff
lazy from covlint.containers.dwarf.line_tables import read_source_files
lazy from covlint.containers.dwarf.units import UnitEntry, read_unit_entries
lazy from covlint.containers.macho.checks import MH_OBJECT
lazy from covlint.containers.macho.load_commands import MachO
lazy from covlint.containers.wasm.sections import WasmSections

# Regexes for the names of `DW_LANG_` constants.
DWARF_LANGUAGES: frozendict[Language, str] = frozendict(
    {
        "c": r"C\d*",
        "c++": r"C_plus_plus(_\d+)?",
        "objc": "ObjC(_plus_plus)?",
        "rust": "Rust",
        "swift": "Swift",
        "assembly": "Mips_Assembler|Assembly",
    }
)
# Source files that the toolchain links into every program or library.
STARTUP_FILE = re.compile(r"(crt(stuff|begin|end|fastmath|[1in])\w*|Scrt1|abi-note|elf-init)\.\w+")
SWIFT_RUNTIME = "SwiftRT-"
RUNTIME_PREFIXES = ("InstrProfiling", "GCDAProfiling", SWIFT_RUNTIME)
WINDOWS_ROOT = re.compile(r"[A-Za-z]:[\\/]|\\\\")
N_FUN, N_SO = 0x24, 0x64
IMAGE_SYM_CLASS_FILE = 103
MAX_UNITS_SEARCHED_FOR_HEADERS = 8
MAX_SKELETON_FILES = 64  # line table entries that are searched for a skeleton unit's main file


class CompileUnit(NamedTuple):
    path: str  # includes the compilation directory, if the binary records it
    language: Language
    has_code: bool
    producer: str


@dataclass(frozen=True, kw_only=True)
class _UnitTables:
    """The two descriptions of a binary's units: DWARF, and symbols as a fallback."""

    debug: DebugInfo
    read_symbol_units: Callable[[], Iterable[CompileUnit]] = tuple


@lru_cache(4096)  # programs share most of their units
def _join_path(*parts: bytes) -> str:
    """Join and normalize `parts`, with Windows rules if any of them has a Windows root."""
    names = [decode_text(part) for part in parts]
    path_module = ntpath if any(map(WINDOWS_ROOT.match, names)) else posixpath
    return str(path_module.normpath(path_module.join(*names)))


@cache
def _classify_dwarf_language(name: str) -> Language:
    """Return the language for `DW_LANG_<name>`."""
    for language, pattern in DWARF_LANGUAGES.items():
        if re.fullmatch(pattern, name):
            return language
    return "other"


def is_toolchain_unit(name: str) -> bool:
    """Return True if the file name `name` belongs to a runtime library or to startup code."""
    return name.startswith(RUNTIME_PREFIXES) or bool(STARTUP_FILE.fullmatch(name))


def _make_symbol_unit(path: str, has_code: bool) -> CompileUnit:
    return CompileUnit(path=path, language=detect_language(path), has_code=has_code, producer="")


def _convert_file_symbols(names: Iterable[bytes], has_code: bool) -> Iterator[CompileUnit]:
    """Yield a unit for each source file in `names`.

    A file symbol has only a name, so every unit gets the binary's `has_code`.
    """
    for name in map(decode_text, names):
        if name and not name.endswith(".o") and not STARTUP_FILE.fullmatch(name):
            yield _make_symbol_unit(name, has_code)


def _read_stab_units(macho: MachO) -> Iterator[CompileUnit]:
    """Yield the units in the stabs: each has a directory, a file, functions and an empty name."""
    symbol_types = macho.symbols["type"]
    source_rows = (symbol_types == N_SO).nonzero()[0]
    name_offsets = macho.symbols["name"][source_rows]
    preceding_function_counts = (symbol_types == N_FUN).cumsum()[source_rows]
    parts: list[bytes] = []
    initial_function_count = 0
    for offset, function_count in iterate_rows(name_offsets, preceding_function_counts):
        if name := macho.strings.read_name(offset) if offset > 1 else b"":
            parts, initial_function_count = [*parts[-1:], name], function_count
        elif parts:
            yield _make_symbol_unit(_join_path(*parts), function_count > initial_function_count)
            parts = []


def _open_elf_tables(view: View) -> _UnitTables:
    elf = Elf(view)
    return _UnitTables(
        debug=locate.locate_elf_debug_info(elf),
        read_symbol_units=lambda: _convert_file_symbols(
            elf_reader.read_unit_names(elf), elf_reader.has_code(elf)
        ),
    )


def _open_macho_tables(view: View) -> _UnitTables:
    macho = MachO(view)
    sections = ((section.name, macho.read_contents(section)) for section in macho.sections)
    linked = macho.header.file_type != MH_OBJECT
    return _UnitTables(
        debug=locate.collect_debug_info(sections, macho.header.byte_order, linked),
        read_symbol_units=lambda: _read_stab_units(macho),
    )


def _open_coff_tables(view: View) -> _UnitTables:
    coff = Coff(view)

    def read_file_symbols() -> Iterator[CompileUnit]:
        names = (
            symbol.auxiliary.partition(b"\0")[0]
            for symbol in coff.read_symbols()
            if symbol.storage_class == IMAGE_SYM_CLASS_FILE
        )
        has_code = any(section.size for section in coff_reader.list_code_sections(coff))
        return _convert_file_symbols(names, has_code)

    sections = (
        (section.name, view.clip_view(section.offset, section.size)) for section in coff.sections
    )
    return _UnitTables(
        debug=locate.collect_debug_info(sections, "<", coff.linked),
        read_symbol_units=read_file_symbols,
    )


def _open_wasm_tables(view: View) -> _UnitTables:
    module = WasmSections(view)
    return _UnitTables(debug=locate.collect_debug_info(module.custom, "<", module.linked))


TABLE_OPENERS = frozendict(
    {
        Format.ELF: _open_elf_tables,
        Format.MACHO: _open_macho_tables,
        Format.COFF: _open_coff_tables,
        Format.PE: _open_coff_tables,
        Format.WASM: _open_wasm_tables,
    }
)


def _open_tables(view: View, format: Format) -> _UnitTables:
    """Return the unit tables of `view`; they are empty if it is corrupt or `format` has none."""
    with suppress(MalformedInputError):
        if format in TABLE_OPENERS:
            return TABLE_OPENERS[format](view)
    return _UnitTables(debug=DebugInfo(sections={}, byte_order="<", linked=False))


def _iterate_unit_entries(debug: DebugInfo) -> Iterator[UnitEntry]:
    """Yield each unit's top entry. Without `.debug_info`, the DWARF parser is not imported."""
    if b"info" in debug.sections:
        yield from read_unit_entries(debug)


def _iterate_files(entry: UnitEntry) -> Iterator[tuple[str, bytes]]:
    """Yield the path and MD5 of each file in the line table of `entry`, main file first."""
    for file in read_source_files(entry):
        yield _join_path(entry.directory, file.directory, file.name), file.md5


def _find_skeleton_path(entry: UnitEntry) -> str | None:
    """Return the main file of the skeleton unit `entry`, or None if its line table has no source.

    That is the source with the same stem as the split file, or else the first source.
    """
    files = islice(_iterate_files(entry), MAX_SKELETON_FILES)
    sources = [path for path, _ in files if detect_language(path) != "other"]
    stem = ntpath.basename(decode_text(entry.split_file)).partition(".")[0]
    matches = [path for path in sources if ntpath.basename(path).partition(".")[0] == stem]
    return next(iter(matches + sources), None)


def _find_unit_path(entry: UnitEntry) -> str | None:
    """Return the main source file of `entry`, or None if it is unknown."""
    # rustc appends the name of the codegen unit: `src/lib.rs/@/demo.1a2b-cgu.0`.
    name = entry.name.partition(b"/@/")[0].partition(b"\\@\\")[0]
    return _join_path(entry.directory, name) if name else _find_skeleton_path(entry)


def _read_dwarf_units(debug: DebugInfo) -> Iterator[CompileUnit]:
    for entry in _iterate_unit_entries(debug):
        if path := _find_unit_path(entry):
            yield CompileUnit(
                path=path,
                language=detect_language(path)
                if entry.language is None
                else _classify_dwarf_language(entry.language),
                has_code=entry.has_code,
                producer=decode_text(entry.producer),
            )


def _collect_symbol_units(tables: _UnitTables) -> list[CompileUnit]:
    """Return the units in the symbols of `tables`, up to the first corrupt symbol."""
    units: list[CompileUnit] = []
    with suppress(MalformedInputError):
        units.extend(islice(tables.read_symbol_units(), MAX_UNITS))
    return units


def read_compile_units(view: View, format: Format) -> list[CompileUnit]:
    """Return the units of `view` from DWARF, or else from symbols, which lack the directory.

    Corrupt input yields fewer units, not an error.
    """
    tables = _open_tables(view, format)
    return list(islice(_read_dwarf_units(tables.debug), MAX_UNITS)) or _collect_symbol_units(tables)


def read_symbol_units(view: View, format: Format) -> list[CompileUnit]:
    """Return the units in the symbols of `view`, including those without debug information."""
    return _collect_symbol_units(_open_tables(view, format))


def read_unit_files(view: View, format: Format, units: Collection[str]) -> dict[str, list[str]]:
    """Map each unit path in `units` to the files that contributed code or types to the unit."""
    files_by_unit: dict[str, dict[str, bytes]] = {}
    for entry in _iterate_unit_entries(_open_tables(view, format).debug):
        if (path := _find_unit_path(entry)) and path in units:
            files_by_unit.setdefault(path, {}).update(_iterate_files(entry))
    return {path: list(files) for path, files in files_by_unit.items()}


def read_source_digests(
    view: View, format: Format, selected_paths: Collection[str] | None = None
) -> dict[str, bytes]:
    """Map each source path to its MD5 at compile time. Only DWARF 5 records digests.

    With `selected_paths`, only the first MAX_UNITS_SEARCHED_FOR_HEADERS units are read in full.
    A later unit contributes only its main file, and only if that is selected.
    """
    digests: dict[str, bytes] = {}
    for index, entry in enumerate(_iterate_unit_entries(_open_tables(view, format).debug)):
        files = _iterate_files(entry)
        if selected_paths is not None and index >= MAX_UNITS_SEARCHED_FOR_HEADERS:
            files = islice(files, 1 if _find_unit_path(entry) in selected_paths else 0)
        digests.update((path, md5) for path, md5 in files if any(md5))
    return digests
