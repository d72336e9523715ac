"""Installation from a wheel, from a git URL and as pre-commit hooks."""

import os
import shutil
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import craft, tools
from tests.support.tools import run_command, write_file

PROJECT = tools.SAMPLES.parent
VALID_OBJECT, CORRUPT_OBJECT = craft.make_binary(), craft.make_binary(names=["main"])
GIT_IDENTITY = ("-c", "user.name=test", "-c", "user.email=test@example.com")
pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses bin/ and bash")


def commit_all(directory):
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "test", "--allow-empty"]):
        run_command(tools.require_tool("git"), *GIT_IDENTITY, *arguments, cwd=directory)
    return run_command("git", "rev-parse", "HEAD", cwd=directory).stdout.strip()


@pytest.fixture
def checkout(tmp_path):
    """Return a new repository with the working tree's files, and its revision."""
    directory = tmp_path / "covlint-repository"
    for name in ("lint", "rules"):
        shutil.copytree(
            PROJECT / name, directory / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE", "action.yml", ".pre-commit-hooks.yaml"):
        shutil.copy(PROJECT / name, directory)
    return directory, commit_all(directory)


def test_wheel_and_git_url_install_a_working_command(checkout):
    directory, _ = checkout
    run_command(sys.executable, "-m", "venv", "env")
    run_command("env/bin/pip", "wheel", "-q", "--no-deps", directory)

    for source in (*Path().glob("*.whl"), f"git+{directory.as_uri()}"):
        run_command("env/bin/pip", "install", "-q", source)
        installed = {path.name for path in Path("env").glob("lib/*/site-packages/*")}
        assert {"covlint", "covlint_rules"} <= installed
        assert not {"lint", "rules", "tests"} & installed
        assert (
            "error[unnamed-function]"
            in run_command(
                "env/bin/covlint", "check", write_file("app.o", CORRUPT_OBJECT), check=False
            ).stdout
        )
        run_command("env/bin/pip", "uninstall", "-qy", "covlint")


def test_each_hook_fails_on_corrupt_input_and_passes_on_valid_input(checkout, tmp_path):
    directory, revision = checkout
    documentation = (PROJECT / "docs/ci.md").read_text()
    configuration = yaml.safe_load(documentation.split("```yaml")[1].split("```")[0])
    [repository] = configuration["repos"]
    repository |= {"repo": str(directory), "rev": revision}
    repository["hooks"][0]["args"] = ["--llvm", "22"]
    write_file("user/.pre-commit-config.yaml", yaml.dump(configuration))
    write_file("user/-notes.txt", "text")
    write_file("user/--help", "text")
    write_file("user/covlint.toml", 'paths = ["build"]')
    write_file("user/.gitignore", "build")
    write_file("user/logo.png", b"\x89PNG\0\0")
    write_file("user/tool", craft.make_elf([]))
    write_file("user/setup.fish", "set -x A 1")

    def run_hook(name):
        commit_all("user")
        arguments = ("run", name, "--all-files", "--hook-stage", "manual")
        return run_command(
            sys.executable,
            "-m",
            "pre_commit",
            *arguments,
            cwd="user",
            env={"PRE_COMMIT_HOME": tmp_path / "cache"},
            check=False,
        )

    result_without_build = run_hook("covlint-build")
    assert (result_without_build.returncode, "Checked nothing" in result_without_build.stdout) == (
        0,
        True,
    )
    for name, path, corrupt_contents, valid_contents in (
        ("covlint", "-fixture.o", CORRUPT_OBJECT, VALID_OBJECT),
        (
            "covlint-patterns",
            "-test.sh",
            "LLVM_PROFILE_FILE=a.profraw",
            "LLVM_PROFILE_FILE=%m.profraw",
        ),
        ("covlint-build", "build/app.o", CORRUPT_OBJECT, VALID_OBJECT),
    ):
        write_file(f"user/{path}", corrupt_contents)
        assert (run_hook(name).returncode, path in run_hook(name).stdout) == (1, True)
        write_file(f"user/{path}", valid_contents)
        assert "Passed" in run_hook(name).stdout
