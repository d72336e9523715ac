"""The profile runtime."""

from collections.abc import Iterator

from covlint.model import Binary, Build, Container, HookUse
from covlint.rule import Violation, define_rule, is_linked_binary, predict_count_loss

HOOK = "__llvm_profile_runtime"
HOOK_FLAG = f"-Wl,-u,{HOOK}"
RUNTIME_ARCHIVE = (
    "the libclang_rt.profile archive that `clang -fprofile-instr-generate -### x.o` lists"
)
HIDE_HOOK_FIX = f'define {HOOK} with `__attribute__((visibility("hidden")))`'


def _find_hook_exporter(binary: Binary, build: Build) -> str | None:
    """Return the path of a library that `binary` needs and that exports the hook."""
    for library in build.libraries:
        container = library.file.container
        if container and container.runtime.exports_hook and binary.path in library.user_paths:
            return library.file.path
    return None


def _has_rust_functions(binary: Binary) -> bool:
    functions = binary.get_functions()
    return bool(functions.record_table.is_rust[functions.start_file].any())


def _explain_missing_runtime(binary: Binary, container: Container, build: Build) -> tuple[str, str]:
    """Return the cause and the fix for the way in which `binary` was linked."""
    hook_use = container.runtime.hook_use
    if hook_use is HookUse.DEFINED:
        return (
            f"it defines {HOOK}, which keeps the runtime out, and calls no function of the runtime",
            f"remove the definition of {HOOK}; or call `__llvm_profile_initialize_file()` at "
            "startup and `__llvm_profile_write_file()` before exit",
        )
    exporter = _find_hook_exporter(binary, build)
    if exporter or hook_use is HookUse.IMPORTED:
        library = exporter or "a shared library that it needs (`nm -D` shows which)"
        fix = f"in that library, {HIDE_HOOK_FIX}, and link both again"
        if hook_use is not HookUse.IMPORTED:  # gold and lld leave no trace of the request
            fix += "; its own link command also needs -fprofile-instr-generate, if it lacks that"
        return f"{library} exports {HOOK}, so the linker does not pull in the runtime", fix
    if hook_use is HookUse.UNRESOLVED:
        return (
            f"the link command requests {HOOK}, but has no library that defines it",
            f"link {RUNTIME_ARCHIVE}, after the objects",
        )
    if container.runtime.has_rust_entry_point:
        return (
            "rustc links the runtime only if the final crate is instrumented, and it is not",
            "compile the final crate with `-Cinstrument-coverage` too, as RUSTFLAGS does",
        )
    if _has_rust_functions(binary):
        return (
            "it links instrumented Rust code, but nothing requests the runtime that rustc "
            "puts into a static library",
            f"add `{HOOK_FLAG}` to the link command of gcc or clang; if rustc links it, compile "
            "the final crate with `-Cinstrument-coverage` too",
        )
    return (
        "the coverage flags were passed when compiling, but not when linking",
        "link it with clang and `-fprofile-instr-generate`, in LDFLAGS or add_link_options; if gcc "
        f"links it, pass `{HOOK_FLAG}` instead, and after the objects {RUNTIME_ARCHIVE}",
    )


@define_rule(
    "missing-profile-runtime",
    predict_count_loss(
        "it will never write a profile, so llvm-cov will show its code as never run"
    ),
    binary_filter=is_linked_binary,
)
def check_missing_profile_runtime(
    binary: Binary, container: Container, build: Build
) -> Iterator[Violation]:
    """A program or library has counters, but was linked without the runtime that writes them.

    On Linux that links without a warning. The linker pulls the runtime in only to define the symbol
    `__llvm_profile_runtime`, which clang requests if it links with `-fprofile-instr-generate`, and
    rustc if the final crate is instrumented. gcc needs `-Wl,-u,__llvm_profile_runtime`.

    Another definition of that symbol keeps the runtime out, even one that a shared library exports.
    """
    if (
        binary.lacks_runtime
        and binary.has_mapping
        and binary not in build.selection.profiled_binaries
    ):
        cause, fix = _explain_missing_runtime(binary, container, build)
        yield Violation(
            message="was linked without the profile runtime",
            location=binary.get_location(),
            cause=cause,
            fix=fix,
        )
