"""`covlint inspect`."""

import json

import pytest

from covlint.commands.inspect.run import inspect_inputs
from covlint.model.options import BuildOptions
from tests.support import craft, programs, tools
from tests.support.loading import load_build

EXPORT_REGION_KINDS = {"code": 0, "expansion": 1, "skipped": 2, "gap": 3}
VALID_SAMPLES = sorted(
    {
        path.parent / argument
        for path in tools.SAMPLES.glob("*/ok-*/case.json")
        for run in json.loads(path.read_text())["runs"]
        for argument in run["args"]
        if (path.parent / argument).is_file()
        and not argument.endswith((".profraw", ".profdata", ".gcno", ".gcda"))
    }
)


def inspect_file(path, *profiles, function="", with_bytes=False, arch=None):
    build = load_build([str(path), *map(str, profiles)], BuildOptions(arch=arch), jobs=0).build
    result = inspect_inputs(
        build,
        [checked_input for checked_input in build.inputs if checked_input.path == str(path)],
        function,
        with_bytes,
        jobs=0,
    )
    assert result.failures == []
    return result.inputs


def convert_to_export_format(function):
    def get_span(region):
        return [region[key] for key in ("line", "column", "end_line", "end_column")]

    regions = function["regions"]
    return (
        function["files"],
        [
            [
                *get_span(region),
                region["count"] or 0,
                region["file_id"],
                region.get("expands", 0),
                EXPORT_REGION_KINDS[region["kind"]],
            ]
            for region in regions
            if region["kind"] in EXPORT_REGION_KINDS
        ],
        sorted(
            [*get_span(region), region["count"] or 0, region["false_count"] or 0, region["file_id"]]
            for region in regions
            if "false_counter" in region
        ),
    )


def assert_matches_llvm_cov(path, profile=None, arch=None):
    exported = tools.export_functions(path, *([f"-arch={arch}"] if arch else []), profile=profile)
    actual = {}
    for member in inspect_file(path, *filter(None, [profile]), arch=arch):
        for function in member["functions"]:
            # llvm-cov strips the file name prefix from the name of a local function.
            name = (
                function["symbol"]
                if function["symbol"] in exported
                else function["symbol"].partition(":")[2]
            )
            if function["in_profile"] != "mismatched":
                actual.setdefault(name, convert_to_export_format(function))

    assert actual == {
        name: (
            function["filenames"],
            function["regions"],
            sorted(branch[:7] for branch in function["branches"]),
        )
        for name, function in exported.items()
    }


@pytest.mark.parametrize("path", VALID_SAMPLES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_regions_match_llvm_cov_export(path):
    profile = path.with_name("app.profdata")
    if "mapping_formats" not in inspect_file(path)[0]:
        assert "no coverage data found" in tools.load_with_llvm_cov(path).stderr
    else:
        assert_matches_llvm_cov(
            path,
            profile if profile.exists() else None,
            "arm64" if "fat" in path.parent.name else None,
        )


def test_counts_of_a_real_run_match_llvm_cov_export():
    tools.compile_with_clang("app", {"app.c": programs.C}, "-fcoverage-mcdc")
    assert_matches_llvm_cov("app", tools.make_indexed_profile(tools.collect_profile("app")))


def test_correlated_profile_uses_the_records_of_the_binary():
    directory = tools.SAMPLES / "profile/ok-binary-correlation"
    from_raw, from_merged = (
        inspect_file(directory / "app", directory / name)[0]["functions"]
        for name in ("raw", "app.profdata")
    )

    assert from_raw == from_merged
    assert any(function["regions"][0]["count"] for function in from_raw)


def test_summary_fits_one_screen():
    lines = tools.run_covlint(
        "inspect", tools.SAMPLES / "pattern/ok-embedded-name/app"
    ).stdout.splitlines()
    rows = [" ".join(line.split()) for line in lines]

    assert len(lines) <= 30
    assert {
        "container ELF",
        "mapping read by LLVM 18 or later",
        "pattern raw/built-in-%m.profraw",
        "signatures 14693249210926379304",
    } <= set(rows)


def test_function_is_selected_by_name_or_hash_and_shown_with_counts():
    directory = tools.SAMPLES / "profile/ok-llvm22"
    by_name = tools.run_covlint(
        "inspect", directory / "app", directory / "app.profdata", "--function", "^clamp$"
    ).stdout

    assert "2:7-2:14 branch c1 / c0 - c1 = 2 / 3 v > top" in " ".join(by_name.split())
    assert (
        by_name
        == tools.run_covlint(
            "inspect",
            directory / "app",
            "--profile",
            directory / "app.profdata",
            "--function",
            hex(craft.compute_md5("app.c:clamp")),
        ).stdout
    )


@pytest.mark.parametrize(
    ("contents", "field"),
    [
        (craft.make_binary(names=["main"]), "name hash"),
        (craft.make_binary([craft.make_function("parse", unit_hash=5)]), "file list hash"),
        (
            craft.make_binary_with_mapping(
                craft.make_mapping([craft.make_code_region()], files=[7])
            ),
            "file 0: index in the unit's list",
        ),
        (
            craft.make_binary_with_mapping(
                craft.make_mapping(
                    [craft.make_code_region(), craft.make_code_region(span=(1, 9, 0, 3))]
                )
            ),
            "region 1: end column",
        ),
        (
            craft.make_binary_with_mapping(craft.make_mapping([craft.make_code_region()])[:-2]),
            "end of the mapping",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_byte_listing_marks_the_malformed_field(contents, field):
    (function,) = inspect_file(tools.write_file("app.o", contents), function=None, with_bytes=True)[
        0
    ]["functions"]

    assert [entry["field"] for entry in function["bytes"] if entry["fault"]] == [field]
    assert all(
        contents[entry["offset"] :].startswith(bytes.fromhex(entry["hex"]))
        for entry in function["bytes"]
    )


@pytest.mark.parametrize(
    ("sample", "function", "expected_text"),
    [
        ("profile/ok-llvm22/app.profdata", "clamp", "counts 5, 2"),
        ("profile/ok-raw-v5-converted/raw/app.profraw", "clamp", "counts 5, 2"),
        ("gcov/ok-gcov-gcc12/app.gcda", "clamp", "at app.c:1"),
        ("gcov/ok-gcov-gcc12/app.gcda", None, "runs 2"),
        ("profile/raw-killed-mid-write/raw/cut.profraw", None, "findings truncated-profile 1"),
        ("binary/lto-bitcode-object/lib.o", None, "container LLVM bitcode"),
        ("binary/ok-thin-archive/build.sh", None, "verdict sound"),
    ],
)
def test_every_input_kind_can_be_inspected(sample, function, expected_text):
    process = tools.run_covlint(
        "inspect", tools.SAMPLES / sample, *(["--function", function] if function else [])
    )

    assert process.returncode == 0
    assert expected_text in " ".join(process.stdout.split())
