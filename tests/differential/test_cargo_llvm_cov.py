"""`covlint run -- cargo test` against cargo-llvm-cov, on a workspace where LLVM is correct."""

import os
import re
from pathlib import Path

from tests.support.tools import require_tool, run_command, run_covlint, write_file

WORKSPACE_FILES = {
    "Cargo.toml": """\
[package]
name = "app"
version = "0.1.0"
edition = "2021"
[dependencies]
numbers = { path = "numbers" }
[workspace]
""",
    "build.rs": "fn main() {}\n",
    "src/main.rs": """\
fn main() {
    if std::env::args().count() > 1 {
        println!("{}", numbers::find_larger(1.5, 0.5));
    } else {
        println!("no arguments");
    }
}
""",
    "tests/cli.rs": """\
#[test]
fn runs() {
    std::process::Command::new(env!("CARGO_BIN_EXE_app")).arg("x").status().unwrap();
}
""",
    "numbers/Cargo.toml": '[package]\nname = "numbers"\nversion = "0.1.0"\nedition = "2021"\n',
    "numbers/src/lib.rs": """\
pub fn find_larger<T: PartialOrd>(first: T, second: T) -> T {
    if first < second {
        return second;
    }
    first
}

#[test]
fn second_is_larger() {
    assert_eq!(find_larger(1, 2), 2);
}
""",
}


def read_line_counts(lcov_path):
    """Return the count of each (relative source path, line) in an lcov file."""
    records = re.findall(r"(?ms)^SF:(.*?)$(.*?)^end_of_record", Path(lcov_path).read_text())
    return {
        (os.path.relpath(source_path), line): count
        for source_path, rows in records
        for line, count in re.findall(r"(?m)^DA:(\d+),(\d+)", rows)
    }


def test_files_and_line_counts_equal_those_of_cargo_llvm_cov():
    require_tool("cargo-llvm-cov")
    for path, text in WORKSPACE_FILES.items():
        write_file(path, text)
    environment = {
        "CARGO_NET_OFFLINE": "true",
        "CARGO_TARGET_DIR": None,
        "LLVM_COV": require_tool("llvm-cov-22"),
        "LLVM_PROFDATA": require_tool("llvm-profdata-22"),
    }
    reference_arguments = ["llvm-cov", "--workspace", "--lcov", "--output-path=expected.info"]
    run_command("cargo", *reference_arguments, env=environment)
    command = ["cargo", "test", "--workspace"]
    result = run_covlint("run", "--output=lcov:actual.info", "--", *command, env=environment)

    assert result.returncode == 0, result.stdout + result.stderr
    assert read_line_counts("actual.info") == read_line_counts("expected.info")
