"""Text in the XML coverage formats. They are ASCII, so the encoding of stdout does not matter."""

import html
import re
from collections.abc import Iterable

from covlint.support.escaping import escape_unprintable

XML_DECLARATION = '<?xml version="1.0" encoding="UTF-8"?>\n'
# XML 1.0 cannot represent these, not even as character references.
_FORBIDDEN_CHARACTER = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
# Also the starts of CI runner commands, and of the word by which Coverage Gutters detects JaCoCo.
_REFERENCED_CHARACTER = re.compile(r"[^ -~]|#(?=#)|:(?=:)|J(?=ACOCO)")


def _replace_with_references(text: str) -> str:
    return _REFERENCED_CHARACTER.sub(lambda match: f"&#{ord(match[0])};", text)


def escape_xml(text: str) -> str:
    """Return `text` for an element or an attribute. A parser restores all that XML can hold."""
    text = _FORBIDDEN_CHARACTER.sub(lambda match: escape_unprintable(match[0]), text)
    return _replace_with_references(html.escape(text))


def format_comments(sentences: Iterable[str]) -> str:
    """Return one comment line for each of `sentences`. A comment must not contain `--`."""
    texts = (re.sub(r"-(?=-)", r"-\\", escape_xml(sentence)) for sentence in sentences)
    return "".join(f"<!-- {text} -->\n" for text in texts)
