"""The script syntaxes, and their quotes, comments and variables."""

import os
import re
from enum import Enum, auto


class Syntax(Enum):
    SHELL = auto()
    MAKE = auto()
    CMAKE = auto()
    PRESETS = auto()
    MESON = auto()
    DOCKER = auto()
    ENV = auto()
    YAML = auto()
    TOML = auto()
    BATCH = auto()
    POWERSHELL = auto()


FILE_NAME_PATTERNS = frozendict(
    {
        Syntax.CMAKE: r"cmakelists\.txt|.*\.cmake(\.in)?",
        Syntax.PRESETS: r"cmake(user)?presets\.json",
        Syntax.MESON: r"meson\.build",
        Syntax.SHELL: r".*\.(sh|bash|zsh|ksh)|\.envrc|justfile",
        Syntax.YAML: r".*\.ya?ml",
        Syntax.TOML: r".*\.toml",
        Syntax.BATCH: r".*\.(bat|cmd)",
        Syntax.POWERSHELL: r".*\.ps1",
        Syntax.MAKE: r"(gnu)?makefile(\..*)?|.*\.(mk|mak|make)",
        Syntax.DOCKER: r"(docker|container)file(\..*)?|.*\.(docker|container)file",
        Syntax.ENV: r"\.env(\..*)?|.*\.env",
    }
)

QUOTED = r"""(?:"[^"\n]*"|'[^'\n]*')"""
# `${{ … }}`, `{{ … }}`, `${…}`, `$env{…}`, `$(…)`, `$<…>` and backquotes, which may hold spaces.
BRACKETED = (
    r"\$?\{\{[^{}\n]*\}\}|\$\w{0,6}\{[^{}\n]*\}|\$\((?:[^()\n]|\([^()\n]*\))*\)"
    r"|\$<[^<>\n]*>|`[^`\n]*`"
)
# BRACKETED, then `$env:NAME`, `$NAME`, `<< … >>`, `@NAME@`, `{name}`, and any other `$` such as
# `$@`.
VARIABLE = re.compile(
    rf"{BRACKETED}|(?i:\$env:)\w+|\$\w+|<<[^<>\n]*>>|@\w+@|\{{\w+\}}|\$[^\s/(]?|`|\{{\{{|<<"
)
# `%NAME%`, `%~dp0`, `%1` and `!NAME!`. `%%` is a percent sign, and must be read as a pair.
BATCH_VARIABLE = re.compile(r"%%|(%[A-Za-z_]\w*%|%~[a-z]*\d|%[*\d]|!\w+!)")
# One shell word: a concatenation of unquoted and quoted parts.
WORD = rf"""(?:\\.|{QUOTED}|{BRACKETED}|[^\s"';&|()<>\\])++"""

COMMENT = re.compile(rf"""{QUOTED}|(?:^|(?<=\s))(#)""")
BATCH_COMMENT = re.compile(r"[ \t]*@?(?:rem\b|::)", re.IGNORECASE)


def detect_syntax(path: str, head: bytes) -> Syntax | None:
    """Return the syntax by the name of `path` or the shebang in `head`; None if it is no script."""
    name = os.path.basename(path).lower()
    for syntax, name_pattern in FILE_NAME_PATTERNS.items():
        if re.fullmatch(name_pattern, name):
            return syntax
    return Syntax.SHELL if re.match(rb"(\xef\xbb\xbf)?#!.*\b(ba|da|k|z)?sh\b", head) else None


def strip_comment(line: str, syntax: Syntax) -> str:
    if syntax is Syntax.BATCH:
        return "" if BATCH_COMMENT.match(line) else line
    return next((line[: match.start()] for match in COMMENT.finditer(line) if match[1]), line)


def strip_quotes(word: str) -> str:
    return re.sub(QUOTED, lambda quoted: quoted[0][1:-1], word)


def find_variables(value: str, syntax: Syntax) -> list[re.Match[str]]:
    if syntax is Syntax.BATCH:
        return [match for match in BATCH_VARIABLE.finditer(value) if match[1]]
    return list(VARIABLE.finditer(value))


def split_after_variables(value: str, syntax: Syntax) -> tuple[str, str]:
    """Return the prefix of `value` up to the end of its last variable, and the literal
    remainder.
    """
    end = max((match.end() for match in find_variables(value, syntax)), default=0)
    return value[:end], value[end:]
