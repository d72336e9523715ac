"""Explain why no mapping names a file. Adding it to the build is the fix in only one case."""

import os
import re

from covlint.explanation import wording
from covlint.explanation.reasons import Explanation, Reason
from covlint.model import Binary, Build
from covlint.model.ownership import get_base_name
from covlint.source.definitions import find_function_names, has_macro_invocation
from covlint.source.excerpts import read_lines
from covlint.source.lexer import strip_comments_and_literals
from covlint.support.escaping import decode_text
from covlint.toolchain.languages import detect_language

_COVERAGE_OFF = re.compile(rb"#(!?)\[[^\]]{0,200}?\bcoverage\s*\(\s*off\b")


def _find_generated_source(build: Build, name: str) -> str | None:
    """Return a source with `#line` directives for `name`, as bison and flex write, or None."""
    encoded_name = os.fsencode(name)
    directive = re.compile(
        rb'\s*#\s*(?:line\s+)?\d+\s+"(?:[^"]*[/\\])?%s"' % re.escape(encoded_name)
    )
    for source in build.sources.files.values():
        has_same_name = get_base_name(source.expected_path) == name
        if not has_same_name and any(
            map(directive.match, read_lines(source.resolved_path, required_text=encoded_name))
        ):
            return source.resolved_path
    return None


def _find_binary_with_unit(build: Build, name: str) -> Binary | None:
    """Return a binary whose symbols name a unit `name`, unless a mapped source has that name."""
    if name in map(get_base_name, build.record_table.paths):
        return None
    for binary in build.plan.reported_binaries:
        units = binary.container.unit_names if binary.container else ()
        if any(get_base_name(decode_text(unit_name)) == name for unit_name in units):
            return binary
    return None


def explain_unmapped_file(build: Build, path: str) -> Explanation:
    name, language, lines = get_base_name(path), detect_language(path), read_lines(path)
    if generated_path := _find_generated_source(build, name):
        display_path = wording.strip_working_directory(generated_path)
        cause = f"{display_path} is generated from it, and llvm-cov ignores #line"
        return Explanation(
            reason=Reason.NOT_BUILT, cause=cause, fix=f"ask about {get_base_name(generated_path)}"
        )
    code, syntax = b"\n".join(lines), "c++" if language == "other" else language
    if language == "rust" and (
        attribute := _COVERAGE_OFF.search(strip_comments_and_literals(code))
    ):
        subject = "the module" if attribute[1] else "some or all functions"
        return Explanation(
            reason=Reason.NOT_INSTRUMENTED if attribute[1] else Reason.NOT_BUILT,
            cause=f"it has no mapping, and `coverage(off)` disables that for {subject}",
            fix="remove that attribute, if the code should be measured",
        )
    if lines and not (find_function_names(code, syntax) or has_macro_invocation(code, syntax)):
        return Explanation(
            reason=Reason.NOT_BUILT, cause="it defines no function, so it has nothing to count"
        )
    if language == "rust":
        return Explanation(
            reason=Reason.NOT_BUILT,
            cause="no coverage mapping names it. Possible causes: `#[cfg]` leaves it out, its "
            "target was not built, or a parent module has `#[coverage(off)]`",
            fix="check the attributes of its `mod` item, and the built features and targets",
        )
    binary = _find_binary_with_unit(build, name)
    if binary is None:
        return wording.STATIC_EXPLANATIONS[Reason.NOT_BUILT]
    # `check` reports any source that lacks the flags, except a dependency.
    is_vendored = build.sources.project_roots.is_vendored(path)
    return Explanation(
        reason=Reason.NOT_INSTRUMENTED if is_vendored else Reason.NOT_BUILT,
        cause=f"it went into {binary.label} without a mapping: #if leaves out all its functions, "
        "or it was compiled without the coverage flags",
    )
