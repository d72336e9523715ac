"""Find the constructs that can remove the code of a line from a build, while the line remains."""

import codecs
import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from covlint.source.conditionals import find_conditional_branches
from covlint.source.lexer import blank_comments_and_literals, replace_lone_carriage_returns


class GuardKind(Enum):
    PREPROCESSOR = auto()  # a branch of `#if`
    ATTRIBUTE = auto()  # `cfg`, or an attribute that turns instrumentation off
    INSTANTIATION = auto()  # a template or a macro, which has code only where it is used


class Guard(NamedTuple):
    """A construct that starts on `first_line`, and controls the lines up to `last_line`."""

    kind: GuardKind
    first_line: int
    last_line: int


_ITEM_TOKEN = re.compile(
    rb"""(?P<crate_attribute>\#!\[\s*(?:cfg|coverage)\s*\()
    |(?P<attribute>\#(?=\[\s*(?:cfg\s*\(|coverage\s*\(|cfg_attr\s*\([^\]]{0,200}\bcoverage\b))
        |\bcfg_\w+!)
    |(?P<inner_attribute>\bno_profile_instrument_function\b)
    |(?P<instantiation>\btemplate\s*<|\bmacro_rules!)
    |[][(){};]""",
    re.VERBOSE,
)
_MODULE_DECLARATION = re.compile(rb"\bmod\s+(?:r#)?([\w\x80-\xff]+)\s*;")
_INCLUDE_GUARD = re.compile(
    rb"\s*(?:#\s*pragma\s+once\s*)?#\s*(?:ifndef|if\s*!\s*defined)[\s(]*(\w+)[\s)]*#\s*define\s+\1\b"
)


def extract_code(text: bytes) -> bytes:
    """Return `text` with LF line breaks, and spaces for its comments and literals."""
    return blank_comments_and_literals(
        replace_lone_carriage_returns(text.removeprefix(codecs.BOM_UTF8))
    )


def find_guards(code: bytes) -> list[Guard]:
    """Return the guards in `code`, a result of `extract_code`. An include guard is none."""
    branches = sorted(find_conditional_branches(code.splitlines()))
    guards = [
        Guard(GuardKind.PREPROCESSOR, first_line, last_line)
        for first_line, last_line in branches[bool(_INCLUDE_GUARD.match(code)) :]
    ]
    line_breaks = np.flatnonzero(np.frombuffer(code, np.uint8) == ord("\n"))
    for kind, *offsets in _iterate_guarded_items(code):
        guards.append(Guard(kind, *(line_breaks.searchsorted(offsets) + 1).tolist()))
    return guards


def _iterate_guarded_items(code: bytes) -> Iterator[tuple[GuardKind, int, int]]:
    """Yield the first and last offset of each item with a guard. It ends with `;` or a block."""
    # For each open bracket, the guards at that depth whose item has not ended.
    pending: list[list[tuple[GuardKind, int]]] = [[]]
    brace_depths = [0]  # the indexes into `pending` of the open blocks
    for token in _ITEM_TOKEN.finditer(code):
        text, offset = token[0], token.start()
        ended = []
        if token.lastgroup == "crate_attribute":
            yield GuardKind.ATTRIBUTE, offset, len(code)
            pending += [[], []]
        elif token.lastgroup == "inner_attribute":
            pending[brace_depths[-1]].append((GuardKind.ATTRIBUTE, offset))
        elif token.lastgroup:
            pending[-1].append((GuardKind[token.lastgroup.upper()], offset))
        elif text in b"([{":
            if text == b"{":
                brace_depths.append(len(pending))
            pending.append([])
        else:
            if text != b";" and len(pending) > 1:
                ended += pending.pop()
                if brace_depths[-1] == len(pending):
                    brace_depths.pop()
            if text in b";}":
                ended += pending[-1]
                pending[-1] = []
        for kind, start in ended:
            yield kind, start, offset


def find_conditional_modules(code: bytes) -> set[bytes]:
    """Return the names of the modules that the Rust `code` declares under a `cfg` attribute."""
    items = (item for item in _iterate_guarded_items(code) if item[0] is GuardKind.ATTRIBUTE)
    return {*_MODULE_DECLARATION.findall(code, start, end + 1) for _, start, end in items}
