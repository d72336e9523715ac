"""POSIX extended regular expressions, with the grammar of LLVM's `regcomp.c`.

`re` accepts a different language, and backtracks exponentially on nested repetitions. Here each
node of the syntax tree maps a set of start offsets to a set of end offsets, so nothing backtracks.
A set of offsets is an integer in which bit N stands for offset N of the subject.
"""

import os
import re
import string
from functools import cache, lru_cache
from typing import NamedTuple

MAX_REPETITION_COUNT = 255  # LLVM's DUPMAX
MAX_GROUP_DEPTH = 100
_ALL_BYTES = frozenset(range(256))
_GRAPHIC = string.ascii_letters + string.digits + string.punctuation
_CLASSES = frozendict(
    {
        b"alnum": string.ascii_letters + string.digits,
        b"alpha": string.ascii_letters,
        b"blank": " \t",
        b"cntrl": "".join(map(chr, [*range(1, 32), 127])),
        b"digit": string.digits,
        b"graph": _GRAPHIC,
        b"lower": string.ascii_lowercase,
        b"print": _GRAPHIC + " ",
        b"punct": string.punctuation,
        b"space": string.whitespace,
        b"upper": string.ascii_uppercase,
        b"xdigit": string.hexdigits,
    }
)
_OPERATOR_BOUNDS = frozendict({b"*": (0, None), b"+": (1, None), b"?": (0, 1)})
_REPETITION = rb"[*+?]|\{(?=\d)"


class RegexError(ValueError):
    """The expression is invalid for llvm-cov, or uses syntax that covlint does not implement."""


class _ByteSet(NamedTuple):
    table: bytes  # for `bytes.translate`: the digit 1 for each member, and 0 for other bytes


class _Anchor(NamedTuple):
    symbol: bytes  # ^, $, or < and > for the start and the end of a word


class _Alternation(NamedTuple):
    branches: list[list[_Node]]


class _Repetition(NamedTuple):
    operand: _Node
    minimum: int
    maximum: int | None


type _Node = _ByteSet | _Anchor | _Alternation | _Repetition


@cache
def _make_byte_set(members: frozenset[int]) -> _ByteSet:
    return _ByteSet(bytes(b"01"[byte in members] for byte in range(256)))


_WORD_BYTES = _make_byte_set(frozenset((_CLASSES[b"alnum"] + "_").encode()))


class _Parser:
    def __init__(self, pattern: bytes) -> None:
        self._pattern, self._offset = pattern, 0

    def parse_pattern(self) -> _Node:
        root = self._parse_alternation(depth=0)
        if self._peek_token(rb"\)"):
            raise RegexError("a `)` has no `(`")
        return root

    def _peek_token(self, token: bytes) -> re.Match[bytes] | None:
        return re.compile(token, re.DOTALL).match(self._pattern, self._offset)

    def _accept_token(self, token: bytes) -> re.Match[bytes] | None:
        if match := self._peek_token(token):
            self._offset = match.end()
        return match

    def _expect_token(self, token: bytes, error_message: str) -> re.Match[bytes]:
        if match := self._accept_token(token):
            return match
        raise RegexError(error_message)

    def _parse_alternation(self, depth: int) -> _Node:
        if depth > MAX_GROUP_DEPTH:
            raise RegexError(f"groups are nested more than {MAX_GROUP_DEPTH} deep")
        branches: list[list[_Node]] = []
        while not branches or self._accept_token(rb"\|"):
            branch = []
            while not self._peek_token(rb"[|)]|\Z"):
                branch.append(self._parse_repetition(self._parse_atom(depth)))
            if not branch:
                raise RegexError("llvm-cov does not accept an empty alternative")
            branches.append(branch)
        return _Alternation(branches)

    def _parse_atom(self, depth: int) -> _Node:
        if self._peek_token(rb"\(\?"):
            raise RegexError("llvm-cov does not know `(?`")
        if self._peek_token(_REPETITION):
            raise RegexError("a repetition has no operand; llvm-cov has no lazy form such as `*?`")
        if self._accept_token(rb"\(\)"):
            return _Alternation([[]])
        if self._accept_token(rb"\("):
            group = self._parse_alternation(depth + 1)
            self._expect_token(rb"\)", "a `(` has no `)`")
            return group
        if anchor := self._accept_token(rb"([$^])|\[\[:([<>]):\]\]"):
            if anchor[1] == b"^" and self._peek_token(_REPETITION):
                raise RegexError("`^` cannot be repeated")
            return _Anchor(anchor[1] or anchor[2])
        if self._accept_token(rb"\["):
            return _make_byte_set(self._parse_bracket())
        if self._accept_token(rb"\."):
            return _make_byte_set(_ALL_BYTES)
        if self._peek_token(rb"\\[1-9]"):
            raise RegexError("covlint does not support backreferences")
        # To llvm-cov, `\d` is the letter d.
        literal = self._expect_token(rb"\\.|[^\\]", "the expression ends with a backslash")
        return _make_byte_set(frozenset(literal[0][-1:]))

    def _parse_repetition(self, operand: _Node) -> _Node:
        if not (operator := self._accept_token(_REPETITION)):
            return operand
        if operator[0] in _OPERATOR_BOUNDS:
            return _Repetition(operand, *_OPERATOR_BOUNDS[operator[0]])
        bounds = self._expect_token(rb"(\d{1,9})(?:,(\d{0,9}))?\}", "a `{` has invalid bounds")
        minimum = int(bounds[1])
        maximum = None if bounds[2] == b"" else int(bounds[2] or minimum)
        if not minimum <= (minimum if maximum is None else maximum) <= MAX_REPETITION_COUNT:
            raise RegexError(f"bounds must be ascending, and at most {MAX_REPETITION_COUNT}")
        return _Repetition(operand, minimum, maximum)

    def _parse_bracket(self) -> frozenset[int]:
        is_negated = self._accept_token(rb"\^")
        members = set(first[0]) if (first := self._accept_token(rb"[]-]")) else set()
        while not (end := self._accept_token(rb"(-?)\]")):
            members.update(self._parse_bracket_term())
        members.update(end[1])
        return _ALL_BYTES - members if is_negated else frozenset(members)

    def _parse_bracket_term(self) -> bytes | range:
        if self._accept_token(rb"\[:"):
            name = self._expect_token(rb"(\w+):\]", "a `[:` has no `:]`")[1]
            if name not in _CLASSES:
                raise RegexError(f"there is no class [:{name.decode()}:]")
            return _CLASSES[name].encode()
        if self._accept_token(rb"\[="):
            return self._expect_token(rb"([^]-])=\]", "`[=` needs one character and `=]`")[1]
        if self._peek_token(rb"-"):
            raise RegexError("a range has no start")
        first = self._parse_bracket_symbol()
        last = self._parse_bracket_symbol() if self._accept_token(rb"-(?=[^]])") else first
        if last < first:
            raise RegexError("a range is reversed")
        return range(first, last + 1)

    def _parse_bracket_symbol(self) -> int:
        if self._accept_token(rb"\[\."):
            return self._expect_token(rb"(.)\.\]", "`[.` needs one character and `.]`")[1][0]
        return self._expect_token(rb".", "a `[` has no `]`")[0][0]


class _Matcher:
    def __init__(self, subject: bytes) -> None:
        self._reversed_subject = subject[::-1]  # `int` reads the most significant bit first
        self._repetition_ends: dict[tuple[int, int], int] = {}

    def find_ends(self, node: _Node, starts: int) -> int:
        """Return the offsets at which a match of `node` ends, if it starts at one of `starts`."""
        if isinstance(node, _ByteSet):
            return (starts & self._find_members(node)) << 1
        if isinstance(node, _Anchor):
            return starts & self._find_anchors(node)
        if isinstance(node, _Repetition):
            if (key := (id(node), starts)) not in self._repetition_ends:
                self._repetition_ends[key] = self._find_repetition_ends(node, starts)
            return self._repetition_ends[key]
        ends = 0
        for branch in node.branches:
            offsets = starts
            for child in branch:
                if not (offsets := self.find_ends(child, offsets)):
                    break
            ends |= offsets
        return ends

    def _find_members(self, byte_set: _ByteSet) -> int:
        return int(b"0" + self._reversed_subject.translate(byte_set.table), 2)

    def _find_anchors(self, anchor: _Anchor) -> int:
        if anchor.symbol in b"^$":
            return 1 if anchor.symbol == b"^" else 1 << len(self._reversed_subject)
        before_word_byte = self._find_members(_WORD_BYTES)
        after_word_byte = before_word_byte << 1
        if anchor.symbol == b"<":
            return before_word_byte & ~after_word_byte
        return after_word_byte & ~before_word_byte

    def _find_repetition_ends(self, node: _Repetition, starts: int) -> int:
        for _ in range(node.minimum):
            starts = self.find_ends(node.operand, starts)
        ends, frontier, count = starts, starts, node.minimum
        while frontier and count != node.maximum:
            frontier = self.find_ends(node.operand, frontier) & ~ends
            ends |= frontier
            count += 1
        return ends


@cache
def parse_regex(pattern: str) -> _Node:
    """Return the syntax tree of `pattern`. Raise `RegexError` if it is invalid."""
    return _Parser(os.fsencode(pattern)).parse_pattern()


@lru_cache(maxsize=1 << 14)
def search_regex(pattern: str, path: str) -> bool:
    """Return whether `pattern` matches any part of the bytes of `path`."""
    subject = os.fsencode(path)
    all_offsets = (2 << len(subject)) - 1
    return bool(_Matcher(subject).find_ends(parse_regex(pattern), all_offsets))
