"""Predicates for the pattern rules, and construction of the corrected pattern."""

import re

from covlint.model import Binary, Build, Format, PatternOrigin, PatternUse
from covlint.rule import Outcome, Violation


def lacks_relocation(binary: Binary) -> bool | None:
    """Return whether `binary` lacks counter relocation, or None if it is stripped.

    Darwin maps the counters without relocation, so the result is False for Mach-O.
    """
    if binary.container is None or binary.file.format is Format.MACHO:
        return False
    relocates = binary.container.runtime.relocates_counters
    return None if relocates is None else not relocates


def lacks_alignment(binary: Binary) -> bool:
    """Return whether a Mach-O `binary` lacks the page alignment to map its counters in place."""
    if binary.container is None or binary.file.format is not Format.MACHO:
        return False
    return not binary.container.page_aligned_counters


def _has_rust_functions(binary: Binary) -> bool:
    functions = binary.get_functions()
    return bool(functions.record_table.is_rust[functions.start_file].any())


def format_relocation_flags(binary: Binary) -> str:
    """Return the flags, in backticks, with which the compiler of `binary` relocates counters."""
    prefix = "-Cllvm-args=" if _has_rust_functions(binary) else "-mllvm "
    return f"`{prefix}-runtime-counter-relocation`"


def format_linker_flags(binary: Binary, flags: list[str]) -> str:
    """Return the linker's `flags`, in backticks, as the compiler of `binary` accepts them."""
    prefix = "-Clink-arg=-Wl," if _has_rust_functions(binary) else "-Wl,"
    return f"`{' '.join(prefix + flag for flag in flags)}`"


def lacks_tmpdir(use: PatternUse, build: Build) -> bool:
    """Return whether TMPDIR is known to be unset. The environment of a script is unknown."""
    return use.origin is not PatternOrigin.SCRIPT and build.options.tmpdir is None


def has_specifier_in_directory(use: PatternUse, specifier: str) -> bool:
    return bool(re.search(r"\0.*[/\\]", use.pattern.expand_specifiers({specifier: "\0", "t": "/"})))


def has_multiple_modules(writers: list[Binary]) -> bool:
    """Return whether one process may load more than one of `writers`."""
    has_library = any(binary.container and binary.container.shared_library for binary in writers)
    return len(writers) > 1 and has_library


def shares_one_mapping(use: PatternUse) -> bool:
    """Return whether `%c` maps several modules of one process onto the same file."""
    count_specifier = use.pattern.count_specifier
    # Darwin's runtime gives each module its own part of the file.
    writers = [binary for binary in use.writers if binary.file.format is not Format.MACHO]
    return bool(count_specifier("c")) and not count_specifier("m") and has_multiple_modules(writers)


def _remove_unusable_specifiers(use: PatternUse, build: Build) -> PatternUse:
    """Return `use` without the specifiers that the runtime would reject or drop."""
    if not use.dialect.supports_large_pools:
        use = use._replace(text=re.sub(r"%\d\d+m", "%9m", use.text))
    if "x" not in use.dialect.specifiers:
        use = use._replace(text=re.sub(r"%\d+x", "", use.text))
    unusable = {
        "?": True,
        "b": not all(binary.build_id for binary in use.writers),
        "c": any(lacks_relocation(binary) or lacks_alignment(binary) for binary in use.writers),
        "t": lacks_tmpdir(use, build),
    }
    text = ""
    # Iterate in reverse, so that the last of two equal specifiers is kept.
    for token in reversed(use.pattern.tokens):
        is_in_directory = text.startswith("/")
        if not unusable.get(token.specifier):
            text = token.text + text
            unusable[token.specifier] = token.specifier in ("m", "c")
        elif token.specifier == "t":
            text = ("." if is_in_directory else "./") + text
        elif is_in_directory:
            text = "profiles" + text
    return use._replace(text=text)


def _correct_pattern(use: PatternUse, build: Build, extra_specifiers: str = "") -> str:
    """Return the closest pattern to `use` that passes all rules, with `extra_specifiers` added."""
    use = _remove_unusable_specifiers(use, build)
    count_specifier = use.pattern.count_specifier
    if not count_specifier("m"):
        needs_multiple_directories = has_specifier_in_directory(
            use, "p"
        ) or has_specifier_in_directory(use, "b")
        if not count_specifier("p") or needs_multiple_directories or shares_one_mapping(use):
            extra_specifiers += "-%m"
        elif build.options.shared_storage and not count_specifier("h"):
            extra_specifiers += "-%h"
    text = re.sub(r"(\.\w+)?$", lambda suffix: extra_specifiers + suffix[0], use.text, count=1)
    text = re.sub(r"(^|/)-(?=%)|-+(?=[-.])", r"\1", text)  # remove redundant dashes
    return use.directory + (text.replace("%", "%%") if use.doubles_percent else text)


def make_pattern_violation(
    use: PatternUse,
    build: Build,
    message: str,
    other_fix: str = "",
    outcome: Outcome | None = None,
    extra_specifiers: str = "",
    cause: str | None = None,
) -> Violation:
    """Return a violation whose fix is `other_fix` followed by the corrected pattern."""
    built_in = f" built into {use.location.path}" if use.origin is PatternOrigin.BINARY else ""
    fix = f"{other_fix}use `{_correct_pattern(use, build, extra_specifiers)}`"
    if use.is_named_later:
        fix += ", and update the later commands that refer to this file"
    subject = f"the pattern `{use.directory}{use.text}`{built_in}"
    return Violation(
        message=message,
        location=use.location,
        position=use.position,
        cause=cause,
        fix=fix,
        outcome=outcome,
        subject=subject,
    )
