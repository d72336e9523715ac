"""Parsers that the fuzzer calls directly, because a whole command reaches little of each."""

from contextlib import suppress
from itertools import pairwise

from covlint.containers.base import Format
from covlint.containers.dwarf import compile_units
from covlint.containers.view import View
from covlint.source import definitions, lexer
from covlint.source.line_digests import compute_line_digests
from covlint.source.markers import parse_markers
from covlint.source.syntax import SourceCode
from covlint.toolchain import posix_regex

LANGUAGES = ("c", "c++", "objc", "rust", "swift")


def run_marker_scanner(text):
    markers, line_count = parse_markers(text), len(text.splitlines())
    for ranges in (markers.line_ranges, markers.branch_ranges):
        assert all(1 <= lines.start < lines.stop <= line_count + 1 for lines in ranges)
        assert all(first.stop < second.start for first, second in pairwise(ranges))
    assert all(1 <= marker.line <= line_count for marker in markers.unmatched)


def run_source_scanners(text):
    assert len(lexer.blank_comments_and_literals(text)) == len(text)
    compute_line_digests(text)
    language = LANGUAGES[len(text) % len(LANGUAGES)]
    definitions.find_function_names(text, language)
    definitions.has_macro_invocation(text, language)
    code = SourceCode(text)
    statements = code.find_try_statements((1, 1), 1 << 30)
    assert all(statement.block < statement.end for statement in statements)
    assert all(line >= 1 for line, _ in code.filtered_loops)
    line_count = text.count(b"\n") + 1
    for line in range(1, line_count + 2, line_count // 8 + 1):
        code.is_directive(line)
        code.is_in_derive((line, 10))
        code.is_consteval((line, 10))
        code.ends_with_jump((line, 1), (line + 3, 2))


def run_dwarf_reader(path):
    view = View.open_file(path)
    units = compile_units.read_compile_units(view, Format.ELF)
    compile_units.read_unit_files(view, Format.ELF, {unit.path for unit in units})
    compile_units.read_source_digests(view, Format.ELF)


def run_regex_engine(pattern):
    with suppress(posix_regex.RegexError):
        posix_regex.search_regex(pattern.decode(errors="surrogateescape"), "/src/third_party/a1.cc")
