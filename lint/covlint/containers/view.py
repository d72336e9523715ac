"""Bounds-checked access to a file, or to the part of one that is an archive member."""

import mmap
import os
import re
import struct
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

lazy import numpy as np  # format detection must not import NumPy
lazy from numpy.typing import NDArray

from covlint.support.errors import CovlintError
from covlint.support.files import open_descriptor, read_descriptor

Buffer = bytes | mmap.mmap

# For a smaller file, mmap is slower than reading.
MMAP_THRESHOLD = 1 << 20
MAX_NAME_LENGTH = 4096
SHORT_NAME_LENGTH = 64  # enough for any section, symbol or message that covlint searches for
FILE_TRUNCATED_MESSAGE = "the file shrank while it was being read"
_NOT_ZERO = re.compile(rb"[^\0]")


class MalformedInputError(Exception):
    """The structure of a file is invalid. The caller that opened it records the error and
    continues.

    `offset` is the file offset of the defect, or None if it is unknown.
    """

    def __init__(self, detail: str, offset: int | None = None) -> None:
        super().__init__(detail)
        self.offset = offset


class Extent(NamedTuple):
    """The file range of a view, from which another process can reopen it."""

    path: str
    start: int
    size: int

    def open_view(self) -> View:
        file_view = View.open_file(self.path)
        if self.start + self.size > file_view.size:
            raise CovlintError(FILE_TRUNCATED_MESSAGE)
        return file_view.read_view(self.start, self.size, "the object")


class View(NamedTuple):
    """A range of a file. Offsets are relative to `start`.

    A method with a `description` parameter raises MalformedInputError if the range is out of
    bounds, and uses `description` as the subject of the message.
    """

    path: str
    data: Buffer  # the whole file
    start: int
    size: int

    @staticmethod
    def open_file(path: str) -> View:
        data: Buffer
        descriptor = open_descriptor(path)
        try:
            if (size := os.fstat(descriptor).st_size) < MMAP_THRESHOLD:
                data = read_descriptor(descriptor, size)
            else:
                data = mmap.mmap(descriptor, 0, access=mmap.ACCESS_READ)
        finally:
            os.close(descriptor)
        return View(path, data, 0, len(data))

    @property
    def extent(self) -> Extent:
        return Extent(self.path, self.start, self.size)

    def check_range(self, offset: int, size: int, description: str) -> int:
        """Return the file offset of `offset`, after checking that `size` bytes are available
        there.
        """
        if offset < 0 or size < 0 or offset + size > self.size:
            raise MalformedInputError(
                f"{description} needs {size:,} bytes at offset {offset:#x}, but the file ends at "
                f"{self.size:#x}",
                self.start + min(max(offset, 0), self.size),
            )
        return self.start + offset

    def read_view(self, offset: int, size: int, description: str) -> View:
        return View(self.path, self.data, self.check_range(offset, size, description), size)

    def read_bytes(self, offset: int, size: int, description: str) -> bytes:
        file_offset = self.check_range(offset, size, description)
        return self.data[file_offset : file_offset + size]

    def read_prefix(self, size: int) -> bytes:
        """Return the first `size` bytes, or all bytes if the view is shorter."""
        return self.data[self.start : self.start + min(size, self.size)]

    def unpack_struct(self, layout: str, offset: int, description: str) -> tuple[Any, ...]:
        return struct.unpack_from(
            layout, self.data, self.check_range(offset, struct.calcsize(layout), description)
        )

    def read_array(
        self, dtype: np.dtype[Any], offset: int, count: int, description: str
    ) -> NDArray[Any]:
        """Return `count` elements of `dtype` at `offset`, without copying them."""

        return np.frombuffer(
            self.data, dtype, count, self.check_range(offset, count * dtype.itemsize, description)
        )

    def find_bytes(self, needle: bytes, offset: int = 0) -> int:
        """Return the first offset of `needle` at or after `offset`, or -1 if it is absent."""
        file_offset = self.data.find(needle, self.start + offset, self.start + self.size)
        return file_offset - self.start if file_offset >= 0 else -1

    def find_last_bytes(self, needle: bytes) -> int:
        """Return the last offset of `needle`, or -1 if it is absent."""
        file_offset = self.data.rfind(needle, self.start, self.start + self.size)
        return file_offset - self.start if file_offset >= 0 else -1

    def find_all_bytes(self, needle: bytes) -> Iterator[int]:
        offset = self.find_bytes(needle)
        while offset >= 0:
            yield offset
            offset = self.find_bytes(needle, offset + 1)

    def clip_view(self, offset: int, size: int) -> View:
        """Return the part of the range that is inside the view. It may be empty."""
        start = min(max(offset, 0), self.size)
        end = min(max(offset + size, start), self.size)
        return View(self.path, self.data, self.start + start, end - start)

    def read_name(self, offset: int, max_length: int = MAX_NAME_LENGTH) -> bytes:
        """Return the string at `offset`, or b"" if that is out of bounds.

        Truncating it to `max_length` bounds the cost of many overlapping strings.
        """
        start = self.start + offset
        limit = min(start + max_length, self.start + self.size)
        if not self.start <= start < limit:
            return b""
        end = self.data.find(b"\0", start, limit)
        return self.data[start : end if end >= 0 else limit]

    def read_strings(self, offsets: Iterable[int]) -> Iterator[bytes]:
        """Yield the null-terminated string at each of `offsets`, or b"" where there is none."""
        data, start, end = self.data, self.start, self.start + self.size
        for offset in offsets:
            stop = data.find(b"\0", start + offset, end) if 0 <= offset < self.size else -1
            yield data[start + offset : stop] if stop >= 0 else b""

    def read_string(self, offset: int) -> bytes:
        return next(self.read_strings((offset,)))

    def read_uleb(self, offset: int) -> tuple[int, int]:
        """Return the ULEB128 number at `offset`, and the offset after it."""
        value, end = read_uleb(self.data, self.check_range(offset, 1, "a number"))
        self.check_range(offset, end - self.start - offset, "a number")
        return value, end - self.start


def read_uleb(data: Buffer, offset: int) -> tuple[int, int]:
    """Return the ULEB128 number at `offset` and its end offset, as LLVM reads them.

    The end exceeds `len(data)` if the number is truncated. A value over 64 bits reads as 0, and the
    byte that overflowed starts the next field.
    """
    value = shift = 0
    while offset < len(data):
        byte = data[offset]
        if byte & 0x7F:
            if shift > 63 or (shift == 63 and byte & 0x7E):
                return 0, offset
            value |= (byte & 0x7F) << shift
        offset += 1
        if byte < 0x80:
            return value, offset
        shift += 7
    return value, offset + 1


def skip_zeros(data: Buffer | memoryview, offset: int, end: int) -> int:
    """Return the offset of the first nonzero byte from `offset` to `end`, or the larger of the
    two if there is none.
    """
    match = _NOT_ZERO.search(data, offset, end) if offset < end else None
    return match.start() if match else max(offset, end)


def decode_integer(raw_bytes: bytes, byte_order: str) -> int:
    return int.from_bytes(raw_bytes, "little" if byte_order == "<" else "big")


def align_to_8(size: int) -> int:
    return (size + 7) & ~7
