"""Shortening of function names for the first line of a finding."""

import pytest

from covlint.toolchain.short_names import MAX_HEADLINE_NAME_LENGTH, shorten_name

STRING = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char>>"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("half(int)", "half(int)"),
        ("int twice<int>(int)", "int twice<int>(int)"),
        (f"{STRING} app::join<int>(int, char)", "app::join<int>(int, char)"),
        (f"app::parse[abi:cxx11]({STRING} const&)", "app::parse(...)"),
        (f"app::Cache<{STRING}>::find(int) const", "app::Cache<...>::find(int) const"),
        (f"app::Cache<{STRING}>::operator()(int)", "app::Cache<...>::operator()(int)"),
        (f"app::Cache<{STRING}>::operator<(int)", "app::Cache<...>::operator<(int)"),
        (f"app::Cache<{STRING}>::operator bool() const", "app::Cache<...>::operator bool() const"),
        (f"(anonymous namespace)::load({STRING})", "(anonymous namespace)::load(...)"),
        (
            "app::configuration::parser::read_whole_file::h0123456789abcdef",
            "app::configuration::parser::read_whole_file",
        ),
        (
            "<alloc[12ab]::vec::Vec<app[34cd]::Value> as core[56ef]::ops::drop::Drop>::drop",
            "<alloc::vec::Vec<app::Value> as core::ops::drop::Drop>::drop",
        ),
        (
            "<alloc::vec::Vec<serde_json::Value> as core::ops::drop::Drop>::drop::{closure#0}",
            "alloc::vec::Vec<...>::drop::{closure#0}",
        ),
        (
            "App.Parser.parse(text: Swift.String) throws -> Swift.Array<Swift.String>",
            "App.Parser.parse(text: Swift.String) throws",
        ),
        (
            "App.Parser.cache.getter : Swift.Dictionary<Swift.String, Swift.Int>",
            "App.Parser.cache.getter",
        ),
        ("outer_scope::" * 6 + "run", "..." + "outer_scope::" * 4 + "run"),
    ],
)
def test_name_is_shortened_only_as_far_as_the_limit_requires(name, expected):
    assert shorten_name(name) == expected


@pytest.mark.parametrize("fragment", ["x", "<", "(", ">", "<(", "<a as ", ") -> ", "f() "])
def test_shortened_name_never_exceeds_the_limit(fragment):
    assert 0 < len(shorten_name(fragment * 5000)) <= MAX_HEADLINE_NAME_LENGTH
