"""Find the counterpart in the head of each source of the base."""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from covlint.coverage.comparison.matching import match_similar_groups
from covlint.coverage.comparison.snapshot import Snapshot, Source
from covlint.coverage.comparison.text_table import UNMATCHED, mark_distinctive_lines
from covlint.support.arrays import NO_INTS, Hashes, Ints, iterate_rows

MIN_RENAME_SIMILARITY = 0.5


def pair_sources(
    base: Snapshot, head: Snapshot, find_unbuilt_source: Callable[[Source], Source | None]
) -> tuple[Snapshot, Ints]:
    """Return `head` with its unbuilt sources, and the counterpart of each base source, or -1.

    `find_unbuilt_source` returns the current version of a source that no input of the head has.
    """
    index_by_identity = {source.identity: index for index, source in enumerate(head.sources)}
    partners = [index_by_identity.get(source.identity, UNMATCHED) for source in base.sources]
    # A generated source may have moved to another build directory, while the old one remains.
    new_by_text = defaultdict[bytes | None, deque[int]](deque)
    for index in _list_new_sources(head, partners):
        new_by_text[head.sources[index].line_digests].append(index)
    head_sources = list(head.sources)
    for index, source in enumerate(base.sources):
        if partners[index] != UNMATCHED:
            continue
        if source.line_digests and new_by_text[source.line_digests]:
            partners[index] = new_by_text[source.line_digests].popleft()
        elif unbuilt_source := find_unbuilt_source(source):
            partners[index] = len(head_sources)
            head_sources.append(unbuilt_source)
    deleted = [index for index, partner in enumerate(partners) if partner == UNMATCHED]
    renames = match_similar_groups(
        _list_lines(base, deleted),
        _list_lines(head, _list_new_sources(head, partners) if deleted else []),
        MIN_RENAME_SIMILARITY,
    )
    for base_index, head_index in iterate_rows(*renames):
        partners[base_index] = head_index
    return replace(head, sources=head_sources), np.array(partners, np.int64)


def _list_new_sources(head: Snapshot, partners: Sequence[int]) -> list[int]:
    return sorted(set(range(len(head.sources))).difference(partners))


def _list_lines(snapshot: Snapshot, sources: list[int]) -> tuple[Ints, Hashes]:
    """Return the source index and the digest of each distinctive line of `sources`."""
    texts = [snapshot.sources[source].digests for source in sources]
    digests = np.concatenate([NO_INTS, *texts]).astype(np.uint32)
    groups = np.array(sources, np.int64).repeat([len(text) for text in texts])
    is_distinctive = mark_distinctive_lines(digests)
    return groups[is_distinctive], digests[is_distinctive].astype(np.uint64)
