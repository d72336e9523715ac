"""Check a build whose counts will be measured. The model is imported while the workers read."""

import os

from covlint.commands import pipeline
from covlint.config.settings import Settings
from covlint.support.errors import CovlintError
from covlint.support.progress import ProgressCallback
lazy from covlint.commands.findings import CheckedBuild


def check_complete_build(settings: Settings, jobs: int, progress: ProgressCallback) -> CheckedBuild:
    """Check each input against its own LLVM release, with all rules.

    Raise `CovlintError` if a named path does not exist, a required kind of input is missing, or a
    merged artifact is unusable.
    """
    checked = pipeline.check_build(settings._replace(llvm=None, select=()), jobs, progress)
    report = checked.report
    for artifact in checked.build.artifacts.objects:
        if message := artifact.describe_unusable():
            raise CovlintError(f"{artifact.object_path} {message}")
    missing_paths = [failure for failure in report.failures if not os.path.exists(failure.path)]
    for failure in missing_paths + ([] if settings.allow_empty else report.incomplete):
        raise CovlintError(str(failure))
    return checked
