"""The fixes for linker scripts that rename, zero-fill or pad coverage sections."""

import pytest

import covlint
from tests.support.advice import assert_fixed, extract_code_span, get_finding, get_findings
from tests.support.checks import get_rule_names
from tests.support.linking import (
    EXPECTED_COUNTS,
    OBJECTS,
    PROGRAM,
    assert_correct_report,
    compile_objects,
    export_llvm_counts,
    link_and_run,
    link_program,
    run_clang,
    write_linker_script,
)
from tests.support.tools import COVERAGE_FLAGS, write_file

COUNTERS, DATA, NAMES = "__llvm_prf_cnts", "__llvm_prf_data", "__llvm_prf_names"
BITMAP, COVMAP, COVFUN = "__llvm_prf_bits", "__llvm_covmap", "__llvm_covfun"
SINGLE_BYTE_FLAGS = ("-mllvm", "-enable-single-byte-coverage")
SINGLE_BYTE_COUNTS = {position: min(count, 1) for position, count in EXPECTED_COUNTS.items()}


def format_renamed(*sections):
    """Return an output section with another name that contains `sections`."""
    return f".extra : {{ {' '.join(f'KEEP(*({section}))' for section in sections)} }}"


def format_bounded(*sections):
    """Return an output section with another name that contains `sections` and their bounds."""
    statements = (
        f". = ALIGN(8); __start_{section} = .; KEEP(*({section})) __stop_{section} = .;"
        for section in sections
    )
    return f".extra : {{ {' '.join(statements)} }}"


def format_noload(section):
    return f"{section} (NOLOAD) : {{ KEEP(*({section})) }}"


def make_case(rule, statements, *flags):
    return pytest.param(rule, statements, flags, marks=pytest.mark.follows_fix(rule))


@pytest.mark.parametrize(
    ("rule", "statements", "flags"),
    [
        make_case("missing-section-bounds", format_renamed(COUNTERS, DATA)),
        make_case("missing-section-bounds", format_renamed(COUNTERS, DATA), "-fuse-ld=lld", "-s"),
        make_case(
            "missing-section-bounds", format_renamed(COUNTERS, DATA), "-Wl,-s,--build-id=none"
        ),
        make_case("missing-section-bounds", format_renamed(COUNTERS), "-Wl,--gc-sections"),
        make_case("missing-section-bounds", f"/DISCARD/ : {{ *({DATA}) }}", "-fuse-ld=lld"),
        make_case("zero-filled-section", format_noload(DATA)),
        make_case("zero-filled-section", format_noload(NAMES)),
        make_case("zero-filled-section", format_noload(COVMAP), "-fuse-ld=lld"),
        make_case("zero-filled-section", format_noload(COVFUN)),
        make_case("no-coverage-mapping", format_renamed(COVMAP, COVFUN), "-s"),
        make_case("no-coverage-mapping", format_renamed(COVFUN, COVMAP), "-fuse-ld=lld"),
        make_case("dropped-records", format_renamed(COVFUN)),
        make_case("missing-names-section", format_renamed(NAMES)),
        make_case("missing-names-section", format_bounded(NAMES)),
        make_case(
            "empty-covmap", f"{COVMAP} : {{ x = .; }} /DISCARD/ : {{ *({COVMAP}) }}", "-fuse-ld=lld"
        ),
        make_case("malformed-unit-header", f"{COVMAP} : {{ *({COVMAP}) . = ALIGN(8) + 8; }}"),
        make_case("malformed-file-list", f"{COVMAP} : {{ *({COVMAP}) . += 64; }}"),
        make_case("stray-record-bytes", f"{COVFUN} : {{ *({COVFUN}) . += 64; }}"),
        make_case("empty-name", f"{NAMES} : {{ . += 8; *({NAMES}) }}"),
    ],
)
def test_printed_output_sections_restore_the_counts(rule, statements, flags):
    compile_objects()
    link_and_run(write_linker_script(statements, after=".bss"), *flags)
    printed_statements = extract_code_span(get_finding(rule, "build"), "KEEP")

    link_and_run(write_linker_script(printed_statements), *flags)

    assert_correct_report(rule)


def test_missing_bounds_make_llvm_cov_report_no_execution():
    compile_objects()
    link_and_run(write_linker_script(format_renamed(COUNTERS, DATA)))

    assert get_rule_names("build") == get_rule_names(PROGRAM) == ["missing-section-bounds"]
    assert set(export_llvm_counts().values()) == {0}
    with pytest.raises(covlint.CovlintError, match=f"{PROGRAM} has no {COUNTERS}"):
        covlint.report(["build"], jobs=0)


@pytest.mark.parametrize("flags", [(), ("-fuse-ld=lld", "-s")])
def test_bounds_in_the_script_replace_the_section_names(flags):
    compile_objects()
    link_and_run(write_linker_script(format_bounded(COUNTERS, DATA)), *flags)

    assert_correct_report("missing-section-bounds")
    assert get_rule_names(PROGRAM) == []


def test_bitmaps_need_bounds_too():
    compile_objects("-fcoverage-mcdc")
    link_and_run(write_linker_script(format_renamed(BITMAP)))
    assert BITMAP in get_finding("missing-section-bounds", "build").message
    assert get_rule_names(PROGRAM) == ["missing-section-bounds"]

    link_and_run(write_linker_script(format_bounded(BITMAP)))
    assert_correct_report("missing-section-bounds")


def test_shared_library_without_bounds_is_reported():
    compile_objects()
    script_flag = write_linker_script(format_renamed(COUNTERS, DATA))
    run_clang(*COVERAGE_FLAGS, "-shared", "scale.o", script_flag, "-o", "libscale.so")

    assert get_rule_names("libscale.so") == ["missing-section-bounds"]


def test_collected_counters_of_dead_code_are_not_blamed_on_a_script():
    compile_objects("-ffunction-sections")
    run_clang("-c", write_file("empty.c", "int main(void) { return 0; }\n"))
    link_and_run("-fuse-ld=lld", "-Wl,--gc-sections", objects=["empty.o", "scale.o"])

    assert get_findings("missing-section-bounds", "build") == []


def test_program_with_every_section_renamed_is_not_skipped():
    compile_objects()
    statements = format_bounded(COUNTERS, DATA, NAMES, "__llvm_prf_vnds")
    link_and_run(write_linker_script(f"{statements} .cov : {{ *({COVMAP}) *({COVFUN}) }}"))
    printed_statements = extract_code_span(get_finding("no-coverage-mapping", "build"), "KEEP")

    link_and_run(write_linker_script(f"{format_bounded(COUNTERS, DATA)} {printed_statements}"))
    assert_correct_report("no-coverage-mapping")


def test_renamed_mapping_names_its_output_sections():
    compile_objects()
    statements = f".cov_a 0 (INFO) : {{ *({COVMAP}) }} .cov_b 0 (INFO) : {{ *({COVFUN}) }}"
    link_and_run(write_linker_script(statements, after=".comment"))
    finding = get_finding("no-coverage-mapping", "build")

    assert f"{COVMAP} is in .cov_a, and {COVFUN} is in .cov_b" in finding.cause
    assert "-fcoverage-mapping" not in finding.fix


@pytest.mark.follows_fix("zero-filled-counters")
@pytest.mark.parametrize("flags", [(), ("-fuse-ld=lld", "-s")])
def test_zero_filled_single_byte_counters_are_restored_by_either_fix(flags):
    compile_objects(*SINGLE_BYTE_FLAGS)
    link_and_run(write_linker_script(format_noload(COUNTERS), after=".bss"), *flags)
    finding = get_finding("zero-filled-counters", "build")
    assert (finding.severity, set(export_llvm_counts().values())) == ("warning", {1})

    startup = f"""\
void __llvm_profile_reset_counters(void);
__attribute__((constructor)) static void start(void) {{ {extract_code_span(finding, "reset")}; }}
"""
    run_clang("-c", write_file("startup.c", startup))
    link_and_run("-Wl,-T,layout.ld", *flags, objects=[*OBJECTS, "startup.o"])
    assert_fixed(finding.rule, "build", allowed=["uninstrumented-source"])
    assert export_llvm_counts().items() >= SINGLE_BYTE_COUNTS.items()

    link_and_run(write_linker_script(extract_code_span(finding, "KEEP")), *flags)
    assert_correct_report(finding.rule, expected_counts=SINGLE_BYTE_COUNTS)


def test_zero_filled_single_byte_counters_without_a_profile_are_a_note():
    compile_objects(*SINGLE_BYTE_FLAGS)
    link_program(write_linker_script(format_noload(COUNTERS), after=".bss"))

    assert get_finding("zero-filled-counters", "build").severity == "note"


def test_zero_filled_ordinary_counters_are_valid():
    compile_objects()
    link_and_run(write_linker_script(format_noload(COUNTERS), after=".bss"))

    assert_correct_report("zero-filled-counters")
