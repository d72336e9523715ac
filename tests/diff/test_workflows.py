"""The workflows in docs/ci.md are valid, and tell a first run from a failed download."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import tools

PROJECT_DIRECTORY = tools.SAMPLES.parent
BLOCKS = re.findall(
    r"(?ms)^```yaml\n(.*?)^```", (PROJECT_DIRECTORY / "docs/ci.md").read_text(encoding="utf-8")
)
WORKFLOWS = [block for block in BLOCKS if block.startswith("on:")]


def run_script(script, mock_tools, **variables):
    """Run `script` with bash. `mock_tools` has the shell code of each tool that it may call."""
    for name, code in mock_tools.items():
        os.chmod(tools.write_file(f"bin/{name}", f"#!/bin/sh\n{code}\n"), 0o755)
    environment = {"PATH": os.path.abspath("bin") + os.pathsep + os.environ["PATH"], **variables}
    bash = tools.require_tool("bash")
    return tools.run_command(bash, "-eo", "pipefail", "-c", script, check=False, env=environment)


def test_github_workflows_pass_actionlint():
    """With a local action, actionlint also checks the names of its inputs and outputs."""
    os.mkdir(".git")
    shutil.copy(PROJECT_DIRECTORY / "action.yml", "action.yml")
    for index, workflow in enumerate(WORKFLOWS):
        path = f".github/workflows/{index}.yml"
        tools.write_file(path, workflow.replace("OWNER/covlint@REVISION", "./"))

    assert any("diff-args" in workflow for workflow in WORKFLOWS)
    tools.run_command(tools.require_tool("actionlint"))


@pytest.mark.parametrize(
    ("run_id", "download_status", "expected"),
    [("7", 0, (0, "path=temporary/base\n")), ("", 0, (0, "")), ("7", 1, (1, ""))],
    ids=["stored", "first-run", "expired"],
)
def test_github_workflow_downloads_the_base(run_id, download_status, expected):
    [workflow] = (yaml.safe_load(text) for text in WORKFLOWS if "diff-args" in text)
    [step] = (step for step in workflow["jobs"]["coverage"]["steps"] if step.get("id") == "base")
    mock_gh = f'if [ "$2" = list ]; then echo "{run_id}"; else exit {download_status}; fi'

    result = run_script(
        step["run"],
        {"gh": mock_gh},
        RUNNER_TEMP="temporary",
        GITHUB_OUTPUT=tools.write_file("outputs", ""),
    )

    assert (result.returncode, Path("outputs").read_text()) == expected
    assert ("::warning" in result.stdout) == (not run_id)


@pytest.mark.parametrize(
    ("source", "http_status", "expected_status", "expected_output"),
    [
        ("push", 0, 0, "merge build -o covlint-base"),
        ("merge_request_event", 200, 0, "diff downloaded/covlint-base build"),
        ("merge_request_event", 404, 75, "has stored no base yet"),
        ("merge_request_event", 503, 2, "HTTP status 503"),
    ],
)
def test_gitlab_job_stores_or_downloads_the_base(
    source, http_status, expected_status, expected_output
):
    [job] = (yaml.safe_load(text)["coverage"] for text in BLOCKS if "CI_PIPELINE_SOURCE" in text)
    tools.write_file("stored/covlint-base/coverage.o", "")
    shutil.make_archive("base", "zip", "stored")
    mock_tools = {
        "curl": f"printf {http_status}",
        "covlint": 'echo "$@"',
        "python3": f'exec "{sys.executable}" "$@"',
    }

    result = run_script("\n".join(job["script"]), mock_tools, CI_PIPELINE_SOURCE=source)

    assert (result.returncode, expected_output in result.stdout) == (expected_status, True)
    assert os.path.exists("downloaded/covlint-base/coverage.o") == (http_status == 200)
