"""Find the statements in source text that a coverage mapping does not describe."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from covlint.source.lexer import blank_comments_and_literals, replace_lone_carriage_returns
from covlint.source.runtime_calls import RuntimeFunction, iterate_runtime_calls
from covlint.support.arrays import argsort_stable, iterate_rows, mark_group_starts

LineAndColumn = tuple[int, int]

_BRACKET = re.compile(rb"[(){}]")
# For `bytes.translate`: 1 for an opening bracket, -1 for a closing one, and otherwise 0.
_DEPTH_STEPS = bytes((byte in b"({") + 255 * (byte in b")}") for byte in range(256))

_JUMP = re.compile(rb"\b(?:return|break|continue|goto|co_return)\b")
_THROW = re.compile(rb"\bthrow\b")
_OPENING_OR_END = re.compile(rb"[({;]")
_ENDS_FLOW = re.compile(rb"\s*(?:return|break|continue|goto|co_return|throw)\b")
_MARKS_DEAD_CODE = re.compile(rb"\s*assert\s*\(\s*(?:0|false|!\s*\))")

# These start with a literal, not with \b, which makes the search many times faster.
_TRY = re.compile(rb"try(?<!\wtry)\s*(?=\{)")
_CATCH = re.compile(rb"\s*catch\s*\([^{};]{0,400}\)\s*(?=\{)")
_NOEXCEPT = re.compile(rb"noexcept\b(?!\s*\((?!\s*true))")
_DECLARED = re.compile(rb"\b(\w+)\s*\([^(){};]*\)\s*(?:const\s*)?\Z")
_CALL = re.compile(rb"(\b\w+|[>\])])\s*\(")
_MAY_THROW = re.compile(rb"\b(?:throw|new|co_await|dynamic_cast|[A-Z][A-Z_0-9]{3,})\b|\w\{|<<|>>")
_NOT_CALLS = frozenset({b"if", b"for", b"while", b"switch", b"return", b"sizeof"})
_END_OF_BLOCK = re.compile(rb"\s*\}")

_CONSTEVAL = re.compile(rb"\bconsteval\b")
_DERIVE = re.compile(rb"#\s*\[\s*derive\s*(?=\()")

_CALLED_NAME = re.compile(rb"\b([A-Za-z_]\w*+)\s*+\(")
# What precedes the name in `f(x);`, `return f(x);`, `a->b = f(x);` and `const char *s = f(x);`.
_BEFORE_CALL = re.compile(rb"\s*+(return\s+|(?!else\b|do\b)[\w\s*.>-]+(?<![*>-])=\s*)?")
_END_OF_LINE = re.compile(rb"[ \t\r]*+(?:\n|\Z)")
_STATEMENT_END = re.compile(rb"\s*;")
_LABEL_OR_DIRECTIVE = re.compile(rb"([;{}])\s*+(?:case\b|\w++\s*+:)|#")

_FOR = re.compile(rb"for(?<![\w.]for)\s+(?=[\w(])")
_FILTER = re.compile(rb"\bwhere\b|^(?:try\s+)?(?:await\s+)?case\b")
_CONTINUES_AFTER_CLOSURE = re.compile(rb"\s*(?:\{|where\b)")
MAX_HEADER_LENGTH = 400  # of a loop or a declaration, in bytes


@dataclass(frozen=True, kw_only=True)
class TryStatement:
    block: LineAndColumn
    handlers: list[LineAndColumn]
    end: LineAndColumn
    jumps: list[LineAndColumn]  # statements that may leave the block before its end
    is_last: bool  # the last statement of the enclosing block
    cannot_throw: bool  # proven from the text; False for most blocks that never throw


@dataclass(frozen=True, kw_only=True)
class CallStatement:
    """A statement of a block that always calls `callee`."""

    callee: bytes
    previous_end: LineAndColumn  # after the preceding statement, or the opening brace
    start: LineAndColumn
    end: LineAndColumn
    has_nested_call: bool  # its arguments have parentheses
    # The end of the last statement that can only be reached through this one.
    dominated_end: LineAndColumn
    call_count: int  # of all calls of `callee` in the text of the function


@dataclass(frozen=True, kw_only=True)
class Block:
    """A header, such as that of a function, and the braces that follow it."""

    header: re.Match[bytes]
    start: LineAndColumn
    body_start: LineAndColumn  # the opening brace
    end: LineAndColumn  # after the closing brace


class SourceCode:
    """A source file with its comments and literals blanked out. It is parsed lazily."""

    def __init__(self, content: bytes) -> None:
        self._content = replace_lone_carriage_returns(content)
        self._try_statements: dict[tuple[LineAndColumn, int], list[TryStatement]] = {}

    @cached_property
    def _text(self) -> bytes:
        return blank_comments_and_literals(self._content)

    @cached_property
    def _line_starts(self) -> list[int]:
        line_breaks = np.flatnonzero(np.frombuffer(self._content, np.uint8) == ord("\n"))
        return [0, *(line_breaks + 1).tolist()]

    @cached_property
    def _bracket_ends(self) -> dict[int, int]:
        """The offset of each opening bracket -> the offset after its closing bracket."""
        steps = np.frombuffer(self._text.translate(_DEPTH_STEPS), np.int8)
        offsets = np.flatnonzero(steps != 0)
        is_closing = steps.take(offsets) < 0
        # A pair has one outer depth, and no other bracket of that depth is between its two.
        outer_depths = steps.take(offsets).cumsum() - ~is_closing
        order = argsort_stable(outer_depths)
        offsets, is_closing = offsets.take(order), is_closing.take(order)
        is_same_depth = ~mark_group_starts(outer_depths.take(order))
        pairs = np.flatnonzero(~is_closing[:-1] & is_closing[1:] & is_same_depth[1:])
        return dict(iterate_rows(offsets.take(pairs), offsets.take(pairs + 1) + 1))

    def _get_position(self, offset: int) -> LineAndColumn:
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def _get_offset(self, position: LineAndColumn) -> int:
        line, column = position
        return self._line_starts[min(line, len(self._line_starts)) - 1] + column - 1

    def _find_statement_start(self, offset: int) -> int:
        """Return the offset after the last `;`, `{` or `}` before `offset`."""
        first = max(offset - MAX_HEADER_LENGTH, 0)
        return max(first, *(self._text.rfind(byte, first, offset) + 1 for byte in b";{}"))

    def _get_line(self, line: int) -> bytes:
        bounds = self._line_starts[line - 1 : line + 1] or [len(self._text)]
        return self._text[bounds[0] : bounds[1] if len(bounds) > 1 else None]

    def contains_keyword(self, keyword: bytes) -> bool:
        """Return whether `keyword` occurs anywhere, even in a comment. This does not parse."""
        return keyword in self._content

    def get_text(self, start: LineAndColumn, end: LineAndColumn) -> bytes:
        return self._text[self._get_offset(start) : self._get_offset(end)]

    def is_jump_statement(self, line: int) -> bool:
        return bool(_ENDS_FLOW.match(self._get_line(line)))

    def is_directive(self, line: int) -> bool:
        """Return whether `line` is a preprocessor directive, or continues one."""
        while line > 1 and self._get_line(line - 1).rstrip().endswith(b"\\"):
            line -= 1
        return self._get_line(line).lstrip().startswith(b"#")

    def marks_dead_code(self, line: int) -> bool:
        """Return whether `line` starts with an assertion that always fails."""
        return bool(_MARKS_DEAD_CODE.match(self._get_line(line)))

    def find_throw_column(self, line: int) -> int | None:
        """Return the column of the first `throw` in `line`, or None."""
        match = _THROW.search(self._get_line(line))
        return match.start() + 1 if match else None

    def ends_with_jump(self, start: LineAndColumn, end: LineAndColumn) -> bool:
        """Return whether the last statement between `start` and `end` is a jump or a `throw`."""
        first, stop = self._get_offset(start), self._get_offset(end)
        jumps = (pattern.finditer(self._text, first, stop) for pattern in (_JUMP, _THROW))
        offset = max((match.end() for pattern in jumps for match in pattern), default=first)
        if offset == first:
            return False
        while (match := _OPENING_OR_END.search(self._text, offset, stop)) and match[0] != b";":
            offset = self._bracket_ends.get(match.start(), stop)
        return not (match and self._text[match.end() : stop].replace(b"}", b"").strip())

    def find_runtime_calls(self) -> list[tuple[RuntimeFunction, LineAndColumn]]:
        """Return the function and the position of each call of the profile runtime."""
        calls = iterate_runtime_calls(self._text)
        return [(function, self._get_position(offset)) for function, offset in calls]

    def find_blocks(self, header: re.Pattern[bytes]) -> list[Block]:
        """Return the block of each match of `header`, which must end with an opening brace."""
        return [
            Block(
                header=match,
                start=self._get_position(match.start()),
                body_start=self._get_position(match.end() - 1),
                end=self._get_position(end),
            )
            for match in header.finditer(self._text)
            if (end := self._bracket_ends.get(match.end() - 1))
        ]

    def list_code_lines(self, first_line: int, last_line: int) -> list[int]:
        """Return the lines from `first_line` to `last_line` that are neither blank nor comments."""
        return [line for line in range(first_line, last_line + 1) if self._get_line(line).strip()]

    # C

    def _find_enclosing_block(self, body_start: int, offset: int) -> int | None:
        """Return the closing brace of the innermost block at `offset`; None inside parentheses."""
        block, search_start = None, body_start
        while match := _BRACKET.search(self._text, search_start, offset):
            search_start = self._bracket_ends.get(match.start(), match.end())
            if search_start > offset:
                if match[0] == b"(":
                    return None
                block, search_start = search_start - 1, match.end()
        return block

    def _find_dominated_end(self, offset: int, block_end: int) -> LineAndColumn:
        """Return the end of the last whole line of code from `offset` to a label or `block_end`."""
        text = self._text
        barrier = _LABEL_OR_DIRECTIVE.search(text, offset, block_end)
        stop = barrier.start() + len(barrier[1] or b"") if barrier else block_end
        end = offset + len(text[offset:stop].rstrip())
        if not _END_OF_LINE.match(text, end):
            end = max(text.rfind(b"\n", offset, end), offset)
        return self._get_position(end)

    def find_call_statements(
        self, start: LineAndColumn, end: LineAndColumn, callees: Container[bytes]
    ) -> Iterator[CallStatement]:
        """Yield the statements that call one of `callees`, in the body from `start` to `end`.

        The search ends at the first preprocessor directive.
        """
        text, first, stop = self._text, self._get_offset(start), self._get_offset(end)
        calls = [call for call in _CALLED_NAME.finditer(text, first, stop) if call[1] in callees]
        call_counts, directive = Counter(call[1] for call in calls), text.find(b"#", first, stop)
        for call in calls:
            if 0 <= directive < call.start():
                return
            statement_start = self._find_statement_start(call.start())
            prefix = _BEFORE_CALL.fullmatch(text, statement_start, call.start())
            call_end = self._bracket_ends.get(call.end() - 1, stop)
            semicolon = _STATEMENT_END.match(text, call_end, stop)
            if not (prefix and semicolon and text[statement_start - 1] in b";{}"):
                continue
            if (block_end := self._find_enclosing_block(first, call.start())) is None:
                continue
            yield CallStatement(
                callee=call[1],
                previous_end=self._get_position(statement_start),
                start=self._get_position(prefix.start(1) if prefix[1] else call.start()),
                end=self._get_position(semicolon.end()),
                has_nested_call=b"(" in text[call.end() : call_end],
                dominated_end=self._find_dominated_end(call_end, block_end),
                call_count=call_counts[call[1]],
            )

    # Rust

    @cached_property
    def _derive_ranges(self) -> list[range]:
        starts = (match.end() for match in _DERIVE.finditer(self._text))
        return [range(start, self._bracket_ends.get(start, start)) for start in starts]

    def is_in_derive(self, position: LineAndColumn) -> bool:
        """Return whether `position` is in the list of a `derive` attribute."""
        offset, ranges = self._get_offset(position), self._derive_ranges
        index = bisect_right(ranges, offset, key=lambda offsets: offsets.start)
        return index > 0 and offset in ranges[index - 1]

    # C++

    def is_consteval(self, body: LineAndColumn) -> bool:
        """Return whether the function whose body starts at `body` is declared `consteval`."""
        offset = self._get_offset(body)
        header = self._text[self._find_statement_start(offset) : offset]
        # A directive may select between `consteval` and `constexpr`.
        return b"#" not in header and bool(_CONSTEVAL.search(header))

    @cached_property
    def _non_throwing_names(self) -> frozenset[bytes]:
        """Keywords, and the functions that this file declares `noexcept`."""
        if b"noexcept" not in self._content:
            return _NOT_CALLS
        ends = (match.start() for match in _NOEXCEPT.finditer(self._text))
        headers = (
            _DECLARED.search(self._text[max(end - MAX_HEADER_LENGTH, 0) : end]) for end in ends
        )
        return _NOT_CALLS | {header[1] for header in headers if header}

    def _cannot_throw(self, block_text: bytes) -> bool:
        return not _MAY_THROW.search(block_text) and all(
            name in _NOT_CALLS or name in self._non_throwing_names
            for name in _CALL.findall(block_text)
        )

    def find_try_statements(self, start: LineAndColumn, last_line: int) -> list[TryStatement]:
        """Return the statements from the token at `start` to the end of `last_line`.

        Only that text is parsed, which for one function is a small part of the file.
        """
        if (statements := self._try_statements.get((start, last_line))) is None:
            stop = self._line_starts[last_line] if last_line < len(self._line_starts) else None
            statements = list(self._parse_try_statements(self._get_offset(start), stop))
            self._try_statements[start, last_line] = statements
        return statements

    def _parse_try_statements(self, first: int, stop: int | None) -> Iterator[TryStatement]:
        if self._content.find(b"catch", first, stop) < 0:
            return
        excerpt = SourceCode(self._content[first:stop])
        text = excerpt._text
        for start in (match.end() for match in _TRY.finditer(text)):
            block_end = end = excerpt._bracket_ends.get(start, len(text))
            handlers = []
            while handler := _CATCH.match(text, end):
                handlers.append(self._get_position(first + handler.end()))
                end = excerpt._bracket_ends.get(handler.end(), len(text))
            if handlers:
                jumps = _JUMP.finditer(text, start, block_end)
                yield TryStatement(
                    block=self._get_position(first + start),
                    handlers=handlers,
                    end=self._get_position(first + end),
                    jumps=[self._get_position(first + jump.start()) for jump in jumps],
                    is_last=bool(_END_OF_BLOCK.match(text, end)),
                    cannot_throw=self._cannot_throw(text[start:block_end]),
                )

    # Swift

    def _find_loop_body(self, header_offset: int) -> int | None:
        """Return the offset of the body of the loop whose header is at `header_offset`, or None.

        The body starts at the first brace that is outside brackets and opens no trailing closure.
        """
        offset = header_offset
        while match := _BRACKET.search(self._text, offset, header_offset + MAX_HEADER_LENGTH):
            if match.start() not in self._bracket_ends:
                break
            offset = self._bracket_ends[match.start()]
            if match[0] == b"{" and not _CONTINUES_AFTER_CLOSURE.match(self._text, offset):
                return match.start()
        return None

    @cached_property
    def filtered_loops(self) -> list[LineAndColumn]:
        """The start position of the body of each `for ... where` and `for case` loop."""
        headers = (
            (match.end(), self._find_loop_body(match.end())) for match in _FOR.finditer(self._text)
        )
        return [
            self._get_position(body)
            for header, body in headers
            if body and _FILTER.search(self._text[header:body])
        ]
