"""Resolve name collisions between the records of different objects."""

from itertools import batched

import numpy as np

from covlint.formats.data import DataTable
from covlint.formats.mapping.pool import Records
from covlint.model.counts.merged_profile import has_bit_60
from covlint.model.records.placeholders import find_preferred_indexes
from covlint.model.records.record_set import BINARY_BATCH_SIZE
from covlint.repair.selection import RecordSelection
from covlint.support.arrays import (
    NO_HASHES,
    Hashes,
    compute_offsets,
    find_indexes,
    iterate_rows,
    sort_unique,
)


def _list_names_with_bit_60(selection: RecordSelection) -> Hashes:
    """Return the names of the coverage and data records whose structural hash has bit 60 set."""
    tables: list[Records | DataTable] = [selection.functions.records]
    if data := selection.binary.data:
        tables.append(data.table.take_rows(data.rows))
    return np.concatenate([table.name_hash[has_bit_60(table.func_hash)] for table in tables])


def drop_hiding_placeholders(selections: list[RecordSelection]) -> None:
    """Drop the placeholders whose real record has bit 60 set in its structural hash.

    llvm-cov would load them without counts, whether or not the real record is selected.
    """
    hidden_name_hashes = NO_HASHES
    for batch in batched(selections, BINARY_BATCH_SIZE, strict=False):
        real_name_hashes = map(_list_names_with_bit_60, batch)
        hidden_name_hashes = sort_unique(np.concatenate([hidden_name_hashes, *real_name_hashes]))
    for selection in selections:
        functions = selection.functions
        is_hiding = functions.is_unused & (
            find_indexes(hidden_name_hashes, functions.name_hash) >= 0
        )
        for function in functions.select_functions(is_hiding & selection.is_selected):
            selection.drop_function(
                function, "is a placeholder that would hide the real record's counts"
            )
        selection.release_columns()


def resolve_name_collisions(members: list[RecordSelection]) -> None:
    """Deselect all but one record of each name in `members`, since they become one object."""
    if len(members) < 2:
        return
    selected_rows = [np.flatnonzero(member.is_selected) for member in members]
    member_columns = []
    for member, rows in zip(members, selected_rows, strict=True):
        functions = member.functions
        columns = (
            functions.name_hash,
            functions.func_hash,
            functions.is_unused,
            functions.start_file,
        )
        member_columns.append([column[rows] for column in columns])
    name_hash, func_hash, is_unused, start_file = map(
        np.concatenate, zip(*member_columns, strict=True)
    )

    preferred_index = find_preferred_indexes(name_hash, is_unused)
    is_discarded = preferred_index != np.arange(len(preferred_index))
    differs = (start_file != start_file[preferred_index]) | (
        (func_hash != func_hash[preferred_index]) & ~is_unused
    )
    starts = compute_offsets(np.array(list(map(len, selected_rows))))
    for member, rows, start in zip(members, selected_rows, starts, strict=False):
        span = slice(start, start + len(rows))
        member.is_selected[rows[is_discarded[span]]] = False
        for function in member.functions.iterate_functions(
            rows[is_discarded[span] & differs[span]]
        ):
            member.drop_function(
                function, "shares its name with a different function of another member"
            )


def have_identical_slices(members: list[RecordSelection]) -> bool:
    """Return whether every slice of a universal binary has the same functions."""
    functions_by_slice: dict[str | None, set[tuple[int, ...]]] = {
        member.binary.file.slice: set() for member in members
    }
    if len(functions_by_slice) < 2:
        return True
    for member in members:
        functions = member.functions
        functions_by_slice[member.binary.file.slice].update(
            iterate_rows(functions.name_hash, functions.func_hash)
        )
    return len(set(map(frozenset, functions_by_slice.values()))) < 2
