"""Conversion of a Mach-O file to a `Container`."""

from collections.abc import Iterator

from covlint.containers import library_calls, runtime
from covlint.containers.base import (
    ROLE_BY_NAME,
    Container,
    Runtime,
    Section,
    SectionRole,
    group_by_role,
)
from covlint.containers.machines import get_macho_arch
from covlint.containers.macho.checks import (
    MH_DSYM,
    MH_EXECUTE,
    MH_OBJECT,
    NEEDS_LIBRARY,
    CommandType,
)
from covlint.containers.macho.load_commands import MachO, MachOSectionHeader
from covlint.containers.symbols import Symbol, SymbolTable
from covlint.containers.view import View

N_STAB, N_TYPE = 0xE0, 0x0E


def _select_symbols(macho: MachO, defined: bool, prefix_length: int = 0) -> SymbolTable:
    """Return the `defined` or else the undefined symbols.

    A `prefix_length` of 1 strips Mach-O's leading underscore.
    """
    symbol_types = macho.symbols["type"]
    rows = macho.symbols[(symbol_types & N_STAB == 0) & ((symbol_types & N_TYPE != 0) == defined)]
    strings = macho.strings.clip_view(prefix_length, macho.strings.size)
    return SymbolTable(strings, rows["name"], rows["value"])


def _convert_section(macho: MachO, header: MachOSectionHeader) -> Section:
    if contents := macho.read_contents(header):
        return Section(contents.start, contents.size, header.address)
    return Section(macho.view.start, header.size, has_contents=False)


def _read_runtime(macho: MachO, hosted: bool) -> Runtime:
    defined = _select_symbols(macho, defined=True, prefix_length=1).find_by_prefix(runtime.PREFIX)
    memory = [
        runtime.MemoryRange(
            section.address,
            section.size,
            macho.read_contents(section),
            section.name == b"__cstring",
        )
        for section in macho.sections
    ]
    return runtime.read_runtime(defined, defined.keys, memory, macho.header.byte_order, hosted)


def _has_page_aligned_counters(container: Container) -> bool:
    page_size = 16384 if container.arch.startswith("arm") else 4096
    return all(
        section.address % page_size == 0
        for role in (SectionRole.COUNTERS, SectionRole.BITMAP, SectionRole.DATA)
        for section in container.sections.get(role, ())
    )


def read_container(view: View) -> Container:
    macho = MachO(view)
    header = macho.header
    debug_only = header.file_type == MH_DSYM
    debug_string_sections = (
        _convert_section(macho, section)
        for section in macho.sections
        if section.name == b"__debug_str"
    )
    container = Container(
        group_by_role(
            (role, _convert_section(macho, section))
            for section in macho.sections
            if (role := ROLE_BY_NAME.get(section.name))
        ),
        linked=header.file_type != MH_OBJECT,
        arch=get_macho_arch(header.cpu, header.cpu_subtype),
        byte_order=header.byte_order,
        pointer_size=header.pointer_size,
        shared_library=header.file_type not in (MH_OBJECT, MH_EXECUTE, MH_DSYM),
        build_id=macho.uuid,
        debug_strings=next(
            (section for section in debug_string_sections if section.has_contents), None
        ),
        needed_libraries=macho.list_libraries(*NEEDS_LIBRARY),
        search_paths=macho.search_paths,
        soname="".join(macho.list_libraries(CommandType.ID_DYLIB)),
        has_code=not debug_only
        and any(section.size and section.has_instructions for section in macho.sections),
        debug_only=debug_only,
        has_go_runtime=any(section.name == b"__go_buildinfo" for section in macho.sections),
    )
    if not (container.linked and container.sections):
        return container
    imported = _select_symbols(macho, defined=False, prefix_length=1)
    return container._replace(
        runtime=_read_runtime(
            macho, hosted=bool(container.needed_libraries) and container.has_code
        ),
        calls=library_calls.classify_calls(imported.find_by_prefix(*library_calls.PREFIXES)),
        page_aligned_counters=_has_page_aligned_counters(container),
        proc_macro=container.shared_library
        and macho.strings.find_bytes(b"__rustc_proc_macro_decls") >= 0,
    )


def read_symbols(view: View, *prefixes: bytes) -> Iterator[Symbol]:
    return _select_symbols(MachO(view), defined=True).iterate_symbols(*prefixes)
