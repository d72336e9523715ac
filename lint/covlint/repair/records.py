"""Repair the records of a build's corrupt binaries, and attribute the counts to the result."""

from dataclasses import dataclass

import numpy as np

from covlint.formats.mapping.regions import DecodedMapping
from covlint.formats.names import hash_name
from covlint.model import Binary, Build, Input
from covlint.model.counts.actual import ActualCounts
from covlint.model.inputs.runtime import LAST_WITH_OLD_BITMAPS
from covlint.model.records.record_set import NO_BINARY, RecordSet
from covlint.repair.changes import Change, list_unreadable_parts
from covlint.repair.selection import RecordSelection
from covlint.support.arrays import NO_INTS, Ints, intersect_values
from covlint.toolchain.releases import Release


@dataclass(frozen=True, kw_only=True)
class RepairedRecords:
    actual_counts: ActualCounts
    unlinked: RecordSet  # instrumented first-party functions that no program has
    mappings: dict[int, DecodedMapping]  # mapping row -> the mapping that replaces it
    names: dict[int, bytes]  # name hash -> recovered name
    changes: list[Change]


def repair_records(build: Build, inputs_to_repair: set[Input]) -> RepairedRecords:
    """Return the records of `build`, with only the valid ones of `inputs_to_repair`."""
    record_table, unlinked = build.record_table, build.missing_code.unlinked
    reported = [binary for binary in build.plan.reported_binaries if binary.has_functions]
    rlib_rows = build.counts.attributed_rlib_rows
    selections = {
        binary: _select_records(binary, build)
        for binary in dict.fromkeys((*reported, *rlib_rows, *unlinked.binaries))
        if binary in inputs_to_repair
    }
    valid_rows: dict[Binary, Ints] = {
        binary: selection.functions.table_row[selection.is_selected]
        for binary, selection in selections.items()
    }
    valid_rlib_rows: dict[Binary, Ints] = {
        binary: np.asarray(intersect_values(rows, valid_rows.get(binary, rows)), np.int64)
        for binary, rows in rlib_rows.items()
    }
    linked = RecordSet(record_table, [*reported, *rlib_rows], valid_rows | valid_rlib_rows)
    mappings = {**selection.converted_mappings for selection in selections.values()}
    restored_names = [*selection.restored_names for selection in selections.values()]
    actual_counts = build.counts.actual
    if selections or actual_counts.record_set.binaries != linked.binaries:
        actual_counts = _attribute_counts(build, linked, list(mappings))
    return RepairedRecords(
        actual_counts=actual_counts,
        unlinked=_select_unlinked_records(unlinked, linked, valid_rows),
        mappings=mappings,
        names={hash_name(name): name for name in restored_names},
        changes=[
            *[*selections[binary].changes for binary in reported if binary in selections],
            *[
                *list_unreadable_parts(binary)
                for binary in build.plan.reported_binaries
                if binary in inputs_to_repair
            ],
        ],
    )


def _select_records(binary: Binary, build: Build) -> RecordSelection:
    # MC/DC from clang 18 is not converted here: the profile's version can be chosen to suit it.
    release = Release(LAST_WITH_OLD_BITMAPS) if binary.has_clang_18_bitmaps else binary.release
    return RecordSelection(binary, release, build)


def _attribute_counts(
    build: Build, linked: RecordSet, converted_mappings: list[int]
) -> ActualCounts:
    """Return the counts of `linked`, including the records of `converted_mappings` (rows)."""
    converted_rows = NO_INTS
    if converted_mappings:
        mapping_rows = build.record_table.mapping[linked.rows]
        converted_rows = linked.rows[np.isin(mapping_rows, converted_mappings)]
    attributions = list(build.counts.attribute_counts(linked.binaries, build.selection.runs))
    return ActualCounts(linked, build.data_table, attributions, converted_rows)


def _select_unlinked_records(
    unlinked: RecordSet, linked: RecordSet, valid_rows: dict[Binary, Ints]
) -> RecordSet:
    """Return the records of `unlinked` that are valid and not in `linked`.

    All records of a binary that is not in `valid_rows` are valid.
    """
    rows_by_binary: dict[Binary, Ints] = {}
    for binary in unlinked.binaries:
        rows = unlinked.get_binary_rows(binary)
        rows = intersect_values(rows, valid_rows.get(binary, rows)).astype(np.int64)
        rows_by_binary[binary] = rows[linked.binary_index[rows] == NO_BINARY]
    return RecordSet(unlinked.record_table, unlinked.binaries, rows_by_binary)
