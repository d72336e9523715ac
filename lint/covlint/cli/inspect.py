"""`covlint inspect`."""

import os
from typing import Annotated

from typer import Argument, Exit, Option

from covlint.cli import console
from covlint.cli.arguments import expand_paths
from covlint.cli.options import LoadOptions, SimpleFormat, Strings, TextOrJson
from covlint.cli.status import show_progress
from covlint.commands.exit_status import ExitStatus
from covlint.support.errors import CovlintError
lazy from covlint.commands import pipeline
lazy from covlint.commands.inspect.run import inspect_inputs
lazy from covlint.config.settings import Settings
lazy from covlint.output.findings.json import write_object
lazy from covlint.output.inspect import write_inspection


def run_inspect(
    options: LoadOptions,
    path: Annotated[str, Argument(metavar="PATH", help="Any file that `check` reads.")],
    profiles: Annotated[
        Strings,
        Argument(metavar="PROFILE", help="Profiles to take counts from.", show_default=False),
    ] = None,
    function: Annotated[
        str | None, Option(metavar="REGEX", help="Show the functions with this name or name hash.")
    ] = None,
    profile: Annotated[Strings, Option(metavar="FILE", help="The same as PROFILE.")] = None,
    with_bytes: Annotated[
        bool, Option("--bytes", help="Show those records, or the invalid ones, as labelled hex.")
    ] = False,
    output_format: SimpleFormat = TextOrJson.TEXT,
) -> None:
    """Show a file's sections, functions, regions or bytes."""
    paths = [path, *expand_paths(profiles), *(profile or ())]
    settings = Settings(paths=paths, llvm=options.llvm, arch=options.arch)
    with show_progress() as progress:
        loaded = pipeline.load_inputs(settings, options.job_count, progress)
    selected_inputs = [
        input_file
        for input_file in loaded.build.inputs
        if input_file.path == path or (os.path.isdir(path) and not input_file.skipped)
    ]
    if not selected_inputs and not loaded.failures:
        raise CovlintError(f"{path}: found nothing to inspect")
    inspection = inspect_inputs(
        loaded.build, selected_inputs, function, with_bytes, options.job_count
    )
    failures = [*loaded.failures, *inspection.failures]
    for failure in failures:
        console.print_error(str(failure))
    with console.open_stdout() as out:
        if output_format is TextOrJson.JSON:
            write_object(out, {"inputs": inspection.inputs})
        else:
            with_summary = function is None and not with_bytes
            write_inspection(inspection.inputs, out, with_summary=with_summary)
    raise Exit(ExitStatus.FAILURE if failures else ExitStatus.SUCCESS)
