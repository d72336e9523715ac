"""Corrections of miscounts. In each source, `// count: N` marks a corrected line and its count."""

import json
import platform
import re
import shutil
from pathlib import Path

import pytest

from covlint.coverage.corrections import CAUSE_BY_RULE
from covlint.engine.registry import load_rules
from tests.support import tools
from tests.support.lines import export_line_counts
from tests.support.marked_sources import build_and_run, parse_marked_counts
from tests.support.tools import compile_with_clang, run_command, run_covlint, write_file

requires_x86_64 = pytest.mark.skipif(
    platform.machine() != "x86_64", reason="direct calls are decoded only for x86-64"
)

ZERO_GAP = """\
#include <stdlib.h>
int total;
void add(int value) {
  value >= 0 || (abort(), 0);
  total += value; // count: 3
}
int main(void) { add(1); add(2); add(3); }
"""
SYSTEM_MACRO = """\
#include <errno.h>
int retry(int left) {
  if (left > 0)
    return left - 1;
  errno = EAGAIN; // count: 0
  return -1;
}
int main(void) { return retry(retry(2)); }
"""
NESTED_MACRO = """\
#define STORE(target, value) ((target) = (value))
#define SET(value) STORE(state, value)
#define CLEAR() SET(0)
int state;
void update(int count) {
  if (count > 5)
    CLEAR(); // count: 0
  if (count == 1)
    SET(1); // count: 1
  else
    SET(2); // count: 2
  while (count-- > 9)
    SET(3); // count: 0
  if (count > 5)
    STORE(state, 4);
}
int main(void) { update(1); update(2); update(3); }
"""
MACRO_CASE = """\
#define CASE(label, value) case label: return value
#define ALL_CASES CASE(3, 0); CASE(1, 1)
int select(int code) {
  switch (code) {
    CASE(4, 2);
    CASE(3, 4); // count: 0
  }
  switch (code) {
    CASE(4, 2);
    CASE(2, 4); // count: 1
  }
  switch (code) {
    ALL_CASES;
  }
  return 0;
}
int main(void) { select(1); select(2); }
"""
AFTER_TRY = """\
int total;
void add(int value) {
  try {
    total += value;
  } catch (...) {
    return;
  }
  if (value > 1) // count: 3
    total++;
} // count: 3
int main() { add(1); add(2); add(3); }
"""
AFTER_CONSTEXPR = """\
int total;
template <bool IS_EMPTY> void add() {
  if constexpr (IS_EMPTY)
    return;
  total += 1; // count: 2
  total += 2; // count: 2
} // count: 2
int main() { add<true>(); add<false>(); add<false>(); }
"""
LONGJMP = """\
#include <setjmp.h>
jmp_buf on_error;
int total;
void check(int value) {
  if (value < 0)
    longjmp(on_error, 1);
}
static int scale(int value) { return 2 * value; }
void add(int value) {
  check(value);
  int scaled = scale(value); // count: 0
  if (scaled > 9) // count: 0
    return;
  total += scaled; // count: 0
}
int main(int argc, char **argv) {
  if (!setjmp(on_error))
    add(argc - 2);
}
"""
EXIT_IN_ARGUMENT = """\
#include <stdlib.h>
int total;
int parse(int value) {
  if (value < 0)
    exit(0);
  return value;
}
void store(int value) { total = value; }
void run(int mode) {
  switch (mode) {
  case 1:
    total = 1;
    store(parse(-1));
    total++; // count: 0
  case 2:
    total++;
  }
}
int main(void) { run(2); run(1); }
"""
CONSTEVAL = """\
struct Units {
  static consteval int kilo(int value) { // count: none
    return value * 1024; // count: none
  } // count: none
  static constexpr int mega(int value) {
    return value << 20;
  }
};
int main() { return Units::kilo(2) != 2048; }
"""


def build_program(sources, *flags):
    Path("build").mkdir(exist_ok=True)
    compile_with_clang("build/app", sources, "-w", *flags)
    return run_program("build/app.profraw")


def run_program(profile_path, *arguments):
    run_command("build/app", *arguments, env={"LLVM_PROFILE_FILE": profile_path}, check=False)
    return profile_path


def read_report(*paths):
    """Return the JSON report and the lcov text."""
    process = run_covlint("report", *paths, "--format", "json", "--output", "lcov:lcov.info")
    assert process.returncode == 0, process.stdout + process.stderr
    return json.loads(process.stdout), Path("lcov.info").read_text()


def parse_line_counts(lcov):
    return {int(line): int(count) for line, count in re.findall(r"(?m)^DA:(\d+),(\d+)", lcov)}


def read_corrected_counts(*paths):
    """Return the corrected lines of the first file, each with its count or None."""
    report, lcov = read_report(*paths)
    counts = parse_line_counts(lcov.partition("end_of_record")[0])
    return {line: counts.get(line) for line in report["files"][0]["corrected"]}


def explain_file(name):
    return json.loads(run_covlint("why", name, "build", "--format", "json").stdout)


@pytest.mark.parametrize(
    ("rule_name", "name", "source"),
    [
        ("zero-gap", "app.c", ZERO_GAP),
        ("system-macro-miscount", "app.c", SYSTEM_MACRO),
        ("nested-macro-miscount", "app.c", NESTED_MACRO),
        ("nested-macro-miscount", "app.c", "\ufeff" + NESTED_MACRO.replace("\n", "\r\n")),
        ("macro-case-miscount", "app.c", MACRO_CASE),
        ("uncounted-after-try", "app.cpp", AFTER_TRY),
        ("miscount-after-constexpr", "app.cpp", AFTER_CONSTEXPR),
        ("consteval-function", "app.cpp", CONSTEVAL),
        pytest.param("unreached-call", "app.c", LONGJMP, marks=requires_x86_64),
        pytest.param(
            "unreached-call", "é b.c", LONGJMP.replace("\n", "\r\n"), marks=requires_x86_64
        ),
        pytest.param("unreached-call", "app.c", EXIT_IN_ARGUMENT, marks=requires_x86_64),
    ],
    ids=lambda value: value if "\n" not in value else "",
)
def test_report_and_why_differ_from_llvm_cov_only_on_corrected_lines(rule_name, name, source):
    flags = ["-std=c++20"] if name.endswith(".cpp") else []
    profile = tools.make_indexed_profile(build_program({name: source}, *flags))
    exported = {
        line: count for (_, line), count in export_line_counts(profile, "build/app").items()
    }
    marked = parse_marked_counts(source)
    expected = {line: count for line, count in (exported | marked).items() if count is not None}
    report, lcov = read_report("build")
    answer = explain_file(name)

    assert [line for line, count in marked.items() if exported[line] == count] == []
    assert parse_line_counts(lcov) == expected
    assert report["files"][0]["corrected"] == list(marked)
    assert {
        row["line"]: row["true"] for row in answer["lines"] if row["true"] is not None
    } == expected
    assert [row["line"] for row in answer["lines"] if row["reason"] == rule_name] == list(marked)
    assert [explanation["reason"] for explanation in answer["explanations"]] == [rule_name]


def test_branches_after_try_use_the_restored_counter():
    build_program({"app.cpp": AFTER_TRY})

    assert re.findall(r"BRDA:8,.*,(.+)", read_report("build")[1]) == ["2", "1"]


@requires_x86_64
def test_branches_of_unreached_line_are_not_taken():
    build_program({"app.c": LONGJMP})

    assert re.findall(r"BRDA:12,.*,(.+)", read_report("build")[1]) == ["-", "-"]


def test_consteval_function_is_not_in_the_function_total():
    build_program({"app.cpp": CONSTEVAL}, "-std=c++20")

    assert read_report("build")[0]["totals"]["functions"] == {"covered": 1, "total": 2}


def test_line_past_the_end_of_an_included_file_has_no_count():
    source = 'int main(void) {\n  int total = 0;\n#include "a.h"\n  return total;\n}\n'
    build_program({"app.c": source, "a.h": "total += 1;\ntotal -= 1;\n"})

    assert read_corrected_counts("build") == {3: None}


def test_derive_line_with_only_an_error_path_has_no_count():
    build_and_run(
        "app.rs",
        "#[derive(marks::Load)]\nstruct Port(u16);\n"
        'fn main() {\n    assert_eq!(Port::load("80").unwrap().0, 80);\n}\n',
    )

    assert read_corrected_counts("build") == {1: None}
    assert explain_file("app.rs")["lines"][0]["reason"] == "derive-error-path"


CALLER = """\
#include <string.h>
int total;
void store(int value);
int main(void) {
  total = 1;
  %s
  total++;
  return 0;
}
"""
STORE = "extern int total;\nvoid store(int value) { total = value; }\n"
MEMSET = "void *memset(void *target, int byte, unsigned long size) { return target; }\n"


@pytest.mark.parametrize(
    ("statement", "library", "mock", "flags"),
    [
        ("store(1);", STORE, "void __wrap_store(int value) {}", ["-Wl,--wrap=store"]),
        (
            "store(1);",
            STORE.replace("void", "__attribute__((weak)) void"),
            "void store(int value) {}",
            [],
        ),
        ("store(1);", STORE, "void store(int value) {}", ["-Wl,-z,muldefs"]),
        ("store(1);", "#undef store\n" + STORE, "void mock(int value) {}", ["-Dstore=mock"]),
        ("memset(&total, 0, 4);", MEMSET, "", []),
        ("if (total > 1) store(1);", STORE, "", []),
        ("if (total) total = 2; else store(1);", STORE, "", []),
        ("total > 1 && (store(1), 1);", STORE, "", []),
        ("goto done; store(1); done:", STORE, "", []),
        ("#define DONE done:\n  goto done; store(1); DONE", STORE, "", []),
        ("for (; total > 1;) store(1);", STORE, "", []),
        ("#if 0\n  ; store(1);\n#endif\n  if (total > 1) store(1);", STORE, "", []),
        ("#define SKIP(code)\n  SKIP(; store(1);) if (total > 1) store(1);", STORE, "", []),
    ],
    ids=[
        "wrap",
        "weak",
        "muldefs",
        "macro",
        "builtin",
        "if",
        "else",
        "and",
        "label",
        "macro label",
        "loop",
        "directive",
        "argument",
    ],
)
def test_code_after_a_call_that_was_skipped_or_redirected_is_not_corrected(
    statement, library, mock, flags
):
    compile_with_clang("mock.o", {"mock.c": mock}, "-c", coverage=[])
    Path("build").mkdir()
    sources = [write_file("app.c", CALLER % statement), write_file("library.c", library)]
    clang = tools.require_tool("clang-22")
    run_command(clang, *tools.COVERAGE_FLAGS, "-w", "mock.o", *sources, *flags, "-o", "build/app")
    run_program("build/app.profraw")
    report = json.loads(run_covlint("report", "build", "--format", "json").stdout)

    assert [file["corrected"] for file in report["files"]] == [[], []]


def test_line_with_both_operands_of_a_conditional_keeps_its_count():
    source = (
        "#include <stddef.h>\nchar *select(int is_empty, char *text) {\n"
        "  return is_empty ?\n    NULL : text;\n}\n"
        'int main(void) { select(1, "a"); select(1, "b"); select(0, "c"); }\n'
    )
    build_program({"app.c": source})

    assert parse_line_counts(read_report("build")[1])[4] == 3


def test_changed_source_is_not_corrected():
    build_program({"app.c": LONGJMP})
    write_file("app.c", "\n" + LONGJMP)
    report = json.loads(run_covlint("report", "build", "--format", "json").stdout)

    assert report["files"][0]["corrected"] == []


def merge_shard(directory, *arguments):
    """Run the program with `arguments`, and merge only that run into `directory`."""
    Path("build/app.profraw").unlink()
    run_program("build/app.profraw", *arguments)
    assert run_covlint("merge", "build", "-o", directory).returncode == 0
    return directory


@pytest.mark.parametrize(
    ("name", "source"),
    [
        ("app.c", ZERO_GAP),
        ("app.c", NESTED_MACRO),
        ("app.cpp", CONSTEVAL),
        pytest.param("app.c", LONGJMP, marks=requires_x86_64),
    ],
    ids=["zero gap", "nested macro", "consteval", "longjmp"],
)
def test_artifact_has_the_corrections_also_without_the_source(name, source):
    build_program({name: source}, *(["-std=c++20"] if name.endswith(".cpp") else []))
    merge_shard("shard")
    shutil.rmtree("build")

    assert read_corrected_counts("shard") == parse_marked_counts(source)
    Path(name).unlink()
    assert read_corrected_counts("shard") == parse_marked_counts(source)


def test_corrected_counts_of_shards_add_up():
    build_program(
        {
            "app.c": ZERO_GAP.replace(
                "int main(void) {", "int main(int argc) { if (argc > 1) add(0);"
            )
        }
    )

    assert read_corrected_counts(merge_shard("first"), merge_shard("second", "x")) == {5: 7}


@requires_x86_64
def test_call_that_one_shard_reaches_is_not_corrected():
    build_program({"app.c": LONGJMP})

    assert read_corrected_counts(merge_shard("first"), merge_shard("second", "x")) == {}


def test_every_correction_is_documented():
    text = (Path(__file__).parents[2] / "docs/corrections.md").read_text()

    assert [name for name in CAUSE_BY_RULE if f"`{name}`" not in text] == []


def test_every_correction_is_a_rule():
    assert CAUSE_BY_RULE.keys() <= load_rules().keys()
