"""Find the binaries that are similar to a profile, without comparing it with all of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covlint.model.inputs.binary import Binary
from covlint.support.arrays import (
    NO_HASHES,
    Hashes,
    Ints,
    expand_ranges,
    find_equal_ranges,
    find_indexes,
    get_group_indexes,
    make_pair_keys,
    sort_unique,
)

# The minimum share of common names for a profile to be from another build of a binary.
SIMILARITY_THRESHOLD = 0.5
MAX_CANDIDATES = 8
BINARY_BATCH_SIZE = 64


def get_function_hashes(binary: Binary) -> tuple[Hashes, Hashes]:
    """Return the name hashes and structural hashes of the functions in the profiles of `binary`.

    A Windows linker may merge the data records into other data; the coverage records are used then.
    """
    if data := binary.data:
        return data.name_hash, data.table.func_hash[data.rows]
    record_table, rows = binary.contents.record_table, binary.contents.selected_rows
    rows = rows[~record_table.is_unused[rows]]
    return record_table.name_hash[rows], record_table.func_hash[rows]


class Similarity(NamedTuple):
    binary: Binary
    share: float  # common names, as a fraction of the larger set


class _DistinctiveNames(NamedTuple):
    name_hash: Hashes  # sorted
    binary: Ints
    binary_count: Ints  # how many binaries have the name


class SimilarityIndex:
    """Indexes each binary by its distinctive names: those that the fewest other binaries have."""

    def __init__(self, binaries: list[Binary]) -> None:
        self._binaries = binaries

    @cached_property
    def _distinctive_names(self) -> _DistinctiveNames:
        def get_name_hashes(binary: Binary) -> Hashes:
            return sort_unique(get_function_hashes(binary)[0])

        all_hashes = NO_HASHES
        for first in range(0, len(self._binaries), BINARY_BATCH_SIZE):  # limits memory use
            batch = map(get_name_hashes, self._binaries[first : first + BINARY_BATCH_SIZE])
            all_hashes = sort_unique(np.concatenate([all_hashes, *batch]))
        binary_count = np.zeros(len(all_hashes), np.int64)
        for binary in self._binaries:
            binary_count[all_hashes.searchsorted(get_name_hashes(binary))] += 1
        distinctive = []
        for binary in self._binaries:
            indexes = all_hashes.searchsorted(get_name_hashes(binary))
            distinctive.append(
                indexes[
                    binary_count[indexes] == binary_count[indexes].min(initial=len(self._binaries))
                ]
            )
        name_index = np.concatenate([np.empty(0, np.int64), *distinctive])
        order = np.argsort(name_index, kind="stable")
        binary_index = get_group_indexes(np.array(list(map(len, distinctive)), np.int64))
        return _DistinctiveNames(
            name_hash=all_hashes[name_index[order]],
            binary=binary_index[order],
            binary_count=binary_count[name_index[order]],
        )

    def find_candidates(self, names: Hashes) -> list[Binary]:
        """Return the binaries with a distinctive name in `names`, those with the rarest first."""
        if len(self._binaries) == 1:  # all of its names are distinctive
            own_names = np.sort(get_function_hashes(self._binaries[0])[0])
            return [*self._binaries] if (find_indexes(own_names, names) >= 0).any() else []
        distinctive = self._distinctive_names
        hits = expand_ranges(*find_equal_ranges(distinctive.name_hash, names))
        rarest_first = distinctive.binary[
            hits[np.argsort(distinctive.binary_count[hits], kind="stable")]
        ]
        binary_indexes, first_hits = np.unique(rarest_first, return_index=True)
        return [self._binaries[index] for index in binary_indexes[np.argsort(first_hits)].tolist()]

    def find_most_similar(self, name_hash: Hashes) -> Similarity | None:
        """Return the binary that shares most of `name_hash`; None if none is similar."""
        names, best = sort_unique(name_hash), None
        # A rebuild may have changed every distinctive name, so more binaries are tried.
        candidates = self.find_candidates(names)[:MAX_CANDIDATES] + self._binaries[:MAX_CANDIDATES]
        for binary in dict.fromkeys(candidates):
            binary_names = sort_unique(get_function_hashes(binary)[0])
            share = np.count_nonzero(find_indexes(binary_names, names) >= 0) / max(
                len(names), len(binary_names), 1
            )
            if share >= SIMILARITY_THRESHOLD and (best is None or share > best.share):
                best = Similarity(binary, share)
        return best


@dataclass(frozen=True, kw_only=True)
class MatchCounts:
    """How many functions of a binary are in a profile."""

    by_name_and_hash: int
    by_name: int
    total: int  # in the binary


def count_matching_functions(binary: Binary, keys: Hashes, names: Hashes) -> MatchCounts:
    """Count the functions of `binary` in a profile, given its sorted pair `keys` and `names`."""
    name_hash, func_hash = get_function_hashes(binary)
    key_match_count = np.count_nonzero(
        find_indexes(keys, np.sort(make_pair_keys(name_hash, func_hash))) >= 0
    )
    return MatchCounts(
        by_name_and_hash=int(key_match_count),
        by_name=int(np.count_nonzero(find_indexes(names, np.sort(name_hash)) >= 0)),
        total=len(name_hash),
    )
