"""Detect the counts that a merge cannot recover."""

import numpy as np

from covlint.engine.finding import Finding
from covlint.model import Build, BuildScriptDetector, Profile
from covlint.model.counts.unowned import has_doctest_names
from covlint.model.enums import Severity
from covlint.model.matching.similarity import get_function_hashes
from covlint.repair.changes import Action, Change
from covlint.repair.records import RepairedRecords
from covlint.rule import Violation, predict_misreport
from covlint.support.arrays import (
    NO_HASHES,
    Hashes,
    Mask,
    find_indexes,
    intersect_values,
    make_pair_keys,
    unite_values,
)

SUMMED_OUTCOME = predict_misreport(
    "llvm-cov will report the sum of both functions' counts for each"
)


def find_inseparable_functions(build: Build, repaired: RepairedRecords) -> list[Finding]:
    """Return a finding for each function whose counts cannot be separated from another's.

    The two have the same name and hash, and either an indexed profile has summed their counts, or
    the
    profiles do not distinguish their programs.
    """
    record_table, record_set = build.record_table, repaired.actual_counts.record_set
    rows = record_set.rows[repaired.actual_counts.is_ambiguous[record_set.rows]]
    rows = rows[build.sources.is_first_party[record_table.start_file[rows]]]
    rows = rows[np.unique(record_table.canonical_rows[rows], return_index=True)[1]]
    message = "shares its counts with a function of the same name and hash in another program"
    fix = "pass covlint the raw profiles instead"
    if any(run.layout for run in build.selection.runs):
        fix = (
            "link with `-Wl,--build-id` and run the tests again into an empty directory, so that "
            "each profile says which program wrote it"
        )

    def make_finding(row: int) -> Finding:
        binary = record_set.get_binary(row)
        function = binary.get_function_id(int(record_table.name_hash[row]))
        violation = Violation(
            message=message,
            location=binary.get_location(),
            function=function,
            position=record_table.get_position(row),
            fix=fix,
        )
        return Finding("same-name-and-hash", violation, SUMMED_OUTCOME, Severity.WARNING)

    return list(map(make_finding, rows.tolist()))


def _mark_unknown_functions(build: Build, data_keys: Hashes) -> Mask:
    """Return, for each row of `build.data_table`, whether no binary has its pair key."""
    is_in_binary, other_keys = np.zeros(len(data_keys), np.bool_), NO_HASHES
    for binary in build.binaries:
        if binary.data:
            is_in_binary[binary.data.rows] = True
        else:
            other_keys = unite_values(other_keys, make_pair_keys(*get_function_hashes(binary)))
    is_unknown = ~is_in_binary
    if is_unknown.any():  # a binary may have the same key with another number of counters
        known_keys = unite_values(other_keys, data_keys[is_in_binary])
        is_unknown[~is_in_binary] = find_indexes(known_keys, data_keys[is_unknown]) < 0
    return is_unknown


def find_unmatched_profiles(build: Build) -> set[Profile]:
    """Return the profiles with a nonzero count for a name and hash that no input has.

    This examines the runs that no single program accounts for: indexed profiles, and all runs if
    no linked program is reported. In a sum with a build script or a doctest, only the counts for a
    known name are examined, since the others may be theirs.
    """
    has_program = any(binary.is_linked for binary in build.plan.reported_binaries)
    runs = [
        run
        for run in build.selection.runs
        if not (has_program and run.layout)
        and not all(origin.is_from_build_tool for origin in build.selection.get_origins(run))
    ]
    if not runs:
        return set()
    table, profiles = build.data_table, set()
    data_keys = make_pair_keys(table.name_hash, table.func_hash)
    is_unknown = _mark_unknown_functions(build, data_keys)
    for run in runs:
        rows = run.sparse_counts.rows.take(run.sparse_counts.counts.record_index)
        keys = data_keys[rows[is_unknown.take(rows)]]
        if len(keys) and (
            has_doctest_names(run)
            or BuildScriptDetector().count_scripts(run.profile.combined_names)
        ):
            rows = run.sparse_counts.rows
            rows = rows[find_indexes(build.record_table.name_hash, table.name_hash[rows]) >= 0]
            keys = intersect_values(
                keys, make_pair_keys(table.name_hash[rows], table.func_hash[rows])
            )
        if len(keys):
            profiles.add(run.profile)
    return profiles


def may_drop_counts(build: Build, changes: list[Change]) -> bool:
    """Return whether `changes` drop a function that was executed, or may have been."""
    dropped = [change.finding.name_hash for change in changes if change.action is Action.DROPPED]
    if not dropped or None in dropped:
        return bool(dropped)
    dropped_hashes: Hashes = np.sort(np.array(dropped, np.uint64))
    executed_rows = (
        run.sparse_counts.rows[run.sparse_counts.counts.record_index]
        for run in build.selection.runs
    )
    return any(
        (find_indexes(dropped_hashes, build.data_table.name_hash[rows]) >= 0).any()
        for rows in executed_rows
    )
