"""On-demand reading of a large section, so that it is never in memory as a whole."""

from typing import BinaryIO

from covlint.containers.view import FILE_TRUNCATED_MESSAGE
from covlint.support.errors import CovlintError


class FileSlice:
    """A byte range of an open file.

    Unlike mmap, it cannot raise SIGBUS if the file is truncated.
    """

    def __init__(self, file: BinaryIO, offsets: range) -> None:
        self._file, self._offsets = file, offsets

    def __len__(self) -> int:
        return len(self._offsets)

    def __getitem__(self, index: slice) -> FileSlice:
        return FileSlice(self._file, self._offsets[index])

    def __bytes__(self) -> bytes:
        self._file.seek(self._offsets.start)
        if len(data := self._file.read(len(self))) < len(self):
            raise CovlintError(FILE_TRUNCATED_MESSAGE)
        return data


Bytes = bytes | memoryview
ByteSource = Bytes | FileSlice


def load_bytes(source: ByteSource) -> Bytes:
    """Return the contents of `source`, reading them from the file if it is a FileSlice."""
    return bytes(source) if isinstance(source, FileSlice) else source
