"""The result of a check, which `merge` and `repair` also use."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from covlint.commands.exit_status import ExitStatus
from covlint.model.enums import InputRole, Severity, Verdict
from covlint.support.errors import CovlintError, Failure
lazy from covlint.coverage.summary import Coverage
lazy from covlint.engine.finding import Finding


class Overview(NamedTuple):
    """The inputs that llvm-cov's report will use, and the tools that can read them."""

    programs: int = 0
    libraries: int = 0
    objects: int = 0  # an archive counts as one
    profiles: int = 0
    functions: int = 0  # distinct names
    # The releases that read all inputs. None if the user selected a release, or if all do.
    llvm_cov: str | None = None
    llvm_profdata: str | None = None
    profile_directories: tuple[str, ...] = ()  # descriptions; empty for a single directory


class CheckedInput(NamedTuple):
    """An input file or archive member, and its verdict."""

    path: str
    member: str | None
    kind: str
    verdict: Verdict
    functions: int | None
    llvm: int  # the release that it was checked for
    role: InputRole | None = None  # in llvm-cov's report


@dataclass(frozen=True, kw_only=True)
class Report:
    """The findings, verdicts and failures of a check."""

    # Two annotations are quoted, because `dataclass` would otherwise resolve their lazy imports.
    _compute_coverage: "Callable[[], Coverage]" = field(repr=False, compare=False)  # noqa: UP037
    # A group of findings is one element here; `findings` expands it.
    grouped_findings: "list[Finding]" = field(default_factory=list)  # noqa: UP037
    inputs: list[CheckedInput] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    patterns: int = 0  # the number of profile patterns that were checked
    other_files: int = 0  # the number of discovered files of a kind that covlint does not read
    suppressed: int = 0
    baselined: int = 0
    # Evidence of incomplete inputs, such as an empty directory argument. It fails the run.
    incomplete: list[Failure] = field(default_factory=list)
    overview: Overview = field(default_factory=Overview)
    files_read: frozenset[str] = frozenset()
    fail_on: Severity = Severity.ERROR  # as configured
    allow_empty: bool = False

    @cached_property
    def findings(self) -> list[Finding]:
        return [*finding.expand_group() for finding in self.grouped_findings]

    @cached_property
    def coverage(self) -> Coverage:
        """The coverage by file. The first access counts all lines, and may outlast the check."""
        return self._compute_coverage()

    def __getstate__(self) -> dict[str, object]:
        """Return the state to pickle: the computed values, without the memory-mapped inputs."""
        return vars(self) | {
            "coverage": self.coverage,
            "_compute_coverage": None,
            "grouped_findings": self.findings,
        }

    @property
    def is_empty(self) -> bool:
        return not self.patterns and all(
            checked_input.verdict is Verdict.SKIPPED for checked_input in self.inputs
        )

    def get_blocking_failures(self, allow_empty: bool | None = None) -> list[Failure]:
        """Return each reason for exit status 2. Its `path` is empty if it concerns no file."""
        if self.allow_empty if allow_empty is None else allow_empty:
            return self.failures
        incomplete = self.incomplete
        if self.is_empty and not self.failures and not incomplete:
            incomplete = [Failure("", "found nothing to check")]
        return self.failures + [
            Failure(failure.path, f"{failure.message}; pass --allow-empty to accept that")
            for failure in incomplete
        ]

    def list_problems(self, allow_empty: bool | None = None) -> list[str]:
        """Return `get_blocking_failures` as messages."""
        return [
            str(failure) if failure.path else failure.message
            for failure in self.get_blocking_failures(allow_empty)
        ]

    def exit_status(
        self, fail_on: Severity | str | None = None, allow_empty: bool | None = None
    ) -> ExitStatus:
        """Return the exit status of `covlint check`. None selects the configured value."""
        if self.get_blocking_failures(allow_empty):
            return ExitStatus.FAILURE
        if fail_on is not None and fail_on not in list(Severity):
            raise CovlintError(f"unknown severity `{fail_on}`")
        threshold = Severity(fail_on or self.fail_on)
        if any(finding.severity.meets_threshold(threshold) for finding in self.grouped_findings):
            return ExitStatus.FINDINGS
        return ExitStatus.SUCCESS
