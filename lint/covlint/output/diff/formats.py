"""The formats of a coverage diff, and how to recognise an earlier one by its content."""

from enum import StrEnum
from typing import IO

from covlint.output.format_family import FormatFamily
from covlint.output.style import OutputStyle
lazy from covlint.commands.diff.results import CoverageDiff
lazy from covlint.output.diff import github, json, markdown, text


class DiffFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"
    GITHUB = "github"


def write_diff(
    diff: CoverageDiff, output_format: DiffFormat, out: IO[str], style: OutputStyle
) -> None:
    """Write `diff` to `out`. Only the module of `output_format` is imported."""
    match output_format:
        case DiffFormat.TEXT:
            text.write_diff(diff, out, style)
        case DiffFormat.JSON:
            json.write_diff(diff, out)
        case DiffFormat.MARKDOWN:
            markdown.write_diff(diff, out, style)
        case DiffFormat.GITHUB:
            github.write_diff(diff, out, style)


DIFF_FORMATS = FormatFamily(
    noun="a coverage diff",
    formats=DiffFormat,
    headers=frozendict(
        {
            DiffFormat.TEXT: rb"Compared with [^\n]+\n\nLines ",
            DiffFormat.JSON: rb'\{\s*"schema_version":\s*\d+,\s*"base":',
            DiffFormat.MARKDOWN: rb"## covlint diff: ",
            DiffFormat.GITHUB: rb"covlint diff: ",
        }
    ),
    write_result=write_diff,
)
