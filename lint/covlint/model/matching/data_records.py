"""Compare the data records of a profile with those of a binary."""

import numpy as np

from covlint.formats.data import DataTable
from covlint.model.inputs.binary import Binary
from covlint.model.matching.similarity import count_matching_functions
from covlint.support.arrays import find_indexes, make_pair_keys, mix_hashes


def compute_fingerprint(records: DataTable) -> tuple[int, int]:
    """Return a value that is equal for equal sets of data `records`."""
    keys = mix_hashes(
        make_pair_keys(records.name_hash, records.func_hash) + records.num_counters.view(np.uint64)
    )
    return len(keys), int(keys.sum())


def compute_binary_fingerprint(binary: Binary) -> tuple[int, int] | None:
    """Return the fingerprint of the data records of `binary`, or None if it has none."""
    return (
        compute_fingerprint(binary.data.table.take_rows(binary.data.rows)) if binary.data else None
    )


def has_other_counters(records: DataTable | None, binary: Binary) -> bool:
    """Return whether a name and hash has one counter count in `records`, another in `binary`."""
    if records is None or not binary.data:
        return False
    binary_records = binary.data.table.take_rows(binary.data.rows)
    keys = make_pair_keys(binary_records.name_hash, binary_records.func_hash)
    order = np.argsort(keys)
    indexes = find_indexes(keys[order], make_pair_keys(records.name_hash, records.func_hash))
    return bool(
        (
            (binary_records.num_counters[order][indexes] != records.num_counters) & (indexes >= 0)
        ).any()
    )


def has_matching_hashes(records: DataTable, binary: Binary) -> bool:
    """Return whether `binary` shares names with `records`, all with equal structural hashes."""
    keys = np.sort(make_pair_keys(records.name_hash, records.func_hash))
    counts = count_matching_functions(binary, keys, np.sort(records.name_hash))
    return counts.by_name_and_hash == counts.by_name > 0
