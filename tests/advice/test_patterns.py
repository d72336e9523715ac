"""The fixes for profile file name patterns and scripts, checked with the real runtimes."""

import os
import re
import shutil

import pytest

from tests.support.advice import (
    assert_counts,
    assert_fixed,
    extract_code_spans,
    extract_flags,
    get_finding,
    get_reported_counts,
)
from tests.support.reports import parse_line_counts
from tests.support.tools import (
    collect_profile,
    compile_with_clang,
    make_indexed_profile,
    require_tool,
    run_command,
    write_file,
)

RELOCATION_FLAGS = ("-mllvm", "-runtime-counter-relocation")
LIBRARY = "int work(void) {\n  return 0;\n}\n"
MAIN = """\
int work(void), system(const char *);
int main(int argc, char **argv) {
  work();
  return argc > 1 && system("../bin/app");
}
"""
# Replaces the functions from which the runtime takes `%p` and `%h`.
CONTAINER_MOCK = """\
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
int getpid(void) { return 1; }
int uname(struct utsname *name) { return !strcpy(name->nodename, getenv("MOCK_HOST")); }
"""
CALL_POSITION, LIBRARY_POSITION = ("app.c", 3), ("work.c", 2)


def build_program(*flags, is_shared=False):
    os.makedirs("bin", exist_ok=True)
    sources = {"app.c": MAIN, "work.c": LIBRARY}
    if is_shared:
        compile_with_clang("bin/libwork.so", {"work.c": LIBRARY}, "-shared", "-fPIC", *flags)
        sources, flags = {"app.c": MAIN}, (*flags, "-Lbin", "-lwork", "-Wl,-rpath,$ORIGIN")
    compile_with_clang("bin/app", sources, *flags)


def run_in_empty_directory(pattern, *commands):
    """Run each of `commands` with `pattern`, in the directory `raw`."""
    shutil.rmtree("raw", ignore_errors=True)
    os.mkdir("raw")
    for command in commands:
        program, *arguments = command.split()
        run_command(f"../bin/{program}", *arguments, cwd="raw", env={"LLVM_PROFILE_FILE": pattern})


def count_profiled_calls():
    """Return the count of `work` in the profiles under `raw`, according to llvm-profdata."""
    shown = run_command("llvm-profdata-22", "merge", "--text", "-o", "-", "raw", check=False).stdout
    match = re.search(r"^work\n(?:.*\n){5}(\d+)", shown, re.MULTILINE)
    return int(match[1]) if match else 0


def get_suggested_pattern(finding):
    return extract_code_spans(finding)[-1]


def make_case(rule, pattern, commands=("app", "app"), flags=(), is_shared=False):
    marks = pytest.mark.follows_fix(rule)
    return pytest.param(rule, pattern, commands, flags, is_shared, marks=marks, id=rule)


@pytest.mark.parametrize(
    ("rule", "pattern", "commands", "flags", "is_shared"),
    [
        make_case("fixed-profile-name", "a.profraw"),
        make_case("repeated-specifier", "%m-%2m.profraw"),
        make_case("unknown-specifier", "a-%z.profraw"),
        make_case("tmpdir-unset", "%t/a-%p.profraw"),
        make_case("missing-build-id", "%b-%p.profraw", flags=["-Wl,--build-id=none"]),
        make_case("continuous-without-relocation", "%c%m.profraw"),
        make_case("pid-in-folder", "%p/a.profraw", ["app child"]),
        make_case("build-id-in-folder", "%b/%p.profraw", flags=["-Wl,--build-id"], is_shared=True),
        make_case(
            "continuous-without-merging", "%p%c.profraw", flags=RELOCATION_FLAGS, is_shared=True
        ),
    ],
)
def test_suggested_pattern_keeps_every_count(rule, pattern, commands, flags, is_shared):
    expected_counts = {CALL_POSITION: 2, LIBRARY_POSITION: 2}
    build_program(*flags, is_shared=is_shared)
    suggested_pattern = get_suggested_pattern(get_finding(rule, "bin", pattern=pattern))

    run_in_empty_directory(pattern, *commands)
    assert is_shared or count_profiled_calls() < 2
    run_in_empty_directory(suggested_pattern, *commands)
    assert_fixed(rule, "bin", "raw", pattern=suggested_pattern)
    assert_counts(expected_counts, "bin", "raw")


@pytest.mark.follows_fix("pid-without-host")
def test_suggested_pattern_separates_equal_pids_on_two_hosts():
    build_program(write_file("mock.c", CONTAINER_MOCK))
    finding = get_finding("pid-without-host", "bin", pattern="%p.profraw", shared_storage=True)
    suggested_pattern = get_suggested_pattern(finding)

    def run_on_two_hosts(pattern):
        run_in_empty_directory(pattern)
        for host in ("first", "second"):
            run_command("bin/app", env={"LLVM_PROFILE_FILE": f"raw/{pattern}", "MOCK_HOST": host})

    run_on_two_hosts("%p.profraw")
    assert count_profiled_calls() == 1
    run_on_two_hosts(suggested_pattern)
    assert_fixed(finding.rule, "bin", "raw", pattern=suggested_pattern, shared_storage=True)
    assert_counts({CALL_POSITION: 2}, "bin", "raw")


def test_pattern_with_tmpdir_works_once_it_is_set(monkeypatch):
    build_program()
    pattern = "%t/a-%p.profraw"

    assert get_finding("tmpdir-unset", "bin", pattern=pattern).fix.startswith("set TMPDIR")
    monkeypatch.setenv("TMPDIR", os.path.abspath("raw"))
    run_in_empty_directory(pattern, "app", "app")
    assert_fixed("tmpdir-unset", "bin", "raw", pattern=pattern)
    assert_counts({CALL_POSITION: 2}, "bin", "raw")


def build_rust_program(*flags):
    write_file("app.rs", "fn main() {\n    println!();\n}\n")
    run_command(require_tool("rustc"), "-Cinstrument-coverage", *flags, "--out-dir=bin", "app.rs")


@pytest.mark.parametrize(
    ("build", "no_build_id_flag", "position"),
    [
        (build_program, "-Wl,--build-id=none", CALL_POSITION),
        (build_rust_program, "-Clink-arg=-Wl,--build-id=none", ("app.rs", 2)),
    ],
)
@pytest.mark.parametrize(
    ("rule", "pattern"),
    [("missing-build-id", "%b-%p.profraw"), ("continuous-without-relocation", "%c%m.profraw")],
)
def test_printed_flags_make_the_pattern_work(build, no_build_id_flag, position, rule, pattern):
    build(no_build_id_flag)
    build(no_build_id_flag, *extract_flags(get_finding(rule, "bin", pattern=pattern)))
    run_in_empty_directory(pattern, "app", "app")

    assert_fixed(rule, "bin", "raw", pattern=pattern)
    assert_counts({position: 2}, "bin", "raw")


@pytest.mark.follows_fix("signature-collision")
def test_suggested_pattern_separates_programs_with_one_signature():
    os.mkdir("bin")
    for name, keyword in (("one", "if"), ("two", "while")):
        source = f"int main(int c, char **v) {{\n  {keyword} (c > 9) c--;\n}}\n"
        compile_with_clang(f"bin/{name}", {f"{name}.c": source})
    finding = get_finding("signature-collision", "bin", pattern="%m.profraw")
    run_in_empty_directory(get_suggested_pattern(finding), "one", "two")

    assert_fixed(finding.rule, "bin", "raw", pattern=get_suggested_pattern(finding))
    assert_counts({("one.c", 2): 1, ("two.c", 2): 1}, "bin", "raw")


@pytest.mark.follows_fix("binary-given-as-source")
def test_object_option_adds_the_second_binary_to_the_report():
    build_program(is_shared=True)
    make_indexed_profile(collect_profile("bin/app", name="app.profraw"))
    command = "llvm-cov-22 export -format=lcov -instr-profile=all.profdata bin/app {}bin/libwork.so"
    script = write_file("coverage.sh", f"#!/bin/sh\n{command.format('')}\n")
    [option] = extract_flags(get_finding("binary-given-as-source", script, "bin"))

    assert "work.c" not in run_command("sh", script).stdout
    write_file(script, f"#!/bin/sh\n{command.format(option + ' ')}\n")
    assert_fixed("binary-given-as-source", script, "bin")
    assert parse_line_counts(run_command("sh", script)) == get_reported_counts("bin", "app.profraw")
