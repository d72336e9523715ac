"""Open a batch of binaries, and pool their coverage records."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from covlint.containers import architectures
from covlint.containers.base import Format, SectionRole
from covlint.containers.file_slice import FileSlice
from covlint.containers.objects import (
    WHOLE_ARCHIVE,
    ArchivePartition,
    ObjectFile,
    check_member_count,
    is_partitionable,
    open_objects,
)
from covlint.containers.view import MMAP_THRESHOLD, View
from covlint.formats.mapping.coverage_sections import CoverageReader, CoverageSections, Pools
from covlint.loading.input_file import BINARY_KINDS, FileKind, InputFile
from covlint.support.limits import MIB
from covlint.support.progress import Phase
from covlint.support.workers import TaskFailure, WorkerPool, try_call

# An object with at least this many bytes of function records may be deferred to
# `read_deferred_tables`.
MIN_DEFERRED_TABLE_BYTES = 2 * MIB


class OpenedObject(NamedTuple):
    file: ObjectFile
    skipped: bool
    coverage_sections: CoverageSections | TaskFailure
    has_deferred_tables: bool = False  # `read_deferred_tables` will read them


class ObjectBatch(NamedTuple):
    objects: list[OpenedObject]
    pools: Pools  # the same for the whole batch


def _is_ordinary_build_product(file: ObjectFile) -> bool:
    """Return whether `file`, discovered in a directory, is not a plausible llvm-cov input."""
    if file.defect_message or file.missing:
        has_weak_magic = file.format is Format.COFF and not file.in_archive
        return has_weak_magic and not file.path.lower().endswith((".o", ".obj"))
    if file.container is None:
        return True
    if not file.get_sections(SectionRole.COVMAP):
        return not file.container.placement.has_renamed_mapping
    is_unlinked_wasm = file.format is Format.WASM and not file.container.linked
    return is_unlinked_wasm or file.is_debug_file


def _has_sections(file: ObjectFile) -> bool:
    return bool(file.container and file.container.sections)


def _read_coverage_sections(
    reader: CoverageReader, file: ObjectFile, view: View, names_only: bool
) -> CoverageSections:
    """Read the sections of `file`. `view` is its input file, which may be a thin archive."""
    path, start, size = file.extent
    object_view = (
        view.read_view(start, size, "the object") if path == view.path else file.extent.open_view()
    )
    name_sections = reader.read_names(file, object_view)
    return (
        name_sections
        if names_only
        else reader.read_tables(file, memoryview(object_view.data), name_sections)
    )


def _open_input_file(
    input_file: InputFile,
    partition: ArchivePartition,
    arch: str | None,
    reader: CoverageReader,
    is_dominant: bool,
) -> list[OpenedObject]:
    """Return the objects in `partition` of `input_file`, including those that are skipped.

    `is_dominant` is true if the file is more than half of all binaries by size.
    """
    view = input_file.open_view()
    files = architectures.select_slices(open_objects(input_file.path, view, partition), arch)
    if input_file.is_explicit and not any(map(_has_sections, files)):
        writes_gcov = view.find_bytes(b".gcda\0") >= 0
        files = [file._replace(writes_gcov=writes_gcov) for file in files]
    selected = {
        index: file
        for index, file in enumerate(files)
        if input_file.is_explicit
        or (architectures.matches_arch(file, arch) and not _is_ordinary_build_product(file))
    }
    defers_tables = (
        is_dominant
        and len(files) == 1
        and files[0].get_sections(SectionRole.COVFUN).total_size >= MIN_DEFERRED_TABLE_BYTES
    )
    sections = {
        index: try_call(_read_coverage_sections, reader, file, view, defers_tables)
        for index, file in selected.items()
    }
    return [
        OpenedObject(
            file=file,
            skipped=False,
            coverage_sections=sections[index],
            has_deferred_tables=defers_tables,
        )
        if index in selected
        else OpenedObject(file=file, skipped=True, coverage_sections=CoverageSections())
        for index, file in enumerate(files)
    ]


def read_objects(
    arch: str | None, total_size: int, partitions: list[tuple[InputFile, ArchivePartition]]
) -> list[ObjectBatch | TaskFailure]:
    """Return a result for each of `partitions`.

    `total_size` is that of the binaries in all batches.
    """
    reader = CoverageReader()
    results = [
        try_call(
            _open_input_file,
            input_file,
            partition,
            arch,
            reader,
            partition == WHOLE_ARCHIVE and input_file.size > total_size / 2,
        )
        for input_file, partition in partitions
    ]
    pools = reader.build_pools()
    return [
        result if isinstance(result, TaskFailure) else ObjectBatch(objects=result, pools=pools)
        for result in results
    ]


def _read_tables_incrementally(
    reader: CoverageReader, file: ObjectFile, name_sections: CoverageSections
) -> CoverageSections:
    path, start, size = file.extent
    with open(path, "rb") as stream:
        return reader.read_tables(file, FileSlice(stream, range(start + size)), name_sections)


def read_deferred_tables(batch: ObjectBatch) -> ObjectBatch:
    """Return `batch` with the deferred tables of its large binary read, in the calling process.

    This overlaps with the workers' hashing of its names. Transferring the tables from a worker
    would take as long as reading them.
    """
    opened = next((member for member in batch.objects if member.has_deferred_tables), None)
    if opened is None or isinstance(opened.coverage_sections, TaskFailure):
        return batch
    reader = CoverageReader(is_for_one_object=True)
    sections = try_call(_read_tables_incrementally, reader, opened.file, opened.coverage_sections)
    pools = reader.build_pools()
    return ObjectBatch(
        [opened._replace(coverage_sections=sections, has_deferred_tables=False)], pools
    )


def _partition_input_file(
    input_file: InputFile, arch: str | None, jobs: int, total_size: int
) -> list[ArchivePartition]:
    """Return a partition for each job if a large archive would otherwise leave workers idle."""
    is_large = input_file.size >= MMAP_THRESHOLD and 2 * jobs * input_file.size > total_size
    # `--arch` chooses among all of a file's objects at once.
    if is_large and not arch and try_call(lambda: is_partitionable(input_file.open_view())) is True:
        return [ArchivePartition(index, jobs) for index in range(jobs)]
    return [WHOLE_ARCHIVE]


def _combine_partitions(
    results: list[ObjectBatch | TaskFailure],
) -> list[ObjectBatch] | TaskFailure:
    """Return the `results` of one file's partitions as if a single worker had read the file."""
    batches = []
    for result in results:
        if isinstance(result, TaskFailure):
            return result
        batches.append(result)
    if len(batches) == 1:
        return batches
    if failure := try_call(check_member_count, sum(len(batch.objects) for batch in batches)):
        return failure
    if any(_has_sections(opened.file) for batch in batches for opened in batch.objects):
        for batch in batches:
            for index, opened in enumerate(batch.objects):
                if opened.file.writes_gcov:
                    batch.objects[index] = opened._replace(
                        file=opened.file._replace(writes_gcov=False)
                    )
    return batches


class PendingObjects(NamedTuple):
    input_files: list[InputFile]
    # For each input file, the batches of its partitions. Iterating waits for the workers.
    results: Iterator[list[ObjectBatch] | TaskFailure]


def start_reading_objects(
    input_files: list[InputFile], arch: str | None, workers: WorkerPool
) -> PendingObjects:
    """Submit the binaries and the files of unknown kind among `input_files` to `workers`."""
    object_files = [file for file in input_files if file.kind in (*BINARY_KINDS, FileKind.UNKNOWN)]
    total_size = sum(input_file.size for input_file in object_files)
    partitions_by_file = [
        _partition_input_file(input_file, arch, workers.jobs, total_size)
        for input_file in object_files
    ]
    partitions = [
        (file, partition)
        for file, file_partitions in zip(object_files, partitions_by_file, strict=True)
        for partition in file_partitions
    ]
    weights = [
        input_file.weight // partition.partition_count for input_file, partition in partitions
    ]
    # Each batch pools what its files share, so few batches are best.
    results = workers.map_batches(
        partial(read_objects, arch, total_size),
        partitions,
        weights,
        batches_per_job=1,
        phase=Phase.BINARIES,
    )

    combined = (
        _combine_partitions(list(islice(results, len(file_partitions))))
        for file_partitions in partitions_by_file
    )
    return PendingObjects(input_files=object_files, results=combined)
