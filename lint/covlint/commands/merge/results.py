"""The result type of `covlint merge`."""

import os
from typing import NamedTuple

from covlint.commands.measurement.skipped_inputs import SkippedInput
from covlint.engine.finding import Finding
from covlint.repair.changes import Change


class FileLines(NamedTuple):
    file: str
    lines: list[int]


class MergeResult(NamedTuple):
    object: str
    profile: str
    llvm: int  # the oldest llvm-cov that reads the merged artifact
    programs: int
    libraries: int
    objects: int
    profiles: int
    functions: int
    restored: list[FileLines]  # executed, but LLVM's pipeline would not have reported them so
    cleared: list[FileLines]  # not executed, but would have been reported as covered
    unlinked: list[str]  # sources that no program links, added as uncovered
    ignored: list[str]  # sources whose functions --ignore-filename-regex omitted
    profile_directories: list[str]  # described, if the merged profiles are in more than one
    other_builds: list[str]  # merged profiles with a program's records, but another build id
    checkouts: list[tuple[str, str]]  # source directories whose counts were summed
    left_out: list[SkippedInput]
    changes: list[Change]  # to single functions
    without_branches: int  # functions whose branches the target llvm-cov could not read
    without_mcdc: int
    inseparable: list[Finding]  # functions whose counts were already summed with another's
    findings: list[Finding]  # the errors and warnings that a merge cannot fix
    loses_counts: bool
    llvm_cov_options: list[str]
    shard_mismatch: str | None = None  # set if --expect-shards is not the number of artifacts

    @property
    def command(self) -> list[str]:
        path = os.path.join(os.curdir, self.object) if self.object.startswith("-") else self.object
        return [
            "llvm-cov",
            "report",
            path,
            f"-instr-profile={self.profile}",
            *self.llvm_cov_options,
        ]

    def exit_status(self) -> int:
        return int(self.loses_counts)
