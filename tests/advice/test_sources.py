"""The fixes for sources that are missing from the report or the disk, or that have changed."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from covlint.engine.registry import load_rules
from tests.support import tools
from tests.support.advice import (
    assert_counts,
    assert_fixed,
    extract_flags,
    follow_merge_fix,
    get_finding,
    get_findings,
)
from tests.support.marked_sources import build_and_run, rerun_program
from tests.support.tools import COVERAGE_FLAGS, require_tool, run_command, write_file

MAIN = "int get_tax(int);\nint main(void) { return get_tax(0); }\n"
TAX = "int get_tax(int income) {\n  if (income > 9)\n    return 1;\n  return 0;\n}\n"
TAX_COUNTS = {("tax.c", 3): 0, ("tax.c", 4): 1}


@pytest.fixture(autouse=True)
def write_sources(working_directory):
    Path("build").mkdir()
    write_file("main.c", MAIN)
    write_file("tax.c", TAX)


def run_clang(*arguments):
    run_command(require_tool("clang-22"), "-g", *arguments)


def link_and_run(*inputs):
    run_clang(*COVERAGE_FLAGS, "main.c", *inputs, "-o", "build/app")
    rerun_program()


def show_with_llvm_cov(*options):
    profile = tools.make_indexed_profile(*Path("build").rglob("*.profraw"))
    return tools.run_llvm_cov("show", "build/app", f"-instr-profile={profile}", *options)


@pytest.mark.parametrize(
    ("rule", "output_flags"),
    [
        pytest.param(rule, flags, id=rule, marks=pytest.mark.follows_fix(rule))
        for rule, flags in [
            ("uninstrumented-source", ["-c", "-o", "build/tax.o"]),
            ("uninstrumented-library", ["-shared", "-fPIC", "-o", "build/libtax.so"]),
        ]
    ],
)
def test_printed_flags_add_the_source_to_the_report(rule, output_flags):
    run_clang("tax.c", *output_flags)
    link_and_run(output_flags[-1])
    finding = get_finding(rule, "build")
    *flags, ignore_option = extract_flags(finding)

    assert ignore_option == "--ignore-filename-regex"
    assert_fixed(rule, "build", ignore_filename_regex=[r"tax\.c"])
    run_clang(*flags, "tax.c", *output_flags)
    link_and_run(output_flags[-1])
    assert_fixed(rule, "build")
    assert_counts(TAX_COUNTS, "build")


@pytest.mark.follows_fix("uninstrumented-source")
def test_flags_that_are_already_set_are_not_advised():
    command = ["clang-22", *COVERAGE_FLAGS, "-c", "tax.c", "-o", "build/tax.o"]
    entry = {"directory": os.getcwd(), "file": "tax.c", "arguments": command}
    write_file("build/compile_commands.json", json.dumps([entry]))
    run_clang("-c", "tax.c", "-o", "build/tax.o")
    link_and_run("build/tax.o")
    finding = get_finding("uninstrumented-source", "build")

    assert "make a clean build" in finding.fix
    assert "-fcoverage-mapping" not in finding.fix
    run_clang(*command[1:])
    link_and_run("build/tax.o")
    assert_fixed(finding.rule, "build")
    assert_counts(TAX_COUNTS, "build")


@pytest.mark.follows_fix("uninstrumented-source")
def test_printed_flag_adds_a_crate_to_the_report():
    write_file("tax/lib.rs", 'pub fn get_tax(income: usize) {\n    println!("{income}");\n}\n')
    library = require_tool("rustc"), "-g", "--crate-type=rlib", "--crate-name=tax", "tax/lib.rs"
    program = "app.rs", "fn main() { tax::get_tax(1); }\n", "--extern=tax=libtax.rlib"
    run_command(*library)
    build_and_run(*program)
    finding = get_finding("uninstrumented-source", "build")

    run_command(*library, extract_flags(finding)[0])
    build_and_run(*program)
    assert_fixed(finding.rule, "build")
    assert_counts({("tax/lib.rs", 2): 1}, "build")


@pytest.mark.follows_fix("unlinked-source")
def test_unlinked_source_is_added_by_either_fix():
    write_file("main.c", "int main(void) { return 0; }\n")
    run_clang(*COVERAGE_FLAGS, "-c", "tax.c")
    run_command(require_tool("llvm-ar-22"), "rc", "build/libtax.a", "tax.o")
    link_and_run("build/libtax.a")
    finding = get_finding("unlinked-source", "build")

    assert follow_merge_fix(finding)["tax.c", 4] == 0
    assert "call one of its functions from a test" in finding.fix
    write_file("main.c", MAIN)
    link_and_run("build/libtax.a")
    assert_fixed(finding.rule, "build")
    assert_counts(TAX_COUNTS, "build")


@pytest.mark.follows_fix("missing-source")
def test_missing_source_is_fixed_in_each_printed_way():
    link_and_run("tax.c")
    Path("tax.c").unlink()
    finding = get_finding("missing-source", "build")
    [option] = extract_flags(finding)

    assert show_with_llvm_cov().stderr != ""
    assert show_with_llvm_cov(f"{option}=tax").stderr == ""
    assert_fixed(finding.rule, "build", ignore_filename_regex=["tax"])

    assert "restore it" in finding.fix
    write_file("tax.c", TAX)
    assert_fixed(finding.rule, "build")

    assert "renamed or deleted on purpose, rebuild" in finding.fix
    Path("tax.c").rename("rates.c")
    link_and_run("rates.c")
    assert_fixed(finding.rule, "build")
    assert_counts({("rates.c", 4): 1}, "build")


@pytest.mark.follows_fix("moved-sources")
def test_printed_path_equivalence_locates_moved_sources():
    link_and_run("tax.c", f"-fcoverage-prefix-map={os.getcwd()}=/absent checkout")
    finding = get_finding("moved-sources", "build")
    llvm_option, option = (word for word in shlex.split(finding.fix) if word.startswith("-"))

    assert "return 1;" not in show_with_llvm_cov().stdout
    assert "return 1;" in show_with_llvm_cov(llvm_option).stdout
    assert "no findings" in tools.run_covlint("check", "build", option).stdout


@pytest.mark.follows_fix("no-sources")
def test_sources_are_found_from_their_directory(monkeypatch, tmp_path_factory):
    link_and_run("tax.c", "-fcoverage-prefix-map=" + os.getcwd() + "=/absent")
    source_directory, directory = os.getcwd(), tmp_path_factory.mktemp("audit")
    shutil.move("build", directory)
    monkeypatch.chdir(directory)
    get_finding("no-sources", "build", ignore=[])

    assert "`--path-equivalence`" in load_rules()["no-sources"].explanation
    equivalence = [("/absent", source_directory)]
    assert_fixed("no-sources", "build", ignore=[], path_equivalence=equivalence)


@pytest.mark.follows_fix("changed-source")
@pytest.mark.parametrize("is_linked_after_edit", [False, True])
def test_rebuild_matches_a_changed_source(is_linked_after_edit):
    run_clang(*COVERAGE_FLAGS, "-c", "tax.c")
    link_and_run("tax.o")
    write_file("tax.c", "\n" + TAX)
    if is_linked_after_edit:
        link_and_run("tax.o")
    finding = get_finding("changed-source", "build")

    assert ("has changed" in finding.message) != is_linked_after_edit
    assert ("reused an object" in (finding.cause or "")) == is_linked_after_edit
    assert finding.fix.startswith("make a clean build" if is_linked_after_edit else "rebuild")
    link_and_run("tax.c")
    assert_fixed(finding.rule, "build")
    assert_counts({("tax.c", 4): 0, ("tax.c", 5): 1}, "build")


@pytest.mark.follows_fix("source-under-two-paths")
def test_one_include_directory_lists_a_header_once():
    write_file("include/rate.h", "static int get_rate(void) {\n  return 2;\n}\n")
    Path("alias").symlink_to("include")
    write_file("main.c", '#include "include/rate.h"\n' + MAIN.replace("(0)", "(get_rate())"))
    write_file("tax.c", "#include <rate.h>\n" + TAX.replace("9", "get_rate()"))
    link_and_run("tax.c", "-Ialias")
    finding = get_finding("source-under-two-paths", "build")

    assert "use only one of them in the build's include directories" in finding.fix
    link_and_run("tax.c", "-Iinclude")
    assert_fixed(finding.rule, "build")
    assert re.findall(r"(\d+)\|  return 2;", show_with_llvm_cov().stdout)[0] == "2"


def test_library_with_a_renamed_mapping_is_not_said_to_lack_the_flags():
    statements = ".cov_a : { *(__llvm_covmap) } .cov_b : { *(__llvm_covfun) }"
    script = write_file("rename.ld", f"SECTIONS {{ {statements} }} INSERT AFTER .comment;")
    run_clang(*COVERAGE_FLAGS, "tax.c", "-shared", "-fPIC", f"-Wl,-T,{script}", "-o", "libtax.so")
    link_and_run(os.path.abspath("libtax.so"))

    assert "pass the library" in get_finding("uninstrumented-library", "build").fix
    assert "KEEP" in get_finding("no-coverage-mapping", "build", "libtax.so").fix
    assert get_findings("uninstrumented-library", "build", "libtax.so") == []
