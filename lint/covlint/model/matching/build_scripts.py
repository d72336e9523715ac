"""Detect cargo build scripts by the function names in their profiles."""

import re

from covlint.formats.names import SEPARATOR, Chunk, EncodedNames

_CRATE_PREFIX = b"build_script_"
_MAIN = re.compile(rb"\d+build_script_\w+?4main")


def _count_main_functions(chunk: Chunk) -> int:
    if _CRATE_PREFIX not in (text := chunk.decompress_payload()):
        return 0
    return sum(
        bool(_MAIN.search(name)) and name.endswith((b"4main", b"E"))
        for name in text.split(SEPARATOR)
        if _CRATE_PREFIX in name
    )


class BuildScriptDetector:
    """Caches its result by chunk, since hundreds of profiles may have the same names."""

    def __init__(self) -> None:
        self._by_payload: dict[bytes, int] = {}

    def count_scripts(self, names: EncodedNames) -> int:
        """Return the number of build scripts whose `main` is in `names`."""
        for chunk in names.chunks:
            if chunk.payload not in self._by_payload:
                self._by_payload[chunk.payload] = _count_main_functions(chunk)
        return sum(self._by_payload[chunk.payload] for chunk in names.chunks)
