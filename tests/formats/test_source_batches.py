"""Sources are located and scanned in batches, which does not change the result for any file."""

import os

import numpy as np
import pytest

from covlint.loading.sources import source_reader
from covlint.source import positions
from covlint.source.rust_attributes import mark_files_hiding_functions
from covlint.support import files
from covlint.support.arrays import NO_INTS
from tests.support import craft
from tests.support.checks import run_check
from tests.support.tools import write_file


@pytest.mark.parametrize("batch_size", [1, 1 << 20])
def test_lines_past_the_end_of_a_source_do_not_match_the_next_source(batch_size, monkeypatch):
    """The function of `a.c` is past its end, at a position that matches the text of `b.c`."""
    body = craft.make_mapping([craft.make_code_region(span=(2, 1, 0, 6))])
    units = [(os.getcwd(), name) for name in ("a.c", "b.c", "c.c")]
    functions = [craft.make_function(f"f{unit}", body, unit=unit) for unit in range(3)]
    for name, text in (("a.c", "first"), ("b.c", "first\nother"), ("c.c", "first\nother\n")):
        write_file(name, text)
    monkeypatch.setattr(source_reader, "TEXT_BATCH_BYTES", batch_size)
    monkeypatch.setattr(positions, "SCAN_BATCH_SIZE", 4)

    (finding,) = run_check(
        write_file("app", craft.make_binary(functions, units=units, linked=True))
    ).findings
    assert (finding.rule, os.path.basename(finding.file)) == ("changed-source", "a.c")


@pytest.mark.parametrize("batch_size", [1, 2, 1000])
def test_moved_sources_do_not_depend_on_the_batch_size(batch_size, monkeypatch):
    body = craft.make_mapping([craft.make_code_region(span=(2, 1, 0, 6))])
    names = [f"src/part{index}.c" for index in range(5)]
    units = [("/ci/job", name) for name in names]
    functions = [craft.make_function(f"f{unit}", body, unit=unit) for unit in range(len(units))]
    for name in names:
        write_file(name, "first\n other\n" if name == names[3] else "first\nother\n")
    monkeypatch.setattr(source_reader, "MOVED_BATCH_SIZE", batch_size)

    report = run_check(write_file("app", craft.make_binary(functions, units=units, linked=True)))

    findings = {finding.rule: finding for finding in report.findings}
    assert findings.keys() == {"changed-source", "moved-sources"}
    assert findings["changed-source"].file.endswith(names[3])
    assert "maps 5 sources" in findings["moved-sources"].message


@pytest.mark.parametrize(
    ("first_text", "hides_function"),
    [
        (b"#[traced]\nfn parse() {}", True),
        (b"#[a]fn f(){", True),
        (b"#[cfg_attr(unix, traced)]\nfn parse() {}", True),
        (b"#[tests]\nfn parse() {}", True),
        (b"#[test]\nfn parse() {}", False),
        (b"#[must_use]\nfn parse() {}", False),
        (b"/// #[traced]\nfn parse() {}", False),
        (b"#[traced]", False),
        (b"#[traced]\nimpl Parser {", False),
    ],
)
@pytest.mark.parametrize("next_texts", [[], [b"fn print() {}\n}"]], ids=["last", "first"])
def test_rust_attribute_applies_only_to_its_own_source(first_text, hides_function, next_texts):
    is_rust = np.ones(1 + len(next_texts), bool)
    text = positions.SourceText.from_files([first_text, *next_texts], is_rust)

    mask = mark_files_hiding_functions(text, is_rust, start_lines=NO_INTS)

    assert mask.tolist() == [hides_function] + [False] * len(next_texts)


def test_record_in_the_header_of_a_rust_function_applies_only_to_its_own_source():
    is_rust = np.array([True, False, True, True])
    text = positions.SourceText.from_files([b"#[traced]\nfn parse() {}\n"] * 4, is_rust)
    start_lines = text.get_global_lines(np.array([2]), np.array([2]))

    mask = mark_files_hiding_functions(text, is_rust, start_lines)

    assert mask.tolist() == [True, False, False, True]


def test_cached_real_paths_match_os_realpath():
    deep_path = write_file("d/" * (2 * files.MAX_CACHED_DEPTH) + "deep.c", "")
    write_file("real/sub/a.c", "")
    os.symlink("real/sub", "link")
    os.symlink("a.c", "real/sub/alias.c")
    paths = ["real/sub/a.c", "link/a.c", "link/alias.c", "link/../sub/a.c", "./real//sub/a.c"]
    paths += [os.path.abspath("link/a.c"), str(deep_path), "a.c", "/a.c"]
    cache = files.RealPathCache()

    real_paths = [cache.resolve_file(path, os.path.islink(path)) for path in paths]

    assert real_paths == list(map(os.path.realpath, paths))
