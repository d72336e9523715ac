"""The names that a binary's names section lacks, and that were found elsewhere."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from covlint.model.records.names import NameTable
from covlint.support.arrays import NO_HASHES, Hashes, find_indexes, unite_values


@dataclass(frozen=True, kw_only=True, eq=False)
class RecoveredNames:
    """Every key is a name hash."""

    names: dict[int, bytes]
    hashes_with_counters: Hashes  # sorted; missing names whose functions nevertheless have counters
    counter_addresses: dict[int, int]  # only weak and inline functions keep a counter symbol
    debug_info_hashes: set[int]  # missing names that debug-info correlation stored in DWARF
    reached_guess_limit: bool = False  # the search stopped early, with names still missing

    @cached_property
    def _name_hashes(self) -> Hashes:
        return np.sort(np.fromiter(self.names, np.uint64))

    def complete_names(self, stored_names: NameTable, hashes: Hashes) -> list[bytes | None]:
        """Return the name of each of `hashes` in `stored_names`, or else the recovered one."""
        names = stored_names.lookup_names(hashes)
        if not self.names:
            return names
        pairs = zip(names, hashes.tolist(), strict=True)
        return [name or self.names.get(name_hash) for name, name_hash in pairs]

    def merge_names(self, shared: RecoveredNames, missing_hashes: Hashes) -> RecoveredNames:
        """Return a copy with the names and counters that `shared` has for `missing_hashes`."""

        def select_missing(sorted_hashes: Hashes) -> Hashes:
            return missing_hashes.compress(find_indexes(sorted_hashes, missing_hashes) >= 0)

        names = {key: shared.names[key] for key in select_missing(shared._name_hashes).tolist()}
        with_counters = select_missing(shared.hashes_with_counters)
        return replace(
            self,
            names=self.names | names,
            hashes_with_counters=unite_values(self.hashes_with_counters, with_counters),
        )


def make_empty_recovered_names() -> RecoveredNames:
    return RecoveredNames(
        names={}, hashes_with_counters=NO_HASHES, counter_addresses={}, debug_info_hashes=set()
    )
