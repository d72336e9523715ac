"""The HTML audit page, the summary that it shares with Markdown, and their line totals."""

import os
import pickle
import re
from collections import defaultdict
from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from covlint import Trust
from covlint.analysis import lines as line_counting
from covlint.coverage.summary import LineTotals
from covlint.output.findings import markdown
from covlint.output.findings.headline import build_audit_summary, format_percent
from covlint.output.html.treemap import Box, partition_box
from tests.support import craft
from tests.support.checks import run_check
from tests.support.lines import export_line_counts
from tests.support.tools import (
    collect_profile,
    compile_with_clang,
    make_indexed_profile,
    require_tool,
    run_command,
    run_covlint,
    write_file,
)

MARKUP = '</pre>"><img src=x onerror=document.title=1><script>document.title=1</script>&amp;'


class ParsedPage(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.text += data


def render_page(*arguments):
    return run_covlint("check", *arguments, "--format", "html").stdout


def load_in_chromium(html):
    """Return the DOM after Chromium has parsed `html` and run any script in it."""
    browser = (require_tool("chromium"), "--headless", "--no-sandbox", "--user-data-dir=browser")
    offline = ("--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND")
    url = Path(write_file("page.html", html)).resolve().as_uri()
    return run_command(*browser, *offline, "--dump-dom", url, timeout=120).stdout


def export_line_totals(*programs, profiles):
    """Return llvm-cov's line totals by path."""
    by_path = defaultdict(list)
    for (path, _), count in export_line_counts(make_indexed_profile(*profiles), *programs).items():
        by_path[path].append(count)
    return {
        path: LineTotals(len(counts), sum(map(bool, counts))) for path, counts in by_path.items()
    }


@pytest.fixture
def colliding_profiles():
    """Run two programs whose `main` functions collide and take opposite branches."""
    text = "int main(int n, char **v) {\n  if (n > 1)\n    return 1;\n  return 0;\n}\n"
    os.mkdir("build")
    compile_with_clang("build/one", {"one.c": text, "fine.c": "int fine(void) {\n  return 1;\n}\n"})
    compile_with_clang("build/two", {"two.c": text})
    return [collect_profile("build/one"), collect_profile("build/two", "argument")]


def test_line_totals_match_llvm_cov_for_any_batch_size(colliding_profiles, monkeypatch):
    unbatched = run_check("build").coverage
    monkeypatch.setattr(line_counting, "REGION_BATCH_SIZE", 1)
    separate_totals = [
        export_line_totals(profile.removesuffix(".profraw"), profiles=[profile])
        for profile in colliding_profiles
    ]

    assert run_check("build").coverage == unbatched
    assert {file.path: file.shown for file in unbatched.files} == export_line_totals(
        "build/one", "build/two", profiles=colliding_profiles
    )
    assert {file.path: file.true for file in unbatched.files} == separate_totals[
        0
    ] | separate_totals[1]
    assert [file.trust for file in unbatched.files] == [Trust.RIGHT, Trust.WRONG, Trust.WRONG]


def test_html_and_markdown_share_the_summary_and_html_marks_wrong_lines(colliding_profiles):
    html, summary = (
        render_page("build"),
        run_covlint("check", "build", "--format", "markdown").stdout,
    )

    for text in (ParsedPage(html).text, summary):
        assert "The coverage report will have wrong lines" in text
        assert re.search(r"76\.9%.*10 of 13 lines(?s:.*)61\.5%.*8 of 13 lines", text)
        assert "covlint check build --format" in text
    assert '<span class="false"><i>3</i>    return 1;</span>' in html
    assert "```" not in summary


def test_ignoring_a_rule_does_not_change_the_verdict(colliding_profiles):
    report = run_check("build", ignore=["same-name-and-hash"])

    assert report.findings == []
    assert build_audit_summary(report).verdict == "The coverage report will have wrong lines"


def test_coverage_is_computed_lazily(colliding_profiles):
    report = run_check("build")

    assert "coverage" not in vars(report)
    assert pickle.loads(pickle.dumps(report)).coverage == report.coverage


def test_treemap_includes_unlinked_code():
    compile_with_clang("spare.o", {"spare.c": "int spare(void) {\n  return 1;\n}\n"}, "-c")
    collect_profile(compile_with_clang("app", {"app.c": "int main(void) { return 0; }\n"}))
    html = render_page(".")

    assert "omits 3 lines that no program links" in html
    assert "the true coverage is 25.0%" in html
    assert re.search(r'<div class="missing"[^>]*><span><b>spare.c</b>', html)


def test_treemap_includes_uninstrumented_code():
    compile_with_clang(
        "plain.o", {"plain.c": "int plain(void) {\n  return 0;\n}\n"}, "-c", "-g", coverage=()
    )
    main = "int plain(void);\nint main(void) { return plain(); }\n"
    collect_profile(compile_with_clang("app", {"app.c": main}, "plain.o", "-g"))
    html = render_page(".")

    assert "omits 1 file compiled without coverage (3 lines of text)" in html
    assert "The impact of some problems is unknown" not in html
    assert "unknown impact" not in html
    assert re.search(r'<div class="missing"[^>]*><span><b>plain.c</b>', html)


PROFILE = craft.make_raw_profile([("main", 0x18, [1]), ("parse", 0x18, [0])])


@pytest.mark.parametrize(
    ("files", "verdict", "percentages"),
    [
        (
            [craft.make_binary(), PROFILE],
            "No problem was found in these programs and profiles",
            ["50.0%", "50.0%"],
        ),
        ([craft.make_binary()], "No problem was found in these files", []),
        ([PROFILE], "No problem was found in these files", []),
        ([craft.make_binary(names=["main"])], "LLVM's tools will fail on these files", []),
        (
            [craft.make_binary(), PROFILE, PROFILE[:-20]],
            "LLVM's tools will fail on these files",
            ["no report", "50.0%"],
        ),
    ],
    ids=["valid", "no profile", "no program", "rejected program", "rejected profile"],
)
def test_summary_claims_only_what_the_inputs_prove(files, verdict, percentages):
    report = run_check(*(write_file(f"input{index}", file) for index, file in enumerate(files)))
    summary = build_audit_summary(report)

    assert (summary.verdict, [metric.percent for metric in summary.metrics]) == (
        verdict,
        percentages,
    )
    assert any(file.trust is Trust.RIGHT for file in report.coverage.files) == (
        "programs and profiles" in verdict
    )


def test_findings_with_one_cause_are_printed_and_counted_as_one_group():
    functions = [craft.make_function(f"f{index}", line=index + 1) for index in range(23)]
    output = run_covlint(
        "check", write_file("app.o", craft.make_binary(functions, names=["other"]))
    ).stdout

    assert output.count("error[") == 1
    assert "23 errors (1 cause)" in output


def test_only_a_malformed_file_has_an_offset():
    newer_output = run_covlint(
        "check", "--llvm", 14, write_file("new.o", craft.make_binary())
    ).stdout
    corrupt_output = run_covlint(
        "check", write_file("truncated.o", craft.make_binary(prf_names=b"\x09\x02no"))
    ).stdout

    assert "error[newer-format]" in newer_output
    assert "0x" not in newer_output
    assert "truncated.o, __llvm_prf_names+0x" in corrupt_output


def test_gcov_files_have_no_metrics():
    compile_with_clang("app", {"app.c": "int main(void) { return 0; }\n"}, coverage=["--coverage"])
    run_command("./app")
    summary = build_audit_summary(run_check(*Path().glob("*.gc*")))

    assert summary.metrics == []
    assert "does not compute line coverage" in summary.remarks[0]


def test_percentage_is_never_rounded_to_0_or_100():
    assert [
        format_percent(LineTotals(10**6, covered_count))
        for covered_count in (0, 1, 10**6 - 1, 10**6)
    ] == [
        "0%",
        "0.1%",
        "99.9%",
        "100%",
    ]


def test_markup_in_names_is_rendered_as_text_in_chromium():
    name = MARKUP.replace("/", "")
    write_file(f"{name}.c", f"// source {MARKUP}\n" * 9)
    functions = [
        craft.make_function(
            "function <script>f()</script>",
            craft.make_mapping([craft.make_code_region(span=(5, 9, 0, 3))]),
        )
    ]
    write_file(f"{name}.o", craft.make_binary(functions, units=[(os.getcwd(), f"{name}.c")]))
    write_file("fine.o", craft.make_binary(units=[(os.getcwd(), f"fine{name}.c")]))
    # Remove the content security policy, so that only the escaping is tested.
    html, policies = re.subn(
        "<meta http-equiv[^>]*>", "", render_page(f"{name}.o", "fine.o", MARKUP)
    )
    rendered = ParsedPage(load_in_chromium(html))

    assert policies == 1
    assert rendered.text.lstrip().startswith("covlint: ")
    assert rendered.tags.isdisjoint({"script", "img", "a", "link", "iframe"})
    assert rendered.attributes <= {
        *("class", "id", "style", "title", "role", "open", "lang", "charset", "name", "content")
    }
    for text in (
        f"// source {MARKUP}",
        "function <script>f()</script>",
        f"fine{name}.c",
        f"{name}.o",
    ):
        assert text in rendered.text


@given(st.lists(st.sampled_from([*'`*_[]()<>#-+|~\\!&:@. \n\t"1a', "www.a.com", "<b>"])))
def test_markdown_syntax_in_a_message_is_escaped(fragments):
    (_, inline, _) = (
        MarkdownIt()
        .enable("strikethrough")
        .parse("x " + markdown.escape_markdown("".join(fragments)))
    )

    assert {token.type for token in inline.children} <= {"text", "code_inline"}
    assert not re.search(
        "[@#]|www", "".join(token.content for token in inline.children if token.type == "text")
    )


def test_page_of_a_large_build_is_truncated_with_a_notice():
    paths = [f"/src/{'<é>' * 60}/{index % 40}/{'&' * 100}{index}.c" for index in range(2500)]
    bodies = [
        craft.make_mapping([craft.make_code_region(span=(5, 9, 0, 3))], files=[n + 1])
        for n in range(300)
    ]
    bodies += [
        craft.make_mapping([craft.make_code_region()], files=[n + 1])
        for n in range(300, len(paths))
    ]
    functions = [
        craft.make_function(f"{'<' * 500}{index}", body) for index, body in enumerate(bodies)
    ]
    write_file("app.o", craft.make_binary(functions, units=[("/src", *paths)]))
    html = render_page("app.o", *(f"{'&' * 200}{index}" for index in range(100)))

    assert len(html.encode()) < 2_000_000
    for omission in ("more findings", "files share tiles", "more files.", "more paths"):
        assert re.search(f"Truncated to keep this page small: [\\d,]+ {omission}", html)


@given(st.lists(st.integers(1, 10**6), min_size=1, max_size=40))
def test_tile_areas_are_proportional_to_lines_and_fill_the_treemap(sizes):
    sizes.sort(reverse=True)
    boxes = list(partition_box(Box(0, 0, 5, 2), sizes))

    assert [box.width * box.height for box in boxes] == pytest.approx(
        [10 * size / sum(sizes) for size in sizes], rel=1e-4
    )
    assert max(box.left_edge + box.width for box in boxes) == pytest.approx(5)
    assert max(box.top_edge + box.height for box in boxes) == pytest.approx(2)
