"""The defects that a decoder can find, apart from those within one function's mapping."""

from enum import Enum, auto
from typing import NamedTuple


class DefectKind(Enum):
    # Names and file lists
    BAD_ZLIB = auto()
    HUGE_ALLOCATION = auto()
    EMPTY_NAME = auto()
    NAMES_OVERRUN = auto()
    NAMES_PAST_FILE = auto()
    NO_SENTINEL = auto()
    # Unit headers
    EMPTY_COVMAP = auto()
    NEWER_FORMAT = auto()
    PARTIAL_HEADER = auto()
    FILENAMES_PAST_SECTION = auto()
    FILENAMES_TRUNCATED = auto()
    FILENAMES_NUMBER_TRUNCATED = auto()
    FILENAMES_TOO_LONG = auto()
    NO_FILENAMES = auto()
    UNEXPECTED_MAPPINGS = auto()
    MAPPINGS_PAST_SECTION = auto()
    # Function records
    UNEXPECTED_BYTES = auto()
    RECORD_PAST_SECTION = auto()
    RECORD_PAST_UNIT = auto()
    # Profiles
    NOT_A_PROFILE = auto()
    UNKNOWN_VERSION = auto()
    MIXED_VERSIONS = auto()  # all modules are still decoded
    PROFILE_TRUNCATED = auto()
    PROFILE_HEADER = auto()
    BINARY_IDS = auto()
    TRAILING_BYTES = auto()
    INTERLEAVED_WRITES = auto()
    UNNAMED_RECORD = auto()
    BAD_COUNTER_RANGE = auto()
    BAD_VALUE_DATA = auto()
    HUGE_COUNTER = auto()
    BAD_ENTRY = auto()
    BAD_INDEX = auto()
    MISPLACED_ENTRY = auto()
    # gcov
    GCOV_EMPTY = auto()
    GCOV_TRUNCATED = auto()
    GCOV_MALFORMED = auto()
    GCOV_REPEATED = auto()


class Defect(NamedTuple):
    kind: DefectKind
    offset: int  # file offset
    detail: str
    name_hash: int | None = None  # of the affected function, if any
