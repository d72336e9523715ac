"""Sequential reading of variable-length fields."""

from typing import Literal

from covlint.containers.view import MalformedInputError, View


class Cursor:
    def __init__(self, view: View, offset: int = 0, byte_order: str = "<") -> None:
        self.view, self.offset = view, offset
        self._endianness: Literal["little", "big"] = "little" if byte_order == "<" else "big"

    @property
    def is_at_end(self) -> bool:
        return self.offset >= self.view.size

    def read_integer(self, size: int) -> int:
        _, data, start, view_size = self.view
        file_offset = start + self.offset
        if self.offset + size > view_size:
            raise MalformedInputError(
                f"a section ends inside a {size}-byte field", start + view_size
            )
        self.offset += size
        return int.from_bytes(data[file_offset : file_offset + size], self._endianness)

    def read_uleb(self) -> int:
        if (first_byte := self.read_integer(1)) < 0x80:
            return first_byte
        value, self.offset = self.view.read_uleb(self.offset - 1)
        return value

    def skip_leb(self) -> None:
        """Skip a LEB128 number. A signed number may be too wide for `read_uleb`."""
        while self.read_integer(1) & 0x80:
            pass

    def read_string(self) -> bytes:
        """Read a null-terminated string, and return it without the terminator."""
        string = self.view.read_string(self.offset)
        self.offset += len(string) + 1
        return bytes(string)

    def read_view(self, size: int, description: str) -> View:
        self.offset += size
        return self.view.read_view(self.offset - size, size, description)

    def read_sized_view(self, description: str) -> View:
        """Read a ULEB128 length and that many bytes. `description` names them in an error."""
        return self.read_view(self.read_uleb(), description)

    def read_sized_string(self) -> bytes:
        string_view = self.read_sized_view("a name")
        return string_view.read_prefix(string_view.size)

    def read_remainder(self) -> View:
        return self.read_view(self.view.size - self.offset, "a section")
