"""Recognise comments and literals in C, C++, Objective-C, Rust and Swift source text.

Raw strings and nested block comments are not recognised.
"""

import re

_LINE_COMMENT_START, _BLOCK_COMMENT_START = rb"//", rb"/\*"
# An unterminated comment or string extends to the end of its line or of the file.
_COMMENT_OR_LITERAL = re.compile(
    b"|".join(
        (
            _LINE_COMMENT_START + rb"[^\n]*",
            _BLOCK_COMMENT_START + rb"[^*]*+(?:\*(?!/)[^*]*+)*+(?:\*/)?",
            rb'""".*?(?:"""|\Z)',  # Swift's multi-line string
            rb'"(?:[^"\\\n]++|\\.)*+"?',
            rb"'(?:\\.[^'\n]{0,8}|[^'\\\n])'",  # a character, but not a Rust lifetime
        )
    ),
    re.DOTALL,
)
_BLANK_OR_COMMENT = re.compile(rb"\s*(?:$|%s|%s|\*)" % (_LINE_COMMENT_START, _BLOCK_COMMENT_START))
_LONE_CARRIAGE_RETURN = re.compile(rb"\r(?!\n)")
# For `bytes.translate`: every byte but LF becomes a space.
_SPACE_TABLE = bytes(byte if byte == ord("\n") else ord(" ") for byte in range(256))


def replace_lone_carriage_returns(text: bytes) -> bytes:
    """Return `text` with LF for each lone CR, which ends a line in clang and swiftc."""
    return _LONE_CARRIAGE_RETURN.sub(b"\n", text)


def blank_comments_and_literals(text: bytes) -> bytes:
    """Return `text` with comments and literals overwritten by spaces. Positions are unchanged."""
    return _COMMENT_OR_LITERAL.sub(lambda match: match[0].translate(_SPACE_TABLE), text)


def strip_comments_and_literals(text: bytes) -> bytes:
    """Return `text` with a single space for each comment and literal."""
    return _COMMENT_OR_LITERAL.sub(b" ", text)


def strip_comments(text: bytes) -> bytes:
    """Return `text` with a single space for each comment."""
    return _COMMENT_OR_LITERAL.sub(lambda match: b" " if match[0][:1] == b"/" else match[0], text)


def is_blank_or_comment(line: bytes) -> bool:
    """Return whether `line` is blank, starts a comment, or continues a block comment with `*`."""
    return bool(_BLANK_OR_COMMENT.match(line))
