"""Write the merged object and the merged profile."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import IO

import numpy as np

from covlint.commands.merge.functions import MergedFunctions
from covlint.commands.merge.metadata import ArtifactDescription
from covlint.commands.merge.naming import AssignedNames
from covlint.commands.merge.paths import OutputPaths
from covlint.commands.merge.target_release import TargetRelease
from covlint.formats.artifact_metadata import SECTION_NAME, encode_metadata
from covlint.formats.data import DataTable
from covlint.formats.mapping.units import FIRST_WITH_DIRECTORY
from covlint.formats.profile.flags import ONE_BYTE_COUNTERS
from covlint.formats.writers import encode, indexed
from covlint.formats.writers.coverage_object import RecordGroup, write_coverage_object
from covlint.model.plan import MERGE_MARK
from covlint.support.arrays import compute_offsets, iterate_rows, sort_unique
from covlint.support.outputs import replace_together

NAME_BATCH_SIZE = 1 << 16


@dataclass(frozen=True, kw_only=True)
class ArtifactContents:
    functions: MergedFunctions
    names: AssignedNames
    source_paths: OutputPaths
    target: TargetRelease
    has_one_byte_counters: bool


def write_artifact(
    contents: ArtifactContents,
    description: ArtifactDescription,
    object_path: str,
    profile_path: str,
) -> None:
    """Replace both files atomically."""
    profile_parts, mappings = list(_encode_profile(contents)), _encode_mappings(contents.functions)
    metadata = encode_metadata(description.build_metadata(profile_parts, mappings))
    # Write the object first: llvm-cov warns if it is newer than the profile.
    replace_together(
        {
            object_path: partial(_write_object, contents, mappings, metadata),
            profile_path: lambda file: file.writelines(profile_parts),
        }
    )


def _encode_mappings(functions: MergedFunctions) -> list[bytes]:
    """Return the encoded mapping of each of `functions`."""
    mappings = functions.record_table.mappings
    rows = functions.record_table.mapping[functions.rows]
    spans = iterate_rows(mappings.starts[rows], mappings.starts[rows + 1])
    blob = bytes(mappings.blob)
    encoded = [blob[start:stop] for start, stop in spans]
    for index, mapping in functions.edited_mappings.items():
        encoded[index] = encode.encode_mapping(mapping)
    return encoded


def _encode_name_chunks(names: list[bytes]) -> Iterator[bytes]:
    for start in range(0, len(names), NAME_BATCH_SIZE):
        yield encode.encode_names(names[start : start + NAME_BATCH_SIZE])


def _write_object(
    contents: ArtifactContents, mappings: list[bytes], metadata: bytes, file: IO[bytes]
) -> None:
    functions, record_table = contents.functions, contents.functions.record_table
    units, paths = record_table.unit[functions.rows], contents.source_paths.encoded
    records = RecordGroup(
        name_hash=contents.names.hashes,
        func_hash=functions.func_hashes,
        unit=units,
        mapping=np.arange(len(functions)),
        encoded_mappings=mappings,
        filenames_by_unit={
            unit: [
                paths[file_index] for file_index in record_table.files.get_unit_files(unit).tolist()
            ]
            for unit in sort_unique(units).tolist()
        },
    )
    write_coverage_object(
        file,
        name_chunks=_encode_name_chunks(contents.names.names),
        record_groups=[records],
        # The last format without a compilation directory supports every path and region kind.
        version=min(contents.target.oldest.formats.mapping, FIRST_WITH_DIRECTORY - 1),
        build_id=MERGE_MARK,
        sort_units=True,
        extra_sections={SECTION_NAME: [metadata]},
    )


def _encode_profile(contents: ArtifactContents) -> Iterator[bytes]:
    """Include unexecuted functions too: some releases drop those that the profile lacks."""
    functions, names = contents.functions, contents.names
    has_counters = functions.sizes > 0
    bitmap_sizes = functions.bitmap_sizes * has_counters
    starts, sparse_bitmaps = compute_offsets(bitmap_sizes), functions.bitmaps
    bitmaps = np.zeros(starts[-1], np.uint64)
    offsets = starts[sparse_bitmaps.record_index] + sparse_bitmaps.counter_index
    np.bitwise_or.at(bitmaps, offsets, sparse_bitmaps.value)
    records = DataTable(
        name_hash=names.hashes,
        func_hash=functions.func_hashes,
        num_counters=functions.sizes,
        bitmap_bytes=bitmap_sizes,
    )
    profile = indexed.ProfileContents(
        list(compress(names.names, has_counters.tolist())),
        records.take_rows(np.flatnonzero(has_counters)),
        functions.build_instantiations().values,
        bitmaps,
    )
    version_word = contents.target.profile_version
    if contents.has_one_byte_counters:
        version_word |= ONE_BYTE_COUNTERS
    return indexed.encode_indexed_profile(profile, version_word)
