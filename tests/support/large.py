"""Two large valid programs, built from Debian's source packages for tests and benchmarks."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.tools import COVERAGE_FLAGS, run_command, write_file

GOOGLETEST = Path("/usr/src/googletest")
CRATES = Path("/usr/share/cargo/registry")
GOOGLETEST_SOURCES = (
    "googlemock/test/gmock-matchers-containers_test.cc",
    "googlemock/test/gmock-matchers-misc_test.cc",
    "googlemock/test/gmock-actions_test.cc",
    "googlemock/test/gmock-spec-builders_test.cc",  # has main
    "googletest/test/gtest_unittest.cc",
    "googletest/test/googletest-printers-test.cc",
    "googletest/test/gtest_pred_impl_unittest.cc",
    "googlemock/test/gmock-matchers-comparisons_test.cc",
    "googletest/src/gtest-all.cc",
    "googlemock/src/gmock-all.cc",
)
CARGO_CONFIG = f"""\
[source.crates-io]
replace-with = "debian"
[source.debian]
directory = "{CRATES}"
"""
MANIFEST = """\
[package]
name = "large"
version = "0.1.0"
edition = "2021"
[dependencies]
syn = { version = "1", features = ["full", "extra-traits", "visit", "fold"] }
regex = { version = "1", default-features = false, features = ["std", "unicode"] }
tokio = { version = "1", features = ["full"] }
"""
MAIN = r"""
#[tokio::main(flavor = "current_thread")]
async fn main() {
    let parse = tokio::spawn(async {
        let file = syn::parse_file(include_str!("main.rs")).unwrap();
        format!("{:?}", file.clone())
    });
    let tree = parse.await.unwrap();
    let words = regex::Regex::new(r"Ident\((\w+)\)").unwrap();
    println!("{}", words.captures_iter(&tree).count());
}
"""


def build_googletest(directory):
    """Return the program and the raw profile of one run. The objects are in `directory`/objects."""
    objects, program = directory / "objects", directory / "tests"
    objects.mkdir(parents=True, exist_ok=True)
    includes = [
        f"-I{GOOGLETEST / component / subdirectory}"
        for component in ("googletest", "googlemock")
        for subdirectory in ("", "include")
    ]

    def compile_source(source):
        run_command(
            "clang++-22",
            "-std=c++17",
            "-w",
            *COVERAGE_FLAGS,
            *includes,
            "-c",
            GOOGLETEST / source,
            cwd=objects,
        )

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(compile_source, GOOGLETEST_SOURCES))
    run_command(
        "clang++-22",
        "-fuse-ld=lld",
        "-Wl,--build-id",
        *COVERAGE_FLAGS,
        *sorted(objects.glob("*.o")),
        "-o",
        program,
    )
    profile = directory / "tests.profraw"
    run_command(
        program, "--gtest_filter=-*Death*", env={"LLVM_PROFILE_FILE": profile}, cwd=directory
    )
    return program, profile


def build_rust_program(directory):
    """Return the program and the raw profile of one run."""
    write_file(directory / ".cargo/config.toml", CARGO_CONFIG)
    write_file(directory / "Cargo.toml", MANIFEST)
    write_file(directory / "src/main.rs", MAIN)
    flags = {
        "RUSTFLAGS": "-Cinstrument-coverage",
        "LLVM_PROFILE_FILE": directory / "build-profiles/%m.profraw",
        "CARGO_TARGET_DIR": None,
    }
    run_command("cargo", "build", "--offline", env=flags, cwd=directory)
    program, profile = directory / "target/debug/large", directory / "large.profraw"
    run_command(program, env={"LLVM_PROFILE_FILE": profile})
    return program, profile
