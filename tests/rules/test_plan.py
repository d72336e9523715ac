"""Input roles, the line impact of each finding, and incomplete inputs."""

import os
from pathlib import Path

import pytest

from tests.support import craft, tools
from tests.support.checks import get_single_finding, is_message_quoted, run_check
from tests.support.lines import export_line_counts
from tests.support.tools import (
    collect_profile,
    compile_with_clang,
    make_indexed_profile,
    run_covlint,
    write_file,
)

MAIN = "int main(void) {\n  return 0;\n}\n"
BRANCHING_MAIN = """\
int main(int argc, char **argv) {
  if (argc > 1)
    return 1;
  return 0;
}
"""
BUILD_ID_FLAG = "-Wl,--build-id"


@pytest.fixture(autouse=True)
def _create_profile_directory():
    os.makedirs("build/profiles")


def build_program(name, sources, *flags):
    return compile_with_clang(f"build/{name}", sources, BUILD_ID_FLAG, *flags)


def run_program(program, *arguments, name=None):
    return collect_profile(
        program, *arguments, name=f"build/profiles/{name or Path(program).name}.profraw"
    )


def get_roles(*paths):
    return {checked_input.path: checked_input.role for checked_input in run_check(*paths).inputs}


def get_errors_and_warnings(*paths, **options):
    return [
        finding for finding in run_check(*paths, **options).findings if finding.severity != "note"
    ]


def measure_impact_with_llvm(binaries, profiles, profile_by_binary):
    """Return the numbers of falsely uncovered and falsely covered lines in llvm-cov's report.

    The actual coverage is the union of a separate report for each item of `profile_by_binary`.
    """

    def export_covered_lines(programs, raw_profiles):
        counts = export_line_counts(make_indexed_profile(*raw_profiles), *programs)
        return {location for location, count in counts.items() if count}

    reported_lines = export_covered_lines(binaries, profiles)
    actual_lines = set().union(
        *(
            export_covered_lines([binary], [raw_profile])
            for binary, raw_profile in profile_by_binary.items()
        )
    )
    return len(actual_lines - reported_lines), len(reported_lines - actual_lines)


def build_two_versions():
    """Return an old and a new program, named as by Cargo. The old one maps deleted lines."""
    old_program = build_program("app-0123456789abcdef", {"app.c": "\n" * 9 + BRANCHING_MAIN})
    new_program = build_program("app-fedcba9876543210", {"app.c": MAIN})
    os.utime(old_program, (1, 1))
    return old_program, new_program


def test_every_input_is_assigned_its_role():
    old_program, new_program = build_two_versions()
    os.makedirs("build/CMakeFiles/3.25.1/CompilerIdC")
    probe = build_program("CMakeFiles/3.25.1/CompilerIdC/a.out", {"probe.c": MAIN})
    compile_with_clang("build/app.o", {"app.c": MAIN}, "-c")
    raw_profile = run_program(new_program)

    make_indexed_profile(raw_profile, name="build/last.profdata")

    assert get_roles("build") == {
        new_program: "reported",
        raw_profile: "merged",
        "build/app.o": "intermediate",
        probe: "build-tool",
        "build/last.profdata": "leftover",
        old_program: "superseded",
    }


def test_objects_and_indexed_profiles_are_used_without_programs_and_raw_profiles():
    make_indexed_profile(
        collect_profile(compile_with_clang("app", {"app.c": MAIN})), name="build/all.profdata"
    )
    compile_with_clang("build/app.o", {"app.c": MAIN}, "-c")

    assert get_roles("build") == {"build/app.o": "reported", "build/all.profdata": "merged"}


@pytest.mark.parametrize(
    ("name", "role"),
    [
        ("_RNvCs1a2b3c_18build_script_build4main", "build-tool"),
        ("_ZN18build_script_build4main17h0123456789abcdefE", "build-tool"),
        ("_RNCNvCs1a2b3c_18build_script_build4main0B3_", "merged"),
        ("_RNvCs1a2b3c_3app4main", "merged"),
    ],
)
def test_profile_of_a_deleted_build_script_is_recognized_by_its_main(name, role):
    run_program(build_program("app", {"app.c": MAIN}))
    records = [("helper", 0x18, [1]), (name, 0x18, [1])]
    leftover_profile = write_file(
        "build/left.profraw", craft.make_raw_profile(records, build_id=b"gone")
    )

    assert get_roles("build")[leftover_profile] == role
    assert [finding.rule for finding in get_errors_and_warnings("build")] == ["orphan-profile"] * (
        role == "merged"
    )


def test_explicitly_named_files_are_always_used():
    app, raw_profile = build_program("app", {"app.c": MAIN}), run_program("build/app")
    paths = [
        compile_with_clang("build/app.o", {"app.c": MAIN}, "-c"),
        app,
        raw_profile,
        make_indexed_profile(raw_profile),
    ]

    assert list(get_roles(*paths).values()) == ["reported", "reported", "merged", "merged"]


def test_defect_in_an_unreported_file_is_a_note():
    run_program(build_program("app", {"app.c": MAIN}))
    write_file("build/old.o", craft.make_binary(names=["main"], units=[("/src", "old.c")]))

    assert get_single_finding("build").severity == "note"
    assert get_single_finding("build/old.o").severity == "error"


# Line impact


def test_built_two_ways_impact_matches_llvm_cov():
    limit_source = (
        "int limit(int x) {\n#ifdef STRICT\n  if (x > 5)\n    return 5;\n#endif\n  return x;\n}\n"
    )
    caller_source = "int limit(int);\nint main(void) { return limit(9); }\n"
    binaries = [
        build_program("loose", {"limit.c": limit_source, "main.c": caller_source}),
        build_program("strict", {"limit.c": limit_source, "main.c": caller_source}, "-DSTRICT"),
    ]
    profile_by_binary = {binary: run_program(binary) for binary in binaries}
    (finding,) = get_errors_and_warnings("build")

    assert (finding.rule, finding.severity) == ("built-two-ways", "error")
    assert (
        finding.lines
        == measure_impact_with_llvm(binaries, profile_by_binary.values(), profile_by_binary)
        == (3, 0)
    )
    assert "3 lines that ran will show 0" in run_covlint("check", "build").stdout


def test_shadowed_lines_are_not_attributed_to_shared_counts():
    limit_source = (
        "int limit(int x) {\n#ifdef STRICT\n  if (x > 5)\n    return 5;\n#endif\n"
        "#ifdef LONG\n  x += 0;\n#endif\n  return x;\n}\n"
    )
    sources = {"limit.c": limit_source, "main.c": "int limit(int);\nint main(void) { limit(9); }\n"}
    binaries = [
        build_program(flag.lower(), sources, f"-D{flag}") for flag in ("A", "LONG", "STRICT")
    ]
    profile_by_binary = {binary: run_program(binary) for binary in binaries}

    assert {finding.rule for finding in get_errors_and_warnings("build")} == {"built-two-ways"}
    assert measure_impact_with_llvm(binaries, profile_by_binary.values(), profile_by_binary)[0] > 0


def test_lines_covered_by_stale_counts_are_not_attributed_to_two_builds():
    limit_source = (
        "static int limit(int x) {\n#ifdef STRICT\n  if (x > 1)\n    return 1;\n#endif\n"
        "  return x;\n}\n"
    )
    main = '#include "limit.h"\nint main(int argc, char **argv) { return !limit(argc); }\n'

    def build_variant(name, *flags):
        return build_program(name, {"limit.h": limit_source, f"{name}.c": main}, *flags)

    run_program(build_variant("strict", "-DSTRICT", "-O1"), "argument", name="old")
    for binary in (build_variant("loose"), build_variant("strict", "-DSTRICT")):
        run_program(binary)
    false_lines = {
        finding.rule: finding.lines[1] for finding in run_check("build").findings if finding.lines
    }

    assert (false_lines["stale-profile"], false_lines.get("built-two-ways", 0)) == (1, 0)


@pytest.mark.parametrize(
    ("count", "severity", "false_uncovered_count"), [(1, "error", 3), (0, "note", 0)]
)
def test_placeholder_impact_matches_llvm_cov(count, severity, false_uncovered_count):
    real_function = craft.make_function("pick", hash=1 << 60 | 5)
    binaries = [
        write_file("a.o", craft.make_binary([craft.make_placeholder("pick")])),
        write_file("b.o", craft.make_binary([real_function])),
    ]
    raw_profile = write_file(
        "b.profraw", craft.make_raw_profile([("pick", real_function.hash, [count])])
    )
    finding = get_single_finding(*binaries, raw_profile)

    assert (finding.rule, finding.severity) == ("placeholder-hides-function", severity)
    assert (
        finding.lines
        == measure_impact_with_llvm(binaries, [raw_profile], {"b.o": raw_profile})
        == (false_uncovered_count, 0)
    )


@pytest.mark.parametrize(
    ("arguments", "severity", "false_covered_count"), [(["x"], "warning", 2), ([], "note", 0)]
)
def test_same_name_and_hash_impact_matches_llvm_cov(arguments, severity, false_covered_count):
    first_program, second_program = (
        build_program("one", {"one.c": BRANCHING_MAIN}),
        build_program("two", {"two.c": BRANCHING_MAIN}),
    )
    profile_by_binary = {
        first_program: run_program(first_program),
        second_program: run_program(second_program, *arguments),
    }
    report = run_check("build")
    text = run_covlint("check", "build").stdout

    assert {(finding.rule, finding.severity) for finding in report.findings} == {
        ("same-name-and-hash", severity)
    }
    assert measure_impact_with_llvm(
        profile_by_binary, profile_by_binary.values(), profile_by_binary
    ) == (0, false_covered_count)
    assert sum(finding.lines.false for finding in report.findings) == false_covered_count
    assert ("that did not run will show as executed" in text) == bool(false_covered_count)


def test_stale_profiles_are_one_finding_whose_impact_matches_llvm_cov():
    app = build_program("app", {"app.c": BRANCHING_MAIN})
    stale_profiles = [run_program(app, "x", name=f"old{index}") for index in range(3)]
    build_program("app", {"app.c": BRANCHING_MAIN.replace("> 1", "> 2")})
    current_profile = run_program(app, "x")
    finding = get_single_finding("build")

    assert (finding.rule, finding.severity) == ("stale-profile", "error")
    assert [occurrence.path for occurrence in (finding, *finding.others)] == stale_profiles
    assert (
        finding.lines
        == measure_impact_with_llvm(
            [app], [*stale_profiles, current_profile], {app: current_profile}
        )
        == (0, 1)
    )


def test_superseded_binary_impact_matches_llvm_cov():
    old_program, new_program = build_two_versions()
    profiles = [run_program(old_program), run_program(new_program)]
    (finding,) = get_errors_and_warnings("build")

    assert (finding.rule, finding.severity, finding.path) == (
        "superseded-binary",
        "error",
        old_program,
    )
    assert finding.lines == measure_impact_with_llvm(
        [old_program, new_program], profiles, {new_program: profiles[1]}
    )
    assert finding.lines.lost == 3


def test_ignored_file_has_no_impact():
    first_program, second_program = (
        build_program("one", {"one.c": BRANCHING_MAIN}),
        build_program("two", {"two.c": BRANCHING_MAIN}),
    )
    run_program(first_program), run_program(second_program, "x")

    assert [
        Path(finding.file).name
        for finding in get_errors_and_warnings("build", ignore_filename_regex="one")
    ] == ["two.c"]


def test_program_that_never_ran_is_one_warning():
    run_program(build_program("test", {"test.c": BRANCHING_MAIN}))
    build_program("example", {"example.c": BRANCHING_MAIN})
    build_program("tool", {"tool.c": MAIN})

    assert [(finding.rule, finding.path) for finding in get_errors_and_warnings("build")] == [
        ("unprofiled-binary", "build/example"),
        ("unprofiled-binary", "build/tool"),
    ]


def test_duplicate_of_an_executed_program_needs_no_profile():
    run_program(build_program("app", {"app.c": BRANCHING_MAIN}))
    build_program("duplicate", {"app.c": BRANCHING_MAIN}, "-O1")

    assert get_errors_and_warnings("build") == []


def test_executed_library_missing_from_the_inputs_is_reported():
    compile_with_clang(
        "build/libtax.so", {"tax.c": "int tax(void) { return 0; }"}, BUILD_ID_FLAG, "-shared"
    )
    caller_source = "int tax(void);\nint main(void) { return tax(); }\n"
    app = build_program("app", {"app.c": caller_source}, "-Lbuild", "-ltax", "-Wl,-rpath,$ORIGIN")
    run_program(app, name="%m")
    finding = get_single_finding(app, "build/profiles")

    assert (finding.rule, Path(finding.path).name) == ("forgotten-library", "libtax.so")
    assert run_check("build").findings == []


def test_unexpected_file_in_the_profile_directory_is_a_warning():
    run_program(build_program("app", {"app.c": MAIN}))
    write_file("build/profiles/test.log", b"\x00\x01 passed")
    finding = get_single_finding("build", "build/profiles")

    assert (finding.rule, finding.severity) == ("stray-file", "warning")
    assert is_message_quoted(
        run_check("build"), tools.merge_profiles("all.profdata", "build/profiles").stderr
    )


def test_swiftpm_report_in_the_profile_directory_is_not_reported():
    collect_profile(build_program("app", {"app.c": MAIN}), name="build/codecov/app.profraw")
    write_file("build/codecov/App.json", "{}")

    assert run_check("build", "build/codecov").findings == []


# Incomplete inputs


def test_empty_profile_directory_exits_2():
    app = build_program("app", {"app.c": MAIN})
    result = run_covlint("check", app, "build/profiles")

    assert result.returncode == 2
    assert "build/profiles: found nothing to check" in result.stderr
    assert run_covlint("check", app, "build/profiles", "--allow-empty").returncode == 0


@pytest.mark.parametrize(
    ("rule", "arguments"),
    [
        ("empty-folder", ["merge", "build/profiles", "-o", "all.profdata"]),
        ("empty-folder", ["merge", "build/profiles/*.profraw", "-o", "all.profdata"]),
        ("empty-folder", ["report", "build/app", "-instr-profile=all.profdata"]),
        ("nothing-to-report", ["report", "build/plain", "--empty-profile"]),
    ],
)
def test_explain_recognizes_llvm_errors_for_incomplete_inputs(rule, arguments):
    build_program("app", {"app.c": MAIN})
    compile_with_clang("build/plain", {"app.c": MAIN}, coverage=())
    stderr = (tools.run_llvm_profdata if arguments[0] == "merge" else tools.run_llvm_cov)(
        *arguments
    ).stderr

    assert rule in run_covlint("explain", stderr).stdout


def test_profiles_with_a_program_without_a_mapping_exit_2():
    run_program(
        compile_with_clang("build/app", {"app.c": MAIN}, coverage=["-fprofile-instr-generate"])
    )

    assert run_check("build").exit_status() == 2


def test_profiles_with_a_wrapper_script_exit_2():
    run_program(build_program("app", {"app.c": MAIN}))
    result = run_covlint(
        "check", write_file("app", "#!/bin/sh\nexec build/app\n"), "build/profiles"
    )

    assert result.returncode == 2
    assert "app: it is a script" in result.stderr


@pytest.mark.parametrize(
    ("path", "expected_text"),
    [("build/app", "The inputs have no profile"), ("build/profiles", "The inputs have no program")],
)
def test_summary_states_that_programs_or_profiles_are_absent(path, expected_text):
    run_program(build_program("app", {"app.c": MAIN}))
    result = run_covlint("check", path)

    assert result.returncode == 0
    assert expected_text in result.stdout


def test_rust_object_without_records_is_not_reported():
    def write_object_without_records(source):
        return write_file("app.o", craft.make_binary(covfun=None, units=[("/src", source)]))

    assert get_single_finding(write_object_without_records("app.c")).rule == "dropped-records"
    assert run_check(write_object_without_records("lib.rs")).findings == []


def test_unexecuted_exported_rust_functions_are_only_notes():
    """Each function has another hash in the test program, whose linker drops its counters."""
    exported = "".join(f"#[no_mangle]\npub fn f{n}() {{}}\n" for n in range(8))
    calls = "".join(f"ffi::f{n}();" for n in range(8))
    write_file("ffi.rs", exported)
    write_file("user.rs", f"fn main() {{ if std::env::args().count() > 1 {{ {calls} }} }}")
    rustc = (
        tools.require_tool("rustc"),
        "--edition=2021",
        "-Cinstrument-coverage",
        "--out-dir=build",
    )
    tools.run_command(*rustc, "--crate-type=rlib", "ffi.rs")
    tools.run_command(*rustc, "--test", "-Cmetadata=test", "ffi.rs")
    tools.run_command(*rustc, "--extern=ffi=build/libffi.rlib", "user.rs")
    run_program("build/ffi"), run_program("build/user")

    assert {finding.severity for finding in run_check("build").findings} == {"note"}


def test_profile_without_counts_is_not_an_orphan():
    main = {"main.c": "int main(void) { return 0; }\n"}
    run_program(build_program("app", main))
    deleted_program = build_program(
        "gone", {}, compile_with_clang("plain.o", main, "-c", coverage=())
    )
    assert os.path.getsize(run_program(deleted_program))
    os.remove(deleted_program)

    assert get_errors_and_warnings("build") == []


def test_finding_location_applies_the_path_equivalence():
    for name, arguments in (("one", ["x"]), ("two", [])):
        prefix_map_flag = f"-fcoverage-prefix-map={os.getcwd()}=/elsewhere"
        run_program(build_program(name, {f"{name}.c": BRANCHING_MAIN}, prefix_map_flag), *arguments)
    findings = run_check("build", path_equivalence=[f"/elsewhere,{os.getcwd()}"]).findings

    assert {finding.file for finding in findings} == {
        os.path.abspath(name) for name in ("one.c", "two.c")
    }


def test_default_pattern_of_continuous_mode_is_not_reported():
    binary = build_program("app", {"main.c": MAIN}, "-fprofile-continuous")
    assert b"%cdefault.profraw" in Path(binary).read_bytes()
    run_program(binary)

    assert get_errors_and_warnings("build") == []


def test_fix_for_an_unprofiled_library_mentions_the_loaded_copy():
    build_program("libone.so", {"one.c": "int one(void) { return 1; }\n"}, "-shared", "-fPIC")
    run_program(build_program("app", {"main.c": MAIN}))

    assert "loads this copy" in get_single_finding("build").fix
