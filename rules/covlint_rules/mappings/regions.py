"""Mapping regions. These rules find mappings that llvm-cov cannot decode or report."""

from collections.abc import Iterator

from covlint.model import Function, Functions, MappingFlag, MappingTables
from covlint.rule import (
    Outcome,
    RuleProperty,
    Violation,
    define_rule,
    make_flag_violations,
    make_function_violations,
    predict_crash,
    predict_misreport,
    predict_rejection,
)
from covlint.support.arrays import Mask
from covlint.toolchain import releases
from covlint.toolchain.releases import Release
from covlint_rules._messages import MALFORMED, REBUILD_FIX, TRUNCATED


def _mark_invalid_file_indexes(functions: Functions) -> Mask:
    """Return a mask of the functions that use a file index beyond their unit's file list."""
    file_counts = functions.unit_file_count
    return (
        functions.take_mapping_column(functions.mappings.properties.max_filename_index)
        >= file_counts
    ) & (file_counts > 0)


def _find_undecodable_functions(functions: Functions, flag: MappingFlag) -> Iterator[Function]:
    """Yield the functions with `flag`, except those already rejected for an invalid file index."""
    if functions.contains_flags(flag):
        has_invalid_index = _mark_invalid_file_indexes(functions)  # file indexes are decoded first
        yield from (
            function
            for function in functions.find_flagged_functions(flag)
            if not has_invalid_index[function.row]
        )


def _make_malformed_violation(
    function: Function,
    cause: str | None = None,
    fix: str = REBUILD_FIX,
    outcome: Outcome | None = None,
) -> Violation:
    message = f"has a malformed mapping: {function.detail}"
    return Violation.for_function(function, message=message, cause=cause, fix=fix, outcome=outcome)


def _make_malformed_violations(functions: Functions, flag: MappingFlag) -> Iterator[Violation]:
    return map(_make_malformed_violation, _find_undecodable_functions(functions, flag))


@define_rule(
    "truncated-mapping",
    predict_rejection(TRUNCATED),
    repairable=True,
    mapping_flags=MappingFlag.TRUNCATED,
)
def check_truncated_mapping(functions: Functions) -> Iterator[Violation]:
    """A function's mapping ends where another number is expected.

    clang 19 to 21 write such a mapping when a system header is included inside a function body: the
    header gets a file id but no list of regions.
    """
    for function in _find_undecodable_functions(functions, MappingFlag.TRUNCATED):
        if functions.flags[function.row] & MappingFlag.LACKS_REGION_LIST:
            yield _make_malformed_violation(
                function,
                "a file has no region list, which clang 19 to 21 emit for a system header "
                "that is included inside a function",
                "build with clang 22, or include that header through -I instead of -isystem",
            )
        else:
            yield _make_malformed_violation(function)


@define_rule(
    "overlong-count",
    predict_rejection(MALFORMED),
    repairable=True,
    mapping_flags=MappingFlag.OVERLONG,
)
def check_overlong_count(functions: Functions) -> Iterator[Violation]:
    """A mapping declares more files, expressions or regions than it has bytes for."""
    return _make_malformed_violations(functions, MappingFlag.OVERLONG)


@define_rule("dangling-reference", predict_rejection(MALFORMED), repairable=True)
def check_dangling_reference(functions: Functions) -> Iterator[Violation]:
    """A mapping refers to a source file, expression or macro expansion that it does not have."""
    if not (
        functions.record_table.has_missing_file
        or functions.contains_flags(MappingFlag.BAD_REFERENCE)
    ):
        return
    max_file_indexes = functions.mappings.properties.max_filename_index
    for function in functions.select_functions(_mark_invalid_file_indexes(functions)):
        index, file_count = (
            max_file_indexes[functions.mapping[function.row]],
            functions.unit_file_count[function.row],
        )
        yield Violation.for_function(
            function,
            message=f"has a malformed mapping: it uses file index {index}, but the file count "
            f"is {file_count}",
            fix=REBUILD_FIX,
        )
    yield from _make_malformed_violations(functions, MappingFlag.BAD_REFERENCE)


@define_rule("unknown-region-kind", predict_rejection(MALFORMED), repairable=True)
def check_unknown_region_kind(
    functions: Functions, tables: MappingTables, release: Release
) -> Iterator[Violation]:
    """A region is of a kind that llvm-cov does not support.

    Branch regions need LLVM 12 and MC/DC regions 18, regardless of the file's declared format.
    """
    yield from _make_malformed_violations(functions, MappingFlag.BAD_KIND)
    if tables.covmap.version > release.formats.mapping:
        return
    for flag, kind_name, readers in (
        (MappingFlag.BRANCHES, "branch", releases.READS_BRANCHES),
        (MappingFlag.MCDC, "MC/DC", releases.READS_MCDC),
    ):
        if not release.has_behaviour(readers) and functions.contains_flags(flag):
            message = f"has {kind_name} regions, which LLVM {release.number} does not read"
            fix = f"use {releases.format_releases(readers)}"
            yield from make_function_violations(
                functions, functions.has_flags(flag), message=message, fix=fix
            )


@define_rule(
    "number-too-large",
    predict_rejection(MALFORMED),
    repairable=True,
    mapping_flags=MappingFlag.NUMBER_TOO_LARGE | MappingFlag.BAD_MCDC_FIELD,
)
def check_number_too_large(functions: Functions, release: Release) -> Iterator[Violation]:
    """A counter, line or column does not fit 32 bits, or an MC/DC id is 0 or exceeds 15 bits."""
    yield from _make_malformed_violations(functions, MappingFlag.NUMBER_TOO_LARGE)
    outcome = (
        None
        if release.has_behaviour(releases.CHECKS_MCDC_FIELDS)
        else predict_crash("llvm-cov 18 may crash")
    )
    for function in _find_undecodable_functions(functions, MappingFlag.BAD_MCDC_FIELD):
        yield _make_malformed_violation(function, outcome=outcome)


@define_rule(
    "reversed-region",
    predict_rejection(MALFORMED),
    repairable=True,
    mapping_flags=MappingFlag.REVERSED,
)
def check_reversed_region(functions: Functions) -> Iterator[Violation]:
    """A region ends before it starts.

    Compilers have written such regions for code that macros assemble from several locations.
    """
    return _make_malformed_violations(functions, MappingFlag.REVERSED)


@define_rule(
    "no-code-region",
    predict_crash("llvm-cov report and export will crash"),
    repairable=True,
    properties=RuleProperty.AVOIDED_BY_IGNORING,
    mapping_flags=MappingFlag.NO_CODE,
)
def check_no_code_region(functions: Functions) -> Iterator[Violation]:
    """A function's main file has no region, or only branches and MC/DC decisions.

    rustc has written such records when a procedural macro moves a body to an unrelated span.
    Excluding the file with `--ignore-filename-regex` avoids the crash.
    """
    for function in functions.find_flagged_functions(MappingFlag.NO_CODE):
        fix = "exclude its file with --ignore-filename-regex"
        if function.position and function.position.file.endswith(".rs"):
            fix = f"{fix}; or, on nightly Rust, mark it #[coverage(off)]"
        yield Violation.for_function(
            function, message="has no code region in its main file", fix=fix
        )


@define_rule(
    "huge-line-number",
    predict_crash("llvm-cov report and export will hang"),
    repairable=True,
    properties=RuleProperty.AVOIDED_BY_IGNORING,
    mapping_flags=MappingFlag.HUGE_SPAN,
)
def check_huge_line_number(functions: Functions) -> Iterator[Violation]:
    """A region extends past line 268 million, and llvm-cov iterates over every line."""
    return make_flag_violations(
        functions,
        MappingFlag.HUGE_SPAN,
        message="has a region that spans hundreds of millions of lines",
        fix=REBUILD_FIX,
    )


@define_rule(
    "line-zero",
    predict_crash("llvm-cov export -format=lcov will hang; other formats work"),
    repairable=True,
    properties=RuleProperty.AVOIDED_BY_IGNORING,
    mapping_flags=MappingFlag.LINE_ZERO,
)
def check_line_zero(functions: Functions) -> Iterator[Violation]:
    """A region starts on line 0, which makes the lcov exporter iterate over four billion lines."""
    return make_flag_violations(
        functions,
        MappingFlag.LINE_ZERO,
        message="has a region that starts on line 0",
        fix=REBUILD_FIX,
    )


@define_rule(
    "empty-body",
    predict_misreport("llvm-cov will apply its count to any lines up to the file's next function"),
    mapping_flags=MappingFlag.EMPTY_BODY,
)
def check_empty_body(functions: Functions) -> Iterator[Violation]:
    """A function's only region has zero width.

    llvm-cov never closes such a region, so blank lines, comments and declarations after it are
    shown as unexecuted code. clang writes it for an unused function that a macro from a system
    header defines.
    """
    for function in functions.find_flagged_functions(MappingFlag.EMPTY_BODY):
        cause = fix = None
        if functions.is_unused[function.row]:
            cause = "clang does this for an unused function that a system header's macro defines"
            fix = (
                "include that header through -I instead of -isystem, or call the function from "
                "a test"
            )
        yield Violation.for_function(
            function, message="has a body of zero width", cause=cause, fix=fix
        )
