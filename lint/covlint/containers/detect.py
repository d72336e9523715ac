"""Detection of the container format from a file's first bytes."""

from covlint.containers.base import Format
from covlint.containers.machines import COFF_MACHINES
from covlint.containers.view import View

MAGICS = frozendict(
    {
        b"\x7fELF": Format.ELF,
        b"\xfe\xed\xfa\xce": Format.MACHO,
        b"\xfe\xed\xfa\xcf": Format.MACHO,
        b"\xce\xfa\xed\xfe": Format.MACHO,
        b"\xcf\xfa\xed\xfe": Format.MACHO,
        b"\0asm": Format.WASM,
        b"BC\xc0\xde": Format.BITCODE,
        b"\xde\xc0\x17\x0b": Format.BITCODE,
        b"!<arch>\n": Format.ARCHIVE,
        b"!<thin>\n": Format.ARCHIVE,
        b"<bigaf>\n": Format.ARCHIVE,
        b"llvmcovm": Format.COVMAPPING,
        b"\x01\xdf": Format.XCOFF,
        b"\x01\xf7": Format.XCOFF,
    }
)
COMPONENT_LAYER = b"\1\0"  # in a module, these bytes are the upper half of the version
BIGOBJ_CLASS = bytes.fromhex("c7a1bad1eebaa94baf20faf66aa4dcb8")
# A Java class file has the same magic as a universal binary, and its version in place of the slice
# count.
FIRST_JAVA_VERSION = 43


def detect_format(view: View) -> Format:
    prefix = view.read_prefix(64)
    if prefix[:4] == b"\0asm" and prefix[6:8] == COMPONENT_LAYER:
        return Format.WASM_COMPONENT
    for length in (4, 8, 2):
        if prefix[:length] in MAGICS:
            return MAGICS[prefix[:length]]
    if prefix[:4] in (b"\xca\xfe\xba\xbe", b"\xca\xfe\xba\xbf"):
        return (
            Format.UNIVERSAL if int.from_bytes(prefix[4:8]) < FIRST_JAVA_VERSION else Format.UNKNOWN
        )
    if prefix[:4] == b"\0\0\xff\xff":
        return Format.COFF if prefix[12:28] == BIGOBJ_CLASS else Format.IMPORT_STUB
    if prefix[:2] == b"MZ" and len(prefix) == 64:
        signature_offset = int.from_bytes(prefix[60:], "little")
        if (
            signature_offset + 4 <= view.size
            and view.read_bytes(signature_offset, 4, "the PE signature") == b"PE\0\0"
        ):
            return Format.PE
    return Format.COFF if _is_coff_object(view, prefix) else Format.UNKNOWN


def _is_coff_object(view: View, prefix: bytes) -> bool:
    """Return True if `view` is a COFF object.

    The 2-byte machine type is too weak as a magic number, so a second property must match.
    """
    machine, has_no_optional_header = int.from_bytes(prefix[:2], "little"), prefix[16:18] == b"\0\0"
    if machine in COFF_MACHINES and has_no_optional_header:
        return True
    return machine in COFF_MACHINES and view.find_bytes(b".lcovmap") >= 0
