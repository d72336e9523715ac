"""Decode a batch of raw profiles, and sum the runs of each module."""

import os
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from covlint.formats.data import DataTable
from covlint.formats.names import PackedChunk, UnpackedChunk
from covlint.formats.profile import raw
from covlint.formats.profile.sparse_counts import RunSum, SparseCounts
from covlint.loading.input_file import FileKind, InputFile
from covlint.support.progress import Phase
from covlint.support.workers import TaskFailure, WorkerPool, try_call


class ModuleSum(NamedTuple):
    module: int  # module index in the first file that contains it
    sparse_counts: SparseCounts
    is_mergeable: bool  # llvm-profdata accepts the files


class RawProfileResult(NamedTuple):
    file: raw.RawFile  # valid files that differ only in their counts share one object
    sums: list[ModuleSum]  # of the modules that first occur in this file
    table: DataTable  # the same for the whole batch


class PendingRawProfiles(NamedTuple):
    input_files: list[InputFile]
    results: Iterator[RawProfileResult | TaskFailure]  # iterating waits for the workers


type _NewSums = list[tuple[int, RunSum]]  # by module index


def _is_mergeable(file: raw.RawFile) -> bool:
    return not file.defects or all(defect.kind in raw.TOLERATED_DEFECTS for defect in file.defects)


class _BatchReader:
    def __init__(self, known_names: dict[PackedChunk, UnpackedChunk]) -> None:
        self.decoder = raw.RawProfileDecoder(known_names)
        self._sums: dict[tuple[object, ...], RunSum] = {}
        self._files: dict[tuple[object, ...], raw.RawFile] = {}

    def read_profile(self, input_file: InputFile) -> tuple[raw.RawFile, _NewSums]:
        """Add the counts of `input_file` to the sums. Return it, and the sums that it starts."""
        file, module_counts = self.decoder.decode_file(input_file.open_view())
        # The plan selects profiles by directory, by name or by age, so a sum must not span these.
        selection = (
            input_file.path.replace(os.sep, "/").rpartition("/")[:2],
            input_file.is_explicit,
            input_file.predates_run,
            _is_mergeable(file),
        )
        new_sums = []
        for index, counts in module_counts:
            module = file.modules[index]
            key = id(module.layout), module.build_ids, selection
            if run_sum := self._sums.get(key):
                run_sum.add_run(counts)
            else:
                self._sums[key] = RunSum(counts)
                new_sums.append((index, self._sums[key]))
        return self._intern_file(file), new_sums

    def _intern_file(self, file: raw.RawFile) -> raw.RawFile:
        if file.defects or file.repeated_modules:
            return file
        modules = [
            (module.offset, module.build_ids, module.names_size, id(module.layout))
            for module in file.modules
        ]
        return self._files.setdefault((file.size, *modules), file)


def read_raw_profiles(
    known_names: dict[PackedChunk, UnpackedChunk], input_files: list[InputFile]
) -> list[RawProfileResult | TaskFailure]:
    """Return a result for each of `input_files`. Chunks in `known_names` are not decoded again."""
    reader = _BatchReader(known_names)
    reads = [try_call(reader.read_profile, input_file) for input_file in input_files]
    table = reader.decoder.pool.build_table()
    results_without_sums: dict[int, RawProfileResult] = {}  # a shared object is pickled once

    def make_result(file: raw.RawFile, new_sums: _NewSums) -> RawProfileResult:
        if new_sums:
            is_mergeable = _is_mergeable(file)
            sums = [ModuleSum(index, total.to_sparse(), is_mergeable) for index, total in new_sums]
            return RawProfileResult(file, sums, table)
        if id(file) not in results_without_sums:
            results_without_sums[id(file)] = RawProfileResult(file, [], table)
        return results_without_sums[id(file)]

    return [read if isinstance(read, TaskFailure) else make_result(*read) for read in reads]


def start_reading_raw_profiles(
    input_files: list[InputFile], known_names: dict[PackedChunk, UnpackedChunk], workers: WorkerPool
) -> PendingRawProfiles:
    """Submit the raw profiles among `input_files` to `workers`."""
    files = [file for file in input_files if file.kind is FileKind.RAW]
    results = workers.map_batches(
        partial(read_raw_profiles, known_names),
        files,
        [file.weight for file in files],
        batches_per_job=1,  # each batch pools what its profiles share
        phase=Phase.PROFILES,
    )
    return PendingRawProfiles(files, results)
