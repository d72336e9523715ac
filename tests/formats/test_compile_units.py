"""The sources that a binary names, from DWARF and from symbols."""

import gc
import hashlib
import random
import sys
from pathlib import Path

import pytest

from covlint.containers.detect import detect_format
from covlint.containers.dwarf.compile_units import read_compile_units, read_source_digests
from covlint.containers.view import View
from tests.support import tools

SOURCES = {
    "src/main.c": '#include "one.h"\nint main(void) { return one(); }\n',
    "src/one.h": "static int one(void) { return 1; }\n",
    "src/table.c": "const int table[] = {1, 2};\n",
}
MAIN = {name: SOURCES[name] for name in ("src/main.c", "src/one.h")}


def read_binary(reader, path):
    view = View.open_file(path)
    return reader(view, detect_format(view))


def list_units(path):
    return [unit[:3] for unit in read_binary(read_compile_units, path)]


def resolve_path(name):
    return str(Path(name).resolve())


@pytest.mark.parametrize(
    "flags",
    [
        *(f"-gdwarf-{version}" for version in (2, 3, 4, 5)),
        "-gdwarf-4 -gdwarf64",
        "-gdwarf-5 -gdwarf64",
        "-gdwarf-5 -gz=zlib",
        "-gdwarf-5 -gz=zstd -fuse-ld=lld",
        "-gdwarf-5 -ffunction-sections",
    ],
)
def test_program_units_are_read_from_dwarf(flags):
    tools.compile_with_clang("app", SOURCES, *flags.split(), coverage=())

    assert list_units("app") == [
        (resolve_path("src/main.c"), "c", True),
        (resolve_path("src/table.c"), "c", False),
    ]
    assert "clang version 22" in read_binary(read_compile_units, "app")[0].producer


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize(
    "target",
    [
        "x86_64-linux-gnu",
        "x86_64-linux-gnu -gz",
        "x86_64-linux-gnu -gsplit-dwarf",
        "i386-linux-gnu",
        "powerpc64-linux-gnu",
        "mips64el-linux-gnuabi64",
        "riscv64-linux-gnu",
        "arm64-apple-macos12",
        "x86_64-w64-windows-gnu",
        "wasm32",
    ],
)
def test_object_unit_and_source_digests_are_read_for_every_target(target, version):
    tools.compile_with_clang(
        "a.o", MAIN, "-c", f"-gdwarf-{version}", "-target", *target.split(), coverage=()
    )
    digests = {
        resolve_path(name): hashlib.md5(text.encode()).digest() for name, text in MAIN.items()
    }

    assert list_units("a.o") == [(resolve_path("src/main.c"), "c", True)]
    assert read_binary(read_source_digests, "a.o") == (digests if version == 5 else {})


@pytest.mark.parametrize("flags", ["-gdwarf-5", "-gdwarf-4", "-g -gz=zlib-gnu", "-g -c"])
def test_gcc_unit_with_a_late_abbreviation_is_read(flags):
    tools.write_file("a.cpp", "#include <string>\nint main() { return std::string().size(); }")
    tools.run_command(tools.require_tool("g++"), *flags.split(), "a.cpp", "-o", "app")

    assert list_units("app") == [(resolve_path("a.cpp"), "c++", True)]


def test_rust_unit_is_named_for_its_crate_root():
    tools.run_command(
        tools.require_tool("rustc"), "-g", tools.write_file("demo.rs", "fn main() {}")
    )

    assert (resolve_path("demo.rs"), "rust", True) in list_units("demo")


def test_unit_discarded_by_the_linker_has_no_code():
    sources = MAIN | {"unused.c": "int unused(void) { return 2; }"}
    tools.compile_with_clang("app", sources, "-g", "-Wl,--gc-sections", "-fuse-ld=lld", coverage=())

    assert (resolve_path("unused.c"), "c", False) in list_units("app")


def test_mach_o_program_names_its_units_in_stabs():
    target = ("-target", "arm64-apple-macos12", "-fuse-ld=lld", "-nostdlib")
    tools.compile_with_clang("main.o", MAIN, "-g", "-c", *target[:2], coverage=())
    tools.compile_with_clang(
        "table.o", {"t.c": SOURCES["src/table.c"]}, "-g", "-c", *target[:2], coverage=()
    )
    tools.compile_with_clang("app", {}, "main.o", "table.o", *target, coverage=())

    assert list_units("app") == [
        (resolve_path("src/main.c"), "c", True),
        (resolve_path("t.c"), "c", False),
    ]


@pytest.mark.parametrize("flags", ["-c", "-shared -fPIC", "-c -target x86_64-pc-windows-msvc"])
def test_unit_name_is_read_from_symbols_without_dwarf(flags):
    tools.compile_with_clang("out", MAIN, *flags.split(), coverage=())

    assert list_units("out") == [("main.c", "c", True)]


@pytest.mark.parametrize("flags", ["-g", "-g -gz", "-gdwarf-4 -gsplit-dwarf"])
def test_corrupt_dwarf_yields_fewer_units_without_an_exception(flags):
    valid_bytes = Path(
        tools.compile_with_clang("a.o", MAIN, "-c", *flags.split(), coverage=())
    ).read_bytes()
    rng, unit_counts = random.Random(0), set()
    for _ in range(1500):
        corrupt_bytes = bytearray(valid_bytes)
        for _ in range(4):
            corrupt_bytes[rng.randrange(4, len(valid_bytes))] = rng.choice([0, 1, 0x7F, 0x80, 0xFF])
        view = View("a.o", bytes(corrupt_bytes), 0, len(valid_bytes))
        unit_counts.add(len(read_compile_units(view, detect_format(view))))
        read_source_digests(view, detect_format(view))

    assert {0, 1} <= unit_counts


@pytest.mark.parametrize("flags", ["-target msp430", "-target avr", "-gembed-source"])
def test_uncommon_address_sizes_and_line_table_fields_are_read(flags):
    tools.compile_with_clang("a.o", MAIN, "-c", "-gdwarf-5", *flags.split(), coverage=())

    assert list_units("a.o") == [(resolve_path("src/main.c"), "c", True)]
    assert set(read_binary(read_source_digests, "a.o")) == set(map(resolve_path, MAIN))


def test_huge_count_of_empty_line_table_entries_is_rejected():
    object_path = Path(tools.compile_with_clang("a.o", MAIN, "-c", "-gdwarf-5", coverage=()))
    opcode_lengths = bytes([0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1])
    prefix, _, suffix = object_path.read_bytes().partition(opcode_lengths)
    directory_list = b"\0" + b"\xff" * 8 + b"\x01"  # no fields, and 2**57 - 1 entries
    object_path.write_bytes(
        prefix + opcode_lengths + directory_list + suffix[len(directory_list) :]
    )

    assert list_units("a.o") == [(resolve_path("src/main.c"), "c", True)]
    assert read_binary(read_source_digests, "a.o") == {}


def test_file_is_released_without_the_garbage_collector():
    view = View.open_file(tools.compile_with_clang("a.o", MAIN, "-c", "-g", coverage=()))
    initial_count = sys.getrefcount(view.data)
    gc.disable()
    try:
        assert read_source_digests(view, detect_format(view))
        final_count = sys.getrefcount(view.data)
    finally:
        gc.enable()

    assert final_count == initial_count
