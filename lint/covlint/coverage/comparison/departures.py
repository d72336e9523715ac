"""Decide why lines that are still in the source have left the report."""

import os
from collections.abc import Callable, Collection, Iterator
from enum import Enum
from functools import cache

import numpy as np

from covlint.analysis.lines import get_key_files, get_key_lines, make_line_keys
from covlint.coverage.comparison.alignment import LineMap
from covlint.coverage.comparison.snapshot import Snapshot, Source
from covlint.coverage.comparison.text_table import UNMATCHED
from covlint.coverage.data import find_file_rows
from covlint.source.disabled_code import (
    Guard,
    GuardKind,
    extract_code,
    find_conditional_modules,
    find_guards,
)
from covlint.source.line_digests import compute_line_digests
from covlint.support.arrays import Ints, Mask, find_indexes, select_keys_in_ranges, sort_unique
from covlint.support.files import try_read_bytes
from covlint.toolchain.languages import detect_language


class Departure(Enum):
    """Why a line has left the report. The value completes a sentence about the lines."""

    MARKER = "an exclusion marker applies"
    OMITTED = "the report omits the file"
    COMMENT = "commented out"
    CONDITIONAL = "#if, cfg or an attribute turns the code off"
    IN_FUNCTION = "the function is still measured, but #if, cfg or the compiler leaves this out"
    UNUSED = "nothing uses this macro, template or inline function any more"
    UNINSTRUMENTED = "compiled without the coverage flags"
    UNKNOWN = "no longer built or linked, or compiled without the coverage flags"
    UNKNOWN_CONDITIONAL = "turned off by #if, no longer built or linked, or without coverage flags"
    NO_TEXT = (
        "the source is not here, so an #if or cfg cannot be told from lost coverage flags; "
        "run covlint in a checkout of the head"
    )

    @property
    def is_loss(self) -> bool:
        return self in _LOSSES


_LOSSES = frozenset(
    (Departure.UNINSTRUMENTED, Departure.UNKNOWN, Departure.UNKNOWN_CONDITIONAL, Departure.NO_TEXT)
)


def _is_header(source: Source) -> bool:
    return detect_language(source.identity) == "other"


def _iterate_parent_modules(path: str) -> Iterator[tuple[str, str]]:
    """Yield each file that may declare the Rust source `path` or an ancestor, with that module."""
    directory, name = os.path.split(path.removesuffix(".rs"))
    if name == "mod":
        directory, name = os.path.split(directory)
    while name and not os.path.exists(os.path.join(directory, name, "Cargo.toml")):
        yield f"{directory}.rs", name
        for root_name in ("mod.rs", "lib.rs", "main.rs"):
            yield os.path.join(directory, root_name), name
        directory, name = os.path.split(directory)


def _read_conditional_modules(path: str) -> set[bytes]:
    return find_conditional_modules(extract_code(try_read_bytes(path) or b""))


class DepartureClassifier:
    """`find_unit_names` returns the file names of the translation units in the head's programs."""

    def __init__(
        self, head: Snapshot, to_base: LineMap, find_unit_names: Callable[[], Collection[str]]
    ) -> None:
        self._head, self._to_base, self._find_unit_names = head, to_base, cache(find_unit_names)
        self._read_conditional_modules = cache(_read_conditional_modules)

    def classify_lines(self, keys: Ints, was_in_function: Mask) -> list[Departure]:
        """Return the departure of each of the sorted head line `keys`.

        `was_in_function` is False for a line that the base counted as a part of a macro.
        """
        functions = self._head.functions
        is_in_function = np.isin(
            keys, select_keys_in_ranges(keys, functions.first_key, functions.last_key)
        )
        is_marked = find_indexes(self._head.excluded_keys, keys) >= 0
        departures: list[Departure] = []
        for source in sort_unique(get_key_files(keys)).tolist():
            rows = find_file_rows(keys, source)
            evidence = {
                Departure.MARKER: is_marked[rows],
                Departure.OMITTED: np.full(len(keys[rows]), self._head.sources[source].is_omitted),
                Departure.IN_FUNCTION: is_in_function[rows],
            }
            departures += self._classify_file(source, keys[rows], evidence, ~was_in_function[rows])
        if any(departure.is_loss for departure in departures):  # the lost units were the users
            return [Departure.UNKNOWN if item is Departure.UNUSED else item for item in departures]
        return departures

    def _classify_file(
        self, index: int, keys: Ints, evidence: dict[Departure, Mask], is_macro: Mask
    ) -> list[Departure]:
        """`evidence` has a mask over `keys` for each departure. The first that applies is used."""
        source, lines = self._head.sources[index], get_key_lines(keys)
        default = Departure.UNINSTRUMENTED if source.is_uninstrumented else Departure.UNKNOWN
        is_unused = is_macro | (_is_header(source) and source.file_index is not None)
        if (code := self._read_code(source)) is None:
            default = default if source.is_uninstrumented else Departure.NO_TEXT
        else:
            code_lines = code.splitlines()
            evidence[Departure.COMMENT] = np.array(
                [not b"".join(code_lines[line - 1 : line]).strip() for line in lines.tolist()]
            )
            guards = self._select_guards(index, find_guards(code))
            is_unused |= _mark_guarded_lines(lines, guards, GuardKind.INSTANTIATION)
            is_guarded = _mark_guarded_lines(
                lines, guards, GuardKind.PREPROCESSOR, GuardKind.ATTRIBUTE
            )
            is_guarded |= self._is_conditional_module(source)
            is_explained = np.any([is_guarded, is_unused, *evidence.values()], axis=0)
            if is_explained.all() and self._is_compiled_with_coverage(source):
                evidence[Departure.CONDITIONAL] = is_guarded
            else:
                evidence[Departure.CONDITIONAL] = self._mark_newly_guarded(index, lines, guards)
                if is_explained.all() and not source.is_uninstrumented:
                    evidence[Departure.UNKNOWN_CONDITIONAL] = is_guarded
                elif not is_explained.all():  # a blank line has the fate of its function
                    del evidence[Departure.COMMENT]
        evidence[Departure.UNUSED] = is_unused & self._is_compiled_with_coverage(source)
        candidates = [*evidence, default]
        choices = np.array([*evidence.values(), np.ones(len(keys), bool)]).argmax(axis=0)
        return [candidates[choice] for choice in choices.tolist()]

    @staticmethod
    def _read_code(source: Source) -> bytes | None:
        """Return the code of `source`, or None if this machine does not have the compiled text."""
        text = try_read_bytes(source.path) if source.path else None
        if text is None or source.line_digests not in (None, compute_line_digests(text)):
            return None
        return extract_code(text)

    def _select_guards(self, index: int, guards: list[Guard]) -> list[Guard]:
        """Return `guards` without the `#if` branches in which the head has a counted line."""
        counted = self._head.get_counted_lines(index)
        return [
            guard
            for guard in guards
            if guard.kind is not GuardKind.PREPROCESSOR
            or counted.searchsorted(guard.first_line + 1) == counted.searchsorted(guard.last_line)
        ]

    def _is_compiled_with_coverage(self, source: Source) -> bool:
        """Return False if `source` lacks the coverage flags, or may have left the build."""
        if source.is_uninstrumented:
            return False
        return (
            source.file_index is not None
            or _is_header(source)
            or detect_language(source.identity) == "rust"  # flags apply to a whole crate
            or os.path.basename(source.identity) in self._find_unit_names()
        )

    def _is_conditional_module(self, source: Source) -> bool:
        if source.file_index is not None or not (source.path and source.path.endswith(".rs")):
            return False
        return any(
            os.fsencode(name) in self._read_conditional_modules(path)
            for path, name in _iterate_parent_modules(source.path)
        )

    def _mark_newly_guarded(self, index: int, lines: Ints, guards: list[Guard]) -> Mask:
        """Return a mask of the `lines` that are under a condition which the base does not have."""
        first_lines = np.array([guard.first_line for guard in guards], np.int64)
        is_new = self._to_base.map_keys(make_line_keys(index, first_lines)) == UNMATCHED
        new_guards = [guards[row] for row in np.flatnonzero(is_new).tolist()]
        return _mark_guarded_lines(lines, new_guards, GuardKind.PREPROCESSOR, GuardKind.ATTRIBUTE)


def _mark_guarded_lines(lines: Ints, guards: list[Guard], *kinds: GuardKind) -> Mask:
    """Return a mask of the sorted `lines` that are under one of the `guards` of these `kinds`."""
    bounds = [(guard.first_line, guard.last_line) for guard in guards if guard.kind in kinds]
    first_lines, last_lines = np.array(bounds, np.int64).reshape(-1, 2).T
    return np.isin(lines, select_keys_in_ranges(lines, first_lines, last_lines))
