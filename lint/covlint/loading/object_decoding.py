"""Decode the coverage sections of all objects into shared tables, and the parts of each binary."""

from dataclasses import dataclass

from covlint.analysis.mappings import AnalysisOptions
from covlint.formats.data import DataPool, DataTable
from covlint.formats.mapping.coverage_sections import CoverageSections
from covlint.formats.names import assemble_names
from covlint.loading.input_file import InputFile
from covlint.loading.readers.objects import ObjectBatch, OpenedObject, read_deferred_tables
from covlint.loading.record_table import (
    DecodedNames,
    PendingRecordTable,
    RecordTableResult,
    start_unpacking_names,
)
from covlint.model.inputs import runtime
from covlint.model.options import BuildOptions
from covlint.model.records.contents import BinaryParts, DataRecords, find_name_indexes
from covlint.model.records.record_table import ROW_BATCH_SIZE, RecordTable
from covlint.support.arrays import Ints
from covlint.support.workers import TaskFailure, WorkerPool, try_call
from covlint.toolchain import releases
from covlint.toolchain.releases import Release

type InputBatches = list[tuple[InputFile, ObjectBatch]]


@dataclass(frozen=True, kw_only=True)
class DecodedObject:
    input_file: InputFile  # the object itself, or the archive or universal binary that contains it
    opened: OpenedObject
    parts: BinaryParts


@dataclass(frozen=True, kw_only=True)
class DecodingResult:
    record_table: RecordTable
    objects: list[DecodedObject]
    failures: list[tuple[InputFile, OpenedObject, TaskFailure]]


@dataclass(frozen=True, kw_only=True)
class _RowRemapping:
    """Maps the rows of one batch's `Pools` to rows of the shared tables."""

    record_rows: Ints  # pool row -> row of the record table
    data_rows: Ints  # pool row -> row of the data table


def _convert_rows(rows: Ints, new_rows: Ints) -> Ints:
    """Replace each of `rows` by its entry in `new_rows`, in place, and return `rows`."""
    for first in range(0, len(rows), ROW_BATCH_SIZE):
        batch = rows[first : first + ROW_BATCH_SIZE]
        batch[:] = new_rows.take(batch)
    return rows


def _list_coverage_sections(batches: InputBatches) -> list[tuple[OpenedObject, CoverageSections]]:
    """Return the objects of `batches` that were read without a failure, with their sections."""
    return [
        (opened, opened.coverage_sections)
        for _, batch in batches
        for opened in batch.objects
        if isinstance(opened.coverage_sections, CoverageSections)
    ]


def _select_analysis_options(
    batches: InputBatches, options: BuildOptions, has_profiles: bool
) -> AnalysisOptions:
    """Return the analyses to run on the mappings, for the newest release that an object needs."""
    objects = _list_coverage_sections(batches)
    inferred_releases = (
        runtime.infer_release(opened.file.container, sections.data) for opened, sections in objects
    )
    release = options.release or max(inferred_releases, default=Release(releases.DEFAULT))
    return AnalysisOptions(
        release.has_behaviour(releases.GROUPS_MCDC_DEPTH_FIRST),
        detect_miscounts=has_profiles,
        compute_shapes=has_profiles or len(objects) > 1,
    )


class ObjectDecoder:
    """Submits the decoding of names and mappings on construction.

    `names` is complete once the constructor returns. `finish_decoding` waits for the mappings, so
    the caller can submit other work in between.
    """

    def __init__(
        self, batches: InputBatches, options: BuildOptions, has_profiles: bool, workers: WorkerPool
    ) -> None:
        framings = [sections.framing for _, sections in _list_coverage_sections(batches)]
        wait_for_names = start_unpacking_names(framings, workers)
        self._batches = [(file, read_deferred_tables(batch)) for file, batch in batches]
        self._pools = list({id(batch.pools): batch.pools for _, batch in self._batches}.values())
        self.pending_table = PendingRecordTable(
            [pools.records for pools in self._pools],
            _select_analysis_options(self._batches, options, has_profiles),
            options.compilation_dir,
            workers,
        )
        self.names: DecodedNames = wait_for_names()

    def finish_decoding(self, data_pool: DataPool) -> DecodingResult:
        """Wait for the record table, add the data records to `data_pool`, and return all parts."""
        table_result = self.pending_table.wait_for_table()
        remappings = {
            id(pools): _RowRemapping(
                record_rows=_convert_rows(pools.record_rows, rows),
                data_rows=_convert_rows(pools.data_rows, data_pool.add_records(pools.data)),
            )
            for pools, rows in zip(self._pools, table_result.rows, strict=True)
        }
        data_table = data_pool.build_table()
        name_indexes = find_name_indexes(table_result.record_table, data_table.name_hash)
        objects, failures = [], []
        for input_file, batch in self._batches:
            remapping = remappings[id(batch.pools)]
            for opened in batch.objects:
                parts = self._assemble_parts(
                    opened, remapping, table_result, data_table, name_indexes
                )
                if isinstance(parts, TaskFailure):
                    failures.append((input_file, opened, parts))
                else:
                    objects.append(DecodedObject(input_file=input_file, opened=opened, parts=parts))
        return DecodingResult(
            record_table=table_result.record_table, objects=objects, failures=failures
        )

    def _assemble_parts(
        self,
        opened: OpenedObject,
        remapping: _RowRemapping,
        table_result: RecordTableResult,
        data_table: DataTable,
        name_indexes: Ints,
    ) -> BinaryParts | TaskFailure:
        """Return the parts of `opened`, or the first failure in its sections, names or mappings."""
        sections = opened.coverage_sections
        if isinstance(sections, TaskFailure):
            return sections
        record_rows = remapping.record_rows[sections.records]
        for _, chunk in sections.framing.chunks:
            if chunk in self.names.failures:
                return self.names.failures[chunk]
        for mapping_index, failure in table_result.failures.items():
            if mapping_index in table_result.record_table.mapping[record_rows]:
                return failure
        names = sections.pointer_names or try_call(
            assemble_names, sections.framing, self.names.chunks
        )
        if isinstance(names, TaskFailure):
            return names
        data_records = sections.data and DataRecords(
            data_table, remapping.data_rows[sections.data_records], sections.data, name_indexes
        )
        return BinaryParts(sections.tables, names, data_records, record_rows)
