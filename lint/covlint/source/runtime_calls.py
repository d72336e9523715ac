"""Find the calls of the profile runtime's interface in source text."""

import re
from collections.abc import Iterator
from enum import StrEnum

RUNTIME_PREFIX = b"__llvm_profile_"


class RuntimeFunction(StrEnum):
    WRITE_FILE = "__llvm_profile_write_file"
    DUMP = "__llvm_profile_dump"  # also disables the write at exit
    RESET_COUNTERS = "__llvm_profile_reset_counters"


_CALL_OR_DECLARATION = re.compile(rf"({'|'.join(RuntimeFunction)})\s*\(\s*\)".encode())
_DECLARATION_PREFIX = re.compile(rb"\b(?:void|int|fn|func)\s+\Z")
_MAX_PREFIX_LENGTH = 40


def iterate_runtime_calls(text: bytes) -> Iterator[tuple[RuntimeFunction, int]]:
    """Yield the function and the offset of each call in `text`, which has no comments."""
    for match in _CALL_OR_DECLARATION.finditer(text):
        offset = match.start()
        if not _DECLARATION_PREFIX.search(text, max(offset - _MAX_PREFIX_LENGTH, 0), offset):
            yield RuntimeFunction(match[1].decode()), offset
