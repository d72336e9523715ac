"""How rules and releases are declared."""

import json
from pathlib import Path

import pytest

from covlint.engine.registry import load_rules
from covlint.formats.profile import raw_header
from covlint.model import Binary, Functions, Profile
from covlint.rule import RuleDefinitionError, define_rule, predict_no_impact
from covlint.toolchain import releases
from tests.support import craft
from tests.support.tools import run_covlint, write_file


def check_two_contexts(binary: Binary, profile: Profile): ...
def check_unknown_type(binary: Binary, name: str): ...
def check_without_annotations(binary): ...
def check_without_parameters(): ...
def check_valid_signature(binary: Binary, functions: Functions): ...


@pytest.mark.parametrize(
    "check",
    [check_two_contexts, check_unknown_type, check_without_annotations, check_without_parameters],
)
def test_rule_with_an_invalid_signature_is_rejected(check):
    with pytest.raises(RuleDefinitionError, match="rule new-rule requires"):
        define_rule("new-rule", predict_no_impact("nothing"))(check)


def test_duplicate_rule_name_is_rejected():
    existing_rule = load_rules()["unnamed-function"]

    with pytest.raises(RuleDefinitionError, match=f"already defined in {existing_rule.family}"):
        define_rule(existing_rule.name, predict_no_impact("nothing"))(check_valid_signature)


def test_every_rule_name_of_the_first_release_is_valid_in_a_configuration():
    names = Path(__file__).with_name("rule-names-0.1.0.txt").read_text().split()
    names_json = json.dumps(names)
    severities = "".join(f'{name} = "note"\n' for name in names)
    write_file(
        "covlint.toml", f"select = {names_json}\nignore = {names_json}\n[severity]\n{severities}"
    )
    result = run_covlint("check", write_file("app.o", craft.make_binary()))

    assert len(names) == 116
    assert (result.returncode, result.stderr) == (0, "")


def test_every_raw_version_in_the_release_table_has_a_header():
    assert {formats.raw for formats in releases.FORMATS.values()} == raw_header.HEADERS.keys()
