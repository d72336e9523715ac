"""Suppressions and baseline entries that matched no finding."""

from typing import NamedTuple


class UnusedSuppression(NamedTuple):
    path: str
    description: str


class StaleEntry(NamedTuple):
    path: str
    description: str
