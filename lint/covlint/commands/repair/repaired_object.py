"""Write the selected records of one input as one object."""

import os
from collections.abc import Iterator
from typing import IO

import numpy as np

from covlint.containers.base import SectionRole
from covlint.formats.defects import DefectKind
from covlint.formats.mapping.units import FIRST_WITH_COVFUN, FIRST_WITH_DIRECTORY, NEWEST_VERSION
from covlint.formats.writers import elf, encode
from covlint.formats.writers.coverage_object import RecordGroup, write_coverage_object
from covlint.model.plan import MERGE_MARK
from covlint.repair.selection import RecordSelection
from covlint.support.arrays import find_first_occurrences, sort_unique
from covlint.support.files import read_head, read_tail

TAIL_SIZE = 1024  # includes the build id, the section names and the section headers


def is_repaired_object(path: str) -> bool:
    """Return True if the file has exactly the sections that `write_repaired_object` writes."""
    roles = (SectionRole.NAMES, SectionRole.COVMAP, SectionRole.COVFUN)
    names = "".join(f"\0{role.value}" for role in roles)
    name_tables = [f"{names}{note}\0{elf.SECTION_NAMES}\0" for note in ("", f"\0{elf.NOTE}")]
    tail = read_tail(path, TAIL_SIZE)
    return (
        read_head(path, 4) == b"\x7fELF"
        and any(table.encode() in tail for table in name_tables)
        and b"GNU\0" + MERGE_MARK not in tail
    )


def write_repaired_object(members: list[RecordSelection], file: IO[bytes]) -> None:
    """Write the selected records of `members`, the objects of one input, to `file`."""
    version, resolves_paths = _select_format(members)
    first_binary = members[0].binary
    write_coverage_object(
        file,
        name_chunks=(chunk for member in members for chunk in _encode_name_chunks(member)),
        record_groups=[_make_record_group(member, resolves_paths) for member in members],
        version=version,
        build_id=first_binary.build_id if len(members) == 1 else b"",
    )
    for member in members:
        member.release_columns()
    file.flush()
    # Copy the input's timestamps: llvm-cov warns of an object that is newer than the profile.
    status = os.stat(first_binary.path)
    os.utime(file.name, ns=(status.st_atime_ns, status.st_mtime_ns))


def _select_format(members: list[RecordSelection]) -> tuple[int, bool]:
    """Return the mapping version to write, and whether file lists must be resolved to paths."""
    versions = {
        unit.version if unit.version <= NEWEST_VERSION else unit.effective_version
        for member in members
        for unit in member.binary.units
    }
    if min(versions) >= FIRST_WITH_DIRECTORY or max(versions) < FIRST_WITH_DIRECTORY:
        return max(*versions, FIRST_WITH_COVFUN), False
    # The last format without a compilation directory supports every path and region kind.
    return FIRST_WITH_DIRECTORY - 1, True


def _encode_name_chunks(member: RecordSelection) -> Iterator[bytes]:
    """Yield the name chunks of `member` without empty names, and then its restored names."""
    names = member.binary.contents.names
    empty_name_offsets = {
        defect.offset for defect in names.defects if defect.kind is DefectKind.EMPTY_NAME
    }
    for chunk in names.chunks:
        if chunk.offset in empty_name_offsets:
            yield encode.encode_names(chunk.split_names())
        else:
            yield encode.encode_names_chunk(chunk)
    yield encode.encode_names(member.restored_names)


def _make_record_group(member: RecordSelection, resolves_paths: bool) -> RecordGroup:
    functions, units = member.functions, member.functions.record_table.units
    rows = np.flatnonzero(member.is_selected)
    # llvm-cov lists a function where its name first occurs, even if that record is a dummy.
    first_record_indexes = find_first_occurrences(functions.records.name_hash)
    rows = rows[np.argsort(first_record_indexes[functions.record_index[rows]])]
    mapping_rows, mapping_indexes = np.unique(functions.mapping[rows], return_inverse=True)
    return RecordGroup(
        name_hash=functions.name_hash[rows],
        func_hash=functions.func_hash[rows],
        unit=functions.unit[rows],
        mapping=mapping_indexes,
        encoded_mappings=[
            encode.encode_mapping(member.converted_mappings[row])
            if row in member.converted_mappings
            else functions.mappings.get_encoded_mapping(row)
            for row in mapping_rows.tolist()
        ],
        filenames_by_unit={
            unit: units[unit].resolve_original_paths() if resolves_paths else units[unit].filenames
            for unit in sort_unique(functions.unit[rows]).tolist()
        },
    )
