"""Options, configuration keys and API arguments have the same meaning and validation."""

import inspect
import json
import os
import re

import pytest

import covlint
from covlint.cli import arguments as cli_arguments
from covlint.cli import check
from covlint.cli.diff import run_diff
from covlint.cli.option_groups import expand_option_groups
from covlint.cli.options import ProjectOptions
from covlint.cli.report import run_report
from covlint.config import config_file
from covlint.config.settings import SETTINGS, Settings
from covlint.support.globs import Globs
from covlint.toolchain.posix_regex import search_regex
from tests.support import craft, tools
from tests.support.tools import write_file


def test_each_setting_except_the_tables_has_an_option():
    check_options, report_options, diff_options = (
        inspect.signature(expand_option_groups(command)).parameters.keys()
        for command in (check.run_check, run_report, run_diff)
    )
    report_settings = {
        "all_sources",
        "show_missing",
        "fail_under",
        "fail_under_functions",
        "fail_under_branches",
        "expect_shards",
    }

    assert SETTINGS.keys() - check_options - report_settings - diff_options == {
        "severity",
        "suppress",
    }
    assert report_settings <= report_options


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("llvm", "22", "`llvm` must be a whole number"),
        ("llvm", 8, "choose a release"),
        ("expect-runs", -1, "0 or more"),
        ("shared-storage", "no", "true or false"),
        ("fail-on", "warn", "did you mean `warning`?"),
        ("exclude", [""], "must not be empty"),
        ("select", ["reverse-region"], "did you mean `reversed-region`?"),
        ("severity", {"reversed-region": "fatal"}, "unknown severity"),
        ("suppress", [{"reason": "known"}], "needs a `rule`"),
        ("suppress", [{"reason": "known", "rule": "line-zero", "source": ""}], "must not be empty"),
        ("ignore-filename-regex", ["a("], "not a regular expression"),
        ("ignore-filename-regex", ["(?i)a"], "llvm-cov does not know"),
        ("path-equivalence", ["/built"], "two directories"),
        ("compilation-dir", 1, "must be a string"),
        ("exlude", [], "did you mean `exclude`?"),
    ],
    ids=str,
)
def test_api_and_configuration_file_reject_the_same_values(key, value, message):
    write_file("covlint.toml", f"{key} = {json.dumps(value, separators=(', ', ' = '))}")

    for arguments in ({"config": "covlint.toml"}, {key.replace("-", "_"): value}):
        with pytest.raises(covlint.CovlintError, match=re.escape(message)):
            covlint.check(".", **arguments)


def test_suppression_object_requires_a_selector():
    with pytest.raises(covlint.CovlintError, match="needs a `rule`"):
        covlint.check(".", suppress=[covlint.Suppression("known")])


def test_llvm_cov_options_are_passed_to_build_options():
    write_file(
        "project/covlint.toml",
        "ignore-filename-regex = ['/tests/']\npath-equivalence = ['/ci,src']\n"
        "compilation-dir = '.'",
    )
    configured = config_file.read_config("project/covlint.toml")
    from_file = configured.build_options
    from_flags = configured.apply_overrides(path_equivalence=["/a,b", "/c,d,e"]).build_options

    assert from_file.ignore_filename_regex == ("/tests/",)
    assert from_file.path_equivalence == (("/ci", os.path.join("project", "src")),)
    assert from_file.compilation_dir == "project"
    assert from_flags.path_equivalence == (("/a", "b"), ("/c", "d,e"))


@pytest.mark.parametrize(
    "regex", [r"t[[:digit:]]\.c", r"t\d", r"[\d]\.c$", r"[^[:alpha:]/]\.c", r"t[]1]", "(t1|td)"]
)
def test_regex_excludes_the_same_files_as_in_llvm_cov(regex):
    sources = ["/src/t1.c", "/src/td.c", "/src/other.c"]
    objects = [
        write_file(
            f"{index}.o",
            craft.make_binary([craft.make_function(f"f{index}")], units=[("/", source)]),
        )
        for index, source in enumerate(sources)
    ]
    exported = tools.run_command(
        tools.require_tool("llvm-cov-22"),
        "export",
        "--empty-profile",
        "--format=lcov",
        f"--ignore-filename-regex={regex}",
        *(f"--object={path}" for path in objects),
    )
    reported_paths = set(re.findall("^SF:(.*)", exported.stdout, re.MULTILINE))

    assert {source for source in sources if not search_regex(regex, source)} == reported_paths
    assert 0 < len(reported_paths) < len(sources)


def test_default_path_is_the_working_directory():
    write_file("app.o", craft.make_binary())

    assert [checked_input.path for checked_input in covlint.check().inputs] == ["app.o"]
    assert covlint.check([]).inputs == []
    assert Settings().apply_overrides(pattern="%m.profraw").paths == ()


def test_parent_relative_glob_starts_at_the_working_directory(monkeypatch):
    for name in (".git/HEAD", "build/app.o", "gen/table.o"):
        write_file(name, craft.make_binary())
    monkeypatch.chdir("build")
    report = covlint.check("..", exclude="../gen")

    assert [os.path.basename(checked_input.path) for checked_input in report.inputs] == ["app.o"]


def test_wildcards_in_paths_are_expanded_where_the_shell_does_not(monkeypatch):
    for name in ("b.o", "a.o", "[a].o"):
        write_file(name, b"")
    monkeypatch.setattr(cli_arguments, "SHELL_EXPANDS_WILDCARDS", False)
    settings = ProjectOptions(
        paths=["?.o", "[a].o", "*.exe"], exclude=["*.o"], isolated=True
    ).build_settings()

    assert (settings.paths, settings.exclude) == (("a.o", "b.o", "[a].o", "*.exe"), ("*.o",))


@pytest.mark.parametrize(
    ("glob", "path", "search_root", "expected"),
    [
        ("test", "test/build/a.o", "test/build", False),
        ("*test*", "test/build/a.o", "test/build", False),
        ("test", "test/build/test/a.o", "test/build", True),
        ("test/build/gen", "test/build/gen/a.o", "test/build", True),
        ("build", "test/build", "test/build", True),
        ("test", "test/build/a.o", "test/build/a.o", True),
        ("test", "../test/a.o", "../test/a.o", False),
    ],
)
def test_glob_does_not_match_above_the_search_root(glob, path, search_root, expected):
    write_file("test/build/a.o", b"")

    assert Globs([glob], os.getcwd()).matches_path(path, search_root=search_root) == expected
