"""The fixes for `covlint run`, committed files, suppressions and baselines."""

import os
from pathlib import Path

import pytest

import covlint
from tests.support.advice import assert_counts, assert_fixed, extract_flags, get_finding
from tests.support.tools import collect_profile, compile_with_clang, run_covlint, write_file

APP = {"app.c": "int main(int argc, char **argv) {\n  return argc > 1;\n}\n"}
follows_fix = pytest.mark.follows_fix


def build_app():
    os.makedirs("build", exist_ok=True)
    return compile_with_clang("build/app", APP)


def run_script(script):
    run_covlint("run", "build", "--", "sh", "-c", script)


@pytest.mark.parametrize(
    ("rule", "script", "fix"),
    [
        pytest.param(
            "failed-test-command",
            "build/app fail",
            "fix the tests, and repeat `covlint run` without --append",
            marks=follows_fix("failed-test-command"),
        ),
        pytest.param(
            "profile-outside-run",
            "env -i build/app",
            "pass the inherited LLVM_PROFILE_FILE on to every test process",
            marks=follows_fix("profile-outside-run"),
        ),
    ],
)
def test_corrected_test_command_is_run_again(rule, script, fix):
    build_app()
    run_script(script)

    assert get_finding(rule, "build").fix == fix
    run_script("build/app")
    assert_fixed(rule, "build")
    assert_counts({("app.c", 2): 1}, "build")


@follows_fix("run-pattern-mismatch")
def test_second_run_selects_the_pattern_for_the_new_programs():
    os.mkdir("staged")
    for name, status in ("first", "0"), ("second", "0 * 1"):
        source = f"int main() {{\n  return {status};\n}}\n"
        compile_with_clang(f"staged/{name}", {f"{name}.c": source})
    run_script("cp staged/* build; build/first; build/second")

    assert get_finding("run-pattern-mismatch", "build").fix.startswith("repeat `covlint run`")
    run_script("build/first; build/second")
    assert_fixed("run-pattern-mismatch", "build", allowed=["same-name-and-hash"])
    assert_counts({("first.c", 2): 1, ("second.c", 2): 1}, "build")


@follows_fix("committed-by-mistake")
def test_committed_profile_is_removed_and_library_is_rebuilt():
    def list_fixes():
        paths = [*Path().glob("default.profraw"), "lib.so"]
        return [finding.fix for finding in covlint.check(paths, committed=True, jobs=0).findings]

    collect_profile(build_app(), name="default.profraw")
    compile_with_clang("lib.so", APP, "-shared")

    assert list_fixes() == [
        "remove it, and add it to .gitignore",
        "commit a build without coverage",
    ]
    os.remove("default.profraw")
    compile_with_clang("lib.so", APP, "-shared", coverage=())
    assert list_fixes() == []


@follows_fix("unused-suppression")
def test_unused_suppression_is_removed():
    collect_profile(build_app())
    config = write_file("covlint.toml", "[[suppress]]\nrule = 'empty-profile'\nreason = 'known'\n")

    assert get_finding("unused-suppression", "build", config=config).fix.startswith("remove it")
    assert_fixed("unused-suppression", "build", config=write_file(config, ""))


@follows_fix("stale-baseline-entry")
def test_stale_baseline_is_regenerated():
    collect_profile(build_app())
    empty_profile = write_file("build/empty.profraw", "")
    run_covlint("check", "build", "--write-baseline", "baseline.json")
    os.remove(empty_profile)
    finding = get_finding("stale-baseline-entry", "build", baseline="baseline.json")

    assert run_covlint("check", "build", *extract_flags(finding), finding.path).returncode == 0
    assert_fixed(finding.rule, "build", baseline="baseline.json")
