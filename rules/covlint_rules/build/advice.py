"""Committed files, suppressions and baselines."""

from collections.abc import Iterator

from covlint.model import (
    Binary,
    Build,
    GcovFile,
    InputLocation,
    RawProfile,
    SectionRole,
    StaleEntry,
    UnusedSuppression,
)
from covlint.model.enums import Severity, Verdict
from covlint.rule import Outcome, Violation, define_rule, predict_no_impact


@define_rule(
    "committed-by-mistake", Outcome(severity=Severity.WARNING, verdict=Verdict.SOUND, effect="")
)
def check_committed_by_mistake(build: Build) -> Iterator[Violation]:
    """A file that is checked with `--committed` appears to be an artifact of a coverage build.

    That is a raw profile with the default name, gcov data, or a library that is still instrumented
    and will write profiles wherever it is used. Suppress this for test fixtures.
    """
    if not build.options.committed:
        return
    for input_file in build.inputs:
        name = input_file.path.replace("\\", "/").rpartition("/")[2]
        if (isinstance(input_file, RawProfile) and name.startswith("default")) or (
            isinstance(input_file, GcovFile) and input_file.is_data
        ):
            yield Violation(
                message="is the output of a test run",
                location=input_file.get_location(),
                fix="remove it, and add it to .gitignore",
            )
        elif (
            isinstance(input_file, Binary)
            and input_file.container
            and input_file.container.get_section_size(SectionRole.COUNTERS)
            and (input_file.container.shared_library or input_file.file.in_archive)
        ):
            yield Violation(
                message="is a library that is still instrumented",
                location=input_file.get_location(),
                fix="commit a build without coverage",
            )


@define_rule("unused-suppression", predict_no_impact(""))
def check_unused_suppression(unused: UnusedSuppression) -> Iterator[Violation]:
    """A suppression in the configuration matched no finding in this run."""
    message = f"suppresses {unused.description}, which matched nothing"
    yield Violation(
        message=message,
        location=InputLocation(unused.path),
        fix="remove it, unless this run omitted its files",
    )


@define_rule("stale-baseline-entry", predict_no_impact(""))
def check_stale_baseline_entry(stale: StaleEntry) -> Iterator[Violation]:
    """An entry of the baseline matched no finding in this run, so it could hide a new one."""
    message = f"lists {stale.description}, which is no longer found"
    yield Violation(
        message=message,
        location=InputLocation(stale.path),
        fix="regenerate the baseline with --write-baseline",
    )
