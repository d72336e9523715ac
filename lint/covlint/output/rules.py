"""The rules as a list, as single explanations, and as the reference in docs/rules.md."""

import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import IO

from covlint.engine.registry import load_rules
from covlint.output.findings.json import write_object
from covlint.rule import Rule

REFERENCE_HEAD = """\
# Rules

<!-- Generated from the rules: python -m covlint.output.rules > docs/rules.md -->

`covlint explain RULE` prints the same text. The severity is the rule's default. A finding has
another severity if the LLVM release or the evidence changes its impact.
"""


def _split_paragraphs(rule: Rule) -> list[str]:
    return [paragraph.replace("\n", " ") for paragraph in rule.explanation.split("\n\n")]


def format_explanation(rule: Rule, width: int | None) -> str:
    paragraphs = _split_paragraphs(rule)
    if rule.outcome.effect:
        paragraphs.append(f"Effect: {rule.outcome.effect}.")
    if rule.repairable:
        paragraphs.append("`covlint repair` keeps the valid functions of the file.")
    text = "\n\n".join(
        textwrap.fill(paragraph, min(width or 100, 100), break_on_hyphens=False)
        for paragraph in paragraphs
    )
    messages = "".join(f"  {message}\n" for message in rule.messages)
    return f"{rule.name} ({rule.outcome.severity})\n\n{text}\n" + (
        f"\nThe tools may print:\n{messages}" if messages else ""
    )


def _group_by_family() -> Iterator[tuple[str, list[Rule]]]:
    """Yield the title and the rules of each module. The title is its docstring's first sentence."""
    for family, rules in groupby(load_rules().values(), lambda rule: rule.family):
        yield (sys.modules[family].__doc__ or "").partition(". ")[0].rstrip("."), list(rules)


def write_list(out: IO[str], width: int | None) -> None:
    width = min(width or 80, 100)
    blocks = []
    for title, rules in _group_by_family():
        heading = textwrap.wrap(title, width, break_on_hyphens=False)
        lines = [*heading, "=" * max(map(len, heading), default=0)]
        for rule in rules:
            lines.append(f"{rule.name} ({rule.outcome.severity})")
            summary = textwrap.wrap(rule.summary, max(width - 4, 1), break_on_hyphens=False)
            lines += [f"    {line}" for line in summary]
        blocks.append("\n".join(lines) + "\n")
    out.write("\n".join(blocks))


def write_json(out: IO[str]) -> None:
    rows = (
        {
            "name": name,
            "severity": rule.outcome.severity,
            "summary": rule.summary,
            "llvm_says": rule.messages,
        }
        for name, rule in sorted(load_rules().items())
    )
    write_object(out, {"rules": rows})


def render_reference() -> str:
    by_message = defaultdict(list)
    for rule in load_rules().values():
        for message in rule.messages:
            by_message[message].append(f"[{rule.name}](#{rule.name})")
    parts = [REFERENCE_HEAD, "## From an LLVM message to its rules\n"]
    rows = (
        f"| `` {message} `` | {', '.join(by_message[message])} |"
        for message in sorted(by_message, key=str.lower)
    )
    parts.append("\n".join(["| The tool prints | Rules |", "|---|---|", *rows, ""]))
    for title, rules in _group_by_family():
        parts.append(f"## {title}\n")
        for rule in rules:
            effect = f": {rule.outcome.effect}" if rule.outcome.effect else ""
            severity = rule.outcome.severity.capitalize()
            repair = " Repairable." if rule.repairable else ""
            parts.append(
                f"### {rule.name}\n\n**{severity}**{effect}.{repair}\n\n{rule.explanation}\n"
            )
    return "\n".join(parts)


if __name__ == "__main__":
    sys.stdout.write(render_reference())
