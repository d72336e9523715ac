"""The function names that compilers store in coverage data."""

import re

# clang prefixes a function with internal linkage with the base name of the main source file.
LOCAL_PREFIX = re.compile(rb"([^:\[]+\.[\w+]+|<unknown>|<stdin>|-)[:;](?=.)")


def get_file_prefix(name: bytes | None) -> bytes | None:
    """Return the file name that `name` starts with, or None if it has no such prefix."""
    match = LOCAL_PREFIX.match(name or b"")
    return match[1] if match else None
