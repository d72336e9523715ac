"""The fixes for local functions with one name."""

import contextlib

import pytest

from tests.support.advice import assert_counts, assert_fixed, extract_flags, get_finding
from tests.support.reports import run_program
from tests.support.tools import compile_with_clang, write_file

UNIQUE_NAMES_FLAG = "-funique-internal-linkage-names"
SOURCE = """\
static int clip(int value) {
#if WIDE
  if (value > 255) value = 255;
#endif
  return value;
}
int PUT(int value) { return clip(value); }
"""
MAIN = "int put(int), put_wide(int);\nint main(void) { put(1), put(1), put_wide(1); }\n"
NARROW_FLAGS, WIDE_FLAGS = ("-c", "-DPUT=put"), ("-c", "-DPUT=put_wide", "-DWIDE")


def link_and_run(directory):
    write_file(f"{directory}/.keep", "")
    compile_with_clang(f"{directory}/app", {"main.c": MAIN}, "narrow.o", "wide.o")
    run_program(f"{directory}/app", profile_directory=f"{directory}/profiles")
    return directory


def compile_from_root(*flags):
    compile_with_clang("narrow.o", {"narrow/put.c": SOURCE}, *NARROW_FLAGS, *flags)
    compile_with_clang("wide.o", {"wide/put.c": SOURCE}, *WIDE_FLAGS, *flags)


@pytest.mark.follows_fix("colliding-statics")
def test_printed_flag_separates_files_with_one_base_name():
    compile_from_root()
    compile_from_root(*extract_flags(get_finding("colliding-statics", link_and_run("old"))))

    assert_fixed("colliding-statics", link_and_run("new"))
    assert_counts({("narrow/put.c", 5): 2, ("wide/put.c", 5): 1}, "new")


def test_flag_that_is_already_set_needs_the_path_from_the_root():
    for name, flags in (("narrow", NARROW_FLAGS), ("wide", WIDE_FLAGS)):
        write_file(f"{name}/put.c", SOURCE)
        with contextlib.chdir(name):
            compile_with_clang(f"../{name}.o", {}, "put.c", *flags, UNIQUE_NAMES_FLAG)
    finding = get_finding("colliding-statics", link_and_run("old"))

    assert finding.fix.endswith("compile each file by its path from the project root")
    compile_from_root(UNIQUE_NAMES_FLAG)
    assert_fixed(finding.rule, link_and_run("new"))
    assert_counts({("narrow/put.c", 5): 2, ("wide/put.c", 5): 1}, "new")


@pytest.mark.parametrize("flags", [(), (UNIQUE_NAMES_FLAG,)])
def test_printed_flags_separate_two_compilations_of_one_file(flags):
    compile_with_clang("narrow.o", {"put.c": SOURCE}, *NARROW_FLAGS, *flags)
    compile_with_clang("wide.o", {}, "put.c", *WIDE_FLAGS, *flags)
    finding = get_finding("colliding-statics", link_and_run("old"))
    compile_with_clang("wide.o", {}, "put.c", *WIDE_FLAGS, *flags, *extract_flags(finding))

    assert_fixed(finding.rule, link_and_run("new"))
    assert_counts({("put.c", 3): 1, ("put.c", 5): 3}, "new")
