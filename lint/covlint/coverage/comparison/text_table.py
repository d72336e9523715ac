"""The lines of the changed sources of one version, as columns for the alignment."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from covlint.analysis.lines import get_key_files, make_line_keys
from covlint.coverage.comparison.snapshot import Snapshot
from covlint.formats.artifact_metadata import LINE_DIGEST_DTYPE
from covlint.source.line_digests import compute_line_digests
from covlint.support.arrays import (
    Hashes,
    Ints,
    Mask,
    compute_offsets,
    expand_ranges,
    find_indexes,
    get_group_indexes,
    get_indexes_within_groups,
    make_group_keys,
    make_row_keys,
    take_or_default,
)

UNMATCHED = -1
NO_FUNCTION = -1
_OPENING_BRACE = np.frombuffer(compute_line_digests(b"{"), LINE_DIGEST_DTYPE)[0]
_TRIVIAL_DIGESTS = np.frombuffer(
    compute_line_digests(b"\n{\n}\n};\n},\n)\n);\n})\n});\nelse\nelse {\n} else {\nbreak;\n/*\n*/"),
    LINE_DIGEST_DTYPE,
)


def mark_distinctive_lines(digests: NDArray[np.uint32]) -> Mask:
    """Return False for the lines, such as `}`, whose equality is no evidence of a common origin."""
    return ~np.isin(digests, _TRIVIAL_DIGESTS)


class TextTable:
    """One row for each line of `sources`, which index `snapshot.sources` in ascending order.

    A boundary row precedes and follows the lines of each source. `file_scopes` has a number for
    each of `sources`, which only its counterpart in the other version shares.
    """

    def __init__(self, snapshot: Snapshot, sources: Ints, file_scopes: Ints) -> None:
        boundary = np.zeros(1, LINE_DIGEST_DTYPE)
        texts: Sequence[NDArray[np.uint32]] = [
            snapshot.sources[source].digests for source in sources.tolist()
        ]
        sizes = np.array([len(text) + 2 for text in texts], np.int64)
        offsets = compute_offsets(sizes)
        self.file_start, self.file_end = offsets[:-1], offsets[1:] - 1  # the boundary rows
        self.digest = np.concatenate(
            [boundary[:0], *(part for text in texts for part in (boundary, text, boundary))]
        )
        self.key = make_line_keys(sources.repeat(sizes), get_indexes_within_groups(sizes))
        self.file_scope = file_scopes.repeat(sizes)
        self.is_distinctive = mark_distinctive_lines(self.digest)
        self.is_line = np.ones(len(self.key), bool)
        self.is_line[self.file_start] = self.is_line[self.file_end] = False
        # -1 for no count, 0 for a count of zero, and 1 for any other.
        self.state = take_or_default(
            (snapshot.line_count > 0).astype(np.int64),
            find_indexes(snapshot.line_key, self.key),
            -1,
        )
        self.partner = np.full(len(self.key), UNMATCHED)  # the row in the other version
        self.function_start, self.function_end = self._find_functions(snapshot, sources)
        self.function_size = self.function_end - self.function_start + 1
        self.function_rows = expand_ranges(self.function_start, self.function_size)
        self.function = np.full(len(self.key), NO_FUNCTION)
        self.function[self.function_rows] = get_group_indexes(self.function_size)
        self.function_partner = np.full(len(self.function_start), UNMATCHED)

    def _find_functions(self, snapshot: Snapshot, sources: Ints) -> tuple[Ints, Ints]:
        """Return the first and the last row of each outermost function, with its signature."""
        extents = snapshot.functions
        is_selected = np.isin(get_key_files(extents.first_key), sources)
        starts = find_indexes(self.key, extents.first_key[is_selected])
        ends = find_indexes(self.key, extents.last_key[is_selected])
        is_valid = (starts >= 0) & (ends >= starts)
        is_valid[is_valid] = self.is_line[starts[is_valid]] & self.is_line[ends[is_valid]]
        starts, ends = starts[is_valid], ends[is_valid]
        # clang starts a function at its opening brace, which may be below the signature.
        starts -= (self.digest[starts] == _OPENING_BRACE) & self.is_line[starts - 1]
        order = np.argsort(starts)
        starts, ends = starts[order], np.maximum.accumulate(ends[order])
        is_outermost = np.ones(len(starts), bool)
        is_outermost[1:] = starts[1:] > ends[:-1]
        return starts[is_outermost], ends[np.roll(is_outermost, -1)]

    def hash_functions(self, column: NDArray[np.uint32] | Ints) -> Hashes:
        """Return, for each function, a hash of `column` in its rows."""
        return make_group_keys(column[self.function_rows], self.function_size)

    @cached_property
    def function_context(self) -> Hashes:
        """For each function, a hash of the nearest distinctive line above it that is in none.

        That is often the header of its `impl` block, class or namespace.
        """
        is_context = (self.is_distinctive & (self.function == NO_FUNCTION)) | ~self.is_line
        context_rows = np.maximum.accumulate(np.arange(len(self.key)) * is_context)
        return make_row_keys(self.digest[context_rows[self.function_start]])

    def spread_to_rows(self, values: Ints, default: int) -> Ints:
        """Return, for each row, the element of `values` for its function, or `default`."""
        return take_or_default(values, self.function, default)
