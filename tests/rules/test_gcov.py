"""gcov notes and data from clang 22 and gcc."""

import shutil
import struct
from pathlib import Path

import pytest

from covlint.engine.registry import load_rules
from tests.support import craft, programs, tools
from tests.support.checks import get_rule_names, get_single_finding, run_check

FORKING_SOURCE = """\
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
static int work(int n) { return n % 2 ? n : -n; }
int main(void) {
  for (int i = 0; i < 8; i++) {
    pid_t pid = fork();
    if (pid == 0) {
      if (i % 2) exit(work(i) == 99);
      return work(i) == 99;
    }
  }
  while (wait(NULL) > 0) {}
  return 0;
}
"""
for_each_compiler = pytest.mark.parametrize("compiler", ["clang-22", "gcc"])


def build_and_run(compiler, source=programs.C, *flags, run_count=1, env=None):
    tools.run_command(
        tools.require_tool(compiler), "--coverage", *flags, "-c", tools.write_file("app.c", source)
    )
    tools.run_command(compiler, "--coverage", "app.o", "-o", "app")
    for _ in range(run_count):
        tools.run_command("./app", env=env)


def run_gcov(compiler, path="app.gcda"):
    result = tools.run_command(
        *(
            [tools.require_tool("gcov")]
            if compiler == "gcc"
            else [tools.require_tool("llvm-cov-22"), "gcov"]
        ),
        "-t",
        path,
        check=False,
    )
    return result.stdout + result.stderr


def get_tool_messages(finding):
    return load_rules()[finding.rule].messages


@for_each_compiler
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_data_of_forked_processes_is_valid_and_every_truncation_is_reported(compiler, level):
    build_and_run(compiler, FORKING_SOURCE, level)
    assert get_rule_names("app.gcno", "app.gcda") == []

    contents = Path("app.gcda").read_bytes()
    for length in range(len(contents)):
        tools.write_file("app.gcda", contents[:length])
        assert get_rule_names("app.gcno", "app.gcda") == ["damaged-gcov-file"], length


@for_each_compiler
def test_exceptions_and_inline_functions_have_no_findings(compiler):
    driver = tools.require_tool({"gcc": "g++", "clang-22": "clang++-22"}[compiler])
    tools.run_command(
        driver,
        "--coverage",
        "-c",
        *[tools.write_file(name, text) for name, text in programs.CPP.items()][1:],
    )
    tools.run_command(driver, "--coverage", "one.o", "two.o", "-o", "app")
    tools.run_command("./app", *["throws"] * 101, check=False)
    tools.run_command("./app")

    assert get_rule_names(".", expect_runs=2) == []


def test_arcs_that_clang_omits_are_not_lost_increments():
    source = (
        "#include <map>\nint main() { std::map<int, int> m;"
        " for (int i = 0; i < 20; i++) m[i % 5]++; }"
    )
    tools.run_command(
        tools.require_tool("clang++-22"), "--coverage", "-c", tools.write_file("app.cpp", source)
    )
    tools.run_command("clang++-22", "--coverage", "app.o", "-o", "app")
    tools.run_command("./app")

    assert get_rule_names("app.gcda") == []


@for_each_compiler
def test_exit_inside_a_call_is_not_a_warning(compiler):
    exit_source = "void exit(int);\nvoid leave(int x) { if (x > 1) exit(0); }\n"
    build_and_run(
        compiler,
        exit_source + "int main(void) { for (int i = 0; i < 5; i++) if (i % 2 == 0) leave(i); }",
    )

    assert run_check("app.gcda").exit_status("warning") == 0


@for_each_compiler
def test_data_from_another_build_is_stale(compiler):
    build_and_run(compiler)
    build_and_run(compiler, programs.C.replace("return x;", "if (x) x++; return x;"), run_count=0)
    finding = get_single_finding("app.gcda")

    assert finding.rule == "stale-gcov-data"
    assert any(message in run_gcov(compiler) for message in get_tool_messages(finding))


def test_clang_restamps_data_that_it_cannot_merge():
    build_and_run("clang-22")
    build_and_run(
        "clang-22", programs.C.replace("return x ? 1 : 2;", "if (x > 4) x--; return x ? 1 : 2;")
    )
    findings = run_check("app.gcno", "app.gcda").findings

    assert Path("app.gcno").read_bytes()[4:12] == Path("app.gcda").read_bytes()[4:12]
    assert findings[0].rule in ("mismatched-gcov-function", "damaged-gcov-file")
    assert "mismatch" in run_gcov("clang-22")


@for_each_compiler
def test_changed_checksum_is_a_function_mismatch(compiler):
    build_and_run(compiler)
    data = Path("app.gcda").read_bytes()
    tools.write_file(
        "app.gcda",
        craft.patch_bytes(
            data,
            data.index(struct.pack("<II", 0x01000000, 12 if compiler == "gcc" else 3)) + 12,
            b"\xaa\xbb",
        ),
    )
    finding = get_single_finding("app.gcda")

    assert (finding.rule, finding.file.endswith("app.c")) == ("mismatched-gcov-function", True)
    assert any(message in run_gcov(compiler) for message in get_tool_messages(finding))


def test_gcc_data_may_omit_a_function():
    build_and_run("gcc")
    data = Path("app.gcda").read_bytes()
    last_function_offset = data.rindex(struct.pack("<II", 0x01000000, 12))
    tools.write_file("app.gcda", data[:last_function_offset] + bytes(4))

    assert get_rule_names("app.gcda") == []
    assert tools.run_command("gcov", "-n", "app.gcda").stderr == ""


@for_each_compiler
def test_data_written_twice_is_a_warning(compiler):
    build_and_run(compiler)
    original_output = run_gcov(compiler)
    tools.write_file("app.gcda", Path("app.gcda").read_bytes() * 2)

    assert (get_single_finding("app.gcda").rule, get_single_finding("app.gcda").severity) == (
        "damaged-gcov-file",
        "warning",
    )
    assert run_gcov(compiler) == original_output


def test_lost_increment_causes_a_negative_arc():
    build_and_run(
        "gcc",
        "int main(int c, char **v) {\nif (c > 1)\nc++;\nelse\nc--;\n"
        "while (c++ < 5)\nif (c > 1)\nv++;\nreturn 0; }",
    )
    data = Path("app.gcda").read_bytes()
    counts_offset = data.index(struct.pack("<I", 0x01A10000)) + 8
    negative_count = 0
    for offset in range(counts_offset, counts_offset + data[counts_offset - 4], 8):
        tools.write_file("app.gcda", craft.patch_bytes(data, offset, struct.pack("<Q", 1000)))
        is_negative = '"count": -' in tools.run_command("gcov", "-tjb", "app.gcda").stdout
        assert get_rule_names("app.gcda") == ["negative-arc"] * is_negative
        negative_count += is_negative
    assert negative_count


@for_each_compiler
def test_run_count_must_match_expect_runs(compiler):
    build_and_run(compiler, run_count=3)

    assert "Runs:3" in run_gcov(compiler)
    assert get_rule_names("app.gcda", expect_runs=3) == []
    assert get_rule_names("app.gcda", expect_runs=4) == ["unexpected-run-count"]


@for_each_compiler
def test_data_moved_by_gcov_prefix_requires_its_notes(compiler):
    build_and_run(compiler, env={"GCOV_PREFIX": "moved", "GCOV_PREFIX_STRIP": "1"})

    assert get_rule_names("moved") == ["missing-gcov-notes"]
    assert get_rule_names(".") == []


def test_moved_data_matches_the_notes_with_the_same_directory_suffix():
    for name, sample in (("a", "ok-gcov-clang22"), ("b", "ok-gcov-clang13")):
        for directory, file in ((f"build/{name}", "app.gcno"), (f"moved/x/{name}", "app.gcda")):
            tools.write_file(
                f"{directory}/{file}", (tools.SAMPLES / "gcov" / sample / file).read_bytes()
            )

    assert get_rule_names("build", "moved") == []


def test_binary_without_a_mapping_is_a_note_beside_gcov_files():
    build_and_run("clang-22")

    assert (
        get_single_finding("app", "app.gcno").rule,
        get_single_finding("app", "app.gcno").severity,
    ) == (
        "gcov-binary",
        "note",
    )
    assert "gcov" in get_single_finding("app").cause


@pytest.mark.parametrize(
    "sample",
    ["clang9", "clang13", "clang22", "clang23", "gcc8", "gcc11-1", "gcc11", "gcc12", "gcc15"],
)
def test_unreadable_gcov_files_match_llvm_cov(sample):
    shutil.copytree(tools.SAMPLES / f"gcov/ok-gcov-{sample}", ".", dirs_exist_ok=True)
    unreadable_notes = [
        finding
        for finding in run_check("app.gcno", llvm=22).findings
        if finding.rule == "unreadable-gcov-notes"
    ]

    assert bool(unreadable_notes) == ("Invalid .gcno File!" in run_gcov("clang-22"))
    is_data_unreadable = "unreadable-gcov-data" in get_rule_names("app.gcda", llvm=22)
    assert is_data_unreadable == ("GCOV_TAG_COUNTER_ARCS mismatch" in run_gcov("clang-22"))
