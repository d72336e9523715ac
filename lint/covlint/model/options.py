"""The user's options: facts that the input files do not contain."""

from typing import NamedTuple

from covlint.toolchain.posix_regex import search_regex
from covlint.toolchain.releases import Release

OPTION_LABEL = "--pattern"  # replaces the path in findings about that option


class BuildOptions(NamedTuple):
    release: Release | None = None
    arch: str | None = None
    pattern: str | None = None
    shared_storage: bool = False
    expect_runs: int | None = None
    committed: bool = False  # the files of a commit: unrelated, and not meant for llvm-cov
    tmpdir: str | None = None
    # These three mean what the options of the same names do to llvm-cov.
    ignore_filename_regex: tuple[str, ...] = ()
    path_equivalence: tuple[tuple[str, str], ...] = ()
    compilation_dir: str | None = None

    def is_source_ignored(self, source_path: str) -> bool:
        return any(search_regex(regex, source_path) for regex in self.ignore_filename_regex)
