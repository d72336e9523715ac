"""The fixes for inputs that are missing, skipped or unexpected."""

import gzip
import os
import shutil
from pathlib import Path

import pytest

import covlint
from tests.support.advice import assert_counts, assert_fixed, extract_flags, get_finding
from tests.support.reports import run_program
from tests.support.tools import (
    collect_profile,
    compile_with_clang,
    make_indexed_profile,
    merge_profiles,
    run_command,
    write_file,
)

SOURCE = """\
int main(int argc, char **argv) {
  if (argc > 1)
    return 1;
  return 0;
}
"""


def count_returns(with_argument, without_argument):
    return {("app.c", 3): with_argument, ("app.c", 4): without_argument}


def build_program(*flags, **options):
    os.makedirs("build/profiles", exist_ok=True)
    compile_with_clang("build/app", {"app.c": SOURCE}, *flags, **options)


def get_incomplete_message(*paths):
    report = covlint.check(paths, jobs=0)
    assert report.exit_status() == 2
    [failure] = report.incomplete
    return failure.message


@pytest.mark.follows_fix("empty-folder")
def test_absolute_pattern_fills_the_profile_directory():
    build_program()
    os.mkdir("tests")
    pattern = "build/profiles/%m.profraw"
    run_command("../build/app", cwd="tests", env={"LLVM_PROFILE_FILE": pattern})

    message = get_incomplete_message("build/app", "build/profiles")
    assert "set LLVM_PROFILE_FILE to an absolute path" in message
    assert "crashes" in message
    run_command("../build/app", cwd="tests", env={"LLVM_PROFILE_FILE": os.path.abspath(pattern)})
    assert covlint.check(["build/app", "build/profiles"], jobs=0).exit_status() == 0
    assert_counts(count_returns(0, 1), "build/app", "build/profiles")


@pytest.mark.follows_fix("nothing-to-report")
def test_program_is_rebuilt_with_a_mapping():
    build_program(coverage=["-fprofile-instr-generate"])
    run_program("build/app")
    flags = extract_flags(get_incomplete_message("build"))

    shutil.rmtree("build")
    build_program(coverage=[flag for flag in flags if flag.startswith("-f")])
    run_program("build/app")
    assert covlint.check("build", jobs=0).exit_status() == 0
    assert_counts(count_returns(0, 1), "build")


def test_wrapper_script_is_replaced_by_its_program():
    build_program()
    os.chmod(write_file("wrapper", "#!/bin/sh\nexec build/app\n"), 0o755)
    run_program("wrapper")

    assert "pass the program that it starts" in get_incomplete_message("wrapper", "build/profiles")
    assert_counts(count_returns(0, 1), "build/app", "build/profiles")


@pytest.mark.follows_fix("stray-file")
def test_unexpected_file_is_moved_out_of_the_profile_directory():
    build_program()
    run_program("build/app")
    write_file("build/profiles/test.log", "ok\n")
    finding = get_finding("stray-file", "build")

    assert merge_profiles("all.profdata", "build/profiles").status == 1
    assert finding.fix.startswith("move it to another directory")
    shutil.move(finding.path, "build")
    assert_fixed(finding.rule, "build")
    assert_counts(count_returns(0, 1), "build/app", make_indexed_profile("build/profiles"))


@pytest.mark.follows_fix("unselected-profile")
def test_unselected_profile_is_passed_too():
    build_program()
    run_program("build/app")
    collect_profile("build/app", "argument", name="build/other/app.profraw")
    finding = get_finding("unselected-profile", "build", "build/profiles")

    assert finding.fix == "to include it, pass the file itself too"
    assert_fixed(finding.rule, "build", "build/profiles", finding.path)
    assert_counts(count_returns(1, 1), "build", "build/profiles", finding.path)


def test_profile_that_predates_the_run_is_passed_too():
    build_program()
    collect_profile("build/app", "argument", name="build/other/app.profraw")
    covlint.run(["build/app"], "build", jobs=0)
    finding = get_finding("unselected-profile", "build")

    assert finding.fix == "to include it, pass the file itself too"
    assert_fixed(finding.rule, "build", finding.path)
    assert_counts(count_returns(1, 1), "build", finding.path)


@pytest.mark.follows_fix("skipped-indexed-profile")
def test_skipped_indexed_profile_is_passed_or_excluded():
    build_program()
    run_program("build/app")
    raw_profile = collect_profile("build/app", "argument", name="shard.profraw")
    make_indexed_profile(raw_profile, name="build/shard.profdata")
    finding = get_finding("skipped-indexed-profile", "build")

    assert finding.fix.startswith("pass it as an input")
    assert_fixed(finding.rule, "build", finding.path)
    assert_counts(count_returns(1, 1), "build", finding.path)
    assert extract_flags(finding) == ["--exclude"]
    assert_fixed(finding.rule, "build", exclude=finding.path)
    assert_counts(count_returns(0, 1), "build", exclude=finding.path)


@pytest.mark.follows_fix("incomplete-check")
def test_compressed_profile_is_decompressed_or_excluded():
    build_program()
    run_program("build/app")
    raw_profile = Path(collect_profile("build/app", "argument", name="shard.profraw"))
    write_file("build/shard.profraw.gz", gzip.compress(raw_profile.read_bytes()))
    finding = get_finding("incomplete-check", "build")

    assert finding.fix == "decompress it, or omit it with --exclude"
    assert_fixed(finding.rule, "build", exclude=finding.path)
    assert_counts(count_returns(0, 1), "build", exclude=finding.path)
    run_command("gzip", "--decompress", finding.path)
    assert_fixed(finding.rule, "build")
    assert_counts(count_returns(1, 1), "build")


def test_target_of_a_dangling_symlink_is_restored():
    build_program()
    run_program("build/app")
    os.symlink("../shard.profraw", "build/shard.profraw")

    assert get_finding("incomplete-check", "build").fix.startswith("restore the target")
    collect_profile("build/app", "argument", name="shard.profraw")
    assert_fixed("incomplete-check", "build")
    assert_counts(count_returns(1, 1), "build")
