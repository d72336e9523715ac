"""The `match` command: which binary wrote each profile, and which profiles can be merged."""

from collections.abc import Iterator
from typing import NamedTuple

from covlint.commands import pipeline
from covlint.engine.runner import RuleContext
from covlint.model import Build, IndexedProfile, Profile, RawProfile
from covlint.model.matching.origins import MatchEvidence
from covlint.rule import Rule, RuleProperty

_PROFILE_TYPES = frozenset({Profile, RawProfile, IndexedProfile})


class ProfileMatch(NamedTuple):
    path: str
    binaries: list[str]
    by: MatchEvidence | None  # the weakest evidence for any of its modules


class SkippedProfile(NamedTuple):
    path: str
    reason: str


def match_profiles(build: Build) -> Iterator[ProfileMatch]:
    """Yield each profile of `build` with the binaries that wrote it."""
    for profile, origins in build.matching.origins.items():
        binaries = dict.fromkeys(binary.path for origin in origins for binary in origin.binaries)
        evidence = [origin.evidence for origin in origins if origin.evidence]
        yield ProfileMatch(
            path=profile.path,
            binaries=list(binaries),
            by=max(evidence, key=list(MatchEvidence).index, default=None),
        )


def _affects_merge(rule: Rule) -> bool:
    """Return whether a violation of `rule` can make llvm-profdata fail or write wrong counts."""
    return RuleProperty.STOPS_ONLY_LLVM_COV not in rule.properties and (
        RuleProperty.CORRUPTS_MERGE in rule.properties
        or not _PROFILE_TYPES.isdisjoint(rule.parameter_types)
    )


def _find_merge_problems(build: Build) -> dict[str, str]:
    """Return the first problem, by path, of each profile that would stop or corrupt a merge."""
    contexts = (*map(RuleContext.from_input, build.profiles), RuleContext({}, build.release))
    rule_results = pipeline.run_rules_on_contexts(build, contexts, _affects_merge)
    problems: dict[str, str] = {}
    for result in rule_results.expand_groups():
        violation = result.violation
        corrupts_merge = RuleProperty.CORRUPTS_MERGE in result.rule.properties
        if result.outcome.verdict.stops_tool or corrupts_merge:
            subject = "a function" if violation.function else "it"
            problems.setdefault(violation.location.path, f"{subject} {violation.message}")
    return problems | {failure.path: failure.message for failure in rule_results.failures}


def _find_listing_problem(profile: Profile, build: Build) -> str | None:
    """Return why `profile` must not be in llvm-profdata's input list even if valid, or None."""
    if isinstance(profile, IndexedProfile) and build.raw_profiles:
        return "it is merged already, and may contain the raw profiles beside it, or an older run"
    if "\n" in profile.path or profile.path != profile.path.rstrip():
        return "its name cannot be written on a line of the list"
    return None


def partition_mergeable_profiles(build: Build) -> tuple[list[Profile], list[SkippedProfile]]:
    """Return the profiles of `build` that llvm-profdata can merge, and the remaining ones."""
    problems = _find_merge_problems(build)
    mergeable, skipped = [], []
    for profile in build.profiles:
        if reason := _find_listing_problem(profile, build) or problems.get(profile.path):
            skipped.append(SkippedProfile(path=profile.path, reason=reason))
        else:
            mergeable.append(profile)
    return mergeable, skipped


def format_list_line(path: str) -> str:
    """Return the line for `path` in llvm-profdata's input list.

    There, a comma follows a weight and `#` starts a comment, so some paths need an explicit weight.
    """
    needs_weight = "," in path or path.startswith("#") or path != path.lstrip()
    return f"1,{path}\n" if needs_weight else f"{path}\n"
