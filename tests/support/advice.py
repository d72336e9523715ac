"""Read the fix that a finding prints, follow it, and check the result.

A test takes each command, option and pattern from the printed text, so that it fails if the text
stops working.
"""

import os
import re
import shlex

import covlint
from covlint.analysis.lines import get_key_lines
from covlint.output.common import list_advice
from tests.support.checks import run_check
from tests.support.reports import export_lcov, parse_line_counts
from tests.support.tools import require_tool, run_command, run_covlint

LLVM_RELEASE = 22
VERSIONED_TOOLS = ("clang", "clang++", "llvm-cov", "llvm-profdata", "llvm-objcopy", "llvm-ar")


def get_findings(rule, *paths, **options):
    """Return the findings of `rule`, from a check with every rule enabled."""
    return [finding for finding in run_check(*paths, **options).findings if finding.rule == rule]


def get_finding(rule, *paths, **options):
    """Return the first finding of `rule`. Assert that it exists, and that all have one fix."""
    findings = run_check(*paths, **options).findings
    matching = [finding for finding in findings if finding.rule == rule]
    assert len({finding.fix for finding in matching}) == 1, findings
    return matching[0]


def format_fix(finding):
    """Return the printed `fix:` and `or:` rows of `finding`, one on each line, without labels."""
    return "\n".join(text for label, text in list_advice(finding, "") if label != "cause")


def _get_text(advice):
    return advice if isinstance(advice, str) else format_fix(advice)


def extract_code_spans(advice):
    """Return each text in backticks. `advice` is a finding, or a printed text."""
    return re.findall(r"`([^`]+)`", _get_text(advice))


def extract_code_span(advice, substring=""):
    """Return the first text in backticks that contains `substring`, such as `%p` for a pattern."""
    spans = [span for span in extract_code_spans(advice) if substring in span]
    assert spans, _get_text(advice)
    return spans[0]


def extract_command(advice, prefix):
    """Return the arguments of the first command in backticks that starts with `prefix`."""
    spans = [span for span in extract_code_spans(advice) if span.startswith(prefix)]
    assert spans, _get_text(advice)
    return shlex.split(spans[0])


def extract_flags(advice):
    """Return the options in `advice`, in order.

    An option in backticks is followed by its values: `-mllvm -x` and `--llvm 22` give two items.
    """
    flags = []
    for span, word in re.findall(r"`([^`]+)`|(?<![^\s(])(--?[A-Za-z][^\s;)]*)", _get_text(advice)):
        if span.startswith("-"):
            flags += shlex.split(span)
        elif word:
            flags.append(word.rstrip(",.:"))
    assert flags, _get_text(advice)
    return flags


def run_printed_command(advice, prefix, *arguments, **options):
    """Run the command of `advice` that starts with `prefix`, with `arguments` appended.

    Assert exit status 0, unless `check=False` is passed.
    """
    tool, *printed_arguments = extract_command(advice, prefix)
    if tool != "covlint":
        tool = f"{tool}-{LLVM_RELEASE}" if tool in VERSIONED_TOOLS else tool
        return run_command(require_tool(tool), *printed_arguments, *arguments, **options)
    expects_success = options.pop("check", True)
    process = run_covlint(*printed_arguments, *arguments, **options)
    assert not expects_success or process.returncode == 0, process.stdout + process.stderr
    return process


def follow_merge_fix(finding):
    """Run the printed `covlint merge`. Return llvm-cov's counts of its output, by (file, line)."""
    run_printed_command(finding, "covlint merge")
    directory = extract_command(finding, "covlint merge")[-1]
    assert_fixed(finding.rule, directory)
    exported = export_lcov([f"{directory}/coverage.o"], f"{directory}/coverage.profdata")
    assert exported.stderr == ""
    return parse_line_counts(exported)


def assert_fixed(rule, *paths, allowed=(), **options):
    """Assert that `rule` has no finding, and that only `allowed` rules have errors or warnings."""
    remaining = [
        finding
        for finding in run_check(*paths, **options).findings
        if finding.rule == rule or (finding.severity != "note" and finding.rule not in allowed)
    ]
    assert remaining == []


def get_reported_counts(*paths, **options):
    """Return the counts of `covlint report` by (file, line). Assert that its exit status is 0."""
    report = covlint.report(paths, **{"jobs": 0} | options)
    assert report.exit_status() == 0, (report.findings, report.skipped_inputs, report.notes)
    counts = {}
    for file in report.files:
        rows = file.line_rows.take_rows(file.line_rows.is_coverable)
        name = os.path.join(report.root, file.name).removeprefix(os.path.join(os.getcwd(), ""))
        lines = get_key_lines(rows.key).tolist()
        for line, count in zip(lines, rows.actual_count.tolist(), strict=True):
            counts[name, line] = count
    return counts


def assert_counts(expected_counts, *paths, **options):
    """Assert that `covlint report` exits 0 with `expected_counts`, a mapping from (file, line).

    Other lines are not compared. A count of None expects that the line has no count.
    """
    counts = get_reported_counts(*paths, **options)
    assert expected_counts
    assert {position: counts.get(position) for position in expected_counts} == expected_counts
