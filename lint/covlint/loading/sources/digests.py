"""Compare possibly changed sources with the MD5 digests that DWARF 5 recorded at compile time."""

from typing import NamedTuple

import numpy as np

from covlint.containers.dwarf.compile_units import read_source_digests
from covlint.containers.objects import ObjectFile
from covlint.model.ownership import normalize_path
from covlint.model.records.contents import BinaryContents
from covlint.model.records.record_table import RecordTable
from covlint.model.sources import FileChange, SourceFile, Sources
from covlint.source.line_digests import compute_md5
from covlint.support.arrays import sort_unique
from covlint.support.errors import SkippedCheck
from covlint.support.files import try_read_bytes
from covlint.support.workers import TaskFailure, WorkerPool, make_star_batch_function

# After a fresh checkout every source is newer than the build, so all need verification.
MAX_DIGEST_BINARIES = 4


class CompiledBinary(NamedTuple):
    file: ObjectFile
    contents: BinaryContents
    modification_time: float


def may_have_digests(file: ObjectFile) -> bool:
    return bool(file.container and file.container.linked and file.container.debug_strings)


def _matches_other_line_endings(source: SourceFile, digest: bytes) -> bool:
    """Return whether `source` has the MD5 `digest` with LF or CRLF: a checkout may convert them."""
    if not source.resolved_path or (text := try_read_bytes(source.resolved_path)) is None:
        return False
    lf_text = text.replace(b"\r\n", b"\n")
    return digest in map(compute_md5, (lf_text, lf_text.replace(b"\n", b"\r\n")))


def _read_recorded_digests(file: ObjectFile, paths: frozenset[str]) -> dict[str, bytes]:
    digests_by_path = read_source_digests(file.extent.open_view(), file.format, paths)
    return {normalize_path(path): digest for path, digest in digests_by_path.items()}


def _select_digest_queries(
    sources: Sources,
    record_table: RecordTable,
    unverified_files: list[int],
    binaries: list[CompiledBinary],
) -> list[tuple[CompiledBinary, list[int]]]:
    """Return linked binaries with debug information, each with the file indexes to verify in it.

    Returns `MAX_DIGEST_BINARIES` + 1 entries if that limit leaves a file unverified.
    """
    needs_digest = np.zeros(len(record_table.paths) + 1, bool)
    queries: list[tuple[CompiledBinary, list[int]]] = []
    for binary in binaries:
        if not may_have_digests(binary.file):
            continue
        needs_digest[
            [
                file
                for file in unverified_files
                if binary.modification_time < sources.files[file].modification_time
            ]
        ] = True
        needs_digest[list(sources.changes)] = True
        files = record_table.start_file[binary.contents.selected_rows]
        if queried_files := sort_unique(files[needs_digest[files]]).tolist():
            queries.append((binary, queried_files))
            unverified_files = sorted(set(unverified_files) - set(queried_files))
        needs_digest[:] = False
        if len(queries) > MAX_DIGEST_BINARIES or not (unverified_files or sources.changes):
            break
    return queries


def apply_source_digests(
    sources: Sources,
    record_table: RecordTable,
    digests: dict[int, bytes],
    binaries: list[CompiledBinary],
    workers: WorkerPool,
) -> Sources:
    """Return `sources` updated by comparing `digests` (by file index) with those in `binaries`.

    A file with the recorded MD5 is unchanged, even if its regions do not match token boundaries.
    """
    queries = (
        _select_digest_queries(sources, record_table, list(digests), binaries) if digests else []
    )
    skipped_checks = [
        SkippedCheck(
            binary.file.path,
            f"was not read for the MD5 of its sources: the limit is {MAX_DIGEST_BINARIES} binaries",
            is_note=True,
        )
        for binary, files in queries[MAX_DIGEST_BINARIES:]
        if not sources.changes.keys() >= set(files)
    ]
    del queries[MAX_DIGEST_BINARIES:]
    items = [
        (binary.file, frozenset(record_table.paths[file] for file in files))
        for binary, files in queries
    ]
    results = workers.map_batches(
        make_star_batch_function(_read_recorded_digests), items, [1] * len(items)
    )
    changes, mismatches = dict(sources.changes), {}
    for (binary, files), recorded_digests in zip(queries, results, strict=True):
        if isinstance(recorded_digests, TaskFailure):
            message = f"was not read for the MD5 of its sources: {recorded_digests.message}"
            skipped_checks.append(SkippedCheck(binary.file.path, message))
            continue
        for file in files:
            digest = recorded_digests.get(normalize_path(record_table.paths[file]))
            if not digest:
                continue
            if digest != digests[file] and not _matches_other_line_endings(
                sources.files[file], digest
            ):
                mismatches[file] = binary.file.path
            elif change := changes.pop(file, None):
                is_in_other_binary = ~np.isin(change.rows, binary.contents.records)
                if is_in_other_binary.any():
                    changes[file] = FileChange(
                        change.rows[is_in_other_binary], change.lines[is_in_other_binary]
                    )
    return sources._replace(
        changes=changes, digest_mismatches=mismatches, skipped_checks=skipped_checks
    )
