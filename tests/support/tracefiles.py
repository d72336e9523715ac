"""Parse an lcov tracefile, and check the consistency rules of lcov 2, which Debian 12 lacks.

lcov 2.3 also requires a line with branches to be executed if and only if one of them is taken.
clang's correct counts violate that rule, so it is not checked: see docs/formats.md.
"""

import re
from collections import defaultdict
from dataclasses import dataclass

MAX_COUNT = 2**63 - 1
C_SUFFIXES = (".c", ".h", ".i", ".icc", ".cpp", ".cc", ".cxx", ".hh", ".hpp", ".hxx")
# The value of each record type that lcov 1, lcov 2 and diff-cover all read.
RECORD_PATTERNS = {
    "SF": r"(.+)",
    "FN": r"([1-9]\d*),([^,]+)",
    "FNDA": r"(\d+),([^,]+)",
    "BRDA": r"([1-9]\d*),(\d+),(\d+),(\d+|-)",
    "DA": r"([1-9]\d*),(\d+)",
} | dict.fromkeys(("FNF", "FNH", "BRF", "BRH", "LF", "LH"), r"(\d+)")


@dataclass(frozen=True, kw_only=True)
class TracedFile:
    line_counts: dict[int, int]
    functions: dict[str, tuple[int, int]]  # name -> (start line, count)
    branch_counts: dict[int, list[int]]  # by line; `-` is 0


def parse_tracefile(text):
    """Return the `TracedFile` of each path. Assert the syntax, the totals and lcov 2's rules."""
    *sections, remainder = text.split("\nend_of_record\n")
    assert sections
    assert remainder == ""
    files = {}
    for section in sections:
        records = defaultdict(list)
        for line in section.splitlines():
            record_type, _, value = line.partition(":")
            records[record_type].append(re.fullmatch(RECORD_PATTERNS[record_type], value).groups())
        [(path,)] = records["SF"]
        assert path not in files
        files[path] = _build_traced_file(records)
        _assert_records_have_lines(files[path])
        if path.lower().endswith(C_SUFFIXES):
            _assert_functions_match_lines(files[path])
    return files


def _build_traced_file(records):
    lines = {int(line): int(count) for line, count in records["DA"]}
    calls = {name: int(count) for count, name in records["FNDA"]}
    outcomes = {
        (int(line), block, branch): 0 if count == "-" else int(count)
        for line, block, branch, count in records["BRDA"]
    }
    for record_type, prefix, counts in (
        ("DA", "L", lines),
        ("FN", "FN", calls),
        ("BRDA", "BR", outcomes),
    ):
        assert len(counts) == len(records[record_type]), f"duplicate {record_type} record"
        assert records[f"{prefix}F"] == [(str(len(counts)),)]
        assert records[f"{prefix}H"] == [(str(sum(map(bool, counts.values()))),)]
        assert max(counts.values(), default=0) <= MAX_COUNT
    branch_counts = defaultdict(list)
    for (line, _, _), count in outcomes.items():
        branch_counts[line].append(count)
    return TracedFile(
        line_counts=lines,
        functions={name: (int(line), calls[name]) for line, name in records["FN"]},
        branch_counts=dict(branch_counts),
    )


def _assert_records_have_lines(file):
    assert file.line_counts
    assert {line for line, _ in file.functions.values()} <= file.line_counts.keys()
    assert file.branch_counts.keys() <= file.line_counts.keys()


def _assert_functions_match_lines(file):
    """lcov 2 ends a function at the start of the next one, and skips lambdas."""
    functions = {name: value for name, value in file.functions.items() if "{lambda(" not in name}
    start_lines = sorted({line for line, _ in functions.values()})
    end_lines = dict(zip(start_lines, [*start_lines[1:], max(file.line_counts) + 1], strict=False))
    for name, (start_line, count) in functions.items():
        lines = range(start_line, end_lines[start_line])
        assert any(map(file.line_counts.get, lines)) == bool(count), name
