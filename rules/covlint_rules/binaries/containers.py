"""Object files, archives and universal binaries."""

from collections.abc import Iterator

from covlint.model import Binary, Build, Container, Format, get_mismatched_arch
from covlint.rule import (
    Violation,
    define_rule,
    is_unmapped_binary,
    predict_no_impact,
    predict_rejection,
)
from covlint.toolchain import releases
from covlint.toolchain.releases import Release

NOT_RECOGNISED = "The file was not recognized as a valid object file"
INVALID_ARCH = "`-arch` specifier is invalid or missing for universal binary"


@define_rule(
    "not-an-object",
    predict_rejection(NOT_RECOGNISED),
    repairable=True,
    binary_filter=is_unmapped_binary,
)
def check_not_an_object(binary: Binary) -> Iterator[Violation]:
    """The file is not an object file, a profile or any other format that covlint reads.

    llvm-cov accepts ELF, Mach-O, PE/COFF and Wasm files, and archives of them. A single member in
    another format makes it reject the whole archive.

    Check the path. A wrapper script, such as libtool generates, is not the program itself.
    """
    file = binary.file
    if file.format is Format.UNKNOWN and not file.missing:
        message = "is not an object file" if file.extent.size else "is empty"
        yield Violation(
            message=message,
            location=binary.get_location(),
            fix=None if file.in_archive else "pass the program itself",
        )


@define_rule(
    "bitcode-object",
    predict_rejection(NOT_RECOGNISED),
    repairable=True,
    binary_filter=is_unmapped_binary,
)
def check_bitcode_object(binary: Binary) -> Iterator[Violation]:
    """The file is LLVM bitcode, which llvm-cov does not open.

    With link-time optimisation the compiler emits bitcode instead of machine code. The coverage
    sections are created when the program is linked.
    """
    if binary.file.format is Format.BITCODE:
        yield Violation(
            message="is LLVM bitcode, not machine code",
            location=binary.get_location(),
            cause="it was compiled with -flto or -emit-llvm",
            fix="pass the linked program to llvm-cov; or add `-ffat-lto-objects` (ELF only)",
        )


@define_rule(
    "wasm-component", predict_rejection("invalid version number"), binary_filter=is_unmapped_binary
)
def check_wasm_component(binary: Binary) -> Iterator[Violation]:
    """The file is a WebAssembly component, which llvm-cov does not open.

    A component, such as the target wasm32-wasip2 builds, wraps one or more modules. llvm-cov
    reads only a module.
    """
    if binary.file.format is Format.WASM_COMPONENT:
        yield Violation(
            message="is a Wasm component, not a module",
            location=binary.get_location(),
            fix="pass the embedded module to llvm-cov, or build for wasm32-wasip1",
        )


@define_rule(
    "damaged-container",
    predict_rejection("", "llvm-cov will fail to open the file"),
    other_messages=(
        "truncated or malformed",
        "section header table goes past the end of the file",
        "section table goes past the end of file",
        "The end of the file was unexpectedly encountered",
        "out of order section type",
        "incorrect PE magic",
    ),
    repairable=True,
    binary_filter=is_unmapped_binary,
)
def check_damaged_container(binary: Binary) -> Iterator[Violation]:
    """The file has the magic number of an object file or archive, but its structure is invalid.

    Usually it was truncated by a full disk, an interrupted link or a partial download.
    """
    file = binary.file
    if file.defect_message:
        yield Violation(
            message=f"is corrupt ({file.format}): {file.defect_message}",
            location=binary.get_location(file.defect_offset),
            fix="rebuild the file, or copy it again",
        )


@define_rule(
    "missing-archive-member",
    predict_rejection("No such file or directory"),
    other_messages=("{archive}: {word}: No such file or directory",),
    repairable=True,
    binary_filter=is_unmapped_binary,
)
def check_missing_archive_member(binary: Binary) -> Iterator[Violation]:
    """A thin archive refers to a file that does not exist.

    A thin archive stores only the paths of its members, relative to its own location. Move the
    objects with the archive, or create a regular archive.
    """
    if binary.file.missing:
        fix = "keep the objects at their paths relative to the archive, or create a regular archive"
        yield Violation(
            message="is a member of a thin archive, but does not exist",
            location=binary.get_location(),
            fix=fix,
        )


@define_rule(
    "wrong-architecture",
    predict_rejection(INVALID_ARCH),
    other_messages=("No object file for requested architecture",),
)
def check_wrong_architecture(binary: Binary, build: Build) -> Iterator[Violation]:
    """The file has no code for the architecture that `--arch` selects.

    llvm-cov needs `-arch` to name a slice of a universal binary, even if there is only one. The
    name must be exact: `arm64`, not `aarch64`. On any other file, `-arch` must be of the same
    family.
    """
    requested_arch = build.options.arch
    if arch := get_mismatched_arch(binary.file, requested_arch):
        fix = f"use `--arch {arch}`"
        if binary.file.slice:
            fix += ", or the exact name of another slice (for example arm64, not aarch64)"
        yield Violation(
            message=f"is for {arch}, not {requested_arch}", location=binary.get_location(), fix=fix
        )


@define_rule(
    "universal-binary", predict_no_impact("llvm-cov will fail unless -arch is passed", INVALID_ARCH)
)
def check_universal_binary(build: Build) -> Iterator[Violation]:
    """The file is a universal binary, of which llvm-cov reads one slice.

    covlint checks every slice unless `--arch` selects one. Pass `-arch` to llvm-cov.
    """
    slices: dict[str, dict[str, Binary]] = {}
    for binary in build.binaries:
        if binary.file.slice and not build.options.arch:
            slices.setdefault(binary.path, {})[binary.file.slice] = binary
    for file_slices in slices.values():
        location = next(iter(file_slices.values())).get_location()._replace(member=None)
        yield Violation(
            message=f"is a universal binary for {', '.join(file_slices)}",
            location=location,
            fix=f"select the slice that the tests ran, as in "
            f"`--arch {next(iter(file_slices))}`, for covlint and for llvm-cov",
        )


@define_rule("newer-covmapping", predict_rejection(NOT_RECOGNISED))
def check_newer_covmapping(
    binary: Binary, container: Container, release: Release
) -> Iterator[Violation]:
    """A `.covmapping` file has the format that LLVM 18 introduced, and llvm-cov is older."""
    if container.covmapping_form > 1 and not release.has_behaviour(
        releases.READS_SECOND_COVMAPPING_FORM
    ):
        fix = f"use {releases.format_releases(releases.READS_SECOND_COVMAPPING_FORM)}"
        yield Violation(
            message=f"has a format that LLVM {release.number} does not read",
            location=binary.get_location(),
            fix=fix,
        )
