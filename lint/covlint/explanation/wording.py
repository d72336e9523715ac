"""The explanations for the reasons that are not rules."""

import os
import re

from covlint.explanation.reasons import Explanation, Reason
from covlint.model import Binary, Build
from covlint.model.missing import UninstrumentedSource
from covlint.support.plurals import format_examples
from covlint.toolchain.short_names import ELLIPSIS, MAX_HEADLINE_NAME_LENGTH, shorten_name
lazy from covlint_rules.build._profile_causes import MissingProfileCauses

MAX_QUOTE_LENGTH = 80
QUOTED_SUFFIX_LENGTH = 20  # the end of a condition often has its comparison
_MODULE = re.compile(r"\b\w+(?:\[\w+\])?::(?=\w)")
_COVERAGE_FLAGS_BY_SUFFIX = frozendict(
    {
        ".rs": "-C instrument-coverage",
        ".swift": "-profile-generate -profile-coverage-mapping",
    }
)

STATIC_EXPLANATIONS = frozendict(
    {
        Reason.NOT_CODE: Explanation(
            reason=Reason.NOT_CODE,
            cause="no coverage region gives it a count, "
            "as for a blank line, a comment, a declaration or disabled code",
        ),
        Reason.PREPROCESSED_OUT: Explanation(
            reason=Reason.PREPROCESSED_OUT,
            cause="#if or `if constexpr` leaves it out of every program here",
            fix="build and run a configuration that has it, and pass both builds to covlint",
        ),
        Reason.NOT_BUILT: Explanation(
            reason=Reason.NOT_BUILT,
            cause="no coverage mapping names it: it is in none of these binaries, "
            "or a condition or an attribute leaves out all its functions",
            fix="if another build compiles it, pass that directory to covlint too",
        ),
        Reason.IGNORED: Explanation(
            reason=Reason.IGNORED, cause="--ignore-filename-regex matches it"
        ),
        Reason.UNEXPLAINED: Explanation(
            reason=Reason.UNEXPLAINED,
            cause="LLVM's pipeline gives it another count than the separate programs do, "
            "and no rule explains the difference",
        ),
    }
)


def _format_binary_list(binaries: list[Binary]) -> str:
    return format_examples([binary.label for binary in binaries])


def explain_unmapped_line(*, is_rust: bool) -> Explanation:
    """Explain a line of a function body of which no line has a count."""
    causes = (
        "`#[cfg]` disables it, it has `#[coverage(off)]` or `#[automatically_derived]`, "
        "or a macro generates or replaces it"
        if is_rust
        else "it is a template or a macro that nothing instantiates, an attribute or "
        "-fprofile-list excludes it, or only code without the coverage flags compiles it"
    )
    cause = f"its function has no mapping, so it may or may not have run. Possible causes: {causes}"
    return Explanation(reason=Reason.UNMAPPED, cause=cause)


def explain_no_profile(build: Build, binaries: list[Binary]) -> Explanation:
    """Explain a line that is only in `binaries`, none of which wrote a profile."""
    if not build.plan.profiles:
        fix = "run the tests, and pass the directory of their profiles to covlint too"
        return Explanation(
            reason=Reason.NO_PROFILE, cause="there is no profile among the inputs", fix=fix
        )
    cause = f"it is only in {_format_binary_list(binaries)}, which left no profile"
    if any(binary.lacks_runtime for binary in binaries):
        cause += ": the profile runtime is not linked in"
        fix = "`covlint check` gives the fix for the way that it was linked"
    elif any(binary in build.selection.stale_binaries for binary in binaries):
        cause, fix = f"{cause} of its current build", "run the tests again"
    elif binaries:
        advice = MissingProfileCauses(build).explain_binary(binaries[0])
        subject = f" for {binaries[0].label}" if len(binaries) > 1 else ""
        cause, fix = f"{cause}. Possible causes{subject}: {advice.cause}", advice.fix
    else:
        fix = "run the program that contains it"
    return Explanation(reason=Reason.NO_PROFILE, cause=cause, fix=fix)


def explain_not_linked(binaries: list[Binary], merge_command: str | None) -> Explanation:
    """Explain code that is only in `binaries`.

    `merge_command` is None if a merge would not add it.
    """
    # An archive member is a copy of an object file.
    members = [binary for binary in binaries if binary.member]
    paths = format_examples(list(dict.fromkeys(binary.path for binary in members or binaries)))
    cause = f"it is instrumented in {paths}, but no reported program or library has it"
    if members:
        cause += ": a linker takes only the members of an archive that the program refers to"
    fix = "call it from a test" if members else "link it into a test"
    fix += f"; `{merge_command}` shows it as never run" if merge_command else ""
    return Explanation(reason=Reason.NOT_LINKED, cause=cause, fix=fix)


def explain_build_tool(tool: Binary) -> Explanation:
    cause = f"it is only in {tool.label}, a build tool, which no report should include"
    return Explanation(reason=Reason.NOT_LINKED, cause=cause)


def explain_not_instrumented(source: UninstrumentedSource) -> Explanation:
    flags = next(
        (
            flags
            for suffix, flags in _COVERAGE_FLAGS_BY_SUFFIX.items()
            if source.path.endswith(suffix)
        ),
        "-fprofile-instr-generate -fcoverage-mapping",
    )
    if source.has_counters:
        flags = "-fcoverage-mapping too"
    cause = f"it went into {source.binary} without the coverage flags"
    return Explanation(reason=Reason.NOT_INSTRUMENTED, cause=cause, fix=f"compile it with {flags}")


def strip_working_directory(path: str) -> str:
    return path.removeprefix(os.path.join(os.getcwd(), ""))


def quote_source(source: bytes) -> str:
    """Return `source` on one line, in backticks, and cut to `MAX_QUOTE_LENGTH`."""
    text = " ".join(source.decode(errors="replace").split())
    if len(text) > MAX_QUOTE_LENGTH:
        prefix = text[: MAX_QUOTE_LENGTH - QUOTED_SUFFIX_LENGTH - len(ELLIPSIS)]
        text = prefix + ELLIPSIS + text[-QUOTED_SUFFIX_LENGTH:]
    return f"`{text}`"


def quote_function_name(demangled: str) -> str:
    """Return a short form of `demangled` in backticks. A Rust method keeps its type and trait."""
    if len(demangled) > MAX_HEADLINE_NAME_LENGTH and demangled.startswith("<"):
        implementation, separator, method = demangled.partition(">::")
        demangled = _MODULE.sub("", implementation) + separator + method
    return f"`{shorten_name(demangled)}`"


def describe_outcome(condition: str, count: int, *, outcome: bool) -> str:
    return f"{condition} was tested {format_times(count)}, and was always {str(outcome).lower()}"


def format_times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"
