"""Statements in C that have a count although they were never reached.

clang derives a statement's count from the start of its block, as if every call returned. After
`longjmp` or `exit`, that is too high. If a statement always calls a function whose own count is 0,
then neither that call nor the rest of its block was executed.

The source alone does not show which function a name calls: it may be a macro from the command
line, a builtin, a weak default or a target of `--wrap`. So the machine code must confirm the call.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import compress, groupby
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from covlint.analysis.lines import CountedRegions, make_line_keys
from covlint.containers.base import Format, SectionRole
from covlint.containers.elf.direct_calls import ARCH, DirectCalls
from covlint.containers.view import MalformedInputError
from covlint.formats.mapping.block import RegionKind
from covlint.formats.mapping.regions import DecodedMapping, Region
from covlint.model.counts.actual import ActualCounts
from covlint.model.inputs.binary import Binary
from covlint.model.miscounts.candidates import (
    CountedCode,
    Miscount,
    MiscountCandidates,
    get_ordered_regions,
)
from covlint.model.miscounts.try_statements import find_counters_in_region, find_referenced_counters
from covlint.source.syntax import CallStatement, SourceCode
from covlint.support.arrays import Mask, compute_offsets, iterate_rows
from covlint.support.errors import CovlintError
from covlint.toolchain.function_names import get_file_prefix


class _Call(NamedTuple):
    function: int  # the caller, as an index into `ActualCounts.functions`
    statement: CallStatement


class _UnreachedRange(NamedTuple):
    call: _Call
    region: Region  # only its position is used
    enclosing_index: int  # of the region that gives the call its count, in the caller's mapping


def _get_symbol_name(name: bytes) -> bytes:
    """Return the profile name `name` without the file prefix of a static function."""
    prefix = get_file_prefix(name)
    return name[len(prefix) + 1 :] if prefix else name


def _read_direct_calls(binary: Binary) -> DirectCalls | None:
    """Return None if the machine code of `binary` cannot be read."""
    container = binary.container
    if not (container and binary.is_linked and binary.file.format is Format.ELF):
        return None
    if container.arch != ARCH or not container.get_section_size(SectionRole.COUNTERS):
        return None
    counters = container.sections[SectionRole.COUNTERS][0]
    addresses = range(counters.address, counters.address + counters.size)
    return DirectCalls(binary.file.extent.open_view(), addresses)


class UnreachedCalls:
    """The calls of unexecuted functions in the executed C functions that start in `files`."""

    def __init__(
        self,
        actual_counts: ActualCounts,
        get_code: Callable[[int], SourceCode | None],
        files: Mask,
        confirmed_keys: Mapping[Binary, set[int]],
    ) -> None:
        """`get_code` returns the unchanged text of a file index, or None.

        `confirmed_keys` has, by artifact, the lines whose calls `merge` confirmed.
        """
        self._confirmed_keys = confirmed_keys
        self._actual_counts, self._get_code = actual_counts, get_code
        self._record_table = record_table = actual_counts.record_table
        self._files = record_table.start_file[actual_counts.functions]
        is_c_file = np.array([path.endswith(".c") for path in record_table.paths] + [False])
        self._is_c = is_c_file[self._files]
        self._is_executed = actual_counts.instantiations.is_executed
        self._callers = np.flatnonzero(self._is_c & self._is_executed & files[self._files])

    @cached_property
    def _names(self) -> dict[int, bytes]:
        """The symbol name of each C function, by its index in `ActualCounts.functions`."""
        counts, record_set = self._actual_counts, self._actual_counts.record_set
        rows = record_set.rows[
            np.append(self._is_c, False)[counts.function_indexes[record_set.rows]]
        ]
        return {
            int(counts.function_indexes[record.row]): _get_symbol_name(record.function.id.name)
            for record in record_set.iterate_binary_records(rows)
            if record.function.id.name
        }

    def _iterate_calls(self) -> Iterator[_Call]:
        """Yield the statements that, by their text, call a function whose count is 0."""
        counts, record_table, names = self._actual_counts, self._record_table, self._names
        has_counters = (counts.sizes > 0) & ~record_table.is_unused[counts.functions]
        callees = {name for function, name in names.items() if has_counters[function]}
        callees -= {name for function, name in names.items() if self._is_executed[function]}
        callers_by_file = defaultdict(list)
        for function in self._callers.tolist() if callees else ():
            callers_by_file[int(self._files[function])].append(function)
        spans = record_table.mappings.spans
        for file, functions in callers_by_file.items():
            if (code := self._get_code(file)) is None:
                continue
            for function in filter(names.__contains__, functions):
                mapping = record_table.mapping[counts.functions[function]]
                start = int(spans.line[mapping]), int(spans.column[mapping])
                end = int(spans.end_line[mapping]), int(spans.end_column[mapping])
                for statement in code.find_call_statements(start, end, callees):
                    yield _Call(function, statement)

    def _iterate_ranges(self) -> Iterator[_UnreachedRange]:
        instantiations = self._actual_counts.instantiations
        starts = compute_offsets(instantiations.sizes)
        for function, calls in groupby(self._iterate_calls(), attrgetter("function")):
            mapping = self._record_table.decode_mapping(int(instantiations.rows[function]))
            values = instantiations.values[starts[function] : starts[function + 1]]
            executed_counters = set(np.flatnonzero(values).tolist())
            for call in calls:
                if unreached := _find_unreached_range(mapping, executed_counters, call):
                    yield unreached

    def _select_confirmed(self, ranges: list[_UnreachedRange]) -> list[_UnreachedRange]:
        """Return the `ranges` that have a count, if every binary with that count confirms them."""
        counts, binaries = self._actual_counts, self._actual_counts.record_set.binaries
        indexes_by_function = defaultdict(list)
        for index, unreached in enumerate(ranges):
            indexes_by_function[unreached.call.function].append(index)
        instances, binary_indexes = counts.split_by_group(
            np.array(list(indexes_by_function)), [[binary] for binary in binaries]
        )
        binary_indexes = binary_indexes[instances.is_executed]
        instances = instances.take_rows(instances.is_executed)
        regions = get_ordered_regions(instances)
        first_rows = regions.function.searchsorted(np.arange(len(instances.rows)))
        indexes_by_binary = defaultdict(list)
        functions = counts.function_indexes[instances.rows]
        for function, binary_index, first_row in iterate_rows(
            functions, binary_indexes, first_rows
        ):
            for index in indexes_by_function[function]:
                if regions.execution_count[first_row + ranges[index].enclosing_index]:
                    indexes_by_binary[binary_index].append(index)
        has_count, is_refuted = np.zeros((2, len(ranges)), bool)
        for binary_index, indexes in indexes_by_binary.items():
            binary_ranges = [ranges[index] for index in indexes]
            has_count[indexes] = True
            is_refuted[indexes] |= ~np.array(
                self._confirm_calls(binaries[binary_index], binary_ranges)
            )
        return list(compress(ranges, has_count & ~is_refuted))

    def _confirm_calls(self, binary: Binary, ranges: list[_UnreachedRange]) -> list[bool]:
        """Return, for each of `ranges`, whether `binary` shows that its call is made directly."""
        if (keys := self._confirmed_keys.get(binary)) is not None:
            first_keys = (
                int(make_line_keys(self._files[item.call.function], 0)) for item in ranges
            )
            return [
                any(
                    first_key + line in keys
                    for line in range(item.region.line + 1, item.region.end_line + 1)
                )
                for first_key, item in zip(first_keys, ranges, strict=True)
            ]
        with suppress(OSError, CovlintError, MalformedInputError):
            if direct_calls := _read_direct_calls(binary):
                return [
                    direct_calls.count_instrumented_calls(self._names[function], statement.callee)
                    >= statement.call_count
                    for (function, statement), _, _ in ranges
                ]
        return [False] * len(ranges)

    def find_miscounts(self, counted: CountedCode) -> Iterator[Miscount]:
        """Yield the lines that the calls prove to be unexecuted."""
        if not (len(self._callers) and (ranges := list(self._iterate_ranges()))):
            return
        ranges_by_row = defaultdict(list)
        for call, region, _ in self._select_confirmed(ranges):
            ranges_by_row[int(self._actual_counts.functions[call.function])].append(region)
        if ranges_by_row:
            candidates = MiscountCandidates(counted, np.array(list(ranges_by_row)))
            yield from candidates.find_miscounts(_clear_ranges(candidates, ranges_by_row))


def _find_unreached_range(
    mapping: DecodedMapping, executed_counters: set[int], call: _Call
) -> _UnreachedRange | None:
    """Return the code that was not executed, given that the callee of `call` was not.

    `executed_counters` are the ids of the caller's nonzero counters. Return None if they show that
    already, or contradict it.
    """
    statement, body = call.statement, [region for region in mapping.regions if region.file == 0]
    enclosing_indexes = [
        index
        for index, region in enumerate(body)
        if region.kind is RegionKind.CODE and region.start <= statement.start < region.end
    ]
    if not enclosing_indexes:
        return None
    enclosing = body[enclosing_indexes[-1]]
    outer_counters = find_referenced_counters(mapping, [enclosing.counter])
    if executed_counters.isdisjoint(outer_counters):
        return None
    # An argument may have been evaluated, and may contain the call that did not return.
    may_be_reached = statement.has_nested_call or any(
        region.kind is RegionKind.EXPANSION and statement.start <= region.start < statement.end
        for region in body
    )
    line, column = statement.end if may_be_reached else statement.previous_end
    end_line, end_column = min(statement.dominated_end, enclosing.end)
    unreached = enclosing._replace(
        line=line, column=column, end_line=end_line, end_column=end_column
    )
    # A counter in the range is nonzero if a jump entered it, at a label that a macro hides.
    inner_counters = find_counters_in_region(mapping, unreached) - outer_counters
    if line >= end_line or not executed_counters.isdisjoint(inner_counters):
        return None
    return _UnreachedRange(call, unreached, enclosing_indexes[-1])


def _clear_ranges(
    candidates: MiscountCandidates, ranges_by_row: Mapping[int, list[Region]]
) -> CountedRegions:
    """Return the body regions of `candidates`, with count 0 in the ranges of their records."""
    regions = CountedRegions._make(map(np.copy, candidates.regions))
    added = []
    for instance, row in enumerate(candidates.instantiations.rows.tolist()):
        rows, previous_end = candidates.get_region_rows(instance), 0
        for unreached in ranges_by_row.get(row, ()):
            start, end = (line << 32 | column for line, column in (unreached.start, unreached.end))
            if end <= previous_end:
                continue
            previous_end = end
            inner = rows[(candidates.start[rows] >= start) & (candidates.start[rows] < end)]
            is_longer = candidates.end[inner] > end
            regions.execution_count[inner[~is_longer]] = 0
            # The rest of a longer region becomes a gap, so that its count starts on the next line.
            regions.kind[inner[is_longer]] = RegionKind.GAP
            regions.line[inner[is_longer]], regions.column[inner[is_longer]] = unreached.end
            file = candidates.file[instance]
            added.append((instance, file, RegionKind.CODE, *unreached.start, *unreached.end, 0, 0))
    return CountedRegions.concatenate_parts(
        [regions.take_rows(candidates.is_in_body), CountedRegions(*np.array(added, np.int64).T)]
    )
