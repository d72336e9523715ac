"""Text and JSON output of `covlint repair`."""

import os
import shlex
import subprocess
from collections import Counter
from typing import IO, Any

from covlint.commands.repair.run import RepairedObject, RepairResult
from covlint.output import common
from covlint.output.findings import json, text
from covlint.output.style import OutputStyle
from covlint.repair.changes import Change
from covlint.support.escaping import escape_text
from covlint.support.plurals import format_count

CHANGE_KEYS = ("message", "path", "member", "symbol", "function", "file", "line")


def write_text(repaired: RepairResult, out: IO[str], style: OutputStyle) -> None:
    for output in repaired.repaired_objects:
        totals = "".join(
            f", {count:,} {action}"
            for action, count in Counter(change.action for change in output.changes).items()
        )
        outcome = f" -> {output.output}: {format_count(output.functions, 'function')}{totals}"
        out.write(
            escape_text(
                output.path
                + (outcome if output.output else f": nothing can be repaired: {output.refusal}")
            )
            + "\n"
        )
        for action, finding in output.changes:
            position = common.format_position(finding, style.root)
            out.write(
                escape_text(f"  {action}: {position + ': ' if position else ''}{finding.message}")
                + "\n"
            )
    if repaired.recheck.findings:
        out.write("\nChecking the result:\n\n")
        text.write_report(repaired.recheck, out, style)
    if repaired.command:
        out.write(f"\nRun:\n  {format_command_line(repaired.command)}\n")


def format_command_line(arguments: list[str]) -> str:
    return escape_text(
        subprocess.list2cmdline(arguments) if os.name == "nt" else shlex.join(arguments)
    )


def serialize_change(change: Change) -> dict[str, Any]:
    return {"action": change.action, **{key: getattr(change.finding, key) for key in CHANGE_KEYS}}


def _serialize_object(repaired_object: RepairedObject) -> dict[str, Any]:
    return repaired_object._asdict() | {
        "changes": list(map(serialize_change, repaired_object.changes))
    }


def write_json(repaired: RepairResult, out: IO[str]) -> None:
    failures = repaired.failures + repaired.recheck.failures
    fields = {
        "inputs": map(_serialize_object, repaired.repaired_objects),
        "findings": json.serialize_findings(repaired.recheck.findings),
        "failures": (failure._asdict() for failure in failures),
        "command": repaired.command,
    }
    json.write_object(out, fields)
