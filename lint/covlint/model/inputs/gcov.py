"""gcov notes and data files as inputs, and their join by function."""

import os
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from covlint.analysis.flow import solve_flow_graph
from covlint.formats.gcov import (
    FAKE,
    ON_SPANNING_TREE,
    DataFunction,
    GcovData,
    GcovHeader,
    GcovNotes,
    NotesFunction,
)
from covlint.model.inputs.base import Input
from covlint.model.locations import FunctionId, SourcePosition
from covlint.toolchain.releases import Release

NOTES_SUFFIX, DATA_SUFFIX = ".gcno", ".gcda"
FIRST_WITH_EXIT_SECOND = 48


class GcovSource(NamedTuple):
    """A first-party source that a notes file names, and its current state."""

    name: str  # as passed to the compiler
    compiled_path: str | None  # its absolute path at compile time, if the notes record it
    last_line: int  # on which a function starts or ends
    resolved_path: str | None = None
    line_count: int | None = None
    moved_path: str | None = None  # a probable match in a directory that gcov does not search
    shifted_line: int | None = None  # the first line on which a function no longer starts
    real_path: str | None = None  # with symbolic links resolved


class MisplacedData(NamedTuple):
    """An existing data file that an object writes outside the directory of its notes."""

    path: str
    has_other_notes: bool  # notes are beside it, so its directory is that of another build


class GcovFile(Input):
    kind = "gcov file"

    def __init__(
        self,
        path: str,
        is_explicit: bool,
        release: Release,
        contents: GcovNotes | GcovData,
        sources: Mapping[str, GcovSource],
        notes: GcovFile | None = None,
        misplaced_data: MisplacedData | None = None,
    ) -> None:
        super().__init__(path, is_explicit, release)
        self.contents, self.header, self.defects = contents, contents.header, contents.defects
        self.sources = sources  # of a notes file, by name
        self.notes = notes  # of a data file
        self.misplaced_data = misplaced_data  # of a notes file without data beside it

    @property
    def is_data(self) -> bool:
        return isinstance(self.contents, GcovData)

    @property
    def is_beside_notes(self) -> bool:
        """Whether this is a data file in the directory of its notes, where gcov looks for it."""
        return self.notes is not None and os.path.abspath(self.notes.path) == os.path.abspath(
            get_notes_path(self.path)
        )

    @property
    def is_from_clang(self) -> bool:
        return self.header is not None and self.header.is_from_clang

    @property
    def notes_functions(self) -> list[NotesFunction]:
        return self.contents.functions if isinstance(self.contents, GcovNotes) else []

    @property
    def has_uncounted_arcs(self) -> bool:
        return any(
            arc.flags & ON_SPANNING_TREE
            for function in self.notes_functions
            for arc in function.arcs
        )

    @property
    def function_count(self) -> int | None:
        return len(self.contents.functions)

    def get_parts(self) -> dict[type, object | None]:
        if self.header and not self.header.is_known:
            return {GcovFile: self}
        parts: dict[type, object | None] = {GcovFile: self, GcovHeader: self.header}
        if isinstance(data := self.contents, GcovData):
            pair = self._pair_with_notes(data)
            parts[GcovData] = None if data.defects else data
            parts[GcovPair] = pair
            parts[MatchedGcovPair] = (
                MatchedGcovPair(pair) if pair and not data.defects and pair.headers_agree else None
            )
        return parts

    def _pair_with_notes(self, data: GcovData) -> GcovPair | None:
        """Return `data` with its notes; None without valid notes, or if `data` has no header."""
        if self.notes is None or not isinstance(notes := self.notes.contents, GcovNotes):
            return None
        if notes.defects or not notes.header or not data.header:
            return None
        return GcovPair(
            notes_path=self.notes.path,
            notes=notes,
            data=data,
            notes_header=notes.header,
            data_header=data.header,
        )


class GcovPair(NamedTuple):
    notes_path: str
    notes: GcovNotes
    data: GcovData
    notes_header: GcovHeader
    data_header: GcovHeader

    @property
    def headers_agree(self) -> bool:
        notes, data = self.notes_header, self.data_header
        return (notes.version_text, notes.stamp) == (data.version_text, data.stamp)


class GcovFunctionPair(NamedTuple):
    notes_function: NotesFunction | None
    data_function: DataFunction | None

    @property
    def expected_counter_count(self) -> int:
        return (
            sum(not arc.flags & ON_SPANNING_TREE for arc in self.notes_function.arcs)
            if self.notes_function
            else 0
        )

    @property
    def is_consistent(self) -> bool:
        notes_function, data_function = self.notes_function, self.data_function
        return bool(
            notes_function
            and data_function
            and notes_function.identity == data_function.identity
            and (data_function.size == self.expected_counter_count or data_function.lacks_arcs)
        )


class NegativeArc(NamedTuple):
    function: NotesFunction
    offset: int
    value: int
    line: int | None


class MatchedGcovPair:
    """Complete notes and data with matching headers, joined by function."""

    def __init__(self, pair: GcovPair) -> None:
        self.pair = pair
        notes_by_id = {function.identity[0]: function for function in pair.notes.functions}
        self.functions = [
            GcovFunctionPair(notes_by_id.pop(data_function.identity[0], None), data_function)
            for data_function in pair.data.functions
        ]
        self.functions += [GcovFunctionPair(function, None) for function in notes_by_id.values()]

    @property
    def has_missing_functions(self) -> bool:
        """Whether clang's data lacks a function. gcc legitimately omits those without counters."""
        absent_count = sum(function_pair.data_function is None for function_pair in self.functions)
        return self.pair.notes_header.is_from_clang and absent_count > self.pair.data.omitted_count

    def get_function_id(self, function: NotesFunction) -> FunctionId:
        return FunctionId(0, function.name)

    def get_position(self, function: NotesFunction, line: int | None = None) -> SourcePosition:
        return SourcePosition(
            os.path.join(self.pair.notes.directory, function.file), line or function.line
        )

    def find_negative_arcs(self) -> Iterator[NegativeArc]:
        """Yield, for each function with a negative arc count, the arc with the lowest count."""
        exit_is_second = self.pair.notes_header.version >= FIRST_WITH_EXIT_SECOND
        for function_pair in self.functions:
            notes_function = function_pair.notes_function
            data_function = function_pair.data_function
            if not (
                notes_function
                and data_function
                and any(data_function.counts)
                and function_pair.is_consistent
            ):
                continue
            entered_blocks = {0, *(arc.target for arc in notes_function.arcs)}
            solved = list(
                solve_flow_graph(
                    notes_function.arcs,
                    data_function.counts,
                    1 if exit_is_second else max(entered_blocks),
                )
            )
            # clang omits some arcs from its notes, and then no sum is reliable.
            if any(count and arc.source not in entered_blocks for arc, count in solved):
                continue
            # A fake arc absorbs the difference when a call returns twice, as fork does.
            real_arcs = ((count, arc) for arc, count in solved if not arc.flags & FAKE)
            count, arc = min(real_arcs, default=(0, notes_function.arcs[0]))
            if count < 0:
                line = notes_function.block_lines.get(arc.target) or notes_function.block_lines.get(
                    arc.source
                )
                yield NegativeArc(
                    function=notes_function, offset=data_function.offset, value=count, line=line
                )


def get_notes_path(data_path: str) -> str:
    return os.path.splitext(data_path)[0] + NOTES_SUFFIX
