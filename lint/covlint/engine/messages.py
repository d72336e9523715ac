"""Finds the rules that explain a message which a tool printed.

A rule's message may contain a placeholder for a variable part, as in
`{profile}: No such file or directory`. If two matches overlap, the longer one is preferred.
"""

import re
from collections.abc import Iterable

from covlint.rule import Rule

_PATH_ENDING_IN = r"""(?<!\S)\S*\.(?:{})['"]?"""
PLACEHOLDERS = frozendict(
    {
        "{source}": _PATH_ENDING_IN.format(
            r"c|cc|cpp|cxx|c\+\+|cppm|h|hh|hpp|hxx|inc|inl|ipp|tcc|def|m|mm|cu|cuh|rs|swift|y|l"
        ),
        "{profile}": _PATH_ENDING_IN.format("profraw|profdata|proftext"),
        "{archive}": _PATH_ENDING_IN.format("a|lib|rlib"),
        "{word}": r"\S+",
    }
)
# Any program can print these, so they identify no rule without the preceding path.
GENERIC_OS_MESSAGES = {"no such file or directory"}
MIN_FRAGMENT_LENGTH = 11


def _normalize_text(text: str) -> str:
    return " ".join(text.lower().split())


def _make_regex(message: str) -> str:
    parts = re.split(r"(\{\w+\})", message)
    return "".join(PLACEHOLDERS.get(part) or re.escape(part) for part in parts)


def _find_longest_matches(text: str, messages: Iterable[str]) -> set[str]:
    """Return the `messages` that occur in `text`, except those inside a longer match."""
    spans = {
        message: match.span()
        for message in messages
        if (match := re.search(_make_regex(message), text))
    }
    return {
        message
        for message, (start, end) in spans.items()
        if not any(
            left <= start and end <= right and right - left > end - start
            for left, right in spans.values()
        )
    }


def find_rules_for_message(query: str, rules: Iterable[Rule]) -> list[Rule]:
    """Return the `rules` whose messages match `query` most specifically, or contain it."""
    text = _normalize_text(query)
    rule_messages = [
        (_normalize_text(message), rule) for rule in rules for message in rule.messages
    ]
    rule_messages = [
        (message, rule) for message, rule in rule_messages if message not in GENERIC_OS_MESSAGES
    ]
    longest_matches = _find_longest_matches(text, {message for message, _ in rule_messages})

    def matches_query(message: str) -> bool:
        is_fragment = len(text) >= MIN_FRAGMENT_LENGTH and text in message
        # Older releases print only the general part of a message, or only its detail.
        return is_fragment or any(
            message.endswith(match)
            or match.endswith(message)
            or (text.endswith(match) and message.startswith(match))
            for match in longest_matches
        )

    return list(
        {rule.name: rule for message, rule in rule_messages if matches_query(message)}.values()
    )
