"""The pipeline stage that turns rule results into a report."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from covlint.commands.overview import build_overview
from covlint.commands.report import CheckedInput, Report
from covlint.config.finding_filter import FindingFilter
from covlint.config.merge_command import format_merge_command
from covlint.config.settings import Settings
from covlint.engine.finding import NO_FIXES, AvailableFixes, Finding
from covlint.engine.registry import load_rules
from covlint.engine.runner import RuleResult, RuleResults, format_with_fix
from covlint.engine.severity_policy import SeverityPolicy
from covlint.loading.load import LoadedBuild
from covlint.model import Build, StaleEntry, UnusedSuppression
from covlint.model.enums import Severity
from covlint.rule import Outcome, RuleProperty, Violation
from covlint.support.errors import Failure
lazy from covlint.coverage.summary import Coverage

_SEVERITY_ORDER = frozendict({Severity.ERROR: 0, Severity.WARNING: 1, Severity.NOTE: 2})
_UNUSED_ENTRY_RULES = frozenset({"unused-suppression", "stale-baseline-entry"})


@dataclass(frozen=True, kw_only=True)
class CheckedBuild:
    """The results of the pipeline's stages, up to the findings."""

    build: Build
    rule_results: RuleResults
    report: Report


class FindingCollector:
    """Collects the findings that the settings select.

    `rule_results` includes the rules that the user has disabled, so that verdicts stay correct.
    """

    def __init__(
        self,
        loaded: LoadedBuild,
        rule_results: RuleResults,
        settings: Settings,
        finding_filter: FindingFilter,
    ) -> None:
        self._loaded, self._rule_results = loaded, rule_results
        self._settings, self._finding_filter = settings, finding_filter
        self._enabled_rules = set(settings.select or load_rules()) - set(settings.ignore)
        self._severity_policy = SeverityPolicy(loaded.build)
        self._findings: list[Finding] = []
        self._failures = list(loaded.failures)
        self._incomplete_inputs: list[Failure] = []
        self.add_results(rule_results)

    def add_results(self, rule_results: RuleResults) -> None:
        self._failures += rule_results.failures
        for result in rule_results.results:
            if result.rule.properties is RuleProperty.INCOMPLETE_INPUTS:
                path, message = result.violation.location.path, format_with_fix(result.violation)
                self._incomplete_inputs.append(Failure(path, message))
            elif finding := self._make_finding(result):
                self._findings += self._finding_filter.remove_accepted(finding)

    def collect_unused_entries(self) -> list[UnusedSuppression | StaleEntry]:
        """Return the entries that matched no finding, and enable the rules that report them."""
        disabled_rules = load_rules().keys() - self._enabled_rules
        self._enabled_rules |= _UNUSED_ENTRY_RULES - set(self._settings.ignore)
        return self._finding_filter.collect_unused_entries(disabled_rules)

    def build_report(self, compute_coverage: Callable[[], Coverage]) -> Report:
        """Return the report. It calls `compute_coverage` when its `coverage` is first read."""
        build = self._loaded.build
        findings = _combine_by_cause(self._findings)
        return Report(
            _compute_coverage=compute_coverage,
            inputs=self._describe_inputs(),
            grouped_findings=sorted(findings, key=lambda f: _SEVERITY_ORDER[f.severity]),
            failures=self._failures,
            patterns=len({(use.text, use.location, use.position) for use in build.pattern_uses}),
            other_files=self._loaded.other_files,
            suppressed=self._finding_filter.suppressed_count,
            baselined=self._finding_filter.baselined_count,
            incomplete=self._incomplete_inputs,
            overview=build_overview(build),
            files_read=frozenset(build.files_read),
            fail_on=self._settings.fail_on,
            allow_empty=self._settings.allow_empty,
        )

    def _make_finding(self, result: RuleResult) -> Finding | None:
        """Return None if the rule is disabled, or if the severity policy drops `result`."""
        if result.rule.name not in self._enabled_rules:
            return None
        if (outcome := self._severity_policy.adjust_outcome(result)) is None:
            return None
        return Finding(
            result.rule.name,
            self._remap_source_path(result.violation),
            outcome,
            self._select_severity(result, outcome),
            self._find_fixes(result, outcome),
        )

    def _select_severity(self, result: RuleResult, adjusted_outcome: Outcome) -> Severity:
        """Return the configured severity, unless the policy has lowered `result` to a note."""
        if adjusted_outcome.severity is not result.outcome.severity:
            return adjusted_outcome.severity
        return self._settings.severity.get(result.rule.name, adjusted_outcome.severity)

    def _find_fixes(self, result: RuleResult, adjusted_outcome: Outcome) -> AvailableFixes:
        impact, fix_policy = result.violation.impact, self._rule_results.fix_policy
        if adjusted_outcome.severity is Severity.NOTE and not (impact and impact.changes_counts):
            return NO_FIXES
        return AvailableFixes(
            repairable=fix_policy.is_repairable(result.rule, result.violation),
            merge_command=(
                self._merge_command if self._rule_results.is_fixed_by_merge(result) else None
            ),
        )

    @cached_property
    def _merge_command(self) -> str:
        return format_merge_command(self._settings)

    @cached_property
    def _remapped_paths(self) -> dict[str, str]:
        """Map each source path of the build to its --path-equivalence target, if that exists."""
        build = self._loaded.build
        sources = build.sources.files if build.options.path_equivalence else {}
        return {
            build.record_table.paths[file_index]: source.expected_path
            for file_index, source in sources.items()
            if source.resolved_path == source.expected_path
        }

    def _remap_source_path(self, violation: Violation) -> Violation:
        """Apply --path-equivalence, so that excerpts, annotations and editors find the source."""
        position = violation.position
        if position is None or not (path := self._remapped_paths.get(position.file)):
            return violation
        return violation._replace(position=position._replace(file=path))

    def _describe_inputs(self) -> list[CheckedInput]:
        build = self._loaded.build
        return [
            CheckedInput(
                path=input_file.path,
                member=input_file.member,
                kind=input_file.kind,
                verdict=self._rule_results.get_verdict(input_file),
                functions=input_file.function_count,
                llvm=input_file.release.number,
                role=build.plan.roles.get(input_file),
            )
            for input_file in build.inputs
        ]


def _combine_by_cause(findings: list[Finding]) -> list[Finding]:
    """Return `findings`, with those of a SINGLE_FINDING rule combined if they share a cause."""
    combining_rules = {
        name
        for name, rule in load_rules().items()
        if RuleProperty.SINGLE_FINDING in rule.properties
    }
    by_cause: dict[object, list[Finding]] = defaultdict(list)
    separate_findings = []
    for finding in findings:
        if finding.rule in combining_rules:
            by_cause[finding.rule, finding.severity, finding.effect, finding.cause].append(finding)
        else:
            separate_findings.append(finding)
    return [first.attach_others(rest) for first, *rest in by_cause.values()] + separate_findings
