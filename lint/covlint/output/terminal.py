"""Colour and line wrapping for text output."""

import textwrap

from covlint.output.style import OutputStyle
from covlint.support.escaping import escape_text

COLOURS = frozendict(
    {"error": "1;31", "warning": "1;33", "note": "1;36", "frame": "34", "strong": "1"}
)


def apply_colour(text: str, colour: str, style: OutputStyle) -> str:
    return f"\x1b[{COLOURS[colour]}m{text}\x1b[0m" if style.colour else text


def wrap_text(
    label: str,
    text: str,
    style: OutputStyle,
    colour: str = "strong",
    hanging_indent: int | None = None,
) -> str:
    """Return `label` in `colour`, followed by the escaped `text`, wrapped to `style.width`."""
    line = label + escape_text(text)
    if style.width:
        indent = " " * (len(label) if hanging_indent is None else hanging_indent)
        line = textwrap.fill(
            line,
            style.width,
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
    tag = label.strip()
    return line.replace(tag, apply_colour(tag, colour, style), 1) if tag else line
