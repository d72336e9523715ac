"""Detection of the profile runtime from a linked file's symbols and constants."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from covlint.containers.base import Runtime
from covlint.containers.view import MAX_NAME_LENGTH, SHORT_NAME_LENGTH, View, decode_integer

PREFIX = b"__llvm_profile_"
VERSION, PATTERN = PREFIX + b"raw_version", PREFIX + b"filename"
BIAS, DEFAULT_BIAS = PREFIX + b"counter_bias", PREFIX + b"counter_bias_default"
# A program defines this symbol to declare that it writes the profile itself.
RUNTIME_HOOK = PREFIX + b"runtime"
# Only the runtime defines these. The compiler can also define the variables above.
RUNTIME_FUNCTIONS = tuple(
    PREFIX + name for name in (b"write_buffer", b"write_file", b"get_version", b"begin_counters")
)
COUNTERS_ACCESSOR = PREFIX + b"begin_counters"
ENVIRONMENT_VARIABLE = b"LLVM_PROFILE_FILE"
MESSAGE_PREFIX, WARNING_PREFIX = b"LLVM Profile ", b"LLVM Profile Warning: "
# A runtime has a warning for a specifier only if it supports that specifier.
SPECIFIER_WARNINGS = frozendict(
    {
        "t": b"Unable to get the TMPDIR",
        "b": b"Unable to get binary ID",
        "x": b"%%x specifier",
    }
)
# If this many messages are near ENVIRONMENT_VARIABLE, the runtime's strings are contiguous.
MIN_CLUSTER_MESSAGES, CLUSTER_RADIUS, SEARCH_RADIUS = 8, 2 << 10, 128 << 10


class MemoryRange(NamedTuple):
    """A section as it is mapped into memory."""

    address: int
    size: int
    contents: View | None  # None if it is all zeros
    has_strings: bool


def _read_variable(memory: list[MemoryRange], address: int | None, size: int) -> bytes | None:
    """Return the initial `size` bytes at `address`, or None if that is None or is not mapped."""
    if address is None:
        return None
    for section in memory:
        offset = address - section.address
        if 0 <= offset < section.size:
            if section.contents is None or offset >= section.contents.size:
                return bytes(size)
            return section.contents.clip_view(offset, size).read_prefix(size)
    return None


def _find_messages(memory: list[MemoryRange]) -> View | None:
    """Return the part of the file that contains the runtime's messages, or None if it has none."""
    searched_size = 0
    for section in sorted(memory, key=lambda section: not section.has_strings):
        strings = section.contents
        if strings is None:
            continue
        searched_size += strings.size
        if searched_size > len(strings.data):
            return None  # sections overlap, and searching them all would take too long
        # The runtime is linked after the program's objects, so search from the end.
        if (offset := strings.find_last_bytes(ENVIRONMENT_VARIABLE)) >= 0:
            window = strings.clip_view(offset - CLUSTER_RADIUS, 2 * CLUSTER_RADIUS)
            if window.read_prefix(window.size).count(MESSAGE_PREFIX) >= MIN_CLUSTER_MESSAGES:
                return strings.clip_view(offset - SEARCH_RADIUS, 2 * SEARCH_RADIUS)
            return strings
    return None


def _detect_specifiers(messages: View) -> str:
    """Return the letters of the optional specifiers that have a warning in `messages`."""
    warnings = [
        messages.read_name(offset + len(WARNING_PREFIX), SHORT_NAME_LENGTH)
        for offset in messages.find_all_bytes(WARNING_PREFIX)
    ]
    return "".join(
        letter
        for letter, prefix in SPECIFIER_WARNINGS.items()
        if any(warning.startswith(prefix) for warning in warnings)
    )


def read_runtime(
    variables: dict[bytes, int],
    list_functions: Callable[[], Iterable[bytes]],
    memory: list[MemoryRange],
    byte_order: str,
    hosted: bool,
) -> Runtime:
    """Return the properties of the runtime in `memory`.

    `variables` (addresses by name) and `list_functions` provide the defined symbols that start with
    PREFIX. A file that is not `hosted` by an operating system may have a custom runtime.
    """
    messages = _find_messages(memory)
    is_linked: bool | None = True
    if not messages and set(list_functions()).isdisjoint(RUNTIME_FUNCTIONS):
        is_linked = False if hosted and RUNTIME_HOOK not in variables else None
    version_bytes = _read_variable(memory, variables.get(VERSION), 8)
    pattern = _read_variable(memory, variables.get(PATTERN), MAX_NAME_LENGTH)
    has_custom_bias = variables.get(BIAS) not in (None, variables.get(DEFAULT_BIAS))
    return Runtime(
        version_word=decode_integer(version_bytes, byte_order) if version_bytes else None,
        pattern=None if pattern is None else pattern.partition(b"\0")[0],
        relocates_counters=has_custom_bias if version_bytes else None,
        is_linked=is_linked,
        specifiers=_detect_specifiers(messages) if messages else "",
        finds_sections_by_bounds=bool(messages),
    )
