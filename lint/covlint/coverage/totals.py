"""Numbers of covered and of all lines, functions and branches."""

from dataclasses import dataclass

import numpy as np

from covlint.analysis.lines import get_key_files
from covlint.support.arrays import Ints, iterate_rows


@dataclass(frozen=True, kw_only=True, slots=True)
class Totals:
    """The totals of one kind of item: lines, functions or branches."""

    covered: int = 0
    total: int = 0


@dataclass(frozen=True, kw_only=True, slots=True)
class CoverageTotals:
    """The actual coverage of one file, or of all files."""

    lines: Totals = Totals()
    functions: Totals = Totals()
    branches: Totals = Totals()


def count_by_file(line_keys: Ints, file_count: int) -> Ints:
    """Return, for each file index below `file_count`, the number of `line_keys` in that file."""
    return np.bincount(get_key_files(line_keys), minlength=file_count)


def compute_totals_by_file(all_keys: Ints, covered_keys: Ints, file_count: int) -> list[Totals]:
    """Return the totals of each file index, from the line keys of all and of covered items."""
    rows = iterate_rows(
        count_by_file(covered_keys, file_count), count_by_file(all_keys, file_count)
    )
    return [Totals(covered=covered, total=total) for covered, total in rows]
