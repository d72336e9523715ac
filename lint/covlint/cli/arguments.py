"""Expands path arguments: `@FILE` lists, and wildcards on Windows."""

import os
lazy from glob import glob

from covlint.support.files import name_errors, read_text

SHELL_EXPANDS_WILDCARDS = os.name != "nt"


def expand_paths(arguments: list[str] | None) -> list[str]:
    """Replace each `@FILE` by the paths in it, and each wildcard that no shell has expanded."""
    return [
        *(_read_list_file(argument[1:]) if _is_list_file(argument) else _expand_wildcards(argument))
        for argument in arguments or ()
    ]


def find_list_files(arguments: list[str] | None) -> list[str]:
    """Return the FILE of each `@FILE` in `arguments`."""
    return [argument[1:] for argument in arguments or () if _is_list_file(argument)]


def _is_list_file(argument: str) -> bool:
    return argument.startswith("@") and not os.path.lexists(argument)


def _read_list_file(path: str) -> list[str]:
    """Return the paths in the list file. As in llvm-profdata, surrounding spaces are trimmed."""
    with name_errors(path):
        lines = read_text(path).split("\n")
    return [line if os.path.lexists(line) else line.strip() for line in lines if line.strip()]


def _expand_wildcards(argument: str) -> list[str]:
    if SHELL_EXPANDS_WILDCARDS or os.path.lexists(argument):
        return [argument]
    return sorted(glob(os.path.expanduser(argument), recursive=True)) or [argument]
