"""`covlint run`."""

import sys
from contextlib import ExitStack
from typing import Annotated

from typer import Context, Exit, Option

from covlint.cli import console
from covlint.cli.report_options import ReportOptions, write_report
from covlint.cli.status import show_progress
from covlint.output.coverage.formats import CoverageFormat
from covlint.support.errors import CovlintError
lazy from covlint.commands.run.run import prepare_run


def run_tests(
    context: Context,
    options: ReportOptions,
    append: Annotated[
        bool, Option("--append", help="Add to the counts of the previous run.")
    ] = False,
) -> None:
    """Run the tests, and report their coverage.

    Runs COMMAND with a profile directory of its own inside the first PATH, and counts only the
    profiles of this run. A cargo command is also instrumented, and needs no PATH:

    \b
      covlint run build -- ctest --test-dir build
      covlint run -- cargo test

    Exits with the status of COMMAND if that fails, and otherwise as `covlint report` does.
    """
    settings, jobs = options.build_settings(), options.job_count
    with ExitStack() as stack:
        with show_progress() as progress:
            prepared = stack.enter_context(
                prepare_run(context.args, settings, jobs, progress, append=append)
            )
        # Keep a machine-readable report on stdout parseable.
        is_text = options.output_format is CoverageFormat.TEXT
        result = prepared.run_command(redirect_stdout=not is_text)
        try:
            with show_progress() as progress:
                prepared.record_result(result, progress)
                report = prepared.build_report(result, jobs, progress)
            status = write_report(report, options, settings)
        except CovlintError as error:
            if not result.status:
                raise
            console.print_error(str(error))
            raise Exit(result.status) from None
    # Exit from this frame, because returning would first free the whole build.
    sys.exit(result.status or status)
