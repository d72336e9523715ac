"""Add to each line that is no longer executed the condition that blocks it now."""

from collections import defaultdict
from dataclasses import replace

from covlint.commands.coverage_report import CoverageReport
from covlint.coverage.comparison.changes import Cause, LineChange
from covlint.coverage.file_regions import FileRegions, group_functions_by_file
from covlint.explanation.file_analysis import FileAnalysis
from covlint.explanation.uncovered_blocks import iterate_uncovered_blocks
from covlint.explanation.uncovered_lines import LineExplainer
from covlint.source.excerpts import read_lines
from covlint.support.background import map_in_forks

MIN_PARALLEL_FILES = 20  # for fewer, forking takes longer than it saves


def add_blocking_conditions(changes: list[LineChange], report: CoverageReport) -> list[LineChange]:
    """Return `changes` with a `reason` for each that is `NO_LONGER_RUN` in `report`."""
    indexes_by_file = defaultdict[str, dict[int, int]](dict)  # by file and line, into `changes`
    for index, change in enumerate(changes):
        if change.cause is Cause.NO_LONGER_RUN and change.line:
            indexes_by_file[change.file][change.line] = index
    if not indexes_by_file:
        return changes
    build, coverage, explained = report.checked.build, report.coverage, list(changes)
    function_indexes = group_functions_by_file(coverage.actual_counts, coverage.target_files)
    files = [file for file in report.files if file.name in indexes_by_file]

    def explain_file(file_number: int) -> dict[int, str]:
        """Return the reasons for the changes of one of `files`, by index into `changes`."""
        file = files[file_number]
        regions = FileRegions(
            coverage.actual_counts,
            coverage.release,
            file.file_index,
            function_indexes=function_indexes[file.file_index],
            target_files=coverage.target_files,
        )
        is_edited = file.file_index in build.artifacts.edited_files
        text = [] if is_edited else read_lines(file.source_path)
        explainer = LineExplainer(FileAnalysis(build, coverage, regions, text))
        indexes = indexes_by_file[file.name]
        return {
            indexes[line]: block.explanation.cause
            for block in iterate_uncovered_blocks(explainer)
            for line in range(block.first_line, block.last_line + 1)
            if line in indexes
        }

    jobs = report.jobs if len(files) >= MIN_PARALLEL_FILES else 0
    for reasons in map_in_forks(explain_file, [file.totals.lines.total for file in files], jobs):
        for index, reason in reasons.items():
            explained[index] = replace(changes[index], reason=reason)
    return explained
