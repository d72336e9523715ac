"""The HTML format of `covlint report`, in headless Chromium."""

import json
import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import covlint
from covlint.explanation import uncovered_lines
from covlint.output.coverage.html import file_data
from tests.support.tools import (
    collect_profile,
    compile_with_clang,
    require_tool,
    run_covlint,
    write_file,
)

MAIN_SOURCE = """\
int clamp(int value);
static int recover(void) {
  return 7;
}
int main(int count, char **arguments) {
  if (count > 5) {
    return recover();
  }
  switch (count) {
  case 2:
    return 2;
  case 3:
    return 3;
  }
  if (count > 9) // LCOV_EXCL_LINE
    return 9;    // LCOV_EXCL_LINE
  return /* é😀 */ count > 3 ? 100 : clamp(0);
}
"""
CLAMP_SOURCE = "int clamp(int value) {\n  return value;\n}\n"
MARKUP = '</script><!--<script>"><img src=x onerror=document.title=1>&amp;'


@pytest.fixture(scope="module")
def browser():
    executable_path = require_tool("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path)


@pytest.fixture
def open_page(browser):
    """Return a function that opens report.html. A script error or a request fails the test."""
    problems, pages = [], []

    def open_report(fragment="", **options):
        page = browser.new_page(offline=True, **options)
        pages.append(page)
        page.on("pageerror", problems.append)
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda request: "report.html" in request.url or problems.append(request))
        page.goto(Path("report.html").resolve().as_uri() + fragment)
        return page

    yield open_report
    for page in pages:
        page.close()
    assert problems == []


def build_program(sources, name="app", *flags):
    os.makedirs("build", exist_ok=True)
    compile_with_clang(f"build/{name}", sources, *flags)
    collect_profile(f"build/{name}")


def build_sample():
    build_program({"src/main.c": MAIN_SOURCE, "lib/clamp.c": CLAMP_SOURCE})


def write_report():
    """Write report.html, and return the JSON of the same report."""
    completed = run_covlint("report", "build", "--format", "json", "--output", "html:report.html")
    return json.loads(completed.stdout)


@pytest.fixture
def sample_report():
    build_sample()
    return write_report()


def list_tree_labels(page):
    return page.locator("#tree-rows th").all_inner_texts()


def list_reasons(page):
    return page.locator(".reason").all_inner_texts()


def test_totals_and_uncovered_lines_equal_json(sample_report, open_page):
    assert open_page().locator(".totals .quiet").all_inner_texts() == [
        "{covered} of {total}".format(**sample_report["totals"][metric])
        for metric in ("lines", "functions", "branches")
    ]
    for file in sample_report["files"]:
        page = open_page(f"#file={file['file']}")
        line_numbers = page.locator(".uncovered .number").all_inner_texts()
        assert list(map(int, line_numbers)) == file["missing"]
        assert page.locator(".row > code").all_text_contents() == (
            Path(file["file"]).read_text().splitlines()
        )


def test_each_block_has_the_reason_of_why(sample_report, open_page):
    expected_ranges = [(2, 4), (7, 8), (10, 11), (12, 13)]
    expected_reasons = [
        f"Lines {first}\N{EN DASH}{last}: "
        + covlint.why(f"src/main.c:{first}", ["build"]).explanations[0].cause.replace("`", "")
        for first, last in expected_ranges
    ]
    page = open_page("#file=src/main.c")

    assert list_reasons(page) == expected_reasons
    page.locator(".reason").get_by_role("link", name="src/main.c:7").click()
    expect(page.locator("[aria-current] .number")).to_have_text("7")


def test_reason_sums_all_instantiations(open_page):
    source = """\
template <class T> int classify(T value) {
  if (value < 5)
    return 0;
  if (value > 100)
    return 1;
  return 2;
}
int main() { return classify(1) + classify(2) + classify(3) + classify(7L) + classify(8.0); }
"""
    build_program({"main.cpp": source})
    write_report()

    assert list_reasons(open_page("#file=main.cpp")) == [
        "Line 5: value > 100 on line 4 was tested 2 times, and was always false"
    ]


def test_reason_sums_both_paths_of_a_symlinked_header(open_page):
    write_file(
        "real/sign.h", "static int sign(int n) {\n  if (n < 0)\n    return 1;\n  return 0;\n}\n"
    )
    os.symlink("real", "alias")
    for name in ("real", "alias"):
        source = f'#include "{name}/sign.h"\nint main(void) {{ return sign(1); }}\n'
        build_program({f"{name}.c": source}, name)
    [header] = [file["file"] for file in write_report()["files"] if file["file"].endswith(".h")]

    assert list_reasons(open_page(f"#file={header}")) == [
        "Line 3: n < 0 on line 2 was tested 2 times, and was always false"
    ]


def test_branches_unexecuted_spans_and_exclusions_are_marked(sample_report, open_page):
    page = open_page("#file=src/main.c")
    page.locator("#line-17").get_by_role("button", name="1 of 2 branches taken").click()

    expect(page.locator(".conditions")).to_contain_text(
        re.compile("count > 3.*never true.*false 1")
    )
    assert page.locator("#line-17 mark").all_inner_texts() == ["100"]
    assert page.locator(".excluded .number").all_inner_texts() == ["15", "16"]
    expect(page.locator("#line-16 .count")).to_have_text("excl.")


def test_tree_is_sorted_filtered_and_collapsed(sample_report, open_page):
    page = open_page()
    assert list_tree_labels(page) == ["lib/", "clamp.c", "src/", "main.c"]

    page.get_by_role("button", name="Lines").click()
    assert list_tree_labels(page) == ["src/", "main.c", "lib/", "clamp.c"]
    page.get_by_role("button", name="src/").click()
    assert list_tree_labels(page) == ["src/", "lib/", "clamp.c"]
    page.get_by_label("Hide fully covered").check()
    assert list_tree_labels(page) == ["src/", "main.c"]
    page.get_by_label("Filter by path").fill("CLAMP")
    expect(page.locator("#tree-status")).to_contain_text("0 of 2 files match")


def test_keyboard_reaches_files_and_blocks(sample_report, open_page):
    page = open_page()
    page.keyboard.type("/main\n")
    expect(page.locator("#file-name b")).to_have_text("main.c")

    for key, expected_line in [("n", 2), ("n", 7), ("p", 2), ("p", 12), ("N", 17)]:
        page.keyboard.press(key)
        expect(page.locator(".row:focus .number")).to_have_text(str(expected_line))
        expect(page).to_have_url(re.compile(f"#file=src/main.c&line={expected_line}$"))
    page.keyboard.press("u")
    expect(page.get_by_role("link", name="main.c")).to_be_focused()


def test_link_reaches_a_late_line_of_a_long_file(open_page):
    build_program({"main.c": "// comment\n" * 20_000 + "int main(void) { return 0; }\n"})
    write_report()
    page = open_page("#file=main.c&line=20001")

    expect(page.locator("#line-20001")).to_be_in_viewport()
    assert page.locator(".row").count() < 5_000
    page.keyboard.press("Home")
    expect(page.locator("#line-1")).to_be_in_viewport()


def test_link_to_an_unknown_file_says_so(sample_report, open_page):
    expect(open_page("#file=gone.c").get_by_text("This report has no file gone.c.")).to_be_visible()


def test_phone_width_needs_no_horizontal_scrolling(sample_report, open_page):
    for fragment in ("", "#file=src/main.c"):
        page = open_page(fragment, viewport={"width": 320, "height": 640})
        assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_dark_mode_follows_the_system(sample_report, open_page):
    def get_brightness(color_scheme):
        page = open_page(color_scheme=color_scheme)
        color = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return max(map(int, re.findall(r"\d+", color)))

    assert get_brightness("dark") < 64 < 192 < get_brightness("light")


def test_names_and_source_stay_text_without_the_content_policy(open_page):
    name = MARKUP.replace("/", "") + " é#%+.c"
    source = f"\ufeff// {MARKUP}\r\n// \u202e\r\nint main(void) {{ return 0; }}\r\n".encode()
    build_program({name: source + b"// \xff\r\n"})
    write_report()
    html, policy_count = re.subn("<meta http-equiv[^>]*>", "", Path("report.html").read_text())
    write_file("report.html", html)
    page = open_page()
    page.get_by_role("link", name=name).click()

    assert policy_count == 1
    expect(page.locator("#file-name b")).to_have_text(name)
    assert page.locator(".row > code").all_inner_texts() == [
        f"// {MARKUP}",
        r"// \u202e",
        "int main(void) { return 0; }",
        r"// \xff",
    ]
    assert page.locator("img").count() == 0


def test_missing_source_is_named_and_keeps_its_counts(open_page):
    build_sample()
    os.remove("lib/clamp.c")
    write_report()
    page = open_page("#file=lib/clamp.c")

    expect(page.locator("#file-warnings")).to_contain_text("missing")
    assert page.locator(".count").all_inner_texts() == ["1", "1", "1"]


def test_changed_source_is_named_and_never_quoted(open_page):
    build_sample()
    write_file("src/main.c", "// edited\n" * 8)
    write_report()
    page = open_page("#file=src/main.c")

    expect(page.locator("#file-warnings")).to_contain_text("has changed")
    assert "edited" not in "".join(list_reasons(page))


def test_remaining_finding_is_shown_without_javascript(open_page):
    build_sample()
    compile_with_clang("build/unused", {"unused.c": "int main(void) { return 1; }\n"})
    [finding] = write_report()["findings"]

    expect(open_page(java_script_enabled=False).locator(".finding")).to_contain_text(
        finding["rule"]
    )
    [reason] = list_reasons(open_page("#file=unused.c"))
    assert "build/unused, which left no profile" in reason


@pytest.mark.parametrize(
    ("module", "function_name"),
    [(uncovered_lines, "BlockingConditions"), (file_data, "FileAnalysis")],
)
def test_failed_explanation_keeps_the_report(module, function_name, monkeypatch, open_page):
    def raise_error(*arguments):
        raise ValueError("injected failure")

    build_sample()
    monkeypatch.setattr(module, function_name, raise_error)
    covlint.report(["build"], output={"html": "report.html"})
    page = open_page("#file=src/main.c")

    expect(page.locator("#file")).to_contain_text("injected failure")
    expect(page.locator("#line-7 .count")).to_have_text("0")


def test_corrected_line_shows_the_count_of_llvm_cov_and_the_rule(open_page):
    source = """\
#include <errno.h>
int retry(int left) {
  if (left > 0)
    return left - 1;
  errno = EAGAIN;
  return -1;
}
int main(void) { return retry(retry(2)); }
"""
    build_program({"retry.c": source})
    assert write_report()["files"][0]["corrected"] == [5]
    page = open_page("#file=retry.c")

    expect(page.locator("#line-5 .count")).to_have_text("0*")
    expect(page.locator(".remark")).to_contain_text(
        re.compile(r"line 5: llvm-cov shows 2; .* \(system-macro-miscount\)")
    )
