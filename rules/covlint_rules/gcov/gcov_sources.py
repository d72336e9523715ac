"""gcov source files."""

import os
import shlex
from collections.abc import Iterator

from covlint.model import Build, GcovFile, GcovSource, SourcePosition
from covlint.rule import Violation, define_rule, predict_misreport, predict_no_impact
from covlint_rules._messages import format_count


def _list_sources(build: Build) -> list[tuple[GcovFile, GcovSource]]:
    """Return each notes file with each of its sources; nothing under `--committed`."""
    if build.options.committed:
        return []
    return [(file, source) for file in build.gcov_files for source in file.sources.values()]


@define_rule(
    "missing-gcov-source",
    predict_misreport("gcov will list no lines for it, and gcovr or lcov will fail or omit it"),
    other_messages=("Cannot open source file", "{source}: No such file or directory"),
)
def check_missing_gcov_source(build: Build) -> Iterator[Violation]:
    """A source that gcov notes refer to is not at a path that gcov, gcovr or lcov will open.

    Notes store the name as it was passed to the compiler. gcc adds its working directory, and clang
    does not. covlint searches that directory, its own working directory, and the notes' directory
    and its parents. System headers are not checked. If no source is found at all, the notes are
    assumed to be from a third-party build, which `no-sources` reports.
    """
    sources = _list_sources(build)
    if not any(source.resolved_path or source.moved_path for _, source in sources):
        return
    reported = set()
    for file, source in sources:
        expected_path = source.compiled_path or source.name
        if not source.resolved_path and expected_path not in reported:
            reported.add(expected_path)
            yield Violation(
                message=f"refers to the source {source.name}, which gcov will not find",
                location=file.get_location(),
                cause=source.moved_path and f"it seems to be at {source.moved_path}",
                fix=_format_missing_source_fix(file, source),
                identity=source.name,
            )


def _format_missing_source_fix(file: GcovFile, source: GcovSource) -> str:
    if not source.moved_path:
        return "restore it; if it was removed from the build, delete its .gcno and .gcda files"
    name = os.path.normpath(source.name)
    if os.path.isabs(name):
        old_path, new_path = name, os.path.abspath(source.moved_path)
        while os.path.basename(old_path) == os.path.basename(new_path) != "":
            old_path, new_path = os.path.dirname(old_path), os.path.dirname(new_path)
        return f"link the old path to it: `{shlex.join(['ln', '-s', new_path, old_path])}`"
    if name.startswith(os.pardir):
        return (
            f"run gcov and covlint in a directory from which {name} resolves to {source.moved_path}"
        )
    directory = os.path.normpath(source.moved_path.removesuffix(name))
    gcov = ["llvm-cov", "gcov"] if file.is_from_clang else ["gcov"]
    command = shlex.join([*gcov, os.path.relpath(file.path, directory)])
    return (
        f"run gcov and covlint where the compiler ran: `cd {shlex.quote(directory)} && {command}`"
    )


@define_rule(
    "changed-gcov-source",
    predict_misreport("gcov will show the counts beside the wrong lines"),
    other_messages=("source file is newer than notes file",),
)
def check_changed_gcov_source(build: Build) -> Iterator[Violation]:
    """A source no longer matches its gcov notes, so it has changed since it was compiled.

    It is shorter than the notes require, or its functions have moved; only gcc's notes can show
    that. gcov's own warning that a source is newer than the notes compares only modification times.
    """
    reported = set()
    for file, source in _list_sources(build):
        is_short = source.line_count is not None and source.line_count < source.last_line
        if (
            (is_short or source.shifted_line)
            and source.resolved_path
            and source.resolved_path not in reported
        ):
            reported.add(source.resolved_path)
            yield Violation(
                message=f"has code on line {source.last_line:,} of {source.name}, "
                f"which now has {format_count(source.line_count or 0, 'line')}"
                if is_short
                else f"has a function on line {source.shifted_line:,} of {source.name}, "
                "where none starts now",
                location=file.get_location(),
                position=SourcePosition(source.resolved_path),
                fix="build, delete the .gcda files, and run the tests again; or check out the "
                "sources that were built",
                identity=source.name,
            )


@define_rule(
    "gcov-source-under-two-paths",
    predict_no_impact(
        "gcov will list it once for each path, each time with only part of its counts"
    ),
)
def check_gcov_source_under_two_paths(build: Build) -> Iterator[Violation]:
    """gcov notes refer to one source file by two paths, one of which contains a symbolic link.

    This has no impact with a report tool that resolves links.
    """
    first_paths: dict[str, str] = {}
    reported = set()
    for file, source in _list_sources(build):
        if not (source.real_path and source.resolved_path):
            continue
        path = os.path.abspath(source.resolved_path)
        first_path = first_paths.setdefault(source.real_path, path)
        if path != first_path and path not in reported:
            reported.add(path)
            yield Violation(
                message=f"refers to {source.name}, which other notes refer to as {first_path}",
                location=file.get_location(),
                fix="use one path for it throughout the build",
                identity=source.name,
            )
