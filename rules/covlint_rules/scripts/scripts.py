"""llvm-cov commands in scripts."""

import os
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import PurePath

from covlint.model import Argument, Binary, Build, LlvmCovCall, Script
from covlint.rule import Violation, define_rule, predict_misreport


def _is_glob(argument: Argument) -> bool:
    return any(character in argument.path for character in "*?[")


class _InputBinaries:
    """Resolves the arguments of a script to the binaries among the inputs."""

    def __init__(self, script: Script, build: Build) -> None:
        self._default_directories = {
            PurePath(os.path.abspath(directory))
            for directory in (os.curdir, os.path.dirname(script.path))
        }
        self._by_name: dict[str, set[PurePath]] = defaultdict(set)
        for input_file in build.inputs:
            if isinstance(input_file, Binary) and not input_file.skipped:
                path = PurePath(os.path.abspath(input_file.path))
                self._by_name[path.name].add(path)

    def _find_suffix_matches(self, argument: Argument) -> Iterator[tuple[PurePath, PurePath]]:
        """Yield each binary path that `argument` could match, with the working directory it
        implies.
        """
        tail = PurePath(argument.path.lstrip("/") if argument.directory else argument.path)
        parts = [part for part in tail.parts if part != os.pardir]
        if not parts:
            return
        names = self._by_name if _is_glob(argument) else [tail.name]
        for name in names:
            for path in self._by_name.get(name, ()):
                trailing_parts = path.parts[-len(parts) :]
                if len(trailing_parts) == len(parts) and all(
                    map(fnmatchcase, trailing_parts, parts, strict=False)
                ):
                    yield path, PurePath(*path.parts[: -len(parts)])

    def resolve_argument(self, argument: Argument, first_argument: Argument) -> set[PurePath]:
        """Return the binaries that `argument` refers to. `first_argument` is the call's first
        binary.

        A source directory may have a program's name, so the whole path must match. The script may
        run in covlint's working directory, in its own directory, or in any directory from which
        `first_argument` resolves to a binary.
        """
        directories = {PurePath()}  # the base of an absolute path
        if not argument.directory:
            directories |= self._default_directories
        if argument.directory == first_argument.directory:
            directories |= {directory for _, directory in self._find_suffix_matches(first_argument)}
        return {
            path
            for path, directory in self._find_suffix_matches(argument)
            if directory in directories
        }


def _find_ignored_binaries(
    call: LlvmCovCall, input_binaries: _InputBinaries
) -> Iterator[tuple[Argument, str]]:
    """Yield each argument of `call` that llvm-cov treats as a source, with a message."""
    first_argument = call.binary
    if first_argument is None:
        return
    matched = input_binaries.resolve_argument(first_argument, first_argument)
    objects = {
        path
        for argument in call.objects
        for path in input_binaries.resolve_argument(argument, first_argument)
    }
    if (
        _is_glob(first_argument)
        and len(matched - objects) > 1
        and len({path.parent for path in matched}) == 1
    ):
        yield (
            first_argument,
            f"matches {len(matched)} binaries, and all but the first are treated as sources",
        )
    reported_words = {
        os.path.normpath(argument.text) for argument in (first_argument, *call.objects)
    }
    detected_binaries = set(call.detected_binaries)
    for source in call.sources:
        binaries = input_binaries.resolve_argument(source, first_argument)
        is_ignored = binaries - matched - objects if binaries else source in detected_binaries
        if is_ignored and os.path.normpath(source.text) not in reported_words:
            yield source, "is a binary, but is in the position of a source file"


@define_rule(
    "binary-given-as-source",
    predict_misreport("llvm-cov will omit its code without a warning"),
)
def check_binary_given_as_source(script: Script, build: Build) -> Iterator[Violation]:
    """A script lists several binaries after `llvm-cov report`, `show` or `export`.

    Only the first is read. The others are treated as source files to report on, so their code is
    missing from the report. Each further binary needs `-object` before it.

    An argument counts as a binary if it is one of the inputs, has a suffix such as `.so` or `.exe`,
    or is run or linked by the same script.
    """
    if not script.llvm_cov_calls:
        return
    input_binaries = _InputBinaries(script, build)
    for call in script.llvm_cov_calls:
        for argument, message in _find_ignored_binaries(call, input_binaries):
            yield Violation(
                message=message,
                location=script.get_location(),
                position=script.get_position(argument.offset),
                subject=f"`{argument.text}` after `llvm-cov {call.subcommand}`",
                fix="put `-object` before each binary but the first",
            )
