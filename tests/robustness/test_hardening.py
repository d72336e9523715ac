"""Inputs and system errors that could make covlint hang, crash or exhaust the memory."""

import errno
import faulthandler
import json
import os
import re
import signal
import sys
import zlib
from pathlib import Path

import pytest

import covlint
from covlint.containers.elf import reader as elf
from covlint.formats.mapping import coverage_sections
from covlint.toolchain.demangle import demangle_name
from tests.support import craft, tools
from tests.support.tools import run_covlint, write_file

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit, fork and /dev/full")
CORRUPT_OBJECT = craft.make_binary(names=["main"])
LARGE_OBJECT = craft.make_binary(extra=[(".text", bytes(2 << 20))])


def check_with_limits(*paths):
    result = tools.run_with_limits(
        sys.executable,
        "-m",
        "covlint",
        "check",
        *paths,
        write_file("corrupt.o", CORRUPT_OBJECT),
        seconds=60,
        memory=2 << 30,
    )
    assert "error[unnamed-function]" in result.stdout  # the other input is still checked
    return result


def make_zlib_bomb(size, pattern=b"a"):
    """Return a zlib stream that decompresses to `size` bytes, by repeating one compressed block."""
    compressor, block = zlib.compressobj(9), pattern * (2**24 // len(pattern))
    first_block, repeated_block = (
        compressor.compress(block) + compressor.flush(zlib.Z_FULL_FLUSH) for _ in range(2)
    )
    return first_block + repeated_block * (size // len(block) - 1)


@pytest.mark.parametrize("location", ["names", "many chunks", "file list", "section", "profile"])
def test_data_that_decompresses_to_6_gib_is_rejected(location):
    size = 6 << 30
    stream, small_stream = make_zlib_bomb(size, b"a\1"), zlib.compress(b"a" * 2**23)
    chunk = craft.encode_uleb(size, len(stream)) + stream
    contents = {
        "names": lambda: craft.make_binary(prf_names=chunk),
        "many chunks": lambda: craft.make_binary(
            prf_names=(craft.encode_uleb(2**23, len(small_stream)) + small_stream) * 768
        ),
        "file list": lambda: craft.make_binary(
            covmap=craft.make_unit(craft.encode_uleb(1) + chunk)
        ),
        "section": lambda: craft.make_binary(
            covfun=None, extra=[("__llvm_covfun", b"\1" + bytes(23) + stream, 1, 0x800)]
        ),
        "profile": lambda: (
            craft.patch_bytes(
                craft.make_raw_profile([])[:128], 72, len(chunk).to_bytes(8, "little")
            )
            + craft.pad_bytes(chunk)
        ),
    }[location]()
    result = check_with_limits(write_file("bomb", contents))

    assert result.status == 2
    assert re.match(
        r"covlint: bomb: compressed data (of [\d,]+ bytes )?inflates past the limit", result.stderr
    )


def test_self_referencing_thin_archive_is_rejected():
    result = check_with_limits(write_file("self.a", craft.make_archive({"self.a": b""}, thin=True)))

    assert (result.status, "contains itself" in result.stderr) == (2, True)


def test_fifo_member_of_a_thin_archive_is_reported():
    os.mkfifo("pipe")

    assert (
        "not a regular file"
        in check_with_limits(
            write_file("lib.a", craft.make_archive({"pipe": b""}, thin=True))
        ).stdout
    )


def test_symlink_loops_and_fifos_in_a_directory_are_skipped():
    write_file("build/app.o", craft.make_binary())
    os.symlink("..", "build/up")
    os.symlink("loop", "build/loop")
    os.mkfifo("build/pipe.profraw")
    result = check_with_limits("build")

    assert (result.status, result.stderr) == (1, "")
    assert "Checked 2 objects" in result.stdout
    assert check_with_limits("build/loop", "build/pipe.profraw").stderr.splitlines() == [
        "covlint: build/loop: Too many levels of symbolic links",
        "covlint: build/pipe.profraw: not a regular file",
    ]


def run_without_read_privileges(*arguments):
    # Root can read any file unless it drops these capabilities.
    drop_capabilities = (
        [tools.require_tool("setpriv"), "--bounding-set=-dac_override,-dac_read_search"]
        if os.geteuid() == 0
        else []
    )
    command = (*drop_capabilities, sys.executable, "-m", "covlint", *arguments)
    return tools.run_command(*command, check=False)


@pytest.mark.parametrize("directory", ["src", "src/core"])
def test_source_in_an_unreadable_directory_is_an_incomplete_check(directory):
    write_file("src/core/app.c", "")
    write_file("app.o", craft.make_binary(units=[(os.getcwd(), "src/core/app.c")]))
    os.chmod(directory, 0)

    process = run_without_read_privileges("check", "app.o")
    os.chmod(directory, 0o700)

    assert "was not compared with its coverage mapping: Permission denied" in process.stdout


def test_unreadable_file_and_directory_are_reported():
    for path in (
        write_file("build/app.o", CORRUPT_OBJECT),
        os.path.dirname(write_file("build/inner/app.o", CORRUPT_OBJECT)),
    ):
        os.chmod(path, 0)
    process = run_without_read_privileges("check", "build")
    os.chmod("build/inner", 0o700)

    assert (process.returncode, process.stderr.count("Permission denied")) == (2, 2)


def get_failed_and_checked_paths(*paths):
    report = covlint.check(paths, jobs=2)
    assert report.exit_status() == 2
    return [failure.path for failure in report.failures], [
        checked_input.path for checked_input in report.inputs
    ]


def test_file_truncated_while_mapped_is_the_only_failure(monkeypatch):
    read = elf.read_container

    def shrink_then_read(view):
        if view.path == "b.o":
            faulthandler.disable()
            os.truncate("b.o", 100)
        return read(view)

    monkeypatch.setattr(elf, "read_container", shrink_then_read)

    assert get_failed_and_checked_paths(
        *(write_file(f"{name}.o", LARGE_OBJECT) for name in "abc")
    ) == (
        ["b.o"],
        ["a.o", "c.o"],
    )


def test_killed_worker_fails_only_its_current_file(monkeypatch):
    join = coverage_sections.join_sections

    def join_or_kill_worker(view, file, sections):
        if file.path == "7.o":
            os.kill(os.getpid(), signal.SIGKILL)
        return join(view, file, sections)

    monkeypatch.setattr(coverage_sections, "join_sections", join_or_kill_worker)
    paths = [
        write_file(f"{index}.o", LARGE_OBJECT if index == 0 else craft.make_binary())
        for index in range(40)
    ]

    assert get_failed_and_checked_paths(*paths) == (
        ["7.o"],
        [path for path in paths if path != "7.o"],
    )


def test_full_disk_exits_with_2_and_writes_the_other_output():
    process = run_covlint(
        "check",
        write_file("app.o", CORRUPT_OBJECT),
        "--output",
        "json:/dev/full",
        "--output",
        "junit:kept.xml",
    )

    assert (process.returncode, process.stderr) == (
        2,
        "covlint: /dev/full: No space left on device\n",
    )
    assert Path("kept.xml").exists()
    assert (
        tools.run_command(
            "sh", "-c", f"'{sys.executable}' -m covlint check app.o >/dev/full", check=False
        ).returncode
        == 2
    )


def test_partial_write_leaves_the_previous_file_unchanged():
    run_covlint("repair", write_file("app.o", craft.make_binary()), "-o", "out")
    expected = Path("out/app.o").read_bytes()
    limited_command = (
        tools.require_tool("prlimit"),
        "--fsize=100",
        sys.executable,
        "-B",
        "-m",
        "covlint",
    )
    process = tools.run_command(
        *limited_command, "repair", write_file("app.o", CORRUPT_OBJECT), "-o", "out", check=False
    )

    assert (process.returncode, os.strerror(errno.EFBIG) in process.stderr) == (2, True)
    assert (os.listdir("out"), Path("out/app.o").read_bytes()) == (["app.o"], expected)


def test_name_that_would_demangle_to_gigabytes_stays_mangled():
    def make_exponential_name(levels):
        digits = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"
        return "_Z1f1AIiiE" + "".join(f"S_IS{digit}_S{digit}_E" for digit in digits[:levels])

    assert demangle_name(make_exponential_name(36).encode()) == make_exponential_name(36)
    assert demangle_name(make_exponential_name(8).encode()).startswith(
        "f(A<int, int>, A<A<int, int>, A<int, int>"
    )
    assert demangle_name(b"_Z1f" + b"P" * 1_000_000 + b"i").startswith("_Z1fPPP")


DEFECTS_BY_RULE = {
    "unknown-unit": {"unit_hash": 1},
    "hash-disagrees": {"hash": 1},
    "unknown-region-kind": {
        "body": craft.make_mapping([craft.make_code_region(), craft.make_branch_region()])
    },
}


@pytest.mark.parametrize("rule", DEFECTS_BY_RULE)
def test_violation_in_every_function_is_fully_counted_and_listed(rule):
    names = [f"f{index}" for index in range(1500)]
    functions = [craft.make_function(name, **DEFECTS_BY_RULE[rule]) for name in names]
    data_records = b"".join(map(craft.make_data_record, names))
    write_file("app.o", craft.make_binary(functions, version=4, prf_data=data_records))
    arguments = ("check", "app.o", "--llvm", 11, "--select", rule)

    assert "1,500 errors (1 cause)" in run_covlint(*arguments).stdout
    findings = json.loads(run_covlint(*arguments, "--format", "json").stdout)["findings"]
    assert [finding["function"] for finding in findings] == names


def test_thousands_of_findings_are_counted_in_text_and_all_listed_in_json():
    functions = [craft.make_function(f"f{index}", line=1 + 3 * index) for index in range(1500)]
    write_file("app.o", craft.make_binary(functions, names=["other"]))

    assert "1,500 errors (1 cause)" in run_covlint("check", "app.o").stdout
    findings = json.loads(run_covlint("check", "app.o", "--format", "json").stdout)["findings"]
    assert [finding["line"] for finding in findings] == list(range(1, 4500, 3))
