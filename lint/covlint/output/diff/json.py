"""A coverage diff as JSON. `output/diff-schema.json` describes the format."""

from dataclasses import asdict
from operator import attrgetter
from typing import IO

from covlint.commands.diff.results import CoverageDiff
from covlint.output.findings.json import serialize_findings, write_object

CHANGE_KEYS = (
    "file", "line", "base_file", "base_line", "was", "now", "cause", "programs", "reason",
)  # fmt: skip
_get_change_values = attrgetter(*CHANGE_KEYS)


def write_diff(diff: CoverageDiff, out: IO[str]) -> None:
    report, required_percent = diff.report, diff.required_percent
    write_object(
        out,
        {
            "base": asdict(diff.base),
            "head": asdict(diff.head),
            "changed": asdict(diff.changed),
            "changes": (
                dict(zip(CHANGE_KEYS, _get_change_values(change), strict=True))
                for change in diff.changes
            ),
            "renames": (rename._asdict() for rename in diff.renames),
            "missing_programs": diff.missing_programs,
            "findings": serialize_findings(list(report.findings)),
            "left_out": (skipped._asdict() for skipped in report.skipped_inputs),
            "notes": [*diff.notes, *report.notes],
            "required_percent": None if required_percent is None else float(required_percent),
            "below_threshold": diff.is_below_threshold,
            "loses_counts": diff.loses_counts,
        },
    )
