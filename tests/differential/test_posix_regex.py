"""`--ignore-filename-regex` accepts and matches what llvm-cov does."""

import random
import re

import pytest

from covlint.config.settings import Settings
from covlint.toolchain.posix_regex import RegexError, parse_regex, search_regex
from tests.support import craft, tools

SOURCE_PATHS = ["/a/b.c", "/ab/aab.c", "/b-a/{1}.c", "/x/a]^.c", "/bb_/é.c", "/d/a b\\n.c"]
TOKENS = [
    *"aaabb/.*+?|()^$[]-{}\\",
    *("{2}", "{1,}", "{0,2}", "{2,1}", "{256}", "(a|b)", "()", "[a-c]", "[^/]", "[]a]", "[a-]"),
    *("[[:alpha:]]", "[[.a.]]", "[[=a=]]", r"\.", r"\d", r"\n", "é"),
]


def test_random_expressions_match_the_same_files_as_in_llvm_cov():
    functions = [craft.make_function(f"f{index}", unit=index) for index in range(len(SOURCE_PATHS))]
    tools.write_file(
        "app.o", craft.make_binary(functions, units=[("/", path) for path in SOURCE_PATHS])
    )
    generator = random.Random(0)
    patterns = ["a|", "|a", "a||b", "(a|)", "a.*?c", "a{,2}", "^*a", "a)", "/..\\.c", "(a*)*b"]
    patterns += ["[[:<:]]b", "a[[:>:]]"]
    patterns += ["".join(generator.choices(TOKENS, k=generator.randint(1, 4))) for _ in range(120)]

    for pattern in patterns:
        option = f"-ignore-filename-regex={pattern}"
        output = tools.load_with_llvm_cov("app.o", "-format=lcov", option).stdout
        expected_paths = set(SOURCE_PATHS) - set(re.findall("^SF:(.*)", output, re.MULTILINE))
        try:
            matched_paths = {path for path in SOURCE_PATHS if search_regex(pattern, path)}
        except RegexError:
            matched_paths = set()
        assert matched_paths == expected_paths, pattern


@pytest.mark.parametrize("pattern", ["gen/|", "a||b", "a.*?c", "a++", r"(a)\1", "(" * 500, "[a"])
def test_invalid_or_unsupported_expression_is_rejected(pattern):
    with pytest.raises(RegexError):
        parse_regex(pattern)


@pytest.mark.parametrize("pattern", [r"([a-z_]+/?)+_test\.c$", "(" * 50 + "a" + ")*" * 50 + "!"])
def test_nested_repetition_terminates(pattern):
    assert not search_regex(pattern, "/protocol_implementation" * 20 + "/parser.c")


def test_expression_is_stored_unchanged_for_printed_commands():
    pattern = "/gen/[^[:space:]]+$"
    settings = Settings().apply_overrides(ignore_filename_regex=pattern)

    assert settings.build_options.ignore_filename_regex == (pattern,)
