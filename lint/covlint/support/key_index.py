"""A hash table that works on whole columns of keys."""

import os

import numpy as np

from covlint.support.arrays import Hashes, Ints

EMPTY_SLOT = -1


class KeyIndex:
    """Assigns consecutive ids to 64-bit keys, in order of first occurrence."""

    def __init__(self) -> None:
        self._size = 0
        self._keys = np.empty(0, np.uint64)  # indexed by id, with spare capacity
        self._slots = np.empty(0, np.int32)  # an id or EMPTY_SLOT; twice the capacity
        # Random, so that no input can force collisions. The ids do not depend on it.
        self._multiplier = np.uint64(int.from_bytes(os.urandom(8)) | 1)

    @property
    def keys(self) -> Hashes:
        return self._keys[: self._size]

    def add_keys(self, keys: Hashes) -> tuple[Ints, Ints]:
        """Insert `keys`. Return the id of each, and the indexes in `keys` of the new keys.

        All are appended as if they were new. Probing then finds the key itself or an earlier
        duplicate.

        | existing keys | `keys` | spare capacity |
        0               start    stop
        """
        start, stop = self._size, self._size + len(keys)
        self.reserve_capacity(stop)
        self._keys[start:stop] = keys
        ids, slots = self._insert_keys(start, stop)
        new_indexes = (ids == np.arange(start, stop, dtype=np.int32)).nonzero()[0]
        self._size += len(new_indexes)
        if 0 < len(new_indexes) < len(keys):  # remove the gaps that duplicates left
            compacted_ids = np.empty(len(keys), np.int32)
            compacted_ids[new_indexes] = np.arange(start, self._size)
            is_new = ids >= start
            ids[is_new] = compacted_ids[ids[is_new] - start]
            self._keys[start : self._size] = keys[new_indexes]
            self._slots[slots[new_indexes]] = ids[new_indexes]
        return ids, new_indexes

    def reserve_capacity(self, min_capacity: int) -> None:
        """Grow the table, so that adding up to `min_capacity` keys in all does not rehash it."""
        if min_capacity <= len(self._keys):
            return
        existing_keys = self.keys
        capacity = max(1 << min_capacity.bit_length(), 4 * len(self._keys), 1024)
        self._keys = np.empty(capacity, np.uint64)
        self._keys[: self._size] = existing_keys
        self._slots = np.full(2 * capacity, EMPTY_SLOT, np.int32)
        self._insert_keys(0, self._size)

    def _insert_keys(self, start: int, stop: int) -> tuple[Ints, Ints]:
        """Probe linearly for each of `_keys[start:stop]`, up to an equal key or an empty slot.

        Return the id in each key's final slot, and the index of that slot.
        """
        keys, slot_mask = self._keys[start:stop], len(self._slots) - 1
        slots = (keys * self._multiplier >> np.uint64(64 - slot_mask.bit_length())).view(np.int64)
        ids = self._slots.take(slots)
        # A key that is already in the table is usually in its first slot.
        pending = ((ids == EMPTY_SLOT) | (self._keys.take(ids) != keys)).nonzero()[0]
        keys, probed_slots = keys.take(pending), slots.take(pending)
        while len(pending):
            slot_ids = self._slots.take(probed_slots)
            # Reversed, so that the first of several equal keys is written last.
            if len(inserted := pending[slot_ids == EMPTY_SLOT][::-1]):
                self._slots[slots[inserted]] = start + inserted
                slot_ids = self._slots.take(probed_slots)
            ids[pending] = slot_ids
            pending = pending[self._keys.take(slot_ids) != keys]
            keys = self._keys[start + pending]
            slots[pending] = probed_slots = slots[pending] + 1 & slot_mask
        return ids, slots
