"""Recognise what a cargo build script compiles to test a compiler flag, as the `cc` crate does."""

import os
import re

from covlint.formats.names import hash_name
from covlint.model.records.contents import BinaryContents
from covlint.toolchain.cargo import BUILD_HASH

# `build/PACKAGE-HASH/out`, or `build/PACKAGE/HASH/out` since cargo 1.100.
_CARGO_OUTPUT_DIRECTORY = re.compile(rf"/build/[^/]+[-/]{BUILD_HASH}/out/")


def is_compiler_probe(path: str, contents: BinaryContents) -> bool:
    """Return whether `path` is in `OUT_DIR` and has only a `main`, from a source in `OUT_DIR`.

    Any other binary in that directory may have first-party code.
    """
    if len(contents.selected_indexes) != 1:
        return False
    record_table, row = contents.record_table, int(contents.selected_rows[0])
    match = _CARGO_OUTPUT_DIRECTORY.search(os.path.abspath(path).replace(os.sep, "/"))
    if match is None or int(record_table.name_hash[row]) != hash_name(b"main"):
        return False
    return match[0] in (record_table.get_start_path(row) or "").replace("\\", "/")
