"""Decode a batch of indexed and text profiles, and pool their records."""

from typing import NamedTuple

import numpy as np

from covlint.formats.data import DataPool, DataTable
from covlint.formats.names import Chunk, hash_names
from covlint.formats.profile import indexed, text
from covlint.formats.profile.name_hashers import NameCollector, NameHashCache, NameHasher
from covlint.formats.profile.sparse_counts import DenseCounts, SparseCounts
from covlint.loading.discovery.kinds import HEAD_SIZE, is_text_profile
from covlint.loading.input_file import InputFile
from covlint.support.arrays import Hashes
from covlint.support.workers import TaskFailure, try_call


class IndexedProfileResult(NamedTuple):
    file: indexed.IndexedFile  # without `counts`
    sparse_counts: SparseCounts | None  # None if a defect stopped decoding
    table: DataTable  # the same for the whole batch


def _decode_profile(input_file: InputFile, name_hasher: NameHasher) -> indexed.IndexedFile:
    view = input_file.open_view()
    if is_text_profile(input_file.path, view.read_prefix(HEAD_SIZE)):
        return text.decode_text_profile(view, name_hasher)
    return indexed.decode_indexed_profile(view, name_hasher)


def _read_profile(
    input_file: InputFile, pool: DataPool, name_hasher: NameHasher
) -> tuple[indexed.IndexedFile, SparseCounts | None]:
    file = _decode_profile(input_file, name_hasher)
    if (counts := file.counts) is None:
        return file, None
    records = DataTable(counts.name_hash, counts.func_hash, counts.sizes, counts.bitmap_bytes)
    rows, counters = pool.add_records(records), counts.values.view(np.uint64)
    dense_counts = DenseCounts(rows, records, counters, file.bitmaps)
    return file._replace(counts=None), dense_counts.to_sparse()


def read_indexed_profiles(input_files: list[InputFile]) -> list[IndexedProfileResult | TaskFailure]:
    """Return a result for each of `input_files`."""
    pool = DataPool()
    name_hasher = NameHashCache().hash_names if len(input_files) > 1 else hash_names
    reads = [try_call(_read_profile, file, pool, name_hasher) for file in input_files]
    table = pool.build_table()
    return [
        read if isinstance(read, TaskFailure) else IndexedProfileResult(*read, table)
        for read in reads
    ]


def read_profile_names(input_file: InputFile, name_hashes: Hashes) -> list[Chunk]:
    """Return the names in the indexed or text profile `input_file` that have `name_hashes`."""
    collector = NameCollector(name_hashes)
    _decode_profile(input_file, collector.hash_names)
    return collector.chunks
