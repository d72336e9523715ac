"""The instrumented cargo build: its environment, and the removal of outdated outputs."""

import os
import re
from collections.abc import Iterator

from covlint.commands.run.cargo_command import FLAG_SEPARATOR, CargoCommand, Workspace
from covlint.loading.discovery.build_tools import is_build_tool
from covlint.loading.sources.cargo_workspaces import CargoSourceClassifier
from covlint.model.ownership import is_third_party
from covlint.support.files import name_errors, try_read_bytes

TARGET_NAME = "cargo"  # the target directory, in the run directory
_INSTRUMENT_FLAG = "-Cinstrument-coverage"
_RELOCATION_FLAG = re.compile(r"-runtime-counter-relocation(=true|=1)?(\s|$)")
# The first prerequisite in rustc's dep-info file is the crate root. A space in it is escaped.
_CRATE_ROOT = re.compile(rb": ((?:\\ |\S)+)")
# A build script is not run again if its OUT_DIR changes, so nothing in it may be deleted.
# These files mark the parent of an OUT_DIR, before cargo 1.100 and since.
_BUILD_SCRIPT_MARKERS = ("root-output", "run/root-output")


def relocates_counters(user_flags: list[str]) -> bool:
    return any(map(_RELOCATION_FLAG.search, user_flags))


def build_cargo_environment(
    cargo: CargoCommand, user_flags: list[str], target_directory: str
) -> dict[str, str]:
    """Return the variables with which `cargo` builds instrumented code in `target_directory`."""
    target_directory, flags = os.path.abspath(target_directory), [*user_flags, _INSTRUMENT_FLAG]
    variables = {
        "CARGO_TARGET_DIR": target_directory,
        "CARGO_BUILD_BUILD_DIR": target_directory,
        "CARGO_INCREMENTAL": "0",  # the cache has object files of earlier versions of the sources
    }
    # Prefer RUSTFLAGS: a test that runs cargo with flags of its own replaces only that variable.
    if "CARGO_ENCODED_RUSTFLAGS" in cargo.environment or " ".join(flags).split() != flags:
        return variables | {"CARGO_ENCODED_RUSTFLAGS": FLAG_SEPARATOR.join(flags)}
    return variables | {"RUSTFLAGS": " ".join(flags)}


def describe_doctests(cargo: CargoCommand, workspace: Workspace) -> Iterator[str]:
    """Yield a note if `cargo` may run doctests, whose programs rustdoc deletes."""
    if not (cargo.may_run_doctests and workspace.has_doctest_targets):
        return
    names = ("RUSTDOCFLAGS", "CARGO_ENCODED_RUSTDOCFLAGS")
    if any("instrument-coverage" in cargo.environment.get(name, "") for name in names):
        yield "The calls that doctests make to generic and inlined functions are not counted."
    else:
        yield "Doctests are not instrumented: code that only they execute may show as uncovered."


def _get_crate_stem(file_name: str) -> str:
    """Return the part that all outputs of a crate share: `app-HASH` for `libapp-HASH.rlib`."""
    return re.sub(r"^(lib)+", "", file_name.partition(".")[0])


def _is_local_crate(dep_info_path: str) -> bool:
    """Return whether the dep-info file is that of a crate that was not downloaded."""
    match = _CRATE_ROOT.search(try_read_bytes(dep_info_path) or b"")
    if match is None:
        return False
    crate_root = os.fsdecode(match[1].replace(b"\\ ", b" "))
    # cargo passes the sources of the workspace by relative paths.
    return not (
        os.path.isabs(crate_root)
        and (is_third_party(crate_root) or CargoSourceClassifier().is_vendored(crate_root))
    )


def _find_local_outputs(target_directory: str) -> Iterator[str]:
    """Yield the outputs of local crates, and the links to outputs that cargo makes for the user."""
    link_directories = set()
    for directory, subdirectories, names in os.walk(target_directory):
        if any(os.path.exists(os.path.join(directory, name)) for name in _BUILD_SCRIPT_MARKERS):
            subdirectories.clear()
            continue
        if ".cargo-lock" in names:
            link_directories |= {directory, os.path.join(directory, "examples")}
        local_stems = {
            _get_crate_stem(name)
            for name in names
            if name.endswith(".d")
            and not is_build_tool(path := os.path.join(directory, name), target_directory)
            and _is_local_crate(path)
        }
        for name in names:
            is_link = directory in link_directories and not name.startswith(".")
            if is_link or _get_crate_stem(name) in local_stems:
                yield os.path.join(directory, name)


def remove_local_outputs(target_directory: str) -> None:
    """Delete the outputs of local crates, so that cargo builds again exactly those that it needs.

    cargo keeps the programs of renamed tests and of other features, and no file shows which ones a
    command used. Downloaded crates and the results of build scripts stay cached.
    """
    for path in _find_local_outputs(target_directory):
        with name_errors(path):
            os.unlink(path)
