"""Find the Rust functions that an attribute macro may have rewritten."""

import re
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import repeat
from operator import attrgetter

import numpy as np

from covlint.source.definitions import RUST_FUNCTION
from covlint.source.positions import SourceText
from covlint.source.syntax import MAX_HEADER_LENGTH, Block, SourceCode
from covlint.support.arrays import Ints, Mask, gather_fields, make_mask, sort_unique

# The attributes of rustc and its tools, which leave a function's body as it is.
_BUILT_IN = (
    rb"(?:allow|bench|cfg|cfg_attr|clippy|cold|deny|deprecated|derive|diagnostic|doc|expect"
    rb"|export_name|forbid|ignore|inline|link_section|macro_export|macro_use|must_use|no_mangle"
    rb"|non_exhaustive|path|repr|rustfmt|should_panic|target_feature|test|track_caller|unsafe"
    rb"|warn)\b"
)
_CFG_PREDICATE = rb"(?:[^,()]{1,400}+|\((?:[^()]{1,400}+|\([^()]{0,400}+\)){0,400}+\)){1,400}+"
_MACRO_ATTRIBUTE = re.compile(
    rb"#\[\s*+(?:cfg_attr\s*+\(%b,\s*+)?(?:::)?(?!%b)(\w[\w:]*+)" % (_CFG_PREDICATE, _BUILT_IN)
)
# `cfg_attr` may have an attribute macro as its argument.
_BUILT_IN_PREFIX = re.compile(rb"(?!cfg_attr)%b\W" % _BUILT_IN)
_PREFIX_END = 10  # `#[` and 8 bytes; an attribute and its item are longer
_CFG_ATTRIBUTE = re.compile(rb"#\[\s*+cfg\s*+\(")
_DISABLES_COVERAGE = re.compile(
    rb"\b(?:coverage\s*+\(\s*+off|no_coverage|automatically_derived|naked)\b"
)
_ATTRIBUTE = rb"#\[(?:[^\[\]]{1,400}+|\[[^\[\]]{0,400}+\]){0,4000}+\](?:\s++|//[^\n]*+)*+"
_QUALIFIER = rb'(?:pub\s*+\([^()]{0,200}+\)|pub|default|const|async|unsafe|extern|"\w++")\s*+'
_ITEM_WITH_ATTRIBUTES = re.compile(
    rb"(%b(?:%b){0,100}+)(?:%b){0,8}+(fn|impl|mod|trait)\b" % (_ATTRIBUTE, _ATTRIBUTE, _QUALIFIER)
    + rb"(?:[^;{}\[]{1,100}+|\[[^\]]{0,200}+\]){0,100}+\{"
)
_FORWARDING_BODY = re.compile(rb"\{\s*+[\w:.]++\([\w\s,&]*+\)(?:\.await)?;?\s*+\}")


@lru_cache(maxsize=1 << 12)
def _may_start_macro_attribute(prefix: int) -> bool:
    """Return False if `prefix`, the 8 bytes after `#[`, starts with a whole built-in name."""
    return not _BUILT_IN_PREFIX.match(prefix.to_bytes(8, sys.byteorder))


def _find_candidate_attributes(text: SourceText) -> Ints:
    """Return the offsets in `text` at which `_MACRO_ATTRIBUTE` may match."""
    offsets = text.find_byte_offsets(ord("#"))
    offsets = offsets.compress(offsets <= len(text.joined_text) - _PREFIX_END)
    offsets = offsets.compress(gather_fields(text.joined_text, offsets + 1, "u1") == ord("["))
    prefixes = gather_fields(text.joined_text, offsets + 2, "u8")
    distinct_prefixes = sort_unique(prefixes)
    is_candidate = np.fromiter(map(_may_start_macro_attribute, distinct_prefixes.tolist()), bool)
    return offsets.compress(is_candidate.take(distinct_prefixes.searchsorted(prefixes)))


def _iterate_function_headers(text: SourceText, is_rust: Mask) -> Iterator[tuple[int, int]]:
    """Yield the offsets of the function headers under attribute macros.

    `text` has its comments, and a block is assumed to end at the indentation of its attribute.
    """
    joined, offset = text.joined_text, 0
    starts = _find_candidate_attributes(text)
    files = text.get_files_at(starts)
    starts, file_ends = starts[is_rust[files]], text.file_starts[files[is_rust[files]] + 1]
    matches = map(_MACRO_ATTRIBUTE.match, repeat(joined), starts.tolist(), file_ends.tolist())
    for macro in filter(None, matches):
        if (start := macro.start()) < offset:
            continue
        line_start = max(start - MAX_HEADER_LENGTH, 0)
        line_start = max(joined.rfind(b"\n", line_start, start) + 1, line_start)
        indentation, file_end = joined[line_start:start], macro.endpos
        item = b"//" not in indentation and _ITEM_WITH_ATTRIBUTES.match(joined, start, file_end)
        if not item:
            offset = macro.end()
        elif item[2] == b"fn":
            offset = item.end()
            yield item.span()
        else:
            # -1 becomes the end.
            offset = joined.find(b"\n%b}" % indentation, start, file_end) % (file_end + 1)
            yield from (match.span() for match in RUST_FUNCTION.finditer(joined, start, offset))


def mark_files_hiding_functions(text: SourceText, is_rust: Mask, start_lines: Ints) -> Mask:
    """Return, by file, whether a function under an attribute macro has no record in its header.

    `start_lines` are those of the records, in the concatenated `text`. This prefilter does not lex.
    """
    headers = list(_iterate_function_headers(text, is_rust)) if is_rust.any() else []
    if not headers:
        return np.zeros_like(is_rust)
    (starts, ends), start_lines = np.array(headers).T, np.sort(start_lines)
    lacks_record = start_lines.searchsorted(text.get_lines_at(starts)) == start_lines.searchsorted(
        text.get_lines_at(ends), "right"
    )
    return make_mask(text.get_files_at(starts[lacks_record]), len(is_rust))


def find_functions_with_macros(
    code: SourceCode, is_compiled: Callable[[Block], bool]
) -> list[tuple[Block, bytes]]:
    """Return the functions in the items that have an attribute macro, with the macro's name.

    Those under a `cfg` attribute are omitted, unless `is_compiled` is true of that item. So are
    those that only pass variables to one other function.
    """
    functions = code.find_blocks(RUST_FUNCTION)
    macro_by_index: dict[int, bytes] = {}  # by index into `functions`
    excluded_indexes: set[int] = set()
    for item in code.find_blocks(_ITEM_WITH_ATTRIBUTES):
        attributes = item.header[1]
        first, stop = (
            bisect_left(functions, position, key=attrgetter("start"))
            for position in (item.start, item.end)
        )
        may_be_removed = _CFG_ATTRIBUTE.search(attributes) and not is_compiled(item)
        if may_be_removed or _DISABLES_COVERAGE.search(attributes):
            excluded_indexes.update(range(first, stop))
        elif macro := _MACRO_ATTRIBUTE.search(attributes):
            macro_by_index |= dict.fromkeys(range(first, stop), macro[1])
    return [
        (functions[index], macro)
        for index, macro in macro_by_index.items()
        if index not in excluded_indexes
        and not _FORWARDING_BODY.fullmatch(
            code.get_text(functions[index].body_start, functions[index].end)
        )
    ]
