"""Decides whether `covlint repair` or `covlint merge` fixes a violation."""

from collections import defaultdict
from functools import cached_property

from covlint.model import Binary, Build, Functions, MappingFlag
from covlint.rule import Rule, RuleProperty, Violation


class FixPolicy:
    def __init__(self, build: Build) -> None:
        self._build = build
        self._is_recoverable_by_path: dict[str, bool] = {}

    def is_repairable(self, rule: Rule, violation: Violation) -> bool:
        """Return whether `rule` is repairable, and `repair` recovers a function of the file."""
        if not rule.repairable:
            return False
        path = violation.location.path
        if path not in self._is_recoverable_by_path:
            self._is_recoverable_by_path[path] = any(
                _has_recoverable_function(binary.get_functions())
                for binary in self._binaries_by_path.get(path, ())
            )
        return self._is_recoverable_by_path[path]

    def is_fixed_by_merge(self, rule: Rule, violation: Violation) -> bool:
        """Return whether the build can be merged, into an artifact without `violation`."""
        selection = self._build.selection
        if not (
            RuleProperty.FIXED_BY_MERGE in rule.properties or self.is_repairable(rule, violation)
        ):
            return False
        if violation.persists_after_merge or not (selection.record_set.binaries and selection.runs):
            return False
        needs_raw_profiles = RuleProperty.CORRUPTS_COUNTS in rule.properties and not rule.repairable
        return not needs_raw_profiles or bool(violation.impact) or self._has_raw_counts

    @cached_property
    def _binaries_by_path(self) -> dict[str, list[Binary]]:
        binaries_by_path = defaultdict(list)
        for binary in self._build.binaries:
            binaries_by_path[binary.path].append(binary)
        return binaries_by_path

    @cached_property
    def _has_raw_counts(self) -> bool:
        """Whether a run has a layout. An indexed profile does not say which program it counts."""
        return any(run.layout for run in self._build.selection.runs)


def _has_recoverable_function(functions: Functions) -> bool:
    is_valid = functions.is_decodable & ~functions.has_flags(
        MappingFlag.NO_CODE | MappingFlag.EXPRESSION_CYCLE
    )
    is_readable = is_valid | functions.has_flags(MappingFlag.LACKS_REGION_LIST)
    return bool((functions.is_reportable & is_readable & (functions.unit_file_count > 0)).any())
