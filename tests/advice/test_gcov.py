"""The fixes for gcov files, checked with the counts that gcov prints afterwards."""

import contextlib
import os
import re
import shutil
import struct
import sys
from pathlib import Path

import pytest

import covlint
from tests.support import craft
from tests.support.advice import (
    assert_fixed,
    extract_code_span,
    extract_command,
    extract_flags,
    get_finding,
    run_printed_command,
)
from tests.support.tools import SAMPLES, require_tool, run_command, write_file

RATE = """\
int rate(int n) {
  if (n > 1)
    return 1;
  return 0;
}
int unused(void) { return 2; }
"""
EDITED_RATE = RATE.replace("return 0;", "return n < 0 && n > -9 ? n : 0;")
MAIN = "int rate(int);\nint main(int argc, char **argv) { return rate(argc); }\n"
ONE_RUN = {2: 1, 3: 0, 4: 1}  # the counts of these lines of RATE
RERUN = "delete the .gcda files, and run the tests again"
for_each_compiler = pytest.mark.parametrize("compiler", ["clang-22", "gcc"])


def compile_object(compiler, name, *flags, directory="."):
    os.makedirs(directory, exist_ok=True)
    output = os.path.normpath(f"{directory}/{name}.o")
    run_command(require_tool(compiler), "--coverage", *flags, "-c", f"{name}.c", "-o", output)


def link_program(compiler, directory="."):
    objects = sorted(Path(directory).glob("*.o"))
    run_command(compiler, "--coverage", "-pthread", *objects, "-o", f"{directory}/app")


def build_program(compiler, *flags, rate=RATE, main=MAIN, directory="."):
    for name, text in (("rate", rate), ("main", main)):
        write_file(f"{name}.c", text)
        compile_object(compiler, name, *flags, directory=directory)
    link_program(compiler, directory)


def rerun_tests(program="./app", run_count=1):
    for path in Path().rglob("*.gcda"):
        path.unlink()
    for _ in range(run_count):
        run_command(program)


def parse_gcov_counts(text, lines=tuple(ONE_RUN)):
    rows = re.findall(r"^ *(\d+|#####)\*?: *(\d+):", text, re.MULTILINE)
    counts = {int(line): 0 if count == "#####" else int(count) for count, line in rows}
    return {line: counts.get(line) for line in lines}


def get_gcov_counts(compiler, path="rate.gcno"):
    """Return the counts that the gcov of `compiler` prints for the lines of `ONE_RUN`."""
    command = ["llvm-cov-22", "gcov"] if "clang" in compiler else [compiler.replace("gcc", "gcov")]
    return parse_gcov_counts(run_command(require_tool(command[0]), *command[1:], "-t", path).stdout)


def truncate_file(path):
    write_file(path, Path(path).read_bytes()[:-10])


@pytest.mark.follows_fix("damaged-gcov-file")
@for_each_compiler
def test_truncated_data_is_replaced_by_a_new_run(compiler):
    build_program(compiler)
    rerun_tests()
    truncate_file("rate.gcda")

    assert get_finding("damaged-gcov-file", ".").fix == RERUN
    rerun_tests()
    assert_fixed("damaged-gcov-file", ".")
    assert get_gcov_counts(compiler) == ONE_RUN


@for_each_compiler
def test_truncated_notes_need_a_build_and_a_new_run(compiler):
    build_program(compiler)
    rerun_tests()
    truncate_file("rate.gcno")

    assert get_finding("damaged-gcov-file", ".").fix == (
        f"recompile its source, finish the build, {RERUN}"
    )
    build_program(compiler)
    rerun_tests()
    assert_fixed("damaged-gcov-file", ".")
    assert get_gcov_counts(compiler) == ONE_RUN


@pytest.mark.follows_fix("stale-gcov-data")
@for_each_compiler
def test_stale_data_persists_until_the_program_is_linked_again(compiler):
    build_program(compiler)
    write_file("rate.c", EDITED_RATE)
    compile_object(compiler, "rate")
    rerun_tests()
    finding = get_finding("stale-gcov-data", ".")

    assert "a program was not linked again" in finding.cause
    assert finding.fix == f"finish the build, {RERUN}"
    link_program(compiler)
    rerun_tests()
    assert_fixed(finding.rule, ".")
    assert get_gcov_counts(compiler) == ONE_RUN


@pytest.mark.follows_fix("mismatched-gcov-function")
def test_data_with_another_function_checksum_is_replaced_by_a_new_run():
    build_program("clang-22")
    run_command("./app")
    data = Path("rate.gcda").read_bytes()
    checksum_offset = data.index(struct.pack("<II", 0x01000000, 3)) + 12
    write_file("rate.gcda", craft.patch_bytes(data, checksum_offset, b"\xaa\xbb"))

    assert get_finding("mismatched-gcov-function", ".").fix == f"finish the build, {RERUN}"
    rerun_tests()
    assert_fixed("mismatched-gcov-function", ".")
    assert get_gcov_counts("clang-22") == ONE_RUN


@pytest.mark.follows_fix("missing-gcov-notes")
def test_data_under_gcov_prefix_is_checked_with_the_directory_of_its_notes():
    build_program("gcc", directory="build")
    run_command("build/app", env={"GCOV_PREFIX": "data", "GCOV_PREFIX_STRIP": 99})

    assert "pass their directory" in get_finding("missing-gcov-notes", "data").fix
    assert_fixed("missing-gcov-notes", "data", "build")
    assert_fixed("misplaced-gcov-data", "data", "build")
    shutil.copy("data/rate.gcda", "build")
    assert get_gcov_counts("gcc", "build/rate.gcno") == ONE_RUN


@pytest.mark.follows_fix("misplaced-gcov-data")
@pytest.mark.parametrize("copies_data", [True, False])
@for_each_compiler
def test_object_from_another_directory_is_recompiled_or_its_data_is_copied(compiler, copies_data):
    build_program(compiler, directory="first é")
    compile_object(compiler, "main", directory="second")
    for name in ("rate.o", "rate.gcno"):
        shutil.move(f"first é/{name}", "second")
    link_program(compiler, "second")
    rerun_tests("second/app")
    finding = get_finding("misplaced-gcov-data", "second")

    assert (finding.severity, finding.path) == ("warning", "second/rate.gcno")
    assert finding.cause.startswith("a compiler cache")
    assert get_gcov_counts(compiler, "second/rate.gcno") == dict.fromkeys(ONE_RUN, 0)
    if copies_data:
        run_printed_command(finding, "cp")
    else:
        compile_object(compiler, "rate", directory="second")
        link_program(compiler, "second")
        run_command("second/app")
    assert_fixed(finding.rule, "second")
    assert get_gcov_counts(compiler, "second/rate.gcno") == ONE_RUN


def test_copied_build_directory_writes_to_the_original():
    build_program("gcc", directory="original")
    shutil.copytree("original", "copy")
    assert_fixed("misplaced-gcov-data", "copy")
    run_command("copy/app")

    findings = covlint.check("copy", jobs=0).findings
    assert [(finding.rule, finding.severity) for finding in findings] == [
        ("misplaced-gcov-data", "warning")
    ] * 2


def test_data_in_the_directory_of_fprofile_dir_is_a_note():
    build_program("clang-22", f"-fprofile-dir={Path('data').absolute()}", directory="build")
    run_command("build/app")

    findings = covlint.check(["build", "data"], jobs=0).findings
    assert {(finding.rule, finding.severity) for finding in findings} == {
        ("misplaced-gcov-data", "note")
    }
    assert findings[0].cause.startswith("its compile command has -fprofile-dir")


THREADED_MAIN = """\
#include <pthread.h>
int rate(int);
static void *spin(void *unused) {
  for (int i = 0; i < 100000; i++) rate(2);
  return 0;
}
int main(void) {
  pthread_t threads[4];
  for (int i = 0; i < 4; i++) pthread_create(&threads[i], 0, spin, 0);
  for (int i = 0; i < 4; i++) pthread_join(threads[i], 0);
}
"""


@pytest.mark.follows_fix("negative-arc")
def test_atomic_counters_give_exact_arc_counts():
    build_program("gcc", main=THREADED_MAIN)
    rerun_tests()
    # A race does not lose increments in every run, so lose those of the entry arc here.
    data = Path("rate.gcda").read_bytes()
    counts_offset = data.index(struct.pack("<II", 0x01A10000, 16)) + 8
    write_file("rate.gcda", craft.patch_bytes(data, counts_offset, struct.pack("<Q", 1)))
    finding = get_finding("negative-arc", "rate.gcda")

    assert finding.fix.endswith(RERUN)
    build_program("gcc", *extract_flags(finding), main=THREADED_MAIN)
    rerun_tests()
    assert_fixed(finding.rule, ".")
    assert get_gcov_counts("gcc") == {2: 400_000, 3: 400_000, 4: 0}


@pytest.mark.follows_fix("unexpected-run-count")
def test_earlier_runs_are_removed_with_the_data_files():
    build_program("gcc")
    rerun_tests(run_count=2)

    assert get_finding("unexpected-run-count", ".", expect_runs=1).fix.startswith(RERUN)
    rerun_tests()
    assert_fixed("unexpected-run-count", ".", expect_runs=1)
    assert get_gcov_counts("gcc") == ONE_RUN


def test_forked_process_is_accepted_with_the_printed_run_count():
    build_program("gcc", main="int fork(void), wait(int *);\nint main(void) { fork(); wait(0); }\n")
    run_command("./app")
    run_command("./app")
    option, run_count = extract_flags(get_finding("unexpected-run-count", ".", expect_runs=1))

    assert option == "--expect-runs"
    assert_fixed("unexpected-run-count", ".", expect_runs=int(run_count))


def test_crash_is_a_cause_of_a_missing_run():
    main = "int rate(int), raise(int);\nint main(int c, char **v) { if (rate(c)) raise(9); }\n"
    build_program("gcc", main=main)
    run_command("./app")
    run_command("./app", "crash", check=False)
    finding = get_finding("unexpected-run-count", ".", expect_runs=2)

    assert "crashed" in finding.cause
    assert finding.fix.startswith("make each process exit normally")
    rerun_tests(run_count=2)
    assert_fixed(finding.rule, ".", expect_runs=2)
    assert get_gcov_counts("gcc") == {2: 2, 3: 0, 4: 2}


@pytest.mark.follows_fix("gcov-creation-race")
def test_current_clang_has_no_creation_race():
    shutil.copytree(SAMPLES / "gcov/ok-gcov-clang9", ".", dirs_exist_ok=True)

    assert get_finding("gcov-creation-race", ".").fix.startswith("build with a current clang")
    compile_object("clang-22", "app")
    link_program("clang-22")
    rerun_tests()
    assert_fixed("gcov-creation-race", ".")
    assert get_gcov_counts("clang-22", "app.gcno") == {2: 5, 3: 2, 4: 3}


@pytest.mark.follows_fix("unknown-gcov-version")
def test_file_of_an_unknown_version_can_be_excluded():
    build_program("gcc")
    rerun_tests()
    write_file("future.gcno", craft.patch_bytes(Path("rate.gcno").read_bytes(), 4, b"*19C"))
    report = covlint.check(".", jobs=0)
    [failure] = report.failures

    assert (extract_flags(failure.message), report.exit_status()) == (["--exclude"], 2)
    assert_fixed("unknown-gcov-version", ".", exclude=failure.path)
    assert get_gcov_counts("gcc") == ONE_RUN


@pytest.mark.parametrize(
    ("compiler", "rule"),
    [
        pytest.param(compiler, rule, marks=pytest.mark.follows_fix(rule))
        for compiler, rule in (("gcc", "unreadable-gcov-notes"), ("gcc-11", "unreadable-gcov-data"))
    ],
)
def test_gcov_of_the_compiler_reads_what_llvm_cov_cannot(compiler, rule):
    build_program(compiler)
    rerun_tests()
    finding = get_finding(rule, ".", llvm=22)

    assert finding.llvm_says in run_command("llvm-cov-22", "gcov", "-t", "rate.gcno").stderr
    assert finding.fix == "use the gcov of that compiler, and check these files without --llvm"
    assert_fixed(rule, ".")
    assert get_gcov_counts(compiler) == ONE_RUN


@pytest.mark.follows_fix("mixed-gcov-versions")
def test_notes_of_two_compilers_are_rebuilt_with_one():
    build_program("gcc")
    compile_object("clang-22", "rate")

    assert get_finding("mixed-gcov-versions", ".").fix.startswith("rebuild everything with one")
    build_program("gcc")
    rerun_tests()
    assert_fixed("mixed-gcov-versions", ".")
    assert get_gcov_counts("gcc") == ONE_RUN


@pytest.mark.follows_fix("gcov-function-on-two-lines")
def test_gcovr_merges_a_function_on_two_lines_with_the_printed_option():
    rate = "#if FAST\nint rate(int n) { return 0; }\n#else\nint rate(int n) { return !n; }\n#endif"
    for directory, flags in (("fast", ["-DFAST"]), ("slow", [])):
        build_program("gcc", *flags, rate=rate, directory=directory)
        run_command(f"{directory}/app")
    finding = get_finding("gcov-function-on-two-lines", ".")
    gcovr_option, covlint_option, ignored_rule = extract_flags(finding)
    gcovr = (sys.executable, "-m", "gcovr", "--filter=rate.c", "--lcov")

    assert "on multiple lines" in run_command(*gcovr, check=False).stderr
    assert re.findall(r"^DA:(\d+,\d+)", run_command(*gcovr, gcovr_option).stdout, re.M) == [
        "2,1",
        "4,1",
    ]
    assert covlint_option == "--ignore"
    assert_fixed(finding.rule, ".", ignore=ignored_rule)


@pytest.mark.follows_fix("missing-gcov-source")
def test_gcov_and_covlint_find_the_source_in_the_printed_directory(monkeypatch):
    os.mkdir("my src")
    with contextlib.chdir("my src"):
        build_program("clang-22", directory="../build")
    rerun_tests("build/app")
    [finding] = covlint.check("build/rate.gcda", jobs=0).findings
    command = extract_code_span(finding).replace("llvm-cov ", "llvm-cov-22 ")

    assert finding.rule == "missing-gcov-source"
    assert parse_gcov_counts(run_command("sh", "-c", f"{command} -t").stdout) == ONE_RUN
    monkeypatch.chdir(extract_command(finding, "cd")[1])
    assert_fixed(finding.rule, "../build")


@pytest.mark.follows_fix("changed-gcov-source")
@for_each_compiler
def test_changed_source_is_built_and_run_again(compiler):
    build_program(compiler, rate="\n" * 9 + RATE)
    rerun_tests()
    write_file("rate.c", RATE)

    assert get_finding("changed-gcov-source", ".").fix.startswith(f"build, {RERUN}")
    build_program(compiler)
    rerun_tests()
    assert_fixed("changed-gcov-source", ".")
    assert get_gcov_counts(compiler) == ONE_RUN


@pytest.mark.follows_fix("gcov-source-under-two-paths")
def test_source_is_compiled_by_one_path():
    write_file("src/rate.h", f"static {RATE}")
    os.symlink("src", "link")

    def build_with_header_in(directory):
        main = f'#include "{directory}/rate.h"\nint main(int c, char **v) {{ return rate(c); }}\n'
        rate = '#include "src/rate.h"\nint use(void) { return rate(0); }\n'
        build_program("gcc", "-Dunused=__attribute__((weak)) spare", rate=rate, main=main)
        rerun_tests()

    build_with_header_in("link")
    assert "use one path" in get_finding("gcov-source-under-two-paths", ".").fix
    build_with_header_in("src")
    assert_fixed("gcov-source-under-two-paths", ".")
    run_command("gcov", "rate.gcno", "main.gcno")
    assert parse_gcov_counts(Path("rate.h.gcov").read_text().partition("------")[0]) == ONE_RUN
