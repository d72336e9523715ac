"""A report does not depend on the number of jobs, or on how its instantiations are summed."""

import os
from pathlib import Path

import pytest

import covlint
from covlint.commands.diff import blocking_conditions
from covlint.commands.measurement import stored_sources
from covlint.coverage import builder
from covlint.output.coverage import lcov
from covlint.output.coverage.html import page
from covlint.support import background
from tests.support.reports import export_standard_report
from tests.support.tools import collect_profile, compile_with_clang, run_command

SOURCE = """\
template <int N> int count_down(int value) {
  while (value > N)
    value--;
  if (value < 0)
    return -1;
  return value;
}
int main() { return count_down<0>(123456) + count_down<1>(-5) + count_down<2>(9) - 1; }
"""


def list_line_records(tracefile):
    return [line for line in tracefile.splitlines() if line.startswith("DA:")]


def test_background_counting_gives_the_counts_of_llvm_cov(monkeypatch):
    compile_with_clang("app", {"main.cc": SOURCE})
    profile = collect_profile("app")
    covlint.report(["app", profile], output={"lcov": "serial.info"}, jobs=1)
    for module in (background, builder):
        monkeypatch.setattr(module, "MIN_BACKGROUND_RECORDS", 0)

    covlint.report(["app", profile], output={"lcov": "parallel.info"}, jobs=2)

    tracefile = Path("parallel.info").read_text()
    assert tracefile == Path("serial.info").read_text()
    exported = export_standard_report(["app"], [profile]).stdout
    assert list_line_records(tracefile) == list_line_records(exported)
    assert "BRDA:2,0,0,123463\n" in tracefile


def build_program_with_several_files():
    """Return the inputs of a program whose functions expand a macro of another file."""
    sources = {
        "clamp.h": "#define CLAMP(x) ((x) > 9 ? 9 : (x))\n",
        "main.cc": '#include "clamp.h"\nint limit(int x) {\n  return CLAMP(x);\n}\n' + SOURCE,
        "other.cc": '#include "clamp.h"\nint unused(int x) { // LCOV_EXCL_LINE\n'
        "  return CLAMP(x);\n}\n",
    }
    compile_with_clang("app", sources)
    return ["app", collect_profile("app")]


@pytest.mark.parametrize("jobs", [0, 2])
def test_report_does_not_depend_on_the_groups_of_files(monkeypatch, jobs):
    paths = build_program_with_several_files()
    covlint.report(paths, output={"lcov": "whole.info"}, jobs=0)
    monkeypatch.setattr(builder, "LINES_PER_GROUP", 1)
    monkeypatch.setattr(builder, "MAX_EXPANDING_SHARE", 1)
    monkeypatch.setattr(builder, "MIN_BACKGROUND_RECORDS", 0)
    monkeypatch.setattr(lcov, "LINE_BATCH_SIZE", 1)
    monkeypatch.setattr(lcov, "MIN_PARALLEL_LINES", 0)

    report = covlint.report(paths, output={"lcov": "grouped.info"}, jobs=jobs)

    assert Path("grouped.info").read_text() == Path("whole.info").read_text()
    assert [file.name for file in report.files] == ["clamp.h", "main.cc", "other.cc"]
    assert report.excluded_line_count == 1


def test_artifact_with_digests_from_forked_workers_equals_the_serial_one(monkeypatch):
    paths = build_program_with_several_files()
    covlint.merge(paths, "serial", jobs=0)
    monkeypatch.setattr(stored_sources, "MIN_PARALLEL_LINES", 0)

    covlint.merge(paths, "parallel", jobs=2)

    assert Path("parallel/coverage.o").read_bytes() == Path("serial/coverage.o").read_bytes()


def test_html_from_forked_workers_equals_the_serial_page(monkeypatch):
    compile_with_clang("app", {"main.cc": SOURCE, "other.cc": "int unused() {\n  return 1;\n}\n"})
    paths = ["app", collect_profile("app")]
    covlint.report(paths, output={"html": "serial.html"}, jobs=0)
    monkeypatch.setattr(page, "MIN_PARALLEL_LINES", 0)

    covlint.report(paths, output={"html": "parallel.html"}, jobs=2)

    html = Path("parallel.html").read_text()
    assert html == Path("serial.html").read_text()
    assert "`unused()` was never called" in html


def test_diff_explains_lost_lines_in_forked_workers(monkeypatch):
    source = "int main(int count, char **) {\n  if (count > 1)\n    count = 0;\n}\n"
    compile_with_clang("app", {"main.cc": source})
    run_command("./app", "argument", env={"LLVM_PROFILE_FILE": "base.profraw"})
    covlint.merge(["app", "base.profraw"], "base")
    compile_with_clang("app", {"main.cc": source + "// edited\n"})
    monkeypatch.setattr(blocking_conditions, "MIN_PARALLEL_FILES", 0)

    [change] = covlint.diff("base", ["app", collect_profile("app")], jobs=2).changes

    assert (change.line, change.cause) == (3, "no-longer-run")
    assert change.reason.startswith("`count > 1` on line 2")


def test_call_that_kills_its_forked_worker_is_repeated_in_the_parent():
    parent_id = os.getpid()

    def get_index(index):
        if index == 1 and os.getpid() != parent_id:
            os._exit(1)
        return index

    assert list(background.map_in_forks(get_index, [1, 1, 1], jobs=2)) == [0, 1, 2]


def test_exception_in_a_forked_worker_keeps_its_type():
    with pytest.raises(ZeroDivisionError):
        list(background.map_in_forks(lambda index: 1 // index, [1, 1], jobs=2))
