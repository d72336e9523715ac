"""`covlint diff`: load the base and the head at the same time, and compare them."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import compress

from covlint.analysis.lines import get_key_files
from covlint.commands.coverage_report import CoverageReport
from covlint.commands.diff.base import Base, list_base_files, load_base
from covlint.commands.diff.results import CoverageDiff, Rename
from covlint.commands.diff.snapshots import SnapshotBuilder
from covlint.commands.reporting.builder import build_coverage_report
from covlint.config.settings import Settings
from covlint.coverage.comparison.changes import Cause, Comparison, LineChange
from covlint.coverage.comparison.snapshot import Source
from covlint.coverage.comparison.source_pairs import pair_sources
from covlint.coverage.comparison.text_table import UNMATCHED
from covlint.support.arrays import sort_unique
from covlint.support.errors import CovlintError
from covlint.support.files import get_file_identity
from covlint.support.plurals import format_count, format_examples
from covlint.support.process_pool import start_background_call
from covlint.support.progress import ProgressCallback, ignore_progress
from covlint.support.workers import CAN_FORK
lazy from covlint.commands.diff.blocking_conditions import add_blocking_conditions


def build_coverage_diff(
    base_path: str, settings: Settings, jobs: int, progress: ProgressCallback = ignore_progress
) -> CoverageDiff:
    """Compare the inputs `settings.paths` with the merged artifact in the directory `base_path`.

    Raise `CovlintError` if either has nothing to report, or they are not of one project.
    """
    base_files = list_base_files(base_path)
    head_settings = settings._replace(
        skipped_files=[] if _is_any_named([base_path, *base_files], settings) else base_files,
        fail_under=None,
        fail_under_functions=None,
        fail_under_branches=None,
    )
    with _start_loading(base_path, settings, jobs) as wait_for_base:
        report = build_coverage_report(head_settings, jobs, progress)
        builder = SnapshotBuilder(report)
        head = builder.build_head_snapshot()
        base = wait_for_base()
    head, head_sources = pair_sources(base.snapshot, head, builder.find_unbuilt_source)
    comparison = Comparison(base.snapshot, head, head_sources)
    _check_related(base_path, comparison)
    changes = comparison.list_changes(partial(_collect_unit_names, report))
    if any(change.cause is Cause.NO_LONGER_RUN for change in changes):
        changes = add_blocking_conditions(changes, report)
    problems = [
        *_describe_shared_runs(base_path, report),
        *_describe_deleted_sources(comparison, builder.has_checkout),
    ]
    base_notes = [f"The base {base_path} is incomplete: {base.problem}."] if base.problem else []
    unaligned_names = _list_unaligned_sources(comparison)
    return CoverageDiff(
        base_path=base_path,
        base=base.snapshot.totals,
        changes=changes,
        renames=sorted(_iterate_renames(comparison)),
        missing_programs=comparison.programs.missing_names,
        notes=[*base_notes, *problems, *_describe_unaligned_sources(unaligned_names)],
        is_undecided=base.loses_counts
        or bool(problems)
        or _has_unaligned_lines(changes, set(unaligned_names)),
        required_percent=settings.fail_under_changed,
        report=report,
        files_read=[*report.files_read, *base_files, *filter(None, (s.path for s in head.sources))],
    )


def _is_any_named(paths: list[str], settings: Settings) -> bool:
    return not set(map(get_file_identity, paths)).isdisjoint(map(get_file_identity, settings.paths))


def _start_loading(
    base_path: str, settings: Settings, jobs: int
) -> AbstractContextManager[Callable[[], Base]]:
    load = partial(load_base, base_path, settings)
    if jobs < 2:
        return nullcontext(load)
    return start_background_call(load, "fork" if CAN_FORK else "spawn")


def _collect_unit_names(report: CoverageReport) -> set[str]:
    """Return the file names of the translation units in the symbols of the reported binaries."""
    containers = (binary.container for binary in report.checked.build.plan.reported_binaries)
    names = {*container.unit_names for container in containers if container}
    return {os.path.basename(os.fsdecode(name)) for name in names}


def _iterate_reported_pairs(comparison: Comparison) -> Iterator[tuple[Source, Source | None]]:
    """Yield each source with counts in the base, and its counterpart."""
    base = comparison.base
    for index in sort_unique(get_key_files(base.line_key)).tolist():
        partner = int(comparison.head_sources[index])
        counterpart = None if partner == UNMATCHED else comparison.head.sources[partner]
        yield base.sources[index], counterpart


def _check_related(base_path: str, comparison: Comparison) -> None:
    """Raise `CovlintError` unless the base and the head are versions of one project.

    They must share most lines of the smaller one, or else a program and most of its sources.
    """
    snapshots = comparison.base, comparison.head
    if 2 * comparison.aligned_line_count > min(len(item.line_key) for item in snapshots):
        return
    base_programs, head_programs = ({p.identity for p in item.programs} for item in snapshots)
    file_count = min(len(sort_unique(get_key_files(item.line_key))) for item in snapshots)
    pairs = list(_iterate_reported_pairs(comparison))
    common_count = sum(counterpart is not None for _, counterpart in pairs)
    has_common_program = bool(base_programs & head_programs) or not (
        base_programs and head_programs
    )
    if has_common_program and 2 * common_count > file_count:
        return
    names = format_examples([source.name for source, _ in pairs])
    raise CovlintError(
        f"the base {base_path} is unrelated to the head: they share few lines, and the base's "
        f"sources are {names}; pass an artifact of this project"
    )


def _iterate_renames(comparison: Comparison) -> Iterator[Rename]:
    for source, counterpart in _iterate_reported_pairs(comparison):
        if counterpart and source.name not in (counterpart.identity, counterpart.name):
            yield Rename(base_file=source.name, file=counterpart.name)


def _list_unaligned_sources(comparison: Comparison) -> list[str]:
    return [
        counterpart.name
        for source, counterpart in _iterate_reported_pairs(comparison)
        if counterpart
        and source.is_first_party
        and None in (source.line_digests, counterpart.line_digests)
    ]


def _has_unaligned_lines(changes: list[LineChange], names: set[str]) -> bool:
    """Return whether a file in `names` has a line that could not be aligned."""
    return any(
        change.file in names and None in (change.line, change.base_line) for change in changes
    )


def _describe_unaligned_sources(names: list[str]) -> Iterator[str]:
    if names:
        yield (
            f"The compiled text of {format_count(len(names), 'source')} is unknown in the base or "
            f"the head: {format_examples(names)}. Such a file is compared by line number if the "
            "same lines have counts, and is otherwise listed as rewritten. Run `covlint merge` and "
            "`covlint diff` in the checkout, before a source is edited."
        )


def _describe_deleted_sources(comparison: Comparison, has_checkout: bool) -> Iterator[str]:
    absent = compress(comparison.base.sources, comparison.head_sources == UNMATCHED)
    if not has_checkout and (names := [item.name for item in absent if item.is_first_party]):
        yield (
            f"No input of the head has {format_examples(names)}: either deleted, or no longer "
            "measured. Run `covlint diff` in a checkout of the head to decide."
        )


def _describe_shared_runs(base_path: str, report: CoverageReport) -> Iterator[str]:
    """Yield a note if the head is the sum of the base and of other inputs, which hides losses."""
    artifacts = report.checked.build.artifacts
    if not (artifacts.other_binaries or artifacts.shard_count > 1):
        return
    for artifact in artifacts.objects:
        if os.path.samefile(os.path.dirname(artifact.object_path) or os.curdir, base_path):
            yield (
                f"The base {base_path} is also an input of the head, so its counts hide any loss; "
                "remove it from the paths."
            )
