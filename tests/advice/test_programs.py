"""The fixes for functions that collide between programs."""

import os
import shutil

import pytest

import covlint
from tests.support.advice import (
    assert_counts,
    assert_fixed,
    follow_merge_fix,
    get_finding,
    run_printed_command,
)
from tests.support.checks import run_check
from tests.support.reports import (
    export_lcov,
    export_standard_report,
    measure_actual_counts,
    parse_line_counts,
    run_program,
)
from tests.support.tools import (
    SAMPLES,
    collect_profile,
    compile_with_clang,
    require_tool,
    run_command,
    write_file,
)

BRANCHING_MAIN = """\
int main(int argc, char **argv) {
  if (argc > 1)
    return 1;
  return 0;
}
"""


@pytest.mark.follows_fix("same-name-and-hash")
def test_colliding_functions_are_separated_by_either_fix():
    first = collect_profile(compile_with_clang("first", {"first.c": BRANCHING_MAIN}), "argument")
    second = collect_profile(compile_with_clang("second", {"second.c": BRANCHING_MAIN}))
    finding = get_finding("same-name-and-hash", "first", "second", first, second)
    expected_counts = measure_actual_counts({"first": [first], "second": [second]})

    assert "each program's profiles separately" in finding.fix
    assert_fixed(finding.rule, "second", second)
    assert_counts({("second.c", 3): 0, ("second.c", 4): 1}, "second", second)
    assert follow_merge_fix(finding) == expected_counts


VARIANTS = """\
int CLIP(int value) {
#ifdef STRICT
  if (value > 9)
    value = 9;
#else
  value = value % 10;
#endif
  return value;
}
"""
VARIANT_COUNTS = {("clip.c", 3): 1, ("clip.c", 4): 1, ("clip.c", 6): 1, ("clip.c", 8): 2}


def build_and_run(name, sources, *flags):
    os.makedirs("build", exist_ok=True)
    run_program(compile_with_clang(f"build/{name}", sources, *flags))


def build_variant(name, *flags):
    main = "int CLIP(int);\nint main(void) { return CLIP(20); }\n"
    build_and_run(name, {"clip.c": VARIANTS, "main.c": main}, *flags)


@pytest.mark.follows_fix("built-two-ways")
def test_two_builds_are_merged_or_built_the_same_way():
    build_variant("strict", "-DSTRICT")
    build_variant("loose")
    finding = get_finding("built-two-ways", "build")

    assert follow_merge_fix(finding).items() >= VARIANT_COUNTS.items()
    assert finding.fix.startswith("build both the same way")
    shutil.rmtree("build")
    build_variant("strict", "-DSTRICT")
    build_variant("loose", "-DSTRICT")
    assert_fixed(finding.rule, "build")
    assert_counts({("clip.c", 4): 2, ("clip.c", 8): 2}, "build")


@pytest.mark.follows_fix("hidden-by-if-variant")
def test_variants_of_one_program_are_linked_separately_and_merged():
    compile_with_clang("strict.o", {"clip.c": VARIANTS}, "-c", "-DSTRICT", "-DCLIP=limit")
    compile_with_clang("loose.o", {}, "clip.c", "-c", "-DCLIP=wrap")
    main = "int limit(int), wrap(int);\nint main(void) {{ return {}; }}\n"
    build_and_run("both", {"both.c": main.format("limit(20) + wrap(20)")}, "strict.o", "loose.o")
    finding = get_finding("hidden-by-if-variant", "build")

    assert "`covlint report`" in finding.fix
    assert_counts(VARIANT_COUNTS, "build")
    assert covlint.report("build", jobs=0).findings == []
    assert "link each variant into a separate test program" in finding.fix
    shutil.rmtree("build")
    for name, call in (("strict", "limit(20)"), ("loose", "wrap(20)")):
        build_and_run(name, {f"{name}.c": main.format(call)}, f"{name}.o")
    run_printed_command(finding, "covlint merge", "build", "-o", "cov")
    assert_fixed(finding.rule, "cov")
    exported = export_lcov(["cov/coverage.o"], "cov/coverage.profdata")
    assert parse_line_counts(exported).items() >= VARIANT_COUNTS.items()


@pytest.mark.follows_fix("placeholder-hides-function")
def test_placeholder_is_avoided_by_the_order_of_programs_or_by_merge():
    """clang 22 no longer has this defect, so use the output of clang 19."""
    shutil.copytree(SAMPLES / "tour", "samples/tour")
    programs = ["samples/tour/test_a", "samples/tour/test_b"]
    profiles = [f"{program}.profraw" for program in programs]
    finding = get_finding("placeholder-hides-function", *programs, *profiles)
    expected_counts = {
        ("samples/tour/grade.h", line): count for line, count in ((2, 3), (3, 2), (4, 1), (5, 0))
    }

    assert finding.message.endswith(programs[1])
    assert finding.fix.startswith("pass a program that uses it to llvm-cov first")
    assert_fixed(finding.rule, *programs[::-1], *profiles)
    exported = export_standard_report(programs[::-1], profiles)
    assert parse_line_counts(exported).items() >= expected_counts.items()
    assert follow_merge_fix(finding).items() >= expected_counts.items()


def test_program_that_executes_an_exported_rust_function_is_passed_first():
    write_file("ffi.rs", "#[no_mangle]\npub fn exported() {\n    println!();\n}\n")
    write_file("user.rs", "fn main() {\n    ffi::exported();\n}\n")
    rustc = (require_tool("rustc"), "--edition=2021", "-Cinstrument-coverage", "--out-dir=build")
    run_command(*rustc, "--crate-type=rlib", "ffi.rs")
    run_command(*rustc, "--test", "-Cmetadata=test", "-Clink-dead-code", "ffi.rs")
    run_command(*rustc, "--extern=ffi=build/libffi.rlib", "user.rs")
    programs = ["build/ffi", "build/user"]
    for program in programs:
        run_program(program)
    finding = get_finding("built-two-ways", *programs, "build/profiles")

    assert finding.severity == "error"
    assert finding.fix.startswith("pass build/user to llvm-cov first")
    assert run_check(*programs[::-1], "build/profiles").exit_status("warning") == 0
    exported = export_standard_report(programs[::-1], ["build/profiles"])
    assert parse_line_counts(exported)["ffi.rs", 3] == 1
