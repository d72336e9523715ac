"""Work grows with the distinct data in a build, not its repetitions. Tests count calls."""

import os
import shutil
from pathlib import Path
from unittest.mock import patch

import pytest

from covlint.containers.objects import open_first_object
from covlint.engine.registry import load_rules
from covlint.formats.names import Chunk
from covlint.loading import name_search
from covlint.loading.name_recovery import MAX_SEARCHES_PER_NAME
from covlint.model import ReportPrediction, SectionRole
from covlint.model.options import BuildOptions
from tests.support import craft
from tests.support.checks import get_single_finding, run_check
from tests.support.loading import load_build
from tests.support.tools import collect_profile, compile_with_clang, write_file

MAIN = "int main(void) {\n  return 0;\n}\n"
HELPER = "int helper(void) { return 2; }\nint other(void) { return 3; }\n"
BUILD_ID = "-Wl,--build-id"


@pytest.fixture(autouse=True)
def build_directory():
    os.makedirs("build")


def spy_on(owner, name):
    return patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


def test_decompression_count_is_independent_of_the_orphan_profile_count():
    collect_profile(
        compile_with_clang("build/app", {"app.c": MAIN}, BUILD_ID), name="build/app.profraw"
    )
    orphan = craft.make_raw_profile([("gone", 0x18, [1])], build_id=b"lost")

    def count_decompressions(count):
        for index in range(count):
            write_file(f"build/{index}.profraw", orphan)
        with spy_on(Chunk, "decompress_payload") as decompress_spy:
            finding = get_single_finding("build", jobs=0)
        assert (finding.rule, len(finding.others)) == ("orphan-profile", count - 1)
        return decompress_spy.call_count

    assert count_decompressions(1) == count_decompressions(20)


def test_colliding_function_is_found_without_computing_each_impact():
    never_called = "".join(f"int f{index}(void) {{ return 1; }}\n" for index in range(200))
    app = compile_with_clang("build/app", {"app.c": never_called + MAIN}, BUILD_ID)
    collect_profile(app, name="build/app.profraw")
    compile_with_clang("build/tool", {"tool.c": never_called + MAIN}, BUILD_ID)
    build = load_build(["build"], BuildOptions(), jobs=0).build

    with spy_on(ReportPrediction, "compute_impact") as impact_spy:
        [violation] = load_rules()["unprofiled-binary"].check_function(build, build.counts)

    assert "its `main` gets the counts of another function with the same name" in violation.message
    assert impact_spy.call_count < 20


# Missing names


def build_with_missing_name(name, path, source, *flags):
    """Build `path` with uncompressed names, and overwrite the first letter of `name`."""
    compile_with_clang(path, {"app.c": source}, "-mllvm", "-enable-name-compression=false", *flags)
    contents = Path(path).read_bytes()
    [section] = open_first_object(path).get_sections(SectionRole.NAMES)
    write_file(
        path, craft.patch_bytes(contents, contents.index(name.encode(), section.offset), b"X")
    )


def get_recovered_names(**options):
    findings = run_check("build", select=["unnamed-function"], **options).findings
    return {finding.path: finding.function for finding in findings}


def test_missing_name_is_searched_in_few_programs_and_shared_with_all():
    count = MAX_SEARCHES_PER_NAME + 4
    build_with_missing_name("helper", "build/with-symbols", MAIN + HELPER)
    build_with_missing_name("helper", "stripped", MAIN + HELPER, "-s")
    for index in range(1, count):
        shutil.copy("stripped", f"build/stripped{index}")
    build_with_missing_name("other", "build/different", MAIN + HELPER)

    with spy_on(name_search._NameSearch, "search_symbols") as search_spy:
        functions_by_path = get_recovered_names(jobs=0)

    assert functions_by_path.pop("build/different") == "other"
    assert list(functions_by_path.values()) == ["helper"] * count
    assert search_spy.call_count == MAX_SEARCHES_PER_NAME + 1
