"""Output files are written atomically and never overwrite unrelated files."""

import json
import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from covlint.output.formats import OutputFormat
from covlint.support.errors import CovlintError
from covlint.support.outputs import replace_together
from tests.support import craft, tools
from tests.support.tools import run_covlint, write_file

CORRUPT_OBJECT, PROFILE = (
    craft.make_binary(names=["main"]),
    craft.make_raw_profile([("main", 0x18, [1])]),
)
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs a shell, modes or signals")


def read_files(directory="."):
    paths = (path for path in Path(directory).rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


def run_in_shell(line):
    return tools.run_command(
        "sh", "-c", line.replace("covlint", f"'{sys.executable}' -m covlint"), check=False
    )


@pytest.mark.parametrize(
    "arguments",
    [
        "check --write-baseline other.o app.o",
        "check --write-baseline test.sh app.o",
        "check app.o --output json:empty.profraw",
        "check app.o --output json:thin.a",
        "check thin.a --output json:other.o",
        "check test.sh --output json:test.sh",
        "check @list.txt --output json:list.txt",
        "check app.o --output json:covlint.toml",
        "check app.o --output json:accepted.json --write-baseline new.json",
        "check app.o --output json:report --output junit:./report",
        "check app.o --output json:report --write-baseline report",
        "match --good-list a.profraw b.profraw",
        "check --write-baseline presets.json test.sh",
        "match a.profraw --good-list test.sh",
        "match a.profraw --good-list .gitignore",
        "repair app.o -o .",
        "repair app.o -o bin",
        "match @list.txt --good-list list.txt",
    ],
)
def test_output_never_replaces_an_input_or_unrelated_file(arguments):
    files = {
        "app.o": CORRUPT_OBJECT,
        "other.o": CORRUPT_OBJECT,
        "thin.a": craft.make_archive({"other.o": CORRUPT_OBJECT}, thin=True),
        "a.profraw": PROFILE,
        "b.profraw": PROFILE,
        "empty.profraw": b"",
        "presets.json": b'{"version": 2, "entries": ["mine"]}',
        ".gitignore": b"*.profraw\n",
        "bin/app.o": CORRUPT_OBJECT,
        "list.txt": b"a.profraw\n",
        "test.sh": b"LLVM_PROFILE_FILE=%m.profraw ./app\n",
        "covlint.toml": b"baseline = 'accepted.json'",
        "accepted.json": b'{"version": 2, "entries": []}',
    }
    for name, contents in files.items():
        write_file(name, contents)
    process = run_covlint(*arguments.split())

    assert process.returncode == 2
    assert "refusing to overwrite" in process.stderr or "two outputs" in process.stderr
    assert read_files() == files


def test_outputs_in_the_checked_directory_can_be_rewritten():
    write_file("build/app.o", CORRUPT_OBJECT)
    write_file("build/a.profraw", PROFILE)
    outputs = ("--output", "json:build/report.json", "--write-baseline", "build/accepted")

    for _ in range(2):
        assert run_covlint("check", "build", *outputs).returncode == 0
        assert run_covlint("match", "build", "--good-list", "build/good.txt").returncode == 0


@posix_only
def test_replaced_file_keeps_its_mode():
    os.chmod(write_file("report.json", ""), 0o600)
    run_covlint("check", write_file("app.o", CORRUPT_OBJECT), "--output", "json:report.json")

    assert json.loads(Path("report.json").read_text())["findings"]
    assert stat.S_IMODE(os.stat("report.json").st_mode) == 0o600


@posix_only
@pytest.mark.parametrize(("name", "descriptor"), [("stdout", 1), ("stderr", 2), ("fd/5", 5)])
def test_output_to_a_redirected_stream_is_appended(name, descriptor):
    write_file("app.o", CORRUPT_OBJECT)
    write_file("log", "earlier\n")
    job = f"covlint check app.o --output junit:/dev/{name}; echo later >&{descriptor}"
    run_in_shell(f"{{ {job}; }} {descriptor}>>log")
    log = Path("log").read_text()

    assert log.startswith("earlier\n<?xml")
    assert log.endswith("later\n")


@posix_only
@pytest.mark.parametrize("redirection", [">&-", "2>&-"])
def test_closed_stream_does_not_affect_the_status_or_output_file(redirection):
    write_file("app.o", CORRUPT_OBJECT)
    process = run_in_shell(f"covlint check app.o --output json:report.json {redirection}")

    assert (process.returncode, process.stderr) == (1, "")
    assert json.loads(Path("report.json").read_text())["findings"]


@posix_only
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_termination_signal_leaves_no_temporary_file(name):
    write_file("out/report", "earlier")
    script = f"""\
import signal
from covlint.support.outputs import replace_together
signal.signal(signal.{name}, signal.SIG_DFL)  # in case the tests run under nohup
def write_half(file):
    file.write(b"half")
    signal.raise_signal(signal.{name})
replace_together({{"out/report": write_half}})
"""
    process = tools.run_command(sys.executable, "-c", script, check=False)

    assert process.returncode == 128 + getattr(signal, name)
    assert (os.listdir("out"), Path("out/report").read_text()) == (["report"], "earlier")


ALL_REPORTS = [f"--output={name}:out/{name}" for name in OutputFormat]


def test_each_format_replaces_its_previous_report():
    write_file("valid.o", craft.make_binary())
    write_file("corrupt.o", CORRUPT_OBJECT)
    previous_reports = {}
    for path, status in (("missing.o", 2), ("valid.o", 0), ("corrupt.o", 1), ("valid.o", 0)):
        assert run_covlint("check", path, *ALL_REPORTS).returncode == status
        reports = read_files("out")
        assert reports.keys() == set(OutputFormat)
        assert not reports.items() & previous_reports.items()
        previous_reports = reports


@posix_only
@pytest.mark.parametrize("output_format", OutputFormat)
def test_report_does_not_replace_other_text_through_a_symlink(output_format):
    os.symlink(write_file("notes", "Checked by hand.\n"), "link")
    process = run_covlint(
        "check", write_file("app.o", CORRUPT_OBJECT), f"--output={output_format}:link"
    )

    assert (process.returncode, Path("notes").read_text()) == (2, "Checked by hand.\n")
    assert "link: refusing to overwrite" in process.stderr


def test_baseline_with_conflict_markers_is_regenerated():
    arguments = ("check", write_file("app.o", CORRUPT_OBJECT), "--write-baseline", "accepted.json")
    run_covlint(*arguments)
    expected = Path("accepted.json").read_text()
    write_file("accepted.json", expected.replace('      "count"', '<<<<<<< HEAD\n      "count"'))

    assert run_covlint(*arguments).returncode == 0
    assert Path("accepted.json").read_text() == expected


def test_good_list_of_deleted_profiles_is_replaced():
    write_file("good.txt", "profiles/deleted.profraw\n")

    assert (
        run_covlint("match", write_file("a.profraw", PROFILE), "--good-list", "good.txt").returncode
        == 0
    )
    assert Path("good.txt").read_text() == "a.profraw\n"


@pytest.mark.parametrize(
    "arguments",
    [
        ["check", "app.o", *ALL_REPORTS, "--write-baseline=out/baseline"],
        ["match", "a.profraw", "--good-list=out/good.txt"],
        ["repair", "app.o", "-o", "out"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_exit_status_2_leaves_earlier_outputs_unchanged(arguments):
    write_file("app.o", craft.make_binary())
    write_file("a.profraw", PROFILE)
    assert run_covlint(*arguments).returncode == 0
    expected = read_files("out")
    write_file("app.o", CORRUPT_OBJECT)
    process = run_covlint(*arguments, write_file("b.profraw", PROFILE), "missing")

    assert (process.returncode, read_files("out")) == (2, expected)
    assert "left unchanged" in process.stdout + process.stderr


def test_unwritable_output_leaves_the_other_outputs_unchanged():
    run_covlint("check", write_file("app.o", craft.make_binary()), "--output=json:out/json")
    expected = read_files("out")
    process = run_covlint(
        "check",
        write_file("app.o", CORRUPT_OBJECT),
        "--output=json:out/json",
        "--output=text:app.o/x",
    )

    assert (process.returncode, read_files("out")) == (2, expected)


def test_merge_does_not_replace_a_profile_that_it_did_not_write():
    write_file("out/coverage.profdata", min(tools.SAMPLES.rglob("app.profdata")).read_bytes())
    expected = read_files("out")
    process = run_covlint("merge", tools.SAMPLES / "tour", "-o", "out")

    assert (process.returncode, read_files("out")) == (2, expected)
    assert "refusing to overwrite" in process.stderr


@posix_only
def test_stderr_without_a_reader_does_not_change_the_exit_status():
    read_end, write_end = os.pipe()
    os.close(read_end)
    arguments = [sys.executable, "-m", "covlint", "check", "missing", "--output=json:report"]
    with open(write_end, "wb") as stderr:
        status = subprocess.call(arguments, stdout=subprocess.DEVNULL, stderr=stderr)

    assert status == 2
    assert json.loads(Path("report").read_text())["failures"]


def test_markdown_on_stdout_is_utf_8_in_any_locale():
    path = write_file("日本/app.o", CORRUPT_OBJECT)
    arguments = [sys.executable, "-m", "covlint", "check", path, "--format=markdown"]

    assert (
        path
        in tools.run_command(*arguments, env={"PYTHONIOENCODING": "cp1252"}, check=False).stdout
    )


# Writes argv[1] to two files, and runs the statement argv[3] after rename number argv[2].
GROUP_WRITER = """\
import os, signal, sys
from covlint.support.outputs import replace_together
signal.signal(signal.SIGINT, signal.default_int_handler)
replace, rename_count = os.replace, 0
def replace_and_count(source, target):
    global rename_count
    replace(source, target)
    rename_count += 1
    if rename_count == int(sys.argv[2]):
        exec(sys.argv[3])
os.replace = replace_and_count
replace_together({f"out/{name}": lambda file: file.write(sys.argv[1].encode()) for name in "ab"})
"""


@pytest.fixture
def old_group():
    write_file("out/a", "old")
    write_file("out/b", "old")


@posix_only
@pytest.mark.usefixtures("old_group")
@pytest.mark.parametrize("rename_number", [1, 2, 3])
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT", "SIGTERM"])
def test_signal_between_renames_never_mixes_old_and_new_files(name, rename_number):
    action = f"signal.raise_signal(signal.{name})"
    process = tools.run_command(
        sys.executable, "-c", GROUP_WRITER, "new", rename_number, action, check=False
    )
    files = read_files("out")

    assert process.returncode != 0
    if name == "SIGKILL":
        assert files.get("b") in (None, files["a"])
    else:
        assert files == {"a": b"new", "b": b"new"}


@posix_only
@pytest.mark.usefixtures("old_group")
def test_concurrent_writer_waits_until_the_group_is_committed():
    writer = [sys.executable, "-c", GROUP_WRITER]
    pause = "print(flush=True); sys.stdin.read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*writer, "first", "2", pause], **pipes) as first_writer:
        first_writer.stdout.readline()
        with subprocess.Popen([*writer, "second", "0", ""]) as second_writer:
            try:
                with pytest.raises(subprocess.TimeoutExpired):
                    second_writer.wait(1)
            finally:
                first_writer.stdin.close()

    assert read_files("out") == {"a": b"second", "b": b"second"}


@pytest.mark.usefixtures("old_group")
def test_writer_error_leaves_the_group_unchanged():
    def fail_to_write(file):
        raise OSError(28, "No space left on device")

    with pytest.raises(CovlintError, match="out/b: No space left"):
        replace_together({"out/a": lambda file: file.write(b"new"), "out/b": fail_to_write})
    assert read_files("out") == {"a": b"old", "b": b"old"}
