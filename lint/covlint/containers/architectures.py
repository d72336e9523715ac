"""Selection of objects by `--arch`."""

from covlint.containers.base import Format
from covlint.containers.macho.universal import is_same_arch
from covlint.containers.objects import ObjectFile


def get_mismatched_arch(file: ObjectFile, requested_arch: str | None) -> str | None:
    """Return the architecture of `file` if llvm-cov would reject it for `requested_arch`, else
    None.

    The name of a slice must match exactly. Any other file, and a member of a slice's archive, only
    needs the same family.
    """
    if requested_arch and file.slice and file.slice != requested_arch:
        return file.slice
    if not requested_arch or (file.slice and not file.in_archive):
        return None
    arch = file.container.arch if file.container else ""
    # Mach-O has the same CPU type for Thumb and ARM; only a Thumb-only subtype's name differs.
    compared_arch = "arm" if file.format is Format.MACHO and arch == "armv6m" else arch
    return arch if arch and not is_same_arch(requested_arch, compared_arch) else None


def matches_arch(file: ObjectFile, requested_arch: str | None) -> bool:
    return get_mismatched_arch(file, requested_arch) is None


def select_slices(objects: list[ObjectFile], requested_arch: str | None) -> list[ObjectFile]:
    """Return the `objects` in the slice `requested_arch`.

    If there are none, return the first object, so that the mismatch is reported.
    """
    selected = [
        file for file in objects if not requested_arch or file.slice in (None, requested_arch)
    ]
    return selected or objects[:1]
