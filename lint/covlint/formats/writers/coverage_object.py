"""Write an ELF object that contains only the sections that llvm-cov reads."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import IO

import numpy as np

from covlint.containers.base import SectionRole
from covlint.formats.writers import elf, encode
from covlint.support.arrays import Hashes, Ints


@dataclass(frozen=True, kw_only=True)
class RecordGroup:
    """Function records in output order, with the file lists and mappings that they index."""

    name_hash: Hashes
    func_hash: Hashes
    unit: Ints  # record index -> key of `filenames_by_unit`
    mapping: Ints  # record index -> index in `encoded_mappings`
    filenames_by_unit: Mapping[int, list[bytes]]
    encoded_mappings: list[bytes]


def write_coverage_object(
    file: IO[bytes],
    *,
    name_chunks: Iterable[bytes],
    record_groups: Iterable[RecordGroup],
    version: int,
    build_id: bytes = b"",
    sort_units: bool = False,
    extra_sections: Mapping[str, Iterable[bytes]] = frozendict(),
) -> None:
    """Write the encoded `name_chunks` and `record_groups` to `file`, in mapping format `version`.

    Equal file lists are written once: in order of first occurrence, or by hash if `sort_units`.
    `extra_sections` maps the name of each additional section to the parts of its contents.
    """
    units_by_hash: dict[int, bytes] = {}
    records = [_encode_group(group, version, units_by_hash) for group in record_groups]
    unit_hashes = sorted(units_by_hash) if sort_units else list(units_by_hash)
    sections = {
        SectionRole.NAMES.value: name_chunks,
        SectionRole.COVMAP.value: [units_by_hash[unit_hash] for unit_hash in unit_hashes],
        SectionRole.COVFUN.value: chain.from_iterable(records),
        **extra_sections,
    }
    elf.write_elf(file, sections, build_id)


def _encode_group(
    group: RecordGroup, version: int, units_by_hash: dict[int, bytes]
) -> Iterator[bytes]:
    """Add the encoded units of `group` to `units_by_hash`. Return its records, encoded lazily."""
    # Unit index -> hash of its file list.
    filenames_hashes = np.zeros(max(group.filenames_by_unit, default=-1) + 1, np.uint64)
    for unit_index, filenames in group.filenames_by_unit.items():
        encoded_unit, filenames_hash = encode.encode_unit(filenames, version)
        units_by_hash[filenames_hash] = encoded_unit
        filenames_hashes[unit_index] = filenames_hash
    return encode.encode_records(
        group.name_hash,
        group.func_hash,
        filenames_hashes[group.unit],
        group.mapping,
        group.encoded_mappings,
    )
