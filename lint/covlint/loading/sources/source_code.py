"""Read the few sources whose text is needed to distinguish a miscount from correct counts."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from covlint.formats.mapping.mapping_flags import MappingFlag
from covlint.model.counts.variants import has_other_shape
from covlint.model.inputs.binary import Binary
from covlint.model.miscounts.totals import mark_one_column_rust_functions
from covlint.model.records.record_table import RecordTable
from covlint.model.sources import Sources
from covlint.source.syntax import SourceCode
from covlint.support.arrays import Ints, Mask, make_mask


class UnchangedSources:
    """Reads the first-party sources whose text still matches their records."""

    def __init__(
        self, record_table: RecordTable, sources: Sources, changed_files: Iterable[int] = ()
    ) -> None:
        """`changed_files` are file indexes whose text differs, even if the positions match."""
        self._files = sources.files
        changed_rows = np.flatnonzero(sources.has_position_mismatch)
        self._changed_files = {*record_table.start_file[changed_rows].tolist(), *changed_files}

    def read_code(self, file: int, *keywords: bytes) -> SourceCode | None:
        """Return the text of the file with index `file`.

        Return None if it is missing, changed or oversized, or if `keywords` are passed and it
        contains none of them.
        """
        source = self._files.get(file)
        if not (source and source.resolved_path and source.line_count):
            return None
        if file in self._changed_files:
            return None
        try:
            raw_bytes = Path(source.resolved_path).read_bytes()
        except OSError:
            return None
        if keywords and not any(keyword in raw_bytes for keyword in keywords):
            return None
        return SourceCode(raw_bytes)


def _mark_files_of_rows(record_table: RecordTable, rows: Ints | Mask) -> Mask:
    return make_mask(record_table.start_file[rows], len(record_table.paths) + 1)


def _mark_needed_files(record_table: RecordTable) -> Mask:
    """Return a mask of the files whose records alone show that their text is needed."""
    rows = np.flatnonzero(record_table.has_lines & ~record_table.is_rust[record_table.start_file])
    is_needed = _mark_files_of_rows(record_table, rows[has_other_shape(record_table, rows)])
    is_needed |= _mark_files_of_rows(
        record_table, record_table.has_flags(MappingFlag.UNATTACHED_GAP)
    )
    if record_table.combined_flags & MappingFlag.CONSTANT_CONDITION:
        is_flagged = record_table.has_flags(MappingFlag.CONSTANT_CONDITION)
        is_needed |= record_table.mark_files_with_regions(np.flatnonzero(is_flagged))
    return is_needed


def _mark_files_by_keyword(record_table: RecordTable) -> dict[bytes, Mask]:
    """Return, for each keyword, a mask of the files in which it makes a known miscount possible."""
    paths, rows = record_table.paths, np.arange(len(record_table))
    is_swift = _mark_suffixes(paths, (".swift",))
    may_be_cpp = ~_mark_suffixes(paths, (".c", ".rs", ".swift"))
    has_handler = record_table.has_flags(MappingFlag.POSSIBLE_HANDLER)
    is_one_column = mark_one_column_rust_functions(record_table, rows)
    return {
        b"catch": may_be_cpp & _mark_files_of_rows(record_table, has_handler),
        b"derive": _mark_files_of_rows(record_table, is_one_column),
    } | dict.fromkeys((b"where", b"for case", b"await case"), is_swift)


def _mark_suffixes(paths: list[str], suffixes: tuple[str, ...]) -> Mask:
    """Return, for each of `paths` and then for NO_FILE, whether it has one of `suffixes`."""
    return np.array([*(path.endswith(suffixes) for path in paths), False])


def read_source_code(
    record_table: RecordTable, sources: Sources, binaries: Iterable[Binary] = ()
) -> dict[int, SourceCode]:
    """Return the needed sources by file index, except oversized files and changed files."""
    is_needed, files_by_keyword = (
        _mark_needed_files(record_table),
        _mark_files_by_keyword(record_table),
    )
    if any(binary.container and "setjmp" in binary.container.calls for binary in binaries):
        is_needed |= _mark_suffixes(record_table.paths, (".c",))  # for `unreached-call`
    for file, source in sources.files.items():
        if source.mentions_runtime or source.mentions_consteval:
            is_needed[file] = True
    unchanged, code_by_file = UnchangedSources(record_table, sources), {}
    for file in np.flatnonzero(np.any([is_needed, *files_by_keyword.values()], axis=0)).tolist():
        keywords = [keyword for keyword, files in files_by_keyword.items() if files[file]]
        if code := unchanged.read_code(file, *(() if is_needed[file] else keywords)):
            code_by_file[file] = code
    return code_by_file
