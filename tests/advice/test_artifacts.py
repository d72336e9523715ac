"""The fixes for merged artifacts that CI jobs pass to each other."""

import contextlib
import os
import shutil
from pathlib import Path

import pytest

import covlint
from tests.support.advice import assert_counts, assert_fixed, extract_flags, get_finding
from tests.support.tools import collect_profile, compile_with_clang, write_file

FARE = """\
int compute_fare(int age) {
  if (age < 12)
    return 1;
  return 2;
}
"""
EDITED_FARE = FARE.replace("return 2", "return 3")
AGE_BY_PROGRAM = {"child": 3, "adult": 30}


def count_fares(child_count, adult_count):
    return {("fare.c", 3): child_count, ("fare.c", 4): adult_count}


def write_checkout(fare=FARE):
    os.makedirs(".git", exist_ok=True)
    write_file("fare.c", fare)
    for program, age in AGE_BY_PROGRAM.items():
        main = f"int compute_fare(int);\nint main(void) {{ compute_fare({age}); }}\n"
        write_file(f"{program}.c", main)


def run_job(name, program, fare=FARE, unexecuted=(), corrupts_profile=False):
    """Write the artifact `name` from a new checkout that runs `program`. Return merge's status."""
    output_directory, checkout = os.path.abspath(name), Path("jobs", name)
    (checkout / "build").mkdir(parents=True)
    with contextlib.chdir(checkout):
        write_checkout(fare)
        for built_program in (program, *unexecuted):
            compile_with_clang(f"build/{built_program}", {}, "fare.c", f"{built_program}.c")
        profile = Path(collect_profile(f"build/{program}"))
        if corrupts_profile:
            write_file("build/killed.profraw", profile.read_bytes()[:-20])
        status = covlint.merge("build", output_directory, jobs=0).exit_status()
    shutil.rmtree(checkout)
    return status


@pytest.fixture(autouse=True)
def checkout(working_directory):
    write_checkout()


@pytest.mark.follows_fix("invalid-artifact")
def test_mixed_artifact_is_replaced_by_the_unmodified_directories():
    for program in AGE_BY_PROGRAM:
        run_job(program, program)
    shutil.copytree("child", "upload")
    shutil.copy("adult/coverage.profdata", "upload")

    assert "pass the unmodified directory" in get_finding("invalid-artifact", "upload").fix
    assert_fixed("invalid-artifact", "child", "adult")
    assert_counts(count_fares(1, 1), "child", "adult")


@pytest.mark.follows_fix("incomplete-artifact")
def test_incomplete_artifact_is_merged_again_by_its_job():
    assert run_job("child", "child", corrupts_profile=True) == 1
    finding = get_finding("incomplete-artifact", "child")

    assert "killed.profraw" in finding.cause
    assert finding.fix == "fix that in the job that wrote the artifact, and merge again"
    assert run_job("child", "child") == 0
    assert_fixed(finding.rule, "child")
    assert_counts(count_fares(1, 0), "child")


@pytest.mark.follows_fix("unprofiled-artifact-program")
def test_program_without_a_profile_is_run_in_another_job():
    run_job("child", "child", unexecuted=["adult"])
    finding = get_finding("unprofiled-artifact-program", "child")

    assert "crashed" in finding.cause
    assert finding.fix.endswith("pass the artifact of every job")
    run_job("adult", "adult")
    assert_fixed(finding.rule, "child", "adult")
    assert_counts(count_fares(1, 1), "child", "adult")


@pytest.mark.follows_fix("duplicate-artifact")
def test_duplicate_artifact_is_omitted():
    run_job("child", "child")
    shutil.copytree("child", "copy")
    finding = get_finding("duplicate-artifact", "child", "copy")

    assert finding.fix.startswith("omit it from the inputs")
    [remaining] = {"child", "copy"} - {os.path.dirname(finding.path)}
    assert_fixed(finding.rule, remaining)
    assert_counts(count_fares(1, 0), remaining)


@pytest.mark.follows_fix("overlapping-artifacts")
def test_overlapping_artifacts_are_replaced_by_their_inputs():
    for name, program in (("first", "child"), ("second", "child"), ("adult", "adult")):
        run_job(name, program)
    for name in ("first", "second"):
        covlint.merge([name, "adult"], f"{name}-sum", jobs=0)
    finding = get_finding("overlapping-artifacts", "first-sum", "second-sum")

    assert finding.fix == "pass the artifacts that these two were merged from"
    assert_fixed(finding.rule, "first", "second", "adult")
    assert_counts(count_fares(2, 1), "first", "second", "adult")


@pytest.mark.follows_fix("artifact-source-conflict")
def test_conflicting_source_is_ignored_or_built_from_one_commit():
    run_job("child", "child")
    run_job("adult", "adult", EDITED_FARE)
    finding = get_finding("artifact-source-conflict", "child", "adult")

    assert extract_flags(finding) == ["--ignore-filename-regex"]
    options = {"ignore_filename_regex": r"fare\.c"}
    assert_fixed(finding.rule, "child", "adult", **options)
    assert_counts({("fare.c", 3): None, ("adult.c", 2): 1}, "child", "adult", **options)
    assert finding.fix.startswith("pass only the results of one commit")
    run_job("adult", "adult")
    assert_fixed(finding.rule, "child", "adult")
    assert_counts(count_fares(1, 1), "child", "adult")


@pytest.mark.follows_fix("source-changed-since-merge")
def test_changed_source_is_checked_out_again():
    run_job("child", "child")
    write_checkout(EDITED_FARE)

    assert get_finding("source-changed-since-merge", "child").fix.startswith("check out the commit")
    write_checkout()
    assert_fixed("source-changed-since-merge", "child")
    assert_counts(count_fares(1, 0), "child")
