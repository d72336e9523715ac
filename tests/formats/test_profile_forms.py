"""Old indexed profiles, text profiles, and profiles that are not for coverage."""

import struct
from pathlib import Path

import pytest

from covlint.containers.view import View
from covlint.formats.profile import indexed, text
from covlint.formats.profile.magics import INDEXED_MAGIC
from tests.support import craft, tools
from tests.support.checks import get_outcome, get_rule_names, run_check

ONE_RECORD = "f\n1\n1\n5\n"
TEXT_PROFILES = {
    "minimal": ONE_RECORD,
    "comments and CRLF": "# hello\r\nf\r\n# Func Hash:\r\n1\r\n\r\n1\r\n5\r\n",
    "hash in hex": "f\n0x1F\n1\n5\n",
    "hash in bad octal": "f\n09\n1\n5\n",
    "trailing space": "f\n1 \n1\n5\n",
    "no counters": "f\n1\n0\n",
    "truncated": "f\n1\n2\n5\n",
    "largest count": f"f\n1\n1\n{2**64 - 1}\n",
    "count too large": f"f\n1\n1\n{2**64}\n",
    "bitmap": ONE_RECORD + "$2\n0x1\n3\n",
    "bitmap byte too large": ONE_RECORD + "$1\n256\n",
    "unknown flag": ":zz\n" + ONE_RECORD,
    "traces": ":IR\n:temporal_prof_traces\n1\n1\n1\nf,\n" + ONE_RECORD,
    "call targets": ONE_RECORD + "1\n0\n1\n1\ng:3\n",
    "non-numeric size": ONE_RECORD + "1\n1\n1\n1\ng:3\n",
    "too many value kinds": ONE_RECORD + "4\n",
    "not ASCII": "é\n1\n1\n5\n",
    "ended by zeros": "function\n1\n1\n5\n\0\0junk",
    "empty": "",
}


@pytest.mark.parametrize("name", TEXT_PROFILES)
def test_text_profile_outcome_matches_llvm_profdata(name):
    report = run_check(tools.write_file("a.proftext", TEXT_PROFILES[name]))
    result = tools.merge_profiles("out", "a.proftext")

    assert get_outcome(report) == result.outcome
    if result.outcome == "rejected":
        assert report.findings[0].llvm_says
        assert report.findings[0].llvm_says in result.stderr


def test_text_bitmaps_need_a_release_with_mcdc():
    path = tools.write_file("a.proftext", TEXT_PROFILES["bitmap"])

    assert (
        get_outcome(run_check(path, llvm=14))
        == tools.merge_profiles("out", path, release=14).outcome
    )


def test_text_profile_is_detected_by_content_if_named_and_by_suffix_in_a_directory():
    for name in ("notes.txt", "a.proftext", "b.profraw"):
        tools.write_file(f"out/{name}", "long" * 100 + ONE_RECORD)

    assert [
        (checked_input.verdict, checked_input.functions)
        for checked_input in run_check("out/notes.txt").inputs
    ] == [("sound", 1)]
    assert [checked_input.path for checked_input in run_check("out").inputs] == [
        "out/a.proftext",
        "out/b.profraw",
    ]


def get_records(file):
    counts, values, bitmaps = file.counts, iter(file.counts.values), iter(file.bitmaps)
    columns = zip(
        counts.name_hash, counts.func_hash, counts.sizes, counts.bitmap_bytes, strict=True
    )
    return {
        (name, hash): ([next(values) for _ in range(size)], [next(bitmaps) for _ in range(width)])
        for name, hash, size, width in columns
    }


def test_text_and_indexed_profiles_decode_to_the_same_counts_and_bitmaps():
    with_values = "f\n2\n2\n6\n7\n$1\n9\n1\n1\n1\n1\n8:3\n"
    path = tools.write_file(
        "a.proftext", ONE_RECORD + "$2\n1\n255\n" + with_values + "f\n3\n1\n4\ng\n1\n1\n8\n"
    )
    f_hash, g_hash = craft.compute_md5("f"), craft.compute_md5("g")
    expected = {
        (f_hash, 1): ([5], [1, 255]),
        (f_hash, 2): ([6, 7], [9]),
        (f_hash, 3): ([4], []),
        (g_hash, 1): ([8], []),
    }

    assert get_records(text.decode_text_profile(View.open_file(path))) == expected
    assert (
        get_records(
            indexed.decode_indexed_profile(View.open_file(tools.make_indexed_profile(path)))
        )
        == expected
    )


@pytest.mark.parametrize("version", [1, 2, 3])
def test_indexed_versions_without_a_summary_are_decoded(version):
    record = struct.pack("<Q", 0x18) + (struct.pack("<Q", 1) if version > 1 else b"")
    record += struct.pack("<Q", 9) + (struct.pack("<II", 8, 0) if version > 2 else b"")
    bucket = craft.pad_bytes(
        struct.pack("<H3Q", 1, craft.compute_md5("main"), 4, len(record)) + b"main" + record
    )
    header = INDEXED_MAGIC + struct.pack("<4Q", version, 9, 0, 40 + len(bucket))
    path = tools.write_file("old.profdata", header + bucket + struct.pack("<3Q", 1, 1, 40))

    assert get_rule_names(path) == []
    assert get_records(indexed.decode_indexed_profile(View.open_file(path))) == {
        (craft.compute_md5("main"), 0x18): ([9], [])
    }
    binary = tools.write_file("app.o", craft.make_binary([craft.make_function("main")]))
    assert tools.export_call_counts(binary, profile=path) == {"main": 9}


@pytest.mark.parametrize("encoding", ["-binary", "-extbinary", "-text"])
def test_sample_profiles_are_skipped(encoding):
    samples = tools.write_file("samples.txt", "main:100:1\n 1: 100\n")
    tools.write_file("out/a.proftext", ONE_RECORD)
    assert tools.merge_profiles("out/samples.profdata", "-sample", encoding, samples).status == 0

    assert [checked_input.path for checked_input in run_check("out").inputs] == ["out/a.proftext"]


def test_heap_profiles_are_skipped_unless_they_contain_counts():
    source = "#include <stdlib.h>\nint main(void) { free(malloc(8)); }\n"
    flags = ("-g", "-fmemory-profile", "-fno-pie", "-no-pie", "-Wl,--build-id,-z,noseparate-code")
    tools.compile_with_clang("heap", {"heap.c": source}, coverage=flags)
    text_profile = tools.write_file("out/a.proftext", ONE_RECORD)
    tools.run_command("./heap", env={"MEMPROF_OPTIONS": "log_path=out/log"})
    heap_profile = next(Path("out").glob("log.*")).rename("out/heap.profraw")
    for name, extra_inputs in (("heap", []), ("both", [text_profile])):
        result = tools.merge_profiles(
            f"out/{name}.profdata", heap_profile, *extra_inputs, "--profiled-binary=heap"
        )
        assert result.status == 0, result.stderr

    assert [checked_input.path for checked_input in run_check("out").inputs] == [
        "out/a.proftext",
        "out/both.profdata",
    ]


def test_coverage_profile_with_a_heap_profile_magic_is_rejected():
    raw_bytes = next((tools.SAMPLES / "profile/ok-rust/raw").iterdir()).read_bytes()
    path = tools.write_file("app.profraw", raw_bytes.replace(b"rforpl", b"rforpm", 1))

    assert tools.merge_profiles("all.profdata", path).outcome == "rejected"
    assert [finding.rule for finding in run_check(path).findings] == ["not-a-profile"]


def test_inspect_distinguishes_text_from_indexed_profiles():
    text_profile = tools.write_file("a.proftext", ONE_RECORD)

    assert "text profile" in tools.run_covlint("inspect", text_profile).stdout
    assert (
        "indexed profile"
        in tools.run_covlint("inspect", tools.make_indexed_profile(text_profile)).stdout
    )
