"""The branch table of `CoverageData`."""

from dataclasses import dataclass, fields, replace

import numpy as np

from covlint.analysis.compiled import ZERO_SLOT, CompiledBlock
from covlint.analysis.lines import make_line_keys
from covlint.formats.mapping.block import RegionKind
from covlint.formats.mapping.mapping_flags import MappingFlag
from covlint.formats.profile.sparse_counts import add_saturating
from covlint.model.counts.instantiations import EvaluatedBlock, Instantiations
from covlint.support.arrays import (
    NO_HASHES,
    NO_INTS,
    Hashes,
    Ints,
    Mask,
    make_row_keys,
    mark_group_starts,
    mark_members,
    sort_hashes,
)
from covlint.support.row_order import argsort_rows, mark_row_starts


@dataclass(frozen=True, kw_only=True, eq=False)
class BranchTable:
    """Columns with one row for each outcome of a condition, sorted by position.

    A condition in a macro has rows for each use, at the position of the outermost use. The outcomes
    of a condition are adjacent, the true one first. A constant-folded outcome has no row.
    """

    key: Ints  # the line key
    column: Ints
    # The line and column of the condition's own text, as `line << 32 | column`. It orders the
    # conditions of one macro use.
    spelling_position: Ints
    condition_id: Hashes  # distinguishes the conditions that share `key` and `column`
    outcome: Mask  # the value of the condition
    execution_count: Hashes  # summed over programs, builds and instantiations

    def __len__(self) -> int:
        return len(self.key)

    @staticmethod
    def concatenate_parts(parts: list[BranchTable]) -> BranchTable:
        names, tables = (field.name for field in fields(BranchTable)), [_NO_BRANCHES, *parts]
        return BranchTable(
            **{name: np.concatenate([getattr(table, name) for table in tables]) for name in names}
        )

    def take_rows(self, rows: Ints | Mask | slice) -> BranchTable:
        return BranchTable(**{name: column[rows] for name, column in vars(self).items()})

    def remove_lines(self, keys: Ints) -> BranchTable:
        """Return the rows that are not on the lines `keys`."""
        return self.take_rows(~mark_members(self.key, keys)) if len(keys) else self

    @property
    def is_covered(self) -> Mask:
        return self.execution_count > 0


_NO_BRANCHES = BranchTable(
    key=NO_INTS,
    column=NO_INTS,
    spelling_position=NO_INTS,
    condition_id=NO_HASHES,
    outcome=np.zeros(0, bool),
    execution_count=NO_HASHES,
)


def _trace_macro_uses(
    block: CompiledBlock, branch_rows: Ints, first_rows: Ints
) -> tuple[Ints, Hashes]:
    """Return the outermost use of each of `branch_rows`, and a hash of the positions up to it.

    The outermost use is a region row: the branch's own if it is in no macro. `first_rows` has the
    first region row of each branch's mapping.
    """
    regions = block.regions
    span = regions.line, regions.column, regions.end_line, regions.end_column
    path_hashes = make_row_keys(*(column.take(branch_rows) for column in span))
    use_rows, pending = branch_rows.copy(), np.arange(len(branch_rows))
    for _ in range(block.max_file_count):  # the bound ends a cycle of expansions
        parent_numbers = regions.parent_number.take(use_rows.take(pending))
        if not len(pending := pending[parent_numbers > 0]):
            break
        parent_rows = first_rows.take(pending) - 1 + parent_numbers[parent_numbers > 0]
        use_rows[pending] = parent_rows
        path_hashes[pending] = make_row_keys(
            path_hashes.take(pending),
            regions.line.take(parent_rows),
            regions.column.take(parent_rows),
        )
    return use_rows, path_hashes


def _rank_duplicates(keys: Hashes) -> Ints:
    """Return, for each of `keys`, the number of equal keys before it."""
    (sorted_keys, order), indexes = sort_hashes(keys), np.arange(len(keys))
    ranks = np.empty_like(indexes)
    ranks[order] = indexes - np.maximum.accumulate(indexes * mark_group_starts(sorted_keys))
    return ranks


def _list_outcomes(block: EvaluatedBlock) -> BranchTable:
    """Return the outcomes of the instantiations of `block`, unsorted."""
    values, regions = block.values, block.values.block.regions
    rows = values.find_region_rows(
        (regions.kind == RegionKind.BRANCH) | (regions.kind == RegionKind.CONDITION)
    )
    region_starts = values.block.region_starts
    first_rows = region_starts[:-1].repeat(np.diff(rows.searchsorted(region_starts)))
    use_rows, path_hashes = _trace_macro_uses(values.block, rows, first_rows)
    # All conditions in one macro argument have the position of the macro's parameter.
    path_hashes += _rank_duplicates(make_row_keys(path_hashes, first_rows)).view(np.uint64)
    # From here, each condition has two rows: its true outcome, then its false outcome.
    slots = np.column_stack((regions.true_slot.take(rows), regions.false_slot.take(rows))).ravel()
    outcome_rows = np.flatnonzero(slots != ZERO_SLOT)
    function, index = values.instantiate_regions(rows.take(outcome_rows >> 1))
    outcome_rows = outcome_rows.take(index)
    file = block.resolve_files(function, use_rows.take(outcome_rows >> 1))
    # llvm-cov reports only the branches that the function's main file leads to.
    is_reachable = file == block.record_table.start_file.take(block.rows).take(function)
    function, outcome_rows = function[is_reachable], outcome_rows[is_reachable]
    conditions = outcome_rows >> 1
    spelling_positions = make_line_keys(regions.line.take(rows), regions.column.take(rows))
    return BranchTable(
        key=make_line_keys(file[is_reachable], regions.line.take(use_rows).take(conditions)),
        column=regions.column.take(use_rows).astype(np.int64).take(conditions),
        spelling_position=spelling_positions.take(conditions),
        condition_id=path_hashes.take(conditions),
        outcome=outcome_rows & 1 == 0,
        execution_count=values.get_counts(slots.take(outcome_rows), function).view(np.uint64),
    )


def sum_equal_outcomes(outcomes: BranchTable) -> BranchTable:
    """Return `outcomes` sorted, with one row for each outcome of each condition."""
    sort_columns = (
        outcomes.key,
        outcomes.column,
        outcomes.spelling_position,
        outcomes.condition_id,
        ~outcomes.outcome,
    )
    order = argsort_rows(*sort_columns)
    is_first = mark_row_starts(*(column.take(order) for column in sort_columns))
    execution_count = np.zeros(np.count_nonzero(is_first), np.uint64)
    add_saturating(is_first.cumsum() - 1, outcomes.execution_count.take(order), execution_count)
    return replace(outcomes.take_rows(order[is_first]), execution_count=execution_count)


def build_branch_table(instantiations: Instantiations) -> BranchTable:
    """Return the branches of `instantiations`, uniting those at one position."""
    has_branches = instantiations.record_table.has_flags(
        MappingFlag.BRANCHES | MappingFlag.MCDC, instantiations.rows
    )
    blocks = instantiations.iterate_evaluated_blocks(has_branches)
    return sum_equal_outcomes(
        BranchTable.concatenate_parts(
            [sum_equal_outcomes(_list_outcomes(block)) for block in blocks]
        )
    )
