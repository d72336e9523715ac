"""Every rule has a test that follows its fix, or a recorded reason why it has none."""

from importlib import import_module
from pathlib import Path

from covlint.engine.registry import load_rules

ADVICE_DIRECTORY = Path(__file__).parent
TESTS_DIRECTORY = ADVICE_DIRECTORY.parent
MARKER = "follows_fix"


def iterate_marks(test):
    """Yield the marks of `test`, which is a function or a module, and those of its parameters."""
    marks = getattr(test, "pytestmark", [])
    for mark in marks if isinstance(marks, list) else [marks]:
        yield mark
        if mark.name == "parametrize":
            for parameter_set in mark.args[1]:
                yield from getattr(parameter_set, "marks", ())


def collect_tested_rules():
    """Import the test modules, so that the result does not depend on pytest's selection."""
    rules = set()
    for path in sorted(TESTS_DIRECTORY.rglob("test_*.py")):
        if path.parent == ADVICE_DIRECTORY or MARKER in path.read_text():
            parts = path.relative_to(TESTS_DIRECTORY.parent).with_suffix("").parts
            module = import_module(".".join(parts))
            tests = [value for name, value in vars(module).items() if name.startswith("test_")]
            for test in (module, *tests):
                for mark in iterate_marks(test):
                    rules.update(mark.args if mark.name == MARKER else ())
    return rules


def read_untested_entries():
    """Return the (rule, reason) of each line `rule: reason` in the directory `untested`."""
    return [
        tuple(part.strip() for part in line.partition(":")[::2])
        for path in sorted((ADVICE_DIRECTORY / "untested").glob("*.txt"))
        for line in path.read_text().splitlines()
        if line.strip()
    ]


def read_untested_rules():
    return {rule for rule, _ in read_untested_entries()}


def test_every_rule_is_tested_or_listed_as_untested():
    missing = load_rules().keys() - collect_tested_rules() - read_untested_rules()

    assert not missing, " ".join(sorted(missing))


def test_no_tested_rule_is_listed_as_untested():
    assert collect_tested_rules() & read_untested_rules() == set()


def test_markers_and_lists_name_only_registered_rules():
    assert (collect_tested_rules() | read_untested_rules()) - load_rules().keys() == set()


def test_each_untested_rule_has_exactly_one_reason():
    rules_with_reason = [rule for rule, reason in read_untested_entries() if reason]

    assert sorted(rules_with_reason) == sorted(read_untested_rules())
    assert len(rules_with_reason) == len(read_untested_entries())
