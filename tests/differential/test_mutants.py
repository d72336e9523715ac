"""Corrupt one byte of a real file, and compare covlint's verdict with the LLVM tool's outcome.

COVLINT_MUTANTS sets the number of files for each test, and COVLINT_SEED the first seed.
"""

import os
import random
import shutil
from collections import Counter
from pathlib import Path

from elftools.elf.elffile import ELFFile

from covlint.commands.repair.run import repair_binaries
from tests.support import programs, tools
from tests.support.checks import get_outcome, run_check

MUTANT_COUNT = int(os.environ.get("COVLINT_MUTANTS", 400))
FIRST_SEED = int(os.environ.get("COVLINT_SEED", 0))
MAX_CRASH_RATE_IF_LOADED, MAX_CRASH_RATE_IF_REJECTED = 0.05, 0.05
COVERAGE_SECTIONS = ("__llvm_covfun", "__llvm_covmap", "__llvm_prf_names")
UNCOMPRESSED_NAMES = ("-mllvm", "-enable-name-compression=false")


def mutate_byte(data, offsets, rng):
    offset = rng.choice(offsets)
    choices = [data[offset] ^ 1 << rng.randrange(8), rng.randrange(256), data[offset] + 1 & 255, 0]
    value = rng.choice([choice for choice in choices if choice != data[offset]])
    return data[:offset] + bytes([value]) + data[offset + 1 :]


def list_coverage_offsets(path):
    with open(path, "rb") as file:
        return [
            offset
            for section in ELFFile(file).iter_sections()
            if section.name in COVERAGE_SECTIONS
            for offset in range(section["sh_offset"], section["sh_offset"] + section["sh_size"])
        ]


def record_outcome(expected, predicted, seed, outcome_counts, mismatches):
    outcome_counts[expected] += 1
    is_missed = expected != "loads" and predicted == "loads"
    if is_missed or (expected == "loads" and predicted == "rejected"):
        mismatches.append(f"seed {seed}: the tool {expected}, covlint predicts {predicted}")
    elif predicted != expected:
        outcome_counts[f"{expected}, predicted {predicted}"] += 1


def assert_crashes_are_rare(outcome_counts):
    """Bound the `crashes` verdicts for undefined behaviour that does not crash the tool."""
    assert (
        outcome_counts["loads, predicted crashes"]
        <= outcome_counts["loads"] * MAX_CRASH_RATE_IF_LOADED
    )
    assert (
        outcome_counts["rejected, predicted crashes"]
        <= outcome_counts["rejected"] * MAX_CRASH_RATE_IF_REJECTED
    )


def test_verdict_on_mutated_binaries_matches_llvm_cov():
    originals = [
        tools.compile_with_clang("c.o", {"app.c": programs.C}, "-c"),
        tools.compile_with_clang(
            "mcdc.o", {"app.c": programs.C}, "-c", "-fcoverage-mcdc", *UNCOMPRESSED_NAMES
        ),
        tools.compile_with_clang("cpp", programs.CPP),
        tools.SAMPLES / "binary/ok-rust-generics-async-branch/demo.o",
        tools.SAMPLES / "binary/ok-format3-clang9/app.o",
    ]
    sources = [(Path(path).read_bytes(), list_coverage_offsets(path)) for path in originals]
    outcome_counts, mismatches = Counter(), []
    for seed in range(FIRST_SEED, FIRST_SEED + MUTANT_COUNT):
        tools.write_file("mutant", mutate_byte(*sources[seed % len(sources)], random.Random(seed)))
        record_outcome(
            tools.load_with_llvm_cov("mutant").outcome,
            get_outcome(run_check("mutant", llvm=22)),
            seed,
            outcome_counts,
            mismatches,
        )

        shutil.rmtree("repaired", ignore_errors=True)
        repaired = repair_binaries(["mutant"], "repaired", llvm=22, arch=None, jobs=0)
        assert repaired.failures == []
        if repaired.exit_status == 0:
            outcome_counts["repaired"] += 1
            if tools.load_with_llvm_cov("repaired/mutant").outcome != "loads":
                mismatches.append(f"seed {seed}: repaired, but does not load")
    print(dict(outcome_counts))
    assert not mismatches, "\n".join(mismatches)
    assert_crashes_are_rare(outcome_counts)
    assert (
        min(outcome_counts["loads"], outcome_counts["rejected"], outcome_counts["repaired"])
        > MUTANT_COUNT // 5
    )


def collect_real_profiles():
    tools.compile_with_clang("plain", {"app.c": programs.C}, "-Wl,--build-id", *UNCOMPRESSED_NAMES)
    tools.compile_with_clang("mcdc", {"app.c": programs.C}, "-fcoverage-mcdc")
    raw_profiles = [tools.collect_profile("plain"), tools.collect_profile("mcdc")]
    samples = [
        next((tools.SAMPLES / "profile" / case / "raw").glob(name))
        for case, name in [
            ("ok-concatenated-exe-and-so-llvm22", "*"),
            ("ok-value-profile-llvm22", "*"),
            ("ok-rust", "*"),
            ("ok-raw-32bit-and-big-endian-synthetic", "32-big*"),
        ]
    ]
    return [
        Path(path) for path in (*raw_profiles, *samples, tools.make_indexed_profile("mcdc.profraw"))
    ]


def test_verdict_on_mutated_or_truncated_profiles_matches_llvm():
    originals = collect_real_profiles()
    outcome_counts, mismatches = Counter(), []
    for seed in range(FIRST_SEED, FIRST_SEED + MUTANT_COUNT):
        rng, original = random.Random(seed), originals[seed % len(originals)]
        data = original.read_bytes()
        is_truncated = rng.random() < 0.2
        data = (
            data[: rng.randrange(len(data))]
            if is_truncated
            else mutate_byte(data, range(len(data)), rng)
        )
        path = tools.write_file(f"mutant{original.suffix}", data)
        expected = tools.merge_profiles("out.profdata", path).outcome
        # llvm-cov reads indexed profiles too
        if expected == "loads" and original.suffix == ".profdata":
            expected = tools.run_llvm_cov("export", "mcdc", f"-instr-profile={path}").outcome
        record_outcome(
            expected, get_outcome(run_check(path, llvm=22)), seed, outcome_counts, mismatches
        )
    print(dict(outcome_counts))
    assert not mismatches, "\n".join(mismatches)
    assert_crashes_are_rare(outcome_counts)
    assert min(outcome_counts["loads"], outcome_counts["rejected"]) > MUTANT_COUNT // 5
