"""A merged artifact describes itself, so CI jobs need to pass each other nothing else."""

import contextlib
import json
import os
import shutil
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import covlint
from covlint.commands import pipeline
from covlint.config.settings import Settings
from covlint.formats import artifact_metadata
from covlint.formats.artifact_metadata import (
    HEADER,
    MAGIC,
    MetadataError,
    decode_metadata,
    encode_metadata,
    list_set_bits,
)
from covlint.source.line_digests import compute_line_digests, compute_text_digest
from tests.support import tools

FIXTURES = Path(__file__).parents[1] / "integration" / "compatibility"
LIBRARY = """\
int compute_fare(int age) {
  if (age < 12)
    return 1;
  if (age > 120)
    return -1; // LCOV_EXCL_LINE
  return 2;
}
int compute_refund(void) { return 7; }
"""
LIBRARY_NAME = "src/fär e.c"
AGE_BY_PROGRAM = {"child": 3, "adult": 30}


def write_checkout(directory, library=LIBRARY):
    Path(directory, ".git").mkdir(parents=True, exist_ok=True)
    tools.write_file(Path(directory, LIBRARY_NAME), library)
    for program, age in AGE_BY_PROGRAM.items():
        text = f"int compute_fare(int);\nint main(void) {{ return !compute_fare({age}); }}\n"
        tools.write_file(Path(directory, f"check/{program}.c"), text)


def build_program(program, is_executed=True):
    """Build `program` in the checkout that is the working directory."""
    os.makedirs("build", exist_ok=True)
    tools.compile_with_clang(f"build/{program}", {}, LIBRARY_NAME, f"check/{program}.c")
    if is_executed:
        tools.collect_profile(f"build/{program}")


def make_shard(name, program, library=LIBRARY):
    """Write the artifact `name` from a new checkout, and delete the checkout."""
    output_directory, checkout = os.path.abspath(name), f"jobs/{name}"
    write_checkout(checkout, library)
    with contextlib.chdir(checkout):
        build_program(program)
        assert covlint.merge("build", output_directory, jobs=0).exit_status() == 0
    shutil.rmtree(checkout)
    return output_directory


def get_library_counts(report):
    [rows] = [file.line_rows for file in report.files if file.name == LIBRARY_NAME]
    return rows.actual_count[rows.is_coverable].tolist()


def list_rules(result):
    return [finding.rule for finding in result.findings]


def load_metadata(directory):
    build = pipeline.load_inputs(Settings(paths=[str(directory)]), jobs=0).build
    [artifact] = build.artifacts.objects
    return artifact.metadata


def describe_programs(metadata):
    """Return, by name, whether a program has a profile, its sources and its executed count."""
    names = [source.name for source in metadata.sources]
    return {
        program.name: (
            program.has_profile,
            [names[index] for index in list_set_bits(program.sources, len(names))],
            len(list_set_bits(program.executed_functions, metadata.function_count)),
        )
        for program in metadata.programs
    }


@pytest.fixture(scope="module")
def built_shards(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("shards")):
        make_shard("child", "child")
        make_shard("second-child", "child")
        make_shard("adult", "adult", LIBRARY.replace("\n", "\r\n"))
        make_shard("edited", "adult", LIBRARY.replace("return 7", "return 8"))
        return Path.cwd()


@pytest.fixture
def shards(built_shards):
    """Copy the artifacts to the working directory, which is a further checkout."""
    shutil.copytree(built_shards, ".", dirs_exist_ok=True)
    write_checkout(".")


@pytest.mark.parametrize("has_sources", [True, False])
def test_artifacts_of_deleted_checkouts_add_up_with_their_exclusions(shards, has_sources):
    if not has_sources:
        shutil.rmtree("src")
        shutil.rmtree("check")
    report = covlint.report(["child", "adult"], expect_shards=2, jobs=0)

    assert [file.name for file in report.files] == ["check/adult.c", "check/child.c", LIBRARY_NAME]
    assert get_library_counts(report) == [2, 2, 1, 1, 1, 1, 0]
    assert (report.excluded_line_count, report.findings, report.exit_status()) == (1, [], 0)


def test_artifact_adds_up_with_a_build_in_another_checkout(shards):
    build_program("adult")
    report = covlint.report(["child", "build"], jobs=0)

    assert (get_library_counts(report), report.exit_status()) == ([2, 2, 1, 1, 1, 1, 0], 0)


def test_llvm_cov_reads_merged_shards_under_the_current_checkout(shards):
    result = covlint.merge(["child", "adult"], "all", jobs=0)
    export = tools.run_llvm_cov(
        "export", "-format=lcov", result.object, f"-instr-profile={result.profile}"
    )

    assert (export.status, export.stderr, result.exit_status()) == (0, "", 0)
    assert export.stdout.count("SF:") == export.stdout.count(f"SF:{os.getcwd()}/") == 3
    assert describe_programs(load_metadata("all")) == {
        "adult": (True, ["check/adult.c", LIBRARY_NAME], 2),
        "child": (True, ["check/child.c", LIBRARY_NAME], 2),
    }


def test_lcov_from_an_artifact_equals_that_from_its_build():
    write_checkout(".")
    for program in AGE_BY_PROGRAM:  # both define `main`, which the artifact renames
        build_program(program)
    covlint.merge("build", "cov", jobs=0)
    for directory in ("build", "cov"):
        covlint.report(directory, output={"lcov": f"{directory}.info"}, jobs=0)

    assert Path("cov.info").read_bytes() == Path("build.info").read_bytes()


def test_copy_of_an_artifact_counts_once(shards):
    shutil.copytree("child", "copy")
    report = covlint.report(["child", "copy"], expect_shards=2, jobs=0)

    assert get_library_counts(report)[0] == 1
    assert [skipped.reason for skipped in report.skipped_inputs] == ["duplicate"]
    assert report.exit_status() == 1
    assert "have 1 distinct merged artifact" in report.notes[0]
    assert "duplicate-artifact" in list_rules(covlint.check(["child", "copy"], jobs=0))


def test_equal_counts_from_two_checkouts_are_separate_runs(shards):
    report = covlint.report(["child", "second-child"], expect_shards=2, jobs=0)

    assert (get_library_counts(report)[0], report.exit_status()) == (2, 0)


def test_artifact_beside_one_that_contains_it_counts_once(shards):
    covlint.merge(["child", "adult"], "all", jobs=0)
    report = covlint.report(["child", "all"], jobs=0)

    assert (get_library_counts(report)[0], report.exit_status()) == (2, 0)


def test_artifacts_that_share_some_runs_exit_1(shards):
    covlint.merge(["child", "adult"], "first", jobs=0)
    covlint.merge(["second-child", "adult"], "second", jobs=0)
    report = covlint.report(["first", "second"], jobs=0)

    assert (list_rules(report), report.exit_status()) == (["overlapping-artifacts"], 1)


def test_different_texts_with_equal_mappings_exit_1_and_name_the_source(shards):
    report = covlint.report(["child", "edited"], jobs=0)

    assert (list_rules(report), report.exit_status()) == (["artifact-source-conflict"], 1)
    assert LIBRARY_NAME in report.findings[0].message
    assert covlint.report(["child", "edited"], ignore_filename_regex="src/").exit_status() == 0


def test_artifact_of_another_text_than_the_build_exits_1(shards):
    build_program("child")
    report = covlint.report(["edited", "build"], jobs=0)

    assert (list_rules(report), report.exit_status()) == (["artifact-source-conflict"], 1)


def test_leftover_artifacts_do_not_unite_later_builds_of_different_texts():
    for checkout in ("one", "two"):
        write_checkout(checkout)
        with contextlib.chdir(checkout):
            build_program("child")
            covlint.merge("build", "build/cov", jobs=0)
    with contextlib.chdir("two"):
        write_checkout(".", LIBRARY.replace("return 7", "return 8"))
        build_program("child")
    report = covlint.report(["one/build", "two/build"], jobs=0)

    assert ("sources-in-two-checkouts" in list_rules(report), report.exit_status()) == (True, 1)


def test_local_edit_changes_no_count_or_exclusion(shards):
    expected_counts = get_library_counts(covlint.report("child", jobs=0))
    tools.write_file(LIBRARY_NAME, LIBRARY.replace("LCOV_EXCL_LINE", "unreachable"))
    report = covlint.report("child", jobs=0)

    assert get_library_counts(report) == expected_counts
    assert (list_rules(report), report.exit_status()) == (["source-changed-since-merge"], 0)


def test_profile_of_another_artifact_is_rejected(shards):
    shutil.copy("adult/coverage.profdata", "child")

    with pytest.raises(covlint.CovlintError, match=r"not written together with child.coverage"):
        covlint.report("child", jobs=0)
    assert "invalid-artifact" in list_rules(covlint.check("child", jobs=0))


def test_artifact_without_its_profile_is_rejected(shards):
    os.remove("child/coverage.profdata")

    with pytest.raises(covlint.CovlintError, match=r"without its coverage\.profdata"):
        covlint.merge(["child", "adult"], "all", jobs=0)


def test_renamed_profile_is_paired_by_its_digest(shards):
    os.rename("child/coverage.profdata", "counts.profdata")
    report = covlint.report(["child/coverage.o", "counts.profdata", "second-child"], jobs=0)

    assert (get_library_counts(report)[0], report.exit_status()) == (2, 0)


def test_exit_status_1_of_merge_survives_further_merges(shards):
    assert covlint.merge("child", "first", expect_shards=2, jobs=0).exit_status() == 1
    assert covlint.merge(["first", "adult"], "second", jobs=0).exit_status() == 1

    report = covlint.report("second", jobs=0)
    assert (list_rules(report), report.exit_status()) == (["incomplete-artifact"], 1)
    assert "--expect-shards is 2" in report.findings[0].cause
    assert covlint.check("second", jobs=0).exit_status() == 1
    assert "status 1" in covlint.why(LIBRARY_NAME, "second", jobs=0).failures[0].message


def test_program_that_no_shard_executed_is_a_warning(shards):
    build_program("child")
    build_program("adult", is_executed=False)
    assert covlint.merge("build", "cov", jobs=0).exit_status() == 0

    report = covlint.report("cov", jobs=0)
    assert (list_rules(report), report.exit_status()) == (["unprofiled-artifact-program"], 0)
    assert "`adult`" in report.findings[0].message
    assert covlint.report(["cov", "adult"], jobs=0).findings == []


def test_metadata_has_ignored_sources_and_programs_without_a_profile():
    write_checkout(".")
    build_program("child")
    build_program("adult", is_executed=False)
    covlint.merge("build", "cov", ignore_filename_regex="check/", jobs=0)
    metadata = load_metadata("cov")

    assert describe_programs(metadata) == {
        "adult": (False, ["check/adult.c", LIBRARY_NAME], 0),
        "child": (True, ["check/child.c", LIBRARY_NAME], 1),
    }
    assert metadata.root == os.getcwd()
    assert metadata.sources[-1].line_digests == compute_line_digests(LIBRARY.encode())
    assert b"return" not in Path("cov/coverage.o").read_bytes()


@pytest.mark.parametrize(
    ("offset", "expected_message"),
    [(len(MAGIC), "version 3, which needs a newer covlint"), (HEADER.size + 9, "its checksum is")],
)
def test_newer_or_corrupt_metadata_is_rejected(shards, offset, expected_message):
    contents = bytearray(Path("child/coverage.o").read_bytes())
    contents[contents.index(MAGIC + bytes([artifact_metadata.VERSION])) + offset] ^= 1
    tools.write_file("child/coverage.o", bytes(contents))

    with pytest.raises(covlint.CovlintError, match=rf"child.coverage\.o .*{expected_message}"):
        covlint.report("child", jobs=0)


@pytest.mark.parametrize(
    ("key", "value", "expected_message"),
    [
        ("root", 1, "`root` is missing, or is not of type str"),
        ("root", "\ud800", "surrogates not allowed"),
        ("function_count", 1 << 60, "exceed the limit"),
        ("function_count", 100, "is not a compressed bitmap of 13 bytes"),
        ("sources", [{"path": "a", "name": "../a"}], "is not a path below the root"),
        ("run_ids", [], "`run_ids` is empty"),
    ],
)
def test_invalid_field_is_named(key, value, expected_message):
    section = encode_metadata(load_metadata(FIXTURES / "merged-v2"))
    payload = json.dumps(json.loads(section[HEADER.size :]) | {key: value}).encode()

    with pytest.raises(MetadataError, match=expected_message):
        decode_metadata(HEADER.pack(MAGIC, 2, zlib.crc32(payload)) + payload)


def test_metadata_round_trips_with_an_undecodable_path():
    metadata = replace(load_metadata(FIXTURES / "merged-v2"), root=os.fsdecode(b"/caf\xe9"))

    assert decode_metadata(encode_metadata(metadata)) == metadata


def test_digests_ignore_line_endings_and_only_line_digests_ignore_indentation():
    text, converted_text, indented_text = b"a\n\nb\n", b"\xef\xbb\xbfa\r\n\r\nb\r\n", b"\ta\n \nb "

    assert compute_text_digest(text) == compute_text_digest(converted_text)
    assert compute_text_digest(text) != compute_text_digest(indented_text)
    for variant in (text, converted_text, indented_text):
        digests = np.frombuffer(compute_line_digests(variant), "<u4").tolist()
        assert digests == [zlib.crc32(b"a"), 0, zlib.crc32(b"b")]


@pytest.mark.parametrize(
    ("names", "expected_count"),
    [(["merged-v2"], 3), (["merged", "merged-v2"], 6), (["merged", "merged"], 3)],
)
def test_stored_artifacts_of_each_format_version_add_up(names, expected_count):
    shutil.copytree(tools.SAMPLES / "tour", "samples/tour")
    paths = [shutil.copytree(FIXTURES / name, f"shard{index}") for index, name in enumerate(names)]
    report = covlint.report(paths, jobs=0)

    [header] = [file for file in report.files if file.name == "samples/tour/grade.h"]
    assert (header.line_rows.actual_count[0], report.exit_status()) == (expected_count, 0)
