"""Functions whose counts are reset before the profile is written, or incremented after that."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import numpy as np

from covlint.containers.base import Format
from covlint.containers.elf.destructors import read_initializer_argument_names
from covlint.containers.elf.direct_calls import ARCH
from covlint.containers.elf.tables import Elf
from covlint.containers.view import MalformedInputError
from covlint.formats.names import hash_names
from covlint.model.counts.build_counts import BuildCounts
from covlint.model.counts.instantiations import Instantiations
from covlint.model.inputs.binary import Binary
from covlint.model.miscounts.candidates import get_ordered_regions, iterate_group_slices
from covlint.model.records.names import NameTable
from covlint.model.records.record_set import BinaryRecord
from covlint.support.arrays import (
    NO_HASHES,
    Hashes,
    Ints,
    argsort_stable,
    compute_offsets,
    find_indexes,
    mark_group_starts,
)
from covlint.support.errors import CovlintError

# In the Itanium mangling: the complete and the base object destructor.
CXX_DESTRUCTOR_SUFFIXES = (b"D1Ev", b"D2Ev")


def select_functions(counts: BuildCounts, rows: Ints | list[int]) -> Instantiations:
    """Return the actual counts of the record table `rows`. A row without counts is omitted."""
    indexes = counts.actual.function_indexes[rows]
    return counts.actual.instantiations.take_rows(indexes[indexes >= 0])


def find_record(counts: BuildCounts, canonical_row: int) -> BinaryRecord:
    """Return the record of a reported binary for the function `canonical_row`."""
    record_set = counts.actual.record_set
    table = record_set.record_table
    rows = table.find_colliding_rows(np.array([canonical_row]))
    rows = rows[table.canonical_rows[rows] == canonical_row]
    return next(record_set.iterate_binary_records(rows[find_indexes(record_set.rows, rows) >= 0]))


def find_uncovered_lines(counts: BuildCounts, row: int) -> Ints:
    """Return the line keys in the start file of the function `row` whose count is 0 or negative."""
    lines = select_functions(counts, [row]).compute_line_counts(counts.release)
    first_key, last_key = counts.actual.record_table.get_line_spans(np.array([row]))
    is_in_function = (lines.key >= first_key) & (lines.key <= last_key)
    return np.asarray(lines.key[is_in_function & (lines.execution_count.view(np.int64) <= 0)])


def _find_unexecuted_rows(counts: BuildCounts, binary: Binary, name_hashes: Hashes) -> Ints:
    """Return the canonical rows of the functions of `binary` with `name_hashes` and no count."""
    rows, table = binary.contents.selected_rows, counts.selection.record_table
    indexes = find_indexes(table.name_hash[rows], name_hashes)
    instances = select_functions(counts, rows[indexes[indexes >= 0]])
    return np.asarray(instances.rows[~instances.is_executed & (instances.sizes > 0)])


def _hash_destructor_names(binary: Binary, names: Sequence[bytes]) -> Hashes:
    """Return the hashes of `names`, without the `FILE:` prefix where `binary` lacks that name.

    The linker also makes a hidden function local, but its profile name has no prefix.
    """
    hashes = hash_names(names)
    known_hashes = binary.contents.record_table.name_hash[binary.contents.selected_rows]
    symbol_hashes = hash_names(name.rpartition(b":")[2] for name in names)
    return np.where(find_indexes(known_hashes, hashes) >= 0, hashes, symbol_hashes)


def _has_readable_initializers(binary: Binary) -> bool:
    container = binary.container
    if container is None or binary.file.format is not Format.ELF:
        return False
    return container.arch == ARCH and container.has_code


def _find_unexecuted_cxx_destructors(counts: BuildCounts) -> Hashes:
    """Return the sorted name hashes of the first-party C++ destructors whose counts are all 0."""
    record_set, instances = counts.actual.record_set, counts.actual.instantiations
    table = record_set.record_table
    # By function index. The last element is for the index -1 of a record without counts.
    is_unexecuted = np.append((instances.sizes > 0) & ~instances.is_executed, False)
    rows = record_set.rows[is_unexecuted.take(counts.actual.function_indexes[record_set.rows])]
    files = table.start_file[rows]
    rows = rows[counts.selection.sources.is_first_party[files] & ~table.is_rust[files]]
    rows = rows[argsort_stable(record_set.binary_index[rows])]
    destructor_hashes: list[int] = []
    for group in iterate_group_slices(record_set.binary_index[rows]):
        binary, hashes = record_set.get_binary(rows[group.start]), table.name_hash[rows[group]]
        names = NameTable(binary.contents.names).lookup_names(hashes)
        destructor_hashes += (
            name_hash
            for name_hash, name in zip(hashes.tolist(), names, strict=True)
            if name and name.endswith(CXX_DESTRUCTOR_SUFFIXES)
        )
    return np.sort(np.array(destructor_hashes, np.uint64))


def _read_global_destructor_names(
    counts: BuildCounts, binary: Binary, candidate_hashes: Hashes
) -> tuple[bytes, ...]:
    """Return the destructors of global objects, if `binary` has one of `candidate_hashes`."""
    if not len(candidate_hashes) or not _has_readable_initializers(binary):
        return ()
    if len(_find_unexecuted_rows(counts, binary, candidate_hashes)):
        with suppress(OSError, CovlintError, MalformedInputError):
            names = read_initializer_argument_names(Elf(binary.file.extent.open_view()))
            return tuple(name for name in names if name.endswith(CXX_DESTRUCTOR_SUFFIXES))
    return ()


def iterate_uncounted_destructors(counts: BuildCounts) -> Iterator[tuple[Binary, int]]:
    """Yield each binary with a profile, and the row of a function with count 0 that runs at exit.

    It is in `.fini_array`, or is the destructor of a global C++ object.
    """
    reported_rows: set[int] = set()
    binaries = [
        binary
        for binary in counts.selection.reported_binaries
        if binary.has_functions and binary in counts.selection.profiled_binaries
    ]
    candidate_hashes = NO_HASHES
    if any(map(_has_readable_initializers, binaries)):
        candidate_hashes = _find_unexecuted_cxx_destructors(counts)
    for binary in binaries:
        names = binary.container.destructor_names if binary.container else ()
        if names := names + _read_global_destructor_names(counts, binary, candidate_hashes):
            name_hashes = _hash_destructor_names(binary, names)
            for row in _find_unexecuted_rows(counts, binary, name_hashes).tolist():
                if row not in reported_rows:
                    reported_rows.add(row)
                    yield binary, row


def find_reset_functions(counts: BuildCounts, binaries: Iterable[Binary]) -> set[int]:
    """Return the canonical rows of the functions that were executed, but have an entry count of 0.

    These have another counter that is not 0, or are the `main` of one of `binaries`.
    """
    instances = counts.actual.instantiations
    instances = instances.take_rows(instances.is_executed)
    first_counters = compute_offsets(instances.sizes)[:-1]
    instances = instances.take_rows(instances.values[first_counters] == 0)
    regions = get_ordered_regions(instances)  # rustc's first counter need not count the entry
    is_zero_entry = mark_group_starts(regions.function) & (regions.execution_count <= 0)
    rows = set(instances.rows[regions.function[is_zero_entry]].tolist())
    for binary in binaries:
        rows.update(_find_unexecuted_rows(counts, binary, hash_names([b"main"])).tolist())
    return rows
