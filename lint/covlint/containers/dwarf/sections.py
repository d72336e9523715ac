"""Debug sections, which are decompressed and relocated on demand."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

from covlint.containers.decompression import CHUNK_SIZE, Decompressor, compute_ratio_limit
from covlint.containers.view import MAX_NAME_LENGTH, MalformedInputError, View
from covlint.support import limits

# The offset of a field -> the value that a linker would write there, or None without a relocation.
RelocationResolver = Callable[[int], int | None]


class DebugSection:
    """An uncompressed debug section. `size` is an upper bound on its length."""

    def __init__(
        self, contents: View, resolve_relocation: RelocationResolver | None = None
    ) -> None:
        self._contents = contents
        self.resolve_relocation = resolve_relocation
        self.size = contents.size

    def read_prefix(self, end: int) -> View:
        """Return the section from its start to at least offset `end`, or all of it if shorter."""
        return self._contents

    def read_name(self, offset: int) -> bytes:
        """Return the string at `offset`, truncated to MAX_NAME_LENGTH bytes."""
        return bytes(self.read_prefix(offset + MAX_NAME_LENGTH).read_name(offset))


class CompressedSection(DebugSection):
    """A debug section that is decompressed only as far as it is read."""

    def __init__(
        self, path: str, decompressor: Decompressor, resolve_relocation: RelocationResolver | None
    ) -> None:
        self._output = bytearray()
        super().__init__(View(path, cast(bytes, self._output), 0, 0), resolve_relocation)
        self._decompressor = decompressor
        ratio_limit = compute_ratio_limit(decompressor.compressed_size)
        self.size = min(limits.MAX_INFLATED_SECTION_BYTES, ratio_limit)

    def read_prefix(self, end: int) -> View:
        if end > self.size:
            raise MalformedInputError(
                f"offset {end:#x} in a compressed debug section exceeds the limit of {self.size:#x}"
            )
        if (missing_size := end - len(self._output)) > 0:
            self._output += self._decompressor.read_output(max(missing_size, CHUNK_SIZE))
            self._contents = self._contents._replace(size=len(self._output))
        return self._contents


EMPTY_SECTION = DebugSection(View("", b"", 0, 0))


@dataclass(frozen=True, kw_only=True)
class DebugInfo:
    """The debug sections of an object file."""

    sections: dict[bytes, DebugSection]  # by name, without the prefix `.debug_`
    byte_order: str
    linked: bool

    def get_section(self, name: bytes) -> DebugSection:
        """Return the section `.debug_<name>`, or an empty section if it is absent."""
        return self.sections.get(name, EMPTY_SECTION)
