"""What each output format reports about incomplete checks, paths, fixes and fingerprints."""

import json
import os
import shlex
from pathlib import Path

import pytest

from covlint.output.findings.line_hashes import compute_line_hashes
from tests.support import craft, reports, tools
from tests.support.checks import run_check
from tests.support.output_formats import FORMATS, check_in_all_formats, validate_outputs
from tests.support.tools import run_covlint, write_file

PROFILE = craft.make_raw_profile([("main", 0x18, [1]), ("parse", 0x18, [0])])
MAIN_SOURCE = "int main(void) {\n  return 0;\n}\n"


def read_sarif_run(text):
    [run] = json.loads(text)["runs"]
    return run


@pytest.mark.parametrize("paths", [("app.o", "empty"), ("app.o", "absent"), ("empty",)])
def test_every_format_has_the_reason_for_exit_status_2(paths):
    write_file("app.o", craft.make_binary())
    os.mkdir("empty")
    process, outputs = check_in_all_formats(*paths)
    [problem] = json.loads(outputs["json"])["problems"]
    [invocation] = read_sarif_run(outputs["sarif"])["invocations"]
    reason = problem.split(": ")[-1].split(";")[0]

    assert process.returncode == 2
    assert validate_outputs(outputs).get("errors") == "1"
    assert not invocation["executionSuccessful"]
    assert "::error title=covlint::" in outputs["github"]
    assert [name for name in FORMATS if reason not in outputs[name]] == []


def test_allow_empty_reports_success_in_every_format():
    os.mkdir("empty")
    process, outputs = check_in_all_formats("empty", "--allow-empty")

    assert (process.returncode, validate_outputs(outputs).get("errors")) == (0, "0")
    assert read_sarif_run(outputs["sarif"])["invocations"][0]["executionSuccessful"]


def test_every_format_lists_the_profile_directories_and_default_profiles():
    write_file("build/app.o", craft.make_binary())
    write_file("build/default_1.profraw", PROFILE)
    write_file("shard/first.profraw", PROFILE)
    write_file("shard/second.profraw", PROFILE)
    _, outputs = check_in_all_formats("build", "shard")
    validate_outputs(outputs)

    assert (
        "Profiles come from 2 directories: build (1, including default_1.profraw), shard (2)."
    ) in outputs["text"]
    assert all("default_1.profraw" in output for output in outputs.values())
    assert "directories" not in run_covlint("check", "build").stdout


def test_no_format_but_json_has_the_absolute_path_of_a_missing_source():
    os.mkdir(".git")
    sources = {"main.c": MAIN_SOURCE, "a.c": "void a(void) {}\n", "b.c": "void b(void) {}\n"}
    tools.collect_profile(tools.compile_with_clang("app", sources))
    os.remove("a.c")
    os.remove("b.c")
    _, outputs = check_in_all_formats("app", "app.profraw")

    assert all("a.c" in output for output in outputs.values())
    assert [name for name in FORMATS if os.getcwd() in outputs[name]] == ["json"]


@pytest.mark.parametrize(
    ("configuration", "options"),
    [
        ({}, ["--exclude", "fuzz*"]),
        ({}, ["--ignore-filename-regex", r"fuzzer\.c$", "--path-equivalence", "/absent,."]),
        ({"covlint.toml": 'exclude = ["fuzzer"]'}, []),
        ({"ci.toml": 'exclude = ["fuzzer"]'}, ["--config", "ci.toml"]),
        ({"covlint.toml": 'exclude = ["second"]'}, ["--isolated", "--exclude", "fuzzer"]),
        ({"covlint.toml": "not TOML"}, ["--isolated", "--exclude", "fuzzer"]),
    ],
)
def test_advised_merge_command_selects_the_same_inputs(configuration, options):
    os.mkdir("build")
    for name in ("first", "second", "fuzzer"):
        tools.collect_profile(tools.compile_with_clang(f"build/{name}", {f"{name}.c": MAIN_SOURCE}))
    for name, text in configuration.items():
        write_file(name, text)
    findings = json.loads(run_covlint("check", "build", *options, "--format=json").stdout)[
        "findings"
    ]
    [merge_command] = {finding["merge_command"] for finding in findings} - {None}
    arguments = shlex.split(merge_command)[1:]
    llvm_command = json.loads(run_covlint(*arguments, "--format=json").stdout)["command"]
    exported = tools.run_llvm_cov("export", "-format=lcov", *llvm_command[2:])

    assert set(options) <= set(arguments)
    assert {file for file, _ in reports.parse_line_counts(exported)} == {"first.c", "second.c"}


@pytest.mark.parametrize("newline", [b"\n", b"\r", b"\r\n"])
def test_line_hashes_equal_those_of_codeql_action(newline):
    assert compute_line_hashes(b"") == ["c129715d7a2bc9a3:1"]
    assert compute_line_hashes(b" a\nb\n  \t\tc\n d".replace(b"\n", newline)) == [
        "271789c17abda88f:1",
        "54703d4cd895b18:1",
        "180aee12dab6264:1",
        "a23a3dc5e078b07b:1",
    ]
    assert compute_line_hashes((b"Lorem ipsum dolor sit amet." + newline) * 10)[4:7] == [
        "a7f2ff13bc495cf2:5",
        "a7f2ff13bc495cf2:6",
        "a7f2ff1481e87703:1",
    ]


def test_sarif_results_have_the_hash_of_their_line():
    write_file("run.sh", "\nexport LLVM_PROFILE_FILE=a\n")
    write_file("app.c", "\n" * 6 + "int parse(void);\n")
    write_file("app.o", craft.make_binary(names=["main"], units=[(os.getcwd(), "app.c")]))
    write_file("truncated.profraw", PROFILE[:-20])
    process = run_covlint("check", "run.sh", "app.o", "truncated.profraw", "--format=sarif")
    hashes = {
        result["ruleId"]: result["partialFingerprints"]["primaryLocationLineHash"]
        for result in read_sarif_run(process.stdout)["results"]
    }

    assert hashes["fixed-profile-name"] == compute_line_hashes(Path("run.sh").read_bytes())[1]
    assert hashes["unnamed-function"] == compute_line_hashes(Path("app.c").read_bytes())[6]
    assert hashes["truncated-profile"].endswith(":1")


RUN = "LLVM_PROFILE_FILE=a.profraw ./app"
MERGE = "llvm-profdata merge -sparse a.profraw -o a.profdata"


@pytest.mark.parametrize(
    ("script", "expected_lines"),
    [
        (f"{RUN}\n{MERGE}", []),
        (f"{RUN}\n{MERGE}\n{RUN} 2\n{MERGE}", []),
        (f"{RUN}\nLLVM_PROFILE_FILE=b.profraw ./app\n$LLVM_PROFDATA merge \\\n *.profraw", []),
        ('LLVM_PROFILE_FILE="$PWD/out/a" ./app && llvm-profdata-22 merge out/', []),
        (f"for t in 1 2; do\n  {RUN} $t\n  mv a.profraw $t.profraw\ndone", []),
        (f"main() {{\n  {RUN}\n  {MERGE}\n}}", []),
        (RUN, [1]),
        (f"{RUN}\nrm a.profraw", [1]),
        (f"{RUN}\n{RUN} 2\n{MERGE}", [1]),
        (f"for t in 1 2; do {RUN} $t; done\n{MERGE}", [1]),
        (f"while {RUN}; do :; done\n{MERGE}", [1]),
        (f"run() {{\n  {RUN}\n}}\nrun; run\n{MERGE}", [2]),
        (f"LLVM_PROFILE_FILE=a.profraw ctest\n{MERGE}", [1]),
        (f"LLVM_PROFILE_FILE=a.profraw ./run_tests.py\n{MERGE}", [1]),
        (f"export LLVM_PROFILE_FILE=a.profraw\n./one\n./two\n{MERGE}", [1]),
    ],
)
def test_fixed_name_passes_only_if_one_process_writes_it_before_it_is_read(script, expected_lines):
    assert [
        finding.line for finding in run_check(write_file("run.sh", script)).findings
    ] == expected_lines


def test_fix_for_a_fixed_name_mentions_the_commands_that_read_it():
    script = f"export LLVM_PROFILE_FILE=a.profraw\n./one\n./two\n{MERGE}"
    [finding] = run_check(write_file("run.sh", script)).findings
    fixed_script = script.replace("=a.profraw", "=a-%m.profraw").replace(" a.prof", " a-*.prof")

    assert (
        finding.fix == "use `a-%m.profraw`, and update the later commands that refer to this file"
    )
    assert run_check(write_file("run.sh", fixed_script)).findings == []


def test_fix_for_an_empty_continuous_profile_works():
    def check_continuous_run(*flags):
        tools.compile_with_clang("app", {"app.c": MAIN_SOURCE}, *flags)
        tools.collect_profile("app", name="%capp.profraw")
        return run_check("app.profraw").findings

    [finding] = check_continuous_run()

    assert "-mllvm -runtime-counter-relocation" in finding.fix
    assert check_continuous_run("-mllvm", "-runtime-counter-relocation") == []


def test_unselected_profile_is_named_in_every_format_and_not_counted():
    write_file("build/app.o", craft.make_binary())
    write_file("build/default.profraw", PROFILE)
    write_file("build/profiles/test.profraw", PROFILE)
    _, outputs = check_in_all_formats("build", "build/profiles")
    validate_outputs(outputs)

    assert json.loads(outputs["json"])["summary"]["profiles"] == 1
    assert all("default.profraw" in output for output in outputs.values())
    assert "Profiles outside the selected profile directory" in outputs["html"]
