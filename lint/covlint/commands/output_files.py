"""The overwrite guard of an output file that holds text."""

import os
from collections.abc import Callable

from covlint.support.outputs import Output
lazy from covlint.loading.discovery.kinds import BY_SUFFIX
lazy from covlint.loading.input_file import FileKind


def describe_text_output(path: str, kind: str, is_same_kind: Callable[[str], bool]) -> Output:
    """Return an `Output` that may replace a file that `is_same_kind` accepts, or an empty one."""

    def is_replaceable(path: str) -> bool:
        """An empty file, as `mktemp` creates it, has nothing to lose. An empty profile does."""
        return is_same_kind(path) if os.path.getsize(path) else get_kind_by_suffix(path) is None

    return Output(path, kind, is_replaceable)


def get_kind_by_suffix(path: str) -> FileKind | None:
    return BY_SUFFIX.get(os.path.splitext(path)[1].lower())
