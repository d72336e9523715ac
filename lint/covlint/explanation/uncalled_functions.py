"""Explain a function whose entry count is 0."""

import re

from covlint.explanation.call_sites import CallFinder, CallSite, select_possible_calls
from covlint.explanation.decoded_function import DecodedFunction
from covlint.explanation.file_analysis import FileAnalysis
from covlint.explanation.function_paths import parse_function_path
from covlint.explanation.reasons import Explanation, Reason
from covlint.formats.mapping.block import RegionKind
from covlint.support.plurals import format_examples
from covlint.toolchain.function_names import get_file_prefix

_CONSTANT_FUNCTION = re.compile(
    rb"\bconst\s+(?:unsafe\s+)?(?:extern\s+)?fn\b|\bconst(?:expr|eval)\b|_CONSTEXPR"
)
_DESTRUCTOR_ATTRIBUTE = re.compile(rb"(?:__attribute__\s*\(\([^;{}]*?|gnu::)\b_*destructor_*\b")
_DECLARATION_START = re.compile(rb"[^({]*+")


def _get_declaration(analysis: FileAnalysis, function: DecodedFunction) -> bytes:
    """Return the code before the body of `function`; empty if that is not in the current text."""
    body, code = function.regions[0], analysis.code
    if body.file != analysis.file:
        return b""
    line, column = body.region.start
    # rustc starts a function at its signature, and clang at its body.
    signature = _DECLARATION_START.match(code.get_line_code(line), max(column - 1, 0))
    declaration = code.get_declaration(code.get_offset(body.region.start))
    return declaration + b" " + (signature[0] if signature else b"")


def is_constant_function(analysis: FileAnalysis, function: DecodedFunction) -> bool:
    """Return whether `function` is declared `const fn`, `constexpr` or `consteval`."""
    return bool(_CONSTANT_FUNCTION.search(_get_declaration(analysis, function)))


def _find_possible_calls(
    analysis: FileAnalysis, function: DecodedFunction, find_calls: CallFinder
) -> list[CallSite]:
    """Return the possible calls of `function` outside its own definition."""
    path, body = parse_function_path(function.name), function.regions[0]
    if not path.name.isidentifier():
        return []
    calls = select_possible_calls(
        find_calls(path.name.encode()), path, body.file, is_rust=analysis.is_rust
    )
    # Other source files can have a static function of the same name.
    is_local = analysis.language != "other" and get_file_prefix(function.symbol) is not None
    return [
        call
        for call in calls
        if (not function.contains_line(call.line) if call.file == body.file else not is_local)
    ]


def _format_locations(calls: list[CallSite]) -> str:
    return format_examples(list(dict.fromkeys(call.location for call in calls)))


def _describe_unexecuted_calls(calls: list[CallSite]) -> str:
    """Return a sentence to append about the `calls` on uncovered lines; empty if there is none."""
    if not (unexecuted := [call for call in calls if call.is_executed is False]):
        return ""
    return (
        f". Possible calls, matched by name, on lines with count 0: {_format_locations(unexecuted)}"
    )


def _explain_unused_function(name: str, calls: list[CallSite], *, is_constant: bool) -> Explanation:
    """Explain a function that has only placeholder records."""
    cause = f"the compiler emitted no code for {name}: no instrumented code uses it at run time"
    if not is_constant:
        cause += _describe_unexecuted_calls(calls)
        return Explanation(reason=Reason.UNUSED, cause=cause, fix="call it from a test")
    fix = "call it from a test at run time, for example through a function pointer"
    cause += ". The compiler may evaluate it at compile time, which is not counted"
    if constant_calls := [call for call in calls if call.is_executed is not False]:
        constant_calls.sort(key=lambda call: not call.is_executed)
        cause += f". Possible uses, matched by name: {_format_locations(constant_calls)}"
        return Explanation(reason=Reason.COMPILE_TIME, cause=cause, fix=fix)
    return Explanation(
        reason=Reason.UNUSED, cause=cause + _describe_unexecuted_calls(calls), fix=fix
    )


def explain_uncalled_function(
    analysis: FileAnalysis, function: DecodedFunction, find_calls: CallFinder, *, is_unused: bool
) -> Explanation:
    """Explain `function`. It `is_unused` if all of its instantiations are placeholders."""
    name, declaration = function.quoted_name, _get_declaration(analysis, function)
    regions = function.counted.regions
    if regions.execution_count[regions.kind == RegionKind.CODE].any():
        cause = (
            f"{name} has the entry count 0, but later code in it ran, so this line may have run "
            "too. __llvm_profile_reset_counters does that to a function that is running"
        )
        fix = "reset the counters only in a function whose coverage does not matter"
        return Explanation(reason=Reason.NEVER_RAN, cause=cause, fix=fix)
    if _DESTRUCTOR_ATTRIBUTE.search(declaration):
        cause = (
            f"{name} has the destructor attribute, so it may have run after the profile was "
            "written at exit"
        )
        fix = "compile with -mllvm -runtime-counter-relocation, and put %c in LLVM_PROFILE_FILE"
        return Explanation(reason=Reason.NEVER_RAN, cause=cause, fix=fix)
    calls = _find_possible_calls(analysis, function, find_calls)
    is_constant = is_constant_function(analysis, function)
    if is_unused:
        return _explain_unused_function(name, calls, is_constant=is_constant)
    cause = f"{name} was never called"
    if is_constant:
        cause += " at run time"
    if parse_function_path(function.name).name.startswith("~"):
        cause += ", unless for a global object: that is destroyed after the profile is written"
    return Explanation(reason=Reason.NEVER_RAN, cause=cause + _describe_unexecuted_calls(calls))
