"""Message text that several rule families share."""

from covlint.model import Binary, Format

MALFORMED = "malformed coverage data"
NO_FILENAME = f"{MALFORMED}: no filename found for function with hash"
TRUNCATED = "truncated coverage data"
NO_DATA = "no coverage data found"
BAD_PROFILE = "malformed instrumentation profile data"
MISMATCHED = "functions have mismatched data"
VERSION_MISMATCH = "raw profile version mismatch"
UNRECOGNISED = "unrecognized instrumentation profile encoding format"

RERUN_TESTS_FIX = "delete the old profiles and run the tests again"
STALE_OR_COLLISION_FIX = (
    "delete the profiles of older builds, or merge each program's profiles separately"
)
MERGE_FAILURE_EFFECT = "llvm-profdata will fail the entire merge"
SINGLE_RELEASE_FIX = "build every object, and link, with one release of LLVM"
REBUILD_FIX = "rebuild the file; if the problem persists, report a compiler bug"


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun`, which is pluralized unless `count` is 1."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def format_toolchain_hint(binary: Binary) -> str:
    """Return a suffix for a fix that locates the tools of `binary`'s compiler, or "" if unknown."""
    sources = [name for unit in binary.units[:64] for name in unit.filenames[1:2]]
    if any(name.endswith(b".rs") for name in sources):
        return "; `rustup component add llvm-tools` installs the tools that match rustc"
    if binary.file.format is Format.MACHO:
        return "; `xcrun llvm-cov` runs the tool that matches Xcode"
    if any(name.endswith(b".swift") for name in sources):
        return "; the Swift toolchain has matching tools in the directory of swiftc"
    return ""
