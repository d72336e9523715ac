"""Find possible calls by name. This searches the text, since a mapping records no calls."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from covlint.analysis.lines import get_key_lines
from covlint.coverage.data import CoverageData
from covlint.explanation.function_paths import FunctionPath
from covlint.source.excerpts import read_lines
from covlint.source.lexer import blank_comments_and_literals
from covlint.support.arrays import iterate_rows

_CALL = re.compile(
    rb"(?P<prefix>(?:\b(?:self|this))?(?:\.|->)|\b(?:\w++(?:(?:::)?<[^;()<>]{0,100}+>)?::){1,10}+"
    rb"|\b\w++[ *&]++)?"
    rb"(?<![\w\x80-\xff])(?P<name>[\w\x80-\xff]++)(?=\s*+(?:(?:::)?<[^;()]{0,500}>)?\()"
)
# For reversed text: a search for the bracket is three times as fast as one for each name.
_REVERSED_NAME_AND_BRACKET = re.compile(rb"[(<](?:::)?\s*+([\w\x80-\xff]++)")
_TYPE_ARGUMENTS = re.compile(rb"(?:::)?<[^<>]*+>")
_SINGLE_WORD = re.compile(r"[A-Za-z][a-z]*")
# Any other word before a name is a type or `fn`, which makes it a declaration.
_EXPRESSION_KEYWORDS = frozenset(
    b"return else do in if match while throw case new await try mut co_return co_await".split()
)
_RELATIVE_SCOPES = re.compile(rb"(?:(?:crate|super|self)::)*+")
MEMBER_ACCESS, OWN_MEMBER_ACCESS = b".", b"Self::"


class CallSite(NamedTuple):
    file: int
    file_name: str
    line: int
    # The scopes before the name, as in `a::B::`; `OWN_MEMBER_ACCESS` after `self` or `this`;
    # `MEMBER_ACCESS` after another object; or empty.
    qualifier: bytes
    is_executed: bool | None  # of the line; None if it has no count

    @property
    def location(self) -> str:
        return f"{self.file_name}:{self.line}"


class NamedCalls:
    """The places where one unqualified name appears to be called.

    They are indexed by qualifier, since thousands of functions may have a name such as `new`.
    """

    def __init__(self, calls: Sequence[CallSite] = ()) -> None:
        self.calls = calls
        self.executed_qualifiers = {call.qualifier for call in calls if call.is_executed}
        self._indexes_by_qualifier: dict[bytes, list[int]] = {}
        for index, call in enumerate(calls):
            self._indexes_by_qualifier.setdefault(call.qualifier, []).append(index)

    def select_calls(self, qualifiers: set[bytes]) -> list[CallSite]:
        """Return the `calls` that have one of `qualifiers`, in order."""
        indexes = [*self._indexes_by_qualifier.get(qualifier, ()) for qualifier in qualifiers]
        return [self.calls[index] for index in sorted(indexes)]


type CallFinder = Callable[[bytes], NamedCalls]


def _iterate_calls(line: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Yield the name and the `CallSite.qualifier` of each call in `line`."""
    for call in _CALL.finditer(line):
        prefix = call["prefix"] or b""
        if prefix in (b".", b"->"):
            yield call["name"], MEMBER_ACCESS
        elif prefix.endswith((b".", b"->")):
            yield call["name"], OWN_MEMBER_ACCESS
        elif prefix.endswith(b"::"):
            yield call["name"], _RELATIVE_SCOPES.sub(b"", _TYPE_ARGUMENTS.sub(b"", prefix), 1)
        elif (
            not prefix
            or prefix.rstrip(b" *&") in _EXPRESSION_KEYWORDS
            or prefix.endswith((b" * ", b" & ", b" && "))
        ):
            yield call["name"], b""


def _group_qualifiers(line: bytes) -> dict[bytes, list[bytes]]:
    """Return the distinct qualifiers of the calls in `line`, by name."""
    qualifiers = defaultdict(list)
    for name, qualifier in dict.fromkeys(_iterate_calls(line)):
        qualifiers[name].append(qualifier)
    return qualifiers


class CallIndex:
    """The calls in the files of `paths`. It and `file_names` are by file index."""

    def __init__(
        self, coverage: CoverageData, paths: Mapping[int, str], file_names: Mapping[int, str]
    ) -> None:
        self._coverage, self._paths, self._file_names = coverage, paths, file_names
        self._executed_states = cache(self._get_executed_states)
        self._qualifiers_by_name = cache(_group_qualifiers)
        self.find_calls: CallFinder = cache(self._parse_calls)

    @cached_property
    def _lines_by_name(self) -> dict[bytes, list[tuple[int, int, bytes]]]:
        """By reversed name, the file, number and code of each line on which a bracket follows it.

        Few names are ever looked up, so a line is parsed only then.
        """
        lines_by_name = defaultdict(list)
        for file, path in self._paths.items():
            code = blank_comments_and_literals(b"\n".join(read_lines(path)))
            for line, text in enumerate(code.split(b"\n"), 1):
                if b"(" in text:
                    for name in set(_REVERSED_NAME_AND_BRACKET.findall(text[::-1])):
                        lines_by_name[name].append((file, line, text))
        return lines_by_name

    def _get_executed_states(self, file: int) -> dict[int, bool]:
        """Return whether each line of `file` that has a count was executed."""
        lines = self._coverage.get_file_lines(file)
        lines = lines.take_rows(lines.has_program_count)
        return dict(iterate_rows(get_key_lines(lines.key), lines.actual_count > 0))

    def _parse_calls(self, name: bytes) -> NamedCalls:
        calls = [
            CallSite(
                file=file,
                file_name=self._file_names[file],
                line=line,
                qualifier=qualifier,
                is_executed=self._executed_states(file).get(line),
            )
            for file, line, text in self._lines_by_name.get(name[::-1], ())
            for qualifier in self._qualifiers_by_name(text).get(name, ())
        ]
        return NamedCalls(calls)


def select_possible_calls(
    calls: NamedCalls, path: FunctionPath, file: int, *, is_rust: bool
) -> list[CallSite]:
    """Return the `calls` that may refer to the never executed function `path` of `file`.

    A call without the function's scope is omitted if the name probably has other meanings: it
    belongs to a trait, an executed line calls it, or it is a single word, such as `len`.
    """
    if not path.scope:
        return calls.select_calls({b""})
    unscoped = {MEMBER_ACCESS, OWN_MEMBER_ACCESS} if path.is_rust_method or not is_rust else set()
    unscoped |= set() if path.is_rust_method else {b""}
    is_ambiguous = bool(path.trait_components) or not unscoped.isdisjoint(calls.executed_qualifiers)
    if is_ambiguous and not is_rust:  # a scope does not select an overload
        return []
    is_common_name = bool(_SINGLE_WORD.fullmatch(path.name))
    scopes = "".join(f"{scope}::" for scope in path.components[:-1]).encode()
    starts = (0, *(separator.end() for separator in re.finditer(rb"::(?!\Z)", scopes)))
    scoped = {scopes[start:] for start in starts} - unscoped

    def is_possible(call: CallSite) -> bool:
        if call.qualifier in scoped:
            return True
        if call.file != file and call.qualifier == OWN_MEMBER_ACCESS:
            return False
        is_beside_rust_function = is_rust and call.file == file and call.qualifier != MEMBER_ACCESS
        return not is_common_name or is_beside_rust_function

    return list(
        filter(is_possible, calls.select_calls(scoped if is_ambiguous else scoped | unscoped))
    )
