"""Lowers or drops a violation that does not affect the report of the project's code."""

from covlint.engine.runner import RuleResult
from covlint.model import Build, InputRole
from covlint.model.enums import Severity
from covlint.model.ownership import is_third_party
from covlint.rule import Outcome, RuleProperty

UNUSED_INPUT_REASONS = frozendict(
    {
        InputRole.INTERMEDIATE: "the report uses the linked programs and not this file",
        InputRole.BUILD_TOOL: "the report does not use the build system's own files",
        InputRole.LEFTOVER: "this file is only left from the last report",
        InputRole.DUPLICATE: "another merged artifact contains its counts",
        InputRole.UNSELECTED: "this profile is outside the selected profile directory",
    }
)


class SeverityPolicy:
    """Adjusts outcomes. It must receive the results of used inputs before those of unused ones."""

    def __init__(self, build: Build) -> None:
        self._build = build
        self._has_unused_inputs = any(map(build.plan.is_unused_input, build.plan.roles))
        self._reported_keys: set[tuple[object, ...]] = set()

    def adjust_outcome(self, result: RuleResult) -> Outcome | None:
        """Return the outcome to report for `result`, or None to report nothing."""
        if not (result.input and self._has_unused_inputs):
            return self._adjust_for_source(result)
        # An object repeats the violations of the program that links it. Report only the latter.
        name, violation, plan = result.rule.name, result.violation, self._build.plan
        function, position = violation.function, violation.position
        violation_key = (name, function, position, function or violation.message)
        file_key = (name, position and position.file)
        if not plan.is_unused_input(result.input):
            self._reported_keys.add(file_key if violation.group else violation_key)
            return self._adjust_for_source(result)
        is_reported = violation_key in self._reported_keys or file_key in self._reported_keys
        if is_reported or result.outcome.severity is Severity.NOTE:
            return None
        reason = UNUSED_INPUT_REASONS[plan.roles[result.input]]
        return _lower_to_note(result.outcome, f"no impact, since {reason}; if it is passed")

    def _adjust_for_source(self, result: RuleResult) -> Outcome | None:
        """Drop or lower a violation in an ignored or third-party source, unless it stops a tool."""
        violation, outcome = result.violation, result.outcome
        position, impact = violation.position, violation.impact
        affects_first_party = impact is not None and (
            impact.has_first_party_false_uncovered or impact.has_first_party_false_covered
        )
        if position is None or affects_first_party or position.file == violation.location.path:
            return outcome
        stops_tool = outcome.verdict.stops_tool
        if self._build.options.is_source_ignored(position.file):
            is_avoided = (
                not stops_tool or RuleProperty.AVOIDED_BY_IGNORING in result.rule.properties
            )
            return None if is_avoided else outcome
        if (
            not stops_tool
            and outcome.severity is not Severity.NOTE
            and is_third_party(position.file)
        ):
            return _lower_to_note(
                outcome, "it is in a toolchain's or a dependency's sources; there"
            )
        return outcome


def _lower_to_note(outcome: Outcome, reason: str) -> Outcome:
    return outcome._replace(severity=Severity.NOTE, effect=f"{reason}, {outcome.effect}")
