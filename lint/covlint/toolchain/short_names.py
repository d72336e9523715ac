"""Shorter forms of demangled C++, Rust and Swift names."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

MAX_HEADLINE_NAME_LENGTH = 60
ELLIPSIS = "..."

RUST_HASH = re.compile(r"::h[0-9a-f]{16}$|\[[0-9a-f]{1,16}\](?=::)")
_IMPLEMENTATION_DETAIL = re.compile(
    r"\[abi:\w+\]|(?<=std::)(?:__cxx11|__1|__ndk1)::| \(\.[\w.]+\)$| in _[0-9A-F]{32}"
)
# Brackets and spaces in an operator name or an arrow match first, so they are not delimiters.
_TOKEN = re.compile(
    r"\boperator(?:\(\)|<=>|<<=?|>>=?|[<>]=?|->\*?| )|\(anonymous namespace\)| -> | : |->|[<>(){} ]"
)
_QUALIFIERS = re.compile(r"(?: (?:const|volatile|&&?|noexcept|async|throws))*(?: -> .*)?")
_RUST_IMPL = re.compile(r"^<(?>(.+?) as ).+?>(?=::)")


def shorten_name(demangled: str) -> str:
    """Return `demangled` cut to `MAX_HEADLINE_NAME_LENGTH`; the least useful parts go first."""
    steps: tuple[Callable[[str], str], ...] = (
        lambda name: _IMPLEMENTATION_DETAIL.sub("", RUST_HASH.sub("", name)),
        strip_return_type,
        lambda name: _elide_bracket_contents(name, "<"),
        lambda name: _elide_bracket_contents(name, "("),
        lambda name: _RUST_IMPL.sub(r"\1", name),
    )
    name = demangled
    for step in steps:
        if len(name) <= MAX_HEADLINE_NAME_LENGTH:
            return name
        name = step(name)
    return name if len(name) <= MAX_HEADLINE_NAME_LENGTH else _truncate_scopes(name)


def get_unqualified_name(demangled: str) -> str:
    """Return the last identifier of `demangled`, without scopes and template arguments, or ""."""
    name = strip_parameters(
        strip_return_type(_IMPLEMENTATION_DETAIL.sub("", RUST_HASH.sub("", demangled)))
    )
    identifier = re.search(r"(\w+)(?:(?:::)?<[^<>]*>)?$", _elide_bracket_contents(name, "<"))
    return identifier[1] if identifier else ""


def strip_parameters(name: str) -> str:
    start = _find_parameter_list(name)
    return name if start is None else name[:start]


@lru_cache
def strip_return_type(name: str) -> str:
    """Return `name` without its return type: a C++ template's prefix, or Swift's suffix."""
    tokens = _iterate_tokens(name) if " -> " in name or " : " in name else ()
    arrows = [token for token, depth in tokens if not depth and token[0] in (" -> ", " : ")]
    if arrows:
        return name[: arrows[-1].start()]
    head = strip_parameters(name)
    if head == name or ("::" not in head and "<" not in head):
        return name
    spaces = [
        token.end()
        for token, depth in _iterate_tokens(head.partition("operator")[0])
        if not depth and token[0] == " " and not head.startswith(("const", "<"), token.end())
    ]
    return name[max(spaces, default=0) :].lstrip("*&")


def _iterate_tokens(name: str) -> Iterator[tuple[re.Match[str], int]]:
    """Yield each token of `name` with its bracket nesting depth."""
    depth = 0
    for token in _TOKEN.finditer(name):
        depth -= token[0] in (">", ")", "}") and depth > 0
        yield token, depth
        depth += token[0] in ("<", "(", "{")


def _find_outer_brackets(name: str, opener: str) -> Iterator[tuple[int, int]]:
    """Yield the offsets of each outermost `opener` in `name` and of its closing bracket."""
    start = None
    for token, depth in _iterate_tokens(name):
        if depth == 0 and token[0] == opener:
            start = token.start()
        elif depth == 0 and start is not None:
            yield start, token.start()
            start = None


@lru_cache
def _find_parameter_list(name: str) -> int | None:
    """Return the offset of the parameter list in `name`, or None if it has none."""
    pairs = list(_find_outer_brackets(name, "("))
    return pairs[-1][0] if pairs and _QUALIFIERS.fullmatch(name, pairs[-1][1] + 1) else None


def _elide_bracket_contents(name: str, opener: str) -> str:
    """Return `name` with an ellipsis inside each outermost bracket pair of type `opener`."""
    parts, copied_offset = [], 0
    for start, end in _find_outer_brackets(name, opener):
        contents = name[start + 1 : end]
        if start == 0:  # Rust's `<Type as Trait>` and Swift's `(private)` contain the name
            contents = (
                ELLIPSIS if contents.startswith(opener) else _elide_bracket_contents(contents, "<")
            )
        elif len(contents) > len(ELLIPSIS):
            contents = ELLIPSIS
        parts += [name[copied_offset : start + 1], contents]
        copied_offset = end
    return "".join(parts) + name[copied_offset:]


def _truncate_scopes(name: str) -> str:
    """Return the end of `name`, which identifies the function, after an ellipsis."""
    suffix = name[len(ELLIPSIS) - MAX_HEADLINE_NAME_LENGTH :]
    scope = re.search(r"::|(?<=\w\.)\b", suffix[: len(suffix) * 3 // 4])
    return ELLIPSIS + suffix[scope.end() if scope else 0 :]
