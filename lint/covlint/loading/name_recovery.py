"""Schedule the search for missing function names, and share its results among the binaries."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from covlint.containers.objects import ObjectFile
from covlint.formats.names import EncodedNames
from covlint.loading import name_search
from covlint.model.records.contents import BinaryContents
from covlint.model.records.names import NameTable
from covlint.model.records.recovered_names import RecoveredNames, make_empty_recovered_names
from covlint.support.arrays import (
    NO_HASHES,
    Hashes,
    Ints,
    compute_offsets,
    find_indexes,
    get_indexes_within_groups,
    mark_group_starts,
    sort_hashes,
    sort_unique,
)
from covlint.support.errors import SkippedCheck
from covlint.support.workers import TaskFailure, WorkerPool, make_batch_function

MAX_SEARCHES_PER_NAME = 4

type Objects = list[tuple[ObjectFile, BinaryContents]]
type Recoveries = list[RecoveredNames | TaskFailure]  # for each object


def _select_query_hashes(objects: Objects) -> dict[int, Hashes]:
    """Return the missing name hashes to search for, by index into `objects`.

    Programs that link the same code lack the same names, so a name is searched for in at most
    `MAX_SEARCHES_PER_NAME` objects: the largest, which are most likely to have symbols and DWARF.
    """
    indexes = [index for index, (_, contents) in enumerate(objects) if len(contents.unnamed_hashes)]
    indexes.sort(key=lambda index: -objects[index][0].extent.size)
    queries = [objects[index][1].unnamed_hashes for index in indexes]
    if len(queries) > MAX_SEARCHES_PER_NAME:
        sorted_hashes, order = sort_hashes(np.concatenate(queries))
        group_starts = np.flatnonzero(mark_group_starts(sorted_hashes))
        group_sizes = np.diff(group_starts, append=len(sorted_hashes))
        is_selected = np.empty(len(order), bool)
        is_selected[order] = get_indexes_within_groups(group_sizes) < MAX_SEARCHES_PER_NAME
        offsets = compute_offsets(np.array(list(map(len, queries))))[1:-1]
        queries = list(map(np.compress, np.split(is_selected, offsets), queries, strict=True))
    return dict(zip(indexes, queries, strict=True))


def _make_request(
    file: ObjectFile, contents: BinaryContents, query_hashes: Hashes
) -> name_search.NameRecoveryRequest | None:
    """Return what to search the symbols of `file` for, or None if no search is needed."""
    is_linked = file.container is not None and file.container.linked
    if not len(contents.unnamed_hashes) and not (is_linked and len(contents.repeated_hashes)):
        return None
    record_table, rows = contents.record_table, contents.selected_rows
    name_hashes = record_table.name_hash[rows]

    def find_rows(hashes: Hashes) -> Ints:
        indexes = find_indexes(name_hashes, hashes)
        return rows[indexes[indexes >= 0]]

    repeated_rows = find_rows(contents.repeated_hashes if is_linked else NO_HASHES)
    # Rust repeats names, but has no weak functions to look up.
    is_rust = record_table.is_rust[record_table.start_file[repeated_rows]]
    repeated_rows = repeated_rows[~is_rust]
    if not len(repeated_rows) and not len(contents.unnamed_hashes):
        return None
    unit_indexes = sort_unique(record_table.unit[find_rows(query_hashes)]).tolist()
    source_files = {
        name_search.get_raw_base_name(unit.filenames[index])
        for unit in (
            record_table.units[unit_index] for unit_index in unit_indexes if unit_index >= 0
        )
        for index in unit.find_source_file_indexes()
    }
    return name_search.NameRecoveryRequest(
        file=file,
        missing_hashes=contents.unnamed_hashes,
        query_hashes=query_hashes,
        repeated_hashes=record_table.name_hash[repeated_rows],
        source_files=sorted(source_files),
    )


def _search_name_tables(
    objects: Objects, profile_names: list[EncodedNames], hashes_with_counters: Hashes
) -> RecoveredNames:
    """Return the missing names of `objects` that another object or `profile_names` has."""
    missing = [contents.unnamed_hashes for _, contents in objects if len(contents.unnamed_hashes)]
    if not missing:
        return make_empty_recovered_names()
    all_names = [*(contents.names for _, contents in objects), *profile_names]
    chunks = {chunk.payload: chunk for names in all_names for chunk in names.chunks}
    table = NameTable(EncodedNames(list(chunks.values()), []))
    return name_search.recover_from_other_inputs(
        sort_unique(np.concatenate(missing)), table, hashes_with_counters
    )


def _has_unknown_name(recovered: RecoveredNames, hashes: Hashes) -> bool:
    return any(name_hash not in recovered.names for name_hash in hashes.tolist())


def _describe_search_limit(
    objects: Objects, queries: dict[int, Hashes], recoveries: Recoveries
) -> Iterator[SkippedCheck]:
    """Report the first linked binary that was not searched for a name that is still unknown."""
    for index, query_hashes in queries.items():
        (file, contents), recovered = objects[index], recoveries[index]
        if isinstance(recovered, TaskFailure) or not (file.container and file.container.linked):
            continue
        is_unsearched = find_indexes(query_hashes, contents.unnamed_hashes) < 0
        if _has_unknown_name(recovered, contents.unnamed_hashes[is_unsearched]):
            message = (
                "was not searched for all of its missing function names: each name is searched "
                f"for in only the {MAX_SEARCHES_PER_NAME} largest binaries that lack it"
            )
            yield SkippedCheck(file.path, message, fix="check this binary alone")
            return


def _describe_guess_limits(objects: Objects, recoveries: Recoveries) -> Iterator[SkippedCheck]:
    """Report each object whose search stopped at `MAX_GUESSES` with a name still unknown."""
    for (file, contents), recovered in zip(objects, recoveries, strict=True):
        if isinstance(recovered, TaskFailure) or not recovered.reached_guess_limit:
            continue
        if _has_unknown_name(recovered, contents.unnamed_hashes):
            message = (
                "was not searched completely for its missing function names: "
                f"the search stops after {name_search.MAX_GUESSES:,} candidate names"
            )
            yield SkippedCheck(file.path, message)


def recover_missing_names(
    objects: Objects,
    profile_names: list[EncodedNames],
    hashes_with_counters: Hashes,
    workers: WorkerPool,
) -> tuple[Recoveries, list[SkippedCheck]]:
    """Search symbols, DWARF and the other inputs for the names that `objects` lack.

    Returns a result for each object, and the searches that stopped at a limit.
    """
    queries = _select_query_hashes(objects)
    requests = {
        index: request
        for index, (file, contents) in enumerate(objects)
        if (request := _make_request(file, contents, queries.get(index, NO_HASHES)))
    }
    results = workers.map_batches(
        make_batch_function(name_search.recover_names),
        requests.values(),
        [request.file.extent.size for request in requests.values()],
    )
    shared = _search_name_tables(objects, profile_names, hashes_with_counters)
    recoveries: Recoveries = [make_empty_recovered_names()] * len(objects)
    shared_names = dict(shared.names)
    for index, result in zip(requests, results, strict=True):
        recoveries[index] = result
        if not isinstance(result, TaskFailure):
            shared_names.update(result.names)  # the other fields are specific to the binary
    shared = replace(shared, names=shared_names)
    for index in queries:
        recovered, missing_hashes = recoveries[index], objects[index][1].unnamed_hashes
        if not isinstance(recovered, TaskFailure):
            recoveries[index] = recovered.merge_names(shared, missing_hashes)
    return recoveries, [
        *_describe_search_limit(objects, queries, recoveries),
        *_describe_guess_limits(objects, recoveries),
    ]
