"""The fixes for profiles and programs that do not belong together."""

import os
import shutil
from glob import glob

import pytest

from tests.support.advice import (
    assert_counts,
    assert_fixed,
    extract_command,
    extract_flags,
    follow_merge_fix,
    get_finding,
    get_findings,
)
from tests.support.reports import export_lcov, parse_line_counts, run_program
from tests.support.tools import (
    COVERAGE_FLAGS,
    collect_profile,
    compile_with_clang,
    make_indexed_profile,
    merge_profiles,
    require_tool,
    run_command,
    write_file,
)

BUILD_ID = "-Wl,--build-id"
APP = "int main(int argc, char **argv) {\n  if (argc > %d)\n    return 1;\n  return 0;\n}\n"
TOOL = "void work(void) {\n}\nvoid f(void) {}\nvoid g(void) {}\nint main(void) {\n  work();\n}\n"
APP_COUNTS = {("app.c", 3): 0, ("app.c", 4): 1}
follows_fix = pytest.mark.follows_fix


def build_program(name, source, *flags):
    os.makedirs("build", exist_ok=True)
    return compile_with_clang(f"build/{name}", {f"{name}.c": source}, *(flags or [BUILD_ID]))


def backdate_files(*patterns):
    for path in (path for pattern in patterns for path in glob(pattern)):
        modification_time = os.path.getmtime(path) - 3600
        os.utime(path, (modification_time, modification_time))


def rerun_tests(*programs):
    shutil.rmtree("build/profiles")
    for program in programs:
        run_program(program)


@follows_fix("stale-profile")
def test_stale_profile_is_replaced_by_a_new_run():
    run_program(build_program("app", APP % 0))
    backdate_files("build/profiles/*")
    app = build_program("app", APP % 1)
    finding = get_finding("stale-profile", "build")

    assert finding.fix.endswith("delete the old profiles and run the tests again")
    rerun_tests(app)
    assert_fixed(finding.rule, "build")
    assert_counts(APP_COUNTS, "build")


@follows_fix("stale-profile")
def test_build_id_confirms_a_profile_that_is_older_than_its_program():
    run_program(build_program("app", APP % 1, "-Wl,--build-id=none"))
    backdate_files("build/profiles/*")
    finding = get_finding("stale-profile", "build")

    rerun_tests(build_program("app", APP % 1, *extract_flags(finding)))
    backdate_files("build/profiles/*")
    assert_fixed(finding.rule, "build")
    assert_counts(APP_COUNTS, "build")


@follows_fix("profile-from-other-build")
def test_profile_from_other_sources_is_excluded():
    os.rename(build_program("app", APP % 0), "other")
    run_program(build_program("app", APP % 1))
    run_program("other")
    finding = get_finding("profile-from-other-build", "build")

    assert extract_flags(finding) == ["--exclude"]
    assert_fixed(finding.rule, "build", exclude=[finding.path])
    assert_counts(APP_COUNTS, "build", exclude=[finding.path])


@follows_fix("orphan-profile")
def test_orphan_profile_gets_its_program_or_is_excluded():
    app, tool = build_program("app", APP % 1), build_program("tool", TOOL)
    run_program(app)
    run_program(tool)
    finding = get_finding("orphan-profile", app, "build/profiles")

    assert "pass the binary that wrote it" in finding.fix
    assert_fixed(finding.rule, app, tool, "build/profiles")
    assert_counts(APP_COUNTS | {("tool.c", 2): 1}, app, tool, "build/profiles")
    assert extract_flags(finding) == ["--exclude"]
    assert_fixed(finding.rule, app, "build/profiles", exclude=[finding.path])


@follows_fix("unprofiled-binary")
def test_program_that_no_test_runs_is_excluded():
    run_program(build_program("app", APP % 1))
    build_program("tool", TOOL)
    finding = get_finding("unprofiled-binary", "build")

    assert finding.cause.startswith("(1) no test ran it; or (2) it crashed")
    assert finding.fix.partition("; (2)")[0].endswith("with --exclude")
    assert_fixed(finding.rule, "build", exclude=[finding.path])
    assert_counts(APP_COUNTS | {("tool.c", 2): None}, "build", exclude=[finding.path])


@follows_fix("forgotten-library")
def test_forgotten_library_is_passed_too():
    compile_with_clang("libwork.so", {"work.c": "void work(void) {\n}\n"}, "-shared", BUILD_ID)
    source = "void work(void);\nint main(void) { work(); }\n"
    run_program(build_program("app", source, "-L.", "-lwork", "-Wl,-rpath,$ORIGIN/.."))
    finding = get_finding("forgotten-library", "build")

    assert finding.fix.startswith("pass it to covlint too")
    assert_fixed(finding.rule, "build", finding.path)
    assert_counts({("work.c", 2): 1}, "build", finding.path)


@follows_fix("superseded-binary")
def test_superseded_program_is_deleted_with_its_profiles():
    os.renames(build_program("app", f"\n\n{APP % 0}"), "build/old/app")
    old_profile = collect_profile("build/old/app")
    backdate_files("build/old/*")
    collect_profile(build_program("app", APP % 1))
    finding = get_finding("superseded-binary", "build")

    assert finding.fix == "delete it and its profiles"
    os.remove(finding.path)
    os.remove(old_profile)
    assert_fixed(finding.rule, "build")
    assert_counts(APP_COUNTS, "build")


def make_branching_source(branch_count):
    branches = "".join(f"if (argc == {index + 2}) argc++; " for index in range(branch_count))
    return f"int main(int argc, char **argv) {{\n{branches}\nreturn 0;\n}}\n"


@pytest.mark.parametrize(
    ("rule", "branch_count"),
    [
        pytest.param("mismatched-function", 2, marks=follows_fix("mismatched-function")),
        # For this count, clang 14's structural hash has bit 60 set.
        pytest.param("silent-mismatch", 11, marks=follows_fix("silent-mismatch")),
    ],
)
def test_changed_function_matches_after_a_new_run(rule, branch_count):
    def build_app(count):
        source = write_file("app.c", make_branching_source(count))
        run_command(require_tool("clang-14"), *COVERAGE_FLAGS, source, "-o", "app")

    def run_tests():
        assert merge_profiles("all.profdata", collect_profile("app"), release=14).status == 0

    build_app(1)
    run_tests()
    build_app(branch_count)

    assert get_finding(rule, "app", "all.profdata", llvm=22).fix.endswith("run the tests again")
    run_tests()
    assert_fixed(rule, "app", "all.profdata", llvm=22)
    assert parse_line_counts(export_lcov(["app"], "all.profdata"))["app.c", 3] == 1


@follows_fix("counter-count-conflict", "too-few-counts")
@pytest.mark.parametrize("rule", ["counter-count-conflict", "too-few-counts"])
def test_functions_with_one_hash_and_other_counters_are_merged_separately(rule):
    for name, condition in ("a_few", "x && (y || z)"), ("b_many", "(x || y) && z"):
        source = f"int test(int x, int y, int z) {{\n  return {condition};\n}}\n"
        collect_profile(build_program(name, source + "int main(void) { test(1, 1, 1); }\n"))
    finding = get_finding(rule, "build")

    assert finding.fix.endswith("merge each program's profiles separately")
    profile = make_indexed_profile("build/b_many.profraw")
    assert_fixed(rule, "build/b_many", profile)
    assert parse_line_counts(export_lcov(["build/b_many"], profile))["b_many.c", 2] == 1
    assert follow_merge_fix(finding)["b_many.c", 2] == 1


@follows_fix("dropped-when-absent")
def test_unexecuted_function_is_kept_without_sparse_or_by_llvm_22():
    def export_unused_count(release):
        exported = export_lcov(["build/app"], "all.profdata", release=release)
        return parse_line_counts(exported).get(("app.c", 2))

    # Only the false side of the constant condition has a counter. LLVM 19 reads a text profile.
    app = build_program("app", "int unused(int x) {\n  return x || 0;\n}\n" + APP % 1)
    text_profile = make_indexed_profile("--text", collect_profile(app), name="all.proftext")
    assert merge_profiles("all.profdata", "-sparse", text_profile, release=19).status == 0
    finding = get_finding("dropped-when-absent", app, "all.profdata", llvm=19)

    assert finding.fix == "merge without -sparse, or use llvm-cov 22"
    assert (export_unused_count(19), export_unused_count(22)) == (None, 0)
    assert_fixed(finding.rule, app, "all.profdata", llvm=22)
    assert merge_profiles("all.profdata", text_profile, release=19).status == 0
    assert_fixed(finding.rule, app, "all.profdata", llvm=19)
    assert export_unused_count(19) == 0


def run_doctests(arguments, persist_flags):
    environment = {
        "LLVM_PROFILE_FILE": os.path.abspath("build/profiles/%m-%p.profraw"),
        "CARGO_TARGET_DIR": "build/target",
        "RUSTFLAGS": "-Cinstrument-coverage",
        "RUSTDOCFLAGS": f"-Cinstrument-coverage {persist_flags}",
        "RUSTC_BOOTSTRAP": 1,
    }
    run_command(require_tool("cargo"), *arguments, "--offline", env=environment)


@follows_fix("orphan-profile")
def test_doctests_of_a_workspace_are_kept_in_a_directory_for_each_crate():
    crates = "alpha", "beta"
    persist_flags = f"-Zunstable-options --persist-doctests {os.getcwd()}/build/doctests"
    write_file("Cargo.toml", f'[workspace]\nmembers = {list(crates)}\nresolver = "3"\n')
    for crate in crates:
        write_file(f"{crate}/Cargo.toml", f'[package]\nname = "{crate}"\nedition = "2024"\n')
        doctest = f"/// ```\n/// {crate}::work();\n/// ```\n"
        write_file(f"{crate}/src/lib.rs", f"{doctest}pub fn work() {{\n}}\n")
    run_doctests(["test", "--doc"], persist_flags)
    findings = get_findings("orphan-profile", "build")

    assert findings[0].message.endswith("has counts for alpha/src/lib.rs")
    assert "the same rust_out" in findings[0].cause
    shutil.rmtree("build/profiles")
    shutil.rmtree("build/doctests")
    for crate in crates:
        _, *arguments = extract_command(findings[0].fix.replace("CRATE", crate), "cargo")
        run_doctests(arguments, f"{persist_flags}/{crate}")
    assert_fixed("orphan-profile", "build")
    assert_counts({(f"{crate}/src/lib.rs", 5): 1 for crate in crates}, "build")
