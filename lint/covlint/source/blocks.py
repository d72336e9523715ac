"""The blocks of a source file and the statements that control them. Offsets are in bytes."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from covlint.source.lexer import strip_comments
from covlint.source.syntax import MAX_HEADER_LENGTH, LineAndColumn, SourceCode

MAX_SOURCE_LENGTH = 2000
_KEYWORD_BEFORE_PARENTHESIS = re.compile(rb"\b(if|while|for|catch)\s*(?:constexpr\s*)?\Z")
_ELSE_AT_END = re.compile(rb"\belse\Z")
_STATEMENT_BOUNDARY = re.compile(rb"[;{}]")
_HEADER_TOKEN = re.compile(rb"\b(?:if|while|for|match|fn|impl)\b|=>|[;(){}]")
_UNCONDITIONAL_BLOCK = re.compile(rb"(?:\b(?:unsafe|async|move|const|loop)|\|)\Z")
_CONTINUES_PATTERN = re.compile(rb"\s*(?:[=|]|in\b)")
_ARM_TOKEN = re.compile(rb"=>|[,({]")
_CONTINUES_EXPRESSION = re.compile(rb"\s*(?:[.?,{=]|else\b)")
_ATTRIBUTES = re.compile(rb"(?:\s*+#\[[^\]]*+\])*+\s*+")
_RUST_FUNCTION = re.compile(rb"\bfn\s+\$?\w")
_C_FUNCTION = re.compile(rb"\)(?:[\s\w&]|->[\s\w:<>,*&]*+)*+\Z")
# An attribute or a macro call may precede the name: `struct alignas(8) Name {`.
_ENDS_WITH_TYPE_NAME = re.compile(
    rb"\b(?:struct|class|union|enum|namespace)\s++"
    rb"(?:(?:__\w++|alignas|[A-Z_]++)\s*+\(.*\))?[\s\w]*+\Z"
)
_DIRECTIVE_START = re.compile(rb"[ \t]{0,100}#")
_THROUGH_LAST_DIRECTIVE = re.compile(rb"\A.*(?:#|\\\n)[^\n]*+", re.DOTALL)
_RUST_ARRAY_TYPE = re.compile(rb"\[[^\[\]{}]*+\]")


@dataclass(frozen=True, kw_only=True)
class Header:
    """The text that controls a body, such as `if (x)` or `match x`."""

    keyword: bytes
    start: int
    end: int
    condition_start: int
    condition_end: int


@dataclass(frozen=True, kw_only=True)
class MatchArm:
    start: int  # of its pattern
    arrow: int


class BlockStructure(SourceCode):
    """A `SourceCode` with queries about nesting. Macros and `#if` can mislead them."""

    def __init__(self, content: bytes) -> None:
        super().__init__(content)
        self._arms_by_brace: dict[int, list[MatchArm]] = {}

    def get_offset(self, position: LineAndColumn) -> int:
        return min(max(self._get_offset(position), 0), len(self._text))

    def get_position(self, offset: int) -> LineAndColumn:
        return self._get_position(offset)

    def get_source(self, start: int, end: int) -> bytes:
        """Return the text from `start` to `end`, cut to `MAX_SOURCE_LENGTH`, without comments."""
        return strip_comments(self._content[start : min(end, start + MAX_SOURCE_LENGTH)])

    def get_line_code(self, line: int) -> bytes:
        """Return `line` without comments and literals; empty if the file is shorter."""
        return self._get_line(line)

    @cached_property
    def _bracket_starts(self) -> dict[int, int]:
        """The offset after each closing bracket -> the offset of its opening bracket."""
        return {end: start for start, end in self._bracket_ends.items()}

    @cached_property
    def _parent_braces(self) -> dict[int, int]:
        """Each opening brace, in order -> the opening brace that encloses it, or -1."""
        parents: dict[int, int] = {}
        open_braces: list[int] = []
        for start in sorted(self._bracket_ends):
            if self._text[start] == ord("{"):
                while open_braces and self._bracket_ends[open_braces[-1]] <= start:
                    open_braces.pop()
                parents[start] = open_braces[-1] if open_braces else -1
                open_braces.append(start)
        return parents

    @cached_property
    def _braces(self) -> list[int]:
        return list(self._parent_braces)

    def find_next_brace(self, offset: int) -> int | None:
        index = bisect_left(self._braces, offset)
        return self._braces[index] if index < len(self._braces) else None

    def get_block_end(self, brace: int) -> int:
        """Return the offset after the brace that closes `brace`."""
        return self._bracket_ends[brace]

    def iterate_enclosing_braces(self, offset: int) -> Iterator[int]:
        """Yield the opening brace of each block that contains `offset`, innermost first."""
        index = bisect_right(self._braces, offset)
        brace = self._braces[index - 1] if index else -1
        while brace >= 0:
            if self._bracket_ends[brace] > offset:
                yield brace
            brace = self._parent_braces[brace]

    def _get_preceding_code(self, offset: int) -> tuple[int, bytes]:
        """Return the offset and the right-stripped text of the code just before `offset`."""
        start = max(offset - MAX_HEADER_LENGTH, 0)
        return start, self._text[start:offset].rstrip()

    def follows_else(self, offset: int) -> bool:
        return bool(_ELSE_AT_END.search(self._get_preceding_code(offset)[1]))

    def is_in_one_statement(self, start: int, end: int) -> bool:
        return not _STATEMENT_BOUNDARY.search(self._text, start, end)

    def find_parenthesized_header(self, body: int) -> Header | None:
        """Return the header of the C or C++ statement whose body starts at `body`, or None."""
        start, code = self._get_preceding_code(body)
        end = start + len(code)
        if not code.endswith(b")") or end not in self._bracket_starts:
            return None
        parenthesis = self._bracket_starts[end]
        start, code = self._get_preceding_code(parenthesis)
        if not (keyword := _KEYWORD_BEFORE_PARENTHESIS.search(code)):
            return None
        return Header(
            keyword=keyword[1],
            start=start + keyword.start(),
            end=end,
            condition_start=parenthesis + 1,
            condition_end=end - 1,
        )

    def find_block_header(self, brace: int) -> Header | None:
        """Return the header of the Rust or Swift block that opens at `brace`, or None."""
        start, code = self._get_preceding_code(brace)
        end = limit = start + len(code)
        if _UNCONDITIONAL_BLOCK.search(code) or _ELSE_AT_END.search(code):
            return None
        for token in reversed(list(_HEADER_TOKEN.finditer(self._text, start, end))):
            if token.start() >= limit:
                continue
            is_pattern = token[0] == b"}" and _CONTINUES_PATTERN.match(self._text, token.end())
            if token[0] == b")" or is_pattern:
                limit = self._bracket_starts.get(token.end(), 0)
            elif token[0] in (b"if", b"while", b"for", b"match"):
                return Header(
                    keyword=token[0],
                    start=token.start(),
                    end=end,
                    condition_start=token.end(),
                    condition_end=end,
                )
            else:
                break
        return None

    def _iterate_match_arms(self, brace: int) -> Iterator[MatchArm]:
        text, stop = self._text, self._bracket_ends[brace]
        start = offset = brace + 1
        is_in_body = False
        while token := _ARM_TOKEN.search(text, offset, stop):
            offset = self._bracket_ends.get(token.start(), token.end())
            ends_block = token[0] == b"{" and not _CONTINUES_EXPRESSION.match(text, offset)
            if token[0] == b"=>":
                attributes = _ATTRIBUTES.match(text, start)
                yield MatchArm(start=attributes.end() if attributes else start, arrow=token.start())
                is_in_body = True
            elif is_in_body and (token[0] == b"," or ends_block):
                start, is_in_body = offset, False

    def find_match_arm(self, brace: int, offset: int) -> MatchArm | None:
        """Return the arm at `offset` of the Rust `match` whose arms start at `brace`, or None."""
        if brace not in self._arms_by_brace:
            self._arms_by_brace[brace] = list(self._iterate_match_arms(brace))
        arms = self._arms_by_brace[brace]
        index = bisect_left(arms, offset + 1, key=lambda arm: arm.start)
        return arms[index - 1] if index else None

    def get_declaration(self, offset: int) -> bytes:
        """Return the code from the end of the preceding statement or block to `offset`."""
        code = _RUST_ARRAY_TYPE.sub(
            lambda match: match[0].replace(b";", b" "), self._get_preceding_code(offset)[1]
        )
        return code[max(map(code.rfind, b";{}")) + 1 :]

    def _is_in_macro_definition(self, offset: int) -> bool:
        _, column = self._get_position(offset)
        line_start = offset - column + 1
        is_continued = self._text.endswith((b"\\\n", b"\\\r\n"), 0, line_start)
        return is_continued or bool(_DIRECTIVE_START.match(self._text, line_start))

    def iterate_function_braces(self, *, is_rust: bool) -> Iterator[int]:
        """Yield the opening brace of each outermost function body."""
        pattern, end = _RUST_FUNCTION if is_rust else _C_FUNCTION, 0
        for brace in self._braces:
            declaration = self.get_declaration(brace) if brace >= end else b""
            if not is_rust:
                is_in_macro = declaration and self._is_in_macro_definition(brace)
                declaration = b"" if is_in_macro else _THROUGH_LAST_DIRECTIVE.sub(b"", declaration)
            if pattern.search(declaration) and not _ENDS_WITH_TYPE_NAME.search(declaration):
                end = self._bracket_ends[brace]
                yield brace
