"""`Finding`: a violation as it is reported to the user."""

from collections.abc import Iterator
from typing import NamedTuple

from covlint.model import NO_IMPACT, LineImpact
from covlint.model.enums import Severity, Verdict
from covlint.model.locations import FunctionSite, InputLocation
from covlint.rule import Outcome, Violation
from covlint.support.arrays import Ints
from covlint.support.escaping import decode_text
from covlint.toolchain.demangle import demangle_name


class ImpactCounts(NamedTuple):
    lost: int  # lines that were executed, but will be reported as uncovered
    false: int  # lines that will be reported as covered, but were not executed


class AvailableFixes(NamedTuple):
    repairable: bool = False  # `covlint repair` would help
    merge_command: str | None = None  # None unless `covlint merge` fixes the violation


NO_FIXES = AvailableFixes()


def _format_label(location: InputLocation) -> str:
    return f"{location.path}({location.member})" if location.member else location.path


def describe_function(name_hash: int, demangled_name: str | None) -> str:
    if demangled_name is None:
        return f"the function with name hash 0x{name_hash.to_bytes(8).hex()}"
    return f"`{demangled_name}`"


class Finding:
    """A reported violation.

    Names are demangled on demand, because most findings are never shown.
    """

    __slots__ = ("_fixes", "_outcome", "_violation", "others", "rule", "severity")

    def __init__(
        self,
        rule: str,
        violation: Violation,
        outcome: Outcome,
        severity: Severity,
        fixes: AvailableFixes = NO_FIXES,
        others: tuple[Finding, ...] = (),
    ) -> None:
        self._violation, self._outcome, self._fixes = violation, outcome, fixes
        self.rule, self.severity = rule, severity
        self.others = others  # findings with the same cause, which this one represents

    def attach_others(self, others: list[Finding]) -> Finding:
        """Return a copy that also represents `others`."""
        arguments = self.rule, self._violation, self._outcome, self.severity, self._fixes
        return Finding(*arguments, tuple(others))

    @property
    def size(self) -> int:
        """The number of findings that `expand_group` yields."""
        return 1 + (self._violation.group.size if self._violation.group else 0)

    def iterate_sites(self) -> Iterator[FunctionSite]:
        """Return the site of every member of the group, or else this finding's own."""
        return self._violation.iterate_sites()

    def expand_group(self) -> Iterator[Finding]:
        """Yield a finding for every member of the group; without a group, yield this finding."""
        if not self._violation.group:
            yield self
            return
        for violation in self._violation.expand_group():
            yield Finding(self.rule, violation, self._outcome, self.severity, self._fixes)

    @property
    def repairable(self) -> bool:
        return self._fixes.repairable

    @property
    def merge_command(self) -> str | None:
        return self._fixes.merge_command

    @property
    def impact(self) -> LineImpact | None:
        """The lines that `lines` counts, or None if the inputs do not determine them."""
        has_no_impact = self._outcome.verdict is Verdict.SOUND
        return self._violation.impact or (
            NO_IMPACT if has_no_impact and self.severity is Severity.NOTE else None
        )

    @property
    def lines(self) -> ImpactCounts | None:
        """The numbers of wrongly reported lines, or None if the inputs do not determine them."""
        return count_impacted_lines([self])

    @property
    def stops_tool(self) -> bool:
        """Whether a tool will reject the file or crash on it."""
        return self._outcome.verdict.stops_tool

    @property
    def is_undecided(self) -> bool:
        """Whether counts depend on a cause that the inputs do not determine."""
        return self._violation.is_undecided

    @property
    def unknown_lines(self) -> Ints | None:
        """The sorted keys of the lines that the compiler miscounts; None for other findings."""
        return self._violation.unknown_lines

    @property
    def predicate(self) -> str:
        """The message without its subject."""
        return self._violation.message

    def __repr__(self) -> str:
        return f"<{self.severity}[{self.rule}]: {self.message}>"

    @property
    def shared_subject(self) -> str | None:
        """The subject of all members of the group; None if it is the function of each."""
        return self._violation.subject or (None if self._violation.function else self.label)

    @property
    def subject(self) -> str:
        """The subject of the sentence that `predicate` continues."""
        return self.shared_subject or describe_function(self.name_hash or 0, self.function)

    @property
    def identity(self) -> str | None:
        """The baseline key that identifies this finding in the next build, if its path does not."""
        return self._violation.identity

    @property
    def message(self) -> str:
        return f"{self.subject} {self._violation.message}"

    @property
    def path(self) -> str:
        return self._violation.location.path

    @property
    def member(self) -> str | None:
        return self._violation.location.member

    @property
    def label(self) -> str:
        return _format_label(self._violation.location)

    @property
    def offset(self) -> int | None:
        """The offset in the file; for a member of a thin archive, in the member's file."""
        return self._violation.location.offset

    @property
    def section(self) -> str | None:
        return self._violation.location.section

    @property
    def section_offset(self) -> int | None:
        return self._violation.location.section_offset

    @property
    def name_hash(self) -> int | None:
        return (self._violation.function.name_hash or None) if self._violation.function else None

    @property
    def symbol(self) -> str | None:
        """The name as stored."""
        name = self._violation.function.name if self._violation.function else None
        return decode_text(name) if name else None

    @property
    def function(self) -> str | None:
        """The name demangled, without the file name in front of a local function."""
        name = self._violation.function.name if self._violation.function else None
        return demangle_name(name) if name else None

    @property
    def file(self) -> str | None:
        return self._violation.position.file if self._violation.position else None

    @property
    def line(self) -> int | None:
        return self._violation.position.line if self._violation.position else None

    @property
    def column(self) -> int | None:
        return self._violation.position.column if self._violation.position else None

    @property
    def effect(self) -> str | None:
        """What the LLVM tool will do."""
        return self._outcome.effect or None

    @property
    def llvm_says(self) -> str | None:
        return self._outcome.llvm_message or None

    @property
    def cause(self) -> str | None:
        return self._violation.cause

    @property
    def group_key(self) -> tuple[str | None, ...]:
        """A key that is equal for findings with the same cause."""
        return self.rule, self.severity, self.effect, self.cause, self.fix

    @property
    def fix(self) -> str | None:
        return self._violation.fix


def count_impacted_lines(findings: list[Finding]) -> ImpactCounts | None:
    """Return the distinct lines that `findings` affect, or None if no impact is known."""
    impacts = [part.impact for finding in findings for part in (finding, *finding.others)]
    if not (known_impacts := [impact for impact in impacts if impact is not None]):
        return None
    total_impact = LineImpact.merge_impacts(known_impacts)
    return ImpactCounts(len(total_impact.false_uncovered), len(total_impact.false_covered))
