"""`covlint match`."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.support import craft, programs, tools

NO_BUILD_ID = "-Wl,--build-id=none"
OTHER_SOURCES = {"other.c": "int other(void) { return 1; }\nint main(void) { return other(); }"}


def run_match(*paths):
    report = json.loads(tools.run_covlint("match", *paths, "--format", "json").stdout)
    return {
        profile["path"]: (profile["binaries"], profile["by"]) for profile in report["profiles"]
    }, report["unprofiled"]


def test_profiles_match_by_build_id_then_signature_then_records():
    tools.compile_with_clang("with-id", programs.CPP, "-Wl,--build-id")
    tools.compile_with_clang("plain", {"app.c": programs.C}, NO_BUILD_ID)
    tools.compile_with_clang("idle", OTHER_SOURCES, NO_BUILD_ID)
    tools.collect_profile("with-id", name="raw/a.profraw")
    tools.collect_profile("plain", name="raw/b.profraw")
    tools.collect_profile("plain", name="raw/c-%m.profraw")
    (pool_path,) = Path("raw").glob("c-*")

    assert run_match(".") == (
        {
            "raw/a.profraw": (["with-id"], "build-id"),
            "raw/b.profraw": (["plain"], "records"),
            str(pool_path): (["plain"], "signature"),
        },
        ["idle"],
    )


def test_file_name_alone_does_not_match_a_profile():
    tools.collect_profile(
        tools.compile_with_clang("one", {"app.c": programs.C}, NO_BUILD_ID), name="raw/%m.profraw"
    )
    (pool_path,) = Path("raw").iterdir()
    shutil.move(
        tools.collect_profile(tools.compile_with_clang("two", OTHER_SOURCES, NO_BUILD_ID)),
        pool_path,
    )

    assert run_match("one", "raw") == ({str(pool_path): ([], None)}, ["one"])
    assert run_match("one", "two", "raw")[0] == {str(pool_path): (["two"], "records")}


def test_concatenated_profile_matches_each_of_its_binaries():
    directory = tools.SAMPLES / "profile/ok-concatenated-exe-and-so-llvm22"
    profiles, unprofiled = run_match(directory)

    assert [
        sorted(Path(binary).name for binary in binaries) for binaries, _ in profiles.values()
    ] == [["app", "libscale.so"]] * 2
    assert unprofiled == []


def test_good_list_omits_a_truncated_profile_so_that_merging_succeeds():
    valid_profile = craft.make_raw_profile([("main", 0x18, [1])])
    for name in ("a.profraw", "with,comma.profraw", "with space.profraw"):
        tools.write_file(f"raw/{name}", valid_profile)
    tools.make_indexed_profile("raw", name="raw/earlier.profdata")
    tools.write_file("raw/truncated.profraw", valid_profile[:150])
    process = tools.run_covlint("match", "raw", "--good-list", "good.txt")

    assert process.returncode == 0
    assert "left out raw/truncated.profraw: it is truncated" in process.stderr
    assert tools.merge_profiles("out", "raw").outcome == "rejected"
    assert (
        tools.export_call_counts(
            tools.write_file("app.o", craft.make_binary()),
            profile=tools.make_indexed_profile("-f", "good.txt"),
        )["main"]
        == 3
    )


@pytest.mark.parametrize(
    "contents", [b"", craft.make_raw_profile([("main", 0x18, [1])])[:100]], ids=len
)
def test_good_list_fails_when_no_counts_are_left(contents):
    tools.write_file("valid.profraw", craft.make_raw_profile([("main", 0x18, [1])]))
    tools.write_file("raw/default.profraw", contents)
    tools.make_indexed_profile("valid.profraw", name="raw/earlier.profdata")
    process = tools.run_covlint("match", "raw", "--good-list", "good.txt")

    assert (process.returncode, Path("good.txt").exists()) == (2, False)
    assert "no profile with counts" in process.stderr


def test_tables_fit_80_columns():
    directory = "a-directory-with-a-long-name/and-a-subdirectory-inside-it"
    Path(directory).mkdir(parents=True)
    program = tools.compile_with_clang(f"{directory}/app", {"app.c": programs.C}, "-Wl,--build-id")
    first_profile = tools.collect_profile(program, name=f"{directory}/raw/0.profraw")
    for index in range(1, 30):
        shutil.copy(first_profile, f"{directory}/raw/{index}.profraw")
    match_output = tools.run_covlint("match", directory, env={"COLUMNS": 80}).stdout
    pattern_output = tools.run_covlint(
        "match", program, "--pattern", "%h-%m.profraw", env={"COLUMNS": 80}
    ).stdout

    assert max(map(len, (match_output + pattern_output).splitlines())) <= 80
    _, row = match_output.splitlines()
    assert re.fullmatch(r"\.\.\.\S+/raw/\* \(30 files\) +\.\.\.\S+/app +build-id", row)
    assert re.fullmatch(rf"{program}\n  <host>-\d+_0.profraw\n", pattern_output)


def test_raw_profile_with_the_wrong_suffix_is_in_the_good_list():
    path = tools.write_file("a.profdata", craft.make_raw_profile([("main", 0x18, [1])]))

    assert tools.run_covlint("match", path, "--good-list", "list").returncode == 0
    assert tools.run_llvm_profdata("merge", "-f", "list", "-o", "out").status == 0
