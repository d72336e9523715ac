"""Coverage sections that a linker script leaves without bounds or without contents."""

from collections.abc import Iterator

import numpy as np

from covlint.model import (
    Binary,
    Build,
    Container,
    Format,
    Functions,
    RawModule,
    RawProfile,
    SectionRole,
    flags,
    get_version_words,
)
from covlint.rule import (
    Outcome,
    RuleProperty,
    Violation,
    define_rule,
    is_linked_binary,
    predict_count_loss,
    predict_misreport,
    predict_no_impact,
    predict_rejection,
)
from covlint_rules._messages import BAD_PROFILE, TRUNCATED
from covlint_rules.binaries._placement import format_output_sections

EMPTY_PROFILE_EFFECT = "its profiles have no functions, so llvm-cov will show its code as never run"
REJECTED_PROFILE_EFFECT = "llvm-profdata will reject its profiles"
ALL_COVERED_EFFECT = "llvm-cov will show all of its code as executed"
ZERO_FILL_CAUSE = "a linker script marks it NOLOAD, or puts it with .bss"


def _is_linked_elf(binary: Binary) -> bool:
    return binary.is_linked and binary.file.format is Format.ELF


def _list_raw_modules(binary: Binary, build: Build) -> list[RawModule]:
    """Return the modules that `binary` wrote to the selected raw profiles.

    A module with neither counters nor a build id has no origin, so only its names identify it.
    """
    modules = []
    for profile, origins in build.selection.origins.items():
        writers = {origin.module: origin.binaries for origin in origins}
        for index, module in enumerate(profile.modules if isinstance(profile, RawProfile) else ()):
            if binary in writers[index] if index in writers else _has_names_of(module, binary):
                modules.append(module)
    return modules


def _has_names_of(module: RawModule, binary: Binary) -> bool:
    return module.layout is not None and np.array_equal(
        module.layout.names.hashes, binary.contents.names.hashes
    )


def _find_unbounded_roles(binary: Binary, container: Container) -> list[SectionRole]:
    """Return the sections that the runtime would copy, but that have neither name nor bounds."""
    roles: list[SectionRole] = [
        role for role in binary.misplaced_roles if role != SectionRole.NAMES
    ]
    if (
        SectionRole.BITMAP not in container.sections
        and binary.data is not None
        and binary.data.table.bitmap_bytes[binary.data.rows].any()
    ):
        roles.append(SectionRole.BITMAP)
    return roles


def _shows_missing_bounds(binary: Binary, container: Container, build: Build) -> bool:
    """Return whether the profiles of `binary`, or else its symbols, show that bounds are missing.

    A custom runtime may use other symbols, so a profile with valid records decides.
    """
    modules = _list_raw_modules(binary, build)
    if not modules:
        return container.runtime.finds_sections_by_bounds and container.runtime.has_symbols
    return not any(
        module.version_word & flags.DEBUG_INFO_CORRELATION
        or (module.has_valid_counts and module.layout and module.layout.record_count)
        for module in modules
    )


@define_rule(
    "missing-section-bounds",
    predict_count_loss(EMPTY_PROFILE_EFFECT),
    other_messages=("is greater than the maximum counter offset -1",),
    binary_filter=_is_linked_elf,
)
def check_missing_section_bounds(
    binary: Binary, container: Container, functions: Functions, build: Build
) -> Iterator[Violation]:
    """The profile runtime cannot find a program's counters, data records or MC/DC bitmaps.

    It finds them by symbols such as `__start___llvm_prf_cnts` and `__stop___llvm_prf_cnts`, which
    the linker defines only for an output section of that name. A linker script that puts the
    section elsewhere must define both. Otherwise the link succeeds, and the runtime copies nothing.
    """
    roles = _find_unbounded_roles(binary, container)
    if not roles or functions.is_unused.all():
        return
    # --gc-sections removes the counters and data records of dead functions, but not their mapping.
    has_live_code = (
        SectionRole.COUNTERS in container.sections
        or binary.data is not None
        or (functions.match_name_hashes(binary.linked_name_hashes) & ~functions.is_unused).any()
    )
    if not has_live_code and binary.placement.function_names:
        return
    if not _shows_missing_bounds(binary, container, build):
        return
    cause = (
        "a linker script discards the section, or puts it into an output section with another "
        "name and defines no __start_ and __stop_ symbols for it"
    )
    outcome = None if SectionRole.DATA in roles else predict_count_loss(REJECTED_PROFILE_EFFECT)
    if not has_live_code:
        cause += "; or --gc-sections removed all instrumented code: check the unstripped file"
        outcome = predict_misreport(EMPTY_PROFILE_EFFECT)
    yield Violation(
        message=f"has no {' and no '.join(roles)} that the profile runtime can find",
        location=binary.get_location(),
        cause=cause,
        fix=f"use these output sections in the linker script: {format_output_sections(roles)}; "
        "or set __start_NAME and __stop_NAME around each of them",
        outcome=outcome,
        is_undecided=not has_live_code,
    )


def _predict_erased_outcome(roles: list[SectionRole]) -> Outcome:
    if SectionRole.NAMES in roles:
        return predict_rejection(
            "", "llvm-cov will reject the file, and llvm-profdata its profiles"
        )
    if roles == [SectionRole.DATA]:
        return predict_count_loss(REJECTED_PROFILE_EFFECT, BAD_PROFILE)
    return predict_count_loss("llvm-cov will reject the file, or report none of its functions")


@define_rule(
    "zero-filled-section",
    predict_count_loss("llvm-cov will reject the file, or report none of its functions"),
    other_messages=(TRUNCATED, "number of counters is zero", "symbol name is empty"),
    properties=RuleProperty.INTACT_FILE,
    binary_filter=is_linked_binary,
)
def check_zero_filled_section(binary: Binary) -> Iterator[Violation]:
    """The mapping, the names or the data records of a linked file contain only zeros.

    A linker drops the contents of a `NOLOAD` section. `__llvm_covmap` and `__llvm_covfun` are not
    loaded in any case, so they take no memory on the target.
    """
    if roles := [role for role in SectionRole if role in binary.erased_roles]:
        yield Violation(
            message=f"has only zeros in {' and '.join(roles)}",
            location=binary.get_location(),
            cause=ZERO_FILL_CAUSE,
            fix=f"use these output sections in the linker script: {format_output_sections(roles)}",
            outcome=_predict_erased_outcome(roles),
        )


def _list_fully_covered_runs(binary: Binary, build: Build) -> list[bool]:
    """Return, for each run of `binary`, whether every counter of its functions is marked."""
    table, results = build.data_table, []
    name_hashes = binary.get_functions().name_hash
    for run in build.selection.runs:
        if any(binary in origin.binaries for origin in build.selection.get_origins(run)):
            rows, counts = run.sparse_counts.rows, run.sparse_counts.counts
            is_own = np.isin(table.name_hash[rows], name_hashes)
            marked_count = np.count_nonzero(is_own[counts.record_index])
            results.append(bool(marked_count == table.num_counters[rows[is_own]].sum()))
    return results


@define_rule(
    "zero-filled-counters", predict_misreport(ALL_COVERED_EFFECT), binary_filter=is_linked_binary
)
def check_zero_filled_counters(binary: Binary, build: Build) -> Iterator[Violation]:
    """Single-byte counters start at 0, which means that they were executed.

    With `-mllvm -enable-single-byte-coverage`, a counter starts at 0xff, and executing its region
    clears it. Zero-filling the section is harmless only for ordinary counters. Startup code may
    initialize the counters instead, so nothing is reported if a profile has one that is still 0xff.
    """
    if SectionRole.COUNTERS not in binary.placement.zero_filled or not any(
        word & flags.ONE_BYTE_COUNTERS for word in get_version_words(binary)
    ):
        return
    fully_covered = _list_fully_covered_runs(binary, build)
    if not all(fully_covered):
        return
    message, outcome = "has single-byte counters that start at 0 instead of 0xff", None
    if fully_covered:
        message += ", and its profiles mark every counter as executed"
    else:
        outcome = predict_no_impact(f"unless startup code initializes them, {ALL_COVERED_EFFECT}")
    yield Violation(
        message=message,
        location=binary.get_location(),
        cause=f"{SectionRole.COUNTERS} is zero-filled: {ZERO_FILL_CAUSE}",
        fix="use this output section in the linker script: "
        f"{format_output_sections([SectionRole.COUNTERS])}; or call "
        "`__llvm_profile_reset_counters()` at startup, before any instrumented code",
        outcome=outcome,
        is_undecided=bool(fully_covered),
    )
