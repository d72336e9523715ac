"""`covlint explain` for tool messages, and `covlint rules`."""

import pytest

from covlint.engine.messages import find_rules_for_message
from covlint.engine.registry import load_rules
from tests.support import craft
from tests.support.tools import load_with_llvm_cov, run_covlint, write_file

MESSAGES_BY_RULE = {
    "source": ("{source}: No such file or directory", "The file {word} isn't covered"),
    "profile": ("{profile}: No such file or directory",),
    "member": ("No such file or directory", "{archive}: {word}: No such file or directory"),
    "general": ("bad data",),
    "detailed": ("bad data: no name",),
}


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("error: /my build/tax.c: No such file or directory", ["source"]),
        ("warning: The file '/b/tax.c' isn't covered.", ["source"]),
        ("error: out/*.profraw: No such file or directory", ["profile"]),
        ("error: failed to load coverage: 'x.a': 'm.c.o': No such file or directory", ["member"]),
        ("bash: ./configure: No such file or directory", []),
        ("No such file or directory", ["source", "profile", "member"]),
        ("a.o: Bad  data: no name", ["detailed"]),
        ("a.o: bad data", ["general", "detailed"]),
    ],
)
def test_most_specific_message_selects_the_rule(message, expected):
    template_rule = load_rules()["negative-arc"]
    rules = [
        template_rule._replace(name=name, messages=messages)
        for name, messages in MESSAGES_BY_RULE.items()
    ]

    assert [rule.name for rule in find_rules_for_message(message, rules)] == expected


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("main.gcno:version 'B14*', prefer 'B44*'", "mixed-gcov-versions"),
        (
            "lcov: ERROR: (inconsistent) mismatched end line for f at a.c:2: 5 -> 2",
            "gcov-function-with-two-ends",
        ),
        ("a.c:2 Got function pace on multiple lines: 2, 4.", "gcov-function-on-two-lines"),
        ("Cannot open source file tax.c", "missing-gcov-source"),
    ],
)
def test_messages_of_gcov_and_its_consumers_map_to_rules(message, expected):
    assert [rule.name for rule in find_rules_for_message(message, load_rules().values())] == [
        expected
    ]


def test_unknown_message_has_no_suggestion():
    result = run_covlint("explain", "sh: unknown specifier tool: No such file or directory")

    assert (result.returncode, result.stdout) == (2, "")
    assert "not known" in result.stderr
    assert "did you mean" not in result.stderr


def test_rules_are_listed_by_category_in_80_columns():
    output = run_covlint("rules").stdout
    (category,) = [block for block in output.split("\n\n") if "\nmissing-gcov-source (" in block]

    assert max(map(len, output.splitlines())) <= 80
    assert all(output.count(f"\n{name} (") == 1 for name in load_rules())
    assert category.startswith("gcov source files\n")
    assert "\nchanged-gcov-source (warning)\n" in category


def test_llvm_cov_message_for_a_missing_thin_member_maps_to_its_rule():
    stderr = load_with_llvm_cov(
        write_file("lib.a", craft.make_archive({"gone.o": b""}, thin=True))
    ).stderr

    assert [rule.name for rule in find_rules_for_message(stderr, load_rules().values())] == [
        "missing-archive-member"
    ]
