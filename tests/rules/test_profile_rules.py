"""Rules about profiles without binaries, compared with llvm-profdata 22."""

import os
import struct
from pathlib import Path

import pytest

import covlint
from tests.support import craft, tools
from tests.support.checks import get_rule_names, get_single_finding, run_check
from tests.support.craft import make_raw_profile, patch_bytes

RECORDS = [("main", 0x18, [1]), ("parse", 0x19, [4, 2])]
VALID_PROFILE = make_raw_profile(RECORDS)
SECOND_RECORD_OFFSET = 128 + 64
IR_LEVEL_FLAG, ONE_BYTE_FLAG = 1 << 56, 1 << 60
REJECTED_PROFILES = {
    "three bytes": ("not-a-profile", VALID_PROFILE[:3]),
    "text": ("not-a-profile", b"hello\nworld\n"),
    "zeros": ("not-a-profile", bytes(400)),
    "truncated header": ("truncated-profile", VALID_PROFILE[:40]),
    "truncated body": ("truncated-profile", VALID_PROFILE[:-8]),
    "truncated second module": ("truncated-profile", VALID_PROFILE + VALID_PROFILE[:200]),
    "trailing bytes": ("malformed-profile", VALID_PROFILE + b"junk" * 50),
    "empty build id": (
        "malformed-profile",
        patch_bytes(make_raw_profile(RECORDS, build_id=b"12345678"), 128, bytes(8)),
    ),
    "missing value data": (
        "malformed-profile",
        patch_bytes(VALID_PROFILE, SECOND_RECORD_OFFSET + 52, b"\1"),
    ),
    "empty name": ("damaged-profile-names", make_raw_profile(RECORDS, names=["main", "", "parse"])),
    "no counters": (
        "bad-counter-range",
        patch_bytes(VALID_PROFILE, SECOND_RECORD_OFFSET + 48, bytes(4)),
    ),
    "too many counters": (
        "bad-counter-range",
        patch_bytes(VALID_PROFILE, SECOND_RECORD_OFFSET + 48, b"\3"),
    ),
    "bitmap outside": (
        "bad-counter-range",
        patch_bytes(VALID_PROFILE, SECOND_RECORD_OFFSET + 60, b"\1"),
    ),
    "absurd counter": ("absurd-counter", make_raw_profile([("main", 0x18, [2**56 + 1])])),
    "version 6": ("profile-version", make_raw_profile(RECORDS, version=6)),
    "version 99": ("profile-version", make_raw_profile(RECORDS, version=99)),
}
VALID_PROFILES = {
    "default": VALID_PROFILE,
    "padded": VALID_PROFILE + bytes(64),
    "two modules": VALID_PROFILE + bytes(8) + make_raw_profile([("other", 1, [1])]),
    "largest counter": make_raw_profile([("main", 0x18, [2**56])]),
    "one-byte counters": make_raw_profile(RECORDS, flags=ONE_BYTE_FLAG),
}


@pytest.mark.parametrize("name", REJECTED_PROFILES)
def test_corrupt_profile_is_rejected_with_the_predicted_message(name):
    rule, contents = REJECTED_PROFILES[name]
    report = run_check(tools.write_file("a.profraw", contents), llvm=22)

    assert [(finding.rule, finding.severity) for finding in report.findings] == [(rule, "error")]
    assert report.inputs[0].verdict == "rejected"
    result = tools.merge_profiles(
        "out", "a.profraw", tools.write_file("good.profraw", VALID_PROFILE)
    )
    assert result.outcome == "rejected"
    assert report.findings[0].llvm_says
    assert report.findings[0].llvm_says in result.stderr


@pytest.mark.parametrize("name", VALID_PROFILES)
def test_valid_profile_has_no_findings_before_or_after_merging(name):
    assert get_rule_names(tools.write_file("no-suffix", VALID_PROFILES[name])) == []
    assert get_rule_names(tools.make_indexed_profile("no-suffix")) == []


@pytest.mark.parametrize(
    "contents",
    [
        make_raw_profile(RECORDS, version=6),
        make_raw_profile(RECORDS, version=99),
        b"\xfflprofi\x81\x63" + bytes(99),
    ],
    ids=["raw 6", "raw 99", "indexed 99"],
)
def test_unknown_version_is_skipped_without_an_error(contents):
    report = covlint.check([tools.write_file("unknown", contents)], jobs=0)

    assert [checked_input.verdict for checked_input in report.inputs] == ["skipped"]
    assert "error" not in [finding.severity for finding in report.findings]


def test_names_that_overrun_their_stated_size_are_still_merged():
    names_size_offset = 72
    contents = patch_bytes(
        VALID_PROFILE, names_size_offset, bytes([VALID_PROFILE[names_size_offset] - 1])
    )
    finding = get_single_finding(tools.write_file("a.profraw", contents))

    assert (finding.rule, finding.severity) == ("damaged-profile-names", "note")
    assert merge_and_show("a.profraw") == merge_and_show(
        tools.write_file("valid.profraw", VALID_PROFILE)
    )


def merge_and_show(*raw_profiles):
    return tools.run_llvm_profdata(
        "show", "--all-functions", "--counts", tools.make_indexed_profile(*raw_profiles)
    ).stdout


@pytest.mark.parametrize("contents", [b"", b"\n", b"# nothing\n"])
def test_empty_file_merges_to_nothing(contents):
    assert get_single_finding(tools.write_file("a.profraw", contents)).rule == "empty-profile"
    assert "Total functions: 0" in merge_and_show("a.profraw")
    assert get_single_finding("all.profdata").rule == "empty-profile"


def test_module_written_twice_is_added_up():
    assert (
        get_single_finding(tools.write_file("a.profraw", VALID_PROFILE + VALID_PROFILE)).rule
        == "module-written-twice"
    )
    assert "Function count: 8" in merge_and_show("a.profraw")


def test_counts_of_an_unnamed_record_are_applied_to_other_functions():
    report = run_check(
        tools.write_file("a.profraw", make_raw_profile([("lost", 0x18, [7])], names=["other"]))
    )

    assert ([finding.rule for finding in report.findings], report.inputs[0].verdict) == (
        ["unnamed-counts"],
        "misreports",
    )
    assert get_single_finding(tools.make_indexed_profile("a.profraw")).rule == "unnamed-counts"
    assert tools.export_call_counts(
        tools.write_file("app.o", craft.make_binary()), profile="all.profdata"
    ) == {
        "main": 7,
        "parse": 7,
    }


def test_conflicting_counter_counts_lose_the_later_record():
    paths = [
        tools.write_file("a.profraw", VALID_PROFILE),
        tools.write_file("b.profraw", make_raw_profile([("parse", 0x19, [50])])),
    ]
    finding = get_single_finding(*paths)

    assert (finding.rule, finding.path, finding.function) == (
        "counter-count-conflict",
        "b.profraw",
        "parse",
    )
    result = tools.merge_profiles("out", *paths)
    assert (result.status, finding.llvm_says in result.stderr) == (0, True)


def test_mixed_flags_are_reported_and_llvm_merges_them():
    tools.write_file("a.profraw", VALID_PROFILE)
    assert (
        get_single_finding(
            "a.profraw",
            tools.write_file("ir.profraw", make_raw_profile([("f", 1, [1])], flags=IR_LEVEL_FLAG)),
        ).rule
        == "optimisation-profile"
    )
    assert "Instrumentation level: IR" in merge_and_show("a.profraw", "ir.profraw")

    assert (
        get_single_finding(
            "a.profraw",
            tools.write_file("b.profraw", make_raw_profile([("f", 1, [1])], flags=ONE_BYTE_FLAG)),
        ).rule
        == "mixed-counter-widths"
    )
    tools.write_file(
        "app.o",
        craft.make_binary(
            [craft.make_function("parse", hash=0x19)],
            units=[(os.getcwd(), tools.write_file("app.c", "{\n\n}\n"))],
        ),
    )
    profile = tools.make_indexed_profile("a.profraw", "b.profraw")
    assert "1|      1|{" in tools.run_llvm_cov("show", "app.o", f"-instr-profile={profile}").stdout


def test_mixed_raw_versions_name_the_releases():
    old_profile = next((tools.SAMPLES / "profile/ok-llvm16/raw").iterdir())
    finding = get_single_finding(
        old_profile,
        tools.write_file("a.profraw", VALID_PROFILE),
        tools.write_file("b.profraw", VALID_PROFILE),
        select=["mixed-raw-versions"],
    )

    assert (finding.path, "LLVM 14 to 17" in finding.fix) == (str(old_profile), True)
    assert finding.llvm_says in tools.merge_profiles("out", old_profile, "a.profraw").stderr


def test_correlated_profile_needs_its_binary():
    sample_directory = tools.SAMPLES / "profile/ok-binary-correlation"
    raw_profile = next((sample_directory / "raw").iterdir())

    assert get_single_finding(raw_profile).rule == "correlated-profile"
    assert "Total functions: 0" in merge_and_show(raw_profile)


def run_llvm_cov_report(profile):
    return tools.run_llvm_cov(
        "report",
        tools.write_file("app.o", craft.make_binary([craft.make_function("main")])),
        f"-instr-profile={profile}",
    )


@pytest.mark.parametrize(
    ("rule", "corrupt_profile"),
    [
        ("unmerged-profile", lambda indexed_bytes: VALID_PROFILE),
        ("unmerged-profile", lambda indexed_bytes: b"main\n24\n1\n1\n"),
        ("not-a-profile", lambda indexed_bytes: b"version https://git-lfs.github.com/spec/v1\n"),
        ("profile-version", lambda indexed_bytes: patch_bytes(indexed_bytes, 8, b"\x0f")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_indexed_profile_is_rejected_with_the_predicted_message(rule, corrupt_profile):
    indexed_bytes = Path(
        tools.make_indexed_profile(tools.write_file("a.profraw", VALID_PROFILE))
    ).read_bytes()
    finding = get_single_finding(
        tools.write_file("bad.profdata", corrupt_profile(indexed_bytes)), llvm=22
    )
    result = run_llvm_cov_report("bad.profdata")

    assert (finding.rule, result.outcome) == (rule, "rejected")
    assert finding.llvm_says in result.stderr


def test_truncated_indexed_profile_is_rejected():
    indexed_bytes = Path(
        tools.make_indexed_profile(tools.write_file("a.profraw", VALID_PROFILE))
    ).read_bytes()

    assert (
        get_single_finding(tools.write_file("bad.profdata", indexed_bytes[:-40])).rule
        == "truncated-profile"
    )
    assert run_llvm_cov_report("bad.profdata").outcome == "rejected"


def test_entry_with_a_wrong_key_hash_is_reported():
    indexed_bytes = Path(
        tools.make_indexed_profile(tools.write_file("a.profraw", VALID_PROFILE))
    ).read_bytes()
    tools.write_file(
        "bad.profdata",
        indexed_bytes.replace(struct.pack("<Q", craft.compute_md5("main")), bytes(8)),
    )

    assert (
        get_single_finding("bad.profdata").rule,
        get_single_finding("bad.profdata").function,
    ) == (
        "broken-profile-index",
        "main",
    )
    assert tools.export_call_counts(
        tools.write_file("app.o", craft.make_binary([craft.make_function("main")])),
        profile="bad.profdata",
    ) == {"main": 0}


def test_indexed_version_14_has_uniform_counters():
    entry = (
        struct.pack("<5Q", 0x18, 1, 9, 0, 3) + craft.pad_bytes(b"\1\2\3") + struct.pack("<II", 8, 0)
    )
    buckets = craft.pad_bytes(
        struct.pack("<H3Q", 1, craft.compute_md5("main"), 4, len(entry)) + b"main" + entry
    )
    table_offset = 72 + 16 + len(buckets)
    header = b"\xfflprofi\x81" + struct.pack(
        "<8Q", 14, 0, 0, table_offset, 0, table_offset + 24, 0, table_offset + 32
    )
    path = tools.write_file(
        "new.profdata", header + bytes(16) + buckets + struct.pack("<5Q", 1, 1, 88, 0, 0)
    )

    assert [
        (checked_input.verdict, checked_input.functions, checked_input.llvm)
        for checked_input in run_check(path).inputs
    ] == [("sound", 1, 23)]
    assert get_single_finding(path, llvm=22).llvm_says in run_llvm_cov_report(path).stderr
