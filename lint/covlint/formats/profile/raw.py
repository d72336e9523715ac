"""Decode raw profiles. A file has one module for each program or library that wrote to it.

| header | build ids | data records | counters | bitmaps | names | vtables | value data |
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from covlint.containers.view import MalformedInputError, View, skip_zeros
from covlint.formats import data, names
from covlint.formats.defects import Defect, DefectKind
from covlint.formats.profile import common
from covlint.formats.profile.flags import VERSION_MASK
from covlint.formats.profile.magics import RAW_MAGICS
from covlint.formats.profile.raw_header import (
    FatalDefectError,
    RawHeader,
    find_nested_header,
    read_header,
)
from covlint.formats.profile.raw_records import (
    CountReader,
    RecordOffsets,
    check_records,
    compute_record_offsets,
)
from covlint.formats.profile.repeats import RepeatedModule, compare_copies
from covlint.formats.profile.sparse_counts import DenseCounts
from covlint.support import limits
from covlint.support.arrays import Ints, make_row_keys

# The total size of the modules whose structure a decoder retains.
MAX_CACHED_BYTES = 4 * limits.MIB
# llvm-profdata still merges a module that has these defects.
TOLERATED_DEFECTS = (DefectKind.NAMES_OVERRUN, DefectKind.UNNAMED_RECORD)


class ModuleLayout(NamedTuple):
    """What every profile of one build of one module has in common."""

    digest: int
    record_count: int
    names: names.EncodedNames
    defects: list[Defect]  # offsets are from the start of the module


class RawModule(NamedTuple):
    offset: int
    version_word: int
    build_ids: tuple[bytes, ...]
    counter_count: int
    names_size: int
    layout: ModuleLayout | None = None  # None if the module is truncated
    has_valid_counts: bool = False  # it is complete, and has only TOLERATED_DEFECTS


class RawFile(NamedTuple):
    size: int
    version_word: int | None
    modules: list[RawModule]
    defects: list[Defect]
    repeated_modules: tuple[RepeatedModule, ...] = ()


class ModuleCounts(NamedTuple):
    """The counts of a valid module. `module` is its index in `RawFile.modules`."""

    module: int
    counts: DenseCounts


@dataclass(frozen=True, kw_only=True)
class _ModuleStructure:
    """All of a module except its counts and value data."""

    module: RawModule  # assuming that no counter is huge
    defects: list[Defect]
    rows: Ints  # record index -> row in the decoder's pool
    records: data.DataTable
    count_reader: CountReader
    value_block_count: int


def _read_structure_bytes(view: View, header: RawHeader) -> tuple[bytes, bytes]:
    """Return the parts before and after the counts: with `header`, they define the structure."""
    starts = header.starts
    return view.data[starts["ids"] : starts["counters"]], view.data[starts["names"] : header.end]


class RawProfileDecoder:
    """Decodes many files; the records and names that they share are decoded only once."""

    def __init__(self, known_names: dict[names.PackedChunk, names.UnpackedChunk]) -> None:
        self.pool, self._names_cache = data.DataPool(), known_names
        self._chunks = names.ChunkPool(known_names)
        self._layouts: dict[tuple[object, ...], tuple[ModuleLayout, Ints]] = {}
        self._structures: dict[RawHeader, tuple[tuple[bytes, bytes], _ModuleStructure]] = {}
        self._cached_size = 0

    def decode_file(self, view: View) -> tuple[RawFile, list[ModuleCounts]]:
        """Return the structure of the raw profile `view`, and the counts of its valid modules."""
        magic, offset, version_word = view.read_prefix(8), 0, None
        if view.size >= 16 and magic in RAW_MAGICS:
            (version_word,) = view.unpack_struct(f"{RAW_MAGICS[magic][0]}Q", 8, "version")
        file = RawFile(view.size, version_word, modules=[], defects=[])
        module_counts: list[ModuleCounts] = []
        try:
            if view.size and magic not in RAW_MAGICS:
                description = (
                    "only zeros" if not view.read_prefix(4096).strip(b"\0") else "no profile magic"
                )
                detail = f"its {view.size:,} bytes start with {description}"
                raise FatalDefectError(DefectKind.NOT_A_PROFILE, 0, detail)
            while offset < view.size:
                if offset % 8 or view.data[offset : offset + 8] != magic:
                    detail = f"{view.size - offset:,} non-profile bytes follow the last module"
                    raise FatalDefectError(DefectKind.TRAILING_BYTES, offset, detail)
                header = read_header(view, offset)
                if header.version != (file.version_word or 0) & VERSION_MASK:
                    detail = f"raw version {header.version}"
                    file.defects.append(Defect(DefectKind.MIXED_VERSIONS, offset + 8, detail))
                offset = skip_zeros(
                    view.data, self._decode_module(view, header, file, module_counts), view.size
                )
        except FatalDefectError as error:
            file.defects.append(error.defect)
        if file.defects:
            file = _diagnose_interleaved_writes(view, file)
        if len(module_counts) > 1:
            file = file._replace(repeated_modules=_find_repeated_modules(file, module_counts))
        return file, module_counts

    def _decode_module(
        self, view: View, header: RawHeader, file: RawFile, module_counts: list[ModuleCounts]
    ) -> int:
        """Append the module of `header` to `file` and `module_counts`. Return its end offset."""
        structure = self._get_structure(view, header, file)
        module, reader = structure.module, structure.count_reader
        file.defects.extend(structure.defects)
        if module.has_valid_counts:
            counters = reader.read_counters(view)
            if counter_defects := reader.find_huge_counters(counters):
                file.defects.extend(counter_defects)
                module = module._replace(has_valid_counts=False)
            else:
                bitmaps = reader.read_bitmaps(view)
                counts = DenseCounts(structure.rows, structure.records, counters, bitmaps)
                module_counts.append(ModuleCounts(len(file.modules), counts))
        file.modules.append(module)
        return _skip_value_data(view, header, structure.value_block_count)

    def _get_structure(self, view: View, header: RawHeader, file: RawFile) -> _ModuleStructure:
        """Return the structure of a recent module with the same bytes, or else decode it."""
        cached = self._structures.get(header)
        if cached and header.end <= view.size and cached[0] == _read_structure_bytes(view, header):
            return cached[1]
        structure, size = self._decode_structure(view, header, file), header.end - header.start
        # Corrupt names may extend into bytes that are not compared.
        if not structure.defects and size <= MAX_CACHED_BYTES:
            self._cached_size += size
            if self._cached_size > MAX_CACHED_BYTES:
                self._structures, self._cached_size = {}, size
            self._structures[header] = _read_structure_bytes(view, header), structure
        return structure

    def _decode_structure(self, view: View, header: RawHeader, file: RawFile) -> _ModuleStructure:
        """Decode the module of `header`. If it is truncated, append it to `file` and raise."""
        module = RawModule(
            offset=header.start,
            version_word=header.version_word,
            build_ids=header.read_build_ids(view),
            counter_count=header.counter_count,
            names_size=header.fields["names_size"],
        )
        if header.end > view.size:
            file.modules.append(module)
            detail = f"its header declares {header.end:,} bytes, but the file has {view.size:,}"
            raise FatalDefectError(DefectKind.PROFILE_TRUNCATED, view.size, detail)

        count = header.sizes["records"] // header.record.itemsize
        raw_records = view.read_array(header.record, header.starts["records"], count, "records")
        records = data.DataTable.from_records(raw_records)
        record_offsets = compute_record_offsets(raw_records, header)
        layout, rows = self._intern_layout(view, header, records, record_offsets)
        is_valid = all(defect.kind in TOLERATED_DEFECTS for defect in layout.defects)
        # A record has a block of value data if it has a site of any kind.
        has_sites = np.bitwise_or.reduce(list(raw_records["num_value_sites"].T))
        return _ModuleStructure(
            module=module._replace(layout=layout, has_valid_counts=is_valid),
            defects=[
                defect._replace(offset=header.start + defect.offset) for defect in layout.defects
            ],
            rows=rows,
            records=records,
            count_reader=CountReader(header, records, record_offsets),
            value_block_count=int(np.count_nonzero(has_sites)),
        )

    def _intern_layout(
        self, view: View, header: RawHeader, records: data.DataTable, record_offsets: RecordOffsets
    ) -> tuple[ModuleLayout, Ints]:
        """Return the module's layout, shared between equal modules, and the pool rows of
        `records`.
        """
        framings = [
            self._chunks.frame_chunks(
                view.data, start, start + header.fields[f"{part}_size"], -header.start
            )
            for part in ("names", "vnames")
            for start in [header.starts[part]]
        ]
        record_keys = make_row_keys(
            records.compute_keys(), *record_offsets, np.arange(len(records.num_counters))
        )
        digest = hash((header.version_word, *header.sizes.values(), int(record_keys.sum())))
        key = (
            digest,
            *(item for framing in framings for item in (*framing.chunks, *framing.defects)),
        )
        if key not in self._layouts:
            function_names, vtable_names = (
                names.decode_names(framing, self._names_cache) for framing in framings
            )
            defects = (
                function_names.defects
                + vtable_names.defects
                + check_records(header, records, record_offsets, function_names)
            )
            layout = ModuleLayout(
                digest=digest,
                record_count=len(records.name_hash),
                names=function_names,
                defects=defects,
            )
            self._layouts[key] = layout, self.pool.add_records(records)
        return self._layouts[key]


def _find_repeated_modules(
    file: RawFile, module_counts: list[ModuleCounts]
) -> tuple[RepeatedModule, ...]:
    """Return the valid modules that have counters, and more than one copy in `file`."""
    copies_by_build: dict[object, list[ModuleCounts]] = {}
    for counts in module_counts:
        if (module := file.modules[counts.module]).counter_count:
            copies_by_build.setdefault((id(module.layout), module.build_ids), []).append(counts)
    return tuple(
        compare_copies(
            copies[0].module,
            copies[0].counts.records,
            [copy.counts.to_sparse().counts for copy in copies],
        )
        for copies in copies_by_build.values()
        if len(copies) > 1
    )


def _diagnose_interleaved_writes(view: View, file: RawFile) -> RawFile:
    """Return `file` with one defect for all that follow from a header inside another module."""
    for module in file.modules:
        if module.has_valid_counts:
            continue
        if (offset := find_nested_header(view, module.offset)) is None:
            break
        detail = f"another header starts {offset - module.offset:,} bytes into a module"
        defects = [defect for defect in file.defects if defect.offset < module.offset]
        return file._replace(
            defects=[*defects, Defect(DefectKind.INTERLEAVED_WRITES, offset, detail)]
        )
    return file


def _skip_value_data(view: View, header: RawHeader, block_count: int) -> int:
    """Return the offset after the `block_count` blocks of value data that follow the module."""
    offset = header.end
    try:
        for _ in range(block_count):
            max_kinds = header.record["num_value_sites"].shape[0]
            offset += common.read_value_data_size(view, offset, header.byte_order, max_kinds)
    except MalformedInputError as error:
        raise FatalDefectError(
            DefectKind.BAD_VALUE_DATA, min(offset, view.size), str(error)
        ) from None
    return offset
