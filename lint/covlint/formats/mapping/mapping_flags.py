"""Properties of one function's mapping, as bit flags that fit in one 64-bit column."""

from enum import IntEnum


class MappingFlag(IntEnum):
    # The decoder stopped. A mapping has at most one of these.
    TRUNCATED = 1 << 0
    OVERLONG = 1 << 1
    BAD_REFERENCE = 1 << 2
    BAD_KIND = 1 << 3
    NUMBER_TOO_LARGE = 1 << 4
    REVERSED = 1 << 5
    BAD_MCDC_FIELD = 1 << 6

    DUMMY = 1 << 8  # with a structural hash of 0, a later record replaces this record
    NO_COUNTERS = 1 << 9
    SINGLE_ZERO_REGION = 1 << 10
    BRANCHES = 1 << 11
    MCDC = 1 << 12
    SUBTRACTS = 1 << 13
    LACKS_REGION_LIST = 1 << 14  # truncated exactly before the region list of a later file

    EXPRESSION_CYCLE = 1 << 16
    DEEP_EXPRESSION = 1 << 17
    EXPONENTIAL_EXPRESSION = 1 << 18
    # These two are only prefilters: an unused expression can set them too.
    MORE_COUNTERS_THAN_REGIONS = 1 << 15
    MAX_COUNTER_ON_FALSE_BRANCH = 1 << 19

    NO_FILES = 1 << 20
    NO_MAIN_FILE = 1 << 21
    NO_CODE = 1 << 22
    EXPANSION_CYCLE = 1 << 23  # reachable from the main file
    SIDE_EXPANSION_CYCLE = 1 << 24  # reachable only from another unexpanded file
    EXPONENTIAL_EXPANSION = 1 << 25
    MANY_EXPANSIONS = 1 << 26
    EXPANDS_EMPTY_FILE = 1 << 27
    FOLLOWS_EMPTY_FILE = 1 << 28
    HUGE_SPAN = 1 << 29
    LINE_ZERO = 1 << 30
    EMPTY_BODY = 1 << 31

    NESTED_CONDITION = 1 << 32  # an orphan only for a reader without support for nesting
    ORPHAN_CONDITION = 1 << 33
    INCOMPLETE_DECISION = 1 << 34
    BROKEN_DECISION = 1 << 35
    EXPONENTIAL_DECISION = 1 << 36
    INDEX_BELOW_PATHS = 1 << 37
    CONSTANT_CONDITION = 1 << 38

    # Region patterns that compilers miscount. These are only prefilters: see region_patterns.py.
    UNATTACHED_GAP = 1 << 40
    ZERO_WIDTH_STATEMENT = 1 << 41
    DISCARDED_BRANCH = 1 << 42
    POSSIBLE_HANDLER = 1 << 43
    ENDS_AFTER_NEWLINE = 1 << 44
    DOUBLED_COUNTER = 1 << 45
    NESTED_MACRO_BODY = 1 << 46
    FINAL_MACRO_CASE = 1 << 47
    MULTILINE_ARGUMENTS = 1 << 48


UNDECODABLE = (1 << 8) - 1  # mask of the flags that stop the decoder
