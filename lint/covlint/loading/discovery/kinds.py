"""Classify a file by its first bytes and its name."""

import os

from covlint.containers.base import Format
from covlint.containers.detect import detect_format
from covlint.containers.view import View
from covlint.formats import gcov
from covlint.formats.profile import text_lines
from covlint.formats.profile.magics import INDEXED_MAGIC, RAW_MAGICS
from covlint.formats.profile.unrelated import is_sample_or_heap_profile
from covlint.formats.scripts.syntax import detect_syntax
from covlint.loading.input_file import FileKind as FileKind

# HEAD_SIZE covers the first function name of a text profile; MAGIC_SIZE covers every magic number.
HEAD_SIZE, MAGIC_SIZE = 4096, 64
# ET_REL and MH_OBJECT, in both byte orders.
ELF_RELOCATABLE_TYPES = (b"\1\0", b"\0\1")
MACHO_OBJECT_TYPES = (b"\1\0\0\0", b"\0\0\0\1")


BY_SUFFIX = frozendict(
    {
        ".profraw": FileKind.RAW,
        ".profdata": FileKind.INDEXED,
        text_lines.SUFFIX: FileKind.INDEXED,
        ".gcno": FileKind.NOTES,
        ".gcda": FileKind.DATA,
    }
)


def is_text_profile(path: str, head: bytes) -> bool:
    """Return whether the file `path`, which starts with `head`, is a profile in text format."""
    if head.startswith(INDEXED_MAGIC):
        return False
    if path.lower().endswith(".profraw") and len(head) < HEAD_SIZE and text_lines.is_blank(head):
        return True
    return path.lower().endswith(text_lines.SUFFIX) or text_lines.has_text_profile_header(head)


def has_program_header(path: str, head: bytes) -> bool:
    """Return whether `head`, the start of a binary, is that of a program or a shared library."""
    match detect_format(View(path, head, 0, len(head))):
        case Format.ELF:
            return head[16:18] not in ELF_RELOCATABLE_TYPES
        case Format.MACHO:
            return head[12:16] not in MACHO_OBJECT_TYPES
        case Format.UNIVERSAL | Format.WASM:  # their headers do not have a file type
            return not path.lower().endswith((".o", ".a"))
        case _:
            return head.startswith(b"MZ")


def classify_file(path: str, head: bytes, is_explicit: bool) -> FileKind:
    """Return the kind of the file `path`, which starts with `head`.

    A script, or a text profile without a profile suffix, is recognised only if `is_explicit`.
    """
    if head[:8] in RAW_MAGICS:
        return FileKind.RAW
    suffix_kind = BY_SUFFIX.get(os.path.splitext(path)[1].lower())
    may_be_profile = is_explicit or suffix_kind in (FileKind.RAW, FileKind.INDEXED)
    if (may_be_profile or head[:8] == INDEXED_MAGIC) and is_sample_or_heap_profile(head):
        return FileKind.UNRELATED
    if head[:8] == INDEXED_MAGIC or (may_be_profile and is_text_profile(path, head)):
        return FileKind.INDEXED
    # Text can start with "gcda" too, so also require the `*` that ends the version field.
    if head[:4] in (*gcov.NOTES_MAGICS, *gcov.DATA_MAGICS) and b"*" in head[4:8]:
        return FileKind.NOTES if head[:4] in gcov.NOTES_MAGICS else FileKind.DATA
    if suffix_kind:
        return suffix_kind
    head = head[:MAGIC_SIZE]
    container = detect_format(View(path, head, 0, len(head)))
    if container is not Format.UNKNOWN or (head.startswith(b"MZ") and b"\0" in head):
        return FileKind.ELF if container is Format.ELF else FileKind.OTHER_BINARY
    return FileKind.SCRIPT if is_explicit and detect_syntax(path, head) else FileKind.UNKNOWN
