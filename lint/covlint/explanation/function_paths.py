"""Split a demangled name into its scopes, for comparison with source text or a user's query."""

import re
from dataclasses import dataclass
from functools import lru_cache

from covlint.toolchain.short_names import RUST_HASH, strip_parameters, strip_return_type

_IGNORED = re.compile(r"\[abi:\w+\]|\(anonymous namespace\)::")
_OPERATOR = re.compile(r"\boperator\b(?!.*\)(?: const)?::).*")
_BRACKET = re.compile(r"->|[<>()]")
_RUST_IMPL = re.compile(r"<(.+?)(?: as (.+))?")
_SEPARATOR = re.compile(r"::|\.")


@dataclass(frozen=True, kw_only=True)
class FunctionPath:
    """`a::B<int>::f(int)` has the `components` a, B and f.

    So has Rust's `<a::B as c::T>::f`, whose `trait_components` are c, T and f.
    """

    components: tuple[str, ...]
    trait_components: tuple[str, ...] = ()
    is_rust_method: bool = False

    @property
    def name(self) -> str:
        return self.components[-1] if self.components else ""

    @property
    def scope(self) -> str:
        """The innermost type, namespace or module; empty for a global function."""
        return self.components[-2] if len(self.components) > 1 else ""


def _split_components(text: str) -> tuple[str, ...]:
    """Return the scopes of `text`, without the contents of brackets."""
    parts, depth, offset = [], 0, 0
    for bracket in _BRACKET.finditer(text):
        if not depth:
            parts.append(text[offset : bracket.start()])
        depth = max(depth + (bracket[0] in "<(") - (bracket[0] in ">)"), 0)
        offset = bracket.end()
    components = _SEPARATOR.split("".join(parts) + text[offset:])
    return tuple(filter(None, (component.strip("& ") for component in components)))


def _find_impl_end(name: str) -> int:
    """Return the offset of the `>` that closes the `<` at the start of `name`, or 0."""
    depth = 0
    for bracket in _BRACKET.finditer(name):
        depth += (bracket[0] == "<") - (bracket[0] == ">")
        if not depth:
            return bracket.start()
    return 0


@lru_cache
def parse_function_path(demangled: str) -> FunctionPath:
    name = _IGNORED.sub("", RUST_HASH.sub("", demangled))
    if name.startswith("<") and (impl := _RUST_IMPL.fullmatch(name, 0, _find_impl_end(name))):
        method = _split_components(name[impl.end() + 1 :])
        return FunctionPath(
            components=_split_components(impl[1]) + method,
            trait_components=_split_components(impl[2]) + method if impl[2] else (),
            is_rust_method=True,
        )
    name = strip_return_type(name)
    if not name.endswith("operator()"):
        name = strip_parameters(name)
    if operator := _OPERATOR.search(name):
        symbol = re.sub(r"(?<!operator)(?<!<)<.+$", "", operator[0])
        symbol = re.sub(r"(?<!\w) | (?!\w)", "", symbol)  # `operator bool` keeps its space
        return FunctionPath(components=(*_split_components(name[: operator.start()]), symbol))
    return FunctionPath(components=_split_components(name))
