"""`covlint report`: its numbers, thresholds, exit statuses, outputs, text and JSON."""

import json
import os
import re
from decimal import Decimal
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
from referencing import Registry, Resource

import covlint
from covlint.output.coverage.formats import CoverageFormat
from tests.support.tools import (
    SAMPLES,
    collect_profile,
    compile_with_clang,
    make_indexed_profile,
    run_command,
    run_covlint,
    run_llvm_cov,
    write_file,
)

# With MAIN, 5 of 11 lines, 2 of 3 functions and 1 of 4 branches are covered.
FARE = """\
int fare(int age) {
  if (age < 5)
    return 0;
  if (age > 65)

    return 1;
  return 2;
}
int refund(void) {
  return -1; }
"""
MAIN = "int fare(int);\nint main(int argc, char **argv) {\n  return fare(argc); }\n"


def build_and_run(sources, *flags):
    os.makedirs("build", exist_ok=True)
    return collect_profile(compile_with_clang("build/app", sources, *flags))


@pytest.fixture
def profile_path():
    return build_and_run({"src/fare.c": FARE, "src/main.c": MAIN})


def run_json_report(*arguments, **options):
    result = run_covlint("report", "--format=json", *arguments, **options)
    return result.returncode, json.loads(result.stdout)


def test_totals_equal_those_of_llvm_cov(profile_path):
    profile = make_indexed_profile(profile_path)
    export = run_llvm_cov("export", "-summary-only", "build/app", f"-instr-profile={profile}")
    expected = json.loads(export.stdout)["data"][0]["totals"]

    status, report = run_json_report("build")

    assert status == 0
    assert report["totals"] == {
        metric: {"covered": expected[metric]["covered"], "total": expected[metric]["count"]}
        for metric in ("lines", "functions", "branches")
    }


def test_every_format_is_written_without_llvm_on_path(profile_path):
    os.mkdir("no-tools")
    outputs = [f"--output={name}:out/{name}" for name in CoverageFormat]

    result = run_covlint("report", "build", *outputs, env={"PATH": os.path.abspath("no-tools")})

    assert (result.returncode, result.stderr) == (0, "")
    assert all("src/fare.c" in Path("out", name).read_text() for name in CoverageFormat)


def test_text_lists_missing_ranges_across_blank_lines(profile_path):
    assert run_covlint("report", "build", "--show-missing").stdout == (
        "Name        Lines  Miss  Cover  Functions  Branches  Missing\n"
        "------------------------------------------------------------\n"
        "src/fare.c      9     6  33.3%      50.0%     25.0%  4-10\n"
        "src/main.c      2     0   100%       100%         -\n"
        "------------------------------------------------------------\n"
        "TOTAL          11     6  45.5%      66.7%     25.0%\n"
        "\n"
        "Covered 5 of 11 lines, 2 of 3 functions, 1 of 4 branches.\n"
    )


def test_text_with_a_long_name_and_many_ranges_fits_80_columns():
    name = "directory/" * 6 + "main.c"
    body = "  if (argc > 9)\n    argc++;\n" * 60
    build_and_run({name: f"int main(int argc, char **argv) {{\n{body}}}\n"})

    output = run_covlint("report", "build", "--show-missing").stdout

    assert max(map(len, output.splitlines())) <= 80
    assert name in output.splitlines()
    missing = re.search(r"(?s)missing: (.*?)\n-", output)[1]
    assert list(map(int, missing.split(","))) == list(range(3, 122, 2))


def test_json_follows_its_schema(profile_path):
    write_file("build/truncated.profraw", Path(profile_path).read_bytes()[:200])
    schema, check_schema = (
        json.loads((files("covlint.output") / name).read_text())
        for name in ("report-schema.json", "schema.json")
    )
    registry = Registry().with_resource("schema.json", Resource.from_contents(check_schema))

    _, report = run_json_report("build", "--fail-under=99", "--ignore-filename-regex=main")

    jsonschema.validate(report, schema, registry=registry)
    assert list(report) == schema["required"]
    assert all(report[key] for key in ("findings", "omitted", "left_out", "unmet_thresholds"))


@pytest.mark.parametrize(
    ("option", "expected_status"),
    [
        ("--fail-under=45.4545454545454545454545", 0),
        ("--fail-under=45.4545454545454545454546", 1),
        ("--fail-under-functions=66.66", 0),
        ("--fail-under-functions=66.67", 1),
        ("--fail-under-branches=25", 0),
        ("--fail-under-branches=25.0000000000000000001", 1),
    ],
)
def test_threshold_is_exact_and_outputs_are_written(profile_path, option, expected_status):
    result = run_covlint("report", "build", option, "--output=json:report.json")

    assert result.returncode == expected_status
    assert (option.replace("=", " ") in result.stdout) == bool(expected_status)
    assert os.path.getsize("report.json")


@pytest.mark.parametrize("value", ["nan", "inf", "-1", "100.1", "80%", "", "1e1", True])
def test_invalid_threshold_is_rejected(value):
    with pytest.raises(covlint.CovlintError, match="`fail-under` must be a percentage"):
        covlint.report(".", fail_under=value)


def test_threshold_without_branches_passes_with_a_note():
    build_and_run({"main.c": "int main(void) { return 0; }\n"})

    report = covlint.report("build", fail_under_branches=80)

    assert report.exit_status() == 0
    assert report.notes == ["The report has no branches, so --fail-under-branches has no effect."]


def test_option_overrides_configured_threshold(profile_path):
    write_file("covlint.toml", 'paths = ["build"]\nfail-under = 45.46\nshow-missing = true\n')

    configured = run_covlint("report")

    assert (configured.returncode, "4-10" in configured.stdout) == (1, True)
    assert run_covlint("report", "--fail-under=0").returncode == 0


def test_api_returns_files_and_writes_outputs(profile_path):
    report = covlint.report("build", fail_under=79.99, output={"lcov": Path("lcov.info")})

    assert [(file.name, file.missing) for file in report.files] == [
        ("src/fare.c", [4, 6, 7, 8, 9, 10]),
        ("src/main.c", []),
    ]
    assert [unmet.required_percent for unmet in report.unmet_thresholds] == [Decimal("79.99")]
    assert Path("lcov.info").read_text() == run_covlint("report", "build", "--format=lcov").stdout


def test_api_rejects_an_unknown_format_and_an_input_as_output(profile_path):
    with pytest.raises(covlint.CovlintError, match="unknown format `sarif`"):
        covlint.report("build", output={"sarif": "report.sarif"})
    with pytest.raises(covlint.CovlintError, match="refusing to overwrite"):
        covlint.report("build", output={"lcov": profile_path})


def test_truncated_profile_is_named_on_stderr_and_exits_1(profile_path):
    write_file("build/truncated.profraw", Path(profile_path).read_bytes()[:200])

    result = run_covlint("report", "build", "--format=lcov")

    assert result.returncode == 1
    assert "truncated.profraw" in result.stderr
    assert "DA:3,1\n" in result.stdout


def test_missing_profile_exits_2_and_leaves_outputs_unchanged(profile_path):
    run_covlint("report", "build", "--output=lcov:lcov.info")
    earlier_output = Path("lcov.info").read_bytes()
    os.remove(profile_path)

    result = run_covlint("report", "build", "--output=lcov:lcov.info", "--output=json:new.json")

    assert (result.returncode, result.stdout) == (2, "")
    assert Path("lcov.info").read_bytes() == earlier_output
    assert not os.path.exists("new.json")


def test_gcov_files_exit_2_and_name_the_flags():
    compile_with_clang("app", {"fare.c": FARE, "main.c": MAIN}, coverage=["--coverage"])
    run_command("./app")

    result = run_covlint("report")

    assert result.returncode == 2
    assert "-fcoverage-mapping" in result.stderr


@pytest.mark.parametrize("output_format", CoverageFormat)
def test_output_replaces_only_its_own_format(profile_path, output_format):
    covlint.report("build", output={name: f"{name}.out" for name in CoverageFormat})
    run_covlint("check", "build", *(f"--output={name}:check.{name}" for name in ("json", "html")))
    other_paths = [f"{name}.out" for name in CoverageFormat if name is not output_format]

    covlint.report("build", output={output_format: f"{output_format}.out"})

    for path in [*other_paths, "check.json", "check.html", "src/fare.c", "build/app"]:
        with pytest.raises(covlint.CovlintError, match="refusing to overwrite"):
            covlint.report("build", output={output_format: path})


def test_line_with_a_negative_count_fails_the_report_unless_its_rule_is_ignored():
    sample = SAMPLES / "miscounts/swift"

    report = covlint.report(sample, jobs=0)
    accepted = covlint.report(sample, jobs=0, ignore="swift-filtered-loop")

    assert [finding.rule for finding in report.findings] == ["swift-filtered-loop"]
    assert (report.exit_status(), accepted.exit_status()) == (1, 0)
