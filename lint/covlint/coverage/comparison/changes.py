"""The lines whose state differs between two snapshots, each with its cause."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from enum import StrEnum
from itertools import compress

import numpy as np

from covlint.analysis.lines import get_key_files, get_key_lines
from covlint.coverage.comparison.alignment import align_lines
from covlint.coverage.comparison.departures import Departure, DepartureClassifier
from covlint.coverage.comparison.programs import Executors, ProgramComparison, ProgramState
from covlint.coverage.comparison.snapshot import Snapshot
from covlint.coverage.comparison.text_table import UNMATCHED
from covlint.support.arrays import (
    Ints,
    Mask,
    find_indexes,
    iterate_rows,
    make_mask,
    select_keys_in_ranges,
    sort_unique,
)


class Cause(StrEnum):
    """Why a line has changed. Outputs list the causes in this order."""

    NOT_MEASURED = "not-measured"
    PROGRAM_MISSING = "program-missing"
    ADDED = "added"
    NO_LONGER_RUN = "no-longer-run"
    UNSTABLE = "unstable"
    EXCLUDED = "excluded"
    NEWLY_RUN = "newly-run"
    NEWLY_MEASURED = "newly-measured"
    REMOVED = "removed"

    @property
    def fails(self) -> bool:
        """Whether it means that measurement was lost."""
        return self in (Cause.NOT_MEASURED, Cause.PROGRAM_MISSING)


@dataclass(frozen=True, kw_only=True, slots=True)
class LineChange:
    """A line that has gained or lost its count, or whose count has become or ceased to be 0."""

    cause: Cause
    file: str  # its name in the head; the base's if the file is deleted
    line: int | None  # None for a removed line
    base_file: str | None  # None for an added line, like `base_line`
    base_line: int | None
    was: int | None  # the execution count in the base; None if it had none
    now: int | None
    programs: tuple[str, ...] = ()  # that executed it in the base, if it is not executed now
    reason: str | None = None
    # Its index among the counted lines of the head, or of the base if `now` is None.
    counted_index: int = 0


_MISSING_REASONS = frozendict(
    {
        frozenset([ProgramState.NO_PROFILE]): "still built, but left no profile",
        frozenset([ProgramState.NOT_BUILT]): (
            "no longer built with coverage, though the source is still there"
        ),
    }
)
_MIXED_MISSING_REASON = "left no profile, or no longer built with coverage"


class Comparison:
    """Compares two snapshots. `head_sources` has the counterpart of each base source, or -1."""

    def __init__(self, base: Snapshot, head: Snapshot, head_sources: Ints) -> None:
        self.base, self.head, self.head_sources = base, head, head_sources
        self._alignment = align_lines(base, head, head_sources)
        # For each counted line of the base: its key in the head, and its row there, or -1.
        self._head_keys = self._alignment.to_head.map_keys(base.line_key)
        self._head_rows = find_indexes(head.line_key, self._head_keys)
        self._is_source_changed = self._alignment.to_head.equal_sources == UNMATCHED
        self.programs = ProgramComparison(base, head, head_sources, self._is_source_changed)

    @property
    def aligned_line_count(self) -> int:
        """The number of counted lines of the base that the head still has."""
        return int(np.count_nonzero(self._head_keys != UNMATCHED))

    def _is_same_build(self) -> bool:
        """Return whether the sources, their mappings and the programs that ran are the same."""
        base, head = self.base, self.head
        is_new = self._alignment.to_base.equal_sources == UNMATCHED
        differing_sources = (
            *compress(base.sources, self._is_source_changed),
            *compress(head.sources, is_new),
        )
        return (
            not any(source.is_first_party for source in differing_sources)
            and len(base.line_key) == len(head.line_key)
            and bool((self._head_rows >= 0).all())
            and base.totals.functions.total == head.totals.functions.total
            # An artifact for an old llvm-cov has no branches.
            and base.totals.branches.total in (0, head.totals.branches.total)
            and self.programs.have_same_programs_run
        )

    def list_changes(self, find_unit_names: Callable[[], Collection[str]]) -> list[LineChange]:
        """Return the changes, sorted by file and line. `DepartureClassifier` gets the argument."""
        changes = [
            *self._iterate_flipped_lines(),
            *self._iterate_departed_lines(find_unit_names),
            *self._iterate_removed_lines(),
            *self._iterate_entered_lines(),
        ]
        changes.sort(key=lambda item: (item.file, item.line is None, item.line or item.base_line))
        return changes

    def _iterate_positions(
        self, snapshot: Snapshot, keys: Ints
    ) -> Iterator[tuple[str, int] | tuple[None, None]]:
        for source, line in iterate_rows(get_key_files(keys), get_key_lines(keys)):
            yield (None, None) if source == UNMATCHED else (snapshot.sources[source].name, line)

    def _find_executors(self, base_rows: Ints) -> dict[int, Executors]:
        """Return the programs of each of the sorted `base_rows` that was executed."""
        rows = base_rows[self.base.line_count[base_rows] > 0]
        executors = self.programs.find_executors(self.base.line_key[rows])
        return dict(zip(rows.tolist(), executors, strict=True))

    def _make_change(
        self,
        base_row: int,
        cause: Cause,
        executors: Executors | None = None,
        reason: str | None = None,
    ) -> LineChange:
        """Return the change of a line that the base counts and the head has."""
        base_key, head_key = self.base.line_key[base_row], self._head_keys[base_row]
        head_row = int(self._head_rows[base_row])
        if executors and cause is Cause.PROGRAM_MISSING:
            reason = _MISSING_REASONS.get(executors.missing_states, _MIXED_MISSING_REASON)
        return LineChange(
            cause=cause,
            file=self.head.sources[int(get_key_files(head_key))].name,
            line=int(get_key_lines(head_key)),
            base_file=self.base.sources[int(get_key_files(base_key))].name,
            base_line=int(get_key_lines(base_key)),
            was=int(self.base.line_count[base_row]),
            now=None if head_row < 0 else int(self.head.line_count[head_row]),
            programs=executors.names if executors else (),
            reason=reason,
            counted_index=base_row if head_row < 0 else head_row,
        )

    def _iterate_flipped_lines(self) -> Iterator[LineChange]:
        """Yield the lines that both versions count, and only one has executed."""
        rows = np.flatnonzero(self._head_rows >= 0)
        head_rows = self._head_rows[rows]
        rows = rows[(self.base.line_count[rows] > 0) != (self.head.line_count[head_rows] > 0)]
        if not len(rows):
            return
        is_same_build, executors_by_row = self._is_same_build(), self._find_executors(rows)
        for row in rows.tolist():
            executors = executors_by_row.get(row)
            if is_same_build:
                cause = Cause.UNSTABLE
            elif executors is None:
                cause = Cause.NEWLY_RUN
            else:
                cause = Cause.PROGRAM_MISSING if executors.missing_states else Cause.NO_LONGER_RUN
            yield self._make_change(row, cause, executors)

    def _iterate_departed_lines(
        self, find_unit_names: Callable[[], Collection[str]]
    ) -> Iterator[LineChange]:
        """Yield the lines that are still in the source, and have lost their count."""
        rows = np.flatnonzero((self._head_keys != UNMATCHED) & (self._head_rows < 0))
        if not len(rows):
            return
        keys, functions = self.base.line_key[rows], self.base.functions
        was_in_function: Mask = np.isin(
            keys, select_keys_in_ranges(keys, functions.first_key, functions.last_key)
        )
        order = np.argsort(self._head_keys[rows])
        sorted_rows, executors_by_row = rows[order], self._find_executors(rows)
        classifier = DepartureClassifier(self.head, self._alignment.to_base, find_unit_names)
        departures = classifier.classify_lines(self._head_keys[sorted_rows], was_in_function[order])
        for row, departure in zip(sorted_rows.tolist(), departures, strict=True):
            executors = executors_by_row.get(row)
            cause = Cause.NOT_MEASURED if departure.is_loss else Cause.EXCLUDED
            # Such as `cfg(test)` code, which leaves the report with the program of the unit tests.
            may_need_program = departure in (Departure.CONDITIONAL, Departure.UNUSED)
            if may_need_program and executors and executors.missing_states:
                cause = Cause.PROGRAM_MISSING
            yield self._make_change(row, cause, executors, departure.value)

    def _iterate_removed_lines(self) -> Iterator[LineChange]:
        base, rows = self.base, np.flatnonzero(self._head_keys == UNMATCHED)
        keys = base.line_key[rows]
        names = {
            index: (
                base.sources[index] if partner == UNMATCHED else self.head.sources[partner]
            ).name
            for index in sort_unique(get_key_files(keys)).tolist()
            for partner in [self.head_sources[index]]
        }
        columns = rows, get_key_files(keys), get_key_lines(keys), base.line_count[rows]
        for row, source, line, count in iterate_rows(*columns):
            yield LineChange(
                cause=Cause.REMOVED,
                file=names[source],
                line=None,
                base_file=base.sources[source].name,
                base_line=line,
                was=count,
                now=None,
                counted_index=row,
            )

    def _iterate_entered_lines(self) -> Iterator[LineChange]:
        """Yield the lines that only the head counts."""
        head = self.head
        rows = np.flatnonzero(~make_mask(self._head_rows, len(head.line_key) + 1)[:-1])
        keys = head.line_key[rows]
        base_keys = self._alignment.to_base.map_keys(keys)
        columns = rows, get_key_files(keys), get_key_lines(keys), head.line_count[rows]
        for (row, source, line, count), (base_file, base_line) in zip(
            iterate_rows(*columns), self._iterate_positions(self.base, base_keys), strict=True
        ):
            yield LineChange(
                cause=Cause.ADDED if base_line is None else Cause.NEWLY_MEASURED,
                file=head.sources[source].name,
                line=line,
                base_file=base_file,
                base_line=base_line,
                was=None,
                now=count,
                counted_index=row,
            )
