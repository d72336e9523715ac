"""The known differences between LLVM releases, as data."""

from functools import lru_cache
from typing import NamedTuple

from covlint.support.errors import CovlintError

# The newest release that can merge the profiles of every clang since 19.
DEFAULT = 22


class Formats(NamedTuple):
    """The file format versions that a release supports."""

    mapping: int  # newest that llvm-cov reads
    raw: int  # the only one that llvm-profdata reads
    indexed: int  # newest that llvm-cov reads
    gcov: int = 119  # newest that llvm-cov gcov reads


# Add a row for a new release. If it changes a layout, update that format's decoder too.
FORMATS = frozendict(
    {
        9: Formats(3, 4, 5, gcov=47),
        10: Formats(3, 5, 5, gcov=47),
        11: Formats(4, 5, 6),
        12: Formats(5, 5, 7),
        13: Formats(6, 7, 7),
        14: Formats(6, 8, 7),
        15: Formats(6, 8, 8),
        16: Formats(6, 8, 9),
        17: Formats(6, 8, 10),
        18: Formats(7, 9, 11),
        19: Formats(7, 10, 12),
        20: Formats(7, 10, 12),
        21: Formats(7, 10, 12),
        22: Formats(7, 10, 13),
        23: Formats(7, 11, 14),
    }
)
OLDEST, NEWEST = min(FORMATS), max(FORMATS)
NEWEST_FORMATS = FORMATS[NEWEST]


def _releases_since(first: int) -> range:
    return range(first, NEWEST + 1)


def _releases_until(last: int) -> range:
    return range(OLDEST, last + 1)


LAST_FORMAT_OF_CLANG_12 = FORMATS[12].mapping

# llvm-cov: opening a file
TAKES_FIRST_SECTION = _releases_until(10)
IGNORES_EMPTY_NAMES_SECTION = _releases_since(20)
IGNORES_BARE_COFF_NAMES_SECTION = _releases_since(18)
FALLS_BACK_ON_REPEATED_NAMES = _releases_since(20)
READS_CORRELATED_NAMES = _releases_since(18)
READS_WASM = _releases_since(20)
READS_SECOND_COVMAPPING_FORM = _releases_since(18)
ALIGNS_BY_FILE_OFFSET = _releases_until(19)
DROPS_RESERVED_NAME_HASH = _releases_until(22)
PRINTS_EMPTY_SYMBOL_NAME = _releases_since(19)
PRINTS_MAPPING_DETAIL = _releases_since(18)
PRINTS_PROFILE_DETAIL = _releases_since(14)

# llvm-cov: loading a function
READS_BRANCHES = _releases_since(12)
READS_MCDC = _releases_since(18)
CHECKS_MCDC_FIELDS = _releases_since(19)
INDEXES_MCDC_BY_PATH = _releases_since(19)
GROUPS_MCDC_DEPTH_FIRST = _releases_since(23)
TOLERATES_NESTED_CONDITION = (19, 22)
TOLERATES_ORPHAN_CONDITION = (19,)
RECURSES_INTO_EXPRESSIONS = _releases_until(17)
SIZES_COUNTERS_BY_ID = _releases_since(13)
IGNORES_FALSE_COUNTERS = range(13, 22)
RECURSES_INTO_EVERY_EXPANSION = _releases_since(23)
SKIPS_FILE_AFTER_EMPTY_ONE = _releases_since(23)
SEPARATES_HASHES_BY_BIT_60 = _releases_since(15)

# llvm-cov: writing a report
SUMMARISES_EXPANSIONS = _releases_since(12)
LCOV_NEEDS_A_FILE = _releases_until(19)
# Code on the same line as the end of a skipped region. Earlier releases give the line no count.
COUNTS_CODE_AFTER_SKIPPED_TEXT = _releases_since(18)
RESUMES_AFTER_EMPTY_SKIPPED_REGION = _releases_since(12)

# llvm-profdata
REJECTS_HUGE_COUNTERS = _releases_since(18)
REJECTS_MIXED_INSTRUMENTATION = _releases_until(13)
PRINTS_RAW_VERSION_MISMATCH = _releases_since(18)

# llvm-cov gcov
SOLVES_UNCOUNTED_ARCS = _releases_since(12)

# The profile runtimes
SUPPORTS_LARGE_POOLS = _releases_since(10)
SUPPORTS_SPECIFIER = frozendict(
    {
        "p": _releases_since(9),
        "h": _releases_since(9),
        "c": _releases_since(10),
        "t": _releases_since(12),
        "b": _releases_since(21),
    }
)


class Release(NamedTuple):
    """The LLVM release that an input is checked against."""

    number: int
    is_explicit: bool = False  # selected by the user, so other releases are irrelevant

    @property
    def formats(self) -> Formats:
        return FORMATS[self.number]

    def has_behaviour(self, behaviour: range | tuple[int, ...]) -> bool:
        """Return whether this release is in `behaviour`, a constant of this module."""
        return self.number in behaviour

    def adapt_message(self, message: str) -> str:
        """Return the LLVM error `message` without the detail that this release does not print."""
        summary = message.partition(": ")[0]
        if summary == "malformed coverage data" and not self.has_behaviour(PRINTS_MAPPING_DETAIL):
            return summary
        if summary.startswith("malformed instr") and not self.has_behaviour(PRINTS_PROFILE_DETAIL):
            return summary
        return message


def select_release(number: int | None) -> Release | None:
    """Return the explicitly selected release `number`, or None if `number` is None."""
    if number is not None and number not in FORMATS:
        raise CovlintError(
            f"LLVM {number} is not known: choose a release from {OLDEST} to {NEWEST}"
        )
    return None if number is None else Release(number, is_explicit=True)


def find_mapping_readers(version: int) -> list[int]:
    """Return the releases that read coverage mapping format `version`."""
    return [number for number, formats in FORMATS.items() if formats.mapping >= version]


@lru_cache
def find_raw_readers(version: int) -> list[int]:
    """Return the releases that read raw profile format `version`."""
    return [number for number, formats in FORMATS.items() if formats.raw == version]


def find_indexed_readers(version: int) -> list[int]:
    """Return the releases that read indexed profile format `version`."""
    return [number for number, formats in FORMATS.items() if formats.indexed >= version]


def format_releases(numbers: list[int] | range) -> str:
    """Return the consecutive releases `numbers` as text: "LLVM 14 to 17"."""
    if not numbers:
        return f"no LLVM release from {OLDEST} to {NEWEST}"
    if numbers[-1] == NEWEST:
        return f"LLVM {numbers[0]} or later"
    return f"LLVM {numbers[0]}" if len(numbers) == 1 else f"LLVM {numbers[0]} to {numbers[-1]}"
