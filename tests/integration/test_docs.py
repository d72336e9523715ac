"""The documentation matches the product."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import covlint
from covlint.cli.parser import COMMANDS
from covlint.engine.registry import load_rules
from covlint.output.rules import render_reference
from tests.support import tools
from tests.support.tools import SAMPLES, run_covlint

PROJECT = SAMPLES.parent
PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in (*sorted(PROJECT.glob("*.md")), *sorted(PROJECT.glob("docs/*.md")))
}
# Each command in a `console` block, with its complete output.
EXAMPLES = [
    pytest.param(command, expected_output, id=f"{path.name}: {command}")
    for path, text in PAGES.items()
    for block in re.findall(r"^```console\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    for command, expected_output in re.findall(
        r"^\$ covlint (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE
    )
]


@pytest.fixture
def tour_sample():
    """Copy the sample that the docs use to the working directory, which the examples write to."""
    shutil.copytree(SAMPLES / "tour", "samples/tour")


def normalize_whitespace(text):
    """Undo line wrapping: the docs show 80 columns, but output to a pipe is not wrapped."""
    return " ".join(text.split())


def list_anchors(text):
    headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_rule_reference_is_current():
    assert (PROJECT / "docs/rules.md").read_text(encoding="utf-8") == render_reference()


def test_every_rule_is_expected_by_a_test_or_sample():
    expectations = "".join(
        path.read_text(encoding="utf-8")
        for path in (*PROJECT.glob("tests/**/*.py"), *SAMPLES.glob("*/*/case.json"))
    )

    assert [name for name in load_rules() if f'"{name}"' not in expectations] == []


def test_readme_shows_the_output_of_its_first_command(tour_sample):
    readme = PAGES[PROJECT / "README.md"]
    command, expected_output = re.search(
        r"\.venv/bin/covlint (.*)\n```\n\n```text\n((?s:.*?))```", readme
    ).groups()
    result = run_covlint(*command.split())

    assert (result.returncode, normalize_whitespace(result.stdout)) == (
        0,
        normalize_whitespace(expected_output),
    )


@pytest.mark.parametrize(("command", "expected_output"), EXAMPLES)
def test_console_example_matches_the_actual_output(tour_sample, command, expected_output):
    assert normalize_whitespace(run_covlint(*shlex.split(command)).stdout) == normalize_whitespace(
        expected_output
    )


def test_python_example_matches_the_actual_output(tour_sample):
    page = PAGES[PROJECT / "docs/python-api.md"]
    code, expected_output = re.findall(r"^```\w+\n(.*?)^```", page, re.MULTILINE | re.DOTALL)

    assert tools.run_command(sys.executable, "-c", code).stdout == expected_output


def test_llvm_cov_reports_the_tour_counts_in_the_readme(tour_sample):
    tour = Path("samples/tour")
    profile = tools.make_indexed_profile(*tour.glob("*.profraw"))
    artifact = covlint.merge(tour, "cov", jobs=0)

    assert (
        tools.export_call_counts(tour / "test_a", "-object", tour / "test_b", profile=profile)[
            "_Z5gradei"
        ]
        == 0
    )
    assert tools.export_call_counts(artifact.object, profile=artifact.profile)["_Z5gradei"] == 3


def test_ci_runs_the_test_command_of_the_readme():
    [command] = re.findall(r"^.*bin/pytest.*", PAGES[PROJECT / "README.md"], re.MULTILINE)

    assert command in (PROJECT / ".ci/run").read_text()


def test_every_option_is_documented():
    docs = "".join(text for path, text in PAGES.items() if path.parent.name == "docs")
    helps = "".join(run_covlint(name, "--help").stdout for name in COMMANDS)

    assert {option for option in re.findall(r"--[a-z-]+", helps) if option not in docs} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_link_targets_exist(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", PAGES[page]):
        target = page.parent / file if file else page

        assert target.exists()
        assert not anchor or anchor in list_anchors(target.read_text(encoding="utf-8"))


def test_files_named_in_the_development_guide_exist():
    file_names = re.findall(r"`([\w/]+\.py)`", PAGES[PROJECT / "docs/development.md"])
    directories = [PROJECT / name for name in ("", "lint/covlint", "rules", "tests")]

    assert [
        name
        for name in file_names
        if not any((directory / name).exists() for directory in directories)
    ] == []
