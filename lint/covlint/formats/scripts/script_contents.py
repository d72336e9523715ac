"""Parse the coverage settings and llvm-cov calls of a script, build file or CI configuration."""

import re
from bisect import bisect_right
from itertools import accumulate
from typing import NamedTuple

from covlint.formats.scripts.calls import LlvmCovCall, find_llvm_cov_calls
from covlint.formats.scripts.settings import PatternSetting, find_pattern_settings
from covlint.formats.scripts.syntax import Syntax, detect_syntax, strip_comment
from covlint.support import limits
from covlint.support.errors import LimitError

__all__ = ["ScriptContents", "Syntax", "detect_syntax", "parse_script"]

COVERAGE_KEYWORDS = re.compile(
    "LLVM_PROFILE_FILE|-fprofile-instr-generate|llvm[-_]cov", re.IGNORECASE
)


class ScriptContents(NamedTuple):
    settings: list[PatternSetting]  # only those whose value is known
    has_pattern_setting: bool
    calls: list[LlvmCovCall]
    line_starts: list[int]  # offsets in the text without comments, to which all offsets refer

    def get_line_and_column(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self.line_starts, offset)
        return line, offset - self.line_starts[line - 1] + 1


def parse_script(text: str, syntax: Syntax) -> ScriptContents:
    """Parse `text`, whose lines must end in LF."""
    if not COVERAGE_KEYWORDS.search(text):
        return ScriptContents(settings=[], has_pattern_setting=False, calls=[], line_starts=[])
    lines = [_extract_code(line, syntax) + "\n" for line in text.split("\n")]
    code = "".join(lines)
    settings = list(find_pattern_settings(code, syntax))
    return ScriptContents(
        settings=[setting for setting in settings if setting],
        has_pattern_setting=bool(settings),
        calls=list(find_llvm_cov_calls(code, syntax)),
        line_starts=[0, *accumulate(map(len, lines))],
    )


def _extract_code(line: str, syntax: Syntax) -> str:
    """Return `line` without its comment; empty if it is too long and unrelated to coverage."""
    if len(line) > limits.MAX_SCRIPT_LINE_LENGTH:
        if COVERAGE_KEYWORDS.search(line):
            raise LimitError(
                f"a line that sets a pattern or calls llvm-cov has {len(line):,} characters, "
                f"which exceeds the limit of {limits.MAX_SCRIPT_LINE_LENGTH:,}"
            )
        return ""  # embedded data
    # no-break spaces from a web page
    line = re.sub(r"(?<=[\s:=])\xa0|\xa0(?=[\s:=])|^\xa0", " ", line)
    return strip_comment(line, syntax).rstrip()
