"""One object file, archive member or slice, with its decoded contents."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from covlint.containers.base import Container, Format, Placement, SectionRole
from covlint.containers.objects import ObjectFile
from covlint.formats.data import get_record_dtype
from covlint.formats.defects import Defect, DefectKind
from covlint.formats.mapping.coverage_sections import NAMES_ROLES, MappingTables
from covlint.formats.mapping.headers import RECORD_HEADER_SIZE
from covlint.formats.mapping.units import FIRST_WITH_COVFUN, Covmap, Unit
from covlint.formats.names import EncodedNames, hash_names
from covlint.formats.profile.flags import DEBUG_INFO_CORRELATION
from covlint.model.inputs import runtime
from covlint.model.inputs.base import Input
from covlint.model.inputs.names_section import select_names_section
from covlint.model.inputs.section_spans import SectionSpans
from covlint.model.locations import FunctionId, InputLocation
from covlint.model.records.contents import BinaryContents, DataRecords
from covlint.model.records.counters import Counters
from covlint.model.records.functions import BinaryContext, Functions
from covlint.model.records.names import NameTable
from covlint.model.records.recovered_names import RecoveredNames
from covlint.support.arrays import Hashes, Ints
from covlint.toolchain.releases import Release


class BinaryAttributes(NamedTuple):
    """The properties of a binary that follow from its discovery and from the other inputs."""

    is_explicit: bool
    skipped: bool
    is_build_tool: bool  # built by the build system for internal use
    release: Release
    has_old_profile: bool  # all indexed profiles are from LLVM 18 or older
    has_program_header: bool = False  # the first bytes of its file are those of a linked binary


class Defects(NamedTuple):
    """The defects in a binary. A rule that requests this runs only if there is at least one."""

    unit_defects: list[Defect]
    record_defects: list[Defect]
    name_defects: list[Defect]  # in the section that llvm-cov reads


class Binary(Input):
    kind = "binary"

    def __init__(
        self,
        file: ObjectFile,
        attributes: BinaryAttributes,
        contents: BinaryContents,
        recovered_names: RecoveredNames,
    ) -> None:
        super().__init__(
            file.path, attributes.is_explicit, attributes.release, file.member, attributes.skipped
        )
        self.is_build_tool = attributes.is_build_tool
        self.has_old_profile = attributes.has_old_profile
        self.file, self.container = file, file.container
        self.contents, self.recovered_names = contents, recovered_names
        self.tables, self.data = contents.tables, contents.data
        self.units: list[Unit] = self.tables.covmap.units if self.tables else []
        self.has_mapping = bool(file.get_sections(SectionRole.COVMAP).sizes)
        self.is_linked = bool(self.container and self.container.linked)
        self.is_damaged_program = (
            attributes.has_program_header and bool(file.defect_message) and not file.in_archive
        )
        self.placement = self.container.placement if self.container else Placement()
        self.build_id = self.container.build_id if self.container else b""
        self.names_selection = select_names_section(file, self.release)
        self.used_names = self._select_used_names()
        table_defects = (
            (self.tables.covmap.defects, self.tables.record_defects) if self.tables else ([], [])
        )
        self._defects = Defects(*table_defects, self.used_names.defects)
        self.has_inline_mappings = all(
            unit.effective_version >= FIRST_WITH_COVFUN for unit in self.units
        )

    def get_functions(self) -> Functions:
        """Return a new view, so that hundreds of programs do not all retain their columns."""
        header_size = RECORD_HEADER_SIZE if self.has_inline_mappings else None
        return Functions(
            BinaryContext(
                contents=self.contents,
                recovered_names=self.recovered_names,
                get_location=self.get_location,
                locate_offsets=self.locate_offsets,
                header_size=header_size,
            ),
            self.contents.selected_indexes,
        )

    @property
    def has_functions(self) -> bool:
        """Whether it has a translation unit. It may still have no function records."""
        return bool(self.units)

    def get_parts(self) -> dict[type, object | None]:
        return self.get_parts_with_functions(self.get_functions())

    def get_parts_with_functions(self, functions: Functions) -> dict[type, object | None]:
        covmap = self.tables.covmap if self.tables else None
        parts: dict[type, object | None] = {
            Binary: self,
            Container: self.container,
            MappingTables: self.tables,
            Defects: self._defects if any(self._defects) else None,
            Covmap: covmap if covmap and covmap.is_complete else None,
            NameTable: self._get_name_table(functions),
            Functions: functions if self.has_functions else None,
            DataRecords: self.data,
            Counters: functions.counters if self.has_functions else None,
        }
        if self.erased_roles:  # the defects in what was decoded from zeros are only symptoms
            return dict.fromkeys(parts) | {Binary: self, Container: self.container}
        return parts

    @property
    def erased_roles(self) -> frozenset[SectionRole]:
        """The sections that contain only zeros, although that is never valid for them."""
        return self.placement.zero_filled - {SectionRole.COUNTERS}

    @property
    def function_count(self) -> int | None:
        return len(self.contents.selected_indexes) if self.has_functions else None

    @property
    def all_defects(self) -> list[Defect]:
        return list(chain(*self._defects)) if self.tables else []

    @property
    def is_library(self) -> bool:
        return bool(self.container and self.container.shared_library)

    @property
    def is_debug_file(self) -> bool:
        return self.file.is_debug_file

    @cached_property
    def _section_spans(self) -> SectionSpans:
        return SectionSpans(self.container.sections if self.container else {})

    def locate_offsets(self, offsets: Iterable[int]) -> Iterator[tuple[str | None, int | None]]:
        """See `SectionSpans.locate_offsets`."""
        return self._section_spans.locate_offsets(offsets)

    def get_location(self, offset: int | None = None) -> InputLocation:
        if offset is None:
            return InputLocation(self.path, self.member)
        return InputLocation(self.path, self.member, offset, *next(self.locate_offsets([offset])))

    # Names

    def _select_used_names(self) -> EncodedNames:
        """Return the names and defects in the section that llvm-cov reads."""
        all_names, section = self.contents.names, self.names_selection.selected_section
        if (
            section is None
            or sum(len(self.file.get_sections(role).sizes) for role in NAMES_ROLES) == 1
        ):
            return all_names
        span = range(section.offset, section.offset + section.size)
        return EncodedNames(
            [chunk for chunk in all_names.chunks if chunk.offset in span],
            [defect for defect in all_names.defects if defect.offset in span],
        )

    def _get_name_table(self, functions: Functions) -> NameTable | None:
        """Return the table in which llvm-cov looks up names; None if it fails before that."""
        used, container = self.used_names, self.container
        if (
            self.names_selection.selected_section is None
            or not container
            or container.hidden_segments
        ):
            return None
        if any(defect.kind is not DefectKind.NAMES_OVERRUN for defect in used.defects):
            return None
        return functions.names if used is self.contents.names else NameTable(used)

    @cached_property
    def _stored_names(self) -> NameTable:
        return NameTable(self.contents.names)

    def get_names(self, name_hashes: Hashes) -> list[bytes | None]:
        """Return the stored or recovered name for each of `name_hashes`; None if it is unknown."""
        return self.recovered_names.complete_names(self._stored_names, name_hashes)

    def get_function_id(self, name_hash: int) -> FunctionId:
        return FunctionId(name_hash, self.get_names(np.array([name_hash], np.uint64))[0])

    @property
    def linked_name_hashes(self) -> Hashes:
        """The hashes of `placement.function_names` and of `main`, which a linker always keeps."""
        return hash_names((b"main", *self.placement.function_names))

    # Data records and the runtime

    def get_required_bitmap_bytes(self, rows: Ints) -> Ints:
        """Return the MC/DC bitmap size that each of `rows` of the record table requires."""
        record_table = self.contents.record_table
        properties = record_table.mappings.properties
        sizes = (
            properties.old_bitmap_bytes if self.has_clang_18_bitmaps else properties.bitmap_bytes
        )
        return record_table.take_mapping_column(sizes, rows)

    @property
    def runtime_record_size(self) -> int | None:
        """The data record size that the linked runtime assumes; None if it is unknown."""
        if self.container is None or self.container.runtime.version_word is None:
            return None
        return get_record_dtype(
            self.raw_versions[0], "<", self.container.data_pointer_size
        ).itemsize

    @cached_property
    def raw_versions(self) -> tuple[int, ...]:
        return runtime.infer_raw_versions(self.container, self.data and self.data.section)

    @property
    def has_clang_18_bitmaps(self) -> bool:
        return runtime.has_clang_18_bitmaps(self.data and self.data.section)

    @property
    def misplaced_roles(self) -> list[SectionRole]:
        """The sections of a profile that are absent or zero-filled in a linked ELF file.

        If its profile is defective, a linker script is then the likely cause.
        """
        container = self.container
        if not (container and self.file.format is Format.ELF and self.is_linked):
            return []
        is_correlated = (
            SectionRole.COVDATA in container.sections
            or (container.runtime.version_word or 0) & DEBUG_INFO_CORRELATION
            or self.recovered_names.debug_info_hashes
        )
        roles = [SectionRole.COUNTERS]
        roles += [] if is_correlated else [SectionRole.DATA, SectionRole.NAMES]
        return [
            role for role in roles if role not in container.sections or role in self.erased_roles
        ]

    @property
    def lacks_runtime(self) -> bool:
        """Whether it is linked with counters, but without the runtime that writes a profile.

        Only ELF can link that way by accident. In other formats each object refers to the runtime.
        """
        container = self.container
        if container is None or self.file.format is not Format.ELF or not self.is_linked:
            return False
        return (
            container.get_section_size(SectionRole.COUNTERS) > 0
            and container.runtime.is_linked is False
        )
