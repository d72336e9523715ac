"""Find, for each line of the base, the line of the head that has its text.

Sources with equal digests are not examined. In the others, lines are matched in this order:

1. within a function and its counterpart in the same source;
2. outside functions, which includes a function that only one version measures;
3. within a function that has moved to another source;
4. in blocks that have moved to another function of their source.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from covlint.analysis.lines import get_key_files, get_key_lines, make_line_keys
from covlint.coverage.comparison.line_matcher import NO_SCOPE, LineMatcher
from covlint.coverage.comparison.matching import Pairs, match_keys, match_similar_groups
from covlint.coverage.comparison.snapshot import Snapshot
from covlint.coverage.comparison.text_table import NO_FUNCTION, UNMATCHED, TextTable
from covlint.support.arrays import (
    NO_INTS,
    Hashes,
    Ints,
    Mask,
    find_indexes,
    make_row_keys,
    mark_group_starts,
    sum_groups,
    take_or_default,
)

MIN_FUNCTION_SIMILARITY = 0.5
MIN_MOVED_FUNCTION_SIMILARITY = 0.75  # between two sources
MIN_MOVED_BLOCK_LINES = 3  # distinctive ones


@dataclass(frozen=True, kw_only=True, eq=False)
class LineMap:
    """Maps the line keys of one version to those of the other."""

    equal_sources: Ints  # by source index, its counterpart if lines match by number; or UNMATCHED
    keys: Ints  # sorted; the matched lines of all other sources
    partner_keys: Ints

    def map_keys(self, keys: Ints) -> Ints:
        """Return the counterpart of each of the line `keys`, or `UNMATCHED`."""
        sources = self.equal_sources[get_key_files(keys)]
        partner_keys = make_line_keys(sources, get_key_lines(keys))
        rows = np.flatnonzero(sources == UNMATCHED)
        indexes = find_indexes(self.keys, keys[rows])
        partner_keys[rows] = take_or_default(self.partner_keys, indexes, UNMATCHED)
        return partner_keys


@dataclass(frozen=True, kw_only=True, eq=False)
class Alignment:
    to_head: LineMap
    to_base: LineMap


def align_lines(base: Snapshot, head: Snapshot, head_sources: Ints) -> Alignment:
    """Return the alignment. `head_sources` has the counterpart of each base source, or -1."""
    equal_in_head = np.full(len(base.sources), UNMATCHED)
    equal_in_base = np.full(len(head.sources), UNMATCHED)
    head_scopes = np.arange(len(head.sources)) + len(base.sources)
    for base_index, head_index in enumerate(head_sources.tolist()):
        if head_index == UNMATCHED:
            continue
        head_scopes[head_index] = base_index
        if _can_match_by_number(base, base_index, head, head_index):
            equal_in_head[base_index], equal_in_base[head_index] = head_index, base_index
    base_changed = np.flatnonzero(equal_in_head == UNMATCHED)
    head_changed = np.flatnonzero(equal_in_base == UNMATCHED)
    if not (len(base_changed) and len(head_changed)):
        return Alignment(
            to_head=LineMap(equal_sources=equal_in_head, keys=NO_INTS, partner_keys=NO_INTS),
            to_base=LineMap(equal_sources=equal_in_base, keys=NO_INTS, partner_keys=NO_INTS),
        )
    base_table = TextTable(base, base_changed, file_scopes=base_changed)
    head_table = TextTable(head, head_changed, file_scopes=head_scopes[head_changed])
    _Aligner(base_table, head_table).match_lines()
    return Alignment(
        to_head=_make_line_map(equal_in_head, base_table, head_table),
        to_base=_make_line_map(equal_in_base, head_table, base_table),
    )


def _can_match_by_number(base: Snapshot, base_index: int, head: Snapshot, head_index: int) -> bool:
    """If either text is unknown, return False only if the two sources count different lines."""
    texts = base.sources[base_index].line_digests, head.sources[head_index].line_digests
    if None not in texts:
        return texts[0] == texts[1]
    base_lines, head_lines = base.get_counted_lines(base_index), head.get_counted_lines(head_index)
    return not (len(base_lines) and len(head_lines)) or np.array_equal(base_lines, head_lines)


def _make_line_map(equal_sources: Ints, table: TextTable, other_table: TextTable) -> LineMap:
    rows = np.flatnonzero((table.partner != UNMATCHED) & table.is_line)
    partner_rows = table.partner[rows]
    return LineMap(
        equal_sources=equal_sources,
        keys=table.key[rows],
        partner_keys=other_table.key[partner_rows],
    )


def _mark_unmatched_functions(table: TextTable) -> Mask:
    """Return, for each function, whether it has no counterpart and no matched line."""
    is_matched = table.partner[table.function_rows] != UNMATCHED
    matched_counts = sum_groups(is_matched.astype(np.int64), table.function_size)
    return np.asarray((table.function_partner == UNMATCHED) & (matched_counts == 0))


class _Aligner:
    def __init__(self, base: TextTable, head: TextTable) -> None:
        self._base, self._head, self._tables = base, head, (base, head)

    def match_lines(self) -> None:
        self._match_file_boundaries()
        self._pair_functions_within_files()
        self._match_within_functions()
        self._match_outside_functions()
        if self._pair_functions_across_files():
            self._match_within_functions()
        self._match_moved_blocks()

    def _match_file_boundaries(self) -> None:
        base, head = self._tables
        base_files, head_files = match_keys(
            *(make_row_keys(table.file_scope[table.file_start]) for table in self._tables),
            unique_only=True,
        )
        for base_rows, head_rows in (
            (base.file_start[base_files], head.file_start[head_files]),
            (base.file_end[base_files], head.file_end[head_files]),
        ):
            base.partner[base_rows], head.partner[head_rows] = head_rows, base_rows

    def _unmatch_rows(self, base_rows: Ints) -> None:
        self._head.partner[self._base.partner[base_rows]] = UNMATCHED
        self._base.partner[base_rows] = UNMATCHED

    # Functions

    def _record_function_pairs(self, pairs: Pairs) -> None:
        base_functions, head_functions = pairs
        self._base.function_partner[base_functions] = head_functions
        self._head.function_partner[head_functions] = base_functions

    def _pair_equal_functions(
        self, make_keys: Callable[[TextTable], Hashes], *, unique_only: bool = True
    ) -> None:
        base_functions, head_functions = (
            np.flatnonzero(_mark_unmatched_functions(table)) for table in self._tables
        )
        base_indexes, head_indexes = match_keys(
            make_keys(self._base)[base_functions],
            make_keys(self._head)[head_functions],
            unique_only=unique_only,
        )
        self._record_function_pairs((base_functions[base_indexes], head_functions[head_indexes]))

    def _pair_similar_functions(
        self, make_line_hashes: Callable[[TextTable], Hashes], min_similarity: float
    ) -> None:
        def list_members(table: TextTable) -> tuple[Ints, Hashes]:
            is_candidate = table.spread_to_rows(_mark_unmatched_functions(table).astype(int), 0)
            rows = np.flatnonzero(is_candidate & table.is_distinctive)
            return table.function[rows], make_line_hashes(table)[rows]

        self._record_function_pairs(
            match_similar_groups(list_members(self._base), list_members(self._head), min_similarity)
        )

    def _pair_functions_within_files(self) -> None:
        """Pair by the whole text, then by the signature, then by similarity."""

        def hash_lines(table: TextTable) -> Hashes:
            return make_row_keys(table.digest, table.file_scope)

        def hash_body(table: TextTable) -> Hashes:
            return make_row_keys(
                table.hash_functions(table.digest), table.file_scope[table.function_start]
            )

        def hash_signature(table: TextTable) -> Hashes:
            return hash_lines(table)[table.function_start]

        def hash_body_and_states(table: TextTable) -> Hashes:
            return make_row_keys(hash_body(table), table.hash_functions(table.state))

        self._pair_equal_functions(hash_body)
        self._pair_equal_functions(
            lambda table: make_row_keys(hash_body(table), table.function_context)
        )
        self._pair_equal_functions(hash_body_and_states, unique_only=False)
        self._pair_equal_functions(hash_body, unique_only=False)
        self._pair_equal_functions(hash_signature)
        self._pair_equal_functions(
            lambda table: make_row_keys(hash_signature(table), table.function_context)
        )
        self._pair_similar_functions(hash_lines, MIN_FUNCTION_SIMILARITY)

    def _pair_functions_across_files(self) -> bool:
        """Return whether any function has moved to another source."""
        previous_partners = self._base.function_partner.copy()
        self._pair_equal_functions(
            lambda table: table.hash_functions(table.digest), unique_only=False
        )
        self._pair_similar_functions(
            lambda table: make_row_keys(table.digest), MIN_MOVED_FUNCTION_SIMILARITY
        )
        return not np.array_equal(previous_partners, self._base.function_partner)

    def _match_within_functions(self) -> None:
        base, head = self._tables
        is_paired = base.function_partner != UNMATCHED
        base_scopes = np.where(is_paired, np.arange(len(is_paired)), NO_SCOPE)
        matcher = LineMatcher(
            base,
            head,
            base.spread_to_rows(base_scopes, NO_SCOPE),
            head.spread_to_rows(head.function_partner, NO_SCOPE),
        )
        head_functions = base.function_partner[is_paired]
        matcher.match_rows(base.function_start[is_paired], head.function_start[head_functions])
        matcher.match_rows(base.function_end[is_paired], head.function_end[head_functions])
        matcher.match_anchors()
        matcher.match_within_gaps(compares_states=True)
        matcher.match_remaining_lines()

    # Other lines

    def _match_outside_functions(self) -> None:
        """An unpaired function matches lines outside functions, if most of its lines do."""
        base, head = self._tables
        base_scope, head_scope = (
            np.where(
                table.spread_to_rows(table.function_partner, UNMATCHED) == UNMATCHED,
                table.file_scope,
                NO_SCOPE,
            )
            for table in self._tables
        )
        matcher = LineMatcher(base, head, base_scope, head_scope)
        matcher.match_anchors()
        matcher.match_within_gaps(compares_states=False)
        rows = np.flatnonzero((base_scope != NO_SCOPE) & (base.partner != UNMATCHED))
        partner_rows = base.partner[rows]
        is_in_two_functions = (base.function[rows] != NO_FUNCTION) & (
            head.function[partner_rows] != NO_FUNCTION
        )
        self._unmatch_rows(rows[is_in_two_functions])
        self._unmatch_rows(self._find_stray_matches(base))
        self._unmatch_rows(head.partner[self._find_stray_matches(head)])

    @staticmethod
    def _find_stray_matches(table: TextTable) -> Ints:
        """Return the matched rows of the unpaired functions whose lines are mostly unmatched."""
        rows = table.function_rows
        is_matched, is_distinctive = table.partner[rows] != UNMATCHED, table.is_distinctive[rows]
        matched_counts, total_counts = (
            sum_groups(mask.astype(np.int64), table.function_size)
            for mask in (is_matched & is_distinctive, is_distinctive)
        )
        is_stray = (2 * matched_counts <= total_counts) & (table.function_partner == UNMATCHED)
        return np.asarray(rows[is_matched & is_stray.repeat(table.function_size)], np.int64)

    def _match_moved_blocks(self) -> None:
        base, head = self._tables
        was_unmatched = base.partner == UNMATCHED
        base_scope, head_scope = (
            np.where(table.function == NO_FUNCTION, NO_SCOPE, table.file_scope)
            for table in self._tables
        )
        LineMatcher(base, head, base_scope, head_scope).match_anchors()
        rows = np.flatnonzero(was_unmatched & (base.partner != UNMATCHED))
        is_block_start = mark_group_starts(base.partner[rows] - rows)
        is_block_start |= mark_group_starts(rows - np.arange(len(rows)))
        blocks = is_block_start.cumsum() - 1
        sizes = np.bincount(blocks[base.is_distinctive[rows]], minlength=len(rows))
        is_short = sizes < MIN_MOVED_BLOCK_LINES
        self._unmatch_rows(rows[is_short[blocks]])
