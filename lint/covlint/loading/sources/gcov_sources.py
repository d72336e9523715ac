"""Compare the sources that gcov notes name with the files on disk."""

import os
import re
from collections import defaultdict
from functools import cache

import numpy as np

from covlint.formats.gcov import GcovNotes, NotesFunction
from covlint.loading.sources import finder
from covlint.loading.sources.finder import SourceLocator
from covlint.model.inputs.gcov import GcovSource
from covlint.source.positions import SourceText
from covlint.support.errors import SkippedCheck
from covlint.support.files import stat_regular_file, try_read_bytes
from covlint.toolchain.languages import C_AND_CPP_SUFFIXES
from covlint.toolchain.paths import is_system_path

_LINE_DIRECTIVE = re.compile(rb"^[ \t]*#[ \t]*(line\b|\d)", re.MULTILINE)


def _read_source_text(path: str) -> SourceText | None:
    raw_bytes = try_read_bytes(path)
    return None if raw_bytes is None else SourceText.from_bytes(raw_bytes)


def _count_lines(path: str) -> int | None:
    """Return the number of lines in the file `path`, or None if it cannot be read."""
    text = _read_source_text(path)
    return text.line_count if text else None


def _find_shifted_line(path: str, notes_path: str, functions: list[NotesFunction]) -> int | None:
    """Return the first line of `path` where one of `functions` no longer starts, or None.

    gcc records the position of each function's name. A single mismatch among several positions is
    not evidence of an edit.
    """
    positions = sorted(
        {(function.line, function.column) for function in functions if function.column}
    )
    source_status, notes_status = stat_regular_file(path), stat_regular_file(notes_path)
    is_newer = source_status and notes_status and source_status.st_mtime > notes_status.st_mtime
    if not (positions and is_newer and path.endswith(C_AND_CPP_SUFFIXES)):
        return None
    if (text := _read_source_text(path)) is None or _LINE_DIRECTIVE.search(text.get_file_bytes()):
        return None
    line, column = np.array(positions).T
    shifted_lines = line[~text.starts_token(line, column) & ~text.has_ambiguous_columns(line)]
    return int(shifted_lines[0]) if len(shifted_lines) >= min(len(positions), 2) else None


class GcovSourceReader:
    """Caches its results by path, since many notes files name the same headers."""

    def __init__(self) -> None:
        self._locator = SourceLocator(skip_hidden=True)
        self._find_moved_path = cache(self._locator.find_by_required_suffix)
        self._count_lines, self._get_real_path = cache(_count_lines), cache(os.path.realpath)
        self._compared_paths: set[str] = set()
        self._unreadable_checks: list[SkippedCheck] = []

    @property
    def skipped_checks(self) -> list[SkippedCheck]:
        if not self._locator.is_search_truncated:
            return self._unreadable_checks
        message = (
            "was not searched completely for moved gcov sources: "
            f"the search stops after {finder.MAX_SEARCHED_FILES:,} files"
        )
        fix = "run covlint in the directory that contains the sources"
        return [*self._unreadable_checks, SkippedCheck(os.curdir, message, fix)]

    def read_sources(self, notes_path: str, notes: GcovNotes) -> dict[str, GcovSource]:
        """Return the sources of `notes` other than system headers, by their recorded name."""
        if notes.defects:
            return {}
        functions_by_name = defaultdict(list)
        for function in notes.functions:
            if function.file and not function.is_artificial:
                functions_by_name[function.file].append(function)
        return {
            name: self._read_source(name, functions, notes.directory, notes_path)
            for name, functions in functions_by_name.items()
            if not is_system_path(name.replace("\\", "/"))
        }

    def _read_source(
        self, name: str, functions: list[NotesFunction], compilation_dir: str, notes_path: str
    ) -> GcovSource:
        last_line = max(max(function.line, function.end_line) for function in functions)
        recorded_path = os.path.join(compilation_dir, name)
        compiled_path = os.path.normpath(recorded_path) if os.path.isabs(recorded_path) else None
        source = GcovSource(name, compiled_path, last_line)
        matches = self._locator.resolve_like_gcov(name, compilation_dir, notes_path)
        if not matches:
            return source._replace(moved_path=self._find_moved_path(name))
        # Several files may have this name. If any is long enough, none is reported as changed.
        longest_path = max(matches, key=lambda path: self._count_lines(path) or 0)
        resolved_path, line_count = os.path.normpath(longest_path), self._count_lines(longest_path)
        if line_count is None and not os.access(longest_path, os.R_OK):
            message = "was not compared with its gcov notes: it is not readable"
            self._unreadable_checks.append(
                SkippedCheck(resolved_path, message, fix="grant read permission")
            )
        shifted_line = None
        if len(matches) == 1 and resolved_path not in self._compared_paths:
            self._compared_paths.add(resolved_path)
            shifted_line = _find_shifted_line(longest_path, notes_path, functions)
        return source._replace(
            resolved_path=resolved_path,
            line_count=line_count,
            shifted_line=shifted_line,
            real_path=self._get_real_path(longest_path),
        )
