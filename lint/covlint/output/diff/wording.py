"""The sections and sentences that the formats of a coverage diff share."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction

from covlint.commands.coverage_report import Metric
from covlint.commands.diff.results import CoverageDiff
from covlint.coverage.comparison.changes import Cause
from covlint.coverage.totals import Totals
from covlint.output.coverage import wording
from covlint.output.diff.groups import ChangeGroup, group_changes
from covlint.support.plurals import format_count, format_examples

_TITLES = frozendict(
    {
        Cause.NOT_MEASURED: "No longer measured",
        Cause.PROGRAM_MISSING: "Lost with a program that did not run",
        Cause.ADDED: "Added and not covered",
        Cause.NO_LONGER_RUN: "No longer run",
        Cause.UNSTABLE: "Different without any change",
        Cause.EXCLUDED: "Excluded",
        Cause.NEWLY_RUN: "Newly run",
        Cause.NEWLY_MEASURED: "Newly measured",
        Cause.REMOVED: "Removed",
    }
)
_COVERED_TITLE = "Added and covered"
_ADVICE = frozendict(
    {
        Cause.NOT_MEASURED: "These lines are still in the source, but have left the report. Build "
        "them with the coverage flags and link them into a test, or omit them with "
        "--ignore-filename-regex.",
        Cause.PROGRAM_MISSING: "Build and run each program with coverage, check that it exits "
        "normally, and pass its profile. If a test is obsolete, delete its source too.",
        Cause.UNSTABLE: "The same programs ran with the same sources, so these lines depend on the "
        "environment, the input, timing or chance.",
    }
)
_INFORMATIVE_CAUSES = (Cause.EXCLUDED, Cause.NEWLY_RUN, Cause.NEWLY_MEASURED, Cause.REMOVED)


@dataclass(frozen=True, kw_only=True)
class Section:
    cause: Cause
    title: str
    groups: list[ChangeGroup]
    needs_attention: bool

    @property
    def heading(self) -> str:
        return f"{self.title}: {format_count(sum(item.line_count for item in self.groups), 'line')}"

    @property
    def advice(self) -> str | None:
        return _ADVICE.get(self.cause)


def list_sections(diff: CoverageDiff) -> list[Section]:
    """Return the groups of changes by cause. The sections that need attention come first."""
    sections = []
    for cause, groups in group_changes(diff).items():
        if cause is Cause.ADDED:
            covered = [group for group in groups if group.is_executed]
            groups = [group for group in groups if not group.is_executed]
            sections.append(
                Section(cause=cause, title=_COVERED_TITLE, groups=covered, needs_attention=False)
            )
        needs_attention = cause not in _INFORMATIVE_CAUSES
        sections.append(
            Section(
                cause=cause, title=_TITLES[cause], groups=groups, needs_attention=needs_attention
            )
        )
    return sorted(
        (section for section in sections if section.groups),
        key=lambda section: not section.needs_attention,
    )


def describe_group(
    group: ChangeGroup,
    quote_name: Callable[[str], str] = str,
    quote_text: Callable[[str], str] = str,
) -> str:
    """Return the explanation of `group`, or an empty string. The functions escape its parts."""
    names = format_examples([quote_name(name) for name in group.programs])
    names = f"one or more of {names}" if len(group.programs) > 1 else names
    reason = quote_text(group.reason) if group.reason else ""
    match group.cause:
        case Cause.PROGRAM_MISSING:
            return f"ran in {names}: {reason}"
        case Cause.NO_LONGER_RUN:
            return "; ".join(
                filter(None, (names and f"ran in {names}", reason and f"now {reason}"))
            )
        case Cause.UNSTABLE | Cause.NEWLY_MEASURED:
            state = "covered" if group.is_executed else "not covered"
            return f"now {state}" if group.cause is Cause.UNSTABLE else state
        case _:
            return reason


def describe_changed_lines(diff: CoverageDiff) -> str:
    covered, total = diff.changed.covered, diff.changed.total
    if not total:
        return "no changed line has code"
    percent = wording.format_percent(diff.changed)
    return f"{covered:,} of {format_count(total, 'changed line')} covered ({percent})"


def describe_verdict(diff: CoverageDiff) -> str:
    """Return `passed` or `failed`, with each reason for a failure."""
    reasons = []
    if diff.lost_line_count:
        reasons.append(f"measurement of {format_count(diff.lost_line_count, 'line')} was lost")
    if diff.is_below_threshold:
        reasons.append(f"coverage of the changed lines is below {diff.required_percent:f}%")
    if diff.loses_counts and not diff.lost_line_count:
        reasons.append("counts are incomplete or unreliable")
    return f"failed, because {' and '.join(reasons)}" if reasons else "passed"


def _format_totals(totals: Totals) -> str:
    counts = f" ({totals.covered:,}/{totals.total:,})" if totals.total else ""
    return wording.format_percent(totals) + counts


def _format_difference(base: Totals, head: Totals) -> str:
    """Return the change in percentage points. It is never rounded to 0."""
    if not (base.total and head.total):
        return "-"
    difference = 100 * (Fraction(head.covered, head.total) - Fraction(base.covered, base.total))
    sign = "+" if difference > 0 else "-"
    return f"{sign}{max(float(abs(difference)), 0.01):.2f}" if difference else "0"


def iterate_total_rows(diff: CoverageDiff) -> Iterator[tuple[str, str, str, str]]:
    """Yield the name, the base, the head and the change of each metric that either side has."""
    for metric in Metric:
        base, head = getattr(diff.base, metric), getattr(diff.head, metric)
        if base.total or head.total:
            cells = _format_totals(base), _format_totals(head), _format_difference(base, head)
            yield metric.capitalize(), *cells


def list_notices(diff: CoverageDiff) -> list[str]:
    """Return the sentences on missing programs, renames, and the inputs of both sides."""
    notices = list(diff.notes)
    if names := diff.missing_programs:
        notices.append(
            f"{format_count(len(names), 'program')} ran in the base, but not in the head: "
            f"{format_examples(names)}."
        )
    if diff.renames:
        examples = [f"{rename.base_file} to {rename.file}" for rename in diff.renames]
        notices.append(f"Renamed {format_examples(examples)}.")
    return [*notices, *wording.list_notices(diff.report)]
