"""The text outputs of the commands, and how to recognise an earlier one by its content."""

import os
import re
from collections.abc import Callable, Mapping
from enum import StrEnum
from functools import partial
from typing import IO

from covlint.cli import console
from covlint.cli.status import show_write_progress
from covlint.commands.exit_status import ExitStatus
from covlint.commands.output_files import describe_text_output, get_kind_by_suffix
from covlint.output.formats import OutputFormat
from covlint.support.errors import CovlintError
from covlint.support.files import read_head, read_tail, read_text
from covlint.support.outputs import Output, Writer, is_stream, replace_together, would_replace
lazy from covlint.config import baseline
lazy from covlint.loading.discovery.kinds import HEAD_SIZE, classify_file
lazy from covlint.loading.input_file import FileKind

# What each format starts with, in this release and in earlier ones.
REPORT_HEADERS = frozendict(
    {
        OutputFormat.JSON: rb'\{\s*"schema_version":\s*\d+,\s*"inputs":',
        OutputFormat.SARIF: rb'\{.*"driver":\s*\{\s*"name":\s*"covlint"',
        OutputFormat.JUNIT: rb'<\?xml[^>]*>\s*<testsuites name="covlint"',
        OutputFormat.MARKDOWN: rb"## covlint: ",
        OutputFormat.HTML: rb"<!doctype html>.*<title>covlint: ",
    }
)
# The last line of the other formats.
REPORT_SUMMARY = rb"(?m)(^|\. )Checked .+: (no findings|[\d,]+ (error|warning|note)).*\.\r?\n\Z"
BASELINE_HEADER = rb'\{\s*"version": \d+,\s*"entries": \[.*"rule": .*"artifact": '


def parse_output_option[Format: StrEnum](
    formats: type[Format], argument: str
) -> tuple[Format, str]:
    """Return the member of `formats` and the path that the `--output` value `argument` names."""
    name, _, path = argument.partition(":")
    if name not in list(formats) or not path:
        raise CovlintError(
            f"--output takes FORMAT:PATH, with one of {', '.join(formats)}; got `{argument}`"
        )
    return formats(name), path


def describe_report(output_format: OutputFormat, path: str) -> Output:
    kind = f"a covlint report in {output_format} format"
    return describe_text_output(path, kind, partial(_is_report, output_format))


def describe_baseline(path: str) -> Output:
    return describe_text_output(path, "a baseline", _is_baseline)


def describe_good_list(path: str) -> Output:
    return describe_text_output(path, "a list of profiles", _is_profile_list)


def _is_report(output_format: OutputFormat, path: str) -> bool:
    if header := REPORT_HEADERS.get(output_format):
        return bool(re.match(header, read_head(path, HEAD_SIZE), re.DOTALL))
    return bool(re.search(REPORT_SUMMARY, read_tail(path, HEAD_SIZE)))


def _is_baseline(path: str) -> bool:
    """The header suffices, so that a baseline with merge conflict markers can be regenerated."""
    if re.match(BASELINE_HEADER, read_head(path, HEAD_SIZE), re.DOTALL):
        return True
    try:
        baseline.read_baseline(path)
    except CovlintError:
        return False
    return True


def _is_profile_list(path: str) -> bool:
    try:
        lines = read_text(path).removesuffix("\n").split("\n")
    except CovlintError:
        return False
    return all(_is_profile_path(line.removeprefix("1,")) for line in lines)


def _is_profile_path(path: str) -> bool:
    profile_kinds = (FileKind.RAW, FileKind.INDEXED)
    if os.path.isfile(path):
        return classify_file(path, read_head(path, HEAD_SIZE), is_explicit=True) in profile_kinds
    # The profile may have been deleted. A command or a glob can end with its suffix too.
    directory, name = os.path.split(path)
    is_command = re.search(r"[\s*=]", name if os.path.isdir(directory) else path)
    return get_kind_by_suffix(path) in profile_kinds and not is_command


def write_outputs(writers: Mapping[str, Writer], has_failed: bool) -> list[str]:
    """Write the outputs as one group, and return their paths.

    If the command `has_failed`, earlier outputs are left unchanged and only new ones are written.
    """
    selected = {}
    for path, write in writers.items():
        if has_failed and would_replace(path):
            console.print_error(f"{path}: left unchanged, so it still describes an earlier run")
        else:
            selected[path] = write
    if selected:
        with show_write_progress(*selected):
            replace_together(selected)
    return list(selected)


def write_results(
    write_stdout: Callable[[IO[str]], object],
    writers: Mapping[str, Writer],
    status: int,
    *,
    is_text: bool,
    has_failed: bool = False,
) -> int:
    """Write streams, standard output and files. Return `status`, or that of a failed write.

    Files come last, because no existing file may be replaced if the command `has_failed` or a write
    fails. Standard output is UTF-8 unless it `is_text`.
    """
    streams = {path: writer for path, writer in writers.items() if is_stream(path)}
    try:
        write_outputs(streams, has_failed=False)
    except CovlintError as error:
        console.print_error(str(error))
        status, has_failed = ExitStatus.FAILURE, True
    try:
        with console.open_stdout(None if is_text else "utf-8") as out:
            write_stdout(out)
    except CovlintError as error:
        console.print_error(str(error))
        status, has_failed = ExitStatus.FAILURE, True
    except SystemExit:  # the reader closed the pipe, as `head` does
        status = ExitStatus.PIPE_CLOSED
    write_outputs({path: writers[path] for path in writers if path not in streams}, has_failed)
    return status
