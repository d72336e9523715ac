"""Lines that have a count although no test can cover them."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np

from covlint.analysis.lines import get_key_files, get_key_lines
from covlint.model.miscounts.candidates import (
    CountedCode,
    Miscount,
    make_source_position,
    mark_starting_in_files,
)
from covlint.model.miscounts.totals import find_lines_past_eof, mark_one_column_rust_functions
from covlint.model.sources import Sources
from covlint.source.syntax import LineAndColumn, SourceCode
from covlint.support.arrays import (
    NO_INTS,
    Ints,
    Mask,
    iterate_rows,
    make_mask,
    select_keys_in_ranges,
)


def _mark_files_with_keyword(
    counted: CountedCode, code: Mapping[int, SourceCode], keyword: bytes
) -> Mask:
    """Return, for each instantiation, whether it starts in a selected file with `keyword`."""
    is_selected = counted.selected_files
    files = [
        file for file, text in code.items() if is_selected[file] and text.contains_keyword(keyword)
    ]
    return mark_starting_in_files(counted, files)


def _find_uncoverable_functions(
    counted: CountedCode,
    indexes: Ints,
    code: Mapping[int, SourceCode],
    is_uncoverable: Callable[[SourceCode, LineAndColumn], bool],
) -> Iterator[Miscount]:
    """Yield the uncoverable functions, with the lines of count 0 that no other function spans.

    `is_uncoverable` receives the start of each instantiation of `indexes`.
    """
    record_table, rows = counted.record_table, counted.instantiations.rows
    spans, mappings = record_table.mappings.spans, record_table.mapping[rows[indexes]]
    files = record_table.start_file[rows[indexes]]
    starts = iterate_rows(files, spans.line[mappings], spans.column[mappings])
    is_match = np.zeros(len(rows), bool)
    is_match[indexes] = [
        is_uncoverable(code[file], (line, column)) for file, line, column in starts
    ]
    if not is_match.any():
        return
    first, last = record_table.get_line_spans(rows)
    lines = counted.compute_lines(
        make_mask(get_key_files(first[is_match]), len(counted.selected_files))
    )
    keys = lines.key[lines.execution_count == 0]
    keys = keys[~np.isin(keys, select_keys_in_ranges(keys, first[~is_match], last[~is_match]))]
    bounds = iterate_rows(
        keys.searchsorted(first[is_match]), keys.searchsorted(last[is_match], "right")
    )
    # One row represents all functions with the same lines.
    for (start, stop), row in dict(zip(bounds, rows[is_match].tolist(), strict=True)).items():
        if start < stop:
            yield Miscount(
                row=row,
                position=make_source_position(record_table, keys[start]),
                lines=keys[start:stop],
                changes_coverage=False,
            )


def find_consteval_functions(
    counted: CountedCode, code: Mapping[int, SourceCode]
) -> Iterator[Miscount]:
    """Yield the `consteval` functions, which only the compiler executes."""
    indexes = np.flatnonzero(_mark_files_with_keyword(counted, code, b"consteval"))
    record_table, rows = counted.record_table, counted.instantiations.rows[indexes]
    is_cpp = ~record_table.is_rust[record_table.start_file[rows]]
    indexes = indexes[is_cpp & record_table.is_unused[rows]]
    return _find_uncoverable_functions(counted, indexes, code, SourceCode.is_consteval)


def find_derive_error_paths(
    counted: CountedCode, code: Mapping[int, SourceCode]
) -> Iterator[Miscount]:
    """Yield the derived functions of which rustc maps only an unexecuted error path.

    That is the `?` operator, which becomes one column of the `derive` attribute.
    """
    functions = counted.instantiations
    indexes = np.flatnonzero(_mark_files_with_keyword(counted, code, b"derive"))
    indexes = indexes[mark_one_column_rust_functions(counted.record_table, functions.rows[indexes])]
    if not len(indexes):
        return iter(())
    regions = functions.take_rows(indexes).evaluate_regions()
    indexes = np.delete(indexes, regions.function[regions.execution_count != 0])
    return _find_uncoverable_functions(counted, indexes, code, SourceCode.is_in_derive)


def find_nonexistent_lines(counted: CountedCode, sources: Sources) -> Ints:
    """Return the line keys that have a count and directly follow the last line of their file."""
    keys = np.concatenate([NO_INTS, *(miscount.lines for miscount in find_lines_past_eof(counted))])
    is_past_end = [
        file in sources.files and sources.files[file].line_count == line - 1
        for file, line in iterate_rows(get_key_files(keys), get_key_lines(keys))
    ]
    return keys[np.array(is_past_end, bool)]
