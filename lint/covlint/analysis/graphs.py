"""Measure the tree expansion of a graph, in linear time and without recursion."""

from collections.abc import Iterable
from typing import NamedTuple

# Above this many steps, llvm-cov takes tens of seconds for one function.
MAX_TRAVERSAL_STEPS = 1 << 30
_NEW, _OPEN, _DONE = range(3)


class Traversal(NamedTuple):
    order: list[int]  # the reachable nodes, children first
    cycle: int | None  # a node on a reachable cycle
    steps: int  # to visit every path from every root, capped at MAX_TRAVERSAL_STEPS
    depth: int


def traverse_graph(children: list[list[int]], roots: Iterable[int]) -> Traversal:
    """Search depth-first from `roots`. `children[node]` lists the successors of `node`."""
    state = bytearray(len(children))
    size, depth = [0] * len(children), [0] * len(children)
    order: list[int] = []
    cycle, steps = None, 0
    for root in roots:
        stack = [root]
        while stack:
            node = stack.pop()
            if node < 0:  # `~node` was pushed before its children, so they are done
                node = ~node
                state[node] = _DONE
                order.append(node)
                total = max_depth = 0
                for child in children[node]:
                    total += size[child]
                    max_depth = max(max_depth, depth[child])
                size[node], depth[node] = min(total + 1, MAX_TRAVERSAL_STEPS), max_depth + 1
            elif state[node] == _NEW:
                state[node] = _OPEN
                stack.append(~node)
                stack.extend(children[node])
            elif state[node] == _OPEN and cycle is None:
                cycle = node
        steps += size[root]
    return Traversal(order, cycle, min(steps, MAX_TRAVERSAL_STEPS), max(depth, default=0))
