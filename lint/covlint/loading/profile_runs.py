"""Collect the profiles and their counts, indexed by rows of the shared data table."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from covlint.formats.data import DataPool, DataTable
from covlint.formats.names import Chunk, EncodedNames
from covlint.loading.input_file import InputFile
from covlint.loading.readers.indexed import IndexedProfileResult, read_profile_names
from covlint.loading.readers.raw import RawProfileResult
from covlint.model.inputs.profiles import IndexedProfile, IndexedRecords, Profile, RawProfile
from covlint.model.matching.runs import ProfileRun
from covlint.model.records.names import NameTable
from covlint.support.arrays import Hashes, find_indexes
from covlint.support.workers import TaskFailure, WorkerPool, make_star_batch_function
from covlint.toolchain.releases import Release

type _IndexedReads = list[tuple[InputFile, IndexedProfileResult]]
type _RawReads = list[tuple[InputFile, RawProfileResult]]


@dataclass(frozen=True, kw_only=True)
class LoadedProfiles:
    profiles: dict[InputFile, Profile]
    runs: list[ProfileRun]
    data_table: DataTable  # of the binaries and the profiles
    names: list[EncodedNames]  # includes those of all profiles
    failures: dict[InputFile, TaskFailure]


def _pool_records(indexed: _IndexedReads, raw: _RawReads, pool: DataPool) -> None:
    """Add the table of each batch to `pool`, and convert the rows of all counts in place."""
    parts = [(result.table, result.sparse_counts) for _, result in indexed]
    parts += [(result.table, total.sparse_counts) for _, result in raw for total in result.sums]
    tables = {id(result.table): result.table for _, result in indexed}
    tables |= {id(result.table): result.table for _, result in raw}
    pool_rows = {key: pool.add_records(table) for key, table in tables.items()}
    # The sums of one layout share their rows.
    distinct_rows = {id(counts.rows): (table, counts.rows) for table, counts in parts if counts}
    for table, rows in distinct_rows.values():
        rows[:] = pool_rows[id(table)].take(rows)


def _read_missing_names(
    indexed: _IndexedReads, table: DataTable, known_hashes: Hashes, workers: WorkerPool
) -> dict[InputFile, list[Chunk] | TaskFailure]:
    """Read each name that is not in `known_hashes` from the first of `indexed` that has it."""
    is_missing = find_indexes(np.sort(known_hashes), table.name_hash) < 0
    queries = {}
    for file, (_, counts, _) in indexed:
        if counts and len(rows := counts.rows[is_missing.take(counts.rows)]):
            queries[file], is_missing[rows] = table.name_hash[rows], False
    weights = [file.weight for file in queries]
    read_names = make_star_batch_function(read_profile_names)
    return dict(
        zip(queries, workers.map_batches(read_names, queries.items(), weights), strict=True)
    )


def collect_profiles(
    indexed: _IndexedReads,
    raw: _RawReads,
    pool: DataPool,
    binary_names: Iterable[EncodedNames],
    release: Release | None,
    workers: WorkerPool,
) -> LoadedProfiles:
    """Return the profiles of `indexed` and `raw`, and add their data records to `pool`.

    Indexed profiles store their names uncompressed, so only those that `binary_names` lacks are
    read into memory.
    """
    _pool_records(indexed, raw, pool)
    table, names, failures = pool.build_table(), EncodedNames([], []), {}
    if indexed:
        chunks = {chunk.payload: chunk for part in binary_names for chunk in part.chunks}
        names.chunks.extend(chunks.values())
        for file, result in _read_missing_names(indexed, table, names.hashes, workers).items():
            if isinstance(result, TaskFailure):
                failures[file] = result
            else:
                names.chunks.extend(result)

    name_table = NameTable(names)
    profiles: dict[InputFile, Profile] = {}
    runs: list[ProfileRun] = []
    for file, (contents, counts, _) in indexed:
        if file in failures:
            continue
        records = counts and IndexedRecords(table=table, rows=counts.rows, names=name_table)
        profiles[file] = IndexedProfile(file.path, file.is_explicit, release, contents, records)
        if counts:
            runs.append(ProfileRun(profiles[file], None, counts, is_mergeable=True))
    for file, (raw_file, sums, _) in raw:
        profiles[file] = profile = RawProfile(file.path, file.is_explicit, release, raw_file)
        runs += [ProfileRun(profile, *module_sum) for module_sum in sums]

    raw_files = {id(read.file): read.file for _, read in raw}.values()
    layouts = filter(None, (module.layout for file in raw_files for module in file.modules))
    return LoadedProfiles(
        profiles=profiles,
        runs=runs,
        data_table=table,
        names=[names, *{id(layout): layout.names for layout in layouts}.values()],
        failures=failures,
    )
