"""`covlint why` with a function name."""

import json
import os
import shutil
from contextlib import chdir
from importlib.resources import files

import jsonschema
import pytest

import covlint
from tests.support.tools import (
    collect_profile,
    compile_with_clang,
    export_call_counts,
    make_indexed_profile,
    require_tool,
    run_command,
    run_covlint,
    write_file,
)

APP = """\
namespace net {
int parse_header(int size) {
  if (size > 9)
    return -1;
  return size;
}
int parse_header(const char *text) { return *text; }
struct Packet {
  int size;
  Packet() : size(0) {}
  ~Packet() {}
  int get_size() const { return size; }
  bool operator<(const Packet &other) const { return size < other.size; }
  int operator()(int offset) { return size + offset; }
  operator bool() const { return size; } };
}
template <class T> T twice(T value) {
  return value + value;
}
template <class T> T never_instantiated(T value) { return value; }
static int helper() { return 1; }
extern "C" int other(void);
int main() {
  net::Packet packet;
  net::parse_header(1), net::parse_header(2);
  twice(1), twice(2), twice(1.5);
  return packet.get_size() + helper() + other() + (packet < packet) + packet(1);
}
"""
OTHER = (
    'static int helper() { return 2; }\nextern "C" int other() { return helper() + helper(); }\n'
)
LIBRARY = """\
pub struct Point;
impl std::fmt::Display for Point {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result { out.write_str("p") }
}
impl std::fmt::Debug for Point {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result { out.write_str("P") }
}
pub mod geometry {
    pub fn pick<T>(value: T) -> T {
        value
    }
}
pub mod spare {
    pub fn only_in_rlib<T>(value: T) -> T {
        value
    }
    pub fn create_codegen_unit() {}
}
"""
RUST_MAIN = 'fn main() { println!("{} {}", shapes::Point, shapes::geometry::pick(1u8)); }\n'


@pytest.fixture(scope="module")
def built_directory(tmp_path_factory):
    with chdir(directory := tmp_path_factory.mktemp("functions")):
        os.mkdir("build")
        collect_profile(compile_with_clang("build/main", {"app.cpp": APP, "other.cpp": OTHER}))
    return directory


@pytest.fixture
def cpp_build(built_directory, monkeypatch):
    monkeypatch.chdir(built_directory)


def run_why(name, paths="build"):
    return covlint.why(name, paths, jobs=0)


def list_matches(name, paths="build"):
    return [
        (os.path.basename(function.file), function.line, function.times)
        for function in run_why(name, paths).functions
    ]


@pytest.mark.usefixtures("cpp_build")
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("parse_header", [("app.cpp", 2, 2), ("app.cpp", 7, 0)]),
        ("net::parse_header(int)", [("app.cpp", 2, 2)]),
        ("parse_header(const char *)", [("app.cpp", 7, 0)]),
        ("_ZN3net12parse_headerEi", [("app.cpp", 2, 2)]),
        ("Packet::get_size()", [("app.cpp", 12, 1)]),
        ("Packet::Packet", [("app.cpp", 10, 1)]),
        ("~Packet", [("app.cpp", 11, 1)]),
        ("operator<", [("app.cpp", 13, 1)]),
        ("Packet::operator()", [("app.cpp", 14, 1)]),
        ("Packet::operator bool", [("app.cpp", 15, 0)]),
        ("twice", [("app.cpp", 17, 3)]),
        ("twice<double>", [("app.cpp", 17, 1)]),
        ("helper", [("app.cpp", 21, 1), ("other.cpp", 1, 2)]),
        ("other.cpp:helper", [("other.cpp", 1, 2)]),
        ("other.cpp:_ZL6helperv", [("other.cpp", 1, 2)]),
        ("main", [("app.cpp", 23, 1)]),  # although build/main exists
    ],
)
def test_name_selects_its_functions(name, expected):
    assert list_matches(name) == expected


@pytest.mark.usefixtures("cpp_build")
def test_instantiations_have_the_counts_of_llvm_cov(tmp_path):
    profile = make_indexed_profile("build/main.profraw", name=tmp_path / "all.profdata")
    expected = export_call_counts("build/main", profile=profile)

    [function] = run_why("twice").functions
    assert [count.times for count in function.instantiations] == [2, 1]
    assert all(count.times == expected[count.symbol] for count in function.instantiations)
    assert function.ran_in == [("build/main", 3)]


@pytest.mark.usefixtures("cpp_build")
def test_text_lists_each_overload_with_its_causes():
    output = run_covlint("why", "parse_header", "build").stdout

    assert "`net::parse_header(int)` at app.cpp:2 was called 2 times; 4 of 5 lines ran" in output
    assert "cause:  line 4: `size > 9` on line 3 was tested 2 times" in output
    assert "`net::parse_header(char const*)` at app.cpp:7 was never called" in output


@pytest.mark.usefixtures("cpp_build")
def test_json_of_a_function_follows_its_schema():
    schema = json.loads((files("covlint.output") / "why-schema.json").read_text())
    answer = json.loads(run_covlint("why", "parse_header", "build", "--format", "json").stdout)

    jsonschema.validate(answer, schema)
    assert answer["lines"] == answer["functions"][0]["lines"]


@pytest.mark.usefixtures("cpp_build")
@pytest.mark.parametrize(
    ("name", "suggestion"),
    [("parse_haeder", "net::parse_header"), ("io::parse_header", r"net::parse_header\(int\)")],
)
def test_unknown_name_suggests_similar_functions(name, suggestion):
    with pytest.raises(covlint.CovlintError, match=f"no such function.*did you mean.*{suggestion}"):
        run_why(name)


@pytest.mark.usefixtures("cpp_build")
@pytest.mark.parametrize("name", ["::", "<", "()", "<a as", "operator", "a.b:", "\udcff", " "])
def test_malformed_name_is_an_unknown_name(name):
    with pytest.raises(covlint.CovlintError, match="no such"):
        run_why(name)


@pytest.mark.usefixtures("cpp_build")
def test_function_without_a_record_is_found_in_the_text():
    assert run_why("never_instantiated").lines == [(20, None, None, "unmapped")]


def test_file_takes_precedence_over_a_function_of_its_name(built_directory):
    shutil.copytree(built_directory / "build", "build")
    write_file("twice", "")

    assert (run_why("twice").reason, run_why("twice").functions) == ("not-built", ())
    assert list_matches("twice()") == [("app.cpp", 17, 3)]


@pytest.mark.usefixtures("cpp_build")
def test_function_is_found_in_a_merged_artifact(tmp_path):
    covlint.merge("build", tmp_path / "cov", jobs=0)

    assert list_matches("helper", tmp_path / "cov") == list_matches("helper")


def test_function_of_a_dependency_is_shown_only_if_the_project_has_none():
    body = "static int helper(void) { return 1; }\nint %s(void) { return helper(); }\n"
    os.mkdir("build")
    sources = {"app.c": body % "main", "vendor/dep.c": body % "run_dependency"}
    collect_profile(compile_with_clang("build/app", sources))

    assert list_matches("helper") == [("app.c", 1, 1)]
    assert run_why("helper").notes[0].startswith("not shown: 1 function")
    assert list_matches("dep.c:helper") == [("dep.c", 1, 0)]


def test_name_of_too_many_functions_lists_some():
    source = "".join(f"namespace n{index} {{ int get() {{ return 0; }} }}\n" for index in range(21))
    os.mkdir("build")
    compile_with_clang("build/app", {"app.cpp": source + "int main() {}\n"})

    with pytest.raises(covlint.CovlintError, match=r"21 functions.*n0::get\(\) \(app.cpp:1\)"):
        run_why("get")


def test_rust_names_and_a_function_that_is_only_in_an_rlib():
    os.mkdir("build")
    rustc = (require_tool("rustc"), "--edition=2021", "-Cinstrument-coverage", "--out-dir=build")
    run_command(
        *rustc, "--crate-type=rlib", "-Cincremental=cache", write_file("shapes.rs", LIBRARY)
    )
    run_command(*rustc, "--extern=shapes=build/libshapes.rlib", write_file("app.rs", RUST_MAIN))
    collect_profile("build/app")

    assert list_matches("Point::fmt") == [("shapes.rs", 3, 1), ("shapes.rs", 6, 0)]
    assert (
        list_matches("<Point as Debug>::fmt") == list_matches("Debug::fmt") == [("shapes.rs", 6, 0)]
    )
    assert list_matches("crate::geometry::pick::<u8>") == [("shapes.rs", 9, 1)]
    assert list_matches("only_in_rlib") == [("shapes.rs", 14, 0)]
    for query in ("only_in_rlib", "shapes.rs:15"):
        answer = run_why(query)
        assert {line[1:] for line in answer.lines} == {(None, 0, "not-linked")}
        assert answer.explanations[0].cause.startswith(
            "it is instrumented in build/libshapes.rlib,"
        )
