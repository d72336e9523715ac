"""The rows of one file as lcov, Cobertura and Sonar hold them: by line number, from 1.

These formats attach each branch and function to a line with a count. One whose own line has no
count is attached to the next line that has one, or else to the last, so that no total changes.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from covlint.analysis.lines import get_key_lines
from covlint.commands.coverage_report import FileReport
from covlint.coverage.branches import BranchTable
from covlint.coverage.totals import Totals
from covlint.support.arrays import Hashes, Ints, iterate_rows

LINE_BATCH_SIZE = 1 << 13

# For each line: its number, its count, and the numbers of its covered and of all its branches.
type LineBatch = Iterator[tuple[int, int, int, int]]


def count_covered(execution_counts: Hashes) -> Totals:
    return Totals(covered=int(np.count_nonzero(execution_counts)), total=len(execution_counts))


@dataclass(frozen=True, kw_only=True, eq=False)
class FileRows:
    file: FileReport
    line_numbers: Ints  # of the coverable lines, ascending
    line_counts: Hashes
    branches: BranchTable

    @classmethod
    def from_file(cls, file: FileReport) -> Self:
        lines = file.line_rows
        line_numbers = get_key_lines(lines.key)
        is_selected = lines.is_coverable & (line_numbers > 0)
        return cls(
            file=file,
            line_numbers=line_numbers[is_selected],
            line_counts=lines.actual_count[is_selected],
            branches=file.branch_rows,
        )

    def find_line_indexes(self, keys: Ints) -> Ints:
        """Return, for each of the line `keys`, the index in `line_numbers` that it attaches to."""
        indexes = self.line_numbers.searchsorted(get_key_lines(keys))
        return np.asarray(np.minimum(indexes, len(self.line_numbers) - 1))

    def iterate_line_batches(self, line_count: int | None = None) -> Iterator[LineBatch]:
        """Yield the first `line_count` lines (None: all), in batches that limit the memory."""
        indexes, total_count = self.find_line_indexes(self.branches.key), len(self.line_numbers)
        columns = (
            self.line_numbers[:line_count],
            self.line_counts[:line_count],
            np.bincount(indexes[self.branches.is_covered], minlength=total_count)[:line_count],
            np.bincount(indexes, minlength=total_count)[:line_count],
        )
        for first in range(0, len(columns[0]), LINE_BATCH_SIZE):
            yield iterate_rows(*(column[first : first + LINE_BATCH_SIZE] for column in columns))


def iterate_file_rows(files: Iterable[FileReport]) -> Iterator[FileRows]:
    """Yield the rows of each of `files` that has a coverable line: genhtml rejects any other."""
    return (rows for rows in map(FileRows.from_file, files) if len(rows.line_numbers))
