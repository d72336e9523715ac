"""Size limits, above which an input is rejected. docs/limits.md explains them to users."""

MIB = 1 << 20

# One compressed stream: the names or the file list of one translation unit, or one section.
MAX_INFLATED_STREAM_BYTES = 256 * MIB
MAX_INFLATED_SECTION_BYTES = 512 * MIB
# Real names compress about 20 to 1. The ratio applies only above the threshold.
MAX_INFLATION_RATIO = 200
INFLATION_RATIO_THRESHOLD = 16 * MIB

MAX_ARCHIVE_DEPTH = 8
MAX_ARCHIVE_MEMBERS = 1_000_000
MAX_NAMES_PER_STREAM = 5_000_000
MAX_MAPPING_BYTES = 16 * MIB
MAX_MCDC_GROUPING_STEPS = 10_000_000
MAX_COUNTED_LINES = 100_000_000  # in all the files whose lines are counted together
MAX_COUNTER_REUSE = 64
MAX_DEMANGLED_BYTES = 1 << 16
MAX_SCRIPT_LINE_LENGTH = 32_000
MAX_TEXT_FILE_BYTES = 64 * MIB
