"""Universal (fat) Mach-O files, 32-bit and 64-bit. A slice may be an archive."""

from typing import NamedTuple

from covlint.containers.base import Format
from covlint.containers.detect import detect_format
from covlint.containers.layout import ClaimedRanges
from covlint.containers.machines import get_arch_family, get_slice_name
from covlint.containers.view import MalformedInputError, View, decode_integer

FAT_MAGIC_64 = 0xCAFEBABF
MAX_ALIGNMENT = 15  # as a power of two


class Slice(NamedTuple):
    name: str
    cpu: int
    contents: View

    def matches_declared_cpu(self) -> bool:
        """Return True if the contents are an archive, or Mach-O with the CPU type `cpu`."""
        slice_format, prefix = detect_format(self.contents), self.contents.read_prefix(8)
        if slice_format is Format.MACHO:
            return decode_integer(prefix[4:], ">" if prefix[0] == 0xFE else "<") == self.cpu
        return slice_format is Format.ARCHIVE


def is_same_arch(requested_arch: str, arch: str) -> bool:
    return get_arch_family(requested_arch) == get_arch_family(arch)


def read_slices(view: View) -> list[Slice]:
    """Return the slices of `view`.

    Like llvm-cov, reject the file if any entry is invalid, even that of an unselected slice.
    """
    magic, count = view.unpack_struct(">II", 0, "the universal header")
    row_format, row_size = (">IIQQI", 32) if magic == FAT_MAGIC_64 else (">5I", 20)
    layout = ClaimedRanges(view)
    header = layout.claim_range(0, 8 + count * row_size, "the list of slices")
    slices: dict[str, Slice] = {}
    for index in range(count):
        cpu, subtype, offset, size, alignment = view.unpack_struct(
            row_format, 8 + index * row_size, "a slice"
        )
        name = get_slice_name(cpu, subtype)
        if name in slices:
            raise MalformedInputError(f"there are two slices for {name}")
        slices[name] = Slice(name, cpu, layout.claim_range(offset, size, f"the {name} slice"))
        if offset < header.size:
            raise MalformedInputError(
                f"the {name} slice overlaps the list of slices", view.start + offset
            )
        if alignment > MAX_ALIGNMENT or offset % (1 << alignment):
            raise MalformedInputError(
                f"the {name} slice at offset {offset:#x} is not aligned to 2**{alignment}",
                view.start + offset,
            )
    if not slices:
        raise MalformedInputError("the universal binary has no slices")
    layout.require_no_overlap()
    return list(slices.values())
