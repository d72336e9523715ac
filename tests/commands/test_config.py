"""Configuration and suppressions."""

import os

import pytest

import covlint
from covlint.config.suppressions import SuppressionIndex
from tests.support.findings import list_findings, make_corrupt_binary
from tests.support.tools import run_covlint, write_file


@pytest.mark.parametrize(
    ("name", "table_header"), [("covlint.toml", ""), ("pyproject.toml", "[tool.covlint]\n")]
)
def test_configuration_is_found_in_a_parent_and_paths_are_relative_to_it(name, table_header):
    write_file(
        name,
        "\ufeff"
        + (
            table_header
            + 'paths = ["build"]\nexclude = ["third_party"]\nseverity.reversed-region = "warning"\n'
        ).replace("\n", "\r\n"),
    )
    write_file("build/app.o", make_corrupt_binary("a"))
    write_file("build/third_party/lib.o", make_corrupt_binary("b"))
    write_file("src/pyproject.toml", "[project]\n")

    assert list_findings(cwd="src") == [("reversed-region", "a", "warning")]
    assert run_covlint("check", cwd="src").returncode == 0
    assert len(list_findings("--isolated")) == 2


def test_flags_override_the_configuration():
    write_file(
        "covlint.toml",
        'llvm = 17\nignore = ["reversed-region"]\nexclude = ["b.o"]\n'
        'fail-on = "note"\npattern = "a.profraw"',
    )
    write_file("a.o", make_corrupt_binary("a"))
    write_file("b.o", make_corrupt_binary("b"))

    assert list_findings(".", "--ignore", "fixed-profile-name", "--exclude", "a.*") == [
        ("reversed-region", "b", "error")
    ]
    assert run_covlint("check", ".", "--select", "fixed-profile-name").returncode == 1
    assert (
        run_covlint("check", ".", "--select", "fixed-profile-name", "--fail-on", "error").returncode
        == 0
    )


def test_ignoring_a_rule_does_not_change_the_verdict():
    report = covlint.check(
        write_file("a.o", make_corrupt_binary("a")), ignore=["reversed-region"], llvm=22
    )

    assert (report.findings, report.inputs[0].verdict) == ([], "rejected")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("exlude = []", "unknown key `exlude`; did you mean `exclude`?"),
        ("fail_on = 'error'", "did you mean `fail-on`?"),
        ("ignore = ['reverse-region']", "did you mean `reversed-region`?"),
        ("severity.reversed-region = 'warn'", "did you mean `warning`?"),
        ("llvm = '22'", "`llvm` must be a whole number"),
        ("llvm = 8", "9 to 23"),
        ("paths = 'build'", "`paths` must be a list"),
        ("[[suppress]]\nrule = 'reversed-region'", "needs a `reason`"),
        ("[[suppress]]\nreason = 'why'", "needs a `rule`"),
        ("[[suppress]]\nreason = 'why'\nfuntion = 'a'", "did you mean `function`?"),
        ("paths = [", "not valid TOML"),
        ("paths = ['caf\udce9']", "not valid UTF-8"),
    ],
    ids=ascii,
)
def test_invalid_configuration_is_rejected_with_a_suggestion(text, message):
    write_file("covlint.toml", text.encode(errors="surrogateescape"))
    with pytest.raises(covlint.CovlintError) as error_info:
        covlint.check(".", config="covlint.toml")

    assert str(error_info.value).startswith("covlint.toml: ")
    assert message in str(error_info.value)


@pytest.mark.parametrize(
    ("fields", "expected_functions"),
    [
        ({"rule": "reversed-region"}, []),
        ({"artifact": "vendor/*.o"}, ["ns::f(int)", "g[abi:cxx11]()"]),
        ({"source": "gen/*.c"}, ["ns::f(int)", "g[abi:cxx11]()"]),
        ({"source": "**/gen/**/t[a-z]ble.?"}, ["ns::f(int)", "g[abi:cxx11]()"]),
        ({"function": "*"}, []),
        ({"function": "ns::f"}, ["g[abi:cxx11]()", "h"]),
        ({"function": "_ZN2ns*"}, ["g[abi:cxx11]()", "h"]),
        ({"function": "g[abi:cxx11]()"}, ["ns::f(int)", "h"]),
        ({"function": "h", "artifact": "app.o"}, ["ns::f(int)", "g[abi:cxx11]()", "h", None]),
    ],
    ids=str,
)
def test_suppression_removes_only_matching_findings(fields, expected_functions):
    write_file("app.o", make_corrupt_binary("_ZN2ns1fEi", "_Z1gB5cxx11v"))
    write_file("vendor/lib.o", make_corrupt_binary("h", units=[(os.getcwd(), "gen/table.c")]))
    write_file(
        "covlint.toml",
        "llvm = 22\n[[suppress]]\nreason = 'known'\n"
        + "".join(f"{key} = '{value}'\n" for key, value in fields.items()),
    )
    report = covlint.check(".", config="covlint.toml")

    assert [finding.function for finding in report.findings] == expected_functions
    assert (None in expected_functions) == (
        "unused-suppression" in {finding.rule for finding in report.findings}
    )


@pytest.mark.parametrize(
    ("symbol", "function_glob"),
    [
        ("app.cpp:_ZN12_GLOBAL__N_15parseEi", "(anonymous namespace)::parse"),
        ("_ZNK3FooclEi", "Foo::operator()"),
        ("_ZN3FooltEi", "Foo::operator<"),
        ("_Z5twiceIiET_S0_", "twice<int>"),
        ("_Z5twiceIiET_S0_", "twice<*>(int)"),
        ("_Z5applyPFviE", "apply"),
        ("_ZN3app3old17h0123456789abcdefE", "app::old"),
        ("$s3App3runyS2iF", "App.run"),
    ],
)
def test_function_glob_matches_without_parameters_or_return_type(symbol, function_glob):
    suppress = [covlint.Suppression("known", function=function_glob)]
    report = covlint.check(
        write_file("app.o", make_corrupt_binary(symbol, "other")), suppress=suppress, llvm=22
    )

    assert [finding.function for finding in report.findings] == ["other"]


@pytest.mark.parametrize("directory", [".", "src", "tests"])
def test_relative_source_is_matched_from_the_root(directory):
    write_file("build/app.o", make_corrupt_binary("parse", units=[(".", "src/app.c")]))
    write_file("build/check.o", make_corrupt_binary("check", units=[(".", "tests/check.c")]))
    write_file(
        "covlint.toml", "paths = ['build']\n[[suppress]]\nsource = 'tests'\nreason = 'known'"
    )
    os.makedirs(directory, exist_ok=True)

    assert [name for _, name, severity in list_findings(cwd=directory) if severity == "error"] == [
        "parse"
    ]


@pytest.mark.parametrize("fields", [{"function": "f{}"}, {"function": "*f{}*", "artifact": "*.o"}])
def test_finding_is_not_compared_with_every_suppression(fields, monkeypatch):
    indexes, calls, matches = range(1000, 1300), [], SuppressionIndex._matches_finding
    monkeypatch.setattr(
        SuppressionIndex,
        "_matches_finding",
        lambda *arguments: calls.append(1) or matches(*arguments),
    )
    suppress = [
        covlint.Suppression("known", **{key: glob.format(index) for key, glob in fields.items()})
        for index in indexes
    ]
    report = covlint.check(
        write_file("a.o", make_corrupt_binary(*(f"f{index}" for index in indexes))),
        suppress=suppress,
    )

    assert report.suppressed == len(indexes)
    assert len(calls) < 3 * len(indexes)
