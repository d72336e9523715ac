"""Read the lines of a source file for display."""

import os

from covlint.support.files import try_read_bytes
from covlint.toolchain.languages import SOURCE_AND_HEADER_SUFFIXES


def has_source_suffix(path: str) -> bool:
    """Return whether `path` may be printed. A binary can name any file, even a private key."""
    return "\0" not in path and os.path.realpath(path).lower().endswith(SOURCE_AND_HEADER_SUFFIXES)


def read_lines(path: str | None, required_text: bytes = b"") -> list[bytes]:
    """Return the lines of `path`, or [] unless it is a readable source with `required_text`."""
    if not path or not has_source_suffix(path):
        return []
    contents = try_read_bytes(path) or b""
    return contents.splitlines() if required_text in contents else []
