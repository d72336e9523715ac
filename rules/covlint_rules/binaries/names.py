"""Function names. These rules check the names section and the records that refer to it."""

from collections.abc import Iterator

import numpy as np

from covlint.model import (
    Binary,
    Container,
    DefectKind,
    Defects,
    Format,
    Functions,
    NameTable,
    SectionRole,
)
from covlint.rule import (
    Outcome,
    RuleProperty,
    Violation,
    define_rule,
    make_function_violations,
    predict_count_loss,
    predict_crash,
    predict_misreport,
    predict_rejection,
)
from covlint.support.arrays import Mask, mark_members
from covlint.toolchain import releases
from covlint.toolchain.releases import Release
from covlint_rules._messages import BAD_PROFILE, REBUILD_FIX
from covlint_rules.binaries._placement import explain_padding, format_keep_section_fix

NAME_IS_EMPTY = "function name is empty"
BAD_ZLIB = "failed to uncompress data (zlib)"
# LLVM's hash tables reserve the two highest keys for empty and deleted slots.
FIRST_RESERVED_HASH = (1 << 64) - 2


def _make_violations(
    binary: Binary, defects: Defects, kind: DefectKind, outcome: Outcome | None = None
) -> Iterator[Violation]:
    """Yield a violation for each defect of `kind` in the names section."""
    cause, fix = None, REBUILD_FIX
    if kind is DefectKind.EMPTY_NAME:
        cause, fix = explain_padding(binary, SectionRole.NAMES)
    for defect in defects.name_defects:
        if defect.kind is kind:
            yield Violation(
                message=f"has a corrupt names section: {defect.detail}",
                location=binary.get_location(defect.offset),
                cause=cause,
                fix=fix,
                outcome=outcome,
            )


def _iterate_missing_name_causes(
    binary: Binary, container: Container, functions: Functions, unnamed: Mask
) -> Iterator[tuple[Mask | bool, str, str]]:
    """Yield (mask of the functions that it may explain, cause, fix), in order of precedence."""
    recovered_names, version = (
        binary.recovered_names,
        binary.tables.covmap.version if binary.tables else 0,
    )
    keep_fix = format_keep_section_fix(binary, SectionRole.NAMES)
    if binary.used_names.defects:
        yield True, "the names section is corrupt", REBUILD_FIX
    if not len(binary.used_names.hashes):
        yield True, "the names section is empty", keep_fix
    yield (
        functions.match_name_hashes(recovered_names.debug_info_hashes),
        "debug-info correlation keeps this name in DWARF, where llvm-cov does not look",
        "build with `-mllvm -profile-correlate=binary` instead",
    )
    if version <= releases.LAST_FORMAT_OF_CLANG_12:
        yield (
            functions.match_name_hashes(
                name_hash for name_hash, name in recovered_names.names.items() if b".omp_" in name
            ),
            "clang 12 and older emit no counter for a branch-free OpenMP body",
            "build with clang 13 or later",
        )
    yield (
        ~functions.is_name_missing,
        "its name is in a second names section, and llvm-cov reads only one",
        "build every object with the same compiler and correlation mode",
    )
    if container.has_counters_without_data:
        yield (
            mark_members(functions.name_hash, recovered_names.hashes_with_counters),
            "it has counters but no data record, as with debug-info correlation",
            "build without -mllvm -profile-correlate=debug-info",
        )
    is_unit_unnamed = ~np.isin(functions.unit, functions.unit[~unnamed])
    if binary.file.format is Format.WASM:
        yield (
            is_unit_unnamed,
            "wasm-ld drops the names of an object whose code is dead, but keeps its records",
            "link with `--no-gc-sections`, or with `--whole-archive`",
        )
    yield (
        is_unit_unnamed,
        "a link or strip step dropped every name of its translation unit",
        keep_fix,
    )
    yield (
        functions.record_table.is_rust[functions.start_file],
        "rustc emitted the record, but removed every counter that refers to the name",
        "update rustc",
    )
    yield (
        True,
        "the other names of its translation unit are present, so only this record is invalid",
        REBUILD_FIX,
    )


@define_rule(
    "unnamed-function",
    predict_rejection(NAME_IS_EMPTY),
    other_messages=(f"{BAD_PROFILE}: {NAME_IS_EMPTY}",),
    repairable=True,
)
def check_unnamed_function(
    binary: Binary, container: Container, functions: Functions, names: NameTable, release: Release
) -> Iterator[Violation]:
    """A coverage record refers to a name that the binary does not contain.

    llvm-cov looks each record up in `__llvm_prf_names` by hash. One miss makes it reject the whole
    binary, without saying which record caused it.

    Known causes are OpenMP with clang 12 and older, wasm-ld's garbage collection, debug-info
    correlation, split debug files, and some releases of rustc. covlint recovers the name from
    symbols, DWARF and the other inputs where it can.
    """
    if names is functions.names and not len(functions.contents.unnamed_hashes):
        return
    unnamed = (
        functions.is_name_missing
        if names is functions.names
        else ~names.contains_hashes(functions.name_hash)
    )
    if not unnamed.any():
        return
    if release.has_behaviour(releases.DROPS_RESERVED_NAME_HASH):
        unnamed = unnamed & (functions.name_hash < FIRST_RESERVED_HASH)
    if binary.is_debug_file:
        kind = "a dSYM" if binary.file.format is Format.MACHO else "a split debug file"
        yield Violation(
            message=f"is {kind}, not the program",
            location=binary.get_location(),
            cause="it contains the coverage mapping, but not the function names",
            fix="pass the original program to llvm-cov, as it was before the split",
        )
        return
    for is_explained, cause, fix in _iterate_missing_name_causes(
        binary, container, functions, unnamed
    ):
        message = "has a coverage record but no name"
        yield from make_function_violations(
            functions, unnamed & is_explained, message=message, cause=cause, fix=fix
        )
        unnamed = unnamed & np.logical_not(is_explained)


@define_rule(
    "reserved-name-hash",
    predict_count_loss("llvm-cov will omit the function without a warning"),
    repairable=True,
)
def check_reserved_name_hash(functions: Functions, release: Release) -> Iterator[Violation]:
    """A record's name hash is a reserved key of llvm-cov's hash table.

    No name has such a hash, so the bytes were overwritten, most likely with 0xff.
    """
    is_possible = len(functions) and functions.name_hash[-1] >= FIRST_RESERVED_HASH
    if is_possible and release.has_behaviour(releases.DROPS_RESERVED_NAME_HASH):
        yield from make_function_violations(
            functions,
            functions.name_hash >= FIRST_RESERVED_HASH,
            message="has a corrupt record: its name hash is all ones",
            fix=REBUILD_FIX,
        )


@define_rule("corrupt-names", predict_rejection(BAD_ZLIB), repairable=True)
def check_corrupt_names(binary: Binary, defects: Defects) -> Iterator[Violation]:
    """A chunk of the names section is not a valid zlib stream, or exceeds its declared size."""
    return _make_violations(binary, defects, DefectKind.BAD_ZLIB)


@define_rule(
    "empty-name",
    predict_rejection("symbol name is empty"),
    other_messages=(NAME_IS_EMPTY,),
    repairable=True,
)
def check_empty_name(binary: Binary, defects: Defects, release: Release) -> Iterator[Violation]:
    """The names section contains an empty name, which is fatal even if no record uses it.

    Zero bytes before the first chunk decode as an empty name, so padding there has this effect.
    """
    outcome = None
    if not release.has_behaviour(releases.PRINTS_EMPTY_SYMBOL_NAME):
        outcome = predict_rejection(NAME_IS_EMPTY)
    return _make_violations(binary, defects, DefectKind.EMPTY_NAME, outcome)


@define_rule(
    "names-overrun",
    predict_crash("llvm-cov will read past the end of the file, and may crash"),
    repairable=True,
)
def check_names_overrun(binary: Binary, defects: Defects) -> Iterator[Violation]:
    """A chunk of names is longer than its section.

    llvm-cov does not check the length, and reads past the section. It crashes if it reaches the end
    of the file.
    """
    yield from _make_violations(binary, defects, DefectKind.NAMES_PAST_FILE)
    outcome = predict_misreport("llvm-cov will decode unrelated bytes as names")
    yield from _make_violations(binary, defects, DefectKind.NAMES_OVERRUN, outcome)


@define_rule(
    "huge-allocation",
    predict_crash("llvm-cov will run out of memory and abort"),
    other_messages=("out of memory",),
    repairable=True,
)
def check_huge_allocation(binary: Binary, defects: Defects) -> Iterator[Violation]:
    """Compressed names or filenames declare an uncompressed size of 4 GiB or more.

    llvm-cov allocates the declared size before it decompresses the data.
    """
    yield from _make_violations(binary, defects, DefectKind.HUGE_ALLOCATION)
    for defect in defects.unit_defects:
        if defect.kind is DefectKind.HUGE_ALLOCATION:
            yield Violation(
                message=f"is corrupt: {defect.detail}",
                location=binary.get_location(defect.offset),
                fix=REBUILD_FIX,
            )


@define_rule(
    "names-without-sentinel",
    predict_rejection(BAD_ZLIB, "llvm-cov will misread the names and reject the file"),
    repairable=True,
    properties=RuleProperty.INTACT_FILE,
)
def check_names_without_sentinel(binary: Binary, defects: Defects) -> Iterator[Violation]:
    """The names of a linked PE do not start with a zero byte.

    The profile runtime provides that byte, and llvm-cov skips the first byte regardless of its
    value.
    """
    for defect in defects.name_defects:
        if defect.kind is DefectKind.NO_SENTINEL:
            yield Violation(
                message="lacks the zero byte that llvm-cov expects before its function names",
                location=binary.get_location(defect.offset),
                cause="it was linked without LLVM's profile runtime",
                fix="link that runtime, or put one zero byte in a section named .lprfn$A",
            )
