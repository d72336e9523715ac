"""Read the coverage sections of objects into shared pools.

Decoding continues where llvm-cov would stop: the rules report what llvm-cov does.
"""

from typing import NamedTuple

import numpy as np

from covlint.containers.base import NO_SECTIONS, Container, Format, Section, SectionRole
from covlint.containers.file_slice import ByteSource
from covlint.containers.objects import ObjectFile
from covlint.containers.view import View
from covlint.formats import data, names
from covlint.formats.data import DataSection
from covlint.formats.defects import Defect, DefectKind
from covlint.formats.mapping import records, units
from covlint.formats.mapping.pool import PooledRecords, RecordPool
from covlint.formats.sections import JoinedSections, join_sections, read_section_contents
from covlint.support.arrays import NO_INTS, Ints, concatenate_arrays, narrow_dtype

NAMES_ROLES = (SectionRole.NAMES, SectionRole.COVNAMES)
MAX_DEFERRED_TABLE_SIZE = 256  # in data records


class MappingTables(NamedTuple):
    """The translation units of an object, and the file offsets of its function records."""

    covmap: units.Covmap
    alignment_defect: Defect | None  # the first defect for a reader that aligns by file offset
    record_offsets: Ints
    record_defects: list[Defect]


class CoverageSections(NamedTuple):
    """The decoded sections of one object.

    `records` and `data_records` are slices of `Pools.record_rows` and `Pools.data_rows`.
    """

    tables: MappingTables | None = None
    records: slice = slice(0)
    data: DataSection | None = None
    data_records: slice = slice(0)
    framing: names.Framing = names.Framing([], [])
    pointer_names: names.EncodedNames | None = None


class Pools(NamedTuple):
    """The distinct records of several objects, and the rows of those objects, concatenated."""

    records: PooledRecords
    record_rows: Ints
    data: data.DataTable
    data_rows: Ints


class CoverageReader:
    """Decodes the coverage sections of objects, and deduplicates their records."""

    def __init__(self, is_for_one_object: bool = False) -> None:
        self._records, self._data = RecordPool(is_for_one_object), data.DataPool()
        # Small tables are pooled in batches: one call costs as much as 100 records.
        self._pending_tables: list[data.DataTable] = []
        self._data_rows, self._data_record_count = [NO_INTS], 0
        self._file_lists: units.FileListCache = {}
        self._chunks = names.ChunkPool()

    def read_names(self, file: ObjectFile, view: View) -> CoverageSections:
        """Return the name chunks of `file`. `view` covers only the object, not its archive."""
        if file.container is None:
            return CoverageSections()
        return CoverageSections(framing=_frame_names(file, view, file.container, self._chunks))

    def read_tables(
        self, file: ObjectFile, file_contents: ByteSource, name_sections: CoverageSections
    ) -> CoverageSections:
        """Return `name_sections`, the result of `read_names`, plus the units and records of `file`.

        `file_contents` is the entire file that contains the object.
        """
        if (container := file.container) is None:
            return name_sections
        tables, record_slice, pointer_names = None, slice(0), None
        if file.get_sections(SectionRole.COVMAP):
            tables, record_slice, pointer_names = self._read_mapping(file, file_contents, container)
        version = (tables and tables.covmap.version) or units.NEWEST_VERSION
        section, data_slice = None, slice(0)
        if container.get_section_size(SectionRole.DATA) or container.get_section_size(
            SectionRole.COVDATA
        ):
            table, section = _read_data(file, file_contents, container, version)
            data_slice = self._pool_data(table)
        framing = names.Framing([], []) if version == 1 else name_sections.framing
        return CoverageSections(
            tables=tables,
            records=record_slice,
            data=section,
            data_records=data_slice,
            framing=framing,
            pointer_names=pointer_names,
        )

    def build_pools(self) -> Pools:
        self._flush_pending_tables()
        return Pools(
            records=self._records.build_records(),
            record_rows=self._records.get_rows(),
            data=self._data.build_table(),
            data_rows=np.concatenate(self._data_rows, dtype=np.int32),
        )

    def _pool_data(self, table: data.DataTable) -> slice:
        """Add `table` to the data pool. Return its slice of `Pools.data_rows`."""
        self._pending_tables.append(table)
        if len(table.name_hash) > MAX_DEFERRED_TABLE_SIZE:
            self._flush_pending_tables()
        start, self._data_record_count = (
            self._data_record_count,
            self._data_record_count + len(table.name_hash),
        )
        return slice(start, self._data_record_count)

    def _flush_pending_tables(self) -> None:
        if self._pending_tables:
            self._data_rows.append(
                self._data.add_records(data.DataTable.concatenate_parts(self._pending_tables))
            )
        self._pending_tables = []

    def _read_units(
        self, file: ObjectFile, file_contents: ByteSource, container: Container
    ) -> tuple[JoinedSections, units.Covmap, Defect | None]:
        """Return `__llvm_covmap`, its units, and `MappingTables.alignment_defect`."""
        target = container.byte_order, container.pointer_size
        covmap = join_sections(
            file_contents, file, file.get_sections(SectionRole.COVMAP)
        ).load_data()
        decoded = units.decode_covmap(covmap, *target, self._file_lists)
        alignment_defect = None
        if not decoded.defects and (misalignment := covmap.sections.offsets[0] % 8):
            realigned = units.decode_covmap(covmap, *target, self._file_lists, misalignment)
            alignment_defect = next(iter(realigned.defects), None)
        return covmap, decoded, alignment_defect

    def _read_mapping(
        self, file: ObjectFile, file_contents: ByteSource, container: Container
    ) -> tuple[MappingTables, slice, names.EncodedNames | None]:
        """Return the tables of `file`, its slice of `Pools.record_rows`, and its version 1
        names.
        """
        covmap, decoded, alignment_defect = self._read_units(file, file_contents, container)
        has_covfun = any(
            unit.effective_version >= units.FIRST_WITH_COVFUN for unit in decoded.units
        )
        covfun = file.get_sections(SectionRole.COVFUN) if has_covfun else NO_SECTIONS
        names_section = (
            file.get_sections(SectionRole.NAMES)[:1] if decoded.version == 1 else NO_SECTIONS
        )
        located = records.locate_records(
            covmap,
            join_sections(file_contents, file, covfun),
            join_sections(file_contents, file, names_section).load_data(),
            [(unit, self._records.intern_unit(unit)) for unit in decoded.units],
            container.byte_order,
        )
        offsets = concatenate_arrays([chain.offsets for chain in located.chains])
        tables = MappingTables(
            covmap=decoded,
            alignment_defect=alignment_defect,
            record_offsets=narrow_dtype(offsets),
            record_defects=located.defects,
        )
        return tables, self._records.add_chains(located.chains), located.pointer_names


def _read_data(
    file: ObjectFile, file_contents: ByteSource, container: Container, version: int
) -> tuple[data.DataTable, DataSection]:
    """Decode the data records of `file`, whose mapping format is `version`."""
    section = join_sections(
        file_contents,
        file,
        file.get_sections(SectionRole.DATA) or file.get_sections(SectionRole.COVDATA),
    )
    # Correlated records hold absolute addresses, not relative pointers.
    address = section.sections.addresses[0] if len(file.get_sections(SectionRole.DATA)) == 1 else 0
    target = data.DataTarget(
        byte_order=container.byte_order,
        pointer_size=container.data_pointer_size,
        mapping_version=version,
        address=address,
    )
    return data.decode_data_section(section, target)


def _frame_names(
    file: ObjectFile, view: View, container: Container, pool: names.ChunkPool
) -> names.Framing:
    """Split all names sections of `file` into chunks."""
    framings = []
    for role in NAMES_ROLES:
        for section in file.get_sections(role):
            if section.compressed:
                decompressed = read_section_contents(view, container, section)
                framings.append(
                    pool.frame_chunks(decompressed, 0, len(decompressed), base=section.offset)
                )
            elif section.has_contents and file.format is Format.PE and role is SectionRole.NAMES:
                framings.append(_frame_after_sentinel(view, section, pool))
            elif section.has_contents:
                framings.append(
                    pool.frame_chunks(view.data, section.offset, section.offset + section.size)
                )
    if container.hidden_segments:
        framings = list(filter(_is_valid_framing, framings))
    return names.Framing(
        [chunk for framing in framings for chunk in framing.chunks],
        [defect for framing in framings for defect in framing.defects],
    )


def _is_valid_framing(framing: names.Framing) -> bool:
    return not names.decode_names(framing, {}).defects


def _frame_after_sentinel(view: View, section: Section, pool: names.ChunkPool) -> names.Framing:
    """Split the names of a linked PE, whose first byte llvm-cov skips even if it is no sentinel."""
    start, end = section.offset, section.offset + section.size
    if section.size and view.data[start]:
        framing = pool.frame_chunks(view.data, start, end)
        first_chunk_defects = [defect for defect in framing.defects if defect.offset == start]
        if _is_valid_framing(names.Framing(framing.chunks[:1], first_chunk_defects)):
            detail = "the names do not start with the zero byte that llvm-cov skips in a linked PE"
            framing.defects.append(Defect(DefectKind.NO_SENTINEL, start, detail))
            return framing
    return pool.frame_chunks(view.data, start + 1, end)
