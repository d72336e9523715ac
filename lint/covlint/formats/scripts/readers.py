"""Determine whether a later command of a script reads the profile that a pattern names."""

import posixpath
import re
from bisect import bisect_left
from fnmatch import fnmatchcase
from functools import cached_property

from covlint.formats.scripts.syntax import WORD, strip_quotes

READER_COMMAND = re.compile(
    r"""(?:(?i:profdata)[-\w.]{0,40}[})"']*[ \t]+merge|\bcovlint|(?<![-\w./])(?:mv|cp))"""
    rf"(?P<arguments>(?:(?:[ \t]|\\\n)++{WORD})++)"
)
BLOCK_DELIMITER = re.compile(r"(?<![^\s;)])(?:(?P<start>do|\{)|done|\})(?![^\s;|&)])")
WORKING_DIRECTORY = re.compile(r"^\$[{(]?(?:PWD|pwd|CURDIR)[})]?/")


def normalize_path(path: str) -> str:
    """Return `path` in one spelling: `$PWD/a`, `./a` and `a` are all `a`."""
    return posixpath.normpath(WORKING_DIRECTORY.sub("", path))


class ProfileReaders:
    """The commands of a script that merge, copy or move files."""

    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def _commands(self) -> list[tuple[int, list[str]]]:
        """The offset and the normalized arguments of each command, in script order."""
        return [
            (
                match.start(),
                [
                    normalize_path(strip_quotes(word))
                    for word in re.findall(WORD, match["arguments"])
                ],
            )
            for match in READER_COMMAND.finditer(self._text)
        ]

    @cached_property
    def _last_offsets(self) -> dict[str, int]:
        return {word: offset for offset, arguments in self._commands for word in arguments}

    def is_named_after(self, path: str, offset: int) -> bool:
        """Return whether a command after `offset` has exactly `path` as an argument."""
        return self._last_offsets.get(path, -1) > offset

    def is_read_before_overwrite(self, path: str, start: int, end: int) -> bool:
        """Return whether `path`, written at offset `start`, is read before offset `end`.

        The reader must be in the loop or function that contains `start`, since that can run again.
        """
        first, last = (bisect_left(self._commands, (offset, [])) for offset in (start, end))
        for index in range(first, last):
            offset, arguments = self._commands[index]
            if any(fnmatchcase(path, word) or path.startswith(f"{word}/") for word in arguments):
                return not self._leaves_block(start, offset)
        return False

    def _leaves_block(self, start: int, end: int) -> bool:
        """Return True if the block that contains offset `start` ends before offset `end`."""
        depth = 0
        for delimiter in BLOCK_DELIMITER.finditer(self._text, start, end):
            depth += 1 if delimiter["start"] else -1
            if depth < 0:
                return True
        return False
