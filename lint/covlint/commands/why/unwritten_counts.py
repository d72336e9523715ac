"""The ways in which a line with count 0 may have been executed all the same."""

from collections.abc import Iterator

from covlint.explanation.wording import quote_function_name, strip_working_directory
from covlint.model import Binary, Build, BuildCounts, RuntimeFunction
from covlint.model.miscounts.unwritten import iterate_uncounted_destructors
from covlint.toolchain.demangle import demangle_name


def _iterate_exit_notes(binaries: list[Binary]) -> Iterator[str]:
    for binary in binaries:
        calls = binary.container.calls if binary.container else frozenset()
        exit_calls = ["fork and exec"] * ({"fork", "exec"} <= calls) + ["_exit"] * (
            "_exit" in calls
        )
        if exit_calls:
            yield (
                f"{binary.label} calls {', and '.join(exit_calls)}: a process that ends this way "
                "writes no profile, so the line may have run. Call __llvm_profile_write_file "
                "first, or use %c"
            )


def _iterate_runtime_call_notes(build: Build, binaries: list[Binary]) -> Iterator[str]:
    effects = {
        RuntimeFunction.RESET_COUNTERS: "clears the earlier counts",
        RuntimeFunction.DUMP: "prevents the write of later counts",
    }
    for call in build.runtime_calls:
        if call.function in effects and not set(binaries).isdisjoint(call.binaries):
            location = f"{strip_working_directory(call.position.file)}:{call.position.line}"
            effect = effects[call.function]
            yield f"{call.function} at {location} {effect}, so the line may have run"


def _iterate_destructor_notes(counts: BuildCounts, binaries: list[Binary]) -> Iterator[str]:
    for binary, row in iterate_uncounted_destructors(counts):
        if binary in binaries:
            name = demangle_name(counts.selection.record_set.get_name(row) or b"")
            yield (
                f"the destructor {quote_function_name(name)} runs after the profile is written, "
                "so the line may have run if that calls it"
            )


def describe_unwritten_counts(
    build: Build, counts: BuildCounts, binaries: list[Binary], *, is_rust: bool
) -> list[str]:
    """Return a note for each kind of count that one of `binaries` can lose."""
    # Rust's standard library imports fork and _exit, whether or not the program uses them.
    kinds = (
        _iterate_runtime_call_notes(build, binaries),
        _iterate_destructor_notes(counts, binaries),
        _iterate_exit_notes([] if is_rust else binaries),
    )
    return [note for notes in kinds if (note := next(notes, None))]
