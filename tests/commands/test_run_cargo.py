"""`covlint run` with cargo commands."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support.tools import require_tool, run_command, run_covlint, write_file

MANIFEST = """\
[package]
name = "shapes"
version = "0.1.0"
edition = "2021"
[features]
extra = []
"""
LIBRARY_SOURCE = """\
pub fn first() -> u8 { 1 }
pub fn second() -> u8 { 2 }
#[cfg(feature = "extra")]
pub fn extra() -> u8 { 3 }
#[cfg(user_flag)]
pub fn flagged() -> u8 { 4 }
"""
FIRST_LINE, SECOND_LINE, EXTRA_LINE, FLAGGED_LINE = 1, 2, 4, 6


@pytest.fixture(autouse=True)
def isolate_cargo(monkeypatch):
    require_tool("cargo")
    for name in ("RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "CARGO_TARGET_DIR", "RUSTDOCFLAGS"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("CARGO_NET_OFFLINE", "true")


def write_test(path, function_name):
    write_file(path, f"#[test]\nfn call() {{ shapes::{function_name}(); }}\n")


def write_crate(directory="."):
    write_file(f"{directory}/Cargo.toml", MANIFEST)
    write_file(f"{directory}/src/lib.rs", LIBRARY_SOURCE)
    write_test(f"{directory}/tests/calls.rs", "first")


def run_cargo(*arguments, options=(), env=None):
    """Return the only file of the JSON report, which must have no finding."""
    result = run_covlint("run", "--format=json", *options, "--", "cargo", *arguments, env=env)
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert report["findings"] == []
    [file] = report["files"]
    return file


def test_later_runs_follow_an_edit_a_renamed_test_and_a_feature():
    write_crate()
    write_file("build.rs", "fn main() {}\n")
    assert run_cargo("test", "--tests", "--features=extra")["missing"] == [SECOND_LINE, EXTRA_LINE]
    assert run_cargo("test", "--tests")["missing"] == [SECOND_LINE]

    Path("tests/calls.rs").unlink()
    write_test("tests/renamed.rs", "second")
    write_file("src/lib.rs", "\n" + LIBRARY_SOURCE)
    assert run_cargo("test", "--tests")["missing"] == [FIRST_LINE + 1]
    assert [path.name for path in Path("target").iterdir()] == ["covlint-run"]


def test_append_adds_another_feature_set():
    write_crate()
    run_cargo("test", "--tests")
    write_test("tests/extra.rs", "extra")
    file = run_cargo("test", "--test=extra", "--features=extra", options=["--append"])

    assert file["missing"] == [SECOND_LINE]


@pytest.mark.parametrize(
    ("environment", "configuration", "arguments"),
    [
        ({"RUSTFLAGS": "--cfg user_flag"}, "", []),
        ({"CARGO_ENCODED_RUSTFLAGS": '--cfg=user_flag\x1f--cfg=key="a b"'}, "", []),
        ({}, '[build]\nrustflags = "--cfg user_flag"', []),
        ({}, """[target.'cfg(all())']\nrustflags = ["--cfg=user_flag", '--cfg=key="a b"']""", []),
        ({}, "", ["--config", 'build.rustflags=["--cfg=user_flag"]']),
    ],
    ids=["variable", "encoded", "build", "target", "option"],
)
def test_user_flags_are_kept(environment, configuration, arguments):
    write_crate()
    write_file(".cargo/config.toml", configuration)
    file = run_cargo("test", "--test=calls", *arguments, env=environment)

    assert file["missing"] == [SECOND_LINE, FLAGGED_LINE]


def test_targets_with_different_flags_are_run_one_at_a_time():
    write_crate()
    host = run_command("rustc", "--print=host-tuple").stdout.strip()
    write_file(".cargo/config.toml", f'[target.{host}]\nrustflags = "--cfg user_flag"')
    targets = [f"--target={host}", "--target=wasm32-unknown-unknown"]

    result = run_covlint("run", "--", "cargo", "test", "--test=calls", *targets)

    assert (result.returncode, "run one at a time, with --append" in result.stderr) == (2, True)
    file = run_cargo("test", "--test=calls", targets[0], options=["--append"])
    assert file["missing"] == [SECOND_LINE, FLAGGED_LINE]


def test_rustflags_replaces_configured_flags_that_rustc_rejects():
    write_crate()
    write_file(".cargo/config.toml", '[build]\nrustflags = "--no-such-flag"')

    result = run_covlint("run", "--", "cargo", "test", "--test=calls")

    assert (result.returncode, "set RUSTFLAGS to skip this step" in result.stderr) == (2, True)
    assert run_cargo("test", "--test=calls", env={"RUSTFLAGS": ""})["missing"] == [SECOND_LINE]


def test_manifest_path_and_target_dir():
    write_crate("my crate")
    file = run_cargo("test", "--manifest-path", "my crate/Cargo.toml", "--target-dir=output")

    assert (file["file"], file["missing"]) == ("my crate/src/lib.rs", [SECOND_LINE])
    assert [path.name for path in Path("output").iterdir()] == ["covlint-run"]


@pytest.mark.skipif(not shutil.which("rustup"), reason="only rustup's cargo accepts +TOOLCHAIN")
def test_toolchain_argument():
    write_crate()
    toolchain = run_command("rustup", "show", "active-toolchain").stdout.split()[0]
    file = run_cargo(f"+{toolchain}", "test", "--test=calls", env={"RUSTUP_TOOLCHAIN": "absent"})

    assert file["missing"] == [SECOND_LINE]


def test_counts_of_an_aborted_test_survive_with_counter_relocation():
    write_crate()
    write_file("tests/calls.rs", "#[test]\nfn call() { shapes::first(); std::process::abort() }\n")
    environment = {"RUSTFLAGS": "-Cllvm-args=-runtime-counter-relocation"}
    command = ["cargo", "test", "--test=calls"]
    result = run_covlint("run", "--format=json", "--", *command, env=environment)

    assert result.returncode == 101
    assert json.loads(result.stdout)["files"][0]["missing"] == [SECOND_LINE]


def test_nextest():
    require_tool("cargo-nextest")
    write_crate()

    assert run_cargo("nextest", "run")["missing"] == [SECOND_LINE]


def test_doctests_have_a_note_and_count_with_rustdocflags():
    write_crate()
    write_file(
        "src/lib.rs", LIBRARY_SOURCE + "/// ```\n/// shapes::second();\n/// ```\npub struct S;\n"
    )

    assert "Doctests are not instrumented" in run_covlint("run", "--", "cargo", "test").stdout
    assert run_cargo("test", env={"RUSTDOCFLAGS": "-Cinstrument-coverage"})["missing"] == []


def test_compile_error_gives_cargo_status_and_no_report():
    write_crate()
    write_file("build.rs", "fn main() {}\n")
    write_test("tests/calls.rs", "undefined")
    result = run_covlint("run", "--", "cargo", "test")

    assert (result.returncode, result.stdout) == (101, "")


def test_missing_manifest_is_reported():
    result = run_covlint("run", "--", "cargo", "test", "--manifest-path=missing/Cargo.toml")

    assert result.returncode == 2
    assert "missing/Cargo.toml" in result.stderr
