"""The fixes for the compiler's miscounts. `// count: N` marks a line's actual count."""

import json
import platform
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

import covlint
from tests.support import tools
from tests.support.advice import (
    assert_counts,
    assert_fixed,
    extract_code_span,
    extract_flags,
    get_finding,
    run_printed_command,
)
from tests.support.marked_sources import build_and_run, export_marked_counts, parse_marked_counts


@dataclass(frozen=True, kw_only=True)
class Case:
    rule: str
    name: str
    source: str
    advice: str  # the part of the fix that `replacements` follow
    replacements: dict[str, str]
    release: int = 22  # of clang


CASES = [
    Case(
        rule="zero-gap",
        name="app.c",
        source="""\
#include <stdlib.h>
int total;
void add(int value) {
  value >= 0 || (abort(), 0);
  total += value; // count: 2
}
int main(void) { add(1); add(2); }
""",
        advice="write `(void)0;` after that statement, on its last line",
        replacements={"0);": "0); (void)0;"},
    ),
    Case(
        rule="zero-gap",
        name="app.c",
        source="""\
#define ADD() do { total++; } while (0)
#define START() do { if (total > 9) break; total |= 1; if (total) ADD(); } while (0)
int total;
int main(void) {
  START();
  return 0; // count: 1
}
""",
        advice="write `(void)0;` after that statement, on its last line",
        replacements={"START();": "START(); (void)0;"},
        release=19,
    ),
    Case(
        rule="miscount-after-constexpr",
        name="app.cpp",
        source="""\
int total;
template <bool IS_EMPTY> void add() {
  if constexpr (IS_EMPTY) {
    return;
  }
  total += 1; // count: 2
  total += 2;
}
int main() { add<true>(); add<false>(); add<false>(); }
""",
        advice="put the rest of the block in the `else`",
        replacements={"return;\n  }": "return;\n  } else {", "+= 2;": "+= 2; }"},
    ),
    Case(
        rule="uncounted-after-try",
        name="app.cpp",
        source="""\
int total;
int main() {
  try { total++; } catch (...) { return 1; }
  total--; // count: 1
}
""",
        advice="remove the `try`",
        replacements={"try { total++; } catch (...) { return 1; }": "total++;"},
    ),
    Case(
        rule="nested-macro-miscount",
        name="app.c",
        source="""\
#define STORE(target, value) ((target) = (value))
#define SET(value) STORE(state, value)
int state;
int main(int argc, char **argv) {
  if (argc > 5)
    SET(1); // count: 0
}
""",
        advice="put braces around the body",
        replacements={"5)": "5) {", "0\n}": "0\n  }\n}"},
    ),
    Case(
        rule="macro-case-miscount",
        name="app.c",
        source="""\
#define NAME(code, text) case code: return text
const char *get_name(int code) {
  switch (code) {
    NAME(1, "one");
    NAME(2, "two"); // count: 0
  }
  return "?";
}
int main(void) { get_name(1); }
""",
        advice="write `(void)0;` after that macro, on its line",
        replacements={'"two");': '"two"); (void)0;'},
    ),
    Case(
        rule="macro-argument-lines",
        name="app.c",
        source="""\
#include <stdio.h>
#define PORT 8080
#define LOG(format, ...) { if (is_verbose) { printf(format, ##__VA_ARGS__); } }
int is_verbose = 0;
int main(void) {
  LOG("%d %s",
      PORT,
      "tcp"); // count: 1
}
""",
        advice="put the arguments on the line of the macro's name",
        replacements={'  LOG("%d %s",\n      PORT,\n': '\n\n  LOG("%d %s", PORT,'},
    ),
    Case(
        rule="async-closure-miscount",
        name="app.rs",
        source="""\
use std::task::{Context, Waker};
fn serve<F: Future>(handler: impl FnOnce(u32) -> F) {
    let _ = std::pin::pin!(handler(1)).poll(&mut Context::from_waker(Waker::noop()));
}
fn main() {
    let handler = async |request: u32| {
        println!("{request}"); // count: 1
    };
    serve(handler);
}
""",
        advice="write `|...| async move { ... }`",
        replacements={"async |request: u32|": "|request: u32| async move"},
    ),
    Case(
        rule="derive-error-path",
        name="app.rs",
        source="""\
#[derive(marks::Load)] // count: none
struct Port(u16);
fn main() {
    assert_eq!(Port::load("80").unwrap().0, 80);
}
""",
        advice="make the macro put `#[automatically_derived]` on its impl",
        replacements={"marks::Load": "marks::MarkedLoad"},
    ),
    Case(
        rule="unmapped-function",
        name="app.rs",
        source="""\
#[marks::traced]
fn get_price(count: u32) -> u32 {
    count * 10 // count: 1
}
fn main() { get_price(2); }
""",
        advice="move the body to a function without the attribute",
        replacements={
            "\nfn get_price(count: u32) -> u32 {": " fn traced(n: u32) -> u32 { get_price(n) }"
            "\nfn get_price(count: u32) -> u32 {",
            "get_price(2)": "traced(2)",
        },
    ),
]
CASE_BY_RULE = {case.rule: case for case in CASES}
SYSTEM_MACRO = """\
#include <errno.h>
int main(int argc, char **argv) {
  if (argc > 0)
    return 0;
  errno = EAGAIN; // count: 0
}
"""
CONSTEVAL = """\
struct Units {
  static consteval int kilo(int value) { // count: none
    return value * 1024; // count: none
  } // count: none
};
static_assert(Units::kilo(2) == 2048);
int main() {}
"""
LONGJMP = """\
#include <setjmp.h>
jmp_buf on_error;
void fail(void) { longjmp(on_error, 1); }
void store(void) {}
void add(void) {
  fail();
  store(); // count: 0
}
int main(void) {
  if (setjmp(on_error) == 0) add();
}
"""


def make_parameter(rule, *values, marks=()):
    return pytest.param(*values, id=rule, marks=[pytest.mark.follows_fix(rule), *marks])


@pytest.mark.parametrize("case", [make_parameter(case.rule, case) for case in CASES])
def test_edit_makes_llvm_cov_count_correctly(case):
    build_and_run(case.name, case.source, release=case.release)
    finding, expected_counts = get_finding(case.rule, "build"), parse_marked_counts(case.source)
    assert export_marked_counts(case.name, case.source) != expected_counts
    assert case.advice in finding.fix
    if "`covlint report`" in finding.fix:
        assert_report_is_correct(case.rule, case.name, expected_counts)

    source = case.source
    for old, new in case.replacements.items():
        assert source.count(old) == 1
        source = source.replace(old, new)
    build_and_run(case.name, source, release=case.release)

    assert_fixed(case.rule, "build")
    assert export_marked_counts(case.name, source) == expected_counts


def assert_report_is_correct(rule, name, expected_counts, directory="build"):
    findings = covlint.report([directory], jobs=0).findings

    assert rule not in [finding.rule for finding in findings]
    assert_counts({(name, line): count for line, count in expected_counts.items()}, directory)


@pytest.mark.parametrize(
    ("rule", "name", "source"),
    [
        make_parameter("system-macro-miscount", "system-macro-miscount", "app.c", SYSTEM_MACRO),
        make_parameter("consteval-function", "consteval-function", "app.cpp", CONSTEVAL),
        make_parameter(
            "unreached-call",
            *("unreached-call", "app.c", LONGJMP),
            marks=[pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64 code")],
        ),
    ],
)
def test_report_has_the_actual_counts(rule, name, source):
    build_and_run(name, source)

    assert "`covlint report`" in get_finding(rule, "build").fix
    assert export_marked_counts(name, source) != parse_marked_counts(source)
    assert_report_is_correct(rule, name, parse_marked_counts(source))


@pytest.mark.follows_fix("system-macro-miscount")
def test_flag_makes_llvm_cov_count_a_system_macro():
    build_and_run("app.c", SYSTEM_MACRO)
    flags = extract_code_span(get_finding("system-macro-miscount", "build"), "-mllvm").split()
    build_and_run("app.c", SYSTEM_MACRO, *flags)

    assert_fixed("system-macro-miscount", "build")
    assert export_marked_counts("app.c", SYSTEM_MACRO) == parse_marked_counts(SYSTEM_MACRO)


@pytest.mark.follows_fix("unmapped-function")
def test_conditional_attribute_restores_the_body():
    source = CASE_BY_RULE["unmapped-function"].source
    build_and_run("app.rs", source)
    finding = get_finding("unmapped-function", "build")
    source = source.replace("#[marks::traced]", extract_code_span(finding, "cfg_attr"))
    build_and_run("app.rs", source, *extract_flags(finding))

    assert_fixed(finding.rule, "build")
    assert export_marked_counts("app.rs", source) == parse_marked_counts(source)


@pytest.mark.follows_fix("line-past-end")
def test_report_omits_the_line_past_the_end():
    tools.write_file("steps.inc", "total++;\n")
    build_and_run("app.c", 'int total;\nint main(void) {\n#include "steps.inc"\n}\n')

    assert "`covlint report`" in get_finding("line-past-end", "build").fix
    assert_report_is_correct("line-past-end", "steps.inc", {1: 1, 2: None})


@pytest.mark.follows_fix("missed-only-in-summary")
def test_totals_are_complete_with_either_fix():
    source = (
        "template <class T> int select(T, bool is_large) {\n"
        "if (is_large)\nreturn 9;\nreturn 1;\n}\n"
        "int main() { select(1, true), select('x', false); }\n"
    )
    build_and_run("app.cpp", source)
    finding = get_finding("missed-only-in-summary", "build")
    process = run_printed_command(finding, "covlint report", "build", "--format=json")
    assert json.loads(process.stdout)["totals"]["lines"] == {"covered": 6, "total": 6}

    assert "test every path with one type" in finding.fix
    build_and_run("app.cpp", source.replace("'x'", "2"))
    assert_fixed(finding.rule, "build")


@pytest.mark.follows_fix("swift-result-builder")
def test_report_corrects_a_swift_result_builder():
    shutil.copytree(tools.SAMPLES / "miscounts/swift", ".", dirs_exist_ok=True)
    finding = get_finding("swift-result-builder", "app", "app.profraw")
    process = run_printed_command(
        finding, "covlint report", "app", "app.profraw", "--format=json", check=False
    )
    report = json.loads(process.stdout)
    [file] = report["files"]
    text = Path("main.swift").read_text().splitlines()[finding.line - 1]

    assert text.split('"')[1] in Path("printed.txt").read_text().split()
    assert finding.line in file["corrected"]
    assert finding.line not in file["missing"]
    assert finding.rule not in [remaining["rule"] for remaining in report["findings"]]
