"""Find the profile patterns that a script sets."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from covlint.formats.scripts.directories import DirectoryVariables
from covlint.formats.scripts.readers import ProfileReaders, normalize_path
from covlint.formats.scripts.syntax import QUOTED, WORD, Syntax, split_after_variables, strip_quotes

NAME = r"(?<![\w$%{])LLVM_PROFILE_FILE"
QUOTED_NAME = r"""["']?LLVM_PROFILE_FILE["']?"""
ASSIGNMENT = re.compile(rf"(?:{NAME}=|-fprofile-instr-generate=)")
JSON_STRING = r'"(?:\\.|[^"\\\n])*"'
# Up to the comma or bracket that ends it.
MESON_EXPRESSION = rf"(?:{QUOTED}|\((?:{QUOTED}|\(\)|[^()'\"\n])*\)|[^,()\[\]{{}}'\"\n])++"
YAML_VALUE = rf"({QUOTED}|\S[^\n]*?(?=,[ \t]|(?<![ \t}}])[ \t]*\}}[ \t,\]]*$|$))"
YAML_FOLDING = r"(?:[>|][-+]?[ \t]*\n[ \t]*)?"

# Syntax -> its forms other than `NAME=value`. The last group of each regex is the value.
ASSIGNMENT_FORMS = frozendict(
    {
        Syntax.MAKE: [rf"^(?!\t)(?:[^=\n]*[: ])?{NAME}[ \t]*(?:::?|\?)?=[ \t]*([^#\n]*)"],
        Syntax.CMAKE: [
            rf"(?i:set)\s*\(\s*ENV\{{LLVM_PROFILE_FILE\}}\s+({QUOTED}|[^\s)]+)",
            rf"{NAME}=set:([^\s\";)]+)",
        ],
        Syntax.PRESETS: [rf'"LLVM_PROFILE_FILE"\s*:\s*({JSON_STRING})'],
        Syntax.MESON: [
            rf"'LLVM_PROFILE_FILE'\s*:\s*({MESON_EXPRESSION})",
            rf"\.set\(\s*'LLVM_PROFILE_FILE'\s*,\s*({MESON_EXPRESSION})",
            # These start inside a string, so its closing quote comes first.
            rf"'(?:LLVM_PROFILE_FILE|-fprofile-instr-generate)=([^'\n]*'(?:{MESON_EXPRESSION})?)",
        ],
        Syntax.DOCKER: [rf"^[ \t]*(?i:ENV)[ \t]+{NAME}[ \t]+([^\n]+)"],
        Syntax.ENV: [rf"^[ \t]*(?:export[ \t]+)?{NAME}[ \t]*=[ \t]*({QUOTED}|[^\n]*)"],
        Syntax.YAML: [
            rf"""{NAME}["']?[ \t]*:[ \t]+{YAML_FOLDING}{YAML_VALUE}""",
            # On a later line, indented further, and not itself a key or an item of a list.
            rf"^( *){QUOTED_NAME}:\s*\n\1 +(?!-\s|[\w-]+:\s){YAML_VALUE}",
            # GitLab's long form.
            rf"^( *){QUOTED_NAME}:\s*\n\1 +value:[ \t]+{YAML_VALUE}",
            # `name` and `value` in either order. A dash between them starts another list item.
            rf"\bname:[ \t]*{QUOTED_NAME}(?:[ \t]*,)?\s*value:[ \t]+{YAML_FOLDING}{YAML_VALUE}",
            rf"\bvalue:[ \t]+{YAML_FOLDING}({QUOTED}|[^\s,]+),?\s+name:[ \t]*{QUOTED_NAME}(?!\w)",
        ],
        Syntax.TOML: [
            rf"""{NAME}["']?[ \t]*=[ \t]*(?:\{{[^}}\n]*?value[ \t]*=[ \t]*)?({QUOTED})""",
        ],
        Syntax.BATCH: [
            rf'(?i)\bset[ \t]+"{NAME}=([^"\n]*)"',
            rf"(?i)\bset[ \t]+{NAME}=([^&\n]*)",
            rf"(?i)\bsetx(?:\.exe)?[ \t]+(?:/m[ \t]+)?{QUOTED_NAME}[ \t]+({QUOTED}|[^\s&]+)",
        ],
        Syntax.POWERSHELL: [
            rf"(?i)\$\{{?env:LLVM_PROFILE_FILE\}}?[ \t]*=[ \t]*({QUOTED})(?![ \t]*(?:\+|-f))",
            rf"(?i)::SetEnvironmentVariable\(\s*{QUOTED_NAME}\s*,\s*({QUOTED})\s*[,)]",
            rf"(?i)\b(?:Set|New)-Item[ \t]+(?:-Path[ \t]+)?[\"']?env:\\?{QUOTED_NAME}[ \t]+"
            rf"(?:-Value[ \t]+)?({QUOTED}|[^\s;(-][^\s;]*)",
            rf"(?i)\bsetx(?:\.exe)?[ \t]+(?:/m[ \t]+)?{QUOTED_NAME}[ \t]+({QUOTED}|[^\s;(]+)",
        ],
    }
)
# A CI step may be written for a Windows shell.
EMBEDDED_SYNTAXES = frozendict({Syntax.YAML: (Syntax.BATCH, Syntax.POWERSHELL)})
NULL_DEVICES = ("/dev/null", "nul")
STARTS_MANY_PROCESSES = re.compile(
    r"(?i)(?<![a-z])(ctest|g?make|ninja|meson|cargo|bazel|lit|pytest|xargs|find|(ba)?sh)(?![a-z])"
)
# On the line of a `NAME=value` prefix: a loop, an interpreter, or a target of a pattern rule.
MAY_REPEAT_COMMAND = re.compile(
    r"(?<![-\w/])(while|until|foreach|xargs|find|parallel|mpirun|mpiexec|python[\d.]*|perl|ruby|npm"
    r"|node|swift)(?![-\w/])|\.(py|pl|rb)\b|\$\(?[<*]"
)
COMMAND_START = re.compile(r"(?:\\\n|[^;&|>)\n]){0,500}")


class PatternSetting(NamedTuple):
    offset: int
    directory: str  # the prefix of the value up to the end of its last variable
    pattern: str  # the remainder of the value
    doubles_percent: bool  # `%` is escaped as `%%`, also in a corrected pattern
    is_single_run: bool  # one process writes the file, and the script reads it before the next
    is_named_later: bool  # a later command uses the path, and must change with the pattern


class _AssignedValue(NamedTuple):
    text: str
    syntax: Syntax
    is_command_prefix: bool = False  # as in `NAME=value ./program`


def find_pattern_settings(text: str, syntax: Syntax) -> Iterator[PatternSetting | None]:
    """Yield each assignment of a pattern in `text`, or None if its value cannot be determined."""
    variables = DirectoryVariables(text)
    readers = ProfileReaders(text)
    values = sorted(_find_assigned_values(text, syntax).items())
    paths = {offset: normalize_path(_unquote_value(value)) for offset, value in values}
    overwrite_offsets = _find_overwrite_offsets(paths, len(text))
    for offset, value in values:
        directory, pattern = split_after_variables(_unquote_value(value), value.syntax)
        if value.syntax is Syntax.BATCH:  # `%%` is a percent sign; a single `%` is dropped
            pattern = re.sub(r"%(%?)", r"\1", pattern)
        if directory:
            ends_directory = pattern.startswith(("/", "\\")) or directory.endswith("dp0")
            is_known = ends_directory and variables.is_shared(
                directory, value.syntax, value.is_command_prefix
            )
        else:
            is_known = pattern.lower() not in NULL_DEVICES
        if is_known and pattern and not pattern.endswith("\\"):
            line = text[text.rfind("\n", 0, offset) + 1 : text.index("\n", offset)]
            yield PatternSetting(
                offset=offset,
                directory=directory,
                pattern=pattern,
                doubles_percent=value.syntax is Syntax.BATCH,
                is_single_run=value.is_command_prefix
                and not MAY_REPEAT_COMMAND.search(line)
                and readers.is_read_before_overwrite(
                    paths[offset], offset, overwrite_offsets[offset]
                ),
                is_named_later=readers.is_named_after(paths[offset], offset),
            )
        else:
            yield None


def _find_overwrite_offsets(paths: dict[int, str], text_length: int) -> dict[int, int]:
    """Map each offset in `paths` to the next offset with the same path, or to `text_length`."""
    overwrite_offsets = {}
    next_offsets: dict[str, int] = {}
    for offset, path in reversed(paths.items()):
        overwrite_offsets[offset] = next_offsets.get(path, text_length)
        next_offsets[path] = offset
    return overwrite_offsets


def _find_assigned_values(text: str, syntax: Syntax) -> dict[int, _AssignedValue]:
    """Return the values that `text` assigns to the pattern, by offset."""
    values: dict[int, _AssignedValue] = {}
    matched_offsets: set[int] = set()
    for form_syntax in (syntax, *EMBEDDED_SYNTAXES.get(syntax, ())):
        for form in ASSIGNMENT_FORMS.get(form_syntax, ()):
            for match in re.finditer(form, text, re.MULTILINE):
                group = match.lastindex or 0
                values.setdefault(
                    match.start(group), _AssignedValue(match[group].strip(), form_syntax)
                )
                matched_offsets.update(
                    inner.end() for inner in ASSIGNMENT.finditer(text, *match.span())
                )
    for match in ASSIGNMENT.finditer(text):
        if match.end() not in matched_offsets:
            values[match.end()] = _parse_assigned_value(text, match.start(), match.end(), syntax)
    return values


def _parse_assigned_value(
    text: str, name_offset: int, value_offset: int, syntax: Syntax
) -> _AssignedValue:
    """Return the value at `value_offset`. The assignment may itself be inside a quoted string."""
    rest = text[value_offset : text.index("\n", value_offset)]
    line_prefix = text[text.rfind("\n", 0, name_offset) + 1 : name_offset]
    is_flag = text[name_offset] == "-"
    if open_quote := re.search(r"""["']""", re.sub(rf"\\.|{QUOTED}", "", line_prefix)):
        rest = (
            rest.replace("\\" + open_quote[0], "\0").partition(open_quote[0])[0].replace("\0", '"')
        )
        if line_prefix.endswith(open_quote[0]) and not is_flag and not re.search(r"\s[-./]", rest):
            # The string is the entire assignment, including any spaces.
            return _AssignedValue(rest.partition(";")[0], syntax)
    if syntax in (Syntax.BATCH, Syntax.POWERSHELL):
        return _AssignedValue(next(iter(rest.split()), ""), syntax)
    word = re.match(WORD, rest)
    # The word is incomplete if it is continued, or its quote is not closed on this line.
    if word is None or rest[word.end() :].startswith(("\\", '"', "'", "<<")):
        return _AssignedValue("", syntax)
    command_match = COMMAND_START.match(text, value_offset + word.end())
    command = command_match[0].strip() if command_match else ""
    is_prefix = bool(command) and not is_flag and not re.search(r"\b(export|ENV)\s", line_prefix)
    return _AssignedValue(word[0], syntax, is_prefix and not STARTS_MANY_PROCESSES.search(command))


def _unquote_value(value: _AssignedValue) -> str:
    """Return the text of `value` without the quotes and escapes of its syntax."""
    text, syntax = value.text, value.syntax
    if syntax is Syntax.MESON:
        return _evaluate_meson_string(text)
    if syntax is Syntax.YAML and re.fullmatch(r"~|null|[*&!].*|[>|][-+]?", text):
        return ""  # null, or a value that is defined elsewhere
    if syntax in (Syntax.PRESETS, Syntax.TOML, Syntax.YAML) and text.startswith('"'):
        return re.sub(r"\\([\\/])", r"\1", strip_quotes(text))
    if syntax in (Syntax.SHELL, Syntax.MAKE):
        return re.sub(r"\\([ %])", r"\1", strip_quotes(text))
    return strip_quotes(text)


def _evaluate_meson_string(expression: str) -> str:
    """Return `expression` with `+`, `/` and `join_paths` applied. Other terms become variables."""
    if expression.count("'") % 2:
        expression = "'" + expression
    expression = re.sub(
        r"join_paths\(((?:[^()]|\(\))*)\)", lambda call: call[1].replace(",", "/"), expression
    )
    if "?" in re.sub(QUOTED, "", expression):
        return ""  # a conditional expression
    joined = ""
    for string, operator, term in re.findall(r"f?'([^']*)'|([+/])|([^\s+/']+)", expression):
        joined += f"${{{term}}}" if term else string + operator.strip("+")
    return joined
