"""Defects for which llvm-cov exits 0 with wrong counts, each verified in a real report."""

import re
from pathlib import Path

import pytest

import covlint
from tests.support import craft, programs, tools
from tests.support.checks import get_rule_names, get_single_finding, run_check
from tests.support.tools import (
    collect_profile,
    compile_with_clang,
    export_call_counts,
    make_indexed_profile,
)

WEAK_HOOK = "__attribute__((weak)) int hook(int x) { return x; }\n"
CALLS_HOOK = "int hook(int);\nint main(void) { return hook(0); }\n"
BIT_60 = 1 << 60


def measure_call_counts(program, *objects):
    return export_call_counts(
        program,
        *(f"-object={path}" for path in objects),
        profile=make_indexed_profile(collect_profile(program)),
    )


@pytest.mark.parametrize(
    "strong_source", ["int hook(int x) { if (x) x++; return x; }", "int hook(int x) { return -x; }"]
)
def test_weak_default_linked_first_hides_the_override(strong_source):
    compile_with_clang(
        "app", {"default.c": WEAK_HOOK, "strong.c": strong_source, "main.c": CALLS_HOOK}
    )
    finding = get_single_finding("app")

    assert (finding.rule, finding.severity, finding.function) == (
        "overridden-function",
        "error",
        "hook",
    )
    assert tools.export_functions("app")["hook"]["filenames"][0].endswith("default.c")


def test_weak_default_linked_last_has_no_findings():
    compile_with_clang(
        "app",
        {
            "strong.c": "int hook(int x) { if (x) x++; return x; }",
            "default.c": WEAK_HOOK,
            "main.c": CALLS_HOOK,
        },
    )

    assert get_rule_names("app") == []
    assert measure_call_counts("app")["hook"] == 1


def test_two_weak_definitions_double_the_counts():
    compile_with_clang("app", {"a.c": WEAK_HOOK, "b.c": WEAK_HOOK, "main.c": CALLS_HOOK})

    assert get_single_finding("app").rule == "counted-twice"
    assert measure_call_counts("app")["hook"] == 2


def make_static_sources(net_step, disk_step, header=""):
    include = '#include "../shared.h"'
    return {
        "shared.h": header,
        "net/util.c": f"{include}\n{net_step}\nint net(void) {{ return step(1); }}\n",
        "disk/util.c": f"{include}\n{disk_step}\nint disk(void) {{ return step(0); }}\n",
        "main.c": "int disk(void);\nint main(void) { return disk(); }\n",
    }


@pytest.mark.parametrize("disk_body", ["return x * 2;", "if (x) x--; return x;"])
def test_statics_in_files_with_the_same_basename_collide(disk_body):
    compile_with_clang(
        "app",
        make_static_sources(
            "static int step(int x) { return x + 1; }", f"static int step(int x) {{ {disk_body} }}"
        ),
    )

    assert (get_single_finding("app").rule, get_single_finding("app").symbol) == (
        "colliding-statics",
        "util.c:step",
    )
    assert tools.export_functions("app")["util.c:step"]["filenames"][0].endswith("net/util.c")


def test_static_from_one_header_does_not_collide():
    compile_with_clang(
        "app", make_static_sources("", "", header="static int step(int x) { return x; }")
    )

    assert get_rule_names("app") == []
    assert measure_call_counts("app")["util.c:step"] == 1


def test_c99_inline_function_with_two_sets_of_counters_has_no_findings():
    sources = {
        "f.h": "inline int f(int x) { return x ? 2 : 0; }",
        "f.c": '#include "f.h"\nextern int f(int);',
        "main.c": '#include "f.h"\nint main(int c, char **v) { return f(c - 1); }',
    }
    compile_with_clang("app", sources, "-O2")

    assert get_rule_names("app", collect_profile("app")) == []
    assert measure_call_counts("app")["f"] == 1


def test_functions_of_system_macros_have_counters_but_need_no_record():
    tools.write_file("sys/make.h", "#define MAKE(name) int name(int a) { return a ? 2 : 0; }\n")
    compile_with_clang(
        "app",
        {"main.c": "#include <make.h>\nMAKE(made)\nint main(void) { return made(0); }"},
        "-isystem",
        "sys",
    )

    assert get_rule_names("app", collect_profile("app")) == []


def test_object_without_the_mapping_flag_drops_its_records():
    compile_with_clang(
        "lib.o",
        {"lib.c": "int hook(int x) { return x; }"},
        "-c",
        coverage=["-fprofile-instr-generate"],
    )
    compile_with_clang("app", {"main.c": CALLS_HOOK}, "lib.o")
    finding = get_single_finding("app")

    assert (finding.rule, finding.severity, finding.function) == (
        "dropped-records",
        "warning",
        "hook",
    )
    assert set(measure_call_counts("app")) == {"main"}


def test_two_programs_with_one_main_share_their_counts():
    for name in ("one", "two"):
        compile_with_clang(name, {f"{name}.c": "int main(void) { return 0; }"})

    assert get_single_finding("one", "two").rule == "same-name-and-hash"
    assert export_call_counts("two", profile=make_indexed_profile(collect_profile("one"))) == {
        "main": 1
    }


def test_function_built_two_ways_reports_only_the_first_build():
    source = {
        "app.c": "int main(int c, char **v) {\n#ifdef STRICT\nif (c > 5) return 1;\n"
        "#endif\nreturn 0; }"
    }
    compile_with_clang("loose", source)
    compile_with_clang("strict", source, "-DSTRICT")
    profile = make_indexed_profile(collect_profile("loose"), collect_profile("strict"))

    assert get_single_finding("loose", "strict").rule == "built-two-ways"
    assert export_call_counts("loose", "-object=strict", profile=profile) == {"main": 1}


def test_build_directory_with_objects_and_their_program_has_no_findings():
    for name, text in programs.CPP.items():
        tools.write_file(name, text)
    tools.run_command(
        tools.require_tool("clang++-22"), *tools.COVERAGE_FLAGS, "-c", "one.cpp", "two.cpp"
    )
    tools.run_command("clang++-22", *tools.COVERAGE_FLAGS, "one.o", "two.o", "-o", "app")
    tools.write_file(
        "libone.a",
        craft.make_archive({"one.o": Path("one.o").read_bytes(), "plain.o": craft.make_elf([])}),
    )
    compile_with_clang(
        "CMakeFiles/3.25.1/CompilerIdC/a.out",
        {"CMakeFiles/3.25.1/CompilerIdC/id.c": "int main(void) { return 0; }"},
    )
    make_indexed_profile(collect_profile("app"))
    report = run_check(".")

    assert report.findings == []
    assert [
        checked_input.member
        for checked_input in report.inputs
        if checked_input.verdict == "skipped"
    ] == ["plain.o"]


@pytest.mark.parametrize(("real_hash", "expected_count"), [(BIT_60 | 5, 0), (5, 3)])
def test_placeholder_hides_a_real_record_with_bit_60(real_hash, expected_count):
    tools.write_file("lib.o", craft.make_binary([craft.make_placeholder("pick")]))
    tools.write_file("app.o", craft.make_binary([craft.make_function("pick", hash=real_hash)]))
    profile = make_indexed_profile(
        tools.write_file("a.profraw", craft.make_raw_profile([("pick", real_hash, [3])]))
    )

    assert export_call_counts("lib.o", "-object=app.o", profile=profile) == {"pick": expected_count}
    assert get_rule_names("lib.o", "app.o", profile) == [
        "harmless-mismatch" if expected_count else "placeholder-hides-function"
    ]
    assert (
        get_rule_names(
            "lib.o", "app.o", llvm=14 if not expected_count else 22, ignore=["newer-format"]
        )
        == []
    )
    assert export_call_counts("app.o", "-object=lib.o", profile=profile) == {"pick": 3}
    assert get_rule_names("app.o", "lib.o") == []


def write_binary_with_data_records(parse_mapping, *records):
    return tools.write_file(
        "app.o",
        craft.make_binary_with_mapping(
            parse_mapping, prf_data=craft.make_data_record("main") + b"".join(records)
        ),
    )


def test_region_with_an_out_of_range_counter_drops_its_function():
    write_binary_with_data_records(
        craft.make_mapping([craft.make_code_region(craft.encode_counter(2))]),
        craft.make_data_record("parse", counters=2),
    )
    profile = make_indexed_profile(
        tools.write_file(
            "a.profraw", craft.make_raw_profile([("main", 0x18, [1]), ("parse", 0x18, [1, 1])])
        )
    )

    assert get_single_finding("app.o", profile).rule == "missing-counters"
    assert set(export_call_counts("app.o", profile=profile)) == {"main"}


def test_counter_of_an_unused_expression_is_not_needed():
    body = craft.make_mapping(
        [craft.make_code_region()], expressions=[(craft.encode_counter(9), 0)]
    )
    profile = make_indexed_profile(
        tools.write_file(
            "a.profraw", craft.make_raw_profile([("main", 0x18, [1]), ("parse", 0x18, [1])])
        )
    )

    assert (
        get_rule_names(
            write_binary_with_data_records(body, craft.make_data_record("parse")), profile
        )
        == []
    )
    assert set(export_call_counts("app.o", profile=profile)) == {"main", "parse"}


def test_hash_mismatch_between_mapping_and_data_record_is_reported():
    write_binary_with_data_records(
        craft.make_mapping([craft.make_code_region()]), craft.make_data_record("parse", hash=0x99)
    )
    profile = make_indexed_profile(
        tools.write_file(
            "a.profraw", craft.make_raw_profile([("main", 0x18, [1]), ("parse", 0x99, [1])])
        )
    )
    finding = get_single_finding("app.o", profile)

    assert finding.rule == "hash-disagrees"
    assert (
        finding.llvm_says
        in tools.run_llvm_cov("report", "app.o", f"-instr-profile={profile}").stderr
    )


def test_undersized_bitmap_crashes_llvm_cov():
    body = craft.make_mapping(
        [
            craft.make_code_region(),
            craft.make_decision_region(2**31, 1),
            craft.make_condition_region(1),
        ]
    )
    profile = make_indexed_profile(
        tools.write_file("a.profraw", craft.make_raw_profile([("parse", 0x18, [1])]))
    )

    assert (
        get_single_finding(
            write_binary_with_data_records(body, craft.make_data_record("parse", bitmap_bytes=1))
        ).rule
        == "bitmap-too-small"
    )
    assert tools.run_llvm_cov("report", "app.o", f"-instr-profile={profile}").outcome == "crashes"


def test_binary_with_a_corrupt_data_record_is_skipped_and_exits_2():
    write_binary_with_data_records(
        craft.make_mapping([craft.make_code_region()]), craft.make_data_record("parse", counters=0)
    )
    profile = tools.write_file(
        "a.profraw", craft.make_raw_profile([("main", 0x18, [1]), ("parse", 0x18, [])])
    )

    report = covlint.check("app.o", jobs=0, ignore=["unreadable-data-records"])

    assert ([checked_input.verdict for checked_input in report.inputs], report.exit_status()) == (
        ["skipped"],
        2,
    )
    assert "has a data record that is corrupt" in report.failures[0].message
    assert tools.merge_profiles("out", profile).outcome == "rejected"


def test_objects_from_two_releases_write_a_profile_that_does_not_merge():
    compile_with_clang(
        "app",
        {"main.c": "int clamp(int, int);\nint main(void) { return clamp(0, 1); }"},
        tools.SAMPLES / "binary/ok-clang23-wide-data/lib.o",
        "-no-pie",
    )

    assert get_single_finding("app", ignore=["missing-source"]).rule == "mixed-data-records"
    assert tools.merge_profiles("out", collect_profile("app")).outcome == "rejected"


def test_mismatched_functions_match_the_llvm_cov_dump():
    compile_with_clang(
        "libone.so",
        {name: programs.CPP[name] for name in ("sign.h", "one.cpp")},
        "-shared",
        "-fPIC",
    )
    sources = {"two.cpp": programs.CPP["two.cpp"]}
    compile_with_clang("app", sources, "-L.", "-lone", "-Wl,-rpath,$ORIGIN,--build-id")
    profile = make_indexed_profile(collect_profile("app"))
    compile_with_clang(
        "app",
        {"two.cpp": sources["two.cpp"].replace("v = 0;", "if (v) v = 0;")},
        "-L.",
        "-lone",
        "-Wl,--build-id",
    )

    dump = tools.run_llvm_cov(
        "report", "-dump", "app", "-object=libone.so", f"-instr-profile={profile}"
    )
    dumped_symbols = set(
        re.findall(r"hash-mismatch: No profile record found for '(.+?)'", dump.stdout + dump.stderr)
    )
    findings_by_symbol = {
        finding.symbol: finding
        for finding in run_check("app", "libone.so", profile).findings
        if finding.rule.endswith(("mismatch", "mismatched-function"))
    }

    assert set(findings_by_symbol) == dumped_symbols
    assert {
        finding.function: (finding.severity, finding.line)
        for finding in findings_by_symbol.values()
    } == {
        "Box::~Box()": ("error", 3),
        "sign(int)": ("note", 1),
    }


def test_mismatch_in_bit_60_causes_no_llvm_cov_warning():
    tools.write_file("app.o", craft.make_binary())
    profile = make_indexed_profile(
        tools.write_file(
            "a.profraw", craft.make_raw_profile([("main", 0x18, [1]), ("parse", BIT_60, [7])])
        )
    )

    assert (
        get_single_finding("app.o", profile).rule,
        get_single_finding("app.o", profile).line,
    ) == ("silent-mismatch", 7)
    assert export_call_counts("app.o", profile=profile)["parse"] == 0
    assert (
        "mismatched"
        not in tools.run_llvm_cov("report", "app.o", f"-instr-profile={profile}").stderr
    )


def test_profile_with_too_few_counts_drops_the_function():
    tools.write_file(
        "app.o",
        craft.make_binary_with_mapping(
            craft.make_mapping([craft.make_code_region(craft.encode_counter(1))])
        ),
    )
    profile = make_indexed_profile(
        tools.write_file("a.profraw", craft.make_raw_profile([("parse", 0x18, [7])]))
    )

    assert get_single_finding("app.o", profile).rule == "too-few-counts"
    assert set(export_call_counts("app.o", profile=profile)) == {"main"}


@pytest.mark.parametrize("has_forward_reference", [True, False])
def test_negative_count_is_reported_at_its_line(has_forward_reference):
    difference, total = (
        (craft.encode_counter(0), craft.encode_counter(1)),
        (craft.encode_counter(2),),
    )
    expressions = (
        [(craft.encode_subtraction(1), *total), difference]
        if has_forward_reference
        else [difference, (craft.encode_subtraction(0), *total)]
    )
    regions = [
        craft.make_code_region(span=(1, 1, 9, 2)),
        craft.make_code_region(
            craft.encode_addition(0 if has_forward_reference else 1), (4, 3, 1, 9)
        ),
    ]
    tools.write_file(
        "app.o",
        craft.make_binary_with_mapping(craft.make_mapping(regions, expressions=expressions)),
    )
    raw_profile = tools.write_file(
        "a.profraw", craft.make_raw_profile([("parse", 0x18, [2, 7, 1])])
    )
    finding = get_single_finding("app.o", raw_profile, make_indexed_profile(raw_profile))

    assert (finding.rule, finding.line) == ("negative-count", 5)
    assert (
        f"DA:5,{2**64 - 4}"
        in tools.run_llvm_cov(
            "export", "-format=lcov", "app.o", "-instr-profile=all.profdata"
        ).stdout
    )


def test_negative_count_is_not_reported_if_the_merged_sum_is_positive():
    body = craft.make_mapping(
        [craft.make_code_region(craft.encode_subtraction(0))],
        expressions=[(craft.encode_counter(0), craft.encode_counter(1))],
    )
    tools.write_file("app.o", craft.make_binary_with_mapping(body))
    raw_profiles = [
        tools.write_file(f"{n}.profraw", craft.make_raw_profile([("parse", 0x18, counts)]))
        for n, counts in enumerate([[1, 2], [9, 0]])
    ]

    assert get_rule_names("app.o", raw_profiles[0]) == ["negative-count"]
    assert get_rule_names("app.o", *raw_profiles) == []


def test_stale_profile_with_the_same_hash_is_detected_by_build_id():
    compile_with_clang(
        "app", {"app.c": "int main(int c, char **v) { return c > 5; }"}, "-Wl,--build-id"
    )
    profile = make_indexed_profile(collect_profile("app"))
    compile_with_clang(
        "app", {"app.c": "int main(int c, char **v) { return c > 0; }"}, "-Wl,--build-id"
    )

    assert (
        get_single_finding("app", profile).rule
        == get_single_finding("app", "app.profraw").rule
        == "stale-profile"
    )
    assert (
        "Missing binary ID"
        in tools.run_llvm_cov(
            "report", "--check-binary-ids", "app", f"-instr-profile={profile}"
        ).stderr
    )


def test_unmatched_inputs_are_reported_only_with_both_binaries_and_profiles():
    compile_with_clang("app", {"app.c": programs.C}, "-Wl,--build-id")
    compile_with_clang("libidle.so", {"idle.c": "int idle(void) { return 1; }"}, "-shared", "-fPIC")
    orphan_profile = tools.write_file(
        "other.profraw", craft.make_raw_profile([("other", 1, [1])], build_id=b"12345678")
    )
    app_profile = collect_profile("app")

    assert get_rule_names("app", "libidle.so") == get_rule_names(app_profile, orphan_profile) == []
    assert sorted(get_rule_names("app", "libidle.so", app_profile, orphan_profile)) == [
        "orphan-profile",
        "unprofiled-binary",
    ]
    assert export_call_counts(
        "libidle.so", profile=make_indexed_profile(app_profile, orphan_profile)
    ) == {"idle": 0}
