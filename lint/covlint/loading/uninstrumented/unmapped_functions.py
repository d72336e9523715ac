"""Find functions that have code but no regions, in files that the report has.

The text proposes a function, and a symbol without a record proves that it was compiled.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter

import numpy as np

from covlint.formats.names import hash_name
from covlint.loading.sources.source_code import UnchangedSources
from covlint.loading.uninstrumented.evidence import search_symbols
from covlint.loading.uninstrumented.linked_binary import LinkedBinary
from covlint.loading.uninstrumented.unit_search import UnitSearch
from covlint.model.missing import UnmappedFunction
from covlint.model.records.record_table import RecordTable
from covlint.model.sources import Sources
from covlint.source.definitions import C_FUNCTION
from covlint.source.rust_attributes import find_functions_with_macros
from covlint.source.syntax import Block, LineAndColumn, SourceCode
from covlint.support.arrays import Ints, argsort_stable, iterate_rows
from covlint.support.escaping import decode_text
from covlint.toolchain.demangle import demangle_name
from covlint.toolchain.languages import MODULE_SUFFIXES
from covlint.toolchain.short_names import get_unqualified_name

# The first crate in a v0 symbol is the one that defines it.
_CRATE_ROOT = re.compile(rb"Cs[0-9A-Za-z]{1,12}_")
# A demangled C++ name is followed by the module that it is attached to.
_MODULE_NAME = re.compile(r"@[\w.]+(?::[\w.]+)?")


@dataclass(frozen=True, kw_only=True)
class _Candidate:
    name: bytes
    lines: tuple[int, ...]
    macro: bytes | None


class _FunctionSpans:
    """The source ranges of the records that start in one file."""

    def __init__(self, record_table: RecordTable, rows: Ints) -> None:
        self._record_table, self._rows = record_table, rows

    @cached_property
    def _spans(self) -> list[tuple[LineAndColumn, int]]:
        spans, mappings = self._record_table.mappings.spans, self._record_table.mapping[self._rows]
        columns = spans.line[mappings], spans.column[mappings], spans.end_line[mappings]
        return sorted({((line, column), end) for line, column, end in iterate_rows(*columns)})

    def select_spans(self, block: Block) -> list[tuple[LineAndColumn, int]]:
        """Return the start and the last line of each record that starts in `block`."""
        first, stop = (
            bisect_left(self._spans, position, key=itemgetter(0))
            for position in ((block.start[0], 0), block.end)
        )
        return self._spans[first:stop]

    def list_unmapped_lines(self, function: Block, code: SourceCode) -> tuple[int, ...]:
        """Return the lines of `function` that no closure maps; none if its body has a record."""
        spans = self.select_spans(function)
        if any(start <= function.body_start for start, _ in spans):
            return ()
        mapped = {line for (first, _), last in spans for line in range(first, last + 1)}
        if mapped and mapped.issuperset(
            code.list_code_lines(function.body_start[0] + 1, function.end[0] - 1)
        ):
            return ()
        lines = code.list_code_lines(function.start[0], function.end[0])
        return tuple(line for line in lines if line not in mapped)


def _find_candidates(record_table: RecordTable, sources: Sources) -> dict[int, list[_Candidate]]:
    """Return the functions without regions in Rust files and module interfaces, by file index."""
    paths = record_table.paths
    files = [
        file
        for file, source in sources.files.items()
        if source.may_hide_function or paths[file].endswith(MODULE_SUFFIXES)
    ]
    if not files:
        return {}
    rows = argsort_stable(record_table.start_file)
    file_starts = record_table.start_file[rows].searchsorted(np.arange(len(paths) + 1))
    unchanged, candidates = UnchangedSources(record_table, sources, sources.changes), {}
    for file in files:
        if code := unchanged.read_code(file):
            spans = _FunctionSpans(record_table, rows[file_starts[file] : file_starts[file + 1]])
            candidates[file] = list(_iterate_candidates(code, spans, record_table.is_rust[file]))
    return {file: functions for file, functions in candidates.items() if functions}


def _iterate_candidates(
    code: SourceCode, spans: _FunctionSpans, is_rust: bool
) -> Iterator[_Candidate]:
    functions = (
        find_functions_with_macros(code, lambda item: bool(spans.select_spans(item)))
        if is_rust
        else [(function, None) for function in code.find_blocks(C_FUNCTION)]
    )
    for function, macro in functions:
        if function.header[1] and (lines := spans.list_unmapped_lines(function, code)):
            yield _Candidate(name=function.header[1], lines=lines, macro=macro)


def _get_crate(symbol: bytes) -> bytes | None:
    """Return the crate that defines the Rust `symbol`; None if it is not in v0 mangling."""
    match = _CRATE_ROOT.search(symbol) if symbol.startswith(b"_R") else None
    return match[0] if match else None


def _get_function_name(symbol: bytes) -> bytes | None:
    """Return the unqualified name of a Rust function, or of a C++ function in a module."""
    demangled = demangle_name(symbol)
    if symbol.startswith(b"_R"):
        return get_unqualified_name(demangled).encode()
    name = demangled.partition("(")[0]
    # A constructor has symbols without records, and so has a template from a system header.
    scopes = _MODULE_NAME.sub("", name).split("::")
    is_plain = "@" in name and "<" not in name and scopes[-2:] != [scopes[-1]] * 2
    return scopes[-1].partition("[")[0].encode() if is_plain else None


def _find_unrecorded_symbols(
    linked: LinkedBinary, search: UnitSearch, prefix: bytes, names: set[bytes]
) -> set[tuple[bytes | None, bytes | None]]:
    """Return the crate and the name of each symbol for `names` that has no record in `linked`."""
    symbols = search.run_search(search_symbols, linked, prefix, names) or []
    return {
        (_get_crate(symbol), _get_function_name(symbol))
        for symbol in symbols
        if linked.lacks_record([hash_name(symbol)])
    }


def find_unmapped_functions(
    record_table: RecordTable, sources: Sources, programs: list[LinkedBinary], search: UnitSearch
) -> Iterator[UnmappedFunction]:
    """Yield each such function once for each of `programs` that has its code."""
    candidates = _find_candidates(record_table, sources)
    for linked in programs if candidates else ():
        assert linked.binary is not None
        rows = linked.binary.contents.selected_rows
        files, first_indexes = np.unique(record_table.start_file[rows], return_index=True)
        crates_by_prefix: dict[bytes, dict[int, bytes | None]] = defaultdict(dict)
        for file, name_hash in iterate_rows(files, record_table.name_hash[rows[first_indexes]]):
            if file in candidates:
                crate = _get_crate(linked.binary.get_function_id(name_hash).name or b"")
                crates_by_prefix[b"_R" if record_table.is_rust[file] else b"_Z"][file] = crate
        for prefix, crate_by_file in crates_by_prefix.items():
            names = {candidate.name for file in crate_by_file for candidate in candidates[file]}
            symbols = _find_unrecorded_symbols(linked, search, prefix, names)
            yield from (
                UnmappedFunction(
                    binary=linked.binary,
                    file=file,
                    name=decode_text(candidate.name),
                    lines=candidate.lines,
                    macro=decode_text(candidate.macro) if candidate.macro else None,
                )
                for file, crate in crate_by_file.items()
                for candidate in candidates[file]
                if (crate, candidate.name) in symbols
            )
