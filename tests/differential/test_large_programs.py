"""Two large valid programs have no false positives and llvm-cov's counts, also after repair."""

import pytest

import covlint
from covlint.commands.repair.run import repair_binaries
from tests.support import large, tools
from tests.support.checks import run_check
from tests.support.lines import export_line_counts, list_differences, predict_line_counts
from tests.support.reports import export_lcov, export_merged_report


@pytest.mark.parametrize("language", ["googletest", "rust"])
def test_valid_program_has_no_findings_and_matches_llvm_cov(language, tmp_path):
    tools.require_tool("clang++-22" if language == "googletest" else "cargo")
    tools.require_directory(large.GOOGLETEST if language == "googletest" else large.CRATES)
    build_program = large.build_googletest if language == "googletest" else large.build_rust_program
    program, raw_profile = build_program(tmp_path / "project")
    limits = {"seconds": 120, "memory": 8 << 30}
    assert tools.merge_profiles("all.profdata", raw_profile, **limits).status == 0

    for paths in ([program], [program, raw_profile, "all.profdata"], ["project"]):
        report = run_check(*paths, jobs=2)
        assert [finding for finding in report.findings if finding.severity != "note"] == []
    assert run_check(program).inputs[0].functions > 10_000

    exported = export_line_counts("all.profdata", program, **limits)
    assert len(exported) > 20_000
    assert list_differences(exported, predict_line_counts(program, raw_profile)) == []

    result = repair_binaries([str(program)], "out", None, None, jobs=2)
    original, repaired = (
        export_lcov([path], "all.profdata", **limits)
        for path in (program, result.repaired_objects[0].output)
    )
    artifact = covlint.merge([program, raw_profile], "cov", jobs=2)
    assert (result.exit_status, result.repaired_objects[0].changes) == (0, ())
    assert "FNDA:1," in original.stdout
    is_same = original == repaired  # pytest would take minutes to show a difference
    assert is_same
    is_same = original.stdout == export_merged_report(artifact, **limits).stdout
    assert is_same
