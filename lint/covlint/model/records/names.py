"""Look up names by hash. A chunk is decompressed only when one of its names is needed."""

from functools import cached_property

import numpy as np

from covlint.formats.names import SEPARATOR, EncodedNames
from covlint.support.arrays import (
    Hashes,
    Ints,
    Mask,
    argsort_stable,
    compute_offsets,
    find_indexes,
    iterate_rows,
    mark_missing,
    sort_hashes,
    take_or_default,
)

# Sorting the hashes takes as long as this many linear searches.
MAX_LINEAR_SEARCHES = 16


class NameTable:
    def __init__(self, names: EncodedNames) -> None:
        self._names, self.chunks = names, names.chunks
        self._indexed_chunks: dict[int, tuple[bytes, Ints] | None] = {}  # None after one use
        self._query_count = 0

    @cached_property
    def hashes(self) -> Hashes:
        return self._names.hashes

    @cached_property
    def _sorted(self) -> tuple[Hashes, Ints]:
        return sort_hashes(self.hashes)

    @property
    def sorted_hashes(self) -> Hashes:
        return self._sorted[0]

    @cached_property
    def _chunk_starts(self) -> Ints:
        return compute_offsets(np.array([len(chunk.hashes) for chunk in self.chunks], np.int64))

    def contains_hashes(self, hashes: Hashes) -> Mask:
        return find_indexes(self.sorted_hashes, hashes) >= 0

    def _find_file_indexes(self, hashes: Hashes) -> Ints:
        """Return the first index of each of `hashes` in `self.hashes`, or -1 if it is absent."""
        self._query_count += len(hashes)
        if self._query_count > MAX_LINEAR_SEARCHES or not len(self.hashes):
            return take_or_default(self._sorted[1], find_indexes(self.sorted_hashes, hashes), -1)
        indexes = np.array([(self.hashes == query).argmax() for query in hashes], np.int64)
        return mark_missing(indexes, self.hashes.take(indexes) != hashes)

    def lookup_names(self, hashes: Hashes) -> list[bytes | None]:
        """Return the name for each of `hashes`; None if it is absent."""
        file_indexes = self._find_file_indexes(hashes)
        order = argsort_stable(file_indexes)  # the absent names come first
        file_indexes = file_indexes.take(order)
        bounds = file_indexes.searchsorted(self._chunk_starts)
        names = np.full(len(hashes), None, object)
        for chunk in np.flatnonzero(np.diff(bounds)).tolist():
            rows, (text, separators) = slice(*bounds[chunk : chunk + 2]), self._index_chunk(chunk)
            indexes = file_indexes[rows] - self._chunk_starts[chunk]
            spans = iterate_rows(separators.take(indexes) + 1, separators.take(indexes + 1))
            chunk_names = (text[start:stop] for start, stop in spans)
            names[order[rows]] = np.fromiter(chunk_names, object, len(indexes))
        return list(names.tolist())

    def _index_chunk(self, chunk: int) -> tuple[bytes, Ints]:
        """Return the text of `chunk`, and the offsets before and after each of its names.

        The result is kept from the second use: all names together may take gigabytes.
        """
        if indexed := self._indexed_chunks.get(chunk):
            return indexed
        text = self.chunks[chunk].decompress_payload()
        separators = np.flatnonzero(np.frombuffer(text, np.uint8) == ord(SEPARATOR))
        indexed = text, np.concatenate(([-1], separators, [len(text)]))
        self._indexed_chunks[chunk] = indexed if chunk in self._indexed_chunks else None
        return indexed

    def get_name(self, name_hash: int) -> bytes | None:
        return self.lookup_names(np.array([name_hash], np.uint64))[0]
