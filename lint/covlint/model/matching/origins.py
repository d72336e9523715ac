"""Which binary wrote which profile: by build id, then by `%m` signature, then by records."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from covlint.containers.base import SectionRole
from covlint.formats.data import DataTable
from covlint.formats.names import EncodedNames
from covlint.formats.profile.raw import RawModule
from covlint.model.inputs.binary import Binary
from covlint.model.inputs.profiles import IndexedProfile, Profile, RawProfile
from covlint.model.inputs.signature import compute_signatures
from covlint.model.matching.build_scripts import BuildScriptDetector
from covlint.model.matching.data_records import (
    compute_binary_fingerprint,
    compute_fingerprint,
    has_matching_hashes,
    has_other_counters,
)
from covlint.model.matching.runs import ProfileRun
from covlint.model.matching.similarity import (
    SIMILARITY_THRESHOLD,
    Similarity,
    SimilarityIndex,
    count_matching_functions,
    get_function_hashes,
)
from covlint.support.arrays import NO_INTS, Hashes, Ints, find_indexes, make_pair_keys

# A checkout or an archive extraction spreads modification times by less than this.
TIMESTAMP_TOLERANCE_SECONDS = 2
# The prefix of the build id of the object that `covlint merge` writes.
MERGE_MARK = b"covlint\0"
# llvm-profdata 15 and older, which read up to this raw version, drop the build ids.
LAST_RAW_VERSION_WITHOUT_INDEXED_IDS = 8
SIGNATURE_IN_NAME = re.compile(r"\d+(?=_\d)")


class MatchEvidence(StrEnum):
    BUILD_ID = "build-id"
    SIGNATURE = "signature"
    RECORDS = "records"


class ProfileOrigin(NamedTuple):
    """The writer of one part of a profile.

    A part is a module of a raw profile; in an indexed profile it is a build id, or all records.
    """

    binaries: list[Binary]
    evidence: MatchEvidence | None = None
    module: int | None = None
    build_id: bytes = b""
    similar_binary: Binary | None = None  # if no binary wrote it
    is_earlier_build: bool = False  # proven to be an earlier build of `similar_binary`
    has_build_script: bool = False  # among its names; checked only if no binary wrote it
    is_other_build: bool = False  # it has the records of `binaries`, but another build id
    has_other_counters: bool = False  # than `similar_binary`, for one name and structural hash

    @property
    def is_from_build_tool(self) -> bool:
        if self.binaries:
            return all(binary.is_build_tool for binary in self.binaries)
        return self.has_build_script


def is_merged_object(binary: Binary) -> bool:
    return binary.build_id.startswith(MERGE_MARK)


def collect_writers(origins: Iterable[list[ProfileOrigin]]) -> set[Binary]:
    """Return the binaries of `origins`. A list that many origins share is iterated only once."""
    lists = {
        id(origin.binaries): origin.binaries
        for profile_origins in origins
        for origin in profile_origins
    }
    return {binary for binaries in lists.values() for binary in binaries}


class ProfileMatching:
    """Computes `origins`: for each profile, the writers of its parts."""

    def __init__(
        self,
        binaries: list[Binary],
        profiles: list[Profile],
        table: DataTable,
        runs: list[ProfileRun],
        modification_times: Mapping[str, float],
        merged_object_paths: Mapping[str, str] = frozendict(),
    ) -> None:
        """`merged_object_paths` has, by profile path, the object that stores its digest."""
        self._merged_objects = list(filter(is_merged_object, binaries))
        self._merged_object_paths = merged_object_paths
        binaries = [binary for binary in binaries if binary.is_linked]
        self._binaries, self._table, self._modification_times = binaries, table, modification_times
        self._profiles = profiles
        self._similarity_index = SimilarityIndex(binaries)
        self._build_scripts = BuildScriptDetector()
        self._by_build_id: dict[bytes, list[Binary]] = defaultdict(list)
        for binary in binaries:
            self._by_build_id[binary.build_id].append(binary)
        self._by_build_id.pop(b"", None)
        self._layout_rows = {
            run.layout.digest: run.sparse_counts.rows for run in runs if run.layout
        }
        self._indexed_rows = {run.profile: run.sparse_counts.rows for run in runs if not run.layout}
        self._same_records_cache: dict[int, list[Binary]] = {}
        self._similarity_cache: dict[int, Similarity | None] = {}
        self._origins_by_content: dict[object, list[ProfileOrigin]] = {}
        self.origins = {profile: self._find_origins(profile) for profile in profiles}

    @cached_property
    def _first_profile_times(self) -> dict[bytes, float]:
        """By build id, the modification time of its oldest raw profile."""
        times, first_times = self._modification_times, dict[bytes, float]()
        for profile in sorted(self._profiles, key=lambda item: times[item.path]):
            for module in profile.modules if isinstance(profile, RawProfile) else ():
                for build_id in module.build_ids:
                    first_times.setdefault(build_id, times[profile.path])
        return first_times

    @cached_property
    def _by_records(self) -> dict[tuple[int, int] | None, list[Binary]]:
        binaries = defaultdict(list)
        for binary in self._binaries:
            binaries[compute_binary_fingerprint(binary)].append(binary)
        return binaries

    @cached_property
    def _by_encoded_names(self) -> dict[tuple[bytes, ...], list[Binary]]:
        """The binaries whose data records cannot be located, by their encoded names."""
        binaries = defaultdict(list)
        for binary in self._by_records.get(None, ()):
            binaries[_get_payloads(binary.contents.names)].append(binary)
        return binaries

    @cached_property
    def _by_signature(self) -> dict[str, list[Binary]]:
        binaries = defaultdict(list)
        for binary in self._binaries:
            for signature in compute_signatures(binary):
                binaries[str(signature)].append(binary)
        return binaries

    def _find_origins(self, profile: Profile) -> list[ProfileOrigin]:
        if isinstance(profile, RawProfile):
            return self._origins_by_content.get(profile.content_key) or self._find_raw_origins(
                profile
            )
        rows = self._indexed_rows.get(profile, NO_INTS)
        if isinstance(profile, IndexedProfile) and len(rows):
            if objects := self._find_merged_objects(profile, rows):
                return [ProfileOrigin(objects, MatchEvidence.RECORDS)]
            return self._find_indexed_origins(profile, rows)
        return []

    def _find_raw_origins(self, profile: RawProfile) -> list[ProfileOrigin]:
        origins = [
            self._add_module_details(self._find_raw_origin(profile, module), index, module)
            for index, module in enumerate(profile.modules)
            if module.counter_count or module.build_ids
        ]
        # Other evidence depends on the path or the age of the profile.
        if all(origin.evidence is MatchEvidence.BUILD_ID for origin in origins):
            self._origins_by_content[profile.content_key] = origins
        return origins

    @cached_property
    def _merged_keys(self) -> dict[Binary, Hashes]:
        return {
            binary: np.sort(make_pair_keys(*get_function_hashes(binary)))
            for binary in self._merged_objects
        }

    def _find_merged_objects(self, profile: IndexedProfile, rows: Ints) -> list[Binary]:
        """Return the objects that `covlint merge` may have written together with `profile`."""
        if object_path := self._merged_object_paths.get(profile.path):
            return [binary for binary in self._merged_objects if binary.path == object_path]
        if profile.build_ids or not self._merged_objects:
            return []
        records = self._table.take_rows(rows)
        # An unused function's placeholder has a record too, with no counts.
        keys = make_pair_keys(records.name_hash, records.func_hash)[records.func_hash != 0]
        objects = [
            binary
            for binary, object_keys in self._merged_keys.items()
            if (find_indexes(object_keys, keys) >= 0).all()
        ]
        stem = os.path.splitext(os.path.abspath(profile.path))[0]
        siblings = [
            binary
            for binary in objects
            if os.path.splitext(os.path.abspath(binary.path))[0] == stem
        ]
        # In another directory, it could equally be llvm-profdata's output for a program.
        return siblings or ([] if self._binaries else objects)

    def _add_module_details(
        self, origin: ProfileOrigin, index: int, module: RawModule
    ) -> ProfileOrigin:
        layout = None if origin.binaries else module.layout
        script_count = self._build_scripts.count_scripts(layout.names) if layout else 0
        return origin._replace(module=index, has_build_script=script_count > 0)

    def _find_raw_origin(self, profile: RawProfile, module: RawModule) -> ProfileOrigin:
        build_id, layout = next(iter(module.build_ids), b""), module.layout
        if build_id in self._by_build_id:
            return ProfileOrigin(
                binaries=self._by_build_id[build_id],
                evidence=MatchEvidence.BUILD_ID,
                build_id=build_id,
            )

        has_records = layout is not None and layout.record_count > 0
        same_records = self._find_binaries_with_same_records(module) if has_records else []
        signature_matches = [
            binary
            for digits in SIGNATURE_IN_NAME.findall(os.path.abspath(profile.path))
            for start in range(len(digits))  # other digits may precede the signature
            for binary in self._by_signature.get(digits[start:], ())
            if binary in same_records
            or (not same_records and _has_same_section_sizes(binary, module, self))
        ]
        for evidence, matches in (
            (MatchEvidence.SIGNATURE, list(dict.fromkeys(signature_matches))),
            (MatchEvidence.RECORDS, same_records),
        ):
            binaries = matches  # not copied: `collect_writers` relies on shared lists
            if build_id:
                binaries = [binary for binary in matches if not binary.build_id]
            if binaries:
                return ProfileOrigin(binaries=binaries, evidence=evidence, build_id=build_id)
        return self._find_other_build_origin(profile, module, same_records)

    def _find_other_build_origin(
        self, profile: RawProfile, module: RawModule, same_records: list[Binary]
    ) -> ProfileOrigin:
        """Return the origin of a `module` whose build is not an input.

        `same_records` has the binaries that differ from that build only in their build id.
        """
        build_id = next(iter(module.build_ids), b"")
        # A build is at least as old as the first profile with its build id.
        written_time = self._first_profile_times.get(
            build_id, self._modification_times[profile.path]
        )
        if same_records:
            newest = max(same_records, key=lambda binary: self._modification_times[binary.path])
            if written_time < self._modification_times[newest.path]:
                return ProfileOrigin(
                    binaries=[], build_id=build_id, similar_binary=newest, is_earlier_build=True
                )
            # A build in another directory has the same records and another build id.
            return ProfileOrigin(
                binaries=same_records,
                evidence=MatchEvidence.RECORDS,
                build_id=build_id,
                is_other_build=True,
            )
        similarity = self._find_most_similar(module)
        if similarity is None:
            return ProfileOrigin([], build_id=build_id)
        return ProfileOrigin(
            binaries=[],
            build_id=build_id,
            similar_binary=similarity.binary,
            # Test programs that link one library are similar too, but ran after being built.
            is_earlier_build=written_time < self._modification_times[similarity.binary.path],
            has_other_counters=similarity.share == 1
            and has_other_counters(self.get_module_records(module), similarity.binary),
        )

    def get_module_records(self, module: RawModule) -> DataTable | None:
        """Return the data records of `module`, or None if it is corrupt."""
        rows = self._layout_rows.get(module.layout.digest) if module.layout else None
        return None if rows is None else self._table.take_rows(rows)

    def _find_binaries_with_same_records(self, module: RawModule) -> list[Binary]:
        if module.layout is None or (records := self.get_module_records(module)) is None:
            return []
        if module.layout.digest not in self._same_records_cache:
            same_names = self._by_encoded_names.get(_get_payloads(module.layout.names), ())
            name_matches = (binary for binary in same_names if has_matching_hashes(records, binary))
            record_matches = self._by_records.get(compute_fingerprint(records), [])
            self._same_records_cache[module.layout.digest] = [*record_matches, *name_matches]
        return self._same_records_cache[module.layout.digest]

    def _find_most_similar(self, module: RawModule) -> Similarity | None:
        if module.layout is None or (records := self.get_module_records(module)) is None:
            return None
        if module.layout.digest not in self._similarity_cache:
            self._similarity_cache[module.layout.digest] = self._similarity_index.find_most_similar(
                records.name_hash
            )
        return self._similarity_cache[module.layout.digest]

    @cached_property
    def _binaries_without_indexed_id(self) -> set[Binary]:
        """The binaries whose build id may be absent from an indexed profile that has others."""
        versions = {binary: max(binary.raw_versions, default=0) for binary in self._binaries}
        newest = max(versions.values(), default=0)
        return {
            binary
            for binary, version in versions.items()
            if not binary.build_id or 0 < version <= LAST_RAW_VERSION_WITHOUT_INDEXED_IDS < newest
        }

    def _match_by_names(
        self, records: DataTable, build_ids: Collection[bytes]
    ) -> tuple[list[Binary], list[Binary]]:
        """Return the writers of `records` and the similar binaries, except those of `build_ids`."""
        keys = np.sort(make_pair_keys(records.name_hash, records.func_hash))
        names = np.sort(records.name_hash)
        writers, similar_binaries = [], []
        for binary in self._similarity_index.find_candidates(names):
            if binary.build_id not in build_ids:
                counts = count_matching_functions(binary, keys, names)
                # A sparse profile omits unexecuted functions, but has no name without its hash.
                if counts.by_name_and_hash == counts.by_name and (
                    not build_ids or binary in self._binaries_without_indexed_id
                ):
                    writers.append(binary)
                elif counts.by_name > SIMILARITY_THRESHOLD * counts.total:
                    similar_binaries.append(binary)
        return writers, similar_binaries

    def _find_indexed_origins(self, profile: IndexedProfile, rows: Ints) -> list[ProfileOrigin]:
        build_ids = dict.fromkeys(profile.build_ids)
        origins = [
            ProfileOrigin(
                binaries=self._by_build_id[build_id],
                evidence=MatchEvidence.BUILD_ID,
                build_id=build_id,
            )
            for build_id in build_ids
            if build_id in self._by_build_id
        ]
        unknown_ids = [build_id for build_id in build_ids if build_id not in self._by_build_id]
        if build_ids and not unknown_ids and not self._binaries_without_indexed_id:
            return origins
        by_records, similar_binaries = self._match_by_names(self._table.take_rows(rows), build_ids)
        if by_records:
            return [ProfileOrigin(by_records, MatchEvidence.RECORDS), *origins]
        if origins and not unknown_ids:
            return origins
        # With several unknown build ids, none can be attributed to a binary.
        unmatched = ProfileOrigin([], build_id=unknown_ids[0] if len(unknown_ids) == 1 else b"")
        written_time = self._modification_times[profile.path]
        stale = [
            unmatched._replace(
                similar_binary=binary,
                is_earlier_build=written_time < self._modification_times[binary.path],
            )
            for binary in similar_binaries
        ]
        return origins + (stale or [unmatched])


def _has_same_section_sizes(binary: Binary, module: RawModule, matching: ProfileMatching) -> bool:
    """Return whether `module` has no data records, and the section sizes of `binary`."""
    container, records = binary.container, matching.get_module_records(module)
    if container is None or (records is not None and len(records.name_hash)):
        return False
    counter_bytes = container.get_section_size(SectionRole.COUNTERS)
    same_counters = counter_bytes in (module.counter_count, 8 * module.counter_count)
    return same_counters and container.get_section_size(SectionRole.NAMES) == module.names_size


def _get_payloads(names: EncodedNames) -> tuple[bytes, ...]:
    return tuple(chunk.payload for chunk in names.chunks)
