"""Runs rules on the model, and computes the verdict of every input."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple

from covlint.engine.fix_policy import FixPolicy
from covlint.model import (
    Binary,
    Build,
    BuildCounts,
    Input,
    PatternOrigin,
    PatternUse,
    ReportPrediction,
)
from covlint.model.enums import Verdict
from covlint.rule import (
    ALWAYS_AVAILABLE_TYPES,
    BinaryPredicate,
    Outcome,
    Rule,
    Violation,
    make_unchecked_outcome,
)
from covlint.support.errors import Failure, describe_error
from covlint.toolchain.releases import Release

_VERDICT_RANKS = frozendict({verdict: rank for rank, verdict in enumerate(Verdict)})

# Calls a rule with the arguments that it declares, taken from the parts of a context.
type _RuleCaller = Callable[[dict[type, object]], Iterator[Violation]]


class RuleContext(NamedTuple):
    """The arguments that are available to rules in one call."""

    parts: dict[type, object | None]  # by parameter type; None for a part that did not decode
    release: Release
    input: Input | None = None  # the input whose verdict the violations affect

    @staticmethod
    def from_input(input_file: Input) -> RuleContext:
        return RuleContext(input_file.get_parts(), input_file.release, input_file)


class RuleResult(NamedTuple):
    """A violation, or the representative of a group. A run may create a million of these."""

    rule: Rule
    violation: Violation
    outcome: Outcome
    input: Input | None


@dataclass(frozen=True, kw_only=True)
class RuleResults:
    """The value of the pipeline stage that runs the rules."""

    results: tuple[RuleResult, ...]  # one for a whole `ViolationGroup`; see `expand_groups`
    failures: tuple[Failure, ...]  # the inputs that could not be checked
    verdicts: Mapping[Input, Verdict]  # only of the inputs that have a violation or a failure
    fix_policy: FixPolicy

    def get_verdict(self, input_file: Input) -> Verdict:
        return _get_verdict(self.verdicts, input_file)

    def expand_groups(self) -> Iterator[RuleResult]:
        """Yield one result for every violation, including the members of groups."""
        return expand_groups(self.results)

    def is_fixed_by_merge(self, result: RuleResult) -> bool:
        return self.fix_policy.is_fixed_by_merge(result.rule, result.violation)

    @property
    def inputs_to_repair(self) -> set[Input]:
        """The inputs that violate a repairable rule."""
        return {result.input for result in self.results if result.input and result.rule.repairable}


def expand_groups(results: Iterable[RuleResult]) -> Iterator[RuleResult]:
    """Yield `results`, with each `ViolationGroup` replaced by one result for each member."""
    for result in results:
        if result.violation.group is None:
            yield result
            continue
        for violation in result.violation.expand_group():
            yield RuleResult(result.rule, violation, result.outcome, result.input)


def format_with_fix(violation: Violation) -> str:
    """Return the message and the fix of `violation`, for a `Failure`, which has only a message."""
    return "; ".join(filter(None, (violation.message, violation.fix)))


def _get_verdict(verdicts: Mapping[Input, Verdict], input_file: Input) -> Verdict:
    return verdicts.get(input_file, Verdict.SKIPPED if input_file.skipped else Verdict.SOUND)


def _make_rule_caller(rule: Rule) -> _RuleCaller:
    check, get_arguments = rule.check_function, itemgetter(*rule.parameter_types)
    if len(rule.parameter_types) == 1:
        return lambda parts: check(get_arguments(parts))
    return lambda parts: check(*get_arguments(parts))


class RuleRunner:
    """Runs `rules` on contexts of `build`, and accumulates verdicts and failures.

    `counts` limits line impacts to its files. It defaults to `build.counts`, which has all files.
    """

    def __init__(
        self, rules: Iterable[Rule], build: Build, counts: BuildCounts | None = None
    ) -> None:
        self._build, self._counts = build, counts or build.counts
        # Skip a rule whose flags no function of the build has: there may be a thousand objects.
        present_flags = build.record_table.combined_flags
        self._rules = [
            rule for rule in rules if not rule.mapping_flags or rule.mapping_flags & present_flags
        ]
        self._binary_filters = {rule.binary_filter for rule in self._rules if rule.binary_filter}
        self._applicable_rules: dict[tuple[object, ...], list[tuple[Rule, _RuleCaller]]] = {}
        self._verdicts: dict[Input, Verdict] = {}
        self.failures: list[Failure] = []

    def get_verdict(self, input_file: Input) -> Verdict:
        return _get_verdict(self._verdicts, input_file)

    def collect_results(self, results: Iterable[RuleResult]) -> RuleResults:
        """Exhaust `results`, which this runner yields, and return them with the verdicts."""
        all_results = tuple(results)
        return RuleResults(
            results=all_results,
            failures=tuple(self.failures),
            verdicts=frozendict(self._verdicts),
            fix_policy=FixPolicy(self._build),
        )

    def check_all(self, inputs: list[Input] | None = None) -> Iterator[RuleResult]:
        """Yield the results for `inputs` (None selects all), then for the build as a whole."""
        build = self._build
        valid_keys: set[object] = set()  # one program may have written 10,000 profiles
        # Inputs that the report uses come first, so that a violation is reported for those.
        for input_file in sorted(
            build.inputs if inputs is None else inputs, key=build.plan.is_unused_input
        ):
            if input_file.skipped or input_file.content_key in valid_keys:
                continue
            is_valid = input_file.content_key is not None
            for result in self._check_input(input_file):
                is_valid = False
                yield result
            if is_valid and self.get_verdict(input_file) is Verdict.SOUND:
                valid_keys.add(input_file.content_key)
        inputs_by_path = {input_file.path: input_file for input_file in build.inputs}
        for use in build.pattern_uses:
            is_in_script = use.origin is PatternOrigin.SCRIPT
            script = inputs_by_path[use.location.path] if is_in_script else None
            yield from self.check_context(RuleContext({PatternUse: use}, build.release, script))
        yield from self.check_context(RuleContext({}, build.release))
        if prediction := self._counts.prediction:
            yield from self.check_context(
                RuleContext({ReportPrediction: prediction}, build.release)
            )

    def check_context(self, context: RuleContext) -> Iterator[RuleResult]:
        """Yield the results of the rules that apply to `context`, without expanding groups.

        An exception in a rule is recorded in `failures`, and the remaining rules still run.
        """
        parts = {part_type: part for part_type, part in context.parts.items() if part is not None}
        binary = parts.get(Binary)
        passed_filters = (
            [predicate for predicate in self._binary_filters if predicate(binary)]
            if isinstance(binary, Binary)
            else []
        )
        rules = self._select_rules(tuple(parts), tuple(passed_filters))
        parts |= {Build: self._build, BuildCounts: self._counts, Release: context.release}
        for rule, call_rule in rules:
            try:
                declared_outcome = outcome = None
                for violation in call_rule(parts):
                    # Consecutive violations usually share their outcome, so record it once.
                    if (
                        outcome is None
                        or (violation.outcome or rule.outcome) is not declared_outcome
                    ):
                        declared_outcome = violation.outcome or rule.outcome
                        outcome = self._record_outcome(declared_outcome, context)
                    if declared_outcome == make_unchecked_outcome():
                        self._record_failure(context.input, f"it {format_with_fix(violation)}")
                    else:
                        yield RuleResult(rule, violation, outcome, context.input)
            except Exception as error:
                self._record_failure(context.input, f"rule {rule.name}: {describe_error(error)}")

    def _check_input(self, input_file: Input) -> Iterator[RuleResult]:
        """Yield the results for `input_file`. Record a failure for a defect that none reports."""
        reported_offsets = set()
        for result in self.check_context(RuleContext.from_input(input_file)):
            reported_offsets.add(result.violation.location.offset)
            yield result
        if self.get_verdict(input_file) is not Verdict.SOUND:
            return
        for defect in input_file.all_defects:
            if defect.offset not in reported_offsets:
                message = f"it has a defect that covlint cannot check: {defect.detail}"
                self._record_failure(input_file, message)
                return

    def _select_rules(
        self, decoded_types: tuple[type, ...], passed_filters: tuple[BinaryPredicate, ...]
    ) -> list[tuple[Rule, _RuleCaller]]:
        """Return the rules whose parameters all decoded, so that one defect gives one finding."""
        if (key := decoded_types + passed_filters) not in self._applicable_rules:
            requirements = (
                (rule, set(rule.parameter_types) - ALWAYS_AVAILABLE_TYPES)
                for rule in self._rules
                if rule.binary_filter in (None, *passed_filters)
            )
            self._applicable_rules[key] = [
                (rule, _make_rule_caller(rule))
                for rule, required_types in requirements
                if required_types <= set(decoded_types)
                and bool(required_types) == bool(decoded_types)
            ]
        return self._applicable_rules[key]

    def _record_failure(self, input_file: Input | None, message: str) -> None:
        """Record that `input_file`, or the whole build if it is None, could not be checked."""
        if input_file and self.get_verdict(input_file) in (Verdict.SOUND, Verdict.MISREPORTS):
            self._verdicts[input_file] = Verdict.SKIPPED
        if input_file is None:
            self.failures.append(Failure("the inputs together", message))
        elif not self._build.plan.is_unused_input(input_file):  # which would affect no report
            self.failures.append(Failure(input_file.label, message))

    def _record_outcome(self, outcome: Outcome, context: RuleContext) -> Outcome:
        """Update the input's verdict. Return `outcome` with the message of `context.release`."""
        if input_file := context.input:
            current_rank = _VERDICT_RANKS[self.get_verdict(input_file)]
            if _VERDICT_RANKS[outcome.verdict] > current_rank:
                self._verdicts[input_file] = outcome.verdict
        if not outcome.llvm_message:
            return outcome
        return outcome._replace(llvm_message=context.release.adapt_message(outcome.llvm_message))
