"""Open a file as the list of objects that llvm-cov would see in it."""

import os
import stat
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, Protocol

from covlint.containers import archive
from covlint.containers.base import NO_SECTIONS, Container, Format, SectionList, SectionRole
from covlint.containers.detect import detect_format
from covlint.containers.macho import universal
from covlint.containers.symbols import Symbol
from covlint.containers.view import Extent, MalformedInputError, View
from covlint.support import limits
from covlint.support.errors import LimitError
lazy from covlint.containers import covmapping
lazy from covlint.containers.coff import reader as coff_reader
lazy from covlint.containers.elf import reader as elf_reader
lazy from covlint.containers.macho import reader as macho_reader
lazy from covlint.containers.wasm import reader as wasm_reader

READABLE_FORMATS = frozenset(
    {Format.ELF, Format.MACHO, Format.COFF, Format.PE, Format.WASM, Format.COVMAPPING}
)


class FormatReader(Protocol):
    def read_container(self, view: View) -> Container: ...
    def read_symbols(self, view: View, *prefixes: bytes) -> Iterator[Symbol]: ...


def get_format_reader(format: Format) -> FormatReader:
    """Return the reader module for `format`, which must be in READABLE_FORMATS.

    Only that module is imported. The Mach-O and COFF readers import lief, which is slow.
    """
    match format:
        case Format.ELF:
            return elf_reader
        case Format.MACHO:
            return macho_reader
        case Format.COFF | Format.PE:
            return coff_reader
        case Format.WASM:
            return wasm_reader
        case Format.COVMAPPING:
            return covmapping
    raise ValueError(f"format {format} has no reader")


class ObjectFile(NamedTuple):
    """A file, an archive member or a slice of a universal binary."""

    path: str  # as passed by the user
    extent: Extent  # in another file, for the member of a thin archive
    format: Format = Format.UNKNOWN
    member: str | None = None
    in_archive: bool = False
    slice: str | None = None
    container: Container | None = None
    defect_message: str | None = None
    defect_offset: int | None = None
    missing: bool = False
    writes_gcov: bool = False

    def get_sections(self, role: SectionRole) -> SectionList:
        return self.container.sections.get(role, NO_SECTIONS) if self.container else NO_SECTIONS

    @property
    def is_debug_file(self) -> bool:
        """Whether its names were split off with its code, and not zero-filled by a linker."""
        if self.container is None or SectionRole.NAMES in self.container.placement.zero_filled:
            return False
        return not all(self.get_sections(SectionRole.NAMES).has_contents)

    def make_member(self, name: str) -> ObjectFile:
        """Return a copy that is labeled as the member or slice `name` of this file."""
        return self._replace(member=f"{self.member}/{name}" if self.member else name)


class ArchivePartition(NamedTuple):
    """An equal-sized byte range of an archive. It contains the members that start in the range."""

    partition_index: int = 0
    partition_count: int = 1

    @property
    def is_last(self) -> bool:
        return self.partition_index == self.partition_count - 1

    def get_offset_range(self, archive_view: View) -> range:
        """Return the file offsets at which this partition's members can start."""
        size = archive_view.size + 1
        return range(
            *(
                archive_view.start + size * index // self.partition_count
                for index in (self.partition_index, self.partition_index + 1)
            )
        )


WHOLE_ARCHIVE = ArchivePartition()


def is_partitionable(view: View) -> bool:
    """Return True if `view` is an archive whose members are stored sequentially."""
    return view.read_prefix(len(archive.MAGIC)) == archive.MAGIC


def check_member_count(count: int) -> None:
    if count > limits.MAX_ARCHIVE_MEMBERS:
        raise LimitError(
            f"the archive has more than the limit of {limits.MAX_ARCHIVE_MEMBERS:,} members"
        )


def open_objects(
    path: str, view: View, partition: ArchivePartition = WHOLE_ARCHIVE
) -> list[ObjectFile]:
    """Return the objects in `view`; for an archive, only those in `partition`.

    A malformed object is returned with `defect_message` set.
    """
    object_iterator = _iterate_objects(ObjectFile(path, view.extent), view, 0, partition)
    objects = list(islice(object_iterator, limits.MAX_ARCHIVE_MEMBERS + 1))
    check_member_count(len(objects))
    return objects


def open_first_object(path: str) -> ObjectFile:
    return open_objects(path, View.open_file(path))[0]


def _iterate_objects(
    template: ObjectFile, view: View, depth: int, partition: ArchivePartition = WHOLE_ARCHIVE
) -> Iterator[ObjectFile]:
    """Yield the objects in `view`, labeled like `template`.

    `depth` counts the enclosing containers.
    """
    if depth > limits.MAX_ARCHIVE_DEPTH:
        raise LimitError(
            f"archives are nested more than {limits.MAX_ARCHIVE_DEPTH} deep, or one contains itself"
        )
    file = template._replace(extent=view.extent, format=detect_format(view))
    try:
        if file.format is Format.UNIVERSAL:
            for arch_slice in universal.read_slices(view):
                yield from _iterate_slice_objects(file, arch_slice, depth)
        elif file.format is Format.ARCHIVE:
            yield from _iterate_member_objects(file, view, depth, partition)
        elif file.format in READABLE_FORMATS:
            yield file._replace(container=get_format_reader(file.format).read_container(view))
        else:
            yield file
    except MalformedInputError as error:
        if partition.is_last:  # several partitions may hit the error; report it once
            yield file._replace(defect_message=str(error), defect_offset=error.offset)


def _iterate_slice_objects(
    file: ObjectFile, arch_slice: universal.Slice, depth: int
) -> Iterator[ObjectFile]:
    slice_file = file.make_member(arch_slice.name)._replace(slice=arch_slice.name)
    if arch_slice.matches_declared_cpu():
        yield from _iterate_objects(slice_file, arch_slice.contents, depth + 1)
    else:
        message = f"the slice contains neither an archive nor Mach-O code for {arch_slice.name}"
        yield slice_file._replace(defect_message=message, defect_offset=arch_slice.contents.start)


def _iterate_member_objects(
    file: ObjectFile, view: View, depth: int, partition: ArchivePartition
) -> Iterator[ObjectFile]:
    is_empty = True
    archive_file = file._replace(in_archive=True)
    offset_range = partition.get_offset_range(view)
    for name, contents in archive.iterate_members(view):
        is_empty = False
        if contents and contents.start >= offset_range.stop:
            return
        if contents and contents.start < offset_range.start:
            continue
        member = archive_file.make_member(name)
        if contents is None:
            path = os.path.join(os.path.dirname(view.path), name)
            try:
                # Opening a FIFO or a device could block forever.
                if not stat.S_ISREG(os.stat(path).st_mode):
                    raise MalformedInputError(f"the thin member {name} is not a regular file")
            except FileNotFoundError, NotADirectoryError:
                yield member._replace(format=Format.UNKNOWN, missing=True)
                continue
            contents = View.open_file(path)
        yield from _iterate_objects(member, contents, depth + 1)
    if is_empty and partition.is_last:
        yield file
