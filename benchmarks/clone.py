"""Scale a real program's coverage data to any number of functions.

Each copy has new names and shifted lines, so only template instantiations have equal mappings.
Each source file is repeated once per copy, or each copy has source files of its own.
"""

import os
import zlib
from pathlib import Path

import numpy as np

from covlint.formats.data import DataTable, get_record_dtype
from covlint.formats.mapping.block import FIELDS, RegionKind
from covlint.formats.names import SEPARATOR, hash_names
from covlint.formats.writers import elf, encode, indexed
from covlint.loading.discovery.search import discover_inputs
from covlint.loading.load import load_inputs
from covlint.model.options import BuildOptions
from covlint.support.arrays import mark_group_starts
from covlint.support.globs import Globs

ET_EXEC = b"\2"
MISSING_FILE_LINE_COUNT = 10_000


def _split_mappings(record_table, rows):
    """Split the mapping of each of `rows` at the field that has the first line of each file.

    Return, for each row, a list of (bytes before the field, line, path), and the remaining bytes.
    """
    block = record_table.mappings.decode_block(record_table.mapping[rows])
    regions, blob = (
        block.regions,
        b"".join(map(record_table.mappings.get_encoded_mapping, record_table.mapping[rows])),
    )
    file_indexes = block.file_starts[regions.mapping] + regions.file
    parts, start_offsets = [[] for _ in rows], block.bounds[:-1].tolist()
    for first_region in np.flatnonzero(mark_group_starts(file_indexes)).tolist():
        mapping_index = regions.mapping[first_region]
        value_index = (
            regions.head[first_region]
            + 1
            + len(FIELDS.get(RegionKind(regions.encoded_kind[first_region]), ()))
        )
        path = record_table.files.resolve_path(
            record_table.unit[rows[mapping_index]], block.filename_index[file_indexes[first_region]]
        )
        parts[mapping_index].append(
            (
                blob[start_offsets[mapping_index] : block.value_offsets[value_index]],
                int(block.value[value_index]),
                path,
            )
        )
        start_offsets[mapping_index] = block.value_offsets[value_index + 1]
    return [
        (mapping_parts, blob[start:end])
        for mapping_parts, start, end in zip(parts, start_offsets, block.bounds[1:], strict=True)
    ]


def _read_sources(paths):
    """Return the text of each of `paths`, with one final newline; empty if the file is missing."""
    return {
        path: Path(path).read_bytes().rstrip(b"\n") + b"\n" if os.path.isfile(path) else b""
        for path in paths
    }


def _write_sources(texts, directory, repeat_count=1, blank_line_count=0):
    for path, text in texts.items():
        if text:
            clone_path = Path(_get_clone_path(path, directory))
            clone_path.parent.mkdir(parents=True, exist_ok=True)
            clone_path.write_bytes(b"\n" * blank_line_count + text * repeat_count)


def _encode_units(record_table, directory):
    """Return the header and the hash of each unit, with its sources below `directory`."""
    return [
        encode.encode_unit(
            [os.fsencode(_get_clone_path(path, directory)) for path in unit.resolve_paths()],
            unit.version,
        )
        for unit in record_table.units
    ]


def _get_clone_path(path, directory):
    return f"{directory}{path}" if os.path.isfile(path) else path


def clone_program(
    program, profile, directory, function_count, *, with_sources, with_names, splits_sources
):
    """Write `program`, `counts.profdata` and `sources` to `directory`.

    With `splits_sources`, each copy has a subdirectory of `sources`.
    """
    directory.mkdir(exist_ok=True)
    discovery = discover_inputs([str(program), str(profile)], Globs((), os.curdir), lenient=False)
    build = load_inputs(discovery, BuildOptions(), jobs=0).build
    (binary,), record_table, counts = (
        build.binaries,
        build.record_table,
        build.counts.merged_profile,
    )
    copy_count = -(-function_count // binary.function_count)
    texts, source_directory = _read_sources(record_table.paths), directory / "sources"
    line_steps = {
        path: 1 if splits_sources else text.count(b"\n") or MISSING_FILE_LINE_COUNT
        for path, text in texts.items()
    }
    if with_sources and not splits_sources:
        _write_sources(texts, source_directory, repeat_count=copy_count)
    records, data = binary.get_functions().records, binary.data.table.take_rows(binary.data.rows)
    chunks = [chunk.split_names() for chunk in binary.contents.names.chunks]
    rows_by_hash = {
        name_hash: row for row, name_hash in enumerate(binary.contents.names.hashes.tolist())
    }
    record_name_rows, data_name_rows, count_name_rows = (
        [rows_by_hash[name_hash] for name_hash in table.name_hash.tolist()]
        for table in (records, data, counts)
    )
    mapping_keys = records.unit.astype(np.int64) << 32 | records.mapping
    _, first_rows, mapping_indexes = np.unique(mapping_keys, return_index=True, return_inverse=True)
    split_mappings = _split_mappings(record_table, binary.contents.records[first_rows])

    names, covmap, covfun, data_records, profile_names = [], {}, [], [], []
    for copy in range(copy_count):
        if splits_sources:
            source_directory = directory / f"sources/{copy}"
            _write_sources(texts, source_directory, blank_line_count=copy)
        if splits_sources or not copy:
            units = _encode_units(record_table, source_directory)
            covmap[copy] = b"".join(header for header, _ in units)
            unit_hash = np.array([unit_hash for _, unit_hash in units], np.uint64)[records.unit]
        renamed = [[name + b".%d" % copy for name in chunk] for chunk in chunks]
        copy_names = [name for chunk in renamed for name in chunk]
        hashes = hash_names(copy_names)
        for chunk in renamed if with_names else [[b"other"]]:
            uncompressed = SEPARATOR.join(chunk)
            stream = zlib.compress(uncompressed)
            names.append(encode.encode_uleb(len(uncompressed), len(stream)) + stream)
        encoded_mappings = [
            b"".join(
                head + encode.encode_uleb(line + copy * line_steps[path])
                for head, line, path in parts
            )
            + tail
            for parts, tail in split_mappings
        ]
        covfun += encode.encode_records(
            hashes[record_name_rows],
            records.func_hash,
            unit_hash,
            mapping_indexes,
            encoded_mappings,
        )
        rows = np.zeros(len(data_name_rows), get_record_dtype(10, "<", 8))
        rows["name_hash"], rows["func_hash"] = hashes[data_name_rows], data.func_hash
        rows["num_counters"], rows["counter_ptr"] = data.num_counters, -8 - 8 * np.arange(len(rows))
        data_records.append(rows.tobytes())
        profile_names += [copy_names[row] for row in count_name_rows] * with_sources

    sections = {
        "__llvm_prf_names": names,
        "__llvm_prf_data": data_records,
        "__llvm_covmap": list(covmap.values()),
        "__llvm_covfun": covfun,
    }
    with open(directory / "program", "wb") as file:
        elf.write_elf(file, sections, b"")
        file.seek(16)
        file.write(ET_EXEC)
    if profile_names:
        _write_counts(directory / "counts.profdata", profile_names, counts, copy_count)


def _write_counts(path, names, counts, copy_count):
    columns = (
        np.tile(column, copy_count) for column in (counts.func_hash, counts.sizes, 0 * counts.sizes)
    )
    records = DataTable(hash_names(names), *columns)
    contents = indexed.ProfileContents(
        names, records, np.tile(counts.values, copy_count), counts.values[:0]
    )
    with open(path, "wb") as file:
        file.writelines(indexed.encode_indexed_profile(contents, 12))
