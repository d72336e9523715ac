"""Pair the elements of two arrays of hashes. Each function takes O(n log n) time.

Each returns two parallel arrays, in which no index of a side occurs twice. The sequence matchers
of `difflib` and RapidFuzz take quadratic time on repeated or shuffled lines, and find no moves.
"""

import numpy as np

from covlint.analysis.lines import get_key_files, get_key_lines, make_line_keys
from covlint.support.arrays import (
    Hashes,
    Ints,
    expand_ranges,
    find_equal_ranges,
    iterate_rows,
    make_row_keys,
    mark_group_starts,
    sort_hashes,
)

type Pairs = tuple[Ints, Ints]  # indexes into the base, and into the head

# A key in more groups of one side identifies none of them, and would make the join quadratic.
MAX_GROUPS_PER_KEY = 8


def match_keys(base_keys: Hashes, head_keys: Hashes, *, unique_only: bool) -> Pairs:
    """Pair the n-th occurrence of each key in `base_keys` with its n-th in `head_keys`.

    With `unique_only`, pair only the keys that occur once on each side.
    """
    sorted_base, base_order = sort_hashes(base_keys)
    sorted_head, head_order = sort_hashes(head_keys)
    base_starts, base_sizes = find_equal_ranges(sorted_base, sorted_base)
    head_starts, head_sizes = find_equal_ranges(sorted_head, sorted_base)
    occurrence = np.arange(len(sorted_base)) - base_starts
    is_matched = (base_sizes == 1) & (head_sizes == 1) if unique_only else occurrence < head_sizes
    head_positions = (head_starts + occurrence)[is_matched]
    return base_order[is_matched], head_order[head_positions]


def _list_distinct_members(groups: Ints, keys: Hashes) -> tuple[Ints, Hashes]:
    """Return the distinct (group, key) rows, sorted by key, without the keys of too many groups."""
    row_keys, order = sort_hashes(make_row_keys(keys, groups))
    distinct_rows = order[mark_group_starts(row_keys)]
    sorted_keys, order = sort_hashes(keys[distinct_rows])
    is_rare = find_equal_ranges(sorted_keys, sorted_keys)[1] <= MAX_GROUPS_PER_KEY
    rows = distinct_rows[order[is_rare]]
    return groups[rows], keys[rows]


def match_similar_groups(
    base: tuple[Ints, Hashes], head: tuple[Ints, Hashes], min_similarity: float
) -> Pairs:
    """Pair groups by the Dice coefficient of their sets of keys, the most similar first.

    Each side is two parallel arrays: a group index, and one of its keys.
    """
    base_groups, base_keys = _list_distinct_members(*base)
    head_groups, head_keys = _list_distinct_members(*head)
    starts, sizes = find_equal_ranges(head_keys, base_keys)
    pair_keys, shared_counts = np.unique(
        make_line_keys(base_groups.repeat(sizes), head_groups[expand_ranges(starts, sizes)]),
        return_counts=True,
    )
    base_candidates, head_candidates = get_key_files(pair_keys), get_key_lines(pair_keys)
    key_counts = (
        np.bincount(base_groups)[base_candidates] + np.bincount(head_groups)[head_candidates]
    )
    similarity = 2 * shared_counts / key_counts
    order = np.argsort(-similarity, kind="stable")[: np.count_nonzero(similarity >= min_similarity)]
    partners: dict[int, int] = {}
    paired_heads = set()
    for base_group, head_group in iterate_rows(base_candidates[order], head_candidates[order]):
        if base_group not in partners and head_group not in paired_heads:
            partners[base_group] = head_group
            paired_heads.add(head_group)
    return np.array(list(partners), np.int64), np.array(list(partners.values()), np.int64)
