"""The fixes for binaries that were built or processed in a way that llvm-cov cannot use."""

import shutil
import struct
from pathlib import Path

import pytest

from covlint.containers.objects import open_first_object
from covlint.model import SectionRole
from tests.support.advice import (
    assert_fixed,
    extract_code_span,
    extract_flags,
    get_finding,
    get_findings,
)
from tests.support.craft import patch_bytes
from tests.support.linking import (
    EXPECTED_COUNTS,
    OBJECTS,
    PROGRAM,
    assert_correct_report,
    compile_objects,
    export_llvm_counts,
    link_and_run,
    link_program,
    list_profiles,
    run_clang,
    run_objcopy,
)
from tests.support.reports import export_standard_report, parse_line_counts, run_program
from tests.support.tools import (
    COVERAGE_FLAGS,
    SAMPLES,
    load_with_llvm_cov,
    make_indexed_profile,
    require_tool,
    run_command,
    run_llvm_cov,
    write_file,
)

SYMBOL_TABLE_OFFSET, SYMBOL_COUNT_OFFSET = 8, 12  # in the COFF header

SCALE_COUNTS = {
    position: count for position, count in EXPECTED_COUNTS.items() if position[0] == "scale.c"
}


def run_ar(*arguments):
    run_command(require_tool("ar"), *arguments)


def assert_llvm_cov_reads(rule, path, expected_counts=EXPECTED_COUNTS):
    """Assert that `path`, which is not the program, is fixed and has `expected_counts`."""
    assert_fixed(rule, path)
    assert export_llvm_counts(path).items() >= expected_counts.items()


@pytest.mark.follows_fix("no-coverage-mapping")
@pytest.mark.parametrize("coverage", [(), ("-fprofile-instr-generate",), ("-fprofile-generate",)])
def test_missing_compiler_flags_are_added(coverage):
    compile_objects(coverage=coverage)
    link_program(coverage=coverage)
    fix = get_finding("no-coverage-mapping", PROGRAM).fix
    kept_flags = () if "replace that flag" in fix else coverage
    new_flags = extract_flags(fix.partition("(Rust")[0])
    assert not set(new_flags) & set(kept_flags)

    compile_objects(coverage=[*kept_flags, *new_flags])
    link_and_run()
    assert_correct_report("no-coverage-mapping")


@pytest.mark.follows_fix("no-coverage-mapping", "counters-without-mapping")
@pytest.mark.parametrize(
    ("option", "cause"), [("--strip-all", "stripped"), ("--strip-sections", "no section headers")]
)
def test_profile_of_a_stripped_program_matches_its_original(option, cause):
    compile_objects()
    link_program()
    shutil.copy(PROGRAM, "original")
    run_objcopy(option, PROGRAM)
    run_program(PROGRAM)
    finding = get_finding("no-coverage-mapping", PROGRAM)
    assert cause in finding.cause
    assert finding.fix.startswith("pass the")
    assert finding.llvm_says in load_with_llvm_cov(PROGRAM).stderr
    assert get_finding("counters-without-mapping", "build").severity == "warning"

    assert_correct_report("counters-without-mapping", "original")
    assert get_finding("counters-without-mapping", "build", "original").severity == "note"


@pytest.mark.follows_fix("unnamed-function")
def test_split_debug_file_is_replaced_by_the_program():
    compile_objects("-g")
    link_and_run()
    run_objcopy("--only-keep-debug", PROGRAM, "app.debug")

    assert "original program" in get_finding("unnamed-function", "app.debug").fix
    assert_correct_report("unnamed-function", PROGRAM)


@pytest.mark.follows_fix("missing-names-section")
def test_debug_info_correlation_is_replaced_by_binary_correlation():
    compile_objects("-g", "-mllvm", "-profile-correlate=debug-info")
    link_and_run()
    assert get_findings("missing-section-bounds", "build") == []
    finding = get_finding("missing-names-section", PROGRAM)

    compile_objects(*extract_flags(finding.fix))
    link_and_run()
    assert_fixed(finding.rule, "build")
    exported = export_standard_report([PROGRAM], [*list_profiles(), f"--binary-file={PROGRAM}"])
    assert parse_line_counts(exported).items() >= EXPECTED_COUNTS.items()


@pytest.mark.follows_fix("dropped-records")
def test_unit_without_the_mapping_flag_is_compiled_with_it():
    compile_objects()
    run_clang("-c", "-fprofile-instr-generate", "scale.c")
    link_and_run()
    finding = get_finding("dropped-records", "build")

    run_clang("-c", "-fprofile-instr-generate", *extract_flags(finding.fix), "scale.c")
    link_and_run()
    assert_correct_report(finding.rule)


@pytest.mark.follows_fix("mixed-data-records", "mixed-formats")
def test_objects_of_two_releases_are_built_with_one():
    compile_objects()
    run_clang("-c", *COVERAGE_FLAGS, "scale.c", release=14)
    link_program()
    assert "one release of LLVM" in get_finding("mixed-data-records", PROGRAM).fix
    assert "one compiler" in get_finding("mixed-formats", PROGRAM).fix

    compile_objects()
    link_and_run()
    assert_fixed("mixed-formats", "build")
    assert_correct_report("mixed-data-records")


@pytest.mark.follows_fix("compressed-section")
def test_coverage_sections_are_excluded_from_compression():
    flags = "-fuse-ld=lld", "-Wl,--compress-sections=__llvm_cov*=zlib"
    write_file("table.c", "".join(f"int get_{n}(void) {{ return {n}; }}\n" for n in range(40)))
    compile_objects("table.c")
    link_and_run(*flags, "table.o")
    finding = get_finding("compressed-section", "build")

    link_and_run(*flags, "table.o", f"-Wl,{extract_code_span(finding, '--compress')}")
    assert_correct_report(finding.rule)


@pytest.mark.follows_fix("repeated-section")
def test_repeated_sections_are_merged_without_the_unique_option():
    compile_objects()
    link_program("-fuse-ld=lld", "-Wl,--unique")
    assert "without --unique" in get_finding("repeated-section", PROGRAM).fix

    link_and_run("-fuse-ld=lld")
    assert_correct_report("repeated-section")


@pytest.mark.follows_fix("not-an-object")
def test_wrapper_is_replaced_by_the_program():
    compile_objects()
    link_and_run()
    wrapper = write_file("wrapper", b"\x01\x02 not a program\0")

    assert "the program itself" in get_finding("not-an-object", wrapper).fix
    assert_correct_report("not-an-object", PROGRAM)


@pytest.mark.follows_fix("bitcode-object")
def test_bitcode_is_replaced_by_the_program_or_by_a_fat_object():
    compile_objects("-flto")
    link_and_run("-flto", "-fuse-ld=lld")
    finding = get_finding("bitcode-object", "scale.o")
    assert_correct_report(finding.rule, PROGRAM)

    compile_objects("-flto", extract_code_span(finding, "-ffat"))
    assert_llvm_cov_reads(finding.rule, "scale.o", SCALE_COUNTS)


@pytest.mark.follows_fix("missing-archive-member")
def test_thin_archive_is_replaced_by_a_regular_one():
    compile_objects()
    link_and_run()
    run_ar("rcT", "thin.a", *OBJECTS)
    run_ar("rc", "regular.a", *OBJECTS)
    Path("scale.o").unlink()

    assert "regular archive" in get_finding("missing-archive-member", "thin.a").fix
    assert_llvm_cov_reads("missing-archive-member", "regular.a")


@pytest.mark.follows_fix("uninstrumented-member")
def test_archive_with_an_uninstrumented_member_is_replaced_by_its_objects():
    compile_objects()
    link_and_run()
    run_clang("-c", write_file("table.c", "int table[4];\n"))
    run_ar("rc", "libscale.a", "scale.o", "table.o")

    assert "individual objects" in get_finding("uninstrumented-member", "libscale.a").fix
    assert_llvm_cov_reads("uninstrumented-member", "scale.o", SCALE_COUNTS)
    assert_correct_report("uninstrumented-member", PROGRAM)


@pytest.mark.follows_fix("misaligned-member")
def test_misaligned_member_is_read_by_a_later_release():
    archive = str(SAMPLES / "binary/archive-member-misaligned/libx.a")
    profile = make_indexed_profile(write_file("empty.proftext", ""))
    assert "LLVM 20 or later" in get_finding("misaligned-member", archive, llvm=19).fix
    assert run_llvm_cov("export", f"-instr-profile={profile}", archive, release=19).status == 1

    assert get_findings("misaligned-member", archive, llvm=20) == []
    assert load_with_llvm_cov(archive).status == 0


@pytest.mark.follows_fix("newer-format")
def test_newer_format_is_read_by_the_named_releases():
    compile_objects()
    link_and_run()
    assert "LLVM 18 or later" in get_finding("newer-format", PROGRAM, llvm=14).fix

    assert_fixed("newer-format", PROGRAM, llvm=19)
    counts = parse_line_counts(export_standard_report([PROGRAM], list_profiles(), release=19))
    assert counts.items() >= EXPECTED_COUNTS.items()


@pytest.mark.follows_fix("newer-covmapping")
def test_newer_covmapping_is_read_by_the_named_releases():
    compile_objects()
    link_and_run()
    assert run_llvm_cov("convert-for-testing", PROGRAM, "-o", "app.covmapping").status == 0
    assert "LLVM 18 or later" in get_finding("newer-covmapping", "app.covmapping", llvm=14).fix

    assert_llvm_cov_reads("newer-covmapping", "app.covmapping")


@pytest.mark.parametrize(
    ("rule", "options"),
    [
        pytest.param("universal-binary", {}, marks=pytest.mark.follows_fix("universal-binary")),
        pytest.param(
            "wrong-architecture",
            {"arch": "riscv64"},
            marks=pytest.mark.follows_fix("wrong-architecture"),
        ),
    ],
)
def test_slice_of_a_universal_binary_is_selected(rule, options):
    program = str(SAMPLES / "binary/ok-macho-fat/app")
    flags = extract_flags(get_findings(rule, program, **options)[0].fix)
    assert load_with_llvm_cov(program).status == 1

    assert get_findings(rule, program, arch=flags[1]) == []
    assert load_with_llvm_cov(program, *flags).status == 0


def compile_for_target(target, runtime_source=""):
    """Compile OBJECTS for `target`, and runtime.o, which defines what they refer to."""
    compile_objects(f"--target={target}", "-fno-PIC")
    write_file(
        "runtime.c", f"int __llvm_profile_runtime;\nvoid __main(void) {{}}\n{runtime_source}"
    )
    run_clang(f"--target={target}", "-c", "runtime.c")


def assert_exports_both_functions(rule, path):
    assert_fixed(rule, path)
    assert load_with_llvm_cov(path).stdout.count('"regions":[') == 2


@pytest.mark.follows_fix("hidden-wasm-data")
def test_wasm_module_is_linked_without_stripping():
    compile_for_target("wasm32")
    command = require_tool("wasm-ld-22"), "--no-entry", "--export-all", *OBJECTS, "runtime.o"
    run_command(*command, "--strip-all", "-o", "app.wasm")
    assert "without --strip-all" in get_finding("hidden-wasm-data", "app.wasm").fix

    run_command(*command, "-o", "app.wasm")
    assert_exports_both_functions("hidden-wasm-data", "app.wasm")


def test_wasm_module_keeps_the_names_of_dead_code():
    compile_for_target("wasm32")
    run_ar("rcS", "libscale.a", "scale.o")
    command = require_tool("wasm-ld-22"), "--no-entry", "-o", "app.wasm"
    inputs = "main.o", "runtime.o", "libscale.a"
    run_command(*command, *inputs)
    flags = extract_flags(get_finding("unnamed-function", "app.wasm").fix)

    for flag in flags:
        run_command(*command, flag, *inputs)
        assert_exports_both_functions("unnamed-function", "app.wasm")


def test_mingw_program_keeps_its_records_without_garbage_collection():
    compile_for_target("x86_64-w64-windows-gnu")
    command = require_tool("ld.lld-22"), "-m", "i386pep", "-e", "main", *OBJECTS, "runtime.o"
    run_command(*command, "--gc-sections", "-o", "app.exe")
    assert get_finding("dropped-records", "app.exe").fix == "link without --gc-sections"

    run_command(*command, "-o", "app.exe")
    assert get_findings("dropped-records", "app.exe") == []
    assert open_first_object("app.exe").get_sections(SectionRole.COVFUN).total_size > 0


def link_pe(runtime_source, *flags):
    compile_for_target("x86_64-pc-windows-msvc", runtime_source)
    options = "/entry:main", "/subsystem:console", "/nodefaultlib", "/out:app.exe"
    run_command(require_tool("lld-link-22"), *options, *flags, *OBJECTS, "runtime.o")


def link_pe_with_symbols():
    link_pe('__attribute__((section(".lprfn$A"))) const char sentinel = 0;\n', "/debug:symtab")


def overwrite_coff_header(field_offset, replacement):
    contents = Path("app.exe").read_bytes()
    header_offset = struct.unpack_from("<I", contents, 0x3C)[0] + len(b"PE\0\0")
    Path("app.exe").write_bytes(patch_bytes(contents, header_offset + field_offset, replacement))


def assert_partly_checked(path, defect):
    finding = get_finding("incomplete-check", path)
    assert load_with_llvm_cov(path).stdout.count('"regions":[') == 2
    assert defect in finding.cause
    assert finding.fix.startswith("link it again")


@pytest.mark.parametrize("field_offset", [SYMBOL_TABLE_OFFSET, SYMBOL_COUNT_OFFSET])
def test_pe_with_symbols_past_the_end_is_linked_again(field_offset):
    link_pe_with_symbols()
    overwrite_coff_header(field_offset, struct.pack("<I", 1 << 24))
    assert_partly_checked("app.exe", "the string table")

    link_pe_with_symbols()
    assert_exports_both_functions("incomplete-check", "app.exe")


def test_pe_with_an_unterminated_string_table_is_checked_in_part():
    link_pe_with_symbols()
    Path("app.exe").write_bytes(Path("app.exe").read_bytes().rstrip(b"\0").ljust(1 << 16, b"x"))
    assert_partly_checked("app.exe", "not null-terminated")


def test_pe_with_a_stale_offset_and_no_symbols_is_checked_in_full():
    link_pe_with_symbols()
    overwrite_coff_header(SYMBOL_TABLE_OFFSET, struct.pack("<II", 1 << 24, 0))
    assert_exports_both_functions("incomplete-check", "app.exe")


def test_wasm_module_with_a_malformed_build_id_is_linked_again():
    compile_for_target("wasm32")
    flags = "--no-entry", "--export-all", "--build-id=0x0102", "-o", "app.wasm"
    command = require_tool("wasm-ld-22"), *flags, *OBJECTS, "runtime.o"
    run_command(*command)
    contents = Path("app.wasm").read_bytes()
    Path("app.wasm").write_bytes(contents.replace(b"build_id\x02", b"build_id\x7f"))
    assert_partly_checked("app.wasm", "127")

    run_command(*command)
    assert_exports_both_functions("incomplete-check", "app.wasm")


@pytest.mark.follows_fix("names-without-sentinel")
def test_sentinel_is_added_to_the_names_of_a_pe():
    link_pe("")
    section_name = get_finding("names-without-sentinel", "app.exe").fix.split()[-1]

    link_pe(f'__attribute__((section("{section_name}"))) const char sentinel = 0;\n')
    assert_exports_both_functions("names-without-sentinel", "app.exe")
