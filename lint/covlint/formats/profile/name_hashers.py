"""Hash the function names of indexed and text profiles, which store them uncompressed."""

from collections.abc import Callable
from itertools import compress

import numpy as np

from covlint.formats.names import Chunk, EncodedNames, hash_names
from covlint.support.arrays import NO_HASHES, Hashes, find_indexes
from covlint.support.key_index import KeyIndex

# Returns LLVM's hash of each name.
type NameHasher = Callable[[list[bytes]], Hashes]


class NameHashCache:
    """Computes the MD5 hash of each distinct name once."""

    def __init__(self) -> None:
        self._index = KeyIndex()  # by Python's hash of a name, which is much cheaper
        self._hashes = NO_HASHES  # by id in `_index`, with spare capacity

    def hash_names(self, names: list[bytes]) -> Hashes:
        keys = np.fromiter(map(hash, names), np.int64, len(names)).view(np.uint64)
        ids, new_indexes = self._index.add_keys(keys)
        if (name_count := len(self._index.keys)) > len(self._hashes):
            self._hashes = np.resize(self._hashes, max(name_count, 2 * len(self._hashes)))
        new_names = map(names.__getitem__, new_indexes.tolist())
        self._hashes[name_count - len(new_indexes) : name_count] = hash_names(new_names)
        return self._hashes.take(ids)


class NameCollector:
    """Retains the names that have one of `selected_hashes`."""

    def __init__(self, selected_hashes: Hashes) -> None:
        self._selected_hashes = np.sort(selected_hashes)
        self.chunks: list[Chunk] = []

    def hash_names(self, names: list[bytes]) -> Hashes:
        hashes = hash_names(names)
        is_selected = find_indexes(self._selected_hashes, hashes) >= 0
        selected_names = list(compress(names, is_selected.tolist()))
        self.chunks += EncodedNames.from_names(selected_names, 0).chunks
        return hashes
