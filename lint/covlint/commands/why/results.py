"""The result types of `covlint why`. `why-schema.json` describes them as JSON."""

from collections.abc import Sequence
from typing import NamedTuple

from covlint.explanation.reasons import Explanation, Reason
from covlint.support.errors import Failure


class Line(NamedTuple):
    line: int
    shown: int | None  # the predicted count
    true: int | None  # the actual count; also None if the inputs do not determine it
    reason: str

    @property
    def is_doubtful(self) -> bool:
        return self.reason not in _RELIABLE_REASONS


_RELIABLE_REASONS = frozenset(Reason) - {Reason.UNEXPLAINED}


class ProgramCount(NamedTuple):
    program: str
    times: int


class InstantiationCount(NamedTuple):
    name: str  # demangled
    symbol: str
    times: int


class BlockCause(NamedTuple):
    """Why the lines from `first_line` to `last_line` were not executed."""

    first_line: int
    last_line: int
    reason: str
    cause: str
    fix: str | None

    @property
    def explanation(self) -> Explanation:
        return Explanation(reason=self.reason, cause=self.cause, fix=self.fix)


class FunctionAnswer(NamedTuple):
    """One function that a name matches. The fields from `file` on are as in `Answer`."""

    name: str  # demangled; of the most called instantiation
    line: int
    end_line: int
    times: int | None  # the number of calls; None if the inputs do not determine it
    instantiations: list[InstantiationCount]  # those that match, most called first
    uncovered: list[BlockCause]
    file: str
    reason: str
    lines: list[Line]
    explanations: list[Explanation]
    ran_in: list[ProgramCount]  # the number of calls in each program
    notes: list[str]
    found: str | None


class Answer(NamedTuple):
    file: str  # as the build names it
    reason: str
    lines: list[Line]
    # For one line, of that line. For a file, of its absence or of each kind of unreliable line.
    explanations: list[Explanation]
    ran_in: list[ProgramCount]  # for one line
    notes: list[str]  # other facts that affect the answer
    found: str | None  # the file's current path
    is_one_line: bool
    failures: list[Failure]
    # For a function name, every match. The other fields then describe the first.
    functions: Sequence[FunctionAnswer] = ()
