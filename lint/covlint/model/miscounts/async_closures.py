"""rustc maps only the braces of an async closure's body that is called through `FnOnce`."""

import re
from collections.abc import Iterator

import numpy as np

from covlint.analysis.lines import get_key_files
from covlint.model.counts.variants import make_start_keys
from covlint.model.miscounts.candidates import (
    CountedCode,
    Miscount,
    make_source_position,
    select_executed,
)
from covlint.model.records.record_set import RecordSet
from covlint.support.arrays import Ints, iterate_rows, make_mask
from covlint.support.row_order import mark_varying_groups

# In v0 mangling, `s` is the namespace of the body that rustc synthesizes for a call by value.
_BY_MOVE_BODY = re.compile(rb"_?_RI?Ns")


def _find_by_move_bodies(counted: CountedCode, record_set: RecordSet) -> Ints:
    """Return the executed by-move bodies that have other regions than the by-reference body."""
    record_table, instantiations = counted.record_table, counted.instantiations
    is_candidate = record_table.is_rust[record_table.start_file[instantiations.rows]]
    rust_rows = instantiations.rows[is_candidate]
    shapes = record_table.mappings.spans.shape_hash[record_table.mapping[rust_rows]]
    is_candidate[is_candidate.copy()] = mark_varying_groups(
        make_start_keys(record_table, rust_rows), shapes
    )
    rows = select_executed(counted, is_candidate & (instantiations.sizes == 1)).rows
    records = record_set.iterate_binary_records(rows)
    return np.array(
        [record.row for record in records if _BY_MOVE_BODY.match(record.function.id.name or b"")],
        np.int64,
    )


def find_async_closure_miscounts(counted: CountedCode, record_set: RecordSet) -> Iterator[Miscount]:
    """Yield the lines between the braces of each such body. No counter has their counts."""
    record_table = counted.record_table
    if not len(rows := _find_by_move_bodies(counted, record_set)):
        return
    first, last = record_table.get_line_spans(rows)
    lines = counted.compute_lines(make_mask(get_key_files(first), len(counted.selected_files)))
    starts, stops = lines.key.searchsorted(first, "right"), lines.key.searchsorted(last)
    # One row represents all instantiations.
    for (start, stop), row in dict(zip(iterate_rows(starts, stops), rows, strict=True)).items():
        if start < stop:
            keys, is_uncovered = lines.key[start:stop], lines.execution_count[start:stop] == 0
            yield Miscount(
                row=int(row),
                position=make_source_position(record_table, keys[is_uncovered.argmax()]),
                lines=keys,
                changes_coverage=bool(is_uncovered.any()),
            )
