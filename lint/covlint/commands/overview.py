"""Summarises the inputs of llvm-cov's report, and the LLVM releases that can read them."""

from covlint.commands.report import Overview
from covlint.model import (
    Binary,
    Build,
    Format,
    IndexedProfile,
    Input,
    InputRole,
    RawProfile,
    SectionRole,
)
from covlint.model.profile_selection import describe_profile_directories
from covlint.toolchain import releases


def _find_reader_releases(input_file: Input) -> list[int]:
    """Return the releases whose llvm-cov reads `input_file`; empty if it is not for llvm-cov."""
    if isinstance(input_file, IndexedProfile) and input_file.version:
        return releases.find_indexed_readers(input_file.version)
    if not isinstance(input_file, Binary) or not input_file.tables or not input_file.has_functions:
        return []
    readers = releases.find_mapping_readers(input_file.tables.covmap.version)
    if input_file.file.format is Format.WASM:
        return [number for number in readers if number in releases.READS_WASM]
    if input_file.names_selection.role is SectionRole.COVNAMES:
        return [number for number in readers if number in releases.READS_CORRELATED_NAMES]
    return readers


def _describe_required_tools(used_inputs: list[Input]) -> tuple[str | None, str | None]:
    """Return the releases of llvm-cov and of llvm-profdata that read `used_inputs`, or None."""
    raw_versions = {
        input_file.version
        for input_file in used_inputs
        if isinstance(input_file, RawProfile) and input_file.version
    }
    profdata_releases = releases.find_raw_readers(*raw_versions) if len(raw_versions) == 1 else []
    readers = list(filter(None, map(_find_reader_releases, used_inputs)))
    if readers and profdata_releases:  # llvm-cov must also read the profile that the merge writes
        readers.append(
            releases.find_indexed_readers(releases.FORMATS[profdata_releases[0]].indexed)
        )
    narrowest = max(readers, key=min, default=[releases.OLDEST])
    return (
        releases.format_releases(narrowest) if narrowest[0] > releases.OLDEST else None,
        releases.format_releases(profdata_releases) if profdata_releases else None,
    )


def build_overview(build: Build) -> Overview:
    roles = (InputRole.REPORTED, InputRole.SUPERSEDED, InputRole.MERGED)
    used_inputs = [input_file for input_file, role in build.plan.roles.items() if role in roles]
    if build.options.committed:
        used_inputs = [*build.binaries, *build.profiles]
    binaries = [input_file for input_file in used_inputs if isinstance(input_file, Binary)]
    linked = [input_file for input_file in binaries if input_file.is_linked]
    profile_paths = [profile.path for profile in used_inputs if not isinstance(profile, Binary)]
    directories = [] if build.options.committed else describe_profile_directories(profile_paths)
    has_no_requirement = build.options.release or build.options.committed
    llvm_cov, llvm_profdata = (
        (None, None) if has_no_requirement else _describe_required_tools(used_inputs)
    )
    return Overview(
        programs=len({binary.path for binary in linked if not binary.is_library}),
        libraries=len({binary.path for binary in linked if binary.is_library}),
        objects=len({binary.path for binary in binaries if not binary.is_linked}),
        profiles=len(profile_paths),
        functions=build.selection.record_set.name_count,
        llvm_cov=llvm_cov,
        llvm_profdata=llvm_profdata,
        profile_directories=tuple(directories),
    )
