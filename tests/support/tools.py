"""Run the compilers and LLVM tools that covlint's claims are compared with."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

SAMPLES = Path(__file__).parents[2] / "samples"
COVERAGE_FLAGS = ("-fprofile-instr-generate", "-fcoverage-mapping")
MEMORY_LIMIT_BYTES = 1 << 30
CPU_LIMIT_SECONDS = 4


def _report_missing(name):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def require_tool(tool):
    """Return the path of `tool`. If it is missing, skip the test, or fail it in CI."""
    return shutil.which(tool) or _report_missing(tool)


def require_directory(path):
    return path.is_dir() or _report_missing(path)


class ToolResult(NamedTuple):
    status: int | None  # None if a signal terminated the process
    stdout: str
    stderr: str

    @property
    def outcome(self):
        return {0: "loads", 1: "rejected"}.get(self.status, "crashes")


def run_with_limits(*command, cwd=None, seconds=CPU_LIMIT_SECONDS, memory=MEMORY_LIMIT_BYTES):
    """Run `command` with limits. `seconds` is CPU time, so machine load cannot cause a timeout."""
    limits = [require_tool("prlimit"), f"--as={memory}", f"--cpu={seconds}", "--core=0", "--"]
    environment = os.environ | {"LLVM_DISABLE_SYMBOLIZATION": "1", "MALLOC_ARENA_MAX": "1"}
    process = subprocess.run(
        [*limits, *map(str, command)],
        cwd=cwd,
        env=environment,
        capture_output=True,
        text=True,
        errors="replace",
    )
    return ToolResult(
        process.returncode if process.returncode >= 0 else None, process.stdout, process.stderr
    )


def run_llvm_cov(*arguments, release=22, **options):
    return run_with_limits(require_tool(f"llvm-cov-{release}"), *arguments, **options)


def run_llvm_profdata(*arguments, release=22, **options):
    return run_with_limits(require_tool(f"llvm-profdata-{release}"), *arguments, **options)


def load_with_llvm_cov(path, *arguments, **options):
    return run_llvm_cov("export", "--empty-profile", "-num-threads=1", path, *arguments, **options)


def merge_profiles(output, *inputs, **options):
    return run_llvm_profdata("merge", "-j", "1", "-o", output, *inputs, **options)


def export_functions(path, *arguments, profile=None, **options):
    """Return the functions that llvm-cov exports, by name."""
    profile_option = f"-instr-profile={profile}" if profile else "--empty-profile"
    result = run_llvm_cov("export", "-num-threads=1", profile_option, path, *arguments, **options)
    assert result.status == 0, result.stderr
    return {
        function["name"]: function for function in json.loads(result.stdout)["data"][0]["functions"]
    }


def export_call_counts(path, *arguments, profile):
    return {
        name: function["count"]
        for name, function in export_functions(path, *arguments, profile=profile).items()
    }


def run_command(*command, env=None, check=True, **options):
    """Run `command` and capture its output. A value of None in `env` unsets the variable."""
    environment = {
        key: str(value) for key, value in (os.environ | (env or {})).items() if value is not None
    }
    process = subprocess.run(
        list(map(str, command)),
        env=environment,
        capture_output=True,
        text=True,
        errors="replace",
        **options,
    )
    assert not check or process.returncode == 0, process.stdout + process.stderr
    return process


def write_file(path, contents):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return str(path)


def compile_with_clang(output, sources, *flags, coverage=COVERAGE_FLAGS):
    """Compile `sources`, a mapping from file names to their text."""
    compiled = [write_file(name, text) for name, text in sources.items()]
    compiled = [name for name in compiled if not name.endswith(".h")]
    driver = "clang++-22" if any(name.endswith(".cpp") for name in compiled) else "clang-22"
    run_command(require_tool(driver), *coverage, *compiled, *flags, "-o", output)
    return output


def collect_profile(program, *arguments, name=None):
    name = name or f"{program}.profraw"
    run_command(f"./{program}", *arguments, env={"LLVM_PROFILE_FILE": name}, check=False)
    return name


def make_indexed_profile(*raw, name="all.profdata"):
    assert merge_profiles(name, *raw).status == 0
    return name


def run_covlint(*arguments, **options):
    """Run covlint in a subprocess, and assert that it prints no traceback or internal error."""
    process = run_command(sys.executable, "-m", "covlint", *arguments, check=False, **options)
    assert "Traceback" not in process.stderr
    assert "internal error" not in process.stderr
    return process
