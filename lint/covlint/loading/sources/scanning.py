"""Read a batch of source files in a worker, and find the positions that are not on a token."""

import math
from typing import NamedTuple

import numpy as np

from covlint.source.line_digests import compute_md5
from covlint.source.markers import MARKER_INFIX
from covlint.source.positions import SourceText
from covlint.source.runtime_calls import RUNTIME_PREFIX
from covlint.source.rust_attributes import mark_files_hiding_functions
from covlint.support import limits
from covlint.support.arrays import Ints, Mask, compute_offsets, get_group_indexes, iterate_rows
from covlint.support.errors import describe_error
from covlint.support.files import RealPathCache, read_head


class TextFile(NamedTuple):
    path: str
    size: int
    is_link: bool
    needs_digest: bool  # compute its digest even if all positions match


class SourcePositions(NamedTuple):
    """Positions in a batch of files, grouped by file."""

    counts: Ints  # for each file
    line: Ints
    column: Ints


class PositionQueries(NamedTuple):
    function_starts: SourcePositions
    function_ends: SourcePositions
    inner_bounds: SourcePositions


class PositionMismatches(NamedTuple):
    """Indexes into a single file's function positions and inner bounds."""

    functions: Ints
    inner_bounds: Ints


class SourceScanResult(NamedTuple):
    real_path: str
    line_count: int | None = None  # None if it cannot be read, or is over the size limit
    mismatches: PositionMismatches | None = None
    digest: bytes | None = None  # the MD5 of a file that may have changed
    read_error: str | None = None
    mentions_runtime: bool = False
    mentions_consteval: bool = False
    may_have_marker: bool = True
    may_hide_function: bool = False


def _read_file(file: TextFile) -> bytes | str:
    """Return the contents of `file`, or the reason that it was not read."""
    if file.size > limits.MAX_TEXT_FILE_BYTES:
        return (
            f"file size {math.ceil(file.size / limits.MIB)} MiB exceeds "
            f"the limit of {limits.MAX_TEXT_FILE_BYTES // limits.MIB} MiB"
        )
    try:
        return read_head(file.path, file.size)
    except OSError as error:
        return describe_error(error)


def _get_global_positions(positions: SourcePositions, text: SourceText) -> tuple[Ints, Ints]:
    """Return the lines of `positions`, numbered across all files of `text`, and their columns."""
    return text.get_global_lines(
        get_group_indexes(positions.counts), positions.line
    ), positions.column


def _find_mismatches(
    queries: PositionQueries, global_starts: tuple[Ints, Ints], text: SourceText
) -> dict[int, PositionMismatches]:
    """Return the mismatches by index of the file in the batch. Files without any are omitted."""
    starts, ends, inner = queries.function_starts, queries.function_ends, queries.inner_bounds
    is_shifted = ~text.match_token_bounds(*global_starts, *_get_global_positions(ends, text))
    is_invalid_bound = (
        text.mark_invalid_bounds(*_get_global_positions(inner, text))
        if len(inner.line)
        else is_shifted[:0]
    )
    if not (is_shifted.any() or is_invalid_bound.any()):
        return {}

    def split_by_file(is_mismatch: Mask, counts: Ints) -> list[Ints]:
        return list(map(np.flatnonzero, np.split(is_mismatch, compute_offsets(counts)[1:-1])))

    file_mismatches = map(
        PositionMismatches,
        split_by_file(is_shifted, starts.counts),
        split_by_file(is_invalid_bound, inner.counts),
        strict=True,
    )
    return {
        index: mismatch for index, mismatch in enumerate(file_mismatches) if any(map(len, mismatch))
    }


def scan_sources(
    files: list[TextFile], queries: PositionQueries, searches_keywords: bool
) -> list[SourceScanResult]:
    """Read `files`, and validate the positions of `queries`. Return a result for each file.

    Without `searches_keywords`, the fields that only counts need have their defaults.
    """
    reads, real_paths = list(map(_read_file, files)), RealPathCache()
    is_rust = np.array([file.path.endswith(".rs") for file in files], bool)
    contents = [b"" if isinstance(read, str) else read for read in reads]
    text = SourceText.from_files(contents, is_rust)
    starts = _get_global_positions(queries.function_starts, text)
    mismatches = _find_mismatches(queries, starts, text)
    hides_function = mark_files_hiding_functions(text, is_rust, start_lines=starts[0])
    results = []
    rows = iterate_rows(text.line_counts, is_rust, hides_function)
    for index, (line_count, is_rust_file, may_hide_function) in enumerate(rows):
        file, raw_bytes = files[index], reads[index]
        real_path = real_paths.resolve_file(file.path, file.is_link)
        if isinstance(raw_bytes, str):
            results.append(SourceScanResult(real_path, read_error=raw_bytes))
            continue
        digest = compute_md5(raw_bytes) if file.needs_digest or index in mismatches else None
        searched_bytes = raw_bytes if searches_keywords else b""
        results.append(
            SourceScanResult(
                real_path=real_path,
                line_count=line_count,
                mismatches=mismatches.get(index),
                digest=digest,
                mentions_runtime=RUNTIME_PREFIX in searched_bytes,
                mentions_consteval=not is_rust_file and b"consteval" in searched_bytes,
                may_have_marker=not searches_keywords or MARKER_INFIX in raw_bytes,
                may_hide_function=may_hide_function,
            )
        )
    return results
