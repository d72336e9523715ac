"""`CoverageData` against llvm-cov, and against the merged artifact."""

import json
from collections import Counter

import numpy as np
import pytest

import covlint
from covlint.analysis import lines as line_counting
from covlint.analysis.lines import NO_LINES, LineCounts, get_key_lines, make_line_keys
from covlint.commands import pipeline
from covlint.config.settings import Settings
from covlint.coverage.builder import build_coverage
from covlint.coverage.lines import LineAdjustments, LineState
from covlint.coverage.totals import CoverageTotals, Totals
from covlint.support.arrays import NO_INTS
from tests.support import tools
from tests.support.checks import run_check
from tests.support.lines import export_line_counts
from tests.support.loading import load_build
from tests.support.tools import collect_profile, compile_with_clang, make_indexed_profile

MACRO_SOURCE = """\
#define IN_RANGE(x) ((x) > 0 && (x) < 10)
#define BOTH(x, y) (IN_RANGE(x) && IN_RANGE(y))
#define CHECK(condition) do { if (condition) total++; } while (0)
static int unused(int n) { return n ? 1 : 2; }
int main(int n, char **arguments) {
  int total = 0;
  if (IN_RANGE(n)) total++;
  if (BOTH(n, n + 20)) total++;
  CHECK(n > 0 && n > 5);
  switch (n) {
  case 1: total++; break;
  case 2: total--; break;
  }
  return 0;
}
"""
TEMPLATE_SOURCE = """\
template <class T> int get_sign(T value) {
  return value < 0 ? -1 : 1;
}
int main() { return get_sign(1) + get_sign(-1.0); }
"""
PROFILED_SAMPLES = sorted(
    directory
    for directory in (tools.SAMPLES / "tour", *tools.SAMPLES.glob("*/*/"))
    if directory.parent.name != "tour" and any(directory.rglob("*.prof[rd]a*"))
)


def load_coverage(*paths, **options):
    build = load_build(map(str, paths), Settings().build_options, jobs=0).build
    return build_coverage(build, **options)


def export_report(program, profile):
    result = tools.run_llvm_cov("export", program, f"-instr-profile={profile}", "-num-threads=1")
    return json.loads(result.stdout)["data"][0]


def get_exported_totals(summary):
    return CoverageTotals(
        **{
            kind: Totals(covered=summary[kind]["covered"], total=summary[kind]["count"])
            for kind in ("lines", "functions", "branches")
        }
    )


def list_branch_counts(coverage, line):
    branches = coverage.branches
    return branches.execution_count[get_key_lines(branches.key) == line].tolist()


@pytest.mark.parametrize("directory", PROFILED_SAMPLES, ids=lambda path: path.name)
def test_report_line_totals_equal_those_of_the_merged_artifact(directory):
    coverage = run_check(directory).coverage
    if coverage.true is None or coverage.is_stopped:
        pytest.skip("the sample has no report")
    try:
        result = covlint.merge(directory, "merged", jobs=0)
    except covlint.CovlintError:
        pytest.skip("the sample has nothing to merge")

    counts = export_line_counts(result.profile, result.object).values()

    assert len(counts) == coverage.true.total + sum(file.unlinked for file in coverage.files)
    assert sum(map(bool, counts)) == coverage.true.ran


@pytest.mark.parametrize("directory", PROFILED_SAMPLES, ids=lambda path: path.name)
def test_repaired_coverage_equals_that_of_the_merged_artifact(directory):
    try:
        result = covlint.merge(directory, "merged", jobs=0)
    except covlint.CovlintError:
        pytest.skip("the sample has nothing to merge")
    counts = export_line_counts(result.profile, result.object).values()
    checked = pipeline.check_build(Settings(paths=[str(directory)]), jobs=0)
    repaired = pipeline.repair_build(checked.build, checked.rule_results)

    # llvm-cov does not read the corrections that the artifact stores.
    coverage = build_coverage(checked.build, repaired=repaired, corrects_miscounts=False)

    lines = coverage.lines
    assert sorted(lines.actual_count[lines.is_coverable].tolist()) == sorted(counts)
    expected = get_exported_totals(export_report(result.object, result.profile)["totals"])
    assert coverage.compute_totals().functions == expected.functions
    assert None not in coverage.function_names


@pytest.mark.parametrize("flags", [(), ("-fcoverage-mcdc",)])
def test_functions_and_branches_equal_those_of_llvm_cov(flags):
    compile_with_clang("app", {"main.c": MACRO_SOURCE}, *flags)
    profile = collect_profile("app")
    report = export_report("app", make_indexed_profile(profile))
    expected = get_exported_totals(report["totals"])

    coverage = load_coverage("app", profile)

    totals = coverage.compute_totals()
    assert (totals.functions, totals.branches) == (expected.functions, expected.branches)
    names = [name.decode() for name in coverage.function_names]
    assert dict(zip(names, coverage.functions.execution_count.tolist(), strict=True)) == {
        function["name"]: function["count"] for function in report["functions"]
    }


def test_macro_branches_are_on_the_line_of_the_outermost_use():
    compile_with_clang("app", {"main.c": MACRO_SOURCE})

    coverage = load_coverage("app", collect_profile("app"))

    outcome_counts = Counter(get_key_lines(coverage.branches.key).tolist())
    assert [outcome_counts[line] for line in (1, 2, 3, 7, 8, 9)] == [0, 0, 0, 4, 8, 5]
    assert list_branch_counts(coverage, line=7) == [1, 0, 1, 0]


def test_template_instantiations_are_one_function_with_summed_branches():
    compile_with_clang("app", {"main.cpp": TEMPLATE_SOURCE})

    coverage = load_coverage("app", collect_profile("app"))

    assert coverage.functions.execution_count.tolist() == [2, 1]
    assert list_branch_counts(coverage, line=2) == [1, 1]


def test_function_that_no_program_links_is_uncovered():
    compile_with_clang("app", {"main.c": "int main(void) { return 0; }\n"})
    compile_with_clang("spare.o", {"spare.c": "int spare(int n) { return n ? 1 : 2; }\n"}, "-c")
    collect_profile("app")

    coverage = load_coverage("app", "spare.o", "app.profraw")

    assert sorted(coverage.function_names) == [b"main", b"spare"]
    assert coverage.compute_totals() == CoverageTotals(
        lines=Totals(covered=1, total=2),
        functions=Totals(covered=1, total=2),
        branches=Totals(covered=0, total=2),
    )


def test_programs_with_colliding_names_keep_their_counts_in_any_batch_size(monkeypatch):
    source = "int main(int n, char **v) {\n  if (n > 1)\n    return 1;\n  return 0;\n}\n"
    compile_with_clang("one", {"one.c": source})
    compile_with_clang("two", {"two.c": source})
    inputs = "one", "two", collect_profile("one"), collect_profile("two", "argument")
    expected = load_coverage(*inputs).compute_file_totals()
    monkeypatch.setattr(line_counting, "REGION_BATCH_SIZE", 1)

    coverage = load_coverage(*inputs)

    assert coverage.compute_file_totals() == expected
    [file] = [file for file in expected if coverage.paths[file].endswith("two.c")]
    assert coverage.get_file_branches(file).execution_count.tolist() == [1, 0]
    assert coverage.get_file_functions(file)[1] == [b"main"]
    [(binary, count)] = coverage.count_executions_by_program(file, 3).items()
    assert (binary.path, count) == ("two", 1)


def test_excluded_lines_leave_the_totals_with_their_functions_and_branches():
    compile_with_clang("app", {"main.c": MACRO_SOURCE})
    inputs = "app", collect_profile("app")
    unadjusted = load_coverage(*inputs)
    [(file, before)] = unadjusted.compute_file_totals().items()
    keys = make_line_keys(file, np.array([4, 7]))
    adjustments = LineAdjustments(unknown_keys=NO_INTS, corrected=NO_LINES, excluded_keys=keys)

    after = load_coverage(*inputs, adjustments=adjustments).compute_totals()

    assert before.lines.total - after.lines.total == 2
    assert before.functions.total - after.functions.total == 1
    assert before.branches.total - after.branches.total == 4


def test_corrected_line_keeps_its_predicted_count():
    compile_with_clang("app", {"main.c": MACRO_SOURCE})
    inputs = "app", collect_profile("app")
    [file] = load_coverage(*inputs).compute_file_totals()
    corrected = LineCounts(make_line_keys(file, np.array([6])), np.array([7], np.uint64))
    adjustments = LineAdjustments(unknown_keys=NO_INTS, corrected=corrected, excluded_keys=NO_INTS)

    lines = load_coverage(*inputs, adjustments=adjustments, corrects_miscounts=False).lines

    [row] = lines.find_rows(corrected.key)
    assert (lines.actual_count[row], lines.predicted_count[row]) == (7, 1)
    assert lines.state[row] == LineState.CORRECTED
