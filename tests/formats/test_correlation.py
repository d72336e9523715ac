"""Linked programs whose names are in DWARF only, as debug-info correlation leaves them."""

import shutil

import pytest

from covlint.loading.name_recovery import MAX_SEARCHES_PER_NAME
from tests.support import tools
from tests.support.checks import run_check
from tests.support.tools import (
    SAMPLES,
    collect_profile,
    compile_with_clang,
    make_indexed_profile,
    run_covlint,
)

CORRELATION_FLAGS = ("-g", "-mllvm", "-profile-correlate=debug-info")
# A local, an inline and a template function, and a name that is a suffix of another.
SOURCE_WITH_NAME_KINDS = """\
static int local(int x) { return x; }
inline int shared(int x) { return x; }
template <class T> T generic(T x) { return x; }
extern "C" int domain(int x) { return x; }
int main() { return local(0) + local(0) + shared(0) + generic(0) + domain(0); }
"""


@pytest.mark.parametrize("linker", [["-fuse-ld=bfd"], ["-fuse-ld=lld", "-Wl,-O2"], ["-gz"]])
def test_repair_restores_the_names_that_the_linker_folds_into_other_strings(linker):
    app = compile_with_clang(
        "app", {"my-app.cpp": SOURCE_WITH_NAME_KINDS}, *CORRELATION_FLAGS, *linker
    )
    make_indexed_profile(f"--debug-info={app}", collect_profile(app))
    assert tools.load_with_llvm_cov(app).status != 0

    assert run_covlint("repair", app, "-o", "repaired").returncode == 0

    assert sorted(tools.export_call_counts("repaired/app", profile="all.profdata").values()) == [
        1,
        1,
        1,
        1,
        2,
    ]


@pytest.mark.parametrize("program_count", [1, MAX_SEARCHES_PER_NAME + 1])
def test_cause_of_a_missing_name_is_determined_per_binary(program_count):
    clang_12_program = shutil.copy(SAMPLES / "binary/gc-sections-clang12/app", "dropped")
    source = {"app.c": "int main(void) { return 0; }\n"}
    correlated_programs = [
        compile_with_clang(f"app{index}", source, *CORRELATION_FLAGS)
        for index in range(program_count)
    ]

    findings = run_check(clang_12_program, *correlated_programs).findings
    causes = {finding.path: finding.cause for finding in findings if finding.severity == "error"}

    assert "clang 12" in causes.pop(clang_12_program)
    assert ["debug-info correlation" in cause for cause in causes.values()] == [
        True
    ] * program_count
