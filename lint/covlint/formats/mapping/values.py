"""The ULEB128 values of concatenated mappings, and the first defect in each mapping."""

from typing import NamedTuple

import numpy as np

from covlint.formats.mapping import leb128
from covlint.formats.mapping.counters import get_counter_index
from covlint.formats.mapping.mapping_flags import MappingFlag
from covlint.support.arrays import Ints, Mask, compute_offsets, iterate_rows

I16_MAX = 0x7FFF
DEFAULT_LIMIT = 0xFFFFFFFF  # LLVM rejects this value and larger ones in most fields
# In a region head that encodes no counter, the bits from here hold a file id or a region kind.
HEAD_PAYLOAD_SHIFT = 3


class MappingDefect(NamedTuple):
    """The first field of a mapping that llvm-cov rejects."""

    flag: MappingFlag
    value_index: int  # index in `MappingBlock.value`
    detail: str


class MappingValues:
    """Reads fields by value index: an index into `value`, which has the values of all mappings."""

    def __init__(self, blob: bytes, sizes: Ints) -> None:
        self.size = len(sizes)
        self.bounds = compute_offsets(sizes)
        self.value, self.value_offsets, first = leb128.decode_numbers(blob, self.bounds)
        self.first, self._end = first[:-1], first[1:]
        self._max_value = int(self.value.max())
        self.defects: dict[int, MappingDefect] = {}

    def _record_defects(
        self, is_invalid: Mask, value_index: Ints, mapping: Ints, flag: MappingFlag, detail: str
    ) -> None:
        """Record `flag` for the rows where `is_invalid`, keeping the earliest defect of each
        mapping.

        A `value_index` past the end of its `mapping` belongs to the next mapping, and is ignored.
        `detail` is a format string that may use `{value}`, `{id}` and `{file}`.
        """
        if not is_invalid.any():
            return
        rows = np.flatnonzero(is_invalid)
        if flag is not MappingFlag.TRUNCATED:
            rows = rows[value_index[rows] < self._end[mapping[rows]]]
        rows = rows[np.argsort(value_index[rows], kind="stable")]
        rows = rows[np.unique(mapping[rows], return_index=True)[1]]
        for mapping_index, index in iterate_rows(mapping[rows], value_index[rows]):
            if mapping_index not in self.defects or index < self.defects[mapping_index].value_index:
                value = int(self.value[index])
                if value == leb128.RUNS_PAST_END and flag is not MappingFlag.TRUNCATED:
                    defect = MappingDefect(
                        MappingFlag.OVERLONG, index, "its last ULEB128 value extends past its end"
                    )
                else:
                    value_text = f"{value:,}" if value < leb128.TOO_LARGE else "over 2^35"
                    defect = MappingDefect(
                        flag,
                        index,
                        detail.format(
                            value=value_text,
                            id=get_counter_index(value),
                            file=value >> HEAD_PAYLOAD_SHIFT,
                        ),
                    )
                self.defects[mapping_index] = defect

    def _read_count(self, value_index: Ints, mapping: Ints, item_name: str) -> Ints:
        """Return the counts at `value_index`, or 0 past the end of `mapping`.

        A count that exceeds the remaining bytes of its mapping is a defect.
        """
        remaining_values = self._end.take(mapping) - value_index - 1
        count: Ints = self.value.take(value_index, mode="clip").astype(np.int64)
        if not (count > remaining_values).any():  # a value has at least one byte
            return count
        count[remaining_values < 0] = 0
        next_offsets = self.value_offsets.take(value_index + 1, mode="clip")
        remaining_bytes = self.bounds[mapping + 1] - next_offsets
        detail = f"it declares {{value}} {item_name}, more than its remaining bytes"
        self._record_defects(
            count > remaining_bytes, value_index, mapping, MappingFlag.OVERLONG, detail
        )
        return count

    def _read_field(
        self,
        value_index: Ints,
        mapping: Ints,
        field_name: str,
        limit: int = DEFAULT_LIMIT,
        offset: int = 0,
    ) -> Ints:
        """Return the values at `value_index` + `offset`. One of `limit` or more is a defect."""
        value: Ints = self.value[offset:].take(value_index).astype(np.int64)
        if self._max_value >= limit:
            flag = MappingFlag.BAD_MCDC_FIELD if limit == I16_MAX else MappingFlag.NUMBER_TOO_LARGE
            self._record_defects(
                value >= limit, value_index + offset, mapping, flag, f"{field_name} is {{value}}"
            )
        return value

    def get_value_offset(self, mapping: int, value_index: int) -> int:
        """Return the byte offset, from the start of `mapping`, of the value at `value_index`."""
        return int(self.value_offsets[min(value_index, self._end[mapping])] - self.bounds[mapping])
