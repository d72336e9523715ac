"""The fixes for MC/DC decisions."""

import json
from pathlib import Path

import pytest

from tests.support import tools
from tests.support.advice import assert_counts, assert_fixed, get_finding, get_findings
from tests.support.marked_sources import build_and_run

CONJUNCTION = """\
int are_both_set(int first, int second) {
  return first && second;
}
int main(void) { are_both_set(0, 1), are_both_set(1, 0), are_both_set(1, 1); }
"""
CONSTANT = """\
#define HAS_RADIO 0
int may_send(int first, int second) {
  %s
  return 0;
}
int main(void) { may_send(0, 0), may_send(0, 1), may_send(1, 0), may_send(1, 1); }
"""
DECISION = bytes([5 << 3, 3, 2])  # the region kind, the bitmap index and the condition count
# The region kind, two counters, the id, and the next ids if true and if false.
FIRST_CONDITION = bytes([6 << 3, 5, 2, 1, 2, 0])


def export_condition_totals(program="build/app", profiles=None, release=22):
    """Return llvm-cov's numbers of covered and of all MC/DC conditions."""
    profiles = profiles or Path("build").rglob("*.profraw")
    assert tools.merge_profiles("all.profdata", *profiles, release=release).status == 0
    result = tools.run_llvm_cov("export", program, "-instr-profile=all.profdata", release=release)
    totals = json.loads(result.stdout)["data"][0]["totals"]["mcdc"]
    return totals["covered"], totals["count"]


@pytest.mark.parametrize("release", [19, 22])
@pytest.mark.parametrize(
    ("decision", "masked_count"),
    [
        ("first && HAS_RADIO", 1),
        ("HAS_RADIO && first", 1),
        ("(first || second) && HAS_RADIO", 2),
        ("(first && HAS_RADIO) || second", 1),
        ("first || 1", 1),
        ("first || HAS_RADIO", 0),
        ("(first || HAS_RADIO) && second && 1", 0),
    ],
)
def test_masked_conditions_are_those_that_no_input_covers(decision, masked_count, release):
    build_and_run("app.c", CONSTANT % f"return {decision};", "-fcoverage-mcdc", release=release)
    covered_count, condition_count = export_condition_totals(release=release)
    messages = [finding.message for finding in get_findings("constant-masks-condition", "build")]

    assert condition_count - covered_count == masked_count
    assert [f"with {masked_count} condition" in text for text in messages] == [True][:masked_count]


@pytest.mark.follows_fix("constant-masks-condition")
def test_separate_test_of_the_constant_completes_mcdc():
    build_and_run("app.c", CONSTANT % "return first && HAS_RADIO;", "-fcoverage-mcdc")
    finding = get_finding("constant-masks-condition", "build")

    assert "its own `if`" in finding.fix
    build_and_run("app.c", CONSTANT % "if (HAS_RADIO) return first;", "-fcoverage-mcdc")
    assert_fixed(finding.rule, "build")
    assert export_condition_totals() == (0, 0)


@pytest.mark.parametrize(
    ("rule", "old", "new"),
    [
        pytest.param(rule, old, new, id=rule, marks=pytest.mark.follows_fix(rule))
        for rule, old, new in [
            ("stray-condition", DECISION, DECISION[:2] + b"\1"),
            ("incomplete-decision", DECISION, DECISION[:2] + b"\3"),
            ("bitmap-index-too-low", DECISION, bytes([5 << 3, 1, 2])),
            ("bitmap-too-small", DECISION, bytes([5 << 3, 127, 2])),
            ("broken-decision", FIRST_CONDITION, FIRST_CONDITION[:-1] + b"\1"),
        ]
    ],
)
def test_rebuild_fixes_a_corrupt_decision(rule, old, new):
    build_and_run("app.c", CONJUNCTION, "-fcoverage-mcdc")
    contents = Path("build/app").read_bytes()
    offset = contents.index(old, contents.rindex(DECISION))
    Path("build/app").write_bytes(contents[:offset] + new + contents[offset + len(old) :])

    assert "rebuild the file" in get_finding(rule, "build", llvm=22).fix
    build_and_run("app.c", CONJUNCTION, "-fcoverage-mcdc")
    assert_fixed(rule, "build", llvm=22)
    assert_counts({("app.c", 2): 3}, "build")
    assert export_condition_totals() == (2, 2)
