"""MC/DC conditions that no test can cover, because a constant decides their decision."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from covlint.analysis import mcdc
from covlint.formats.mapping.counters import ZERO
from covlint.formats.mapping.regions import Region
from covlint.model.locations import SourcePosition
from covlint.model.records.record_table import RecordTable
from covlint.source.syntax import SourceCode

_LITERALS = frozendict({b"0": False, b"false": False, b"1": True, b"true": True})


@dataclass(frozen=True, kw_only=True)
class MaskedDecision:
    position: SourcePosition
    masked_count: int  # of its conditions


def _get_constant_value(condition: Region, code: SourceCode | None) -> bool | None:
    """Return the value of the constant `condition`, whose file has the text `code`, or None.

    Up to clang 19 both counters are zero, so only a literal in the text shows the value.
    """
    if condition.counter != condition.false_counter:
        return condition.false_counter == ZERO
    text = code.get_text(condition.start, condition.end) if code else b""
    return _LITERALS.get(text.strip(b"()"))


def find_masked_decisions(
    record_table: RecordTable, row: int, code: Mapping[int, SourceCode]
) -> Iterator[MaskedDecision]:
    """Yield the decisions of the record `row` in which a constant masks another condition."""
    mapping = record_table.decode_mapping(row)
    indexes = np.array(mapping.filename_indexes, np.int64)
    files = record_table.resolve_file_indexes(
        np.full_like(indexes, record_table.unit[row]), indexes
    )
    for decision in mcdc.group_depth_first(mapping.regions).decisions:
        values = {
            condition_id: _get_constant_value(region, code.get(int(files[region.file])))
            for condition_id, region in decision.conditions.items()
            if mcdc.is_constant_condition(region)
        }
        if not values or len(decision.conditions) != decision.size:
            continue
        # A constant of unknown value is treated as a variable, which masks nothing.
        constants = {key: value for key, value in values.items() if value is not None}
        if masked := set(mcdc.find_masked_conditions(decision, constants)) - values.keys():
            region = decision.region
            yield MaskedDecision(
                position=SourcePosition(record_table.paths[files[region.file]], *region.start),
                masked_count=len(masked),
            )
