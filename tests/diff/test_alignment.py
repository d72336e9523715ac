"""Which lines of two texts are the same line."""

import random
import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from covlint.analysis.lines import get_key_files, get_key_lines, make_line_keys
from covlint.coverage.comparison.alignment import align_lines
from covlint.coverage.comparison.snapshot import FunctionExtents, Snapshot, Source
from covlint.coverage.comparison.source_pairs import pair_sources
from covlint.coverage.totals import CoverageTotals
from covlint.source.line_digests import compute_line_digests


def make_snapshot(files):
    """`files` has the lines by name. A function extends from `fn ...` to the next `end`."""
    keys, extents = [], []
    for index, lines in enumerate(files.values()):
        keys += [make_line_keys(index, number + 1) for number in range(len(lines))]
        initials = "".join(
            "f" if line[:3] == "fn " else "e" if line == "end" else "." for line in lines
        )
        for match in re.finditer("f.*?e", initials):
            extents.append(make_line_keys(index, np.array([match.start() + 1, match.end()])))
    first_keys, last_keys = np.array(extents, np.int64).reshape(-1, 2).T
    return Snapshot(
        sources=[
            Source(
                identity=name,
                name=name,
                line_digests=compute_line_digests("".join(f"{line}\n" for line in lines).encode()),
            )
            for name, lines in files.items()
        ],
        programs=[],
        totals=CoverageTotals(),
        line_key=np.array(keys, np.int64),
        line_count=np.ones(len(keys), np.uint64),
        excluded_keys=np.array([], np.int64),
        functions=FunctionExtents(first_key=first_keys, last_key=last_keys),
    )


def align_files(base_files, head_files):
    base, head = make_snapshot(base_files), make_snapshot(head_files)
    return base, head, align_lines(base, *pair_sources(base, head, lambda source: None))


def find_base_lines(base_text, head_text):
    """Return the base's number of each line of the head, or 0. Commas separate the lines."""
    _, head, alignment = align_files({"a": base_text.split(",")}, {"a": head_text.split(",")})
    keys = alignment.to_base.map_keys(head.line_key)
    return np.where(keys < 0, 0, get_key_lines(keys)).tolist()


@pytest.mark.parametrize(
    ("base_text", "head_text", "expected"),
    [
        pytest.param("fn f,a,end", "fn g,b,end", [0, 0, 0], id="replaced-function"),
        pytest.param("fn f,a,b,end", "fn g,a,b,end", [0, 2, 3, 4], id="renamed-function"),
        pytest.param(
            "fn f,x,end,fn g,x,end", "fn g,x,end,fn f,x,y,end", [4, 5, 6, 1, 2, 0, 3], id="swap"
        ),
        pytest.param(
            "fn f,if a,x,},y,end",
            "fn f,if a,x,},if b,x,},y,end",
            [1, 2, 3, 4, 0, 0, 0, 5, 6],
            id="block",
        ),
        pytest.param(
            "impl A,fn f,x,end",
            "impl B,fn f,x,end,impl A,fn f,x,end",
            [0] * 4 + [1, 2, 3, 4],
            id="copy",
        ),
        pytest.param(
            "fn f,a,b,c,d,end",
            "fn g,a,b,c,end,fn f,g(),d,end",
            [0, 2, 3, 4, 0, 1, 0, 5, 6],
            id="extracted-block",
        ),
        pytest.param(
            "fn f,a,b,end", "fn g,a,c,d,end,fn f,b,end", [0] * 5 + [1, 3, 4], id="coincidence"
        ),
    ],
)
def test_lines_match_within_their_function_first(base_text, head_text, expected):
    assert find_base_lines(base_text, head_text) == expected


def test_insertions_among_many_equal_lines_are_the_only_new_lines():
    equal_lines = ",x" * 10_000
    base_lines = find_base_lines(
        f"fn f{equal_lines * 3},end", f"fn f{equal_lines},y{equal_lines},z{equal_lines},end"
    )

    assert [index for index, line in enumerate(base_lines) if not line] == [10_001, 20_002]


def test_shuffled_lines_all_match():
    lines = list(map(str, range(2, 20_000)))
    shuffled = random.Random(0).sample(lines, len(lines))

    base_lines = find_base_lines(*(",".join(["fn f", *body, "end"]) for body in (lines, shuffled)))

    assert base_lines[1:-1] == list(map(int, shuffled))


def test_file_is_renamed_only_if_half_of_its_lines_are_the_same():
    base = make_snapshot({"similar": list("abcd"), "different": list("efgh")})
    head = make_snapshot({"first": list("e123"), "second": list("abc4")})

    assert pair_sources(base, head, lambda source: None)[1].tolist() == [1, -1]


FILES = st.dictionaries(
    st.sampled_from("abc"),
    st.lists(st.sampled_from(["fn f", "fn g", "end", "{", "}", "", *"uvwxyz"]), max_size=25),
    min_size=1,
)


@given(FILES, FILES)
def test_alignment_is_one_to_one_between_equal_lines(base_files, head_files):
    base, head, alignment = align_files(base_files, head_files)
    head_keys = alignment.to_head.map_keys(base.line_key)
    base_keys, head_keys = base.line_key[head_keys >= 0], head_keys[head_keys >= 0]

    def list_texts(files, keys):
        texts = list(files.values())
        positions = zip(get_key_files(keys), get_key_lines(keys), strict=True)
        return [texts[file][line - 1] for file, line in positions]

    assert list_texts(base_files, base_keys) == list_texts(head_files, head_keys)
    assert alignment.to_base.map_keys(head_keys).tolist() == base_keys.tolist()
    assert (alignment.to_base.map_keys(head.line_key) >= 0).sum() == len(base_keys)
