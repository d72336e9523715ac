"""The classifications of findings and inputs."""

from enum import StrEnum


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"

    def meets_threshold(self, threshold: Severity) -> bool:
        return _RANK[self] >= _RANK[threshold]


_RANK = frozendict({Severity.NOTE: 0, Severity.WARNING: 1, Severity.ERROR: 2})


class Verdict(StrEnum):
    """What the LLVM tool does with a single input. A later member takes precedence."""

    SOUND = "sound"
    SKIPPED = "skipped"
    MISREPORTS = "misreports"
    CRASHES = "crashes"
    REJECTED = "rejected"

    @property
    def stops_tool(self) -> bool:
        return self in (Verdict.REJECTED, Verdict.CRASHES)


class InputRole(StrEnum):
    """How an input is used for the report."""

    REPORTED = "reported"
    MERGED = "merged"
    INTERMEDIATE = "intermediate"
    BUILD_TOOL = "build-tool"
    LEFTOVER = "leftover"
    SUPERSEDED = "superseded"
    UNSELECTED = "unselected"
    DUPLICATE = "duplicate"
