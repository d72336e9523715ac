"""Source files. These rules compare the mappings with the current source text."""

import os
import shlex
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from covlint.model import Binary, Build, PathRemapping, SourcePosition, get_differing_prefixes
from covlint.model.records.checkouts import CheckoutEvidence, CheckoutPair
from covlint.model.records.record_set import NO_BINARY, RecordSet
from covlint.rule import RuleProperty, Violation, define_rule, predict_misreport, predict_no_impact
from covlint.support.arrays import Ints, find_indexes, sort_unique
from covlint_rules._messages import RERUN_TESTS_FIX, format_count

NOT_FOUND = ("{source}: No such file or directory", "The file {word} isn't covered")
REBUILD_AND_RERUN_FIX = f"rebuild, {RERUN_TESTS_FIX}"
DOCTEST_BINARY_PREFIX = "rust_out"


def _get_current_records(build: Build) -> RecordSet:
    """Return the reported records, except those of programs that `superseded-binary` reports."""
    return build.counts.actual.record_set if build.plan.superseded else build.selection.record_set


def _find_first_binaries(build: Build, files: list[int]) -> dict[int, Binary]:
    """Return file index -> first binary that maps it, for those of `files` that are reported."""
    if not files:
        return {}
    record_table, record_set = build.record_table, _get_current_records(build)
    binary_indexes = np.full(len(record_table.paths) + 1, NO_BINARY, np.int32)
    for file_indexes, rows in record_table.iterate_file_uses(record_set.rows):
        np.minimum.at(binary_indexes, file_indexes, record_set.binary_index.take(rows))
    return {
        file: record_set.binaries[binary_indexes[file]]
        for file in files
        if binary_indexes[file] != NO_BINARY
    }


def _find_directory_remappings(build: Build) -> dict[PathRemapping, list[int]]:
    """Return each path remapping with the indexes of the files that it locates.

    A remapping is omitted if it would redirect files that llvm-cov finds without it.
    """
    remappings, paths = defaultdict(list), build.record_table.paths
    for file, source in build.sources.files.items():
        if source.remapping:
            remappings[source.remapping].append(file)
    unmoved_directories = {
        os.path.dirname(paths[file]) + "/"
        for file, source in build.sources.files.items()
        if remappings and source.resolved_path and not source.is_moved
    }
    return {
        remapping: files
        for remapping, files in remappings.items()
        if not (
            remapping.old_prefix
            and any(
                directory.startswith(remapping.old_prefix + "/")
                for directory in unmoved_directories
            )
        )
    }


@define_rule(
    "missing-source",
    predict_misreport("llvm-cov show will print an error instead of its lines, and still exit 0"),
    other_messages=NOT_FOUND,
)
def check_missing_source(build: Build) -> Iterator[Violation]:
    """A source file of the report is not at the path that llvm-cov opens, although others are.

    It was deleted or renamed after the build, or it was generated and not kept. `llvm-cov report`
    and `export` still count its lines. Files of toolchains and dependencies are not checked.

    llvm-cov also prints that a file isn't covered if you pass one that no binary maps: `covlint why
    FILE` explains why it is absent.
    """
    sources = build.sources
    moved = {file for files in _find_directory_remappings(build).values() for file in files}
    missing_files = [
        file
        for file, source in sources.files.items()
        if file not in moved and (source.is_moved or not source.resolved_path)
    ]
    for file, binary in _find_first_binaries(
        build, [] if sources.are_all_missing else missing_files
    ).items():
        source, path = sources.files[file], build.record_table.paths[file]
        yield Violation(
            message="does not exist"
            if source.expected_path == path
            else f"is not at {source.expected_path}",
            location=binary.get_location(),
            position=SourcePosition(path),
            cause=source.resolved_path and f"it seems to have moved to {source.resolved_path}",
            fix=f"restore it; if it was renamed or deleted on purpose, {REBUILD_AND_RERUN_FIX}; "
            "for a generated file, pass --ignore-filename-regex to llvm-cov and covlint",
            subject=path,
            identity=os.path.basename(path),
        )


def _format_remapping_fix(remapping: PathRemapping) -> str:
    if not remapping.old_prefix:
        return f"run llvm-cov and covlint in {remapping.new_prefix}"
    value = shlex.quote(f"{remapping.old_prefix},{remapping.new_prefix}")
    return f"pass -path-equivalence={value} to llvm-cov, and --path-equivalence={value} to covlint"


@define_rule(
    "moved-sources",
    predict_misreport("llvm-cov show will print errors instead of their lines, and still exit 0"),
    other_messages=NOT_FOUND,
)
def check_moved_sources(build: Build) -> Iterator[Violation]:
    """The sources are not at their build-time paths, but they are under the working directory.

    The build ran in a container, on another machine or in another directory. `-path-equivalence`
    tells llvm-cov where they are now; it does not change the paths that the report prints.
    """
    remappings = _find_directory_remappings(build)
    first_binaries = _find_first_binaries(
        build, [file for files in remappings.values() for file in files]
    )
    for remapping, files in remappings.items():
        if reported := [file for file in files if file in first_binaries]:
            first_file = reported[0]
            new_path = build.sources.files[first_file].resolved_path
            yield Violation(
                message=f"maps {format_count(len(reported), 'source')} that llvm-cov will not find",
                location=first_binaries[first_file].get_location(),
                cause=f"{build.record_table.paths[first_file]} is now {new_path}",
                fix=_format_remapping_fix(remapping),
                identity=remapping.old_prefix,
            )


@define_rule(
    "no-sources",
    predict_no_impact("counts can be checked and exported, but llvm-cov show needs sources"),
)
def check_no_sources(build: Build) -> Iterator[Violation]:
    """No source of a program or of gcov notes is present, as in an audit of a third-party build.

    covlint then cannot check whether they have changed. If they are on this machine, run covlint in
    their directory, or pass `--path-equivalence`.
    """
    files = list(build.sources.files) if build.sources.are_all_missing else []
    program_files = [
        (file, binary)
        for file, binary in _find_first_binaries(build, files).items()
        if binary.is_linked
    ]
    for file, binary in program_files[:1]:
        yield Violation(
            message="has no source file on this machine",
            location=binary.get_location(),
            cause=f"for example, {build.sources.files[file].expected_path} does not exist",
            identity="sources",
        )
    gcov_sources = [(file, source) for file in build.gcov_files for source in file.sources.values()]
    is_any_present = any(source.resolved_path or source.moved_path for _, source in gcov_sources)
    if gcov_sources and not (is_any_present or program_files or build.options.committed):
        notes, first_source = gcov_sources[0]
        yield Violation(
            message="has no source file on this machine",
            location=notes.get_location(),
            cause=f"for example, {first_source.compiled_path or first_source.name} does not exist",
            outcome=predict_no_impact(
                "counts can be checked, but gcov needs sources to list lines"
            ),
            identity="sources",
        )


def _select_checked_rows(build: Build) -> Ints:
    """Return the current record rows except doctests, whose columns omit the `///` prefix."""
    binaries = _get_current_records(build).binaries
    checked_binaries = [
        binary
        for binary in binaries
        if not os.path.basename(binary.path).startswith(DOCTEST_BINARY_PREFIX)
    ]
    return (
        _get_current_records(build)
        if len(checked_binaries) == len(binaries)
        else RecordSet(build.record_table, checked_binaries)
    ).rows


def _has_current_version(build: Build, changed_rows: Ints, reported_rows: Ints) -> bool:
    """Return whether one of `changed_rows` collides with a reported record that matches its
    file.
    """
    record_table = build.record_table
    has_mismatch, start_file = build.sources.has_position_mismatch, record_table.start_file
    changed_rows = changed_rows[has_mismatch[changed_rows]]
    rows = record_table.find_colliding_rows(changed_rows)
    rows = rows[
        ~has_mismatch[rows]
        & ~record_table.is_unused[rows]
        & (find_indexes(reported_rows, rows) >= 0)
    ]
    return bool(np.isin(start_file[rows], start_file[changed_rows]).any())


def _describe_change(build: Build, file: int, binary: Binary) -> tuple[str, str | None, str]:
    """Return the start of the message, the cause and the fix for a `file` that `binary` maps."""
    if build.sources.files[file].modification_time >= build.modification_times[binary.path]:
        return (
            "has changed since it was compiled: it no longer matches",
            None,
            REBUILD_AND_RERUN_FIX,
        )
    cause = (
        "the file is older than the binary, so the build reused an object of another version, or "
        "the binary is from another checkout; if the finding remains after a clean build, the "
        "compiler wrote positions that covlint does not expect"
    )
    return "does not match the positions of", cause, f"make a clean build, {RERUN_TESTS_FIX}"


@define_rule(
    "changed-source", predict_misreport("llvm-cov will show the counts beside the wrong code")
)
def check_changed_source(build: Build) -> Iterator[Violation]:
    """A source file has changed since it was compiled, and its regions no longer match its code.

    llvm-cov prints the current text beside the counts of the old text, without a warning. A
    reworded comment or different line endings move no code, and are not reported. If only the MD5
    in the debug information differs, this is a note: code may have changed in place.

    If the report also has a build of the current text, the counts of two versions overlap, and
    `covlint merge` exits 1.
    """
    sources, record_table, record_set = (
        build.sources,
        build.record_table,
        _get_current_records(build),
    )
    checked_rows = _select_checked_rows(build) if sources.changes else record_set.rows
    for file, (rows, lines) in sources.changes.items():
        is_reported = find_indexes(checked_rows, rows) >= 0
        if is_reported.any():
            rows, lines = rows[is_reported], lines[is_reported]
            functions = format_count(len(sort_unique(record_table.name_hash[rows])), "function")
            binary = record_set.get_binary(rows[lines.argmin()])
            message, cause, fix = _describe_change(build, file, binary)
            yield Violation(
                message=f"{message} {functions}, starting at line {lines.min():,}",
                location=binary.get_location(),
                position=SourcePosition(record_table.paths[file]),
                cause=cause,
                fix=f"{fix}; or check out the sources that were built",
                subject=record_table.paths[file],
                identity=os.path.basename(record_table.paths[file]),
                is_undecided=_has_current_version(build, rows, checked_rows),
            )
    reported = {binary.path: binary for binary in record_set.binaries}
    for file, path in sources.digest_mismatches.items():
        if file not in sources.changes and path in reported:
            yield Violation(
                message="differs from the compiled text, but none of its code has moved",
                location=reported[path].get_location(),
                position=SourcePosition(record_table.paths[file]),
                fix=f"if more than comments changed, {REBUILD_AND_RERUN_FIX}",
                outcome=predict_no_impact("llvm-cov will show each count on the correct line"),
                subject=record_table.paths[file],
                identity=os.path.basename(record_table.paths[file]),
            )


@define_rule(
    "source-under-two-paths",
    predict_misreport(
        "llvm-cov will list it once for each path, each time with only part of its counts"
    ),
)
def check_source_under_two_paths(build: Build) -> Iterator[Violation]:
    """One source file is in the report under two paths.

    llvm-cov compares paths as text. Units that reach a header through different symbolic links each
    get a separate entry.
    """
    paths, groups = build.record_table.paths, build.sources.duplicate_paths
    first_binaries = _find_first_binaries(
        build, [file for duplicates in groups for file in duplicates]
    )
    for duplicates in groups:
        duplicates.sort(key=lambda file: paths[file] != build.sources.files[file].real_path)
        first_file, *other_files = [
            file for file in duplicates if file in first_binaries
        ] or duplicates[:1]
        if not other_files:
            continue
        prefix, other_prefix = get_differing_prefixes(paths[first_file], paths[other_files[0]])
        yield Violation(
            message=f"is also in the report as {' and '.join(paths[file] for file in other_files)}",
            location=first_binaries[other_files[0]].get_location(),
            position=SourcePosition(paths[first_file]),
            cause=f"{other_prefix or os.curdir} and {prefix or os.curdir} resolve to the same "
            "location",
            fix="use only one of them in the build's include directories and file names",
            subject=paths[first_file],
            identity=os.path.basename(paths[first_file]),
        )


def _find_reported_checkouts(build: Build) -> Iterator[tuple[CheckoutPair, Binary]]:
    """Yield each pair with both directories in the report, and a binary from the second."""
    for pair in build.record_table.checkouts.pairs:
        record_set = _get_current_records(build)
        binary_index, other_binary_index = (
            record_set.binary_index[rows].min(initial=NO_BINARY)
            for rows in (pair.rows, pair.other_rows)
        )
        if NO_BINARY not in (binary_index, other_binary_index):
            yield pair, record_set.binaries[other_binary_index]


@define_rule(
    "sources-in-two-checkouts",
    predict_misreport("llvm-cov will list each of them twice, and its totals will count both"),
    properties=RuleProperty.FIXED_BY_MERGE,
)
def check_sources_in_two_checkouts(build: Build) -> Iterator[Violation]:
    """The same sources were built in two directories, as by two CI shards.

    llvm-cov compares paths as text, even with `-path-equivalence`. covlint counts each source once,
    with the sum of its counts, if `--path-equivalence` maps both paths to one file (this is then a
    note), or if every mapped source has the same text in both directories. Merged artifacts store
    their roots, and need neither.

    Otherwise the inputs do not show whether these are two checkouts or two parts of one project,
    and `covlint merge` exits 1. For checkouts, pass `--path-equivalence`. For different files,
    ignore this rule. Files that are linked into one binary are always different files.
    """
    for pair, binary in _find_reported_checkouts(build):
        directory, other_directory = pair.directory or os.curdir, pair.other_directory or os.curdir
        sources = f"{format_count(len(pair.paths), 'source')} under {other_directory}"
        fix = outcome = None
        match pair.evidence:
            case CheckoutEvidence.PATH_EQUIVALENCE:
                cause = "--path-equivalence maps both directories to the same files"
                outcome = predict_no_impact(
                    "covlint sums their counts, but llvm-cov lists each twice"
                )
            case CheckoutEvidence.ARTIFACT_ROOTS:
                cause = "a merged artifact stores the root of its checkout"
                outcome = predict_no_impact(
                    "covlint sums their counts, but llvm-cov lists each twice"
                )
            case CheckoutEvidence.IDENTICAL_TEXT:
                cause = "every mapped source has the same text in both"
            case CheckoutEvidence.UNDECIDED:
                cause = (
                    "these are two checkouts of one project, or different files with "
                    f"functions at the same positions: {pair.undecided_reason}"
                )
                fix = (
                    f"for two checkouts, pass {_format_equivalence(pair)} to covlint; "
                    "for different files, ignore this rule"
                )
        is_undecided = pair.evidence is CheckoutEvidence.UNDECIDED
        yield Violation(
            message=f"maps {sources} that the report also has under {directory}",
            location=binary.get_location(),
            cause=cause,
            fix=fix,
            outcome=outcome,
            identity=os.path.basename(pair.paths[0][0]),
            persists_after_merge=is_undecided,
            is_undecided=is_undecided,
        )


def _format_equivalence(pair: CheckoutPair) -> str:
    value = f"{pair.other_directory or os.curdir},{pair.directory or os.curdir}"
    return f"--path-equivalence={shlex.quote(value)}"
