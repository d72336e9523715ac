"""An input or a setting is either used or named in the output."""

import gzip
import os
import shutil
from pathlib import Path

import pytest

import covlint
from covlint.config import config_file
from covlint.loading import name_recovery
from covlint.loading.sources import finder
from tests.support import craft, tools
from tests.support.checks import get_rule_names, get_single_finding, run_check
from tests.support.tools import collect_profile, compile_with_clang, write_file

MAIN = "int main(void) { return 0; }\n"
HASH = "0123456789abcdef"
CORRUPT_OBJECT = craft.make_binary_with_mapping(
    craft.make_mapping([craft.make_code_region(span=(0, 1, 2, 2))])
)


def build_and_run_program(name="app"):
    os.makedirs("build", exist_ok=True)
    return collect_profile(
        compile_with_clang(f"build/{name}", {f"{name}.c": MAIN}, "-Wl,--build-id")
    )


def get_roles(*paths):
    return {checked_input.path: checked_input.role for checked_input in run_check(*paths).inputs}


def test_symlinked_directory_is_read_once():
    build_and_run_program()
    os.mkdir("storage")
    collect_profile("build/app", name="storage/run.profraw")
    os.link("storage/run.profraw", "hard_link")
    for name, target in {"shard": "../storage", "shard_alias": "shard", "parent": ".."}.items():
        os.symlink(target, f"build/{name}")
    os.symlink("../build", "storage/cycle")

    expected_paths = ["build/app", "build/app.profraw", "build/shard/run.profraw"]
    assert [checked_input.path for checked_input in run_check("build").inputs] == expected_paths
    assert [
        checked_input.path for checked_input in run_check("build", "storage").inputs
    ] == expected_paths


@pytest.mark.parametrize("name", ["shard.profraw", "shard"])
def test_dangling_symlink_is_reported_until_it_is_excluded_or_restored(name):
    profile_path = build_and_run_program()
    os.symlink("../target", f"build/{name}")
    finding = get_single_finding("build")

    assert (finding.rule, finding.path) == ("incomplete-check", f"build/{name}")
    assert tools.run_covlint("merge", "build", "-o", "output").returncode == 1
    assert get_rule_names("build", exclude=name) == []
    collect_profile(profile_path.removesuffix(".profraw"), name="target")
    assert get_rule_names("build") == []


def test_dangling_symlink_to_another_file_type_is_not_reported():
    build_and_run_program()
    os.symlink("absent", "build/notes.txt")

    assert get_rule_names("build") == []


def test_compressed_profile_is_reported_until_it_is_decompressed():
    contents = Path(build_and_run_program()).read_bytes()
    write_file("build/shard.profraw.gz", gzip.compress(contents))

    assert get_single_finding("build").rule == "incomplete-check"
    write_file("build/shard.profraw", contents)
    assert "incomplete-check" not in get_rule_names("build")


def test_truncated_program_is_an_error_and_a_truncated_object_is_not():
    build_and_run_program()
    shutil.copy("build/app", "build/other")
    for path in ("build/other", compile_with_clang("build/app.o", {"app.c": MAIN}, "-c")):
        os.truncate(path, os.path.getsize(path) // 2)

    errors = [finding for finding in run_check("build").findings if finding.severity == "error"]
    assert [(finding.rule, finding.path) for finding in errors] == [
        ("damaged-container", "build/other")
    ]


@pytest.mark.parametrize("use_new_layout", [False, True])
def test_cargo_build_script_is_a_build_tool_and_a_test_with_its_name_is_not(use_new_layout):
    write_file("Cargo.toml", '[package]\nname = "demo"\nedition = "2021"\nbuild = "generate.rs"\n')
    write_file("generate.rs", "fn main() {}\n")
    write_file("src/lib.rs", "")
    write_file("tests/build_script_build.rs", "#[test]\nfn passes() {}\n")
    tools.run_command(
        tools.require_tool("cargo"),
        *("build", "--offline", "--test", "build_script_build", "--target-dir", "target"),
        *(["-Zbuild-dir-new-layout"] if use_new_layout else []),
        env={"RUSTFLAGS": "-Cinstrument-coverage", "RUSTC_BOOTSTRAP": "1"},
    )
    roles = {path: role for path, role in get_roles("target").items() if not path.endswith(".o")}

    assert {role for path, role in roles.items() if "generate" in path} == {"build-tool"}
    assert "reported" in {role for path, role in roles.items() if "build_script_build" in path}


@pytest.mark.parametrize("unit_directory", [f"demo-{HASH}", f"demo/{HASH}"])
def test_compiler_probe_is_identified_by_its_source(unit_directory):
    output_directory = f"target/debug/build/{unit_directory}/out"
    probe = compile_with_clang(f"{output_directory}/probe", {f"{output_directory}/probe.c": MAIN})
    program = compile_with_clang(f"{output_directory}/flag_check", {"src/flag_check.c": MAIN})

    assert get_roles("target") == {probe: "build-tool", program: "reported"}


@pytest.mark.parametrize(
    ("glob", "input_path", "is_suppressed"),
    [
        ("fuzz", "../fuzz/build", False),
        ("fuzz", "../fuzz/build/app.o", False),
        ("fuzz", "../fuzz", True),
        ("../fuzz", "../fuzz/build", True),
        ("build/*.o", "../fuzz/build", True),
        ("app.o", "../fuzz/build/app.o", True),
    ],
)
def test_artifact_glob_outside_the_root(glob, input_path, is_suppressed, monkeypatch):
    write_file("fuzz/build/app.o", CORRUPT_OBJECT)
    write_file("project/.git/HEAD", "")
    monkeypatch.chdir("project")
    suppression = covlint.Suppression(reason="known", artifact=glob)

    assert ("line-zero" not in get_rule_names(input_path, suppress=suppression)) == is_suppressed


def test_dangling_configuration_symlink_is_an_error():
    os.symlink("policy/covlint.toml", "covlint.toml")

    with pytest.raises(covlint.CovlintError, match=r"a symlink to policy/covlint\.toml"):
        config_file.discover_config()


@pytest.mark.parametrize(
    ("name", "text", "key"),
    [
        ("pyproject.toml", "[tool.covlint]\n[severity]", "severity"),
        ("pyproject.toml", "[tool.covlint]\n[[suppress]]", "suppress"),
        ("pyproject.toml", "[tool.covlint]\n[tool.severity]", "tool.severity"),
        ("pyproject.toml", "[covlint]", "covlint"),
        ("pyproject.toml", "[tools.covlint]", "tools.covlint"),
        ("covlint.toml", "[tool.covlnt]", "tool.covlnt"),
    ],
)
def test_misplaced_table_is_an_error(name, text, key):
    write_file(name, text)

    with pytest.raises(covlint.CovlintError, match=f"`{key}` stands outside"):
        config_file.discover_config()


def test_name_search_limit_is_reported(monkeypatch):
    monkeypatch.setattr(name_recovery, "MAX_SEARCHES_PER_NAME", 1)
    functions = [craft.make_function("main"), craft.make_function("parse", line=7)]
    for name in ("first", "second"):
        write_file(name, craft.make_binary(functions, names=["main"], linked=True))

    assert "incomplete-check" in get_rule_names("first", "second")
    assert "incomplete-check" not in get_rule_names("second")


def test_gcov_source_search_limit_is_reported(monkeypatch):
    monkeypatch.setattr(finder, "MAX_SEARCHED_FILES", 2)
    compile_with_clang("app.o", {"app.c": MAIN}, "-c", coverage=["--coverage"])
    os.renames("app.c", "moved/app.c")

    assert "incomplete-check" in get_rule_names("app.gcno")
    monkeypatch.chdir("moved")
    assert "incomplete-check" not in get_rule_names("../app.gcno")
