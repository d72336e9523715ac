"""Format a count with the singular or plural of its noun, or as a few examples."""

from collections.abc import Sequence

_IRREGULAR_PLURALS = frozendict(
    binary="binaries", branch="branches", library="libraries", entry="entries"
)


def format_count(number: int, noun: str) -> str:
    """Return `number` and the singular `noun` as text: "1 binary", "2,000 binaries"."""
    return f"{number:,} {noun if number == 1 else _IRREGULAR_PLURALS.get(noun, noun + 's')}"


def format_examples(items: Sequence[str], max_count: int = 3, separator: str = ", ") -> str:
    """Return the first `max_count` of `items`, and the number of others: "a, b, c and 7 more"."""
    suffix = f" and {len(items) - max_count:,} more" if len(items) > max_count else ""
    return separator.join(items[:max_count]) + suffix
