"""The shared libraries that the programs need."""

from typing import NamedTuple

from covlint.containers.objects import ObjectFile


class Library(NamedTuple):
    """A non-system library, found at a path from which a program would load it."""

    file: ObjectFile
    needed_by: str  # the path of the first binary that needs it
    is_input: bool  # among the inputs, though perhaps skipped
    user_paths: tuple[str, ...] = ()  # of every binary that needs it directly

    @property
    def build_id(self) -> bytes:
        return self.file.container.build_id if self.file.container else b""
