"""The calls with which the project's code writes or resets its counters."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from covlint.analysis.lines import CountedRegions, make_line_keys
from covlint.formats.mapping.block import RegionKind
from covlint.model.counts.build_counts import BuildCounts
from covlint.model.inputs.binary import Binary
from covlint.model.locations import SourcePosition
from covlint.model.miscounts.candidates import pack_end_positions, pack_start_positions
from covlint.model.records.record_set import RecordSet
from covlint.source.runtime_calls import RuntimeFunction
from covlint.source.syntax import LineAndColumn, SourceCode
from covlint.support.arrays import Ints, make_mask


@dataclass(frozen=True, kw_only=True, eq=False)
class RuntimeCall:
    """A call in one instantiation of a function."""

    function: RuntimeFunction
    position: SourcePosition
    row: int  # the canonical row of the caller
    region: CountedRegions  # one row: the innermost region that contains the call
    binaries: list[Binary]  # those that contain the caller

    @property
    def execution_count(self) -> int:
        return int(self.region.execution_count[0])


def _find_innermost_regions(regions: CountedRegions, position: LineAndColumn) -> Ints:
    """Return, for each function of `regions` that contains `position`, the innermost region."""
    packed_position = position[0] << 32 | position[1]
    starts, ends = pack_start_positions(regions), pack_end_positions(regions)
    indexes = np.flatnonzero((starts <= packed_position) & (packed_position < ends))
    indexes = indexes[np.lexsort((ends[indexes], -starts[indexes]))]
    if not len(indexes) or regions.kind[indexes[0]] == RegionKind.SKIPPED:
        return indexes[:0]
    # A function that encloses the caller, such as that of a lambda, has a larger region.
    indexes = indexes[starts[indexes] == starts[indexes[0]]]
    return np.asarray(indexes[np.unique(regions.function[indexes], return_index=True)[1]])


def _find_containing_binaries(record_set: RecordSet, rows: Ints) -> dict[int, list[Binary]]:
    """Return, for each of the canonical `rows`, the binaries of `record_set` that contain it."""
    canonical_rows = record_set.record_table.canonical_rows
    is_selected = make_mask(rows, len(canonical_rows))
    binaries_by_row: dict[int, list[Binary]] = {row: [] for row in rows.tolist()}
    for binary in record_set.binaries:
        binary_rows = canonical_rows[record_set.get_binary_rows(binary)]
        for row in binary_rows[is_selected[binary_rows]].tolist():
            binaries_by_row[row].append(binary)
    return binaries_by_row


def _iterate_file_calls(counts: BuildCounts, file: int, code: SourceCode) -> Iterator[RuntimeCall]:
    if not (calls := code.find_runtime_calls()):
        return
    actual = counts.actual
    record_table = actual.record_table
    is_file = make_mask(np.array([file]), len(record_table.paths) + 1)
    keys = make_line_keys(file, np.array([line for _, (line, _) in calls]))
    instances = actual.instantiations
    instances = instances.take_rows(
        instances.mark_overlapping_lines(keys, keys) | instances.mark_expanding_files(is_file)
    )
    regions = instances.evaluate_regions(is_file)
    regions = regions.take_rows(np.isin(regions.kind, (RegionKind.CODE, RegionKind.SKIPPED)))
    binaries_by_row = _find_containing_binaries(actual.record_set, instances.rows)
    for function, position in calls:
        for index in _find_innermost_regions(regions, position).tolist():
            row = int(instances.rows[regions.function[index]])
            yield RuntimeCall(
                function=function,
                position=SourcePosition(record_table.paths[file], *position),
                row=row,
                region=regions.take_rows(np.array([index])),
                binaries=binaries_by_row[row],
            )


def index_callers(calls: list[RuntimeCall]) -> dict[RuntimeFunction, set[Binary]]:
    """Return, for each runtime function, the binaries that have one of `calls` of it."""
    callers: dict[RuntimeFunction, set[Binary]] = {function: set() for function in RuntimeFunction}
    for call in calls:
        callers[call.function].update(call.binaries)
    return callers


def find_runtime_calls(
    counts: BuildCounts, source_code: Mapping[int, SourceCode]
) -> list[RuntimeCall]:
    """Return the calls in the reported functions. `source_code` is by file index."""
    files = counts.selection.sources.files
    return [
        call
        for file, code in source_code.items()
        if files[file].mentions_runtime
        for call in _iterate_file_calls(counts, file, code)
    ]
