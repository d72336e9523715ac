"""Select the records of one object that llvm-cov can read, and convert those that it cannot."""

import numpy as np

from covlint.analysis.mappings import AnalysisOptions, summarise_mappings
from covlint.engine.registry import load_rules
from covlint.engine.runner import RuleContext, RuleRunner, expand_groups
from covlint.formats.mapping.block import RegionKind
from covlint.formats.mapping.regions import DecodedMapping
from covlint.formats.writers import encode
from covlint.model import Binary, Build, Function, Functions, MappingFlag, NameTable
from covlint.model.enums import Severity
from covlint.repair import bitmaps
from covlint.repair.changes import Action, Change, make_change
from covlint.rule import RuleProperty, Violation
from covlint.support.arrays import Hashes, Ints, Mask, find_indexes
from covlint.support.errors import CovlintError
from covlint.toolchain import releases
from covlint.toolchain.releases import Release

BENIGN_FLAGS = (
    MappingFlag.NO_COUNTERS
    | MappingFlag.BRANCHES
    | MappingFlag.SUBTRACTS
    | MappingFlag.MORE_COUNTERS_THAN_REGIONS
    | MappingFlag.MAX_COUNTER_ON_FALSE_BRANCH
)


def _is_valid_mapping(mapping: DecodedMapping) -> bool:
    encoded = encode.encode_mapping(mapping)
    properties = summarise_mappings(encoded, np.array([len(encoded)]), AnalysisOptions()).properties
    return not properties.flags[0] & ~BENIGN_FLAGS and properties.max_counter_id[0] < len(encoded)


class RecordSelection:
    """The usable records of `binary` for an llvm-cov of `release`, and the changes that they need.

    `is_selected` is a mask over `functions`.
    """

    def __init__(self, binary: Binary, release: Release, build: Build) -> None:
        self.binary, self.functions, self._release = binary, binary.get_functions(), release
        self.changes: list[Change] = []
        self.restored_names: list[bytes] = []
        # Mapping row -> the mapping that replaces it.
        self.converted_mappings: dict[int, DecodedMapping] = {}
        self._truncated_name_hashes: set[int] = set()
        self._is_usable: Mask | None = None  # by record; None if all are
        self._converts_mcdc = (
            binary.has_clang_18_bitmaps
            and release.has_behaviour(releases.INDEXES_MCDC_BY_PATH)
            and not binary.has_old_profile
        )
        self._truncate_file_lists()
        self._replace_invalid_records(build)
        self.is_selected = np.ones(len(self.functions), bool)
        self._restore_names()
        if self._converts_mcdc:
            self._convert_mcdc()
        self.release_columns()

    def release_columns(self) -> None:
        """Free what `functions` has cached: there may be a selection for each of many programs."""
        self.functions = self.binary.get_functions()
        if self._is_usable is not None:
            self.functions = self.functions.restrict_to_records(self._is_usable)

    def drop_function(self, function: Function, reason: str) -> None:
        self.is_selected[function.row] = False
        self._record_change(Action.DROPPED, function, reason)

    def _record_change(self, action: Action, function: Function, message: str) -> None:
        self.changes.append(make_change(action, Violation.for_function(function, message=message)))

    def _replace_mapping(self, function: Function, mapping: DecodedMapping, message: str) -> None:
        self.converted_mappings[int(self.functions.mapping[function.row])] = mapping
        self._record_change(Action.CONVERTED, function, message)

    def _truncate_file_lists(self) -> None:
        """Omit the other files where only the first has a region list, as clang 22 does."""
        for function in self.functions.find_flagged_functions(MappingFlag.LACKS_REGION_LIST):
            original = self.functions.decode_mapping(function.row)
            files, regions = original.filename_indexes, original.regions
            body_regions = [region for region in regions if region.kind is not RegionKind.EXPANSION]
            mapping = original._replace(filename_indexes=files[:1], regions=body_regions)
            is_unambiguous = {region.file for region in regions} == {0}
            has_files = None not in self.functions.resolve_paths(function.row, files)
            if is_unambiguous and has_files and _is_valid_mapping(mapping):
                self._truncated_name_hashes.add(function.id.name_hash)
                self._replace_mapping(
                    function, mapping, "loses the included files that have no regions"
                )

    def _find_errors(self, runner: RuleRunner) -> dict[int, Violation]:
        """Return an error for each name hash that has one, except those that a conversion fixes."""
        without_files = self.functions.select_functions(self.functions.unit_file_count == 0)
        violations = [
            Violation.for_function(function, message="has no file list")
            for function in without_files
        ]
        context = RuleContext(
            self.binary.get_parts_with_functions(self.functions), self._release, self.binary
        )
        for result in expand_groups(runner.check_context(context)):
            is_converted = (
                self._converts_mcdc and RuleProperty.CONVERTIBLE in result.rule.properties
            )
            if result.outcome.severity is Severity.ERROR and not is_converted:
                violations.append(result.violation)
        if runner.failures:
            raise RuntimeError(runner.failures[0].message)
        by_name = {
            violation.function.name_hash: violation
            for violation in violations
            if violation.function
        }
        return {
            name_hash: violation
            for name_hash, violation in by_name.items()
            if name_hash not in self._truncated_name_hashes
        }

    def _find_unusable_records(self, name_hashes: Hashes) -> Ints:
        """Return the indexes of the current records of `name_hashes`, which must be sorted.

        Include the other records of these names that must not replace them.
        """
        records = self.functions.records
        candidates = np.flatnonzero(find_indexes(name_hashes, records.name_hash) >= 0)
        current = self.functions.record_index[
            self.functions.find_rows(records.name_hash[candidates])
        ]
        has_same_mapping = records.mapping[candidates] == records.mapping[current]
        has_same_unit = records.unit[candidates] == records.unit[current]
        # A different hash means a different function, or a placeholder that would report a count of
        # 0.
        has_different_hash = records.func_hash[candidates] != records.func_hash[current]
        is_real = records.func_hash[current] != 0
        return np.asarray(
            candidates[(has_same_mapping & has_same_unit) | (has_different_hash & is_real)]
        )

    def _replace_invalid_records(self, build: Build) -> None:
        """Replace each record that violates a rule by a valid copy, or else drop it."""
        record_rules = (rule for rule in load_rules().values() if Functions in rule.parameter_types)
        runner = RuleRunner(
            (
                rule
                for rule in record_rules
                if rule.repairable and NameTable not in rule.parameter_types
            ),
            build,
        )
        is_usable = np.ones(len(self.binary.contents.records), bool)
        first_errors: dict[int, Violation] = {}
        while errors := self._find_errors(runner):
            first_errors = errors | first_errors
            invalid_records = self._find_unusable_records(np.array(sorted(errors), np.uint64))
            if not is_usable[invalid_records].any():
                raise CovlintError("it has an error that dropping records does not fix")
            is_usable[invalid_records] = False
            self._is_usable = is_usable
            self.functions = self.functions.restrict_to_records(is_usable)
        replacement_rows = self.functions.find_rows(np.fromiter(first_errors, np.uint64))
        for violation, replacement_row in zip(first_errors.values(), replacement_rows, strict=True):
            if replacement_row < 0:
                self.changes.append(make_change(Action.DROPPED, violation))
            else:
                replaced = violation._replace(message="is restored from a valid copy of its record")
                self.changes.append(make_change(Action.RESTORED, replaced))

    def _restore_names(self) -> None:
        for function in self.functions.select_functions(self.functions.is_name_missing):
            name = function.id.name
            if name is None:
                self.drop_function(function, "has no name, and no input has it")
            elif not self.functions.is_reportable[function.row]:
                self.drop_function(
                    function, "has no name and no counters, so it would be reported as uncovered"
                )
            else:
                self.restored_names.append(name)
                self._record_change(Action.RESTORED, function, "has its name restored")

    def _convert_mcdc(self) -> None:
        for function in self.functions.select_functions(
            self.functions.has_flags(MappingFlag.MCDC) & self.is_selected
        ):
            converted = bitmaps.convert_mcdc(self.functions.decode_mapping(function.row))
            inexact_message = (
                "keeps its branches but loses MC/DC, whose bits do not convert exactly"
            )
            message = "has new MC/DC indexes" if converted.is_exact else inexact_message
            self._replace_mapping(function, converted.mapping, message)
