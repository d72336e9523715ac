"""Solve a gcov flow graph: derive the counts of spanning-tree arcs, which have no counter."""

from collections import defaultdict
from collections.abc import Iterator

from covlint.formats.gcov import ON_SPANNING_TREE, Arc


def solve_flow_graph(
    arcs: list[Arc], counts: tuple[int, ...], exit_block: int
) -> Iterator[tuple[Arc, int]]:
    """Yield each of `arcs` with its count, using flow conservation at each block.

    `counts` has the counts of the arcs that are not on the spanning tree, in order.
    """
    net_inflow: dict[int, int] = defaultdict(int)  # by block, of the solved arcs
    unsolved_arcs: dict[int, set[int]] = defaultdict(set)
    measured = iter(counts)
    for index, arc in enumerate(arcs):
        if arc.flags & ON_SPANNING_TREE:
            unsolved_arcs[arc.source].add(index)
            unsolved_arcs[arc.target].add(index)
        else:
            count = next(measured)
            net_inflow[arc.target] += count
            net_inflow[arc.source] -= count
            yield arc, count

    # Flow is not conserved at the entry and the exit, which act as the root of the tree.
    worklist = list(unsolved_arcs)
    while worklist:
        block = worklist.pop()
        if len(unsolved_arcs[block]) == 1 and block not in (0, exit_block):
            index = unsolved_arcs[block].pop()
            arc = arcs[index]
            neighbour = arc.target if arc.source == block else arc.source
            unsolved_arcs[neighbour].discard(index)
            net_inflow[neighbour] += net_inflow[block]
            worklist.append(neighbour)
            yield arc, net_inflow[block] if arc.source == block else -net_inflow[block]
