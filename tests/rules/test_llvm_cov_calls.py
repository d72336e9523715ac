"""Scripts that pass llvm-cov a binary where it expects a source."""

import re

import pytest

from covlint.formats.scripts.calls import OPTIONS_WITH_VALUE
from tests.support import craft, tools
from tests.support.checks import run_check

RULE = "binary-given-as-source"
OPTIONS_AFTER_LLVM_22 = {"include-filename-regex"}
CASES_WITH_BINARIES = [
    ("llvm-cov report -include-filename-regex src/ build/one", []),
    ("llvm-cov report -future-option src/ build/one", []),
    ("llvm-cov report -use-color build/one build/two", ["build/two"]),
    ("llvm-cov report -instr-profile a.profdata build/one build/two", ["build/two"]),
    ("cd build && llvm-cov-19 show ./one \\\n  -format html ./two >out", ["./two"]),
    ('"$LLVM_COV" export "$B/one" "$B/two" | gzip', ["$B/two"]),
    ("llvm-cov report build/* -instr-profile=a.profdata", ["build/*"]),
    ("llvm-cov report build/one -object build/two src one.c", []),
    ("llvm-cov report -object=build/one build/two", []),
    ("llvm-cov report build/one --object=./build/two build/two", []),
    ("llvm-cov report build/one two", []),  # a source directory with a program's name
    ("llvm-cov report $OPTIONS build/two", []),
    ("llvm-cov report build/o* src", []),
    ("llvm-cov report build/one; ls build/two", []),
    ("llvm-cov report build/one # build/two", []),
    ("cargo llvm-cov report build/one build/two", []),
    ("llvm-cov gcov build/one build/two", []),
]
SCRIPT_ONLY_CASES = [
    ("run.sh", "llvm-cov report app lib/libcore.so.1", ["lib/libcore.so.1"]),
    ("run.sh", "./one && A=1 ./two\nllvm-cov report one two", ["two"]),
    ("run.sh", "llvm-cov report one two", []),
    ("run.sh", "./app\nllvm-cov report app \\\n  ./src ./app", []),
    ("run.sh", "llvm-cov show app -o out.a -Xdemangler c++filt.exe 2>log.o", []),
    ("Makefile", "cov:\n\t$(LLVM_COV) report $(B)/app $(B)/liba.dylib", ["$(B)/liba.dylib"]),
    ("ci.yml", "- run: xcrun llvm-cov report app a.dylib\n- run: b.so", ["a.dylib"]),
    ("run.bat", "llvm-cov.exe report out\\a.exe ^\n out\\b.exe", ["out/b.exe"]),
    ("run.ps1", "& llvm-cov report a.exe `\n b.dll", ["b.dll"]),
    (
        "CMakeLists.txt",
        "add_custom_target(c COMMAND llvm-cov report $<TARGET_FILE:a>\n $<TARGET_FILE:b>)",
        ["$<TARGET_FILE:b>"],
    ),
    ("a.cmake", "add_custom_target(c COMMAND llvm-cov report a\n DEPENDS b.so)", []),
]


def get_reported_arguments(*paths):
    findings = run_check(*paths, select=[RULE]).findings
    return [re.search("`(.*?)`", finding.message)[1] for finding in findings]


@pytest.mark.parametrize(("text", "expected"), CASES_WITH_BINARIES)
def test_input_binary_passed_as_a_source_is_reported(text, expected):
    binaries = [tools.write_file(f"build/{name}", craft.make_binary()) for name in ("one", "two")]

    assert get_reported_arguments(tools.write_file("ci/run.sh", text), *binaries) == expected


@pytest.mark.parametrize(("name", "text", "expected"), SCRIPT_ONLY_CASES)
def test_binary_passed_as_a_source_is_recognized_from_the_script_alone(name, text, expected):
    assert get_reported_arguments(tools.write_file(name, text)) == expected


def test_llvm_cov_omits_the_second_positional_binary():
    for name in ("one", "two"):
        tools.compile_with_clang(name, {f"{name}.c": "int main(void) { return 0; }\n"})
    tools.compile_with_clang(
        "two", {"two.c": "int f(void) { return 0; }\nint main(void) { return f(); }\n"}
    )
    script = tools.write_file("run.sh", "\nllvm-cov report one \\\n two")
    (finding,) = run_check(script, "one", "two", select=[RULE]).findings
    result = tools.run_llvm_cov("report", "--empty-profile", "one", "two")

    assert (finding.rule, finding.severity, finding.line) == (RULE, "warning", 3)
    assert (result.status, "two.c" in result.stdout, result.stderr) == (0, False, "")
    assert (
        "two.c" in tools.run_llvm_cov("report", "--empty-profile", "one", "-object", "two").stdout
    )


@pytest.mark.parametrize("option", sorted(OPTIONS_WITH_VALUE - OPTIONS_AFTER_LLVM_22))
def test_llvm_cov_option_requires_a_value(option):
    error_messages = [
        tools.run_llvm_cov("show", f"-{option}", release=release).stderr for release in (14, 22)
    ]

    assert any("requires a value" in message for message in error_messages)
