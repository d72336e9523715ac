"""Conversion of a COFF object (including bigobj) or a PE image to a `Container`."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import lief

from covlint.containers import library_calls, runtime
from covlint.containers.base import (
    MAX_LIBRARIES,
    READ_BY_LLVM_COV,
    Container,
    Section,
    SectionRole,
    add_auxiliary_info,
    group_by_role,
)
from covlint.containers.coff.tables import Coff, CoffSectionHeader, Directory
from covlint.containers.lief_input import get_raw_name
from covlint.containers.machines import COFF_MACHINES, COFF_MACHINES_OF_64_BITS
from covlint.containers.symbols import Symbol, filter_by_prefix
from covlint.containers.view import MalformedInputError, View
from covlint.support.errors import LimitError
from covlint.support.escaping import decode_text

ROLES = frozendict(
    {
        b".lcovmap": SectionRole.COVMAP,
        b".lcovfun": SectionRole.COVFUN,
        b".lprfn": SectionRole.NAMES,
        b".lcovn": SectionRole.COVNAMES,
        b".lprfd": SectionRole.DATA,
        b".lcovd": SectionRole.COVDATA,
        b".lprfc": SectionRole.COUNTERS,
        b".lprfb": SectionRole.BITMAP,
        b".lprfnd": SectionRole.VALUE_NODES,
    }
)
IMAGE_FILE_DLL = 0x2000
IMAGE_SCN_CNT_CODE = 0x20
MAX_IMPORTS = 100_000
# Directory -> the size of an entry, and the layout of its two function list addresses.
IMPORT_ENTRIES = frozendict(
    {
        Directory.IMPORT_TABLE: (20, "<I12xI"),
        Directory.DELAY_IMPORT_DESCRIPTOR: (32, "<12xII"),
    }
)
# The startup code of every Windows program imports this.
STARTUP_CALLS = frozenset({"_exit"})


def _iterate_defined_symbols(coff: Coff) -> Iterator[Symbol]:
    for symbol in coff.read_symbols():
        if 0 < symbol.section <= len(coff.sections):
            yield symbol.name, coff.sections[symbol.section - 1].address + symbol.value


def _read_build_id(image: lief.PE.Binary) -> bytes:
    """Return the CodeView GUID, which the runtime writes into profiles, or b"" if there is none."""
    entries = (entry for entry in image.debug if isinstance(entry, lief.PE.CodeViewPDB))
    return next((bytes(entry.signature) for entry in entries), b"")


def _iterate_import_list_addresses(coff: Coff) -> Iterator[int]:
    for directory, (size, layout) in IMPORT_ENTRIES.items():
        table = coff.directories.get(directory, coff.view.clip_view(0, 0))
        for offset in range(0, table.size - size + 1, size):
            if not any(addresses := table.unpack_struct(layout, offset, "an import")):
                break
            yield from addresses


def _check_import_limits(coff: Coff) -> None:
    """Raise LimitError if `coff` has too many imports.

    If all libraries refer to the same long list, lief needs quadratic time and memory.
    """
    import_count, size = 0, coff.pointer_size
    for list_index, address in enumerate(_iterate_import_list_addresses(coff)):
        with suppress(MalformedInputError):
            slots = coff.read_at_address(address, "an import") or coff.view.clip_view(0, 0)
            for offset in range(0, slots.size, size):
                if not any(slots.read_bytes(offset, size, "an import")):
                    break
                import_count += 1
        if import_count > 2 * MAX_IMPORTS or list_index >= 2 * MAX_LIBRARIES:  # two lists each
            raise LimitError(
                f"the file imports more than {MAX_IMPORTS:,} functions "
                f"or {MAX_LIBRARIES:,} libraries"
            )


def _iterate_libraries(image: lief.PE.Binary) -> Iterator[lief.PE.Import | lief.PE.DelayImport]:
    return chain(image.imports, image.delay_imports)


def _iterate_imported_functions(image: lief.PE.Binary) -> Iterator[bytes]:
    for library in _iterate_libraries(image):
        yield from (get_raw_name(entry) for entry in library.entries if not entry.is_ordinal)


def _add_loader_info(container: Container, image: lief.PE.Binary) -> Container:
    """Return `container` with the build id, imported libraries and export name of `image`."""
    exports = image.get_export() if container.shared_library else None
    return container._replace(
        build_id=_read_build_id(image),
        needed_libraries=tuple(
            decode_text(get_raw_name(library)) for library in _iterate_libraries(image)
        ),
        soname=decode_text(get_raw_name(exports)) if exports else "",
    )


def _add_coverage_info(container: Container, coff: Coff, image: lief.PE.Binary) -> Container:
    """Return `container` with the properties that are needed only for an instrumented binary."""
    memory = [
        runtime.MemoryRange(
            section.address,
            section.memory_size,
            coff.read_contents(section),
            section.name == b".rdata",
        )
        for section in coff.sections
    ]
    defined = {}
    if coff.strings.find_bytes(runtime.PREFIX) >= 0:
        defined = {  # i386 names have an extra leading underscore
            name[name.index(runtime.PREFIX) :]: address
            for name, address in _iterate_defined_symbols(coff)
            if runtime.PREFIX in name
        }
    constants = (section.contents for section in memory if section.has_strings and section.contents)
    hosted = bool(container.needed_libraries) and container.has_code
    return container._replace(
        runtime=runtime.read_runtime(defined, defined.keys, memory, "<", hosted),
        calls=library_calls.classify_calls(_iterate_imported_functions(image)) - STARTUP_CALLS,
        proc_macro=container.shared_library
        and any(view.find_bytes(b"__rustc_proc_macro_decls") >= 0 for view in constants),
    )


def _iterate_coverage_sections(coff: Coff) -> Iterator[tuple[SectionRole, Section]]:
    for header in coff.sections:
        if role := ROLES.get(header.name):
            if role in READ_BY_LLVM_COV or header.offset + header.size <= coff.view.size:
                yield role, Section(coff.read_contents(header).start, header.size, header.address)
            else:
                yield (
                    role,
                    Section(coff.view.start, header.size, header.address, has_contents=False),
                )


def list_code_sections(coff: Coff) -> list[CoffSectionHeader]:
    return [section for section in coff.sections if section.flags & IMAGE_SCN_CNT_CODE]


def read_container(view: View) -> Container:
    coff = Coff(view)
    debug_strings_views = (
        view.clip_view(section.offset, section.size)
        for section in coff.sections
        if section.name == b".debug_str"
    )
    code_sections = list_code_sections(coff)
    has_code = any(section.size for section in code_sections)
    container = Container(
        group_by_role(_iterate_coverage_sections(coff)),
        linked=coff.linked,
        arch=COFF_MACHINES.get(coff.machine, ""),
        pointer_size=8 if coff.machine in COFF_MACHINES_OF_64_BITS else 4,
        shared_library=bool(coff.flags & IMAGE_FILE_DLL),
        debug_strings=next(
            (Section(section.start, section.size) for section in debug_strings_views), None
        ),
        has_code=has_code,
        debug_only=coff.linked and bool(code_sections) and not has_code,
        auxiliary_defect=coff.symbol_table_defect if coff.linked else None,
    )
    if coff.linked:
        _check_import_limits(coff)
        image = coff.parse_image()
        container = _add_loader_info(container, image)
        if container.sections:
            container = add_auxiliary_info(container, _add_coverage_info, coff, image)
    return container


def read_symbols(view: View, *prefixes: bytes) -> Iterator[Symbol]:
    return filter_by_prefix(_iterate_defined_symbols(Coff(view)), prefixes)
