"""Find the llvm-cov calls in a script, and classify their arguments as binaries or sources."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from covlint.formats.scripts.syntax import WORD, Syntax, split_after_variables, strip_quotes

# `llvm-cov-19`, `llvm-cov.exe`, or a variable such as `${LLVM_COV_PATH}`; not cargo's subcommand.
CALL = re.compile(
    r"""(?P<cargo>\bcargo(?:[ \t]+\+\S+)?[ \t]+|cargo[-_])?llvm[-_]cov[-\w.]{0,40}[%})"']*"""
    r"[ \t]+(?P<subcommand>report|show|export)(?!\S)",
    re.IGNORECASE,
)
ARGUMENT = re.compile(rf"[ \t]+(?!\d?>)({WORD})")
# Options whose value may be the next word.
OPTIONS_WITH_VALUE = frozenset(
    {
        "arch",
        "compilation-dir",
        "coverage-watermark",
        "debug-file-directory",
        "format",
        "ignore-filename-regex",
        "include-filename-regex",
        "instr-profile",
        "j",
        "line-coverage-gt",
        "line-coverage-lt",
        "name",
        "name-allowlist",
        "name-regex",
        "name-whitelist",
        "num-threads",
        "o",
        "object",
        "output-dir",
        "path-equivalence",
        "project-title",
        "region-coverage-gt",
        "region-coverage-lt",
        "show-branches",
        "tab-size",
        "Xdemangler",
    }
)
# Options without a value. Any other option is from a later release, and may consume the next word.
OPTION_WITHOUT_VALUE = re.compile(
    r"(show|skip|no)-.*|check-binary-ids|color|debuginfod|dump|empty-profile|summary-only"
    r"|unify-instantiations|use-color|binary-counters"
)
CONTINUATION = frozendict({Syntax.BATCH: "^\n", Syntax.POWERSHELL: "`\n"})
CMAKE_KEYWORD = re.compile(r"[A-Z_]{4,}")
BINARY_NAME = re.compile(r"\.(so(\.\d+)*|dylib|dll|exe|o|obj|a|lib|rlib|wasm)$|\$<TARGET_FILE:")
# A path in command position, possibly after assignments; or an executable target of CMake.
PROGRAM_REFERENCE = re.compile(
    rf"""(?:^|[;&|]|\brun:|\bCOMMAND\b)[-@ \t]*(?:\w+=(?:{WORD})?[ \t]+){{0,9}}"""
    rf"""((?=["']?(?:\./|\$[^\s/=]*/)){WORD})|(?i:add_executable)\(\s*([-\w.]+)""",
    re.MULTILINE,
)


class Argument(NamedTuple):
    offset: int
    text: str  # without quotes
    directory: str  # the prefix of `text` up to the end of its last variable
    path: str  # the remainder of `text`


class LlvmCovCall(NamedTuple):
    subcommand: str
    binary: Argument | None  # the first positional argument
    objects: list[Argument]
    sources: list[Argument]  # the other positional arguments
    detected_binaries: list[Argument]  # the `sources` that the script shows to be binaries


def find_llvm_cov_calls(text: str, syntax: Syntax) -> Iterator[LlvmCovCall]:
    """Yield the `llvm-cov report`, `show` and `export` calls in `text`."""
    text = _normalize_script(text, syntax)
    calls = list(CALL.finditer(text))
    if not calls:
        return
    programs = {
        posixpath.normpath(strip_quotes(match[1] or match[2]))
        for match in PROGRAM_REFERENCE.finditer(text)
    }
    ends = [call.start() for call in calls[1:]] + [len(text)]
    for call, end in zip(calls, ends, strict=True):
        if not call["cargo"]:
            positionals, objects = _classify_arguments(
                _iterate_arguments(text, call.end(), end, syntax)
            )
            detected_binaries = [
                argument
                for argument in positionals[1:]
                if BINARY_NAME.search(argument.text)
                or posixpath.normpath(argument.text) in programs
            ]
            binary = next(iter(positionals), None)
            yield LlvmCovCall(
                subcommand=call["subcommand"],
                binary=binary,
                objects=objects,
                sources=positionals[1:],
                detected_binaries=detected_binaries,
            )


def _normalize_script(text: str, syntax: Syntax) -> str:
    """Return `text` with each command on one line and forward slashes. Offsets are preserved."""
    text = text.replace(CONTINUATION.get(syntax, "\\\n"), "  ")
    if syntax is Syntax.CMAKE:  # a command ends at its closing parenthesis
        return text.replace("\n", " ")
    return text.replace("\\", "/") if syntax in (Syntax.BATCH, Syntax.POWERSHELL) else text


def _iterate_arguments(text: str, offset: int, end: int, syntax: Syntax) -> Iterator[Argument]:
    """Yield the arguments from `offset` to the end of the command, or to offset `end`."""
    while match := ARGUMENT.match(text, offset, end):
        if syntax is Syntax.CMAKE and CMAKE_KEYWORD.fullmatch(match[1]):
            return
        word, offset = strip_quotes(match[1]), match.end()
        yield Argument(match.start(1), word, *split_after_variables(word, syntax))


def _classify_arguments(arguments: Iterator[Argument]) -> tuple[list[Argument], list[Argument]]:
    """Return the positional arguments, and the values of `-object`."""
    positionals, objects = [], []
    follows_unknown_option = False
    for argument in arguments:
        may_be_value, follows_unknown_option = follows_unknown_option, False
        option, equals, _ = argument.text.lstrip("-").partition("=")
        if not argument.text.startswith("-"):
            # A bare variable may expand to options, or to nothing.
            if (argument.path and not may_be_value) or BINARY_NAME.search(argument.text):
                positionals.append(argument)
        elif option == "sources":  # all remaining arguments are explicit sources
            break
        elif option in OPTIONS_WITH_VALUE:
            value = _extract_option_value(argument) if equals else next(arguments, None)
            if option == "object" and value:
                objects.append(value)
        else:
            follows_unknown_option = not equals and not OPTION_WITHOUT_VALUE.fullmatch(option)
    return positionals, objects


def _extract_option_value(option: Argument) -> Argument:
    """Return the value of `option`, which has the form `-name=value`."""
    value, directory = option.text.partition("=")[2], option.directory.partition("=")[2]
    return Argument(
        offset=option.offset, text=value, directory=directory, path=value[len(directory) :]
    )
