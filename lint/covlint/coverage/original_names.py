"""Undo the renaming of an earlier merge, so that a function has one name in all inputs."""

import re
from functools import cache
from typing import NamedTuple

import numpy as np

from covlint.formats.names import EncodedNames, hash_name
from covlint.model import Binary, NameTable
from covlint.model.plan import MERGE_MARK
from covlint.model.records.record_table import RecordTable
from covlint.support.arrays import Hashes, Ints, iterate_rows

SEPARATORS = b":;,|!#%&*+=@^~"  # between the path and the printed name of a renamed function
_AFTER_PATH = re.compile(rb"[%s](.+?)(?:\.\d+)?" % re.escape(SEPARATORS), re.DOTALL)


class OriginalNames(NamedTuple):
    hashes: Hashes  # for each requested record row
    by_hash: dict[int, bytes]  # only the names that differ from the stored ones


def has_merged_artifact(binaries: list[Binary]) -> bool:
    return any(binary.build_id.startswith(MERGE_MARK) for binary in binaries)


def look_up_names(binaries: list[Binary], hashes: Hashes) -> list[bytes | None]:
    """Return the name that one of `binaries` stores for each of `hashes`, or None."""
    chunks = {
        id(chunk.hashes): chunk for binary in binaries for chunk in binary.contents.names.chunks
    }
    return NameTable(EncodedNames(list(chunks.values()), [])).lookup_names(hashes)


def find_original_names(
    record_table: RecordTable, rows: Ints, binaries: list[Binary]
) -> OriginalNames:
    """Return the names of `rows` without path and build number: `f` for `/src/a.c:f.2`."""
    names = OriginalNames(hashes=record_table.name_hash[rows], by_hash={})
    if not has_merged_artifact(binaries):
        return names

    @cache
    def get_stored_path(unit: int, index: int) -> bytes:
        return (record_table.files.resolve_path(unit, index) or "").encode(errors="surrogateescape")

    filename_indexes = record_table.take_mapping_column(
        record_table.mappings.spans.filename_index, rows
    )
    stored_names = look_up_names(binaries, names.hashes)
    for index, unit, filename_index in iterate_rows(
        np.arange(len(rows)), record_table.unit[rows], filename_indexes
    ):
        name, path = stored_names[index] or b"", get_stored_path(unit, filename_index)
        if path and name.startswith(path) and (match := _AFTER_PATH.fullmatch(name, len(path))):
            names.hashes[index] = name_hash = hash_name(match[1])
            names.by_hash[name_hash] = match[1]
    return names


def restore_original_names(
    stored_names: list[bytes | None], record_table: RecordTable, rows: Ints, binaries: list[Binary]
) -> list[bytes | None]:
    """Return `stored_names`, those of the record `rows`, as they were before any merge."""
    original = find_original_names(record_table, rows, binaries)
    if not original.by_hash:
        return stored_names
    return list(map(original.by_hash.get, original.hashes.tolist(), stored_names, strict=True))
