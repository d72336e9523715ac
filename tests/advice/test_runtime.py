"""The fixes for each way of linking without a working profile runtime."""

import shlex
from pathlib import Path

import pytest

from tests.support.advice import (
    assert_counts,
    assert_fixed,
    extract_code_span,
    extract_code_spans,
    get_finding,
    run_printed_command,
)
from tests.support.linking import (
    MAIN_SOURCE,
    OBJECTS,
    PROGRAM,
    assert_correct_report,
    clear_build_directory,
    compile_objects,
    link_and_run,
    link_program,
    run_clang,
)
from tests.support.reports import run_program
from tests.support.tools import COVERAGE_FLAGS, require_tool, run_command, write_file

RULE = "missing-profile-runtime"
HOOK_DEFINITION = "int __llvm_profile_runtime;\n"
RUST_LIBRARY = """\
#[no_mangle]
pub extern "C" fn scale_value(value: i32) -> i32 {
    2 * value
}
"""
RUST_MAIN = "fn main() {\n    scale::scale_value(1);\n}\n"


def find_runtime_archive(advice):
    """Return the archive that the printed clang command lists."""
    Path("x.o").touch()
    output = run_printed_command(advice, "clang").stderr
    return next(word for word in shlex.split(output) if "libclang_rt.profile" in word)


def run_rustc(*arguments):
    run_command(require_tool("rustc"), "--edition=2021", *arguments)


@pytest.mark.follows_fix("missing-profile-runtime")
def test_missing_link_flag_is_fixed_for_clang_and_for_gcc():
    compile_objects()
    link_and_run(coverage=())
    finding = get_finding(RULE, "build")

    link_and_run(coverage=[extract_code_span(finding, "-fprofile-instr-generate")])
    assert_correct_report(RULE)

    clear_build_directory()
    hook_flag, archive = extract_code_span(finding, "-Wl,-u"), find_runtime_archive(finding)
    run_command(require_tool("gcc"), hook_flag, *OBJECTS, archive, "-o", PROGRAM)
    run_program(PROGRAM)
    assert_correct_report(RULE)


def test_requested_hook_is_not_advised_again():
    compile_objects()
    link_and_run("-Wl,-u,__llvm_profile_runtime", coverage=())
    finding = get_finding(RULE, "build")
    assert "-Wl,-u" not in finding.fix

    link_and_run("-Wl,-u,__llvm_profile_runtime", find_runtime_archive(finding), coverage=())
    assert_correct_report(RULE)


@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_hook_that_a_library_exports_is_hidden(linker):
    def link_with_library(attribute):
        write_file("hook.c", f"{attribute} {HOOK_DEFINITION}int library_version;\n")
        run_clang("-shared", "-fPIC", "hook.c", "-o", "libhook.so")
        link_and_run(f"-fuse-ld={linker}", "-L.", "-lhook", "-Wl,-rpath,$ORIGIN/..")

    compile_objects()
    link_with_library("")
    finding = get_finding(RULE, "build")
    assert "libhook.so exports __llvm_profile_runtime" in finding.cause

    link_with_library(extract_code_span(finding, "visibility"))
    assert_fixed(RULE, "build", allowed=["uninstrumented-library"])
    assert list(Path("build/profiles").iterdir())


def test_program_that_defines_the_hook_writes_its_profile_explicitly():
    compile_objects()
    run_clang("-c", write_file("hook.c", HOOK_DEFINITION))
    link_and_run("hook.o")
    initialize_call, write_call = extract_code_spans(get_finding(RULE, "build"))

    source = f"""{HOOK_DEFINITION}
void __llvm_profile_initialize_file(void);
int __llvm_profile_write_file(void);
__attribute__((constructor)) static void start(void) {{ {initialize_call}; }}
__attribute__((destructor)) static void stop(void) {{ {write_call}; }}
"""
    run_clang("-c", *COVERAGE_FLAGS, write_file("hook.c", source))
    link_and_run("hook.o")
    assert_fixed(RULE, "build", allowed=["destructor-after-write"])
    assert list(Path("build/profiles").iterdir())


def test_gcc_links_the_runtime_of_a_rust_static_library():
    def link_with_gcc(*flags):
        clear_build_directory()
        run_command(require_tool("gcc"), "main.c", "libscale.a", *flags, "-Wl,-S", "-o", PROGRAM)
        run_program(PROGRAM)

    write_file("main.c", MAIN_SOURCE)
    run_rustc(
        "-Cinstrument-coverage", "--crate-type=staticlib", write_file("scale.rs", RUST_LIBRARY)
    )
    link_with_gcc()
    finding = get_finding(RULE, "build")
    assert "-fprofile-instr-generate" not in finding.fix

    link_with_gcc(extract_code_span(finding, "-Wl,-u"))
    assert_fixed(RULE, "build", ignore_filename_regex=["main.c"])
    assert_counts({("scale.rs", 3): 2}, "build", ignore_filename_regex=["main.c"])


def test_rustc_links_the_runtime_of_an_instrumented_final_crate():
    def link_with_rustc(*flags):
        clear_build_directory()
        run_rustc("main.rs", "--extern=scale=libscale.rlib", *flags, "-o", PROGRAM)
        run_program(PROGRAM)

    write_file("main.rs", RUST_MAIN)
    run_rustc("-Cinstrument-coverage", "--crate-type=rlib", write_file("scale.rs", RUST_LIBRARY))
    link_with_rustc()
    finding = get_finding(RULE, "build")

    link_with_rustc(*extract_code_spans(finding))
    assert_fixed(RULE, "build")
    assert_counts({("scale.rs", 3): 1}, "build")


@pytest.mark.parametrize(("linker", "optimization"), [("bfd", "-O0"), ("lld", "-O2")])
def test_runtime_before_the_objects_is_moved_after_them(linker, optimization):
    def run_in_continuous_mode():
        return run_command(f"./{PROGRAM}", env={"LLVM_PROFILE_FILE": pattern})

    pattern = "build/%m-%p%c.profraw"
    compile_objects(optimization, "-mllvm", "-runtime-counter-relocation")
    archive = find_runtime_archive("`clang -fprofile-instr-generate -### x.o`")
    flags = f"-fuse-ld={linker}", "-Wl,-u,__llvm_profile_runtime"
    link_program(*flags, objects=[archive, *OBJECTS], coverage=())
    assert "__llvm_profile_counter_bias" in run_in_continuous_mode().stderr
    finding = get_finding("continuous-without-relocation", "build", pattern=pattern)
    assert "after the objects" in finding.fix
    assert "-runtime-counter-relocation" not in finding.fix

    link_program(*flags, objects=[*OBJECTS, archive], coverage=())
    run_in_continuous_mode()
    assert_fixed(finding.rule, "build", pattern=pattern)
    assert_correct_report(finding.rule)
