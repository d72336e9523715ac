"""Read the metadata of the merged artifacts among the inputs, and pair each with its profile."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from functools import cached_property

from covlint.containers.elf.tables import Elf
from covlint.containers.objects import ObjectFile
from covlint.containers.view import MalformedInputError
from covlint.formats.artifact_metadata import (
    SECTION_NAME,
    ArtifactMetadata,
    MetadataError,
    decode_metadata,
)
from covlint.model.artifacts import Artifact
from covlint.support.workers import TaskFailure, WorkerPool, make_batch_function


def _read_metadata(file: ObjectFile) -> ArtifactMetadata | None:
    """Return None for format version 1. Raise `MetadataError` if the metadata is unusable."""
    try:
        elf, name = Elf(file.extent.open_view()), SECTION_NAME.encode()
        if not (rows := elf.index_sections_by_name(name).get(name)):
            return None
        section = elf.read_contents(elf.read_section_header(rows[0]))
    except MalformedInputError as error:
        raise MetadataError(f"has corrupt metadata: {error}") from None
    return decode_metadata(section.read_prefix(section.size))


def _compute_file_digest(path: str) -> str | None:
    """Return the SHA-256 of the file `path`, or None if it cannot be read."""
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def _get_stem(path: str) -> str:
    return os.path.splitext(os.path.abspath(path))[0]


class _ProfilePairer:
    """Finds the profile of a merged object among the indexed profiles `profile_paths`."""

    def __init__(self, profile_paths: Sequence[str], object_paths: Iterable[str]) -> None:
        self._paths_by_stem = {_get_stem(path): path for path in profile_paths}
        object_stems = set(map(_get_stem, object_paths))
        self._separate_paths = [
            path for path in profile_paths if _get_stem(path) not in object_stems
        ]

    @cached_property
    def _separate_paths_by_digest(self) -> dict[str | None, str]:
        """The profiles that are not beside a merged object, and are not paired yet."""
        return {_compute_file_digest(path): path for path in self._separate_paths}

    def make_artifact(
        self, object_path: str, metadata: ArtifactMetadata | TaskFailure | None
    ) -> Artifact:
        if isinstance(metadata, TaskFailure):
            return Artifact(object_path=object_path, defect=metadata.message)
        sibling_path = self._paths_by_stem.get(_get_stem(object_path))
        sibling_digest = _compute_file_digest(sibling_path) if sibling_path else None
        if metadata is None:
            if sibling_digest is None:
                return Artifact(object_path=object_path)
            run_id = f"{_compute_file_digest(object_path)}{sibling_digest}"
            return Artifact(
                object_path=object_path,
                profile_path=sibling_path,
                run_ids=frozenset([hashlib.sha256(run_id.encode()).hexdigest()]),
            )
        profile_path = sibling_path
        if sibling_digest != metadata.profile_digest:
            profile_path = self._separate_paths_by_digest.pop(metadata.profile_digest, None)
        if sibling_path and not profile_path:
            defect = (
                f"was not written together with {sibling_path}: that has the SHA-256 "
                f"{(sibling_digest or '')[:12]}..., expected {metadata.profile_digest[:12]}..."
            )
            return Artifact(object_path=object_path, metadata=metadata, defect=defect)
        return Artifact(
            object_path=object_path,
            profile_path=profile_path,
            metadata=metadata,
            run_ids=frozenset(metadata.run_ids if profile_path else ()),
        )


def read_artifacts(
    objects: Sequence[ObjectFile], profile_paths: Sequence[str], workers: WorkerPool
) -> list[Artifact]:
    """Return an artifact for each of `objects`, which `covlint merge` wrote.

    `profile_paths` lists the indexed profiles among the inputs.
    """
    if not objects:
        return []
    weights = [file.extent.size for file in objects]
    results = workers.map_batches(make_batch_function(_read_metadata), objects, weights)
    pairer = _ProfilePairer(profile_paths, (file.path for file in objects))
    return [
        pairer.make_artifact(file.path, metadata)
        for file, metadata in zip(objects, results, strict=True)
    ]
