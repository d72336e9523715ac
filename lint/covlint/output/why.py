"""Text and JSON output of `covlint why`."""

from collections import defaultdict
from collections.abc import Iterator
from typing import IO

from covlint.commands.why.results import Answer, FunctionAnswer, Line
from covlint.coverage.corrections import UNCOVERABLE_RULES
from covlint.explanation.reasons import Reason
from covlint.explanation.wording import format_times, quote_function_name
from covlint.output import common
from covlint.output.findings import json
from covlint.output.sources import decode_source_line, read_source_line
from covlint.output.style import OutputStyle
from covlint.output.terminal import apply_colour, wrap_text
from covlint.support.escaping import escape_inline_text
from covlint.support.plurals import format_count, format_examples

MAX_PROGRAMS = 5
MAX_INSTANTIATIONS = 5
LABEL_WIDTH = len("  ran in: ")
UNCALLED_VERDICTS: frozendict[str, str] = frozendict(
    {
        Reason.NO_PROFILE: "has no profile, so llvm-cov will show 0",
        Reason.COMPILE_TIME: "was never called at run time",
    }
)
NO_COUNT_VERDICTS = frozendict(
    {
        Reason.NOT_CODE: "is not code, and has no count",
        Reason.PREPROCESSED_OUT: "is preprocessed out, and has no count",
        Reason.UNMAPPED: "has no count",
    }
)


def _format_line_count(count: int | None) -> str:
    """Return `count` as llvm-cov prints it: a negative count appears as a very large one."""
    return "" if count is None else "18.4E" if count >> 63 else f"{count:,}"


def _format_verdict(line: Line, *, has_profile: bool) -> str:
    will_show = f"llvm-cov will show {_format_line_count(line.shown) or 'no count'}"
    if not line.is_doubtful:
        if line.true is None:
            return NO_COUNT_VERDICTS.get(Reason(line.reason), "is not in the report")
        if line.reason == Reason.NO_PROFILE:
            return "has no profile, so llvm-cov will show 0"
        if line.reason == Reason.COMPILE_TIME:
            return "never ran at run time"
        return f"ran {format_times(line.true)}" if line.true else "never ran"
    if line.true is None and line.reason in UNCOVERABLE_RULES:
        return f"cannot be covered by any test, but {will_show}"
    if line.true is None and line.shown is None:
        return "has no count, although it may have run"
    if line.true is None:
        return f"has a count that cannot be trusted: {will_show}"
    if not has_profile:
        return f"has no profile, but {will_show}"
    return f"{f'ran {format_times(line.true)}' if line.true else 'never ran'}, but {will_show}"


def _format_labelled(label: str, text: str, style: OutputStyle) -> str:
    return wrap_text(f"  {label}:".ljust(LABEL_WIDTH), text, style)


def _read_display_line(answer: Answer | FunctionAnswer, line_number: int) -> str | None:
    raw_line = read_source_line(answer.found, line_number, "")
    return None if raw_line is None else escape_inline_text(decode_source_line(raw_line)).rstrip()


def _render_explanations(answer: Answer | FunctionAnswer, style: OutputStyle) -> Iterator[str]:
    by_reason = defaultdict(list)
    for explanation in answer.explanations:
        by_reason[explanation.reason].append(explanation)
    for (reason, cause, fix), *similar in by_reason.values():
        suffix = f", and {len(similar):,} more like it" if similar else ""
        yield _format_labelled(
            "cause", cause if reason in list(Reason) else f"{cause} ({reason}{suffix})", style
        )
        if fix:
            yield _format_labelled("fix", fix, style)
    yield from (_format_labelled("note", note, style) for note in answer.notes)


def _render_programs(answer: Answer | FunctionAnswer, style: OutputStyle) -> Iterator[str]:
    if programs := [f"{name} ({count:,})" for name, count in answer.ran_in]:
        yield _format_labelled("ran in", format_examples(programs, MAX_PROGRAMS), style)


def _render_line(answer: Answer, path: str, style: OutputStyle) -> Iterator[str]:
    (line,) = answer.lines
    has_profile = all(item.reason != Reason.NO_PROFILE for item in answer.explanations)
    verdict = _format_verdict(line, has_profile=has_profile)
    yield wrap_text("", f"{path}:{line.line} {verdict}", style)
    if (source := _read_display_line(answer, line.line)) is not None:
        gutter = f"  {line.line} |"
        max_length = style.width - len(gutter) - 1 if style.width else None
        yield f"{apply_colour(gutter, 'frame', style)} {source[:max_length]}".rstrip()
    yield from _render_programs(answer, style)
    yield from _render_explanations(answer, style)


def _summarize_lines(lines: list[Line]) -> str:
    def format_ratio(counts: list[int | None]) -> str:
        known = [count for count in counts if count is not None]
        return f"{sum(map(bool, known)):,} of {format_count(len(known), 'line')}"

    predicted = format_ratio([line.shown for line in lines])
    if not (unreliable_count := sum(line.is_doubtful for line in lines)):
        unprofiled_count = sum(line.reason == Reason.NO_PROFILE for line in lines)
        return f"{predicted} ran" + (
            f"; there is no profile for {unprofiled_count:,}" if unprofiled_count else ""
        )
    marked = f"{format_count(unreliable_count, 'line')} marked ! cannot be trusted"
    return f"llvm-cov will show {predicted} as executed; {marked}"


def _render_listing(answer: Answer | FunctionAnswer, style: OutputStyle) -> Iterator[str]:
    lines = answer.lines
    has_unreliable_line = any(line.is_doubtful for line in lines)
    headers = ["line", "shown", "true"] if has_unreliable_line else ["line", "count"]
    rows = [
        [
            str(line.line),
            _format_line_count(line.shown),
            _format_line_count(line.true) or "?" * line.is_doubtful,
        ][: len(headers)]
        for line in lines
    ]
    widths = [max(map(len, column)) for column in zip(headers, *rows, strict=True)]
    yield apply_colour(
        "  " + " ".join(map(str.rjust, headers, widths, strict=True)), "frame", style
    )
    for line, row in zip(lines, rows, strict=True):
        cells = " ".join(map(str.rjust, row, widths, strict=True))
        gutter = f"{'!' if line.is_doubtful else ' '} {cells} |"
        colour = "warning" if line.is_doubtful else "error" if line.shown == 0 else "frame"
        is_obvious = line.reason in (Reason.RAN, Reason.NEVER_RAN, Reason.NOT_CODE)
        remark = "" if is_obvious else f"  <- {line.reason}"
        max_length = max(style.width - len(gutter) - len(remark) - 1, 0) if style.width else None
        source = (_read_display_line(answer, line.line) or "")[:max_length]
        yield f"{apply_colour(gutter, colour, style)} {source}{remark}".rstrip()


def _render_file(answer: Answer, path: str, style: OutputStyle) -> Iterator[str]:
    yield from _render_listing(answer, style)
    yield ""
    yield wrap_text("", f"{path}: {_summarize_lines(answer.lines)}", style)
    yield from _render_explanations(answer, style)


def _format_function_verdict(function: FunctionAnswer) -> str:
    reason = function.lines[0].reason
    if function.times is None:
        if function.reason != Reason.REPORTED:
            return f"is not in the report ({function.reason})"
        is_uncoverable = reason in UNCOVERABLE_RULES
        return "cannot be covered by any test" if is_uncoverable else "has an unreliable count"
    if function.times:
        return f"was called {format_times(function.times)}; {_summarize_lines(function.lines)}"
    if any(line.true for line in function.lines):
        return f"has the entry count 0; {_summarize_lines(function.lines)}"
    if any(block.reason == Reason.NO_PROFILE for block in function.uncovered):
        return "has no profile"
    return UNCALLED_VERDICTS.get(reason, "was never called")


def _render_function(function: FunctionAnswer, style: OutputStyle) -> Iterator[str]:
    path = common.make_root_relative(function.found or function.file, style.root)
    subject = f"{quote_function_name(function.name)} at {path}:{function.line}"
    yield wrap_text("", f"{subject} {_format_function_verdict(function)}", style)
    if function.reason == Reason.REPORTED:
        yield from _render_listing(function, style)
    yield from _render_programs(function, style)
    if len(function.instantiations) > 1:
        calls = [f"`{count.name}` ({count.times:,})" for count in function.instantiations]
        yield _format_labelled("calls", format_examples(calls, MAX_INSTANTIATIONS), style)
    for block in function.uncovered:
        lines = f"lines {block.first_line}-" if block.last_line > block.first_line else "line "
        yield _format_labelled("cause", f"{lines}{block.last_line}: {block.cause}", style)
        if block.fix:
            yield _format_labelled("fix", block.fix, style)
    yield from _render_explanations(function, style)


def _render_functions(answer: Answer, style: OutputStyle) -> Iterator[str]:
    for index, function in enumerate(answer.functions):
        if index:
            yield ""
        yield from _render_function(function, style)


def write_text(answer: Answer, out: IO[str], style: OutputStyle) -> None:
    path = common.make_root_relative(answer.found or answer.file, style.root)
    if answer.functions:
        lines = _render_functions(answer, style)
    elif answer.is_one_line:
        lines = _render_line(answer, path, style)
    elif answer.reason == Reason.REPORTED:
        lines = _render_file(answer, path, style)
    else:
        headline = wrap_text("", f"{path} is not in the report ({answer.reason})", style)
        lines = iter([headline, *_render_explanations(answer, style)])
    out.writelines(line + "\n" for line in lines)


def _serialize_function(function: FunctionAnswer) -> dict[str, object]:
    fields = function._asdict()
    del fields["found"]
    for key in ("instantiations", "uncovered", "lines", "explanations", "ran_in"):
        fields[key] = [record._asdict() for record in fields[key]]
    return fields


def write_json(answer: Answer, out: IO[str]) -> None:
    list_keys = ("lines", "explanations", "ran_in", "failures")
    fields = {key: (record._asdict() for record in getattr(answer, key)) for key in list_keys}
    functions = map(_serialize_function, answer.functions)
    json.write_object(
        out,
        {
            "file": answer.file,
            "reason": answer.reason,
            **fields,
            "notes": answer.notes,
            "functions": functions,
        },
    )
