"""MC/DC: how llvm-cov assigns conditions to decisions, and the paths through each decision."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from covlint.analysis.flag_collector import FlagCollector
from covlint.analysis.graphs import MAX_TRAVERSAL_STEPS, traverse_graph
from covlint.formats.mapping.block import RegionKind
from covlint.formats.mapping.counters import ZERO
from covlint.formats.mapping.mapping_flags import MappingFlag
from covlint.formats.mapping.regions import Region, extract_regions
from covlint.support import limits
from covlint.support.errors import LimitError

_RESULTS = (-1, -2)  # true and false, as values that are no condition ids


class Decision:
    def __init__(self, region: Region) -> None:
        self.region = region
        self.bitmap_index, self.size = region.details
        self.next_ids: dict[int, tuple[int, ...]] = {}  # by condition id: if true, if false
        self.conditions: dict[int, Region] = {}  # by id
        self.condition_count = 0
        self.is_nested = False
        self.expanded_files: set[int] = set()

    def accepts_region(self, region: Region) -> bool:
        """Return whether this contains `region`: an expansion, or a condition with a missing id."""
        is_contained = region.file in self.expanded_files or self.region.contains_region(region)
        is_needed = region.details[0] <= self.size and region.details[0] not in self.next_ids
        return is_contained and (region.kind is RegionKind.EXPANSION or is_needed)

    def add_condition(self, condition: Region) -> None:
        self.next_ids[condition.details[0]] = condition.details[1:]
        self.conditions[condition.details[0]] = condition
        self.condition_count += 1

    @property
    def is_complete(self) -> bool:
        return 0 < self.size == self.condition_count


class ConditionGrouping(NamedTuple):
    decisions: list[Decision]
    orphan_conditions: list[tuple[Region, int]]  # each with the number of open decisions


def group_conditions_by_range(regions: list[Region]) -> ConditionGrouping:
    """Group the conditions in `regions` as LLVM 18 to 22 do.

    A condition joins the oldest open decision that contains it and lacks its id.
    """
    grouping = ConditionGrouping([], [])
    # Only a decision in the region's file, or a decision that expands that file, can contain it.
    open_decisions: dict[int, dict[int, Decision]] = defaultdict(dict)
    steps = closed_count = 0
    for region in regions:
        if region.kind is RegionKind.DECISION:
            grouping.decisions.append(Decision(region))
            open_decisions[region.file][region.value_index] = grouping.decisions[-1]
        if region.kind not in (RegionKind.EXPANSION, RegionKind.CONDITION):
            continue
        candidates = open_decisions[region.file]
        steps += len(candidates)
        if steps > limits.MAX_MCDC_GROUPING_STEPS:
            raise LimitError(
                "a function has too many MC/DC decisions open at once: grouping its conditions "
                f"exceeds the limit of {limits.MAX_MCDC_GROUPING_STEPS:,} steps"
            )
        oldest_first = map(candidates.__getitem__, sorted(candidates))
        decision = next(
            (candidate for candidate in oldest_first if candidate.accepts_region(region)), None
        )
        if decision is None:
            if region.kind is RegionKind.CONDITION:
                grouping.orphan_conditions.append((region, len(grouping.decisions) - closed_count))
        elif region.kind is RegionKind.EXPANSION:
            decision.expanded_files.add(region.details[0])
            open_decisions[region.details[0]][decision.region.value_index] = decision
        else:
            decision.add_condition(region)
            if decision.is_complete:
                closed_count += 1
                for file in {decision.region.file, *decision.expanded_files}:
                    del open_decisions[file][decision.region.value_index]
    return grouping


def _iterate_depth_first(regions: list[Region]) -> Iterator[Region]:
    unvisited: dict[int, list[Region]] = defaultdict(list)
    for region in regions:
        unvisited[region.file].append(region)
    expanded = {region.details[0] for region in regions if region.kind is RegionKind.EXPANSION}
    for root in sorted(unvisited.keys() - expanded):
        stack = unvisited.pop(root)[::-1]
        while stack:
            region = stack.pop()
            yield region
            if region.kind is RegionKind.EXPANSION:
                stack += reversed(unvisited.pop(region.details[0], []))


def group_depth_first(regions: list[Region]) -> ConditionGrouping:
    """Group the conditions in `regions` as LLVM 23 does: each joins the newest open decision."""
    grouping = ConditionGrouping([], [])
    open_decisions: list[Decision] = []
    for region in _iterate_depth_first(regions):
        if region.kind is RegionKind.DECISION:
            grouping.decisions.append(Decision(region))
            grouping.decisions[-1].is_nested = bool(open_decisions)
            open_decisions.append(grouping.decisions[-1])
        elif region.kind is RegionKind.CONDITION:
            if open_decisions and region.details[0] <= open_decisions[-1].size:
                open_decisions[-1].add_condition(region)
                if open_decisions[-1].is_complete:
                    open_decisions.pop()
            else:
                grouping.orphan_conditions.append((region, len(open_decisions)))
    return grouping


def _has_nested_decisions(regions: list[Region]) -> bool:
    """Return whether decisions are nested, as clang 23 emits them, and all are complete."""
    decisions, orphans = group_depth_first(regions)
    are_complete = not orphans and all(decision.is_complete for decision in decisions)
    return are_complete and any(decision.is_nested for decision in decisions)


class DecisionPaths(NamedTuple):
    problem: MappingFlag | None
    detail: str = ""
    total: int = 0
    reaching: dict[int, int] | None = None  # condition id -> paths to it, in topological order


def count_paths(decision: Decision) -> DecisionPaths:
    """Return the number of paths through the complete `decision`, or its defect."""
    children: list[list[int]] = [[] for _ in range(decision.size + 1)]
    for condition, next_ids in decision.next_ids.items():
        if max(next_ids) > decision.size:
            detail = f"condition {condition} leads to {max(next_ids)}, of {decision.size}"
            return DecisionPaths(MappingFlag.BROKEN_DECISION, detail)
        children[condition] = [next_id for next_id in next_ids if next_id]
    graph = traverse_graph(children, [1])
    if graph.cycle is not None:
        return DecisionPaths(
            MappingFlag.BROKEN_DECISION, f"condition {graph.cycle} leads back to itself"
        )
    reaching = dict.fromkeys(reversed(graph.order), 0) | {1: 1}
    total = 0
    for condition in reaching:
        total += reaching[condition] * (2 - len(children[condition]))
        for child in children[condition]:
            reaching[child] = min(reaching[child] + reaching[condition], MAX_TRAVERSAL_STEPS)
    return DecisionPaths(
        MappingFlag.EXPONENTIAL_DECISION if total >= MAX_TRAVERSAL_STEPS else None,
        "",
        total,
        reaching,
    )


def is_constant_condition(region: Region) -> bool:
    return region.kind is RegionKind.CONDITION and ZERO in (region.counter, region.false_counter)


def find_masked_conditions(decision: Decision, constants: Mapping[int, bool]) -> list[int]:
    """Return the ids of the conditions that cannot affect the result of the complete `decision`.

    `constants` has the value of each constant condition, by id. Those are not returned.
    """
    order = list(count_paths(decision).reaching or ())
    # By id, the first condition from there on that affects the result; or else the result.
    reduced: dict[int, int] = {}
    successors: dict[int, list[int]] = {}
    for condition in reversed(order):
        if_true, if_false = (
            reduced[next_id] if next_id else result
            for next_id, result in zip(decision.next_ids[condition], _RESULTS, strict=True)
        )
        if condition in constants or if_true == if_false:
            reduced[condition] = if_true if constants.get(condition) else if_false
        else:
            reduced[condition], successors[condition] = condition, [if_true, if_false]
    effective = {reduced.get(1)}
    for condition in order:
        if condition in effective:
            effective.update(successors[condition])
    return sorted(set(order) - effective - constants.keys())


def analyse_mcdc(collector: FlagCollector, mapping: int, depth_first: bool) -> tuple[int, int]:
    """Set the MC/DC flags of `mapping`. Return its bitmap size in bytes for LLVM 19+ and for 18."""
    regions = extract_regions(collector.block, mapping)
    grouping = group_depth_first(regions) if depth_first else group_conditions_by_range(regions)
    for orphan, open_count in sorted(grouping.orphan_conditions, key=lambda orphan: orphan[1])[:1]:
        flag = (
            MappingFlag.NESTED_CONDITION
            if open_count and _has_nested_decisions(regions)
            else MappingFlag.ORPHAN_CONDITION
        )
        collector.record_flag(flag, mapping, f"condition {orphan.details[0]}", orphan.value_index)
    if any(map(is_constant_condition, regions)):
        collector.flags[mapping] |= int(MappingFlag.CONSTANT_CONDITION)
    new_bytes = old_bytes = 0
    for decision in grouping.decisions:
        value_index, index = decision.region.value_index, decision.bitmap_index
        if not decision.is_complete:
            detail = f"announces {decision.size} conditions but has {decision.condition_count}"
            if not grouping.orphan_conditions:
                collector.record_flag(MappingFlag.INCOMPLETE_DECISION, mapping, detail, value_index)
            continue
        paths = count_paths(decision)
        if paths.problem:
            collector.record_flag(paths.problem, mapping, paths.detail, value_index)
        elif index < paths.total:
            detail = f"bitmap index {index} but {paths.total} paths"
            collector.record_flag(MappingFlag.INDEX_BELOW_PATHS, mapping, detail, value_index)
        new_bytes = max(new_bytes, (index + 7) // 8)
        old_bytes = max(old_bytes, index + (2 ** min(decision.size, 30) + 7) // 8)
    return new_bytes, old_bytes
