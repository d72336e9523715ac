"""One source that is built in several ways: the findings, and llvm-cov on the merged artifact."""

import json
import os

import pytest

import covlint
from tests.support.reports import (
    export_merged_report,
    export_standard_report,
    parse_line_counts,
    run_program,
)
from tests.support.tools import compile_with_clang, run_llvm_cov

DEBUG_CHECK = """\
int step(int value) {
#ifndef NDEBUG
  if (value < 0) {
    value = 0;
    value++;
  }
#endif
  return value + 1;
}
int main(void) { return step(1); }
"""
TWO_WIDTHS = """\
int PUT(int value) {
#if WIDTH == 8
  value &= 0xff;
#else
  value &= 0xffff;
#endif
  return value;
}
"""


@pytest.fixture(autouse=True)
def _make_build_directory():
    os.mkdir("build")


def build_and_run(name, sources, *flags, arguments=()):
    run_program(compile_with_clang(f"build/{name}", sources, "-Wl,--build-id", *flags), *arguments)


def merge_build(**options):
    return covlint.merge("build", "cov", jobs=0, **options)


def get_line_totals(artifact):
    options = ("-summary-only", "-num-threads=1", f"-instr-profile={artifact.profile}")
    totals = json.loads(run_llvm_cov("export", artifact.object, *options).stdout)["data"][0][
        "totals"
    ]
    return totals["lines"]["covered"], totals["lines"]["count"]


def count_lcov_lines(artifact):
    counts = parse_line_counts(export_merged_report(artifact)).values()
    return sum(map(bool, counts)), len(counts)


def get_severities():
    return {finding.rule: finding.severity for finding in covlint.check("build", jobs=0).findings}


def compile_widths():
    return [
        compile_with_clang(
            f"build/put{n}.o", {"put.c": TWO_WIDTHS}, "-c", f"-DWIDTH={n}", f"-DPUT=put{n}"
        )
        for n in (8, 16)
    ]


def test_lines_that_no_build_executed_are_uncovered_in_the_totals():
    build_and_run("debug", {"step.c": DEBUG_CHECK})
    build_and_run("release", {"step.c": DEBUG_CHECK}, "-DNDEBUG")
    artifact = merge_build()

    assert get_line_totals(artifact) == count_lcov_lines(artifact) == (7, 10)


def test_fully_covered_build_does_not_hide_the_uncovered_lines_of_another():
    source = (
        "int main(int argc, char **argv) {\n#ifdef LONG\n  argc++;\n  argc++;\n  argc++;\n"
        "#else\n  if (argc > 5)\n    return 1;\n#endif\n  return 0;\n}\n"
    )
    build_and_run("long", {"app.c": source}, "-DLONG")
    build_and_run("short", {"app.c": source})
    artifact = merge_build()

    covered_count, line_count = get_line_totals(artifact)
    assert (covered_count, line_count) == count_lcov_lines(artifact)
    assert line_count - covered_count == 1


def test_builds_that_differ_only_in_a_macro_add_up_in_the_totals():
    source = (
        "#ifdef VERBOSE\n#define LOG(x) ((x) ? 1 : 2)\n#else\n#define LOG(x) 0\n#endif\n"
        "int main(int argc, char **argv) {\n  int r = 1 + LOG(argc);\n"
        "  if (argc > 1)\n    r++;\n  else\n    r--;\n  return r;\n}\n"
    )
    build_and_run("verbose", {"app.c": source}, "-DVERBOSE", arguments=["x"])
    build_and_run("quiet", {"app.c": source})

    assert get_line_totals(merge_build()) == (8, 8)


def test_artifact_with_two_builds_adds_up_with_later_profiles():
    build_and_run("debug", {"step.c": DEBUG_CHECK})
    build_and_run("release", {"step.c": DEBUG_CHECK}, "-DNDEBUG")
    first_counts = parse_line_counts(export_merged_report(merge_build()))
    os.rename("build/profiles", "merged-profiles")
    run_program("build/debug")

    artifact = covlint.merge(["cov", "build"], "again", jobs=0)
    counts = parse_line_counts(export_merged_report(artifact))

    assert counts.keys() == first_counts.keys()
    assert [counts["step.c", line] for line in (1, 3, 4, 8)] == [3, 2, 0, 3]
    assert get_line_totals(artifact) == (7, 10)


def test_variants_in_one_program_are_a_warning_and_never_show_zero():
    objects = compile_widths()
    test_source = "int put8(int), put16(int);\nint main(void) { return put8(1) + put16(1); }\n"
    build_and_run("test", {"test.c": test_source}, *objects)
    assert ("put.c", 3) not in parse_line_counts(
        export_standard_report(["build/test"], ["build/profiles"])
    )
    assert get_severities() == {"hidden-by-if-variant": "warning"}

    compile_with_clang("build/a_tool", {"tool.c": "int main(void) { return 0; }\n"}, objects[0])
    [line] = covlint.why("put.c:3", "build", jobs=0).lines

    assert (line.shown, line.true, line.reason) == (None, 1, "hidden-by-if-variant")
    assert parse_line_counts(export_merged_report(merge_build())).get(("put.c", 3)) != 0


def test_separate_program_for_each_variant_fixes_the_warning():
    for width, object_path in zip((8, 16), compile_widths(), strict=True):
        test_source = f"int put{width}(int);\nint main(void) {{ return put{width}(1); }}\n"
        build_and_run(f"test{width}", {f"test{width}.c": test_source}, object_path)
    artifact = merge_build()
    counts = parse_line_counts(export_merged_report(artifact))

    assert (artifact.findings, counts["put.c", 3], counts["put.c", 5]) == ([], 1, 1)


def test_if_constexpr_is_not_an_if_variant():
    source = (
        "template <int N> int pick(int x) {\n  if constexpr (N > 1) {\n    x++;\n  }\n"
        "  return x;\n}\nint main() { return pick<1>(1) + pick<2>(1); }\n"
    )
    build_and_run("app", {"app.cpp": source})

    assert "hidden-by-if-variant" not in get_severities()


@pytest.mark.parametrize(
    ("line", "is_error"), [("#pragma GCC diagnostic push", False), ("  argc++;", True)]
)
def test_falsely_uncovered_line_is_an_error_unless_it_is_a_directive(line, is_error):
    source = f"int main(int argc, char **argv) {{\n#ifdef ON\n{line}\n#endif\n  return 0;\n}}\n"
    build_and_run("off", {"app.c": source})
    build_and_run("on", {"app.c": source}, "-DON")

    assert ("error" in get_severities().values()) == is_error


def test_macro_that_only_an_ignored_function_executed_stays_covered():
    sources = {
        "clamp.h": "#define CLAMP(x) do { if ((x) > 9) (x) = 9; } while (0)\n",
        "limit.c": '#include "clamp.h"\nint limit(int x) {\n  CLAMP(x);\n  return x;\n}\n',
        "test_clamp.c": '#include "clamp.h"\nint main(void) {\n  int x = 12;\n  CLAMP(x);\n}\n',
    }
    build_and_run("test", sources)
    option = r"-ignore-filename-regex=test_clamp\.c"
    expected = export_standard_report(["build/test"], ["build/profiles"], option)
    artifact = merge_build(ignore_filename_regex=[r"test_clamp\.c"])

    assert artifact.llvm_cov_options == [option]
    assert export_merged_report(artifact, option).stdout == expected.stdout
    assert parse_line_counts(export_merged_report(artifact)) == parse_line_counts(expected)
    assert get_line_totals(artifact) == (0, 4)
