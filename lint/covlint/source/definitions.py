"""Heuristic search for function definitions. A file without any adds nothing to a report."""

import re

from covlint.source.lexer import replace_lone_carriage_returns, strip_comments_and_literals
from covlint.toolchain.languages import Language

_DIRECTIVE = re.compile(rb"^[ \t]*#(?:[^\\\n]|\\\r?\n?)*+", re.MULTILINE)
_PARAMETERS = rb"\((?:[^(){};]|\([^(){};]{0,400}+\)){0,2000}+\)"
# Qualifiers, a return type or initialisers may separate the parameters from the body.
C_FUNCTION = re.compile(
    rb"\b(?!(?:if|for|while|switch|catch|alignas|decltype|__attribute__|__declspec)\b)"
    rb"([A-Za-z_]\w*+)\s*+" + _PARAMETERS + rb"[^;{}=]{0,400}+\{"
    rb"|\b(operator)\b[^;{}]{1,400}+\{"
)
_OLD_STYLE_FUNCTION = re.compile(
    rb"\b(\w++)\s*+\([\w\s,]{1,400}+\)(?:[^;{}]{1,200}+;){1,20}+\s*+\{"
)
_METHOD = re.compile(rb"^[-+]\s*+" + _PARAMETERS + rb"\s*+(\w++)[^;{}]{0,400}+\{", re.MULTILINE)
RUST_FUNCTION = re.compile(rb"\bfn\s++(\w++)(?:[^;{}\[]|\[[^\]]{0,200}+\]){0,2000}+\{")
_DEFINITIONS: frozendict[Language, tuple[re.Pattern[bytes], ...]] = frozendict(
    {
        "c": (C_FUNCTION, _OLD_STYLE_FUNCTION),
        "c++": (C_FUNCTION,),
        "objc": (C_FUNCTION, _METHOD),
        "rust": (RUST_FUNCTION,),
        "swift": (
            re.compile(
                rb"\b(?:func\s++([^\s(<]++)|(init|deinit)\b)(?:[^{}\n]|(?<=[(,])\n|\n\s*+\)){0,2000}+\{"
            ),
            re.compile(rb"\bvar\s++(\w++)\s*+:[^={}\n]{1,200}+\{(?!\s*+[gs]et\s*+[}gs])"),
        ),
    }
)
_RUST_TESTS = re.compile(rb"#\[cfg\(test\)\]\s*+mod\s++\w++\s*+\{")
# A call with no return type before it, at the start of an unindented line.
_MACRO_INVOCATION = re.compile(rb"^(?!_?_?[sS]tatic_assert|_*asm)[A-Za-z_]\w*+[ \t]*+\(", re.M)


def _extract_code(text: bytes, language: Language) -> bytes:
    """Return `text` without comments, strings, preprocessor directives and Rust test modules."""
    if language == "rust":
        return _RUST_TESTS.split(strip_comments_and_literals(text), maxsplit=1)[0]
    code = strip_comments_and_literals(replace_lone_carriage_returns(text))
    return code if language == "swift" else _DIRECTIVE.sub(b"", code)


def find_function_names(text: bytes, language: Language) -> list[bytes]:
    """Return the unqualified names of the functions that `text` defines.

    A macro invocation with a body, such as `TEST`, is included.
    """
    code = _extract_code(text, language)
    matches = (
        match for pattern in _DEFINITIONS.get(language, ()) for match in pattern.finditer(code)
    )
    return list(dict.fromkeys(match[match.lastindex or 0] for match in matches))


def has_macro_invocation(text: bytes, language: Language) -> bool:
    """Return whether `text` invokes a C macro at file scope, which may define a function."""
    return bool(_MACRO_INVOCATION.search(_extract_code(text, language)))
