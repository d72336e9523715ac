"""gcov files compared with their sources, and with the requirements of gcov, gcovr and lcov."""

import shutil
from pathlib import Path

import pytest

import covlint
from tests.support import craft, tools
from tests.support.advice import extract_code_span
from tests.support.checks import get_rule_names, get_single_finding, run_check

SOURCE = "int twice(int n) {\n  return 2 * n;\n}\n\nint main(void) {\n  return twice(0);\n}\n"


def copy_sample(name, directory):
    shutil.copytree(tools.SAMPLES / f"gcov/ok-gcov-{name}", directory)
    return directory


def compile_notes(compiler, source, *flags, output="app.o", **options):
    tools.run_command(
        tools.require_tool(compiler), "--coverage", *flags, "-c", source, "-o", output, **options
    )
    return output.replace(".o", ".gcno")


def run_gcov_command(command):
    """Return the annotated source that the gcov `command` prints, followed by its stderr."""
    tools.require_tool("llvm-cov-22")
    result = tools.run_command(
        "sh", "-c", command.replace("llvm-cov ", "llvm-cov-22 ") + " -t", check=False
    )
    return result.stdout + result.stderr


@pytest.mark.parametrize(
    ("samples", "is_mixed"),
    [
        (["gcc11", "gcc12"], True),
        (["gcc11-1", "gcc11"], True),
        (["gcc11-1", "clang22"], True),
        (["gcc15", "gcc15-paths-only"], False),
        (["clang13", "clang22", "gcc8"], False),
    ],
)
def test_notes_that_require_different_gcov_versions_are_reported(samples, is_mixed):
    notes = [f"{copy_sample(name, name)}/app.gcno" for name in samples]

    assert ("mixed-gcov-versions" in get_rule_names(*notes)) == is_mixed
    assert get_rule_names(*notes, committed=True) == []


@pytest.mark.parametrize("sample", ["gcc8", "gcc11-1", "gcc14-conditions-only", "gcc15"])
def test_every_truncation_of_data_from_other_gcc_releases_is_reported(sample):
    data = Path(copy_sample(sample, "out"), "app.gcda")
    contents = data.read_bytes()
    for length in range(0, len(contents), 4):
        data.write_bytes(contents[:length])
        assert get_rule_names(data) == ["damaged-gcov-file"], length


def test_unknown_version_is_skipped_and_exits_2():
    notes = Path(copy_sample("gcc15", "out"), "app.gcno")
    notes.write_bytes(craft.patch_bytes(notes.read_bytes(), 4, b"*19C"))
    report = covlint.check([notes], jobs=0, ignore=["unknown-gcov-version"])

    assert [checked_input.verdict for checked_input in report.inputs] == ["skipped"]
    assert "which covlint does not support" in report.failures[0].message
    assert report.exit_status() == 2


def test_function_defined_on_two_lines_is_reported():
    tools.write_file(
        "a.c",
        "#if FAST\nint pace(void) { return 2; }\n#else\nint pace(void) { return 1; }\n#endif\n",
    )
    fast_notes = compile_notes("gcc", "a.c", "-DFAST", output="fast.o")
    finding = get_single_finding(fast_notes, compile_notes("gcc", "a.c", output="slow.o"))

    assert (finding.rule, finding.function) == ("gcov-function-on-two-lines", "pace")
    other_file = tools.write_file("other/a.c", Path("a.c").read_text())
    assert get_rule_names(fast_notes, compile_notes("gcc", other_file, output="other.o")) == []


def test_two_functions_that_start_on_one_line_are_one_note():
    source = (
        "#define CASE(f) int f##_id(void) { return 1; } void f(void)\nCASE(a) {\n}\nCASE(b) {\n}\n"
    )
    finding = get_single_finding(compile_notes("gcc", tools.write_file("a.c", source)))

    assert (finding.rule, finding.severity) == ("gcov-function-with-two-ends", "note")


def test_fix_for_a_source_in_another_directory_works():
    tools.write_file("my src/app.c", SOURCE)
    compile_notes("clang-22", "app.c", output="../app.o", cwd="my src")
    finding = get_single_finding("app.gcno")

    assert finding.rule == "missing-gcov-source"
    assert "app.c: No such file or directory" in run_gcov_command("llvm-cov gcov app.gcno")
    assert "return 2 * n" in run_gcov_command(extract_code_span(finding))


def test_fix_for_a_moved_tree_works():
    compile_notes("gcc", Path(tools.write_file("old/src/app.c", SOURCE)).resolve())
    Path("old").rename("new")
    assert "Cannot open source file" in run_gcov_command("gcov app.gcno")

    tools.run_command("sh", "-c", extract_code_span(get_single_finding("app.gcno")))

    assert get_rule_names("app.gcno") == []
    assert "return 2 * n" in run_gcov_command("gcov app.gcno")


def test_missing_source_is_reported_unless_all_are_missing():
    notes = [
        compile_notes("gcc", tools.write_file(f"{n}.c", SOURCE), output=f"{n}.o") for n in "ab"
    ]
    Path("a.c").unlink()
    assert (get_single_finding(*notes).rule, get_single_finding(*notes).path) == (
        "missing-gcov-source",
        "a.gcno",
    )

    Path("b.c").unlink()
    assert get_rule_names(*notes) == []


def test_missing_system_header_is_not_reported():
    source = SOURCE + '#line 5 "/usr/include/elsewhere.h"\nint helper(void) { return 1; }\n'

    assert get_rule_names(compile_notes("gcc", tools.write_file("app.c", source))) == []


@pytest.mark.parametrize("compiler", ["clang-22", "gcc"])
def test_shortened_source_is_reported_as_changed(compiler):
    notes = compile_notes(compiler, tools.write_file("app.c", SOURCE.rstrip()))
    assert run_check(notes).findings == []

    tools.write_file("app.c", "int main(void) {\n  return 0;\n}\n")
    assert get_single_finding(notes).rule == "changed-gcov-source"
