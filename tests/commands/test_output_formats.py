"""The output formats are valid and complete, and escape any name in the inputs."""

import json
import os
import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from tests.support import craft, tools
from tests.support.output_formats import check_in_all_formats, validate_outputs
from tests.support.tools import run_covlint, write_file

SPECIAL_NAME = (
    b"\x1b[31m\r\n::error::x ##[warning] [u8] <&>]]> ```\n# h <img src=x> "
    b"@user \xe2\x80\xae %0A {0} \xff\xfe"
)


def test_output_for_every_sample_matches_the_schemas():
    process, outputs = check_in_all_formats(
        tools.SAMPLES, "missing", write_file("a.sh", "LLVM_PROFILE_FILE=a"), "--pattern", "%z"
    )
    suites = validate_outputs(outputs)
    findings = json.loads(outputs["json"])["findings"]

    assert process.stdout.splitlines() == [
        line for line in outputs["text"].splitlines() if not line.startswith("error: ")
    ]
    assert len(json.loads(outputs["sarif"])["runs"][0]["results"]) == len(findings) > 100
    assert int(suites.get("failures")) > 10
    assert all("missing" in output for output in outputs.values())


def test_source_paths_are_relative_to_the_repository():
    os.mkdir(".git")
    write_file(
        "build/app.o",
        craft.make_binary(names=["main"], units=[(os.path.abspath("build"), "../src/my app.c")]),
    )
    _, outputs = check_in_all_formats("app.o", "--llvm", 22, cwd="build")
    location = json.loads(outputs["sarif"])["runs"][0]["results"][0]["locations"][0][
        "physicalLocation"
    ]

    assert (location["artifactLocation"]["uri"], location["region"]["startLine"]) == (
        "src/my%20app.c",
        7,
    )
    assert outputs["github"].startswith(
        "::error title=covlint (unnamed-function),file=src/my app.c,line=7,col=1::"
    )
    assert validate_outputs(outputs).find("*/testcase").get("file") == "src/my app.c"
    assert "at `src/my app.c:7:1`" in outputs["markdown"]


@pytest.fixture
def special_name_path():
    functions = [
        craft.make_function(
            SPECIAL_NAME, craft.make_mapping([craft.make_code_region(span=(5, 9, 0, 3))])
        ),
        craft.make_function(b"x" + SPECIAL_NAME),
    ]
    name = SPECIAL_NAME if os.uname().sysname == "Linux" else b"app"
    return write_file(
        os.fsdecode(name + b".o"),
        craft.make_binary(functions, units=[("/src", SPECIAL_NAME + b"\0.c")]),
    )


def assert_escaped(output):
    assert all(line.isprintable() for line in output.split("\n"))
    assert "##[" not in output
    assert not re.search(r"^\s*::error::x", output, re.MULTILINE)


def test_special_characters_are_escaped_in_every_format(special_name_path):
    process, outputs = check_in_all_formats(
        special_name_path, special_name_path + "-missing", "--llvm", 22
    )
    suites = validate_outputs(outputs)

    for output in (process.stderr, *outputs.values()):
        assert_escaped(output)
    assert "[u8] <&>" in outputs["text"]
    assert json.loads(outputs["json"])["findings"][0]["symbol"] == SPECIAL_NAME.decode(
        errors="backslashreplace"
    )
    json.dumps(json.loads(outputs["json"]), ensure_ascii=False).encode()  # no lone surrogates
    assert "[u8] <&>]]>" in suites.find("*/*/failure").get("message")
    assert [line.split(" ")[0] for line in outputs["github"].splitlines()] == [
        "::error",
        "::error",
        "The",
    ]
    assert "%250A" in outputs["github"]
    assert set(re.findall(r"<(\w+)", MarkdownIt().render(outputs["markdown"]))) == {
        "h2",
        "h3",
        "p",
        "ul",
        "li",
        "code",
    }


@pytest.mark.parametrize(
    "arguments",
    [("inspect", "--function", ".", "--bytes"), ("inspect",), ("repair", "-o", "out")],
    ids=" ".join,
)
@pytest.mark.parametrize("output_format", ["text", "json"])
def test_special_characters_are_escaped_in_inspect_and_repair(
    special_name_path, arguments, output_format
):
    process = run_covlint(*arguments, special_name_path, "--format", output_format)

    assert process.returncode == 0
    assert_escaped(process.stdout + process.stderr)


def test_mapped_file_without_a_source_suffix_is_not_printed():
    write_file("secret.key", "hunter2\n" * 9)
    os.symlink("secret.key", "secret.c")
    for name in ("secret.key", "secret.c"):
        write_file("app.o", craft.make_binary(names=["main"], units=[(os.getcwd(), name)]))
        assert (
            "hunter2"
            not in run_covlint("check", "app.o").stdout
            + run_covlint("inspect", "app.o", "--function", "").stdout
        )


@pytest.mark.parametrize("arguments", ["check", "match", "inspect", "repair -o out"])
def test_file_name_cannot_start_a_github_workflow_command(arguments):
    name = write_file("::error::x.o", craft.make_binary(names=["main"]))
    profile = write_file("::error::x.profraw", craft.make_raw_profile([("main", 0x18, [1])]))
    process = run_covlint(*arguments.split(), name, profile)

    assert "error::x" in process.stdout
    assert_escaped(process.stdout + process.stderr)


def test_sarif_has_the_fields_that_github_requires():
    truncated_path = write_file(
        "truncated.profraw", craft.make_raw_profile([("main", 0x18, [1])])[:100]
    )
    sarif = json.loads(
        run_covlint("check", truncated_path, "--pattern", "a.profraw", "--format", "sarif").stdout
    )
    (run,) = sarif["runs"]
    locations = [result["locations"][0]["physicalLocation"] for result in run["results"]]

    assert sarif["$schema"].endswith("sarif-2.1.0.json")
    assert {location["artifactLocation"]["uri"] for location in locations} == {
        truncated_path,
        "covlint.toml",
    }
    assert {location["region"]["startLine"] for location in locations} == {1}
    assert all(
        0 < len(rule["fullDescription"]["text"]) <= 1024 for rule in run["tool"]["driver"]["rules"]
    )


def test_sarif_is_truncated_at_the_github_limit_and_keeps_each_rule():
    binary = craft.make_binary(
        [craft.make_function(f"f{index}") for index in range(25_001)], names=["other"]
    )
    paths = write_file("a.o", binary), write_file("b.o", craft.make_binary()[:99])
    sarif = run_covlint("check", *paths, "--llvm", 22, "--format", "sarif").stdout
    (run,) = json.loads(sarif)["runs"]
    result_count = len(run["results"])
    (notification,) = run["invocations"][0]["toolExecutionNotifications"]

    assert 8_000_000 < len(sarif.encode()) <= 10_000_000
    assert {result["ruleId"] for result in run["results"]} == {
        "unnamed-function",
        "damaged-container",
    }
    assert f"{result_count:,} of 25,002" in notification["message"]["text"]
    assert f"{25_002 - result_count:,} unnamed-function" in notification["message"]["text"]


def test_junit_names_are_unique():
    members = craft.make_archive(dict.fromkeys(["a.o", "b.o", "c.o"], craft.make_binary()))
    path = write_file("lib.a", members.replace(b"b.o/", b"a.o/").replace(b"c.o/", b"a.o/"))
    suites = ElementTree.fromstring(run_covlint("check", path, "--format", "junit").stdout)

    assert (
        len(
            {
                (testcase.get("classname"), testcase.get("name"))
                for testcase in suites.iter("testcase")
            }
        )
        == 3
    )
