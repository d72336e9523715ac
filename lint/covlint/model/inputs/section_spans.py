"""Convert file offsets to offsets in coverage sections."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, compress, repeat
from operator import add

from covlint.containers.base import Sections
from covlint.containers.view import align_to_8


class SectionSpans:
    def __init__(self, sections: Sections) -> None:
        # The sorted start, end, name and linked offset of the sections that have contents.
        self._spans: list[tuple[int, int, str, int]] = []
        for role, role_sections in sections.items():
            offsets, sizes = role_sections.offsets, role_sections.sizes
            linked_offsets = accumulate(map(align_to_8, sizes), initial=0)
            ends = map(add, offsets, sizes, strict=True)
            spans = zip(offsets, ends, repeat(role.value), linked_offsets, strict=False)
            self._spans += compress(spans, role_sections.has_contents)
        self._spans.sort()

    def locate_offsets(self, offsets: Iterable[int]) -> Iterator[tuple[str | None, int | None]]:
        """Yield the name of the section at each of the file `offsets`, and the offset in it.

        A section offset runs through all sections of one name, as if they were linked. Both are
        None outside the sections.
        """
        spans = self._spans
        start = stop = 0  # the range of offsets for which `name` and `shift` apply
        name, shift = "", 0
        for offset in offsets:
            if not start <= offset < stop:
                index = bisect_right(spans, (offset + 1,))
                if not index or offset > spans[index - 1][1]:
                    yield None, None
                    continue
                start, end, name, linked_offset = spans[index - 1]
                stop = min(end, spans[index][0]) if index < len(spans) else end
                shift = linked_offset - start
            yield name, offset + shift
