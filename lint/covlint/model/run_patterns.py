"""The profile file patterns of `covlint run`, and the binaries for which each is exact."""

from collections.abc import Iterable

from covlint.containers.base import Format
from covlint.model.inputs.binary import Binary
from covlint.model.inputs.signature import compute_signatures
from covlint.model.matching.data_records import compute_binary_fingerprint

# At most four files for each binary. Processes add their counts to one under a lock.
POOLED_PATTERN = "%4m.profraw"
PER_PROCESS_PATTERN = "%m-%p.profraw"
# `%c` increments the counters in the mapped file without a lock, so processes cannot share one.
CONTINUOUS_PATTERN = "%m-%p%c.profraw"


def supports_continuous_mode(binary: Binary) -> bool:
    """Return whether `binary` shows that it can map its counters to the profile."""
    if binary.container is None:
        return False
    if binary.file.format is Format.MACHO:
        return bool(binary.container.page_aligned_counters)
    return bool(binary.container.runtime.relocates_counters)


def find_signature_collisions(writers: Iterable[Binary]) -> list[tuple[Binary, Binary]]:
    """Return the pairs of different `writers` for which `%m` has the same value."""
    first_writers: dict[int, Binary] = {}
    collisions = []
    for binary in writers:
        for signature in compute_signatures(binary)[-1:]:
            first = first_writers.setdefault(signature, binary)
            if first is not binary and _are_different_programs(first, binary):
                collisions.append((first, binary))
    return collisions


def _are_different_programs(first: Binary, second: Binary) -> bool:
    """Return whether the data records differ, or equal ones describe different source code."""
    return compute_binary_fingerprint(first) != compute_binary_fingerprint(second) or set(
        first.contents.selected_rows.tolist()
    ) != set(second.contents.selected_rows.tolist())


def select_pattern(writers: list[Binary], is_continuous: bool | None = None) -> str:
    """Return the pattern that gives exact counts for `writers`, in the fewest files.

    `is_continuous` is whether the binaries of the run will support `%c`; None tests `writers`.
    """
    if is_continuous is None:
        is_continuous = bool(writers) and all(map(supports_continuous_mode, writers))
    if is_continuous:
        return CONTINUOUS_PATTERN
    return PER_PROCESS_PATTERN if find_signature_collisions(writers) else POOLED_PATTERN
