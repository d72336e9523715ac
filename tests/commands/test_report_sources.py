"""Which sources and lines `covlint report` selects, and how it names them."""

import contextlib
import os
import shutil

import pytest

import covlint
from tests.support.tools import (
    collect_profile,
    compile_with_clang,
    require_tool,
    run_command,
    write_file,
)

MAIN = "int main(void) { return 0; }\n"
# The placeholders are for markers. Lines 3 and 5 are uncovered.
GATE = """\
int main(int argc, char **argv) {{
  if (argc > 1) // {line2}
    return 1; // {line3}
  if (argc > 2) // {line4}
    return 2; // {line5}
  return 0; // {line6}
}}
"""


def build_and_run(sources, *flags, name="app"):
    os.makedirs("build", exist_ok=True)
    collect_profile(compile_with_clang(f"build/{name}", sources, *flags))


def make_gate_source(**markers):
    return GATE.format_map({f"line{line}": "" for line in range(2, 7)} | markers)


def list_names(report):
    return [file.name for file in report.files]


def list_omitted(report):
    return {file.name: file.reason for file in report.omitted}


@pytest.mark.parametrize(
    ("markers", "missing", "line_count", "branch_count"),
    [
        ({"line3": "LCOV_EXCL_LINE"}, [5], 6, 4),
        ({"line2": "GCOVR_EXCL_LINE"}, [3, 5], 6, 2),
        ({"line2": "GRCOV_EXCL_BR_LINE"}, [3, 5], 7, 2),
        ({"line2": "LCOV_EXCL_START", "line5": "LCOV_EXCL_STOP"}, [5], 4, 0),
        ({"line2": "LCOV_EXCL_BR_START", "line4": "LCOV_EXCL_BR_STOP"}, [3, 5], 7, 2),
        (
            {
                "line2": "LCOV_EXCL_START",
                "line3": "LCOV_EXCL_START",
                "line4": "LCOV_EXCL_STOP",
                "line6": "LCOV_EXCL_STOP",
            },
            [],
            3,
            0,
        ),
        ({"line3": "NOT_LCOV_EXCL_LINE", "line5": "LCOV_EXCL_LINES"}, [3, 5], 7, 4),
    ],
)
def test_markers_exclude_lines_and_branches(markers, missing, line_count, branch_count):
    build_and_run({"gate.c": make_gate_source(**markers)})

    report = covlint.report("build")

    assert report.files[0].missing == missing
    assert (report.totals.lines.total, report.totals.branches.total) == (line_count, branch_count)
    assert (report.excluded_line_count, report.notes) == (7 - line_count, [])


@pytest.mark.parametrize("line_ending", ["\r\n", "\r"])
def test_marker_lines_match_clang_with_a_byte_order_mark(line_ending):
    source = "\ufeff" + make_gate_source(line3="LCOV_EXCL_LINE").replace("\n", line_ending)
    build_and_run({"péage src/gate.c": source})

    [file] = covlint.report("build").files

    assert (file.name, file.missing) == ("péage src/gate.c", [5])


def test_marker_excludes_the_function_that_starts_on_its_line():
    build_and_run({"main.c": MAIN + "int unused(void) { return 1; } // LCOV_EXCL_LINE\n"})

    report = covlint.report("build", fail_under=100, fail_under_functions=100)

    assert (report.totals.functions.total, report.exit_status()) == (1, 0)


@pytest.mark.parametrize(("marker", "partner"), [("START", "STOP"), ("BR_STOP", "BR_START")])
def test_unmatched_marker_is_reported_and_excludes_nothing(marker, partner):
    build_and_run({"gate.c": make_gate_source(line2=f"LCOV_EXCL_{marker}")})

    report = covlint.report("build")

    assert report.files[0].missing == [3, 5]
    assert report.notes == [
        f"gate.c:2: LCOV_EXCL_{marker} has no matching LCOV_EXCL_{partner}, so it excludes nothing."
    ]


def test_markers_of_a_changed_source_exit_1_until_it_is_rebuilt():
    source = make_gate_source(line3="LCOV_EXCL_LINE")
    build_and_run({"gate.c": source})
    write_file("gate.c", "\n\n" + source)

    report = covlint.report("build")

    assert report.exit_status() == 1
    assert "markers may exclude the wrong lines" in report.notes[0]
    build_and_run({"gate.c": "\n\n" + source})
    assert covlint.report("build").exit_status() == 0


def test_excluding_every_line_is_an_error():
    build_and_run({"main.c": f"// LCOV_EXCL_START\n{MAIN}// LCOV_EXCL_STOP\n"})

    with pytest.raises(covlint.CovlintError, match="markers exclude every line"):
        covlint.report("build")


def test_missing_source_keeps_its_name_and_has_a_note():
    build_and_run({"src/main.c": MAIN})
    shutil.rmtree("src")

    report = covlint.report("build")

    assert [(file.name, file.source_path) for file in report.files] == [("src/main.c", None)]
    assert report.notes == ["1 source could not be read for exclusion markers: src/main.c."]


def test_names_are_relative_to_the_repository_root(monkeypatch):
    os.mkdir(".git")
    build_and_run({"src/main.c": MAIN})
    monkeypatch.chdir("src")

    assert list_names(covlint.report("../build")) == ["src/main.c"]


def test_header_with_two_paths_is_one_file():
    write_file(
        "src/sign.h", "static int sign(int n) {\n  if (n < 0)\n    return -1;\n  return 1;\n}\n"
    )
    os.symlink("src", "include")
    for name, directory, argument in (("a", "src", 1), ("b", "include", -1)):
        source = f'#include "{directory}/sign.h"\nint main(void) {{ sign({argument}); }}\n'
        build_and_run({f"{name}.c": source}, name=name)

    report = covlint.report("build")

    assert list_names(report) == ["a.c", "b.c", "src/sign.h"]
    header = report.files[-1]
    assert header.line_rows.actual_count.tolist() == [2, 2, 1, 1, 2]
    assert header.function_rows.execution_count.tolist() == [2]
    assert header.branch_rows.execution_count.tolist() == [1, 1]


def test_c_tests_are_reported_and_dependencies_are_omitted():
    write_file("Cargo.toml", "[workspace]\n")
    sources = {"tests/main.c": MAIN, "build/_deps/pad/pad.c": "int pad(void) { return 1; }\n"}
    build_and_run(sources | {"generated.c": "int table(void) { return 1; }\n"})

    report = covlint.report("build", ignore_filename_regex="generated")
    complete = covlint.report("build", ignore_filename_regex="generated", all_sources=True)

    assert list_names(report) == ["tests/main.c"]
    assert list_omitted(report) == {
        "build/_deps/pad/pad.c": "third-party",
        "generated.c": "ignored",
    }
    assert list_names(complete) == ["build/_deps/pad/pad.c", "tests/main.c"]


def test_omitting_every_source_is_an_error_that_all_sources_fixes():
    build_and_run({"_deps/main.c": MAIN})

    with pytest.raises(covlint.CovlintError, match="pass --all-sources"):
        covlint.report("build")
    assert list_names(covlint.report("build", all_sources=True)) == ["_deps/main.c"]


def build_rust_modules(paths):
    """Build and run a program with one module for each of `paths`."""
    modules = ""
    for index, path in enumerate(paths):
        write_file(path, "pub fn call() {}\n")
        modules += f'#[path = "{path}"] mod m{index};\n'
    calls = "".join(f"m{index}::call();" for index in range(len(paths)))
    write_file("main.rs", f"{modules}fn main() {{ {calls} }}\n")
    os.mkdir("build")
    run_command(require_tool("rustc"), "-Cinstrument-coverage", "main.rs", "-o", "build/app")
    collect_profile("build/app")


def test_cargo_defaults_match_below_the_workspace_root_only():
    write_file("tests/shop/Cargo.toml", '[workspace]\nexclude = ["examples/separate"]\n')
    for package in ("examples/member", "examples/separate", "vendor/pad"):
        write_file(f"tests/shop/{package}/Cargo.toml", "[package]\n")
    write_file("tests/shop/vendor/pad/.cargo-checksum.json", "{}")
    write_file("tests/shop/target/.rustc_info.json", "{}")
    reported = ["examples/separate/lib.rs", "src/contests.rs", "src/lib.rs", "src/tests_util.rs"]
    omitted = {
        "benches/a.rs": "cargo-default",
        "examples/member/lib.rs": "cargo-default",
        "src/io-tests.rs": "cargo-default",
        "src/io_tests.rs": "cargo-default",
        "src/tests.rs": "cargo-default",
        "src/tests/a.rs": "cargo-default",
        "target/debug/out/table.rs": "cargo-default",
        "vendor/pad/lib.rs": "third-party",
    }
    build_rust_modules([f"tests/shop/{path}" for path in [*reported, *omitted]])

    report = covlint.report("build")

    assert list_names(report) == ["main.rs", *(f"tests/shop/{path}" for path in reported)]
    assert list_omitted(report) == {f"tests/shop/{path}": omitted[path] for path in omitted}
    assert not covlint.report("build", all_sources=True).omitted


def test_duplicate_path_warning_does_not_remain():
    write_file("src/one.h", "static int one(void) { return 1; }\n")
    os.symlink("src", "include")
    for directory in ("src", "include"):
        source = f'#include "{directory}/one.h"\nint main(void) {{ one(); }}\n'
        build_and_run({f"{directory}.c": source}, name=directory)

    assert "source-under-two-paths" in {finding.rule for finding in covlint.check("build").findings}
    assert covlint.report("build").findings == []


def test_vendored_package_in_the_working_directory_is_reported():
    write_file("Cargo.toml", "[package]\n")
    write_file(".cargo-checksum.json", "{}")
    build_rust_modules(["src/lib.rs"])

    assert list_names(covlint.report("build")) == ["main.rs", "src/lib.rs"]


@pytest.mark.parametrize(
    ("dependency", "declaration"),
    [
        ("shop/vendor/pad", ""),
        ("pad", '[dependencies]\npad = "1"\n'),
        ("pad", "[target.'cfg(unix)'.dev-dependencies]\nalias = { package = 'pad' }\n"),
    ],
)
def test_unpacked_package_at_the_root_of_the_build_is_reported(dependency, declaration):
    write_file("shop/Cargo.toml", f'[package]\nname = "shop"\n{declaration}')
    write_file(f"{dependency}/Cargo.toml", '[package]\nname = "pad"\n')
    for package in ("shop", dependency):
        write_file(f"{package}/.cargo-checksum.json", "{}")
    with contextlib.chdir("shop"):
        build_rust_modules(
            ["src/lib.rs", "tests/io.rs", os.path.abspath(f"../{dependency}/lib.rs")]
        )

    report = covlint.report("shop/build")
    covlint.merge("shop/build", "cov", jobs=0)

    assert list_names(report) == ["shop/main.rs", "shop/src/lib.rs"]
    assert list_omitted(report) == {
        "shop/tests/io.rs": "cargo-default",
        f"{dependency}/lib.rs": "third-party",
    }
    assert list_names(covlint.report("cov")) == list_names(report)


def test_vendored_package_of_a_project_without_a_manifest_is_omitted():
    write_file("crates/pad/Cargo.toml", '[package]\nname = "pad"\n')
    write_file("crates/pad/.cargo-checksum.json", "{}")
    build_rust_modules(["crates/pad/lib.rs"])

    assert list_omitted(covlint.report("build")) == {"crates/pad/lib.rs": "third-party"}


def test_line_that_an_if_variant_hides_is_counted_and_listed_as_corrected():
    body = "int NAME(int n)\n{\n#ifdef WIDE\n  n *= 2;\n#else\n  n += 1;\n#endif\n  return n;\n}\n"
    main = "int wide(int);\nint main(void) { return wide(1) - narrow(1); }\n"
    build_and_run(
        {
            "body.h": body,
            "wide.c": '#define WIDE\n#define NAME wide\n#include "body.h"\n',
            "main.c": f'#define NAME narrow\n#include "body.h"\n{main}',
        }
    )

    header = covlint.report("build").files[0]

    assert (header.name, header.missing) == ("body.h", [])
    assert {4, 6} <= set(header.corrected)
