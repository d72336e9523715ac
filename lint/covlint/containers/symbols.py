"""Symbol tables as columns."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from covlint.containers.view import SHORT_NAME_LENGTH, View
from covlint.support.arrays import Ints, iterate_rows

# A key is the first bytes of a name as an integer, so that NumPy can compare all symbols.
SHORT_KEY, LONG_KEY = np.dtype("<u4"), np.dtype("<u8")

Symbol = tuple[bytes, int]  # a name and its address


def filter_by_prefix(symbols: Iterator[Symbol], prefixes: tuple[bytes, ...]) -> Iterator[Symbol]:
    """Return the `symbols` whose names start with any of `prefixes`, or all if that is empty."""
    return (symbol for symbol in symbols if symbol[0].startswith(prefixes)) if prefixes else symbols


@cache
def _compute_prefix_keys(prefixes: tuple[bytes, ...]) -> dict[np.dtype[Any], NDArray[Any]]:
    """Return the sorted keys of `prefixes` by dtype: 8 bytes if the prefix has them, or else 4."""
    keys = defaultdict(set)
    for prefix in prefixes:
        dtype = LONG_KEY if len(prefix) >= LONG_KEY.itemsize else SHORT_KEY
        keys[dtype].add(int.from_bytes(prefix[: dtype.itemsize], "little"))
    return {dtype: np.array(sorted(values), dtype) for dtype, values in keys.items()}


def find_candidate_rows(
    strings: View, name_offsets: NDArray[Any], prefixes: tuple[bytes, ...]
) -> Ints:
    """Return the indexes of the `name_offsets` into `strings` whose key equals that of a prefix.

    Each of `prefixes` has at least 4 bytes.
    """
    is_candidate = np.zeros(len(name_offsets), bool)
    for dtype, prefix_keys in _compute_prefix_keys(prefixes).items():
        if (position_count := strings.size - dtype.itemsize + 1) > 0:
            key_by_offset = np.ndarray(position_count, dtype, strings.data, strings.start, (1,))
            keys = key_by_offset[np.minimum(name_offsets, position_count - 1)]
            for prefix_key in prefix_keys:  # several times as fast as a binary search
                is_candidate |= keys == prefix_key
    return is_candidate.nonzero()[0]


class SymbolTable(NamedTuple):
    """Symbols as parallel columns. `name_offset` indexes the bytes of `strings`."""

    strings: View
    name_offset: NDArray[Any]
    address: NDArray[Any]

    def iterate_symbols(self, *prefixes: bytes) -> Iterator[Symbol]:
        """Yield the symbols whose names start with any of `prefixes`, or all if there are none."""
        rows = (
            find_candidate_rows(self.strings, self.name_offset, prefixes)
            if prefixes
            else slice(None)
        )
        names = self.strings.read_strings(self.name_offset[rows].tolist())
        return filter_by_prefix(zip(names, self.address[rows].tolist(), strict=True), prefixes)

    def find_by_prefix(self, *prefixes: bytes) -> dict[bytes, int]:
        """Map each name that starts with any of `prefixes` to its address.

        Names are truncated to SHORT_NAME_LENGTH.
        """
        rows = find_candidate_rows(self.strings, self.name_offset, prefixes)
        return {
            name: address
            for offset, address in iterate_rows(self.name_offset[rows], self.address[rows])
            if (name := self.strings.read_name(offset, SHORT_NAME_LENGTH)).startswith(prefixes)
        }
