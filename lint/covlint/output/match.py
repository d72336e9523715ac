"""Text output of `covlint match`."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import zip_longest
from typing import IO

from covlint.commands.match import ProfileMatch
from covlint.output.table import fits_width, write_table
from covlint.support.escaping import escape_text

NONE = "(none)"
MAX_LISTED = 3  # more profiles of one program than this share a row


def write_origins(
    out: IO[str], matches: Iterable[ProfileMatch], unprofiled: Iterable[str], width: int
) -> None:
    groups: dict[tuple[tuple[str, ...], str], list[str]] = {}
    for match in matches:
        groups.setdefault((tuple(match.binaries), match.by or ""), []).append(match.path)
    rows = [
        ("PROFILE", "BINARY", "BY"),
        *(
            row
            for (binaries, evidence), paths in groups.items()
            for row in _make_rows(paths, binaries, evidence)
        ),
        *((NONE, path, "") for path in unprofiled),
    ]
    write_table(out, rows, width=width)


def _make_rows(
    profiles: list[str], binaries: tuple[str, ...], evidence: str
) -> Iterator[tuple[str, ...]]:
    """Yield the table rows for `profiles`, with one row for each of the `binaries` that wrote
    them.
    """
    for profile in profiles if len(profiles) <= MAX_LISTED else [_summarize_paths(profiles)]:
        yield from zip_longest([profile], binaries or [NONE], [evidence], fillvalue="")


def _summarize_paths(paths: list[str]) -> str:
    """Return a glob for `paths`, then their number: a truncated cell loses its start."""
    try:
        directory = os.path.commonpath(map(os.path.dirname, paths))
    except ValueError:  # relative and absolute paths, or several drives
        directory = ""
    return f"{os.path.join(directory, '*')} ({len(paths):,} files)"


def write_file_names(out: IO[str], names: Mapping[str, list[str]], width: int) -> None:
    """Write the profile file `names` of each binary. They are never truncated to fit `width`."""
    rows = [("BINARY", "WRITES"), *((label, " or ".join(files)) for label, files in names.items())]
    if fits_width(rows, width):
        write_table(out, rows)
        return
    for label, files in names.items():
        out.write(f"{escape_text(label)}\n  " + "\n  or ".join(map(escape_text, files)) + "\n")
