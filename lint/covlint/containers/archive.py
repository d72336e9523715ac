"""ar archives: GNU, BSD, thin, AIX, `.lib` and rlib."""

import os
from collections.abc import Iterator

from covlint.containers.view import MalformedInputError, View

MAGIC, THIN_MAGIC, AIX_MAGIC = b"!<arch>\n", b"!<thin>\n", b"<bigaf>\n"
HEADER_SIZE, AIX_HEADER_SIZE = 60, 112
LONG_NAMES = b"//"
SYMBOL_TABLE_NAMES = (b"/", b"/SYM64/", b"/<ECSYMBOLS>/", b"/<XFGHASHMAP>/")
BSD_SYMBOL_TABLE_NAMES = (
    b"__.SYMDEF",
    b"__.SYMDEF SORTED",
    b"__.SYMDEF_64",
    b"__.SYMDEF_64 SORTED",
)


def _parse_decimal(field: bytes, header_offset: int) -> int:
    """Return the value of the space-padded `field`. `header_offset` is reported in an error."""
    if not field.rstrip(b" ").isdigit():
        raise MalformedInputError(
            f"an archive member's header is malformed: {field.rstrip()!r} is not a number",
            header_offset,
        )
    return int(field)


def _parse_short_name(field: bytes) -> bytes:
    """Return the name in `field`. A special name ends at a space, a file name at a slash."""
    if field.startswith((b"/", b"#1/")):
        return field.partition(b" ")[0]
    return field.partition(b"/")[0].rstrip(b" ")


def _read_long_name(names: View | None, name_offset: int, header_offset: int) -> bytes:
    """Return the name at `name_offset` in the long name table `names`, which is None if absent."""
    if names is None or name_offset >= names.size:
        raise MalformedInputError(
            f"an archive member's name offset {name_offset} is outside the table of names",
            header_offset,
        )
    name = names.read_name(name_offset)
    name, newline, _ = name.partition(b"\n")
    is_null_terminated = not newline and name_offset + len(name) < names.size  # as in a `.lib`
    if not (is_null_terminated or (newline and name.endswith(b"/"))):
        raise MalformedInputError("an archive member's name is not terminated", header_offset)
    return name


def _iterate_aix_members(view: View) -> Iterator[tuple[str, View]]:
    """Yield each member's name and contents. The headers form a linked list."""
    offset, last_offset = (
        _parse_decimal(field, view.start)
        for field in view.unpack_struct("68x20s20s", 0, "the header")
    )
    visited_offsets = set()
    while offset and offset not in visited_offsets:
        visited_offsets.add(offset)
        fields = view.unpack_struct("20s20s68x4s", offset, "an archive member's header")
        size, next_offset, name_size = (
            _parse_decimal(field, view.start + offset) for field in fields
        )
        name = view.read_bytes(offset + AIX_HEADER_SIZE, name_size, "an archive member's name")
        contents_offset = offset + AIX_HEADER_SIZE + name_size + name_size % 2 + len(b"`\n")
        yield os.fsdecode(name), view.read_view(contents_offset, size, "an archive member")
        offset = 0 if offset == last_offset else next_offset


def iterate_members(view: View) -> Iterator[tuple[str, View | None]]:
    """Yield each member's name and contents.

    In a thin archive, the name is a path and the contents are None.
    """
    return (
        _iterate_aix_members(view)
        if view.read_prefix(8) == AIX_MAGIC
        else _iterate_ar_members(view)
    )


def _iterate_ar_members(view: View) -> Iterator[tuple[str, View | None]]:
    is_thin = view.read_prefix(8) == THIN_MAGIC
    long_names = None
    offset = len(MAGIC)
    while offset < view.size:
        header_offset = view.start + offset
        name, size_field, terminator = view.unpack_struct(
            "16s32x10s2s", offset, "an archive member's header"
        )
        if terminator != b"`\n":
            raise MalformedInputError(
                "an archive member's header is malformed: invalid terminator", header_offset
            )
        name, size = _parse_short_name(name), _parse_decimal(size_field, header_offset)
        offset += HEADER_SIZE
        is_table = name == LONG_NAMES or name in SYMBOL_TABLE_NAMES
        contents = None
        if is_table or not is_thin:
            contents = view.read_view(offset, size, "an archive member")
            offset += size + size % 2
        if is_table:
            long_names = contents if name == LONG_NAMES else long_names
            continue
        if name.startswith(b"#1/") and contents:
            name_length = _parse_decimal(name[3:], header_offset)
            name = contents.read_bytes(0, name_length, "an archive member's name").rstrip(b"\0")
            contents = contents.read_view(name_length, size - name_length, "an archive member")
        elif name.startswith(b"/"):
            name = _read_long_name(
                long_names, _parse_decimal(name[1:], header_offset), header_offset
            )
        if name not in BSD_SYMBOL_TABLE_NAMES:
            yield os.fsdecode(name.removesuffix(b"/").replace(b"\0", b"")), contents
    if offset > view.size:
        raise MalformedInputError(
            "the archive lacks its last byte of padding", view.start + view.size
        )
