"""Find the data file that the object of a gcov notes file writes.

The compiler stores the absolute path of the data file in the object, so the path does not change
if the object and its notes are copied to another directory.
"""

import os
import re

from covlint.containers.view import View
from covlint.model.inputs.gcov import DATA_SUFFIX, MisplacedData, get_notes_path
from covlint.support.files import stat_regular_file

OBJECT_SUFFIXES = (".o", ".obj")
MAX_PATH_LENGTH = 4096
_ABSOLUTE_PATH = re.compile(rb"(?:[A-Za-z]:)?[/\\].*", re.DOTALL)


def _read_data_path(object_path: str, data_name: str) -> str | None:
    """Return the absolute path in `object_path` that ends with `data_name`, or None."""
    if stat_regular_file(object_path) is None or not os.access(object_path, os.R_OK):
        return None
    view, name = View.open_file(object_path), os.fsencode(data_name)
    if (name_offset := view.find_bytes(name + b"\0")) < 0:
        return None
    preceding_view = view.clip_view(name_offset - MAX_PATH_LENGTH, MAX_PATH_LENGTH)
    directory = preceding_view.read_prefix(MAX_PATH_LENGTH).rpartition(b"\0")[2]
    match = _ABSOLUTE_PATH.search(directory)
    return os.fsdecode(match[0] + name) if match and directory.endswith((b"/", b"\\")) else None


def find_misplaced_data(notes_path: str) -> MisplacedData | None:
    """Return the existing data file that the object of `notes_path` writes in another directory.

    Return None if the notes have a data file beside them, or no object.
    """
    stem = os.path.splitext(notes_path)[0]
    if os.path.exists(stem + DATA_SUFFIX):
        return None
    for suffix in OBJECT_SUFFIXES:
        data_path = _read_data_path(stem + suffix, os.path.basename(stem) + DATA_SUFFIX)
        if data_path and stat_regular_file(data_path):
            return MisplacedData(data_path, os.path.isfile(get_notes_path(data_path)))
    return None
