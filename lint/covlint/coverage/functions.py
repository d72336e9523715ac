"""The function table of `CoverageData`."""

from dataclasses import dataclass

import numpy as np

from covlint.analysis.lines import make_line_keys
from covlint.formats.mapping.block import RegionKind
from covlint.formats.profile.sparse_counts import add_saturating
from covlint.model.counts.instantiations import Instantiations
from covlint.support.arrays import Hashes, Ints, Mask, sort_unique
from covlint.support.row_order import argsort_rows, mark_row_starts


@dataclass(frozen=True, kw_only=True, eq=False)
class FunctionTable:
    """Columns with one row for each position at which a function starts, sorted by position."""

    key: Ints  # the line key of its first line
    column: Ints
    execution_count: Hashes  # summed over programs, builds and instantiations
    record_row: Ints  # the `RecordTable` row that names it: a real record, if it has one

    def __len__(self) -> int:
        return len(self.key)

    def take_rows(self, rows: Ints | Mask | slice) -> FunctionTable:
        return FunctionTable(**{name: column[rows] for name, column in vars(self).items()})

    @property
    def is_covered(self) -> Mask:
        return self.execution_count > 0


def compute_entry_counts(instantiations: Instantiations) -> Hashes:
    """Return, for each instantiation, the count of its first region, as llvm-cov does."""
    entry_counts = np.zeros(len(instantiations.rows), np.uint64)
    for block in instantiations.iterate_evaluated_blocks():
        values, regions = block.values, block.values.block.regions
        code_rows = values.find_region_rows(regions.kind < RegionKind.BRANCH)
        # An index is repeated if a mapping has no code region.
        first_indexes = sort_unique(code_rows.searchsorted(values.block.region_starts))[:-1]
        first_rows = code_rows.take(first_indexes)
        function, index = values.instantiate_regions(first_rows)
        counts = values.get_counts(regions.true_slot.take(first_rows).take(index), function)
        entry_counts[block.indexes.take(function)] = counts.view(np.uint64)
    return entry_counts


def build_function_table(instantiations: Instantiations) -> FunctionTable:
    """Return the functions of `instantiations`, uniting those that start at one position."""
    record_table, rows = instantiations.record_table, instantiations.rows
    spans = record_table.mappings.spans
    key = make_line_keys(
        record_table.start_file[rows], record_table.take_mapping_column(spans.line, rows)
    )
    column = record_table.take_mapping_column(spans.column, rows)
    order = argsort_rows(key, column, record_table.is_unused[rows])
    is_first = mark_row_starts(key[order], column[order])
    first_indexes = order[is_first]
    execution_count = np.zeros(len(first_indexes), np.uint64)
    add_saturating(
        is_first.cumsum() - 1, compute_entry_counts(instantiations)[order], execution_count
    )
    return FunctionTable(
        key=key[first_indexes],
        column=column[first_indexes],
        execution_count=execution_count,
        record_row=rows[first_indexes],
    )
