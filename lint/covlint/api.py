"""The functions of the Python API."""

import os
import signal
import sys
import threading
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Any

from covlint.commands import pipeline
from covlint.commands.report import Report
from covlint.config import values
from covlint.config.config_file import read_config
from covlint.config.settings import Settings
from covlint.engine.registry import make_unknown_name_error
from covlint.output.coverage.formats import COVERAGE_FORMATS, CoverageFormat
from covlint.output.diff.formats import DIFF_FORMATS
from covlint.output.format_family import FormatFamily
from covlint.output.style import OutputStyle
from covlint.support.outputs import refuse_to_overwrite, replace_together
from covlint.support.workers import CAN_FORK, get_default_job_count
lazy from covlint.commands.coverage_report import CoverageReport
lazy from covlint.commands.diff.results import CoverageDiff
lazy from covlint.commands.diff.run import build_coverage_diff
lazy from covlint.commands.merge.results import MergeResult
lazy from covlint.commands.merge.run import merge_build
lazy from covlint.commands.reporting.builder import build_coverage_report
lazy from covlint.commands.run.run import prepare_run
lazy from covlint.commands.why.lookup import SourceQuery
lazy from covlint.commands.why.results import Answer
lazy from covlint.commands.why.run import explain_query

AnyPath = str | os.PathLike[str]


def check(
    paths: AnyPath | Iterable[AnyPath] | None = None,
    *,
    config: AnyPath | None = None,
    jobs: int | None = None,
    **settings: Any,
) -> Report:
    """Check files and directories, as `covlint check` does, and print nothing.

    Each option of the command and key of the configuration is an argument, such as `llvm=22` or
    `fail_on="warning"`. No configuration is read unless `config` names one; the other arguments
    override it. `jobs=0` keeps all work in the calling process.

    Invalid input is reported in the result's findings or failures. An invalid argument,
    configuration or baseline raises `CovlintError`.
    """
    return pipeline.check_inputs(_build_settings(paths, config, settings), _resolve_job_count(jobs))


def why(
    place: AnyPath,
    paths: AnyPath | Iterable[AnyPath] | None = None,
    *,
    config: AnyPath | None = None,
    jobs: int | None = None,
    **settings: Any,
) -> Answer:
    """Explain `place`, which is `FILE`, `FILE:LINE` or a function name, as `covlint why` does.

    The other arguments are those of `check`. An unknown name or an ambiguous file raises
    `CovlintError`.
    """
    query = SourceQuery.parse_query(values.parse_path("place", place))
    return explain_query(query, _build_settings(paths, config, settings), _resolve_job_count(jobs))


def merge(
    paths: AnyPath | Iterable[AnyPath] | None,
    output: AnyPath,
    *,
    config: AnyPath | None = None,
    jobs: int | None = None,
    **settings: Any,
) -> MergeResult:
    """Write `coverage.o` and `coverage.profdata` to the directory `output`, like `covlint merge`.

    The other arguments are those of `check`. If nothing can be written, this raises `CovlintError`.
    """
    output_directory = values.parse_path("output", output)
    return merge_build(
        _build_settings(paths, config, settings), output_directory, _resolve_job_count(jobs)
    )


def report(
    paths: AnyPath | Iterable[AnyPath] | None = None,
    *,
    output: Mapping[str, AnyPath] | None = None,
    config: AnyPath | None = None,
    jobs: int | None = None,
    **settings: Any,
) -> CoverageReport:
    """Return the actual coverage of a build, as `covlint report` does, and print nothing.

    `output` names the files to write, by format: `{"lcov": "lcov.info"}`. The other arguments are
    those of `check`, such as `fail_under=80`. If there is nothing to report, or an output cannot be
    written, this raises `CovlintError`.
    """
    parsed_settings = _build_settings(paths, config, settings)
    output_files = _check_output_files(COVERAGE_FORMATS, output, parsed_settings)
    result = build_coverage_report(parsed_settings, _resolve_job_count(jobs))
    _write_report_files(result, output_files, parsed_settings, "covlint.report()")
    return result


def run(
    command: Iterable[AnyPath],
    paths: AnyPath | Iterable[AnyPath] | None = None,
    *,
    append: bool = False,
    output: Mapping[str, AnyPath] | None = None,
    config: AnyPath | None = None,
    jobs: int | None = None,
    **settings: Any,
) -> CoverageReport:
    """Run `command`, a program and its arguments, and return its coverage, as `covlint run` does.

    The other arguments are those of `report`. The result's `command_status` is the exit status of
    `command`. A signal is passed to `command`, and raised in this process once that has ended.
    """
    arguments = values.parse_list(values.parse_path, "command", command)
    append, job_count = values.parse_boolean("append", append), _resolve_job_count(jobs)
    parsed_settings = _build_settings(paths, config, settings)
    output_files = _check_output_files(COVERAGE_FORMATS, output, parsed_settings)
    with prepare_run(arguments, parsed_settings, job_count, append=append) as prepared:
        process_result = prepared.run_command()
        prepared.record_result(process_result)
        for signal_number in process_result.received_signals:
            signal.raise_signal(signal_number)
        result = prepared.build_report(process_result, job_count)
    _write_report_files(result, output_files, parsed_settings, "covlint.run()")
    return result


def diff(
    base: AnyPath,
    paths: AnyPath | Iterable[AnyPath] | None = None,
    *,
    output: Mapping[str, AnyPath] | None = None,
    config: AnyPath | None = None,
    jobs: int | None = None,
    **settings: Any,
) -> CoverageDiff:
    """Compare `paths` with the merged artifact in the directory `base`, as `covlint diff` does.

    The other arguments are those of `report`, such as `fail_under_changed=80`. A missing,
    incomplete or unrelated base raises `CovlintError`.
    """
    base_path = values.parse_path("base", base)
    parsed_settings = _build_settings(paths, config, settings)
    output_files = _check_output_files(DIFF_FORMATS, output, parsed_settings)
    result = build_coverage_diff(base_path, parsed_settings, _resolve_job_count(jobs))
    _write_output_files(DIFF_FORMATS, result, output_files, OutputStyle(result.report.root))
    return result


def _check_output_files[Format: StrEnum](
    family: FormatFamily[Any, Format], output: Mapping[str, AnyPath] | None, settings: Settings
) -> list[tuple[Format, str]]:
    """Return the parsed `output`. Raise `CovlintError` if one of its files must not be replaced."""
    output_files = _parse_output_files(family.formats, {} if output is None else output)
    refuse_to_overwrite(family.describe_outputs(output_files), settings.protected_files)
    return output_files


def _write_output_files[Result: CoverageReport | CoverageDiff, Format: StrEnum](
    family: FormatFamily[Result, Format],
    result: Result,
    output_files: list[tuple[Format, str]],
    style: OutputStyle,
) -> None:
    refuse_to_overwrite(family.describe_outputs(output_files), result.files_read)
    if output_files:
        replace_together(family.make_writers(result, output_files, style))


def _write_report_files(
    result: CoverageReport,
    output_files: list[tuple[CoverageFormat, str]],
    settings: Settings,
    command: str,
) -> None:
    style = OutputStyle(result.root, command=command, show_missing=settings.show_missing)
    _write_output_files(COVERAGE_FORMATS, result, output_files, style)


def _parse_output_files[Format: StrEnum](
    formats: type[Format], output: Mapping[str, AnyPath]
) -> list[tuple[Format, str]]:
    for name in values.parse_table("output", output):
        if name not in list(formats):
            raise make_unknown_name_error("format", name, formats)
    return [
        (formats(name), values.parse_nonempty_string("output", values.parse_path("output", path)))
        for name, path in output.items()
    ]


def _build_settings(
    paths: AnyPath | Iterable[AnyPath] | None, config: AnyPath | None, overrides: dict[str, Any]
) -> Settings:
    configured = Settings() if config is None else read_config(values.parse_path("config", config))
    # An empty list selects the configured paths, but never the whole working directory.
    return configured.apply_overrides(
        paths=None if configured.paths and not paths else paths, **overrides
    )


def _resolve_job_count(jobs: int | None) -> int:
    """Return `jobs`. The default is 0 if workers would fork threads or import the caller again."""
    if jobs is not None:
        return values.parse_count("jobs", jobs)
    multiprocessing = sys.modules.get("multiprocessing")
    is_daemon = multiprocessing is not None and multiprocessing.current_process().daemon
    if CAN_FORK and threading.active_count() == 1 and not is_daemon:
        return get_default_job_count()
    return 0
