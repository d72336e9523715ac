"""Concatenate all sections of one role, as llvm-cov concatenates function records."""

from bisect import bisect_right
from itertools import accumulate
from operator import mul
from typing import NamedTuple

import numpy as np

from covlint.containers.base import Container, Section, SectionList
from covlint.containers.decompression import decompress_elf_section
from covlint.containers.file_slice import ByteSource, load_bytes
from covlint.containers.objects import ObjectFile
from covlint.containers.view import View
from covlint.support.arrays import Ints
from covlint.support.errors import LimitError

_PADDING = [bytes(-size % 8) for size in range(8)]


def read_section_contents(view: View, container: Container, section: Section) -> bytes:
    """Return the decompressed contents of `section`; empty if it has none or they are corrupt."""
    raw_bytes = (
        view.data[section.offset : section.offset + section.size] if section.has_contents else b""
    )
    if section.compressed:
        return decompress_elf_section(raw_bytes, container.byte_order, container.pointer_size)
    return raw_bytes


class JoinedSections(NamedTuple):
    """The concatenated contents of `sections`."""

    data: ByteSource
    starts: list[int]  # section index -> offset in `data`
    sections: SectionList

    def load_data(self) -> JoinedSections:
        return JoinedSections(load_bytes(self.data), self.starts, self.sections)

    def get_file_offsets(self, offsets: Ints) -> Ints:
        """Convert `offsets` in `data` to file offsets.

        If any section is compressed, the result is the start of the containing section.
        """
        if len(self.starts) == 1 and not any(self.sections.compressed):
            return offsets + int(self.sections.offsets[0])
        starts, file_offsets = np.array((self.starts, self.sections.offsets), np.int64)
        index = starts[1:].searchsorted(offsets, side="right")
        if any(self.sections.compressed):
            return np.asarray(file_offsets[index])
        return np.asarray(offsets + (file_offsets - starts)[index])

    def get_file_offset(self, offset: int) -> int:
        """Convert `offset` in `data` to a file offset; in a compressed section, to its start."""
        index = bisect_right(self.starts, offset) - 1
        relative_offset = 0 if self.sections.compressed[index] else offset - self.starts[index]
        return int(self.sections.offsets[index] + relative_offset)


def join_sections(
    file_contents: ByteSource, file: ObjectFile, sections: SectionList
) -> JoinedSections:
    """Concatenate the decompressed `sections` of `file`, each aligned to 8 bytes.

    `file_contents` is the entire file that contains the object.
    """
    if not sections.sizes or file.container is None:
        return JoinedSections(b"", [], sections)
    all_have_contents = all(sections.has_contents)
    if all_have_contents and sections.total_size > file.extent.size:
        raise LimitError(
            f"its coverage sections overlap: their total size of {sections.total_size:,} bytes "
            f"exceeds the object's size of {file.extent.size:,} bytes"
        )
    sizes = (
        sections.sizes
        if all_have_contents
        else map(mul, sections.sizes, sections.has_contents, strict=True)
    )
    parts = [
        file_contents[offset : offset + size]
        for offset, size in zip(sections.offsets, sizes, strict=True)
    ]
    if any(sections.compressed):
        parts = [
            decompress_elf_section(
                bytes(part), file.container.byte_order, file.container.pointer_size
            )
            if is_compressed
            else part
            for part, is_compressed in zip(parts, sections.compressed, strict=True)
        ]
    if len(parts) == 1:
        return JoinedSections(parts[0], [0], sections)
    padded = [bytes(part) + _PADDING[len(part) % 8] for part in parts[:-1]]
    starts = list(accumulate(map(len, padded), initial=0))
    return JoinedSections(b"".join([*padded, bytes(parts[-1])]), starts, sections)
