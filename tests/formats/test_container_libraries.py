"""Limitations of lief and pyelftools, and their lazy import."""

import struct
import subprocess
import sys
from pathlib import Path

import pytest

from covlint.containers.objects import open_objects
from covlint.containers.view import View
from covlint.support.errors import CovlintError, LimitError
from tests.support import tools

LIBRARY = {"lib.c": "int scale(int x) { return 2 * x; }"}
DARWIN = ("-target", "arm64-apple-macos13", "-fuse-ld=lld", "-nostdlib")
BODY_ADDRESS, HEADERS_SIZE = 4096, 512


def open_bytes(contents):
    [opened_object] = open_objects("app", View("app", bytes(contents), 0, len(contents)))
    return opened_object


def make_pe_with_imports(library_count, function_count, delayed, section_count=1):
    """Return a PE file whose imported libraries share one name and one function list."""
    entry_size, directory_index = (32, 13) if delayed else (20, 1)
    table_size = entry_size * (library_count + 1)
    name_address = BODY_ADDRESS + table_size
    thunk_address = name_address + 16
    entry = struct.pack("<I8xII", thunk_address, name_address, thunk_address)
    if delayed:
        entry = struct.pack("<5I12x", 1, name_address, 0, thunk_address, thunk_address)
    body = entry * library_count + bytes(entry_size) + b"kernel32.dll".ljust(16, b"\0")
    body += struct.pack("<Q", name_address) * function_count + bytes(8)
    headers = bytearray(HEADERS_SIZE * section_count)
    struct.pack_into(
        "<2s58xI4sHH12xHHH", headers, 0, b"MZ", 64, b"PE", 0x8664, section_count, 240, 2, 0x20B
    )
    struct.pack_into("<II16xII44xI", headers, 120, 4096, 512, 1 << 26, len(headers), 16)
    struct.pack_into("<II", headers, 200 + 8 * directory_index, BODY_ADDRESS, table_size)
    section = (b".rdata", len(body), BODY_ADDRESS, len(body), len(headers))
    for index in range(section_count):
        struct.pack_into("<8s4I", headers, 328 + 40 * index, *section)
    return headers + body


@pytest.mark.parametrize("delayed", [False, True])
def test_imports_are_read_up_to_a_limit(delayed):
    assert (
        open_bytes(make_pe_with_imports(2, 10, delayed)).container.needed_libraries
        == ("kernel32.dll",) * 2
    )
    with pytest.raises(LimitError, match="imports more than"):
        open_bytes(make_pe_with_imports(2000, 2000, delayed))


def test_overlapping_sections_exceed_the_limit():
    with pytest.raises(LimitError, match="overlap"):
        open_bytes(make_pe_with_imports(1, 10_000, delayed=False, section_count=50))


def test_library_names_need_not_be_utf_8():
    names = "-Wl,-install_name,name-x,-rpath,path-x"
    tools.compile_with_clang("lib.dylib", LIBRARY, *DARWIN, "-shared", names, coverage=())
    contents = Path("lib.dylib").read_bytes()
    opened_object = open_bytes(
        contents.replace(b"name-x", b"name-\xff").replace(b"path-x", b"path-\xff")
    )

    assert opened_object.container.soname == "name-\\xff"
    assert opened_object.container.search_paths == ("path-\\xff",)


def test_lief_failure_is_an_error_and_not_a_defect():
    contents = bytearray((tools.SAMPLES / "binary/ok-coff-bigobj/lib.obj").read_bytes())
    contents[4] = 0  # the version of the bigobj header

    with pytest.raises(CovlintError, match="cannot read the section table"):
        open_bytes(contents)


def test_elf_without_debug_information_imports_neither_lief_nor_the_dwarf_parser():
    tools.compile_with_clang("lib.o", LIBRARY, "-c")
    script = """
import sys
from covlint.containers.dwarf.compile_units import read_compile_units
from covlint.containers.objects import open_objects
from covlint.containers.view import View
view = View.open_file("lib.o")
[opened_object] = open_objects("lib.o", view)
[unit] = read_compile_units(view, opened_object.format)
print(unit.path, {"lief", "elftools.dwarf.dwarfinfo"} & set(sys.modules))
"""

    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "lib.c set()\n"
