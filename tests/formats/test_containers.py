"""Every container, as clang 22 and its linkers write it."""

import struct
from compression import zstd
from pathlib import Path

import pytest

from tests.support import craft, programs, tools
from tests.support.checks import get_outcome, get_rule_names, get_single_finding, run_check

SOURCE = {"app.c": programs.C.replace("#include <stdlib.h>", "")}
FUNCTION_COUNT = 4
TRIPLES = [
    "i386-linux-gnu",
    "powerpc64-linux-gnu",
    "mips-linux-gnu",
    "armv7-linux-gnueabi",
    "x86_64-apple-macos12",
    "i386-apple-macos10.13",
    "arm64-apple-macos12",
    "i686-pc-windows-msvc",
    "aarch64-pc-windows-msvc",
    "x86_64-w64-windows-gnu",
]


def compile_for_target(triple, output="app.o"):
    return tools.compile_with_clang(
        output,
        SOURCE,
        "-c",
        "-target",
        triple,
        "-fcoverage-mcdc",
        "-mllvm",
        "-enable-name-compression=false",
    )


@pytest.mark.parametrize("triple", [*TRIPLES, "wasm32"])
def test_missing_name_is_recovered_from_the_symbols(triple):
    contents = Path(compile_for_target(triple)).read_bytes()
    if triple != "wasm32":
        assert [
            (checked_input.verdict, checked_input.functions)
            for checked_input in run_check("app.o").inputs
        ] == [("sound", FUNCTION_COUNT)]
        assert len(tools.export_functions("app.o")) == FUNCTION_COUNT
    tools.write_file(
        "app.o",
        contents.replace(b"app.c:gate\x01", b"app.c:gone\x01").replace(
            b"\x01app.c:gate", b"\x01app.c:gone"
        ),
    )

    assert (
        "restored: app.c:4:38: `gate`" in tools.run_covlint("repair", "app.o", "-o", "out").stdout
    )
    assert "app.c:gate" in tools.export_functions("out/app.o")


@pytest.mark.parametrize(
    "flags",
    [["-shared", "-fPIC", "-gz"], ["-c", "-target", "x86_64-w64-windows-gnu"]],
    ids=" ".join,
)
def test_inlined_function_is_named_from_dwarf(flags):
    source = {
        "app.c": "static int tiny(int x) { return x + 1; }\nint outer(int x) { return tiny(x); }"
    }
    tools.compile_with_clang(
        "lib.so",
        source,
        "-O2",
        "-g",
        *flags,
        "-mllvm",
        "-enable-name-compression=false",
    )
    tools.write_file("lib.so", Path("lib.so").read_bytes().replace(b"app.c:tiny", b"app.c:tinx"))

    finding = get_single_finding("lib.so", llvm=22)
    assert (finding.rule, finding.symbol) == ("unnamed-function", "app.c:tiny")


@pytest.mark.parametrize("archive_format", ["gnu", "bsd", "darwin", "coff", "thin"])
def test_every_archive_format_is_read(archive_format):
    triple = {"darwin": "arm64-apple-macos12", "coff": "x86_64-pc-windows-msvc"}.get(
        archive_format, "x86_64-linux-gnu"
    )
    member = compile_for_target(triple, "a member with a rather long näme.o")
    tools.run_command(
        tools.require_tool("llvm-ar-22"),
        "--thin" if archive_format == "thin" else f"--format={archive_format}",
        "rcs",
        "lib.a",
        member,
    )

    assert [
        (checked_input.member, checked_input.verdict)
        for checked_input in run_check("lib.a", llvm=22).inputs
    ] == [(member, "sound")]
    assert len(tools.export_functions("lib.a")) == FUNCTION_COUNT


@pytest.mark.parametrize("lipo_flags", [[], ["-fat64"]], ids=["fat", "fat64"])
@pytest.mark.parametrize("uses_archives", [False, True])
def test_universal_binary_requires_a_matching_arch(lipo_flags, uses_archives):
    slice_paths = [
        compile_for_target(f"{arch}-apple-macos12", f"{arch}.o") for arch in ("x86_64", "arm64")
    ]
    if uses_archives:
        for slice_path in slice_paths:
            tools.run_command(
                tools.require_tool("llvm-ar-22"),
                "--format=darwin",
                "rcs",
                f"{slice_path}.a",
                slice_path,
            )
        slice_paths = [f"{slice_path}.a" for slice_path in slice_paths]
    tools.run_command(
        tools.require_tool("llvm-lipo-22"), "-create", *lipo_flags, *slice_paths, "-output", "fat"
    )

    assert [checked_input.functions for checked_input in run_check("fat").inputs] == [
        FUNCTION_COUNT
    ] * 2
    assert get_single_finding("fat", llvm=22).llvm_says in tools.load_with_llvm_cov("fat").stderr
    assert [
        checked_input.member.split("/")[0]
        for checked_input in run_check("fat", arch="arm64").inputs
    ] == ["arm64"]
    assert len(tools.export_functions("fat", "-arch", "arm64")) == FUNCTION_COUNT
    assert get_single_finding("fat", arch="i386", llvm=22).rule == "wrong-architecture"
    assert tools.load_with_llvm_cov("fat", "-arch", "i386").outcome == "rejected"


def test_arch_must_match_a_thin_file():
    assert get_rule_names(compile_for_target("aarch64-linux-gnu"), arch="aarch64") == []
    assert (
        get_outcome(run_check("app.o", arch="x86_64"))
        == tools.load_with_llvm_cov("app.o", "-arch", "x86_64").outcome
        == "rejected"
    )


def test_import_library_and_xcoff_have_no_data():
    tools.write_file("a.def", "LIBRARY a.dll\nEXPORTS\nf\n")
    tools.run_command(
        tools.require_tool("llvm-dlltool-22"), "-m", "i386:x86-64", "-d", "a.def", "-l", "a.lib"
    )
    tools.compile_with_clang("aix.o", SOURCE, "-c", "-target", "powerpc64-ibm-aix")

    assert set(get_rule_names("a.lib")) == {"uninstrumented-member"}
    assert get_rule_names("aix.o") == ["no-coverage-mapping"]
    assert all(
        "no coverage data found" in tools.load_with_llvm_cov(path).stderr
        for path in ("a.lib", "aix.o")
    )


def test_zstd_compressed_section_is_decoded_and_reported():
    records = craft.make_sections()["covfun"]
    compressed_section = struct.pack("<IIQQ", 2, 0, len(records), 8) + zstd.compress(records)
    report = run_check(
        tools.write_file(
            "app.o",
            craft.make_binary(covfun=None, extra=[("__llvm_covfun", compressed_section, 1, 0x800)]),
        )
    )

    assert ([finding.rule for finding in report.findings], report.inputs[0].functions) == (
        ["compressed-section"],
        2,
    )


@pytest.mark.parametrize(
    "sample",
    [
        "ok-macho-fat/app",
        "ok-pe-linked/app.exe",
        "ok-coff-bigobj/lib.obj",
        "ok-wasm-linked/app.wasm",
        "ok-big-endian-32/lib.o",
        "ok-archive-duplicate-records/libx.a",
    ],
)
def test_outcome_for_a_truncated_file_matches_llvm_cov(sample):
    contents = (tools.SAMPLES / "binary" / sample).read_bytes()
    arch = {"arch": "arm64"} if "fat" in sample else {}
    for length in range(0, len(contents), len(contents) // 25):
        predicted = get_outcome(run_check(tools.write_file("truncated", contents[:length]), **arch))
        assert (
            predicted
            == tools.load_with_llvm_cov(
                "truncated", *(f"-arch={name}" for name in arch.values())
            ).outcome
        ), length
