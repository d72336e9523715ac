"""Find first-party sources that were linked into a binary without the coverage flags.

Most builds are valid, so the cheapest evidence is checked first. ELF file symbols name every unit
of a binary, and only a name that neither its mapping nor an object explains causes more reading.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator

from covlint.containers.base import SectionRole
from covlint.loading.uninstrumented.build_metadata import find_cargo_profile_directory
from covlint.loading.uninstrumented.linked_binary import LinkedBinary
from covlint.loading.uninstrumented.project_sources import ProjectSources
from covlint.loading.uninstrumented.unit_search import UnitSearch
from covlint.loading.uninstrumented.unmapped_functions import find_unmapped_functions
from covlint.model.inputs.binary import Binary
from covlint.model.inputs.libraries import Library
from covlint.model.locations import InputLocation
from covlint.model.missing import (
    Evidence,
    UninstrumentedLibrary,
    UninstrumentedSource,
    UnmappedCode,
    UnmappedFunction,
)
from covlint.model.options import BuildOptions
from covlint.model.ownership import get_base_name, is_third_party
from covlint.model.records.record_table import RecordTable
from covlint.model.sources import Sources
from covlint.support.workers import WorkerPool

# Programs share most of their units. After this many programs with the same unexplained unit name,
# the rest are read only if the project has several sources of that name.
MAX_READS_PER_UNIT_NAME = 4


def _search_programs(
    programs: list[LinkedBinary], project: ProjectSources, search: UnitSearch
) -> Iterator[tuple[LinkedBinary, UninstrumentedSource]]:
    """Yield the uninstrumented sources of `programs` with unexplained or incomplete unit names."""
    read_counts: Counter[str] = Counter()  # by the name of a unit
    sources_by_name: dict[str, dict[str, UninstrumentedSource]] = defaultdict(dict)  # then by path

    def needs_reading(name: str) -> bool:
        if read_counts[name] < MAX_READS_PER_UNIT_NAME:
            return True
        paths = {source.key for source in project.search_sources(name)}
        return len(paths | {source.key for source in sources_by_name[name].values()}) > 1

    for linked in programs:
        names = [
            name
            for name in linked.count_unmapped_units()
            if not search.candidates.is_excluded_name(name)
        ]
        omits_units = not linked.has_all_unit_names or (
            linked.is_rust and not find_cargo_profile_directory(linked.file.path)
        )
        if omits_units or any(map(needs_reading, names)):
            read_counts.update(names)
            for source in search.find_uninstrumented_sources(linked, search.read_units(linked)):
                sources_by_name[get_base_name(source.path)][source.path] = source
                yield linked, source
        else:
            known_sources = (source for name in names for source in sources_by_name[name].values())
            yield from ((linked, source) for source in known_sources)


def _find_uninstrumented_crates(
    programs: list[LinkedBinary], search: UnitSearch
) -> Iterator[tuple[LinkedBinary, UninstrumentedSource]]:
    """Yield the sources of uninstrumented crates. Each cargo profile directory is read once."""
    by_directory: dict[str, list[LinkedBinary]] = {}
    for linked in programs:
        if linked.is_rust and (directory := find_cargo_profile_directory(linked.file.path)):
            by_directory.setdefault(directory, []).append(linked)
    for directory, directory_programs in by_directory.items():
        yield from search.find_uninstrumented_crates(directory, directory_programs)


def _list_uninstrumented_modules(
    functions: list[UnmappedFunction],
    programs: list[LinkedBinary],
    project: ProjectSources,
    search: UnitSearch,
) -> Iterator[tuple[LinkedBinary, UninstrumentedSource]]:
    """Yield the C++ modules of `functions`. Their importers map only the inline functions."""
    linked_by_binary = {linked.binary: linked for linked in programs}
    for binary, file in dict.fromkeys(
        (function.binary, function.file) for function in functions if not function.macro
    ):
        if source := project.get_source(binary.contents.record_table.paths[file]):
            linked = linked_by_binary[binary]
            yield linked, search.make_result(linked, source, Evidence.SYMBOLS)


def _find_uninstrumented_libraries(
    libraries: list[Library], project: ProjectSources, search: UnitSearch
) -> Iterator[UninstrumentedLibrary]:
    """Yield the first-party `libraries` that have code but no coverage mapping."""
    for library in libraries:
        file = library.file
        container, path = file.container, os.path.abspath(file.path)
        if not (container and container.has_code) or file.get_sections(SectionRole.COVMAP):
            continue
        is_renamed = container.placement.has_renamed_mapping
        if is_renamed and library.is_input:  # `no-coverage-mapping` reports it
            continue
        is_dependency = is_third_party(path) or project.project_roots.is_vendored(path)
        if is_dependency or not (library.is_input or project.project_roots.is_first_party(path)):
            continue
        linked = LinkedBinary(file, None, project)
        units = search.read_units(linked)
        sources = list(search.find_uninstrumented_sources(linked, units))
        # A library that names its sources, none of them first-party, is a dependency.
        if sources or not (units.with_debug_info or units.names_only):
            yield UninstrumentedLibrary(
                InputLocation(file.path, file.member), library.needed_by, sources, is_renamed
            )


def find_unmapped_code(
    record_table: RecordTable,
    sources: Sources,
    binaries: list[Binary],
    libraries: list[Library],
    options: BuildOptions,
    workers: WorkerPool,
) -> UnmappedCode:
    """Return the uninstrumented sources of `binaries`, and the uninstrumented `libraries`."""
    mapped = [
        binary
        for binary in binaries
        if binary.is_linked and binary.has_functions and not binary.is_build_tool
    ]
    if options.committed or not mapped:
        return UnmappedCode()
    project = ProjectSources(record_table, sources, options, [binary.path for binary in mapped])
    search = UnitSearch(project, binaries, workers)
    # A binary with defects may have lost part of its mapping, which other rules report.
    programs = [
        LinkedBinary(binary.file, binary, project) for binary in mapped if not binary.all_defects
    ]
    program_sources = list(_search_programs(programs, project, search))
    program_sources += _find_uninstrumented_crates(programs, search)
    functions = list(find_unmapped_functions(record_table, sources, programs, search))
    program_sources += _list_uninstrumented_modules(functions, programs, project, search)
    return UnmappedCode(
        [(linked.binary, source) for linked, source in program_sources if linked.binary],
        list(_find_uninstrumented_libraries(libraries, project, search)),
        project.skipped_checks,
        functions,
    )
