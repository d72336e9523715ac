"""The files of each mapping: its main file, its macro expansions and the span of its regions."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from covlint.analysis.flag_collector import FlagCollector
from covlint.analysis.graphs import MAX_TRAVERSAL_STEPS, traverse_graph
from covlint.formats.mapping.block import U32_MAX, MappingBlock, RegionKind
from covlint.formats.mapping.counters import ZERO
from covlint.formats.mapping.mapping_flags import MappingFlag
from covlint.support.arrays import (
    GOLDEN_RATIO,
    Hashes,
    Ints,
    Mask,
    compute_offsets,
    iterate_rows,
    mix_hashes,
    reduce_groups,
    take_or_default,
)

# llvm-cov iterates over every line, which takes seconds for this many.
HUGE_SPAN = 1 << 28
MANY_EXPANSIONS = 10_000


class FunctionSpans(NamedTuple):
    """The source range of each function in its main file."""

    filename_index: Ints  # -1 if it has no region
    line: Ints
    column: Ints
    end_line: Ints
    end_column: Ints
    # Equal for functions whose main-file regions have the same ranges and kinds. All 0 unless
    # `AnalysisOptions.compute_shapes` is set.
    shape_hash: Hashes


def analyse_files(collector: FlagCollector, compute_shapes: bool) -> FunctionSpans:
    """Set the flags that concern files and expansions. Return the span of each mapping."""
    block, regions = collector.block, collector.block.regions
    # File indexes in this function are relative to the block, not to a mapping.
    region_file, region_count = block.region_files, block.file_region_count
    expansions = np.flatnonzero(regions.kind == RegionKind.EXPANSION)
    is_decodable = collector.is_decodable[regions.mapping[expansions]]
    expansions = expansions[is_decodable]
    target = block.get_expanded_file(regions.head[expansions])
    target += block.file_starts[regions.mapping[expansions]]
    expansion_count = np.bincount(target, minlength=len(block.file_mapping_index))

    main_file = np.full(block.size, -1)
    unexpanded = np.flatnonzero(expansion_count == 0)[::-1]
    main_file[block.file_mapping_index[unexpanded]] = unexpanded  # the lowest is written last
    is_code = (region_file == main_file.take(regions.mapping)) & (regions.kind < RegionKind.BRANCH)
    _flag_file_lists(collector, main_file, is_code)
    collector.flag_regions(MappingFlag.EXPANDS_EMPTY_FILE, expansions[region_count[target] == 0])
    if not region_count.all():
        after_empty = (regions.file > 1) & (region_count[region_file - 1] == 0)
        collector.flag_regions(MappingFlag.FOLLOWS_EMPTY_FILE, np.flatnonzero(after_empty))
    _flag_spans(collector, is_code)

    # Compilers number a macro's file after the one that expands it, and expand it once.
    is_irregular = (target <= region_file[expansions]) | (expansion_count[target] > 1)
    has_irregular_expansion = collector.make_mapping_mask(regions.mapping[expansions[is_irregular]])
    for mapping in np.flatnonzero(has_irregular_expansion).tolist():
        files = slice(*block.file_starts[mapping : mapping + 2])
        _flag_expansion_graph(collector, mapping, expansion_count[files] == 0)

    # A function starts with the first region of its main file, or else of any file.
    first_rows = np.where(np.diff(block.region_starts) > 0, block.region_starts[:-1], -1)
    has_main = take_or_default(region_count, main_file, 0) > 0
    first_rows[has_main] = compute_offsets(region_count).take(main_file[has_main])
    return _compute_function_spans(block, first_rows, is_code, compute_shapes)


def _flag_file_lists(collector: FlagCollector, main_file: Ints, is_code: Mask) -> None:
    """Flag mappings without files, a main file or code. `main_file` is -1 for those with none."""
    block = collector.block
    has_code = reduce_groups(np.logical_or, is_code, block.region_starts)
    for flag, applies in (
        (MappingFlag.NO_FILES, block.file_count == 0),
        (MappingFlag.NO_MAIN_FILE, (block.file_count > 0) & (main_file < 0)),
        (MappingFlag.NO_CODE, (main_file >= 0) & ~has_code),
        (MappingFlag.MANY_EXPANSIONS, block.file_count >= MANY_EXPANSIONS),
    ):
        collector.set_flag(flag, collector.is_decodable & applies)


def _compute_function_spans(
    block: MappingBlock, first_rows: Ints, is_code: Mask, compute_shapes: bool
) -> FunctionSpans:
    """Return the span of each mapping of `block`.

    `first_rows` has the row of each mapping's first region, or -1. `is_code` marks the regions in
    main files, other than branches.
    """
    regions = block.regions
    file = block.file_starts[:-1] + take_or_default(regions.file, first_rows, 0)
    end = (regions.end_line << 32 | regions.end_column).view(np.uint64)
    # Gaps and skipped regions may extend past the end of the code, so they are ignored.
    ends_code = is_code & (regions.kind < RegionKind.SKIPPED)
    max_end = np.zeros(block.size, np.uint64)
    np.maximum.at(max_end, regions.mapping, end * ends_code)
    shape: NDArray[Any] = np.zeros(block.size, np.uint8)
    if compute_shapes:
        start = (regions.line << 32 | regions.column << 3 | regions.kind).view(np.uint64)
        shape = reduce_groups(
            np.add, mix_hashes(start + end * GOLDEN_RATIO) * is_code, block.region_starts
        )
    return FunctionSpans(
        filename_index=take_or_default(
            block.filename_index, np.where(first_rows < 0, -1, file), -1
        ),
        line=take_or_default(regions.line, first_rows, 0),
        column=take_or_default(regions.column, first_rows, 0),
        end_line=(max_end >> 32).astype(np.int64),
        end_column=(max_end & U32_MAX).astype(np.int64),
        shape_hash=shape,
    )


def _flag_spans(collector: FlagCollector, is_code: Mask) -> None:
    block, regions = collector.block, collector.block.regions
    collector.flag_regions(MappingFlag.LINE_ZERO, np.flatnonzero(is_code & (regions.line == 0)))
    # llvm-cov iterates from the first line of the file's first function, so the end line decides.
    collector.flag_regions(
        MappingFlag.HUGE_SPAN, np.flatnonzero(is_code & (regions.end_line >= HUGE_SPAN))
    )

    single_rows = block.region_starts[:-1][np.diff(block.region_starts) == 1]
    zero_rows = single_rows[regions.counter[single_rows] == ZERO]
    collector.set_flag(
        MappingFlag.SINGLE_ZERO_REGION, collector.make_mapping_mask(regions.mapping[zero_rows])
    )
    on_one_line = regions.line[single_rows] == regions.end_line[single_rows]
    is_empty = on_one_line & (regions.column[single_rows] == regions.end_column[single_rows])
    collector.flag_regions(
        MappingFlag.EMPTY_BODY,
        single_rows[is_empty & (regions.kind[single_rows] == RegionKind.CODE)],
    )


def _flag_expansion_graph(collector: FlagCollector, mapping: int, is_root: Mask) -> None:
    """Flag cycles and exponential growth in `mapping`. `is_root` marks its unexpanded files."""
    block, regions = collector.block, collector.block.regions
    rows = np.arange(*block.region_starts[mapping : mapping + 2])
    rows = rows[regions.kind[rows] == RegionKind.EXPANSION]
    children: list[list[int]] = [[] for _ in is_root]
    targets = block.get_expanded_file(regions.head[rows])
    for file, target in iterate_rows(regions.file[rows], targets):
        children[file].append(target)
    roots = np.flatnonzero(is_root).tolist()
    from_main = traverse_graph(children, roots[:1])
    if from_main.cycle is not None:
        collector.record_flag(MappingFlag.EXPANSION_CYCLE, mapping, f"file {from_main.cycle}")
    elif from_main.steps >= MAX_TRAVERSAL_STEPS:
        collector.record_flag(MappingFlag.EXPONENTIAL_EXPANSION, mapping)
    elif (cycle := traverse_graph(children, roots).cycle) is not None:
        collector.record_flag(MappingFlag.SIDE_EXPANSION_CYCLE, mapping, f"file {cycle}")
