"""The effect of `--llvm N`. Debian's LLVM 14 and 19 represent the releases before 22."""

import json
from pathlib import Path

import pytest

import covlint
from tests.support import craft, tools
from tests.support.checks import (
    get_outcome,
    get_rule_names,
    get_single_finding,
    is_message_quoted,
    run_check,
)
from tests.support.craft import (
    encode_addition,
    encode_counter,
    make_binary,
    make_binary_with_mapping,
    make_code_region,
    make_mapping,
)

DEEP_MAPPING = make_mapping(
    [make_code_region(encode_addition(0))],
    expressions=[(encode_addition(n + 1), 1) for n in range(300_000)] + [(1, 1)],
)
NAMES = craft.make_sections()["prf_names"]
DIFFERENCES = {
    "format 7": (14, "newer-format", make_binary()),
    "MC/DC": (
        14,
        "unknown-region-kind",
        make_binary_with_mapping(
            make_mapping(
                [
                    make_code_region(),
                    craft.make_decision_region(2, 1),
                    craft.make_condition_region(1),
                ]
            ),
            version=6,
        ),
    ),
    "deep chain": (14, "deep-expression", make_binary_with_mapping(DEEP_MAPPING, version=6)),
    "correlated names": (
        14,
        "missing-names-section",
        make_binary(prf_names=None, covnames=NAMES, version=6),
    ),
    "empty second names": (19, "repeated-section", make_binary(extra=[("__llvm_prf_names", b"")])),
    "misaligned member": (
        19,
        "misaligned-member",
        (tools.SAMPLES / "binary/archive-member-misaligned/libx.a").read_bytes(),
    ),
    "Wasm": (
        19,
        "hidden-wasm-data",
        (tools.SAMPLES / "binary/ok-wasm-linked/app.wasm").read_bytes(),
    ),
}


def make_empty_profile_option(release):
    assert (
        tools.run_llvm_profdata(
            "merge", tools.write_file("empty.proftext", ""), "-o", "empty.profdata", release=release
        ).status
        == 0
    )
    return "-instr-profile=empty.profdata"


@pytest.mark.parametrize("name", DIFFERENCES)
def test_binary_valid_for_22_is_reported_for_an_older_release(name):
    release, rule, contents = DIFFERENCES[name]
    report = run_check(tools.write_file("app", contents), llvm=release)

    assert {finding.rule for finding in report.findings} == {rule}
    assert get_rule_names("app", llvm=22) == []
    assert run_check("app").exit_status("warning") == 0
    result = tools.run_llvm_cov(
        "export", "-num-threads=1", "app", make_empty_profile_option(release), release=release
    )
    assert result.outcome == get_outcome(report)
    assert result.outcome != "rejected" or is_message_quoted(report, result.stderr.lower())
    assert tools.load_with_llvm_cov("app").outcome == "loads"


def test_function_with_no_files_crashes_the_old_lcov_exporter():
    report = run_check(tools.write_file("app", make_binary_with_mapping(make_mapping())), llvm=19)

    assert (
        get_outcome(report)
        == tools.run_llvm_cov(
            "export", "-format=lcov", "app", make_empty_profile_option(19), release=19
        ).outcome
        == "crashes"
    )


def test_absent_function_is_dropped_for_a_false_counter():
    tools.write_file(
        "app",
        make_binary_with_mapping(
            make_mapping(
                [make_code_region(), craft.make_branch_region(encode_counter(0), encode_counter(1))]
            )
        ),
    )
    raw_profile = tools.write_file("a.profraw", craft.make_raw_profile([("main", 0x18, [1])]))

    assert get_single_finding("app", raw_profile, llvm=19).rule == "dropped-when-absent"
    assert get_rule_names("app", raw_profile, llvm=22) == []
    exported = json.loads(
        tools.run_llvm_cov("export", "app", make_empty_profile_option(19), release=19).stdout
    )
    assert [function["name"] for function in exported["data"][0]["functions"]] == ["main"]
    assert set(tools.export_functions("app")) == {"main", "parse"}


def test_version_2_covmapping_is_reported_for_llvm_14():
    tools.compile_with_clang("app.o", {"app.c": "int main(void) { return 0; }"}, "-c")
    assert tools.run_llvm_cov("convert-for-testing", "app.o", "-o", "app.covmapping").status == 0
    finding = get_single_finding("app.covmapping", llvm=14, select=["newer-covmapping"])

    assert get_rule_names("app.covmapping") == []
    assert (
        finding.llvm_says
        in tools.run_llvm_cov(
            "report", "app.covmapping", make_empty_profile_option(14), release=14
        ).stderr
    )


def test_clang_18_bitmap_verdict_depends_on_the_profile_version():
    directory = tools.SAMPLES / "profile/ok-mcdc-llvm18"
    app, old_profile = directory / "app", directory / "app.profdata"
    new_profile = tools.make_indexed_profile(old_profile)

    assert run_check(app).exit_status() == run_check(app, old_profile, llvm=22).exit_status() == 0
    assert tools.run_llvm_cov("report", app, f"-instr-profile={old_profile}").outcome == "loads"
    assert (
        get_outcome(run_check(app, new_profile))
        == tools.run_llvm_cov("report", app, f"-instr-profile={new_profile}").outcome
        == "crashes"
    )


def test_summary_names_an_llvm_cov_that_reads_the_merged_profile():
    report = covlint.check(tools.SAMPLES / "tour", jobs=0)

    assert report.overview.llvm_cov == "LLVM 19 or later"  # 18 would read the programs alone


def test_summary_names_the_required_tools_if_no_release_is_set():
    directory = tools.SAMPLES / "profile/ok-llvm16"
    report = covlint.check([directory / "app", directory / "raw"], jobs=0)

    assert report.findings == []
    assert report.overview.llvm_cov == "LLVM 13 or later"
    assert report.overview.llvm_profdata == "LLVM 14 to 17"
    assert tools.run_llvm_profdata("merge", directory / "raw", "-o", "out", release=14).status == 0


def test_llvm_23_groups_conditions_depth_first():
    outer_condition = craft.make_condition_region(1, span=(5, 3, 0, 9))
    Path("app").write_bytes(
        make_binary_with_mapping(
            make_mapping(
                [
                    make_code_region(span=(1, 1, 9, 2)),
                    craft.make_decision_region(2, 1),
                    outer_condition,
                ]
            )
        )
    )

    assert get_rule_names("app", llvm=22) == ["stray-condition"]
    assert get_rule_names("app", llvm=23) == []


def test_unknown_release_is_rejected():
    with pytest.raises(covlint.CovlintError, match="9 to 23"):
        covlint.check("app", llvm=8)
