"""Suppressions and baselines on violation groups, and on sources outside the root."""

import json
import os

import pytest

import covlint
from covlint import rule
from covlint.config.baseline import render_baseline
from covlint.output.findings.json import serialize_findings
from covlint.rule import MAX_UNGROUPED_VIOLATIONS
from tests.support import craft
from tests.support.findings import REVERSED_MAPPING
from tests.support.tools import run_covlint, write_file

FUNCTION_COUNT = MAX_UNGROUPED_VIOLATIONS + 50


def write_binary_with_group():
    """Write a binary with enough unnamed functions that the last ones form one group."""
    functions = [craft.make_function(f"f{index}") for index in range(FUNCTION_COUNT)]
    binary = craft.make_binary([craft.make_function("main"), *functions], names=["main"])
    return write_file("app.o", binary)


def test_unrelated_suppression_does_not_expand_a_group():
    suppression = covlint.Suppression("known", artifact="other.o", function="f*")
    report = covlint.check(write_binary_with_group(), suppress=[suppression])

    assert max(finding.size for finding in report.grouped_findings) == 50


@pytest.mark.parametrize("options", [{}, {"unit_hash": 7}], ids=["unnamed", "unknown unit"])
def test_members_of_a_group_equal_ungrouped_findings(monkeypatch, options):
    functions = [craft.make_function(f"f{line}", line=line, **options) for line in range(1, 6)]
    names = ["main", *(function.name for function in functions if options)]
    write_file("app.o", craft.make_binary([craft.make_function("main"), *functions], names=names))
    keys = ("message", "symbol", "file", "line", "column", "offset", "section", "section_offset")
    rows = json.loads(run_covlint("check", "app.o", "--format", "json").stdout)["findings"]
    expected = [[row[key] for key in keys] for row in rows]
    monkeypatch.setattr(rule, "MAX_UNGROUPED_VIOLATIONS", 1)

    report = covlint.check("app.o")

    assert max(finding.size for finding in report.grouped_findings) == 4
    assert [[getattr(finding, key) for key in keys] for finding in report.findings] == expected
    batches = serialize_findings(report.grouped_findings)
    assert json.loads(f"[{','.join(batch.text for batch in batches)}]") == rows


def test_suppression_counts_every_member_of_a_group():
    suppression = covlint.Suppression("known", rule="unnamed-function")
    report = covlint.check(write_binary_with_group(), suppress=[suppression])

    assert (report.findings, report.suppressed) == ([], FUNCTION_COUNT)


def test_baseline_accepts_single_members_of_a_group():
    binary_path = write_binary_with_group()
    *accepted_findings, new_finding = covlint.check(binary_path).findings
    write_file("baseline.json", render_baseline(accepted_findings, "baseline.json"))

    [finding] = covlint.check(binary_path, baseline="baseline.json").findings

    assert finding.name_hash == new_finding.name_hash


@pytest.mark.parametrize(
    ("glob", "expected_count"),
    [("tests", 0), ("gen", 1), ("gen/*.c", 1), ("../tests", 1)],
)
def test_source_glob_does_not_match_directories_above_the_project(glob, expected_count):
    units = [(os.path.abspath("tests/project"), "gen/table.c")]
    binary = craft.make_binary([craft.make_function("parse", REVERSED_MAPPING)], units=units)
    write_file("tests/project/build/app.o", binary)
    config_path = write_file("ci/covlint.toml", f"[[suppress]]\nsource = '{glob}'\nreason = 'a'")

    report = covlint.check("tests/project/build", config=config_path, llvm=22)

    assert report.suppressed == expected_count
