"""The writer of coverage objects that `repair`, `merge` and the probes share."""

import io

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from covlint.formats.writers import encode
from covlint.formats.writers.coverage_object import RecordGroup, write_coverage_object

VERSION = 7


def make_record_group(filename):
    return RecordGroup(
        name_hash=np.ones(1, np.uint64),
        func_hash=np.ones(1, np.uint64),
        unit=np.array([3]),
        mapping=np.array([0]),
        filenames_by_unit={3: [filename]},
        encoded_mappings=[b""],
    )


def write_and_read_sections(filenames, **options):
    file = io.BytesIO()
    groups = [make_record_group(filename) for filename in filenames]
    write_coverage_object(file, name_chunks=[], record_groups=groups, version=VERSION, **options)
    return {section.name: section.data() for section in ELFFile(file).iter_sections()}


def test_extra_section_contains_its_concatenated_parts():
    sections = write_and_read_sections([b"a.c"], extra_sections={".metadata": [b"ab", b"c"]})

    assert sections[".metadata"] == b"abc"


def test_equal_file_lists_are_written_once_in_order_of_first_occurrence():
    sections = write_and_read_sections([b"b.c", b"a.c", b"b.c"])

    expected_units = [encode.encode_unit([name], VERSION)[0] for name in (b"b.c", b"a.c")]
    assert sections["__llvm_covmap"] == b"".join(expected_units)


@pytest.mark.parametrize("filenames", [[b"a.c", b"b.c"], [b"b.c", b"a.c"]])
def test_sort_units_orders_file_lists_by_hash(filenames):
    sections = write_and_read_sections(filenames, sort_units=True)

    units = sorted(
        (encode.encode_unit([name], VERSION) for name in filenames), key=lambda unit: unit[1]
    )
    assert sections["__llvm_covmap"] == b"".join(encoded for encoded, _ in units)
