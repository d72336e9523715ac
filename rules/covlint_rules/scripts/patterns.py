"""Profile file name patterns. An overwritten profile is undetectable, so check before the run."""

import re
from collections import defaultdict
from collections.abc import Iterator

from covlint.model import (
    Binary,
    Build,
    PatternOrigin,
    PatternUse,
    compute_binary_fingerprint,
    compute_signatures,
)
from covlint.rule import (
    Violation,
    define_rule,
    predict_count_loss,
    predict_misreport,
    predict_no_impact,
)
from covlint.toolchain import releases
from covlint_rules.scripts._patterns import (
    format_linker_flags,
    format_relocation_flags,
    has_multiple_modules,
    has_specifier_in_directory,
    lacks_alignment,
    lacks_relocation,
    lacks_tmpdir,
    make_pattern_violation,
    shares_one_mapping,
)

FALLBACK_EFFECT = "the runtime will ignore the pattern, and every run overwrites ./default.profraw"


@define_rule(
    "repeated-specifier",
    predict_count_loss(FALLBACK_EFFECT, "specifier can only be specified once"),
)
def check_repeated_specifier(use: PatternUse, build: Build) -> Iterator[Violation]:
    """A pattern has `%m` or `%c` twice, which makes the runtime ignore it."""
    if letter := use.pattern.repeated_specifier:
        yield make_pattern_violation(use, build, f"has %{letter} twice")


@define_rule(
    "unknown-specifier",
    predict_misreport("the runtime will drop it, or keep the whole pattern as a fixed name"),
)
def check_unknown_specifier(use: PatternUse, build: Build) -> Iterator[Violation]:
    """A pattern has a specifier that the runtime does not support.

    There is no escape: `%%` is unknown too. LLVM 9 supports only one-digit pool sizes, so `%20m`
    merges nothing there. `%c` needs LLVM 10, `%t` 12 and `%b` 21. Only Apple's and Swift's runtimes
    support `%Nx`.
    """
    tokens = use.pattern.tokens
    for index in [index for index, token in enumerate(tokens) if token.specifier == "?"][:1]:
        rest = "".join(token.text for token in tokens[index:])
        numbered = re.match(r"%\d+[mx]", rest)
        unknown = numbered[0] if numbered else tokens[index].text
        is_pool = unknown.endswith("m")
        supporting_releases = (
            releases.SUPPORTS_LARGE_POOLS
            if is_pool
            else releases.SUPPORTS_SPECIFIER.get(unknown[1:])
        )
        effect = (
            "the name is fixed, so each run overwrites the last"
            if use.pattern.is_literal
            else "the runtime will drop it from the name"
        )
        other_fix = (
            f"build with {releases.format_releases(supporting_releases)}, or "
            if supporting_releases
            else ""
        )
        yield make_pattern_violation(
            use,
            build,
            f"has {unknown}, which this runtime does not support",
            other_fix,
            predict_misreport(effect),
        )


@define_rule(
    "fixed-profile-name",
    predict_misreport("each run will overwrite the profile of the previous run"),
)
def check_fixed_profile_name(use: PatternUse, build: Build) -> Iterator[Violation]:
    """A pattern has neither `%p` nor `%m`, so all runs write the same file.

    That is valid only if exactly one process ever uses the name. In a script, the name may follow a
    variable that contains one directory for all runs, as in `$PWD/cov.profraw`. A script that sets
    the name for one program, and reads the file before it uses the name again, passes.
    """
    count_specifier = use.pattern.count_specifier
    has_other_problem = (
        count_specifier("?") or use.pattern.repeated_specifier or shares_one_mapping(use)
    )
    # The pattern that -fprofile-continuous embeds is a default, like `default.profraw`.
    is_default = use.origin is PatternOrigin.BINARY and use.text == "%cdefault.profraw"
    has_one_writer = use.is_single_run and not build.options.shared_storage
    if not (
        count_specifier("p")
        or count_specifier("m")
        or has_other_problem
        or is_default
        or has_one_writer
    ):
        yield make_pattern_violation(use, build, "has neither %p nor %m")


@define_rule(
    "pid-without-host",
    predict_misreport("hosts or containers with the same pid will overwrite each other's profiles"),
)
def check_pid_without_host(use: PatternUse, build: Build) -> Iterator[Violation]:
    """A pattern distinguishes processes only by pid, although `--shared-storage` is set.

    Containers reuse the same few pids. Add `%h`, or `%m`, which merges under a lock.
    """
    count_specifier = use.pattern.count_specifier
    if (
        build.options.shared_storage
        and count_specifier("p")
        and not count_specifier("h")
        and not count_specifier("m")
    ):
        yield make_pattern_violation(use, build, "has %p but not %h")


@define_rule(
    "pid-in-folder",
    predict_misreport(
        "a child of an instrumented process cannot write its profile", "Failed to write file"
    ),
)
def check_pid_in_folder(use: PatternUse, build: Build) -> Iterator[Violation]:
    """A pattern has `%p` in a directory name, and no `%m`.

    Only the first instrumented process creates its directory. It then sets a variable that tells
    its children that the directory exists.
    """
    if has_specifier_in_directory(use, "p") and not use.pattern.count_specifier("m"):
        yield make_pattern_violation(use, build, "has %p in a directory name")


@define_rule(
    "build-id-in-folder",
    predict_misreport(
        "only the module that starts first can write its profile", "Failed to write file"
    ),
)
def check_build_id_in_folder(use: PatternUse, build: Build) -> Iterator[Violation]:
    """A pattern has `%b` in a directory name, and no `%m`.

    Each program and shared library then needs its own directory, but only the first one to start
    creates it. It is a note unless the inputs include a shared library and another binary.
    """
    if (
        not has_specifier_in_directory(use, "b")
        or use.pattern.count_specifier("m")
        or len(use.writers) == 1
    ):
        return
    possible_loss = predict_no_impact(
        "an instrumented library or child process, if any, cannot write its profile"
    )
    outcome = None if has_multiple_modules(use.writers) else possible_loss
    yield make_pattern_violation(use, build, "has %b in a directory name", outcome=outcome)


@define_rule(
    "tmpdir-unset",
    predict_misreport(FALLBACK_EFFECT, "Unable to get the TMPDIR environment variable"),
)
def check_tmpdir_unset(use: PatternUse, build: Build) -> Iterator[Violation]:
    """A pattern has `%t`, and `TMPDIR` is not set where covlint runs.

    Patterns in scripts are not checked, since their environment is not known.
    """
    if use.pattern.count_specifier("t") and lacks_tmpdir(use, build):
        yield make_pattern_violation(use, build, "has %t, but TMPDIR is not set", "set TMPDIR, or ")


@define_rule(
    "missing-build-id",
    predict_count_loss(FALLBACK_EFFECT, "Unable to get binary ID for filename pattern"),
)
def check_missing_build_id(use: PatternUse, build: Build) -> Iterator[Violation]:
    """A pattern has `%b`, and the binary has no build id."""
    if not use.pattern.count_specifier("b"):
        return
    for binary in use.writers:
        if not binary.build_id:
            yield make_pattern_violation(
                use,
                build,
                f"has %b, but {binary.label} has no build id",
                f"link with {format_linker_flags(binary, ['--build-id'])}, or ",
            )


@define_rule(
    "continuous-without-relocation",
    predict_count_loss("the runtime will write no counts at all", "__llvm_profile_counter_bias"),
)
def check_continuous_without_relocation(use: PatternUse, build: Build) -> Iterator[Violation]:
    """A pattern has `%c`, and the binary was built without counter relocation.

    Only Darwin does not need it. A stripped binary does not show whether it has it, and gets a
    note. The runtime also refuses `%c` if it is linked before the objects; covlint detects that
    only on x86-64.
    """
    if not use.pattern.count_specifier("c"):
        return
    for binary in use.writers:
        if binary.container and binary.container.runtime.loads_default_bias:
            yield make_pattern_violation(
                use,
                build,
                f"has %c, but the runtime of {binary.label} does not see its counter relocation",
                "link the profile runtime after the objects, as clang does by default, or ",
                cause="the runtime precedes the objects on the link line, so the linker "
                "selected its weak default of __llvm_profile_counter_bias",
            )
        elif is_relocation_missing := lacks_relocation(binary):
            yield make_pattern_violation(
                use,
                build,
                f"has %c, but {binary.label} does not relocate its counters",
                f"build with {format_relocation_flags(binary)}, or ",
            )
        elif is_relocation_missing is None and not binary.lacks_runtime:
            message = f"is stripped, so its support for the %c of `{use.text}` is unknown"
            outcome = predict_no_impact("without counter relocation, the runtime writes no counts")
            yield Violation(
                message=message,
                location=binary.get_location(),
                fix="check the unstripped binary",
                outcome=outcome,
            )


@define_rule(
    "continuous-without-alignment",
    predict_count_loss("the runtime will write no counts at all", "section not page-aligned"),
)
def check_continuous_without_alignment(use: PatternUse, build: Build) -> Iterator[Violation]:
    """A pattern has `%c`, and the counters of a Mach-O binary are not page-aligned.

    clang's driver requests that alignment when it links with `-fprofile-instr-generate`. rustc and
    a bare `ld` do not.
    """
    flags = [f"-sectalign,__DATA,__llvm_prf_{name},0x4000" for name in ("cnts", "bits", "data")]
    for binary in filter(lacks_alignment, use.writers if use.pattern.count_specifier("c") else []):
        message = f"has %c, but the counters of {binary.label} are not page-aligned"
        other_fix = f"link with {format_linker_flags(binary, flags)}, or "
        yield make_pattern_violation(use, build, message, other_fix)


@define_rule(
    "continuous-without-merging",
    predict_misreport(
        "the counts of all but one of them will be lost, or attributed to the wrong code"
    ),
)
def check_continuous_without_merging(use: PatternUse, build: Build) -> Iterator[Violation]:
    """A pattern has `%c` but not `%m`, and one process may load several instrumented modules.

    Darwin's runtime is not affected.
    """
    if shares_one_mapping(use):
        yield make_pattern_violation(
            use, build, "maps a program and its shared libraries to one file"
        )


@define_rule(
    "signature-collision",
    predict_count_loss(
        "whichever runs second cannot write its profile", "source profile file is not compatible"
    ),
)
def check_signature_collision(build: Build) -> Iterator[Violation]:
    """Two different binaries get the same file name from `%m`.

    The signature is computed from section sizes and the first function's name, so small programs
    collide.
    """
    writers: dict[tuple[str, int, bytes], list[tuple[PatternUse, Binary]]] = defaultdict(list)
    for use in build.pattern_uses:
        count_specifier = use.pattern.count_specifier
        if count_specifier("m") != 1 or count_specifier("p"):
            continue
        for binary in use.writers:
            for signature in compute_signatures(binary)[-1:]:
                writers[
                    use.text, signature, binary.build_id if count_specifier("b") else b""
                ].append((use, binary))
    for (_, first_binary), *other_writers in writers.values():
        for use, binary in other_writers:
            if compute_binary_fingerprint(binary) != compute_binary_fingerprint(first_binary):
                yield make_pattern_violation(
                    use,
                    build,
                    f"expands to the same file for {first_binary.label} and {binary.label}",
                    extra_specifiers="-%p",
                )
