"""`covlint run` with C programs."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import covlint
from tests.support.tools import compile_with_clang, run_command, run_covlint, write_file

APP_SOURCE = """\
#include <signal.h>
int main(int argument_count, char **arguments) {
  if (argument_count == 2)
    return 0;
  if (argument_count == 3)
    raise(SIGKILL);
  return 0;
}
"""
ONE_ARGUMENT_LINE, KILL_LINE, NO_ARGUMENT_LINE = 4, 6, 7
RELOCATION_FLAGS = ("-mllvm", "-runtime-counter-relocation")


def build_app(*flags, name="build/app"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return compile_with_clang(name, {"app.c": APP_SOURCE}, *flags)


def run_script(script, *options):
    return run_covlint("run", "build", "--format=lcov", *options, "--", "sh", "-c", script)


def parse_line_counts(result):
    """Return the counts by line of the lcov report on stdout, which has one source."""
    rows = (row[3:].split(",") for row in result.stdout.splitlines() if row.startswith("DA:"))
    return {int(line): int(count) for line, count in rows}


def report_line_counts(*paths):
    return parse_line_counts(run_covlint("report", "--format=lcov", *paths))


def test_parallel_processes_have_exact_counts_in_four_files():
    build_app()
    result = run_script("cd build && seq 100 | xargs -P8 -n1 ./app")

    assert (result.returncode, parse_line_counts(result)[ONE_ARGUMENT_LINE]) == (0, 100)
    assert len(list(Path().rglob("*.profraw"))) <= 4


def test_second_run_replaces_the_counts_and_append_adds_to_them():
    build_app()
    run_script("build/app argument")
    replaced = parse_line_counts(run_script("build/app"))
    appended = parse_line_counts(run_script("build/app", "--append"))

    assert (replaced[ONE_ARGUMENT_LINE], replaced[NO_ARGUMENT_LINE]) == (0, 1)
    assert appended[NO_ARGUMENT_LINE] == 2


def test_older_profile_stays_skipped_in_later_commands_and_in_a_copy():
    build_app()
    run_command("build/app", "argument", env={"LLVM_PROFILE_FILE": "build/manual/1.profraw"})
    result = run_script("build/app")
    shutil.copytree("build", "copy", copy_function=shutil.copy)
    [finding] = covlint.check("build").findings

    assert result.returncode == 0
    assert "build/manual/1.profraw" in result.stderr
    assert (finding.rule, finding.severity) == ("unselected-profile", "note")
    assert report_line_counts("build")[ONE_ARGUMENT_LINE] == 0
    assert report_line_counts("copy")[ONE_ARGUMENT_LINE] == 0
    assert report_line_counts("build", "build/manual")[ONE_ARGUMENT_LINE] == 1
    assert report_line_counts("build", "build/manual/1.profraw")[ONE_ARGUMENT_LINE] == 1


def test_profile_directory_among_the_paths_does_not_deselect_the_run():
    build_app()
    run_command("build/app", "argument", env={"LLVM_PROFILE_FILE": "build/manual/1.profraw"})
    counts = parse_line_counts(run_script("build/app", "build/manual"))

    assert (counts[ONE_ARGUMENT_LINE], counts[NO_ARGUMENT_LINE]) == (0, 1)


@pytest.mark.parametrize("directory", [".", "build"])
def test_default_profile_is_named_and_counted_once(directory):
    script = f"cd {directory} && env -i {os.path.abspath(build_app())} argument"
    result = run_script(script)
    appended = run_script(script, "--append")

    assert (result.returncode, parse_line_counts(result)[ONE_ARGUMENT_LINE]) == (1, 1)
    assert "profile-outside-run" in result.stderr
    assert "default.profraw" in result.stderr
    assert parse_line_counts(appended)[ONE_ARGUMENT_LINE] == 2
    assert run_script("build/app").returncode == 0


def test_profile_with_a_pattern_of_the_test_is_counted_until_the_next_run():
    build_app()
    script = "LLVM_PROFILE_FILE=build/own/%p.profraw build/app argument"
    results = [run_script(script), run_script(script, "--append"), run_script(script)]

    assert [result.returncode for result in results] == [0, 0, 0]
    assert [parse_line_counts(result)[ONE_ARGUMENT_LINE] for result in results] == [1, 2, 1]


def test_existing_profile_that_the_run_adds_to_causes_exit_status_1():
    build_app()
    script = "LLVM_PROFILE_FILE=build/own/%m.profraw build/app"

    assert [run_script(script).returncode, run_script(script).returncode] == [0, 1]


def test_counts_of_a_killed_process_survive_with_counter_relocation():
    build_app(*RELOCATION_FLAGS)
    result = run_script("build/app kill now")

    assert result.returncode == 128 + signal.SIGKILL
    assert parse_line_counts(result)[KILL_LINE] == 1


def test_continuous_mode_is_off_if_one_binary_lacks_relocation():
    build_app(*RELOCATION_FLAGS)
    build_app(name="build/plain")
    result = run_script("build/app; build/plain")

    assert (result.returncode, parse_line_counts(result)[NO_ARGUMENT_LINE]) == (0, 2)


def test_signature_collision_built_by_the_command_is_reported_and_then_avoided():
    Path("staged").mkdir()
    for name, status in ("first", "0"), ("second", "0 * 1"):
        compile_with_clang(f"staged/{name}", {f"{name}.c": f"int main() {{ return {status}; }}\n"})
    first = run_script("cp staged/* build; build/first; build/second")
    second = run_script("build/first; build/second")

    assert (first.returncode, second.returncode) == (1, 0)
    assert "run-pattern-mismatch" in first.stderr
    assert second.stdout.count("DA:1,1\n") == 2


def test_failed_command_keeps_its_status_and_output_and_gets_a_report():
    build_app()
    result = run_covlint("run", "build", "--", "sh", "-c", "build/app; echo test-output; exit 7")

    assert result.returncode == 7
    assert result.stdout.startswith("test-output\n")
    assert "exit status 7" in result.stdout
    assert [finding.rule for finding in covlint.check("build").findings] == ["failed-test-command"]
    assert "app.c" in result.stdout


def test_command_output_does_not_corrupt_json():
    build_app()
    result = run_script("echo test-output; build/app", "--format=json")

    assert json.loads(result.stdout)["files"]
    assert "test-output" in result.stderr


@pytest.mark.parametrize(("script", "status"), [("exit 9", 9), ("true", 2)])
def test_run_without_profiles_writes_no_report(script, status):
    build_app()
    run_script("build/app")
    result = run_script(script, "--output=lcov:out.info")

    assert (result.returncode, result.stdout) == (status, "")
    assert not Path("out.info").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--", "./missing"], "./missing: command not found"),
        (["--", "./app.c"], "./app.c: it is not an executable file"),
        (["ctest"], "pass the test command after `--`"),
        (["--output=lcov:app.c", "--", "true"], "refusing to overwrite"),
    ],
)
def test_invalid_arguments_keep_the_previous_run(arguments, message):
    build_app()
    run_script("build/app")
    result = run_covlint("run", "build", *arguments)

    assert result.returncode == 2
    assert message in result.stderr
    assert report_line_counts("build")[NO_ARGUMENT_LINE] == 1


@pytest.mark.parametrize("record", [None, "{}", "[", '{"covlint-run": 2}'])
def test_directory_without_a_valid_record_is_not_emptied(record):
    user_file = Path(write_file("build/covlint-run/profiles/notes.txt", "text"))
    if record:
        write_file("build/covlint-run/covlint-run.json", record)
    result = run_script("true")

    assert result.returncode == 2
    assert "build/covlint-run" in result.stderr
    assert user_file.exists()


@pytest.mark.parametrize("link_path", ["build/covlint-run", "build/covlint-run/profiles"])
def test_symlink_is_not_emptied(link_path):
    build_app()
    run_script("build/app")
    Path(link_path).rename("moved")
    Path(link_path).symlink_to(Path("moved").absolute())
    result = run_script("true")

    assert result.returncode == 2
    assert re.search("symlink .* remove it", result.stderr)
    Path(link_path).unlink()
    assert run_script("build/app").returncode == 0
    assert list(Path("moved").rglob("*.profraw"))


@pytest.mark.parametrize("directory", ["feature%2Fp%p", "my büild"])
def test_special_characters_in_the_build_directory(directory):
    program = build_app(name=f"{directory}/app")
    result = run_covlint("run", directory, "--format=lcov", "--", program)

    assert (result.returncode, parse_line_counts(result)[NO_ARGUMENT_LINE]) == (0, 1)


def test_command_may_delete_and_rebuild_the_build_directory():
    build_app(name="staged/app")
    result = run_script("rm -r build; cp -r staged build; build/app")

    assert (result.returncode, run_script("build/app").returncode) == (0, 0)


def test_first_path_may_be_a_program():
    result = run_covlint("run", build_app(), "--format=lcov", "--", "build/app")

    assert (result.returncode, parse_line_counts(result)[NO_ARGUMENT_LINE]) == (0, 1)


def test_command_does_not_inherit_the_settings_of_covlint():
    name = "OPENBLAS_NUM_THREADS"

    assert run_covlint("run", "build", "--", "printenv", name, env={name: None}).stdout == ""


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT])
def test_signal_reaches_the_command_and_a_concurrent_run_is_refused(signal_number):
    build_app()
    script = "build/app; echo ready; exec sleep 60"
    with subprocess.Popen(
        [sys.executable, "-m", "covlint", "run", "build", "--", "sh", "-c", script],
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert process.stdout.readline() == "ready\n"
        concurrent = run_script("true")
        process.send_signal(signal_number)
        output = process.stdout.read()

    assert "another `covlint run` is using it" in concurrent.stderr
    assert process.returncode == 128 + signal_number
    assert "app.c" in output
    assert run_script("build/app").returncode == 0


def test_api_returns_the_report_and_the_command_status():
    build_app()
    result = covlint.run(["sh", "-c", "build/app; exit 3"], "build", output={"lcov": "out.info"})

    assert (result.command_status, result.exit_status()) == (3, 3)
    assert result.files[0].missing == [ONE_ARGUMENT_LINE, KILL_LINE]
    assert Path("out.info").exists()
    assert "LLVM_PROFILE_FILE" not in os.environ


def test_api_rejects_a_command_string():
    with pytest.raises(covlint.CovlintError, match="command"):
        covlint.run("ctest --test-dir build", "build")
