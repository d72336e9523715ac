"""Convert the MC/DC regions of clang 18 for an llvm-cov that numbers test vectors by path.

clang 18 sets the bit whose index has a 1 for each true condition; later releases number the paths
through the decision. The profile keeps the old bits, so converting the bitmap index is exact only
where the two numberings agree. Elsewhere it would report test vectors that were never executed, so
the conditions become plain branches instead.
"""

from collections import Counter
from dataclasses import dataclass

from covlint.analysis.mcdc import Decision, count_paths, group_conditions_by_range
from covlint.formats.mapping.block import RegionKind
from covlint.formats.mapping.regions import DecodedMapping

MAX_CLANG_18_CONDITIONS = 6


@dataclass(frozen=True, kw_only=True)
class ConvertedMapping:
    mapping: DecodedMapping
    is_exact: bool


def _list_old_bit_indexes(decision: Decision) -> list[int]:
    """Return clang 18's bit index for each path, in the path order of LLVM 19 and later."""
    pending_edge_counts = Counter(
        next_id for next_ids in decision.next_ids.values() for next_id in next_ids
    )
    paths_by_condition: dict[int, list[int]] = {1: [0]}
    queue, exit_paths = [1], []
    for condition in queue:
        true_id, false_id = decision.next_ids[condition]
        for next_id, bit in ((false_id, 0), (true_id, 1 << condition - 1)):
            paths = [bits | bit for bits in paths_by_condition[condition]]
            if next_id:
                paths_by_condition.setdefault(next_id, []).extend(paths)
                pending_edge_counts[next_id] -= 1
                queue += [] if pending_edge_counts[next_id] else [next_id]
            else:
                exit_paths.append(paths)
    return [bits for paths in sorted(exit_paths, key=len, reverse=True) for bits in paths]


def _convert_bitmap_index(decision: Decision) -> int | None:
    """Return the bitmap index of `decision` for LLVM 19 and later, or None if inexact."""
    if not decision.is_complete or decision.size > MAX_CLANG_18_CONDITIONS:
        return None
    paths = count_paths(decision)
    if paths.problem or _list_old_bit_indexes(decision) != list(range(paths.total)):
        return None
    return 8 * decision.bitmap_index + paths.total


def convert_mcdc(mapping: DecodedMapping) -> ConvertedMapping:
    """Return `mapping` with converted bitmap indexes, or without MC/DC if any is inexact."""
    grouping = group_conditions_by_range(mapping.regions)
    indexes = {
        decision.region.value_index: _convert_bitmap_index(decision)
        for decision in grouping.decisions
    }
    is_exact = not grouping.orphan_conditions and None not in indexes.values()
    if not is_exact:
        return ConvertedMapping(mapping=strip_mcdc(mapping), is_exact=False)
    regions = [
        region._replace(details=(indexes[region.value_index] or 0, region.details[1]))
        if region.kind is RegionKind.DECISION
        else region
        for region in mapping.regions
    ]
    return ConvertedMapping(mapping=mapping._replace(regions=regions), is_exact=True)


def strip_mcdc(mapping: DecodedMapping) -> DecodedMapping:
    """Return `mapping` without its decisions, and with its conditions as plain branches."""
    regions = [
        region._replace(kind=RegionKind.BRANCH, details=())
        if region.kind is RegionKind.CONDITION
        else region
        for region in mapping.regions
        if region.kind is not RegionKind.DECISION
    ]
    return mapping._replace(regions=regions)
