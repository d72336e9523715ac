"""Finds the rules in `covlint_rules`, and validates rule names."""

from collections.abc import Iterable
from functools import cache
lazy from difflib import get_close_matches

import covlint_rules
from covlint.support.errors import CovlintError
from covlint.support.modules import import_modules
lazy from covlint.rule import DEFINED_RULES, Rule

# Removed rules that a configuration may still name.
RETIRED_RULES = ("release-limit",)


@cache
def load_rules() -> dict[str, Rule]:
    """Return the rules by name, ordered by the base name of their module."""
    families = {module.__name__ for module in import_modules(covlint_rules.__name__)}
    rules = (rule for rule in DEFINED_RULES.values() if rule.family in families)
    return {rule.name: rule for rule in sorted(rules, key=lambda r: r.family.rpartition(".")[2])}


def make_unknown_name_error(kind: str, name: str, valid_names: Iterable[str]) -> CovlintError:
    """Return an error for the unknown `name` of `kind`, which suggests one of `valid_names`."""
    matches = get_close_matches(name.lower().replace("_", "-"), list(valid_names), n=1, cutoff=0.5)
    return CovlintError(
        f"unknown {kind} `{name}`" + (f"; did you mean `{matches[0]}`?" if matches else "")
    )


def validate_rule_name(name: str) -> str:
    """Return `name`. Raise `CovlintError` unless it is a current or a retired rule."""
    if name not in load_rules() and name not in RETIRED_RULES:
        raise make_unknown_name_error("rule", name, load_rules())
    return name
