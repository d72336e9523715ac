"""Every count of a selected profile is merged or provably obsolete; otherwise `merge` exits 1."""

import os
import shutil
from pathlib import Path

import pytest

import covlint
from tests.support import craft, tools
from tests.support.checks import get_rule_names, get_single_finding, run_check
from tests.support.reports import export_merged_report, parse_line_counts
from tests.support.tools import (
    collect_profile,
    compile_with_clang,
    make_indexed_profile,
    run_covlint,
    write_file,
)

SOURCE = "int main(int argc, char **argv) {\n  if (argc > 1)\n    return 1;\n  return 0;\n}\n"
LIBRARY = "pub fn double(x: u32) -> u32 {\n    x * 2\n}\npub fn zero() -> u32 {\n    0\n}\n"


@pytest.fixture(autouse=True)
def _create_directories():
    os.makedirs("build/profiles")
    os.mkdir("shard")


def build_program(path="build/app", build_id="11" * 8, source=SOURCE):
    return compile_with_clang(path, {"app.c": source}, f"-Wl,--build-id=0x{build_id}")


def build_and_run():
    """Return a program whose one raw profile executes line 4, and not line 3."""
    program = build_program()
    collect_profile(program, name="build/profiles/unit.profraw")
    return program


def run_merge(*paths, output_directory="cov", **options):
    """Return the exit status, and the counts of lines 3 and 4 as llvm-cov reads them."""
    result = covlint.merge(paths, output_directory, jobs=0, **options)
    counts = parse_line_counts(export_merged_report(result))
    return result.exit_status(), counts["app.c", 3], counts["app.c", 4]


def write_indexed_profile(program, path, *arguments):
    return make_indexed_profile(
        collect_profile(program, *arguments, name="scratch.profraw"), name=path
    )


def test_newer_profile_with_another_build_id_is_merged():
    build_and_run()
    collect_profile(build_program("other", "22" * 8), "x", name="shard/other.profraw")
    finding = get_single_finding("build", "shard")

    assert (finding.rule, finding.severity) == ("profile-from-other-build", "warning")
    assert run_merge("build", "shard") == (0, 1, 1)
    assert get_rule_names("build", "shard", exclude=["other.profraw"], allow_empty=True) == []


def test_build_id_is_stale_if_any_of_its_profiles_is_older_than_the_program():
    build_and_run()
    other_program = build_program("other", "22" * 8)
    collect_profile(other_program, "x", name="build/profiles/new.profraw")
    os.utime(collect_profile(other_program, "x", name="build/profiles/old.profraw"), (1, 1))

    assert get_rule_names("build") == ["stale-profile"]
    assert run_merge("build") == (0, 0, 1)


def test_older_profile_in_another_directory_exits_1_until_its_program_is_an_input():
    other_program = build_program("other", "22" * 8)
    os.utime(collect_profile(other_program, "x", name="shard/other.profraw"), (1, 1))
    build_and_run()

    assert run_merge("build", "shard") == (1, 0, 1)
    assert run_merge("build", "shard", other_program) == (0, 1, 1)


def test_profile_older_than_a_program_without_a_build_id_is_merged_and_exits_1():
    program = compile_with_clang("build/app", {"app.c": SOURCE}, "-Wl,--build-id=none")
    os.utime(collect_profile(program), (1, 1))

    assert run_merge("build") == (1, 0, 1)


def test_orphan_profile_exits_1_until_it_is_excluded():
    build_and_run()
    write_file(
        "build/profiles/gone.profraw", craft.make_raw_profile([("gone", 1, [1])], build_id=b"gone")
    )

    assert run_merge("build") == (1, 0, 1)
    assert run_merge("build", exclude=["gone.profraw"]) == (0, 0, 1)


def test_indexed_profile_with_counts_of_an_absent_program_exits_1():
    program = compile_with_clang("build/app", {"app.c": SOURCE}, "-Wl,--build-id=none")
    absent = write_file("absent.profraw", craft.make_raw_profile([("absent", 1, [1])]))
    make_indexed_profile(
        collect_profile(program, name="app.profraw"), absent, name="build/all.profdata"
    )

    assert run_merge("build") == (1, 0, 1)


def test_indexed_profile_in_a_separate_directory_is_added():
    write_indexed_profile(build_and_run(), "shard/integration.profdata", "x")

    assert get_rule_names("build", "shard") == []
    assert run_merge("build", "shard") == (0, 1, 1)


def test_indexed_copy_of_the_raw_profiles_is_skipped_without_a_finding():
    write_indexed_profile(build_and_run(), "build/all.profdata")

    assert get_rule_names("build") == []
    assert run_merge("build") == (0, 0, 1)


def test_skipped_indexed_profile_with_extra_lines_exits_1_until_named_or_excluded():
    indexed = write_indexed_profile(build_and_run(), "build/all.profdata", "x")

    assert get_rule_names("build") == ["skipped-indexed-profile"]
    assert run_merge("build") == (1, 0, 1)
    assert run_merge("build", indexed) == (0, 1, 1)
    assert run_merge("build", exclude=["all.profdata"]) == (0, 0, 1)


def test_merged_artifact_in_the_build_directory_is_replaced_and_not_added():
    program = build_and_run()
    extra = collect_profile(program, "x", name="build/profiles/extra.profraw")
    assert run_merge("build", output_directory="build/cov") == (0, 1, 1)
    os.remove(extra)

    assert run_merge("build") == (1, 0, 1)
    assert run_merge("build", output_directory="build/cov") == (0, 0, 1)
    assert get_rule_names("build") == []


def test_merged_artifact_in_a_separate_directory_is_added():
    program = build_and_run()
    run_merge("build", output_directory="shard")
    collect_profile(program, "x", name="build/profiles/unit.profraw")

    assert run_merge("build", "shard") == (0, 1, 1)


def test_nested_profile_directory_selects_the_profiles():
    unselected_profile = collect_profile(build_and_run(), "x", name="build/default.profraw")
    finding = get_single_finding("build", "build/profiles")

    assert (finding.rule, finding.severity, finding.path) == (
        "unselected-profile",
        "note",
        unselected_profile,
    )
    assert run_merge("build", "build/profiles") == (0, 0, 1)
    assert run_merge("build", "build/profiles", unselected_profile) == (0, 1, 1)
    assert (
        "build (1, including default.profraw)" in run_covlint("merge", "build", "-o", "cov").stdout
    )


def compile_rust(*arguments):
    tools.run_command(
        tools.require_tool("rustc"), "--edition=2021", "-Cinstrument-coverage", *arguments
    )


@pytest.mark.parametrize(("crate_name", "exit_status"), [("rust_out", 0), ("example", 1)])
def test_deleted_program_counts_for_the_rlib_functions_that_it_executed(crate_name, exit_status):
    compile_rust("--crate-type=rlib", "--out-dir=build", write_file("demo.rs", LIBRARY))
    compile_rust("--out-dir=build", write_file("tool.rs", "fn main() {}\n"))
    collect_profile("build/tool", name="build/profiles/tool.profraw")
    caller = write_file("caller.rs", "fn main() { demo::double(1); }\n")
    compile_rust(f"--crate-name={crate_name}", "--extern=demo=build/libdemo.rlib", caller)
    collect_profile(f"./{crate_name}", name="build/profiles/deleted.profraw")
    result = covlint.merge("build", "cov", jobs=0)
    counts = parse_line_counts(export_merged_report(result))

    assert (counts["demo.rs", 2], counts["demo.rs", 5]) == (1, 0)
    assert result.exit_status() == exit_status


def test_program_with_a_deleted_source_is_superseded_by_one_with_another_name():
    library = "int get(void) {\n  return 0;\n}\n"
    caller = "int get(void);\nint main(void) { return get(); }\n"
    old_program = compile_with_clang(
        "build/old", {"lib.c": "\n" * 9 + library, "old.c": caller}, "-Wl,--build-id"
    )
    os.utime(old_program, (1, 1))
    shutil.move("old.c", "new.c")
    collect_profile(
        compile_with_clang("build/new", {"lib.c": library, "new.c": caller}, "-Wl,--build-id")
    )

    assert {checked_input.path: checked_input.role for checked_input in run_check("build").inputs}[
        old_program
    ] == "superseded"
    Path(old_program).unlink()
    assert get_rule_names("build") == []
