"""`Snapshot`: what a comparison needs of one version. It can be sent between processes.

The file index in each line key of a snapshot is an index into its `sources`.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from covlint.analysis.lines import get_key_lines
from covlint.coverage.data import find_file_rows
from covlint.coverage.totals import CoverageTotals
from covlint.formats.artifact_metadata import LINE_DIGEST_DTYPE
from covlint.support.arrays import NO_INTS, Hashes, Ints

_LIBRARY_VERSION = re.compile(r"(?<=\.so)(\.\d+)+$|(\.\d+)+(?=\.dylib$)")


@dataclass(frozen=True, kw_only=True, slots=True)
class Source:
    identity: str  # equal in all checkouts: its path below the root, or else its whole path
    name: str  # as a report shows it
    line_digests: bytes | None  # None if the compiled text is unknown
    path: str | None = None  # at which this machine has a version of it
    file_index: int | None = None  # in the `CoverageData`; None if it has no coverage mapping
    is_first_party: bool = True
    is_omitted: bool = False  # it has a coverage mapping, but the report does not select it
    is_uninstrumented: bool = False  # a program contains its code without a coverage mapping

    @property
    def digests(self) -> NDArray[np.uint32]:
        return np.frombuffer(self.line_digests or b"", LINE_DIGEST_DTYPE)


@dataclass(frozen=True, kw_only=True, eq=False)
class Program:
    """A program or a shared library."""

    name: str  # its file name, without cargo's hash suffix
    is_library: bool
    has_profile: bool
    sources: Ints  # sorted source indexes
    executed_functions: bytes = b""  # a bitmap by function index; only the base has it

    @property
    def identity(self) -> str:
        """Its name without the version of a shared library."""
        return _LIBRARY_VERSION.sub("", self.name)


@dataclass(frozen=True, kw_only=True, eq=False)
class FunctionExtents:
    """The lines of each function, by function index."""

    first_key: Ints
    last_key: Ints
    # Parallel arrays: a function, and a source of which it expands a macro. Only the base has them.
    macro_user: Ints = field(default_factory=NO_INTS.copy)
    macro_source: Ints = field(default_factory=NO_INTS.copy)


@dataclass(frozen=True, kw_only=True, eq=False)
class Snapshot:
    sources: Sequence[Source]
    programs: Sequence[Program]
    totals: CoverageTotals
    line_key: Ints  # sorted; the lines that count towards `totals`
    line_count: Hashes  # the execution count of each of `line_key`
    excluded_keys: Ints  # sorted; the lines that a marker excludes
    functions: FunctionExtents

    def get_counted_lines(self, source: int) -> Ints:
        """Return the numbers of the lines that have a count, in the source with that index."""
        return get_key_lines(self.line_key[find_file_rows(self.line_key, source)])
