"""Conversion of an ELF file to a `Container`."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from operator import add, mul
from typing import Any

from covlint.containers import library_calls, runtime
from covlint.containers.base import (
    MAX_LIBRARIES,
    MAX_UNITS,
    READ_BY_LLVM_COV,
    ROLE_BY_NAME,
    Container,
    HookUse,
    Placement,
    Runtime,
    Section,
    SectionList,
    SectionRole,
    Sections,
    add_auxiliary_info,
)
from covlint.containers.elf import linkage, placement
from covlint.containers.elf.destructors import read_destructor_names
from covlint.containers.elf.tables import (
    PF_X,
    SHF_ALLOC,
    SHF_COMPRESSED,
    SHF_EXECINSTR,
    SHF_TLS,
    SHT_DYNSYM,
    SHT_NOBITS,
    SHT_SYMTAB,
    STT_FILE,
    STT_OBJECT,
    Elf,
    ElfSectionHeader,
    ElfSymbols,
)
from covlint.containers.machines import ELF_MACHINES_OF_16_BITS, get_elf_arch
from covlint.containers.symbols import Symbol
from covlint.containers.view import MalformedInputError, View
from covlint.support.escaping import decode_text

DF_1_PIE = 0x08000000
# rustc writes its own version number, and Apple's clang has different version numbers.
CLANG_SIGNATURE = re.compile(rb"(?<!Apple )clang version (\d{1,2})\.")
DEBUG_STRINGS = b".debug_str"
GO_BUILD_INFO = b".go.buildinfo"
# glibc's startup code adds `.note.ABI-tag`, even to a static program.
HOSTED_SECTIONS = (b".interp", b".note.ABI-tag")

RowsByName = dict[bytes, list[int]]


def _has_contents(elf: Elf, section: ElfSectionHeader) -> bool:
    return section.type != SHT_NOBITS and section.offset + section.size <= elf.view.size


def _read_section_columns(elf: Elf, rows: list[int]) -> list[list[Any]]:
    """Return the `SectionList` columns for `rows`. A section outside the file has no contents."""
    section_types, flags, addresses, offsets, sizes = elf.read_columns(
        rows, "type", "flags", "address", "offset", "size"
    )
    start, has_contents = elf.view.start, [True] * len(rows)
    if (
        SHT_NOBITS in section_types
        or max(map(add, offsets, sizes, strict=True), default=0) > elf.view.size
    ):
        has_contents = [_has_contents(elf, elf.read_section_header(row)) for row in rows]
        offsets = list(map(mul, offsets, has_contents, strict=True))
    compressed = [section_flags & SHF_COMPRESSED > 0 for section_flags in flags]
    return [[start + offset for offset in offsets], sizes, addresses, has_contents, compressed]


def _read_coverage_sections(elf: Elf, rows_by_name: RowsByName) -> Sections:
    rows_by_role = {
        ROLE_BY_NAME[name]: rows for name, rows in rows_by_name.items() if name in ROLE_BY_NAME
    }
    columns, sections, end = _read_section_columns(elf, list(chain(*rows_by_role.values()))), {}, 0
    for role, rows in rows_by_role.items():
        role_slice = slice(end, end := end + len(rows))
        sections[role] = SectionList(*[column[role_slice] for column in columns])
        if not all(sections[role].has_contents) and role in READ_BY_LLVM_COV:
            for header in map(elf.read_section_header, rows):
                if header.type != SHT_NOBITS:
                    elf.view.check_range(header.offset, header.size, role)
    return sections


def _read_debug_strings(elf: Elf, rows: list[int]) -> Section | None:
    return next(
        (
            section
            for section in SectionList(*_read_section_columns(elf, rows[:1]))
            if section.has_contents
        ),
        None,
    )


def has_code(elf: Elf) -> bool:
    if not len(elf.table):
        with suppress(MalformedInputError):
            return any(
                segment.p_flags & PF_X and segment.p_filesz for segment in elf.read_segments()
            )
    return any(
        section.size and section.type != SHT_NOBITS
        for section in elf.find_sections_by_flag(SHF_EXECINSTR)
    )


def _is_debug_only(elf: Elf) -> bool:
    """Return True for a split debug file, which has the headers of code sections but no
    contents.
    """
    return any(
        section.size and section.type == SHT_NOBITS
        for section in elf.find_sections_by_flag(SHF_EXECINSTR)
    )


def _add_loader_info(container: Container, elf: Elf, rows_by_name: RowsByName) -> Container:
    """Return `container` with the libraries, search paths and soname from the dynamic entries."""
    entries, strings = elf.read_dynamic_entries()

    def read_strings(tag: str) -> tuple[str, ...]:
        return tuple(
            decode_text(strings.read_name(offset))
            for offset in entries.get(tag, [])[:MAX_LIBRARIES]
        )

    soname = "".join(read_strings("DT_SONAME")[:1])
    # Older linkers set no flag for a PIE. A library such as libc may have an interpreter too.
    is_program = any(flags & DF_1_PIE for flags in entries.get("DT_FLAGS_1", ())) or (
        not soname and (b".interp" in rows_by_name or "DT_DEBUG" in entries)
    )
    path_lists = read_strings("DT_RUNPATH") or read_strings("DT_RPATH")  # the loader's precedence
    return container._replace(
        shared_library=elf.header.e_type == "ET_DYN" and not is_program,
        needed_libraries=read_strings("DT_NEEDED"),
        search_paths=tuple(path for paths in path_lists for path in paths.split(":") if path),
        soname=soname,
    )


def _find_runtime_symbols(
    table: ElfSymbols, sections: Sections, coverage_rows: list[int]
) -> dict[bytes, int]:
    """Return the addresses of the runtime's symbols and of the section bounds, by name.

    Current runtimes give them hidden visibility, so searching the hidden symbols outside the
    sections `coverage_rows` first avoids reading nearly all names.
    """
    hidden = table.select_hidden(excluded_sections=coverage_rows)
    prefixes = (runtime.PREFIX, *placement.BOUND_PREFIXES)
    addresses = hidden.find_by_prefix(*prefixes)
    if not (runtime.VERSION in addresses and runtime.PATTERN in addresses):
        addresses |= table.select_defined_by_type(STT_OBJECT).find_by_prefix(runtime.PREFIX)
    if not sections.keys() >= {SectionRole.COUNTERS, SectionRole.DATA, SectionRole.NAMES}:
        addresses |= table.select_defined().find_by_prefix(*prefixes)
    return addresses


def _describe_missing_runtime(
    elf: Elf, properties: Runtime, symbols: dict[bytes, int], hosted: bool
) -> Runtime:
    """Return the `properties` of a file without LLVM's runtime, with the evidence of the cause."""
    hook_use = HookUse.ABSENT
    if runtime.RUNTIME_HOOK in symbols:
        hook_use = HookUse.DEFINED
        table = elf.read_symbols(SHT_SYMTAB)
        # A custom writer needs the bounds, which the linker defines only on request.
        if hosted and len(table.rows) and not _defines_bounds(table):
            properties = properties._replace(is_linked=False)
    elif linkage.has_undefined_hook(elf, SHT_DYNSYM):
        hook_use = HookUse.IMPORTED
    elif linkage.has_undefined_hook(elf, SHT_SYMTAB):
        hook_use = HookUse.UNRESOLVED
    return properties._replace(
        hook_use=hook_use, has_rust_entry_point=linkage.has_rust_entry_point(elf)
    )


def _defines_bounds(table: ElfSymbols) -> bool:
    return bool(table.select_defined().find_by_prefix(*placement.BOUND_PREFIXES))


def _read_runtime(elf: Elf, hosted: bool, symbols: dict[bytes, int]) -> Runtime:
    table = elf.read_symbols(SHT_SYMTAB, SHT_DYNSYM)
    memory = [
        runtime.MemoryRange(
            section.address,
            section.size,
            None if section.type == SHT_NOBITS else elf.read_contents(section),
            has_strings=elf.names.read_name(section.name_offset) == b".rodata",
        )
        for section in elf.find_sections_by_flag(SHF_ALLOC)
        if not section.flags & SHF_TLS  # their addresses overlap those of the next section
    ]
    properties = runtime.read_runtime(
        symbols,
        lambda: table.select_defined().find_by_prefix(runtime.PREFIX),
        memory,
        elf.byte_order,
        hosted,
    )
    if not properties.is_linked:
        return _describe_missing_runtime(elf, properties, symbols, hosted)
    return properties._replace(
        has_symbols=runtime.COUNTERS_ACCESSOR in symbols or runtime.DEFAULT_BIAS in symbols,
        loads_default_bias=linkage.loads_default_bias(elf, symbols),
    )


def _add_segment_info(container: Container, elf: Elf) -> Container:
    """Return the `container` of a file without section headers, with what its segments show."""
    memory = [
        runtime.MemoryRange(0, 0, contents, has_strings=False)
        for contents in elf.read_segment_contents("PT_LOAD")
    ]
    return container._replace(
        runtime=runtime.read_runtime({}, list, memory, elf.byte_order, hosted=False),
        placement=Placement(lacks_section_headers=True),
    )


def _classify_calls(elf: Elf, is_static: bool) -> frozenset[str]:
    if is_static:
        defined = (
            elf.read_symbols(SHT_SYMTAB).select_defined().find_by_prefix(*library_calls.PREFIXES)
        )
        return library_calls.classify_calls(defined) - library_calls.STATIC_LIBC_CALLS
    return library_calls.classify_calls(
        elf.read_symbols(SHT_DYNSYM).select_imported().find_by_prefix(*library_calls.PREFIXES)
    )


def read_unit_names(elf: Elf) -> tuple[bytes, ...]:
    """Return the names of the STT_FILE symbols: the base name of each source file."""
    files = elf.read_symbols(SHT_SYMTAB).select_defined_by_type(STT_FILE)
    return tuple(map(files.strings.read_name, files.name_offset[:MAX_UNITS].tolist()))


def _add_coverage_info(container: Container, elf: Elf, rows_by_name: RowsByName) -> Container:
    """Return `container` with the properties that are needed only for an instrumented binary."""

    def read_first_section(name: bytes) -> list[View]:
        return [
            elf.read_contents(elf.read_section_header(row))
            for row in rows_by_name.get(name, [])[:1]
        ]

    is_dynamic = bool(container.needed_libraries) or container.shared_library
    hosted = is_dynamic or any(name in rows_by_name for name in HOSTED_SECTIONS)
    comments = b"".join(view.read_prefix(1 << 16) for view in read_first_section(b".comment"))
    coverage_rows = [
        row for name in rows_by_name.keys() & ROLE_BY_NAME.keys() for row in rows_by_name[name]
    ]
    table = elf.read_symbols(SHT_SYMTAB, SHT_DYNSYM)
    symbols = _find_runtime_symbols(table, container.sections, coverage_rows)
    if container.has_code:
        sections = placement.add_bounded_sections(elf, container.sections, symbols)
        container = container._replace(
            sections=sections, placement=placement.read_placement(elf, sections, symbols)
        )
    return container._replace(
        runtime=_read_runtime(elf, hosted and container.has_code, symbols),
        unit_names=read_unit_names(elf),
        destructor_names=read_destructor_names(elf),
        calls=_classify_calls(elf, is_static=not is_dynamic),
        clang_releases=tuple(
            sorted({int(major_version) for major_version in CLANG_SIGNATURE.findall(comments)})
        ),
        proc_macro=container.shared_library
        and any(
            names.find_bytes(b"__rustc_proc_macro_decls") >= 0
            for names in read_first_section(b".dynstr")
        ),
    )


def _add_build_id(container: Container, elf: Elf) -> Container:
    return container._replace(build_id=build_id) if (build_id := elf.read_build_id()) else container


def _add_linked_info(container: Container, elf: Elf, rows_by_name: RowsByName) -> Container:
    if not len(elf.table):
        return _add_segment_info(container, elf)
    is_instrumented = container.sections or placement.read_placement(elf, {}, {}).renamed
    return _add_coverage_info(container, elf, rows_by_name) if is_instrumented else container


def _add_exported_hook(container: Container, elf: Elf) -> Container:
    if container.shared_library and linkage.exports_hook(elf):
        return container._replace(runtime=container.runtime._replace(exports_hook=True))
    return container


def read_container(view: View) -> Container:
    elf = Elf(view)
    linked = elf.linked
    linked_section_names = (
        (b".comment", b".dynstr", GO_BUILD_INFO, *HOSTED_SECTIONS) if linked else ()
    )
    rows_by_name = elf.index_sections_by_name(b"__llvm_", DEBUG_STRINGS, *linked_section_names)
    contains_code = has_code(elf)
    container = Container(
        _read_coverage_sections(elf, rows_by_name),
        linked=linked,
        arch=get_elf_arch(elf.machine, elf.pointer_size, elf.byte_order),
        byte_order=elf.byte_order,
        pointer_size=elf.pointer_size,
        narrow_pointers=elf.machine in ELF_MACHINES_OF_16_BITS,
        debug_strings=_read_debug_strings(elf, rows_by_name[DEBUG_STRINGS])
        if DEBUG_STRINGS in rows_by_name
        else None,
        has_code=contains_code,
        has_go_runtime=GO_BUILD_INFO in rows_by_name,
        debug_only=not contains_code and _is_debug_only(elf),
    )
    container = add_auxiliary_info(container, _add_build_id, elf)
    if linked:
        container = add_auxiliary_info(container, _add_loader_info, elf, rows_by_name)
        container = add_auxiliary_info(container, _add_linked_info, elf, rows_by_name)
        container = add_auxiliary_info(container, _add_exported_hook, elf)
    return container


def read_symbols(view: View, *prefixes: bytes) -> Iterator[Symbol]:
    return (
        Elf(view).read_symbols(SHT_SYMTAB, SHT_DYNSYM).select_defined().iterate_symbols(*prefixes)
    )
