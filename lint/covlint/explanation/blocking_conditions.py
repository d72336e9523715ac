"""Why a line of an executed function was not executed.

A condition is named only if its counts show that it kept control from the line. Otherwise the
answer is the last code before the line that was executed.
"""

import re

from covlint.explanation.control_statements import ControlStatements
from covlint.explanation.decoded_function import CountedRegion, DecodedFunction, RegionSequence
from covlint.explanation.file_analysis import FileAnalysis
from covlint.explanation.wording import (
    describe_outcome,
    format_times,
    quote_source,
    strip_working_directory,
)
from covlint.formats.mapping.block import U32_MAX, RegionKind
from covlint.formats.mapping.counters import ZERO
from covlint.formats.mapping.regions import Region

_CASE_LABEL = re.compile(r"`(case|default)\b")
_RUST_ZERO_CAUSE = "it does so where it finds a path unreachable, as behind a constant condition"
_ZERO_CAUSE = "it does so after a jump, or a call that is declared never to return"


def _quote_region(analysis: FileAnalysis, counted: CountedRegion) -> str | None:
    """Return the text of `counted` in quotes, or None if it is not in the text of `analysis`."""
    if counted.file != analysis.file or not analysis.has_current_text:
        return None
    start, end = map(analysis.code.get_offset, (counted.region.start, counted.region.end))
    # A region ends at the name of a macro, such as `isalpha`.
    has_arguments = analysis.code.get_source(end, end + 1) == b"("
    return quote_source(analysis.code.get_source(start, end) + b"(...)" * has_arguments)


def _find_region_on_line(sequence: RegionSequence, line: int) -> CountedRegion | None:
    """Return the unexecuted region of `sequence` that gives `line` its count, or None."""
    starting = sequence.select_code((line, 0), (line + 1, 0))
    if unexecuted := [counted for counted in starting if not counted.execution_count]:
        # A macro that starts with a label begins in the region after the preceding jump.
        return next(
            (counted for counted in unexecuted if counted.region.counter != ZERO), unexecuted[-1]
        )
    for counted in sequence.iterate_backwards((line, U32_MAX)):
        region = counted.region
        if region.end_line >= line and not counted.execution_count:
            following = sequence.find_next_code(region.end)
            if region.kind != RegionKind.GAP or following is None:
                return counted
            return following if following.region.counter == region.counter else counted
    return None


class BlockingConditions:
    """Explains the uncovered lines of the executed `function` in the file of `analysis`."""

    def __init__(self, analysis: FileAnalysis, function: DecodedFunction) -> None:
        self._analysis, self._function = analysis, function

    def describe_line(self, line: int) -> str:
        """Return why `line`, whose actual count is 0, was not executed."""
        function = self._function
        fallback = f"{function.quoted_name} was called, but never reached this line"
        if (counted := self._find_uncovered_region(line)) is None:
            return fallback
        # If a whole macro expansion was not executed, the cause is where the macro is used.
        for use in function.iterate_uses(counted):
            sequence = function.sequences[use.region.file]
            if use.execution_count:
                break
            if use.file != self._analysis.file:
                path = strip_working_directory(self._analysis.coverage.paths[use.file])
                return f"{path}:{use.region.line} never ran"
            if cause := self._describe_region(sequence, self._find_unentered_region(sequence, use)):
                return cause
        return fallback

    def _find_uncovered_region(self, line: int) -> CountedRegion | None:
        """Return a region on `line`. Of a macro with several uses, prefer one that was executed."""
        sequences = [
            sequence
            for sequence in self._function.sequences.values()
            if sequence.regions[0].file == self._analysis.file
            and sequence.regions[0].region.line <= line <= sequence.last_line
        ]
        sequences.sort(key=lambda sequence: not sequence.regions[0].execution_count)
        regions = (_find_region_on_line(sequence, line) for sequence in sequences)
        return next(filter(None, regions), None)

    def _find_case_branch(self, region: Region) -> CountedRegion | None:
        """Return the evaluated branch that starts with `region`, as that of a `case` does."""
        return self._function.false_branches.get((region.file, region.start))

    def _find_unentered_region(
        self, sequence: RegionSequence, inner: CountedRegion
    ) -> CountedRegion:
        """Return the outermost region around `inner` that no executed code or `case` interrupts."""
        unentered, position = inner, inner.region.start
        if self._find_case_branch(inner.region):
            return inner
        for counted in sequence.iterate_backwards(position):
            region = counted.region
            if region.kind == RegionKind.GAP:
                continue
            if counted.execution_count:
                break
            if self._find_case_branch(region):
                return counted
            if region.end > position and region.counter != ZERO:
                unentered = counted
        return unentered

    def _describe_region(self, sequence: RegionSequence, unentered: CountedRegion) -> str | None:
        """Return why `unentered` was not executed, or None if nothing in `sequence` precedes it."""
        analysis, region = self._analysis, unentered.region
        if branch := self._find_case_branch(region):
            return self._describe_branch(branch, region, is_case=True)
        if (last_executed := sequence.find_last_executed(region.start)) is None:
            return None
        has_counter = region.counter != ZERO or region.kind == RegionKind.EXPANSION
        branch = self._find_controlling_branch(region) if has_counter else None
        # A statement's text says more than a branch in a macro, or the colon of a range loop.
        if branch and branch.region.file == region.file and not self._is_colon(branch):
            return self._describe_branch(branch, region, is_case=False)
        if cause := ControlStatements(analysis, sequence, unentered).describe_cause():
            return cause
        if branch := branch or self._find_preceding_operand(last_executed.region, region):
            return self._describe_branch(branch, region, is_case=False)
        if has_counter:
            return self._describe_last_executed_line(sequence, region)
        reason = _RUST_ZERO_CAUSE if analysis.is_rust else _ZERO_CAUSE
        return (
            f"the compiler gave it the constant count 0 in {self._function.quoted_name}: {reason}"
        )

    def _find_use_beside(self, branch: CountedRegion, region: Region) -> CountedRegion | None:
        """Return `branch` or its expansion, whichever has the file id of `region`, or None."""
        uses = self._function.iterate_uses(branch)
        return next((use for use in uses if use.region.file == region.file), None)

    def _is_colon(self, branch: CountedRegion) -> bool:
        return _quote_region(self._analysis, branch) == "`:`"

    def _find_controlling_branch(self, region: Region) -> CountedRegion | None:
        """Return the preceding branch whose untaken outcome has the counter of `region`."""
        counter = self._function.get_entry_counter(region)
        for branch in reversed(self._function.branches_by_untaken_counter.get(counter, [])):
            use = self._find_use_beside(branch, region)
            if counter != ZERO and use and use.region.start <= region.start:
                return branch
        return None

    def _find_preceding_operand(
        self, last_executed: Region, region: Region
    ) -> CountedRegion | None:
        """Return the one-sided branch that short-circuits the expression before `region`."""
        branch = self._function.find_preceding_branch(region)
        if (
            branch is None
            or branch.region.end < last_executed.end
            or not self._analysis.has_current_text
        ):
            return None
        code = self._analysis.code
        start, end = code.get_offset(branch.region.end), code.get_offset(region.start)
        return branch if code.is_in_one_statement(start, end) else None

    def _describe_branch(self, branch: CountedRegion, region: Region, *, is_case: bool) -> str:
        use = self._find_use_beside(branch, region) or branch
        quoted, count = (
            _quote_region(self._analysis, use),
            branch.execution_count or branch.false_count,
        )
        location = f"on line {use.region.line}"
        if use is not branch:
            subject = f"{'a `case`' if is_case else 'a condition'} in {quoted or 'the macro'}"
        else:
            subject = quoted or ("the `case`" if is_case else "the condition")
        if is_case or _CASE_LABEL.match(subject):
            return f"{subject} {location} was never chosen: the switch ran {format_times(count)}"
        return describe_outcome(
            f"{subject} {location}", count, outcome=bool(branch.execution_count)
        )

    def _describe_last_executed_line(self, sequence: RegionSequence, region: Region) -> str | None:
        analysis = self._analysis
        line = analysis.find_last_executed_line(sequence.regions[0].region.line, region)
        if line is None:
            return None
        cause = f"line {line} is the last before it that ran"
        if not analysis.has_current_text:
            return cause
        start, end = (analysis.code.get_offset((number, 1)) for number in (line, line + 1))
        return f"{cause}: {quote_source(analysis.code.get_source(start, end))}"
