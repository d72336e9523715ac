"""Read gcov notes and data files, and pair each data file with its notes."""

import os
from collections import defaultdict
from pathlib import PurePath

from covlint.formats import gcov
from covlint.loading.input_file import FileKind, InputFile
from covlint.loading.readers.gcov_objects import find_misplaced_data
from covlint.loading.sources.gcov_sources import GcovSourceReader
from covlint.model.inputs.gcov import GcovFile, get_notes_path
from covlint.toolchain.releases import Release


def read_gcov(input_file: InputFile) -> gcov.GcovNotes | gcov.GcovData:
    return (gcov.decode_notes if input_file.kind is FileKind.NOTES else gcov.decode_data)(
        input_file.open_view()
    )


def make_gcov_inputs(
    contents_by_file: dict[InputFile, gcov.GcovNotes | gcov.GcovData],
    release: Release,
    source_reader: GcovSourceReader,
) -> list[GcovFile]:
    """Return an input for each file of `contents_by_file`, in the same order."""
    notes = {
        input_file: GcovFile(
            input_file.path,
            input_file.is_explicit,
            release,
            contents,
            source_reader.read_sources(input_file.path, contents),
            misplaced_data=find_misplaced_data(input_file.path),
        )
        for input_file, contents in contents_by_file.items()
        if isinstance(contents, gcov.GcovNotes)
    }
    index = _NotesIndex(list(notes.values()))
    return [
        notes.get(input_file)
        or GcovFile(
            input_file.path,
            input_file.is_explicit,
            release,
            contents,
            {},
            index.find_notes(input_file.path, contents.header),
        )
        for input_file, contents in contents_by_file.items()
    ]


def _list_notes_path_suffixes(path: str) -> list[tuple[str, ...]]:
    """Return the component suffixes of the notes path that belongs to `path`, longest first."""
    parts = PurePath(os.path.abspath(get_notes_path(path))).parts
    return [parts[start:] for start in range(len(parts))]


class _NotesIndex:
    def __init__(self, notes: list[GcovFile]) -> None:
        self._notes_by_suffix: dict[tuple[str, ...], list[GcovFile]] = defaultdict(list)
        for file in notes:
            for suffix in _list_notes_path_suffixes(file.path):
                self._notes_by_suffix[suffix].append(file)

    def find_notes(self, data_path: str, header: gcov.GcovHeader | None) -> GcovFile | None:
        """Return the notes with the longest path suffix in common with `data_path`, or None.

        `header` breaks ties. `GCOV_PREFIX` and `GCOV_PREFIX_STRIP` replace the prefix of a data
        file's path and keep its suffix.
        """
        closest = next(
            filter(None, map(self._notes_by_suffix.get, _list_notes_path_suffixes(data_path))), []
        )
        if len(closest) == 1:
            return closest[0]
        return next((notes for notes in closest if notes.header == header), None)
