"""`covlint check`."""

import os
import shlex
import sys
import time
from enum import StrEnum
from functools import partial
from typing import Annotated

from typer import Option

from covlint.cli import console, outputs
from covlint.cli.options import LlvmProfdata, ProjectOptions, Strings
from covlint.cli.status import show_progress
from covlint.commands.exit_status import ExitStatus
from covlint.output.formats import OutputFormat, write_report
from covlint.output.style import OutputStyle
from covlint.support.outputs import Writer, encode_text, refuse_to_overwrite
lazy from covlint.commands import pipeline
lazy from covlint.commands.report import Report
lazy from covlint.config.baseline import render_baseline


class Threshold(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


def run_check(
    options: ProjectOptions,
    llvm_profdata: LlvmProfdata = None,
    pattern: Annotated[
        str | None, Option(metavar="TEXT", help="Check this LLVM_PROFILE_FILE pattern.")
    ] = None,
    shared_storage: Annotated[
        bool, Option("--shared-storage", help="Several hosts write to one directory.")
    ] = False,
    expect_runs: Annotated[
        int | None, Option(min=0, metavar="N", help="Runs that each .gcda file should record.")
    ] = None,
    committed: Annotated[
        bool, Option("--committed", help="These are the files of a commit: check each separately.")
    ] = False,
    select: Annotated[Strings, Option(metavar="RULES", help="Report only these rules.")] = None,
    ignore: Annotated[Strings, Option(metavar="RULES", help="Do not report these rules.")] = None,
    fail_on: Annotated[
        Threshold | None, Option(help="Exit 1 at this severity or above. [default: error]")
    ] = None,
    allow_empty: Annotated[
        bool, Option("--allow-empty", help="Accept incomplete inputs, or nothing to check.")
    ] = False,
    baseline: Annotated[
        str | None, Option(metavar="FILE", help="Hide the findings listed in this file.")
    ] = None,
    write_baseline: Annotated[
        str | None, Option(metavar="FILE", help="Accept the current findings by listing them here.")
    ] = None,
    output_format: Annotated[
        OutputFormat, Option("--format", help="The format on stdout.")
    ] = OutputFormat.TEXT,
    output: Annotated[
        Strings, Option(metavar="FORMAT:PATH", help="Also write a file. Repeatable.")
    ] = None,
    show_age: Annotated[bool, Option("--show-age", help="Print the age of the binaries.")] = False,
) -> None:
    """Check binaries, profiles, gcov files and profile patterns.

    Exits 0 if no finding reaches --fail-on, 1 if one does, and 2 if the check could not be done.
    """
    report_files = [
        outputs.parse_output_option(OutputFormat, argument) for argument in output or ()
    ]
    settings = options.build_settings(
        llvm_profdata=llvm_profdata,
        pattern=pattern,
        shared_storage=shared_storage or None,
        expect_runs=expect_runs,
        committed=committed or None,
        select=_split_rule_names(select),
        ignore=_split_rule_names(ignore),
        baseline=baseline,
        fail_on=fail_on,
        allow_empty=allow_empty or None,
    )
    destinations = [outputs.describe_report(*report_file) for report_file in report_files]
    if write_baseline:
        settings = settings._replace(baseline=None)
        destinations.append(outputs.describe_baseline(write_baseline))
    refuse_to_overwrite(destinations, settings.protected_files)

    with show_progress() as progress:
        report = pipeline.check_inputs(settings, options.job_count, progress)
    for problem in report.list_problems():
        console.print_error(problem)
    if show_age:
        _print_binary_ages(report)
    refuse_to_overwrite(destinations, report.files_read)

    command = shlex.join(["covlint", *sys.argv[1:]])
    style = console.detect_output_style()._replace(fail_on=settings.fail_on, command=command)
    writers = _make_report_writers(report, report_files, style)
    status = report.exit_status()
    if write_baseline and status is not ExitStatus.FAILURE:
        baseline_text = render_baseline(report.findings, write_baseline)
        writers[write_baseline] = encode_text(lambda file: file.write(baseline_text))
        status = ExitStatus.SUCCESS
    write_stdout = partial(write_report, report, output_format, style=style)
    is_text, has_failed = output_format is OutputFormat.TEXT, status is ExitStatus.FAILURE
    # Exit from this frame, because returning would first free the whole build.
    sys.exit(
        outputs.write_results(write_stdout, writers, status, is_text=is_text, has_failed=has_failed)
    )


def _split_rule_names(arguments: Strings) -> Strings:
    """Return the names in the comma-separated `arguments`, or None if there are none."""
    names = [*map(str.strip, argument.split(",")) for argument in arguments or ()]
    return list(filter(None, names)) or None


def _make_report_writers(
    report: Report, report_files: list[tuple[OutputFormat, str]], stdout_style: OutputStyle
) -> dict[str, Writer]:
    """Return a writer for each of `report_files`, by path."""
    style = stdout_style._replace(colour=False, width=None, is_file=True)
    return {
        path: encode_text(partial(write_report, report, output_format, style=style))
        for output_format, path in report_files
    }


def _print_binary_ages(report: Report) -> None:
    binary_paths = {
        checked_input.path
        for checked_input in report.inputs
        if checked_input.kind == "binary" and checked_input.verdict != "skipped"
    }
    if minutes := sorted((time.time() - os.path.getmtime(path)) / 60 for path in binary_paths):
        newest, oldest = (
            f"{age:.0f} min" if age < 120 else f"{age / 60:.0f} h"
            for age in (minutes[0], minutes[-1])
        )
        console.print_error(
            f"this describes the last build: its newest binary is {newest} old, its oldest {oldest}"
        )
