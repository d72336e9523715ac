"""Parsers for the values of settings, from the command line, a file or Python.

A parser takes the setting's key and a value. It returns the parsed value or raises `CovlintError`.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

from covlint.engine.registry import make_unknown_name_error, validate_rule_name
from covlint.model.enums import Severity
from covlint.support.errors import CovlintError
from covlint.toolchain import releases
from covlint.toolchain.posix_regex import RegexError, parse_regex

ValueParser = Callable[[str, Any], Any]


class Suppression(NamedTuple):
    """Hides the findings that match all of its fields. All but `rule` and `reason` are globs."""

    reason: str
    rule: str | None = None
    artifact: str | None = None
    source: str | None = None
    function: str | None = None

    @property
    def description(self) -> str:
        return ", ".join(
            f"{key} = {value}"
            for key, value in zip(self._fields[1:], self[1:], strict=True)
            if value
        )


def _make_type_error(key: str, expected: str, value: Any) -> CovlintError:
    return CovlintError(f"`{key}` must be {expected}, not {value!r}")


def parse_string(key: str, value: Any) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise _make_type_error(key, "a string", value)
    return value


def parse_nonempty_string(key: str, value: Any) -> str:
    if not parse_string(key, value).strip():
        raise CovlintError(f"`{key}` must not be empty")
    return str(value)


def parse_path(key: str, value: Any) -> str:
    """Return `value` as a string.

    An unreadable path fails later, without stopping the other paths.
    """
    name = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(name, str):
        raise _make_type_error(key, "a string", value)
    return name


def parse_boolean(key: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise _make_type_error(key, "true or false", value)
    return value


def parse_count(key: str, value: Any) -> int:
    if type(value) is not int or value < 0:
        raise _make_type_error(key, "a whole number, 0 or more", value)
    return value


def parse_percent(key: str, value: Any) -> Decimal:
    """Return the number or text `value` as it is written: 79.99 has no binary rounding error."""
    text = format(value, "f") if isinstance(value, Decimal) else str(value)
    if not re.fullmatch(r"[0-9]+\.?[0-9]*|\.[0-9]+", text) or Decimal(text) > 100:
        raise _make_type_error(key, "a percentage from 0 to 100", value)
    return Decimal(text)


def parse_table(key: str, value: Any) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise _make_type_error(key, "a table", value)
    return value


def parse_list(parse_item: ValueParser, key: str, value: Any) -> tuple[Any, ...]:
    if not isinstance(value, Iterable) or isinstance(value, str | bytes | Mapping):
        raise _make_type_error(key, "a list", value)
    return tuple(parse_item(key, item) for item in value)


def parse_release(key: str, value: Any) -> int:
    number = parse_count(key, value)
    releases.select_release(number)
    return number


def parse_rule_name(key: str, value: Any) -> str:
    return validate_rule_name(parse_string(key, value))


def parse_severity(key: str, value: Any) -> Severity:
    if parse_string(key, value) not in list(Severity):
        raise make_unknown_name_error("severity", value, Severity)
    return Severity(value)


def parse_severities(key: str, value: Any) -> dict[str, Severity]:
    return {
        parse_rule_name(key, name): parse_severity(f"{key}.{name}", level)
        for name, level in parse_table(key, value).items()
    }


def validate_regex(key: str, value: Any) -> str:
    """Return `value` unchanged. llvm-cov silently matches no file with an invalid expression."""
    pattern = parse_nonempty_string(key, value)
    try:
        parse_regex(pattern)
    except (RegexError, UnicodeError) as error:
        raise CovlintError(f"`{key}`: `{value}` is not a regular expression: {error}") from None
    return pattern


def parse_path_pair(key: str, value: Any) -> tuple[str, str]:
    pair = value.split(",", 1) if isinstance(value, str) else value
    if not isinstance(pair, list | tuple) or len(pair) != 2 or not all(pair):
        raise _make_type_error(key, "FROM,TO (two directories)", value)
    return parse_path(key, pair[0]), parse_path(key, pair[1])


def parse_suppression(key: str, value: Any) -> Suppression:
    fields = value._asdict() if isinstance(value, Suppression) else parse_table(key, value)
    for name in fields:
        if name not in Suppression._fields:
            raise make_unknown_name_error("key of a suppression", name, Suppression._fields)
    if not fields.get("reason"):
        raise CovlintError("each suppression needs a `reason`")
    # An empty field would match everything.
    parsed_fields = {
        name: parse_nonempty_string(name, item) for name, item in fields.items() if item is not None
    }
    if len(parsed_fields) == 1:
        raise CovlintError("each suppression needs a `rule`, `artifact`, `source` or `function`")
    if "rule" in parsed_fields:
        parse_rule_name(key, parsed_fields["rule"])
    return Suppression(**parsed_fields)
