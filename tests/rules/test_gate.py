"""CMake and Cargo projects: `check` passes, and fails after each configuration mistake."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import tools
from tests.support.lines import export_line_counts
from tests.support.tools import require_tool, run_command, write_file

FEE_C = "int fee(int age) {\n  if (age < 18)\n    return 0;\n  return 10;\n}\n"
CMAKE_PROJECT = {
    "CMakeLists.txt": """\
cmake_minimum_required(VERSION 3.20)
project(shop C)
enable_testing()
add_library(fee STATIC fee.c)
add_library(tax SHARED tax.c)
foreach(part fee tax)
  add_executable(test_${part} test_${part}.c)
  target_link_libraries(test_${part} ${part})
  add_test(NAME ${part} COMMAND test_${part})
endforeach()
""",
    "fee.c": FEE_C,
    "tax.c": "int tax(int price) {\n  return price / 5;\n}\n",
    "test_fee.c": "int fee(int);\nint main(void) {\n  return fee(9) > 10;\n}\n",
    "test_tax.c": "int tax(int);\nint main(void) {\n  return tax(10) != 2;\n}\n",
}
FEE_RS = """\
pub fn fee(age: u32) -> u32 {
    if age < 18 {
        return 0;
    }
    10
}
"""
PACKAGE = '[package]\nname = "{}"\nversion = "0.1.0"\nedition = "2021"\n'
CARGO_WORKSPACE = {
    "Cargo.toml": '[workspace]\nmembers = ["fee", "shop"]\nresolver = "2"\n',
    "fee/Cargo.toml": PACKAGE.format("fee"),
    "fee/build.rs": "fn main() {}\n",
    "fee/src/lib.rs": FEE_RS + "#[test]\nfn child() { assert!(fee(9) <= 10); }\n",
    "shop/Cargo.toml": PACKAGE.format("shop") + '[dependencies]\nfee = { path = "../fee" }\n',
    "shop/src/lib.rs": "pub fn total() -> u32 {\n    fee::fee(9) + 1\n}\n",
    "shop/tests/total.rs": "#[test]\nfn total() { assert!(shop::total() > 0); }\n",
}
PROFILE_DIRECTORY = Path("build/profiles")


def get_profile_environment():
    return {"LLVM_PROFILE_FILE": PROFILE_DIRECTORY.absolute() / "%m-%p.profraw"}


def replace_in_file(path, old, new):
    text = Path(path).read_text()
    assert old in text
    write_file(path, text.replace(old, new))


def run_gate():
    """Return the exit status of `check`, and the rule of each warning and error."""
    result = tools.run_covlint("check", "build", PROFILE_DIRECTORY, "--format", "json")
    findings = json.loads(result.stdout)["findings"]
    return result.returncode, [
        finding["rule"] for finding in findings if finding["severity"] != "note"
    ]


def run_cmake_tests(env=None, flags=tools.COVERAGE_FLAGS):
    compiler = f"-DCMAKE_C_COMPILER={require_tool('clang-22')}"
    run_command(
        require_tool("cmake"), "-S.", "-Bbuild", compiler, f"-DCMAKE_C_FLAGS={' '.join(flags)}"
    )
    run_command("cmake", "--build", "build", "--clean-first")
    PROFILE_DIRECTORY.mkdir(exist_ok=True)
    run_command("ctest", "--test-dir", "build", env=env or get_profile_environment())


def run_cargo_tests(env=None):
    PROFILE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    flags = {"RUSTFLAGS": "-Cinstrument-coverage", "CARGO_TARGET_DIR": "build"}
    run_command(
        require_tool("cargo"),
        "test",
        "--offline",
        "--tests",
        env=flags | (env or get_profile_environment()),
    )


def write_project(project):
    for name, text in project.items():
        write_file(name, text)


@pytest.fixture
def cmake_project():
    write_project(CMAKE_PROJECT)
    run_cmake_tests()
    assert run_gate() == (0, [])


@pytest.fixture
def cargo_workspace():
    write_project(CARGO_WORKSPACE)
    run_cargo_tests()
    assert run_gate() == (0, [])


def export_line_count(program, source, line):
    counts = export_line_counts(tools.make_indexed_profile(PROFILE_DIRECTORY), program)
    return counts[str(Path(source).absolute()), line]


def test_cmake_stale_profiles_fail_until_deleted(cmake_project):
    replace_in_file("fee.c", "age < 18", "age < 6")
    run_cmake_tests()

    assert run_gate() == (1, ["stale-profile"])
    # a stale count: the line is no longer executed
    assert export_line_count("build/test_fee", "fee.c", 3) == 1

    shutil.rmtree(PROFILE_DIRECTORY)
    run_cmake_tests()

    assert run_gate() == (0, [])
    assert export_line_count("build/test_fee", "fee.c", 3) == 0


def test_cmake_relative_profile_path_exits_2(cmake_project):
    shutil.rmtree(PROFILE_DIRECTORY)
    run_cmake_tests({"LLVM_PROFILE_FILE": PROFILE_DIRECTORY / "%m-%p.profraw"})

    assert run_gate() == (2, [])
    assert tools.merge_profiles("all.profdata", PROFILE_DIRECTORY).status == 1


def test_cmake_target_linked_without_the_runtime_fails(cmake_project):
    options = f"add_compile_options({' '.join(tools.COVERAGE_FLAGS)})"
    replace_in_file("CMakeLists.txt", "enable_testing()", f"enable_testing()\n{options}")
    link_options = "target_link_options({} PRIVATE -fprofile-instr-generate)\n"
    with open("CMakeLists.txt", "a") as file:
        file.writelines(map(link_options.format, ("tax", "test_tax")))
    shutil.rmtree(PROFILE_DIRECTORY)
    run_cmake_tests(flags=())

    assert run_gate() == (1, ["missing-profile-runtime"])
    assert export_line_count("build/test_fee", "fee.c", 2) == 0


def test_cargo_stale_profiles_fail_until_deleted(cargo_workspace):
    replace_in_file("fee/src/lib.rs", "age < 18", "age < 6")
    run_cargo_tests()

    assert run_gate() == (1, ["stale-profile"])

    shutil.rmtree(PROFILE_DIRECTORY)
    run_cargo_tests()

    assert run_gate() == (0, [])


def test_cargo_relative_profile_path_exits_2(cargo_workspace):
    shutil.rmtree(PROFILE_DIRECTORY)
    run_cargo_tests({"LLVM_PROFILE_FILE": PROFILE_DIRECTORY / "%m-%p.profraw"})

    assert run_gate() == (2, [])
    assert tools.merge_profiles("all.profdata", PROFILE_DIRECTORY).status == 1


def test_cargo_programs_of_the_previous_version_are_superseded(cargo_workspace):
    replace_in_file("fee/Cargo.toml", "0.1.0", "0.2.0")
    write_file("fee/src/lib.rs", "pub fn fee(_: u32) -> u32 { 1 }\n#[test]\nfn any() { fee(1); }\n")
    run_cargo_tests()
    status, rules = run_gate()

    assert (status, set(rules)) == (1, {"superseded-binary"})
