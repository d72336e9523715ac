"""Message text for the rules on when a profile is written."""

import os
from itertools import filterfalse

from covlint.model import (
    CONTINUOUS_PATTERN,
    Binary,
    Format,
    SourcePosition,
    supports_continuous_mode,
)

RELOCATION_OPTION = "-runtime-counter-relocation"


def format_position(position: SourcePosition) -> str:
    """Return `NAME:LINE`. The base name is the same in every checkout."""
    return f"{os.path.basename(position.file)}:{position.line}"


def _format_continuous_flags(binary: Binary | None) -> str:
    """Return the build step after which `binary` supports `%c`. None selects that of clang."""
    clang_flags, rustc_flags = f"`-mllvm {RELOCATION_OPTION}`", f"`-Cllvm-args={RELOCATION_OPTION}`"
    if binary is None:
        return f"build with {clang_flags}"
    if binary.file.format is Format.MACHO:
        return "link with clang's -fprofile-instr-generate, which page-aligns the counters,"
    record_table = binary.contents.record_table
    is_rust = record_table.is_rust[record_table.start_file[binary.contents.selected_rows]]
    if not is_rust.any():
        return f"build with {clang_flags}"
    return f"build with {rustc_flags}" + ("" if is_rust.all() else f" (C: {clang_flags})")


def format_continuous_fix(binaries: list[Binary]) -> str:
    """Return the steps to enable `%c` for `binaries`, without the flag if they already have it."""
    fix = f"name the profiles `{CONTINUOUS_PATTERN}`, which stores each count at once"
    unsupported = next(filterfalse(supports_continuous_mode, binaries), None)
    if binaries and unsupported is None:
        return fix
    return f"{_format_continuous_flags(unsupported)} and {fix}"
