"""Where the linker put the coverage data of an ELF file, if a script overrode the defaults."""

from collections.abc import Iterator, Mapping

from covlint.containers.base import Placement, Section, SectionList, SectionRole, Sections
from covlint.containers.elf.tables import (
    SHF_ALLOC,
    SHF_TLS,
    SHT_NOBITS,
    SHT_PROGBITS,
    SHT_SYMTAB,
    STT_FUNC,
    Elf,
    ElfSectionHeader,
)
from covlint.containers.view import SHORT_NAME_LENGTH
from covlint.support.escaping import decode_text

BOUND_PREFIXES = (b"__start___llvm_prf_", b"__stop___llvm_prf_")
RECORD_SYMBOL_PREFIX = b"__covrec_"
# Only the runtime reads these, and it finds them by their bounds instead of their names.
RUNTIME_ROLES = (
    SectionRole.COUNTERS,
    SectionRole.DATA,
    SectionRole.BITMAP,
    SectionRole.VALUE_NODES,
)
MAPPING_ROLES = (SectionRole.COVMAP, SectionRole.COVFUN, SectionRole.NAMES)
# The values of the version field of a unit header, from mapping format 4.
UNIT_HEADER_VERSIONS = range(3, 16)
UNIT_HEADER_SIZE = 16
ZERO_TEST_SIZE = 4096


def _get_name(elf: Elf, section: ElfSectionHeader) -> str:
    return decode_text(elf.names.read_name(section.name_offset, SHORT_NAME_LENGTH))


def _find_bounded_range(
    elf: Elf, role: SectionRole, symbols: Mapping[bytes, int]
) -> tuple[ElfSectionHeader, range] | None:
    """Return the section that contains the bounds of `role` in `symbols`, and their range."""
    start, stop = (symbols.get(f"__{bound}_{role}".encode()) for bound in ("start", "stop"))
    if start is None or stop is None or start >= stop:
        return None
    for section in elf.find_sections_by_flag(SHF_ALLOC):
        is_inside = section.address <= start and stop <= section.address + section.size
        if is_inside and not section.flags & SHF_TLS:
            return section, range(start, stop)
    return None


def add_bounded_sections(elf: Elf, sections: Sections, symbols: Mapping[bytes, int]) -> Sections:
    """Return `sections`, plus the missing RUNTIME_ROLES whose bounds are in `symbols`."""
    sections = dict(sections)
    for role in RUNTIME_ROLES:
        if role in sections or not (bounded := _find_bounded_range(elf, role, symbols)):
            continue
        header, addresses = bounded
        has_contents = header.type != SHT_NOBITS
        offset = elf.read_contents(header).start + (addresses.start - header.address) * has_contents
        size = addresses.stop - addresses.start
        sections[role] = SectionList.from_sections(
            [Section(offset, size, addresses.start, has_contents)]
        )
    return sections


def _starts_with_unit_header(elf: Elf, section: ElfSectionHeader) -> bool:
    """Return whether `section` starts with a header of `__llvm_covmap`, and a file list."""
    contents = elf.view.clip_view(section.offset, section.size)
    if contents.size <= UNIT_HEADER_SIZE + 3:
        return False
    record_count, list_size, mapping_size, version = contents.unpack_struct(
        f"{elf.byte_order}4I", 0, "a unit header"
    )
    if record_count or mapping_size or version not in UNIT_HEADER_VERSIONS:
        return False
    file_count, offset = contents.read_uleb(UNIT_HEADER_SIZE)
    plain_size, offset = contents.read_uleb(offset)
    compressed_size, offset = contents.read_uleb(offset)
    list_end = offset + (compressed_size or plain_size)
    return file_count > 0 and list_end == UNIT_HEADER_SIZE + list_size <= contents.size


def _find_record_section(elf: Elf) -> ElfSectionHeader | None:
    """Return the section in which the symbols of the function records are defined."""
    symbols = elf.read_symbols(SHT_SYMTAB)
    if (offset := symbols.strings.find_bytes(RECORD_SYMBOL_PREFIX)) < 0:
        return None
    rows = symbols.rows["section"][symbols.rows["name"] == offset].tolist()
    return next((elf.read_section_header(row) for row in rows if 0 < row < len(elf.table)), None)


def _iterate_renamed_sections(
    elf: Elf, sections: Sections, symbols: Mapping[bytes, int]
) -> Iterator[tuple[SectionRole, ElfSectionHeader]]:
    """Yield each missing role of MAPPING_ROLES with a section that contains it, best first."""
    missing_roles = [role for role in MAPPING_ROLES if role not in sections]
    if SectionRole.COVMAP in missing_roles:
        for section in elf.find_sections_by_type(SHT_PROGBITS):
            if _starts_with_unit_header(elf, section):
                yield SectionRole.COVMAP, section
    if SectionRole.COVFUN in missing_roles and (record_section := _find_record_section(elf)):
        yield SectionRole.COVFUN, record_section
    for role in missing_roles:
        if bounded := _find_bounded_range(elf, role, symbols):
            yield role, bounded[0]
        # A script usually keeps most of the name, as in `.llvm_covfun` or `.prf_names`.
        suffix = role.removeprefix("__llvm_")
        if elf.names.find_bytes(suffix.encode()) >= 0:
            for section in elf.find_sections_by_type(SHT_PROGBITS):
                if section.size and _get_name(elf, section).endswith(suffix):
                    yield role, section


def _is_zero_filled(elf: Elf, section: Section) -> bool:
    """Return whether the first ZERO_TEST_SIZE bytes of `section` are zero, or are not stored."""
    if not section.has_contents:
        return section.size > 0
    prefix = elf.view.data[section.offset : section.offset + min(section.size, ZERO_TEST_SIZE)]
    return bool(prefix) and not prefix.strip(b"\0")


def _list_function_names(elf: Elf) -> tuple[bytes, ...]:
    """Return the names of the functions that are not weak, which another object cannot replace."""
    symbols = elf.read_symbols(SHT_SYMTAB).select_strong().select_defined_by_type(STT_FUNC)
    return tuple(name for name, _ in symbols.iterate_symbols())


def read_placement(elf: Elf, sections: Sections, symbols: Mapping[bytes, int]) -> Placement:
    """Return the placement in a linked file with code. `symbols` includes the section bounds."""
    renamed: dict[SectionRole, str] = {}
    for role, section in _iterate_renamed_sections(elf, sections, symbols):
        renamed.setdefault(role, _get_name(elf, section))
    may_be_collected = SectionRole.COVMAP in sections and sections.keys().isdisjoint(
        (SectionRole.COUNTERS, SectionRole.DATA)
    )
    return Placement(
        renamed=frozendict(renamed),
        zero_filled=frozenset(
            role
            for role in (*MAPPING_ROLES, SectionRole.COUNTERS, SectionRole.DATA)
            if len(sections.get(role, ())) == 1 and _is_zero_filled(elf, sections[role][0])
        ),
        function_names=_list_function_names(elf) if may_be_collected else (),
    )
