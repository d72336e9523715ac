"""SARIF 2.1.0, for code scanning."""

import hashlib
import os
from collections import Counter
from functools import lru_cache
from pathlib import Path
from textwrap import shorten
from typing import IO, Any
from urllib.parse import quote

from covlint.commands.report import Report
from covlint.config.baseline import make_baseline_key
from covlint.config.config_file import CONFIG_FILE_NAME
from covlint.engine.finding import Finding
from covlint.engine.registry import load_rules
from covlint.model.enums import Severity
from covlint.model.options import OPTION_LABEL
from covlint.output import common
from covlint.output.findings.json import encode_json
from covlint.output.findings.line_hashes import compute_line_hashes
from covlint.output.findings.summary import summarize_profile_directories
from covlint.output.style import OutputStyle
from covlint.rule import Rule
from covlint.source.excerpts import has_source_suffix
from covlint.support.escaping import escape_text
from covlint.support.files import try_read_bytes
from covlint.version import __version__

SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
# GitHub's limits. It rejects the whole upload if one is exceeded.
MAX_RESULTS, MAX_DESCRIPTION_LENGTH, MAX_FILE_BYTES = 25_000, 1024, 10_000_000
# Parts of MAX_FILE_BYTES. The reserve is for rule descriptors, separators and the summary.
MAX_PROBLEM_BYTES, RESERVED_BYTES = 500_000, 500_000
ROOT_ID = "SRCROOT"
# Square brackets make a link in a SARIF message, and braces a placeholder.
_ESCAPES = frozendict({"\\": "\\\\", "[": r"\[", "]": r"\]", "{": "{{", "}": "}}"})


def _make_message(*lines: str) -> dict[str, str]:
    text = "\n".join(map(escape_text, lines))
    for special, escaped in _ESCAPES.items():
        text = text.replace(special, escaped)
    return {"text": text}


@lru_cache(maxsize=4096)
def _make_artifact_location(path: str) -> dict[str, str]:
    if os.path.isabs(path):
        return {"uri": Path(path).as_uri()}
    return {"uri": quote(path, errors="surrogateescape"), "uriBaseId": ROOT_ID}


def _make_physical_location(
    path: str, line: int | None = None, column: int | None = None
) -> dict[str, Any]:
    """Return a one-character region of `path`. GitHub requires a text region even for a binary."""
    line, column = line or 1, column or 1
    region = {"startLine": line, "startColumn": column, "endLine": line, "endColumn": column + 1}
    return {"artifactLocation": _make_artifact_location(path), "region": region}


def _make_result(finding: Finding, root: str) -> dict[str, Any]:
    # An option is in no file, so its findings go to the file in which it can be set.
    path = (
        CONFIG_FILE_NAME
        if finding.path == OPTION_LABEL
        else common.make_root_relative(finding.path, root)
    )
    source = common.get_source_path(finding, root)
    location: dict[str, Any] = {
        "physicalLocation": _make_physical_location(source or path, finding.line, finding.column)
    }
    if finding.function:
        location["logicalLocations"] = [
            {"fullyQualifiedName": escape_text(finding.function), "kind": "function"}
        ]
    binary: dict[str, Any] = {"artifactLocation": _make_artifact_location(path)}
    if finding.offset is not None:
        binary["region"] = {"byteOffset": finding.offset}
    message = common.strip_root(finding.message, root)
    fingerprint = _compute_fingerprint(finding, root)
    line_hash = _find_line_hash(finding, root) or f"{fingerprint[:16]}:1"
    has_related_location = finding.offset is not None or source not in (None, path)
    return {
        "ruleId": finding.rule,
        "level": finding.severity,
        "message": _make_message(message, *common.format_details([finding, *finding.others], root)),
        "locations": [location],
        "relatedLocations": [{"id": 0, "physicalLocation": binary}] if has_related_location else [],
        "partialFingerprints": {"covlint/v1": fingerprint, "primaryLocationLineHash": line_hash},
    }


def _compute_fingerprint(finding: Finding, root: str) -> str:
    """Return a stable hash of `finding`.

    It omits the severity, so an alert survives a change of that.
    """
    key = make_baseline_key(finding, root)
    identity = (key.rule, key.artifact, key.file, key.subject + key.identity)
    return hashlib.sha256(ascii(identity).encode()).hexdigest()


def _find_line_hash(finding: Finding, root: str) -> str | None:
    """Return GitHub's hash of the line of `finding`, if it is in a source or script in `root`."""
    path = common.get_source_path(finding, root)
    if path is None or os.path.isabs(path):
        return None
    is_script = finding.file == finding.path
    line_hashes = _read_line_hashes(os.path.join(root, path), is_script)
    line = finding.line or 1
    return line_hashes[line - 1] if line <= len(line_hashes) else None


@lru_cache(maxsize=1024)
def _read_line_hashes(path: str, is_script: bool) -> list[str]:
    """Return the line hashes of a source or script; none for another file, whose short lines a
    hash could reveal.
    """
    if not is_script and not has_source_suffix(path):
        return []
    contents = try_read_bytes(path)
    return [] if contents is None else compute_line_hashes(contents)


def _make_rule_descriptor(rule: Rule) -> dict[str, Any]:
    return {
        "id": rule.name,
        "shortDescription": {"text": rule.summary},
        "fullDescription": {"text": shorten(rule.explanation, MAX_DESCRIPTION_LENGTH)},
        "help": {"text": rule.explanation},
        "defaultConfiguration": {"level": rule.outcome.severity},
    }


def _rank_findings(findings: list[Finding]) -> list[int]:
    """Return indexes into `findings`: by severity, then round-robin over the rules."""
    seen: Counter[tuple[str, Severity]] = Counter()
    order, ranks = list(Severity), []
    for index, finding in enumerate(findings):
        seen[finding.rule, finding.severity] += 1
        ranks.append((order.index(finding.severity), seen[finding.rule, finding.severity], index))
    return [index for _, _, index in sorted(ranks)]


def _encode_results(findings: list[Finding], root: str) -> dict[int, str]:
    """Return the JSON of the highest-ranked `findings` within GitHub's limits, by index."""
    indexes = _rank_findings(findings)[:MAX_RESULTS]
    rows = common.take_within_budget(
        MAX_FILE_BYTES - MAX_PROBLEM_BYTES - RESERVED_BYTES,
        (encode_json(_make_result(findings[index], root)) for index in indexes),
    )
    return dict(sorted(zip(indexes, rows, strict=False)))


def _make_notification(level: Severity, text: str) -> dict[str, Any]:
    return {"level": level, "message": _make_message(text)}


def _make_notifications(report: Report, omitted_counts: Counter[str]) -> list[dict[str, Any]]:
    """`omitted_counts` has, for each rule, the number of findings that have no result."""
    errors = [_make_notification(Severity.ERROR, problem) for problem in report.list_problems()]
    notifications = errors[
        : len(common.take_within_budget(MAX_PROBLEM_BYTES, map(encode_json, errors)))
    ]
    if len(notifications) < len(errors):
        text = f"This lists {len(notifications):,} of {len(errors):,} errors; JSON has all."
        notifications.append(_make_notification(Severity.ERROR, text))
    if omitted_counts:
        total = len(report.findings)
        by_rule = ", ".join(f"{count:,} {rule}" for rule, count in omitted_counts.most_common())
        text = (
            f"This lists {total - omitted_counts.total():,} of {total:,} findings, to stay within "
            f"GitHub's limits of 10 MB and {MAX_RESULTS:,} results. Omitted: {by_rule}. "
            "JSON has all."
        )
        notifications.append(_make_notification(Severity.WARNING, text))
    return notifications + [
        _make_notification(Severity.NOTE, text) for text in summarize_profile_directories(report)
    ]


def write_report(report: Report, out: IO[str], style: OutputStyle) -> None:
    findings = report.findings
    results = _encode_results(findings, style.root)
    omitted_counts = Counter(
        finding.rule for index, finding in enumerate(findings) if index not in results
    )
    rule_names = sorted({findings[index].rule for index in results})
    rules = [_make_rule_descriptor(load_rules()[name]) for name in rule_names]
    invocation = {
        "executionSuccessful": not report.list_problems(),
        "toolExecutionNotifications": _make_notifications(report, omitted_counts),
    }
    run = {
        "tool": {"driver": {"name": "covlint", "version": __version__, "rules": rules}},
        "invocations": [invocation],
        "originalUriBaseIds": {ROOT_ID: {"description": {"text": "The root of the repository"}}},
    }
    out.write(f'{{"$schema": "{SCHEMA}", "version": "2.1.0",\n')
    out.write(f'"runs": [{encode_json(run).removesuffix("}")},\n"results": [\n')
    out.write(",\n".join(results.values()))
    out.write("\n]}]}\n")
