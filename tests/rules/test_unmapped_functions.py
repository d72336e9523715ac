"""Functions whose bodies the report lacks or cannot count, in files that it has."""

import os
from pathlib import Path

import pytest

import covlint
from covlint.analysis.lines import get_key_lines
from tests.support import tools
from tests.support.advice import assert_counts, assert_fixed, extract_flags, get_findings
from tests.support.checks import get_single_finding, run_check
from tests.support.marked_sources import build_and_run, export_marked_counts, rerun_program

ATTRIBUTES = """\
#[marks::traced] // The attribute's comment.
pub(crate) fn get_price(count: u32) -> u32 { // count: none
    // No line of code.
    let sum: u32 = [1].iter().map(|unit| unit * count).sum(); // count: 1
    sum + 1 // count: none
} // count: none
#[derive(Debug)]
struct Cart;
impl Cart {
    #[inline]
    #[cfg_attr(all(unix), marks::traced)]
    fn _add<T>(&self, item: T) -> [u8; 1] { drop(item); [1] } // count: none
    #[marks::unchanged]
    fn clear(&self) {} // count: 1
    #[cfg(windows)]
    #[marks::traced]
    fn fmt(&self) -> u32 { 1 + 1 }
}
#[cfg(windows)]
mod windows {
    #[marks::traced]
    fn get_price() -> u32 { 1 + 1 }
}
fn main() {
    Cart._add(format!("{:?}", Cart));
    Cart.clear();
    get_price(2);
}
"""
ASYNC_CLOSURES = """\
use std::task::{Context, Waker};
fn finish(future: impl Future) {
    let _ = std::pin::pin!(future).poll(&mut Context::from_waker(Waker::noop()));
}
async fn call_once(handler: impl AsyncFnOnce()) { handler().await }
fn serve<T>(value: T) {
    let handler = async move || {
        println!("{}", size_of_val(&value));
    };
    finish(call_once(handler));
}
fn main() {
    let by_reference = async || {
        println!("by reference");
    };
    let _unused = async || {
        println!("unused");
    };
    finish(by_reference());
    let name = String::new();
    let by_value = async || {
        println!("{name}");
    };
    finish(call_once(by_value));
    serve(1);
}
"""
MODULE = """\
module;
#include <vector>
export module geo;
export struct Box {
  explicit Box(int width) : widths(1, width) {}
  int size() const;
  std::vector<int> widths;
};
int Box::size() const {
  return widths.size();
}
export inline int get_edge(int width) {
  return 4 * width;
}
"""


def list_unknown_lines(rule):
    return [get_key_lines(item.unknown_lines).tolist() for item in get_findings(rule, "build")]


@pytest.mark.parametrize(
    "source", [ATTRIBUTES, "\ufeff" + ATTRIBUTES.replace("\n", "\r\n")], ids=["LF", "CRLF"]
)
def test_only_compiled_functions_without_regions_are_reported(source):
    build_and_run("app.rs", source)
    counts = export_marked_counts("app.rs", source)

    assert [line for line, count in counts.items() if count is None] == [2, 5, 6, 12]
    assert list_unknown_lines("unmapped-function") == [[2, 5, 6], [12]]
    assert covlint.why("app.rs:5", ["build"], jobs=0).lines[0].reason == "unmapped-function"


def test_only_async_closures_that_are_called_by_value_are_reported():
    build_and_run("app.rs", ASYNC_CLOSURES)

    assert list_unknown_lines("async-closure-miscount") == [[8], [22]]


def build_with_module(name, *flags):
    compiler = tools.require_tool("clang++-22"), "-std=c++20"
    Path("build").mkdir(exist_ok=True)
    tools.write_file("main.cpp", "import geo;\nint main() { return Box(get_edge(1)).size(); }\n")
    module = "-xc++-module", tools.write_file(name, MODULE), "-fmodule-output=geo.pcm"
    tools.run_command(*compiler, *flags, *module, "-c", "-o", "geo.o")
    importer = "-fmodule-file=geo=geo.pcm", "main.cpp", "geo.o"
    tools.run_command(*compiler, *tools.COVERAGE_FLAGS, *importer, "-o", "build/app")
    rerun_program()


@pytest.mark.follows_fix("uninstrumented-source")
@pytest.mark.parametrize("name", ["geo.cppm", "geo.ixx"])
def test_module_without_the_flags_is_reported_although_its_importer_maps_it(name):
    build_with_module(name)
    finding = get_single_finding("build")

    assert (finding.rule, finding.severity) == ("uninstrumented-source", "error")
    assert finding.file == os.path.abspath(name)
    assert list_unknown_lines(finding.rule) == [[9, 10, 11]]

    build_with_module(name, *extract_flags(finding)[:2])
    assert_fixed(finding.rule, "build")
    assert_counts({(name, 10): 1, (name, 13): 1}, "build")


def test_macro_that_a_function_defines_is_not_taken_for_arguments():
    source = (
        "int total;\nint main(void) {\n#define ADD(value) total += \\\n  value\n"
        "#define ADD_IF(value) if (total) ADD(value)\n  ADD_IF(1);\n}\n"
    )
    build_and_run("app.c", source)

    assert run_check("build").findings == []
