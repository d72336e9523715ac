"""Source files that the binaries map under the paths of several checkouts."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from covlint.support.arrays import Ints


class CheckoutEvidence(Enum):
    """The evidence that two directories are checkouts of the same sources."""

    PATH_EQUIVALENCE = auto()  # the option maps their paths to the same files
    IDENTICAL_TEXT = auto()  # each mapped file has the same text in both
    ARTIFACT_ROOTS = auto()  # they are the roots that two merged artifacts store
    UNDECIDED = auto()


class CheckoutPair(NamedTuple):
    """Two directories with the same functions at the same relative paths."""

    directory: str  # the report lists the files under it, unless `evidence` is UNDECIDED
    other_directory: str
    evidence: CheckoutEvidence
    paths: list[tuple[str, str]]  # each common file, under `directory` and `other_directory`
    rows: Ints  # the record table's records that start in the first of each of `paths`
    other_rows: Ints
    undecided_reason: str | None = None


class Checkouts(NamedTuple):
    aliases: Mapping[str, str] = frozendict()  # by stored path, the path that takes its counts
    pairs: Sequence[CheckoutPair] = ()
