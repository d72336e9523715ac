"""Read what build systems record about the files that they compile."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from glob import escape, glob
from typing import NamedTuple

from covlint.support.errors import SkippedCheck, describe_error
from covlint.support.files import stat_regular_file, try_read_bytes
from covlint.toolchain.cargo import BUILD_HASH

COMPILE_COMMANDS = "compile_commands.json"
MAPPING_FLAG = re.compile(r"-f(no-)?coverage-mapping\b|-profile-coverage-mapping\b")
_OUTPUT = re.compile(r"\s(?:-o\s+|[-/]Fo)\"?([^\s\"]+)")
_RESPONSE_FILE = re.compile(r"\s@(?!\S*\.modmap\b)")
_RUST_LIBRARY = re.compile(rf"lib((\w+)-{BUILD_HASH})\.rlib")
# Where cargo puts libraries, below a profile directory: before release 1.100, and from it on.
_RLIB_GLOBS = ("deps/lib*.rlib", "build/*/*/out/lib*.rlib")
_UNIT_DIRECTORY = re.compile(rf"(?:^|/)build/[^/]+/{BUILD_HASH}/out$")
_PREREQUISITE = re.compile(r"(?:\\ |\S)+")


class CompileCommand(NamedTuple):
    source: str
    output_directory: str
    has_flags: bool | None  # None if the flags may be in a response file


def _is_command(entry: object) -> bool:
    if not isinstance(entry, dict) or not entry.keys() >= {"file", "directory"}:
        return False
    return "command" in entry or isinstance(entry.get("arguments"), list)


def _parse_command(entry: dict[str, object]) -> CompileCommand:
    arguments = entry.get("arguments")
    command_line = (
        " ".join(map(str, arguments)) if isinstance(arguments, list) else str(entry["command"])
    )
    directory = str(entry["directory"])
    output_match = _OUTPUT.search(command_line)
    output = str(entry.get("output") or (output_match[1] if output_match else ""))
    negations = MAPPING_FLAG.findall(command_line)
    has_flags: bool | None
    if negations:  # the last flag wins
        has_flags = not negations[-1]
    else:
        has_flags = None if _RESPONSE_FILE.search(command_line) else False
    return CompileCommand(
        source=os.path.normpath(os.path.join(directory, str(entry["file"]))),
        output_directory=os.path.dirname(
            os.path.normpath(os.path.join(directory, output or "a.o"))
        ),
        has_flags=has_flags,
    )


def read_compile_commands(
    directories: Iterable[str], skipped_checks: list[SkippedCheck]
) -> list[CompileCommand]:
    """Return the commands from the first of `directories` that has `compile_commands.json`.

    Appends any read error to `skipped_checks`.
    """
    path = next(
        filter(
            stat_regular_file,
            (os.path.join(directory, COMPILE_COMMANDS) for directory in directories),
        ),
        None,
    )
    if path is None:
        return []

    def record_failure(problem: str) -> None:
        message = f"{problem}, so a source without the coverage flags may be missed"
        skipped_checks.append(SkippedCheck(path, message, fix="generate it again"))

    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            entries = json.load(file, strict=False)
    except OSError as error:
        record_failure(f"cannot be read ({describe_error(error)})")
        return []
    except (ValueError, RecursionError) as error:
        record_failure(f"is not valid JSON ({error})")
        return []
    if not isinstance(entries, list):
        record_failure("is not a JSON array")
        return []
    commands = [_parse_command(entry) for entry in entries if _is_command(entry)]
    if invalid_count := len(entries) - len(commands):
        record_failure(f"lacks a file, directory or command in {invalid_count:,} of its entries")
    return commands


class Crate(NamedTuple):
    name: str
    files: list[str]  # in a workspace, relative to the workspace root


def find_cargo_profile_directory(program: str) -> str | None:
    """Return cargo's profile directory for a program, test or example, such as `target/debug`."""
    directory = os.path.dirname(program)
    if _UNIT_DIRECTORY.search(directory.replace(os.sep, "/")):
        return os.path.normpath(os.path.join(directory, *[os.pardir] * 4))
    for candidate in (directory, os.path.join(directory, os.pardir)):
        if any(os.path.exists(os.path.join(candidate, name)) for name in ("deps", ".cargo-lock")):
            return os.path.normpath(candidate)
    return None


def find_library_crates(
    profile_directory: str, skipped_checks: list[SkippedCheck]
) -> Iterator[Crate]:
    """Yield the library crates in `profile_directory`. Append read errors to `skipped_checks`.

    Beside each library, rustc writes a makefile rule that lists its sources.
    """
    paths = (
        path
        for pattern in _RLIB_GLOBS
        for path in glob(os.path.join(escape(profile_directory), pattern))
    )
    for path in sorted(paths):
        directory, name = os.path.split(path)
        if not (library := _RUST_LIBRARY.fullmatch(name)):
            continue
        rule_path = os.path.join(directory, f"{library[1]}.d")
        if (rule := try_read_bytes(rule_path)) is None:
            if os.path.lexists(rule_path):
                message = f"cannot be read, so the crate `{library[2]}` was not checked for flags"
                skipped_checks.append(SkippedCheck(rule_path, message))
            continue
        sources = os.fsdecode(rule.partition(b"\n")[0].partition(b": ")[2])
        files = [file.replace("\\ ", " ") for file in _PREREQUISITE.findall(sources)]
        yield Crate(library[2], [file for file in files if file.endswith(".rs")])
