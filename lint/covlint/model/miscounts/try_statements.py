"""clang omits the counter after a `try` statement if nothing in its block can throw."""

from collections.abc import Iterator, Mapping

import numpy as np

from covlint.analysis.expressions import traverse_expressions
from covlint.formats.mapping.block import RegionKind
from covlint.formats.mapping.counters import get_counter_index, is_counter_reference
from covlint.formats.mapping.mapping_flags import MappingFlag
from covlint.formats.mapping.regions import DecodedMapping, Region
from covlint.model.counts.instantiations import Instantiations
from covlint.model.miscounts.candidates import (
    CountedCode,
    Miscount,
    MiscountCandidates,
    get_ordered_regions,
    mark_flagged_functions,
    mark_starting_in_files,
    select_executed,
)
from covlint.model.miscounts.negative import mark_negative_counts
from covlint.model.records.record_table import RecordTable
from covlint.source.syntax import LineAndColumn, SourceCode, TryStatement
from covlint.support.arrays import Ints, compute_offsets, make_row_keys


def _find_try_statements(
    record_table: RecordTable, row: int, code: Mapping[int, SourceCode]
) -> list[TryStatement]:
    spans, mapping = record_table.mappings.spans, record_table.mapping[row]
    start = int(spans.line[mapping]), int(spans.column[mapping])
    file_code = code[int(record_table.start_file[row])]
    return file_code.find_try_statements(start, int(spans.end_line[mapping]))


def find_referenced_counters(mapping: DecodedMapping, counters: list[int]) -> set[int]:
    """Return the ids of the profile counters from which the encoded `counters` are computed."""
    expressions = traverse_expressions(mapping.expressions, counters).order
    operands = (
        operand for expression in expressions for operand in mapping.expressions[expression]
    )
    return {
        get_counter_index(counter)
        for counter in (*counters, *operands)
        if is_counter_reference(counter)
    }


def find_counters_in_region(mapping: DecodedMapping, block: Region) -> set[int]:
    """Return the ids of the profile counters that the regions which start in `block` use."""
    files: set[int] = set()
    counters = []
    for region in mapping.regions:
        if region.file in files or (
            region.file == block.file and block.start <= region.start < block.end
        ):
            counters += [region.counter, region.false_counter]
            files.update(region.details if region.kind is RegionKind.EXPANSION else ())
    return find_referenced_counters(mapping, counters)


class _FunctionWithTries:
    """One instantiation, whose missing counts are restored statement by statement."""

    def __init__(self, instance: Instantiations) -> None:
        self._instance, self.values = instance, instance.values
        self._mapping = instance.record_table.decode_mapping(int(instance.rows[0]))
        self._code_regions = {
            index: region
            for index, region in enumerate(self._mapping.regions)
            if region.kind is RegionKind.CODE and region.file == 0
        }
        self._index_by_start = {region.start: index for index, region in self._code_regions.items()}

    def _evaluate_counts(self) -> tuple[Ints, int]:
        """Return the count of each region, and the magnitude of the sum of all negative counts."""
        regions = self._instance.evaluate_regions()
        both = np.concatenate((regions.execution_count, regions.false_execution_count))
        return regions.execution_count, int(-both[both < 0].sum())

    def _find_exit_counter(
        self, statement: TryStatement, block: Region, handler: Region
    ) -> int | None:
        """Return the id of the counter after `statement`, or None if it has none.

        Counters are numbered in this order: the exit's, those in `block`, the handlers'.
        """
        block_counters = find_counters_in_region(self._mapping, block)
        first_handler = get_counter_index(handler.counter)
        next_region = next(
            (region for region in self._code_regions.values() if region.start >= statement.end),
            None,
        )
        if not statement.is_last and next_region and is_counter_reference(next_region.counter):
            return (
                get_counter_index(next_region.counter)
                if get_counter_index(next_region.counter) < first_handler
                else None
            )
        return next(
            (
                counter_id
                for counter_id in range(first_handler - 1, 0, -1)
                if counter_id not in block_counters
            ),
            None,
        )

    def _find_enclosing_region(self, position: LineAndColumn) -> int:
        return max(
            index
            for index, region in self._code_regions.items()
            if region.start <= position < region.end
        )

    def restore_exit_count(self, statement: TryStatement) -> None:
        """Restore the count after `statement`, if it is missing.

        An uncaught exception leaves the same zeros. So the block must be unable to throw, or the
        restored count must reduce the negative counts.
        """
        starts = statement.block, *statement.handlers
        if not all(start in self._index_by_start for start in starts):
            return  # it belongs to a lambda
        block, *handlers = (self._index_by_start[start] for start in starts)
        counter = self._find_exit_counter(
            statement, self._code_regions[block], self._code_regions[handlers[0]]
        )
        if counter is None or counter >= len(self.values) or self.values[counter]:
            return
        totals, deficit = self._evaluate_counts()
        jumps = [self._find_enclosing_region(jump) for jump in statement.jumps]
        completed = int(totals[block] - totals[jumps].sum())
        if completed <= 0 or totals[handlers].any():
            return
        self.values[counter] = completed
        if not statement.cannot_throw and self._evaluate_counts()[1] >= deficit:
            self.values[counter] = 0


def find_try_candidates(counted: CountedCode, code: Mapping[int, SourceCode]) -> Ints:
    """Return the executed records whose `try` statements may lack their exit counts."""
    is_selected = mark_starting_in_files(counted, list(code))
    if not is_selected.any():
        return np.flatnonzero(is_selected)
    executed = select_executed(
        counted, is_selected & mark_flagged_functions(counted, MappingFlag.POSSIBLE_HANDLER)
    )
    table = executed.record_table
    keys = make_row_keys(table.mapping[executed.rows], table.start_file[executed.rows])
    _, first_indexes, inverse = np.unique(keys, return_index=True, return_inverse=True)
    statements = [
        _find_try_statements(table, row, code) for row in executed.rows[first_indexes].tolist()
    ]
    is_certain = np.array(
        [
            any(statement.cannot_throw for statement in row_statements)
            for row_statements in statements
        ],
        bool,
    )[inverse]
    has_try = np.array(list(map(bool, statements)), bool)[inverse]
    return np.asarray(
        executed.rows[has_try][
            is_certain[has_try] | mark_negative_counts(executed.take_rows(has_try))
        ]
    )


def restore_exit_counts(
    instances: Instantiations, code: Mapping[int, SourceCode], rows: Ints
) -> Instantiations:
    """Return `instances` with the omitted counter values of the records `rows`."""
    values, starts = instances.values.copy(), compute_offsets(instances.sizes)
    for index in np.flatnonzero(np.isin(instances.rows, rows)).tolist():
        row_slice = slice(index, index + 1)
        instance_values = values[starts[index] : starts[index + 1]]  # a view, which is written to
        function = _FunctionWithTries(
            Instantiations(
                instances.record_table,
                instances.rows[row_slice],
                instances.sizes[row_slice],
                instance_values,
            )
        )
        for statement in _find_try_statements(
            instances.record_table, int(instances.rows[index]), code
        ):
            function.restore_exit_count(statement)
    return instances._replace(values=values)


def find_try_miscounts(counted: CountedCode, code: Mapping[int, SourceCode]) -> Iterator[Miscount]:
    """Yield the miscounted lines after `try` statements. `code` has the source text by file."""
    if not len(rows := find_try_candidates(counted, code)):
        return
    candidates = MiscountCandidates(counted, rows)
    corrected = get_ordered_regions(restore_exit_counts(candidates.instantiations, code, rows))
    yield from candidates.find_miscounts(corrected.take_rows(candidates.is_in_body))
