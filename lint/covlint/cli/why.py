"""`covlint why`."""

from typing import Annotated

from typer import Argument, Exit

from covlint.cli import console
from covlint.cli.options import ProjectOptions, SimpleFormat, TextOrJson
from covlint.cli.status import show_progress
from covlint.commands.exit_status import ExitStatus
lazy from covlint.commands.why.lookup import SourceQuery
lazy from covlint.commands.why.run import explain_query
lazy from covlint.output.why import write_json, write_text


def run_why(
    query: Annotated[
        str,
        Argument(
            metavar="FILE[:LINE]|FUNCTION",
            help="A source's path or a unique suffix of it, or a function's name.",
        ),
    ],
    options: ProjectOptions,
    output_format: SimpleFormat = TextOrJson.TEXT,
) -> None:
    """Explain why a line or function has its count, or why a file is not in the report.

    Exits 0 whatever the answer, and 2 if the name is unknown or an input cannot be read.
    """
    settings = options.build_settings()
    with show_progress() as progress:
        answer = explain_query(
            SourceQuery.parse_query(query), settings, options.job_count, progress
        )
    for failure in answer.failures:
        console.print_error(str(failure))
    with console.open_stdout() as out:
        if output_format is TextOrJson.JSON:
            write_json(answer, out)
        else:
            write_text(answer, out, console.detect_output_style())
    raise Exit(ExitStatus.FAILURE if answer.failures else ExitStatus.SUCCESS)
