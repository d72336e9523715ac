"""The command line: output, exit statuses, signals and terminals."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import covlint
from tests.support import craft, tools
from tests.support.tools import run_covlint, write_file

VALID_OBJECT, CORRUPT_OBJECT = craft.make_binary(), craft.make_binary(names=["main"])
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs a terminal, signals or a shell")


def run_in_terminal(*arguments, env=None):
    controller_fd, terminal_fd = os.openpty()
    environment = os.environ | {"COLUMNS": "80", "TERM": "xterm"} | (env or {})
    with subprocess.Popen(
        [sys.executable, "-m", "covlint", *map(str, arguments)],
        stdout=terminal_fd,
        stderr=terminal_fd,
        env=environment,
    ):
        os.close(terminal_fd)
        output = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(controller_fd, 4096):
                output += chunk
    os.close(controller_fd)
    return output.decode()


def test_unnamed_openmp_function_has_the_expected_text_output():
    shutil.copytree(tools.SAMPLES / "binary/omp-parallel-no-counter", ".", dirs_exist_ok=True)
    process = run_covlint("check", "--llvm", 22, "work.o")

    assert (process.returncode, process.stderr) == (1, "")
    assert process.stdout == (
        "error[unnamed-function]: `.omp_outlined.` has a coverage record but no name\n"
        '  llvm-cov will reject the whole file: "function name is empty"\n'
        "  --> work.c:4:3  (work.o)\n"
        "  4 |   {\n"
        "    |   ^\n"
        "  cause: clang 12 and older emit no counter for a branch-free OpenMP body\n"
        "  fix:   build with clang 13 or later\n"
        "  or:    run `covlint repair` on the file, and pass its output to llvm-cov\n"
        "\n"
        "The inputs have no profile, so counts were not checked.\n"
        "Checked 1 object (2 functions): 1 error.\n"
    )


def test_ten_thousand_findings_with_one_cause_print_as_one():
    write_file(
        "app.o",
        craft.make_binary(
            [craft.make_function(f"f{index}", line=index + 1) for index in range(10_000)],
            names=["other"],
        ),
    )
    output = run_covlint("check", "--llvm", 22, "app.o").stdout

    assert (output.count("error["), output.count("also:")) == (1, 1)
    assert len(output.splitlines()) < 24
    assert "and 9,999 more" in output
    assert (
        len(
            json.loads(run_covlint("check", "--llvm", 22, "app.o", "--format", "json").stdout)[
                "findings"
            ]
        )
        == 10_000
    )


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["valid.o"], 0),
        (["corrupt.o"], 1),
        (["corrupt.o", "--format", "sarif"], 1),
        (["corrupt.o", "--ignore", "unnamed-function"], 0),
        (["empty.profraw"], 0),
        (["empty.profraw", "--fail-on", "warning"], 1),
        (["valid.o", "missing.o"], 2),
        (["sources"], 2),
        (["sources", "--allow-empty"], 0),
        (["sources/plain.o"], 1),
        (["sources/plain.o", "--committed"], 0),
        (["valid.o", "--llvm", "99"], 2),
        (["valid.o", "--format", "yaml"], 2),
        (["valid.o", "--output", "json"], 2),
        (["valid.o", "--output", "json:valid.o"], 2),
        (["@missing.txt"], 2),
    ],
    ids=str,
)
def test_exit_status_depends_on_findings_and_failures(arguments, status):
    for name, contents in {
        "valid.o": VALID_OBJECT,
        "corrupt.o": CORRUPT_OBJECT,
        "empty.profraw": b"",
        "sources/a.c": b"int a;",
        "sources/plain.o": craft.make_elf([]),
    }.items():
        write_file(name, contents)

    assert run_covlint("check", *arguments).returncode == status
    assert Path("valid.o").read_bytes() == VALID_OBJECT


def test_unreadable_input_does_not_stop_the_other_inputs():
    process = run_covlint(
        "check",
        "missing.o",
        write_file("truncated.o", VALID_OBJECT[:99]),
        write_file("corrupt.o", CORRUPT_OBJECT),
    )

    assert process.stderr == "covlint: missing.o: No such file or directory\n"
    assert "error[damaged-container]: truncated.o" in process.stdout
    assert "error[unnamed-function]" in process.stdout
    assert "could not check 1 path" in process.stdout


def test_directory_search_skips_and_counts_uninstrumented_files():
    write_file(
        "build/lib.a",
        craft.make_archive({"corrupt.o": CORRUPT_OBJECT, "plain.o": craft.make_elf([])}),
    )
    write_file("build/lto.o", b"BC\xc0\xde")
    write_file("build/log.txt", "gcda files are written at exit")
    output = run_covlint("check", "build", "--llvm", 22).stdout

    assert output.count("error[") == 1
    assert "Checked 1 object (2 functions): 1 error." in output
    report = covlint.check("build", jobs=0)
    assert [checked_input.verdict for checked_input in report.inputs] == [
        "rejected",
        "skipped",
        "skipped",
    ]
    assert report.other_files == 1


def test_skipped_file_with_counters_has_a_note():
    report = covlint.check(tools.SAMPLES / "binary/mapping-flag-forgotten", jobs=0)

    assert [(finding.rule, finding.severity) for finding in report.findings] == [
        ("counters-without-mapping", "note")
    ]
    assert report.exit_status() == 2


def test_response_file_accepts_bom_crlf_and_non_ascii_paths():
    write_file(
        "list.txt",
        f"\ufeff{write_file('my äpp.o', CORRUPT_OBJECT)}\r\n\r\n"
        f"{write_file('@odd.o', VALID_OBJECT)}\r\n",
    )
    report = json.loads(run_covlint("check", "@list.txt", "@odd.o", "--format", "json").stdout)

    assert [checked_input["path"] for checked_input in report["inputs"]] == ["my äpp.o", "@odd.o"]


def test_release_is_detected_from_llvm_cov():
    write_file("app.o", VALID_OBJECT)

    assert (
        "too new for llvm-cov 14"
        in run_covlint("check", "app.o", "--llvm-cov", tools.require_tool("llvm-cov-14")).stdout
    )
    assert (
        run_covlint("check", "app.o", "--llvm-cov", tools.require_tool("llvm-cov-22")).returncode
        == 0
    )
    assert (
        "names no LLVM release"
        in run_covlint("check", "app.o", "--llvm-cov", sys.executable).stderr
    )


def test_output_is_the_same_for_any_number_of_jobs():
    output = {
        run_covlint("check", tools.SAMPLES, "--format", "json", "--jobs", jobs).stdout
        for jobs in (1, 2, 5)
    }

    assert len(output) == 1
    assert json.loads(output.pop())["failures"] == []


def test_explain_accepts_a_rule_name_or_a_tool_message():
    message = (
        "error: failed to load coverage: 'a.o': malformed instrumentation profile data: "
        "function name is empty"
    )

    assert "looks each record up" in run_covlint("explain", "unnamed-function").stdout
    assert "unnamed-function (error)" in run_covlint("explain", message).stdout
    assert (
        "mismatched-function (error)"
        in run_covlint(
            "explain", *["warning:", "3", "functions", "have", "mismatched", "data"]
        ).stdout
    )
    assert (
        "unknown-unit (error)"
        in run_covlint("explain", "a.o: Failed to load coverage: Malformed coverage data").stdout
    )
    assert "did you mean `unnamed-function`" in run_covlint("explain", "unamed-function").stderr


def test_version_option_prints_the_version():
    assert run_covlint("--version").stdout == f"covlint {covlint.__version__}\n"


def test_shell_completion_completes_an_option():
    environment = {
        "_COVLINT_COMPLETE": "complete_bash",
        "COMP_WORDS": "covlint check --fail",
        "COMP_CWORD": 2,
    }

    assert run_covlint(env=environment).stdout == "--fail-on\n"


@posix_only
def test_terminal_output_has_color_and_fits_80_columns():
    directory = tools.SAMPLES / "binary"
    shutil.copy(directory / "wasm-gc-drops-names/app.wasm", ".")
    uncolored = run_in_terminal("check", "app.wasm", env={"NO_COLOR": "1"})

    assert "\x1b[1;31merror" in run_in_terminal("check", "app.wasm")
    assert "\x1b" not in uncolored
    assert max(map(len, uncolored.splitlines())) <= 80
    assert run_covlint("check", "app.wasm").stderr == ""


@posix_only
def test_closed_pipe_prints_no_error():
    write_file(
        "app.o",
        craft.make_binary(
            [craft.make_function(f"f{index}") for index in range(2000)], names=["other"]
        ),
    )
    process = tools.run_command(
        "sh", "-c", f"'{sys.executable}' -m covlint check app.o --format json | head -1"
    )

    assert (process.stdout, process.stderr) == ("{\n", "")


@posix_only
def test_sigint_exits_with_130_and_prints_nothing(monkeypatch):
    # KeyboardInterrupt can be raised between `open` and the `with` that would close the file.
    monkeypatch.setenv("PYTHONWARNINGS", "error,ignore::ResourceWarning")
    os.mkfifo("list")
    with subprocess.Popen(
        [sys.executable, "-m", "covlint", "check", "@list"],
        stderr=subprocess.PIPE,
        # A shell starts a background job with this signal ignored, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        # Python handles a signal that arrives just before a read only after that read returns.
        with open("list", "w"):
            process.send_signal(signal.SIGINT)
        assert process.communicate()[1].strip() == b""
    assert process.returncode == 130


def test_api_returns_a_report_and_prints_nothing(capfd):
    report = covlint.check(
        [
            Path(write_file("corrupt.o", CORRUPT_OBJECT)),
            tools.SAMPLES / "binary/ok-pe-linked/app.exe",
            "missing",
        ],
        llvm=22,
        ignore=["missing-source"],
    )

    assert [
        (checked_input.verdict, checked_input.functions) for checked_input in report.inputs
    ] == [
        ("rejected", 2),
        ("sound", 4),
    ]
    assert [(finding.rule, finding.line) for finding in report.findings] == [
        ("unnamed-function", 7)
    ]
    assert ([failure.path for failure in report.failures], report.exit_status()) == (["missing"], 2)
    assert capfd.readouterr() == ("", "")


def test_spawned_workers_produce_the_same_findings(monkeypatch):
    directory = tools.SAMPLES / "profile/stale-profile-hash-changed"
    paths = [directory, tools.SAMPLES / "binary/wasm-gc-drops-names/app.wasm"]
    expected = [finding.message for finding in covlint.check(paths, jobs=0).findings]
    monkeypatch.setattr("covlint.support.workers.CAN_FORK", False)

    assert [finding.message for finding in covlint.check(paths, jobs=2).findings] == expected


def test_committed_coverage_files_are_reported():
    write_file("default.profraw", craft.make_raw_profile([("main", 1, [1])]))
    write_file("lib.a", craft.make_archive({"a.o": craft.make_binary(prf_cnts=bytes(8))}))
    write_file("fixture.o", VALID_OBJECT)
    report = covlint.check(["default.profraw", "lib.a", "fixture.o"], committed=True)

    assert [(finding.rule, finding.path) for finding in report.findings] == [
        ("committed-by-mistake", "default.profraw"),
        ("committed-by-mistake", "lib.a"),
    ]


def test_response_file_lines_are_stripped_unless_the_path_exists():
    write_file("a.o", VALID_OBJECT)
    write_file(" b.o", VALID_OBJECT)
    process = run_covlint("check", "@" + write_file("list", "a.o \r\n b.o\r\n"), "--format", "json")

    assert {checked_input["path"] for checked_input in json.loads(process.stdout)["inputs"]} == {
        "a.o",
        " b.o",
    }


def test_explain_accepts_a_retired_rule():
    process = run_covlint("explain", "release-limit")

    assert process.returncode == 0
    assert "retired" in process.stdout
