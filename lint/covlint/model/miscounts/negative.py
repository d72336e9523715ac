"""Counts that are computed by subtraction and are negative."""

from collections.abc import Iterator

import numpy as np

from covlint.analysis.lines import CountedRegions
from covlint.formats.mapping.block import RegionKind
from covlint.formats.mapping.mapping_flags import MappingFlag
from covlint.model.counts.instantiations import Instantiations
from covlint.model.locations import SourcePosition
from covlint.model.miscounts.candidates import (
    CountedCode,
    Miscount,
    iterate_group_slices,
    mark_flagged_functions,
    select_executed,
    select_lines_in_regions,
)
from covlint.support.arrays import Mask, make_mask


def _find_negative_regions(instances: Instantiations) -> CountedRegions:
    blocks = (
        block.count_regions()
        for block in instances.iterate_evaluated_blocks()
        if block.values.has_negative_value
    )
    return CountedRegions.concatenate_parts(
        [
            block.take_rows(np.minimum(block.execution_count, block.false_execution_count) < 0)
            for block in blocks
        ]
    )


def mark_negative_counts(instances: Instantiations) -> Mask:
    return make_mask(_find_negative_regions(instances).function, len(instances.rows))


def find_negative_counts(counted: CountedCode) -> Iterator[Miscount]:
    """Yield the functions that have a negative count.

    `lines` is empty if only a branch, or only one of several instantiations, is negative.
    """
    executed = select_executed(counted, mark_flagged_functions(counted, MappingFlag.SUBTRACTS))
    paths = counted.record_table.paths
    regions = _find_negative_regions(executed)
    regions = regions.take_rows(counted.selected_files[regions.file])
    if not len(regions.file):
        return
    # Prefer a code region to a gap or a branch, since the report displays it.
    regions = regions.take_rows(np.lexsort((regions.kind != RegionKind.CODE, regions.function)))
    predicted = counted.compute_lines(make_mask(regions.file, len(counted.selected_files)))
    negative_keys = predicted.key[predicted.execution_count.view(np.int64) < 0]
    for group_slice in iterate_group_slices(regions.function):
        function_regions = regions.take_rows(np.arange(group_slice.start, group_slice.stop))
        position = SourcePosition(
            paths[function_regions.file[0]],
            int(function_regions.line[0]),
            int(function_regions.column[0]),
        )
        lines = select_lines_in_regions(
            negative_keys, function_regions.take_rows(function_regions.kind < RegionKind.BRANCH)
        )
        yield Miscount(
            row=int(executed.rows[function_regions.function[0]]),
            position=position,
            lines=lines,
            changes_coverage=len(lines) > 0,
        )
