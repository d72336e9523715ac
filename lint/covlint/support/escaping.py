"""Escape text from an input, so that a terminal, browser or CI runner does not interpret it."""

import re
lazy import html

# GitHub and Azure runners execute these commands anywhere in a log line.
_RUNNER_COMMAND = re.compile(r"##(?=(vso)?\[)")


def decode_text(encoded: bytes) -> str:
    """Decode `encoded` as UTF-8, with a backslash escape for each invalid byte."""
    return encoded.decode("utf-8", "backslashreplace")


def _escape_character(character: str) -> str:
    if "\udc80" <= character <= "\udcff":  # a byte of a path that is not UTF-8
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character if character.isprintable() else character.encode("unicode_escape").decode()


def escape_unprintable(text: str) -> str:
    """Return `text` with control codes, line breaks, bidi marks and invalid bytes escaped."""
    return text if text.isprintable() else "".join(map(_escape_character, text))


def escape_inline_text(text: str) -> str:
    """Return `text` escaped for a terminal or CI log. It must not start a line or be wrapped."""
    text = escape_unprintable(text)
    return _RUNNER_COMMAND.sub(r"#\\#", text) if "##" in text else text


def escape_text(text: str) -> str:
    """Return `text` escaped for any position in a line, so that it may be wrapped.

    GitHub's runner also executes a line that starts with `::`.
    """
    return f" {escape_inline_text(text)}".replace(" ::", r" :\:")[1:]


def escape_html(text: str) -> str:
    """Return `text` as ASCII HTML, for an element's content or a quoted attribute."""
    text = html.escape(escape_unprintable(text)).encode("ascii", "xmlcharrefreplace").decode()
    return text.replace("::", ":&#58;").replace("##", "#&#35;")


def escape_json(encoded: str) -> str:
    """Return the ASCII JSON `encoded` with runner commands escaped.

    Invalid bytes of paths become backslash escapes, since some parsers reject lone surrogates.
    """
    # A search for one character is several times as fast as one for a string.
    if "\\" in encoded and "\\udc" in encoded:
        encoded = re.sub(
            r"\\\\|\\ud[89ab]..\\ud[c-f]..|\\udc([89a-f].)",
            lambda match: rf"\\x{match[1]}" if match[1] else match[0],
            encoded,
        )
    return _RUNNER_COMMAND.sub(r"#\\u0023", encoded) if "#" in encoded else encoded
