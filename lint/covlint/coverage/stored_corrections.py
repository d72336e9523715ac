"""The corrections in merged artifacts, which replace the evidence of sources and machine code."""

from typing import NamedTuple

import numpy as np

from covlint.analysis.lines import get_key_files, make_line_keys
from covlint.model.build import Build
from covlint.model.inputs.binary import Binary


class CorrectedLine(NamedTuple):
    key: int  # the line key
    execution_count: int | None  # None if no test can cover the line
    rule_name: str

    @property
    def file(self) -> int:
        return int(get_key_files(np.asarray(self.key)))


def read_stored_corrections(build: Build) -> dict[Binary, list[CorrectedLine]]:
    """Return the corrections that `merge` made, by the object of each reported artifact."""
    artifacts = build.artifacts
    return {
        binary: [
            CorrectedLine(
                int(make_line_keys(file, stored.line)), stored.execution_count, stored.rule
            )
            for source in artifact.metadata.sources
            if source.corrections and (file := artifacts.find_file(source)) is not None
            for stored in source.corrections
        ]
        for artifact, binary in artifacts.objects.items()
        if artifact.metadata
    }


def is_single_artifact(build: Build) -> bool:
    """Return whether all counts of `build` are those of one artifact."""
    artifacts = build.artifacts
    profile_paths = {artifact.profile_path for artifact in artifacts.objects}
    return (
        artifacts.shard_count == 1
        and not artifacts.other_binaries
        and all(profile.path in profile_paths for profile in build.plan.profiles)
    )
