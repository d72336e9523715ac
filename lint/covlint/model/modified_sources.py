"""Decide whether the current text of a source is the one that its reported counts belong to."""

from covlint.model.build import Build
from covlint.model.records.record_set import NO_BINARY
from covlint.toolchain.cargo import DOCTEST_CRATE


def is_source_modified(build: Build, file: int) -> bool:
    """Return whether the text of `file` no longer matches a binary whose counts are reported.

    A superseded binary is no evidence, and the regions of a doctest never match.
    """
    if (change := build.sources.changes.get(file)) is None:
        return False
    record_set = build.counts.actual.record_set
    rows = change.rows[record_set.binary_index[change.rows] != NO_BINARY]
    return not all(DOCTEST_CRATE.search(record_set.get_name(row) or b"") for row in rows.tolist())
