"""Name the statement that kept control from a position, where no branch region identifies it.

The text locates the statement, and the counts of its regions must confirm what is said of it.
"""

import re
from collections.abc import Iterator
from itertools import takewhile

from covlint.explanation.decoded_function import CountedRegion, RegionSequence
from covlint.explanation.file_analysis import FileAnalysis
from covlint.explanation.wording import describe_outcome, format_times, quote_source
from covlint.formats.mapping.block import RegionKind
from covlint.formats.mapping.regions import Region
from covlint.source.blocks import Header

_JUMP = re.compile(rb"\b(?:return|co_return|break|continue|goto|throw|panic!)")
_ASSERTION = re.compile(rb"\b((?:debug_)?assert(?:_eq|_ne)?!)\s*\(")
_LABEL = re.compile(rb"(?!default\b)(\w+)\s*:(?!:)")


class ControlStatements:
    """Explains the region `unentered` of `sequence`, which control flow never reached."""

    def __init__(
        self, analysis: FileAnalysis, sequence: RegionSequence, unentered: CountedRegion
    ) -> None:
        self._analysis, self._code, self._sequence = analysis, analysis.code, sequence
        self._region = unentered.region
        self._offset = self._code.get_offset(self._region.start)
        self._last_executed = sequence.find_last_executed(self._region.start)
        self._has_flat_regions = analysis.language in ("rust", "swift")

    def describe_cause(self) -> str | None:
        """Return the cause, or None if the text does not show one."""
        if self._last_executed is None or not self._analysis.has_current_text:
            return None
        executed = self._code.get_offset(self._last_executed.region.start)
        if not self._has_flat_regions:
            return (
                self._describe_label()
                or self._describe_unentered_body(self._offset)
                or self._describe_taken_if(executed, is_in_else=self._is_else_body(self._offset))
            )
        braces = list(self._code.iterate_enclosing_braces(self._offset))
        unentered_braces = list(takewhile(lambda brace: brace > executed, braces))
        entered_braces = braces[len(unentered_braces) :]
        body = unentered_braces[-1] if unentered_braces else None
        # The outermost may have no condition, like the function's own body.
        body_causes = (
            self._describe_match_arm(brace, executed) or self._describe_unentered_body(brace)
            for brace in reversed(unentered_braces)
        )
        return (
            self._describe_question_mark()
            or self._describe_scrutinee()
            or self._describe_assertion_message(executed)
            or (self._describe_match_arm(entered_braces[0], executed) if entered_braces else None)
            or next(filter(None, body_causes), None)
            or (self._describe_missing_else(entered_braces[0]) if entered_braces else None)
            or self._describe_early_return()
            or self._describe_taken_if(executed, is_in_else=bool(body and self._is_else_body(body)))
        )

    def _find_header(self, body: int) -> Header | None:
        if self._has_flat_regions:
            return self._code.find_block_header(body)
        return self._code.find_parenthesized_header(body)

    def _is_else_body(self, body: int) -> bool:
        header = self._find_header(body)
        return self._code.follows_else(header.start if header else body)

    def _count_evaluations(self, header: Header) -> int:
        """Return how often the condition of `header` yielded a value.

        That is its highest count, since a pattern's binding has the count of the body, less the
        returns through a `?` in it.
        """
        start, end = map(self._code.get_position, (header.start, header.end))
        regions = self._sequence.select_code(start, end)
        returns = (counted for counted in regions if self._find_operand(counted.region))
        entry_count = max((counted.execution_count for counted in regions), default=0)
        return entry_count - sum(counted.execution_count for counted in returns)

    def _count_entries(self, body: int) -> int:
        first = self._sequence.find_next_code(self._code.get_position(body))
        return first.execution_count if first else 0

    def _quote_with_line(self, start: int, end: int) -> str:
        line, _ = self._code.get_position(start)
        return f"{quote_source(self._code.get_source(start, end))} on line {line}"

    def _describe_condition(self, header: Header, *, outcome: bool) -> str:
        subject = self._quote_with_line(header.condition_start, header.condition_end)
        return describe_outcome(subject, self._count_evaluations(header), outcome=outcome)

    def _describe_label(self) -> str | None:
        line, column = self._region.start
        code = self._code.get_line_code(line)
        is_operand = self._code.get_declaration(self._offset).endswith(b"?")
        if (
            is_operand
            or code[: column - 1].strip()
            or not (label := _LABEL.match(code, column - 1))
        ):
            return None
        return (
            f"no `goto` or preceding code reached the label {quote_source(label[1])} on line {line}"
        )

    def _find_operand(self, region: Region) -> CountedRegion | None:
        """Return the region before `region` if that is Rust's `?` operator, else None."""
        start, end = map(self._code.get_offset, (region.start, region.end))
        if end != start + 1 or self._code.get_source(start, end) != b"?":
            return None
        return next(self._sequence.iterate_backwards((region.line, region.column - 1)), None)

    def _describe_question_mark(self) -> str | None:
        if self._find_operand(self._region) != self._last_executed:
            return None
        return "the line's count is that of its `?`, which never received an error or a None"

    def _describe_early_return(self) -> str | None:
        if not (last := self._last_executed) or not (operand := self._find_operand(last.region)):
            return None
        if operand.execution_count != last.execution_count:
            return None
        return (
            f"the `?` on line {last.region.line} ran {format_times(last.execution_count)}, "
            "and always returned an error or a None"
        )

    def _describe_unentered_body(self, body: int) -> str | None:
        if (header := self._find_header(body)) is None:
            return None
        subject = self._quote_with_line(header.start, header.end)
        if header.keyword == b"catch":
            return f"{subject} never caught an exception"
        is_reached = self._count_evaluations(header) > 0
        if header.keyword == b"for" and not self._has_flat_regions:  # it may have no condition
            line, _ = self._code.get_position(header.start)
            is_reached = self._analysis.find_last_executed_line(line, self._region) is not None
        if not is_reached:
            return None
        if header.keyword == b"for":
            return f"the loop {subject} was reached, but had no iteration"
        return (
            None if header.keyword == b"match" else self._describe_condition(header, outcome=False)
        )

    def _describe_match_arm(self, brace: int, executed: int) -> str | None:
        header = self._find_header(brace)
        if header is None or header.keyword != b"match":
            return None
        arm, count = self._code.find_match_arm(brace, self._offset), self._count_evaluations(header)
        if arm is None or arm.arrow < executed or self._count_entries(arm.arrow):
            return None
        cause = f"the arm {self._quote_with_line(arm.start, arm.arrow)} was never chosen"
        if count > 0:
            match = self._quote_with_line(header.start, header.end)
            return f"{cause}: {match} ran {format_times(count)}"
        return cause if self._has_executed_code(brace) else None

    def _find_always_true_if(self, body: int) -> Header | None:
        header = self._find_header(body)
        if header is None or header.keyword != b"if":
            return None
        return header if 0 < self._count_evaluations(header) == self._count_entries(body) else None

    def _describe_missing_else(self, brace: int) -> str | None:
        """Describe the region that rustc puts on the closing brace of an `if` without `else`."""
        header = self._find_header(brace)
        is_on_brace = self._offset == self._code.get_block_end(brace) - 1
        if not (is_on_brace and header and header.keyword == b"if"):
            return None
        if self._count_evaluations(header) <= 0:
            return None
        condition = self._describe_condition(header, outcome=True)
        return f"this brace has the count of the omitted `else`: {condition}"

    def _iterate_braceless_bodies(self, executed: int) -> Iterator[int]:
        """Yield the start of each controlled statement that contains the offset `executed`."""
        code = self._code
        for counted in self._sequence.iterate_backwards(code.get_position(executed)):
            start, end = map(code.get_offset, (counted.region.start, counted.region.end))
            if not code.is_in_one_statement(start, executed):
                return
            is_code = counted.region.kind != RegionKind.GAP
            if is_code and executed < end <= self._offset and self._find_header(start):
                yield start

    def _describe_assertion_message(self, executed: int) -> str | None:
        statement = self._code.get_declaration(self._offset)
        if not (macro := _ASSERTION.search(statement)) or not statement.endswith(b","):
            return None
        arguments = statement[macro.start() :]
        is_argument = arguments.count(b"(") == arguments.count(b")") + 1
        if not (is_argument and self._code.is_in_one_statement(executed, self._offset)):
            return None
        return f"it is in the message of {quote_source(macro[1])}, and the assertion never failed"

    def _describe_scrutinee(self) -> str | None:
        """Describe a `match` on a variable, which rustc maps to the code of a guarded arm."""
        brace = self._code.find_next_brace(self._offset)
        header = None if brace is None else self._find_header(brace)
        if brace is None or header is None or header.keyword != b"match":
            return None
        if header.start > self._offset or not self._has_executed_code(brace):
            return None
        if self._count_evaluations(header):
            return None
        return (
            "an arm of this `match` ran, so the line did too: "
            "rustc gives it the count of other code, such as a guard"
        )

    def _has_executed_code(self, brace: int) -> bool:
        start, end = map(self._code.get_position, (brace, self._code.get_block_end(brace)))
        last_executed = self._sequence.find_last_executed(end)
        return last_executed is not None and last_executed.region.start > start

    def _describe_taken_if(self, executed: int, *, is_in_else: bool) -> str | None:
        """Describe an always true `if` whose body has the offset `executed`."""
        code = self._code
        bodies = list(
            takewhile(
                lambda brace: code.get_block_end(brace) <= self._offset,
                code.iterate_enclosing_braces(executed),
            )
        )
        if not self._has_flat_regions:
            bodies = sorted({*bodies, *self._iterate_braceless_bodies(executed)}, reverse=True)
        if not bodies:
            return None
        if is_in_else and (header := self._find_always_true_if(bodies[-1])):
            return self._describe_condition(header, outcome=True)
        if not (header := self._find_always_true_if(bodies[0])):
            return None
        cause = self._describe_condition(header, outcome=True)
        line = self._analysis.find_last_executed_line(code.get_position(bodies[0])[0], self._region)
        if line and (jump := _JUMP.search(code.get_line_code(line))):
            start, end = (code.get_offset((line, 1)) + jump.start(), code.get_offset((line + 1, 1)))
            return f"{cause}, which led to {self._quote_with_line(start, end)}"
        return cause
