"""Build the `CoverageReport` of `covlint report` and `covlint run`."""

from collections.abc import Iterator
from fractions import Fraction

import numpy as np

from covlint.analysis.lines import get_key_files
from covlint.commands import pipeline
from covlint.commands.coverage_report import CoverageReport, FileReport, Metric, UnmetThreshold
from covlint.commands.measurement.complete_build import check_complete_build
from covlint.commands.measurement.measured_build import (
    MeasuredBuild,
    measure_build,
)
from covlint.commands.reporting import notes
from covlint.commands.reporting.repaired_findings import drop_repaired_findings
from covlint.config.settings import Settings
from covlint.coverage.data import CoverageData
from covlint.coverage.exclusions import Exclusions, apply_exclusions, find_exclusions
from covlint.coverage.source_selection import OmissionReason, SourceSelection, select_sources
from covlint.coverage.totals import CoverageTotals, Totals
from covlint.model import Build
from covlint.model.modified_sources import is_source_modified
from covlint.support.arrays import sort_unique
from covlint.support.errors import CovlintError
from covlint.support.files import find_repository_root
from covlint.support.progress import Phase, ProgressCallback, Step, ignore_progress


def build_coverage_report(
    settings: Settings, jobs: int, progress: ProgressCallback = ignore_progress
) -> CoverageReport:
    """Check and repair `settings.paths`, and return their actual coverage.

    Raise `CovlintError` if the inputs have no profile, or no line to report.
    """
    checked = check_complete_build(settings, jobs, progress)
    progress(Step(Phase.COUNTING))
    measured, root = measure_build(checked), find_repository_root()
    artifacts = measured.build.artifacts
    selection = _select_sources(measured, root, settings.all_sources)
    coverage = pipeline.compute_coverage(
        measured.build, selection.files, repaired=measured.repaired, jobs=jobs
    ).unite_files(selection.find_target_files())
    exclusions = find_exclusions(
        _select_marker_sources(measured.build, selection), artifacts.sources
    )
    coverable_count = int(np.count_nonzero(coverage.lines.is_coverable))
    coverage = apply_exclusions(coverage, exclusions)
    totals = coverage.compute_totals()
    if not totals.lines.total:
        reason = "markers exclude every line" if coverable_count else "no line has a count"
        raise CovlintError(f"nothing to report: {reason}")
    remaining = drop_repaired_findings(measured.find_remaining_findings(), coverage)
    problems = list(_describe_problems(measured.build, selection, exclusions, settings))
    return CoverageReport(
        root=root,
        totals=totals,
        files=_build_file_reports(coverage, selection),
        findings=[*remaining, *measured.inseparable],
        omitted=selection.omitted,
        excluded_line_count=coverable_count - totals.lines.total,
        skipped_inputs=measured.skipped,
        notes=[
            *problems,
            *notes.describe_inputs(measured),
            *notes.describe_exclusions(exclusions, selection, measured.build),
            *_describe_unused_thresholds(totals, settings),
        ],
        unmet_thresholds=list(_find_unmet_thresholds(totals, settings)),
        loses_counts=measured.may_lose_counts(remaining) or bool(problems),
        jobs=jobs,
        coverage=coverage,
        checked=checked,
    )


def _select_sources(measured: MeasuredBuild, root: str, all_sources: bool) -> SourceSelection:
    """Return the sources to report. Raise `CovlintError` if there is none, or no profile."""
    repaired = measured.repaired
    rows = np.concatenate((repaired.actual_counts.record_set.rows, repaired.unlinked.rows))
    if not (len(rows) and measured.profiles):
        reason = measured.explain_missing_counts(has_functions=len(rows) > 0)
        raise CovlintError(f"nothing to report: {reason}")
    selection = select_sources(measured.build, rows, root, all_sources)
    if selection.sources:
        return selection
    for omitted in selection.omitted:
        if omitted.reason is not OmissionReason.IGNORED:
            raise CovlintError(
                f"nothing to report: every source is omitted, such as {omitted.name}; "
                "pass --all-sources to include dependencies, toolchains and cargo's tests"
            )
    raise CovlintError(f"nothing to report: {measured.explain_missing_counts(has_functions=False)}")


def _select_marker_sources(build: Build, selection: SourceSelection) -> dict[int, str | None]:
    """Return the path of each selected source, except those that were read and have no marker."""
    files, stored_sources = build.sources.files, build.artifacts.sources
    return {
        file: source.path
        for file, source in selection.sources.items()
        if file not in files or files[file].may_have_marker or file in stored_sources
    }


def _describe_problems(
    build: Build, selection: SourceSelection, exclusions: Exclusions, settings: Settings
) -> Iterator[str]:
    """Yield a note for each reason, other than a finding, why the totals may be wrong."""
    if shard_mismatch := build.artifacts.describe_shard_mismatch(settings.expect_shards):
        yield f"{shard_mismatch}."
    marked_files = get_key_files(np.concatenate((exclusions.line_keys, exclusions.branch_keys)))
    for file in sort_unique(marked_files).tolist():
        is_changed = is_source_modified(build, file) or file in build.sources.digest_mismatches
        if is_changed and file not in build.artifacts.sources:
            yield (
                f"{selection.sources[file].name} has changed since it was compiled, so its markers "
                "may exclude the wrong lines; build and run the tests again."
            )


def _build_file_reports(coverage: CoverageData, selection: SourceSelection) -> list[FileReport]:
    """Return the files that have an item, or a line that a correction removed."""
    corrected_files = get_key_files(coverage.lines.key[coverage.lines.is_corrected])
    totals_by_file = dict.fromkeys(sort_unique(corrected_files).tolist(), CoverageTotals())
    totals_by_file |= coverage.compute_file_totals()
    file_reports = (
        FileReport(
            name=selection.sources[file].name,
            source_path=selection.sources[file].path,
            totals=totals,
            file_index=file,
            coverage=coverage,
        )
        for file, totals in totals_by_file.items()
    )
    return sorted(file_reports, key=lambda file_report: file_report.name)


def _find_unmet_thresholds(totals: CoverageTotals, settings: Settings) -> Iterator[UnmetThreshold]:
    for metric in Metric:
        required_percent = getattr(settings, metric.setting_name)
        actual: Totals = getattr(totals, metric)
        if required_percent and 100 * actual.covered < Fraction(required_percent) * actual.total:
            yield UnmetThreshold(metric=metric, required_percent=required_percent, totals=actual)


def _describe_unused_thresholds(totals: CoverageTotals, settings: Settings) -> Iterator[str]:
    for metric in Metric:
        if getattr(settings, metric.setting_name) and not getattr(totals, metric).total:
            yield f"The report has no {metric}, so {metric.option_name} has no effect."
