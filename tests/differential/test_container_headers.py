"""Corrupt the headers of each container at random, and compare covlint with llvm-cov."""

import os
import random
import re
from collections import Counter
from pathlib import Path

import pytest

from covlint.containers.objects import open_objects
from covlint.containers.view import View
from tests.support import tools
from tests.support.checks import get_outcome, run_check

MUTANT_COUNT = int(os.environ.get("COVLINT_HEADER_MUTANTS", "40"))
MAX_FALSE_NEGATIVE_RATE = MAX_FALSE_POSITIVE_RATE = 0.025
SAMPLES = {
    "ELF": "ok-big-endian-32/lib.o",
    "universal": "ok-macho-fat/app",
    "PE": "ok-pe-linked/app.exe",
    "COFF": "ok-coff-bigobj/lib.obj",
    "Wasm": "ok-wasm-linked/app.wasm",
    "archive": "ok-archive-duplicate-records/libx.a",
}


def read_valid_file(kind):
    if kind != "Mach-O":
        return (tools.SAMPLES / "binary" / SAMPLES[kind]).read_bytes()
    universal_path = tools.SAMPLES / "binary" / SAMPLES["universal"]
    tools.run_command(
        tools.require_tool("llvm-lipo-22"), universal_path, "-thin", "arm64", "-output", "thin"
    )
    return Path("thin").read_bytes()


def list_header_offsets(kind, contents):
    """Return the offsets of the bytes in `contents` that describe the container's layout."""

    def read_integer(offset, size, byte_order="little"):
        return int.from_bytes(contents[offset : offset + size], byte_order)

    if kind == "ELF":
        return [*range(52), *range(read_integer(32, 4, "big"), len(contents))]
    if kind == "Mach-O":
        return range(32 + read_integer(20, 4))
    if kind == "universal":
        return range(8 + 20 * read_integer(4, 4, "big"))
    if kind == "PE":
        offset = read_integer(0x3C, 4)
        return [
            *range(0x3C, 0x40),
            *range(
                offset,
                offset + 24 + read_integer(offset + 20, 2) + 40 * read_integer(offset + 6, 2),
            ),
        ]
    if kind == "COFF":
        return range(56 + 40 * min(read_integer(44, 4), 12))
    if kind == "archive":
        ends = (match.end() for match in re.finditer(rb"\d +`\n", contents))
        return [offset for end in ends for offset in range(end - 60, end)]
    [module] = open_objects("app", View("app", contents, 0, len(contents)))
    coverage = {
        offset
        for sections in module.container.sections.values()
        for section in sections
        for offset in range(section.offset, section.offset + section.size)
    }
    return [offset for offset in range(len(contents)) if offset not in coverage]


def make_mutant(contents, offsets, rng):
    if rng.random() < 0.15:
        return contents[: len(contents) - rng.choice([1, 2, rng.randrange(len(contents))])]
    offset = rng.choice(offsets)
    value = rng.choice([0, 0xFF, contents[offset] ^ 1 << rng.randrange(8)])
    return contents[:offset] + bytes([value]) + contents[offset + 1 :]


@pytest.mark.parametrize("kind", [*SAMPLES, "Mach-O"])
def test_verdict_on_corrupt_headers_matches_llvm_cov(kind):
    contents, rng = read_valid_file(kind), random.Random(kind)
    offsets = list_header_offsets(kind, contents)
    arch = "arm64" if kind == "universal" else None
    outcome_counts = Counter()
    for _ in range(MUTANT_COUNT):
        tools.write_file("app", make_mutant(contents, offsets, rng))
        report = run_check("app", llvm=22, arch=arch)
        result = tools.load_with_llvm_cov("app", *(["-arch", arch] if arch else []))
        predicted, expected = get_outcome(report), result.outcome
        outcome_counts[expected] += 1
        if predicted == "loads" != expected or (predicted == "rejected" and expected == "loads"):
            outcome_counts["missed" if predicted == "loads" else "wrongly rejected"] += 1
            print(
                predicted,
                result.stderr[:160].strip(),
                [finding.message for finding in report.findings],
            )
    print(kind, dict(outcome_counts))

    assert outcome_counts["rejected"] > 0
    assert outcome_counts["missed"] <= MUTANT_COUNT * MAX_FALSE_NEGATIVE_RATE
    assert outcome_counts["wrongly rejected"] <= MUTANT_COUNT * MAX_FALSE_POSITIVE_RATE
