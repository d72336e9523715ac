"""Output of real compilers. Each sample's case.json records how LLVM's tools handled it."""

import json

import pytest

from tests.support import tools
from tests.support.checks import get_outcome, is_message_quoted, run_check

OPTION_TYPES = {"--llvm": int, "--pattern": str, "--expect-runs": int}
RUNS = [
    pytest.param(path.parent, run, id=f"{path.parent.name} {' '.join(run['args'][:2])}")
    for path in sorted(tools.SAMPLES.glob("*/*/case.json"))
    for run in json.loads(path.read_text())["runs"]
]


def run_check_with_arguments(arguments):
    paths, options, remaining_arguments = [], {}, iter(arguments)
    for argument in remaining_arguments:
        if argument.startswith("--"):
            options[argument[2:].replace("-", "_")] = (
                OPTION_TYPES[argument](next(remaining_arguments))
                if argument in OPTION_TYPES
                else True
            )
        else:
            paths.append(argument)
    return run_check(*paths, **options)


@pytest.mark.parametrize(("sample_directory", "run"), RUNS)
def test_sample_has_the_expected_findings(sample_directory, run, monkeypatch):
    monkeypatch.chdir(sample_directory)
    report = run_check_with_arguments(run["args"])
    errors_and_warnings = [finding for finding in report.findings if finding.severity != "note"]

    assert sorted({finding.rule for finding in report.findings}) == run["rules"]
    assert run.get("loads") in (None, get_outcome(report) == "loads")
    assert run["expect"] == "any" or bool(errors_and_warnings) == (run["expect"] != "clean")
    assert run["expect"] != "error" or report.exit_status() == 1
    assert run.get("mentions", "") in " ".join(
        f"{finding.message} {finding.file} {finding.path}"
        for finding in errors_and_warnings or report.findings
    )


@pytest.mark.parametrize(
    ("sample_directory", "run"),
    [
        parameter_set
        for parameter_set in RUNS
        if parameter_set.values[1]["args"][:2] == ["--llvm", "22"]
        and "loads" in parameter_set.values[1]
    ],
)
def test_llvm_cov_outcome_and_message_match_the_prediction(sample_directory, run, monkeypatch):
    monkeypatch.chdir(sample_directory)
    report = run_check_with_arguments(run["args"])
    first_path, *other_paths = run["args"][2:]
    arch = ["-arch", "arm64"] if "fat" in sample_directory.name else []
    result = tools.run_llvm_cov(
        "report",
        "--empty-profile",
        first_path,
        *(f"-object={path}" for path in other_paths),
        *arch,
        seconds=60,
    )

    assert result.outcome == get_outcome(report)
    if result.outcome == "rejected":
        assert is_message_quoted(report, result.stderr)
