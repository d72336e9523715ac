"""Build HTML elements. Content that is not of type `Html` is escaped."""

from collections.abc import Iterable

from covlint.output import common
from covlint.support.escaping import escape_html
from covlint.support.plurals import format_count

MAX_TEXT_LENGTH = 600


class Html(str):
    __slots__ = ()


Content = str | Iterable["Content"] | None


def render_content(content: Content) -> Html:
    if isinstance(content, Html):
        return content
    if isinstance(content, str):
        return Html(escape_html(common.truncate_text(content, MAX_TEXT_LENGTH)))
    return Html("".join(map(render_content, content or ())))


def render_element(selector: str, *content: Content, **attributes: str) -> Html:
    """Return an element.

    `selector` is the tag name and the classes, as in CSS: `div.tile.wrong`.
    """
    name, *classes = selector.split(".")
    attributes = {"class": " ".join(classes)} | attributes
    attribute_text = "".join(
        f' {key}="{render_content(value)}"' for key, value in attributes.items() if value
    )
    return Html(f"<{name}{attribute_text}>{render_content(content)}</{name}>")


def render_message(message: str) -> Html:
    """Return `message` with its names, paths and flags in `code` elements."""
    pieces = common.split_code_spans(common.truncate_text(message, MAX_TEXT_LENGTH))
    return render_content(
        render_element("code", piece) if is_code else piece for piece, is_code in pieces
    )


def render_truncation_notice(count: int, noun: str, hint: str = "") -> Html | None:
    """Return a notice that `count` items were omitted, or None if `count` is 0."""
    text = f"Truncated to keep this page small: {format_count(count, 'more ' + noun)}. {hint}"
    return render_element("p.cut", render_message(text)) if count else None
