"""Parse a cargo command line, and ask cargo about the workspace and the user's compiler flags."""

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from covlint.commands.run.process import require_program
from covlint.support.errors import CovlintError
from covlint.support.files import name_errors

FLAG_SEPARATOR = "\x1f"  # in CARGO_ENCODED_RUSTFLAGS
_VALUE_OPTIONS = ("--manifest-path", "--target-dir", "--target", "--config", "-Z")
_OFFLINE_OPTIONS = ("--offline", "--frozen")
# With one of these options `cargo test` runs no doctests.
_TARGET_SELECTION = re.compile(r"--(lib|all-targets|(bin|example|test)s?|bench(es)?)(=.*)?")

# A package whose build script stores the flags that cargo resolved, in a file for each target.
_PROBE_FILES = frozendict(
    {
        "Cargo.toml": """[package]
name = "covlint_probe"
version = "0.0.0"
edition = "2018"
[lib]
path = "lib.rs"
[workspace]
""",
        "lib.rs": "//! Empty.\n#![no_std]\n",
        "build.rs": """//! Stores the compiler flags.
fn main() {
    let get_variable = |name| std::env::var(name).unwrap();
    let path = format!("{}.flags", get_variable("TARGET"));
    std::fs::write(path, get_variable("CARGO_ENCODED_RUSTFLAGS")).unwrap();
}
""",
    }
)


class Workspace(NamedTuple):
    root_directory: str
    target_directory: str
    has_doctest_targets: bool


class _Option(NamedTuple):
    name: str
    value: str
    indexes: range  # of its one or two arguments


def _parse_options(arguments: Sequence[str]) -> Iterator[_Option]:
    """Yield each of `_VALUE_OPTIONS` in `arguments`."""
    for index, argument in enumerate(arguments):
        name, separator, value = argument.partition("=")
        if argument.startswith("-Z") and argument != "-Z":
            yield _Option("-Z", argument.removeprefix("-Z"), range(index, index + 1))
        elif name in _VALUE_OPTIONS and separator:
            yield _Option(name, value, range(index, index + 1))
        elif name in _VALUE_OPTIONS and index + 1 < len(arguments):
            yield _Option(name, arguments[index + 1], range(index, index + 2))


@dataclass(frozen=True, kw_only=True)
class CargoCommand:
    """A command line whose program is cargo."""

    command: Sequence[str]  # without `--target-dir`
    prefix: Sequence[str]  # the program, and `+TOOLCHAIN` if present
    options: Sequence[_Option]
    is_offline: bool
    may_run_doctests: bool
    environment: Mapping[str, str]

    @classmethod
    def parse_command(cls, command: Sequence[str], environment: Mapping[str, str]) -> Self | None:
        """Return the parsed `command`, or None if its program is not cargo."""
        if os.path.basename(command[0]).lower() not in ("cargo", "cargo.exe"):
            return None
        cargo_arguments = command[: command.index("--")] if "--" in command else command
        options = list(_parse_options(cargo_arguments))
        removed = {*option.indexes for option in options if option.name == "--target-dir"}
        has_toolchain = len(command) > 1 and command[1].startswith("+")
        return cls(
            command=[argument for index, argument in enumerate(command) if index not in removed],
            prefix=[require_program(command[0]), *command[1 : 1 + has_toolchain]],
            options=options,
            is_offline=any(name in cargo_arguments for name in _OFFLINE_OPTIONS),
            may_run_doctests=any(name in cargo_arguments for name in ("test", "t"))
            and not any(map(_TARGET_SELECTION.fullmatch, cargo_arguments)),
            environment=environment,
        )

    def _format_options(self, *names: str) -> list[str]:
        return [*(option.name, option.value) for option in self.options if option.name in names]

    def _call_cargo(self, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
        """Run cargo with the user's toolchain and configuration, and capture its output."""
        shared_options = self._format_options("--config", "-Z") + ["--offline"] * self.is_offline
        with name_errors(self.prefix[0]):
            return subprocess.run(
                [*self.prefix, *arguments, *shared_options],
                env={**self.environment, **variables},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                check=False,
            )

    def locate_workspace(self) -> Workspace:
        """Return the workspace, with the target directory that the command would use."""
        result = self._call_cargo(
            "metadata", "--no-deps", "--format-version=1", *self._format_options("--manifest-path")
        )
        try:
            metadata = json.loads(result.stdout)
            directories = metadata["workspace_root"], metadata["target_directory"]
            targets = [*package["targets"] for package in metadata["packages"]]
        except ValueError, KeyError, TypeError:
            raise CovlintError(f"`cargo metadata` failed: {_summarize_error(result)}") from None
        target_option = self._format_options("--target-dir")
        return Workspace(
            root_directory=directories[0],
            target_directory=target_option[-1] if target_option else directories[1],
            has_doctest_targets=any(target.get("doctest") for target in targets),
        )

    def resolve_rustflags(self, scratch_directory: str) -> list[str]:
        """Return the flags that cargo would pass to rustc.

        An environment variable replaces all configured flags. Without one, cargo itself evaluates
        its configuration files and `cfg` expressions, for a package in `scratch_directory`.
        """
        encoded = self.environment.get("CARGO_ENCODED_RUSTFLAGS")
        if encoded is None and "RUSTFLAGS" in self.environment:
            return self.environment["RUSTFLAGS"].split()
        if encoded is None:
            with (
                name_errors(scratch_directory),
                tempfile.TemporaryDirectory(prefix=".covlint-", dir=scratch_directory) as directory,
            ):
                encoded = self._probe_rustflags(Path(directory).absolute())
        return encoded.split(FLAG_SEPARATOR) if encoded else []

    def _probe_rustflags(self, directory: Path) -> str:
        for name, text in _PROBE_FILES.items():
            (directory / name).write_text(text)
        result = self._call_cargo(
            "check",
            f"--manifest-path={directory / 'Cargo.toml'}",
            *self._format_options("--target"),
            CARGO_TARGET_DIR=str(directory / "target"),
            CARGO_BUILD_BUILD_DIR=str(directory / "target"),
            # The configured flags may instrument the build script.
            LLVM_PROFILE_FILE="probe.profraw",
        )
        distinct_flags = {path.read_text() for path in directory.glob("*.flags")}
        if len(distinct_flags) > 1:
            raise CovlintError(
                "the targets have different `rustflags`; run one at a time, with --append"
            )
        if not distinct_flags:
            raise CovlintError(
                f"cannot read `rustflags` from cargo's configuration: {_summarize_error(result)}; "
                "set RUSTFLAGS to skip this step"
            )
        return distinct_flags.pop()


def _summarize_error(result: subprocess.CompletedProcess[str]) -> str:
    return " ".join(result.stderr.split()) or f"exit status {result.returncode}"
