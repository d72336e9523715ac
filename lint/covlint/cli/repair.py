"""`covlint repair`."""

from typing import Annotated

from typer import Argument, Exit, Option

from covlint.cli import console
from covlint.cli.arguments import expand_paths
from covlint.cli.options import LoadOptions, SimpleFormat, TextOrJson
lazy from covlint.commands.repair.run import repair_binaries
lazy from covlint.output.repair import write_json, write_text


def run_repair(
    inputs: Annotated[
        list[str],
        Argument(metavar="INPUT", help="Binaries; and profiles, to recover names from."),
    ],
    output_directory: Annotated[
        str, Option("--output", "-o", metavar="DIR", help="The output directory.")
    ],
    options: LoadOptions,
    output_format: SimpleFormat = TextOrJson.TEXT,
) -> None:
    """Write repaired objects that llvm-cov reads instead of the binaries.

    The inputs are never changed. Exits 1 if an error remains, or if nothing of an input can be
    recovered.
    """
    result = repair_binaries(
        expand_paths(inputs), output_directory, options.llvm, options.arch, options.job_count
    )
    for failure in result.failures + result.recheck.failures:
        console.print_error(str(failure))
    with console.open_stdout() as out:
        if output_format is TextOrJson.JSON:
            write_json(result, out)
        else:
            write_text(result, out, console.detect_output_style())
    raise Exit(result.exit_status)
