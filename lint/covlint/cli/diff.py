"""`covlint diff`."""

import sys
from functools import partial
from typing import Annotated

from typer import Argument, Option

from covlint.cli import console, outputs
from covlint.cli.options import ProjectOptions
from covlint.cli.report_options import AllSources, ExpectShards, OutputFiles
from covlint.cli.status import show_progress
from covlint.output.diff.formats import DIFF_FORMATS, DiffFormat, write_diff
from covlint.support.outputs import refuse_to_overwrite
lazy from covlint.commands.diff.run import build_coverage_diff


def run_diff(
    base: Annotated[
        str, Argument(metavar="BASE", help="The directory that `covlint merge` wrote for the base.")
    ],
    options: ProjectOptions,
    output_format: Annotated[
        DiffFormat, Option("--format", help="The format on stdout.")
    ] = DiffFormat.TEXT,
    output: OutputFiles = None,
    fail_under_changed: Annotated[
        str | None, Option(metavar="N", help="Exit 1 below this percentage of the changed lines.")
    ] = None,
    all_sources: AllSources = False,
    expect_shards: ExpectShards = None,
) -> None:
    """Say why coverage has changed since a merged artifact, line by line.

    Exits 0 if nothing was lost and the threshold is met, 1 if measurement or counts were lost or
    the threshold is not met, and 2 if the base or the head cannot be compared.
    """
    settings = options.build_settings(
        fail_under_changed=fail_under_changed,
        all_sources=all_sources or None,
        expect_shards=expect_shards,
    )
    output_files = [outputs.parse_output_option(DiffFormat, item) for item in output or ()]
    guards = DIFF_FORMATS.describe_outputs(output_files)
    refuse_to_overwrite(guards, settings.protected_files)
    with show_progress() as progress:
        diff = build_coverage_diff(base, settings, options.job_count, progress)
    refuse_to_overwrite(guards, diff.files_read)
    style = console.detect_output_style()
    status = outputs.write_results(
        partial(write_diff, diff, output_format, style=style),
        DIFF_FORMATS.make_writers(diff, output_files, style),
        diff.exit_status(),
        is_text=output_format is DiffFormat.TEXT,
    )
    # Exit from this frame, because returning would first free the whole build.
    sys.exit(status)
