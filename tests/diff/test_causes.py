"""The cause that `diff` gives a line which has stopped running, or has left the report."""

import os
import shutil

import pytest

import covlint
from tests.diff.projects import (
    SIGN,
    TWICE,
    build_program,
    get_programs,
    make_test,
    replace_text,
    run_diff,
    store_base,
    summarize_changes,
    write_sources,
)
from tests.support import tools


@pytest.fixture
def two_tests():
    """Both programs call `sign`, and only `negative` executes its lines 3 and 4."""
    write_sources(
        {"sign.c": SIGN, "negative.c": make_test("sign(-1)"), "positive.c": make_test("sign(1)")}
    )
    build_program("negative", "negative.c", "sign.c")
    build_program("positive", "positive.c", "sign.c")
    store_base()
    build_program("positive", "positive.c", "sign.c")


def test_program_without_a_profile_fails_until_it_runs(two_tests):
    build_program("negative", "negative.c", "sign.c", run=False)
    diff = run_diff()

    assert summarize_changes(diff) == {
        "program-missing negative.c": [3, 4, 5, 6],
        "program-missing sign.c": [3, 4],
    }
    assert (get_programs(diff, "sign.c"), diff.exit_status()) == ({("negative",)}, 1)
    tools.collect_profile("build/negative")
    assert run_diff().changes == []


def test_unbuilt_program_fails_until_its_source_is_deleted(two_tests):
    assert summarize_changes(run_diff())["program-missing sign.c"] == [3, 4]
    os.remove("negative.c")
    diff = run_diff()

    assert summarize_changes(diff) == {
        "removed negative.c": [3, 4, 5, 6],
        "no-longer-run sign.c": [3, 4],
    }
    assert (get_programs(diff, "sign.c"), diff.exit_status()) == ({("negative",)}, 0)


def test_renamed_and_edited_program_is_not_missing(two_tests):
    replace_text("negative.c", "sign(-1)", "sign(0)")
    build_program("zero", "negative.c", "sign.c")
    diff = run_diff()
    change = next(change for change in diff.changes if change.file == "sign.c")

    assert (change.cause, change.programs, diff.exit_status()) == (
        "no-longer-run",
        ("negative",),
        0,
    )
    assert "`value < 0` on line 2" in change.reason


def test_programs_with_one_name_are_identified_by_their_sources():
    write_sources({"sign.c": SIGN, "a.c": make_test("sign(-1)"), "b.c": make_test("sign(1)")})
    for runs_first in (True, False):
        for name in ("a", "b"):
            os.makedirs(f"build/{name}")
            build_program(f"{name}/check", f"{name}.c", "sign.c", run=runs_first or name == "b")
        if runs_first:
            store_base()

    assert summarize_changes(run_diff())["program-missing sign.c"] == [3, 4]


def test_line_of_a_shared_library_names_the_missing_program():
    write_sources({"sign.c": SIGN, "a.c": make_test("sign(-1)"), "b.c": make_test("sign(1)")})
    for version, tests in ((1, "ab"), (2, "b")):
        library = f"libsign.so.{version}"
        build_program(library, "-shared", "-fPIC", "sign.c", run=False)
        for name in "ab":
            build_program(name, f"{name}.c", os.path.abspath(f"build/{library}"), run=False)
        for name in tests:
            tools.collect_profile(f"build/{name}", name="build/%m-%p.profraw")
        if version == 1:
            store_base()
    diff = run_diff()

    assert summarize_changes(diff)["program-missing sign.c"] == [3, 4]
    assert (get_programs(diff, "sign.c"), diff.missing_programs) == ({("a",)}, ["a"])


def test_outdated_program_in_the_build_does_not_hide_the_text_of_a_source(two_tests):
    build_program("negative", "negative.c", "sign.c", run=False)
    os.remove("negative.c")
    replace_text("sign.c", "int sign", "// The sign of a number.\n\nint sign")
    os.remove("build/positive.profraw")
    build_program("positive", "positive.c", "sign.c")
    diff = run_diff()

    assert summarize_changes(diff)["no-longer-run sign.c"] == [5, 6]
    assert (diff.notes, diff.exit_status()) == ([], 0)


def test_same_build_with_another_input_is_unstable():
    source = (
        "int main(int count, char **words) {\n  if (count > 1)\n    return 1;\n  return 0;\n}\n"
    )
    write_sources({"app.c": source})
    build_program("app", "app.c")
    covlint.merge("build", "base", jobs=0)
    tools.collect_profile("build/app", "argument")

    assert summarize_changes(run_diff()) == {"unstable app.c": [3, 4]}


@pytest.mark.parametrize(
    "source", [TWICE, f"#ifdef __linux__\n{TWICE}#endif\n"], ids=["plain", "conditional"]
)
def test_source_without_flags_fails_until_it_is_ignored(source):
    write_sources({"twice.c": source, "app.c": make_test("twice(1)")})
    build_program("app", "app.c", "twice.c")
    store_base()
    tools.compile_with_clang("twice.o", {}, "-c", "twice.c", coverage=())
    build_program("app", "app.c", "twice.o")
    diff = run_diff()

    assert (list(summarize_changes(diff)), diff.lost_line_count) == (["not-measured twice.c"], 4)
    assert run_diff(ignore_filename_regex="twice").exit_status() == 0


def test_source_that_is_no_longer_linked_is_not_measured():
    write_sources({"twice.c": TWICE, "app.c": make_test()})
    build_program("app", "app.c", "twice.c")
    store_base()
    build_program("app", "app.c")

    assert summarize_changes(run_diff()) == {"not-measured twice.c": [1, 2, 3, 4]}


@pytest.mark.parametrize("other_code", ["", SIGN], ids=["whole-file", "one-function"])
@pytest.mark.parametrize(
    ("prefix", "suffix"),
    [
        ("#if 0\n", "#endif\n"),
        ("/*\n", "*/\n"),
        ("__attribute__((no_profile_instrument_function))\n", ""),
        ("// LCOV_EXCL_START\n", "// LCOV_EXCL_STOP\n"),
    ],
    ids=["preprocessor", "comment", "attribute", "marker"],
)
def test_disabled_function_is_excluded(other_code, prefix, suffix):
    write_sources({"twice.c": TWICE + other_code, "app.c": make_test()})
    build_program("app", "app.c", "twice.c")
    store_base()
    write_sources({"twice.c": prefix + TWICE + suffix + other_code})
    build_program("app", "app.c", "twice.c")

    assert summarize_changes(run_diff()) == {"excluded twice.c": [2, 3, 4, 5]}


@pytest.mark.parametrize("other_code", ["", SIGN], ids=["whole-file", "one-function"])
def test_build_option_excludes_lines_and_measures_them_again(other_code):
    write_sources({"twice.c": f"#ifdef FEATURE\n{TWICE}#endif\n{other_code}", "app.c": make_test()})
    build_program("app", "app.c", "twice.c", "-DFEATURE")
    covlint.merge("build", "enabled", jobs=0)
    build_program("app", "app.c", "twice.c")

    diff = covlint.diff("enabled", "build", jobs=0)

    assert summarize_changes(diff) == {"excluded twice.c": [2, 3, 4, 5]}
    if other_code:
        store_base()
        assert summarize_changes(run_diff("enabled")) == {"newly-measured twice.c": [2, 3, 4, 5]}


def test_macro_and_template_without_a_use_are_excluded():
    header = "#define HALVE(x) ((x) / 2)\ntemplate <class T> T negate(T x) {\n  return -x;\n}\n"
    source = '#include "math.h"\nint main() {\n  int sum = HALVE(negate(4));\n  return 0;\n}\n'
    write_sources({"math.h": header, "app.cpp": source})
    build_program("app", "app.cpp")
    store_base()
    replace_text("app.cpp", "HALVE(negate(4))", "-2")
    build_program("app", "app.cpp")
    diff = run_diff()

    assert (summarize_changes(diff)["excluded math.h"], diff.exit_status()) == ([1, 2, 3, 4], 0)


def test_rust_cfg_excludes_a_function_and_a_module():
    main = "#[cfg(extra)]\nmod extra;\n#[cfg(extra)]\nfn spare() -> u8 {\n    1\n}\nfn main() {}\n"
    write_sources({"main.rs": main, "extra.rs": "pub fn answer() -> u8 {\n    42\n}\n"})
    build_program("app", "main.rs", "--cfg", "extra")
    store_base()
    build_program("app", "main.rs")

    assert summarize_changes(run_diff()) == {
        "excluded extra.rs": [1, 2, 3],
        "excluded main.rs": [4, 5, 6],
    }


def test_absent_source_is_undecided_without_a_checkout(monkeypatch):
    os.makedirs("checkout/.git")
    monkeypatch.chdir("checkout")
    write_sources({"twice.c": TWICE, "app.c": make_test()})
    build_program("app", "app.c", "twice.c")
    covlint.merge("build", "../base", jobs=0)
    build_program("app", "app.c")
    covlint.merge("build", "../head", jobs=0)
    monkeypatch.chdir("..")
    shutil.rmtree("checkout")
    diff = run_diff("head")

    assert diff.exit_status() == 1
    assert "twice.c: either deleted, or no longer measured" in diff.notes[0]


@pytest.mark.parametrize("options", [["-c"], ["-shared", "-fPIC"]], ids=["object", "library"])
def test_source_that_gains_the_flags_is_newly_measured_and_passes(options):
    write_sources({"twice.c": TWICE, "app.c": make_test("twice(1)")})
    name = "twice.o" if "-c" in options else "libtwice.so"
    for flags in ((), tools.COVERAGE_FLAGS):
        build_program(name, "-g", *options, "twice.c", run=False, coverage=flags)
        build_program("app", "app.c", os.path.abspath(f"build/{name}"), run=False)
        tools.collect_profile("build/app", name="build/%m.profraw")
        if not flags:
            store_base()
    diff = run_diff()

    assert summarize_changes(diff) == {"newly-measured twice.c": [1, 2, 3, 4]}
    assert (diff.exit_status(), "is incomplete" in diff.notes[0]) == (0, True)
