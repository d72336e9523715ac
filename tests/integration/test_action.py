"""The shell steps of the GitHub action, run as the runner runs them."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import yaml

import covlint
from tests.support import craft, tools

PROJECT_DIRECTORY = tools.SAMPLES.parent
ACTION = yaml.safe_load((PROJECT_DIRECTORY / "action.yml").read_text())
INSTALL_STEP, CHECK_STEP, REPORT_STEP, DIFF_STEP, MERGE_STEP = (
    step for step in ACTION["runs"]["steps"] if "run" in step
)
INVALID_BINARY = craft.make_binary(names=["main"])
CHECK_ARGUMENTS = (
    "--fail-on warning --llvm 19 --exclude=*.o --isolated --llvm-profdata p --arch arm64"
)
SHARED_ARGUMENTS = ("--llvm", "19", "--exclude=*.o", "--isolated", "--arch", "arm64")
pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses bin/ and bash")


def run_step(step, python_path=None, **inputs):
    """Return the completed process of `step`, and its outputs. `_` in an input's name is `-`."""
    context = {
        f"inputs.{name}": inputs.get(name.replace("-", "_"), definition["default"])
        for name, definition in ACTION["inputs"].items()
    }
    context["steps.python.outputs.python-path"] = python_path
    runner_variables = {
        "RUNNER_TEMP": os.getcwd(),
        "GITHUB_ACTION_PATH": os.path.abspath("action"),
        "GITHUB_STEP_SUMMARY": tools.write_file("summary.md", ""),
        "GITHUB_OUTPUT": tools.write_file("outputs", ""),
        "LD_LIBRARY_PATH": None,
    }
    step_variables = {name: context[value.strip("${} ")] for name, value in step["env"].items()}
    shell = (tools.require_tool("bash"), "-eo", "pipefail", "-c")
    result = tools.run_command(
        *shell, step["run"], check=False, env=runner_variables | step_variables
    )
    return result, dict(line.split("=", 1) for line in Path("outputs").read_text().splitlines())


def write_recording_launcher(exit_status):
    """Replace covlint with a script that writes its arguments to the file `arguments`."""
    tools.write_file("covlint-run", f'printf "%s\\n" "$@" >arguments; exit {exit_status}')


@pytest.fixture
def installed_launcher():
    """Install with a Python that, as in a container job, needs LD_LIBRARY_PATH to start."""
    python_path = tools.write_file(
        "tool cache/bin/python",
        f"""#!/bin/sh
[ -f "${{LD_LIBRARY_PATH%%:*}}/libpython.so" ] || exit 127
case $2 in
  venv) mkdir -p "$3/bin" && cp "$0" "$3/bin/python" ;;
  pip) ;;
  *) exec {shlex.quote(sys.executable)} "$@" ;;
esac
""",
    )
    os.chmod(python_path, 0o755)
    tools.write_file("tool cache/lib/libpython.so", "")
    assert run_step(INSTALL_STEP, os.path.abspath(python_path))[0].returncode == 0


def test_action_installs_covlint_and_fails_on_a_finding():
    ignored = shutil.ignore_patterns(".*", "samples", "build", "__pycache__")
    shutil.copytree(PROJECT_DIRECTORY, "action", ignore=ignored)
    tools.write_file("my build/app.o", INVALID_BINARY)
    assert run_step(INSTALL_STEP, sys.executable)[0].returncode == 0
    result, outputs = run_step(CHECK_STEP, paths="my build\n", args="--llvm 22", sarif="out.sarif")

    assert (result.returncode, outputs) == (1, {"status": "1"})
    assert result.stdout.startswith("::error title=covlint (unnamed-function)")
    assert all("unnamed-function" in Path(name).read_text() for name in ("summary.md", "out.sarif"))


@pytest.mark.parametrize(
    "inputs",
    [{"merge": "cov"}, {"report": "true"}, {"base": "base"}],
    ids=["merge", "report", "base"],
)
@pytest.mark.parametrize(
    ("paths", "check_status", "step_status"), [("my build", "1", 0), ("absent", "2", 2)]
)
def test_only_check_status_2_prevents_later_steps(
    installed_launcher, inputs, paths, check_status, step_status
):
    tools.write_file("my build/app.o", INVALID_BINARY)
    result, outputs = run_step(CHECK_STEP, paths=paths, **inputs)

    assert (result.returncode, outputs) == (step_status, {"status": check_status})


def test_report_input_must_be_a_boolean():
    result, _ = run_step(CHECK_STEP, report="yes")

    assert result.returncode == 2
    assert "must be true or false" in result.stdout


@pytest.mark.parametrize("exit_status", [0, 1, 2])
def test_merge_receives_shared_options_and_sets_the_exit_status(exit_status):
    write_recording_launcher(exit_status)
    run_step(CHECK_STEP, paths="build", args=CHECK_ARGUMENTS, merge="my cov")
    result, outputs = run_step(MERGE_STEP, merge="my cov")
    artifact_paths = {"object": "my cov/coverage.o", "profile": "my cov/coverage.profdata"}

    assert (result.returncode, outputs) == (exit_status, artifact_paths if exit_status < 2 else {})
    assert Path("arguments").read_text().splitlines() == [
        *("merge", "-o", "my cov", *SHARED_ARGUMENTS),
        f"@{os.getcwd()}/covlint-paths",
    ]


def test_report_receives_shared_options_and_has_no_percentage_after_status_2():
    write_recording_launcher(2)
    tools.write_file("covlint-summary.md", "## covlint coverage: 99.0% of lines\n")
    run_step(CHECK_STEP, args=CHECK_ARGUMENTS, report="true")
    result, outputs = run_step(REPORT_STEP, report_args="--fail-under\n80")

    assert (result.returncode, outputs) == (2, {"status": "2"})
    assert Path("arguments").read_text().splitlines()[3:] == [
        *("--fail-under", "80", *SHARED_ARGUMENTS)
    ]


@pytest.mark.parametrize(("threshold", "exit_status"), [(80, 0), (81, 1)])
def test_report_writes_the_summary_and_the_percentage(installed_launcher, threshold, exit_status):
    source = (
        "int main(int count, char **arguments) {\n if (count > 1)\n  return 1;\n return 0;\n}\n"
    )
    os.mkdir("my build")
    tools.collect_profile(tools.compile_with_clang("my build/app", {"app.c": source}))
    assert (
        run_step(CHECK_STEP, paths="my build", args="--llvm 22", report="true")[0].returncode == 0
    )
    result, outputs = run_step(
        REPORT_STEP, report_args=f"--fail-under {threshold} --output lcov:lcov.info"
    )

    assert result.returncode == exit_status
    assert outputs == {"status": str(exit_status), "coverage": "80.0"}
    assert "| `app.c` | 80.0% (4/5) |" in Path("summary.md").read_text()
    assert Path("lcov.info").read_text().startswith("SF:app.c\n")


def test_diff_annotates_new_code_and_writes_the_comment(installed_launcher):
    source = "int main(int count, char **arguments) {\n return 0;\n}\n"
    os.mkdir("my build")
    tools.collect_profile(tools.compile_with_clang("my build/app", {"app.c": source}))
    covlint.merge("my build", "my base", jobs=0)
    source = source.replace(" return", " if (count > 1)\n  return 1;\n return")
    tools.collect_profile(tools.compile_with_clang("my build/app", {"app.c": source}))
    run_step(CHECK_STEP, paths="my build", base="my base")

    result, outputs = run_step(DIFF_STEP, base="my base", diff_args="--fail-under-changed 80")

    assert (result.returncode, outputs["status"]) == (1, "1")
    assert "::warning title=covlint (added),file=app.c,line=3,endLine=3::" in result.stdout
    assert "**1 of 2 changed lines covered" in Path(outputs["comment"]).read_text()
    assert Path("summary.md").read_text() == Path(outputs["comment"]).read_text()


def test_diff_with_a_missing_base_fails_without_a_comment(installed_launcher):
    tools.write_file("covlint-arguments", "")
    tools.write_file("covlint-diff.md", "## covlint diff: passed\n")

    result, outputs = run_step(DIFF_STEP, base="--help")

    assert (result.returncode, outputs) == (2, {"status": "2"})
    assert "the base ./--help does not exist" in result.stderr
