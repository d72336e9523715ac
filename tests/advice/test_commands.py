"""The advice that `check`, `merge`, `report` and `run` print outside of a rule's fix."""

import os
import re
import shlex
import shutil
import struct
from pathlib import Path

import pytest

import covlint
from tests.support.advice import assert_counts, extract_flags
from tests.support.reports import export_standard_report, parse_line_counts, run_program
from tests.support.tools import (
    collect_profile,
    compile_with_clang,
    make_indexed_profile,
    require_tool,
    run_command,
    run_covlint,
    run_llvm_cov,
    write_file,
)

SOURCE = """\
int main(int argc, char **argv) {
  if (argc > 1 && argc < 9)
    return 1;
  return 0;
}
"""
ONE_RUN = {("app.c", 3): 0, ("app.c", 4): 1}
INSTALLED_RELEASES = (14, 19, 22)


def build_program(*flags, source=SOURCE, name="app"):
    os.makedirs("build", exist_ok=True)
    return compile_with_clang(f"build/{name}", {f"{name}.c": source}, *flags)


def build_rust_program():
    write_file("app.rs", "fn main() {\n    println!();\n}\n")
    run_command(require_tool("rustc"), "-Cinstrument-coverage", "--out-dir=build", "app.rs")
    return "build/app"


def get_unwrapped_output(*arguments):
    process = run_covlint(*arguments)
    return " ".join((process.stdout + process.stderr).split())


def parse_oldest_release(text, tool):
    return int(re.search(rf"the {tool} of LLVM (\d+)", text)[1])


@pytest.mark.parametrize(
    ("build", "expected_release"),
    [(build_program, 12), (lambda: build_program("-fcoverage-mcdc"), 19), (build_rust_program, 11)],
    ids=["C", "MC/DC", "Rust"],
)
def test_check_and_merge_name_the_files_that_need_each_release(build, expected_release):
    run_program(build())
    checked = get_unwrapped_output("check", "build")
    merged = run_covlint("merge", "build", "-o", "cov").stdout
    *_, requirement, command = merged.splitlines()

    assert "Unless `covlint merge` converts them, these inputs need the llvm-cov" in checked
    input_release = parse_oldest_release(checked, "llvm-cov")
    assert input_release == parse_oldest_release(checked, "llvm-profdata")
    assert export_standard_report(["build/app"], ["build/profiles"], release=input_release).stdout
    assert requirement.startswith("The converted files need the llvm-cov")
    assert parse_oldest_release(requirement, "llvm-cov") == expected_release
    release = next(number for number in INSTALLED_RELEASES if number >= expected_release)
    assert run_llvm_cov(*shlex.split(command)[1:], release=release).status == 0
    assert f"These inputs need the llvm-cov of LLVM {expected_release} or later." in (
        get_unwrapped_output("check", "cov")
    )


THREADED_SOURCE = """\
#include <pthread.h>
volatile int sink;
void step(int value) {
  if (value)
    sink = 1;
  else
    sink = 2;
}
void *spin(void *unused) {
  for (int i = 0; i < 100000; i++) step(1);
  return 0;
}
int main(void) {
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, spin, 0);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
}
"""


@pytest.mark.follows_fix("negative-count")
def test_atomic_counters_and_new_profiles_make_report_and_merge_exit_0():
    # A race does not lose increments in every run, so join each thread at once, and then lose one.
    serial_source = THREADED_SOURCE.replace("spin, 0);", "spin, 0), pthread_join(threads[i], 0);")
    serial_source = serial_source.replace("i < 4; i++) pthread_join", "i < 0; i++) pthread_join")
    collect_profile(build_program("-pthread", source=serial_source), name="build/%m.profraw")
    [profile] = Path("build").glob("*.profraw")
    step_counts, lost_counts = (struct.pack("<2Q", count, 400_000) for count in (400_000, 399_999))
    profile.write_bytes(profile.read_bytes().replace(step_counts, lost_counts, 1))
    report = covlint.report("build", jobs=0)
    [finding] = report.findings

    assert (finding.rule, report.exit_status()) == ("negative-count", 1)
    assert covlint.merge("build", "cov", jobs=0).exit_status() == 1
    build_program("-pthread", *extract_flags(finding), source=THREADED_SOURCE)
    assert "delete the old profiles and run the tests again" in finding.fix
    profile.unlink()
    collect_profile("build/app", name="build/%m.profraw")
    assert_counts({("app.c", 5): 400_000, ("app.c", 7): 0}, "build")
    assert covlint.merge("build", "cov", jobs=0).exit_status() == 0


def build_colliding_programs(*flags):
    shutil.rmtree("build", ignore_errors=True)
    run_program(build_program(*flags, name="first"), "argument")
    run_program(build_program(*flags, name="second"))


SEPARATE_COUNTS = {("first.c", 3): 1, ("first.c", 4): 0, ("second.c", 3): 0, ("second.c", 4): 1}


def get_report_fix(*paths):
    report = covlint.report(paths, jobs=0)
    assert report.exit_status() == 1
    return report.findings[-1].fix


def test_summed_functions_are_separated_by_the_raw_profiles():
    build_colliding_programs("-Wl,--build-id")
    programs = ("build/first", "build/second")

    assert "pass covlint the raw profiles" in get_report_fix(
        *programs, make_indexed_profile("build/profiles")
    )
    assert_counts(SEPARATE_COUNTS, *programs, "build/profiles")


def test_profiles_of_equal_programs_are_separated_by_build_ids():
    build_colliding_programs("-Wl,--build-id=none")
    fix = get_report_fix("build")

    assert "run the tests again into an empty directory" in fix
    build_colliding_programs(*extract_flags(fix))
    assert_counts(SEPARATE_COUNTS, "build")


def test_report_without_a_profile_asks_for_the_profile_directory():
    run_program(build_program(), profile_directory="profiles")

    with pytest.raises(covlint.CovlintError, match="pass their directory too"):
        covlint.report("build", jobs=0)
    assert_counts(ONE_RUN, "build", "profiles")


def test_report_of_gcov_files_names_the_flags_that_it_needs():
    os.mkdir("build")
    compile_with_clang("build/app", {"app.c": SOURCE}, coverage=["--coverage"])
    run_command("build/app")
    with pytest.raises(covlint.CovlintError, match="gcov files") as error:
        covlint.report("build", jobs=0)

    shutil.rmtree("build")
    os.mkdir("build")
    run_program(
        compile_with_clang("build/app", {}, "app.c", coverage=extract_flags(str(error.value)))
    )
    assert_counts(ONE_RUN, "build")


def test_report_of_only_omitted_sources_names_the_option_that_includes_them():
    write_file("Cargo.toml", '[package]\nname = "app"\nversion = "0.1.0"\n')
    source = write_file("tests/app.rs", "fn main() {\n    println!();\n}\n")
    run_command(require_tool("rustc"), "-Cinstrument-coverage", "--out-dir=build", source)
    run_program("build/app")
    flags = extract_flags(run_covlint("report", "build").stderr)
    process = run_covlint("report", "build", "--format=lcov", *flags)

    assert (process.returncode, parse_line_counts(process)[source, 2]) == (0, 1)


def test_run_names_the_flags_for_an_uninstrumented_build():
    os.mkdir("build")
    compile_with_clang("build/app", {"app.c": SOURCE}, coverage=())
    with pytest.raises(covlint.CovlintError, match="no instrumented program") as error:
        covlint.run(["build/app"], "build", jobs=0)
    flags = [flag for flag in extract_flags(str(error.value)) if flag.startswith("-f")]
    compile_with_clang("build/app", {}, "app.c", coverage=flags)

    assert covlint.run(["build/app"], "build", jobs=0).exit_status() == 0
    assert_counts(ONE_RUN, "build")


@pytest.mark.parametrize(
    ("script", "expected_cause"),
    [
        ("true", "it started none"),
        ("build/app", "crashed or was killed"),
        ("build/app || true", "crashed or was killed"),
    ],
)
def test_run_without_a_profile_lists_the_causes(script, expected_cause):
    build_program(source="int raise(int);\nint main(void) { raise(9); }\n")

    with pytest.raises(covlint.CovlintError, match=expected_cause) as error:
        covlint.run(["sh", "-c", script], "build", jobs=0)
    assert "run the tests" not in str(error.value)


def test_run_succeeds_once_an_unowned_directory_is_renamed():
    build_program()
    write_file("build/covlint-run/notes.txt", "")

    with pytest.raises(covlint.CovlintError, match=r"build/covlint-run: .* rename or delete it"):
        covlint.run(["build/app"], "build", jobs=0)
    os.rename("build/covlint-run", "build/notes")
    assert covlint.run(["build/app"], "build", jobs=0).exit_status() == 0
    assert_counts(ONE_RUN, "build")
