"""A coverage report as JSON. `output/report-schema.json` describes the format."""

from dataclasses import asdict
from typing import IO, Any

from covlint.commands.coverage_report import CoverageReport, FileReport, UnmetThreshold
from covlint.output.findings.json import serialize_findings, write_object
from covlint.output.style import OutputStyle


def write_coverage(report: CoverageReport, out: IO[str], style: OutputStyle) -> None:
    write_object(
        out,
        {
            "totals": asdict(report.totals),
            "files": map(_serialize_file, report.files),
            "findings": serialize_findings(list(report.findings)),
            "omitted": ({"file": file.name, "reason": file.reason} for file in report.omitted),
            "excluded_lines": report.excluded_line_count,
            "left_out": (skipped._asdict() for skipped in report.skipped_inputs),
            "notes": report.notes,
            "unmet_thresholds": map(_serialize_threshold, report.unmet_thresholds),
            "loses_counts": report.loses_counts,
            "command_status": report.command_status,
        },
    )


def _serialize_file(file: FileReport) -> dict[str, Any]:
    return {
        "file": file.name,
        **asdict(file.totals),
        "missing": file.missing,
        "corrected": file.corrected,
    }


def _serialize_threshold(threshold: UnmetThreshold) -> dict[str, Any]:
    return {"metric": threshold.metric, "required_percent": float(threshold.required_percent)}
