"""`--llvm-cov` and `--llvm-profdata` detect the release from the formats that a tool reads."""

import os

import pytest

from covlint.config.probe import detect_release
from covlint.formats.profile import raw_header
from covlint.formats.writers import probe_files
from covlint.support.errors import CovlintError
from covlint.toolchain import releases
from tests.support import tools
from tests.support.checks import check_bytes

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses shell scripts as tools")


def write_vendor_tool(name, release, version):
    """Write a wrapper of the real tool that reports `version` and logs each invocation."""
    real_path = tools.require_tool(f"{name}-{release}")
    script = f"""#!/bin/sh
echo >>{os.path.abspath("starts")}
[ "$1" = --version ] && echo '{version}' || exec {real_path} "$@"
"""
    path = tools.write_file(f"vendor/{name}", script)
    os.chmod(path, 0o755)
    return path


@pytest.mark.parametrize("release", [14, 19, 22])
def test_release_of_upstream_tools_is_detected(release):
    llvm_cov, llvm_profdata = (
        tools.require_tool(f"llvm-cov-{release}"),
        tools.require_tool(f"llvm-profdata-{release}"),
    )

    assert (
        detect_release(llvm_cov)
        == detect_release(None, llvm_profdata)
        == detect_release(llvm_cov, llvm_profdata)
        == release
    )


@pytest.mark.parametrize("release", [14, 19, 22])
@pytest.mark.parametrize(
    "version", ["LLVM version 17.0.0", "Apple LLVM version 16.0.0", "LLVM version 99.0.0git"]
)
def test_detected_release_does_not_depend_on_the_version_string(release, version):
    llvm_cov = write_vendor_tool("llvm-cov", release, version)
    write_vendor_tool("llvm-profdata", release, version)

    assert detect_release(llvm_cov) == release
    with open("starts") as log:
        assert len(log.readlines()) <= 4


@pytest.mark.parametrize(("reported_version", "expected"), [(11, 13), (13, 13), (14, 14), (17, 14)])
def test_version_string_selects_among_releases_with_the_same_formats(reported_version, expected):
    assert (
        detect_release(write_vendor_tool("llvm-cov", 14, f"LLVM version {reported_version}.0.0"))
        == expected
    )


def test_older_llvm_profdata_determines_the_release():
    assert (
        detect_release(tools.require_tool("llvm-cov-22"), tools.require_tool("llvm-profdata-14"))
        == 14
    )


def test_llvm_cov_that_cannot_read_the_merged_profile_is_rejected():
    llvm_cov, llvm_profdata = (
        tools.require_tool("llvm-cov-19"),
        tools.require_tool("llvm-profdata-22"),
    )

    with pytest.raises(CovlintError, match="cannot read what"):
        detect_release(llvm_cov, llvm_profdata)


@pytest.mark.parametrize("index", [0, 1])
def test_program_that_is_not_an_llvm_tool_is_rejected(index):
    tool_paths = [tools.require_tool("llvm-cov-22"), tools.require_tool("llvm-profdata-22")]
    tool_paths[index] = tools.require_tool("true")

    with pytest.raises(CovlintError, match="true: it read none"):
        detect_release(*tool_paths)


@pytest.mark.parametrize("version", raw_header.HEADERS)
def test_probe_profile_of_each_raw_version_is_valid(version):
    release = releases.find_raw_readers(version)[0]

    assert (
        check_bytes(probe_files.make_raw_profile(b"f", version), "a.profraw", llvm=release).findings
        == []
    )
