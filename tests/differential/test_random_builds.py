"""Random small projects with every kind of collision: the merged artifact against LLVM's tools.

The reference is llvm-cov on each binary alone, with only the profiles that the binary wrote.
"""

import json
import os
import random
import re
from collections import defaultdict
from contextlib import chdir
from itertools import product
from pathlib import Path
from typing import NamedTuple

import pytest

import covlint
from tests.support.reports import (
    export_lcov,
    export_merged_report,
    get_covered_lines,
    measure_actual_counts,
    parse_line_counts,
    run_program,
)
from tests.support.tools import (
    COVERAGE_FLAGS,
    make_indexed_profile,
    require_tool,
    run_command,
    run_llvm_cov,
    run_llvm_profdata,
    write_file,
)

SEED_COUNT = int(os.environ.get("COVLINT_BUILDS", "4"))
REGRESSION_SEEDS = (48, 98)  # a header's static function has two variants with different names


def generate_body(rng, calls, depth=0):
    """Return statements on `x` and `r`.

    There are few shapes, so structural hashes often collide.
    """
    lines = []
    for _ in range(rng.randint(1, 2)):
        limit = rng.randint(0, 3)
        shape = rng.choice(
            ["plain", "call"] + ["if", "else", "loop", "ifdef", "return"] * (depth < 2)
        )
        if shape == "call" and calls:
            lines.append(f"r += {rng.choice(calls)}(x);")
        elif shape in ("plain", "call"):
            lines.append(rng.choice([f"r += {limit};", f"r += PICK(x, {limit});", "// nothing"]))
        elif shape == "return":
            lines += [f"if (x == {limit} || x > 3)", "return r;"]
        else:
            then_lines, else_lines = (
                generate_body(rng, calls, depth + 1),
                generate_body(rng, calls, depth + 1),
            )
            lines += {
                "if": [f"if (x > {limit}) {{", *then_lines, "}"],
                "else": [f"if (x < {limit}) {{", *then_lines, "} else {", *else_lines, "}"],
                "loop": [f"for (int i = {limit}; i < x; i++) {{", *then_lines, "}"],
                "ifdef": ["#ifdef VARIANT", *then_lines, "#else", *else_lines, "#endif"],
            }[shape]
    return lines


def generate_function(rng, signature, calls=(), prologue=()):
    return "\n".join(
        [signature + " {", *prologue, "int r = 0;", *generate_body(rng, calls), "return r;", "}\n"]
    )


def run_clang(*arguments):
    run_command(
        require_tool("clang-22"),
        *COVERAGE_FLAGS,
        "-w",
        "-fuse-ld=lld",
        "-Wl,--build-id",
        "-Iinclude",
        *arguments,
    )


def write_library(rng):
    header = "#define PICK(x, n) ((x) > (n) ? 1 : 2)\nint core(int x);\n"
    inline = generate_function(rng, "inline int shared(int x)") + generate_function(
        rng, "static int local(int x)"
    )
    write_file("include/core.h", header + inline)
    step = generate_function(rng, "static int step(int x)", ["shared"])
    core = generate_function(rng, "int core(int x)", ["local"], ["step(x);"])
    write_file("lib/core.cpp", f'#include "core.h"\n{step}{core}')


def build_program(rng, index, library):
    helper = generate_function(rng, "static int step(int x)", ["core", "shared", "local"])
    main = generate_function(
        rng, "int main(int x, char **)", ["step"], ["core(x);", "if (x > 2) step(x);"]
    )
    source = write_file(f"test{index}/main.cpp", f'#include "core.h"\n{helper}{main}')
    defines = rng.choice([[], [], ["-DVARIANT"]])
    run_clang(source, *defines, *library, "-o", f"build/test{index}")
    return f"build/test{index}"


def run_random_times(rng, program):
    for _ in range(rng.choice([0, 1, 1, 2])):
        run_program(program, *["x"] * rng.randint(0, 4))


def read_build_id(binary):
    return (
        run_command(require_tool("readelf"), "-n", binary)
        .stdout.partition("Build ID: ")[2]
        .split()[0]
    )


def build_and_run(rng):
    """Build and run a random project, and return its binaries."""
    os.mkdir("build")
    write_library(rng)
    run_clang("-shared", "-fPIC", "lib/core.cpp", "-o", "build/libcore.so")
    run_clang("-c", "lib/core.cpp", *rng.choice([[], ["-DVARIANT"]]), "-o", "build/core.o")
    run_command(require_tool("ar"), "rcs", "build/libstatic.a", "build/core.o")
    shared = ["-Lbuild", "-lcore", "-Wl,-rpath,$ORIGIN"]
    programs = []
    for index in range(rng.randint(2, 4)):
        library = rng.choice([shared, ["build/libstatic.a"]])
        if rng.random() < 0.3:  # leave a stale profile
            run_program(build_program(rng, index, library), "x")
        programs.append(build_program(rng, index, library))
        run_random_times(rng, programs[-1])
    run_program(programs[0])
    return ["build/libcore.so", *programs]


def group_profiles(binaries):
    """Return the raw profiles in build/profiles, by the one of `binaries` that wrote them."""
    by_build_id = defaultdict(list)
    for profile in sorted(Path("build/profiles").iterdir()):
        by_build_id[run_llvm_profdata("show", "--binary-ids", profile).stdout.split()[-1]].append(
            profile
        )
    return {
        binary: profiles for binary in binaries if (profiles := by_build_id[read_build_id(binary)])
    }


class Outcomes(NamedTuple):
    """The covered lines, functions and branches. Each path is relative to its checkout."""

    lines: set
    functions: set
    branches: set

    def merge_with(self, other):
        return Outcomes(*map(set.union, self, other, strict=True))


def get_relative_path(path):
    return re.sub(r".*/shard\d/", "", path).removeprefix(os.path.join(os.getcwd(), ""))


def export_json(objects, profile):
    object_options = (f"-object={path}" for path in objects)
    result = run_llvm_cov("export", "-num-threads=1", f"-instr-profile={profile}", *object_options)
    assert result.status == 0, result.stderr
    return json.loads(result.stdout)["data"][0]


def get_outcomes(objects, profile):
    executed = get_covered_lines(parse_line_counts(export_lcov(objects, profile), relative=False))
    outcomes = Outcomes({(get_relative_path(file), line) for file, line in executed}, set(), set())
    for record in export_json(objects, profile)["functions"]:
        files = list(map(get_relative_path, record["filenames"]))
        if record["count"]:
            outcomes.functions.add((files[0], *record["regions"][0][:2]))
        for *span, true_count, false_count, file, _, _ in record["branches"]:
            taken = (
                name for name, count in (("true", true_count), ("false", false_count)) if count
            )
            outcomes.branches.update((files[file], *span, name) for name in taken)
    return outcomes


def get_expected_outcomes(profiles_by_binary):
    expected = Outcomes(set(), set(), set())
    for binary, profiles in profiles_by_binary.items():
        expected = expected.merge_with(get_outcomes([binary], make_indexed_profile(*profiles)))
    return expected


def get_summaries(objects, profile):
    """Return llvm-cov's totals for each file."""
    files = export_json(objects, profile)["files"]
    return {get_relative_path(file["filename"]): file["summary"] for file in files}


def get_rows(artifact):
    counts = parse_line_counts(export_merged_report(artifact), relative=False)
    return {(get_relative_path(file), line): count for (file, line), count in counts.items()}


def count_rows(counts, path):
    """Return the covered and total line counts of `path` in `counts`."""
    selected = [count for (file, _), count in counts.items() if file == path]
    return sum(map(bool, selected)), len(selected)


@pytest.mark.parametrize("seed", sorted({*range(SEED_COUNT), *REGRESSION_SEEDS}))
def test_merged_artifact_matches_the_separate_report_of_each_binary(seed):
    profiles = group_profiles(build_and_run(random.Random(seed)))
    actual_counts = measure_actual_counts(profiles)

    artifact = covlint.merge("build", "cov", jobs=0)
    merged_counts = parse_line_counts(export_merged_report(artifact))

    assert get_outcomes([artifact.object], artifact.profile) == get_expected_outcomes(profiles)
    # Only a placeholder's lines, or lines shadowed by a variant in the same program, may be
    # missing.
    assert {file for file, _ in actual_counts.keys() - merged_counts.keys()} <= {"include/core.h"}
    # A profile of an earlier build may resemble another program, so that it is not provably stale.
    assert artifact.exit_status() == 0 or "stale-profile" in {
        finding.rule for finding in artifact.findings
    }
    answer = covlint.why("core.h", "build", jobs=0)
    assert [line for line in answer.lines if line.reason == "unexplained"] == []
    # Each program has a separate `main.cpp`, so its counts must be equal too.
    selected = [line for line in actual_counts if line[0].endswith("main.cpp")]
    assert [merged_counts[line] for line in selected] == [actual_counts[line] for line in selected]

    summaries = get_summaries([artifact.object], artifact.profile)
    for binary in profiles.keys() - {"build/libcore.so"}:
        source = f"{Path(binary).name}/main.cpp"
        expected = get_summaries([binary], make_indexed_profile(*profiles[binary]))
        assert summaries[source] == expected[source]
    # Even if the library has both variants, its line totals equal those of its rows.
    lines = summaries["lib/core.cpp"]["lines"]
    assert (lines["covered"], lines["count"]) == count_rows(merged_counts, "lib/core.cpp")


def build_checkout(seed, directory):
    """Build the project of `seed` in `directory`, and return its programs."""
    rng = random.Random(seed)
    os.makedirs(f"{directory}/build")
    with chdir(directory):
        write_library(rng)
        return [build_program(rng, index, ["lib/core.cpp"]) for index in range(3)]


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_shards_in_other_checkouts_give_the_totals_of_an_unsplit_run(seed):
    rng, shards = random.Random(seed), ["shard1", "shard2"]
    for checkout in ("shard0", *shards):
        programs = build_checkout(seed, checkout)
    for shard, program in [
        *((rng.choice(shards), path) for path in programs),
        *product(shards, programs[:1]),
    ]:
        arguments = ["x"] * rng.randint(0, 4)
        for checkout in ("shard0", shard):
            with chdir(checkout):
                run_program(program, *arguments)
    with chdir("shard0"):
        expected = get_expected_outcomes(group_profiles(programs))
    unsplit = covlint.merge("shard0/build", "unsplit", jobs=0)
    for shard in shards:
        covlint.merge(f"{shard}/build", f"{shard}/cov", jobs=0)

    for name in ("build", "cov"):
        artifact = covlint.merge([f"{shard}/{name}" for shard in shards], f"from-{name}", jobs=0)
        assert artifact.exit_status() == 0
        assert get_outcomes([artifact.object], artifact.profile) == expected
        actual, reference = (
            get_summaries([merged.object], merged.profile) for merged in (artifact, unsplit)
        )
        for file, summary in reference.items():
            for kind in ("lines", "functions", "branches", "regions"):
                assert actual[file][kind] == summary[kind], (name, file, kind)
        assert get_rows(artifact) == get_rows(unsplit)


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_indexed_and_raw_profiles_together_match_the_llvm_pipeline(seed):
    rng = random.Random(seed)
    os.mkdir("build")
    write_library(rng)
    program = build_program(rng, 0, ["lib/core.cpp"])
    run_program(program, *["x"] * rng.randint(0, 4), profile_directory="earlier")
    indexed = make_indexed_profile("earlier", name="earlier.profdata")
    run_program(program, *["x"] * rng.randint(0, 4))
    standard_profile = make_indexed_profile(indexed, "build/profiles")

    artifact = covlint.merge(["build", indexed], "cov", jobs=0)

    assert artifact.exit_status() == 0
    assert export_merged_report(artifact).stdout == export_lcov([program], standard_profile).stdout
    assert get_summaries([artifact.object], artifact.profile) == get_summaries(
        [program], standard_profile
    )
