"""Reading large inputs in windows, and small inputs in batches, does not change the result."""

import os
import random
import zlib

import numpy as np
import pytest

import covlint
from covlint.analysis import expressions
from covlint.containers.base import Section, SectionList, SectionRole
from covlint.containers.decompression import Inflater
from covlint.formats import data
from covlint.formats.mapping import headers, pool
from covlint.formats.mapping.block import MappingBlock
from covlint.formats.mapping.regions import make_block
from covlint.loading.readers import objects
from covlint.model.inputs.section_spans import SectionSpans
from covlint.model.options import BuildOptions
from covlint.model.records import contents
from covlint.support.arrays import NO_INTS
from tests.support import craft
from tests.support.loading import load_build
from tests.support.tools import write_file

MUTATION_BYTES = (0, 1, 8, 0x20, 0x80, 0xFF)


def get_check_result(*paths):
    report = covlint.check(paths, jobs=0)
    findings = [
        (finding.rule, finding.message, finding.label, finding.offset, finding.cause)
        for finding in report.findings
    ]
    return report.inputs, findings, report.failures


def make_functions(name, count):
    return [craft.make_function(f"{name}{index}", line=1 + 3 * index) for index in range(count)]


def make_member(name, count=3, size=64, bitmap_bytes=0, file=None, **overrides):
    """Return an object with one section for each record, as a compiler writes it."""
    functions, paths = make_functions(name, count), ("/src", file or f"{name}.c")
    sections = [
        ("__llvm_covfun", craft.make_function_record(function, craft.make_file_list(paths)))
        for function in functions
    ]
    sections += [
        (
            "__llvm_prf_data",
            craft.make_data_record(function.name, size=size, bitmap_bytes=bitmap_bytes),
        )
        for function in functions
    ]
    return craft.make_binary(
        functions, **{"units": [paths], "covfun": None, "extra": sections} | overrides
    )


def make_program(count=40):
    functions = make_functions("f", count)
    for function in functions[count // 2 :]:
        function.unit = 1
    data_records = b"".join(craft.make_data_record(function.name) for function in functions)
    units = [("/src", "a.c"), ("/src", "b.c")]
    return craft.make_binary(functions, units=units, prf_data=data_records, linked=True)


def generate_mutants(valid_bytes, count):
    rng = random.Random(1)
    for _ in range(count):
        byte = bytes([rng.choice(MUTATION_BYTES)])
        yield craft.patch_bytes(
            valid_bytes, rng.randrange(len(valid_bytes)), byte * rng.choice((1, 1, 8))
        )


# A large program


def use_small_windows(patch):
    patch.setattr(objects, "MIN_DEFERRED_TABLE_BYTES", 0)
    patch.setattr(headers, "WINDOW_SIZE", 64)
    patch.setattr(pool, "RECORD_BATCH_SIZE", 6)
    patch.setattr(data, "SMALL_ARRAY_SIZE", 2)
    patch.setattr(data, "WINDOW_RECORD_COUNT", 3)


def test_windowed_read_matches_a_single_read():
    rules = set()
    for program_bytes in (make_program(), *generate_mutants(make_program(), 300)):
        write_file("app", program_bytes)
        expected = get_check_result("app")
        with pytest.MonkeyPatch.context() as patch:
            use_small_windows(patch)
            assert get_check_result("app") == expected
        rules |= {rule for rule, *_ in expected[1]}

    assert {"stray-record-bytes", "unknown-unit", "hash-disagrees", "unnamed-function"} <= rules


def test_raw_version_is_detected_from_a_data_record_in_a_later_window(monkeypatch):
    data_records = [craft.make_data_record(f"f{n}", bitmap_bytes=n == 7) for n in range(12)]
    write_file(
        "app",
        craft.make_binary(make_functions("f", 12), prf_data=b"".join(data_records), linked=True),
    )
    use_small_windows(monkeypatch)

    (binary,) = load_build(["app"], BuildOptions(), jobs=0).build.binaries
    assert binary.raw_versions == (10,)


def test_program_truncated_between_reads_is_a_failure(monkeypatch):
    read_tables = objects.CoverageReader.read_tables

    def shrink_then_read(*arguments):
        os.truncate("app", 500)
        return read_tables(*arguments)

    write_file("app", make_program())
    use_small_windows(monkeypatch)
    monkeypatch.setattr(objects.CoverageReader, "read_tables", shrink_then_read)

    [failure] = get_check_result("app")[2]
    assert str(failure) == "app: the file shrank while it was being read"


# Small objects


def get_unbatched_check_result(*paths):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(contents, "SMALL_ARRAY_SIZE", -1)
        return get_check_result(*paths)


def write_archive(*members):
    return write_file(
        "lib.a", craft.make_archive({f"m{n}.o": member for n, member in enumerate(members)})
    )


UNUSUAL_MEMBERS = {
    "of another release": make_member("odd", size=48),
    "with a bitmap": make_member("odd", bitmap_bytes=1),
    "of another format": make_member("odd", version=5),
    "with a missing name": make_member("odd", names=["odd0", "a1"]),
    "with the unit of the first": make_member("odd", file="a.c", units=[("/src", "odd.c")]),
    "with two units": make_member("odd", units=[("/src", "odd.c"), ("/src", "more.c")]),
    "with its records in one section": craft.make_binary(),
    "duplicate": make_member("a"),
    "not an object": b"text",
}


@pytest.mark.parametrize("name", UNUSUAL_MEMBERS)
def test_batched_read_of_an_unusual_member_matches_an_unbatched_read(name):
    write_archive(make_member("a"), UNUSUAL_MEMBERS[name], make_member("b", 5))

    assert get_check_result("lib.a") == get_unbatched_check_result("lib.a")


def test_batched_read_of_a_corrupt_member_matches_an_unbatched_read():
    for corrupt_member in generate_mutants(make_member("odd"), 300):
        write_archive(make_member("a"), corrupt_member, make_member("b", 5))

        assert get_check_result("lib.a") == get_unbatched_check_result("lib.a")


def test_bitmap_determines_the_raw_version_of_its_member_only():
    write_archive(make_member("a"), make_member("odd", bitmap_bytes=1))

    binaries = load_build(["lib.a"], BuildOptions(), jobs=0).build.binaries
    assert [binary.raw_versions for binary in binaries] == [(9, 10), (10,)]


# Section offsets


def test_section_offsets_do_not_depend_on_the_previous_offset():
    def make_sections(*extents):
        return SectionList.from_sections([Section(*extent) for extent in extents])

    spans = SectionSpans(
        {
            SectionRole.COVFUN: make_sections((10, 5), (15, 10)),
            SectionRole.NAMES: make_sections((20, 2), (40, 3)),  # the first overlaps another
        }
    )
    offsets = list(range(50))

    locations = list(spans.locate_offsets(offsets))

    assert locations == [next(spans.locate_offsets([offset])) for offset in offsets]
    assert [locations[offset] for offset in (9, 14, 16, 41, 44)] == [
        (None, None),
        (SectionRole.COVFUN, 4),
        (SectionRole.COVFUN, 9),
        (SectionRole.NAMES, 9),
        (None, None),
    ]


# Names


def test_inflater_fails_on_the_same_streams_as_zlib():
    """LLVM's tools use zlib itself."""
    uncompressed = b"\1".join(b"_ZN7testing%dE" % (index**3) for index in range(60))
    results = set()
    for stream in (
        mutant
        for level in (0, 1, 9)
        for mutant in generate_mutants(zlib.compress(uncompressed, level), 500)
    ):
        try:
            expected = zlib.decompress(stream)
        except zlib.error:
            expected = None
        assert Inflater().inflate_stream(stream, len(uncompressed)) == expected
        results.add(expected)

    assert results == {uncompressed, None}


# Regions


def test_fast_path_for_simple_mappings_matches_the_general_decoder(monkeypatch):
    simple_mapping = craft.make_mapping(
        [craft.make_code_region(), craft.make_code_region(5, (1, 2, 0, 300))]
    )
    with_branch = craft.make_mapping([craft.make_code_region(), craft.make_branch_region()])
    with_macro = craft.make_mapping(
        [craft.make_code_region(), craft.make_expansion_region(1)], [craft.make_code_region()]
    )
    blocks = [
        [simple_mapping, mapping, with_branch]
        for mapping in (with_macro, *generate_mutants(simple_mapping, 300))
    ]
    blocks += [[mapping] for mapping in (simple_mapping, *generate_mutants(with_branch, 300))]

    def decode_blocks():
        return [
            (block.defects, block.lacks_region_list, [column.tolist() for column in block.regions])
            for block in map(make_block, blocks)
        ]

    fast_path_result = decode_blocks()
    monkeypatch.setattr(MappingBlock, "_find_simple_mappings", lambda *_: (NO_INTS, NO_INTS))

    assert decode_blocks() == fast_path_result
    assert {bool(defects) for defects, _, _ in fast_path_result} == {False, True}


# Expressions


def test_expression_levels_do_not_depend_on_the_visit_limit(monkeypatch):
    rng, count = random.Random(1), 300
    table = [
        [
            craft.encode_addition(rng.randrange(n + 1, min(n + 9, count))),
            craft.encode_addition(count - 1),
        ]
        for n in range(count - 1)
    ]
    valid_mapping = craft.make_mapping(
        [craft.make_code_region(craft.encode_addition(index)) for index in range(count)],
        expressions=[*table, (craft.encode_counter(0),) * 2],
    )
    cyclic_mapping = craft.make_mapping(
        [craft.make_code_region()], expressions=[(craft.encode_addition(0),) * 2]
    )
    depth = [0] * count
    for index in reversed(range(count - 1)):
        depth[index] = 1 + depth[table[index][0] >> 2]

    for visit_limit in (0, 3, 1000):
        monkeypatch.setattr(expressions, "MAX_UNINDEXED_VISITS", visit_limit)
        levels = expressions.compute_levels(
            make_block([valid_mapping, cyclic_mapping]), np.ones(2, bool)
        )
        assert levels.depth.tolist() == [*depth, expressions.TOO_DEEP]


def test_unreferenced_expressions_get_no_level():
    leaf = (craft.encode_counter(0),) * 2
    root = (craft.encode_addition(2), craft.encode_counter(1))
    mapping = craft.make_mapping(
        [craft.make_code_region(craft.encode_addition(0))], expressions=[root, leaf, leaf]
    )

    levels = expressions.compute_levels(make_block([mapping]), np.ones(1, bool))

    assert (levels.expression.tolist(), levels.depth.tolist()) == ([0, 2], [1, 0])
