"""`covlint merge`."""

from typing import Annotated

from typer import Exit, Option

from covlint.cli import console
from covlint.cli.options import ProjectOptions, SimpleFormat, TextOrJson
from covlint.cli.status import show_progress
lazy from covlint.commands.merge.run import merge_build
lazy from covlint.output.merge import write_json, write_text


def run_merge(
    output_directory: Annotated[
        str, Option("--output", "-o", metavar="DIR", help="The output directory.")
    ],
    options: ProjectOptions,
    expect_shards: Annotated[
        int | None,
        Option(metavar="N", help="Exit 1 unless N distinct merged artifacts are among the inputs."),
    ] = None,
    output_format: SimpleFormat = TextOrJson.TEXT,
) -> None:
    """Merge a build so that llvm-cov reports it correctly.

    Writes DIR/coverage.o and DIR/coverage.profdata for llvm-cov 11 or later, and prints the
    llvm-cov command.

    Exits 0 if the merged counts are correct, 1 if counts are permanently lost, and 2 if nothing
    was written.
    """
    settings = options.build_settings(expect_shards=expect_shards)
    with show_progress() as progress:
        result = merge_build(settings, output_directory, options.job_count, progress)
    with console.open_stdout() as out:
        if output_format is TextOrJson.JSON:
            write_json(result, out)
        else:
            write_text(result, out, console.detect_output_style())
    raise Exit(result.exit_status())
