"""Translation units. These rules check unit headers, file lists and function record framing."""

from collections.abc import Iterator, Mapping

import numpy as np

from covlint.model import (
    NO_UNIT,
    Binary,
    Covmap,
    Defect,
    DefectKind,
    Defects,
    Format,
    FunctionId,
    MappingTables,
    SectionRole,
)
from covlint.rule import (
    Outcome,
    RuleProperty,
    Violation,
    define_rule,
    group_violations,
    make_unchecked_outcome,
    predict_crash,
    predict_misreport,
    predict_no_impact,
    predict_rejection,
)
from covlint.support.arrays import Ints
from covlint.toolchain import releases
from covlint.toolchain.releases import Release
from covlint_rules._messages import (
    MALFORMED,
    NO_FILENAME,
    REBUILD_FIX,
    TRUNCATED,
    format_toolchain_hint,
)
from covlint_rules.binaries._placement import explain_padding, format_keep_section_fix

UNSUPPORTED = "unsupported coverage format version"
PARTIAL_HEADER = f"{MALFORMED}: coverage mapping header section is larger than buffer size"
HEADER_MESSAGES = frozendict(
    {
        DefectKind.PARTIAL_HEADER: PARTIAL_HEADER,
        DefectKind.FILENAMES_PAST_SECTION: f"{MALFORMED}: filenames section is larger "
        "than buffer size",
        DefectKind.UNEXPECTED_MAPPINGS: f"{MALFORMED}: coverage mapping size is not zero",
        DefectKind.MAPPINGS_PAST_SECTION: (
            f"{MALFORMED}: function records section is larger than buffer size"
        ),
    }
)
FILE_LIST_MESSAGES = frozendict(
    {
        DefectKind.FILENAMES_TOO_LONG: f"{MALFORMED}: the value of ULEB128 is too big",
        DefectKind.FILENAMES_NUMBER_TRUNCATED: f"{MALFORMED}: the size of ULEB128 is too big",
        DefectKind.FILENAMES_TRUNCATED: TRUNCATED,
        DefectKind.NO_FILENAMES: f"{MALFORMED}: number of filenames is zero",
        DefectKind.BAD_ZLIB: "failed to decompress coverage data (zlib)",
    }
)
RECORD_MESSAGES = frozendict(
    {
        DefectKind.RECORD_PAST_SECTION: f"{MALFORMED}: coverage mapping data is larger "
        "than buffer size",
        DefectKind.RECORD_PAST_UNIT: f"{MALFORMED}: next mapping buffer is larger than buffer size",
    }
)
# The defects that padding causes, with their section.
PADDED_ROLES = frozendict(
    {
        DefectKind.PARTIAL_HEADER: SectionRole.COVMAP,
        DefectKind.FILENAMES_TRUNCATED: SectionRole.COVMAP,
        DefectKind.UNEXPECTED_BYTES: SectionRole.COVFUN,
    }
)
SINGLE_COMPILER_FIX = "build every object with one compiler"


def _make_violations(
    binary: Binary, defects: list[Defect], messages: Mapping[DefectKind, str]
) -> Iterator[Violation]:
    """Yield a rejection for each defect whose kind has an llvm-cov message in `messages`."""
    for defect in defects:
        kind, name_hash = defect.kind, defect.name_hash
        if kind in messages:
            function_id = None if name_hash is None else binary.get_function_id(name_hash)
            message = defect.detail if function_id else f"is corrupt: {defect.detail}"
            role = PADDED_ROLES.get(kind)
            cause, fix = explain_padding(binary, role) if role else (None, REBUILD_FIX)
            yield Violation(
                message=message,
                location=binary.get_location(defect.offset),
                function=function_id,
                cause=cause,
                fix=fix,
                outcome=predict_rejection(messages[kind]),
            )


@define_rule(
    "newer-format",
    predict_rejection(UNSUPPORTED),
    properties=RuleProperty.FIXED_BY_MERGE | RuleProperty.INTACT_FILE,
)
def check_newer_format(
    binary: Binary, tables: MappingTables, release: Release
) -> Iterator[Violation]:
    """The binary comes from a newer compiler than llvm-cov can read.

    Mapping format 4 needs LLVM 11, 5 needs 12, 6 needs 13 and 7 needs 18. Use the llvm-cov of the
    compiler's toolchain: `rustup component add llvm-tools` for Rust, `xcrun llvm-cov` for Xcode.
    """
    version = tables.covmap.version
    if version <= release.formats.mapping:
        return
    readers = releases.find_mapping_readers(version)
    if not readers and not release.is_explicit:
        message = f"has mapping format {version}: it is corrupt, or newer than covlint supports"
        yield Violation(
            message=message, location=binary.get_location(), outcome=make_unchecked_outcome()
        )
        return
    fix = (
        f"use {releases.format_releases(readers)}"
        if readers
        else "use the llvm-cov of the compiler's toolchain"
    )
    yield Violation(
        message=f"is too new for llvm-cov {release.number}: it has mapping format "
        f"{version}, and the maximum is {release.formats.mapping}",
        location=binary.get_location(
            tables.covmap.units[0].offset if readers and tables.covmap.units else None
        ),
        cause=None if readers else "it is corrupt, or its compiler is newer than covlint supports",
        fix=fix + format_toolchain_hint(binary),
        persists_after_merge=not readers,
    )


@define_rule(
    "empty-covmap",
    predict_crash(
        "llvm-cov will decode the following bytes as a header, and fail or report nothing"
    ),
)
def check_empty_covmap(binary: Binary, defects: Defects) -> Iterator[Violation]:
    """`__llvm_covmap` exists, but is empty.

    llvm-cov reads the format version from it anyway, so the result depends on the bytes that follow
    it in the file.
    """
    for defect in defects.unit_defects:
        if defect.kind is DefectKind.EMPTY_COVMAP:
            yield Violation(
                message="has an empty __llvm_covmap",
                location=binary.get_location(defect.offset),
                cause="a link or strip step emptied it",
                fix=format_keep_section_fix(binary, SectionRole.COVMAP),
            )


@define_rule(
    "malformed-unit-header",
    predict_rejection(PARTIAL_HEADER),
    tuple(HEADER_MESSAGES.values()),
    repairable=True,
)
def check_malformed_unit_header(binary: Binary, defects: Defects) -> Iterator[Violation]:
    """A header in `__llvm_covmap` does not fit the section, or contradicts its format.

    Padding that a linker script adds to the section has this effect too.
    """
    return _make_violations(binary, defects.unit_defects, HEADER_MESSAGES)


@define_rule(
    "malformed-file-list",
    predict_rejection(TRUNCATED),
    tuple(FILE_LIST_MESSAGES.values()),
    repairable=True,
)
def check_malformed_file_list(binary: Binary, defects: Defects) -> Iterator[Violation]:
    """A translation unit's list of source files cannot be read.

    Sixteen or more zero bytes between units decode as an invalid list. So does a valid list that
    compresses to fewer bytes than it has entries.
    """
    return _make_violations(binary, defects.unit_defects, FILE_LIST_MESSAGES)


@define_rule(
    "misaligned-member",
    predict_rejection(PARTIAL_HEADER),
    repairable=True,
    properties=RuleProperty.INTACT_FILE,
)
def check_misaligned_member(
    binary: Binary, tables: MappingTables, release: Release
) -> Iterator[Violation]:
    """A valid mapping is at a file offset that LLVM 19 and older cannot handle.

    Those releases compute padding from the file offset, but `ar` aligns members to two bytes only,
    and a COFF object does not align its sections at all. Whether it fails depends on the lengths of
    names and paths.
    """
    is_affected = release.has_behaviour(releases.ALIGNS_BY_FILE_OFFSET)
    if (
        tables.alignment_defect
        and binary.file.format is not Format.WASM
        and (is_affected or (binary.is_explicit and not release.is_explicit))
    ):
        affected_releases = releases.format_releases(releases.ALIGNS_BY_FILE_OFFSET)
        outcome = predict_rejection(
            (HEADER_MESSAGES | FILE_LIST_MESSAGES).get(tables.alignment_defect.kind, MALFORMED)
        )
        yield Violation(
            message=f"is valid, but has a mapping offset that {affected_releases} cannot handle",
            location=binary.get_location(tables.alignment_defect.offset),
            cause="its mapping is not at a multiple of 8 bytes, which those releases expect",
            fix=f"use the llvm-cov of LLVM {releases.ALIGNS_BY_FILE_OFFSET[-1] + 1} or later"
            + ("" if binary.is_linked else ", or pass the linked program"),
            outcome=outcome
            if is_affected
            else predict_no_impact(f"{affected_releases} would reject the file"),
        )


def _predict_mixed_format_outcome(covmap: Covmap) -> Outcome:
    """Return the outcome of decoding every unit of `covmap` in the format of the first."""
    first_version, other_units = (
        covmap.version,
        [unit for unit in covmap.units if unit.version != covmap.version],
    )
    if any(unit.effective_version != first_version for unit in other_units):
        return predict_rejection("", "llvm-cov will misread the later objects and reject the file")
    if any(unit.is_misresolved for unit in other_units):
        return predict_misreport("llvm-cov will report the later objects' files under wrong paths")
    return predict_no_impact(
        "no impact, because the file uses no feature in which these formats differ"
    )


@define_rule(
    "mixed-formats",
    predict_rejection(MALFORMED),
    other_messages=(
        FILE_LIST_MESSAGES[DefectKind.FILENAMES_TOO_LONG],
        FILE_LIST_MESSAGES[DefectKind.BAD_ZLIB],
    ),
    repairable=True,
    properties=RuleProperty.INTACT_FILE,
)
def check_mixed_formats(binary: Binary, covmap: Covmap) -> Iterator[Violation]:
    """The translation units have different mapping formats, and llvm-cov reads all as the first.

    Formats 1 to 3 (clang 10 and older) cannot be mixed with later ones. Mixing 4 or 5 with 6 or 7
    loads, but relative paths lose their directory.
    """
    other_unit = next((unit for unit in covmap.units if unit.version != covmap.version), None)
    if other_unit:
        versions = ", ".join(map(str, sorted({unit.version for unit in covmap.units})))
        yield Violation(
            message=f"mixes objects from different compilers (mapping formats {versions})",
            location=binary.get_location(other_unit.offset),
            cause="llvm-cov reads every object in the format of the first",
            fix=SINGLE_COMPILER_FIX,
            outcome=_predict_mixed_format_outcome(covmap),
        )


@define_rule("unknown-unit", predict_rejection(NO_FILENAME), repairable=True)
def check_unknown_unit(
    binary: Binary, tables: MappingTables, covmap: Covmap
) -> Iterator[Violation]:
    """A function record refers to a file list that is not in `__llvm_covmap`.

    The record or the list was changed or dropped after compilation: rewriting paths in a binary
    does this. The hash in llvm-cov's message is that of the file list, not of the function.
    """
    record_table, records = binary.contents.record_table, binary.contents.records
    if not record_table.has_missing_unit:
        return
    functions, message = (
        binary.get_functions(),
        "refers to a file list that the binary does not have",
    )

    def make_violations(indexes: Ints) -> Iterator[Violation]:
        hashes = record_table.name_hash[records[indexes]]
        names = map(FunctionId, hashes.tolist(), functions.get_names(hashes), strict=True)
        for function_id, offset in zip(names, tables.record_offsets[indexes].tolist(), strict=True):
            yield Violation(
                message=message,
                location=binary.get_location(offset),
                function=function_id,
                cause="a step after compilation changed or dropped the list",
                fix="rebuild the file, and do not rewrite paths in it; set them with "
                "-fcoverage-prefix-map or llvm-cov's -path-equivalence",
            )

    record_indexes = np.flatnonzero(record_table.unit[records] == NO_UNIT)
    yield from group_violations(
        make_violations,
        functions.iterate_sites,
        record_indexes,
        file_indexes=np.zeros_like(record_indexes),
    )


@define_rule("stray-record-bytes", predict_rejection(NO_FILENAME), repairable=True)
def check_stray_record_bytes(
    binary: Binary, defects: Defects, covmap: Covmap
) -> Iterator[Violation]:
    """`__llvm_covfun` contains bytes that are not a function record.

    Eight or more zero bytes of padding cause this, as an incremental link on Windows adds them. So
    does a record that declares a wrong size.
    """
    return _make_violations(
        binary, defects.record_defects, {DefectKind.UNEXPECTED_BYTES: NO_FILENAME}
    )


@define_rule(
    "oversized-record",
    predict_rejection(RECORD_MESSAGES[DefectKind.RECORD_PAST_SECTION]),
    tuple(RECORD_MESSAGES.values()),
    repairable=True,
)
def check_oversized_record(binary: Binary, defects: Defects) -> Iterator[Violation]:
    """A function record declares a mapping size that exceeds the rest of its section."""
    return _make_violations(binary, defects.record_defects, RECORD_MESSAGES)
