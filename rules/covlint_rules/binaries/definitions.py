"""Duplicate definitions. These rules find names that one binary defines more than once."""

import posixpath
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from covlint.model import (
    Binary,
    Build,
    BuildCounts,
    Counters,
    Covmap,
    Format,
    Functions,
    NameTable,
)
from covlint.model.miscounts.candidates import CountedCode
from covlint.model.miscounts.swift import is_swift
from covlint.model.miscounts.totals import find_covered_lines
from covlint.rule import (
    RuleProperty,
    Violation,
    define_rule,
    is_linked_binary,
    predict_count_loss,
    predict_misreport,
    predict_no_impact,
)
from covlint.support.arrays import Ints, mark_group_starts
from covlint.toolchain.function_names import get_file_prefix
from covlint.toolchain.languages import MAIN_FILE_SUFFIXES

SHOWS_WEAK_DEFAULT = predict_count_loss(
    "llvm-cov will show the weak default instead of the executed code"
)
UNIQUE_NAME_MARK = b".__uniq."  # -funique-internal-linkage-names appends it, and a path hash


def _get_base_name(path: str | None) -> str:
    return posixpath.basename((path or "").replace("\\", "/"))


def _explain_multiplied_counts(binary: Binary, path: str | None) -> tuple[str, str]:
    """Return the cause and the fix for a multiply counted function in the source `path`."""
    if is_swift(path):
        return (
            "swiftc duplicates the records in an optimised, multithreaded whole-module build",
            "measure a debug build, or pass `-num-threads 0` to swiftc",
        )
    if binary.file.format is Format.WASM:
        return (
            "on Wasm, each object that uses an inline function or a template emits a record",
            "rely only on whether its lines were executed; for exact counts, measure a "
            "native build",
        )
    return "several objects define it weakly", "define it in one object only"


@define_rule(
    "counted-twice",
    predict_no_impact(
        "llvm-cov will show which lines were executed correctly, but multiply their counts"
    ),
    properties=RuleProperty.CORRUPTS_COUNTS,
    binary_filter=is_linked_binary,
)
def check_counted_twice(
    binary: Binary, functions: Functions, counters: Counters, build: Build, counts: BuildCounts
) -> Iterator[Violation]:
    """A function's counts are multiplied, because several data records share its counters.

    Each weak definition of a function emits a data record, and all point to the counters of the
    definition that the linker selected. On Wasm, inline functions and templates do the same. So
    does swiftc with `-O -wmo` on several threads, which is how SwiftPM makes a release build.
    """
    copy_counts = {
        row: copy_count
        for row, definitions in counters.duplicate_definitions.items()
        if (copy_count := max(Counter(definitions).values())) > 1 and definitions[0].counter_address
    }
    if not copy_counts:
        return
    lines = {}
    if binary in build.selection.profiled_binaries and counts.prediction:
        rows = functions.table_row[list(copy_counts)]
        counted = CountedCode.from_prediction(counts.prediction)
        lines = dict(zip(copy_counts, find_covered_lines(counted, rows), strict=True))
    for function in functions.iterate_functions(np.array(list(copy_counts))):
        message = f"is counted {copy_counts[function.row]} times for each execution"
        cause, fix = _explain_multiplied_counts(binary, functions.get_start_path(function.row))
        yield Violation.for_function(
            function,
            message=message,
            cause=cause,
            fix=fix,
            unknown_lines=lines.get(function.row),
        )


def _has_conflicting_definition(functions: Functions, counters: Counters, row: int) -> bool:
    """Return whether the function `row` has another definition with separate counters."""
    counter_addresses = {
        definition.counter_address for definition in counters.duplicate_definitions[row]
    }
    if counters.row[row] < 0 or (len(counter_addresses) == 1 and 0 not in counter_addresses):
        return False
    # An inline function from a header or from Rust often has several counter arrays.
    in_source_file = (functions.get_start_path(row) or "").encode().endswith(MAIN_FILE_SUFFIXES)
    return in_source_file or row in counters.multi_hash_rows


@define_rule(
    "overridden-function",
    predict_misreport(
        "llvm-cov will show only the first definition, which may not be the executed one"
    ),
    properties=RuleProperty.CORRUPTS_COUNTS,
    binary_filter=is_linked_binary,
)
def check_overridden_function(
    binary: Binary, functions: Functions, counters: Counters
) -> Iterator[Violation]:
    """One name has two definitions in a binary, and llvm-cov keeps the record of the first.

    When a weak default is linked before the function that overrides it, the report shows the
    default and lacks the executed code. Where symbols show that the weak one came first this is an
    error; where they show that it came last, nothing is reported.
    """
    rows = [
        row
        for row in counters.duplicate_definitions
        if _has_conflicting_definition(functions, counters, row)
    ]
    if not rows:
        return
    for function in functions.iterate_functions(np.array(rows)):
        definitions = counters.duplicate_definitions[function.row]
        loaded_definition = next(
            definition
            for definition in definitions
            if definition.func_hash == functions.func_hash[function.row]
        )
        weak_counter_address = binary.recovered_names.counter_addresses.get(function.id.name_hash)
        message = f"has {len(definitions)} definitions, but one coverage record"
        fix = "link the overriding object first, or build the weak default without coverage"
        if get_file_prefix(function.id.name):
            continue  # a local function: `colliding-statics` reports it
        if not (weak_counter_address and loaded_definition.counter_address):
            yield Violation.for_function(function, message=message, fix=fix)
        elif weak_counter_address == loaded_definition.counter_address:
            yield Violation.for_function(
                function,
                message=message,
                cause="a weak definition is overridden",
                fix=fix,
                outcome=SHOWS_WEAK_DEFAULT,
            )


def _find_duplicate_name_rows(functions: Functions, names: NameTable, base_names: set[str]) -> Ints:
    """Return the function rows named by several units whose file's base name is in `base_names`."""
    rows = functions.find_rows(names.sorted_hashes[~mark_group_starts(names.sorted_hashes)])
    rows = rows[rows >= 0]
    files, file_indexes = np.unique(functions.start_file[rows], return_inverse=True)
    paths = functions.record_table.paths
    is_listed = [file >= 0 and _get_base_name(paths[file]) in base_names for file in files.tolist()]
    return np.compress(np.array(is_listed, bool)[file_indexes], rows)


def _find_base_name_collisions(covmap: Covmap, functions: Functions) -> dict[str, list[str]]:
    """Return the sorted source paths for each base name that several compiled sources share."""
    if len(covmap.units) < 2:
        return {}
    paths: dict[str, set[str]] = defaultdict(set)
    for unit in covmap.units:
        for base_name, path in functions.record_table.files.compiled_sources[unit.identity]:
            paths[base_name].add(path)
    return {
        name: sorted(colliding_paths)
        for name, colliding_paths in paths.items()
        if len(colliding_paths) > 1
    }


def _explain_static_collision(name: bytes, prefix: str, other_path: str | None) -> tuple[str, str]:
    """Return the cause and the fix for the local function `name` of a source named `prefix`."""
    if other_path is None:
        stem, suffix = posixpath.splitext(prefix)
        flags = shlex.join(["-Xclang", "-main-file-name", "-Xclang", f"{stem}-2{suffix}"])
        return (
            "its file is compiled more than once",
            f"pass a distinct file name to each compilation of it, as in `{flags}`",
        )
    fix = "rename one file or function; or compile each file by its path from the project root"
    if UNIQUE_NAME_MARK in name:
        return f"{other_path} has the same base name, and was compiled by the same path", fix
    return f"{other_path} has the same base name", f"{fix}, with `-funique-internal-linkage-names`"


@define_rule(
    "colliding-statics",
    predict_count_loss("llvm-cov will show only one function, possibly with the counts of both"),
    properties=RuleProperty.CORRUPTS_COUNTS,
)
def check_colliding_statics(
    covmap: Covmap, functions: Functions, names: NameTable, counters: Counters
) -> Iterator[Violation]:
    """Local functions of two source files with the same base name have the same name.

    clang names a static function `util.c:step`, without the directory. The linker then keeps one
    coverage record for both. The same happens if one file is compiled twice with different macros.
    `-funique-internal-linkage-names` does not help then, because it hashes the path.
    """
    paths = _find_base_name_collisions(covmap, functions)
    if not paths and not (counters.has_duplicates and counters.multi_hash_rows):
        return
    is_candidate = np.zeros(len(functions), bool)
    is_candidate[list(counters.multi_hash_rows)] = True
    is_candidate[_find_duplicate_name_rows(functions, names, set(paths))] = True
    for function in functions.select_functions(is_candidate):
        prefix = (get_file_prefix(function.id.name) or b"").decode(errors="backslashreplace")
        file = functions.get_start_path(function.row)
        # With one hash, a static function from a header is the same function in both units.
        if prefix and (function.row in counters.multi_hash_rows or prefix == _get_base_name(file)):
            other_path = next((path for path in paths.get(prefix, ()) if path != file), None)
            cause, fix = _explain_static_collision(function.id.name or b"", prefix, other_path)
            yield Violation.for_function(
                function,
                message="shares its name with another local function",
                cause=cause,
                fix=fix,
            )
