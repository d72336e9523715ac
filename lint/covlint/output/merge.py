"""Text and JSON output of `covlint merge`."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import IO, NamedTuple

from covlint.commands.measurement.skipped_inputs import SkipReason
from covlint.commands.merge.results import FileLines, MergeResult
from covlint.engine.finding import Finding
from covlint.model.enums import Severity
from covlint.output import common
from covlint.output.findings import json
from covlint.output.findings.text_findings import write_findings
from covlint.output.repair import format_command_line, serialize_change
from covlint.output.style import OutputStyle
from covlint.output.terminal import wrap_text
from covlint.repair.changes import Action
from covlint.support.plurals import format_count

MAX_LISTED = 5
LABEL_WIDTH = len("  restored: ")
# In each template, {} is a count with its noun, such as "2 binaries".
SKIP_TEMPLATES = frozendict(
    {
        SkipReason.TRUNCATED: "{}, truncated or corrupt",
        SkipReason.UNREADABLE: "{} that could not be read",
        SkipReason.EMPTY: "{} with no counts",
        SkipReason.STALE: "{} of an earlier build",
        SkipReason.FOREIGN: "{} that no input binary wrote",
        SkipReason.SUPERSEDED: "{} of a superseded build",
        SkipReason.OPTIMISATION: "{} for optimisation",
        SkipReason.BUILD_TOOL: "{} of the build system's own tools",
        SkipReason.LEFTOVER: "{} that may duplicate other profiles; pass its path to add it",
        SkipReason.DUPLICATE: "{} whose counts another merged artifact contains",
        SkipReason.UNSELECTED: "{} outside the selected profile directory, "
        "or older than `covlint run`",
        SkipReason.UNMATCHED: "{} with counts for functions that are in no input binary",
    }
)
ACTION_TEMPLATES = frozendict(
    {
        Action.RESTORED: ("repaired", "{} that llvm-cov would have rejected"),
        Action.CONVERTED: ("repaired", "{} rewritten"),
        Action.DROPPED: ("left out", "{} that could not be repaired"),
        Action.RENAMED: ("renamed", "{} with a name collision, to separate the counts"),
    }
)


class SummaryItem(NamedTuple):
    label: str
    summary: str
    examples: list[str]
    total: int  # the number of items; `examples` has the first ones


def _format_line_ranges(lines: list[int]) -> str:
    """Return the sorted `lines` as ranges, such as `1-4, 9`."""
    ranges: list[list[int]] = []
    for line in lines:
        if ranges and ranges[-1][1] + 1 == line:
            ranges[-1][1] = line
        else:
            ranges.append([line, line])
    texts = [f"{first}-{last}" if last > first else str(first) for first, last in ranges]
    return ", ".join(texts[:MAX_LISTED]) + (", ..." if texts[MAX_LISTED:] else "")


def _summarize_lines(
    label: str, files: list[FileLines], predicted_state: str, style: OutputStyle
) -> SummaryItem:
    total = sum(len(file_lines.lines) for file_lines in files)
    largest = sorted(files, key=lambda file_lines: -len(file_lines.lines))[:MAX_LISTED]
    examples = [
        f"{common.make_root_relative(file, style.root)}:{_format_line_ranges(lines)}"
        for file, lines in largest
    ]
    summary = f"{format_count(total, 'line')} that llvm-cov would have shown as {predicted_state}"
    return SummaryItem(label, summary, examples, len(files))


def _summarize_files(
    label: str, files: list[str], description: str, style: OutputStyle
) -> SummaryItem:
    examples = [common.make_root_relative(file, style.root) for file in files[:MAX_LISTED]]
    return SummaryItem(
        label, f"{format_count(len(files), 'source')} {description}", examples, len(files)
    )


def _summarize_functions(
    label: str, template: str, findings: list[Finding], style: OutputStyle, with_messages: bool
) -> SummaryItem:
    def format_example(finding: Finding) -> str:
        position = common.format_position(finding, style.root)
        subject = common.format_short_subject(finding) + (f" at {position}" if position else "")
        return f"{subject} {finding.predicate}" if with_messages else subject

    examples = list(map(format_example, findings[:MAX_LISTED]))
    return SummaryItem(
        label, template.format(format_count(len(findings), "function")), examples, len(findings)
    )


def _summarize_skipped_inputs(result: MergeResult) -> Iterator[SummaryItem]:
    groups = defaultdict(list)
    for skipped in result.left_out:
        groups[skipped.reason, skipped.kind, skipped.partly].append(skipped)
    for (reason, kind, partly), group in groups.items():
        summary = SKIP_TEMPLATES[reason].format(format_count(len(group), kind))
        is_corrupt = reason in (SkipReason.TRUNCATED, SkipReason.UNREADABLE)
        examples = [
            item.path + (f": {item.message}" if is_corrupt else "") for item in group[:MAX_LISTED]
        ]
        yield SummaryItem(
            "left out", f"part of {summary}" if partly else summary, examples, len(group)
        )


def _list_summary_items(result: MergeResult, style: OutputStyle) -> Iterator[SummaryItem]:
    directories = result.profile_directories
    summary = f"from {len(directories):,} directories"
    yield SummaryItem("profiles", summary, directories, len(directories))
    paths = result.other_builds
    summary = (
        f"{format_count(len(paths), 'profile')} with a program's records, but another build id"
    )
    yield SummaryItem("summed", summary, paths[:MAX_LISTED], len(paths))
    for other_directory, directory in result.checkouts:
        yield SummaryItem(
            "summed", f"the sources under {other_directory} with those under {directory}", [], 1
        )
    yield _summarize_lines("restored", result.restored, "not executed", style)
    yield _summarize_lines("cleared", result.cleared, "executed, incorrectly", style)
    yield _summarize_files(
        "added", result.unlinked, "with code that no program links, as not executed", style
    )
    yield from _summarize_skipped_inputs(result)
    yield _summarize_files(
        "left out", result.ignored, "that --ignore-filename-regex matches", style
    )
    for action, (label, description) in ACTION_TEMPLATES.items():
        findings = [finding for change_action, finding in result.changes if change_action is action]
        yield _summarize_functions(
            label, description, findings, style, with_messages=action is not Action.RENAMED
        )
    for description, count in (
        ("branches", result.without_branches),
        ("MC/DC", result.without_mcdc),
    ):
        summary = (
            f"{description} of {format_count(count, 'function')}: not supported by this llvm-cov"
        )
        yield SummaryItem("left out", summary, [], count)
    fixes = {finding.fix for finding in result.inseparable}
    description = "; ".join(
        [
            "{} with counts that a name collision has summed",
            *filter(None, fixes),
        ]
    )
    yield _summarize_functions("mixed", description, result.inseparable, style, with_messages=False)


def _format_headline(result: MergeResult) -> str:
    input_counts = {
        "program": result.programs,
        "library": result.libraries,
        "object": result.objects,
        "profile": result.profiles,
    }
    *leading, last = (format_count(count, noun) for noun, count in input_counts.items() if count)
    return f"Merged {', '.join(leading)} and {last} into {result.object} and {result.profile}"


def _render_summary(result: MergeResult, style: OutputStyle) -> Iterator[str]:
    yield wrap_text("", _format_headline(result), style)
    indent = " " * (LABEL_WIDTH + 2)
    for label, summary, examples, total in _list_summary_items(result, style):
        if total:
            yield wrap_text(f"  {label}:".ljust(LABEL_WIDTH), summary, style)
        yield from (
            wrap_text(indent, example, style, hanging_indent=len(indent) + 2)
            for example in examples
        )
        if examples and total > len(examples):
            yield f"{indent}and {total - len(examples):,} more; --format json lists them all"
    rules = Counter(finding.rule for finding in result.findings)
    if rules:
        names = ", ".join(rules)
        summary = f"findings that a merge cannot fix ({names}); run `covlint check` for details"
        yield wrap_text("  remains:".ljust(LABEL_WIDTH), summary, style)
    if result.shard_mismatch:
        yield wrap_text("  shards:".ljust(LABEL_WIDTH), result.shard_mismatch, style)
    if result.loses_counts:
        yield "Some counts are, or may be, lost or wrong, so the exit status is 1."
    yield f"The converted files need the llvm-cov of LLVM {result.llvm} or later. Run:"
    yield f"  {format_command_line(result.command)}"


def write_text(result: MergeResult, out: IO[str], style: OutputStyle) -> None:
    causes = [f for f in result.findings if f.severity is Severity.ERROR or f.is_undecided]
    write_findings(causes, out, style)
    out.writelines(line + "\n" for line in _render_summary(result, style))


def write_json(result: MergeResult, out: IO[str]) -> None:
    fields = result._asdict() | {
        "restored": (file_lines._asdict() for file_lines in result.restored),
        "cleared": (file_lines._asdict() for file_lines in result.cleared),
        "left_out": (skipped._asdict() for skipped in result.left_out),
        "changes": map(serialize_change, result.changes),
        "inseparable": json.serialize_findings(result.inseparable),
        "findings": json.serialize_findings(result.findings),
        "command": result.command,
    }
    del fields["llvm_cov_options"]
    json.write_object(out, fields)
