"""Allocator tuning. Only for covlint's processes (the command and its workers), not API callers."""

import sys
lazy import ctypes

# The value for glibc's M_MMAP_THRESHOLD. A higher one saves little time, and costs each worker
# memory.
MMAP_THRESHOLD_BYTES = 8 << 20
MAX_MMAP_THRESHOLD_BYTES = 31 << 20  # just below glibc's limit
_is_tuned = False


def raise_mmap_threshold() -> None:
    """Make glibc reuse freed blocks of up to `MMAP_THRESHOLD_BYTES`.

    glibc unmaps a freed block above the threshold, so the next array causes new page faults.
    Freeing such a block raises the dynamic threshold to its size; see mallopt(3).
    """
    global _is_tuned
    _is_tuned = True
    bytes(MMAP_THRESHOLD_BYTES)


def keep_large_blocks() -> None:
    """Raise the threshold to its limit, if this process has called `raise_mmap_threshold`.

    Call this after the workers have exited, when memory is below its peak.
    """
    if _is_tuned:
        bytes(MAX_MMAP_THRESHOLD_BYTES)


def release_freed_memory() -> None:
    """Return the free pages of glibc's heap to the system. `free` returns only those at its end."""
    if _is_tuned and sys.platform == "linux":
        getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # musl has no such function
