"""The fixes for functions that one program defines more than once."""

import pytest

from tests.support.advice import get_finding
from tests.support.linking import (
    OBJECTS,
    SCALE_SOURCE,
    assert_correct_report,
    compile_objects,
    link_and_run,
    run_clang,
)
from tests.support.tools import COVERAGE_FLAGS, write_file

WEAK = "__attribute__((weak)) "
INLINE_HEADER = """\
inline int limit_value(int value) {
#ifdef CHECKED
  if (value > 9)
    return 9;
#endif
  return value;
}
"""


def compile_source(name, source, *flags, coverage=COVERAGE_FLAGS):
    run_clang("-c", *coverage, *flags, write_file(name, source))


@pytest.mark.follows_fix("counted-twice")
def test_weak_function_is_defined_in_one_object():
    compile_objects()
    compile_source("scale.c", WEAK + SCALE_SOURCE)
    compile_source("scale.c", WEAK + SCALE_SOURCE, "-o", "copy.o")
    link_and_run("copy.o")
    assert "one object only" in get_finding("counted-twice", "build").fix

    link_and_run()
    assert_correct_report("counted-twice")


@pytest.mark.follows_fix("overridden-function")
def test_weak_default_is_linked_last_or_built_without_coverage():
    source = f"{WEAK}int scale_value(int value) {{ return value; }}\n"
    compile_objects()
    compile_source("default.c", source)
    link_and_run(objects=["default.o", *OBJECTS])
    fix = get_finding("overridden-function", "build").fix
    assert fix == "link the overriding object first, or build the weak default without coverage"

    link_and_run(objects=[*OBJECTS, "default.o"])
    assert_correct_report("overridden-function")

    compile_source("default.c", source, coverage=())
    link_and_run(objects=["default.o", *OBJECTS])
    assert_correct_report("overridden-function")


@pytest.mark.follows_fix("hash-disagrees")
def test_inline_function_is_compiled_with_the_same_flags():
    write_file("limit.h", INLINE_HEADER)
    first_source = '#include "limit.h"\nint call_first() { return limit_value(1); }\n'
    main_source = (
        '#include "limit.h"\nint call_first();\n'
        "int main() { return call_first() - limit_value(1); }\n"
    )
    compile_source("first.cpp", first_source, coverage=["-fprofile-instr-generate"])
    compile_source("main.cpp", main_source, "-DCHECKED")
    link_and_run(objects=["first.o", "main.o"])
    assert "same macros and coverage flags" in get_finding("hash-disagrees", "build").fix

    compile_source("first.cpp", first_source, "-DCHECKED")
    link_and_run(objects=["first.o", "main.o"])
    expected_counts = {("limit.h", 4): 0, ("limit.h", 6): 2}
    assert_correct_report("hash-disagrees", expected_counts=expected_counts)
