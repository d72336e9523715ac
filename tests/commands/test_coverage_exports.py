"""The lcov, Cobertura, Sonar and Markdown formats of `covlint report`, read by their consumers."""

import json
import os
import re
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import covlint
from covlint.output.coverage import lcov, rows
from covlint.support import limits
from tests.support import craft, tools
from tests.support.reports import export_standard_report
from tests.support.tracefiles import MAX_COUNT, parse_tracefile

FARE_SOURCE = """\
#define IS_CHILD(age) ((age) >= 0 && (age) < 12)
int compute_fare(int age) {
  if (IS_CHILD(age))
    return 1;
  if (age > 64 &&
      age < 200)
    return 2;
  return 3;
}
int refund_fare(int fare) {
  return fare > 0 ? fare : 0;
}
"""
MAIN_SOURCE = """\
int compute_fare(int age);
int main(void) {
  return compute_fare(3) + compute_fare(30) - 4;
}
"""
OUTPUT_PATHS = {
    "lcov": "lcov.info",
    "cobertura": "cobertura.xml",
    "sonar": "sonar.xml",
    "markdown": "summary.md",
    "json": "report.json",
}


def export_formats(expected_status=0, **settings):
    """Write all formats for the directory `build`, and return the parsed tracefile."""
    report = covlint.report("build", output=OUTPUT_PATHS, jobs=0, **settings)
    assert expected_status in (None, report.exit_status())
    return parse_tracefile(Path("lcov.info").read_text("utf-8", "surrogateescape"))


def build_and_run(sources):
    os.mkdir("build")
    tools.collect_profile(tools.compile_with_clang("build/app", sources))


def write_crafted_build(functions, counts, paths=("app.c",)):
    """Write a binary and a profile in which each of `functions` has its one of `counts`."""
    binary = craft.make_binary(functions, units=[(os.getcwd(), *paths)])
    records = [
        (function.name, function.hash, [count])
        for function, count in zip(functions, counts, strict=True)
    ]
    tools.write_file("build/app.o", binary)
    tools.write_file("build/app.profraw", craft.make_raw_profile(records))


def run_module(*arguments):
    """Run a consumer that is written in Python, and return its stdout."""
    return tools.run_command(sys.executable, "-m", *arguments, env={"PYTHONWARNINGS": None}).stdout


def run_genhtml():
    """Return the (covered, total) that genhtml prints for lines, functions and branches."""
    genhtml = tools.require_tool("genhtml")
    stdout = tools.run_command(genhtml, "--branch-coverage", "lcov.info", "-o", "pages").stdout
    matches = re.findall(r"\((\d+) of (\d+) (?:line|function|branch)", stdout)
    return [(int(covered), int(total)) for covered, total in matches]


def read_json_totals():
    totals = json.loads(Path("report.json").read_text())["totals"]
    metrics = ("lines", "functions", "branches")
    return [(totals[metric]["covered"], totals[metric]["total"]) for metric in metrics]


def read_sonar_lines(path):
    return {
        (file.get("path"), int(line.get("lineNumber"))): line.attrib
        for file in ElementTree.parse(path).findall("file")
        for line in file
    }


def render_summary():
    return MarkdownIt("commonmark").enable("table").render(Path("summary.md").read_text("utf-8"))


@pytest.fixture
def fare_files():
    tools.run_command(tools.require_tool("git"), "init", "-q")
    build_and_run({"src/fare é.c": FARE_SOURCE, "main.c": MAIN_SOURCE})
    return export_formats()


def test_genhtml_computes_the_totals_of_the_json_report(fare_files):
    assert run_genhtml() == read_json_totals()


def test_lcov_records_of_plain_c_equal_those_of_llvm_cov():
    source = FARE_SOURCE.replace("IS_CHILD(age))", "age >= 0 && age < 12)") + MAIN_SOURCE
    build_and_run({"app.c": source})
    export_formats()
    profile = tools.make_indexed_profile("build/app.profraw")
    expected = tools.run_llvm_cov("export", "-format=lcov", "build/app", "-instr-profile", profile)

    assert sorted(Path("lcov.info").read_text().splitlines()[1:]) == sorted(
        expected.stdout.splitlines()[1:]
    )


@pytest.mark.parametrize("path", ["lcov.info", "cobertura.xml"])
def test_diff_cover_finds_the_missing_lines(path):
    git = (tools.require_tool("git"), "-c", "user.name=test", "-c", "user.email=test@example.org")
    tools.run_command(*git, "init", "-q")
    tools.run_command(*git, "commit", "-q", "--allow-empty", "-m", "base")
    build_and_run({"src/fare.c": FARE_SOURCE, "main.c": MAIN_SOURCE})
    tools.run_command(*git, "add", "src")
    export_formats(fail_under=100, expected_status=1)
    run_module(
        "diff_cover.diff_cover_tool", path, "--compare-branch=HEAD", "--format=json:diff.json"
    )
    statistics = json.loads(Path("diff.json").read_text())["src_stats"]

    assert statistics["src/fare.c"]["violation_lines"] == [6, 7, 10, 11, 12]


def test_pycobertura_counts_the_lines(fare_files):
    summary = json.loads(run_module("pycobertura", "show", "--format=json", "cobertura.xml"))

    assert {file["Filename"]: file["Stmts"] for file in summary["files"]} == {
        path: len(file.line_counts) for path, file in fare_files.items()
    }


def test_gcovr_converts_the_cobertura_report_to_the_sonar_report(fare_files):
    export_formats(fail_under=100, expected_status=1)  # its notice is an XML comment
    run_module("gcovr", "--cobertura-add-tracefile=cobertura.xml", "--sonarqube=gcovr.xml")

    assert read_sonar_lines("sonar.xml") == read_sonar_lines("gcovr.xml")
    assert read_sonar_lines("sonar.xml")["src/fare é.c", 3] == {
        "lineNumber": "3",
        "covered": "true",
        "branchesToCover": "4",
        "coveredBranches": "3",
    }


def test_cobertura_has_the_header_that_the_services_require(fare_files):
    declaration, root_tag, *_ = Path("cobertura.xml").read_text().splitlines()
    root = ElementTree.parse("cobertura.xml").getroot()
    lines, _, branches = read_json_totals()

    assert declaration.startswith("<?xml")
    assert root_tag.startswith("<coverage ")
    assert "name" not in root.attrib
    assert abs(int(root.get("timestamp")) - time.time()) < 3600
    assert root.findtext("sources/source") == os.getcwd()
    assert (int(root.get("lines-covered")), int(root.get("lines-valid"))) == lines
    assert (int(root.get("branches-covered")), int(root.get("branches-valid"))) == branches
    assert float(root.get("line-rate")) == pytest.approx(lines[0] / lines[1])
    assert root.find(".//line[@branch='true']").get("condition-coverage") == "75% (3/4)"


def test_markdown_lists_the_least_covered_file_first(fare_files):
    cells = re.findall(r"<td[^>]*>(.*)</td>", render_summary())

    assert cells[:4] == ["Lines", "<strong>66.7%</strong>", "10", "15"]
    assert cells[12:17] == [
        *("<code>src/fare é.c</code>", "58.3% (7/12)", "50.0% (1/2)", "40.0% (4/10)"),
        "6-7, 10-12",
    ]


def test_every_format_with_text_names_an_unreadable_profile():
    build_and_run({"app.c": FARE_SOURCE + MAIN_SOURCE})
    tools.write_file("build/cut--->short.profraw", Path("build/app.profraw").read_bytes()[:140])
    export_formats(expected_status=1)

    for path in ("cobertura.xml", "sonar.xml"):
        assert ElementTree.parse(path).getroot().tag == "coverage"
        assert "short.profraw" in Path(path).read_text()
    assert "cut---&gt;short.profraw" in render_summary()


def test_uncalled_functions_among_executed_lines_are_marked_as_lambdas():
    source = """\
int never_called() { return 0; }
#define TWICE(value) ((value) + (value))
int also_never_called() { return 1; }
int main(int count, char **) {
  auto uncalled = [] { return 1; };
  struct Local {
    int get_value() { return 2; }
  };
  return count > 5 ? uncalled() : TWICE(count) - 2;
}
"""
    build_and_run({"app.cpp": source})
    functions = export_formats()["app.cpp"].functions

    assert [line for name, (line, _) in functions.items() if "{lambda(" in name] == [1, 5, 7]
    assert run_genhtml()[:2] == read_json_totals()[:2]


def test_function_names_are_unique_and_have_no_separators():
    names = ["7,a", r"7\x2ca", "a\nend_of_record", "a", "a ", "a (2)", b"\xff"]
    functions = [craft.make_function(name, line=1 + 3 * index) for index, name in enumerate(names)]
    tools.write_file("app.c", "{}\n" * 30)
    write_crafted_build(functions, [1] * len(names))

    assert len(export_formats(expected_status=None)["app.c"].functions) == len(names)
    assert run_genhtml()[1] == (len(names), len(names))


def test_huge_counts_are_capped_for_jenkins():
    write_crafted_build([craft.make_function("main")], [1])
    for index in range(300):  # a single counter above 2**56 is treated as corrupt
        profile = craft.make_raw_profile([("main", 0x18, [2**55 + index])])
        tools.write_file(f"build/{index}.profraw", profile)
    file = export_formats(expected_status=None)["app.c"]

    assert set(file.line_counts.values()) == {MAX_COUNT}
    assert ElementTree.parse("cobertura.xml").find(".//line").get("hits") == str(2**31 - 1)


@pytest.mark.parametrize("line_ending", ["\n", "\r\n", "\r"])
def test_sonar_omits_lines_beyond_the_end_of_the_source(line_ending):
    tools.write_file("app.c", f"int main() {{{line_ending}  return 0; }}")
    write_crafted_build([craft.make_function("main")], [1])
    export_formats(expected_status=None)

    assert list(read_sonar_lines("sonar.xml")) == [("app.c", 1), ("app.c", 2)]
    assert "Omitted 1 line beyond the end" in Path("sonar.xml").read_text()


@pytest.mark.parametrize(
    ("name", "lcov_name", "xml_name"),
    [
        ("a\"><b c='d'>&amp;|`[x](y)`, @z.c", None, None),
        ("no\xa0break\tJACOCO ##[error].c", None, None),
        ("a\nDA:9,9\r.c", r"a\nDA:9,9\r.c", None),
        ("escape\x1b.c", r"escape\x1b.c", r"escape\x1b.c"),
        ("latin\udce9.c", None, r"latin\xe9.c"),
    ],
    ids=["markup", "keywords", "line-breaks", "control", "invalid-utf-8"],
)
def test_file_names_stay_text(name, lcov_name, xml_name):
    write_crafted_build([craft.make_function("main")], [1], paths=[os.fsencode(name)])

    assert list(export_formats(expected_status=None)) == [lcov_name or name]
    assert ElementTree.parse("cobertura.xml").find(".//class").get("filename") == (xml_name or name)
    assert ElementTree.parse("sonar.xml").find("file").get("path") == (xml_name or name)
    assert not re.search(r"JACOCO|##\[", Path("cobertura.xml").read_text("ascii"))
    assert re.search(r"<td><code>[^<]+\.c</code></td>\n<td[^>]*>100% \(3/3\)", render_summary())
    assert not re.search("<[ab] ", render_summary())


def test_markdown_of_many_files_fits_in_a_job_summary():
    file_count = 1200
    paths = [f"{('é' * 100 + '/') * 5}{index}.c" for index in range(file_count)]
    functions = [
        craft.make_function(
            f"f{index}", craft.make_mapping([craft.make_code_region()], files=[index])
        )
        for index in range(1, file_count + 1)
    ]
    write_crafted_build(functions, [1] * file_count, paths)
    export_formats(expected_status=None)
    summary = Path("summary.md").read_text("utf-8")
    omitted_count = re.search(r"And ([\d,]+) more files", summary)[1].replace(",", "")

    assert os.path.getsize("summary.md") < 1 << 20
    assert summary.count("\n| `") + int(omitted_count) == file_count


def test_lcov_on_stdout_has_no_runner_command():
    write_crafted_build([craft.make_function("##[error]")], [1], paths=["##[error].c"])
    stdout = tools.run_covlint("report", "build", "--format=lcov").stdout

    assert list(parse_tracefile(stdout)) == [r"#\#[error].c"]
    assert "##[" not in stdout


def test_unevaluated_condition_stays_on_its_executed_line():
    source = "int main(int argc, char **argv) {\n  if (argc) {\n  } else if (*argv) {\n  }\n}\n"
    build_and_run({"app.c": source})

    assert export_formats()["app.c"].line_counts[3] == 1
    assert "BRDA:3,0,0,-\nBRDA:3,0,1,-\n" in Path("lcov.info").read_text()


def test_documented_gitlab_regex_extracts_the_line_percentage(fare_files):
    recipes = (tools.SAMPLES.parent / "docs/recipes.md").read_text("utf-8")
    [pattern] = re.findall(r"^  coverage: '/(.*)/'$", recipes, re.MULTILINE)

    assert re.findall(pattern, tools.run_covlint("report", "build").stdout) == ["66.7"]


def test_each_format_replaces_its_own_earlier_output(fare_files):
    assert export_formats() == fare_files


@pytest.mark.parametrize("batch_size", [1, 7])
def test_exports_do_not_depend_on_the_batch_size(fare_files, monkeypatch, batch_size):
    def read_exports():
        paths = (OUTPUT_PATHS[name] for name in ("lcov", "cobertura", "sonar"))
        return [re.sub(r'timestamp="\d+"', "", Path(path).read_text()) for path in paths]

    expected = read_exports()
    for module in (lcov, rows):
        monkeypatch.setattr(module, "LINE_BATCH_SIZE", batch_size)

    export_formats()

    assert read_exports() == expected


@pytest.mark.parametrize(
    ("mapping", "cause"),
    [
        (
            craft.make_mapping([craft.make_code_region(span=(2000, 1, 2, 2))]),
            "a line number of 1,000",
        ),
        (
            craft.make_mapping(
                [craft.make_code_region(span=(9, 1, 2, 2))],
                expressions=[(craft.encode_counter(1 << 28), 0)],
            ),
            "an unused counter id of 134,217,728",
        ),
    ],
    ids=["line number", "unused counter"],
)
def test_function_past_a_limit_is_not_omitted_silently(monkeypatch, mapping, cause):
    monkeypatch.setattr(limits, "MAX_COUNTED_LINES", 1000)
    functions = [craft.make_function("main"), craft.make_function("parse", mapping)]
    write_crafted_build(functions, [1, 0])
    exported = export_standard_report(["build/app.o"], ["build/app.profraw"]).stdout
    assert "FNDA:0,parse" in exported

    report = covlint.report("build", jobs=0)

    [finding] = report.findings
    assert (finding.rule, finding.function) == ("incomplete-check", "parse")
    assert finding.cause == f"its mapping has {cause} or more"
    assert report.exit_status() == 1
    assert covlint.merge("build", output="merged", jobs=0).exit_status() == 1

    assert finding.fix.startswith("rebuild")
    write_crafted_build([functions[0], craft.make_function("parse", line=9)], [1, 0])
    rebuilt = covlint.report("build", jobs=0)

    assert (rebuilt.exit_status(), rebuilt.totals.functions.total) == (0, 2)
