"""Decide which inputs supply the actual counts, which findings remain, and what is lost."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from covlint.commands import pipeline
from covlint.commands.findings import CheckedBuild
from covlint.commands.measurement import losses
from covlint.commands.measurement.skipped_inputs import (
    SkippedInput,
    SkipReason,
    find_skipped_inputs,
    find_used_profiles,
)
from covlint.commands.report import Report
from covlint.engine.finding import Finding
from covlint.model import Build, InputRole, Profile
from covlint.model.enums import Severity
from covlint.model.profile_selection import describe_profile_directories
from covlint.model.records.checkouts import CheckoutEvidence
from covlint.repair.records import RepairedRecords

_LOSSY_SKIP_REASONS = (SkipReason.TRUNCATED, SkipReason.UNREADABLE, SkipReason.UNMATCHED)


@dataclass(frozen=True, kw_only=True)
class MeasuredBuild:
    """A checked and repaired build, and which of its inputs are counted."""

    build: Build
    report: Report
    repaired: RepairedRecords
    profiles: list[Profile]
    skipped: list[SkippedInput]

    @cached_property
    def inseparable(self) -> list[Finding]:
        """The functions whose counts were already summed with those of another function."""
        return losses.find_inseparable_functions(self.build, self.repaired)

    @property
    def lossy_inputs(self) -> list[SkippedInput]:
        """The `skipped` inputs whose counts are lost."""
        return [skipped for skipped in self.skipped if skipped.reason in _LOSSY_SKIP_REASONS]

    @property
    def profile_directories(self) -> list[str]:
        """A description of each directory of `profiles`; empty if there is only one."""
        return describe_profile_directories(profile.path for profile in self.profiles)

    @property
    def other_build_profiles(self) -> list[str]:
        """The paths of the `profiles` that have a program's records, but another build id."""
        origins = self.build.selection.origins
        return [
            profile.path
            for profile in self.profiles
            if any(origin.is_other_build for origin in origins[profile])
        ]

    @property
    def summed_checkouts(self) -> list[tuple[str, str]]:
        """The pairs of source directories whose counts are summed, under the second's name."""
        return [
            (pair.other_directory, pair.directory)
            for pair in self.build.record_table.checkouts.pairs
            if pair.evidence is not CheckoutEvidence.UNDECIDED
        ]

    def find_remaining_findings(self, replaced_paths: Iterable[str] = ()) -> list[Finding]:
        """Return the errors and warnings that survive the repair and replacing `replaced_paths`."""
        real_paths = set(map(os.path.realpath, replaced_paths))
        return [
            finding
            for finding in self.report.findings
            if finding.severity is not Severity.NOTE
            and (_is_undecided(finding) or not finding.merge_command)
            and not (finding.is_undecided and os.path.realpath(finding.path) in real_paths)
        ]

    def may_lose_counts(self, remaining: list[Finding]) -> bool:
        """Return whether counts are, or may be, lost or wrong, given the `remaining` findings."""
        return (
            bool(self.inseparable)
            or any(finding.severity is Severity.ERROR for finding in remaining)
            or any(map(_is_undecided, remaining))
            or bool(self.lossy_inputs)
            or losses.may_drop_counts(self.build, self.repaired.changes)
        )

    def explain_missing_counts(self, has_functions: bool) -> str:
        """Return the most specific reason why there is no function or no profile to count."""
        report = self.report
        errors = [finding for finding in report.findings if finding.severity is Severity.ERROR]
        if has_functions:
            # An error in a whole binary, such as a missing runtime, may be why it has no profile.
            paths = {binary.path for binary in self.build.plan.reported_binaries}
            causes = [
                _describe_error(error)
                for error in errors
                if error.path in paths and error.name_hash is None and not error.merge_command
            ]
            return "; ".join([self._explain_missing_profiles(), *causes[:1]])
        if errors:
            return _describe_error(errors[0])
        if report.failures:
            return str(report.failures[0])
        if any(checked.kind.startswith("gcov") for checked in report.inputs):
            return (
                "the inputs are gcov files; pass them to gcov, gcovr or lcov, or build with "
                "clang's -fprofile-instr-generate -fcoverage-mapping"
            )
        if any(checked.role is InputRole.REPORTED for checked in report.inputs):
            return "every function is in an ignored file, or cannot be read"
        return "there is no program with a coverage mapping among the inputs"

    def _explain_missing_profiles(self) -> str:
        if not self.skipped:
            return (
                "there is no profile among the inputs; run the tests, and pass their directory too"
            )
        suffix = f" (and {len(self.skipped) - 1:,} more skipped)" if self.skipped[1:] else ""
        first_skipped = min(
            self.skipped,
            key=lambda skipped: skipped.reason in (SkipReason.LEFTOVER, SkipReason.BUILD_TOOL),
        )
        return f"{first_skipped.path}: {first_skipped.message}{suffix}"


def measure_build(checked: CheckedBuild) -> MeasuredBuild:
    """Repair the records of `checked`, and select the profiles that are counted."""
    build, report = checked.build, checked.report
    repaired = pipeline.repair_build(build, checked.rule_results)
    profiles = find_used_profiles(build, repaired.actual_counts.record_set.binaries)
    return MeasuredBuild(
        build=build,
        report=report,
        repaired=repaired,
        profiles=profiles,
        skipped=list(find_skipped_inputs(build, profiles, report.failures)),
    )


def _describe_error(error: Finding) -> str:
    return error.message + (" (`covlint check` prints the fix)" if error.fix else "")


def _is_undecided(finding: Finding) -> bool:
    return any(member.is_undecided for member in (finding, *finding.others))
