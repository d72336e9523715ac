"""The fixes for coverage mappings that llvm-cov cannot read or report."""

import shutil
import struct
from pathlib import Path

import pytest

import covlint
from tests.support import craft
from tests.support.advice import (
    assert_counts,
    assert_fixed,
    extract_flags,
    get_finding,
    run_printed_command,
)
from tests.support.corrupt_binaries import CORRUPT_BINARIES
from tests.support.craft import (
    encode_addition,
    make_binary_with_mapping,
    make_code_region,
    make_expansion_region,
    make_mapping,
)
from tests.support.reports import (
    export_lcov,
    export_standard_report,
    parse_line_counts,
    run_program,
)
from tests.support.tools import (
    COVERAGE_FLAGS,
    collect_profile,
    make_indexed_profile,
    merge_profiles,
    require_tool,
    run_command,
    write_file,
)

RECORD_HEADER = struct.Struct("<QIQQ")  # name hash, mapping size, structural hash, unit hash
SOURCES = {
    "parse.c": "int parse(int n) {\n  return n;\n}\n",
    "main.c": "int parse(int);\nint main(void) {\n  return parse(0);\n}\n",
}
MAIN_COUNTS = {("main.c", line): 1 for line in (2, 3, 4)}
ALL_COUNTS = MAIN_COUNTS | {("parse.c", line): 1 for line in (1, 2, 3)}


def find_parse_record(data):
    """Return the offset, the end and the header fields of the record of `parse` in `data`."""
    offset = data.index(struct.pack("<Q", craft.compute_md5("parse")))
    fields = RECORD_HEADER.unpack_from(data, offset)
    return offset, offset + RECORD_HEADER.size + fields[1], fields


def replace_mapping(program, crafted_binary):
    """Replace the mapping of `parse`, the last record of `program`, by that of `crafted_binary`."""
    objcopy = require_tool("llvm-objcopy-22")
    run_command(objcopy, "--dump-section=__llvm_covfun=covfun", program)
    section = Path("covfun").read_bytes()
    offset, _, (name_hash, _, *hashes) = find_parse_record(section)
    crafted_offset, crafted_end, _ = find_parse_record(crafted_binary)
    mapping = crafted_binary[crafted_offset + RECORD_HEADER.size : crafted_end]
    header = RECORD_HEADER.pack(name_hash, len(mapping), *hashes)
    write_file("covfun", section[:offset] + header + mapping)
    run_command(objcopy, "--update-section=__llvm_covfun=covfun", program)


def build_program(compiler="clang-22"):
    paths = [write_file(name, SOURCES[name]) for name in ("main.c", "parse.c")]
    run_command(require_tool(compiler), *COVERAGE_FLAGS, *paths, "-o", "app")


def make_case(rule, mapping=None):
    """Return the parameters for `rule`. The default `mapping` is that of a shared test binary."""
    if mapping is None:
        binary = next(case.contents for case in CORRUPT_BINARIES.values() if case.rule == rule)
    else:
        binary = make_binary_with_mapping(mapping)
    return pytest.param(rule, binary, marks=pytest.mark.follows_fix(rule), id=rule)


@pytest.mark.parametrize(
    ("rule", "crafted_binary"),
    [
        make_case("truncated-mapping"),
        make_case("overlong-count"),
        make_case("dangling-reference"),
        make_case("unknown-region-kind"),
        make_case("number-too-large"),
        make_case("reversed-region"),
        make_case("huge-line-number"),
        make_case("line-zero"),
        make_case("expression-cycle"),
        make_case("explosive-expression"),
        make_case("huge-counter-id"),
        make_case("expansion-cycle"),
        make_case("explosive-expansion"),
        make_case("no-files", make_mapping()),
        make_case("no-main-file", make_mapping([make_code_region(), make_expansion_region(0)])),
        make_case("empty-file", make_mapping([make_code_region(), make_expansion_region(1)], [])),
    ],
)
def test_corrupt_mapping_is_repaired_or_rebuilt(rule, crafted_binary):
    build_program()
    profile = make_indexed_profile(collect_profile("app"))
    replace_mapping("app", crafted_binary)
    finding = get_finding(rule, "app")

    if finding.repairable:
        run_printed_command(finding, "covlint repair", "app", "-o", "repaired")
        assert parse_line_counts(export_lcov(Path("repaired").iterdir(), profile)) == MAIN_COUNTS
    assert finding.fix.startswith("rebuild the file")
    build_program()
    assert_fixed(rule, "app", profile)
    assert parse_line_counts(export_lcov(["app"], profile)) == ALL_COUNTS


@pytest.mark.follows_fix("no-code-region")
def test_file_of_a_function_without_code_is_ignored():
    build_program()
    profile = make_indexed_profile(collect_profile("app"))
    replace_mapping("app", CORRUPT_BINARIES["only a branch"].contents)
    finding = get_finding("no-code-region", "app")
    [option] = extract_flags(finding)

    assert option == "--ignore-filename-regex"
    assert covlint.check(["app", profile], ignore_filename_regex="parse", jobs=0).exit_status() == 0
    assert parse_line_counts(export_lcov(["app"], profile, f"{option}=parse")) == MAIN_COUNTS


@pytest.mark.follows_fix("deep-expression")
def test_later_llvm_cov_evaluates_a_deep_expression():
    """The expression adds 0 to counter 0, 300,000 times."""
    expressions = [(encode_addition(index + 1), 0) for index in range(300_000)] + [(1, 0)]
    mapping = make_mapping([make_code_region(encode_addition(0))], expressions=expressions)
    build_program("clang-14")
    replace_mapping("app", make_binary_with_mapping(mapping))
    finding = get_finding("deep-expression", "app", llvm=14)

    assert finding.fix == "use LLVM 18 or later"
    assert_fixed(finding.rule, "app", llvm=19)
    assert merge_profiles("all.profdata", collect_profile("app"), release=14).status == 0
    assert parse_line_counts(export_lcov(["app"], "all.profdata", release=19)) == ALL_COUNTS


def build_and_run(compiler, source, *flags):
    shutil.rmtree("build", ignore_errors=True)
    Path("build").mkdir()
    run_command(require_tool(compiler), *COVERAGE_FLAGS, source, *flags, "-o", "build/app")
    run_program("build/app")


@pytest.mark.parametrize(("compiler", "option"), [("clang-22", "-isystem"), ("clang-19", "-I")])
def test_system_header_inside_a_function_needs_clang_22_or_another_option(compiler, option):
    write_file("system/step.h", "sum += 2;\n")
    write_file("app.c", "int main(void) {\n  int sum = -2;\n#include <step.h>\n  return sum;\n}\n")
    build_and_run("clang-19", "app.c", "-isystem", "system")
    finding = get_finding("truncated-mapping", "build")

    assert finding.fix.startswith("build with clang 22")
    assert extract_flags(finding.fix) == ["-I", "-isystem"]
    build_and_run(compiler, "app.c", option, "system")
    assert_fixed(finding.rule, "build", allowed=["line-past-end"])
    assert_counts({("app.c", 2): 1, ("app.c", 4): 1}, "build")


@pytest.mark.follows_fix("empty-body")
def test_unused_function_from_a_system_macro_gets_a_body():
    write_file("system/make.h", "#define MAKE(name) inline int name() { return 0; }\n")
    source = "#include <make.h>\nMAKE(spare)\n\n// comment\nint main() {{ return {}; }}\n"
    write_file("app.cpp", source.format("0"))
    build_and_run("clang++-22", "app.cpp", "-isystem", "system")
    finding = get_finding("empty-body", "build")

    def export_counts():
        return parse_line_counts(export_standard_report(["build/app"], ["build/profiles"]))

    assert export_counts()["app.cpp", 4] == 0
    build_and_run("clang++-22", "app.cpp", extract_flags(finding)[0], "system")
    assert_fixed(finding.rule, "build")
    assert ("app.cpp", 4) not in export_counts()
    assert "call the function from a test" in finding.fix
    write_file("app.cpp", source.format("spare()"))
    build_and_run("clang++-22", "app.cpp", "-isystem", "system")
    assert_fixed(finding.rule, "build")
    assert ("app.cpp", 4) not in export_counts()


def build_steps(step, *step_counts):
    """Build and run a program that has a function with each of `step_counts` lines of `step`."""
    functions = "".join(
        f"void run{index}(void) {{\n{step * count}}}\n" for index, count in enumerate(step_counts)
    )
    calls = "".join(f"run{index}();" for index in range(len(step_counts)))
    source = f"int sum;\n#define STEP sum++\n{functions}int main(void) {{ {calls} }}\n"
    build_and_run("clang-22", write_file("app.c", source))


@pytest.mark.follows_fix("many-expansions")
def test_function_with_many_expansions_is_split():
    build_steps("STEP;\n", 10_000)

    assert get_finding("many-expansions", "build").fix == "split the function"
    build_steps("STEP;\n", 5_000, 5_000)
    assert_fixed("many-expansions", "build")
    assert_counts({("app.c", 4): 1, ("app.c", 10_005): 1}, "build")
