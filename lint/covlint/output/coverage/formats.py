"""The formats of a coverage report, and how to recognise an earlier report by its content."""

from enum import StrEnum
from typing import IO

from covlint.output.format_family import FormatFamily
from covlint.output.style import OutputStyle
lazy from covlint.commands.coverage_report import CoverageReport
lazy from covlint.output.coverage import cobertura, json, lcov, markdown, sonar, text
lazy from covlint.output.coverage.html import page


class CoverageFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    LCOV = "lcov"
    COBERTURA = "cobertura"
    SONAR = "sonar"
    MARKDOWN = "markdown"
    HTML = "html"


_XML_PROLOG = rb"(?:\s|<[?!][^>]*>)*+"
# What a file of each format starts with. The interchange formats may be from another tool.
_HEADERS = frozendict(
    {
        CoverageFormat.TEXT: rb"Name +Lines +Miss +Cover +Functions[ \w]*\r?\n-{20}",
        CoverageFormat.JSON: rb'\{\s*"schema_version":\s*\d+,\s*"totals":',
        CoverageFormat.LCOV: rb"(?:(?:#|TN:)[^\n]*\n)*+SF:[^\n]+\n[A-Z]{2,4}:",
        CoverageFormat.COBERTURA: _XML_PROLOG + rb"<coverage\s[^>]*\bline-rate=",
        CoverageFormat.SONAR: _XML_PROLOG + rb'<coverage version="1"\s*>',
        CoverageFormat.MARKDOWN: rb"## covlint coverage: ",
        CoverageFormat.HTML: rb"<!doctype html>.*<title>covlint coverage: ",
    }
)


def write_coverage(
    report: CoverageReport, output_format: CoverageFormat, out: IO[str], style: OutputStyle
) -> None:
    """Write `report` to `out`. Only the module of `output_format` is imported."""
    match output_format:
        case CoverageFormat.TEXT:
            text.write_coverage(report, out, style)
        case CoverageFormat.JSON:
            json.write_coverage(report, out, style)
        case CoverageFormat.LCOV:
            lcov.write_coverage(report, out, style)
        case CoverageFormat.COBERTURA:
            cobertura.write_coverage(report, out, style)
        case CoverageFormat.SONAR:
            sonar.write_coverage(report, out, style)
        case CoverageFormat.MARKDOWN:
            markdown.write_coverage(report, out, style)
        case CoverageFormat.HTML:
            page.write_coverage(report, out, style)


COVERAGE_FORMATS = FormatFamily(
    noun="a coverage report", formats=CoverageFormat, headers=_HEADERS, write_result=write_coverage
)
