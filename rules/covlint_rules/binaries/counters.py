"""Counters and data records. These rules compare a binary's functions with its own counters."""

import re
from collections.abc import Iterator

from covlint.model import (
    HUGE_COUNTER_ID,
    Binary,
    Counters,
    Covmap,
    DataRecords,
    Format,
    FunctionId,
    Functions,
    MappingTables,
    SectionRole,
)
from covlint.rule import (
    RuleProperty,
    Violation,
    define_rule,
    make_function_violations,
    make_unchecked_outcome,
    predict_count_loss,
    predict_misreport,
)
from covlint.toolchain.releases import NEWEST
from covlint_rules._messages import MISMATCHED, REBUILD_FIX, SINGLE_RELEASE_FIX, format_count
from covlint_rules.binaries._placement import explain_renamed_sections, format_keep_section_fix

SAME_DEFINITION_FIX = "compile every object that defines it with the same macros and coverage flags"
# Itanium mangling, where `St` and similar substitutions mean `std`; or MSVC mangling.
STANDARD_LIBRARY_NAME = re.compile(
    rb"([^:]*:)?(_?_ZZ?(N[KVRO]*)?(S[tabsiod]|\d+__gnu_|\d+__cxxabi|L?\d+__|n[wa]|d[la])|\?.*@std@@)"
)


@define_rule(
    "dropped-records",
    predict_count_loss("llvm-cov will omit the functions from the report without a warning"),
)
def check_dropped_records(
    binary: Binary, tables: MappingTables, covmap: Covmap, functions: Functions
) -> Iterator[Violation]:
    """Functions have counters, but their coverage records are missing.

    `--gc-sections` collects `.lcovfun` on MinGW, and a linker script or `objcopy` can drop
    `__llvm_covfun`. If only one translation unit has none, it may instead have been compiled
    without `-fcoverage-mapping`. Individual functions are not reported: those of system headers
    have counters and no record in valid programs.
    """
    if functions.counters and functions.counters.all_have_records and len(functions):
        return
    # rustc inlines counters into a crate's other objects without copying their records.
    is_rust_object = not binary.is_linked and any(
        name.endswith(b".rs") for unit in covmap.units for name in unit.filenames
    )
    if tables.record_defects or is_rust_object:
        return
    if not len(functions) and len(functions.names.hashes):
        name_count = len(functions.names.sorted_hashes)
        cause, fix = _explain_missing_records(binary)
        yield Violation(
            message=f"has {format_count(name_count, 'function name')} but no coverage record",
            location=binary.get_location(),
            cause=cause,
            fix=fix,
        )
    elif not len(functions.contents.unnamed_hashes):
        yield from _find_units_without_records(binary, covmap, functions)


def _explain_missing_records(binary: Binary) -> tuple[str, str]:
    """Return the cause and the fix for `binary`, whose function records were dropped."""
    if SectionRole.COVFUN in binary.placement.renamed:
        return explain_renamed_sections(binary)
    cause = "a link or strip step dropped the records"
    if binary.file.format in (Format.PE, Format.COFF):
        return f"{cause}, as --gc-sections does on MinGW", "link without --gc-sections"
    return cause, format_keep_section_fix(binary, SectionRole.COVFUN)


def _find_units_without_records(
    binary: Binary, covmap: Covmap, functions: Functions
) -> Iterator[Violation]:
    """Yield a violation for each function with counters whose translation unit has no records."""
    if not len(name_hashes := functions.unmapped_unit_hashes):
        return
    cause, fix = _explain_missing_records(binary)
    if lacks_mapping_flag := len(binary.contents.names.chunks) > len(covmap.units):
        cause, fix = (
            "it was compiled without -fcoverage-mapping",
            "compile it with `-fcoverage-mapping` too",
        )
    outcome = predict_misreport("llvm-cov will omit the function from the report without a warning")
    for name_hash, name in zip(name_hashes.tolist(), functions.get_names(name_hashes), strict=True):
        # A C++ unit that contains only standard library templates has no covmap header.
        if not (lacks_mapping_flag and STANDARD_LIBRARY_NAME.match(name or b"")):
            message = "has counters, but its translation unit has no coverage record"
            yield Violation(
                message=message,
                location=binary.get_location(),
                function=FunctionId(name_hash, name),
                cause=cause,
                fix=fix,
                outcome=outcome,
            )


@define_rule(
    "mixed-data-records",
    predict_count_loss("the program may crash on exit, and llvm-profdata will reject its profile"),
    other_messages=("number of counters is zero",),
)
def check_mixed_data_records(binary: Binary, data: DataRecords) -> Iterator[Violation]:
    """A binary mixes objects, or objects and a profile runtime, from different releases of LLVM.

    A data record takes 48 bytes up to clang 17, 64 up to 22, and 72 from 23. The mapping still
    loads, so the problem appears only when the profile is merged. rustc has the layout of the LLVM
    release that it was built with.
    """
    sizes = sorted({size for _, size in data.section.record_sizes})
    cause, fix = "the data record layout differs between LLVM releases", SINGLE_RELEASE_FIX
    if len(sizes) > 1:
        offset = next(
            offset
            for offset, size in data.section.record_sizes
            if size != data.section.record_sizes[0][1]
        )
        size_list = " and ".join(map(str, sizes))
        message = (
            f"mixes objects from different releases of LLVM (data records of {size_list} bytes)"
        )
        yield Violation(message=message, location=binary.get_location(offset), cause=cause, fix=fix)
    elif sizes and binary.runtime_record_size not in (None, sizes[0]):
        expected = binary.runtime_record_size
        message = (
            "has its profile runtime from another release of LLVM than its objects "
            f"(data records of {sizes[0]} bytes, not {expected})"
        )
        yield Violation(
            message=message,
            location=binary.get_location(data.section.record_sizes[0][0]),
            cause=cause,
            fix=fix,
        )


@define_rule("unreadable-data-records", make_unchecked_outcome())
def check_unreadable_data_records(binary: Binary, data: DataRecords) -> Iterator[Violation]:
    """`__llvm_prf_data` contains bytes that match no known data record layout.

    llvm-cov never reads this section, but the runtime copies it into every raw profile. So covlint
    cannot predict what a run will write: the input is `skipped`, and the run exits 2.
    """
    if data.section.unreadable_offset is not None:
        yield Violation(
            message="has a data record that is corrupt or has an unknown layout",
            location=binary.get_location(data.section.unreadable_offset),
            fix=f"rebuild the file; if its compiler is newer than LLVM {NEWEST}, upgrade covlint",
        )


@define_rule(
    "missing-counters",
    predict_count_loss("llvm-cov will drop the function once it is in the profile"),
    other_messages=("Numerical argument out of domain",),
    repairable=True,
    properties=RuleProperty.CORRUPTS_COUNTS,
)
def check_missing_counters(functions: Functions, counters: Counters) -> Iterator[Violation]:
    """A region uses a counter that the function does not have.

    The linker took the record from one build of an inline function and the counters from another,
    or the compiler removed counters that the mapping still uses.
    """
    counter_counts = counters.counter_count
    for function in functions.select_functions(functions.mark_counter_overruns(counter_counts)):
        if (max_counter_id := functions.find_max_counter_id(function.row)) < HUGE_COUNTER_ID:
            yield Violation.for_function(
                function,
                message=f"uses counter {max_counter_id:,}, but has only "
                f"{counter_counts[function.row]:,}",
                cause="the linker combined two builds of it, or the file is corrupt",
                fix=f"{SAME_DEFINITION_FIX}; if they already have those, {REBUILD_FIX}",
            )


@define_rule(
    "hash-disagrees",
    predict_count_loss(
        "llvm-cov will omit the executed code, or show it as not executed", MISMATCHED
    ),
    properties=RuleProperty.CORRUPTS_COUNTS,
)
def check_hash_disagrees(functions: Functions, counters: Counters) -> Iterator[Violation]:
    """A function's coverage record and its counters come from different definitions of one name.

    Their structural hashes differ, so no profile can ever match the record.
    """
    has_hash_mismatch = counters.has_name & (counters.row < 0)
    if not has_hash_mismatch.any():
        return
    message = "is defined twice, and has the lines of one definition and the counters of the other"
    for selected, cause, fix in (
        (
            ~functions.is_unused,
            "the linker kept the record of one definition and the counters of another",
            SAME_DEFINITION_FIX,
        ),
        (
            functions.is_unused,
            "a placeholder for unused code precedes and hides the real record",
            "link the object that uses the function before the others",
        ),
    ):
        yield from make_function_violations(
            functions, has_hash_mismatch & selected, message=message, cause=cause, fix=fix
        )
