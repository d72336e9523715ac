"""A small C program in `build`, linked in the ways that users link theirs."""

import shutil
from pathlib import Path

from tests.support.advice import assert_counts, assert_fixed
from tests.support.reports import export_standard_report, parse_line_counts, run_program
from tests.support.tools import COVERAGE_FLAGS, require_tool, run_command, write_file

PROGRAM = "build/app"
OBJECTS = ("main.o", "scale.o")
MAIN_SOURCE = """\
int scale_value(int value);
int main(void) {
  return scale_value(1) + scale_value(2) != 6;
}
"""
SCALE_SOURCE = """\
int scale_value(int value) {
  if (value > 100 && value < 200)
    return 0;
  return 2 * value;
}
"""
EXPECTED_COUNTS = {("main.c", 3): 1, ("scale.c", 3): 0, ("scale.c", 4): 2}


def run_clang(*arguments, release=22):
    return run_command(require_tool(f"clang-{release}"), *arguments)


def run_objcopy(*arguments):
    run_command(require_tool("llvm-objcopy-22"), *arguments)


def compile_objects(*flags, coverage=COVERAGE_FLAGS, release=22):
    """Write main.c and scale.c, and compile them to OBJECTS."""
    sources = write_file("main.c", MAIN_SOURCE), write_file("scale.c", SCALE_SOURCE)
    run_clang("-c", "-fPIC", *coverage, *flags, *sources, release=release)


def clear_build_directory():
    shutil.rmtree("build", ignore_errors=True)
    Path("build").mkdir()


def write_linker_script(statements, after=".data"):
    """Return the clang option that adds the output sections `statements` to the default layout."""
    write_file("layout.ld", f"SECTIONS {{ {statements} }} INSERT AFTER {after};\n")
    return "-Wl,-T,layout.ld"


def link_program(*flags, objects=OBJECTS, coverage=COVERAGE_FLAGS):
    """Link PROGRAM in an empty build directory."""
    clear_build_directory()
    run_clang(*coverage, "-Wl,--build-id", *objects, *flags, "-o", PROGRAM)


def link_and_run(*flags, **options):
    link_program(*flags, **options)
    run_program(PROGRAM)


def list_profiles():
    return sorted(map(str, Path("build").rglob("*.profraw")))


def export_llvm_counts(*objects):
    """Return llvm-cov's counts by (file, line) of `objects`, or of PROGRAM if there are none."""
    return parse_line_counts(export_standard_report(objects or [PROGRAM], list_profiles()))


def assert_correct_report(rule, *objects, expected_counts=EXPECTED_COUNTS):
    """Assert that `rule` is fixed, and that covlint and llvm-cov both report `expected_counts`.

    The inputs are the profiles and `objects`, or the build directory if there are none.
    """
    paths = [*objects, *list_profiles()] if objects else ["build"]
    assert_fixed(rule, *paths)
    assert_counts(expected_counts, *paths)
    assert export_llvm_counts(*objects).items() >= expected_counts.items()
