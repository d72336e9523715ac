"""The position, the program and the effect that a finding states agree with the real tools."""

import os

import pytest

import covlint
from tests.support.advice import get_finding, get_findings
from tests.support.reports import export_standard_report, parse_line_counts, run_program
from tests.support.tools import compile_with_clang, write_file

EMPTY_MAIN = "int main(void) { return 0; }\n"
BRANCHING_MAIN = "int main(int argc, char **argv) {\n  if (argc > 1)\n    return 1;\n}\n"


@pytest.fixture(autouse=True)
def _create_build_directory():
    os.makedirs("build", exist_ok=True)


def export_line_counts(*programs):
    return parse_line_counts(export_standard_report(list(programs), ["build/profiles"]))


def test_zero_gap_is_located_at_the_statement_after_a_directive():
    source = """\
#include <stdlib.h>
int main(int argc, char **argv) {
#if 1
  argc > 0 || (abort(), 0);
#endif
  return 0;
}
"""
    run_program(compile_with_clang("build/app", {"app.c": source}))

    assert export_line_counts("build/app")["app.c", 6] == 0
    assert get_finding("zero-gap", "build").line == 6


def test_zero_gap_in_macro_arguments_names_the_macro_as_a_cause():
    source = """\
#include <stdlib.h>
#define FAIL() do { exit(1); } while (0)
#define LOOP(test, code, last) { while (test) { if (total > 9) FAIL(); code total++; } last }
#define REPEAT(name, value) LOOP(!name, name = value;, total += name; name = 0;)
int total, done;
int main(void) {
  REPEAT(done, total +
    1);
  return 0;
}
"""
    run_program(compile_with_clang("build/app", {"app.c": source}))
    finding = get_finding("zero-gap", "build")

    assert export_line_counts("build/app")["app.c", finding.line] == 0
    assert finding.line == 8
    assert "statement before" not in finding.message
    assert "the macro whose arguments the line continues" in finding.cause


@pytest.mark.parametrize("single_variant", ["put8", "put16"])
def test_if_variants_are_located_in_the_program_that_has_both(single_variant):
    source = "int PUT(int n) {\n#if WIDTH == 8\n  n++;\n#else\n  n--;\n#endif\n  return n;\n}\n"
    objects = {
        f"put{width}": compile_with_clang(
            f"put{width}.o", {"put.c": source}, "-c", f"-DWIDTH={width}", f"-DPUT=put{width}"
        )
        for width in (8, 16)
    }
    main = "int put8(int), put16(int);\nint main(void) { return put8(0) + put16(0); }\n"
    compile_with_clang("build/a_tool", {"tool.c": EMPTY_MAIN}, objects[single_variant])
    run_program(compile_with_clang("build/test", {"test.c": main}, *objects.values()))

    finding = get_finding("hidden-by-if-variant", "build")

    assert finding.path == "build/test"
    assert "is one of several functions" in finding.message


@pytest.mark.parametrize("is_omitted", [False, True])
def test_unprofiled_binary_states_whether_llvm_cov_omits_its_code(is_omitted):
    run_program(compile_with_clang("build/test", {"test.c": BRANCHING_MAIN}))
    if is_omitted:
        compile_with_clang("build/tool", {"tool.c": EMPTY_MAIN})
    else:
        compile_with_clang("build/tool", {"tool.c": "void run(void) {}\n"}, "-shared", "-fPIC")

    finding = get_finding("unprofiled-binary", "build")

    assert export_line_counts("build/test", "build/tool").get(("tool.c", 1)) == (
        None if is_omitted else 0
    )
    assert ("will omit" in finding.effect) == is_omitted
    assert finding.lines is None  # it may have crashed, after executing any of its lines
    assert "unprofiled-binary" in {finding.rule for finding in covlint.report("build").findings}


def test_empty_body_affects_only_the_lines_before_the_next_function():
    write_file("system/getter.h", "#define GETTER(name) int name() { return 1; }\n")
    source = "#include <getter.h>\nint main() {}\nstruct S {\n  GETTER(a)\n\n  GETTER(b)\n\n};\n"
    run_program(compile_with_clang("build/app", {"app.cpp": source}, "-isystem", "system"))
    counts = export_line_counts("build/app")

    assert (counts.get(("app.cpp", 5)), counts.get(("app.cpp", 7))) == (0, None)
    assert {finding.effect for finding in get_findings("empty-body", "build")} == {
        "llvm-cov will apply its count to any lines up to the file's next function"
    }
