"""MC/DC."""

from collections.abc import Iterator

from covlint.model import Binary, Build, BuildCounts, Counters, Function, Functions, MappingFlag
from covlint.model.miscounts.masked_conditions import find_masked_decisions
from covlint.rule import (
    RuleProperty,
    Violation,
    define_rule,
    make_flag_violations,
    predict_crash,
    predict_misreport,
    predict_no_impact,
)
from covlint.toolchain import releases
from covlint.toolchain.releases import Release
from covlint_rules._messages import REBUILD_FIX, format_count

LOSES_DECISION = predict_misreport("llvm-cov will keep the function, but omit that decision")


def _find_mcdc_functions(
    functions: Functions, release: Release, flag: MappingFlag
) -> Iterator[Function]:
    """Yield the functions with `flag`; none if `release` does not read MC/DC regions."""
    return (
        functions.find_flagged_functions(flag)
        if release.has_behaviour(releases.READS_MCDC)
        else iter(())
    )


@define_rule(
    "stray-condition",
    predict_crash("llvm-cov will most likely crash"),
    repairable=True,
    mapping_flags=MappingFlag.ORPHAN_CONDITION | MappingFlag.NESTED_CONDITION,
)
def check_stray_condition(functions: Functions, release: Release) -> Iterator[Violation]:
    """An MC/DC condition belongs to no decision.

    It is outside every decision's range, repeats an id, or exceeds the declared condition count.
    LLVM 22 and older also encounter this in some of the nested decisions that clang 23 writes.
    """
    toolchain_fix = "use the llvm-cov of the compiler's toolchain"
    for flag, tolerant_releases, fix in (
        (
            MappingFlag.ORPHAN_CONDITION,
            releases.TOLERATES_ORPHAN_CONDITION,
            f"if the compiler is newer than llvm-cov, {toolchain_fix}; otherwise {REBUILD_FIX}",
        ),
        (MappingFlag.NESTED_CONDITION, releases.TOLERATES_NESTED_CONDITION, toolchain_fix),
    ):
        outcome = (
            predict_misreport("this llvm-cov continues, but its MC/DC results are unreliable")
            if release.has_behaviour(tolerant_releases)
            else None
        )
        for function in _find_mcdc_functions(functions, release, flag):
            message = f"has an MC/DC {function.detail} that belongs to no decision"
            yield Violation.for_function(
                function,
                message=message,
                fix=fix,
                outcome=outcome,
            )


@define_rule("incomplete-decision", LOSES_DECISION, mapping_flags=MappingFlag.INCOMPLETE_DECISION)
def check_incomplete_decision(functions: Functions, release: Release) -> Iterator[Violation]:
    """An MC/DC decision has fewer conditions than it declares.

    clang 18 emits no region for a condition inside a macro from a system header.
    """
    for function in _find_mcdc_functions(functions, release, MappingFlag.INCOMPLETE_DECISION):
        fix = (
            "if the decision uses a system header's macro, build with `-mllvm "
            f"-system-headers-coverage`; otherwise {REBUILD_FIX}"
        )
        yield Violation.for_function(
            function, message=f"has an MC/DC decision that {function.detail}", fix=fix
        )


@define_rule(
    "broken-decision",
    predict_crash("llvm-cov will crash, or give wrong MC/DC results"),
    repairable=True,
    mapping_flags=MappingFlag.BROKEN_DECISION,
)
def check_broken_decision(functions: Functions, release: Release) -> Iterator[Violation]:
    """The conditions of an MC/DC decision refer to a nonexistent condition, or form a cycle."""
    for function in _find_mcdc_functions(functions, release, MappingFlag.BROKEN_DECISION):
        yield Violation.for_function(
            function, message=f"has an MC/DC decision in which {function.detail}", fix=REBUILD_FIX
        )


@define_rule(
    "explosive-decision",
    predict_crash("llvm-cov will hang"),
    repairable=True,
    mapping_flags=MappingFlag.EXPONENTIAL_DECISION,
)
def check_explosive_decision(functions: Functions, release: Release) -> Iterator[Violation]:
    """An MC/DC decision has a billion paths or more. llvm-cov enumerates all of them."""
    if release.has_behaviour(releases.READS_MCDC):
        yield from make_flag_violations(
            functions,
            MappingFlag.EXPONENTIAL_DECISION,
            message="has an MC/DC decision with over a billion paths",
            fix="split the decision",
        )


@define_rule(
    "bitmap-index-too-low",
    predict_crash("llvm-cov will crash"),
    repairable=True,
    properties=RuleProperty.CONVERTIBLE,
    mapping_flags=MappingFlag.INDEX_BELOW_PATHS,
)
def check_bitmap_index_too_low(
    binary: Binary, functions: Functions, release: Release
) -> Iterator[Violation]:
    """An MC/DC decision's bits would start before its bitmap does.

    clang 18 stores where a decision's bytes start, and clang 19 and later where its bits end, under
    one format number. llvm-cov selects the layout by the version of the indexed profile. So a
    program from clang 18 crashes a later llvm-cov, unless llvm-profdata 18 merged the profile.
    """
    outcome = None
    if not release.has_behaviour(releases.INDEXES_MCDC_BY_PATH) or binary.has_old_profile:
        if release.is_explicit:
            return
        outcome = predict_no_impact(
            "llvm-cov 19 and later will crash unless llvm-profdata 18 merged the profile"
        )
    for function in _find_mcdc_functions(functions, release, MappingFlag.INDEX_BELOW_PATHS):
        cause, fix = None, REBUILD_FIX
        if binary.has_clang_18_bitmaps:
            cause = "clang 18 uses a different MC/DC bitmap layout than later releases"
            fix = "use llvm-profdata and llvm-cov 18, or build with clang 19 or later"
        yield Violation.for_function(
            function,
            message=f"has an MC/DC decision with {function.detail}",
            cause=cause,
            fix=fix,
            outcome=outcome,
        )


@define_rule(
    "bitmap-too-small",
    predict_misreport("with a profile, llvm-cov will give wrong MC/DC results, or crash"),
    repairable=True,
    mapping_flags=MappingFlag.MCDC,
)
def check_bitmap_too_small(
    binary: Binary, functions: Functions, counters: Counters
) -> Iterator[Violation]:
    """An MC/DC decision needs more bitmap bytes than the function's data record provides."""
    if functions.contains_flags(MappingFlag.MCDC):
        required_bytes = binary.get_required_bitmap_bytes(functions.table_row)
        available_bytes = counters.bitmap_bytes
        for function in functions.select_functions(required_bytes > available_bytes):
            row = function.row
            message = (
                f"needs {required_bytes[row]:,} bytes of MC/DC bitmap, but has "
                f"{available_bytes[row]:,}"
            )
            yield Violation.for_function(function, message=message, fix=REBUILD_FIX)


@define_rule(
    "constant-masks-condition",
    predict_no_impact("llvm-cov will count it as not covered, so MC/DC cannot reach 100%"),
    mapping_flags=MappingFlag.CONSTANT_CONDITION,
)
def check_constant_masks_condition(build: Build, counts: BuildCounts) -> Iterator[Violation]:
    """A constant in an MC/DC decision keeps another condition from ever affecting the result.

    In `ready && HAS_RADIO` with `HAS_RADIO` 0, no test can show an effect of `ready`. llvm-cov
    omits the constant from the total, but not the conditions that it masks. For clang 18 and 19,
    the constant must be `0`, `1`, `true` or `false`, or a macro for one of them.
    """
    record_table, record_set = build.record_table, build.selection.record_set
    rows = record_set.rows[record_table.has_flags(MappingFlag.CONSTANT_CONDITION, record_set.rows)]
    reported_positions = set()  # a decision in a template or a macro is in many functions
    for record in record_set.iterate_binary_records(
        record_table.select_rows_in_files(rows, counts.selected_files)
    ):
        for decision in find_masked_decisions(record_table, record.row, build.source_code):
            if decision.position not in reported_positions:
                reported_positions.add(decision.position)
                conditions = format_count(decision.masked_count, "condition")
                yield Violation.for_function(
                    record.function,
                    message=f"has an MC/DC decision with {conditions} that no test can cover",
                    cause="another condition is constant in this build, and decides the result",
                    fix="test the constant separately, with `#if`, `if constexpr` or its own `if`",
                    position=decision.position,
                )
