"""The line table of `CoverageData`."""

from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from covlint.analysis.lines import NO_LINES, LineCounts, get_key_files
from covlint.model.counts.prediction import ReportPrediction
from covlint.support.arrays import (
    NO_INTS,
    Hashes,
    Ints,
    Mask,
    concatenate_arrays,
    find_indexes,
    sort_unique,
)


class LineState(IntEnum):
    MEASURED = 0  # the actual count is the one that the counters give
    CORRECTED = 1  # the compiler miscounts the line, and the actual count is the proven one
    EXCLUDED = 2  # the line, its functions and its branches are in no total
    UNKNOWN = 3  # the compiler miscounts the line, so its counts are unreliable
    UNCOVERABLE = 4  # the compiler counts a line that no test can cover; it has no actual count


@dataclass(frozen=True, kw_only=True, eq=False)
class LineAdjustments:
    """The lines whose state is not `MEASURED`. Of several states, the later field wins."""

    unknown_keys: Ints  # line keys, in any order
    corrected: LineCounts
    uncoverable_keys: Ints = field(default_factory=lambda: NO_INTS)  # line keys, in any order
    excluded_keys: Ints  # line keys, in any order


NO_ADJUSTMENTS = LineAdjustments(unknown_keys=NO_INTS, corrected=NO_LINES, excluded_keys=NO_INTS)


@dataclass(frozen=True, kw_only=True, eq=False)
class LineTable:
    """Columns with one row for each line that has a count or an `UNKNOWN` state.

    A count is 0 where the line has none.
    """

    key: Ints  # sorted; see `make_line_keys`
    actual_count: Hashes  # summed over programs, builds and instantiations
    predicted_count: Hashes  # what llvm-cov will report for the unmerged inputs
    has_predicted_count: Mask
    has_program_count: Mask  # a reported binary, or a library that received counts, has the line
    is_unlinked: Mask  # an object has the line, and no binary that llvm-cov is passed has it
    is_hidden_by_variant: Mask  # an `#if` variant hides it from llvm-cov, also after a merge
    state: NDArray[np.int8]  # a `LineState`

    def __len__(self) -> int:
        return len(self.key)

    def take_rows(self, rows: Ints | Mask | slice) -> LineTable:
        return LineTable(**{name: column[rows] for name, column in vars(self).items()})

    @staticmethod
    def concatenate_parts(parts: list[LineTable]) -> LineTable:
        """Return the rows of the nonempty list `parts`, whose files must be ascending."""
        return LineTable(
            **{
                name: concatenate_arrays([getattr(part, name) for part in parts])
                for name in vars(parts[0])
            }
        )

    def _has_state(self, state: LineState) -> Mask:
        return np.asarray(self.state == int(state))  # NumPy is slow to convert an enum

    def find_rows(self, keys: Ints) -> Ints:
        """Return the row of each of the line `keys`, or -1 if it has none."""
        return find_indexes(self.key, keys)

    @property
    def has_actual_count(self) -> Mask:
        has_count = self.has_program_count | self.is_unlinked | self._has_state(LineState.CORRECTED)
        return np.asarray(has_count & ~self._has_state(LineState.UNCOVERABLE))

    @property
    def is_corrected(self) -> Mask:
        """True for the lines whose count a correction replaced or removed."""
        return np.asarray(
            self._has_state(LineState.CORRECTED) | self._has_state(LineState.UNCOVERABLE)
        )

    @property
    def is_coverable(self) -> Mask:
        """True for the lines that count towards the totals."""
        return np.asarray(self.has_actual_count & ~self._has_state(LineState.EXCLUDED))

    @property
    def is_covered(self) -> Mask:
        return self.is_coverable & (self.actual_count > 0)

    @property
    def is_false_uncovered(self) -> Mask:
        """True for the executed lines that llvm-cov will not report as executed."""
        return (self.actual_count > 0) & (self.predicted_count == 0)

    @property
    def is_false_covered(self) -> Mask:
        """True for the unexecuted lines that llvm-cov will report as executed."""
        return (self.actual_count == 0) & (self.predicted_count > 0)

    @property
    def is_miscounted(self) -> Mask:
        """True where llvm-cov will report another count or none, but the right covered state."""
        differs = (self.actual_count != self.predicted_count) | (
            self.has_program_count != self.has_predicted_count
        )
        return np.asarray(differs & ~self.is_false_uncovered & ~self.is_false_covered)


def build_line_table(
    prediction: ReportPrediction, unlinked_keys: Ints, adjustments: LineAdjustments, files: Mask
) -> LineTable:
    """Return the lines of `files`, a mask by file index.

    `unlinked_keys` are the line keys of the code that no program links, in any file.
    """
    predicted, actual = prediction.compute_line_pair(files)
    other_keys = np.concatenate(
        (unlinked_keys, adjustments.unknown_keys, adjustments.corrected.key)
    )
    other_keys = other_keys[files[get_key_files(other_keys)]]
    key = sort_unique(np.concatenate((predicted.key, actual.key, other_keys)))

    def mark_lines(keys: Ints) -> Mask:
        is_marked = np.zeros(len(key) + 1, bool)  # the extra element absorbs writes to index -1
        is_marked[find_indexes(key, keys)] = True
        return is_marked[:-1]

    has_predicted_count, predicted_count = predicted.lookup_counts(key)
    has_program_count, actual_count = actual.lookup_counts(key)
    is_corrected, corrected_count = adjustments.corrected.lookup_counts(key)
    state = np.full(len(key), LineState.MEASURED, np.int8)
    state[mark_lines(adjustments.unknown_keys)] = LineState.UNKNOWN
    state[is_corrected] = LineState.CORRECTED
    is_uncoverable = mark_lines(adjustments.uncoverable_keys)
    state[is_uncoverable] = LineState.UNCOVERABLE
    state[mark_lines(adjustments.excluded_keys)] = LineState.EXCLUDED
    return LineTable(
        key=key,
        actual_count=np.where(is_corrected, corrected_count, actual_count) * ~is_uncoverable,
        predicted_count=predicted_count,
        has_predicted_count=has_predicted_count,
        has_program_count=has_program_count,
        is_unlinked=mark_lines(unlinked_keys),
        is_hidden_by_variant=mark_lines(prediction.shadowed.variant_lines.key),
        state=state,
    )
