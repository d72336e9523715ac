"""The reasons for a count, and the type that explains one."""

from enum import StrEnum
from typing import NamedTuple


class Reason(StrEnum):
    """The reasons that are not rules. Where a count is incorrect, the reason is a rule's name."""

    REPORTED = "reported"
    RAN = "ran"
    NEVER_RAN = "never-ran"
    UNUSED = "unused"
    COMPILE_TIME = "compile-time"
    UNMAPPED = "unmapped"
    NOT_CODE = "not-code"
    PREPROCESSED_OUT = "preprocessed-out"
    NO_PROFILE = "no-profile"
    NOT_LINKED = "not-linked"
    NOT_INSTRUMENTED = "not-instrumented"
    NOT_BUILT = "not-built"
    IGNORED = "ignored"
    UNEXPLAINED = "unexplained"


class Explanation(NamedTuple):
    reason: str
    cause: str
    fix: str | None = None
