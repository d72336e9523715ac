"""JSON output. `output/schema.json` describes the format."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from json.encoder import encode_basestring_ascii
from typing import IO, Any, NamedTuple

from covlint.commands.report import Report
from covlint.engine.finding import Finding, describe_function
from covlint.output.style import OutputStyle
from covlint.support.escaping import decode_text, escape_json
from covlint.toolchain.demangle import demangle_name

SCHEMA_VERSION = 1
# The attributes of `Finding` that all members of a group share, besides its rule and severity.
SHARED_KEYS = (
    "path", "member", "section", "file", "effect", "llvm_says", "cause", "fix", "repairable",
    "merge_command",
)  # fmt: skip
ROW_SEPARATOR = ",\n    "
ROW_BATCH_SIZE = 64
_encode_value = json.JSONEncoder(check_circular=False).encode


class EncodedRows(NamedTuple):
    """Consecutive elements of an array, as JSON."""

    text: str


def encode_json(value: Any) -> str:
    return escape_json(value.text if isinstance(value, EncodedRows) else _encode_value(value))


def write_rows(out: IO[str], rows: Iterable[Any]) -> None:
    """Write `rows` as a JSON array with one element per line, without holding them in memory."""
    separator = "[\n    "
    for row in rows:
        out.write(separator + encode_json(row))
        separator = ROW_SEPARATOR
    out.write("[]" if separator.startswith("[") else "\n  ]")


def write_object(out: IO[str], fields: Mapping[str, Any]) -> None:
    """Write the schema version and `fields` as a JSON object. Iterable values are streamed."""
    out.write(f'{{\n  "schema_version": {SCHEMA_VERSION}')
    for key, value in fields.items():
        out.write(f',\n  "{key}": ')
        if isinstance(value, Iterable) and not isinstance(value, str | Mapping):
            write_rows(out, value)
        else:
            out.write(encode_json(value))
    out.write("\n}\n")


def serialize_findings(findings: Iterable[Finding]) -> Iterator[EncodedRows]:
    """Yield an object for each member of `findings`, for `write_object`."""
    for finding in findings:
        rows = _encode_members(finding)
        while batch := ROW_SEPARATOR.join(islice(rows, ROW_BATCH_SIZE)):
            yield EncodedRows(batch)


def _encode_members(finding: Finding) -> Iterator[str]:
    """Yield the object of each member of the group `finding`. Shared values are encoded once."""
    shared_fields = {key: getattr(finding, key) for key in SHARED_KEYS} | {
        "lines": (lines := finding.lines) and lines._asdict(),
        "also": [{"path": other.path, "message": other.message} for other in finding.others],
    }
    head = _encode_value({"rule": finding.rule, "severity": finding.severity})[:-1]
    tail = _encode_value(shared_fields)[1:]
    subject = finding.shared_subject
    predicate = encode_basestring_ascii(f" {finding.predicate}").removeprefix('"')
    has_position = finding.file is not None
    for name_hash, name, offset, section_offset, line, column in finding.iterate_sites():
        function = demangle_name(name) if name else None
        member_subject = encode_basestring_ascii(subject or describe_function(name_hash, function))
        yield (
            f'{head}, "message": {member_subject[:-1]}{predicate}, '
            f'"symbol": {_encode_value(decode_text(name)) if name else "null"}, '
            f'"function": {_encode_value(function) if name else "null"}, '
            f'"line": {line if has_position and line is not None else "null"}, '
            f'"column": {column if has_position and column is not None else "null"}, '
            f'"offset": {"null" if offset is None else offset}, '
            f'"section_offset": {"null" if section_offset is None else section_offset}, {tail}'
        )


def write_report(report: Report, out: IO[str], style: OutputStyle) -> None:
    count_keys = ("patterns", "other_files", "suppressed", "baselined")
    summary = report.overview._asdict() | {key: getattr(report, key) for key in count_keys}
    write_object(
        out,
        {
            "inputs": (checked._asdict() for checked in report.inputs),
            "findings": serialize_findings(report.grouped_findings),
            "failures": (failure._asdict() for failure in report.failures),
            "incomplete": (failure._asdict() for failure in report.incomplete),
            "problems": report.list_problems(),
            "summary": summary,
        },
    )
