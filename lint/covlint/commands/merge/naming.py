"""Assign each function a unique stored name, which llvm-cov prints like the original name.

llvm-cov strips the function's first file and the byte after it from a name. So `/src/a.c:main` and
`/src/b.c:main` both print as `main`. Only two builds from the same files need a suffix.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

import numpy as np

from covlint.commands.merge.functions import (
    MergedFunctions,
    find_name_collisions,
    make_deduplication_keys,
)
from covlint.commands.merge.paths import OutputPaths
from covlint.coverage.original_names import SEPARATORS, look_up_names
from covlint.formats.names import hash_names
from covlint.model import FunctionId
from covlint.repair.changes import Action, Change, make_change
from covlint.rule import Violation
from covlint.support.arrays import Hashes, compute_offsets, iterate_rows


@dataclass(frozen=True, kw_only=True)
class AssignedNames:
    names: list[bytes]  # by function index
    hashes: Hashes
    changes: list[Change]


def _list_original_names(
    functions: MergedFunctions, recovered_names: dict[int, bytes]
) -> list[bytes]:
    hashes, recovered_names = functions.names.hashes, recovered_names | functions.names.by_hash
    stored_names = look_up_names(functions.binaries, hashes)
    return [
        name or recovered_names[name_hash]
        for name, name_hash in zip(stored_names, hashes.tolist(), strict=True)
    ]


def _generate_candidate_names(path: bytes, printed_name: bytes) -> Iterator[bytes]:
    """Yield stored names that llvm-cov prints as `printed_name`, then numbered ones."""
    yield from (b"%s%c%s" % (path, separator, printed_name) for separator in SEPARATORS)
    yield from (b"%s:%s.%d" % (path, printed_name, suffix) for suffix in count(2))


def assign_unique_names(
    functions: MergedFunctions, paths: OutputPaths, recovered_names: dict[int, bytes]
) -> AssignedNames:
    """Return unique names for `functions`.

    `recovered_names` maps a hash to a name that no input stores.
    """
    record_table, names = functions.record_table, _list_original_names(functions, recovered_names)
    hashes, colliding = functions.names.hashes.copy(), find_name_collisions(functions.names.hashes)
    files, file_counts = record_table.get_file_lists(functions.rows[colliding])
    keys = make_deduplication_keys(
        record_table, functions.rows[colliding], hashes[colliding], paths
    )

    used_names, seen_names = set(names) if len(colliding) else set(), set()
    build_counts: Counter[int] = Counter()
    candidates_by_name: dict[tuple[bytes, bytes], Iterator[bytes]] = {}
    renamed_indexes, changes = [], []
    for index, key, file in iterate_rows(colliding, keys, files[compute_offsets(file_counts)[:-1]]):
        name, path = names[index], paths.encoded[file]
        build_counts[key] += 1
        if name not in seen_names:
            seen_names.add(name)
            continue
        printed_name = name[len(path) + 1 :] if name.startswith(path) else name
        message = "shares its name with another function, and still prints the same"
        if build_counts[key] > 1:
            printed_name += b".%d" % build_counts[key]
            message = f"is built in several ways, and this build prints with .{build_counts[key]}"
        candidates = candidates_by_name.setdefault(
            (path, printed_name), _generate_candidate_names(path, printed_name)
        )
        names[index] = next(candidate for candidate in candidates if candidate not in used_names)
        used_names.add(names[index])
        renamed_indexes.append(index)
        location = functions.get_binary(index).get_location()
        function = FunctionId(int(hashes[index]), name)
        changes.append(
            make_change(
                Action.RENAMED,
                Violation(
                    message=message,
                    location=location,
                    function=function,
                    position=functions.get_position(index),
                ),
            )
        )
    hashes[np.array(renamed_indexes, np.int64)] = hash_names(
        names[index] for index in renamed_indexes
    )
    return AssignedNames(names=names, hashes=hashes, changes=changes)
