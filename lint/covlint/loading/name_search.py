"""Recover missing names from their hashes, by hashing candidates from symbols and DWARF."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from covlint.containers.base import Format
from covlint.containers.objects import ObjectFile, get_format_reader
from covlint.containers.symbols import Symbol
from covlint.containers.view import MAX_NAME_LENGTH, Buffer, MalformedInputError
from covlint.formats.names import hash_names
from covlint.formats.sections import read_section_contents
from covlint.model.records.names import NameTable
from covlint.model.records.recovered_names import RecoveredNames, make_empty_recovered_names
from covlint.support.arrays import Hashes, find_indexes, sort_unique, unite_values
from covlint.support.errors import LimitError
from covlint.toolchain.languages import MAIN_FILE_SUFFIXES

COUNTER_PREFIXES = (b"__prof", b"___prof", b"l___prof", b".L__prof")
COUNTER_SYMBOL = re.compile(rb"(?:l_|\.L|_)?__prof([cd])_(.+)", re.DOTALL)
# The symbols of the instrumentation, which are numerous and are not functions.
INSTRUMENTATION_PREFIXES = (*COUNTER_PREFIXES, b"__covrec_", b"___covrec_")
OPTIMISER_SUFFIX = re.compile(rb"(\.llvm\.\d+|\.cold(\.\d+)?)+$")
# Every symbol is tried with every file name as its prefix; this bounds the product.
MAX_GUESSES = 3_000_000
# Debug-info correlation annotates each counter array with its function's name and with this key.
CORRELATION_KEY = b"CFG Hash"
MAX_OUTLINED_BODIES = 500
STRING_BATCH_BYTES = 1 << 20
GUESS_BATCH_SIZE = 1 << 14


@dataclass(frozen=True, kw_only=True)
class NameRecoveryRequest:
    file: ObjectFile
    missing_hashes: Hashes  # sorted
    query_hashes: Hashes  # the missing hashes for which every symbol and debug string is tried
    repeated_hashes: Hashes  # sorted; the names with several data records
    source_files: list[bytes]  # base names, from the units that have the queried names


def get_raw_base_name(path: bytes) -> bytes:
    """Return the last component of a POSIX or Windows `path`."""
    return path.replace(b"\\", b"/").rpartition(b"/")[2]


def _get_function_names(symbols: list[Symbol], may_add_underscore: bool) -> list[bytes]:
    """Return the possible spellings of `symbols` in the names section, in symbol table order."""
    names = []
    for symbol, _ in symbols:
        if not symbol.startswith(INSTRUMENTATION_PREFIXES):
            stem = OPTIMISER_SUFFIX.sub(b"", symbol) if b"." in symbol else symbol
            names.append(b"main" if stem == b"__main_argc_argv" else stem)
            if may_add_underscore and stem.startswith(b"_"):
                names.append(stem[1:])
    return names


def _iterate_counter_spellings(name: bytes) -> Iterator[bytes]:
    """Yield the function names that `name`, from a counter symbol, may denote.

    In the counter symbol of a local function, the colon and any dashes are underscores.
    """
    yield name
    if b"." not in name:
        return
    for colon in islice(re.finditer(rb"(?<=\.)\w+?_", name), 4):
        file, function = name[: colon.end() - 1], name[colon.end() :]
        yield from {file + b":" + function, file.replace(b"_", b"-") + b":" + function}


def _add_file_prefixes(names: list[bytes]) -> Iterator[bytes]:
    """Yield `names` as local names. ELF lists local symbols after the name of their file."""
    prefix = None
    for name in names:
        if name.endswith(MAIN_FILE_SUFFIXES):
            prefix = get_raw_base_name(name) + b":"
        elif prefix and len(name) < MAX_NAME_LENGTH:
            yield prefix + name


def _iterate_outlined_names() -> Iterator[bytes]:
    """Yield clang's names for OpenMP bodies, which have no symbol once they are inlined."""
    for stem in (b".omp_outlined.", b".omp_outlined._debug__"):
        yield stem
        yield from (b"%s.%d" % (stem, index) for index in range(1, MAX_OUTLINED_BODIES))


def _match_guesses(sorted_hashes: Hashes, guesses: Iterable[bytes]) -> dict[int, bytes]:
    """Return, by hash, the `guesses` whose hash is in `sorted_hashes`."""
    names: dict[int, bytes] = {}
    guesses = iter(guesses)
    while len(names) < len(sorted_hashes) and (batch := list(islice(guesses, GUESS_BATCH_SIZE))):
        hashes = hash_names(batch)
        for index in np.flatnonzero(find_indexes(sorted_hashes, hashes) >= 0):
            names[int(hashes[index])] = batch[index]
    return names


def recover_from_other_inputs(
    missing_hashes: Hashes, names: NameTable, hashes_with_counters: Hashes
) -> RecoveredNames:
    """Look up the sorted `missing_hashes` in the `names` of all inputs.

    This is often the only source for an unused function, which has no symbol.
    """
    known_hashes = missing_hashes[names.contains_hashes(missing_hashes)]
    entries = zip(known_hashes.tolist(), names.lookup_names(known_hashes), strict=True)
    is_missing = find_indexes(missing_hashes, hashes_with_counters) >= 0
    return replace(
        make_empty_recovered_names(),
        names={name_hash: name for name_hash, name in entries if name},
        hashes_with_counters=sort_unique(hashes_with_counters[is_missing]),
    )


class _NameSearch:
    """The search of one binary. Its methods add to `recovered`."""

    def __init__(self, request: NameRecoveryRequest) -> None:
        self.request, self.recovered = request, make_empty_recovered_names()
        self.reached_guess_limit = False

    def get_remaining_hashes(self) -> Hashes:
        recovered_hashes = np.sort(np.fromiter(self.recovered.names, np.uint64))
        queries = self.request.query_hashes
        return queries[find_indexes(recovered_hashes, queries) < 0]

    def _record_counters(self, name_hashes: Iterable[int]) -> None:
        hashes = unite_values(
            self.recovered.hashes_with_counters, np.fromiter(name_hashes, np.uint64)
        )
        self.recovered = replace(self.recovered, hashes_with_counters=hashes)

    def _try_names(self, names: Iterable[bytes]) -> None:
        self.recovered.names.update(_match_guesses(self.get_remaining_hashes(), names))

    def _try_local_names(self, get_names: Callable[[], Iterable[bytes]]) -> None:
        guesses = (file + b":" + name for file in self.request.source_files for name in get_names())
        self._try_names(islice(guesses, MAX_GUESSES))
        if len(self.get_remaining_hashes()) and next(guesses, None) is not None:
            self.reached_guess_limit = True

    def search_counter_symbols(self, symbols: list[Symbol]) -> None:
        matches = [(COUNTER_SYMBOL.match(name), address) for name, address in symbols]
        addresses = {match[2]: address for match, address in matches if match and match[1] == b"c"}
        for name_hash, name in _match_guesses(self.request.repeated_hashes, addresses).items():
            self.recovered.counter_addresses[name_hash] = addresses[name]
        guesses = (
            name for match, _ in matches if match for name in _iterate_counter_spellings(match[2])
        )
        self.recovered.names.update(_match_guesses(self.request.missing_hashes, guesses))
        self._record_counters(self.recovered.names)

    def search_symbols(self, symbols: list[Symbol]) -> None:
        may_add_underscore = self.request.file.format not in (Format.ELF, Format.WASM)
        names = _get_function_names(symbols, may_add_underscore)
        self._try_names(names)
        self._try_names(_add_file_prefixes(names))
        self._try_local_names(_iterate_outlined_names)
        self._try_local_names(lambda: names)

    def search_debug_strings(self, data: Buffer, start: int, end: int) -> None:
        """Try every string in `data[start:end]`.

        That takes seconds, where walking the DWARF entries would take many minutes.
        """

        def iterate_strings() -> Iterator[bytes]:
            offset = start
            while offset < end:  # in batches: the section may have gigabytes
                stop = data.find(b"\0", offset + STRING_BATCH_BYTES, end) + 1 or end
                # A linker keeps `main` only as the suffix of `__profc_main`.
                yield from data[offset:stop].replace(b"__profc_", b"\0").split(b"\0")
                offset = stop

        is_correlated = data.find(CORRELATION_KEY + b"\0", start, end) >= 0
        queries = self.request.missing_hashes if is_correlated else self.get_remaining_hashes()
        names = _match_guesses(queries, iterate_strings())
        self.recovered.names.update(names)
        if is_correlated:
            self.recovered.debug_info_hashes.update(names)
            self._record_counters(names)
        self._try_local_names(iterate_strings)


def recover_names(request: NameRecoveryRequest) -> RecoveredNames:
    """Search the symbols and debug strings of `request.file` for its missing names."""
    file, search = request.file, _NameSearch(request)
    view, container = file.extent.open_view(), file.container

    def read_symbols(*prefixes: bytes) -> list[Symbol]:
        symbols: list[Symbol] = []  # keeps those that precede a malformed entry
        with suppress(MalformedInputError):
            symbols.extend(get_format_reader(file.format).read_symbols(view, *prefixes))
        return symbols

    search.search_counter_symbols(read_symbols(*COUNTER_PREFIXES))
    if len(search.get_remaining_hashes()):
        search.search_symbols(read_symbols())
    if len(request.missing_hashes) and container and (section := container.debug_strings):
        if not section.compressed:
            search.search_debug_strings(view.data, section.offset, section.offset + section.size)
        else:
            with suppress(LimitError):  # debug strings are only hints
                strings = read_section_contents(view, container, section)
                search.search_debug_strings(strings, 0, len(strings))
    is_incomplete = search.reached_guess_limit and len(search.get_remaining_hashes()) > 0
    return replace(search.recovered, reached_guess_limit=is_incomplete)
