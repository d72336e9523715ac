"""Code that the report omits: compiled without the coverage flags, or linked into no program."""

import json
import os
from pathlib import Path

import pytest

from covlint.model.ownership import ProjectRoots
from covlint.source.definitions import find_function_names
from tests.support.checks import get_rule_names, get_single_finding, run_check
from tests.support.tools import (
    COVERAGE_FLAGS,
    compile_with_clang,
    require_tool,
    run_command,
    run_llvm_cov,
    write_file,
)

MAIN = "int risky(int);\nint main(int n, char **v) { return risky(n); }\n"
RISKY = "int risky(int n) {\n  return n > 1;\n}\n"
EMPTY_MAIN = "int main(void) { return 0; }\n"


@pytest.fixture(autouse=True)
def _create_build_directory():
    os.mkdir("build")


def compile_object(source, text, *flags, coverage=COVERAGE_FLAGS, directory="build"):
    return compile_with_clang(
        f"{directory}/{Path(source).stem}.o", {source: text}, "-c", *flags, coverage=coverage
    )


def compile_uninstrumented(source, text, *flags, **options):
    return compile_object(source, text, *flags, coverage=(), **options)


def link_program(*inputs):
    run_command(require_tool("clang++-22"), *COVERAGE_FLAGS, *inputs, "-o", "build/app")


def run_llvm_cov_report(*arguments):
    return run_llvm_cov("report", "--empty-profile", "build/app", *arguments).stdout


def write_compile_commands(**flags_by_source):
    entries = [
        {"directory": os.getcwd(), "file": f"{name}.c", "command": f"cc {flags} -o build/{name}.o"}
        for name, flags in flags_by_source.items()
    ]
    write_file("build/compile_commands.json", json.dumps(entries))


@pytest.mark.parametrize(
    "evidence", ["debug information", "symbols", "object", "command", "symbols and object"]
)
def test_uninstrumented_source_is_identified_from_any_evidence(evidence):
    debug = ["-g"] if evidence == "debug information" else []
    objects = compile_object("main.c", MAIN), compile_uninstrumented("risky.c", RISKY, *debug)
    link_program(*objects, *["-s"] * (evidence in ("object", "command")))
    for object_path in objects if "object" not in evidence else ():
        os.remove(object_path)
    if evidence == "command":
        write_compile_commands(main=" ".join(COVERAGE_FLAGS), risky="-O2")
    finding = get_single_finding("build")

    assert (finding.rule, finding.file) == ("uninstrumented-source", os.path.abspath("risky.c"))
    assert "risky" not in run_llvm_cov_report()
    assert get_rule_names("build", ignore_filename_regex=["risky"]) == []


@pytest.mark.parametrize("flags", [[], ["-g"], ["-g", "-fdebug-prefix-map=/=/elsewhere/"]])
@pytest.mark.parametrize("keeps_objects", [True, False])
def test_files_without_coverable_lines_are_not_reported(flags, keeps_objects):
    write_file("part.c", RISKY)
    objects = [
        compile_object("main.c", MAIN, *flags),
        compile_object("unity.c", '#include "part.c"\n', *flags),
        compile_uninstrumented(
            "table.c", "int table[] = {1, 2};\n/* int old(void) { return 1; } */\n", *flags
        ),
        compile_uninstrumented(
            "zero.S", '.text\n.globl zero\nzero: nop\n.section .note.GNU-stack,""\n', *flags
        ),
        compile_uninstrumented("third_party/dep.c", "int dep(void) { return 1; }\n", *flags),
        compile_object(
            "start.cpp",
            'extern "C" int risky(int);\nint start = risky(1);\n'
            "#if 0\nint gone() { return 1; }\n#endif\n",
            *flags,
        ),
    ]
    compile_uninstrumented(
        "tool.c", "static int help(void) { return 1; }\nint main(void) { return help(); }\n"
    )
    link_program(*objects)
    for object_path in () if keeps_objects else objects:
        os.remove(object_path)

    assert get_rule_names("build") == []


def test_uninstrumented_tool_objects_are_not_attributed_to_a_stripped_program():
    link_program(compile_object("main.c", EMPTY_MAIN), "-s")
    compile_uninstrumented("tool.c", MAIN)
    compile_uninstrumented("risky.c", RISKY)

    assert get_rule_names("build") == []


@pytest.mark.parametrize(("debug", "input_path"), [("-g", "build/app"), ("-g0", "build")])
def test_uninstrumented_source_of_a_mach_o_program_is_reported(debug, input_path):
    flags = "--target=x86_64-apple-macos12", debug
    objects = [
        compile_object("main.c", MAIN + "int __llvm_profile_runtime;\n", *flags),
        compile_uninstrumented("risky.c", RISKY, *flags),
        compile_uninstrumented("table.c", "int table[] = {1};\n", *flags),
    ]
    compile_uninstrumented("spare.c", "int spare(void) { return 1; }\n", *flags)
    link_flags = "-fuse-ld=lld", "-nostdlib"
    run_command(require_tool("clang-22"), *flags[:1], *link_flags, *objects, "-o", "build/app")

    assert get_single_finding(input_path).file == os.path.abspath("risky.c")


def test_unity_build_names_the_included_source():
    write_file("src/part.c", RISKY)
    link_program(
        compile_object("main.c", MAIN),
        compile_uninstrumented("unity.c", '#include "src/part.c"\n', "-g"),
    )

    assert get_single_finding("build").file == os.path.abspath("src/part.c")


def test_only_the_uninstrumented_file_with_a_shared_basename_is_reported():
    os.mkdir("build/b")
    objects = (
        compile_object("a/util.c", MAIN),
        compile_uninstrumented("b/util.c", RISKY, directory="build/b"),
    )
    link_program(*objects)

    assert get_single_finding("build").file == os.path.abspath("b/util.c")


def test_uninstrumented_copy_of_an_instrumented_source_loses_only_its_counts():
    compile_with_clang("build/libcore.so", {"risky.c": RISKY}, "-shared", "-fPIC")
    link_program(compile_object("main.c", MAIN), compile_uninstrumented("risky.c", RISKY))

    assert "has it from another binary" in get_single_finding("build").effect


def test_unrelated_file_with_the_basename_of_a_linked_file_is_not_reported():
    link_program(
        compile_object("main.c", MAIN),
        compile_uninstrumented("vendor/init.c", RISKY, directory="."),
    )
    write_file("init.c", "int never_built(void) { return 1; }\n")

    assert get_rule_names("build") == []


@pytest.mark.parametrize("text", ["[", "{}", "[1]", '[{"file": 1}]', "[" * 100_000], ids=range(5))
def test_damaged_compile_commands_are_reported(text):
    link_program(compile_object("main.c", EMPTY_MAIN), "-s")
    write_file("build/compile_commands.json", text)
    finding = get_single_finding("build")

    assert (finding.rule, finding.path) == ("incomplete-check", "build/compile_commands.json")


def build_with_library(source, *flags):
    compile_with_clang("build/libcore.so", {source: RISKY}, "-shared", "-fPIC", *flags, coverage=())
    link_program(compile_object("main.c", MAIN), "-Lbuild", "-lcore", "-Wl,-rpath,$ORIGIN")


@pytest.mark.parametrize("flag", ["-g", "-g0", "-s"])
@pytest.mark.parametrize("input_path", ["build", "build/app"])
def test_uninstrumented_library_is_a_warning(flag, input_path):
    build_with_library("core.c", flag)
    finding = get_single_finding(input_path)

    assert (finding.rule, finding.severity) == ("uninstrumented-library", "warning")
    assert os.path.abspath("core.c") in finding.cause


def test_transitive_uninstrumented_library_is_reported():
    compile_with_clang(
        "build/libdeep.so", {"deep.c": "int deep(void) { return 1; }"}, "-shared", coverage=()
    )
    build_with_library("core.c", "-Lbuild", "-ldeep", "-Wl,-rpath,$ORIGIN")

    assert [finding.path for finding in run_check("build").findings] == [
        "build/libcore.so",
        "build/libdeep.so",
    ]


@pytest.mark.parametrize("lto", ["-flto", "-flto=thin"])
def test_uninstrumented_source_is_reported_with_lto(lto):
    flags = lto, "-g"
    link_program(
        compile_object("main.c", MAIN, *flags),
        compile_uninstrumented("risky.c", RISKY, *flags),
        lto,
        "-fuse-ld=lld",
    )

    assert get_single_finding("build/app").file == os.path.abspath("risky.c")


def test_library_that_may_be_a_dependency_is_at_most_a_note():
    build_with_library("third_party/zip.c", "-g")
    assert get_rule_names("build") == []

    build_with_library("third_party/zip.c", "-s")
    assert get_single_finding("build").severity == "note"


def test_unlinked_source_line_count_matches_llvm_cov():
    link_program(compile_object("main.c", EMPTY_MAIN))
    unlinked_object = compile_object("risky.c", RISKY)
    finding = get_single_finding("build")
    lcov = run_llvm_cov("export", "-format=lcov", "--empty-profile", unlinked_object).stdout

    assert (finding.rule, finding.path) == ("unlinked-source", unlinked_object)
    assert finding.message.endswith(f"with its {lcov.count(chr(10) + 'DA:')} lines of code")
    assert "risky" not in run_llvm_cov_report()


def test_object_of_an_edited_or_deleted_source_is_not_reported():
    link_program(compile_object("main.c", EMPTY_MAIN))
    compile_object("risky.c", RISKY)
    write_file("risky.c", "\n" + RISKY)
    assert get_rule_names("build") == []

    os.remove("risky.c")
    assert get_rule_names("build") == []


@pytest.mark.parametrize("profile", ["dev", "release"])
def test_uninstrumented_workspace_crate_is_reported(profile):
    package = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n'
    write_file("Cargo.toml", package.format("demo") + '[dependencies]\nengine.path = "engine"\n')
    write_file("src/main.rs", "fn main() { engine::gears::turn(std::env::args().count()); }\n")
    write_file("engine/Cargo.toml", package.format("engine"))
    write_file("engine/src/lib.rs", "pub mod gears;\n")
    write_file("engine/src/gears.rs", 'pub fn turn(n: usize) { println!("{n}"); }\n')
    cargo = (
        require_tool("cargo"),
        "rustc",
        "--offline",
        f"--profile={profile}",
        "--target-dir=build",
    )
    run_command(*cargo, "--", "-Cinstrument-coverage", env={"RUSTFLAGS": ""})
    finding = get_single_finding("build")

    assert finding.message.startswith("the crate `engine` was compiled without")
    assert finding.file == os.path.abspath("engine/src/gears.rs")

    run_command(*cargo, env={"RUSTFLAGS": "-Cinstrument-coverage"})
    assert "uninstrumented-source" not in get_rule_names("build")


def test_crate_that_cargo_did_not_build_is_found_by_its_debug_information():
    write_file("engine/lib.rs", "pub fn turn(n: usize) -> usize { n + 1 }\n")
    write_file("main.rs", "fn main() { engine::turn(1); }\n")
    run_command(
        require_tool("rustc"), "-g", "--crate-type=rlib", "--crate-name=engine", "engine/lib.rs"
    )
    flags = "-g", "-Cinstrument-coverage", "--edition=2021", "--extern=engine=libengine.rlib"
    run_command(require_tool("rustc"), *flags, "main.rs", "-o", "build/app")

    assert get_single_finding("build").file == os.path.abspath("engine/lib.rs")


@pytest.mark.parametrize(
    ("language", "text", "names"),
    [
        ("c", "int a(void) { if (1) { } }\nint b(n) int n; { }", [b"a", b"b"]),
        ("c", 'char *s = "f() {"; // g() {\n#define H() { \\\n i() { }\nint t[] = {1};', []),
        ("c++", "auto A::get() const -> int { }\nA::A() : n(1) { }", [b"get", b"A"]),
        ("c++", "struct alignas(8) S { int f(); };\nS s{};", []),
        ("objc", "- (void)run:(int)n { }", [b"run"]),
        (
            "rust",
            "trait T { fn a(); }\nfn b(x: [u8; 2]) {}\n#[cfg(test)] mod t { fn c() {} }",
            [b"b"],
        ),
        ("swift", "protocol P {\n func a()\n var b: Int { get }\n}\nfunc c() {}", [b"c"]),
    ],
)
def test_function_definitions_are_found_in_source_text(language, text, names):
    assert find_function_names(text.encode(), language) == names


def test_project_roots_exclude_the_home_and_root_directories():
    project_roots = ProjectRoots.from_directories(
        ["/home/ann/app/src", "/tmp/gen"], ["/home/ann/app/out", "/home/ann"]
    )

    assert project_roots.is_first_party("/home/ann/app/lib/a.c")
    assert not any(
        map(
            project_roots.is_first_party,
            ["/home/ann/zlib/a.c", "/tmp/a.c", "/home/ann/app/vendor/a.c"],
        )
    )
