"""Load the base of a comparison: a merged artifact with digests of its sources."""

import os
from dataclasses import dataclass

from covlint.commands.diff.snapshots import SnapshotBuilder
from covlint.commands.measurement.stored_problems import is_missing_flags_problem
from covlint.commands.reporting.builder import build_coverage_report
from covlint.config.settings import Settings
from covlint.coverage.comparison.snapshot import Snapshot
from covlint.model.plan import MERGED_OBJECT, MERGED_PROFILE
from covlint.support.errors import CovlintError

_FIX = "run `covlint merge` on the base revision, and pass its output directory"


@dataclass(frozen=True, kw_only=True)
class Base:
    snapshot: Snapshot
    problem: str | None  # the most severe reason why its merge exited with status 1

    @property
    def loses_counts(self) -> bool:
        """False for missing flags: a change that adds them must be able to pass."""
        return self.problem is not None and not is_missing_flags_problem(self.problem)


def list_base_files(directory: str) -> list[str]:
    """Return the paths of the artifact in `directory`. Raise `CovlintError` if one is missing."""
    if not os.path.isdir(directory):
        problem = "is not a directory" if os.path.exists(directory) else "does not exist"
        raise CovlintError(f"the base {directory} {problem}; {_FIX}")
    names = MERGED_OBJECT, MERGED_PROFILE
    paths = [os.path.join(directory, name) for name in names]
    if missing := [os.path.basename(path) for path in paths if not os.path.isfile(path)]:
        problem = "is not a merged artifact" if len(missing) == len(names) else "is incomplete"
        raise CovlintError(
            f"the base {directory} {problem}: it has no {' or '.join(missing)}; {_FIX}"
        )
    return paths


def load_base(directory: str, head_settings: Settings) -> Base:
    """Return the artifact in `directory`, with the sources that `head_settings` select.

    Raise `CovlintError` if it cannot be read, or has no digests.
    """
    settings = Settings(
        paths=list_base_files(directory),
        ignore_filename_regex=head_settings.ignore_filename_regex,
        path_equivalence=head_settings.path_equivalence,
        compilation_dir=head_settings.compilation_dir,
        all_sources=head_settings.all_sources,
    )
    try:
        report = build_coverage_report(settings, jobs=0)
    except CovlintError as error:
        raise CovlintError(f"the base {directory} cannot be used: {error}") from None
    objects = report.checked.build.artifacts.objects
    if not objects:
        raise CovlintError(f"the base {directory} was not written by `covlint merge`; {_FIX}")
    [(artifact, binary)] = objects.items()
    if (metadata := artifact.metadata) is None:
        raise CovlintError(
            f"the base {directory} has no digests of its sources, so its lines cannot be aligned: "
            "covlint 0.2.0 or earlier wrote it; merge the base revision again with this release"
        )
    if not any(source.text_digest for source in metadata.sources):
        raise CovlintError(
            f"the base {directory} has no digests of its sources, so its lines cannot be aligned: "
            "they were missing or modified when it was merged; merge it again in its checkout"
        )
    if metadata.function_count != len(binary.contents.selected_rows):
        raise CovlintError(
            f"the base {directory} is corrupt: its metadata describes {metadata.function_count:,} "
            f"functions, but it has {len(binary.contents.selected_rows):,}; {_FIX}"
        )
    return Base(
        snapshot=SnapshotBuilder(report).build_base_snapshot(metadata, binary),
        problem=min(metadata.problems, key=is_missing_flags_problem, default=None),
    )
