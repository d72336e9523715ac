"""Resolve the name that the user typed to the functions that have it."""

import re
from collections import defaultdict
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice

import numpy as np

from covlint.coverage.original_names import look_up_names, restore_original_names
from covlint.explanation.function_paths import parse_function_path
from covlint.model import Build
from covlint.model.ownership import normalize_path
from covlint.model.records.file_table import NO_FILE
from covlint.support.arrays import Ints
from covlint.support.escaping import decode_text
from covlint.toolchain.demangle import demangle_name
from covlint.toolchain.function_names import LOCAL_PREFIX
from covlint.toolchain.short_names import RUST_HASH, strip_parameters, strip_return_type

MAX_SIMILAR_NAMES = 5
MAX_COMPARED_NAMES = 20_000  # for a suggestion, since each must be demangled
_FILE_AND_NAME = re.compile(r"([^:<(]+\.[\w+]+)[:;](?!:)(.+)", re.DOTALL)
_TYPE_ARGUMENTS = re.compile(r"(?<=[\w:])<")
_LEADING_CONST = re.compile(r"(?<=[(,<])\s*const\s+([\w ]*\w(?:<[^<>]*>)?)")
_SCOPE = re.compile(r"\w+::")


@dataclass(frozen=True, kw_only=True)
class QueriedFunction:
    """The records with a matching name that start at one position."""

    file: int  # the file index
    line: int
    end_line: int
    symbols_by_row: dict[int, bytes]  # by record table row


def _normalize_spelling(name: str) -> str:
    """Return `name` without spaces, scopes and a Rust hash, and with `const` after its type."""
    name = _SCOPE.sub("", RUST_HASH.sub("", name).replace("::<", "<"))
    return _LEADING_CONST.sub(r"\1 const", name).replace(" ", "")


class FunctionQuery:
    """A plain, qualified, demangled or mangled name, optionally after `FILE:`."""

    def __init__(self, text: str) -> None:
        self.text = text
        match = _FILE_AND_NAME.fullmatch(text)
        self._file_suffix, self._name = (
            (normalize_path(match[1]), match[2]) if match else ("", text)
        )
        self.path = parse_function_path(self._name)
        self._symbol = self._name.encode(errors="surrogateescape")
        # A mangled name contains each ASCII identifier of its function.
        identifier = re.fullmatch(r"~?(\w+)", self.path.name, re.ASCII)
        self.required_text = identifier[1].encode() if identifier else b""

    def matches_file(self, path: str) -> bool:
        return not self._file_suffix or f"/{normalize_path(path)}".endswith(f"/{self._file_suffix}")

    def matches_symbol(self, symbol: bytes, *, ignores_empty_parameters: bool) -> bool:
        if self.required_text.removeprefix(b"_") not in symbol:
            return False
        prefix = LOCAL_PREFIX.match(symbol)
        mangled = symbol[prefix.end() :] if prefix else symbol
        if self._symbol in (symbol, mangled) or (  # Mach-O symbols have another underscore
            self._symbol == b"_" + mangled and mangled.startswith((b"_Z", b"_R", b"$s"))
        ):
            return True
        if not self.path.name:
            return False
        demangled = demangle_name(symbol)
        name = self._name.removesuffix("()") if ignores_empty_parameters else self._name
        return self._matches_scopes(demangled) and _matches_signature(name, demangled)

    def _matches_scopes(self, demangled: str) -> bool:
        query, path = self.path, parse_function_path(demangled)

        def ends_with(components: tuple[str, ...], suffix: tuple[str, ...]) -> bool:
            suffix = suffix[1:] if suffix[0] == "crate" and len(suffix) > 1 else suffix
            is_absolute = self._name.startswith("::")
            return suffix == (components if is_absolute else components[-len(suffix) :])

        if query.trait_components:
            return ends_with(path.components, query.components) and ends_with(
                path.trait_components, query.trait_components
            )
        return ends_with(path.components, query.components) or ends_with(
            path.trait_components, query.components
        )


def _matches_signature(query: str, demangled: str) -> bool:
    """Return whether `demangled` has the parameters and type arguments that `query` spells out."""
    query, demangled = strip_return_type(query), strip_return_type(demangled)
    query_head, head = strip_parameters(query), strip_parameters(demangled)
    if query_head != query and not query.endswith("operator()"):
        expected, actual = query[len(query_head) :], demangled[len(head) :]
        expected, actual = (_normalize_spelling(text) for text in (expected, actual))
        if expected.replace("(void)", "()") not in (actual, actual.removesuffix("const")):
            return False
    if "operator" in query_head or not (arguments := _TYPE_ARGUMENTS.search(query_head)):
        return True
    spelled_out = query_head[arguments.start() : query_head.rfind(">") + 1]
    return _normalize_spelling(spelled_out) in _normalize_spelling(head)


class FunctionIndex:
    """The names of the records `rows` of `build`."""

    def __init__(self, build: Build, rows: Ints) -> None:
        self._record_table = record_table = build.record_table
        rows = rows[record_table.has_lines[rows]]
        self._rows = rows = rows[record_table.start_file[rows] != NO_FILE]
        binaries = [binary for binary in build.binaries if binary.has_functions]
        stored_names = look_up_names(binaries, record_table.name_hash[rows])
        symbols = restore_original_names(stored_names, record_table, rows, binaries)
        self._symbols = [
            symbol or build.selection.record_set.get_name(row) or b""
            for row, symbol in zip(rows.tolist(), symbols, strict=True)
        ]

    def find_functions(self, query: FunctionQuery) -> list[QueriedFunction]:
        """Return the functions that `query` names, by position.

        `f()` selects the overload without parameters if there is one, and else every `f`.
        """
        functions = self._find_matches(query, ignores_empty_parameters=False)
        if functions or not query.text.endswith("()"):
            return functions
        return self._find_matches(query, ignores_empty_parameters=True)

    def _find_matches(
        self, query: FunctionQuery, *, ignores_empty_parameters: bool
    ) -> list[QueriedFunction]:
        record_table, spans = self._record_table, self._record_table.mappings.spans
        matches = {
            row: symbol
            for row, symbol in zip(self._rows.tolist(), self._symbols, strict=True)
            if query.matches_symbol(symbol, ignores_empty_parameters=ignores_empty_parameters)
            and query.matches_file(record_table.get_start_path(row) or "")
        }
        # clang starts a constructor at its initializers, but its placeholder at its body.
        real_starts: dict[tuple[int, int], tuple[int, int]] = {}
        by_position: dict[tuple[int, int, int], dict[int, bytes]] = defaultdict(dict)
        for row in sorted(matches, key=lambda row: bool(record_table.is_unused[row])):
            file, mapping = int(record_table.start_file[row]), record_table.mapping[row]
            start = int(spans.line[mapping]), int(spans.column[mapping])
            if record_table.is_unused[row]:
                start = real_starts.get((file, int(spans.end_line[mapping])), start)
            else:
                real_starts[file, int(spans.end_line[mapping])] = start
            by_position[file, *start][row] = matches[row]
        return [
            QueriedFunction(
                file=file,
                line=line,
                end_line=int(
                    record_table.take_mapping_column(spans.end_line, np.array(list(symbols))).max()
                ),
                symbols_by_row=symbols,
            )
            for (file, line, _), symbols in sorted(by_position.items())
        ]

    def find_similar_names(self, query: FunctionQuery) -> list[str]:
        """Return the names of functions whose last component is equal or close to `query`'s."""
        name = query.path.name.lower()
        fragments = [fragment.encode(errors="replace") for fragment in {name[:3], name[-3:]}]
        symbols = list(dict.fromkeys(self._symbols))
        if len(symbols) > MAX_COMPARED_NAMES:
            symbols = [
                symbol for symbol in symbols if any(map(symbol.lower().__contains__, fragments))
            ]
        by_name = defaultdict(list)
        for symbol in islice(symbols, MAX_COMPARED_NAMES):
            demangled = demangle_name(symbol) or decode_text(symbol)
            path = parse_function_path(demangled)
            is_same_name = path.name == query.path.name
            by_name[path.name.lower()].append(
                strip_return_type(demangled) if is_same_name else "::".join(path.components[-2:])
            )
        close_names = get_close_matches(name, by_name, n=MAX_SIMILAR_NAMES, cutoff=0.7)
        close_names += sorted((other for other in by_name if name and name in other), key=len)
        suggestions = (spelling for other in close_names for spelling in sorted(by_name[other]))
        return list(dict.fromkeys(filter(None, suggestions)))[:MAX_SIMILAR_NAMES]
