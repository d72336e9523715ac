"""Run covlint through its public entry point, with every rule enabled."""

import covlint
from covlint.engine.messages import find_rules_for_message
from covlint.engine.registry import load_rules
from tests.support.tools import write_file


def run_check(*paths, **options):
    """Return the report of `paths`. By default it ignores `no-sources`, which crafted files get."""
    report = covlint.check(paths, **{"jobs": 0, "ignore": ["no-sources"]} | options)
    assert report.failures == []
    return report


def get_rule_names(*paths, **options):
    return [finding.rule for finding in run_check(*paths, **options).findings]


def get_single_finding(*paths, **options):
    """Return the only finding. A second, spurious finding fails the test."""
    (finding,) = run_check(*paths, **options).findings
    return finding


def check_bytes(contents, name="app.o", **options):
    return run_check(write_file(name, contents), **options)


def get_outcome(report):
    """Return the `ToolResult.outcome` that `report` predicts."""
    verdicts = {checked_input.verdict for checked_input in report.inputs}
    return next((verdict for verdict in ("rejected", "crashes") if verdict in verdicts), "loads")


def is_message_quoted(report, stderr):
    """Return True if a finding quotes `stderr`, or has no quote and `explain` maps to its rule."""
    explained = {rule.name for rule in find_rules_for_message(stderr, load_rules().values())}
    return any(
        finding.llvm_says in stderr if finding.llvm_says else finding.rule in explained
        for finding in report.findings
    )
