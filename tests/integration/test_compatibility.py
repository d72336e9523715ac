"""Baselines, configurations and merged artifacts of earlier releases keep their meaning."""

import json
import re
import shutil
import tomllib
from pathlib import Path

import pytest

import covlint
from covlint.config import config_file
from tests.support import tools

FIXTURES = Path(__file__).parent / "compatibility"
BASELINES = sorted(FIXTURES.glob("baselines/*/*.json"))
EXPECTED_GRADE_COUNTS = {1: 3, 2: 3, 3: 2, 4: 1, 5: 0, 6: 0, 7: 0}
ARTIFACT_ARGUMENTS = [["merged"], ["merged/coverage.o", "merged/coverage.profdata"]]


def copy_sample(name):
    """Copy the sample directory `name` to the working directory, and return its relative path."""
    [source] = [*tools.SAMPLES.glob(name), *tools.SAMPLES.glob(f"*/{name}")]
    return shutil.copytree(source, source.relative_to(tools.SAMPLES.parent))


def export_lcov(directory):
    """Return the sorted lcov records of each source, without function names."""
    profile_option = f"-instr-profile={directory}/coverage.profdata"
    result = tools.run_llvm_cov("export", "-format=lcov", f"{directory}/coverage.o", profile_option)
    assert (result.status, result.stderr) == (0, "")
    text = re.sub(r"^(FN(?:DA)?:\d+),.*", r"\1", result.stdout, flags=re.MULTILINE)
    return {
        path: sorted(records.split())
        for path, records in re.findall(r"SF:(\S+)(.*?)end_of_record", text, re.DOTALL)
    }


@pytest.fixture
def merged_artifact():
    shutil.copytree(FIXTURES / "merged", "merged")
    copy_sample("tour")


@pytest.mark.parametrize("path", BASELINES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_baseline_accepts_all_of_its_findings(path):
    shutil.copy(path, "baseline.json")
    report = covlint.check(copy_sample(path.stem), llvm=22, baseline="baseline.json", jobs=0)

    entries = json.loads(path.read_text())["entries"]
    assert report.baselined == sum(entry["count"] for entry in entries)
    assert "stale-baseline-entry" not in [finding.rule for finding in report.findings]
    assert report.exit_status() == 0


@pytest.mark.parametrize("name", ["covlint.toml", "pyproject.toml"])
def test_configuration_with_every_key_is_applied(name):
    for sample in ("tour", "isystem-*", "omp-parallel-no-counter", "raw-killed-mid-write"):
        copy_sample(sample)
    shutil.copy(FIXTURES / "baseline.json", ".")
    text = (FIXTURES / "covlint.toml").read_text()
    expected = tomllib.loads(text)
    expected["path-equivalence"] = [("/ci/work", ".")]
    expected["suppress"] = [covlint.Suppression(**fields) for fields in expected["suppress"]]
    if name == "pyproject.toml":
        text = "[tool.covlint]\n" + re.sub(r"^\[+", r"\g<0>tool.covlint.", text, flags=re.MULTILINE)
    tools.write_file(name, text)

    settings = config_file.discover_config()
    for key, value in expected.items():
        expected_value = tuple(value) if isinstance(value, list) else value
        assert getattr(settings, key.replace("-", "_")) == expected_value
    report = covlint.check(config=name, jobs=0)
    assert [(finding.rule, finding.severity) for finding in report.findings] == [
        ("placeholder-hides-function", "warning")
    ]
    assert (report.baselined, report.suppressed, report.exit_status()) == (1, 1, 1)


@pytest.mark.parametrize("paths", ARTIFACT_ARGUMENTS)
def test_merged_artifact_passes_check(merged_artifact, paths):
    report = covlint.check(paths, jobs=0)

    assert (report.findings, report.exit_status()) == ([], 0)
    assert [checked_input.role for checked_input in report.inputs] == ["reported", "merged"]


@pytest.mark.parametrize("paths", ARTIFACT_ARGUMENTS)
def test_why_reads_the_counts_of_a_merged_artifact(merged_artifact, paths):
    answer = covlint.why("grade.h", paths, jobs=0)

    assert {line.line: line.shown for line in answer.lines} == EXPECTED_GRADE_COUNTS
    assert {line.line: line.true for line in answer.lines} == EXPECTED_GRADE_COUNTS


@pytest.mark.parametrize("paths", ARTIFACT_ARGUMENTS)
def test_merging_a_merged_artifact_preserves_it(merged_artifact, paths):
    assert covlint.merge(paths, "output", jobs=0).exit_status() == 0
    assert export_lcov("output") == export_lcov("merged")


def test_old_and_new_merged_artifacts_are_summed(merged_artifact):
    covlint.merge("samples/tour", "new", jobs=0)

    assert covlint.merge(["merged", "new"], "output", jobs=0).exit_status() == 0
    records = export_lcov("output")
    expected_records = {f"DA:{line},{2 * count}" for line, count in EXPECTED_GRADE_COUNTS.items()}
    assert expected_records <= set(records["samples/tour/grade.h"])
    assert {"DA:2,2", "FNF:1"} <= set(records["samples/tour/test_a.cpp"])
    assert {"DA:3,8", "FNF:1"} <= set(records["samples/tour/test_b.cpp"])


def test_merge_replaces_a_merged_artifact(merged_artifact):
    expected_records = export_lcov("merged")

    assert covlint.merge("samples/tour", "merged", jobs=0).exit_status() == 0
    assert export_lcov("merged") == expected_records
