"""Which programs of the base executed a line, and whether they ran in the head."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from covlint.analysis.lines import get_key_files, make_line_keys
from covlint.coverage.comparison.snapshot import Program, Snapshot
from covlint.coverage.comparison.text_table import UNMATCHED
from covlint.support.arrays import (
    NO_INTS,
    Ints,
    Mask,
    expand_ranges,
    find_equal_ranges,
    find_first_occurrences,
    make_mask,
    make_row_keys,
    mark_group_starts,
    sort_unique,
)


class ProgramState(Enum):
    """What has become of a program of the base."""

    RAN = auto()
    NO_PROFILE = auto()  # it is still built
    NOT_BUILT = auto()  # with coverage; its sources still exist
    DELETED = auto()


class Executors(NamedTuple):
    """The programs to name for a line that the base executed."""

    names: tuple[str, ...]  # those that did not run in the head come first
    missing_states: frozenset[ProgramState]  # empty unless the named programs are missing


class ProgramComparison:
    """`head_sources` has the counterpart of each base source, or -1."""

    def __init__(
        self, base: Snapshot, head: Snapshot, head_sources: Ints, is_source_changed: Mask
    ) -> None:
        self._base, self._head, self._head_sources = base, head, head_sources
        self._is_source_changed = is_source_changed  # by base source
        self._programs = [program for program in base.programs if program.has_profile]
        self._name_counts = Counter(program.identity for program in base.programs)
        self._is_library = np.array([program.is_library for program in self._programs], bool)
        self._head_by_name = defaultdict[str, list[Program]](list)
        for program in head.programs:
            self._head_by_name[program.identity].append(program)

    @cached_property
    def _is_exclusive(self) -> Mask:
        """By base source, whether it is first-party, and in exactly one program."""
        base = self._base
        sources = np.concatenate([NO_INTS, *(program.sources for program in base.programs)])
        is_first_party = np.array([source.is_first_party for source in base.sources], bool)
        return np.asarray((np.bincount(sources, minlength=len(base.sources)) == 1) & is_first_party)

    @cached_property
    def _is_in_profiled_program(self) -> Mask:
        """By head source, then for -1: whether a program that ran contains it."""
        is_contained = np.zeros(len(self._head.sources) + 1, bool)
        for program in self._head.programs:
            is_contained[program.sources] |= program.has_profile
        return is_contained

    @cached_property
    def _head_by_source(self) -> dict[int, list[Program]]:
        """The head's programs that contain each source which was in one program of the base."""
        is_selected = make_mask(self._head_sources[self._is_exclusive], len(self._head.sources) + 1)
        programs = defaultdict(list)
        for program in self._head.programs:
            for source in program.sources[is_selected[program.sources]].tolist():
                programs[source].append(program)
        return programs

    @cached_property
    def _head_by_sources(self) -> dict[tuple[str, bytes], Program]:
        return {(item.identity, item.sources.tobytes()): item for item in self._head.programs}

    def _find_state(self, program: Program) -> ProgramState:
        own_sources = self._head_sources[program.sources[self._is_exclusive[program.sources]]]
        same_named = self._head_by_name[program.identity]
        if self._name_counts[program.identity] > 1:
            same_named = self._select_counterparts(program, own_sources, same_named)
        if any(counterpart.has_profile for counterpart in same_named):
            return ProgramState.RAN
        if same_named:
            return ProgramState.NO_PROFILE
        if len(own_sources) and self._is_in_profiled_program[own_sources].all():
            return ProgramState.RAN  # under another name, or as a part of another program
        if not len(own_sources):
            sources = program.sources.tolist()
            own_sources = self._head_sources[
                [source for source in sources if self._base.sources[source].is_first_party]
            ]
        return ProgramState.DELETED if UNMATCHED in own_sources else ProgramState.NOT_BUILT

    def _select_counterparts(
        self, program: Program, own_sources: Ints, candidates: list[Program]
    ) -> list[Program]:
        """Return the `candidates`, all with the name of `program`, that have its sources."""
        if len(own_sources):
            containing = (self._head_by_source.get(source, ()) for source in own_sources.tolist())
            return [item for item in chain(*containing) if item.identity == program.identity]
        sources = np.sort(self._head_sources[program.sources])
        if equal_program := self._head_by_sources.get((program.identity, sources.tobytes())):
            return [equal_program]
        distances = [len(np.setxor1d(sources, item.sources)) for item in candidates]
        return [candidates[distances.index(min(distances))]] if candidates else []

    @cached_property
    def _states(self) -> list[ProgramState]:
        return list(map(self._find_state, self._programs))

    @cached_property
    def _is_missing(self) -> Mask:
        missing_states = ProgramState.NO_PROFILE, ProgramState.NOT_BUILT
        return np.array([state in missing_states for state in self._states], bool)

    @cached_property
    def _is_unchanged(self) -> Mask:
        """By program, whether it ran in the head, with the same sources."""
        return np.array(
            [
                state is ProgramState.RAN and not self._is_source_changed[program.sources].any()
                for program, state in zip(self._programs, self._states, strict=True)
            ],
            bool,
        )

    @property
    def missing_names(self) -> list[str]:
        """The programs that ran in the base and in no input of the head, and were not deleted."""
        return sorted({self._programs[index].name for index in np.flatnonzero(self._is_missing)})

    @property
    def have_same_programs_run(self) -> bool:
        profiled_count = sum(program.has_profile for program in self._head.programs)
        return profiled_count == len(self._programs) and all(
            state is ProgramState.RAN for state in self._states
        )

    def find_executors(self, keys: Ints) -> list[Executors]:
        """Return the programs to name for each of the sorted base line `keys`.

        The base records the programs of each function, not of each line.
        """
        if not len(keys):
            return []
        extents, functions, line_extents = _find_enclosing_functions(self._base, keys)
        has_executed = np.zeros((line_extents.max() + 1, len(self._programs)), bool)
        for index, program in enumerate(self._programs):
            bitmap = np.frombuffer(program.executed_functions, np.uint8)
            is_executed = (bitmap[functions >> 3] >> (functions & 7) & 1).astype(bool)
            has_executed[extents[is_executed], index] = True
        by_row: dict[bytes, Executors] = {}
        by_extent = []
        for row in has_executed:
            if (row_bytes := row.tobytes()) not in by_row:
                by_row[row_bytes] = self._select_executors(row)
            by_extent.append(by_row[row_bytes])
        return [by_extent[extent] for extent in line_extents.tolist()]

    def _select_executors(self, has_executed: Mask) -> Executors:
        """A program that ran again with the same sources is not the one that stopped."""
        libraries = has_executed & self._is_library
        # The profile of a library does not say which program loaded it.
        may_have_executed = has_executed | (~self._is_library & libraries.any())
        is_missing = may_have_executed & self._is_missing
        is_changed = may_have_executed & ~self._is_unchanged
        candidates = is_missing, is_changed | libraries, has_executed
        indexes = np.flatnonzero(next((mask for mask in candidates if mask.any()), has_executed))
        ranked_names = sorted(
            (self._states[index] is ProgramState.RAN, self._programs[index].name)
            for index in indexes.tolist()
        )
        return Executors(
            names=tuple(dict.fromkeys(name for _, name in ranked_names)),
            missing_states=frozenset(self._states[index] for index in np.flatnonzero(is_missing)),
        )


def _find_enclosing_functions(base: Snapshot, keys: Ints) -> Sequence[Ints]:
    """Return the functions whose execution the sorted line `keys` depend on, grouped by extent.

    The first two arrays are parallel: an extent index, and one of its functions. The third has the
    extent index of each key. A line belongs to its innermost function, but not to one that starts
    on it inside another. A line outside functions belongs to the users of its source's macros.
    """
    extents = base.functions
    functions = np.concatenate((np.arange(len(extents.first_key)), extents.macro_user))
    first = np.concatenate((extents.first_key, make_line_keys(extents.macro_source, 0)))
    last = np.concatenate((extents.last_key, make_line_keys(extents.macro_source + 1, 0) - 1))
    is_relevant = keys.searchsorted(last, "right") > keys.searchsorted(first)
    functions, first, last = functions[is_relevant], first[is_relevant], last[is_relevant]
    # The instantiations of an extent are represented by the first.
    representatives = find_first_occurrences(make_row_keys(first, last))
    distinct = sort_unique(representatives)
    starts = keys.searchsorted(first[distinct])
    sizes = keys.searchsorted(last[distinct], "right") - starts
    key_rows, candidates = expand_ranges(starts, sizes), distinct.repeat(sizes)
    is_macro = first[candidates] == make_line_keys(get_key_files(first[candidates]), 0)
    is_first_line = first[candidates] == keys[key_rows]
    lengths = last[candidates] - first[candidates]
    order = np.lexsort(
        (np.where(is_first_line, -lengths, lengths), is_first_line, is_macro, key_rows)
    )
    best = order[mark_group_starts(key_rows[order])]
    line_representatives = np.full(len(keys), -1)
    line_representatives[key_rows[best]] = candidates[best]
    used = sort_unique(line_representatives)
    indexes, match_counts = find_equal_ranges(used, representatives)
    is_used = match_counts > 0
    return indexes[is_used], functions[is_used], used.searchsorted(line_representatives)
