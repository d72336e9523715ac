"""The predicted and the actual counts of the selected inputs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covlint.analysis.lines import get_key_files
from covlint.formats.data import DataTable
from covlint.model.counts.actual import ActualCounts, Attribution
from covlint.model.counts.instantiations import Instantiations
from covlint.model.counts.merged_profile import MergedProfile, make_zero_profile, merge_runs
from covlint.model.counts.prediction import ReportPrediction
from covlint.model.counts.profile_lookup import ProfileLookup
from covlint.model.counts.unowned import LibraryFunctions, UnownedCounts, has_doctest_names
from covlint.model.enums import InputRole
from covlint.model.inputs.binary import Binary
from covlint.model.inputs.profiles import Profile
from covlint.model.matching.origins import is_merged_object
from covlint.model.matching.runs import ProfileRun, concatenate_counts
from covlint.model.matching.selection import InputSelection
from covlint.model.records.record_set import RecordSet
from covlint.support.arrays import Ints, Mask, make_mask, make_row_keys, unite_values
from covlint.toolchain.releases import Release


def _get_run_key(profile: Profile, module_index: int | None) -> object:
    """Return a key that the raw modules of one build share, since they are summed when read."""
    module = profile.get_module(module_index)
    return (module.layout.digest, module.build_ids) if module and module.layout else profile


@dataclass(frozen=True, eq=False, kw_only=True)
class BuildCounts:
    """The joins between records and counts. Every join is computed on first use."""

    selection: InputSelection
    data_table: DataTable
    release: Release
    modification_times: Mapping[str, float]  # by the path of an input
    selected_files: Mask  # by file: whether `prediction` measures the impact on its lines

    # Predicted counts

    @cached_property
    def merged_profile(self) -> MergedProfile | None:
        """The output of llvm-profdata for the selected profiles; None if it accepts none."""
        runs = [run for run in self.selection.runs if run.is_mergeable]
        return merge_runs(self.data_table, runs) if runs else None

    def get_profile_counts(self, profile: Profile) -> MergedProfile:
        """Return the counts of `profile`.

        Raw profiles of one program are summed when read, so a raw profile must be loaded alone.
        """
        runs = [
            run
            for run in self.selection.stored_runs
            if run.profile is profile and len(run.sparse_counts.rows)
        ]
        return merge_runs(self.data_table, runs)

    @cached_property
    def prediction(self) -> ReportPrediction | None:
        """The predicted report; None without binaries or without a mergeable profile."""
        if not self.selection.record_set.binaries or self.merged_profile is None:
            return None
        return self._predict_report(self.merged_profile)

    @cached_property
    def prediction_or_empty(self) -> ReportPrediction:
        """`prediction`; if that is None, the prediction for an empty profile."""
        return self.prediction or self._predict_report(merge_runs(self.data_table, []))

    def _predict_report(self, profile: MergedProfile) -> ReportPrediction:
        record_set = self.selection.record_set
        return ReportPrediction(
            lookup=ProfileLookup(record_set, record_set.rows, profile, self.release),
            actual_counts=self.actual,
            sources=self.selection.sources,
            selected_files=self.selected_files,
        )

    @cached_property
    def collision_lookup(self) -> ProfileLookup:
        """The lookup that resolves name collisions. With no profile, as if every binary had run."""
        if self.prediction:
            return self.prediction.lookup
        record_set, table = self.selection.record_set, self.selection.record_table
        rows = record_set.rows
        rows = rows[table.shares_name[rows] & (len(record_set.binaries) > 1)]
        real_rows = rows[~table.is_unused[rows] & table.has_lines[rows]] if len(rows) else rows
        sizes = table.max_referenced_counter_id[real_rows].astype(np.int64) + 1
        # The profile keeps the first of the records with equal hashes: make that the largest.
        order = np.argsort(-sizes)
        real_rows, sizes = real_rows[order], sizes[order]
        expected = DataTable(
            table.name_hash[real_rows], table.func_hash[real_rows], sizes, np.zeros_like(sizes)
        )
        return ProfileLookup(record_set, rows, make_zero_profile(expected), self.release)

    # Counts whose writer is not an input

    @cached_property
    def _unowned_counts(self) -> dict[object, UnownedCounts]:
        """By `_get_run_key`, the counts of every run that no input binary wrote."""
        selection = self.selection
        if not selection.has_programs_and_profiles:
            return {}
        rlib_members = [
            binary
            for binary, role in selection.roles.items()
            if role is InputRole.INTERMEDIATE
            and isinstance(binary, Binary)
            and binary.has_functions
            and binary.path.endswith(".rlib")
        ]
        reported = [binary for binary in selection.reported_binaries if binary.has_functions]
        rlib_functions = LibraryFunctions(selection.record_table, rlib_members)
        all_functions = LibraryFunctions(selection.record_table, rlib_members + reported)
        by_key: dict[object, UnownedCounts] = {}
        for run in selection.runs:
            origins = selection.get_origins(run)
            if not origins or any(
                origin.binaries or origin.is_from_build_tool for origin in origins
            ):
                continue
            is_doctest = run.layout is not None and has_doctest_names(run)
            if is_doctest or not any(origin.is_earlier_build for origin in origins):
                functions = all_functions if is_doctest else rlib_functions
                counts = functions.match_run(
                    run, self.data_table, self.modification_times, is_doctest
                )
                key = _get_run_key(run.profile, run.module)
                # The profiles of one build may be summed into several runs.
                by_key[key] = counts.merge_counts(by_key[key]) if key in by_key else counts
        return by_key

    def get_unowned_counts(self, profile: Profile, module: int | None) -> UnownedCounts | None:
        """Return the counts of the module with index `module` in `profile`.

        Return None if an input wrote the module, or if it is stale or corrupt.
        """
        return self._unowned_counts.get(_get_run_key(profile, module))

    @cached_property
    def attributed_rlib_rows(self) -> dict[Binary, Ints]:
        """By rlib member, the record table rows that receive counts from a deleted program."""
        by_member: dict[Binary, Ints] = {}
        for counts in self._unowned_counts.values():
            for binary, rows in counts.rows.items():
                if self.selection.roles[binary] is InputRole.INTERMEDIATE:
                    by_member[binary] = np.asarray(
                        unite_values(by_member.get(binary, rows), rows), np.int64
                    )
        return by_member

    # Actual counts

    def attribute_counts(
        self, reported: list[Binary], runs: list[ProfileRun]
    ) -> Iterator[Attribution]:
        """Yield the counts of `runs`, with the binaries of `reported` that receive them."""
        reported_set = set(reported)
        has_program = any(binary.is_linked for binary in reported)
        runs_matched_by_name: list[ProfileRun] = []
        for run in runs:
            origins = self.selection.get_origins(run)
            writers = [binary for origin in origins for binary in origin.binaries]
            if not has_program and not any(map(is_merged_object, writers)):
                runs_matched_by_name.append(run)
                continue
            if not writers and (unowned := self.get_unowned_counts(run.profile, run.module)):
                writers = list(unowned.rows)
            if receivers := [binary for binary in writers if binary in reported_set]:
                yield Attribution(receivers, run.sparse_counts)
        if reported and runs_matched_by_name:
            # Object files write no profiles, so all of them receive the counts of their names.
            counts = concatenate_counts([run.sparse_counts for run in runs_matched_by_name])
            yield Attribution(reported, counts)

    @cached_property
    def actual(self) -> ActualCounts:
        """The counts of the reported binaries, each from only the profiles that it wrote."""
        selection = self.selection
        record_set, rlib_rows = selection.record_set, self.attributed_rlib_rows
        if InputRole.SUPERSEDED in selection.roles.values() or rlib_rows:
            reported = [binary for binary in selection.reported_binaries if binary.has_functions]
            record_set = RecordSet(selection.record_table, [*reported, *rlib_rows], rlib_rows)
        attributions = list(self.attribute_counts(record_set.binaries, selection.runs))
        return ActualCounts(record_set, self.data_table, attributions)

    def count_additional_lines(self, profile: Profile) -> int:
        """Count the first-party lines that only the skipped `profile` shows as executed."""
        skipped = self._compute_profile_instantiations(profile)
        selected = self.actual.instantiations
        is_equal = np.isin(
            make_row_keys(skipped.rows, skipped.count_keys),
            make_row_keys(selected.rows, selected.count_keys),
        )
        if not (differs := skipped.is_executed & ~is_equal).any():
            return 0
        is_first_party = self.selection.sources.is_first_party
        lines = skipped.take_rows(differs).compute_line_counts(self.release, is_first_party)
        executed_keys = lines.key[lines.execution_count > 0]
        files = make_mask(get_key_files(executed_keys), len(is_first_party))
        _, counts = selected.compute_line_counts(self.release, files).lookup_counts(executed_keys)
        return int(np.count_nonzero(counts == 0))

    def _compute_profile_instantiations(self, profile: Profile) -> Instantiations:
        """Return the functions of the current writers of `profile`, with only its counts."""
        selection = self.selection
        writers = [
            binary
            for origin in selection.matching.origins[profile]
            for binary in origin.binaries
            if binary.has_functions
            and (selection.roles.get(binary) is InputRole.REPORTED or is_merged_object(binary))
        ]
        attributions = [
            Attribution(writers, run.sparse_counts)
            for run in selection.stored_runs
            if run.profile is profile
        ]
        record_set = RecordSet(selection.record_table, writers)
        return ActualCounts(record_set, self.data_table, attributions).instantiations
