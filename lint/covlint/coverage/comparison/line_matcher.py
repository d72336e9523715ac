"""Match the lines of two `TextTable`s, in the manner of Heckel's algorithm.

Lines that are unique on both sides become anchors, and each match is extended to equal neighbours.
This finds moved lines too. Each step is a fixed number of sorts and scans of all rows.
"""

from enum import IntEnum

import numpy as np

from covlint.coverage.comparison.matching import match_keys
from covlint.coverage.comparison.text_table import UNMATCHED, TextTable
from covlint.support.arrays import Hashes, Ints, Mask, make_row_keys

NO_SCOPE = -1


class Direction(IntEnum):
    FORWARD = 1
    BACKWARD = -1


def _find_nearest_matches(table: TextTable, direction: Direction) -> Ints:
    """Return, for each row, the nearest matched row from which `direction` leads to it.

    Without one it is the first row in that direction, which is an unmatched boundary.
    """
    rows = np.arange(len(table.partner))
    if direction is Direction.FORWARD:
        return np.maximum.accumulate(np.where(table.partner == UNMATCHED, 0, rows))
    nearest_rows = np.where(table.partner == UNMATCHED, len(rows) - 1, rows)
    return np.minimum.accumulate(nearest_rows[::-1])[::-1]


class _Side:
    """The rows of `table` whose element of `scope` is not `NO_SCOPE`."""

    def __init__(self, table: TextTable, scope: Ints) -> None:
        self.table, self.is_in_scope = table, (scope != NO_SCOPE) & table.is_line
        self.text_key = make_row_keys(table.digest, scope)
        self.state_key = make_row_keys(self.text_key, table.state)

    @property
    def is_available(self) -> Mask:
        return np.asarray(self.is_in_scope & (self.table.partner == UNMATCHED))


class LineMatcher:
    """Matches unmatched rows with equal digests and scopes, and records that in `partner`."""

    def __init__(
        self, base: TextTable, head: TextTable, base_scope: Ints, head_scope: Ints
    ) -> None:
        self._base, self._head = _Side(base, base_scope), _Side(head, head_scope)

    def _record_matches(self, base_rows: Ints, head_rows: Ints) -> None:
        self._base.table.partner[base_rows] = head_rows
        self._head.table.partner[head_rows] = base_rows

    def match_rows(self, base_rows: Ints, head_rows: Ints) -> None:
        """Match each of `base_rows` with its element of `head_rows`, if they are equal."""
        base, head = self._base, self._head
        is_equal = base.text_key[base_rows] == head.text_key[head_rows]
        is_equal &= base.is_available[base_rows] & head.is_available[head_rows]
        self._record_matches(base_rows[is_equal], head_rows[is_equal])

    def _match_keys(self, base_keys: Hashes, head_keys: Hashes, *, anchors_only: bool) -> None:
        base_rows, head_rows = (
            np.flatnonzero(side.is_available & (side.table.is_distinctive | (not anchors_only)))
            for side in (self._base, self._head)
        )
        base_indexes, head_indexes = match_keys(
            base_keys[base_rows], head_keys[head_rows], unique_only=anchors_only
        )
        self._record_matches(base_rows[base_indexes], head_rows[head_indexes])

    def match_anchors(self) -> None:
        """Match the distinctive lines that are unique in their scope, and equal neighbours."""
        self._match_keys(self._base.text_key, self._head.text_key, anchors_only=True)
        self._extend_matches()

    def _extend_matches(self) -> None:
        """A line that two matches can claim goes to the one with which it keeps its state."""
        for direction in Direction:
            self._extend_in_direction(self._base.state_key, self._head.state_key, direction)
        for direction in Direction:
            self._extend_in_direction(self._base.text_key, self._head.text_key, direction)

    def _extend_in_direction(
        self, base_keys: Hashes, head_keys: Hashes, direction: Direction
    ) -> None:
        base, rows = self._base.table, np.arange(len(base_keys))
        origins = _find_nearest_matches(base, direction)
        origin_partners = base.partner[origins]
        head_rows = (origin_partners + rows - origins).clip(0, len(head_keys) - 1)
        is_equal = self._base.is_available & (origin_partners != UNMATCHED)
        is_equal &= self._head.is_available[head_rows] & (base_keys == head_keys[head_rows])
        mismatch_counts = (~is_equal)[::direction].cumsum()[::direction]
        is_reached = is_equal & (mismatch_counts == mismatch_counts[origins])
        self._record_matches(rows[is_reached], head_rows[is_reached])

    def _make_gap_keys(self, direction: Direction) -> tuple[Hashes, Hashes]:
        """Return keys that are equal for equal lines that `direction` reaches from one match."""
        base, head = self._base, self._head
        head_origins = _find_nearest_matches(head.table, direction)
        return (
            make_row_keys(base.text_key, _find_nearest_matches(base.table, direction)),
            make_row_keys(head.text_key, head.table.partner[head_origins]),
        )

    def match_within_gaps(self, *, compares_states: bool) -> None:
        """Match the equal lines between the same matches.

        With `compares_states`, an isolated line such as `}` must also have kept its state.
        """
        self._match_keys(*self._make_gap_keys(Direction.FORWARD), anchors_only=True)
        self._extend_matches()
        for direction in Direction:
            base_keys, head_keys = (
                make_row_keys(keys, side.table.state * ~side.table.is_distinctive * compares_states)
                for side, keys in zip(
                    (self._base, self._head), self._make_gap_keys(direction), strict=True
                )
            )
            self._match_keys(base_keys, head_keys, anchors_only=False)

    def match_remaining_lines(self) -> None:
        """Match the repeated lines that have moved within their scope, and kept their state."""
        self._match_keys(self._base.state_key, self._head.state_key, anchors_only=False)
