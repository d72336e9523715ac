"""The sentences of `CoverageReport.notes`."""

from collections.abc import Iterator

from covlint.commands.measurement.measured_build import MeasuredBuild
from covlint.coverage.exclusions import Exclusions
from covlint.coverage.source_selection import SourceSelection
from covlint.model import Build
from covlint.model.enums import Severity
from covlint.repair.changes import Action
from covlint.support.plurals import format_count, format_examples


def describe_inputs(measured: MeasuredBuild) -> Iterator[str]:
    """Yield what was summed, what could not be repaired, and which searches reached a limit."""
    if directories := measured.profile_directories:
        yield f"Summed the profiles in {len(directories):,} directories: {'; '.join(directories)}."
    if paths := measured.other_build_profiles:
        yield (
            f"Summed {format_count(len(paths), 'profile')} with a program's records, but another "
            f"build id: {format_examples(paths)}."
        )
    for other_directory, directory in measured.summed_checkouts:
        yield f"Summed the sources under {other_directory} with those under {directory}."
    changes = measured.repaired.changes
    if messages := [finding.message for action, finding in changes if action is Action.DROPPED]:
        yield f"Omitted what could not be repaired: {format_examples(messages, separator='; ')}."
    for finding in measured.report.grouped_findings:
        if finding.rule == "incomplete-check" and finding.severity is Severity.NOTE:
            yield f"{finding.message}."


def describe_exclusions(
    exclusions: Exclusions, selection: SourceSelection, build: Build
) -> Iterator[str]:
    """Yield each unmatched marker, and the first-party sources whose markers are unknown."""
    yield from dict.fromkeys(
        f"{selection.sources[file].name}:{marker.line}: {marker.name} has no matching "
        f"{marker.partner_name}, so it excludes nothing."
        for file, marker in exclusions.unmatched
    )
    is_first_party = build.sources.is_first_party
    if names := sorted(
        {selection.sources[file].name for file in exclusions.unread_files if is_first_party[file]}
    ):
        yield (
            f"{format_count(len(names), 'source')} could not be read for exclusion markers: "
            f"{format_examples(names)}."
        )
