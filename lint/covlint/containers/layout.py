"""Validation that the parts of a file are in bounds and do not overlap."""

from itertools import pairwise

from covlint.containers.view import MalformedInputError, View


class ClaimedRanges:
    def __init__(self, view: View) -> None:
        self._view = view
        self._ranges: list[tuple[int, int, str]] = []

    def claim_range(self, offset: int, size: int, description: str) -> View:
        """Register a range for the overlap check and return its view.

        `description` names it in errors.
        """
        if size:
            self._ranges.append((offset, size, description))
        return self._view.read_view(offset, size, description)

    def require_no_overlap(self) -> None:
        for (offset, size, description), (next_offset, _, next_description) in pairwise(
            sorted(self._ranges)
        ):
            if offset + size > next_offset:
                raise MalformedInputError(
                    f"{description} overlaps {next_description}", self._view.start + next_offset
                )
