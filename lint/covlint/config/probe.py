"""Detects which LLVM release an installed tool behaves as.

Vendors use other version numbers: Swift's 17 may be LLVM 19. So each tool is run on minimal files
of each format version. Its `--version` only decides between releases that read the same formats.
"""

import os
import re
import shutil
import subprocess
from bisect import bisect_left
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from covlint.containers.view import View
from covlint.formats.profile import indexed
from covlint.formats.profile.flags import VERSION_MASK
from covlint.formats.writers import probe_files
from covlint.support.errors import CovlintError, describe_error
from covlint.toolchain import releases
from covlint.toolchain.releases import FORMATS

TIMEOUT_SECONDS = 30
PROBE_FUNCTION = b"covlint_probe"


def detect_release(llvm_cov: str | None, llvm_profdata: str | None = None) -> int:
    """Return the release that the tools behave as.

    `llvm_profdata` defaults to llvm-cov's sibling.
    """
    tool = llvm_cov or llvm_profdata
    if tool is None:
        raise ValueError("name llvm-cov, llvm-profdata or both")
    profdata_tool = llvm_profdata or _find_sibling_profdata(tool)
    with TemporaryDirectory(prefix="covlint-") as temp_directory:
        profdata_releases = (
            _probe_llvm_profdata(profdata_tool, Path(temp_directory)) if profdata_tool else []
        )
        cov_releases = (
            _probe_llvm_cov(llvm_cov, Path(temp_directory), profdata_releases) if llvm_cov else []
        )
    if llvm_profdata and not profdata_releases and _read_stated_release(llvm_profdata) is None:
        raise _make_unrecognised_error(llvm_profdata)
    if (
        profdata_releases
        and cov_releases
        and FORMATS[cov_releases[-1]].indexed < FORMATS[profdata_releases[0]].indexed
    ):
        raise CovlintError(
            f"{llvm_cov} behaves as {releases.format_releases(cov_releases)}, so it cannot read "
            f"what {profdata_tool} writes, which behaves as "
            f"{releases.format_releases(profdata_releases)}; name tools that belong together "
            "with --llvm-cov and --llvm-profdata, or pass the release with --llvm"
        )
    # llvm-profdata reads only one raw version, so it takes precedence over a newer llvm-cov.
    candidates = (
        [number for number in profdata_releases if number in cov_releases]
        or profdata_releases
        or cov_releases
    )
    if len(candidates) == 1 and (cov_releases or not llvm_cov):
        return candidates[0]
    stated_release = _read_stated_release(tool)
    if stated_release is None and not (cov_releases if llvm_cov else profdata_releases):
        raise _make_unrecognised_error(tool)
    return min(candidates or FORMATS, key=lambda number: abs(number - (stated_release or 0)))


def _make_unrecognised_error(tool: str) -> CovlintError:
    return CovlintError(
        f"{tool}: it read none of covlint's test files, and its --version names no LLVM release; "
        "check the path, or pass the release with --llvm"
    )


def _run_tool(tool: str, *arguments: str | Path) -> bytes:
    """Return the standard output of `tool`, whatever its exit status."""
    try:
        return subprocess.run(
            [tool, *arguments],
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
            stdin=subprocess.DEVNULL,
        ).stdout
    except subprocess.TimeoutExpired:
        raise CovlintError(f"{tool}: it did not answer in {TIMEOUT_SECONDS} seconds") from None
    except OSError as error:
        raise CovlintError(f"{tool}: {describe_error(error)}") from None


def _read_stated_release(tool: str) -> int | None:
    """Return the release in `--version`, or None.

    Apple's numbers are Xcode's, so they are ignored.
    """
    match = re.search(rb"(?<!Apple )LLVM version (\d{1,4})", _run_tool(tool, "--version"))
    return int(match[1]) if match else None


def _find_sibling_profdata(llvm_cov: str) -> str | None:
    """Return `bin/llvm-profdata-19` for `bin/llvm-cov-19`, after resolving symlinks, or None."""
    directory, name = os.path.split(os.path.realpath(shutil.which(llvm_cov) or llvm_cov))
    if "llvm-cov" not in name:
        return None
    return shutil.which(os.path.join(directory, name.replace("llvm-cov", "llvm-profdata")))


def _probe_llvm_profdata(llvm_profdata: str, temp_directory: Path) -> list[int]:
    """Return the releases that read and write the same versions as `llvm_profdata`.

    It merges one raw profile of each version, in a single run.
    """
    versions = sorted({formats.raw for formats in FORMATS.values()})
    functions = {version: PROBE_FUNCTION + b"_%d_" % version for version in versions}
    paths = [temp_directory / f"{version}.profraw" for version in versions]
    for path, (version, function) in zip(paths, functions.items(), strict=True):
        path.write_bytes(probe_files.make_raw_profile(function, version))
    merged = temp_directory / "merged.profdata"
    merged.touch()
    _run_tool(llvm_profdata, "merge", "-failure-mode=all", "-num-threads=1", "-o", merged, *paths)
    profile_bytes = merged.read_bytes()
    candidates = [
        number for number, formats in FORMATS.items() if functions[formats.raw] in profile_bytes
    ]
    version_word = (
        indexed.decode_indexed_profile(
            View(str(merged), profile_bytes, 0, len(profile_bytes))
        ).version_word
        or 0
    )
    written_version = version_word & VERSION_MASK
    return [
        number for number in candidates if FORMATS[number].indexed == written_version
    ] or candidates


def _probe_llvm_cov(llvm_cov: str, temp_directory: Path, likely_releases: list[int]) -> list[int]:
    """Return the releases that read the same versions as `llvm_cov`.

    Try `likely_releases` first.
    """

    @cache
    def can_read(versions: tuple[int, int], names_apart: bool = False) -> bool:
        mapping_version, indexed_version = versions
        binary, profile = temp_directory / "tiny.o", temp_directory / "tiny.profdata"
        with binary.open("wb") as file:
            probe_files.write_object(file, PROBE_FUNCTION, mapping_version, names_apart)
        profile.write_bytes(probe_files.make_empty_indexed_profile(indexed_version))
        return PROBE_FUNCTION in _run_tool(llvm_cov, "export", binary, f"-instr-profile={profile}")

    newest_read = {
        number: (formats.mapping, formats.indexed)
        for number, formats in FORMATS.items()
        if formats.mapping >= probe_files.OLDEST_MAPPING
    }
    # A tool reads all format versions up to that of its release, and no later one.
    version_pairs = sorted(set(newest_read.values()))
    guess = newest_read.get(likely_releases[0]) if likely_releases else None
    if (
        guess
        and can_read(guess)
        and not any(map(can_read, version_pairs[version_pairs.index(guess) + 1 :][:1]))
    ):
        newest_versions = guess
    elif count := bisect_left(
        version_pairs, True, key=lambda version_pair: not can_read(version_pair)
    ):
        newest_versions = version_pairs[count - 1]
    else:
        return []
    candidates = [
        number for number, version_pair in newest_read.items() if version_pair == newest_versions
    ]
    lenient = [number for number in candidates if number in releases.IGNORES_EMPTY_NAMES_SECTION]
    strict = [number for number in candidates if number not in lenient]
    if lenient and strict:
        return lenient if can_read(newest_versions, names_apart=True) else strict
    return candidates
