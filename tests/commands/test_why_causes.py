"""The cause that `covlint why` gives for each kind of uncovered line.

A source marks the line to ask about with a comment, such as `// @else`.
"""

import os
from contextlib import chdir

import pytest

import covlint
from tests.support.tools import (
    collect_profile,
    compile_with_clang,
    require_tool,
    run_command,
    run_covlint,
    write_file,
)

CPP = """\
#include <system.h>
#define CASE(label, action) case label: result = action; break;
#define REQUIRE(condition) if (!(condition)) return 0
#define FAIL() \\
  result = -1 // @macro_body
#define ONE 1
template <class T> T twice(T value) {
  return value + value; // @template
}
struct Mock {
  MOCK(open)

  MOCK(close)
};
constexpr int square(int side) {
  return side * side; // @constexpr
}
int table[square(2)];
struct Logger {
  ~Logger() {
    table[0]++; // @destructor
  }
} logger;
int require_two(int n) {
  REQUIRE(n == 2);
  return 1; // @after_macro
}
int leave_early(int n) {
  if (n == 0 || n == 1)
    return 0;
  return 1; // @after_return
}
int main(int n, char **) {
  int result = require_two(n) + leave_early(n);
  switch (n) {
    CASE(1, 0);
    CASE(2, 7); // @case_macro
  }
  if (n == 5 || /* "rare" */ n == 6) {
    FAIL(); // @compound
#if 1 // @directive
#endif
  }
  if (n == 1 || n == 2) result += ONE;
  else result--; // @else
  result += n == 1 && n == ONE + 1 &&
            n == 3 &&
            n == 4; // @operand
  Empty empty;
  for (int value : empty)
    result += value; // @range
  try {
    if (n == 9) goto failure;
  } catch (int) {
    result++; // @catch
  }
  switch (n) {
  default:
    return 0;
    break; // @after_jump
  }
failure:
  return result; // @label
}
"""
SYSTEM_HEADER = """\
#define MOCK(name) \\
  int name() { return 0; }
struct Empty { int *begin() { return 0; } int *end() { return 0; } };
"""
RUST = """\
#![allow(dead_code)]
use std::fmt;
struct Left;
struct Right;
impl fmt::Debug for Left {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("left") // @trait
    }
}
impl fmt::Debug for Right {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&7, out)
    }
}
impl Left {
    fn new() -> Self {
        Left // @new
    }
}
fn make_both() {
    let _ = Vec::<u8>::new();
    let _ = other::Left::new();
    let _ = Left::new(); // @call_of_new
}
mod other {
    pub type Left = String;
}
const fn mask(bits: u32) -> u32 {
    (1 << bits) - 1 // @const
}
const fn spare() -> u32 {
    1 // @unused_const
}
const LOW: u32 = mask(4);
#[cfg(any())]
fn disabled() {
    println!(); // @cfg
}
fn parse(text: &str) -> Option<u8> {
    let value = text.parse::<u8>().ok()?;
    Some(value + 1) // @after_question_mark
}
fn detect(n: usize) -> u8 {
    if n > 5 {
        return 0;
    }
    if n == 1 {
        return 1;
    }
    2 // @after_return
}
fn main() {
    let n = std::env::args().count();
    std::hint::black_box([&Left as &dyn fmt::Debug, &Right]);
    match (parse("x"), detect(n)) {
        (None, _) => println!("for {{"),
        (Some(1), _) => {
            println!("one");
        }
        (Some(value), _) => {
            println!("{value}"); // @arm
        }
    }
    if n == 2 {
        println!("two"); // @then
    } else if n == 1 {
        println!("one");
    } else {
        println!("many"); // @else
    }
    if n == 1 {
        drop(n)
    } // @omitted_else
    for index in 1..n {
        println!("{index}"); // @loop
    }
    assert!(
        n == 1,
        "{}",
        detect(n) // @message
    );
    classify("x"); select(None);
}
fn classify(text: &str) -> Option<u8> {
    if text.parse::<u8>().ok()? > 1 {
        return Some(1); // @returning_condition
    }
    None
}
fn select(value: Option<usize>) -> usize {
    match value {
        Some(count) if count > 5 => {
            count + 1 // @guarded_arm
        }
        _ => 0,
    }
}
"""


def find_line(source, marker):
    lines = enumerate(source.splitlines(), 1)
    return next(number for number, text in lines if text.endswith(f"// @{marker}"))


def ask_about_line(directory, name, line):
    return covlint.why(f"{directory / name}:{line}", directory / "build", jobs=0)


def compile_with_rustc(output, name, source, *flags, env=None):
    path, rustc = write_file(name, source), require_tool("rustc")
    run_command(
        rustc, "--edition=2021", "-Cinstrument-coverage", path, "-o", output, *flags, env=env
    )
    return output


@pytest.fixture(scope="module")
def cpp_directory(tmp_path_factory):
    with chdir(directory := tmp_path_factory.mktemp("cpp")):
        os.mkdir("build")
        write_file("system/system.h", SYSTEM_HEADER)
        collect_profile(compile_with_clang("build/app", {"app.cpp": CPP}, "-isystem", "system"))
    return directory


@pytest.fixture(scope="module")
def rust_directory(tmp_path_factory):
    with chdir(directory := tmp_path_factory.mktemp("rust")):
        os.mkdir("build")
        collect_profile(compile_with_rustc("build/app", "app.rs", RUST))
    return directory


@pytest.mark.parametrize(
    ("marker", "expected"),
    [
        ("case_macro", "a `case` in `CASE(...)` on line 37 was never chosen: the switch ran once"),
        ("compound", "`n == 5 || n == 6` on line 39 was tested once, and was always false"),
        ("macro_body", "no use of that executed it. Of its use in `main`: `n == 5 || n == 6`"),
        ("else", "`n == 1 || n == 2` on line 44 was tested once, and was always true"),
        ("operand", "`n == ONE + 1` on line 46 was tested once, and was always false"),
        ("after_macro", "a condition in `REQUIRE(...)` on line 25 was tested once"),
        ("after_return", "was always true, which led to `return 0;` on line 30"),
        ("range", "the loop `for (int value : empty)` on line 50 was reached, but had no"),
        ("catch", "`catch (int)` on line 54 never caught an exception"),
        ("after_jump", "the compiler gave it the constant count 0 in `main`"),
        ("label", "no `goto` or preceding code reached the label `failure` on line 62"),
        ("template", "its function has no mapping, so it may or may not have run"),
        ("constexpr", "may evaluate it at compile time, which is not counted. Possible uses"),
        ("destructor", "is a destructor, and runs at exit after the profile is written"),
    ],
)
def test_cause_of_cpp_line(cpp_directory, marker, expected):
    [explanation] = ask_about_line(cpp_directory, "app.cpp", find_line(CPP, marker)).explanations

    assert expected in explanation.cause


@pytest.mark.parametrize(
    ("marker", "expected"),
    [
        ("arm", "the arm `(Some(value), _)` on line 60 was never chosen: `match (parse("),
        ("then", "`n == 2` on line 64 was tested once, and was always false"),
        ("else", "`n == 1` on line 66 was tested once, and was always true"),
        ("omitted_else", "this brace has the count of the omitted `else`: `n == 1` on line 71"),
        ("loop", "the loop `for index in 1..n` on line 74 was reached, but had no iteration"),
        ("after_return", "`n == 1` on line 47 was tested once, and was always true, which led to"),
        ("after_question_mark", "the `?` on line 40 ran once, and always returned an error"),
        ("returning_condition", "the `?` on line 85 ran once, and always returned"),
        ("guarded_arm", "the arm `Some(count) if count > 5` on line 92 was never chosen"),
        ("message", "it is in the message of `assert!`"),
        ("cfg", "its function has no mapping, so it may or may not have run"),
    ],
)
def test_cause_of_rust_line(rust_directory, marker, expected):
    [explanation] = ask_about_line(rust_directory, "app.rs", find_line(RUST, marker)).explanations

    assert expected in explanation.cause


def test_line_that_no_region_contains_is_explained(cpp_directory):
    answer = ask_about_line(cpp_directory, "app.cpp", 12)

    assert answer.lines[0].shown == 0
    assert answer.explanations[0].cause.startswith("no region contains it")


def test_directive_has_a_note(cpp_directory):
    notes = ask_about_line(cpp_directory, "app.cpp", find_line(CPP, "directive")).notes
    [note] = (note for note in notes if "Logger::~Logger()" not in note)

    assert note.startswith("a preprocessor directive has the count")


def test_typedef_after_a_macro_definition_is_not_a_function_body():
    source = "#define TWICE(x) (2 * (x))\ntypedef enum {\n  RED\n} colour;\nint main(void) {}\n"
    os.mkdir("build")
    collect_profile(compile_with_clang("build/app", {"app.c": source}))

    assert covlint.why("app.c:3", "build", jobs=0).lines[0].reason == "not-code"


def test_call_of_another_trait_or_type_is_not_listed(rust_directory):
    trait_cause, new_cause = (
        ask_about_line(rust_directory, "app.rs", find_line(RUST, marker)).explanations[0].cause
        for marker in ("trait", "new")
    )

    assert trait_cause.endswith("::fmt` was never called")
    assert new_cause.endswith(f"count 0: {rust_directory}/app.rs:{find_line(RUST, 'call_of_new')}")


def test_const_fn_that_a_constant_uses_is_not_unused(rust_directory):
    lines = covlint.why(rust_directory / "app.rs", rust_directory / "build", jobs=0).lines

    for marker, expected in (("const", "compile-time"), ("unused_const", "unused")):
        line = find_line(RUST, marker)
        [explanation] = ask_about_line(rust_directory, "app.rs", line).explanations
        assert lines[line - 1].reason == explanation.reason == expected
        assert "remove" not in explanation.fix


def test_static_function_of_another_file_and_a_string_are_no_calls():
    body = "static int helper(int n) {\n  return n;\n}\nint %s(int n) {\n  return helper(n);\n}\n"
    main = 'int main(int n, char **v) {\n  if (n > 1)\n    return *"helper(n)";\n}\n'
    os.mkdir("build")
    sources = {"a.c": body % "first" + main, "b.c": body % "second"}
    collect_profile(compile_with_clang("build/app", sources))

    assert covlint.why("a.c:2", "build", jobs=0).explanations[0].cause.endswith("count 0: a.c:5")


def test_line_of_another_variant_is_explained_by_that_variant():
    library = "int run(int n) {\n#ifdef EXTRA\n  if (n > 1)\n    n++;\n#endif\n  return n;\n}\n"
    main = "int run(int);\nint main(int n, char **v) { %s }\n"
    os.mkdir("build")
    for name, flags, body in (("plain", (), "run(n); run(n);"), ("extra", ("-DEXTRA",), "run(n);")):
        sources = {"run.c": library, f"{name}.c": main % body}
        collect_profile(compile_with_clang(f"build/{name}", sources, *flags))

    cause = covlint.why("run.c:4", "build", jobs=0).explanations[-1].cause
    assert cause.startswith("in the builds in which #if keeps this line, `n > 1` on line 3")


def test_program_without_a_profile_is_not_said_to_have_skipped_a_line():
    os.mkdir("build")
    collect_profile(compile_with_clang("build/ran", {"ran.c": "int main(void) { return 0; }\n"}))
    source = "int main(int n, char **v) {\n  if (n > 1)\n    return 1;\n}\n"
    compile_with_clang("build/idle", {"idle.c": source})

    output = run_covlint("why", "idle.c:3", "build").stdout
    assert output.startswith("idle.c:3 has no profile")
    assert "crashed" in output


def test_changed_source_is_not_quoted():
    os.mkdir("build")
    source = "int main(int n, char **v) {\n  if (n > 1)\n    return 1;\n}\n"
    collect_profile(compile_with_clang("build/app", {"app.c": source}, "-g"))
    write_file("app.c", source.replace("n > 1", "n < 9"))

    cause = covlint.why("app.c:3", "build", jobs=0).explanations[-1].cause
    assert "n < 9" not in cause


def test_destructor_without_a_known_global_object_may_have_run():
    source = """\
struct Logger {
  ~Logger() {}
};
int main(int count, char **) { if (count > 5) Logger local; }
"""
    compile_with_clang("app", {"app.cpp": source})

    [explanation] = covlint.why("app.cpp:2", ["app", collect_profile("app")]).explanations

    assert "was never called, unless for a global object" in explanation.cause


def test_callee_of_a_destructor_has_a_note_that_it_may_have_run():
    source = """\
int release(void) {
  return 1;
}
__attribute__((destructor)) void finish(void) { release(); }
int main(void) {}
"""
    os.mkdir("build")
    collect_profile(compile_with_clang("build/app", {"app.c": source}))

    [note] = covlint.why("app.c:2", "build", jobs=0).notes
    assert note.startswith("the destructor `finish` runs after the profile is written")


def test_line_before_a_counter_reset_has_a_note_that_it_may_have_run():
    source = """\
void __llvm_profile_reset_counters(void);
int prepare(void) {
  return 1;
}
int main(void) {
  prepare();
  __llvm_profile_reset_counters();
}
"""
    os.mkdir("build")
    collect_profile(compile_with_clang("build/app", {"app.c": source}))

    [note] = covlint.why("app.c:3", "build", jobs=0).notes
    assert note.startswith("__llvm_profile_reset_counters at app.c:7 clears the earlier counts")


def test_counters_that_the_runtime_cannot_find_are_not_a_missing_call():
    script = "SECTIONS { .counters : { *(__llvm_prf_cnts) } } INSERT AFTER .data;\n"
    os.mkdir("build")
    sources = {"app.c": "int main(void) {\n  return 0;\n}\n"}
    collect_profile(
        compile_with_clang("build/app", sources, f"-Wl,-T,{write_file('app.ld', script)}")
    )

    assert covlint.why("app.c:2", "build", jobs=0).lines == [(2, 0, None, "missing-section-bounds")]


def test_module_with_coverage_off_is_not_called_unbuilt():
    write_file("quiet.rs", "#![coverage(off)]\npub fn run() {\n    println!();\n}\n")
    source = "#![feature(coverage_attribute)]\nmod quiet;\nfn main() { quiet::run() }\n"
    os.mkdir("build")
    collect_profile(compile_with_rustc("build/app", "app.rs", source, env={"RUSTC_BOOTSTRAP": 1}))

    [explanation] = covlint.why("quiet.rs:3", "build", jobs=0).explanations
    assert explanation.reason == "not-instrumented"
    assert "`coverage(off)`" in explanation.cause
