"""`covlint merge`, verified by running llvm-cov on the merged artifact."""

import json
import os
from pathlib import Path

import pytest

import covlint
from tests.support import programs
from tests.support.reports import (
    export_lcov,
    export_merged_report,
    export_standard_report,
    get_covered_lines,
    measure_actual_counts,
    parse_line_counts,
)
from tests.support.tools import (
    COVERAGE_FLAGS,
    collect_profile,
    compile_with_clang,
    export_functions,
    make_indexed_profile,
    require_tool,
    run_command,
    run_covlint,
    run_llvm_cov,
    run_llvm_profdata,
    write_file,
)

MAIN = "int main(int argc, char **argv) {\n  if (argc > 1)\n    return 1;\n  return 0;\n}\n"
TWO_VARIANT_SOURCE = """\
int main(int argc, char **argv) {
#ifdef STRICT
  if (argc > 5)
    return 2;
  argc++;
#else
  argc--;
#endif
  return 0;
}
"""


@pytest.fixture(autouse=True)
def build_directory():
    os.mkdir("build")


def build_and_run(name, sources, *flags, arguments=()):
    compile_with_clang(f"build/{name}", sources, "-Wl,--build-id", *flags)
    return collect_profile(f"build/{name}", *arguments)


def run_merge(*paths, **options):
    return covlint.merge(paths or "build", "cov", jobs=0, **options)


def build_colliding_programs():
    return {
        "build/one": [build_and_run("one", {"one.c": MAIN}, arguments=["x"])],
        "build/two": [build_and_run("two", {"two.c": MAIN})],
    }


def export_totals(objects, profile, release=22):
    result = run_llvm_cov(
        "export",
        "-summary-only",
        "-num-threads=1",
        f"-instr-profile={profile}",
        *objects,
        release=release,
    )
    return json.loads(result.stdout)["data"][0]["totals"]


@pytest.mark.parametrize("sources", [{"app.c": programs.C}, programs.CPP], ids=["c", "c++"])
def test_valid_build_has_the_same_report_as_the_llvm_pipeline(sources):
    raw_profile = build_and_run("app", sources, "-fcoverage-mcdc")
    artifact = run_merge()

    assert (
        export_merged_report(artifact).stdout
        == export_standard_report(["build/app"], [raw_profile]).stdout
    )
    assert export_totals([artifact.object], artifact.profile) == export_totals(
        ["build/app"], "usual.profdata"
    )
    assert export_totals([artifact.object], artifact.profile)["mcdc"]["count"] > 0
    assert (artifact.exit_status(), artifact.changes, artifact.left_out, artifact.restored) == (
        0,
        [],
        [],
        [],
    )


def test_colliding_functions_keep_separate_counts_and_their_names():
    profiles_by_binary = build_colliding_programs()
    artifact = run_merge()

    assert parse_line_counts(export_merged_report(artifact)) == measure_actual_counts(
        profiles_by_binary
    )
    assert export_merged_report(artifact).stdout.count("FN:1,main\n") == 2
    assert [(Path(file).name, lines) for file, lines in artifact.cleared] == [
        ("one.c", [4]),
        ("two.c", [3]),
    ]
    assert [(action, finding.function) for action, finding in artifact.changes] == [
        ("renamed", "main")
    ]


def test_both_variants_of_a_function_are_counted():
    profiles_by_binary = {
        "build/lax": [build_and_run("lax", {"app.c": TWO_VARIANT_SOURCE})],
        "build/strict": [build_and_run("strict", {"app.c": TWO_VARIANT_SOURCE}, "-DSTRICT")],
    }
    artifact = run_merge()

    assert parse_line_counts(export_merged_report(artifact)) == measure_actual_counts(
        profiles_by_binary
    )
    assert set(export_functions(artifact.object, profile=artifact.profile)) == {"main", "main.2"}
    assert [lines for _, lines in artifact.restored] == [[2, 3, 5]]
    show_result = run_llvm_cov(
        "show", artifact.object, f"-instr-profile={artifact.profile}", "-show-instantiations=0"
    )
    assert [
        row.split("|", 2)[2] for row in show_result.stdout.splitlines() if "|" in row
    ] == TWO_VARIANT_SOURCE.splitlines()


def test_placeholder_is_written_only_without_a_real_record():
    header = {"sign.h": programs.SIGN_H}
    build_and_run("a", header | {"a.cpp": '#include "sign.h"\nint main() {}\n'})
    build_and_run("b", header | {"b.cpp": '#include "sign.h"\nint main() { return sign(0); }\n'})
    artifact = run_merge()

    functions = export_functions(artifact.object, profile=artifact.profile)
    assert {name: function["count"] for name, function in functions.items() if name != "main"} == {
        "_Z4signi": 1,
        "_Z5sparev": 0,
    }


def test_stale_and_foreign_profiles_are_skipped():
    os.rename(build_and_run("app", {"app.c": MAIN}, arguments=["x"]), "build/old.profraw")
    os.utime("build/old.profraw", (1, 1))
    compile_with_clang(
        "other", {"other.c": "int a() { return 1; }\nint b() { return 2; }\nint main() {}\n"}
    )
    collect_profile("other", name="build/other.profraw")
    current_profile = build_and_run("app", {"app.c": MAIN.replace("> 1", "> 2")})
    artifact = run_merge()

    assert parse_line_counts(export_merged_report(artifact)) == measure_actual_counts(
        {"build/app": [current_profile]}
    )
    assert [(skipped_input.path, skipped_input.reason) for skipped_input in artifact.left_out] == [
        ("build/old.profraw", "stale"),
        ("build/other.profraw", "foreign"),
    ]
    assert artifact.exit_status() == 1  # the counts of `other` are lost
    assert run_merge(exclude=["other.profraw"]).exit_status() == 0


def test_complete_modules_of_a_truncated_profile_are_merged():
    profiles_by_binary = build_colliding_programs()
    first_profile, second_profile = (Path(profile) for (profile,) in profiles_by_binary.values())
    expected = measure_actual_counts({"build/one": [first_profile]})
    write_file(
        "build/truncated.profraw", first_profile.read_bytes() + second_profile.read_bytes()[:-20]
    )
    first_profile.unlink(), second_profile.unlink()

    process = run_covlint("merge", "build", "-o", "cov")

    assert process.returncode == 1
    assert "part of 1 profile, truncated or corrupt" in process.stdout
    assert get_covered_lines(
        parse_line_counts(export_lcov(["cov/coverage.o"], "cov/coverage.profdata"))
    ) == get_covered_lines(expected)


def test_unlinked_code_is_included_as_uncovered():
    build_and_run("app", {"app.c": MAIN})
    compile_with_clang(
        "build/spare.o", {"spare.c": "int spare(int x) {\n  return x && x < 9;\n}\n"}, "-c"
    )
    artifact = run_merge()

    for release in (14, 22):
        assert parse_line_counts(export_merged_report(artifact, release=release))["spare.c", 2] == 0
    assert artifact.unlinked == [os.path.abspath("spare.c")]


def test_filters_and_path_equivalence_apply():
    write_file("old/lib.c", "int lib(void) { return 1; }\n")
    build_and_run("app", {"old/app.c": MAIN}, "old/lib.c")
    build_and_run("demo", {"old/demo.c": MAIN})
    os.rename("old", "new")
    write_file("covlint.toml", 'paths = ["build"]\nexclude = ["demo*"]\n')
    path_equivalence = f"{os.path.abspath('old')},{os.path.abspath('new')}"

    process = run_covlint(
        "merge",
        "-o",
        "cov",
        "--ignore-filename-regex",
        r"lib\.c",
        "--path-equivalence",
        path_equivalence,
    )

    assert process.returncode == 0
    show_result = run_llvm_cov("show", "cov/coverage.o", "-instr-profile=cov/coverage.profdata")
    assert (show_result.stderr, "return 0;" in show_result.stdout) == ("", True)
    assert {
        file
        for file, _ in parse_line_counts(export_lcov(["cov/coverage.o"], "cov/coverage.profdata"))
    } == {"new/app.c"}


def test_indexed_profile_is_merged_and_inseparable_counts_are_reported():
    profiles_by_binary = build_colliding_programs()
    indexed = make_indexed_profile(*(profile for (profile,) in profiles_by_binary.values()))

    single_artifact = run_merge(
        "build/one", make_indexed_profile("build/one.profraw", name="one.profdata")
    )
    assert parse_line_counts(export_merged_report(single_artifact)) == measure_actual_counts(
        {"build/one": profiles_by_binary["build/one"]}
    )
    assert single_artifact.exit_status() == 0
    combined = run_merge("build/one", "build/two", indexed)
    assert [finding.function for finding in combined.inseparable] == ["main", "main"]
    assert combined.exit_status() == 1


def test_artifact_for_an_older_release_omits_unsupported_regions():
    raw_profile = build_and_run("app", {"app.c": programs.C}, "-fcoverage-mcdc")
    expected = export_standard_report(["build/app"], [raw_profile])
    assert run_llvm_profdata("merge", raw_profile, "-o", "refused.profdata", release=14).status == 1

    artifact = run_merge(llvm_cov=require_tool("llvm-cov-14"))
    assert parse_line_counts(export_merged_report(artifact, release=14)) == parse_line_counts(
        expected
    )
    assert (
        export_totals([artifact.object], artifact.profile, 14)["branches"]
        == export_totals(["build/app"], "usual.profdata")["branches"]
    )
    assert (artifact.without_mcdc, artifact.without_branches) == (2, 0)

    oldest_artifact = run_merge(llvm=11)
    assert "BRDA" not in export_merged_report(oldest_artifact, release=14).stdout
    assert parse_line_counts(
        export_merged_report(oldest_artifact, release=14)
    ) == parse_line_counts(expected)
    assert oldest_artifact.without_branches == 4


@pytest.mark.parametrize("release", [14, 22])
def test_profiles_of_clang_14_and_22_are_merged_together(release):
    run_command(
        require_tool("clang-14"),
        *COVERAGE_FLAGS,
        "-Wl,--build-id",
        write_file("old.c", MAIN),
        "-o",
        "build/old",
    )
    old_report = export_standard_report(
        ["build/old"], [collect_profile("build/old", "x")], release=14
    )
    assert parse_line_counts(
        export_merged_report(run_merge(llvm=release), release=release)
    ) == parse_line_counts(old_report)

    new_report = export_standard_report(["build/new"], [build_and_run("new", {"new.c": MAIN})])
    artifact = run_merge(llvm=release)
    assert parse_line_counts(export_merged_report(artifact, release=release)) == parse_line_counts(
        old_report
    ) | parse_line_counts(new_report)
    assert artifact.exit_status() == 0

    # A program and its library write to one file, unless its name has %m.
    with open("build/old.profraw", "ab") as combined:
        combined.write(Path("build/new.profraw").read_bytes())
    os.remove("build/new.profraw")
    artifact = run_merge(llvm=release)
    assert parse_line_counts(export_merged_report(artifact, release=release)) == parse_line_counts(
        old_report
    ) | parse_line_counts(new_report)
    assert (artifact.exit_status(), artifact.left_out) == (0, [])


def test_merge_applies_the_repairs_of_the_repair_command():
    raw_profile = build_and_run("app", {"app.c": programs.C})
    expected = export_standard_report(["build/app"], [raw_profile])
    run_command(
        require_tool("llvm-objcopy-22"), "--rename-section", "__llvm_prf_names=gone", "build/app"
    )
    assert run_llvm_cov("report", "build/app", "-instr-profile=usual.profdata").status == 1

    artifact = run_merge("build/app", raw_profile)
    assert export_merged_report(artifact).stdout == expected.stdout
    assert {action for action, _ in artifact.changes} == {"restored"}


def test_sums_saturate_as_in_llvm_profdata():
    raw_profile = build_and_run("app", {"app.c": MAIN})
    text = run_llvm_profdata("merge", "--text", raw_profile, "-o", "-").stdout
    large_profiles = [
        write_file(f"{name}.proftext", text.replace("Values:\n1", f"Values:\n{2**63 + 5}"))
        for name in "ab"
    ]
    artifact = run_merge("build/app", *large_profiles)

    counts = [
        run_llvm_profdata("show", "--all-functions", "--counts", profile).stdout
        for profile in (artifact.profile, make_indexed_profile(*large_profiles))
    ]
    assert f"Function count: {2**64 - 3}" in counts[0]
    assert counts[0].partition("Total count")[0] == counts[1].partition("Total count")[0]


def test_second_run_is_deterministic_and_ignores_the_previous_artifact():
    build_colliding_programs()
    outputs = []
    for jobs in ("1", "2"):
        assert run_covlint("merge", "build", "-o", "build/cov", "-j", jobs).returncode == 0
        outputs.append({path.name: path.read_bytes() for path in Path("build/cov").iterdir()})
    assert outputs[0] == outputs[1]
    assert set(outputs[0]) == {"coverage.o", "coverage.profdata"}


@pytest.mark.parametrize(
    ("paths", "expected_message"),
    [
        (["build/app"], "no profile among the inputs"),
        (["build/app.profraw"], "no program with a coverage mapping"),
        (["build", "missing"], "missing: "),
        (["build", "empty"], "empty: found nothing"),
        (["build", "--llvm", "10"], "11 and later"),
    ],
)
def test_incomplete_inputs_write_no_artifact(paths, expected_message):
    build_and_run("app", {"app.c": MAIN})
    os.mkdir("empty")
    process = run_covlint("merge", *paths, "-o", "cov")

    assert (process.returncode, os.path.exists("cov")) == (2, False)
    assert expected_message in process.stderr


@pytest.mark.parametrize("name", ["coverage.o", "coverage.profdata"])
def test_unrelated_file_is_not_overwritten(name):
    make_indexed_profile(build_and_run("app", {"app.c": MAIN}), name="build/coverage.profdata")
    compile_with_clang("build/coverage.o", {"coverage.c": "int f(void) { return 0; }\n"}, "-c")
    next(path for path in Path("build").glob("coverage.*") if path.name != name).unlink()
    expected_contents = Path("build", name).read_bytes()

    with pytest.raises(covlint.CovlintError, match="refusing to overwrite"):
        covlint.merge("build", "build", jobs=0)
    assert Path("build", name).read_bytes() == expected_contents


def test_write_error_leaves_both_artifact_files_unchanged(monkeypatch):
    build_and_run("app", {"app.c": MAIN})
    run_merge()
    expected_contents = {path.name: path.read_bytes() for path in Path("cov").iterdir()}
    build_and_run("app", {"app.c": programs.C})
    replace, failures = os.replace, [OSError(28, "No space left on device")]

    def replace_with_one_failure(temporary_path, target):
        if target.endswith("coverage.profdata") and failures:
            raise failures.pop()
        replace(temporary_path, target)

    monkeypatch.setattr(os, "replace", replace_with_one_failure)
    with pytest.raises(covlint.CovlintError, match="No space left"):
        run_merge()
    assert {path.name: path.read_bytes() for path in Path("cov").iterdir()} == expected_contents


def test_json_lists_the_changes_and_a_working_llvm_cov_command():
    build_colliding_programs()
    result = json.loads(run_covlint("merge", "build", "-o", "cov", "--format", "json").stdout)

    assert (result["programs"], result["profiles"], result["functions"]) == (2, 2, 2)
    assert [change["action"] for change in result["changes"]] == ["renamed"]
    assert [entry["lines"] for entry in result["cleared"]] == [[4], [3]]
    assert "TOTAL" in run_llvm_cov(*result["command"][1:], "-num-threads=1").stdout


def test_findings_that_merge_fixes_have_the_merge_command():
    build_colliding_programs()
    findings = covlint.check("build", jobs=0).findings
    assert {finding.merge_command for finding in findings} == {"covlint merge build -o cov"}
