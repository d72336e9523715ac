"""Splitting a large archive among the workers does not change the result."""

import pytest

import covlint
from covlint.containers.view import MMAP_THRESHOLD
from covlint.support import limits
from tests.support import craft
from tests.support.tools import write_file

FILLER = [(".filler", bytes(MMAP_THRESHOLD // 4))]
VALID_OBJECT, CORRUPT_OBJECT = (
    craft.make_binary(extra=FILLER),
    craft.make_binary(extra=FILLER, names=["main"]),
)
GCOV_OBJECT = craft.make_elf([*FILLER, (".rodata", b"app.gcda\0")], False)


def make_numbered_archive(*members):
    return craft.make_archive({f"m{index}.o": member for index, member in enumerate(members)})


ARCHIVES = {
    "corrupt first and last members": make_numbered_archive(
        CORRUPT_OBJECT, VALID_OBJECT, VALID_OBJECT, b"text", VALID_OBJECT, CORRUPT_OBJECT
    ),
    "truncated": make_numbered_archive(*[VALID_OBJECT] * 6)[:-100],
    "corrupt second header": make_numbered_archive(VALID_OBJECT).ljust(2 * MMAP_THRESHOLD, b"x"),
    "one member": make_numbered_archive(craft.make_binary(extra=FILLER * 5)),
    "nested": make_numbered_archive(
        VALID_OBJECT,
        make_numbered_archive(VALID_OBJECT, CORRUPT_OBJECT, VALID_OBJECT, VALID_OBJECT),
        CORRUPT_OBJECT,
    ),
    "only gcov objects": make_numbered_archive(*[GCOV_OBJECT] * 6),
    "gcov and mapping objects": make_numbered_archive(*[GCOV_OBJECT] * 5, VALID_OBJECT),
}


def get_check_result(jobs):
    report = covlint.check("lib.a", jobs=jobs)
    findings = [
        (finding.message, finding.label, finding.offset, finding.cause)
        for finding in report.findings
    ]
    return report.inputs, findings, report.failures


@pytest.mark.parametrize("name", ARCHIVES)
def test_parallel_result_matches_the_serial_result(name):
    write_file("lib.a", ARCHIVES[name])

    assert get_check_result(jobs=3) == get_check_result(jobs=0)


def test_member_limit_applies_to_the_whole_archive(monkeypatch):
    monkeypatch.setattr(limits, "MAX_ARCHIVE_MEMBERS", 5)
    write_file("lib.a", make_numbered_archive(*[VALID_OBJECT] * 6))

    [failure] = covlint.check("lib.a", jobs=3).failures
    assert "more than the limit of 5 members" in str(failure)
