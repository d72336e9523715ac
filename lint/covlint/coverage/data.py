"""`CoverageData`: the lines, functions and branches of a build, by source position.

    coverage = build_coverage(build, files=build.sources.is_first_party, repaired=repaired)
    for file, totals in coverage.compute_file_totals().items():
        lines = coverage.get_file_lines(file)
        missing_lines = get_key_lines(lines.key[lines.is_coverable & ~lines.is_covered])
        print(coverage.paths[file], totals.branches.covered, missing_lines)

Each table is a set of NumPy columns, sorted by its `key`: the file index and the line number in one
integer (`analysis.lines.make_line_keys`). So the rows of a file are a slice.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from covlint.analysis.lines import get_key_lines, make_line_keys
from covlint.coverage.branches import BranchTable
from covlint.coverage.corrections import NO_CORRECTIONS, Corrections
from covlint.coverage.duplicate_files import unite_branches, unite_functions, unite_lines
from covlint.coverage.file_regions import FileRegions
from covlint.coverage.functions import FunctionTable
from covlint.coverage.items import CoverageItems
from covlint.coverage.lines import LineTable
from covlint.coverage.original_names import restore_original_names
from covlint.coverage.totals import CoverageTotals, Totals, compute_totals_by_file
from covlint.model.counts.actual import ActualCounts
from covlint.model.inputs.binary import Binary
from covlint.model.records.record_set import NO_BINARY, RecordSet
from covlint.support.arrays import (
    NO_INTS,
    Ints,
    Mask,
    argsort_stable,
    mark_group_starts,
    mark_members,
)
from covlint.toolchain.releases import Release

_FIRST_KEYS = make_line_keys(np.arange(2), 0)  # of the files 0 and 1


@dataclass(frozen=True, kw_only=True, eq=False)
class CoverageData:
    """The coverage of `files`. Functions, branches and programs are computed on first use."""

    files: Mask  # by file index, with a last element for NO_FILE
    lines: LineTable
    items: CoverageItems  # read `functions` and `branches` instead
    excluded_keys: Ints  # the lines whose functions and branches are omitted
    excluded_branch_keys: Ints = field(default_factory=NO_INTS.copy)  # only their branches are
    target_files: Ints | None = None  # see `unite_files`
    corrections: Corrections = NO_CORRECTIONS  # applied already
    # The sources of the counts.
    actual_counts: ActualCounts
    unlinked: RecordSet
    release: Release

    @property
    def paths(self) -> list[str]:
        """The path of each file index, as llvm-cov spells it."""
        return self.actual_counts.record_table.paths

    @cached_property
    def functions(self) -> FunctionTable:
        functions = self.items.functions
        if self.target_files is not None:
            functions = unite_functions(functions, self.target_files)
        return functions.take_rows(~mark_members(functions.key, self.excluded_keys))

    @cached_property
    def branches(self) -> BranchTable:
        branches = self.items.branches
        if self.target_files is not None:
            branches = unite_branches(branches, self.target_files)
        excluded_keys = np.concatenate((self.excluded_keys, self.excluded_branch_keys))
        return branches.remove_lines(excluded_keys)

    @cached_property
    def function_names(self) -> list[bytes | None]:
        """The mangled name of each row of `functions`, or None if no input has it.

        A function with several instantiations has the name of one of them.
        """
        linked, record_rows = self.actual_counts.record_set, self.functions.record_row
        record_table = linked.record_table
        # A function's canonical record may be in a binary that is not reported.
        binary_indexes = np.full(len(record_table), NO_BINARY, np.int64)
        for record_set, first_index in ((self.unlinked, len(linked.binaries)), (linked, 0)):
            canonical_rows = record_table.canonical_rows[record_set.rows]
            binary_indexes[canonical_rows] = record_set.binary_index[record_set.rows] + first_index
        binary_indexes = binary_indexes[record_table.canonical_rows[record_rows]]
        binaries = linked.binaries + self.unlinked.binaries
        name_hashes = record_table.name_hash[record_rows]
        names = np.full(len(record_rows), None, object)
        order = argsort_stable(binary_indexes)
        for rows in np.split(order, np.flatnonzero(mark_group_starts(binary_indexes[order])))[1:]:
            binary = binaries[binary_indexes[rows[0]]]
            names[rows] = np.fromiter(binary.get_functions().get_names(name_hashes[rows]), object)
        return restore_original_names(names.tolist(), record_table, record_rows, binaries)

    def unite_files(self, target_files: Ints | None) -> CoverageData:
        """Return a copy that sums the rows of each file index into its element of `target_files`.

        None leaves all files separate.
        """
        if target_files is None:
            return self
        return replace(self, lines=unite_lines(self.lines, target_files), target_files=target_files)

    def get_file_lines(self, file: int) -> LineTable:
        return self.lines.take_rows(find_file_rows(self.lines.key, file))

    def get_file_functions(self, file: int) -> tuple[FunctionTable, list[bytes | None]]:
        """Return the functions that start in the file with index `file`, and their names."""
        rows = find_file_rows(self.functions.key, file)
        return self.functions.take_rows(rows), self.function_names[rows]

    def get_file_branches(self, file: int) -> BranchTable:
        return self.branches.take_rows(find_file_rows(self.branches.key, file))

    def get_correction_rules(self, file: int) -> dict[int, str]:
        """Return the rule that explains each corrected line of the file with index `file`."""
        corrections = self.corrections
        rules: dict[int, str] = {}
        files = [file] if self.target_files is None else np.flatnonzero(self.target_files == file)
        for source_file in files:
            rows = find_file_rows(corrections.key, int(source_file))
            lines = get_key_lines(corrections.key[rows]).tolist()
            rules.update(zip(lines, corrections.rule_names[rows], strict=True))
        return rules

    def evaluate_file_regions(self, file: int) -> FileRegions:
        """Return the regions of the file with index `file`. Keep the result for several queries."""
        return FileRegions(self.actual_counts, self.release, file)

    def count_executions_by_program(self, file: int, line: int) -> dict[Binary, int]:
        """Return the count of `line` in each binary that executed it: see `FileRegions`."""
        return self.evaluate_file_regions(file).count_executions_by_program(line)

    def compute_totals(self) -> CoverageTotals:
        """Return the actual coverage of all `files` together."""

        def count_rows(is_covered: Mask) -> Totals:
            return Totals(covered=int(np.count_nonzero(is_covered)), total=len(is_covered))

        return CoverageTotals(
            lines=count_rows(self.lines.is_covered[self.lines.is_coverable]),
            functions=count_rows(self.functions.is_covered),
            branches=count_rows(self.branches.is_covered),
        )

    def compute_file_totals(self) -> dict[int, CoverageTotals]:
        """Return the actual coverage by file index, without the files that have no item."""
        lines, file_count = self.lines, len(self.paths)
        line_totals = compute_totals_by_file(
            lines.key[lines.is_coverable], lines.key[lines.is_covered], file_count
        )
        function_totals, branch_totals = (
            compute_totals_by_file(table.key, table.key[table.is_covered], file_count)
            for table in (self.functions, self.branches)
        )
        return {
            file: CoverageTotals(
                lines=line_totals[file],
                functions=function_totals[file],
                branches=branch_totals[file],
            )
            for file in range(file_count)
            if line_totals[file].total or function_totals[file].total or branch_totals[file].total
        }


def find_file_rows(sorted_keys: Ints, file: int) -> slice:
    """Return the slice of the line keys `sorted_keys` that is in the file with index `file`."""
    return slice(*sorted_keys.searchsorted(_FIRST_KEYS + file * _FIRST_KEYS[1]).tolist())
