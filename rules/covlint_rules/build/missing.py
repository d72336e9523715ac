"""Code missing from the report. A report that omits code can still show 100%."""

import os
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from covlint.model import Build, SourcePosition, UninstrumentedSource
from covlint.model.uninstrumented import UninstrumentedCode
from covlint.rule import (
    Outcome,
    RuleProperty,
    Violation,
    define_rule,
    predict_count_loss,
    predict_misreport,
    predict_no_impact,
)
from covlint.support.arrays import Ints, argsort_stable, find_first_occurrences, sort_unique
from covlint_rules._messages import RERUN_TESTS_FIX, format_count

OMITTED_EFFECT = "llvm-cov will omit its lines from the report and its totals without a warning"
OMITTED_FUNCTIONS_EFFECT = "llvm-cov will omit those functions from the report and its totals"
LOST_COUNTS_EFFECT = "the report has it from another binary, and will lack the counts from this one"
MODULE_EFFECT = "the report will have only the inline functions that its importers compile"
IGNORE_HINT = "; if the omission is intended, pass --ignore-filename-regex to covlint"
MAX_LISTED_FILES = 3


def _format_instrumentation_fix(source: UninstrumentedSource) -> str:
    if source.has_flags_in_commands:
        return (
            "compile_commands.json already has the flags for it, so make a clean build, "
            f"{RERUN_TESTS_FIX}; if this remains, the program links a copy from another build"
        )
    if source.path.endswith(".rs"):
        fix = "pass -Cinstrument-coverage to rustc for every crate (with cargo, in RUSTFLAGS)"
    elif source.path.endswith(".swift"):
        fix = "compile it with -profile-generate -profile-coverage-mapping"
    else:
        fix = "compile it with clang's -fprofile-instr-generate -fcoverage-mapping"
    return f"{fix}, {RERUN_TESTS_FIX}{IGNORE_HINT}"


def _format_source_list(sources: list[UninstrumentedSource]) -> str:
    omitted_count = len(sources) - MAX_LISTED_FILES
    listed_paths = ", ".join(source.path for source in sources[:MAX_LISTED_FILES])
    return (
        f"{listed_paths} and {format_count(omitted_count, 'more file')}"
        if omitted_count > 0
        else listed_paths
    )


def _collect_module_lines(build: Build) -> dict[str | None, Ints]:
    """Return the line keys of the unmapped functions of each C++ module, by its real path."""
    keys_by_path = defaultdict(list)
    for function in build.missing_code.unmapped_functions:
        if not function.macro:
            keys_by_path[build.sources.files[function.file].real_path].append(function.line_keys)
    return {path: sort_unique(np.concatenate(keys)) for path, keys in keys_by_path.items()}


def _choose_outcome(
    build: Build,
    code: UninstrumentedCode,
    sources: list[UninstrumentedSource],
    effect: str | None = None,
) -> Outcome:
    """Return an error if one of `sources` invalidates the report, and otherwise a warning."""
    effect = effect or (
        LOST_COUNTS_EFFECT
        if all(map(build.missing_code.has_other_build, sources))
        else OMITTED_EFFECT
    )
    is_error = any(map(code.invalidates_report, sources))
    return predict_count_loss(effect) if is_error else predict_misreport(effect)


@define_rule("uninstrumented-source", predict_count_loss(OMITTED_EFFECT))
def check_uninstrumented_source(build: Build) -> Iterator[Violation]:
    """A source of the project was compiled into a reported binary without the coverage flags.

    The flags were set for some targets only, or an object remains from a build without them. `cargo
    rustc -- -Cinstrument-coverage` applies them only to the last crate. A C++ module interface
    needs the flags itself: its importers map only its inline functions and templates.

    This is an error if the inputs prove that the source is in a program that was executed, since
    the percentage is then wrong. It is a warning otherwise, and for tests, benchmarks, examples and
    files with `main`, which are often uninstrumented on purpose.

    The evidence is the binary's debug information and symbols, the objects among the inputs,
    `compile_commands.json` and cargo's dependency files. Assembly, files without functions, and
    directories such as `third_party` and `vendor` are not reported.
    """
    code, module_lines = UninstrumentedCode(build), _collect_module_lines(build)
    locations = {binary.label: binary.get_location() for binary in build.plan.reported_binaries}
    groups: dict[str, list[UninstrumentedSource]] = defaultdict(list)
    for source in build.missing_code.program_sources:
        if source.has_counters:  # `dropped-records` reports the missing flag
            continue
        if source.group:
            groups[source.group].append(source)
            continue
        lines = module_lines.get(source.real_path)
        yield Violation(
            message="was compiled without the coverage flags",
            location=locations[source.binary],
            position=SourcePosition(source.path),
            fix=_format_instrumentation_fix(source),
            outcome=_choose_outcome(
                build, code, [source], None if lines is None else MODULE_EFFECT
            ),
            unknown_lines=lines,
            subject=source.path,
            identity=os.path.basename(source.path),
        )
    for name, sources in groups.items():
        first = sources[0]
        yield Violation(
            message=f"was compiled without the coverage flags: {_format_source_list(sources)}",
            location=locations[first.binary],
            position=SourcePosition(first.path),
            fix=_format_instrumentation_fix(first),
            outcome=_choose_outcome(build, code, sources),
            subject=f"the {'crate' if first.path.endswith('.rs') else 'target'} `{name}`",
            identity=name,
        )


@define_rule("uninstrumented-library", predict_count_loss(OMITTED_EFFECT))
def check_uninstrumented_library(build: Build) -> Iterator[Violation]:
    """A program depends on a shared library of the project that has no coverage mapping.

    The tests execute its code, but the report omits it. This is an error if a program that depends
    on it was executed, unless its sources are test code. It is a note if the library's sources are
    unknown, since it may then be a third-party dependency.
    """
    code = UninstrumentedCode(build)
    for location, needed_by, sources, has_renamed_mapping in build.missing_code.libraries:
        message = f"has no coverage mapping, though {needed_by} uses it"
        if has_renamed_mapping:
            yield Violation(
                message=message,
                location=location,
                cause="a linker script put its mapping into sections of other names",
                fix="pass the library to `covlint check`, which prints what the script needs",
                outcome=_choose_outcome(build, code, sources, OMITTED_EFFECT),
            )
            continue
        if not sources:
            outcome = predict_no_impact(
                "if it is part of the project, its lines are missing from the report"
            )
            yield Violation(message=message, location=location, outcome=outcome)
            continue
        yield Violation(
            message=message,
            location=location,
            cause=f"the coverage flags were not passed for {_format_source_list(sources)}",
            fix=_format_instrumentation_fix(sources[0]),
            outcome=_choose_outcome(build, code, sources),
        )


@define_rule(
    "unmapped-function",
    predict_misreport("llvm-cov will omit its lines from the report and its totals, tested or not"),
)
def check_unmapped_function(build: Build) -> Iterator[Violation]:
    """A Rust function is in a program, but an attribute macro keeps its body out of the report.

    rustc maps only the code that has the same origin as a function's outer braces. A macro that
    puts new braces around the body, as `tracing::instrument` does, leaves it without regions. The
    file can then show 100% although the function is not tested.

    The evidence is a symbol of that name and crate without a coverage record. So a function is
    missed if it is inlined or unused, or if no other function of its file is mapped. One that
    only calls another function with its arguments is not reported.
    """
    for function in build.missing_code.unmapped_functions:
        if not function.macro:  # `uninstrumented-source` reports its module
            continue
        path = build.record_table.paths[function.file]
        yield Violation(
            message=f"is in the program, but has no count on "
            f"{format_count(len(function.lines), 'line')}",
            location=function.binary.get_location(),
            position=SourcePosition(path, function.lines[0]),
            cause=f"it is under `#[{function.macro}]`, and rustc maps nothing of a body that a "
            "macro has put in new braces",
            fix="move the body to a function without the attribute, and call that; or, if the "
            f"tests do not need the macro, write `#[cfg_attr(not(coverage), {function.macro})]` "
            "and pass `--cfg coverage` to rustc",
            subject=f"`{function.name}`",
            identity=f"{os.path.basename(path)}:{function.name}",
            unknown_lines=function.line_keys,
        )


@define_rule(
    "unlinked-source", predict_misreport(OMITTED_EFFECT), properties=RuleProperty.FIXED_BY_MERGE
)
def check_unlinked_source(build: Build) -> Iterator[Violation]:
    """A source, or some of its functions, has the coverage flags but is in no reported program.

    A linker extracts only the referenced members of an archive, so the report lacks exactly the
    files that no test uses. rustc puts a library's unused functions in one member of its rlib, so a
    file can also lack only some functions. `covlint merge` adds them as not executed.
    """
    record_table, unlinked = build.record_table, build.missing_code.unlinked
    if not unlinked.binaries:
        return
    line_counts = build.missing_code.count_unlinked_lines(build.release)
    function_counts = build.missing_code.count_unlinked_functions()
    rows = unlinked.rows
    rows = rows[argsort_stable(unlinked.binary_index[rows])]
    for row in sort_unique(rows[find_first_occurrences(record_table.start_file[rows])]).tolist():
        file = record_table.start_file[row]
        lines = format_count(line_counts[file], "line")
        message = f"is in no reported program, with its {lines} of code"
        if is_partial := build.missing_code.is_reported(file):
            functions = format_count(function_counts[file], "function")
            message = f"has {functions} that no reported program links, with {lines} of code"
        yield Violation(
            message=message,
            location=unlinked.get_binary(row).get_location(),
            position=SourcePosition(record_table.paths[file]),
            fix="call them from a test"
            if is_partial
            else "call one of its functions from a test" + IGNORE_HINT,
            outcome=predict_misreport(OMITTED_FUNCTIONS_EFFECT) if is_partial else None,
            subject=record_table.paths[file],
            identity=os.path.basename(record_table.paths[file]),
        )
