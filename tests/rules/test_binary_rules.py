"""Rules about a single binary: corrupt one field, then compare covlint with llvm-cov 22."""

import json
import os
import struct

import pytest

from tests.support import tools
from tests.support.checks import (
    check_bytes,
    get_outcome,
    get_single_finding,
    is_message_quoted,
    run_check,
)
from tests.support.corrupt_binaries import (
    CORRUPT_BINARIES,
    FILE_LIST,
    LCOV_OPTIONS,
    MAIN_FUNCTION,
    NESTED_DECISIONS,
    VALID_SECTIONS,
    ZLIB_NAMES,
    make_doubling_expansions,
    make_doubling_expressions,
)
from tests.support.craft import (
    compute_md5,
    encode_addition,
    encode_uleb,
    make_archive,
    make_binary,
    make_binary_with_mapping,
    make_code_region,
    make_condition_region,
    make_decision_region,
    make_expansion_region,
    make_file_list,
    make_function,
    make_function_record,
    make_legacy_unit,
    make_mapping,
    make_names_blob,
    make_placeholder,
    make_unit,
    pad_bytes,
    patch_bytes,
)

# Unusual encodings that llvm-cov reports correctly.
VALID_BINARIES = {
    "default": make_binary(),
    "compressed names": make_binary(prf_names=make_names_blob(["main", "parse"], compress=True)),
    "zeros between chunks": make_binary(
        prf_names=make_names_blob(["main"]) + bytes(5) + make_names_blob(["parse"]) + bytes(3)
    ),
    "uncompressed size too large": make_binary(
        prf_names=encode_uleb(5000, len(ZLIB_NAMES) + 2) + ZLIB_NAMES + b"xx"
    ),
    "empty second names section": make_binary(extra=[("__llvm_prf_names", b"")]),
    "correlated names": make_binary(prf_names=None, covnames=VALID_SECTIONS["prf_names"]),
    "repeated unit": make_binary(covmap=VALID_SECTIONS["covmap"] * 2),
    "corrupt discarded duplicate": make_binary(
        [MAIN_FUNCTION, make_function("parse"), make_function("parse", b"\xff")]
    ),
    "corrupt placeholder": make_binary(
        [
            MAIN_FUNCTION,
            make_function("parse", make_mapping([make_code_region(0, (1, 9, 0, 3))]), hash=0),
            make_function("parse"),
        ]
    ),
    "placeholder last": make_binary(
        [MAIN_FUNCTION, make_function("parse"), make_placeholder("parse")]
    ),
    "unreachable cycle": make_binary_with_mapping(
        make_mapping([make_code_region()], expressions=[(encode_addition(0), 0)])
    ),
    "forward references": make_binary_with_mapping(
        make_mapping(
            [make_code_region(encode_addition(0))], expressions=make_doubling_expressions(12)
        )
    ),
    "deep chain": make_binary_with_mapping(
        make_mapping(
            [make_code_region(encode_addition(0))],
            expressions=[(encode_addition(n + 1), 1) for n in range(50_000)] + [(1, 1)],
        )
    ),
    "padded number": make_binary_with_mapping(
        b"\x81" + b"\x80" * 12 + b"\0" + make_mapping([make_code_region()])[1:]
    ),
    "overflowing number": make_binary_with_mapping(
        encode_uleb(1, 1, 0, 1, 1, 1) + b"\x81" * 9 + encode_uleb(2, 2)
    ),
    "trailing bytes": make_binary_with_mapping(make_mapping([make_code_region()]) + b"\xff\xff"),
    "whole lines": make_binary_with_mapping(
        make_mapping([make_code_region(), make_code_region(16, (1, 0, 0, 0))])
    ),
    "gap": make_binary_with_mapping(
        make_mapping([make_code_region(), make_code_region(span=(0, 5, 0, 7 | 1 << 31))])
    ),
    "zero width inside": make_binary_with_mapping(
        make_mapping([make_code_region(), make_code_region(span=(0, 5, 0, 5))])
    ),
    "file expanded twice": make_binary_with_mapping(make_doubling_expansions(3)),
    "unreachable condition": make_binary_with_mapping(
        make_mapping(
            [
                make_code_region(),
                make_decision_region(2, 2),
                make_condition_region(1),
                make_condition_region(2),
            ]
        )
    ),
    "format 1": make_binary(
        prf_names=b"mainparse",
        covfun=None,
        covmap=make_legacy_unit(
            ["/a.c"],
            [
                make_function(name, make_mapping([make_code_region()], files=[0]))
                for name in ("main", "parse")
            ],
            1,
            {"main": (0, 4), "parse": (4, 5)},
        ),
    ),
    "format 2": make_binary(
        covfun=None,
        covmap=make_legacy_unit(
            ["/a.c"],
            [
                make_function(name, make_mapping([make_code_region()], files=[0]))
                for name in ("main", "parse")
            ],
            2,
        ),
    ),
    "format 4": make_binary(version=4),
    "65,536 sections": make_binary(extra=[(".text", b"")] * 65_536),
    "nested archive": make_archive({"inner.a": make_archive({"app.o": make_binary()})}),
    "covmapping form 1": pad_bytes(
        b"llvmcovmtestdata"
        + encode_uleb(len(VALID_SECTIONS["prf_names"]), 0)
        + VALID_SECTIONS["prf_names"]
    )
    + VALID_SECTIONS["covmap"]
    + VALID_SECTIONS["covfun"],
    "covmapping form 2": pad_bytes(
        b"llvmcovm\1"
        + bytes(7)
        + encode_uleb(len(VALID_SECTIONS["prf_names"]), 0)
        + VALID_SECTIONS["prf_names"]
        + encode_uleb(len(VALID_SECTIONS["covmap"]))
    )
    + VALID_SECTIONS["covmap"]
    + VALID_SECTIONS["covfun"],
}


@pytest.mark.parametrize("name", CORRUPT_BINARIES)
def test_corrupt_binary_has_exactly_one_finding(name):
    case = CORRUPT_BINARIES[name]
    report = check_bytes(case.contents, llvm=22)

    assert [(finding.rule, finding.severity) for finding in report.findings] == [
        (case.rule, "error")
    ]
    assert get_outcome(report) == case.outcome
    assert case.function_name in (None, report.findings[0].function)


@pytest.mark.parametrize("name", CORRUPT_BINARIES)
def test_llvm_cov_fails_on_corrupt_binary_as_predicted(name):
    case = CORRUPT_BINARIES[name]
    report = check_bytes(case.contents, llvm=22)
    result = tools.load_with_llvm_cov("app.o", *case.options)

    assert result.outcome == case.outcome
    assert result.outcome != "rejected" or is_message_quoted(report, result.stderr)
    assert not case.options or tools.load_with_llvm_cov("app.o").outcome == "loads"


@pytest.mark.parametrize("name", VALID_BINARIES)
def test_unusual_encoding_has_no_findings(name):
    report = check_bytes(VALID_BINARIES[name], llvm=22)

    assert report.findings == []
    assert [
        (checked_input.verdict, checked_input.functions) for checked_input in report.inputs
    ] == [("sound", 2)]


@pytest.mark.parametrize("name", VALID_BINARIES)
def test_llvm_cov_loads_unusual_encoding(name):
    assert set(tools.export_functions(tools.write_file("app.o", VALID_BINARIES[name]))) == {
        "main",
        "parse",
    }


def count_summary_functions(path):
    return json.loads(tools.load_with_llvm_cov(path, "-summary-only").stdout)["data"][0]["totals"][
        "functions"
    ]["count"]


@pytest.mark.parametrize(
    ("rule", "contents"),
    [
        (
            "reserved-name-hash",
            make_binary([MAIN_FUNCTION, make_function("parse", name_hash=2**64 - 1)]),
        ),
        ("no-files", make_binary_with_mapping(make_mapping())),
        (
            "no-main-file",
            make_binary_with_mapping(
                make_mapping(
                    [make_code_region(), make_expansion_region(1)],
                    [make_code_region(), make_expansion_region(0)],
                )
            ),
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_silently_dropped_function_is_an_error(rule, contents):
    report = check_bytes(contents)

    assert [(finding.rule, finding.severity) for finding in report.findings] == [(rule, "error")]
    assert report.inputs[0].verdict == "misreports"
    assert count_summary_functions("app.o") == 1


def test_no_main_file_crashes_show_functions():
    body = make_mapping(
        [make_code_region(), make_expansion_region(1)],
        [make_code_region(), make_expansion_region(0)],
    )
    tools.write_file("app.o", make_binary_with_mapping(body, units=[(os.getcwd(), "app.c")]))
    source = tools.write_file("app.c", "\n" * 9)

    assert (
        tools.run_llvm_cov("report", "--empty-profile", "-show-functions", "app.o", source).outcome
        == "crashes"
    )


def test_missing_covfun_section_drops_all_records():
    assert (
        get_single_finding(tools.write_file("app.o", make_binary(covfun=None))).rule
        == "dropped-records"
    )
    assert tools.export_functions("app.o") == {}


def test_empty_covmap_is_reported_and_llvm_cov_misreads_the_next_section():
    assert (
        get_single_finding(tools.write_file("app.o", make_binary(covmap=b""))).rule
        == "empty-covmap"
    )
    assert "unsupported coverage format version" in tools.load_with_llvm_cov("app.o").stderr


def test_small_names_overrun_loads():
    names = make_names_blob(["main", "parse"]) + encode_uleb(3, 0) + b"x"
    finding = get_single_finding(tools.write_file("app.o", make_binary(prf_names=names)))

    assert (finding.rule, finding.severity) == ("names-overrun", "warning")
    assert tools.load_with_llvm_cov("app.o").outcome == "loads"


def test_mixed_formats_are_a_warning_if_the_compilation_directory_is_dropped():
    old_file_list = make_file_list(["/old/a.c"], 5)
    records = make_function_record(
        make_function("main", make_mapping([make_code_region()], files=[0])), old_file_list
    ) + make_function_record(make_function("parse"), FILE_LIST)
    finding = get_single_finding(
        tools.write_file(
            "app.o",
            make_binary(covmap=make_unit(old_file_list, 5) + make_unit(FILE_LIST), covfun=records),
        )
    )

    assert (finding.rule, finding.severity) == ("mixed-formats", "warning")
    assert tools.export_functions("app.o")["parse"]["filenames"] == ["app.c"]

    finding = get_single_finding(
        tools.write_file(
            "app.o",
            make_binary(covmap=make_unit(FILE_LIST) + make_unit(old_file_list, 5), covfun=records),
        )
    )
    assert finding.severity == "note"
    assert tools.export_functions("app.o")["parse"]["filenames"] == ["/src/app.c"]


@pytest.mark.parametrize(
    ("rule", "regions", "expected_decision_count"),
    [
        ("incomplete-decision", [make_decision_region(3, 2), make_condition_region(1, 2)], 0),
        ("stray-condition", NESTED_DECISIONS, 1),
    ],
)
def test_dropped_decision_is_a_warning(rule, regions, expected_decision_count):
    finding = get_single_finding(
        tools.write_file(
            "app.o", make_binary_with_mapping(make_mapping([make_code_region(), *regions]))
        ),
        llvm=22,
    )

    assert (finding.rule, finding.severity) == (rule, "warning")
    assert len(tools.export_functions("app.o")["parse"]["mcdc_records"]) == expected_decision_count


def test_empty_body_marks_the_lines_after_it():
    functions = [
        make_function("spare", make_mapping([make_code_region(0, (2, 1, 0, 1))]), hash=0),
        make_function("main", line=7),
    ]
    finding = get_single_finding(tools.write_file("app.o", make_binary(functions)))

    assert (finding.rule, finding.function, finding.line) == ("empty-body", "spare", 2)
    assert "DA:5,0" in tools.load_with_llvm_cov("app.o", *LCOV_OPTIONS).stdout


def test_expanding_an_empty_file_loads():
    assert (
        get_single_finding(
            tools.write_file(
                "app.o",
                make_binary_with_mapping(
                    make_mapping([make_code_region(), make_expansion_region(1)], [])
                ),
            )
        ).rule
        == "empty-file"
    )
    assert tools.load_with_llvm_cov("app.o").outcome == "loads"


def test_many_expansions_are_a_note():
    path = tools.SAMPLES / "binary/many-macro-expansions/table.o"
    # the sample omits its generated source
    finding = get_single_finding(path, ignore=["missing-source"])

    assert (finding.rule, finding.severity) == ("many-expansions", "note")
    assert tools.run_llvm_cov("report", "--empty-profile", path, seconds=60).outcome == "loads"


def test_every_corrupt_function_is_reported_in_one_run():
    functions = [
        make_function("lost", line=3),
        make_function("cut", b""),
        make_function("backwards", make_mapping([make_code_region(span=(5, 9, 0, 3))])),
        MAIN_FUNCTION,
        make_function("gone", line=9),
    ]
    report = check_bytes(make_binary(functions, names=["cut", "backwards", "main"]))

    assert sorted((finding.rule, finding.line or 0) for finding in report.findings) == [
        ("reversed-region", 5),
        ("truncated-mapping", 0),
        ("unnamed-function", 3),
        ("unnamed-function", 9),
    ]


def test_records_after_an_oversized_record_are_checked():
    functions = [make_function("broken", size=9999), make_function("lost", line=3), MAIN_FUNCTION]
    report = check_bytes(make_binary(functions, names=["broken", "main"]))

    assert {finding.rule for finding in report.findings} == {"oversized-record", "unnamed-function"}


def test_offset_points_at_the_record():
    contents = make_binary(names=["main"])
    finding = get_single_finding(tools.write_file("app.o", contents))

    assert contents[finding.offset :].startswith(struct.pack("<Q", compute_md5("parse")))
    assert (finding.section, finding.section_offset) == (
        "__llvm_covfun",
        len(make_function_record(MAIN_FUNCTION, FILE_LIST)),
    )
    assert (finding.file, finding.line) == ("/src/app.c", 7)


def test_missing_name_is_recovered_from_another_input():
    tools.write_file("other.o", make_binary([make_function("_Z5parsev")]))
    tools.write_file(
        "app.o", make_binary([MAIN_FUNCTION, make_function("_Z5parsev")], names=["main"])
    )

    assert get_single_finding("app.o").symbol is None
    assert (
        get_single_finding("app.o", "other.o").symbol,
        get_single_finding("app.o", "other.o").function,
    ) == (
        "_Z5parsev",
        "parse()",
    )


@pytest.mark.parametrize(
    ("names", "expected_cause"),
    [(["main", "b"], "only this record"), (["main"], "every name of its translation unit")],
)
def test_cause_states_the_extent_of_the_missing_names(names, expected_cause):
    functions = [MAIN_FUNCTION, make_function("a", unit=1), make_function("b", unit=1)]
    contents = make_binary(functions, names=names, units=[("/src", "app.c"), ("/src", "lib.c")])

    assert all(expected_cause in finding.cause for finding in check_bytes(contents).findings)


def test_section_past_the_end_of_the_file_is_rejected():
    contents = make_binary()
    covmap_size_offset = len(contents) - 3 * 64 + 32
    report = run_check(
        tools.write_file(
            "app.o", patch_bytes(contents, covmap_size_offset, struct.pack("<Q", 1 << 40))
        )
    )

    assert [finding.rule for finding in report.findings] == ["damaged-container"]
    assert tools.load_with_llvm_cov("app.o").outcome == "rejected"
