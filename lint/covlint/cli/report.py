"""`covlint report`."""

import sys

from covlint.cli.report_options import ReportOptions, write_report
from covlint.cli.status import show_progress
lazy from covlint.commands.reporting.builder import build_coverage_report


def run_report(options: ReportOptions) -> None:
    """Report the actual coverage of a build, without LLVM's tools.

    Exits 0 if the counts are correct and every threshold is met, 1 if counts are lost or a
    threshold is not met, and 2 if there is nothing to report.
    """
    settings = options.build_settings()
    with show_progress() as progress:
        report = build_coverage_report(settings, options.job_count, progress)
    # Exit from this frame, because returning would first free the whole build.
    sys.exit(write_report(report, options, settings))
