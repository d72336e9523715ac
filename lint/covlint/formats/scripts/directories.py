"""Determine whether the variables at the start of a pattern name one directory for all processes.

`$PWD/cov.profraw` is as constant as `cov.profraw`. `$test/cov.profraw` in a loop over tests is not.
"""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from covlint.formats.scripts.syntax import Syntax, find_variables

# The variables of shells, build systems and CI services for the working, source or build directory.
STANDARD_DIRECTORY_VARIABLE = re.compile(
    r"""[\W_]*(?:env[:{]|shell\ |meson\.)?(?:
        pwd|cd|curdir|home|tmpdir|te?mp|dp0|psscriptroot|get-location|git\ rev-parse.*
        |(?:cmake|project)_(?:current_)?(?:binary|source|list)_dir|sourcedir|presetname
        |(?:abs_)?(?:top_)?(?:build|src)dir
        |(?:current_|project_|global_)?(?:build|source)_(?:dir|root)
        |github[._]workspace|runner[._]temp|ci_project_dir|workspace|build\.\w+directory
    )\W*""",
    re.IGNORECASE | re.VERBOSE,
)
SIMPLE_VARIABLE = re.compile(
    r"(?:\$[{(]{0,2} ?|[@%!])(?i:env[:.{])?([A-Za-z_]\w*)(?::?-[^}]*)?[@%!}) ]*",
)
# The last group of each alternative has the names that a loop or a call rebinds.
LOOP_OR_PARAMETER_BINDING = re.compile(
    r"\bfor[ \t]+(\w+)[ \t]+in\b|(?i:\bforeach)[ \t(]+\$?(\w+)|\bread[ \t]([-\w \t]+)"
    r"|(?i:\b(?:function|macro|param))[ \t]*\(([^()]*)\)"
)
ASSIGNMENT = re.compile(r"(?:(?i:\bset)\(\s*(\w+)[ \t]|\b(\w+)[ \t]*(?:[:?+]?=|:[ \t]))([^\n;]*)")
BLOCK_START = re.compile(r"^\s|\)\s*\{\s|\bdo\s")
# An argument, one of make's automatic variables, or the output of a command.
DYNAMIC_VALUE = re.compile(r"\$[{(]?[\d@*<]|\$\(\w+[ )]|`|RANDOM")
# A specifier, or a value that differs between the jobs of a CI matrix.
PER_RUN_VALUE = re.compile(r"%\d*[pm]|\bmatrix\.")


@dataclass(frozen=True, kw_only=True)
class _Assignment:
    name: str
    value: str
    is_in_block: bool  # so possibly in a loop or a function


class DirectoryVariables:
    """The variables of the script `text`, and whether their values vary between runs."""

    def __init__(self, text: str) -> None:
        self._text = text

    def is_shared(self, prefix: str, syntax: Syntax, is_command_prefix: bool) -> bool:
        """Return True if several processes may write to the directory `prefix`.

        `is_command_prefix` means that the pattern is set as in `NAME=value ./program`.
        """
        custom_variables = [
            variable
            for variable in find_variables(prefix, syntax)
            if not STANDARD_DIRECTORY_VARIABLE.fullmatch(variable[0])
        ]
        if PER_RUN_VALUE.search(prefix) and syntax is not Syntax.BATCH:
            return False
        return not custom_variables or (
            not is_command_prefix and all(map(self._is_set_once, custom_variables))
        )

    def _is_set_once(self, variable: re.Match[str]) -> bool:
        """Return True if `variable` has the same value in all runs.

        A variable that the script does not assign is constant only at the start of a path;
        elsewhere it may be the name of a test.
        """
        name = SIMPLE_VARIABLE.fullmatch(variable[0])
        if name is None or name[1] in self._varying_names:
            return False
        return variable.start() == 0 or name[1] in self._assigned_names

    @cached_property
    def _assignments(self) -> list[_Assignment]:
        assignments = []
        for line in self._text.split("\n"):
            block = BLOCK_START.search(line)
            for match in ASSIGNMENT.finditer(line):
                is_in_block = block is not None and block.start() < match.start()
                assignments.append(
                    _Assignment(name=match[1] or match[2], value=match[3], is_in_block=is_in_block)
                )
        return assignments

    @cached_property
    def _assigned_names(self) -> set[str]:
        return {assignment.name for assignment in self._assignments}

    @cached_property
    def _varying_names(self) -> set[str]:
        """The variables that may differ between runs, and all variables derived from them."""
        pending = [
            name
            for match in LOOP_OR_PARAMETER_BINDING.finditer(self._text)
            for name in re.findall(r"\w+", match[match.lastindex or 0])
        ]
        dependents = defaultdict(list)
        for assignment in self._assignments:
            name, value = assignment.name, assignment.value
            if PER_RUN_VALUE.search(value) or (
                assignment.is_in_block and DYNAMIC_VALUE.search(value)
            ):
                pending.append(name)
            for referenced_name in re.findall(r"[$%!][{( ]*(\w+)", value):
                dependents[referenced_name].append(name)
        varying_names = set()
        while pending:
            name = pending.pop()
            varying_names.add(name)
            pending += dependents.pop(name, [])
        return varying_names
