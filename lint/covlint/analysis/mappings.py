"""A row of properties for each distinct mapping. Regions are kept only if there are counts."""

from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from typing import NamedTuple, SupportsBytes

import numpy as np

from covlint.analysis import expressions, files, mcdc, region_patterns
from covlint.analysis.compiled import CompiledBlock, compile_block, compile_spans
from covlint.analysis.flag_collector import FlagCollector, FlagLocation
from covlint.formats.mapping.block import MappingBlock, RegionKind
from covlint.formats.mapping.mapping_flags import MappingFlag
from covlint.formats.mapping.regions import DecodedMapping, extract_mapping, make_block
from covlint.support.arrays import (
    Hashes,
    Ints,
    Mask,
    compute_offsets,
    expand_ranges,
    iterate_rows,
    make_row_keys,
)

# Small enough that a block's columns stay in the CPU cache.
BLOCK_BYTES = 1 << 18
I32_MAX = (1 << 31) - 1


class MappingProperties(NamedTuple):
    flags: Ints
    max_filename_index: Ints
    max_counter_id: Ints  # including references in unused expressions; -1 if none
    file_count: Ints
    body_offset: Ints  # in bytes: the end of its filename indexes
    bitmap_bytes: Ints
    old_bitmap_bytes: Ints  # if its indexes are those of clang 18


class MappingSummary(NamedTuple):
    properties: MappingProperties
    spans: files.FunctionSpans
    filename_indexes: Ints  # concatenated in mapping order
    flag_locations: dict[tuple[int, MappingFlag], FlagLocation]
    compiled: CompiledBlock | None  # None without `AnalysisOptions.detect_miscounts`


def split_into_blocks(sizes: Ints, size: int | None = None) -> Iterator[slice]:
    """Return slices of `sizes` that each total about `size` bytes (default: `BLOCK_BYTES`)."""
    starts, size = compute_offsets(sizes), size or BLOCK_BYTES
    boundaries = starts[:-1].searchsorted(np.arange(size, starts[-1], size))
    return (slice(*pair) for pair in pairwise(sorted({0, *boundaries.tolist(), len(sizes)})))


class AnalysisOptions(NamedTuple):
    """How mappings are analysed."""

    depth_first_mcdc: bool = False  # as llvm-cov 23 groups conditions
    detect_miscounts: bool = False  # and keep the compiled blocks; needed only if there are counts
    compute_shapes: bool = True  # needed only to compare counts or several binaries


def _flag_defects(collector: FlagCollector) -> None:
    """Set the flags for the defects that the decoder found."""
    block = collector.block
    for mapping, defect in block.defects.items():
        collector.record_flag(defect.flag, mapping, defect.detail, defect.value_index)
    collector.flags[block.lacks_region_list] |= int(MappingFlag.LACKS_REGION_LIST)


def _flag_region_kinds(collector: FlagCollector) -> Mask:
    """Set the DUMMY, BRANCHES and MCDC flags. Return a mask of the mappings with MC/DC regions."""
    block = collector.block
    kind, mapping = block.regions.encoded_kind, block.regions.mapping
    has_branches = collector.make_mapping_mask(mapping[kind == RegionKind.BRANCH])
    is_mcdc = (kind == RegionKind.DECISION) | (kind == RegionKind.CONDITION)
    has_mcdc = collector.make_mapping_mask(mapping[is_mcdc])
    collector.set_flag(MappingFlag.DUMMY, block.is_dummy())
    collector.set_flag(MappingFlag.BRANCHES, has_branches)
    collector.set_flag(MappingFlag.MCDC, has_mcdc)
    return has_mcdc


def summarise_mappings(
    blob: SupportsBytes, sizes: Ints, options: AnalysisOptions
) -> MappingSummary:
    """Decode and analyse the mappings in `blob`, whose byte lengths are `sizes`."""
    block = MappingBlock(bytes(blob), sizes)
    collector = FlagCollector(block)
    _flag_defects(collector)
    has_mcdc = _flag_region_kinds(collector)
    levels = expressions.compute_levels(block, collector.is_decodable)
    max_counter_id = expressions.analyse_expressions(collector, levels)
    spans = files.analyse_files(collector, options.compute_shapes)
    if options.detect_miscounts:
        region_patterns.analyse_region_patterns(collector)
    bitmap_bytes = np.zeros((block.size, 2), np.int64)
    for mapping in np.flatnonzero(has_mcdc & collector.is_decodable).tolist():
        bitmap_bytes[mapping] = mcdc.analyse_mcdc(collector, mapping, options.depth_first_mcdc)

    max_filename_index = collector.compute_maxima(block.file_mapping_index, block.filename_index)
    body_offset = block.value_offsets.take(block.first + 1 + block.file_count, mode="clip")
    body_offset -= block.bounds[:-1]
    columns = (max_filename_index, max_counter_id, block.file_count, body_offset, *bitmap_bytes.T)
    return MappingSummary(
        properties=MappingProperties(collector.flags, *map(_narrow_column, columns)),
        spans=files.FunctionSpans._make([*map(_narrow_column, spans[:-1]), spans.shape_hash]),
        filename_indexes=_narrow_column(block.filename_index),
        flag_locations=collector.flag_locations,
        compiled=compile_block(block, levels) if options.detect_miscounts else None,
    )


def _narrow_column(column: Ints) -> Ints:
    """Return `column`, capped at `I32_MAX`, in the narrowest signed type. No value is below -1.

    This reduces the size of the message from the worker.
    """
    largest = min(int(column.max(initial=0)), I32_MAX)
    return np.minimum(column, largest).astype(np.min_scalar_type(-largest - 1))


class Mappings:
    """The distinct mappings of all binaries, which function records refer to by row."""

    def __init__(self, blob: bytearray, sizes: Ints, summaries: Iterable[MappingSummary]) -> None:
        """Copy `summaries` into the columns as they arrive, so that only one is in memory."""
        self.blob, self.starts = blob, compute_offsets(sizes)
        self.decode_mapping = lru_cache(maxsize=1 << 14)(self._decode_mapping)
        self._decode_recent_block = lru_cache(maxsize=8)(self._decode_packed_rows)
        column = partial(np.empty, len(sizes))
        self.properties = MappingProperties._make(
            [column(np.int64), *(column(np.int32) for _ in MappingProperties._fields[1:])]
        )
        self.spans = files.FunctionSpans._make(
            [*(column(np.int32) for _ in files.FunctionSpans._fields[:-1]), column(np.uint64)]
        )
        self.flag_locations: dict[tuple[int, MappingFlag], FlagLocation] = {}
        self._compiled_blocks: dict[int, CompiledBlock] = {}  # by the row of the first mapping
        first_row = 0
        filename_indexes: list[Ints] = [np.empty(0, np.int32)]
        for properties, spans, indexes, locations, compiled in summaries:
            rows = slice(first_row, first_row + len(properties.flags))
            for destination, part in zip(
                (*self.properties, *self.spans), (*properties, *spans), strict=True
            ):
                destination[rows] = part
            filename_indexes.append(indexes)
            self.flag_locations |= {
                (first_row + row, flag): location for (row, flag), location in locations.items()
            }
            if compiled:
                self._compiled_blocks[first_row] = compiled
            first_row = rows.stop
        self._filename_indexes: Ints = np.concatenate(filename_indexes)

    def get_encoded_mapping(self, row: int) -> bytes:
        return bytes(self.blob[self.starts[row] : self.starts[row + 1]])

    def _decode_mapping(self, row: int) -> DecodedMapping:
        return extract_mapping(make_block([self.get_encoded_mapping(row)]), 0)

    def decode_mappings(self, rows: Ints) -> Iterator[DecodedMapping]:
        for batch_rows in (rows[part] for part in split_into_blocks(self.get_sizes(rows))):
            block = self.decode_block(batch_rows)
            yield from (extract_mapping(block, index) for index in range(len(batch_rows)))

    def get_sizes(self, rows: Ints) -> Ints:
        return self.starts[rows + 1] - self.starts[rows]

    def _concatenate_mappings(self, rows: Ints) -> bytes:
        offsets = expand_ranges(self.starts.take(rows), self.get_sizes(rows))
        return np.frombuffer(self.blob, np.uint8).take(offsets).tobytes()

    def decode_block(self, rows: Ints) -> MappingBlock:
        return MappingBlock(self._concatenate_mappings(rows), self.get_sizes(rows))

    def decode_shared_block(self, rows: Ints) -> MappingBlock:
        """Return `decode_block(rows)`, cached. A rule and its correction decode the same rows."""
        return self._decode_recent_block(rows.astype(np.int64).tobytes())

    def _decode_packed_rows(self, packed_rows: bytes) -> MappingBlock:
        return self.decode_block(np.frombuffer(packed_rows, np.int64))

    def iterate_compiled_blocks(
        self, rows: Ints, *, needs_counters: bool = True
    ) -> Iterator[tuple[slice, CompiledBlock, Ints]]:
        """Yield a slice of the sorted and decodable `rows`, its block, and its indexes in that.

        `rows` may have duplicates. The mappings of a slice total at most about two blocks.
        """
        if not len(rows):
            return
        first_rows = np.array(list(self._compiled_blocks) or [0])
        batch_bytes = 2 * BLOCK_BYTES if self._compiled_blocks else BLOCK_BYTES
        boundaries = {
            *(part.stop for part in split_into_blocks(self.get_sizes(rows), batch_bytes)),
            *rows.searchsorted(first_rows).tolist(),
        }
        for start, stop in pairwise(sorted(boundaries)):
            first_row = int(first_rows[first_rows.searchsorted(rows[start], "right") - 1])
            if compiled := self._compiled_blocks.get(first_row):
                yield slice(start, stop), compiled, rows[start:stop] - np.int64(first_row)
                continue
            distinct_rows, indexes = np.unique(rows[start:stop], return_inverse=True)
            block = self.decode_block(distinct_rows)
            if needs_counters:
                levels = expressions.compute_levels(block, np.ones(block.size, bool))
                yield slice(start, stop), compile_block(block, levels), indexes
            else:
                yield slice(start, stop), compile_spans(block), indexes

    @cached_property
    def _file_starts(self) -> Ints:
        return compute_offsets(self.properties.file_count)

    def get_filename_indexes(self, rows: Ints) -> Ints:
        """Return the filename indexes of `rows`, concatenated; see `properties.file_count`."""
        sizes = self.properties.file_count.take(rows)
        return self._filename_indexes.take(expand_ranges(self._file_starts.take(rows), sizes))

    def compute_body_keys(self, rows: Ints) -> Hashes:
        """Return a hash of each mapping in `rows` that ignores its filename indexes."""
        starts = self.starts.take(rows) + self.properties.body_offset.take(rows)
        spans, blob = iterate_rows(starts, self.starts.take(rows + 1)), memoryview(self.blob)
        hashes = np.fromiter((hash(bytes(blob[start:end])) for start, end in spans), np.int64)
        return make_row_keys(hashes, self.properties.file_count.take(rows))
