"""Reading source files: line endings, read errors, limits and paths."""

import os

import numpy as np
import pytest

from covlint.formats.mapping.units import Unit
from covlint.loading.sources import finder, position_checks
from covlint.model.ownership import ProjectRoots
from covlint.source.positions import SourceText
from covlint.support import limits
from tests.support.checks import get_rule_names, get_single_finding, run_check
from tests.support.tools import collect_profile, compile_with_clang, run_covlint, write_file

MAIN = """\
int main(int argc, char **argv) {
  if (argc > 1 && argc < 9)
    return 1;
  return 0;
}
"""
INNER_EDIT = MAIN.replace("argc > 1 && argc < 9", "argc < 100000 && argc")


@pytest.mark.parametrize("line_ending", ["\r", "\r\n"])
def test_line_endings_are_not_a_change(line_ending):
    compile_with_clang("app", {"main.c": MAIN.replace("\n", line_ending)})
    assert get_rule_names("app") == []

    write_file("main.c", f"\n{MAIN}".replace("\n", line_ending))
    assert get_rule_names("app") == ["changed-source"]


def test_edit_inside_a_function_is_found_in_a_large_build_with_older_sources():
    conditions = "".join(f"  if (x == {value}) x++;\n" for value in range(100))
    table = "".join(f"int f{i}(int x) {{\n{conditions}  return x;\n}}\n" for i in range(300))
    compile_with_clang("app", {"main.c": MAIN, "table.c": table})
    os.utime(write_file("main.c", INNER_EDIT), (0, 0))

    assert get_rule_names("app") == ["changed-source"]


def test_partial_comparison_is_a_note(monkeypatch):
    compile_with_clang("app", {"main.c": MAIN})
    monkeypatch.setattr(position_checks, "MAX_MAPPING_BYTES", 1)
    finding = get_single_finding("app")

    assert (finding.rule, finding.severity) == ("incomplete-check", "note")
    assert "main.c" in finding.message


def test_unread_source_is_reported_as_an_incomplete_check(monkeypatch):
    compile_with_clang("app", {"main.c": MAIN})
    monkeypatch.setattr(limits, "MAX_TEXT_FILE_BYTES", 10)
    finding = get_single_finding("app")

    assert (finding.rule, finding.severity) == ("incomplete-check", "warning")
    reason = "file size 1 MiB exceeds the limit"  # the size is rounded up
    assert f"main.c was not compared with its coverage mapping: {reason}" in finding.message


def test_search_limit_for_moved_sources_is_reported(monkeypatch):
    compile_with_clang("app", {"main.c": MAIN})
    os.rename("main.c", "renamed.c")
    monkeypatch.setattr(finder, "MAX_SEARCHED_FILES", 1)

    assert "incomplete-check" in [finding.rule for finding in run_check("app").findings]


@pytest.mark.parametrize("name", [b"../src/a.c", rb"..\src\a.c"])
def test_windows_directory_is_joined_by_windows_rules(name):
    unit = Unit(0, 7, 7, 0, [rb"C:\proj\build", name], range(0), range(0))

    assert unit.resolve_paths()[1] == r"C:\proj\src\a.c"


@pytest.mark.parametrize(
    ("name", "expected"), [("body.tpp", "argc > 1"), ("body.txt", "suffix of a source language")]
)
def test_why_shows_the_text_or_names_the_suffix(name, expected):
    write_file(name, MAIN)
    compile_with_clang("app", {"main.c": f'#include "{name}"\n'})

    assert expected in run_covlint("why", name, "app", collect_profile("app")).stdout


def test_function_of_zero_width_matches_the_start_of_a_token():
    text = SourceText.from_bytes(b"GENERATE(tree)\n")
    line, column = np.array([1, 1]), np.array([1, 3])

    assert text.match_token_bounds(line, column, line, column).tolist() == [True, False]


@pytest.mark.parametrize(
    ("directories", "expected_root"),
    [
        (["/work/a", "/work/a/b", "/work/a/c"], "/work/a/"),
        (["/work/a", "/work/a-b", "/work/a/c"], "/work/"),
    ],
)
def test_project_root_is_the_common_ancestor(directories, expected_root):
    assert ProjectRoots.from_directories(directories, []).roots == (expected_root,)


def test_sources_that_moved_into_the_working_directory_are_found():
    sources = {"src/main.c": MAIN, "src/other.c": "int other(void) {\n  return 1;\n}\n"}
    compile_with_clang("app", sources)
    for path in sources:
        os.rename(path, os.path.basename(path))

    finding = get_single_finding("app")

    assert (finding.rule, "2 sources" in finding.message) == ("moved-sources", True)
