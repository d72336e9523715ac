"""Group the changes of a diff by cause, file and explanation."""

from dataclasses import dataclass, field

from covlint.commands.diff.results import CoverageDiff
from covlint.coverage.comparison.changes import Cause
from covlint.output import common
from covlint.support.plurals import format_examples

_CAUSES_WITH_PROGRAMS = (Cause.PROGRAM_MISSING, Cause.NO_LONGER_RUN)


@dataclass(kw_only=True, slots=True)
class ChangeGroup:
    """The changes of one file that differ only in their line numbers and exact counts."""

    cause: Cause
    file: str
    is_executed: bool  # in the head
    programs: tuple[str, ...]
    reason: str | None
    line_count: int = 0
    # The first and last line of each range, in the base for removed lines. As in coverage.py, a
    # range continues across lines without a count.
    ranges: list[tuple[int, int]] = field(default_factory=list)
    last_index: int = 0  # the `counted_index` of its last change

    def format_ranges(self, max_count: int | None = None) -> str:
        """Return the line numbers, such as `4-9, 12`, with at most `max_count` ranges."""
        ranges = [f"{first}-{last}" if last > first else str(first) for first, last in self.ranges]
        return format_examples(ranges, max_count or len(ranges))


def group_changes(diff: CoverageDiff) -> dict[Cause, list[ChangeGroup]]:
    """Return the groups of each cause that has any, in the order of `Cause`."""
    groups: dict[tuple[object, ...], ChangeGroup] = {}
    for change in diff.changes:
        programs = change.programs if change.cause in _CAUSES_WITH_PROGRAMS else ()
        key = change.cause, change.file, bool(change.now), programs, change.reason
        line = change.line or change.base_line or 0
        if (group := groups.get(key)) is None:
            group = groups[key] = ChangeGroup(
                cause=change.cause,
                file=change.file,
                is_executed=bool(change.now),
                programs=programs,
                reason=change.reason and common.strip_root(change.reason, diff.report.root),
            )
        if group.ranges and change.counted_index == group.last_index + 1:
            group.ranges[-1] = group.ranges[-1][0], line
        else:
            group.ranges.append((line, line))
        group.line_count += 1
        group.last_index = change.counted_index
    by_cause: dict[Cause, list[ChangeGroup]] = {cause: [] for cause in Cause}
    for group in groups.values():
        by_cause[group.cause].append(group)
    return {cause: members for cause, members in by_cause.items() if members}
