"""The fixes for profiles that are corrupt, or that the selected tools cannot merge."""

import os
import re
import shutil
import struct
from pathlib import Path

import pytest

from tests.support.advice import (
    assert_counts,
    assert_fixed,
    extract_code_span,
    extract_flags,
    get_finding,
    run_printed_command,
)
from tests.support.craft import compute_md5, patch_bytes
from tests.support.reports import export_lcov, parse_line_counts
from tests.support.tools import (
    COVERAGE_FLAGS,
    collect_profile,
    compile_with_clang,
    make_indexed_profile,
    merge_profiles,
    require_tool,
    run_command,
    write_file,
)

LOOP_COUNT = 4242
APP = f"""\
int main(void) {{
  int sum = 0;
  for (int index = 0; index < {LOOP_COUNT}; index++)
    sum += index;
  return 0;
}}
"""
APP_COUNTS = {("app.c", 2): 1, ("app.c", 4): LOOP_COUNT}
TOOL = {"tool.c": "int main(void) {\n  return 0;\n}\n"}
RAW_PROFILE = "profiles/app.profraw"
MAIN_HASH = struct.pack("<Q", compute_md5("main"))
NUM_COUNTERS_OFFSET = 48  # in a data record
follows_fix = pytest.mark.follows_fix


def build_and_run_app(*flags):
    return collect_profile(compile_with_clang("app", {"app.c": APP}, *flags), name=RAW_PROFILE)


def run_clang_14(*arguments):
    run_command(require_tool("clang-14"), *COVERAGE_FLAGS, *arguments)


def corrupt_file(path, corrupt_bytes):
    return write_file(path, corrupt_bytes(Path(path).read_bytes()))


def rerun_into_empty_directory(finding):
    assert finding.fix.startswith("run the tests again into an empty directory")
    shutil.rmtree("profiles")
    collect_profile("app", name=RAW_PROFILE)


def assert_llvm_counts(profile, **options):
    assert APP_COUNTS.items() <= parse_line_counts(export_lcov(["app"], profile, **options)).items()


def make_case(rule, corrupt_bytes):
    return pytest.param(rule, corrupt_bytes, id=rule, marks=follows_fix(rule))


@pytest.mark.parametrize(
    ("rule", "corrupt_bytes"),
    [
        make_case("not-a-profile", lambda contents: bytes(len(contents))),
        make_case("truncated-profile", lambda contents: contents[:-16]),
        make_case("malformed-profile", lambda contents: contents + b"junk" * 50),
        make_case("damaged-profile-names", lambda contents: contents[:-12] + b"\xff" * 12),
        make_case("unnamed-counts", lambda contents: contents.replace(MAIN_HASH, b"\1" * 8)),
        make_case(
            "bad-counter-range",
            lambda contents: patch_bytes(
                contents, contents.index(MAIN_HASH) + NUM_COUNTERS_OFFSET, b"\x7f"
            ),
        ),
        make_case(
            "absurd-counter",
            lambda contents: contents.replace(struct.pack("<Q", LOOP_COUNT), b"\x7f" * 8),
        ),
    ],
)
def test_corrupt_raw_profile_is_replaced_by_a_new_run(rule, corrupt_bytes):
    corrupt_file(build_and_run_app(), corrupt_bytes)

    rerun_into_empty_directory(get_finding(rule, "app", "profiles"))
    assert_fixed(rule, "app", "profiles")
    assert_counts(APP_COUNTS, "app", "profiles")


@pytest.mark.parametrize(
    ("rule", "corrupt_bytes"),
    [
        make_case("truncated-profile", lambda contents: contents[:-40]),
        make_case("broken-profile-index", lambda contents: contents.replace(MAIN_HASH, bytes(8))),
    ],
)
def test_corrupt_indexed_profile_is_merged_again(rule, corrupt_bytes):
    profile = corrupt_file(make_indexed_profile(build_and_run_app()), corrupt_bytes)

    assert get_finding(rule, "app", profile).fix == "merge the raw profiles again"
    assert_fixed(rule, "app", make_indexed_profile(RAW_PROFILE))
    assert_llvm_counts(profile)


@follows_fix("bad-counter-range")
def test_objects_of_another_release_than_the_runtime_are_rebuilt():
    sources = {"app.c": "".join(f"void f{index}(void) {{}} " for index in range(8)) + APP}
    run_clang_14("-c", "-fPIC", write_file("app.c", sources["app.c"]))
    collect_profile(compile_with_clang("app", {}, "app.o"), name=RAW_PROFILE)

    rerun_into_empty_directory(get_finding("bad-counter-range", "profiles"))
    assert "with one release of LLVM" in get_finding("bad-counter-range", "profiles").fix
    collect_profile(compile_with_clang("app", sources), name=RAW_PROFILE)
    assert_fixed("bad-counter-range", "app", "profiles")
    assert_counts(APP_COUNTS, "app", "profiles")


@follows_fix("unmerged-profile")
def test_raw_profile_with_the_indexed_suffix_is_merged():
    finding = get_finding("unmerged-profile", "app", shutil.copy(build_and_run_app(), "a.profdata"))

    run_printed_command(finding, "llvm-profdata merge", "a.profdata", "-o", "merged.profdata")
    assert_fixed(finding.rule, "app", "merged.profdata")
    assert_llvm_counts("merged.profdata")


def parse_first_releases(text):
    return [int(number) for number in re.findall(r"LLVM (\d+)", text)]


@follows_fix("profile-version")
def test_raw_profile_is_merged_by_the_named_release():
    run_clang_14(write_file("app.c", APP), "-o", "app")
    profile = collect_profile("app")
    [release] = parse_first_releases(get_finding("profile-version", "app", profile, llvm=22).fix)

    assert_fixed("profile-version", "app", profile, llvm=release)
    assert merge_profiles("all.profdata", profile, release=release).status == 0
    assert_llvm_counts("all.profdata", release=release)


@follows_fix("mixed-raw-versions")
def test_each_raw_version_is_merged_by_its_own_release():
    run_clang_14(write_file("app.c", APP), "-o", "app")
    profiles = collect_profile("app"), collect_profile(compile_with_clang("tool", TOOL))
    finding = get_finding("mixed-raw-versions", "app", "tool", *profiles)

    for profile, release in zip(profiles, parse_first_releases(finding.fix), strict=True):
        assert merge_profiles(f"{release}.profdata", profile, release=release).status == 0
    merged_profile = make_indexed_profile(*Path().glob("*.profdata"))
    assert_fixed(finding.rule, "app", "tool", merged_profile)
    assert_llvm_counts(merged_profile)


@follows_fix("optimisation-profile")
def test_optimisation_profile_is_moved_to_another_directory():
    build_and_run_app()
    tool = compile_with_clang("tool", TOOL, coverage=["-fprofile-generate"])
    collect_profile(tool, name="profiles/tool.profraw")
    finding = get_finding("optimisation-profile", "app", "profiles")

    assert "in a separate directory" in finding.fix
    os.renames(finding.path, "pgo/tool.profraw")
    assert_fixed(finding.rule, "app", "profiles")
    assert_llvm_counts(make_indexed_profile(*Path("profiles").iterdir()))


@follows_fix("mixed-counter-widths")
def test_programs_are_rebuilt_with_one_counter_width():
    def build_and_run_tool(*flags):
        collect_profile(compile_with_clang("tool", TOOL, *flags), name="profiles/tool.profraw")

    flags = ["-mllvm", "-enable-single-byte-coverage"]
    build_and_run_app()
    build_and_run_tool(*flags)
    finding = get_finding("mixed-counter-widths", "app", "tool", "profiles")

    assert (extract_flags(finding), finding.fix[-7:]) == (flags, "or none")
    build_and_run_tool()
    assert_fixed(finding.rule, "app", "tool", "profiles")
    assert_llvm_counts(make_indexed_profile(*Path("profiles").iterdir()))


@follows_fix("correlated-profile")
@pytest.mark.parametrize("kind", ["binary", "debug-info"])
def test_correlated_profile_is_merged_with_its_program(kind):
    profile = build_and_run_app("-g", "-mllvm", f"-profile-correlate={kind}")
    option = extract_code_span(get_finding("correlated-profile", "app", profile), "PROGRAM")

    merged_profile = make_indexed_profile(profile, option.replace("PROGRAM", "app"))
    # llvm-cov does not read names from the debug information.
    assert_fixed("correlated-profile", "app", merged_profile, allowed=["missing-names-section"])
    assert_counts(APP_COUNTS, "app", merged_profile)
