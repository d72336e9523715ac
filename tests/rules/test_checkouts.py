"""One source that was built in several checkouts."""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.support import tools
from tests.support.checks import run_check
from tests.support.tools import (
    collect_profile,
    require_tool,
    run_command,
    run_covlint,
    run_llvm_cov,
    write_file,
)

RULE = "sources-in-two-checkouts"
SOURCES = {
    "sign.h": "#define SIGN(x) ((x) > 1 ? 1 : -1)\n",
    "lib.c": """\
#include "sign.h"
int classify(int count) {
  if (SIGN(count) > 0)
    return 1;
  return 0;
}
""",
    "main.c": "int classify(int);\nint main(int argc, char **argv) { return classify(argc); }\n",
}


def build_checkout(directory, *arguments, sources=SOURCES, compiled=("lib.c", "main.c")):
    """Build `compiled` in `directory`, and run the program once with `arguments`."""
    for name, text in sources.items():
        write_file(f"{directory}/{name}", text)
    os.makedirs(f"{directory}/build", exist_ok=True)
    flags = (*tools.COVERAGE_FLAGS, "-g", "-Wl,--build-id", "-o", "build/app")
    run_command(require_tool("clang-22"), *compiled, *flags, cwd=directory)
    collect_profile(f"{directory}/build/app", *arguments)
    return f"{directory}/build"


def build_shards():
    return build_checkout("one"), build_checkout("two", "argument")


def export_merged_lcov(output_directory):
    profile = f"-instr-profile={output_directory}/coverage.profdata"
    return run_llvm_cov("export", "-format=lcov", f"{output_directory}/coverage.o", profile).stdout


def export_unsplit_run():
    """Return llvm-cov's export of both shards' workloads, run in checkout `one`."""
    profiles = (
        collect_profile("one/build/app", name="first.profraw"),
        collect_profile("one/build/app", "argument", name="second.profraw"),
    )
    profile = f"-instr-profile={tools.make_indexed_profile(*profiles)}"
    return run_llvm_cov("export", "-format=lcov", "one/build/app", profile).stdout


def list_merged_files(output_directory):
    paths = re.findall(r"^SF:(.*)", export_merged_lcov(output_directory), re.MULTILINE)
    return [os.path.relpath(path) for path in paths]


def merge_inputs(*arguments, output_directory="cov"):
    return run_covlint("merge", *arguments, "-o", output_directory)


def list_severities(*paths, **options):
    return [(finding.rule, finding.severity) for finding in run_check(*paths, **options).findings]


@pytest.mark.parametrize("uses_artifacts", [False, True])
@pytest.mark.parametrize("uses_option", [False, True])
def test_merged_shards_match_the_export_of_an_unsplit_run(uses_artifacts, uses_option):
    inputs = build_shards()
    if uses_artifacts:
        for index, path in enumerate(inputs):
            merge_inputs(path, output_directory=f"artifact{index}")
        inputs = ("artifact0", "artifact1")
    options = [f"--path-equivalence={os.getcwd()}/two,{os.getcwd()}/one"] * uses_option

    assert merge_inputs(*inputs, *options).returncode == 0
    assert export_merged_lcov("cov") == export_unsplit_run()


def test_llvm_cov_lists_both_checkouts_even_with_path_equivalence():
    inputs, equivalence = build_shards(), f"{os.getcwd()}/two,{os.getcwd()}/one"
    programs = ("one/build/app", "-object=two/build/app", f"-path-equivalence={equivalence}")

    assert run_llvm_cov("report", "--empty-profile", *programs).stdout.count("lib.c") == 2
    assert list_severities(*inputs) == [(RULE, "warning")]
    assert list_severities(*inputs, path_equivalence=[equivalence]) == [(RULE, "note")]


@pytest.mark.follows_fix(RULE)
def test_absent_checkout_makes_merge_exit_1_without_the_suggested_option():
    inputs = build_shards()
    for name in SOURCES:
        os.remove(f"two/{name}")
    [finding] = [finding for finding in run_check(*inputs).findings if finding.rule == RULE]
    [option] = shlex.split(re.search(r"--path-equivalence=(?:'[^']*'|[^\s;])*", finding.fix)[0])

    unresolved_result = merge_inputs(*inputs)
    assert unresolved_result.returncode == 1
    assert "--path-equivalence" in unresolved_result.stdout
    assert merge_inputs(*inputs, option).returncode == 0
    assert export_merged_lcov("cov") == export_unsplit_run()


def test_earlier_merged_object_does_not_resolve_two_checkouts():
    inputs = build_shards()
    os.remove("two/lib.c")

    statuses = [merge_inputs(*inputs, output_directory="one/build/cov").returncode for _ in (1, 2)]

    assert statuses == [1, 1]


def test_checkouts_of_different_commits_make_merge_exit_1():
    edited = SOURCES | {"main.c": "// Edited.\n" + SOURCES["main.c"]}

    assert (
        merge_inputs(build_checkout("one"), build_checkout("two", sources=edited)).returncode == 1
    )


def test_two_versions_under_one_path_make_merge_exit_1():
    edited = SOURCES | {"lib.c": "// Edited.\n" + SOURCES["lib.c"]}
    inputs = build_checkout("one"), build_checkout("two", sources=edited)
    os.rename("two/build/app", "two/build/other")

    option = f"--path-equivalence={os.getcwd()}/two,{os.getcwd()}/one"

    assert merge_inputs(*inputs, option).returncode == 1


def test_three_shards_with_different_tests_are_reported_under_one_checkout():
    names = ("one", "three", "two")
    sources = SOURCES | {f"{name}.c": f"// {name}\n{SOURCES['main.c']}" for name in names}
    inputs = [
        build_checkout(checkout, sources=sources, compiled=("lib.c", f"{checkout}.c"))
        for checkout in names
    ]

    assert merge_inputs(*inputs).returncode == 0
    assert list_merged_files("cov") == [
        f"one/{name}" for name in ("lib.c", "one.c", "sign.h", "three.c", "two.c")
    ]


def test_identical_files_in_two_parts_of_a_repository_stay_separate():
    os.mkdir(".git")
    inputs = [
        build_checkout(
            name,
            sources=SOURCES | {"main.c": f"// {name}\n{SOURCES['main.c']}"},
        )
        for name in ("client", "server")
    ]

    assert merge_inputs(*inputs).returncode == 0
    assert {"client/lib.c", "server/lib.c"} <= set(list_merged_files("cov"))


def test_why_sums_the_counts_of_both_checkouts():
    answer = run_covlint("why", "lib.c:3", *build_shards(), "--format", "json")

    assert re.search(r'"true": 2\b', answer.stdout)


def test_path_equivalence_from_dot_slash_applies_to_relative_paths():
    write_file("project/main.c", "int main(void) { return 0; }\n")
    flags = (*tools.COVERAGE_FLAGS, "-fcoverage-compilation-dir=.", "-o", Path("app").absolute())
    run_command(require_tool("clang-22"), "main.c", *map(str, flags), cwd="project")

    merge_inputs("app", collect_profile("app"), "--path-equivalence=./,project")

    assert list_merged_files("cov") == ["project/main.c"]


def test_report_uses_the_checkout_that_contains_the_working_directory():
    build_shards()
    shutil.move("one/build", "two/shard")
    os.chdir("two")

    assert merge_inputs("build", "shard").returncode == 0
    assert list_merged_files("cov") == ["lib.c", "main.c", "sign.h"]


def test_generated_sources_outside_the_path_equivalence_are_summed():
    generated = {"build/generated.c": "int get_version(void) { return 1; }\n"}
    sources = {f"src/{name}": text for name, text in SOURCES.items()} | generated
    compiled = [name for name in sources if name.endswith(".c")]
    inputs = [
        build_checkout(checkout, sources=sources, compiled=compiled) for checkout in ("one", "two")
    ]
    option = f"--path-equivalence={os.getcwd()}/two/src,{os.getcwd()}/one/src"

    assert merge_inputs(*inputs, option).returncode == 0
    assert list_merged_files("cov") == sorted(f"one/{name}" for name in sources)
