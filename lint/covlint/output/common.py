"""Formatting of findings and paths that several output formats share."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from covlint.engine.finding import Finding, count_impacted_lines
from covlint.engine.registry import load_rules
from covlint.rule import RuleProperty
from covlint.support.globs import make_relative_path
from covlint.support.plurals import format_count
from covlint.toolchain.short_names import ELLIPSIS, shorten_name

# Up to this many findings with one cause are each shown with their own message.
MAX_EXAMPLES = 3
_WORD = re.compile(
    r"""(?=\S)(?P<before>[("]?)(?:`(?P<quoted>[^`]+)`|(?P<word>\S+?))(?P<after>[)".,;:]{0,3})(?!\S)"""
)
_PROSE = re.compile(r"[^\W\d_]+(?:['-][^\W\d_]+)*|\d{1,6}(?:[,.]\d{1,3})*%?")


def group_findings(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Return `findings` grouped by cause. A group ends with the `others` of its findings."""
    by_cause: dict[tuple[str | None, ...], list[Finding]] = {}
    for finding in findings:
        by_cause.setdefault(finding.group_key, []).append(finding)
    return [
        [*group, *(attached for finding in group for attached in finding.others)]
        for group in by_cause.values()
    ]


def count_findings(group: list[Finding]) -> int:
    """Return the number of findings in `group`, including those that are not expanded yet."""
    return sum(finding.size for finding in group)


def format_short_subject(finding: Finding) -> str:
    """Return the subject of the message of `finding`, with a shortened function name."""
    function = finding.function
    if function is None and finding.name_hash and finding.subject.startswith("the function with"):
        return "a function"  # the name hash is of no use to the reader
    is_function = function is not None and finding.subject == f"`{function}`"
    return f"`{shorten_name(function)}`" if function and is_function else finding.subject


def format_headline(group: list[Finding], root: str) -> str:
    """Return the first message of `group`, with short names and paths relative to `root`."""
    suffix = f" (and {count_findings(group) - 1:,} more like it)" if len(group) > 1 else ""
    return strip_root(f"{format_short_subject(group[0])} {group[0].predicate}{suffix}", root)


@lru_cache(maxsize=8)
def _compile_root_prefix(root: str) -> re.Pattern[str]:
    prefixes = (os.path.join(path, "") for path in (os.path.abspath(root), os.path.realpath(root)))
    alternatives = "|".join(re.escape(prefix) for prefix in prefixes if prefix != os.sep)
    return re.compile(rf"""(?<![^\s`("'])(?:{alternatives or "(?!)"})(?=[^\s`)"'])""")


def strip_root(text: str, root: str) -> str:
    """Return `text` with each absolute path inside the directory `root` made relative to it."""
    return _compile_root_prefix(root).sub("", text)


def format_impact(group: list[Finding]) -> str | None:
    """Return a phrase that counts the lines which `group` makes wrong, or None if there are
    none.
    """
    return format_line_impact(*count_impacted_lines(group) or (0, 0))


def format_line_impact(false_uncovered: int, false_covered: int) -> str | None:
    parts = [
        false_uncovered and f"{format_count(false_uncovered, 'line')} that ran will show 0",
        false_covered
        and f"{format_count(false_covered, 'line')} that did not run will show as executed",
    ]
    return ", and ".join(part for part in parts if part) or None


def format_effect(finding: Finding) -> str | None:
    return f'{finding.effect}: "{finding.llvm_says}"' if finding.llvm_says else finding.effect


def format_artifact_location(finding: Finding) -> str:
    """Return the input file of `finding`, with an offset if it is corrupt and has no source
    line.
    """
    is_intact = RuleProperty.INTACT_FILE in load_rules()[finding.rule].properties
    if finding.file or finding.function or is_intact or not finding.stops_tool:
        return finding.label
    if finding.section:
        return f"{finding.label}, {finding.section}+{finding.section_offset:#x}"
    return (
        finding.label if finding.offset is None else f"{finding.label}, offset {finding.offset:#x}"
    )


def list_advice(finding: Finding, root: str) -> list[tuple[str, str]]:
    """Return the (label, text) rows for the cause and the fixes.

    Paths in a fix stay unchanged, since commands need them.
    """
    alternative = None
    if finding.merge_command:
        alternative = f"run `{finding.merge_command}`, and pass its two output files to llvm-cov"
    elif finding.repairable:
        alternative = "run `covlint repair` on the file, and pass its output to llvm-cov"
    cause = finding.cause and strip_root(finding.cause, root)
    lines = ("cause", cause), ("fix", finding.fix), ("or" if finding.fix else "fix", alternative)
    return [(label, text) for label, text in lines if text]


def format_details(group: list[Finding], root: str) -> list[str]:
    """Return the impact, effect, location and advice of `group`, as lines of plain text."""
    first = group[0]
    lines = [
        format_impact(group),
        format_effect(first),
        f"in {strip_root(format_artifact_location(first), root)}",
    ]
    return [*filter(None, lines), *(f"{label}: {text}" for label, text in list_advice(first, root))]


@lru_cache(maxsize=4096)
def locate_source(file: str, artifact: str) -> str:
    """Return the path at which the source `file` exists, or `file` itself.

    A relative `file` starts at the build directory, so this tries the working directory and then
    each
    ancestor of the input file `artifact`.
    """
    if os.path.isabs(file) or os.path.exists(file):
        return file
    directory = os.path.dirname(artifact)
    while directory != os.path.dirname(directory):
        if os.path.exists(os.path.join(directory, file)):
            return os.path.join(directory, file)
        directory = os.path.dirname(directory)
    return file


@lru_cache(maxsize=4096)
def make_root_relative(path: str, root: str) -> str:
    """Return `path` relative to `root` if it is inside `root`, and absolute otherwise."""
    for candidate, candidate_root in (
        (path, root),
        (os.path.realpath(path), os.path.realpath(root)),
    ):
        if not (relative_path := make_relative_path(candidate, candidate_root)).startswith("../"):
            return relative_path
    return os.path.abspath(path).replace(os.sep, "/")


def get_source_path(finding: Finding, root: str) -> str | None:
    """Return the source file of `finding` relative to `root`, or None if it has none."""
    file = finding.file and finding.file.replace("\0", "\\x00")
    return make_root_relative(locate_source(file, finding.path), root) if file else None


def format_position(finding: Finding, root: str) -> str | None:
    """Return `FILE:LINE:COLUMN` for `finding`, or None if it has no source file."""
    parts = (get_source_path(finding, root), finding.line, finding.column)
    return ":".join(str(part) for part in parts if part is not None) if finding.file else None


def format_share(covered: int, total: int) -> str:
    """Return `covered` as a percentage of `total`. It is never rounded to 0% or to 100%."""
    if covered in (0, total):
        return "100%" if covered else "0%"
    return f"{min(max(100 * covered / total, 0.1), 99.9):.1f}%"


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else text[: max_length - len(ELLIPSIS)] + ELLIPSIS


def split_code_spans(message: str) -> Iterator[tuple[str, bool]]:
    """Yield the parts of `message`, each with whether it is code: quoted text, a path or a flag."""
    for match in _WORD.finditer(message):
        before, quoted, word, after = match.group("before", "quoted", "word", "after")
        yield " " * bool(match.start()) + before, False
        yield quoted or word, not (word and _PROSE.fullmatch(word))
        yield after, False


def take_within_budget[AnyText: str](max_bytes: int, parts: Iterable[AnyText]) -> list[AnyText]:
    """Return the first `parts` that fit in `max_bytes` of UTF-8.

    The remaining ones are not consumed.
    """
    selected = []
    for part in parts:
        if (max_bytes := max_bytes - len(part.encode())) < 0:
            break
        selected.append(part)
    return selected
