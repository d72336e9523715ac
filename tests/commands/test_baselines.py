"""Which findings a baseline accepts, and which it still reports."""

import json
import os
import shutil
from pathlib import Path

import pytest

import covlint
from covlint.config import baseline
from covlint.support import limits
from tests.support import craft
from tests.support.checks import get_rule_names
from tests.support.findings import list_findings, make_corrupt_binary
from tests.support.tools import SAMPLES, run_covlint, write_file

# Written by covlint 0.1.0 for the files of `write_version_1_inputs`.
VERSION_1_PATH = Path(__file__).parent / "baselines/version-1.json"
INCREMENTAL_PATH = (
    "target/debug/incremental/app-{0}2k7qzv0m1xw4/s-{0}b3k9w2xqa-0m4zt7c-6d1vq8/{0}yq1m3.o"
)
ENTRY = {"rule": "reversed-region", "artifact": "app.o", "severity": "error"}


def write_version_1_inputs(letter):
    write_file(
        "build/app.o",
        make_corrupt_binary("_ZN2ns1fEi", "plain", units=[(os.getcwd(), "src/app.c")]),
    )
    write_file("build/lib.a", craft.make_archive({"unnamed.o": craft.make_binary(names=["main"])}))
    write_file(
        INCREMENTAL_PATH.format(letter), make_corrupt_binary(f"_ZN3app3old17h{letter * 16}E")
    )
    write_file(f"raw/t-{ord(letter)}.profraw", b"")
    write_file("test.sh", "LLVM_PROFILE_FILE=fixed.profraw ./app\n")
    return ["build", "target", "raw", "test.sh"]


def test_version_1_baseline_accepts_its_findings():
    paths = write_version_1_inputs("b")
    shutil.copy(VERSION_1_PATH, "baseline.json")
    # The objects map src/app.c under two roots, which 0.1.0 had no rule for.
    new_rules = ["sources-in-two-checkouts"]
    report = covlint.check(paths, baseline="baseline.json", llvm=22, ignore=new_rules, jobs=0)

    assert [finding for finding in report.findings if finding.severity != "note"] == []
    assert report.baselined == len(json.loads(VERSION_1_PATH.read_text())["entries"]) == 6

    write_file("build/new.o", make_corrupt_binary("new"))
    assert list_findings(*paths, "--baseline", "baseline.json")[0] == (
        "reversed-region",
        "new",
        "error",
    )


def test_baseline_survives_a_rebuild_and_reports_new_findings():
    write_file(
        "target/deps/app-0123456789abcdef",
        make_corrupt_binary("_ZN3app3old17h0123456789abcdefE", "gone"),
    )
    write_file("raw/t-123_4.profraw", b"")
    assert (
        run_covlint("check", "target", "raw", "--write-baseline", "baseline.json").returncode == 0
    )

    os.remove("target/deps/app-0123456789abcdef")
    os.rename("raw/t-123_4.profraw", "raw/t-98765_0.profraw")
    write_file(
        "target/deps/app-fedcba9876543210",
        make_corrupt_binary("new", "_ZN3app3old17hfedcba9876543210E"),
    )

    expected = [("reversed-region", "new", "error"), ("stale-baseline-entry", None, "note")]
    assert list_findings("target", "raw", "--baseline", "baseline.json") == expected
    assert list_findings(".", "../raw", "--baseline", "../baseline.json", cwd="target") == expected


@pytest.mark.parametrize(
    "path", [INCREMENTAL_PATH, "target/debug/build/app/{0}123456789abcdef/out/a.o"]
)
def test_baseline_ignores_hashes_in_cargo_directory_names(path):
    write_file(path.format("a"), make_corrupt_binary("f"))
    run_covlint("check", "target", "--write-baseline", "baseline.json")
    shutil.rmtree("target")
    write_file(path.format("b"), make_corrupt_binary("f"))

    assert list_findings("target", "--baseline", "baseline.json") == []


@pytest.mark.parametrize(
    ("accepted_severity", "current_severity", "expected_count"),
    [("warning", "error", 0), ("error", "warning", 1), ("warning", "warning", 1)],
)
def test_entry_does_not_accept_a_higher_severity(
    accepted_severity, current_severity, expected_count
):
    write_file("covlint.toml", f"severity.reversed-region = '{accepted_severity}'")
    run_covlint(
        "check", write_file("app.o", make_corrupt_binary("f")), "--write-baseline", "baseline.json"
    )
    report = covlint.check(
        "app.o", baseline="baseline.json", severity={"reversed-region": current_severity}
    )

    assert report.baselined == expected_count


def test_profile_entry_includes_the_program_that_wrote_it(monkeypatch):
    def count_accepted_findings(program):
        monkeypatch.setattr(covlint.Finding, "identity", program)
        return covlint.check(write_file("2.profraw", b""), baseline="baseline.json").baselined

    monkeypatch.setattr(covlint.Finding, "identity", "setup-0123456789abcdef")
    findings = covlint.check(write_file("1.profraw", b"")).findings
    write_file("baseline.json", baseline.render_baseline(findings, "baseline.json"))

    assert count_accepted_findings("setup-fedcba9876543210") == 1
    assert count_accepted_findings("server") == 0


def test_subject_comparison_normalizes_whitespace():
    entry = ENTRY | {"file": "app.c", "subject": "f(int,\N{NO-BREAK SPACE}int)"}
    write_file("baseline.json", json.dumps({"version": 2, "entries": [entry]}))

    assert (
        covlint.check(
            write_file("app.o", make_corrupt_binary("_Z1fii")), baseline="baseline.json"
        ).baselined
        == 1
    )


def test_stale_entries_are_named_in_the_output():
    write_file("app.o", craft.make_binary())
    entries = [ENTRY | {"subject": f"gone{index}"} for index in range(5)]
    write_file("old.json", json.dumps({"version": 2, "entries": entries}))

    assert "for gone1" in run_covlint("check", "app.o", "--baseline", "old.json").stdout


def test_baseline_is_written_in_version_2_format():
    write_file("build/app.o", make_corrupt_binary("b", "a", units=[(os.getcwd(), "src/app.c")]))
    run_covlint("check", "build", "--write-baseline", "baseline.json")
    entry = ENTRY | {"artifact": "build/app.o", "file": "src/app.c", "count": 1}

    assert json.loads(Path("baseline.json").read_text()) == {
        "version": 2,
        "entries": [entry | {"subject": "a"}, entry | {"subject": "b"}],
    }


def test_baseline_above_the_size_limit_is_not_written(monkeypatch):
    findings = covlint.check(write_file("app.o", make_corrupt_binary("f"))).findings
    baseline_path = write_file("baseline.json", baseline.render_baseline(findings, "baseline.json"))
    monkeypatch.setattr(limits, "MAX_TEXT_FILE_BYTES", os.path.getsize(baseline_path))
    assert covlint.check("app.o", baseline=baseline_path).baselined == 1

    monkeypatch.setattr(limits, "MAX_TEXT_FILE_BYTES", os.path.getsize(baseline_path) - 1)
    with pytest.raises(covlint.CovlintError, match="would be over the limit"):
        baseline.render_baseline(findings, baseline_path)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        ({"version": 3, "entries": []}, "version is 3"),
        ({"version": True, "entries": []}, "version is True"),
        ({"version": 1, "entries": [{"rule": "x"}]}, "entry 1 needs"),
        ({"version": 1, "entries": [ENTRY]}, "unknown key `severity`"),
        ({"version": 2, "entries": [ENTRY, ENTRY | {"severity": "fatal"}]}, "entry 2 needs"),
        ({"version": 2, "entries": [ENTRY | {"count": "1"}]}, "`count` '1'"),
        ('{"version": 2, "entries": [], "entries": []}', "`entries` twice"),
        ("[]", "not a baseline"),
        ("{", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
    ],
    ids=range(10),
)
def test_invalid_baseline_is_rejected(contents, message):
    text = contents if isinstance(contents, str) else json.dumps(contents)
    with pytest.raises(covlint.CovlintError, match=message):
        covlint.check(".", baseline=write_file("baseline.json", text))


def test_failed_run_does_not_write_the_baseline():
    process = run_covlint(
        "check", "missing", "--write-baseline", write_file("baseline.json", "unchanged")
    )

    assert (process.returncode, Path("baseline.json").read_text()) == (2, "unchanged")


def test_version_1_entries_for_the_functions_of_a_debug_file_accept_that_file():
    shutil.copy(SAMPLES / "binary/split-debug-file/app.debug", ".")
    entry = {"rule": "unnamed-function", "artifact": "app.debug", "file": "app.c", "count": 1}
    entries = [entry | {"subject": name} for name in ("main", "scale")]
    write_file("old.json", json.dumps({"version": 1, "entries": entries}))

    assert "unnamed-function" in get_rule_names("app.debug")
    assert get_rule_names("app.debug", baseline="old.json") == []


@pytest.mark.parametrize("source", ["app.c", "app.rs"])
def test_entry_for_a_missing_name_still_matches_after_name_recovery(source):
    units = [("/src", source)]
    write_file("unnamed.o", craft.make_binary(names=["main"], units=units))
    assert run_covlint("check", "unnamed.o", "--write-baseline", "baseline.json").returncode == 0
    write_file("valid.o", craft.make_binary(units=units))
    assert [finding.function for finding in covlint.check(["unnamed.o", "valid.o"]).findings] == [
        "parse"
    ]

    report = covlint.check(["unnamed.o", "valid.o"], baseline="baseline.json")

    assert (report.findings, report.baselined) == ([], 1)
