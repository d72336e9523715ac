"""The functions and branches of a build, before files are united and lines are excluded."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covlint.coverage.branches import BranchTable, build_branch_table
from covlint.coverage.corrections import Corrections
from covlint.coverage.functions import FunctionTable, build_function_table
from covlint.model.counts.instantiations import Instantiations
from covlint.model.records.record_set import RecordSet
from covlint.support.arrays import Mask, mark_members


@dataclass(frozen=True, kw_only=True, eq=False)
class CoverageItems:
    """Each table is computed on first use, and shared by all copies of a `CoverageData`."""

    files: Mask  # by file index, with a last element for NO_FILE
    linked: Instantiations
    unlinked: RecordSet
    corrections: Corrections

    @cached_property
    def functions(self) -> FunctionTable:
        functions = build_function_table(self._select_instantiations())
        return functions.take_rows(~mark_members(functions.key, self.corrections.uncoverable_keys))

    @cached_property
    def branches(self) -> BranchTable:
        return self.corrections.correct_branches(build_branch_table(self._select_instantiations()))

    def _select_instantiations(self) -> Instantiations:
        """Return the linked and the unlinked instantiations that start in `files`."""
        selected = self.corrections.instantiations or self.linked
        if len(unlinked_rows := self.unlinked.rows):
            selected = selected._replace(
                rows=np.concatenate((selected.rows, unlinked_rows)),
                sizes=np.concatenate((selected.sizes, np.zeros_like(unlinked_rows))),
            )
        is_selected = self.files.take(selected.record_table.start_file.take(selected.rows))
        return selected if is_selected.all() else selected.take_rows(is_selected)
