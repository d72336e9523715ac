"""The binaries and profiles that the plan selects, joined by which binary wrote which profile."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covlint.formats.profile.flags import IR_LEVEL
from covlint.model.enums import InputRole
from covlint.model.inputs.base import Input
from covlint.model.inputs.binary import Binary
from covlint.model.inputs.patterns import writes_profiles
from covlint.model.inputs.profiles import Profile
from covlint.model.locations import SourcePosition
from covlint.model.matching.origins import ProfileMatching, ProfileOrigin, collect_writers
from covlint.model.matching.runs import ProfileRun, correlate_counts
from covlint.model.records.record_set import RecordSet
from covlint.model.records.record_table import RecordTable
from covlint.model.sources import Sources
from covlint.support.arrays import Hashes, Ints, Mask, find_indexes, make_mask, make_row_keys


@dataclass(frozen=True, eq=False, kw_only=True)
class InputSelection:
    """The inputs of the report. Every join is computed on first use."""

    record_table: RecordTable
    sources: Sources
    matching: ProfileMatching
    stored_runs: list[ProfileRun]  # of all profiles, selected or not
    # The remaining fields are those of `Plan`.
    roles: Mapping[Input, InputRole]
    profiles: list[Profile]
    reported_binaries: list[Binary]
    llvm_cov_binaries: list[Binary]

    @cached_property
    def record_set(self) -> RecordSet:
        """The distinct records of the binaries that are passed to llvm-cov."""
        binaries = [binary for binary in self.llvm_cov_binaries if binary.has_functions]
        return RecordSet(self.record_table, binaries)

    def find_function_position(self, name_hash: int) -> SourcePosition | None:
        """Return the start of the function with `name_hash`, or None if it is unknown."""
        row = self.record_set.find_row_by_name(name_hash)
        return None if row is None else self.record_table.get_position(row)

    @cached_property
    def origins(self) -> dict[Profile, list[ProfileOrigin]]:
        """The origins of the selected profiles.

        IR-level profiles, and defective profiles with no readable part, are omitted.
        """
        origins = self.matching.origins
        return {
            profile: origins[profile]
            for profile in self.profiles
            if not profile.flags & IR_LEVEL and (origins[profile] or not profile.defects)
        }

    def get_origins(self, run: ProfileRun) -> list[ProfileOrigin]:
        return self._origins_by_module.get((run.profile, run.module), [])

    @cached_property
    def _origins_by_module(self) -> dict[tuple[Profile, int | None], list[ProfileOrigin]]:
        by_module: dict[tuple[Profile, int | None], list[ProfileOrigin]] = {}
        for profile, origins in self.matching.origins.items():
            for origin in origins:
                by_module.setdefault((profile, origin.module), []).append(origin)
        return by_module

    @cached_property
    def profiled_binaries(self) -> set[Binary]:
        """The binaries that wrote a selected profile."""
        return collect_writers(self.origins.values())

    @cached_property
    def unprofiled_binaries(self) -> list[Binary]:
        """The reported binaries that can write a profile, but wrote no selected profile."""
        return [
            binary
            for binary in self.reported_binaries
            if writes_profiles(binary) and binary not in self.profiled_binaries
        ]

    @cached_property
    def stale_binaries(self) -> set[Binary]:
        """The binaries that are similar to the missing writer of a selected profile."""
        return {
            origin.similar_binary
            for origins in self.origins.values()
            for origin in origins
            if origin.similar_binary
        }

    @cached_property
    def has_programs_and_profiles(self) -> bool:
        """Whether there are both. Only then is a missing program or profile significant."""
        has_program = any(binary.is_linked for binary in self.record_set.binaries)
        return has_program and any(
            self.roles[profile] is InputRole.MERGED for profile in self.origins
        )

    def adds_lines(self, binary: Binary) -> bool:
        """Return whether `binary` has a first-party function that no profiled binary has."""
        rows = binary.contents.selected_rows
        start_files = self.record_table.start_file[rows]
        rows = rows[self.sources.is_first_party[start_files]]
        rows = rows[~self.is_in_profiled_binary(rows)]
        return bool((find_indexes(self._profiled_start_keys, self._start_keys[rows]) < 0).any())

    def is_in_profiled_binary(self, rows: Ints | int) -> Mask:
        """Return, for `rows` of the record table, whether a profiled binary has the function."""
        return np.asarray(self._is_profiled_function[self.record_table.canonical_rows[rows]])

    @cached_property
    def _start_keys(self) -> Hashes:
        """For each row of the record table, a hash of its start position."""
        table, spans = self.record_table, self.record_table.mappings.spans
        lines, columns = map(table.take_mapping_column, (spans.line, spans.column))
        return make_row_keys(table.start_file, lines, columns)

    @cached_property
    def _profiled_start_keys(self) -> Hashes:
        is_profiled = self._is_profiled_function[self.record_table.canonical_rows]
        return np.sort(self._start_keys[is_profiled])

    @cached_property
    def _is_profiled_function(self) -> Mask:
        """For each canonical row, whether a reported binary with a profile has that function."""
        binaries = [binary for binary in self.reported_binaries if binary in self.profiled_binaries]
        has_all = binaries == self.record_set.binaries
        rows = (self.record_set if has_all else RecordSet(self.record_table, binaries)).rows
        return make_mask(self.record_table.canonical_rows[rows], len(self.record_table))

    @cached_property
    def runs(self) -> list[ProfileRun]:
        """The runs of the selected coverage profiles that have data records."""
        selected = set(self.profiles)
        runs = (
            run if len(run.sparse_counts.rows) else self._correlate_run(run)
            for run in self.stored_runs
            if run.profile in selected and not run.profile.flags & IR_LEVEL
        )
        return list(filter(None, runs))

    def _correlate_run(self, run: ProfileRun) -> ProfileRun | None:
        """Return `run` with the data records of its writer, or None if no writer has them."""
        counter_count = run.raw_module.counter_count if run.raw_module else 0
        for origin in self.get_origins(run):
            for binary in origin.binaries:
                if counts := correlate_counts(binary, run.sparse_counts, counter_count):
                    return run._replace(sparse_counts=counts)
        return None
