"""The pre-commit hook runs on every commit, so it imports only what the committed files need."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import covlint
from covlint.cli.parser import COMMANDS
from covlint.commands import pipeline
from covlint.config.settings import Settings
from tests.support import craft
from tests.support.tools import run_covlint, write_file

HOOKS = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())
COMMIT_HOOKS = [shlex.split(hook["entry"])[1:] for hook in HOOKS if "--committed" in hook["entry"]]
SLOW_IMPORTS = {"numpy", "elftools", "lief", "covlint.rule", "multiprocessing"}
UNRELATED_FILES = {
    "main.c": "int main(void) { return 0; }\n",
    "README.md": "Run llvm-cov.\n",
    "Makefile": "all:\n\tcc main.c\n",
    "ci.sh": "#!/bin/sh\nmake\n",
    "logo.png": b"\x89PNG\r\n\x1a\n\0\0",
}
# It names no rule: validating a rule name imports the rules.
CONFIGURATION = """
llvm = 19
baseline = "baseline.json"
suppress = [{ source = "gen/*", reason = "generated" }]
"""


def write_unrelated_files():
    return [write_file(name, contents) for name, contents in UNRELATED_FILES.items()]


def get_imported_modules(*arguments):
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "covlint", *map(str, arguments)],
        capture_output=True,
        text=True,
        check=True,
    )
    return {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}


@pytest.mark.parametrize("hook", COMMIT_HOOKS, ids=" ".join)
@pytest.mark.parametrize("is_configured", [False, True])
def test_commit_without_coverage_data_has_no_slow_imports(hook, is_configured):
    if is_configured:
        write_file("covlint.toml", CONFIGURATION)
        write_file("baseline.json", json.dumps({"version": 2, "entries": []}))

    assert get_imported_modules(*hook, *write_unrelated_files()) & SLOW_IMPORTS == set()


def test_commit_with_a_binary_imports_numpy():
    binary_path = write_file("a.o", craft.make_binary())

    assert "numpy" in get_imported_modules("check", "--committed", binary_path)


@pytest.mark.parametrize("committed", [False, True])
def test_report_for_no_inputs_equals_that_of_the_full_pipeline(committed):
    paths = [*(write_unrelated_files() if committed else ()), "missing.c"]
    settings = Settings().apply_overrides(paths=paths, committed=committed, fail_on="note")
    expected = pipeline.check_build(settings, jobs=0).report

    report = covlint.check(paths, committed=committed, fail_on="note")

    assert (report, report.coverage) == (expected, expected.coverage)
    assert (report.other_files, len(report.failures)) == (len(paths) - 1, 1)


def test_unknown_rule_is_rejected_without_inputs():
    write_file("covlint.toml", 'ignore = ["stray-files"]')
    process = run_covlint("check", "--committed", *write_unrelated_files())

    assert process.returncode == 2
    assert "did you mean `stray-file`?" in process.stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_no_python_types(command):
    process = run_covlint(command, "--help")

    assert process.returncode == 0
    assert "<str>" not in process.stdout
    assert "<list" not in process.stdout


@pytest.mark.parametrize("name", covlint.__all__)
def test_lazy_export_resolves(name):
    assert getattr(covlint, name)
