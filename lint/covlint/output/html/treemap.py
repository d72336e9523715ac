"""Partition a rectangle with the squarified treemap algorithm."""

from collections.abc import Iterator
from typing import NamedTuple


class Box(NamedTuple):
    left_edge: float
    top_edge: float
    width: float
    height: float


def partition_box(box: Box, sizes: list[int]) -> Iterator[Box]:
    """Yield a part of `box` for each of `sizes`, which are positive and in descending order."""
    start, remaining = 0, sum(sizes)
    while start < len(sizes):
        left_edge, top_edge, width, height = box
        short_side, long_side = min(width, height), max(width, height)
        strip = _take_strip(sizes[start:], remaining * short_side / long_side)
        total, offset = sum(strip), 0.0
        depth = long_side * total / remaining
        for size in strip:
            length = short_side * size / total
            if width >= height:
                yield Box(left_edge, top_edge + offset, depth, length)
            else:
                yield Box(left_edge + offset, top_edge, length, depth)
            offset += length
        if width >= height:
            box = Box(left_edge + depth, top_edge, width - depth, height)
        else:
            box = Box(left_edge, top_edge + depth, width, height - depth)
        start, remaining = start + len(strip), remaining - total


def _take_strip(sizes: list[int], square_size: float) -> list[int]:
    """Return the first `sizes` that minimise the worst aspect ratio of a strip.

    `square_size` is the total size that would make the strip a square.
    """
    total, best_ratio = 0, float("inf")
    for count, size in enumerate(sizes):
        total += size
        square_part = total * total / square_size  # the size that would be a square in this strip
        aspect_ratio = max(sizes[0] / square_part, square_part / size)
        if aspect_ratio > best_ratio:
            return sizes[:count]
        best_ratio = aspect_ratio
    return sizes
