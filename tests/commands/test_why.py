"""`covlint why` on small builds: its counts against llvm-cov's, and each of its reasons."""

import json
import os
from importlib.resources import files

import jsonschema
import pytest

import covlint
from tests.support import programs
from tests.support.reports import export_standard_report, measure_actual_counts, parse_line_counts
from tests.support.tools import (
    collect_profile,
    compile_with_clang,
    require_tool,
    run_command,
    run_covlint,
    write_file,
)

SHOP = """\
#include "shop.h"

static int refund(int price) {
  return -price;
}
#ifdef LEGACY
int old_price(void) {
  return 1;
}
#endif
int price(int items) {
  /* Nothing is free,
     and nothing is taken back. */
  if (items < 0)
    return refund(items);
#ifdef SALE
  items--;
#endif
  switch (items) {
  case 7:
    return 0;
  }
  return items * 3;
}
"""
HEADER = "int price(int items);\ninline int spare() {\n  return 4;\n}\n"
MAIN = "int main(int argc, char **argv) {\n  if (argc > 1)\n    return 1;\n  return 0;\n}\n"


@pytest.fixture
def shop():
    os.mkdir("build")
    compile_with_clang("build/shop.o", {"shop.h": HEADER, "src/shop.cpp": SHOP}, "-c", "-I.")
    compile_with_clang("build/spare.o", {"spare.c": "int unlinked(void) { return 1; }\n"}, "-c")
    compile_with_clang(
        "build/plain.o", {"plain.c": "int plain(void) { return 1; }\n"}, "-c", "-g", coverage=()
    )
    write_file("src/draft.c", "int draft;\n")
    for name, call_count in (("once", 1), ("twice", 2), ("idle", 0)):
        source = f"int price(int);\nint main() {{\n  {'price(2); ' * call_count}\n}}\n"
        source += "int other(int x) { return x ? 1 : 2; }\n"
        compile_with_clang(
            f"build/{name}", {f"{name}.cpp": source}, "build/shop.o", "build/plain.o"
        )
        if call_count:
            collect_profile(f"build/{name}")


def run_why(location, paths="build"):
    return covlint.why(location, paths, jobs=0)


def get_cause(location):
    return run_why(location).explanations[0].cause


def test_every_line_has_the_count_of_llvm_cov():
    os.mkdir("build")
    raw_profile = collect_profile(compile_with_clang("build/app", {"app.c": programs.C}))
    counts = parse_line_counts(export_standard_report(["build/app"], [raw_profile]))
    expected = [
        counts.get(("app.c", line_number))
        for line_number in range(1, len(programs.C.splitlines()) + 1)
    ]

    lines = run_why("app.c").lines
    assert [line.shown for line in lines] == [line.true for line in lines] == expected


@pytest.mark.usefixtures("shop")
def test_each_basic_reason_is_assigned_to_its_lines():
    reasons = {line.line: line.reason for line in run_why("shop.cpp").lines}
    by_reason = {
        reason: [line_number for line_number in reasons if reasons[line_number] == reason]
        for reason in reasons.values()
    }
    assert by_reason == {
        "not-code": [1, 2, 12, 13],
        "never-ran": [3, 4, 5, 15, 20, 21],
        "preprocessed-out": [6, 7, 8, 9, 10, 16, 17, 18],
        "ran": [11, 14, 19, 22, 23, 24],
    }
    assert run_why("shop.h:3").lines[0].reason == "unused"
    assert [run_why(name).reason for name in ("spare.c", "plain.c", "draft.c")] == [
        "not-linked",
        "not-instrumented",
        "not-built",
    ]
    assert run_why("spare.c:1").lines == [(1, None, 0, "not-linked")]
    assert run_why("shop.cpp:14", "build/once").lines == [(14, 0, 0, "no-profile")]


@pytest.mark.usefixtures("shop")
def test_answer_names_the_executing_programs_or_the_blocking_condition():
    assert run_why("src/shop.cpp:23").ran_in == [("build/twice", 2), ("build/once", 1)]
    assert (
        get_cause("shop.cpp:15")
        == "`items < 0` on line 14 was tested 3 times, and was always false"
    )
    assert (
        get_cause("shop.cpp:21") == "`case 7` on line 20 was never chosen: the switch ran 3 times"
    )
    assert get_cause("shop.cpp:4").startswith("`refund(int)` was never called. Possible calls")
    assert get_cause("shop.cpp:4").endswith("src/shop.cpp:15")
    assert get_cause("idle.cpp:5").startswith("it is only in build/idle, which left no profile")


def test_wrong_count_is_explained_with_its_rule_and_fix():
    os.mkdir("build")
    profiles_by_binary = {
        f"build/{name}": [
            collect_profile(compile_with_clang(f"build/{name}", {f"{name}.c": MAIN}), *arguments)
        ]
        for name, arguments in (("one", ["x"]), ("two", []))
    }
    predicted_counts = parse_line_counts(
        export_standard_report(
            profiles_by_binary, [raw_profile for (raw_profile,) in profiles_by_binary.values()]
        )
    )
    actual_counts = measure_actual_counts(profiles_by_binary)

    for line, predicted, actual, reason in run_why("two.c").lines:
        assert (predicted, actual) == (
            predicted_counts["two.c", line],
            actual_counts["two.c", line],
        )
        assert reason == ("ran" if predicted == actual else "same-name-and-hash")
    assert run_covlint("why", "two.c:3", "build").stdout.splitlines()[:2] == [
        "two.c:3 never ran, but llvm-cov will show 1",
        "  3 |     return 1;",
    ]
    listing = run_covlint("why", "two.c", "build").stdout
    assert "!    3     1    0 |     return 1;  <- same-name-and-hash" in listing
    assert "fix:    covlint merge build -o cov" in listing


def test_program_that_can_exit_without_a_profile_has_a_note():
    source = """\
#include <sys/wait.h>
#include <unistd.h>
int main(void) {
  if (!fork())
    _exit(0);
  wait(0);
}
"""
    os.mkdir("build")
    collect_profile(compile_with_clang("build/app", {"app.c": source}))

    answer = run_why("app.c:5")
    assert answer.lines[0].reason == "never-ran"
    assert "build/app calls _exit" in answer.notes[0]


def test_rejected_profile_has_a_note_that_there_is_no_report():
    os.mkdir("build")
    raw_profile = collect_profile(compile_with_clang("build/app", {"app.c": MAIN}))
    with open(raw_profile, "rb") as file:
        write_file("build/truncated.profraw", file.read()[:-20])

    assert "no report at all: build/truncated.profraw" in run_why("app.c:1").notes[0]


def test_unknown_or_ambiguous_file_lists_the_candidates():
    os.mkdir("build")
    compile_with_clang("build/app", {"a/util.c": MAIN, "b/util.c": "int f(void) { return 0; }\n"})

    for query in ("util.c:1", "utils.c"):
        process = run_covlint("why", query, "build")
        assert (process.returncode, "a/util.c, b/util.c" in process.stderr) == (2, True)
    assert run_why("b/util.c:1:5").file == os.path.abspath("b/util.c")


@pytest.mark.usefixtures("shop")
def test_json_follows_its_schema():
    schema = json.loads((files("covlint.output") / "why-schema.json").read_text())
    for location in ("shop.cpp", "shop.cpp:23", "shop.cpp:15", "plain.c"):
        answer = json.loads(run_covlint("why", location, "build", "--format", "json").stdout)
        jsonschema.validate(answer, schema)
        assert answer["lines"] == [line._asdict() for line in run_why(location).lines]


def test_objects_without_programs_use_the_counts_of_every_profile(shop):
    profiles = [os.path.join("build", name) for name in os.listdir("build") if "profraw" in name]
    with_programs = run_why("shop.cpp").lines
    with_objects = run_why("shop.cpp", ["build/shop.o", *profiles]).lines

    assert len(profiles) == 2
    assert [line.true for line in with_objects] == [line.true for line in with_programs]
    assert 3 in {line.true for line in with_objects}


def test_file_in_the_build_without_a_mapping_has_a_specific_cause():
    os.mkdir("build")
    write_file("grammar.y", "%%\n")
    dependency = {"vendor/dep.c": "int dep(void) { return 1; }\n"}
    sources = {
        "parser.c": f'#line 9 "./grammar.y"\n{MAIN}',
        "table.c": "int table[] = {1, 2};\n",
        "windows.c": "int port;\n#ifdef _WIN32\nint console(void) { return 1; }\n#endif\n",
    }
    program = compile_with_clang(
        "build/app", sources, compile_with_clang("dep.o", dependency, "-c", coverage=())
    )

    assert {
        file
        for file, _ in parse_line_counts(
            export_standard_report([program], [collect_profile(program)])
        )
    } == {"parser.c"}
    assert get_cause("grammar.y:1").startswith("parser.c is generated from it")
    assert get_cause("table.c").startswith("it defines no function")
    assert get_cause("windows.c").startswith("it went into build/app without a mapping")
    assert run_why("dep.c").reason == "not-instrumented"


def test_cause_names_the_nearest_case_when_an_earlier_region_overlaps():
    source = """\
#include <ctype.h>
int main(int n, char **v) {
  switch (n) {
  case 2:
    if (v[1]) goto end;
    break;
  case 3:
    n++;
  }
  if (!isprint(n + 64))
    n++;
end:
  return 0;
}
"""
    os.mkdir("build")
    collect_profile(compile_with_clang("build/app", {"app.c": source}))

    assert get_cause("app.c:8").startswith("`case 3` on line 7")
    assert get_cause("app.c:11").startswith("`!isprint(...)` on line 10")


def test_system_macro_in_the_last_statement_does_not_hide_the_rule():
    os.mkdir("build")
    shared = "#include <stddef.h>\nvoid *get(void) {\n  void *p = NULL;\n  return p;\n}\n"
    for name, main in (("one", "get();"), ("two", "if (get()) get();")):
        collect_profile(
            compile_with_clang(
                f"build/{name}", {f"{name}.c": f"{shared}int main(void) {{ {main} }}\n"}
            )
        )

    assert run_why("two.c:3").lines == [(3, 2, 1, "same-name-and-hash")]


def test_fork_calls_in_the_rust_standard_library_have_no_note():
    source = """\
#[test]
fn parses() -> Result<(), std::num::ParseIntError> {
    str::parse::<u8>(
        "7",
    )?;
    Ok(())
}
"""
    write_file("Cargo.toml", '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n')
    write_file("build.rs", "fn main() {}\n")
    write_file("src/lib.rs", source)
    profiles = os.path.abspath("build/%m.profraw")
    env = {"RUSTFLAGS": "-Cinstrument-coverage", "LLVM_PROFILE_FILE": profiles}
    run_command(require_tool("cargo"), "test", "--offline", "--lib", "--target-dir=build", env=env)

    assert run_why("lib.rs:5").notes == []
    assert "its `?`, which never received an error" in get_cause("lib.rs:5")
    assert run_why("build.rs").explanations[0].fix is None


@pytest.mark.usefixtures("shop")
def test_listing_names_the_program_without_a_profile():
    listing = run_covlint("why", "idle.cpp", "build").stdout

    assert "; there is no profile for 12" in run_covlint("why", "shop.cpp", "build/once").stdout
    assert "it is only in build/idle, which left no profile" in listing
