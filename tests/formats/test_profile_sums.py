"""Profiles share what they repeat. That changes no count, name or finding."""

import struct
from unittest.mock import patch

import numpy as np
import pytest

from covlint.formats.data import DataTable
from covlint.formats.profile import indexed, raw
from covlint.formats.profile.flags import ONE_BYTE_COUNTERS
from covlint.formats.profile.raw_header import HEADERS
from covlint.formats.profile.sparse_counts import MAX_COUNT_VALUE, DenseCounts, RunSum
from covlint.model.options import BuildOptions
from tests.support import craft, tools
from tests.support.checks import get_single_finding
from tests.support.loading import load_build

COUNTER_POINTER_OFFSET, RECORD_SIZE = 16, 64
HEADER_SIZE = 16 + 8 * len(HEADERS[10])


def write_profiles(profiles):
    return [tools.write_file(f"{index}.profraw", data) for index, data in enumerate(profiles)]


def load_paths(paths):
    return load_build(paths, BuildOptions(), jobs=0).build


def get_merged_counts(paths):
    merged = load_paths(paths).counts.merged_profile
    counts = np.split(merged.values, merged.starts[1:-1])
    return dict(zip(merged.name_hash.tolist(), map(list, counts), strict=True))


def make_expected_counts(**counts):
    return {craft.compute_md5(name): values for name, values in counts.items()}


def set_header_field(profile, field, value):
    return craft.patch_bytes(profile, 16 + 8 * HEADERS[10].index(field), struct.pack("<Q", value))


def test_runs_at_different_addresses_are_decoded_once():
    profiles = [craft.make_raw_profile([("f", 1, [index, 1])]) for index in range(5)]
    for field in ("names_delta", "bitmap_delta"):
        profiles = [
            set_header_field(profile, field, 4096 * index) for index, profile in enumerate(profiles)
        ]

    with patch.object(raw, "compute_record_offsets", wraps=raw.compute_record_offsets) as spy:
        counts = get_merged_counts(write_profiles(profiles))

    assert counts == make_expected_counts(f=[10, 5])
    assert spy.call_count == 1


@pytest.mark.parametrize("cache_size", [0, 300, raw.MAX_CACHED_BYTES])
def test_programs_with_equal_headers_keep_their_own_counts(cache_size, monkeypatch):
    monkeypatch.setattr(raw, "MAX_CACHED_BYTES", cache_size)
    runs = [("f", 1), ("g", 10), ("f", 2), ("f", 4), ("g", 20)]
    profiles = [craft.make_raw_profile([(name, 1, [count])]) for name, count in runs]

    assert get_merged_counts(write_profiles(profiles)) == make_expected_counts(f=[7], g=[30])


def test_counters_that_are_not_in_record_order_are_summed():
    profile = craft.make_raw_profile([("f", 1, [1]), ("g", 1, [10])])
    for row, pointer in enumerate((8, -RECORD_SIZE)):
        offset = HEADER_SIZE + row * RECORD_SIZE + COUNTER_POINTER_OFFSET
        profile = craft.patch_bytes(profile, offset, struct.pack("<q", pointer))

    assert get_merged_counts(write_profiles([profile] * 3)) == make_expected_counts(f=[30], g=[3])


def test_one_byte_counters_sum_to_the_number_of_runs():
    profile = craft.make_raw_profile([("f", 1, [1, 0])], flags=ONE_BYTE_COUNTERS)

    assert get_merged_counts(write_profiles([profile] * 300)) == make_expected_counts(f=[300, 0])


def test_sum_saturates_and_unites_bitmaps():
    records = DataTable(*np.array([[1], [1]], np.uint64), np.array([2]), np.array([1]))

    def make_run(bitmap):
        counters = np.array([1 << 63, 1], np.uint64)
        return DenseCounts(np.array([0]), records, counters, np.array([bitmap], np.uint8))

    run_sum = RunSum(make_run(1))
    run_sum.add_run(make_run(4))
    run_sum.add_run(make_run(4))

    assert run_sum.to_sparse().counts.value.tolist() == [MAX_COUNT_VALUE, 3]
    assert run_sum.to_sparse().bitmaps.value.tolist() == [5]


@pytest.mark.parametrize(
    ("rule", "name", "data"),
    [
        ("absurd-counter", "bad.profraw", craft.make_raw_profile([("f", 1, [1 << 60])])),
        ("truncated-profile", "bad.profraw", craft.make_raw_profile([("f", 1, [1])])[:-8]),
        ("unmerged-profile", "bad.profdata", craft.make_raw_profile([("f", 1, [1])])),
    ],
    ids=["counter", "size", "suffix"],
)
def test_defect_is_found_among_equal_valid_profiles(rule, name, data):
    first, second, third = write_profiles([craft.make_raw_profile([("f", 1, [1])])] * 3)

    finding = get_single_finding(first, second, tools.write_file(name, data), third, jobs=0)

    assert (finding.rule, finding.path.endswith(name), len(finding.others)) == (rule, True, 0)


def test_indexed_profile_has_only_its_own_names(monkeypatch):
    monkeypatch.setattr(indexed, "NAME_BATCH_SIZE", 2)
    binary = tools.write_file("app.o", craft.make_binary([craft.make_function("main")]))
    name_sets = [{b"main", b"first", b"shared"}, {b"shared", b"second"}]
    raw_paths = write_profiles(
        craft.make_raw_profile([(name, 0x18, [1]) for name in names]) for names in name_sets
    )
    paths = [tools.make_indexed_profile(path, name=f"{path}.profdata") for path in raw_paths]

    profiles = load_paths([binary, *paths]).profiles

    assert [
        {*chunk.split_names() for chunk in profile.combined_names.chunks} for profile in profiles
    ] == name_sets
    stored_names = [*chunk.split_names() for chunk in profiles[0].records.names.chunks]
    assert sorted(stored_names) == sorted(name_sets[0] | name_sets[1])
