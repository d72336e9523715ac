"""Coverage sections."""

from collections.abc import Iterator

from covlint.model import Binary, Build, Container, Format, SectionRole, flags
from covlint.model.enums import Verdict
from covlint.rule import (
    RuleProperty,
    Violation,
    define_rule,
    is_unmapped_binary,
    predict_misreport,
    predict_no_impact,
    predict_rejection,
)
from covlint.toolchain import releases
from covlint.toolchain.releases import Release
from covlint_rules._messages import MALFORMED, NO_DATA, NO_FILENAME
from covlint_rules.binaries._placement import explain_renamed_sections, format_keep_section_fix

ARCHIVE_EFFECT = "llvm-cov will skip the whole archive, silently if another input has data"
NO_DATA_EFFECT = "llvm-cov will reject the file, or skip it silently if another input has data"
COVERAGE_FLAGS = (
    "-fprofile-instr-generate -fcoverage-mapping (Rust: -Cinstrument-coverage; "
    "Swift: -profile-generate -profile-coverage-mapping)"
)
# These two messages are swapped in llvm-cov.
TWO_NAMES = f"{MALFORMED}: the size of coverage mapping section is not one"
TWO_COVMAPS = f"{MALFORMED}: the size of name section is not one"


def _is_readable(binary: Binary) -> bool:
    """Return whether `binary` is a structurally valid object file or archive."""
    file = binary.file
    is_other_kind = file.format in (Format.UNKNOWN, Format.BITCODE, Format.WASM_COMPONENT)
    return not is_other_kind and not file.defect_message


def _is_gcov_build(binary: Binary, build: Build) -> bool:
    """Return whether `binary` itself writes gcov data; the notes alone may belong to other code."""
    has_counters = binary.container and binary.container.sections
    return bool(build.gcov_files) and binary.file.writes_gcov and not has_counters


def _explain_missing_mapping(binary: Binary) -> tuple[str | None, str]:
    """Return the cause (None if unknown) and the fix for a binary without a coverage mapping."""
    file, container = binary.file, binary.container
    if file.format is Format.XCOFF:
        return "llvm-cov reads no coverage data from XCOFF", "use gcov-style coverage (--coverage)"
    if file.format is Format.ARCHIVE:
        return "the archive has no members", "check the command that created the archive"
    if file.writes_gcov:
        return "it was built for gcov (--coverage)", "read its .gcda files with gcov"
    if binary.placement.has_renamed_mapping:
        return explain_renamed_sections(binary)
    if container and binary.placement.lacks_section_headers:
        return _explain_missing_section_headers(container)
    if container is None or not container.sections:
        return None, f"compile with {COVERAGE_FLAGS}"
    if SectionRole.COVFUN in container.sections:
        return (
            "its function records are present, so __llvm_covmap was removed or renamed",
            format_keep_section_fix(binary, SectionRole.COVMAP),
        )
    return _explain_counters_without_mapping(binary, container)


def _explain_missing_section_headers(container: Container) -> tuple[str, str]:
    cause = (
        "it has no section headers, by which llvm-cov finds the mapping; "
        "llvm-objcopy --strip-sections, sstrip and packers such as UPX remove them"
    )
    fix = "pass the file as it was linked to llvm-cov; it matches the profiles of this copy"
    if not container.runtime.is_linked:
        fix += f". If that has no mapping either, compile with {COVERAGE_FLAGS}"
    return cause, fix


def _explain_counters_without_mapping(binary: Binary, container: Container) -> tuple[str, str]:
    if (container.runtime.version_word or 0) & flags.IR_LEVEL:
        return (
            "it was built for profile-guided optimisation, with -fprofile-generate",
            f"replace that flag with {COVERAGE_FLAGS}",
        )
    if not container.linked:
        return "it has counters, so only -fcoverage-mapping is missing", "add `-fcoverage-mapping`"
    if _may_be_stripped(container):
        return (
            "it has counters: it was stripped (llvm-strip drops the mapping), or built without "
            "-fcoverage-mapping",
            "pass the unstripped file to llvm-cov; if that has no mapping either, "
            "add `-fcoverage-mapping`",
        )
    return (
        "it has counters and symbols: it was built without -fcoverage-mapping, or a later step "
        "removed the mapping",
        "add `-fcoverage-mapping` if the compile commands lack it; otherwise "
        + format_keep_section_fix(binary, SectionRole.COVMAP, SectionRole.COVFUN),
    )


def _may_be_stripped(container: Container) -> bool:
    return container.linked and container.runtime.version_word is None


@define_rule(
    "no-coverage-mapping",
    predict_rejection(NO_DATA, NO_DATA_EFFECT),
    binary_filter=is_unmapped_binary,
)
def check_no_coverage_mapping(binary: Binary, build: Build) -> Iterator[Violation]:
    """The file has no coverage mapping, the section `__llvm_covmap` that maps counters to lines.

    It was compiled without `-fcoverage-mapping`, or the section was removed afterwards:
    `llvm-strip` drops it, whereas GNU `strip` keeps it. llvm-cov finds it by name, so it also
    misses one that a linker script renames, or one in a file without section headers. Among several
    `-object` arguments, llvm-cov skips such a file without a warning.

    In a directory, such files are ordinary build products, and covlint skips them, unless the
    mapping is in another section.
    """
    if _is_readable(binary) and not binary.file.in_archive and not _is_gcov_build(binary, build):
        cause, fix = _explain_missing_mapping(binary)
        yield Violation(
            message="has no coverage mapping", location=binary.get_location(), cause=cause, fix=fix
        )


@define_rule(
    "uninstrumented-member",
    predict_rejection(NO_DATA, ARCHIVE_EFFECT),
    repairable=True,
    binary_filter=is_unmapped_binary,
)
def check_uninstrumented_member(binary: Binary, build: Build) -> Iterator[Violation]:
    """A member of an archive has no coverage mapping, so llvm-cov reads none of the archive.

    Assembly files, files with no functions, and the `lib.rmeta` of every rlib are such members.

    Pass the linked program or the individual objects to llvm-cov, or run `covlint repair`.
    """
    if _is_readable(binary) and binary.file.in_archive and not _is_gcov_build(binary, build):
        is_metadata = (binary.member or "").endswith(".rmeta")
        yield Violation(
            message="is an archive member with no coverage mapping",
            location=binary.get_location(),
            cause="every rlib stores its metadata as a member"
            if is_metadata
            else _explain_missing_mapping(binary)[0],
            fix="pass the linked program or the individual objects to llvm-cov",
        )


@define_rule(
    "gcov-binary",
    predict_no_impact("gcov reads the notes and data files, not the binary")._replace(
        verdict=Verdict.SKIPPED
    ),
    binary_filter=is_unmapped_binary,
)
def check_gcov_binary(binary: Binary, build: Build) -> Iterator[Violation]:
    """The file has no LLVM coverage mapping, as is usual in a build that has gcov files.

    `--coverage` writes `.gcno` and `.gcda` files and adds no mapping to the binary.
    """
    if _is_readable(binary) and _is_gcov_build(binary, build):
        yield Violation(
            message="has no LLVM coverage mapping, which a gcov build does not need",
            location=binary.get_location(),
        )


@define_rule("hidden-wasm-data", predict_rejection(NO_DATA, NO_DATA_EFFECT), repairable=True)
def check_hidden_wasm_data(
    binary: Binary, container: Container, release: Release
) -> Iterator[Violation]:
    """A Wasm file has coverage data where llvm-cov does not look.

    llvm-cov reads Wasm from release 20, and only linked modules from clang 20 and later. It finds
    the names through the `name` section, which `--strip-all` removes.
    """
    if binary.file.format is not Format.WASM or not binary.has_mapping:
        return
    if not container.linked:
        cause, fix = "it is an object, not a linked module", "pass the linked module to llvm-cov"
    elif not release.has_behaviour(releases.READS_WASM):
        cause, fix = (
            f"LLVM {release.number} does not read Wasm",
            f"use {releases.format_releases(releases.READS_WASM)}",
        )
    elif container.hidden_segments:
        cause = "its `name` section was stripped, or it was built by clang 19 or older"
        fix = "build with clang 20 or later, and link without --strip-all"
    else:
        return
    yield Violation(
        message="has coverage data that llvm-cov cannot find",
        location=binary.get_location(),
        cause=cause,
        fix=fix,
    )


@define_rule("missing-names-section", predict_rejection(NO_DATA, NO_DATA_EFFECT), repairable=True)
def check_missing_names_section(
    binary: Binary, container: Container, release: Release
) -> Iterator[Violation]:
    """The file has a coverage mapping but no names section that llvm-cov can use.

    clang 12 and older do not mark `__llvm_prf_names` as retained, so `--gc-sections` removes
    it. With binary correlation the names are in `__llvm_covnames`, which llvm-cov reads from 18.
    """
    selection = binary.names_selection
    if (
        not binary.has_mapping
        or selection.candidates
        or selection.duplicate_count
        or container.hidden_segments
        or binary.erased_roles
    ):
        return
    cause = "a linker script merged the section into another, or a later step removed it"
    fix = format_keep_section_fix(binary, SectionRole.NAMES)
    if SectionRole.NAMES in binary.placement.renamed:
        cause, fix = explain_renamed_sections(binary)
    elif SectionRole.COVNAMES in container.sections:
        cause = f"it uses binary correlation, which LLVM {release.number} does not support"
        fix = f"use {releases.format_releases(releases.READS_CORRELATED_NAMES)}"
    elif binary.recovered_names.debug_info_hashes:
        cause = "debug-info correlation keeps the names in DWARF, where llvm-cov does not look"
        fix = "build with `-mllvm -profile-correlate=binary` instead"
    elif (
        container.linked
        and binary.tables
        and 0 < binary.tables.covmap.version <= releases.LAST_FORMAT_OF_CLANG_12
    ):
        cause = "clang 12 and older do not mark the names as retained, so the linker may drop them"
        fix = "build with clang 13 or later, or link without --gc-sections"
    yield Violation(
        message=f"has a coverage mapping but no function names ({SectionRole.NAMES})",
        location=binary.get_location(),
        cause=cause,
        fix=fix,
    )


@define_rule(
    "repeated-section",
    predict_rejection(NO_DATA),
    other_messages=(TWO_NAMES, TWO_COVMAPS),
    repairable=True,
    properties=RuleProperty.INTACT_FILE,
)
def check_repeated_section(
    binary: Binary, container: Container, release: Release
) -> Iterator[Violation]:
    """The file has two sections where llvm-cov accepts one.

    A linker does not merge sections with the same name if their flags differ. That happens when `ld
    -r` combines objects from clang 12 or older with newer ones. LLVM 9 and 10 read only the first.
    """
    if container.hidden_segments:
        return
    selection, covmaps = binary.names_selection, binary.file.get_sections(SectionRole.COVMAP)
    cause = "the linker does not merge sections that have different flags"
    fix = "build every object with one compiler"
    if binary.file.format is Format.ELF:
        cause += ", or any if it runs with --unique"
        fix += ", and link without --unique"
    fix += "" if container.linked else "; or pass the final program"
    if covmaps and selection.duplicate_count and selection.selected_section is None:
        llvm_message = TWO_NAMES if selection.candidates else NO_DATA
        role = selection.role if selection.candidates else SectionRole.NAMES
        location = binary.get_location(container.sections[role][1].offset)
        yield Violation(
            message=f"has {selection.duplicate_count} {role} sections",
            location=location,
            cause=cause,
            fix=fix,
            outcome=predict_rejection(llvm_message),
        )
    if len(covmaps) > 1:
        outcome = predict_rejection(TWO_COVMAPS)
        if release.has_behaviour(releases.TAKES_FIRST_SECTION):
            outcome = predict_misreport("llvm-cov will read only the first section")
        message = f"has {len(covmaps)} {SectionRole.COVMAP} sections"
        yield Violation(
            message=message,
            location=binary.get_location(covmaps[1].offset),
            cause=cause,
            fix=fix,
            outcome=outcome,
        )


@define_rule(
    "compressed-section",
    predict_rejection("", "llvm-cov will misread it and reject the file"),
    other_messages=(NO_FILENAME,),
    repairable=True,
    properties=RuleProperty.INTACT_FILE,
)
def check_compressed_section(binary: Binary, container: Container) -> Iterator[Violation]:
    """A coverage section is compressed (`SHF_COMPRESSED`), and llvm-cov does not decompress it.

    Its error message depends on the compressed bytes: often "no filename found for function".
    """
    for role in (SectionRole.COVMAP, SectionRole.COVFUN, binary.names_selection.role):
        sections = binary.file.get_sections(role)
        if any(sections.compressed):
            yield Violation(
                message=f"has a compressed {role} section",
                location=binary.get_location(sections.offsets[sections.compressed.index(True)]),
                cause="--compress-sections matched the coverage sections",
                fix="append `--compress-sections=__llvm_*=none` to the options of lld or "
                "llvm-objcopy",
            )


@define_rule(
    "counters-without-mapping",
    predict_no_impact("llvm-cov would reject it, or skip it silently", NO_DATA),
)
def check_counters_without_mapping(build: Build) -> Iterator[Violation]:
    """A file in a directory has counters, but was skipped because it has no coverage mapping.

    That is expected for a stripped copy, or a build for profile-guided optimisation. It is a
    warning if a stripped file wrote a profile, and its unstripped original is not among the inputs.
    """
    binaries = [
        binary
        for binary in build.inputs
        if binary.skipped and isinstance(binary, Binary) and _has_counters_only(binary)
    ]
    unmatched_ids = _find_unmatched_build_ids(build) if binaries else set()
    for binary in binaries:
        cause, fix = _explain_missing_mapping(binary)
        loses_counts = (
            binary.container is not None
            and binary.file.format is Format.ELF
            and _may_be_stripped(binary.container)
            and binary.build_id in unmatched_ids
        )
        yield Violation(
            message=f"{'wrote a profile, but ' if loses_counts else ''}was skipped: "
            "it has no coverage mapping",
            location=binary.get_location(),
            cause=cause,
            fix=fix,
            outcome=predict_misreport("llvm-cov will omit its code from the report")
            if loses_counts
            else None,
            is_undecided=loses_counts,
        )


def _has_counters_only(binary: Binary) -> bool:
    """Return whether `binary` has counters or a profile runtime, but no mapping."""
    if binary.container is None or binary.has_mapping or not _is_readable(binary):
        return False
    return SectionRole.COUNTERS in binary.container.sections or bool(
        binary.container.runtime.is_linked
    )


def _find_unmatched_build_ids(build: Build) -> set[bytes]:
    """Return the build ids in the selected profiles that no binary with a mapping has."""
    return {
        origin.build_id
        for origins in build.selection.origins.values()
        for origin in origins
        if origin.build_id and not origin.binaries and not origin.is_from_build_tool
    }
