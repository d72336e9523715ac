"""The options and the output of a coverage report, which `report` and `run` share."""

import shlex
import sys
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from typer import Option

from covlint.cli import console, outputs
from covlint.cli.options import ProjectOptions, Strings
from covlint.output.coverage.formats import COVERAGE_FORMATS, CoverageFormat, write_coverage
from covlint.support.outputs import refuse_to_overwrite
lazy from covlint.commands.coverage_report import CoverageReport
lazy from covlint.config.settings import Settings
lazy from covlint.output import common
lazy from covlint.output.coverage import wording

OutputFiles = Annotated[
    Strings, Option(metavar="FORMAT:PATH", help="Also write a file. Repeatable.")
]
AllSources = Annotated[
    bool, Option("--all-sources", help="Also report dependencies, toolchains and cargo's tests.")
]
ExpectShards = Annotated[
    int | None, Option(min=0, metavar="N", help="Exit 1 unless the inputs have N merged artifacts.")
]


@dataclass(frozen=True, kw_only=True)
class ReportOptions(ProjectOptions):
    """The arguments of every command that writes a coverage report."""

    output_format: Annotated[CoverageFormat, Option("--format", help="The format on stdout.")] = (
        CoverageFormat.TEXT
    )
    output: OutputFiles = None
    fail_under: Annotated[
        str | None, Option(metavar="N", help="Exit 1 below this percentage of lines.")
    ] = None
    fail_under_functions: Annotated[
        str | None, Option(metavar="N", help="Exit 1 below this percentage of functions.")
    ] = None
    fail_under_branches: Annotated[
        str | None, Option(metavar="N", help="Exit 1 below this percentage of branches.")
    ] = None
    show_missing: Annotated[bool, Option("--show-missing", help="List the uncovered lines.")] = (
        False
    )
    all_sources: AllSources = False
    expect_shards: ExpectShards = None

    @property
    def output_files(self) -> list[tuple[CoverageFormat, str]]:
        return [outputs.parse_output_option(CoverageFormat, item) for item in self.output or ()]

    def build_settings(self, **overrides: Any) -> Settings:
        """Return the settings. Raise `CovlintError` if an output file must not be replaced."""
        settings = super().build_settings(
            fail_under=self.fail_under,
            fail_under_functions=self.fail_under_functions,
            fail_under_branches=self.fail_under_branches,
            show_missing=self.show_missing or None,
            all_sources=self.all_sources or None,
            expect_shards=self.expect_shards,
            **overrides,
        )
        refuse_to_overwrite(
            COVERAGE_FORMATS.describe_outputs(self.output_files), settings.protected_files
        )
        return settings


def write_report(report: CoverageReport, options: ReportOptions, settings: Settings) -> int:
    """Write `report` to standard output and to each `--output`. Return the exit status."""
    output_files, stdout_format = options.output_files, options.output_format
    refuse_to_overwrite(COVERAGE_FORMATS.describe_outputs(output_files), report.files_read)
    style = console.detect_output_style()._replace(
        command=shlex.join(["covlint", *sys.argv[1:]]), show_missing=settings.show_missing
    )
    is_text = stdout_format is CoverageFormat.TEXT
    if not is_text:
        _print_notices(report)
    return outputs.write_results(
        partial(write_coverage, report, stdout_format, style=style),
        COVERAGE_FORMATS.make_writers(report, output_files, style),
        report.exit_status(),
        is_text=is_text,
    )


def _print_notices(report: CoverageReport) -> None:
    """Print to stderr what the text format says below its table, with one line for each item."""
    for group in common.group_findings(report.findings):
        headline = common.format_headline(group, report.root)
        console.print_error(f"{group[0].severity}[{group[0].rule}]: {headline}")
    for sentence in filter(None, (wording.describe_omitted(report), *wording.list_notices(report))):
        console.print_error(sentence)
