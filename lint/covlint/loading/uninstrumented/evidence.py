"""Search a binary for evidence of compiled sources. These functions run in worker processes."""

import os
import re
from contextlib import suppress
from typing import NamedTuple

from covlint.containers.base import Format
from covlint.containers.dwarf.compile_units import (
    CompileUnit,
    read_compile_units,
    read_symbol_units,
    read_unit_files,
)
from covlint.containers.objects import ObjectFile, get_format_reader
from covlint.containers.view import MalformedInputError
from covlint.formats.names import hash_name

_CRATE_ROOT = re.compile(rb"Cs[0-9A-Za-z]{1,12}$")
_CRATE_ROOT_SIZE = 14
# C++ and Swift prefix each name component with its length. MSVC and Objective-C use punctuation.
_LENGTH_PREFIX = re.compile(rb"[1-9]\d{0,2}")
_DECORATED = re.compile(rb"(?:^\?|^[-+]\[\S+ )(\w+)")


class CompileUnits(NamedTuple):
    with_debug_info: list[CompileUnit]  # their paths include the directory
    names_only: list[CompileUnit]  # only the file name is known


def collect_compile_units(file: ObjectFile) -> CompileUnits:
    """Return the compile units of `file`, from its debug information and its symbols."""
    view = file.extent.open_view()
    units = dict.fromkeys(
        [*read_compile_units(view, file.format), *read_symbol_units(view, file.format)]
    )
    has_directory = {
        unit: "/" in unit.path or "\\" in unit.path or bool(unit.producer) for unit in units
    }
    return CompileUnits(
        with_debug_info=[unit for unit in units if has_directory[unit]],
        names_only=[unit for unit in units if not has_directory[unit]],
    )


def collect_unit_files(file: ObjectFile, units: set[str]) -> dict[str, list[str]]:
    """Return the source files of the compile units of `file` whose paths are in `units`."""
    return read_unit_files(file.extent.open_view(), file.format, units)


def search_function_names(file: ObjectFile, groups: list[list[bytes]]) -> list[bool]:
    """Return, for each of `groups`, whether any of its function names occurs in `file`."""
    view = file.extent.open_view()

    def contains_name(name: bytes) -> bool:
        return (
            view.find_bytes(name + b"\0") >= 0 or view.find_bytes(b"%d%b" % (len(name), name)) >= 0
        )

    return [any(map(contains_name, names)) for names in groups]


class Definitions(NamedTuple):
    hashes: list[list[int]]  # for each group of names, the name hashes of the defining symbols
    is_stripped: bool


def _read_symbol_names(file: ObjectFile) -> list[bytes]:
    """Return the names of the defined symbols, as the compiler spells them in a profile."""
    symbols: list[bytes] = []
    with suppress(MalformedInputError):
        symbols.extend(
            name for name, _ in get_format_reader(file.format).read_symbols(file.extent.open_view())
        )
    if file.format is Format.MACHO:
        return [symbol.removeprefix(b"_") for symbol in symbols]
    return symbols


def search_symbols(file: ObjectFile, prefix: bytes, names: set[bytes]) -> list[bytes]:
    """Return the symbols of `file` that have `prefix`, and one of `names` after its length."""
    # Rust separates a name that starts with an underscore from its length.
    pattern = re.compile(b"|".join(b"%d_?%b" % (len(name), re.escape(name)) for name in names))
    return [
        symbol
        for symbol in _read_symbol_names(file)
        if symbol.startswith(prefix) and pattern.search(symbol)
    ]


def find_definitions(file: ObjectFile, groups: list[list[bytes]]) -> Definitions:
    """Return the symbols of `file` that define a function of each of `groups`."""
    symbols = _read_symbol_names(file)
    symbols_by_name: dict[bytes, list[bytes]] = {name: [] for names in groups for name in names}
    for symbol in symbols:
        for name in extract_source_names(symbol):
            if name in symbols_by_name:
                symbols_by_name[name].append(symbol)
    hashes = [
        [hash_name(symbol) for name in names for symbol in symbols_by_name[name]]
        for names in groups
    ]
    return Definitions(hashes=hashes, is_stripped={b"main", b"_main"}.isdisjoint(symbols))


def extract_source_names(symbol: bytes) -> list[bytes]:
    """Return the identifiers in `symbol` that may be the function's name in the source."""
    if not symbol.startswith((b"_Z", b"$s")):
        return [symbol, *_DECORATED.findall(symbol)]
    prefixes = _LENGTH_PREFIX.finditer(symbol)
    return [symbol[prefix.end() : prefix.end() + int(prefix[0])] for prefix in prefixes]


def detect_crates(file: ObjectFile, crates: list[tuple[str, list[str]]]) -> list[bool]:
    """Return whether each of `crates`, (name, source paths) pairs, is linked into `file`.

    The evidence is a symbol that starts with its name, or a panic message with one of its paths.
    """
    view = file.extent.open_view()

    def contains_crate(name: bytes, files: list[str]) -> bool:
        mangled_name = b"%d%b" % (len(name), name)
        # rustc's newer symbols put a hash before the crate's name.
        prefixes = (
            view.clip_view(max(offset - _CRATE_ROOT_SIZE, 0), _CRATE_ROOT_SIZE).read_prefix(
                _CRATE_ROOT_SIZE
            )
            for offset in view.find_all_bytes(b"_" + mangled_name)
        )
        return (
            view.find_bytes(b"_ZN" + mangled_name) >= 0
            or any(_CRATE_ROOT.search(bytes(prefix)) for prefix in prefixes)
            or any(
                view.find_bytes(os.fsencode(path)) >= 0
                for path in files
                if not path.startswith("src")
            )
        )

    return [contains_crate(os.fsencode(name), files) for name, files in crates]
