"""Single source lines for excerpts, with a cache of recent files."""

from functools import lru_cache

from covlint.output.common import locate_source
from covlint.source.excerpts import read_lines

_read_cached_lines = lru_cache(maxsize=8)(read_lines)


def read_source_line(file: str | None, line: int | None, artifact: str) -> bytes | None:
    """Return line number `line` of `file` as bytes, which columns count; None if it is
    unavailable.
    """
    lines = _read_cached_lines(locate_source(file, artifact)) if file else []
    return lines[line - 1] if line and line <= len(lines) else None


def decode_source_line(raw_line: bytes) -> str:
    return raw_line.decode("utf-8-sig", "replace").replace("\t", "    ")
