"""Progress reporting from a long-running command to its caller."""

from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple


class Phase(StrEnum):
    PREPARING = "preparing the build"
    FINDING = "finding files"
    BINARIES = "reading binaries"
    MAPPINGS = "decoding mappings"
    PROFILES = "reading profiles"
    SOURCES = "reading sources"
    CHECKING = "checking"
    MERGING = "merging"
    COUNTING = "computing coverage"
    WRITING = "writing"


class FileCount(NamedTuple):
    done: Callable[[], int]  # the number of finished files; callable from any thread
    total: int


class Step(NamedTuple):
    phase: Phase
    files: FileCount | None = None

    def __str__(self) -> str:
        if self.files is None:
            return self.phase.value
        return f"{self.phase} {self.files.done():,} of {self.files.total:,}"


# Called as each step begins.
ProgressCallback = Callable[[Step], None]


def ignore_progress(step: Step) -> None:
    """Discard `step`. This is the default `ProgressCallback`."""
