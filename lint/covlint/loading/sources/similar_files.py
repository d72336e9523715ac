"""Find source files that may be copies of each other, from their function records alone."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from covlint.model.ownership import get_base_name
from covlint.model.records.file_table import NO_FILE
from covlint.model.records.record_table import RecordTable
from covlint.support.arrays import (
    argsort_stable,
    find_first_occurrences,
    iterate_rows,
    make_row_keys,
    sort_unique,
)

type FilePair = tuple[int, int]  # indexes into `RecordTable.paths`


def find_similar_files(
    record_table: RecordTable, is_candidate: Callable[[int], bool]
) -> Iterator[FilePair]:
    """Yield pairs of candidate files with the same base name and mostly the same function spans.

    Function names are not compared: rustc's depend on the host and on the directory.
    """
    names = list(map(get_base_name, record_table.paths))
    name_counts, name_ids = Counter(names), {name: index for index, name in enumerate(names)}
    file_name_ids = [
        name_ids[name] if name_counts[name] > 1 and is_candidate(file) else NO_FILE
        for file, name in enumerate(names)
    ]
    row_name_ids = np.array([*file_name_ids, NO_FILE]).take(record_table.start_file)
    rows = np.flatnonzero(row_name_ids != NO_FILE)
    if not len(rows):
        return
    spans = record_table.mappings.spans
    span_columns = (spans.line, spans.column, spans.end_line, spans.end_column)
    keys = make_row_keys(
        row_name_ids[rows],
        *(record_table.take_mapping_column(column, rows) for column in span_columns),
    )
    files = record_table.start_file[rows]
    # Keep each (span, file) once, ordered by file.
    unique_indexes = sort_unique(find_first_occurrences(make_row_keys(keys, files)))
    unique_indexes = unique_indexes[argsort_stable(files[unique_indexes])]
    keys, files = keys[unique_indexes], files[unique_indexes]
    function_counts, first_files = np.bincount(files), files[find_first_occurrences(keys)]
    is_repeated = first_files != files
    shared_counts = Counter(iterate_rows(first_files[is_repeated], files[is_repeated]))
    for (first_file, second_file), shared_count in shared_counts.items():
        if 2 * shared_count > min(function_counts[first_file], function_counts[second_file]):
            yield first_file, second_file
