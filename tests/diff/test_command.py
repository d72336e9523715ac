"""The bases that `diff` accepts, its threshold and its formats."""

import io
import json
import os
import re
import shutil
import sys
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
from markdown_it import MarkdownIt
from referencing import Registry, Resource

import covlint
from covlint.output.diff.formats import DiffFormat, write_diff
from covlint.output.style import OutputStyle
from tests.diff.projects import (
    SIGN,
    TWICE,
    build_program,
    make_test,
    replace_text,
    run_diff,
    store_base,
    summarize_changes,
    write_sources,
)
from tests.support import tools

COMPATIBILITY_DIRECTORY = Path(__file__).parents[1] / "integration/compatibility"


@pytest.fixture
def stored_base():
    write_sources({"sign.c": SIGN, "app.c": make_test("sign(1)")})
    build_program("app", "app.c", "sign.c")
    covlint.merge("build", "base", jobs=0)


def add_partly_covered_lines():
    """Add four lines, of which lines 3 and 4 of sign.c are not executed."""
    block = "  if (value == 7) {\n    return 7;\n  }\n  value *= 2;\n"
    replace_text("sign.c", "  if (value < 0)", f"{block}  if (value < 0)")
    build_program("app", "app.c", "sign.c")


def render_diff(diff, output_format):
    out = io.StringIO()
    write_diff(diff, DiffFormat(output_format), out, OutputStyle(diff.report.root))
    return out.getvalue()


@pytest.mark.parametrize(("percent", "expected_status"), [("50", 0), ("50.001", 1)])
def test_threshold_is_exact(stored_base, percent, expected_status):
    add_partly_covered_lines()
    result = tools.run_covlint("diff", "base", "build", "--fail-under-changed", percent)

    assert result.returncode == expected_status
    assert "Added and not covered: 2 lines [added]\n  sign.c:3-4\n" in result.stdout
    assert "2 of 4 changed lines covered (50.0%).\n" in result.stdout


def test_only_the_threshold_of_changed_lines_applies(stored_base):
    config = tools.write_file("covlint.toml", "fail-under = 100\nfail-under-changed = 100\n")

    assert run_diff(config=config).exit_status() == 0
    add_partly_covered_lines()
    assert run_diff(config=config).is_below_threshold


def test_changed_lines_equal_those_of_diff_cover(stored_base):
    git = (tools.require_tool("git"), "-c", "user.name=Test", "-c", "user.email=test@example.com")
    for arguments in (("init", "-b", "main"), ("add", "sign.c"), ("commit", "-m", "Base")):
        tools.run_command(*git, *arguments)
    add_partly_covered_lines()
    covlint.report("build", output={"lcov": "lcov.info"}, jobs=0)
    tools.run_command(
        *(sys.executable, "-m", "diff_cover.diff_cover_tool", "lcov.info"),
        *("--compare-branch", "main", "--format", "json:reference.json"),
        env={"PYTHONWARNINGS": None},
    )
    reference = json.loads(Path("reference.json").read_text())["src_stats"]["sign.c"]
    changes = run_diff().changes

    assert [change.line for change in changes if change.now] == reference["covered_lines"]
    assert [change.line for change in changes if not change.now] == reference["violation_lines"]


def test_json_matches_its_schema(stored_base):
    write_sources({"app.c": make_test("sign(-1)"), "other.c": make_test()})
    os.rename("sign.c", "renamed.c")
    build_program("app", "app.c", "renamed.c")
    build_program("other", "other.c", run=False)
    schemas = {
        name: json.loads((files("covlint.output") / name).read_text())
        for name in ("diff-schema.json", "report-schema.json", "schema.json")
    }
    registry = Registry().with_resources(
        (name, Resource.from_contents(schema)) for name, schema in schemas.items()
    )
    schema = schemas["diff-schema.json"]
    change_schema = schema["properties"]["changes"]["items"]

    document = json.loads(render_diff(run_diff(fail_under_changed=5), "json"))

    jsonschema.validate(document, schema, registry=registry)
    assert list(document) == schema["required"]
    assert list(document["changes"][0]) == change_schema["required"]
    assert change_schema["properties"]["cause"]["enum"] == list(covlint.Cause)
    assert document["renames"] == [{"base_file": "sign.c", "file": "renamed.c"}]


def test_output_replaces_only_a_diff_of_its_format(stored_base):
    outputs = {name: f"diff.{name}" for name in DiffFormat}
    run_diff(output=outputs)
    run_diff(output=outputs)

    for path in ("diff.json", "sign.c", "base/coverage.o"):
        with pytest.raises(covlint.CovlintError, match="refusing to overwrite"):
            run_diff(output={"markdown": path})


def test_names_stay_text_in_markdown_and_workflow_commands(stored_base):
    name = "@user #1 `<img src=x>[a](b)|%0A,line=9\n::stop-commands::x"
    change = covlint.LineChange(
        cause=covlint.Cause.PROGRAM_MISSING,
        file=name,
        line=1,
        base_file=name,
        base_line=1,
        was=1,
        now=0,
        programs=(name,),
        reason=name,
    )
    diff = replace(
        run_diff(), changes=[change], missing_programs=[name], renames=[covlint.Rename(name, name)]
    )

    html = MarkdownIt("gfm-like", {"linkify": False}).render(render_diff(diff, "markdown"))
    commands = re.findall(r"(?m)^\s*::([\w-]+)(.*?)::", render_diff(diff, "github"))

    assert not re.search(r"@user|#1|img|<a ", re.sub(r"<code>.*?</code>", "", html))
    assert [(level, properties.count(",line=")) for level, properties in commands] == [
        ("error", 0),
        ("error", 1),
    ]


def test_comment_fits_the_limit_of_github_and_has_every_cause(stored_base):
    changes = [
        covlint.LineChange(
            cause=cause,
            file=name,
            line=line,
            base_file=name,
            base_line=line,
            was=1,
            now=0,
            programs=("p" * 300,),
            reason=f"{line} " * 100,
        )
        for name in (f"{'directory/' * 30}{index:04}.c" for index in range(300))
        for line, cause in enumerate(list(covlint.Cause) * 2, 1)
    ]
    diff = replace(run_diff(), changes=changes, notes=["note " * 300] * 100)

    comment = render_diff(diff, "markdown")

    assert len(comment) < 65_536
    assert comment.count(": 600 lines") == len(covlint.Cause)
    assert len(re.findall(r"- and \d+ more files", comment)) == len(covlint.Cause)


@pytest.mark.parametrize(
    ("corrupt_base", "expected_message"),
    [
        (lambda: shutil.rmtree("base"), "does not exist"),
        (lambda: os.remove("base/coverage.profdata"), "is incomplete: it has no coverage.profdata"),
        (lambda: os.truncate("base/coverage.profdata", 100), "was not written together"),
        (lambda: os.truncate("base/coverage.o", 100), "cannot be used"),
        (
            lambda: shutil.copytree(COMPATIBILITY_DIRECTORY / "merged", "base", dirs_exist_ok=True),
            "has no digests",
        ),
    ],
    ids=["absent", "no-profile", "truncated-profile", "truncated-object", "version-1"],
)
def test_unusable_base_is_named(stored_base, corrupt_base, expected_message):
    corrupt_base()
    result = tools.run_covlint("diff", "base", "build", "--jobs", "2")

    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("covlint: the base base ")
    assert expected_message in result.stderr


def test_base_of_another_project_is_rejected(stored_base):
    for name in ("sign.c", "app.c"):
        os.remove(name)
    shutil.rmtree("build")
    write_sources({"twice.c": TWICE, "tool.c": "int main(int n, char **v) {\n  return n;\n}\n"})
    build_program("tool", "tool.c", "twice.c")

    with pytest.raises(covlint.CovlintError, match="the base base is unrelated to the head"):
        run_diff()


def test_base_whose_merge_lost_counts_does_not_pass(stored_base):
    tools.write_file("build/truncated.profraw", Path("build/app.profraw").read_bytes()[:200])
    store_base()
    build_program("app", "app.c", "sign.c")
    diff = run_diff()

    assert (diff.changes, diff.exit_status()) == ([], 1)
    assert diff.notes[0].startswith("The base base is incomplete")


def test_base_stored_by_an_earlier_release_equals_itself():
    base = COMPATIBILITY_DIRECTORY / "merged-v2"
    diff = covlint.diff(base, base, jobs=0)

    assert (diff.changes, diff.base) == ([], diff.head)


def test_base_is_no_input_of_the_head_unless_it_is_named(stored_base):
    add_partly_covered_lines()

    assert run_diff(".").exit_status() == 0
    assert "is also an input of the head" in run_diff(["base", "build"]).notes[0]


def test_source_that_was_edited_after_the_build_is_not_aligned(stored_base):
    add_partly_covered_lines()
    write_sources({"sign.c": "\n\n" + SIGN})
    diff = run_diff()

    assert list(summarize_changes(diff)) == ["added sign.c", "removed sign.c"]
    assert (diff.exit_status(), "unknown in the base or the head" in diff.notes[0]) == (1, True)
