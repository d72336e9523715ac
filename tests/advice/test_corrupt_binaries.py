"""The fixes for a real program of which a few bytes were overwritten."""

import struct
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

import covlint
from covlint.containers.objects import open_first_object
from covlint.model import SectionRole
from tests.support.advice import get_finding
from tests.support.craft import encode_uleb, patch_bytes
from tests.support.linking import (
    PROGRAM,
    assert_correct_report,
    compile_objects,
    link_and_run,
)
from tests.support.tools import load_with_llvm_cov

COVFUN, NAMES, DATA = SectionRole.COVFUN, SectionRole.NAMES, SectionRole.DATA
# Offsets in the first function record and the first data record, which are those of `main`.
DATA_SIZE_OFFSET, FILENAMES_REF_OFFSET = 8, 20
DATA_RECORD_SIZE, NUM_COUNTERS_OFFSET = 64, 48
SH_OFFSET_OFFSET = 24  # in an `Elf64_Shdr`


def overwrite_section(role, offset, replacement):
    section_offset = open_first_object(PROGRAM).get_sections(role)[0].offset
    contents = Path(PROGRAM).read_bytes()
    Path(PROGRAM).write_bytes(patch_bytes(contents, section_offset + offset, replacement))


def make_case(rule, *corruption):
    return pytest.param(rule, corruption, id=rule, marks=pytest.mark.follows_fix(rule))


@pytest.mark.parametrize(
    ("rule", "corruption"),
    [
        make_case("corrupt-names", NAMES, 2, b"\xff\xff"),
        make_case("names-overrun", NAMES, 0, encode_uleb(1 << 29, 0)),
        make_case("huge-allocation", NAMES, 0, encode_uleb(1 << 50, 4)),
        make_case("reserved-name-hash", COVFUN, 0, b"\xff" * 8),
        make_case("oversized-record", COVFUN, DATA_SIZE_OFFSET, struct.pack("<I", 1 << 20)),
        make_case("unknown-unit", COVFUN, FILENAMES_REF_OFFSET, b"\x01" * 8),
        make_case("missing-counters", DATA, DATA_RECORD_SIZE + NUM_COUNTERS_OFFSET, b"\x01"),
    ],
)
def test_corrupt_section_is_rebuilt(rule, corruption):
    compile_objects()
    link_and_run()
    overwrite_section(*corruption)
    assert "rebuild the file" in get_finding(rule, "build").fix

    link_and_run()
    assert_correct_report(rule)


@pytest.mark.follows_fix("incomplete-check")
@pytest.mark.parametrize("section_name", [".symtab", ".dynamic", ".dynsym"])
def test_program_with_a_malformed_table_is_linked_again(section_name):
    compile_objects()
    link_and_run()
    with open(PROGRAM, "rb") as file:
        elf = ELFFile(file)
        header_offset = elf["e_shoff"] + elf["e_shentsize"] * elf.get_section_index(section_name)
    contents, past_end = Path(PROGRAM).read_bytes(), struct.pack("<Q", 1 << 30)
    Path(PROGRAM).write_bytes(patch_bytes(contents, header_offset + SH_OFFSET_OFFSET, past_end))

    finding = get_finding("incomplete-check", "build")

    assert load_with_llvm_cov(PROGRAM).status == 0
    assert (finding.path, finding.severity) == (PROGRAM, "warning")
    assert "at offset 0x40000000" in finding.cause
    assert finding.fix.startswith("link it again")
    link_and_run()
    assert_correct_report("incomplete-check")


@pytest.mark.follows_fix("unreadable-data-records")
def test_unreadable_data_record_is_rebuilt():
    compile_objects()
    link_and_run()
    overwrite_section(DATA, 16, b"\xff" * 48)
    [failure] = covlint.check(["build"], jobs=0).failures
    assert "rebuild the file" in failure.message

    link_and_run()
    assert_correct_report("unreadable-data-records")


@pytest.mark.follows_fix("damaged-container")
def test_truncated_program_is_copied_again():
    compile_objects()
    link_and_run()
    contents = Path(PROGRAM).read_bytes()
    Path(PROGRAM).write_bytes(contents[:-100])
    assert "copy it again" in get_finding("damaged-container", "build").fix

    Path(PROGRAM).write_bytes(contents)
    assert_correct_report("damaged-container")
