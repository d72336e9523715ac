"""Explain the lines of a reported file that are in functions which no program links."""

from covlint.analysis.lines import get_key_lines
from covlint.commands.why.results import Line
from covlint.coverage.data import CoverageData
from covlint.explanation import wording
from covlint.explanation.reasons import Explanation, Reason
from covlint.explanation.uncovered_lines import find_unlinked_objects


def mark_unlinked_lines(
    coverage: CoverageData, file: int, lines: list[Line], merge_command: str
) -> tuple[list[Line], list[Explanation]]:
    """Return `lines` with an actual count of 0 where unlinked, and the explanation if any."""
    table = coverage.get_file_lines(file)
    unlinked_lines = set(
        get_key_lines(table.key[table.is_unlinked & (table.actual_count == 0)]).tolist()
    )
    if unlinked_lines.isdisjoint(line.line for line in lines):
        return lines, []
    marked_lines = [
        line._replace(true=0, reason=Reason.NOT_LINKED) if line.line in unlinked_lines else line
        for line in lines
    ]
    return marked_lines, [
        wording.explain_not_linked(find_unlinked_objects(coverage, file), merge_command)
    ]
