"""Predicted line counts against llvm-cov, on random mappings.

COVLINT_SEED sets the seed, and COVLINT_RELEASES the llvm-cov releases to compare with.
"""

import os
import random

import pytest

from tests.support import craft, programs, tools
from tests.support.lines import export_line_counts, list_differences, predict_line_counts

SEED = int(os.environ.get("COVLINT_SEED", 0))
RELEASES = list(map(int, os.environ.get("COVLINT_RELEASES", "14 19 22").split()))
FILE_COUNT, COUNTER_COUNT = 1500, 4
SKIPPED, GAP_BIT = 16, 1 << 31


def generate_counter(rng, expressions):
    if expressions and rng.random() < 0.4:
        return rng.choice((craft.encode_addition, craft.encode_subtraction))(
            rng.randrange(expressions)
        )
    return craft.encode_counter(rng.randrange(COUNTER_COUNT)) if rng.random() < 0.9 else 0


def generate_spans(rng, count):
    """Return spans on a small grid, so that they often nest, cross, coincide, touch or are
    empty.
    """
    lines, columns = rng.choice([(2, 4), (4, 2), (9, 3)])
    positions = [(rng.randint(1, lines), rng.randint(1, columns)) for _ in range(2 * count)]
    return sorted(
        sorted(endpoints) for endpoints in zip(positions[::2], positions[1::2], strict=True)
    )


def generate_regions(rng, expressions, expanded_file_ids, with_branches):
    """Return the regions of one file id. The first is a code region, as in compiler output."""
    kinds = rng.choices(["code", "code", "gap", "skipped", "branch"], k=rng.randint(0, 6))
    kinds += expanded_file_ids
    rng.shuffle(kinds)
    regions, previous_line = [], 0
    for kind, (start, end) in zip(
        ["code", *kinds], generate_spans(rng, len(kinds) + 1), strict=True
    ):
        end_column = end[1] | (GAP_BIT if kind == "gap" else 0)
        span = (start[0] - previous_line, start[1], end[0] - start[0], end_column)
        previous_line = start[0]
        if kind in expanded_file_ids:
            regions.append(craft.make_expansion_region(kind, span))
        elif kind == "skipped":
            whole_lines = (span[0], 0, span[2], 0)
            regions.append(craft.make_code_region(SKIPPED, rng.choice([span, span, whole_lines])))
        elif kind == "branch" and with_branches:
            regions.append(
                craft.make_branch_region(craft.encode_counter(0), craft.encode_counter(1), span)
            )
        else:
            regions.append(craft.make_code_region(generate_counter(rng, expressions), span))
    return regions


def generate_mapping(rng, file, with_branches):
    expressions = [
        (generate_counter(rng, index), generate_counter(rng, index))
        for index in range(rng.randint(0, 4))
    ]
    macros = range(1, rng.choice([1, 1, 2, 4]))
    parent_file_ids = {macro: rng.randrange(macro) for macro in macros}
    region_lists = [
        generate_regions(
            rng,
            len(expressions),
            [m for m in macros if parent_file_ids[m] == file_id],
            with_branches,
        )
        for file_id in range(len(macros) + 1)
    ]
    files = [file, *(rng.choice([file, file ^ 1]) for _ in macros)]
    return craft.make_mapping(*region_lists, files=files, expressions=expressions)


@pytest.mark.parametrize("release", RELEASES)
def test_line_counts_of_random_mappings_match_llvm_cov(release):
    rng, functions, profile = random.Random(SEED), [], ""
    for file in range(FILE_COUNT):
        for variant in range(rng.choice([1, 1, 2, 3])):
            name = f"f{file}_{variant}"
            functions.append(craft.make_function(name, generate_mapping(rng, file, release > 11)))
            counts = rng.choices([0, 0, 1, 2, 5, 100], k=COUNTER_COUNT)
            if rng.random() < 0.9:
                profile += "\n".join(
                    map(str, [name, functions[-1].hash, COUNTER_COUNT, *counts, "\n"])
                )
    paths = [f"/src/{file}.c" for file in range(FILE_COUNT)]
    tools.write_file(
        "app.o", craft.make_binary(functions, units=[paths], version=5 if release > 11 else 4)
    )
    merged = tools.merge_profiles(
        "all.profdata", tools.write_file("all.proftext", profile), release=release
    )
    assert merged.status == 0

    exported = export_line_counts("all.profdata", "app.o", release=release)

    assert len(exported) > 3 * FILE_COUNT
    assert (
        list_differences(exported, predict_line_counts("app.o", "all.profdata", release=release))
        == []
    )


def test_line_counts_of_compiled_programs_match_llvm_cov():
    binaries = [
        tools.compile_with_clang("c", {"app.c": programs.C}),
        tools.compile_with_clang("cpp", programs.CPP),
    ]
    raw_profiles = list(map(tools.collect_profile, binaries))

    exported = export_line_counts(tools.make_indexed_profile(*raw_profiles), *binaries)

    assert len(exported) > 20
    assert list_differences(exported, predict_line_counts(*binaries, *raw_profiles)) == []
