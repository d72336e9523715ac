"""The cause and the fix for coverage sections that a linker script has moved."""

from collections.abc import Iterable

from covlint.model import Binary, Format, SectionRole
from covlint_rules._messages import REBUILD_FIX


def format_output_sections(roles: Iterable[SectionRole]) -> str:
    """Return the linker script statements that keep each of `roles` under its own name."""
    statements = (f"{role} : {{ KEEP(*({role})) }}" for role in roles)
    return f"`{' '.join(statements)}`"


def format_keep_section_fix(binary: Binary, *roles: SectionRole) -> str:
    """Return the fix for `binary`, from which an unknown step removed the sections `roles`."""
    fix = f"keep {' and '.join(roles)} in any strip or objcopy step"
    if binary.is_linked and binary.file.format is Format.ELF:
        fix += f", and in the linker script: {format_output_sections(roles)}"
    return fix


def explain_padding(binary: Binary, role: SectionRole) -> tuple[str | None, str]:
    """Return the cause (None if unknown) and the fix for what may be padding in section `role`."""
    if binary.file.format is Format.PE:
        return (
            "an incremental link padded the section, or the file is corrupt",
            f"link with `/INCREMENTAL:NO`; if that is already set, {REBUILD_FIX}",
        )
    if binary.is_linked and binary.file.format is Format.ELF:
        return (
            "a linker script pads the section, or the file is corrupt",
            f"if a linker script has {role}, reduce its output section to "
            f"{format_output_sections([role])}; otherwise {REBUILD_FIX}",
        )
    return None, REBUILD_FIX


def explain_renamed_sections(binary: Binary) -> tuple[str, str]:
    """Return the cause and the fix for `binary`, whose placement has renamed sections."""
    renamed = binary.placement.renamed
    locations = ", and ".join(f"{role} is in {name}" for role, name in renamed.items())
    missing_roles = [
        role
        for role in (SectionRole.COVMAP, SectionRole.COVFUN, SectionRole.NAMES)
        if role in renamed or (binary.placement.has_renamed_mapping and _is_missing(binary, role))
    ]
    return (
        f"a linker script or objcopy renamed sections that llvm-cov finds by name: {locations}",
        f"use these output sections in the linker script: {format_output_sections(missing_roles)}",
    )


def _is_missing(binary: Binary, role: SectionRole) -> bool:
    is_correlated = role is SectionRole.NAMES and binary.file.get_sections(SectionRole.COVNAMES)
    return not binary.file.get_sections(role) and not is_correlated
