"""Helpers for the readers that use lief. Importing lief takes half a second."""

from collections.abc import Iterable

import lief

from covlint.containers.view import MAX_NAME_LENGTH
from covlint.support.errors import CovlintError, LimitError

MAX_OVERLAP_FACTOR = 16

lief.logging.disable()


def make_unreadable_error(part: str) -> CovlintError:
    """Return the error for a `part` that passes LLVM's checks but that lief cannot parse."""
    return CovlintError(f"covlint cannot read the {part} of this file, though llvm-cov may")


def check_overlap_limit(ranges: Iterable[tuple[int, int]], input_size: int) -> None:
    """Raise LimitError if `ranges`, as (offset, size), cover `input_size` bytes too many times.

    lief copies each range that is within its input, regardless of overlap.
    """
    copied_size = sum(
        min(size, input_size - offset) for offset, size in ranges if offset < input_size
    )
    if copied_size > MAX_OVERLAP_FACTOR * input_size:
        raise LimitError(
            f"the file's sections overlap: {copied_size:,} bytes in total exceeds the limit of "
            f"{MAX_OVERLAP_FACTOR} times {input_size:,}"
        )


def get_raw_name(lief_object: object, attribute: str = "name") -> bytes:
    """Return `attribute` of `lief_object` as bytes.

    For a name that is not UTF-8, some lief properties return bytes and others raise.
    """
    try:
        name: str | bytes = getattr(lief_object, attribute)
    except UnicodeDecodeError as error:
        name = error.object
    return (name.encode() if isinstance(name, str) else name)[:MAX_NAME_LENGTH]
