"""A benchmark, and the commands of covlint and of LLVM that benchmarks compare."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import Command
from covlint import check

COVLINT = Path(sys.executable).with_name("covlint")
IMPORTS_SCRIPT = "import numpy, elftools.elf.elffile, typer; typer.run(lambda: None)"
TYPER_SCRIPT = "import typer; typer.run(lambda: None)"
API_SCRIPT = "import covlint, sys; sys.exit(covlint.check(sys.argv[1:]).exit_status())"
LOAD_COMMAND = "llvm-cov-22 report --empty-profile --ignore-filename-regex=.*"

# Names of references that several benchmarks share.
LLVM_PIPELINE = "LLVM's merge and export"
IMPORTS_ONLY = "the imports alone"
TENTH_OF_INPUT = "a tenth of the input"
VALID_BUILD = "the valid build"
VALID_FUNCTIONS = "1M valid functions"


class Benchmark(NamedTuple):
    name: str
    reference_name: str
    make_commands: Callable[[], tuple[Command, Command]]  # covlint's command, then the reference
    max_time_ratio: float | None = None
    max_memory_ratio: float | None = None  # `math.inf` measures the memory without a limit
    max_megabytes: float | None = None
    get_work_ratio: Callable[[], float] = lambda: 1.0  # input size relative to the reference's
    # Returns a second reference. A command that is faster than it also meets the time limit.
    make_alternative: Callable[[], Command] | None = None


def make_covlint_command(*arguments, statuses=(0,), cwd=None):
    return Command([COVLINT, *arguments], statuses, cwd)


def make_python_command(code, *arguments):
    return Command(["env", "OPENBLAS_NUM_THREADS=1", sys.executable, "-c", code, *arguments])


def make_load_command(path):
    return Command([*LOAD_COMMAND.split(), path])


def make_per_file_command(directory, pattern, command):
    script = f'set -f; find "$0" -name "{pattern}" -print0 | xargs -0 -n1 -P2 {command}'
    return Command(["sh", "-c", script, directory])


def compare_check_with_load(path):
    return make_covlint_command("check", path), make_load_command(path)


def compare_check_with_imports(path):
    return make_covlint_command("check", path), make_python_command(IMPORTS_SCRIPT)


class Project(NamedTuple):
    """A directory with binaries in `build` and profiles in `build/profiles`."""

    root_directory: Path
    output_directory: Path
    llvm: int = 22

    def make_llvm_command(self):
        inputs = check(self.root_directory / "build", llvm=self.llvm).inputs
        objects = [f"-object={file.path}" for file in inputs if file.role == "reported"]
        script = (
            f'llvm-profdata-{self.llvm} merge build/profiles -o "$0" && '
            f'llvm-cov-{self.llvm} export -format=lcov -instr-profile="$0" "$@"'
        )
        arguments = ["sh", "-c", script, self.output_directory / "merged", *objects]
        return Command(arguments, cwd=self.root_directory)

    def make_check_command(self, *paths):
        return make_covlint_command(
            "check", *(paths or ["build"]), statuses=(0, 1), cwd=self.root_directory
        )

    def make_merge_command(self):
        script = (
            f'"$0" merge build --llvm {self.llvm} -o "$1" && llvm-cov-{self.llvm} export '
            '-format=lcov "$1/coverage.o" -instr-profile="$1/coverage.profdata"'
        )
        arguments = ["sh", "-c", script, COVLINT, self.output_directory / "artifact"]
        return Command(arguments, cwd=self.root_directory)

    def make_report_command(self):
        arguments = ("report", "build", "--all-sources", "--format", "lcov")
        return make_covlint_command(*arguments, statuses=(0, 1), cwd=self.root_directory)

    def make_diff_command(self, *options):
        """Return the command that compares the build with its own merged artifact."""
        base_directory = self.output_directory / f"base-{self.root_directory.name}"
        make_covlint_command(
            "merge", "build", "-o", base_directory, statuses=(0, 1), cwd=self.root_directory
        ).measure_seconds()
        arguments = ("diff", base_directory, "build", "--all-sources", *options)
        return make_covlint_command(*arguments, statuses=(0, 1), cwd=self.root_directory)

    def compare_check(self):
        return self.make_check_command(), self.make_llvm_command()

    def compare_merge(self):
        return self.make_merge_command(), self.make_llvm_command()

    def compare_report(self):
        return self.make_report_command(), self.make_llvm_command()
