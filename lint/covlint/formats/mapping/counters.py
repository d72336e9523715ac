"""Encoded counters: an index, with a tag in the two lowest bits that says what it indexes."""

from typing import Any

from covlint.support.arrays import Ints

ZERO, COUNTER, SUBTRACT, ADD = range(4)


def get_counter_tag[IntOrArray: (int, Ints)](counter: IntOrArray) -> IntOrArray:
    return counter & 3


def get_counter_index[IntOrArray: (int, Ints)](counter: IntOrArray) -> IntOrArray:
    """Return the index of `counter` in the function's counts or expressions, by its tag."""
    return counter >> 2


def is_expression[IntOrArray: (int, Ints)](counter: IntOrArray) -> Any:
    return get_counter_tag(counter) >= SUBTRACT


def is_counter_reference[IntOrArray: (int, Ints)](counter: IntOrArray) -> Any:
    """Return whether `counter` is read directly from the profile."""
    return get_counter_tag(counter) == COUNTER


def encode_counter[IntOrArray: (int, Ints)](index: IntOrArray, tag: int) -> IntOrArray:
    return index << 2 | tag
