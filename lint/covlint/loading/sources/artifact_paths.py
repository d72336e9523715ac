"""Report the sources of artifacts from several checkouts under the paths of one checkout."""

import os
import posixpath
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from covlint.formats.artifact_metadata import ArtifactMetadata
from covlint.model.artifacts import Artifact
from covlint.model.ownership import normalize_path
from covlint.model.sources import Sources
from covlint.source.line_digests import compute_text_digest
from covlint.support.files import find_repository_root, try_read_bytes


@dataclass(frozen=True, kw_only=True)
class ArtifactPaths:
    root: str | None = None  # the selected checkout; None if no artifact has metadata
    targets: Mapping[str, str] = frozendict()  # normalized stored path -> its path under `root`
    text_digests: Mapping[str, str] = frozendict()  # by normalized stored path


def read_text_digest(path: str) -> str | None:
    """Return the text digest of the file `path`, or None if it cannot be read."""
    text = try_read_bytes(path)
    return None if text is None else compute_text_digest(text)


def _is_checkout_of(directory: str, metadata: ArtifactMetadata) -> bool:
    """Return whether `directory` has a source of the artifact, with the same name and text."""
    return any(
        read_text_digest(os.path.join(directory, source.name)) == source.text_digest
        for source in metadata.sources
        if source.name and source.text_digest
    )


def _is_mapped_by_programs(metadata: ArtifactMetadata, program_paths: Collection[str]) -> bool:
    return any(source.name and source.path in program_paths for source in metadata.sources)


def _select_root(all_metadata: list[ArtifactMetadata], program_paths: Collection[str]) -> str:
    """Return the checkout of the programs, else the current one, else that of an artifact."""
    for metadata in all_metadata:
        if _is_mapped_by_programs(metadata, program_paths):
            return metadata.root
    local_root = normalize_path(find_repository_root())
    if any(
        metadata.root == local_root or _is_checkout_of(local_root, metadata)
        for metadata in all_metadata
    ):
        return local_root
    roots = sorted(metadata.root for metadata in all_metadata)
    return next(filter(os.path.isdir, roots), roots[0])


def find_artifact_paths(
    artifacts: Sequence[Artifact], program_paths: Iterable[str]
) -> ArtifactPaths:
    """Return one path for each source name in `artifacts`.

    `program_paths` has the source paths that the other binaries map.
    """
    if not (all_metadata := [artifact.metadata for artifact in artifacts if artifact.metadata]):
        return ArtifactPaths()
    program_paths = set(program_paths)
    root = _select_root(all_metadata, program_paths)
    # Keep a stored spelling that already leads to the file: it may be relative, or a symlink.
    paths_by_name: dict[str, str] = {}
    targets = {}
    for metadata in sorted(all_metadata, key=lambda metadata: metadata.root != root):
        # An artifact proves nothing about a later build in its checkout, whose paths must stay.
        keeps_paths = _is_mapped_by_programs(metadata, program_paths)
        if keeps_paths and metadata.root != root:
            continue
        for source in metadata.sources:
            if source.name is None:
                continue
            path = posixpath.join(root, source.name)
            if metadata.root == root or normalize_path(os.path.abspath(source.path)) == path:
                path = source.path
            target = paths_by_name.setdefault(source.name, path)
            if target != source.path and not keeps_paths:
                targets[normalize_path(source.path)] = target
    text_digests = {
        normalize_path(source.path): source.text_digest
        for metadata in all_metadata
        for source in metadata.sources
        # A program may have been built from a later text than the artifact.
        if source.text_digest and source.path not in program_paths
    }
    return ArtifactPaths(root=root, targets=targets, text_digests=text_digests)


def read_local_digests(artifacts: Sequence[Artifact], sources: Sources) -> dict[int, str]:
    """Return the text digest of each readable source by file index, if any artifact has digests."""
    if not any(artifact.metadata for artifact in artifacts):
        return {}
    return {
        file: digest
        for file, source in sources.files.items()
        if source.resolved_path and (digest := read_text_digest(source.resolved_path))
    }
