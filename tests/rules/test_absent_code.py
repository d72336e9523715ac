"""The severity of code that is absent from the report, and the searches that find it."""

import json
import os

import pytest

from covlint.model.ownership import is_third_party
from covlint.source.definitions import find_function_names
from tests.support.checks import get_rule_names, get_single_finding, run_check
from tests.support.tools import (
    COVERAGE_FLAGS,
    collect_profile,
    compile_with_clang,
    require_tool,
    run_command,
    run_covlint,
    run_llvm_cov,
    write_file,
)

MAIN = "int core(int);\nint main(int n, char **v) { return core(n); }\n"
CORE = "int core(int n) {\n  return n > 1;\n}\n"
PACKAGE = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n'
NEW_CARGO_LAYOUT = {"RUSTC_BOOTSTRAP": "1", "CARGO_UNSTABLE_BUILD_DIR_NEW_LAYOUT": "true"}
for_each_cargo_layout = pytest.mark.parametrize(
    "layout", [{}, NEW_CARGO_LAYOUT], ids=["default", "new"]
)


@pytest.fixture(autouse=True)
def _create_build_directory():
    os.mkdir("build")


def compile_uninstrumented(source, text, *flags):
    return compile_with_clang("uninstrumented.o", {source: text}, "-c", *flags, coverage=())


def read_line_counts(*llvm_cov_arguments):
    """Return the counts of `src/lib.rs` in llvm-cov's lcov export, by line."""
    lcov = run_llvm_cov(
        "export", "-format=lcov", *llvm_cov_arguments, "-sources", "src/lib.rs"
    ).stdout
    rows = (row[3:].split(",") for row in lcov.splitlines() if row.startswith("DA:"))
    return {int(line): int(count) for line, count in rows}


def test_uninstrumented_source_is_an_error_once_its_program_has_run():
    compile_with_clang(
        "build/app", {"main.c": MAIN}, compile_uninstrumented("src/core.c", CORE, "-g")
    )
    assert get_single_finding("build").severity == "warning"

    collect_profile("build/app")
    finding = get_single_finding("build")
    assert (finding.rule, finding.severity) == ("uninstrumented-source", "error")
    assert run_covlint("merge", "build", "-o", "merged").returncode == 1
    assert get_rule_names("build", ignore_filename_regex=["core"]) == []


def test_uninstrumented_library_is_an_error_if_any_program_that_needs_it_has_run():
    library_arguments = "build/libcore.so", {"core.c": CORE}, "-g", "-shared", "-fPIC"
    compile_with_clang(*library_arguments, coverage=())
    for name in ("first", "second"):
        compile_with_clang(
            f"build/{name}", {f"{name}.c": MAIN}, "-Lbuild", "-lcore", "-Wl,-rpath,$ORIGIN"
        )
    collect_profile("build/second")

    assert get_single_finding("build", select=["uninstrumented-library"]).severity == "error"
    compile_with_clang(*library_arguments)
    assert get_rule_names("build", select=["uninstrumented-library"]) == []


@pytest.mark.parametrize(
    ("instrumented", "source", "text"),
    [
        ({"src/core.c": CORE}, "driver.c", MAIN),
        ({"main.c": MAIN}, "tests/helper.c", CORE),
        ({"main.c": MAIN}, "core_test.c", CORE),
    ],
)
def test_uninstrumented_test_code_is_a_warning(instrumented, source, text):
    compile_with_clang("build/app", instrumented, compile_uninstrumented(source, text, "-g"))
    collect_profile("build/app")

    assert get_single_finding("build").severity == "warning"


def test_every_source_with_the_same_basename_is_reported():
    for index in range(6):
        uninstrumented_object = compile_uninstrumented(f"tool{index}/util.c", CORE, "-g")
        compile_with_clang(
            f"build/tool{index}", {f"tool{index}/main.c": MAIN}, uninstrumented_object
        )

    findings = run_check("build", select=["uninstrumented-source"]).findings
    assert len({finding.file for finding in findings}) == 6


def test_shared_source_is_an_error_if_only_the_last_program_has_run():
    uninstrumented_object = compile_uninstrumented("core.c", CORE, "-g")
    for index in range(6):
        compile_with_clang(f"build/app{index}", {f"main{index}.c": MAIN}, uninstrumented_object)
    collect_profile("build/app5")

    assert get_single_finding("build", select=["uninstrumented-source"]).severity == "error"


@pytest.mark.parametrize("source", ["getters.c", "getters.cpp"])
def test_functions_that_a_macro_defines_are_reported(source):
    text = "#define GETTER(name) int name(int x) { return x; }\nGETTER(width)\n"
    uninstrumented_object = compile_uninstrumented(source, text, "-g")
    compile_with_clang(
        "build/app", {"main.c": "int main(void) { return 0; }\n"}, uninstrumented_object
    )

    assert get_single_finding("build").file == os.path.abspath(source)


def test_static_initializer_that_a_macro_defines_is_not_reported():
    text = 'extern "C" int rand();\n#define SEED(name) int name = rand();\nSEED(first)\n'
    seed_object = compile_with_clang("seed.o", {"seed.cpp": text}, "-c", "-g")
    compile_with_clang("build/app", {"main.c": "int main(void) { return 0; }\n"}, seed_object)

    assert get_rule_names("build") == []


def test_lone_carriage_return_ends_a_comment():
    assert find_function_names(b"// comment\r#define A\rint f(void) { }\r", "c") == [b"f"]


def test_valid_compile_commands_are_read_beside_an_invalid_entry():
    compile_with_clang("build/app", {"main.c": MAIN}, compile_uninstrumented("core.c", CORE), "-s")
    entries = [
        {"file": "incomplete.c"},
        {
            "directory": os.getcwd(),
            "file": "main.c",
            "arguments": ["cc", "-DBY=René", *COVERAGE_FLAGS],
        },
        {"directory": os.getcwd(), "file": "core.c", "command": "cc -c core.c"},
    ]
    path = "build/compile_commands.json"
    write_file(path, json.dumps(entries, ensure_ascii=False).encode("latin-1"))
    assert sorted(get_rule_names("build")) == ["incomplete-check", "uninstrumented-source"]

    write_file(path, json.dumps(entries[1:]))
    assert get_rule_names("build") == ["uninstrumented-source"]


@pytest.mark.parametrize("program", ["build/app", "build/bin/app"])
def test_origin_is_the_real_directory_of_a_symlinked_program(program):
    os.makedirs("build/real/bin")
    os.makedirs("build/real/lib")
    compile_with_clang(
        "build/real/lib/libcore.so", {"core.c": CORE}, "-g", "-shared", "-fPIC", coverage=()
    )
    link_flags = "-Lbuild/real/lib", "-lcore", "-Wl,-rpath,$ORIGIN/../lib"
    compile_with_clang("build/real/bin/app", {"main.c": MAIN}, *link_flags)
    os.symlink("real/bin/app", "build/app")
    os.symlink("real/bin", "build/bin")

    assert get_single_finding(program).path == "build/real/lib/libcore.so"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/src/registry/src/lib.rs", False),
        ("/src/acme.sdk/a.c", False),
        ("/libfoo/a.c", False),
        ("/src/app/lib/swift/a.swift", False),
        ("/cache/registry/src/index.crates.io-1949cf8c6b5b557f/syn-2.0.0/src/lib.rs", True),
        ("/SDKs/MacOSX15.sdk/usr/include/stdio.h", True),
        ("/opt/llvm/include/c++/v1/vector", True),
    ],
)
def test_third_party_path_must_match_the_layout_of_its_tool(path, expected):
    assert is_third_party(path) == expected


def test_project_that_is_checked_out_in_a_dependency_directory_is_first_party(monkeypatch):
    os.makedirs("node_modules/addon")
    monkeypatch.chdir("node_modules/addon")

    assert not is_third_party(os.path.abspath("src/a.c"))
    assert is_third_party(os.path.abspath("node_modules/other/a.c"))


def test_placeholder_of_a_linked_constructor_is_not_an_unlinked_function():
    write_file(
        "point.h", "struct Point {\n  int x;\n  Point(int n)\n    : x(n + 1)\n  {\n  }\n};\n"
    )
    sources = {
        "main.cpp": '#include "point.h"\nint main() { return Point(-1).x; }\n',
        "other.cpp": '#include "point.h"\nint other() { return 0; }\n',
    }
    objects = [
        compile_with_clang(f"build/{name}.o", {name: text}, "-c") for name, text in sources.items()
    ]
    compile_with_clang("build/app", {}, objects[0])

    assert get_single_finding("build").file == os.path.abspath("other.cpp")


@for_each_cargo_layout
def test_uninstrumented_crate_is_found_without_debug_information(layout):
    write_file("Cargo.toml", PACKAGE.format("demo") + '[dependencies]\nengine.path = "engine"\n')
    write_file("src/main.rs", "fn main() { engine::print_count(std::env::args().count()); }\n")
    write_file("engine/Cargo.toml", PACKAGE.format("engine"))
    write_file("engine/src/lib.rs", 'pub fn print_count(n: usize) { println!("{n}"); }\n')
    cargo = require_tool("cargo"), "rustc", "--offline", "--release", "--target-dir=build"
    run_command(*cargo, "--", "-Cinstrument-coverage", env={"RUSTFLAGS": "", **layout})

    assert get_single_finding("build").file == os.path.abspath("engine/src/lib.rs")


@for_each_cargo_layout
def test_functions_only_in_an_rlib_are_uncovered_in_the_merged_artifact(layout):
    write_file("Cargo.toml", PACKAGE.format("demo") + "[lib]\ntest = false\n")
    write_file("src/lib.rs", "pub fn used<T>(x: T) -> T { x }\npub fn unused<T>(x: T) -> T { x }\n")
    write_file("tests/api.rs", "#[test]\nfn calls_used() { demo::used(1); }\n")
    environment = {
        "RUSTFLAGS": "-Cinstrument-coverage",
        "LLVM_PROFILE_FILE": os.path.abspath("build/%m.profraw"),
    }
    cargo = require_tool("cargo"), "test", "--offline", "--test=api", "--target-dir=build"
    run_command(*cargo, env=environment | layout)
    finding = get_single_finding("build")

    assert (finding.rule, finding.severity) == ("unlinked-source", "warning")
    assert "has 1 function that no reported program links, with 1 line" in finding.message
    assert run_covlint("merge", "build", "-o", "merged").returncode == 0
    artifact = "merged/coverage.o", "-instr-profile=merged/coverage.profdata"
    assert read_line_counts(*artifact) == {1: 1, 2: 0}

    write_file("tests/api.rs", "#[test]\nfn calls_both() { demo::used(demo::unused(1)); }\n")
    run_command(*cargo, env=environment | layout)
    assert "unlinked-source" not in get_rule_names("build")
