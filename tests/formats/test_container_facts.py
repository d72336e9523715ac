"""The libraries, calls, code and profile runtime that are read from a container."""

from pathlib import Path

import pytest

from covlint.containers.objects import open_objects
from covlint.containers.view import View
from tests.support import tools
from tests.support.checks import get_outcome, get_rule_names, run_check

MAIN = {"app.c": "int main(void) { return 0; }"}
LIBRARY = {"lib.c": "int scale(int x) { return 2 * x; }"}
CALLER = {"app.c": "int scale(int);\nint main(void) { return scale(1); }"}
DARWIN = ("-target", "arm64-apple-macos13", "-fuse-ld=lld", "-nostdlib")
WINDOWS = ("-target", "x86_64-pc-windows-msvc", "-fuse-ld=lld", "-nostdlib")


def read_container(path):
    [opened_object] = open_objects(path, View.open_file(path))
    assert opened_object.defect_message is None
    return opened_object.container


def compile_uninstrumented(output, sources, *flags):
    return tools.compile_with_clang(output, sources, *flags, coverage=())


@pytest.mark.parametrize("keeps_section_table", [True, False])
def test_elf_library_dependencies_are_read(keeps_section_table):
    compile_uninstrumented("lib.so", LIBRARY, "-shared", "-Wl,-soname,libscale.so.1")
    compile_uninstrumented("app", CALLER, "lib.so", "-Wl,-rpath,$ORIGIN:/opt/lib")
    for path in () if keeps_section_table else ("lib.so", "app"):
        tools.run_command(tools.require_tool("llvm-objcopy-22"), "--strip-sections", path)
    library, program = read_container("lib.so"), read_container("app")

    assert (library.soname, library.shared_library) == ("libscale.so.1", True)
    assert (program.shared_library, program.has_code) == (False, True)
    assert program.needed_libraries == ("libscale.so.1", "libc.so.6")
    assert program.search_paths == ("$ORIGIN", "/opt/lib")


def test_mach_o_library_dependencies_are_read():
    compile_uninstrumented(
        "lib.dylib", LIBRARY, *DARWIN, "-shared", "-Wl,-install_name,@rpath/lib.dylib"
    )
    compile_uninstrumented("app", CALLER, *DARWIN, "lib.dylib", "-Wl,-rpath,@loader_path")
    library, program = read_container("lib.dylib"), read_container("app")

    assert (library.soname, library.shared_library) == ("@rpath/lib.dylib", True)
    assert (program.needed_libraries, program.search_paths) == (
        ("@rpath/lib.dylib",),
        ("@loader_path",),
    )
    assert (program.shared_library, len(program.build_id)) == (False, 16)


def test_pe_library_dependencies_and_calls_are_read():
    system = {"sys.c": "int scale(int x) { return x; }\nvoid CreateThread(void) {}"}
    compile_uninstrumented(
        "sys.dll", system, *WINDOWS, "-shared", "-Wl,/noentry,/export:scale,/export:CreateThread"
    )
    source = (
        "void CreateThread(void);\nint __llvm_profile_runtime;\nvoid go(void) { CreateThread(); }"
    )
    tools.compile_with_clang("app.obj", {"app.c": source}, "-c", *WINDOWS[:2])
    flags = ("/entry:go", "/subsystem:console", "/nodefaultlib", "/out:app.exe")
    tools.run_command(tools.require_tool("lld-link-22"), *flags, "app.obj", "sys.lib")
    library, program = read_container("sys.dll"), read_container("app.exe")

    assert (library.soname, library.shared_library) == ("sys.dll", True)
    assert (program.needed_libraries, program.calls) == (("sys.dll",), {"threads"})


def test_static_pie_is_not_a_library():
    container = read_container(
        compile_uninstrumented("app", MAIN, "-static-pie", "-Wl,--build-id=0x0102")
    )

    assert (container.shared_library, container.needed_libraries, container.build_id) == (
        False,
        (),
        b"\1\2",
    )


@pytest.mark.parametrize(
    ("statement", "flags", "kinds"),
    [
        ("", [], set()),
        ("", ["-static"], set()),
        ("fork();", [], {"fork"}),
        ("fork();", ["-static"], {"fork"}),
        ('execlp("a", "a", (char *)0); _Exit(1);', [], {"exec", "_exit"}),
        ("pthread_t t; pthread_create(&t, 0, 0, 0);", ["-w"], {"threads"}),
        ("jmp_buf b; setjmp(b);", [], {"setjmp"}),
    ],
)
def test_library_calls_are_classified(statement, flags, kinds):
    includes = "".join(
        f"#include <{header}.h>\n" for header in ("pthread", "setjmp", "stdlib", "unistd")
    )
    tools.compile_with_clang(
        "app", {"app.c": f"{includes}int main(void) {{ {statement} }}"}, *flags
    )

    assert read_container("app").calls == kinds


def test_std_thread_counts_as_threads():
    source = "#include <thread>\nint main() { std::thread([] {}).join(); }"

    assert read_container(tools.compile_with_clang("app", {"app.cpp": source})).calls == {"threads"}


@pytest.mark.parametrize("linker", ["bfd", "lld"])
@pytest.mark.parametrize("flags", [[], ["-s"], ["-static"]], ids=str)
def test_linked_and_absent_runtime_are_detected(linker, flags):
    flags = [f"-fuse-ld={linker}", *flags]
    tools.compile_with_clang("app.o", MAIN, "-c")
    with_runtime = read_container(tools.compile_with_clang("with", {}, "app.o", *flags)).runtime

    assert (with_runtime.is_linked, with_runtime.specifiers) == (True, "tb")
    assert (
        read_container(compile_uninstrumented("without", {}, "app.o", *flags)).runtime.is_linked
        is False
    )


@pytest.mark.parametrize("linker", ["bfd", "lld"])
def test_runtime_messages_are_found_among_many_strings(linker):
    strings = ",".join(f'"{index:040}"' for index in range(30_000))
    tools.compile_with_clang(
        "app", MAIN | {"s.c": f"const char *s[] = {{{strings}}};"}, f"-fuse-ld={linker}"
    )

    assert read_container("app").runtime.specifiers == "tb"


def test_runtime_of_a_bare_metal_program_is_unknown():
    tools.compile_with_clang("app.o", MAIN, "-c")
    compile_uninstrumented("app", {}, "app.o", "-nostdlib", "-static", "-Wl,-e,main")

    assert read_container("app").runtime.is_linked is None


def test_split_debug_file_has_no_code_and_no_missing_runtime():
    tools.compile_with_clang("app", MAIN, "-g")
    tools.run_command(
        tools.require_tool("llvm-objcopy-22"), "--only-keep-debug", "app", "app.debug"
    )
    container = read_container("app.debug")

    assert (container.debug_only, container.has_code, read_container("app").debug_only) == (
        True,
        False,
        False,
    )
    assert container.runtime.is_linked is not False


@pytest.mark.parametrize(
    "target", ["x86_64-linux", "arm64-apple-macos12", "i686-windows", "wasm32"]
)
def test_data_only_object_has_no_code(target):
    flags = ("-c", "-target", target)

    assert read_container(compile_uninstrumented("code.o", LIBRARY, *flags)).has_code
    assert not read_container(
        compile_uninstrumented("data.o", {"d.c": "int d = 1;"}, *flags)
    ).has_code


@pytest.mark.parametrize("aligned", [True, False])
def test_page_alignment_of_mach_o_counters_is_detected(aligned):
    source = {"app.c": "int __llvm_profile_runtime = 1;\nint main(void) { return 0; }"}
    tools.compile_with_clang("app.o", source, "-c", *DARWIN[:2])
    names = ("cnts", "data") if aligned else ()
    flags = (f"-Wl,-sectalign,__DATA,__llvm_prf_{name},0x4000" for name in names)

    assert (
        read_container(
            compile_uninstrumented("app", {}, "app.o", *DARWIN, *flags)
        ).page_aligned_counters
        is aligned
    )


@pytest.mark.parametrize(
    ("target", "size"), [("avr", 2), ("msp430", 2), ("mipsel-windows-gnu", 4), ("x86_64-linux", 8)]
)
def test_data_record_pointer_size_matches_the_target(target, size):
    tools.compile_with_clang("a.o", LIBRARY, "-c", "-target", target)

    assert read_container("a.o").data_pointer_size == size
    assert get_outcome(run_check("a.o")) == tools.load_with_llvm_cov("a.o").outcome == "loads"


ARCH_NAMES = (
    "x86 i686 amd64 x86_64h aarch64 arm64e arm armv7 armv6m thumbv7 armeb mips riscv64 none"
)


@pytest.mark.parametrize(
    "target",
    [
        *("i386-linux", "x86_64h-apple-macos12", "arm64e-apple-macos12", "armv7-linux"),
        *("armebv7-linux", "thumbv7-windows-msvc", "riscv64-linux", "mips-linux"),
    ],
)
def test_arch_name_matching_agrees_with_llvm_cov(target):
    tools.compile_with_clang("a.o", LIBRARY, "-c", "-target", target)
    names = [*ARCH_NAMES.split(), target, read_container("a.o").arch]

    assert {name: get_outcome(run_check("a.o", arch=name)) for name in names} == {
        name: tools.load_with_llvm_cov("a.o", "-arch", name).outcome for name in names
    }


@pytest.mark.parametrize("name", ["arm64", "aarch64", "arm64e", "amd64"])
def test_slice_needs_its_exact_name(name):
    path = str(tools.SAMPLES / "binary/ok-macho-fat/app")

    assert (
        get_outcome(run_check(path, arch=name))
        == tools.load_with_llvm_cov(path, "-arch", name).outcome
    )


def test_aix_archive_is_read():
    tools.compile_with_clang("a.o", LIBRARY, "-c")
    tools.compile_with_clang("second.o", MAIN, "-c")
    tools.run_command(
        tools.require_tool("llvm-ar-22"), "--format=bigarchive", "rc", "lib.a", "a.o", "second.o"
    )

    assert [checked_input.member for checked_input in run_check("lib.a").inputs] == [
        "a.o",
        "second.o",
    ]
    assert get_outcome(run_check("lib.a")) == tools.load_with_llvm_cov("lib.a").outcome


@pytest.mark.parametrize(
    "flags",
    [
        "-target wasm64",
        "-target wasm32 -fPIC -matomics -mbulk-memory",
        "-target wasm32 -mcpu=bleeding-edge -fwasm-exceptions -g",
    ],
)
def test_wasm_extensions_are_valid(flags):
    source = "thread_local int t; int g(); int (*p)() = g;\n"
    source += "int f() { try { return p() + t; } catch (...) { return 0; } }"
    compile_uninstrumented("a.o", {"a.cpp": source}, "-c", *flags.split())

    assert read_container("a.o").pointer_size == (8 if "wasm64" in flags else 4)


def test_wasm_component_is_skipped_in_a_directory_and_reported_if_named():
    module = (tools.SAMPLES / "binary/ok-wasm-linked/app.wasm").read_bytes()
    tools.write_file("out/app.wasm", module)
    component = tools.write_file("out/plugin.wasm", b"\0asm\x0d\0\1\0")

    assert get_rule_names("out", llvm=22) == get_rule_names("out/app.wasm", llvm=22)
    [finding] = [
        finding for finding in run_check(component).findings if finding.rule == "wasm-component"
    ]
    assert finding.llvm_says in tools.load_with_llvm_cov(Path(component)).stderr
