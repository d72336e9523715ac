"""The rule API. A rule is a pure function whose parameter types declare its inputs."""

import inspect
from collections.abc import Callable, Iterator
from enum import Flag, auto
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from covlint.model import (
    CONTEXT_TYPE_GROUPS,
    Binary,
    Build,
    BuildCounts,
    Function,
    FunctionId,
    Functions,
    InputLocation,
    LineImpact,
    MappingFlag,
    SourcePosition,
)
from covlint.model.enums import Severity, Verdict
from covlint.model.locations import FunctionSite, make_function_site
from covlint.support.arrays import Ints, Mask, argsort_stable, mark_group_starts
from covlint.toolchain.releases import Release

MAX_UNGROUPED_VIOLATIONS = 1000


class Outcome(NamedTuple):
    """The severity, verdict and predicted effect of a violation."""

    severity: Severity
    verdict: Verdict
    effect: str
    llvm_message: str | None = None  # what the LLVM tool prints, if anything


def predict_rejection(
    llvm_message: str, effect: str = "llvm-cov will reject the whole file"
) -> Outcome:
    """Return the outcome for an input that a tool rejects with `llvm_message`."""
    return Outcome(Severity.ERROR, Verdict.REJECTED, effect, llvm_message)


def predict_crash(effect: str) -> Outcome:
    """Return the outcome for an input that makes a tool crash or hang."""
    return Outcome(Severity.ERROR, Verdict.CRASHES, effect)


def predict_count_loss(effect: str, llvm_message: str | None = None) -> Outcome:
    """Return the outcome for proof that an executed line is lost, or that stale counts merge."""
    return Outcome(Severity.ERROR, Verdict.MISREPORTS, effect, llvm_message)


def predict_misreport(effect: str, llvm_message: str | None = None) -> Outcome:
    """Return the outcome for a report that is incomplete or may be wrong."""
    return Outcome(Severity.WARNING, Verdict.MISREPORTS, effect, llvm_message)


def predict_no_impact(effect: str, llvm_message: str | None = None) -> Outcome:
    """Return the outcome for a violation that leaves the report's coverage correct."""
    return Outcome(Severity.NOTE, Verdict.SOUND, effect, llvm_message)


def make_unchecked_outcome() -> Outcome:
    """Return the outcome for an input that covlint cannot check: `skipped`, with exit status 2."""
    return Outcome(Severity.NOTE, Verdict.SKIPPED, "covlint cannot check it")


def classify_impact(
    impact: LineImpact | None, effect: str, llvm_message: str | None = None
) -> Outcome:
    """Return the outcome for `impact` on first-party lines; a warning if `impact` is None."""
    if impact is not None and impact.has_first_party_false_uncovered:
        return predict_count_loss(effect, llvm_message)
    may_be_wrong = impact is None or impact.has_first_party_false_covered
    return (predict_misreport if may_be_wrong else predict_no_impact)(effect, llvm_message)


class ViolationGroup(NamedTuple):
    """Violations that differ from a representative one only in their function, in the same file.

    A group may have a million members, of which most outputs show a few, so they are created on
    demand. `size` and `iterate_sites` exclude the representative.
    """

    size: int
    iterate_sites: Callable[[], Iterator[FunctionSite]]


class Violation(NamedTuple):
    """A problem that a rule reports. Construct it by keyword.

    `message` continues a sentence whose subject is the function or the file. This is a tuple
    because a run may create a million of them.
    """

    message: str
    location: InputLocation
    function: FunctionId | None = None
    position: SourcePosition | None = None
    cause: str | None = None
    fix: str | None = None
    outcome: Outcome | None = None  # None selects the rule's default outcome
    subject: str | None = None  # set if the subject is neither the function nor the file
    identity: str | None = None  # baseline key, if the path is not a stable one
    impact: LineImpact | None = None  # None if the inputs do not determine it
    persists_after_merge: bool = False  # overrides the rule's FIXED_BY_MERGE property
    unknown_lines: Ints | None = None  # sorted `line_keys` whose actual counts are unknown
    group: ViolationGroup | None = None
    # Counts depend on a cause that the inputs do not show: merge exits 1.
    is_undecided: bool = False

    @classmethod
    def for_function(
        cls,
        function: Function,
        *,
        message: str,
        cause: str | None = None,
        fix: str | None = None,
        outcome: Outcome | None = None,
        position: SourcePosition | None = None,
        identity: str | None = None,
        impact: LineImpact | None = None,
        unknown_lines: Ints | None = None,
        is_undecided: bool = False,
    ) -> Violation:
        """Return a violation located at `function`. `position` defaults to the function's."""
        return cls(
            message=message,
            location=function.location,
            function=function.id,
            position=position or function.position,
            cause=cause,
            fix=fix,
            outcome=outcome,
            identity=identity,
            impact=impact,
            unknown_lines=unknown_lines,
            is_undecided=is_undecided,
        )

    def iterate_sites(self) -> Iterator[FunctionSite]:
        """Return the site of this violation, then those of its group."""
        site = make_function_site(self.function, self.location, self.position)
        return chain([site], self.group.iterate_sites() if self.group else ())

    def expand_group(self) -> Iterator[Violation]:
        """Yield this violation without its group, then one for each member of the group."""
        yield (representative := self._replace(group=None))
        # Positional arguments halve the cost of each of a million violations.
        message, (path, member, _, section, _), _, position = representative[:4]
        shared_fields = representative[4:]
        for name_hash, name, offset, section_offset, line, column in (
            self.group.iterate_sites() if self.group else ()
        ):
            yield Violation(
                message,
                InputLocation(path, member, offset, section, section_offset),
                FunctionId(name_hash, name),
                position and SourcePosition(position.file, line, column),
                *shared_fields,
            )


def group_violations(
    make_violations: Callable[[Ints], Iterator[Violation]],
    iterate_sites: Callable[[Ints], Iterator[FunctionSite]],
    rows: Ints,
    file_indexes: Ints,
) -> Iterator[Violation]:
    """Yield the violations of `rows`, grouped by file after the first `MAX_UNGROUPED_VIOLATIONS`.

    Both functions return one item for each row that they receive. `file_indexes` is parallel to
    `rows`.
    """
    yield from make_violations(rows[:MAX_UNGROUPED_VIOLATIONS])
    order = MAX_UNGROUPED_VIOLATIONS + argsort_stable(file_indexes[MAX_UNGROUPED_VIOLATIONS:])
    rows, group_starts = rows[order], np.flatnonzero(mark_group_starts(file_indexes[order]))
    for violation, group_rows in zip(
        make_violations(rows[group_starts]), np.split(rows, group_starts[1:]), strict=False
    ):
        yield violation._replace(
            group=ViolationGroup(len(group_rows) - 1, partial(iterate_sites, group_rows[1:]))
        )


def make_function_violations(
    functions: Functions,
    selected: Mask,
    *,
    message: str,
    cause: str | None = None,
    fix: str | None = None,
) -> Iterator[Violation]:
    """Yield the same violation, in groups, for each function that the mask `selected` marks."""

    def make_violations(rows: Ints) -> Iterator[Violation]:
        return (
            Violation.for_function(function, message=message, cause=cause, fix=fix)
            for function in functions.iterate_functions(rows)
        )

    def iterate_sites(rows: Ints) -> Iterator[FunctionSite]:
        return functions.iterate_sites(functions.record_index[rows])

    if not len(rows := functions.get_rows_in_file_order(selected)):
        return iter(())
    return group_violations(make_violations, iterate_sites, rows, functions.start_file[rows])


def make_flag_violations(
    functions: Functions,
    flag: MappingFlag,
    *,
    message: str,
    fix: str | None = None,
    outcome: Outcome | None = None,
) -> Iterator[Violation]:
    """Yield the same violation, in groups, for each function whose mapping has `flag`."""
    flagged = list(functions.find_flagged_functions(flag))
    if not flagged:
        return iter(())

    def make_violations(indexes: Ints) -> Iterator[Violation]:
        return (
            Violation.for_function(flagged[index], message=message, fix=fix, outcome=outcome)
            for index in indexes.tolist()
        )

    def iterate_sites(indexes: Ints) -> Iterator[FunctionSite]:
        for function in map(flagged.__getitem__, indexes.tolist()):
            yield make_function_site(function.id, function.location, function.position)

    # The flagged region may be in another file than the start of its function.
    paths = [function.position.file if function.position else "" for function in flagged]
    path_indexes = {path: index for index, path in enumerate(dict.fromkeys(paths))}
    file_indexes = np.array([path_indexes[path] for path in paths])
    return group_violations(make_violations, iterate_sites, np.arange(len(flagged)), file_indexes)


Check = Callable[..., Iterator[Violation]]
BinaryPredicate = Callable[[Binary], bool]


def is_unmapped_binary(binary: Binary) -> bool:
    return not binary.has_mapping


def is_linked_binary(binary: Binary) -> bool:
    return binary.is_linked


class RuleProperty(Flag):
    """Properties of a rule that the engine and the commands act on."""

    NONE = 0
    REPAIRABLE = auto()  # `covlint repair` recovers the rest of the file
    CONVERTIBLE = auto()  # `repair` rewrites the record, so it must not drop it
    FIXED_BY_MERGE = auto()  # the output of `covlint merge` does not have the problem
    CORRUPTS_COUNTS = auto()  # all counts of the function are unreliable, even in its own binary
    CORRUPTS_MERGE = auto()  # skip the profile, even if llvm-profdata accepts it
    STOPS_ONLY_LLVM_COV = auto()  # llvm-profdata accepts the profile
    AVOIDED_BY_IGNORING = auto()  # llvm-cov fails only if it reports on the source file
    INTACT_FILE = auto()  # a tool rejects the file, but it is valid: show no offset
    SINGLE_FINDING = auto()  # violations with one cause form one finding, with a list
    INCOMPLETE_INPUTS = auto()  # no finding: the run exits 2, unless --allow-empty is passed


class Rule(NamedTuple):
    """A registered rule: its check function and the arguments of `define_rule`."""

    name: str
    outcome: Outcome
    messages: tuple[str, ...]  # every message that the tools may print for this problem
    properties: RuleProperty
    check_function: Check
    parameter_types: tuple[type, ...]
    mapping_flags: int = 0  # if nonzero, it reports only functions with one of these flags
    binary_filter: BinaryPredicate | None = None  # if set, it runs only on matching binaries

    @property
    def repairable(self) -> bool:
        return RuleProperty.REPAIRABLE in self.properties

    @property
    def explanation(self) -> str:
        return inspect.cleandoc(self.check_function.__doc__ or "")

    @property
    def summary(self) -> str:
        return self.explanation.partition("\n\n")[0].replace("\n", " ")

    @property
    def family(self) -> str:
        return self.check_function.__module__


class RuleDefinitionError(TypeError):
    """A rule is defined incorrectly. Raised on import, because the rule would never run."""


ALWAYS_AVAILABLE_TYPES = {Build, BuildCounts, Release}
DEFINED_RULES: dict[str, Rule] = {}


def _get_parameter_types(name: str, check: Check) -> tuple[type, ...]:
    """Return the parameter types of `check`. Raise if no rule context provides all of them."""
    parameters = check.__code__.co_varnames[: check.__code__.co_argcount]
    parameter_types = tuple(
        check.__annotations__.get(parameter, object) for parameter in parameters
    )
    if not parameter_types or not any(
        set(parameter_types) - ALWAYS_AVAILABLE_TYPES <= context_types
        for context_types in CONTEXT_TYPE_GROUPS
    ):
        type_names = (
            ", ".join(getattr(type_, "__name__", repr(type_)) for type_ in parameter_types)
            or "nothing"
        )
        raise RuleDefinitionError(
            f"rule {name} requires {type_names}, which no rule context provides together"
        )
    return parameter_types


def define_rule(
    name: str,
    outcome: Outcome,
    other_messages: tuple[str, ...] = (),
    repairable: bool = False,
    properties: RuleProperty = RuleProperty.NONE,
    mapping_flags: int = 0,
    binary_filter: BinaryPredicate | None = None,
) -> Callable[[Check], Rule]:
    """Return a decorator that registers a function of `covlint_rules` as the rule `name`.

    The function's docstring is the text of `covlint explain`. `outcome` is the default for its
    violations, and `other_messages` lists further messages that the tools may print.
    """

    def register_rule(check: Check) -> Rule:
        if name in DEFINED_RULES:
            raise RuleDefinitionError(
                f"rule {name} is already defined in {DEFINED_RULES[name].family}"
            )
        messages = tuple(dict.fromkeys(filter(None, (outcome.llvm_message, *other_messages))))
        all_properties = properties | RuleProperty.REPAIRABLE if repairable else properties
        DEFINED_RULES[name] = Rule(
            name,
            outcome,
            messages,
            all_properties,
            check,
            _get_parameter_types(name, check),
            mapping_flags,
            binary_filter,
        )
        return DEFINED_RULES[name]

    return register_rule
